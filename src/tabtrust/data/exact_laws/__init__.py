"""Finding the laws of a table by looking at its real rows. Nothing here is private."""
