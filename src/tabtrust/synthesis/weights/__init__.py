"""Survey weights: noisy weighted totals, and calibrating the synthetic weights to them."""
