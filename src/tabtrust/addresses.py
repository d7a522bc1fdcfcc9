"""Where a table is in a database or a Data Package, as in clinic.sqlite#patients."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from tabtrust.errors import InputError

Store = Literal["SQLite", "DuckDB", "PostgreSQL", "Data Package"]
DESCRIPTOR = "datapackage.json"

_STORES: dict[str, Store] = {
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), "SQLite"),
    ".duckdb": "DuckDB",
    DESCRIPTOR: "Data Package",
}
_FILE = re.compile(rf"(?is)(.*?({'|'.join(map(re.escape, _STORES))}))(?:#(.*))?")
# A `Path` keeps only one of a URL's two slashes.
_POSTGRESQL = re.compile(r"(?is)postgres(?:ql)?://?(.*)")
_SERVER = re.compile(
    r"(?s)(?P<url>(?:[^@/?#]*@)?(?P<host>[^@/?#:]*|\[[0-9a-fA-F:]+\])(?P<port>:[0-9]+)?"
    r"/(?P<database>[^@/?#]+)(?:\?[^@#]*)?)(?:#(?P<part>.*))?"
)
_QUERY = re.compile(r"(?i)\s*(select|with)[\s*]")

IDENTITIES: dict[str, str] = {}
"""By `place`, what each server that was reached calls its database. A host has many names."""


@dataclass(frozen=True)
class Address:
    """The `part` of a database or package: a table's name, a query, or "" if neither is given.

    `place` is a file's path, or a server's URL with no user, password or settings. Only `url` has
    those, and nothing shows it. An output may `replace` a table only if that was asked for. A
    package that was named by its `folder` keeps that, as it was typed.
    """

    store: Store
    place: str
    part: str = ""
    url: str = field(default="", repr=False)
    replace: bool = False
    folder: str = ""

    @property
    def is_query(self) -> bool:
        """Whether the `part` starts as a query does."""
        return bool(_QUERY.match(self.part))

    @property
    def has_password(self) -> bool:
        """Whether the URL itself holds one."""
        return bool(re.search(r"^[^/]*//[^/]*:[^/]*@|[?&](ssl)?password=", self.url))

    @property
    def label(self) -> str:
        """The `part`, fit for a file's name. A query is left out, as it may name a person."""
        unsafe = r"[^\w .-]"
        return "query" if self.is_query else re.sub(unsafe, lambda at: quote(at[0], ""), self.part)

    @property
    def name(self) -> str:
        """For the top of a page."""
        return Path(self).name

    def is_beside(self, other: "Address") -> bool:
        """Whether both are in the same database of a server."""
        first, second = (IDENTITIES.get(each.place, each.place) for each in (self, other))
        return self.store == other.store == "PostgreSQL" and first == second

    def replacing(self, is_asked: bool) -> "Address":
        """As an output that may replace what is there, if that `is_asked` now or was before."""
        return replace(self, replace=self.replace or is_asked)

    def within(self, folder: Path) -> "Address":
        """With a file's path taken as relative to the `folder`."""
        return self if self.url else replace(self, place=str(folder / self.place))

    def __fspath__(self) -> str:
        return f"{self.place}#{self.label}" if self.part else self.place

    def __str__(self) -> str:
        return os.fspath(self)


def address_of(given: object) -> Address | None:
    """None for an ordinary file, and for a table in memory."""
    if isinstance(given, Address):
        return given
    if not isinstance(given, str | os.PathLike):
        return None
    text = os.fsdecode(given)
    if found := _POSTGRESQL.fullmatch(text):
        return _on_server(found[1])
    if found := re.match(r"([a-zA-Z][\w+]+)://", text):
        raise InputError(
            f"tabtrust does not open URLs that start with {found[1]}://. Give a postgresql:// "
            "URL, or the path of a file, such as clinic.sqlite#patients."
        )
    found = _FILE.fullmatch(text)
    if not found or os.path.isdir(found[1]):  # noqa: PTH112
        return None
    return Address(_STORES[found[2].lower()], found[1], found[3] or "")


def input_address(given: object) -> Address | None:
    """As `address_of`, but a folder that holds a Data Package stands for it."""
    address = address_of(given)
    if address is None and isinstance(given, str | os.PathLike):
        descriptor = Path(given) / DESCRIPTOR
        return Address("Data Package", str(descriptor)) if os.path.isfile(descriptor) else None  # noqa: PTH113
    return address


def table_output(path: str | os.PathLike[str], may_replace: bool = False) -> Path | Address:
    """Where a table is to be written."""
    address = address_of(path)
    if address is None:
        return Path(path)
    if address.folder:
        return Path(address.folder)
    if address.store == "Data Package":
        raise InputError("One table is not written as a Data Package. End the name in .csv.")
    if not address.part or address.is_query:
        raise InputError(f"Name the table to write, as in {address.place}#results.")
    return address.replacing(may_replace)


def _on_server(text: str) -> Address:
    """A stray @ shows that a part of a password would be taken for a name, and then be shown."""
    found = _SERVER.fullmatch(text)
    part = (found and found["part"]) or ""
    if not found or ("@" in part and not _QUERY.match(part)):
        raise InputError(
            "A PostgreSQL URL has the form postgresql://USER@HOST:PORT/DATABASE#TABLE. Put the "
            "password in PGPASSWORD or ~/.pgpass, or write its @ / ? and # as %40 %2F %3F and %23."
        )
    place = f"postgresql://{found['host'] or 'localhost'}{found['port'] or ''}/{found['database']}"
    return Address("PostgreSQL", place, part, f"postgresql://{found['url']}")
