"""The discrete Gaussian from its definition, to hold samplers and thresholds against."""

import math

import numpy as np

from tabtrust.privacy import mechanisms


def discrete_gaussian(scale):
    """The integers that have any chance a float can hold, and those chances."""
    reach = math.ceil(38 * scale) + 1
    points = np.arange(-reach, reach + 1)
    weights = np.exp(-((points / scale) ** 2) / 2)
    return points, weights / weights.sum()


def chance_of_exposure(scale, threshold, rows_per_person):
    """A bound on the chance that a value is named which, but for one person, would be ignored.

    It grants that person as many such values as rows, and all of the rows for each of them.
    """
    points, chances = discrete_gaussian(scale)
    count = mechanisms.ignored_up_to(scale) + rows_per_person
    return rows_per_person * chances[count + points >= threshold].sum()
