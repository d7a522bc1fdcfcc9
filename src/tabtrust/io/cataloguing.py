"""Reading the catalogue of a database or a Data Package."""

from pathlib import Path
from typing import Annotated

from tabtrust.addresses import input_address
from tabtrust.errors import InputError
from tabtrust.files import FilePath
from tabtrust.io.catalogue import Catalogue
from tabtrust.io.data_package import package_catalogue
from tabtrust.io.databases.connecting import connected
from tabtrust.options import Doc, public


@public
def catalogue(
    database: Annotated[
        FilePath, Doc("A SQLite or DuckDB file, a PostgreSQL URL or a datapackage.json.")
    ],
) -> Catalogue:
    """Read the tables, types, keys and constraints that a database declares. No row is read.

    Example:
        >>> import sqlite3
        >>> _ = sqlite3.connect("clinic.sqlite").execute("CREATE TABLE people (id INT PRIMARY KEY)")
        >>> tabtrust.catalogue("clinic.sqlite").tables["people"].primary_key
        ('id',)
    """
    address = input_address(database)
    if address is None:
        raise InputError(
            "Only a database has a catalogue. Give a .sqlite or .duckdb file, a postgresql:// URL "
            "or a datapackage.json."
        )
    if address.store == "Data Package":
        return package_catalogue(Path(address.place))
    with connected(address) as opened:
        # A partition's rows are also those of the table that it is a part of.
        whole = (each for each in opened.relations().values() if not each.is_partition)
        return Catalogue({each.name: opened.definition(each) for each in whole})
