"""Which columns get fresh keys, and in which style. Only a type is learnt of an identifier."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tabtrust.arrays import Ints
from tabtrust.data.column import Column
from tabtrust.data.fresh_keys import FreshKey
from tabtrust.data.schema import Schema
from tabtrust.parsing.forms import GAPS, Ballot
from tabtrust.parsing.notation import Dates
from tabtrust.privacy.count_estimate import CountEstimate, DomainOrigin, NoisyColumn
from tabtrust.privacy.views import RawView

_WHOLE_NUMBER = r"^-?(?:0|[1-9][0-9]{0,18})(?:\.0*)?$"
_CODE_WORD = r"^\S*[0-9@]\S*$"
_MAX_BUDGET_SHARE = 0.02
"""Of what discovery has left, for the votes on types, and as much again for finding text ids."""
_ROWS_PER_VOTE_SIGMA = 40
"""With this noise, a column that is filled in a fifth of its rows wins its vote by five sigmas."""
_MAX_REPEATED_SHARE, _REPEATS_Z_THRESHOLD = 0.05, 3.0
"""Unnamed text is an identifier if its repeats lie so many sigmas below this share of the rows."""


def find_keys(
    view: RawView, schema: Schema, found: Sequence[NoisyColumn], rows: float
) -> tuple[list[NoisyColumn], tuple[FreshKey, ...]]:
    """The columns, with any text ids among them withheld too, and a key for each identifier.

    `rows` is the noisy number of rows. No date is plainly made up, so dates get no keys.
    """
    suspects = [each.column.name for each in found if _is_unnamed_text(each, schema)]
    most = _MAX_BUDGET_SHARE * view.budget.left / max(len(suspects), 1)
    ids = [name for name in suspects if _is_text_id(view, name, rows, most)]
    columns = [_withheld(each) if each.column.name in ids else each for each in found]
    styles = {
        each.column.name: "text" if each.column.name in ids else _known_style(each, schema)
        for each in columns
        if each.is_blank and not isinstance(each.column.notation, Dates)
    }
    most = _MAX_BUDGET_SHARE * view.budget.left / max([*styles.values()].count(None), 1)
    rho = min(view.budget.rho_for(max(rows, 1) / _ROWS_PER_VOTE_SIGMA), most)
    keys = (
        FreshKey(name, style or _voted_style(view, name, rho)) for name, style in styles.items()
    )
    return columns, tuple(keys)


def _known_style(found: NoisyColumn, schema: Schema) -> str | None:
    if found.column.notation is not None:
        return "integer"
    return schema.text_formats.get(found.column.name)


def _voted_style(view: RawView, name: str, rho: float) -> str:
    return "integer" if _most_match(view, name, _WHOLE_NUMBER, rho) else "text"


def _most_match(view: RawView, name: str, pattern: str, rho: float) -> bool:
    def answer(texts: pl.Series) -> Ints:
        return texts.str.contains(pattern).to_numpy().astype(np.int64)

    votes = view.histogram(Ballot(name, 2, answer, GAPS), rho, "vote on the type").counts
    return bool(votes[1] > votes[0])


def _is_unnamed_text(found: NoisyColumn, schema: Schema) -> bool:
    column = found.column
    is_open = found.threshold is not None and schema.field_of(column.name).identifier is None
    is_open &= not any(column.name in rule.names for rule in schema.rules)
    is_named = column.other > len(column.parents)
    return is_open and column.notation is None and not (is_named or found.unclear_dates)


def _is_text_id(view: RawView, name: str, rows: float, most: float) -> bool:
    """Whether nearly every row has a value of its own, and that is a code and not a sentence."""
    limit = _MAX_REPEATED_SHARE * max(rows, 1)
    rho = view.budget.rho_for(limit / (2 * _REPEATS_Z_THRESHOLD))
    if rho > 0.9 * most:
        return False
    seen = view.recurrence(name, GAPS, False, rho)
    values, repeats = seen.counts
    if values < rows / 2 or repeats + _REPEATS_Z_THRESHOLD * seen.sigma > limit:
        return False
    return _most_match(view, name, _CODE_WORD, rho / 10)


def _withheld(found: NoisyColumn) -> NoisyColumn:
    blank = Column(found.column.name)
    return NoisyColumn(blank, CountEstimate.unseen(blank.size), DomainOrigin.IDENTIFIER)
