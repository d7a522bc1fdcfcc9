"""Models that predict: boosted trees of our own, and LightGBM."""
