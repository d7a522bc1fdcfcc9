"""Going back to the text columns that lose rows to "other", once every column has been seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from tabtrust.arrays import Floats, Ints
from tabtrust.data.code_names import named_like_class, named_like_code
from tabtrust.parsing import codes
from tabtrust.parsing.forms import Ballot
from tabtrust.privacy.count_estimate import UNSEEN, NoisyColumn
from tabtrust.privacy.discovery import allocation as share
from tabtrust.privacy.discovery.allocation import ColumnBudget
from tabtrust.privacy.discovery.labels import with_labels
from tabtrust.privacy.discovery.parents import with_parents
from tabtrust.privacy.discovery.profiler import sampling_rate
from tabtrust.privacy.mechanisms import CommonValues
from tabtrust.privacy.views import RawView

_SEARCH_SHARE_FACTOR, _SEARCH_SHARE_POWER = 14, 0.8
"""Turn the share of all cells that are lost into the second search's share of what is left.

Fitted on public tables: a sixth if 0.4% of all cells are lost, and most of it at 2%.
"""
_CODED_LOSS = 0.25
"""A rare code keeps its parent, so losing it counts for this part of losing a word."""
_VISIBLE_SHARE = 0.02
"""Of a column's rows: a loss that its owner would notice."""
_RECOUNT_SHARE, _QUESTION_SHARE = 0.3, 0.08
"""The most of a column's budget for counting a doubtful loss again, and for each question."""
_DOUBTFUL_Z_THRESHOLD, _CLEAR_Z_THRESHOLD = 0.7, 3.0
"""Sigmas of lost rows from which they are counted again, and from which they are searched."""
_MAX_LOST_PER_NAMED = 5
"""Beyond this, a search is only paid for if a count shows that it would find values."""
_LOST_ROWS_PER_SIGMA = 14
"""A small loss is searched with so little noise, which names a value that is two thirds of it."""
_PARENTS_SHARE_OF_SEARCH, _PARENTS_SHARE, _MAX_PARENTS_SHARE = 0.3, 0.8, 0.15
"""Prefixes get this much of a column's second search, and at least so much of its own budget.

The last bounds what they take that way, in all columns, of what is left.
"""


@dataclass(frozen=True)
class _Loss:
    """The `rows` of a column that are in "other", beside the `named` ones, and their `share`."""

    rows: float = 0.0
    named: float = 0.0
    share: float = 0.0
    is_visible: bool = False

    @property
    def is_most(self) -> bool:
        """Whether so little was named that the column may be free text."""
        return self.rows > _MAX_LOST_PER_NAMED * self.named


def second_search(
    view: RawView,
    column_budget: ColumnBudget,
    found: Sequence[NoisyColumn],
    rows: float,
    focused: bool,
    reserved: float,
) -> list[NoisyColumn]:
    """Search again, with less noise, for the values and then the prefixes of those in "other".

    The more of the table is lost that way, the more of the remaining budget goes to it;
    less if the release is `focused` on a target or a workload. The `reserved` rho is left alone.
    """
    # With this bound, the questions about every column together take at most a third of the rest.
    rest = max(view.budget.left - reserved, 0.0)
    own = min(column_budget.rho, 0.6 * rest / max(sum(map(_is_open, found)), 1))
    if not own:
        return list(found)
    found = [_recounted(view, each, rows, _RECOUNT_SHARE * own) for each in found]
    losses, asked = [_loss(each, rows) for each in found], _QUESTION_SHARE * own
    coded = np.array([*map(partial(_are_codes, view, asked), found, losses)])

    def offers(shares: Floats) -> tuple[Floats, Floats]:
        """For values and for prefixes."""
        left = max(view.budget.left - reserved, 0.0)
        spare, limit = left / (3 if focused else 1), share.most_for_second_search(view.budget, left)
        both = _offers(view, column_budget, found, losses, shares, spare, limit)
        least = min(_PARENTS_SHARE * own, _MAX_PARENTS_SHARE * spare / max(coded.sum(), 1))
        taken = _PARENTS_SHARE_OF_SEARCH * both * coded
        return both - taken, np.maximum(taken, least * coded)

    shares = np.array([loss.share for loss in losses]) * np.where(coded, _CODED_LOSS, 1)
    for at, rho in enumerate(offers(shares)[0].tolist()):
        if rho and losses[at].is_most:
            threshold, _ = column_budget.threshold(rho, view.budget.unit)
            shares[at] *= _recoverable(view, found[at], losses[at], threshold, asked)
    searched = []
    for each, values, prefixes in zip(
        found, *(own.tolist() for own in offers(shares)), strict=True
    ):
        if values:
            name, delta = each.column.name, column_budget.delta
            each = _extended(each, view.common_values(name, values, delta, rows))
        if prefixes and each.estimate.counts[each.column.other] > _VISIBLE_SHARE * rows:
            each = with_parents(view, each, prefixes)
        searched.append(each)
    return searched


def _offers(
    view: RawView,
    column_budget: ColumnBudget,
    found: Sequence[NoisyColumn],
    losses: Sequence[_Loss],
    shares: Floats,
    spare: float,
    limit: float,
) -> Floats:
    """The rho for each column, by the `shares` of rows at stake. Too small an offer is dropped.

    Together they take no more of the `spare` rho than the part `limit`.
    """
    most = np.array(
        [
            view.budget.rho_for(loss.rows / _LOST_ROWS_PER_SIGMA)
            if 0 < loss.rows < (each.threshold or 0)
            else np.inf
            for each, loss in zip(found, losses, strict=True)
        ]
    )

    def is_futile(at: int, rho: float) -> bool:
        threshold, sigma = column_budget.threshold(rho, view.budget.unit)
        # A search that is not much sharper than the first finds nothing new.
        is_blunt = rho < 2 * share.COMMON_VALUES * column_budget.rho
        return is_blunt or losses[at].rows < threshold - sigma

    shares = shares.copy()
    while shares.any():
        part = min(limit, _SEARCH_SHARE_FACTOR * shares.mean() ** _SEARCH_SHARE_POWER)
        offers: Floats = np.minimum(part * spare * shares / shares.sum(), most)
        futile = [at for at in np.flatnonzero(shares).tolist() if is_futile(at, offers[at])]
        if not futile:
            return offers
        shares[min(futile, key=shares.tolist().__getitem__)] = 0.0
    return shares


def _is_open(found: NoisyColumn) -> bool:
    """Whether it is a text column that may have more values."""
    column = found.column
    is_text = found.threshold is not None and column.notation is None and not column.boolean
    return is_text and bool(found.estimate.sigmas[column.other] < UNSEEN / 2)


def _recounted(view: RawView, found: NoisyColumn, rows: float, most: float) -> NoisyColumn:
    """In a small table, a tenth of the rows can hide in the noise of the first count."""
    if not _is_open(found):
        return found
    other = found.estimate[found.column.other : found.column.missing]
    lost, sigma = float(other.counts[0]), float(other.sigmas[0])
    doubtful = _DOUBTFUL_Z_THRESHOLD * sigma < lost < 2 * _CLEAR_Z_THRESHOLD * sigma
    if not doubtful or lost + sigma < _VISIBLE_SHARE * rows:
        return found
    rho = min(view.budget.rho_for(sigma / 2), most)
    return found.measured(view.histogram(found.column, rho, "count each column"))


def _loss(found: NoisyColumn, rows: float) -> _Loss:
    if not _is_open(found):
        return _Loss()
    other, counts = found.column.other, found.estimate.counts.clip(min=0)
    lost, noise = float(counts[other]), _CLEAR_Z_THRESHOLD * found.estimate.sigmas[other]
    is_visible = bool(lost > max(_VISIBLE_SHARE * rows, noise))
    if not is_visible and lost < (found.threshold or 0):
        return _Loss()
    return _Loss(lost, float(counts[:other].sum()), lost / counts.sum(), is_visible)


def _recoverable(
    view: RawView, found: NoisyColumn, loss: _Loss, threshold: int, most: float
) -> float:
    """About what share of the lost rows a search with this `threshold` would name."""
    rho = min(view.budget.rho_for(loss.rows / 200), most)
    noisy = view.surplus(found.column.name, threshold, found.column.labels, rho)
    surplus = float(noisy.counts[0]) * (noisy.counts[0] > _CLEAR_Z_THRESHOLD * noisy.sigma)
    return min(_MAX_LOST_PER_NAMED * surplus / loss.rows, 1.0)


def _are_codes(view: RawView, most: float, found: NoisyColumn, loss: _Loss) -> bool:
    """Whether most of the lost cells are codes, whose first characters mean something."""
    column, one_in = found.column, sampling_rate(loss.rows)
    labels = pl.Series(column.labels, dtype=pl.String)
    in_words = len(labels) > 1 and codes.are_codes(labels).mean() <= 0.5
    if not loss.is_visible or found.limits or in_words:
        return False
    rho, enough = min(view.budget.rho_for(loss.rows / one_in / 20), most), 0.6 * loss.rows / one_in
    ballot = Ballot(column.name, 3, _shapes, (*column.labels, *column.missing_words))
    _, plain, postcodes, _ = view.histogram(ballot, rho, "vote on the type", one_in).counts
    if plain + postcodes < enough:
        return False
    named = named_like_code(column.name) or named_like_class(column.name)
    if named or postcodes > enough or not loss.is_most:
        return True
    # Serial numbers are shaped like codes, but do not repeat.
    distinct = view.variety(column.name, rho, "look for identifiers", one_in).counts[0]
    return bool(distinct < 0.8 * loss.rows / one_in)


def _shapes(texts: pl.Series) -> Ints:
    """0 for any text, 1 for a code, and 2 for a British postcode."""
    return codes.are_codes(texts).astype(np.int64) + codes.are_british_postcodes(texts)


def _extended(before: NoisyColumn, common: CommonValues) -> NoisyColumn:
    old = before.column
    was_other = old.encode(pl.Series(common.values, dtype=pl.String)) == old.other
    unnamed = before.estimate[old.other : old.missing].less(common.counts[was_other], common.sigma)
    column, estimate = with_labels(old, common, unnamed, before.limits)
    cells = np.append(column.encode(pl.Series(old.labels)), column.missing)
    earlier = before.estimate[np.delete(np.arange(old.size), old.other)].placed(cells, column.size)
    return replace(
        before, column=column, estimate=estimate.given(earlier), threshold=common.threshold
    )
