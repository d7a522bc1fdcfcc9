"""Opening a database of any kind."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from tabtrust.addresses import Address
from tabtrust.files import require_file
from tabtrust.io.databases.database import Database
from tabtrust.io.databases.duckdb import DuckDB
from tabtrust.io.databases.postgresql import PostgreSQL
from tabtrust.io.databases.sqlite import SQLite

_KINDS: dict[str, type[Database]] = {"SQLite": SQLite, "DuckDB": DuckDB, "PostgreSQL": PostgreSQL}


@contextmanager
def connected(address: Address, writable: bool = False) -> Iterator[Database]:
    """Closing undoes whatever was not committed."""
    if not (address.url or writable):
        require_file(address.place)
    database = _KINDS[address.store](address, writable)
    advice = "Check the database and your rights there."
    with (
        closing(database.connection),
        database.explaining(f"{address.place} could not be used", advice),
    ):
        yield database


def identify(addresses: Sequence[Address]) -> None:
    """Reach the servers among these, so that `Address.is_beside` knows one under two names."""
    servers = [each for each in addresses if each.url]
    for address in servers if len(servers) > 1 else ():
        with connected(address):
            pass
