"""Fitting models: losses, Newton's method, gradient-boosted trees of our own, and LightGBM."""
