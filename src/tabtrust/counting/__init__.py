"""Counts per cell of a few columns: the one pass over rows that every job is built on."""
