"""How much of the relation between two rows a release keeps, and whether it invents one.

A relation is the difference between a two-way table of shares and what that would be without it.
The part that is kept is the least-squares slope of the release's differences on the real ones, so
noise in the release does not move it, and nor do slightly wrong margins.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import quantile_bins
from tabtrust.data.coding import Coded
from tabtrust.evaluation.diagnostics.categories import MOVED
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.diagnostics.problems import Limits, Problem, ProblemKind
from tabtrust.evaluation.linked.bootstrap import FEWEST_PEOPLE, Bootstrap, distances
from tabtrust.evaluation.linked.views import View, ViewKind
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.usefulness.measures import POORLY_KEPT
from tabtrust.evaluation.usefulness.samples import DECILES, BaselinedMetric
from tabtrust.kernels import in_threads
from tabtrust.report.words import listed, percent

# All are set by hand. A strength is the share of the pairs of rows that a relation moves.
_STRENGTH = Limits(0.05, 0.15)
"""Of one lost relation. Between two equal groups, the second is 0.6 standard deviations."""
_LEAST_STRENGTH = 0.02
_CHIEF = {ViewKind.PARENT, ViewKind.SIBLING, ViewKind.NEXT, ViewKind.ENDS}
"""Losing most relations of these kinds misleads, however weak each of them is."""
_MANY_PEOPLE, _LABELS = 1_000, 30
"""With fewer people, numbers are cut into fifths, and half as many texts are told apart."""
_MOST_PAIRS, _MOST_COUNTED, _FEWEST_ROWS = 2_000, 10**7, 20_000
"""Of columns in a view, and of those times its rows. These bound the time."""
_WORST = 5
_KINDS = {
    **dict.fromkeys((ViewKind.PARENT, ViewKind.COUNT, ViewKind.TABLES), ProblemKind.LINKS),
    **dict.fromkeys((ViewKind.LENGTH, ViewKind.SIBLING), ProblemKind.SIBLINGS),
}
_NAMES = {
    ViewKind.SIBLING: "{0} in two rows of one parent",
    ViewKind.NEXT: "{0} from one row to the next",
    ViewKind.ENDS: "{0} from the first row to the last",
    ViewKind.LAGGED: "{0} with the next {1}",
}


@dataclass(frozen=True)
class PairOfColumns:
    """The `error` of a two-way table, and the part of its relation that is `kept`, if any."""

    columns: tuple[str, str]
    error: BaselinedMetric
    kept: float | None


@dataclass(frozen=True)
class Relations:
    """The mean `error` of so many `pairs` of columns, and the `worst` of them.

    So many pairs are `related` beyond chance, and so many of those are `lost`. The part that is
    `kept` is of all together, so the strongest count most. The baseline that is called shuffled
    has the same rows with no link between them or, for steps in time, in no order.
    """

    kind: ViewKind
    tables: tuple[str, str]
    pairs: int
    related: int
    lost: int
    error: BaselinedMetric
    kept: float | None
    worst: tuple[PairOfColumns, ...]
    misleads: bool


@dataclass(frozen=True, eq=False)
class _Contrast:
    """`real` is the squared length of the real relation, less what noise adds to it.

    `synthetic` and `resampled` are the inner products of those relations with the real one.
    `distortion` is the total variation between the relations, and `noise` that of each resample.
    """

    columns: tuple[str, str]
    error: Floats
    strength: float
    real: float
    synthetic: float
    resampled: Floats
    distortion: float
    noise: Floats


def pair_name(kind: ViewKind, columns: Sequence[str]) -> str:
    """For a sentence."""
    return _NAMES.get(kind, "{0} with {1}").format(*columns)


def check(
    views: Sequence[View], bootstrap: Bootstrap, min_cell: int
) -> Iterator[tuple[Relations, list[Problem]]]:
    """Each view that has columns, and rows of enough people on both sides."""
    tests = sum(min(len(view.columns), _MOST_PAIRS) for view in views)
    for view in views:
        people = min(int((np.bincount(each) > 0).sum()) for each in view.owners[: RELEASED + 1])
        if view.columns and people >= max(FEWEST_PEOPLE, min_cell):
            chance = Chance.of_people(view.owners, tests, min_cell)
            contrasts = _contrasts(view, bootstrap, people)
            yield _judged(view, contrasts, bootstrap, chance, (tests, len(views)))


def _contrasts(view: View, bootstrap: Bootstrap, people: int) -> list[_Contrast]:
    rng, pairs = np.random.default_rng(0), view.columns
    pairs = [pairs[at] for at in np.sort(rng.permutation(len(pairs))[:_MOST_PAIRS])]
    most = max(_MOST_COUNTED // len(pairs), _FEWEST_ROWS)
    taken = [
        np.flatnonzero(rng.random(len(each)) * len(each) < most)
        for each in view.owners[: RELEASED + 1]
    ]
    owners = [each[own].astype(np.int32) for each, own in zip(view.owners, taken, strict=False)]
    coarse = 1 if people >= _MANY_PEOPLE else 2

    @cache
    def bins(column: Coded) -> Ints:
        found = quantile_bins(column, column.counts[REAL], DECILES // coarse, _LABELS // coarse)
        return found.astype(np.int16)

    @cache
    def codes(column: Coded, end: int, side: int, ordered: bool) -> Ints:
        rows = (view.rows if ordered else view.unordered)[side][end][taken[side]]
        return bins(column)[column.ids[side][rows]]

    def tables(first: Coded, second: Coded, side: int) -> tuple[Floats, Floats]:
        height, width = (int(bins(each).max()) + 1 for each in (first, second))

        def shares(ordered: bool) -> Floats:
            cells = codes(first, 0, side, ordered) * width + codes(second, 1, side, ordered)
            return bootstrap.shares(side, cells, height * width, owners[side])

        joint = shares(True)
        if view.unordered:
            return joint, shares(False)
        grid = joint.reshape(height, width, -1)
        return joint, (grid.sum(axis=1)[:, None] * grid.sum(axis=0)).reshape(joint.shape)

    def contrast(pair: tuple[Coded, Coded]) -> _Contrast:
        (real, unrelated), (synthetic, theirs) = (tables(*pair, at) for at in (REAL, RELEASED))
        own, released = real - unrelated, synthetic - theirs
        products = own[:, 0] @ own
        noise = ((own[:, 1:] - own[:, :1]) ** 2).sum(axis=0).mean() * bootstrap.share
        signal = max(products[0] - noise, 0)
        errors = (
            distances(real, real)[1:],
            distances(real, synthetic),
            distances(real, unrelated)[1:],
        )
        return _Contrast(
            (pair[0].name, pair[1].name),
            np.array([each.mean() for each in errors]),
            float(abs(own[:, 0]).sum() / 2 * np.sqrt(signal / (products[0] or 1))),
            float(products[0] - noise),
            float(own[:, 0] @ released[:, 0]),
            products[1:],
            float(distances(own, released)[0]),
            distances(own, own)[1:],
        )

    return in_threads(contrast, pairs)


def _kept(
    contrasts: Sequence[_Contrast], bootstrap: Bootstrap, tests: int
) -> tuple[float | None, bool]:
    """The part of some relations that is kept, if beyond chance, and whether it is poor."""
    real = sum(each.real for each in contrasts)
    margin = bootstrap.margin(np.sum([each.resampled for each in contrasts], axis=0), tests)
    if max(each.strength for each in contrasts) < _LEAST_STRENGTH or real <= 0:
        return None, False
    synthetic = sum(each.synthetic for each in contrasts)
    is_lost = synthetic < POORLY_KEPT * real and real - synthetic > margin
    return synthetic / real if is_lost or real > margin else None, is_lost


def _judged(
    view: View,
    contrasts: Sequence[_Contrast],
    bootstrap: Bootstrap,
    chance: Chance,
    tests: tuple[int, int],
) -> tuple[Relations, list[Problem]]:
    """`tests` are the pairs of columns in all views, and the views."""
    kept = {each: _kept([each], bootstrap, tests[0]) for each in contrasts}
    lost = sorted((each for each in contrasts if kept[each][1]), key=lambda each: -each.strength)
    clear = [each for each in contrasts if kept[each][0] is not None]
    overall, is_all_lost = _kept(contrasts, bootstrap, tests[1])
    # One strong relation that is kept must not speak for many that are lost.
    is_most_lost = is_all_lost or 2 * len(lost) > max(len(clear), 2)
    excess = {each: bootstrap.excess(each.distortion, each.noise, tests[0]) for each in contrasts}
    changed = [each for each in contrasts if excess[each] >= MOVED.warning and each not in lost]
    changed.sort(key=lambda each: -excess[each])
    problems = []

    def add(misleads: bool, named: Sequence[_Contrast], detail: str) -> None:
        columns = dict.fromkeys(name for each in named[:3] for name in each.columns)
        kind = _KINDS.get(view.kind, ProblemKind.STEPS)
        figures = chance.both_rounded(*named[0].error[:2])
        problems.append(Problem(kind, (*columns,), misleads, *figures, detail))

    strongest = lost or sorted(contrasts, key=lambda each: -each.strength)[:1]
    if is_most_lost or (lost and lost[0].strength >= _STRENGTH.warning):
        misleads = strongest[0].strength >= _STRENGTH.misleading
        misleads |= is_most_lost and view.kind in _CHIEF
        named = [
            pair_name(view.kind, each.columns)
            + f" ({_rounded(kept[each][0]):.0%} kept)" * bool(lost)
            for each in strongest
        ]
        what = "Little is left of" if lost else "Faint relations are lost, such as"
        add(misleads, strongest, f"{what} {listed(named, 4)}.")
    if changed:
        share, name = chance.rounded(excess[changed[0]]), pair_name(view.kind, changed[0].columns)
        detail = f"The relation of {name} is unlike the real one, in {percent(share)} of cases."
        others = [pair_name(view.kind, each.columns) for each in changed[1:]]
        detail += f" The same goes for {listed(others, 3)}." * bool(others)
        add(excess[changed[0]] >= MOVED.misleading, changed, detail)

    def shown(error: Floats) -> BaselinedMetric:
        return BaselinedMetric(*map(chance.rounded, error.tolist()))

    ranked = sorted(contrasts, key=lambda each: -(each.distortion - each.noise.mean()))
    worst = [
        PairOfColumns(each.columns, shown(each.error), _part(kept[each][0]))
        for each in [*dict.fromkeys([*lost[:3], *ranked])][:_WORST]
    ]
    error = shown(np.mean([each.error for each in contrasts], axis=0))
    misleads = any(each.misleads for each in problems)
    counts = len(contrasts), len(clear), len(lost)
    found = Relations(view.kind, view.tables, *counts, error, _part(overall), (*worst,), misleads)
    return found, problems


def _rounded(kept: float | None) -> float:
    return max(round(20 * (kept or 0)) / 20, 0.0)


def _part(kept: float | None) -> float | None:
    return None if kept is None else _rounded(kept)
