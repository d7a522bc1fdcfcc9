"""How useful a released table is. This reads the real rows, so its results are not private."""
