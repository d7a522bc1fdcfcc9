"""How well scores predict an outcome."""

import numpy as np

from tabtrust.arrays import Flags, Floats


def area_under_curve(positive: Flags, scores: Floats) -> float:
    """The chance that a positive outscores a negative, with ties counting half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = (np.bincount(ranks, side) for side in (positive, ~positive))
    wins = positives @ (negatives.cumsum() - negatives / 2)
    return float(wins / (positives.sum() * negatives.sum()))


def log_losses(label: Floats, logits: Floats) -> Floats:
    """Each row's log loss."""
    loss: Floats = np.log1p(np.exp(-abs(logits))) + np.maximum(logits, 0) - label * logits
    return loss
