"""The one rule for which columns a model may read.

Unless the user lets it in, no model reads an identifier, a column that is named for a protected
trait, a column of groups, or a copy or a dummy of either of those. Every job that fits a model
takes the same steps:

    choice = FeatureChoice.by_name(records, features, ignore, codes=codes)
    choice = choice.by_values(rows)
    choice.require_no_label_copy(rows, label)
    ... fit on choice.names, and read those in choice.codes as text ...
    summary += choice.findings(read)  # `read` are the columns that the fitted model depends on
    facts |= choice.to_dict(read)

The first step looks at no row, and neither does `why_barred`, its test of one name. What the second
leaves out depends on who is in the table, so a model that is refitted must keep the names it got.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.coding import Coded
from tabtrust.data.copies import (
    SAME_AS_A_GROUP,
    GroupColumns,
    amount_errors,
    class_errors,
    identifies_rows,
    label_errors,
)
from tabtrust.data.dataset import Dataset
from tabtrust.data.identifiers import may_be_flag, named_like_identifier
from tabtrust.data.label_types import ClassLabel
from tabtrust.data.labels import YesNo
from tabtrust.data.traits import BARRED, RESTRICTED, trait_named
from tabtrust.errors import InputError, column_names, require_column, verbatim
from tabtrust.kernels import in_threads
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import Finding
from tabtrust.report.words import counted, listed

MOST_VALUES = 10_000
"""The most texts of one column that a model tells apart."""

ColumnReader = Callable[[str], Coded]
"""Codes a column by its name. A job that goes on to bin the columns gives one with a cache."""

_IDENTIFIER, _GROUP = "named like an identifier", "one of the groups"
# A column that halves the errors in guessing a group is read, but the summary names it.
_PROXY = 0.5
_MOST_LISTED = 40
"""The most columns that a sentence names."""
_IGNORE = "If that must not count, leave it out with --ignore."


def why_barred(name: str) -> str | None:
    """Why no model reads a column of this name unasked, such as "named for race", or None."""
    if (trait := trait_named(name)) in BARRED:
        return f"named for {trait}"
    return _IDENTIFIER if named_like_identifier(name) else None


def coded(rows: Rows, name: str, codes: Collection[str] = ()) -> Coded:
    """A column's values. Those of the `codes` are text, even if they are all digits."""
    if name not in codes:
        return Coded.of(name, [rows])
    texts, places, _ = rows.factorised(name)
    labels = texts.drop_nulls().unique().sort()
    ids = np.full(len(texts), len(labels), dtype=np.int32)
    ids[texts.is_not_null().to_numpy()] = labels.search_sorted(texts.drop_nulls()).to_numpy()
    return Coded(name, np.zeros(0), labels, (ids.take(places),))


@dataclass(frozen=True)
class FeatureChoice:
    """Those `candidates` that are `barred`, each for a reason, are read only if `asked` for.

    `protected` are the columns whose copies are barred. `proxies` maps a candidate to the one of
    those that can mostly be guessed from it.
    """

    candidates: tuple[str, ...]
    barred: Mapping[str, str] = field(default_factory=dict)
    asked: frozenset[str] = frozenset()
    protected: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    proxies: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def by_name(
        cls,
        records: Dataset,
        features: Any,
        ignore: Sequence[str],
        *,
        read_groups: bool = False,
        codes: Sequence[str] = (),
    ) -> "FeatureChoice":
        """From the header alone.

        The candidates are the `features`, or all columns if that is None, but for those to `ignore`
        and those with other roles, such as the label. Whatever `features` names is let in.
        `read_groups` lets in the groups and their copies, and no other protected column.
        """
        groups, roles = records.roles.groups, records.roles.taken
        given = records.names if features is None else records.several("features", features)
        ignored, declared = column_names(ignore, "--ignore"), column_names(codes, "--codes")
        for option, names in (("--ignore", ignored), ("--codes", declared)):
            for name in names:
                require_column(name, (*records.names, *given), option)
        grouped, taken = records.same_as(groups), records.same_as(roles)
        if features is not None and not read_groups and (both := grouped & {*given}):
            raise InputError(
                f"{min(both)!r} is both a feature and a group. Leave it out of --features, or give "
                "--read-groups if the score may depend on it."
            )
        unused = records.same_as(ignored) | taken | (grouped - {*groups})
        candidates = [name for name in dict.fromkeys([*given, *groups]) if name not in unused]
        # The columns of a bare matrix have no names, so nobody has asked for any one of them.
        asked = {*(() if features is None or isinstance(features, np.ndarray) else given)}
        named = (
            name
            for name in (*records.names, *given)
            if trait_named(name) in BARRED and name not in grouped | taken
        )
        reasons = {name: _GROUP if name in groups else why_barred(name) for name in candidates}
        return cls(
            tuple(candidates),
            {name: reason for name, reason in reasons.items() if reason},
            asked=frozenset(asked | {*(groups if read_groups else ())}),
            protected=tuple(dict.fromkeys([*(() if read_groups else groups), *named])),
            codes=declared,
        )

    def by_values(self, rows: Rows, read: ColumnReader | None = None) -> "FeatureChoice":
        """Also bar the identifiers, and the copies and dummies of groups, that the `rows` show.

        A `phone` or a `member` that turns out to be yes or no is no identifier, and comes back.
        """
        read = read or partial(coded, rows, codes=self.codes)
        groups = GroupColumns.of([*map(read, self.protected)])

        def examine(name: str) -> tuple[str | None, str | None]:
            reason = self.barred.get(name)
            if reason and not (reason == _IDENTIFIER and may_be_flag(name)):
                return reason, None
            column = read(name)
            if reason := (reason if column.missing > 2 else None) or identifies_rows(column):
                return reason, None
            likeness, group = groups.likeness(column)
            if likeness >= SAME_AS_A_GROUP:
                return f"a copy or dummy of {group}", None
            return None, group if likeness >= _PROXY else None

        found = [*zip(self.candidates, in_threads(examine, self.candidates), strict=True)]
        return replace(
            self,
            barred={name: reason for name, (reason, _) in found if reason},
            proxies={name: group for name, (_, group) in found if group},
        )

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that a model may read, in the table's order or that of --features."""
        left_out = self.left_out
        return tuple(name for name in self.candidates if name not in left_out)

    @property
    def left_out(self) -> dict[str, str]:
        """The candidates that it may not read, with the reasons."""
        return {name: reason for name, reason in self.barred.items() if name not in self.asked}

    def require_some(self) -> None:
        """Refuse a choice that has no column, for a model that has nothing else to go by."""
        if not self.names:
            reasons = f" Left out: {_by_reason(self.left_out)}." * bool(self.left_out)
            raise InputError(
                f"No column is left to learn from.{reasons} Check --features and --ignore."
            )

    def require_no_label_copy(
        self, rows: Rows, label: YesNo | ClassLabel | Floats, read: ColumnReader | None = None
    ) -> None:
        """Refuse columns that give the `label` away. Of those asked for, only exact copies."""
        read = read or partial(coded, rows, codes=self.codes)
        differing: Callable[[Coded], int | None]
        match label:
            case YesNo():
                known = np.flatnonzero(label.known)
                differing, values = partial(label_errors, yes=label.yes[known]), 2
            case ClassLabel():
                known, values = np.flatnonzero(label.known), len(label.classes)
                differing = partial(class_errors, classes=label.ids[known])
            case _:
                known, values = np.flatnonzero(~np.isnan(label)), len(label)
                ranks = np.unique(label[known], return_inverse=True)[1]
                differing = partial(amount_errors, ranks=ranks)

        def errors(name: str) -> int | None:
            column = read(name)
            column = column if len(known) == len(rows) else column.at_rows(known)
            wrong = differing(column)
            is_exact = wrong == 0 and np.count_nonzero(column.counts[0, :-1]) <= values
            return wrong if is_exact or name not in self.asked else None

        found = zip(self.names, in_threads(errors, self.names), strict=True)
        if copies := {name: wrong for name, wrong in found if wrong is not None}:
            wrong, it = max(copies.values()), "it" if len(copies) == 1 else "them"
            but = f" in all but {counted(wrong, 'row')}" if wrong else ""
            raise InputError(
                f"{listed([*map(repr, copies)], _MOST_LISTED)} give{'s' * (len(copies) == 1)} the "
                f"label away{but}, so a model would look perfect and fail on new people. Leave "
                f"{it} out with --ignore {','.join(copies)!r}."
                + " A column that is truly known before the outcome can be named in --features."
                * self.asked.isdisjoint(copies)
            )

    def findings(self, read: Collection[str]) -> list[Finding]:
        """What was left out and why, and what needs thought among the columns that are `read`."""
        facts, found = self.to_dict(read), []
        if self.left_out:
            groups = ", or give --read-groups for the groups" * (_GROUP in self.left_out.values())
            text = f"{_by_reason(self.left_out)}. To let one in, add it to --features{groups}."
            found.append(Finding(text, lead="Columns left out:"))
        if let_in := facts["columns_let_in"]:
            text = f"As asked, the model reads {_by_reason(let_in)}. Check that this is lawful."
            found.append(Finding(text, warning=True))
        if restricted := facts["restricted_columns"]:
            traits = listed([*dict.fromkeys(restricted.values())])
            names = listed([*restricted], _MOST_LISTED)
            text = f"The model reads {names}. In some decisions the law bars the use of {traits}."
            found.append(Finding(f"{text} {_IGNORE}"))
        if proxies := [f"{of} from {name}" for name, of in self.proxies.items() if name in read]:
            text = f"A group can mostly be guessed from one column: {listed(proxies)}."
            found.append(Finding(f"{text} {_IGNORE}", warning=True))
        return found

    def to_dict(self, read: Collection[str]) -> dict[str, dict[str, str]]:
        """The same for JSON. Each part maps columns to reasons."""
        traits = {name: trait_named(name) for name in read if name not in self.barred}
        return {
            "columns_left_out": self.left_out,
            "columns_let_in": {name: why for name, why in self.barred.items() if name in read},
            "restricted_columns": {name: own for name, own in traits.items() if own in RESTRICTED},
        }


def _by_reason(reasons: Mapping[str, str]) -> str:
    """For example "black and white (named for race); id (a row number)"."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    return "; ".join(
        f"{verbatim(listed(own, _MOST_LISTED))} ({reason})" for reason, own in names.items()
    )
