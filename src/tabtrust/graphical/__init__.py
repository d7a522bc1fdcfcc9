"""Graphical models: junction tree, estimation from noisy marginals, sampling.

Nothing here knows of privacy or files.
"""
