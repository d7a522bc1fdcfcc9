"""What a table's columns are: schemas, roles, labels, bins and groups."""
