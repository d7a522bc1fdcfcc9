"""Reading and writing tables, schemas, and the coding of cells as small integers."""
