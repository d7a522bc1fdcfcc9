"""Synthetic tables: select marginals, measure them with noise, fit a model, draw rows."""
