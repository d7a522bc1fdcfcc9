"""Reasons not to trust the attacks: a holdout that is no fair control, or an unreadable release."""

from dataclasses import dataclass

import numpy as np

from tabtrust.aggregates.keys import renumber
from tabtrust.data.binning import quantile_bins
from tabtrust.evaluation.risk.features import people_ids, people_keys
from tabtrust.evaluation.risk.subjects import Subjects
from tabtrust.evaluation.scope import HOLDOUT, REAL, RELEASED
from tabtrust.evaluation.tables import Tables, says_nothing
from tabtrust.evaluation.two_sample import excess_tail, marginal_counts, pearson_test
from tabtrust.report.words import listed, percent

SPLIT = "`tabtrust split` sets a holdout aside; run it before making the release."
_FALSE_ALARMS = 0.001
"""The chance that a check fails on a fair split. Set by hand."""
_HARMLESS_OVERLAP = 0.01
"""A smaller share of the holdout in the real table is told, and bars no verdict. Set by hand."""
_MOST_UNIQUE_SHARE = 0.1
"""Where more real rows have a text of their own, new texts in a release are usual. Set by hand."""
_MOST_PAIRS = 500
"""It bounds the time of comparing wide tables. Set by hand."""


@dataclass(frozen=True)
class FailedCheck:
    """`kind` is "overlap", "population" or "spelling". A `blocking` one bars a clean verdict."""

    kind: str
    text: str
    blocking: bool = True


def failed_checks(tables: Tables, subjects: Subjects) -> tuple[FailedCheck, ...]:
    """All that is wrong with the three tables."""
    people = _shared_people(tables)
    found = (
        people if people and people.blocking else _shared_rows(tables) or people,
        _other_population(tables, subjects),
        _other_spelling(tables),
    )
    return tuple(each for each in found if each is not None)


def _shared_people(tables: Tables) -> FailedCheck | None:
    if tables.person is None:
        return None
    real, holdout = tables.person.counts[:, :-1] > 0
    if not (real & holdout).any():
        return None
    share = (real & holdout).sum() / holdout.sum()
    return FailedCheck(
        "overlap",
        f"The holdout overlaps the real table: {percent(share)} of its people are in both, which "
        f"hides leaks. `tabtrust split --person {tables.person.name}` keeps each on one side.",
        share >= _HARMLESS_OVERLAP,
    )


def _shared_rows(tables: Tables) -> FailedCheck | None:
    """In a fair split, equal rows fall on the two sides independently."""
    kinds, size = renumber(people_keys(tables.columns + tables.blank))
    rows = tables.rows(HOLDOUT)
    times, held = np.bincount(kinds), np.bincount(kinds[-rows:], minlength=size)
    times, held, share = times[times > 1], held[times > 1], rows / kinds.size
    both = (held > 0) & (held < times)
    if not both.any():
        return None
    seen, due = both.mean(), (1 - share**times - (1 - share) ** times).mean()
    if excess_tail(int(both.sum()), both.size, due) > _FALSE_ALARMS:
        return None
    shared = held[both].sum() / rows
    # The chance is reckoned as if the surplus were not there to begin with.
    surplus = min((seen - due) * both.size / (1 - 2 * share * (1 - share)) / rows, shared)
    return FailedCheck(
        "overlap",
        f"The holdout overlaps the real table beyond chance: {percent(shared)} of its rows are in "
        f"both, which hides leaks. {SPLIT}",
        surplus >= _HARMLESS_OVERLAP,
    )


def _other_population(tables: Tables, subjects: Subjects) -> FailedCheck | None:
    """Chi-square tests on each column and on pairs, with one row of each person."""
    rows = np.empty(subjects.member.size, dtype=np.int64)
    order = np.random.default_rng(0).permutation(subjects.rows.size)
    rows[subjects.owner[order]] = order
    cells = [
        quantile_bins(each, each.counts[REAL] + each.counts[HOLDOUT], 10, 30)
        for each in tables.columns
    ]
    codes = [
        of_id[people_ids(each)[rows]] for of_id, each in zip(cells, tables.columns, strict=True)
    ]
    names = tables.scope.columns
    for way in (1, 2):
        counts = marginal_counts(codes, subjects.member, way, max(_MOST_PAIRS, len(names)))
        tests = [(*pearson_test(each), columns) for columns, each in counts.items()]
        if differing := [
            " with ".join(names[at] for at in columns)
            for tail, _, columns in sorted(tests, key=lambda test: -test[1])
            if tail < _FALSE_ALARMS / 2 / len(tests)
        ]:
            several = "" if tables.person else " If a person can have several rows, give --person."
            return FailedCheck(
                "population",
                "The holdout seems to come from another population: it differs from the real "
                f"table in {listed(differing)}. That can fake a leak, or hide one. "
                f"{SPLIT}{several}",
            )
    return None


def _other_spelling(tables: Tables) -> FailedCheck | None:
    """Columns whose real values recur, while the release mostly has words that nobody has."""
    foreign = []
    for column in tables.columns:
        said = ~says_nothing(column)
        real, released = column.counts[REAL] + column.counts[HOLDOUT], column.counts[RELEASED]
        is_label = said & (np.arange(column.size) >= len(column.numbers))
        recurs = (is_label & (real == 1)).sum() < _MOST_UNIQUE_SHARE * real[said].sum()
        if recurs and released[is_label & (real == 0)].sum() > released[said].sum() / 2:
            foreign.append(column.name)
    if not foreign:
        return None
    return FailedCheck(
        "spelling",
        f"The release writes {listed(foreign)} with values that the real table does not use, so "
        "the attacks could not read them. Recode the real table and the holdout in the same way.",
    )
