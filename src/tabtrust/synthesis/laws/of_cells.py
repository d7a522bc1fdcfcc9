"""Lookups, skip logic and empty cells: confirming cells that look empty, and ruling them out."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations

import numpy as np

from tabtrust.aggregates.counts import locate
from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.arrays import Codes, Flags, Ints
from tabtrust.graphical.model import Factor
from tabtrust.privacy.views import EncodedView
from tabtrust.synthesis.laws import confirmation
from tabtrust.synthesis.laws.confirmation import Exceptions
from tabtrust.synthesis.laws.law import FoundLaw, LawKind
from tabtrust.synthesis.laws.pair_search import EmptyCells, PairSearch
from tabtrust.synthesis.laws.statements import PairRules
from tabtrust.synthesis.laws.zero_pattern import borders
from tabtrust.synthesis.loop import Method, State

# The figures below were set on public tables of 3,000 to 50,000 rows.
_MAX_PAIRS = 1_000
"""The nearest pairs that are scored, which bounds the time on a wide table."""
_MIN_MOVED_SHARE, _MIN_MOVED_SIGMAS = 0.03, 8
"""A law must keep this share of rows out of empty cells, and so many sigmas of its count."""
_MIN_CORNER_SHARE = 0.12
"""The same for the empty corner of a table of numbers, which is more often thin than empty."""
_MOST_PRUNED_SHARE = 0.08
"""A law that fails by under this share of the rows that it moves may owe it to a few cells."""
_PARTS = 24
"""It is then counted in parts: up to so many heavy cells, and as many sets of the others."""


def cell_laws(
    view: EncodedView,
    method: Method,
    state: State,
    searched: Collection[int],
    apart: Collection[int],
) -> list[FoundLaw]:
    """Find them among the `searched` columns, and constrain the model. None joins two `apart`."""
    columns = [column for column in state.varying if column in searched]
    pairs = [pair for pair in combinations(columns, 2) if not {*pair} <= {*apart}]
    # A question that skips others tends to be near them, or near the start, as age and sex are.
    pairs = sorted(pairs, key=lambda pair: min(pair[1] - pair[0], 3 * pair[0] + 1))[:_MAX_PAIRS]
    rho = confirmation.confirming_rho(view.budget, state.rows)
    least = max(_MIN_MOVED_SHARE * state.rows, _MIN_MOVED_SIGMAS * view.budget.sigma_for(rho))
    if not pairs or least > state.rows / 2:
        return []
    statement = cache(partial(_statement, state))

    def is_plausible(cells: EmptyCells) -> bool:
        # Cells that are merely thin are scattered, and take many rules to describe.
        if cells.rows_moved <= least or not statement(cells).is_simple:
            return False
        is_corner = any(each.ordered > 2 for each in cells.margins)
        is_corner &= statement(cells).kind is LawKind.EMPTY_CELLS
        return not is_corner or cells.rows_moved > _MIN_CORNER_SHARE * state.rows

    def confirmed(found: Iterable[EmptyCells]) -> list[FoundLaw]:
        proposed = [*filter(is_plausible, found)]
        converses = [replace(each, empty=each.converse) for each in proposed]
        proposed += [each for each in converses if each.rows_moved > least]
        counted = _counted(view, proposed, is_plausible, min(rho, view.budget.left / 8))
        laws = _constrain(state, counted, converses, statement)
        if counted:
            state.estimator.fit(method.sweeps[0])
        return laws

    search = PairSearch(view, method, state, least)
    tried = search.proposals(pairs)
    return confirmed(tried) + confirmed(search.suggested(pairs, tried))


def _constrain(
    state: State,
    counted: Mapping[EmptyCells, Exceptions],
    converses: Collection[EmptyCells],
    statement: Callable[[EmptyCells], PairRules],
) -> list[FoundLaw]:
    """Rule out the cells of the laws that hold, and thin those of the others."""
    held: dict[Marginal, tuple[EmptyCells, int]] = {}
    for cells, exceptions in counted.items():
        earlier, bound = held.get(cells.marginal, (None, 0))
        both = earlier and replace(cells, empty=cells.empty | earlier.empty)
        if exceptions.holds and both and statement(both).is_simple:
            held[cells.marginal] = both, bound + exceptions.at_most
        elif exceptions.holds and cells not in converses:
            held[cells.marginal] = cells, exceptions.at_most
        elif state.estimator.model.triangulation.covers(cells.marginal):
            state.estimator.constrain(
                _thinning(state, cells, max(exceptions.rows, exceptions.sigma))
            )
    laws = []
    for cells, bound in held.values():
        state.estimator.constrain(
            Factor(cells.marginal, np.where(cells.empty, 0.0, cells.odds).ravel())
        )
        said = statement(cells)
        laws.append(FoundLaw(said.kind, said.columns, said.sentence(), said.rules, bound))
    return laws


def _counted(
    view: EncodedView,
    proposed: Sequence[EmptyCells],
    is_plausible: Callable[[EmptyCells], bool],
    rho: float,
) -> Mapping[EmptyCells, Exceptions]:
    """A law that narrowly fails is tried once more, without the cells that it may owe that to."""
    tests = view.row_tests()

    def breaks(laws: Sequence[EmptyCells]) -> list[Callable[[Codes], Flags]]:
        return [partial(each.breaks, view.domain) for each in laws]

    counts = confirmation.count_exceptions(tests, breaks(proposed), rho)
    first = dict(zip(proposed, counts, strict=True))
    close = [
        each
        for each, own in first.items()
        if not own.holds and own.rows < _MOST_PRUNED_SHARE * each.rows_moved
    ]
    pruned = {each: each.empty & ~borders(each.empty, *each.margins) for each in close}
    if failed := [each for each in close if first[each].is_beyond_doubt]:
        parts = [
            np.where(each.empty, _parts(each) + 2 * _PARTS * at, -1)
            for at, each in enumerate(failed)
        ]
        part_of = partial(_first_part, view.domain, failed, parts)
        may_hold = confirmation.parts_that_may_hold(tests, part_of, 2 * _PARTS * len(failed), rho)
        for each, own in zip(failed, parts, strict=True):
            pruned[each] &= may_hold[own]
    trimmed = {each: replace(each, empty=empty) for each, empty in pruned.items()}
    retried = {each: own for each, own in trimmed.items() if is_plausible(own)}
    laws = [retried.get(each, each) for each in proposed]
    known = [None if each in retried else first[each] for each in proposed]
    columns = [dict(each.marginal) for each in laws]
    final = confirmation.recounted(tests, breaks(laws), columns, known, rho)
    return dict(zip(laws, final, strict=True))


def _thinning(state: State, cells: EmptyCells, rows: float) -> Factor:
    """Cells that turned out not to be empty keep about as many `rows` as were counted in them."""
    shares = state.estimator.model.marginal(cells.marginal)
    weight = rows / max(state.rows * float(shares @ cells.empty.ravel()), rows)
    return Factor(cells.marginal, np.where(cells.empty.ravel(), weight, 1.0))


def _statement(state: State, cells: EmptyCells) -> PairRules:
    groups = (state.domain.groups[column][level] for column, level in cells.marginal)
    first, second = (state.one_ways[column] for column, _ in cells.marginal)
    return PairRules.of(cells.empty[np.ix_(*groups)], first, second)


def _parts(cells: EmptyCells) -> Ints:
    """The heaviest cells alone, and the others by their place along the table's longer side."""
    weights = cells.by_chance * cells.empty
    parts = _PARTS + np.indices(weights.shape)[int(np.argmax(weights.shape))] % _PARTS
    heaviest = np.argsort(-weights, axis=None, kind="stable")[:_PARTS]
    heaviest = heaviest[weights.flat[heaviest] > weights.sum() / (2 * _PARTS)]
    parts.flat[heaviest] = np.arange(heaviest.size)
    return np.asarray(parts)


def _first_part(
    domain: Domain, laws: Sequence[EmptyCells], parts: Sequence[Ints], codes: Codes
) -> Ints:
    first, codes = np.full(codes.shape[1], -1), codes.astype(np.uint16, copy=False)
    for law, own in zip(laws, parts, strict=True):
        first = np.where(first < 0, own.ravel()[locate(domain, codes, law.marginal)], first)
    return first
