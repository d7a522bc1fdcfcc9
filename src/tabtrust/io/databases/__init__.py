"""Reading and writing the tables of SQLite, DuckDB and PostgreSQL. Drivers load on use."""
