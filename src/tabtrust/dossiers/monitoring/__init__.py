"""The same figures period by period: their trends, and the stability of the population."""
