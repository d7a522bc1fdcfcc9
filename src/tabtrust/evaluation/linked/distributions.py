"""How many children a parent has, and how long the gaps between them are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.binning import quantile_bins
from tabtrust.data.coding import Coded
from tabtrust.evaluation.diagnostics.categories import MOVED, SHARE_GAP
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.diagnostics.problems import Limits, Problem, ProblemKind
from tabtrust.evaluation.diagnostics.wording import rounded_share
from tabtrust.evaluation.linked.bootstrap import FEWEST_PEOPLE, Bootstrap, distances
from tabtrust.evaluation.linked.people import LinkedPeople, OwnedRows
from tabtrust.evaluation.linked.sequences import Sequences
from tabtrust.evaluation.publishing import ReleasePublisher
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.usefulness import profiles
from tabtrust.evaluation.usefulness.samples import DECILES
from tabtrust.report.words import percent

# All are set by hand.
_MEAN_GAP = Limits(0.05, 0.1)
"""In children per parent, as a share of the real number."""
_LEAST_CHILDLESS = 0.025
"""The gap between the shares of childless parents, which must be large in Cohen's h too."""
_GAP_FACTOR = Limits(1.25, 1.5)
"""Between the mean gaps in time."""
_CLIPPED_SHARE = 0.01
"""The longest gaps count as the next, so that a few do not decide the mean."""
_MINUTES_A_DAY = 24 * 60


@dataclass(frozen=True)
class Beside:
    """A figure of the real people, of the release, and of a resample of the real people."""

    real: float
    synthetic: float
    resampled: float


@dataclass(frozen=True)
class Distribution:
    """The `cells` of a count or a gap, and its total variation: the `error`, and a resample's."""

    error: float
    resampled: float
    cells: tuple[profiles.CellShares, ...]


@dataclass(frozen=True)
class Children:
    """The real and the released `rows` of a `table`, and how many a row of its `parent` has.

    Those of a few people are hidden.
    """

    table: str
    parent: str
    rows: tuple[int, int] | None
    mean: Beside | None
    childless: Beside
    distribution: Distribution


@dataclass(frozen=True)
class Gaps:
    """From each row of a `table` to the next, in a `column`."""

    table: str
    column: str
    unit: str
    distribution: Distribution


def children(
    people: LinkedPeople, table: OwnedRows, bootstrap: Bootstrap
) -> tuple[Children, list[Problem]]:
    """At most one problem: the worst."""
    parent, counts, tests = people.parent(table), people.counts(table), len(people.children())
    chance = Chance.of_people(parent.owners, tests, people.scope.smallest_cell)
    numbers = [counts.amounts(side) for side in (REAL, RELEASED)]
    means, none = (
        _means(bootstrap, values, parent.owners)
        for values in (numbers, [(each == 0).astype(np.float64) for each in numbers])
    )
    real, synthetic, resampled = means[0], means[1], means[2:]
    is_shown = len(np.unique(table.owners[REAL])) >= chance.min_cell
    distribution, excess = _compared(people, counts, parent.owners, bootstrap, tests)
    found = Children(
        table.name,
        parent.name,
        (len(table.owners[REAL]), len(table.owners[RELEASED])) if is_shown else None,
        Beside(*(float(f"{each:.3g}") for each in means[:3])) if is_shown else None,
        Beside(*map(chance.rounded, none[:3].tolist())),
        distribution,
    )
    each = f"{table.name} per {'row of ' * people.scope.database}{parent.name}"
    problems = []

    def add(misleads: bool, figures: Sequence[float | None], detail: str) -> None:
        problems.append(Problem(ProblemKind.CHILDREN, (), misleads, figures[0], figures[1], detail))

    gap = abs(synthetic - real)
    # A few real children say little of the spread, so the Poisson's is the least.
    least = np.sqrt(max(real, synthetic) / min(chance.real, chance.synthetic)) * (real < 0.1)
    if gap > max(_MEAN_GAP.warning * real, bootstrap.margin(resampled, tests), 4 * least):
        shown = (found.mean.real, found.mean.synthetic) if found.mean else (None, None)
        detail = f"The mean number of {each} is " + (
            f"{shown[1]:g}, and the real one is {shown[0]:g}." if found.mean else "off."
        )
        add(bool(gap >= _MEAN_GAP.misleading * real), shown, detail)
    size = float(abs(np.diff(2 * np.arcsin(np.sqrt(none[:2].clip(0, 1)))))[0])
    is_large = size >= SHARE_GAP.warning and abs(none[0] - none[1]) >= _LEAST_CHILDLESS
    if is_large and chance.shares_differ(*none[:2]):
        shown = found.childless.real, found.childless.synthetic
        detail = (
            f"In the release, {rounded_share(shown[1])} of {parent.name} have no {table.name}, "
            f"against {rounded_share(shown[0])} of the real ones."
        )
        add(size >= SHARE_GAP.misleading, shown, detail)
    if excess >= MOVED.warning:
        error = distribution.error
        detail = f"The number of {each} would have to change in {percent(error)} of cases."
        add(excess >= MOVED.misleading, (distribution.resampled, error), detail)
    return found, sorted(problems, key=lambda each: not each.misleads)[:1]


def gaps(
    people: LinkedPeople, table: OwnedRows, lines: Sequence[Sequences], bootstrap: Bootstrap
) -> Iterator[tuple[Gaps, list[Problem]]]:
    """Nothing unless the order is a number or a date, and both sides have steps."""
    order, steps = table.order, [each.steps() for each in lines]
    if order is None or not len(order.numbers) or not all(len(each[0]) for each in steps):
        return
    owners = [table.owners[side][own[0]] for side, own in enumerate(steps)]
    with np.errstate(over="ignore"):
        lengths = [
            np.diff(order.amounts(side)[np.array(own)], axis=0)[0].clip(max=1e100)
            for side, own in enumerate(steps)
        ]
    unit = "days" * order.dates
    if order.dates and 0 < np.quantile(lengths[REAL], 0.75) < 1:
        unit, lengths = "minutes", [each * _MINUTES_A_DAY for each in lengths]
    # Subtraction leaves a trace, which would make one gap many.
    lengths = [each.astype(np.float32).astype(np.float64).round(5) for each in lengths]
    column, tests = Coded.of_numbers("gap", lengths), len(people.children())
    found, excess = _compared(people, column, owners, bootstrap, tests)
    problems, what = [], f"The gaps in {order.name} from one row to the next"
    longest = np.quantile(np.concatenate(lengths), 1 - _CLIPPED_SHARE)
    means = _means(bootstrap, [each.clip(max=longest) for each in lengths], owners)
    less, more = sorted(means[:2].tolist())
    is_sure = len(np.unique(owners[REAL])) >= max(people.scope.smallest_cell, FEWEST_PEOPLE)
    is_off = more - less > bootstrap.margin(means[2:], tests) and more >= _GAP_FACTOR.warning * less
    if is_sure and is_off and means[0]:
        factor = round(float(means[1] / means[0]), 1)
        detail = f"{what} are {factor:g} times as long as the real ones."
        misleads = more >= _GAP_FACTOR.misleading * less
        problems.append(Problem(ProblemKind.GAPS, (order.name,), misleads, 1.0, factor, detail))
    if is_sure and excess >= MOVED.warning:
        detail = f"{what} would have to change in {percent(found.error)} of steps to match."
        figures, misleads = (found.resampled, found.error), excess >= MOVED.misleading
        problems.append(Problem(ProblemKind.GAPS, (order.name,), misleads, *figures, detail))
    yield (
        Gaps(table.name, order.name, unit, found),
        sorted(problems, key=lambda each: not each.misleads)[:1],
    )


def _means(bootstrap: Bootstrap, values: Sequence[Floats], owners: Sequence[Ints]) -> Floats:
    """That of the real values, that of the released ones, and that of each resample."""
    people = len(bootstrap.weights)
    sums = np.array([np.bincount(owners[REAL], each, people) for each in (values[REAL], None)])
    totals, counts = np.transpose([sums @ each for each in bootstrap.weights.T])
    means = totals / counts.clip(min=1)
    return np.insert(means, 1, values[RELEASED].mean())


def _compared(
    people: LinkedPeople, column: Coded, owners: Sequence[Ints], bootstrap: Bootstrap, tests: int
) -> tuple[Distribution, float]:
    """Also the error beyond chance. The deciles are of both sides, or new values could hide."""
    tables = people.as_tables([column], owners)
    real, released = column.counts[: RELEASED + 1]
    pooled = real * released.sum() + released * real.sum()
    bins = quantile_bins(column, pooled, DECILES, 0)
    shares = [
        bootstrap.shares(side, bins[column.ids[side]], bins.max() + 1, owners[side])
        for side in (REAL, RELEASED)
    ]
    error, resampled = float(distances(*shares)[0]), distances(shares[REAL], shares[REAL])[1:]
    figures = Chance.of(tables).both_rounded(error, resampled.mean())
    cells = profiles.cells(ReleasePublisher.of(tables, ()), tables.columns[0])
    return Distribution(*figures, (*cells,)), bootstrap.excess(error, resampled, tests)
