"""Whether the values of a column are still there, and in about their real shares."""

from collections.abc import Iterator

import numpy as np

from tabtrust.arrays import Flags
from tabtrust.data.column import OTHER
from tabtrust.evaluation.diagnostics.columns import ComparedColumn
from tabtrust.evaluation.diagnostics.problems import Limits, Problem, ProblemKind
from tabtrust.evaluation.scope import REAL
from tabtrust.fairness.questions import SIZEABLE
from tabtrust.parsing.codes import WILDCARD
from tabtrust.report.words import listed

# All limits are set by hand.
_LOST = Limits(0.005, 0.05)
"""The real share of one value that is lost."""
_ALL_LOST = Limits(0.02, 0.2)
"""The share of all the values that are lost, or that became "(other)"."""
_KEPT_OF_VALUE = 0.2
"""A value is lost if the release has no more than this part of its share."""
_KEPT_OF_GONE = 0.02
"""With no more than this part, it is gone. That misleads however rare it is, if many have it."""
_LEAST_SPIKE = 0.1
"""Among many numbers, only one with this share of the rows counts as a value of its own."""
_LEAST_MINORITY = 0.0025
"""A constant column misleads if this share of the real rows has another value."""
SHARE_GAP = Limits(0.12, 0.25)
"""In Cohen's h. The second is the way from 50% to 62%, from 10% to 19%, or from 1% to 5%."""
_RARE_FACTOR = Limits(1.5, 2)
"""Between a value's two shares, in a column that was asked for. Elsewhere the second only warns."""
MOVED = Limits(0.1, 0.2)
"""The share of rows that would have to change their text, beyond what chance moves."""


def check(column: ComparedColumn, is_asked_for: bool) -> Iterator[Problem]:
    """Every value counts in a column that `is_asked_for`, as the target or for groups."""
    if found := [*_constant(column, is_asked_for)]:
        yield from found
        return
    coded, split = column.coded, len(column.numbers)
    other = np.zeros(coded.size, dtype=bool)
    other[split:-1] = coded.labels.is_in([OTHER, WILDCARD]).to_numpy()
    judged = ~other
    if not (column.has_few_numbers or column.holds_codes):
        judged[:split] = column.of_numbers[REAL] >= _LEAST_SPIKE
    lost = _lost(column, judged)
    found = [*_lost_values(column, lost, is_asked_for), *_other(column, other)]
    shares = [*_shares(column, judged & ~lost), *_rare_shares(column, judged & ~lost, is_asked_for)]
    found += sorted(shares, key=lambda each: not each.misleads)[:1]
    if not column.has_amounts and not any(each.misleads for each in found):
        found += [each for each in _moved(column, judged) if each.misleads or not found]
    yield from found


def _constant(column: ComparedColumn, is_asked_for: bool) -> Iterator[Problem]:
    """Gaps aside, since synthesis leaves a rare number empty."""
    real, synthetic = column.shares[:, :-1]
    held = np.flatnonzero(synthetic)
    if len(held) != 1:
        return
    rest = float(real.sum() - real[held[0]])
    if column.chance.shares_differ(rest, 0) and (is_asked_for or rest >= _LEAST_MINORITY / 2):
        misleads = is_asked_for or rest >= _LEAST_MINORITY
        yield Problem(
            ProblemKind.CONSTANT, column.names, misleads, column.chance.rounded(rest), 0.0
        )


def _lost(column: ComparedColumn, judged: Flags) -> Flags:
    real, synthetic = column.shares
    lost: Flags = judged & (synthetic <= _KEPT_OF_VALUE * real) & (real >= _LEAST_MINORITY)
    tried = (judged & (real >= _LEAST_MINORITY)).sum()
    for at in np.flatnonzero(lost):
        lost[at] = column.common[at] and column.chance.shares_differ(real[at], synthetic[at], tried)
    return lost


def _lost_values(column: ComparedColumn, lost: Flags, is_asked_for: bool) -> Iterator[Problem]:
    real, synthetic = column.shares[:, lost]
    if not lost.any() or (real.max() < _LOST.warning and not is_asked_for):
        return
    misleads = real.max() >= _LOST.misleading or real.sum() >= _ALL_LOST.misleading
    is_gone = (synthetic <= _KEPT_OF_GONE * real) & (real >= _LOST.warning)
    misleads |= (is_gone & (column.people[lost] >= SIZEABLE)).any()
    ranked = np.flatnonzero(lost)[np.argsort(-real, kind="stable")]
    names = listed([column.value_name(at) for at in ranked.tolist()], 4, "or")
    figures = column.chance.both_rounded(real.sum(), synthetic.sum())
    yield Problem(
        ProblemKind.LOST_VALUE, column.names, bool(misleads or is_asked_for), *figures, names
    )


def _other(column: ComparedColumn, other: Flags) -> Iterator[Problem]:
    real, synthetic = column.shares[:, other].sum(axis=1).tolist()
    if synthetic - real >= _ALL_LOST.warning and column.chance.is_excess(real, synthetic):
        misleads = synthetic - real >= _ALL_LOST.misleading
        yield Problem(
            ProblemKind.OTHER,
            column.names,
            misleads,
            *column.chance.both_rounded(real, synthetic),
        )


def _shares(column: ComparedColumn, judged: Flags) -> Iterator[Problem]:
    """The value whose share is furthest off. A missing value is nobody's own, so may be named."""
    named = judged & column.common
    named[-1] = judged[-1]
    real, synthetic = shares = column.shares.clip(0, 1)
    gaps = np.where(named, abs(np.diff(2 * np.arcsin(np.sqrt(shares)), axis=0)[0]), 0)
    # On that scale, a share of 0 is far from a trifle.
    gaps[abs(real - synthetic) < _ALL_LOST.warning] = 0
    for at in np.argsort(-gaps, kind="stable")[: (gaps >= SHARE_GAP.warning).sum()].tolist():
        if column.chance.shares_differ(real[at], synthetic[at], named.sum()):
            is_large = abs(real[at] - synthetic[at]) >= _LOST.misleading / 2
            misleads = bool(gaps[at] >= SHARE_GAP.misleading and is_large)
            figures = column.chance.both_rounded(real[at], synthetic[at])
            yield Problem(
                ProblemKind.SHARE, column.names, misleads, *figures, column.value_name(at)
            )
            return


def _rare_shares(column: ComparedColumn, judged: Flags, is_asked_for: bool) -> Iterator[Problem]:
    """The largest share that is off by a factor, however few points that makes."""
    real, synthetic = column.shares
    less, more = np.sort(column.shares, axis=0)
    named = judged & column.common & (is_asked_for | (more >= _LOST.warning))
    # Synthesis leaves a rare number empty, and any gaps are many times none.
    named[-1] = False
    is_large = more >= _RARE_FACTOR.misleading * less
    off = np.flatnonzero(
        named & (more >= _RARE_FACTOR.warning * less if is_asked_for else is_large)
    )
    for at in off[np.lexsort(((less - more)[off], ~is_large[off]))].tolist():
        if column.chance_for(at).shares_differ(real[at], synthetic[at], named.sum()):
            figures = column.chance.both_rounded(real[at], synthetic[at])
            misleads = bool(is_asked_for and is_large[at])
            yield Problem(
                ProblemKind.SHARE, column.names, misleads, *figures, column.value_name(at)
            )
            return


def _moved(column: ComparedColumn, judged: Flags) -> Iterator[Problem]:
    """Many values may each be a little off. Chance's part is bounded as by McDiarmid (1989)."""
    chance, (real, synthetic) = column.chance, column.shares[:, judged]
    pooled = (real * chance.real + synthetic * chance.synthetic) / (chance.real + chance.synthetic)
    by_chance = np.sqrt(pooled * (1 / chance.real + 1 / chance.synthetic)).sum() / 2
    moved = float(abs(real - synthetic).sum() / 2)
    if moved - by_chance >= max(MOVED.warning, chance.largest_gap((1, 1))):
        misleads = bool(moved - by_chance >= MOVED.misleading)
        yield Problem(ProblemKind.DISTRIBUTION, column.names, misleads, 0.0, round(moved, 2))
