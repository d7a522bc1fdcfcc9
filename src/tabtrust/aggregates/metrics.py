"""How well scores predict an outcome."""

import numpy as np

from tabtrust.arrays import Flags, Floats


def area_under_curve(positive: Flags, scores: Floats) -> float:
    """The chance that a positive outscores a negative, with ties counting half."""
    return placement_values(positive, scores)[0]


def placement_values(positive: Flags, scores: Floats) -> tuple[float, Floats]:
    """The AUC, and for each row the share of the other class that it is ranked rightly against.

    Their spread gives the variance of an AUC, or of a difference of two (DeLong et al. 1988).
    """
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = (np.bincount(ranks, side) for side in (positive, ~positive))
    below = negatives.cumsum() - negatives / 2
    above = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    area = float(positives @ below / (positives.sum() * negatives.sum()))
    return area, np.where(positive, (below / negatives.sum())[ranks], above[ranks])


def log_losses(label: Floats, logits: Floats) -> Floats:
    """Each row's log loss, in a form that does not overflow."""
    loss: Floats = np.log1p(np.exp(-abs(logits))) + np.maximum(logits, 0) - label * logits
    return loss
