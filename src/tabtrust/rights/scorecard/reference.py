"""The mean points of a scorecard's training rows, which reasons compare a person with."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from tabtrust.arrays import Floats, Ints, expit
from tabtrust.rights.scorecard.newton import SCALE

# A mean is of at least so many people and is rounded, so that it shows no one's own points. A
# hundred bins place the tenth of the approved that a cut-off needs to within a percentile or so.
_FEWEST_PEOPLE, _MOST_BINS = 50, 100


@dataclass(frozen=True, eq=False)
class Reference:
    """The people, in bins of their total score. Each counts once, however many rows they have.

    A bin has so many `people`, with a mean chance among the `scores` and a row of mean `points`,
    one for each column. `overall` has the mean points of everyone.
    """

    people: Floats
    scores: Floats
    points: Floats
    overall: Floats

    @classmethod
    def of(cls, base: int, points: list[Ints], weights: Floats) -> "Reference | None":
        """From each column's points in each row. Too few people give none."""
        totals, places = np.unique(np.sum(points, axis=0), return_inverse=True)
        running = np.bincount(places, weights).cumsum()
        if not len(running) or (everyone := running[-1]) < _FEWEST_PEOPLE:
            return None
        # Equal scores stay together, and a remainder joins the last bin.
        size, reached, ends = max(_FEWEST_PEOPLE, everyone / _MOST_BINS), 0.0, []
        while (end := int(running.searchsorted(reached + size))) < len(running):
            ends.append(end)
            reached = running[end]
        bins = np.searchsorted(ends[:-1], places)
        people = np.bincount(bins, weights).astype(np.float64)
        sums = np.array([np.bincount(bins, weights * own) for own in points])
        scores = np.bincount(bins, weights * expit((base + totals) / SCALE)[places]) / people
        overall = (sums.sum(axis=1) / everyone).round(1)
        return cls(people.round(), scores.round(4), (sums / people).T.round() + 0.0, overall + 0.0)

    @classmethod
    def from_json(cls, content: Mapping[str, Any], width: int) -> "Reference":
        """The inverse of `to_json`, for so many columns."""
        people, scores, points, overall = (
            np.array(content[each.name], dtype=np.float64) for each in fields(cls)
        )
        if not (len(people) and (people > 0).all() and abs(points).max() < 2**53):
            raise ValueError("not a reference")
        size = people.size
        return cls(
            people.reshape(size),
            scores.reshape(size),
            points.reshape(size, width),
            overall.reshape(width),
        )

    def to_json(self) -> dict[str, Any]:
        """Plain values for a model file."""
        return {each.name: getattr(self, each.name).tolist() for each in fields(self)}
