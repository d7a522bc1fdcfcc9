"""Linear, logistic, Poisson and Cox models from a formula, with or without privacy."""
