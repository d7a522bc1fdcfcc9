"""A column in the finest bins that a form could ask for, and the words for buckets of those."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Ints
from tabtrust.data.binning import BinnedColumn
from tabtrust.data.coding import Coded
from tabtrust.data.edges import round_quantile_edges
from tabtrust.data.features import MOST_VALUES
from tabtrust.data.people import head_count
from tabtrust.errors import InputError
from tabtrust.parsing.notation import spelt
from tabtrust.parsing.rows import spell
from tabtrust.report.words import listed
from tabtrust.rights.minimising.scheme import BLANK, OTHER, FormQuestion

# Each is chosen by hand. The ranges bound the places where the search may split a column.
_MOST_RANGES = 48
# So many values are listed in an answer before it is cut short.
_MOST_NAMED = 5
# Only in a column with so few numbers is a range named by the one value in it.
_FEW_NUMBERS = 12
_NOT_GIVEN = "not given"


@dataclass(frozen=True, eq=False)
class FormColumn:
    """What a form could ask of a column: its bins, with those joined that no form tells apart.

    `of_code` gives the joined bin for each code of the binning, and `rows` that of each row. Among
    numbers they are in order, with all that is no number first. Texts have `names`.
    """

    binned: BinnedColumn
    of_code: Ints
    rows: Ints
    names: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        column: Coded,
        hierarchy: Mapping[str, Sequence[Any]],
        persons: Ints | None,
        min_cell: int,
    ) -> "FormColumn":
        """The values under one name of the `hierarchy` are never told apart."""
        parents = _parents(column.name, hierarchy)
        column = _as_text(column) if parents else column
        grouped = column.labels.is_in([*parents]).to_numpy()
        if parents and not grouped.any():
            raise InputError(
                f"The hierarchy of {column.name!r} names none of its values. Check their spelling."
            )
        # The user has named these, so they need not be common.
        people = head_count(column.ids[0], column.size, persons).astype(np.float64)
        people[len(column.numbers) : -1] += people.sum() * grouped + min_cell * grouped
        most = MOST_VALUES + len(parents)
        edges = round_quantile_edges(column, column.counts[0], _MOST_RANGES)
        binned = BinnedColumn.of(column, people, min_cell, edges=edges, labels=most)
        ranges, labels = binned.binning.ranges, binned.binning.labels
        if ranges:
            of_code = np.pad(np.arange(ranges) + 1, (0, binned.binning.size - ranges))
            return cls(binned, of_code, of_code[binned.rows(0)])
        # Values of the hierarchy that no row has yet must find their group too.
        binned = binned.with_labels([*labels, *sorted(parents.keys() - {*labels})])
        words = [*(parents.get(each, each) for each in binned.binning.labels), OTHER, _NOT_GIVEN]
        names, of_code = np.unique(words, return_inverse=True)
        return cls(binned, of_code, of_code[binned.rows(0)], tuple(names.tolist()))

    @property
    def size(self) -> int:
        """The number of bins."""
        return int(self.of_code.max()) + 1

    @property
    def is_ordered(self) -> bool:
        """Whether only neighbours may share a bucket."""
        return bool(self.binned.binning.ranges)

    def question(self, buckets: Ints) -> FormQuestion:
        """For the bucket of each bin. A value that no answer describes is left blank."""
        sizes = np.bincount(self.rows, minlength=self.size)
        parts = [np.flatnonzero(buckets == each) for each in range(buckets.max() + 1)]
        if self.is_ordered:
            lists = [self._ranges(own, bool(sizes[0])) for own in parts]
            buckets = np.append(buckets[0] if sizes[0] else BLANK, buckets[1:])
        else:
            ranked = (own[np.argsort(-sizes[own], kind="stable")] for own in parts)
            lists = [[self.names[at] for at in own if sizes[at]] for own in ranked]
            other, longest = self.names.index(OTHER), int(np.argmax([*map(len, lists)]))
            rest = longest if len(lists[longest]) > _MOST_NAMED else BLANK
            rest = int(buckets[other]) if sizes[other] else rest
            buckets = np.where(sizes > 0, buckets, rest)
            if rest != BLANK:
                few = len(lists[rest]) <= _MOST_NAMED
                lists[rest] = [*(each for each in lists[rest] if few and each != OTHER), OTHER]
        answers = tuple(listed(own, _MOST_NAMED, "or") for own in lists)
        in_full = tuple(listed(own, len(own), "or") for own in lists)
        return FormQuestion(self.binned.for_model(), buckets[self.of_code], answers, in_full)

    def _ranges(self, bins: Ints, has_gaps: bool) -> list[str]:
        gap = "no number" if len(self.binned.column.labels) else _NOT_GIVEN
        # Named by the one value that it happens to hold, a range would leave a hole in the form.
        binned, numbers = self.binned, self.binned.column.numbers
        plain = len(numbers) <= _FEW_NUMBERS or (
            numbers[0] == 0 and bins[-1] == 1 == binned.binning.edges[0]
        )
        binned = replace(binned, common=binned.common & plain)
        span = [binned.span(max(int(bins[0]) - 1, 0), int(bins[-1]))] if bins[-1] else []
        span = [re.sub(r"^(.+) to \1$", r"\1", each) for each in span]
        return span + [gap] * (has_gaps and not bins[0])


def in_order(buckets: Ints) -> Ints:
    """The same buckets, numbered from 0 in the order of their first bins."""
    _, firsts, places = np.unique(buckets, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[places]


def _parents(column: str, hierarchy: Mapping[str, Sequence[Any]]) -> dict[str, str]:
    parents: dict[str, str] = {}
    for name, values in hierarchy.items():
        for value in map(spell, values):
            if parents.setdefault(value, str(name)) != str(name):
                raise InputError(
                    f"The hierarchy of {column!r} has {value!r} under both {parents[value]!r} and "
                    f"{name!r}. Keep one."
                )
    return parents


def _as_text(column: Coded) -> Coded:
    """Numbers that have a hierarchy are codes."""
    codes = [spelt(each, True) if column.dates else spell(each) for each in column.numbers]
    labels = pl.Series([*codes, *column.labels], dtype=pl.String)
    return Coded(column.name, np.zeros(0), labels, column.ids)
