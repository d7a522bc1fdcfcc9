"""How far the score and each input have moved from a baseline, in each period."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabtrust.aggregates.proportions import LEVEL
from tabtrust.arrays import Flags, Floats, Ints, sums_by
from tabtrust.data.coding import Coded
from tabtrust.data.labels import Weights
from tabtrust.dossiers.monitoring.periods import Periods
from tabtrust.dossiers.monitoring.stability import Stability, baseline_bins
from tabtrust.kernels import in_threads
from tabtrust.parsing.rows import Rows

_BASELINE_PEOPLE = 1_000
"""With so many, the baseline's own noise adds about 0.01 to a PSI of ten bins. The last
periods are also taken together until they have as many."""


class WeightedRows(NamedTuple):
    """Rows, their weights, and each one's person if people have several."""

    rows: Rows
    weights: Weights
    persons: Ints | None = None

    def effective(self, parts: Ints, size: int) -> Floats:
        """Weights that add up to each part's effective size. A person's rows count as one."""
        total, squares = self.weights.total, self.weights.squares
        if self.persons is None:
            spread = sums_by(parts, squares, size)
        else:
            cells, places = np.unique(self.persons * size + parts, return_inverse=True)
            spread = sums_by(cells % size, sums_by(places, total) ** 2, size)
        factors: Floats = sums_by(parts, total, size) / np.where(spread > 0, spread, 1)
        return total * factors.take(parts)


class Shift(NamedTuple):
    """One column in one period. It is `significant` if chance is ruled out among all its kind.

    Chance alone could give a net PSI of up to `by_chance`.
    """

    column: str
    period: int
    stability: Stability
    significant: bool
    by_chance: float


@dataclass(frozen=True, eq=False)
class PopulationShifts:
    """The shifts of the `scores` and the `inputs` from the `baseline`, which is given in words.

    The periods `in_baseline` have none. Nor have the columns that a baseline table is `lacking`.
    After the last period may come one that joins the `recent` ones, if those are short.
    """

    baseline: str
    in_baseline: Flags
    scores: tuple[Shift, ...]
    inputs: tuple[Shift, ...]
    lacking: tuple[str, ...]
    recent: str

    @classmethod
    def of(
        cls,
        sample: WeightedRows,
        periods: Periods,
        baseline: Flags | tuple[str, WeightedRows],
        scores: Sequence[str],
        inputs: Sequence[str],
    ) -> "PopulationShifts":
        """The `baseline` is some of the periods, or another table with its name."""
        count, samples = len(periods), [sample]
        if isinstance(baseline, tuple):
            name, other = baseline
            chosen, samples = np.zeros(count, dtype=bool), [sample, other]
            parts = [periods.ids, np.full(len(other.rows), count + 1)]
        else:
            name, chosen = periods.span(baseline), baseline
            parts = [np.where(periods.rows_of(chosen), count + 1, periods.ids)]
        # After the periods come the rows that have none, and then the baseline.
        places = np.concatenate(parts)
        people = np.concatenate(
            [each.effective(own, count + 2) for each, own in zip(samples, parts, strict=True)]
        )
        in_base = places == count + 1
        recent = _first_to_reach(periods.people[::-1])[::-1]
        recent &= np.arange(count) > np.flatnonzero(chosen).max(initial=-1)
        recent &= recent.sum() > 1

        def stabilities(column: str) -> dict[int, Stability]:
            coded = Coded.of(column, [each.rows for each in samples])
            ids = np.concatenate(coded.ids)
            bins = baseline_bins(coded, sums_by(ids[in_base], people[in_base], coded.size))
            size = int(bins.max()) + 1
            counts = sums_by(places * size + bins.take(ids), people, (count + 2) * size)
            *own, _, base = counts.reshape(-1, size)
            own.append(np.array(own)[recent].sum(axis=0))
            return {
                at: Stability.of(each, base)
                for at, each in enumerate(own)
                if each.any() and base.any()
            }

        def shifts(columns: Sequence[str]) -> tuple[Shift, ...]:
            held = [each for each in columns if each in samples[-1].rows.names]
            return (*_tested(dict(zip(held, in_threads(stabilities, held), strict=True))),)

        lacking = (each for each in (*scores, *inputs) if each not in samples[-1].rows.names)
        return cls(name, chosen, shifts(scores), shifts(inputs), (*lacking,), periods.span(recent))


def first_periods(people: Floats) -> Flags:
    """The default baseline, from the `people` in each period. It leaves at least half of them."""
    return _first_to_reach(people) & (np.arange(len(people)) < len(people) // 2)


def _first_to_reach(people: Floats) -> Flags:
    return np.asarray(people.cumsum() - people < _BASELINE_PEOPLE)


def _tested(found: Mapping[str, Mapping[int, Stability]]) -> Iterator[Shift]:
    """By Bonferroni's correction, with half the level for the scores and half for the inputs."""
    level = LEVEL / 2 / max(sum(map(len, found.values())), 1)
    for column, own in found.items():
        for period, each in own.items():
            yield Shift(column, period, each, each.p_value < level, each.by_chance(level))
