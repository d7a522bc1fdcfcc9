"""An empty database of each kind, reached through its own driver."""

import os
import secrets
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass

import duckdb
import psycopg
import pytest

KINDS = ["sqlite", "duckdb", "postgresql"]


@dataclass
class Scratch:
    kind: str
    place: str

    def __truediv__(self, part):
        return f"{self.place}#{part}"

    def connect(self):
        if self.kind == "postgresql":
            return psycopg.connect(self.place, autocommit=True)
        if self.kind == "duckdb":
            return duckdb.connect(self.place)
        return sqlite3.connect(self.place, isolation_level=None)

    def run(self, script):
        with closing(self.connect()) as connection:
            (connection.executescript if self.kind == "sqlite" else connection.execute)(script)

    def rows(self, query):
        with closing(self.connect()) as connection:
            return connection.execute(query).fetchall()


@contextmanager
def scratch(kind, name):
    """A file in the working folder, or a database on the server of .ci/with-postgresql."""
    if kind != "postgresql":
        yield Scratch(kind, f"{name}.{kind}")
        return
    url = os.environ.get("TABTRUST_TEST_POSTGRESQL") or pytest.skip("needs .ci/with-postgresql")
    server, name = Scratch(kind, url), f"{name}_{secrets.token_hex(4)}"
    server.run(f"CREATE DATABASE {name}")
    try:
        yield Scratch(kind, f"{url.rpartition('/')[0]}/{name}")
    finally:
        server.run(f"DROP DATABASE {name} WITH (FORCE)")
