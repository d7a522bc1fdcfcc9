"""Judging histories and databases, in which a person has many rows."""
