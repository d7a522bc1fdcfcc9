"""Select, measure, estimate, for the rows of a child table given their context."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, groupby, product

import numpy as np

from tabtrust.aggregates.candidates import Candidates
from tabtrust.aggregates.counts import count
from tabtrust.aggregates.domain import Marginal, at_level, coarsenings
from tabtrust.aggregates.linked_rows import luckiest
from tabtrust.arrays import Flags
from tabtrust.graphical.consistency import Measurement
from tabtrust.privacy.linked_views import CappedQuery, CappedView
from tabtrust.privacy.views import EncodedView, SelectionQuery
from tabtrust.synthesis.linked.context import ROUGH_CHANGE, WHETHER_CHANGED, Context
from tabtrust.synthesis.linked.simulation import Simulation

Columns = tuple[int, ...]

# The figures below were set on four public panels of 4,700 to 21,000 people.
_CHANGE_BUDGET_SHARE, _OWN_BUDGET_SHARE = 0.08, 0.16
"""For how each column changes, and then for its values beside the number of rows."""
_SELECT_BUDGET_SHARE = 0.2
"""The part of a round's budget that chooses."""
_TABLES_PER_COLUMN, _REFERENCE_SIGNAL, _SIGNAL_POWER = 3.0, 700, 0.35
"""So many are chosen where people over the least noise are that signal: 5,000 at epsilon 1."""
_MAX_TABLES, _MAX_TABLES_PER_COLUMN = 80, 6
"""Each table slows every fit and every row that is drawn."""
_ROUNDS = 5
_MAX_COUNT_GROUPS = 8
_MAX_SURE_PAIRS, _PAIRS_BUDGET_SHARE = 3, 0.2
"""A narrow table's own pairs are measured without being chosen. Think of a test and its result."""
_MAX_RARE_CAP, _RARE_BUDGET_SHARE = 0.6, 0.6
"""Rare labels whose cap is under this part of their table's get this share of its budget."""
_CELLS_POWER = 0.4
"""A round's budget is split among its tables by their cells to this power."""
_TOLERANCE, _CELL_PENALTY = 0.25, 0.1
"""In sigmas: a cell's error counts only beyond the first, and every cell costs the second."""
_CELLS_PER_NOISE, _OWN_CELLS_PER_NOISE = 2.0, 0.25
"""The most cells of a candidate, and of a column's first table, over people / sigma."""
_PAIR_CELLS_PER_NOISE = 1.2
"""The same for a pair that is not chosen, since no score then weighs its noise."""
_SCORED_ROWS = 2
"""Of each person, for choosing."""
_INDIRECT_LOG_PRIOR = -3.0
"""For a set of three, and for a pair that joins different columns of different rows."""
_REPEAT_LOG_PRIOR, _MAX_REPEATS = -2.0, 2
"""For a set that was measured before. An error that is left may be one that no fit can mend."""
_INDIRECT_PER_COLUMN = 25
"""The most of such sets in a round."""
_MAX_SPREAD_CELLS = 2**18
"""Of a table as it is laid out for drawing, with every value of a change's earlier row."""
_PARTITION_SIZE = 2_000
"""About the most candidates in one choice, whose time is in proportion to their number."""
_PACES, _LAST_PACES = (1.0, 1.0, 1.0), ((1.0, 1.0, 1.0), (0.7, 0.7, 0.5), (0.4, 0.3, 0.2))
"""The fits after a round, and after the last. Shorter steps average the simulation's noise away."""


def fit_history(view: CappedView, simulation: Simulation, tick: Callable[[], None]) -> None:
    """Spend the rest of the view's budget."""
    context, budget = simulation.context, view.budget
    whole, drawn = budget.left, context.drawn
    free = [column for column in drawn if column not in context.totals]
    has_siblings = bool(simulation.codes[context.position].any())
    if has_siblings:
        changes = [_changes(context, column) for column in free]
        _measure(view, simulation, changes, _CHANGE_BUDGET_SHARE * whole)
    rho = _OWN_BUDGET_SHARE * whole
    most = _OWN_CELLS_PER_NOISE * simulation.people / budget.sigma_for(rho / len(drawn))
    count = context.count if has_siblings else None
    _measure(view, simulation, [_values(context, each, count, most) for each in drawn], rho)
    pairs = [*combinations((each for each in free if each != context.gap), 2)]
    pairs = pairs if len(pairs) <= _MAX_SURE_PAIRS else []
    # Only the amounts can keep a running total from wandering off.
    pairs += [(amount, context.before + total) for total, amount in context.totals.items()]
    if pairs:
        rho = _PAIRS_BUDGET_SHARE * whole
        most = _PAIR_CELLS_PER_NOISE * simulation.people / budget.sigma_for(rho / len(pairs))
        if tables := [each for pair in pairs if (each := _finest(context, pair, max(most, 48)))]:
            _measure(view, simulation, tables, rho)
    scored = view.sampled(_SCORED_ROWS)
    for picks, left in _schedule(simulation, budget.sigma_for(budget.left)):
        tick()
        rho = budget.left * picks / left
        if chosen := _select(scored, simulation, picks, rho, has_siblings):
            _measure(view, simulation, chosen, min((1 - _SELECT_BUDGET_SHARE) * rho, budget.left))
    for paces in _LAST_PACES:
        simulation.fit(paces, may_reorder=False)


def _changes(context: Context, column: int) -> Marginal:
    """Beside whether it differs from the first row. No first row has a gap."""
    drift = () if column == context.gap else ((context.drift + column, WHETHER_CHANGED),)
    return ((context.change + column, ROUGH_CHANGE), *drift)


def _values(context: Context, column: int, count: int | None, most: float) -> Marginal:
    """Beside the parent's `count` of rows, since a cap weighs long histories down the most."""
    if count is None:
        return ((column, 1),)
    sizes = context.domain.sizes
    wanted = np.clip(most / sizes[column][1], 2, _MAX_COUNT_GROUPS)
    levels = (at for at, size in enumerate(sizes[count]) if at and size <= wanted)
    return (column, 1), (count, next(levels, len(sizes[count]) - 1))


def _schedule(simulation: Simulation, sigma: float) -> Iterator[tuple[int, int]]:
    """For each round: its tables, and those still to come with them."""
    width, signal = len(simulation.context.drawn), simulation.people / sigma / _REFERENCE_SIGNAL
    wanted = min(_TABLES_PER_COLUMN * signal**_SIGNAL_POWER, _MAX_TABLES_PER_COLUMN) * width
    left = int(np.clip(round(wanted * (width / 8) ** -0.2), 1, _MAX_TABLES))
    for rounds in range(min(_ROUNDS, left), 0, -1):
        yield (picks := round(left / rounds)), left
        left -= picks


def _measure(
    view: CappedView, simulation: Simulation, marginals: Sequence[Marginal], rho: float
) -> None:
    shares = (
        np.array([simulation.context.counted(each).sum() for each in marginals]) ** _CELLS_POWER
    )
    rhos = (rho * shares / shares.sum()).tolist()
    planned = [
        each
        for own in zip(marginals, rhos, strict=True)
        for each in _queries(view, simulation, *own)
    ]
    queries, rhos = [query for query, _ in planned], [own for _, own in planned]
    for query, noisy in zip(queries, view.measure(queries, rhos), strict=True):
        counts = np.zeros(query.counted.size)
        counts[query.counted] = noisy.counts
        simulation.add(
            Measurement(query.marginal, counts, np.where(query.counted, noisy.sigma, 0.0)), query
        )
    simulation.fit(_PACES)


def _queries(
    view: CappedView, simulation: Simulation, marginal: Marginal, rho: float
) -> list[tuple[CappedQuery, float]]:
    """The noise of a cap that suits the common labels would drown the rare ones.

    A person has few rows of those, so they are counted again under a cap of their own.
    """
    sigma = view.budget.sigma_for(rho)
    whole, rare = simulation.query_for(marginal, sigma), simulation.of_rare_labels(marginal)
    if (rare & whole.counted).any():
        own = simulation.query_for(marginal, sigma, rare)
        if own.cap < _MAX_RARE_CAP * whole.cap:
            return [
                (whole, (1 - _RARE_BUDGET_SHARE) * rho),
                (own, _RARE_BUDGET_SHARE * rho / 1.000001),
            ]
    return [(whole, rho)]


def _select(
    scored: EncodedView, simulation: Simulation, picks: int, rho: float, has_siblings: bool
) -> list[Marginal]:
    """Score a table by the model's error on it, less the error that measuring it would leave."""
    context, domain, rng = simulation.context, scored.domain, simulation.rng
    luck = rng.integers(2**63, size=simulation.persons.size, dtype=np.uint64)
    codes = simulation.codes[:, luckiest(simulation.persons, luck, _SCORED_ROWS)]
    noise_cells = simulation.people * (2 * (1 - _SELECT_BUDGET_SHARE) * rho / picks) ** 0.5
    most, sigma = (
        max(_CELLS_PER_NOISE * noise_cells, 48),
        simulation.weight * codes.shape[1] / noise_cells,
    )
    direct, indirect = _sets(simulation, has_siblings)
    sets = [
        *direct,
        *(
            indirect[at]
            for at in rng.permutation(len(indirect))[: _INDIRECT_PER_COLUMN * context.width]
        ),
    ]
    bases = {each: base for each in sets if (base := _finest(context, each, most))}
    candidates = Candidates(domain, [*bases.values()], coarser=True)
    expected = simulation.weight * count(domain, codes, candidates.bases).astype(np.float64)
    is_indirect = np.arange(len(bases)) >= len(bases.keys() & {*direct})
    asked = groupby(each.query.marginal for each in simulation.measured if each.query)
    measured = Counter(frozenset(dict(marginal)) for marginal, _ in asked)
    repeats = np.array([measured[frozenset(each)] for each in bases])
    log_prior = _INDIRECT_LOG_PRIOR * is_indirect + _REPEAT_LOG_PRIOR * repeats
    query = SelectionQuery(
        candidates,
        lambda block: expected[candidates.extent(block)],
        np.ones(len(candidates)),
        _CELL_PENALTY * sigma * candidates.cells.astype(np.float64),
        log_prior[candidates.base_of] - np.log(candidates.resolutions),
        tolerance=_TOLERANCE * sigma,
    )
    selection, chosen = scored.selection(query), []
    parts = min(picks, 1 + len(candidates) // _PARTITION_SIZE)
    partition = rng.integers(parts, size=len(bases))[candidates.base_of]
    allowed: Flags = (repeats < _MAX_REPEATS)[candidates.base_of]
    for pick in range(picks):
        eligible = allowed & (partition == pick % parts)
        choice = selection.choose(eligible, lambda each: True, _SELECT_BUDGET_SHARE * rho / picks)
        if choice is not None:
            chosen.append(choice)
            allowed &= ~candidates.sharing_a_pair(choice)
            allowed &= ~_recalling_the_same(context, candidates, choice)
    return chosen


def _recalling_the_same(context: Context, candidates: Candidates, chosen: Marginal) -> Flags:
    """Until the next fit, all the tables of a column's past would win on the same error."""
    recalled = np.full(len(context.domain) + 1, -1)
    recalled[context.before : context.position] = np.tile(np.arange(context.width), 4)
    taken = recalled[[column for column, _ in chosen]]
    shared = np.isin(recalled[candidates.columns], taken[taken >= 0]).sum(axis=1) > 0
    return np.asarray(shared[candidates.base_of])


def _sets(simulation: Simulation, has_siblings: bool) -> tuple[list[Columns], list[Columns]]:
    """The columns that are likely to be related, and those that may be."""
    context = simulation.context
    drawn, gap = context.drawn, context.gap
    rest = [column for column in drawn if column != gap]
    given = [*range(context.ancestral, len(context.domain))]
    given += [context.position, context.remaining] * has_siblings
    direct = [*((each,) for each in drawn), *combinations(drawn, 2), *product(drawn, given)]
    indirect: list[Columns] = []
    if gap is not None and context.time is not None:
        direct += [
            *product(rest, [context.time]),
            (gap, context.room),
            (gap, context.before + context.time),
        ]
    if has_siblings:
        changes = [context.change + column for column in rest]
        direct += [
            (column, block + column)
            for column in drawn
            for block in (context.before, context.change)
        ]
        direct += [
            (column, block + column) for column in rest for block in (context.first, context.drift)
        ]
        indirect += [(a, context.before + b) for a, b in product(drawn, rest) if a != b]
        indirect += [*combinations(changes, 2), *product(changes, [*given, *drawn])]
    pairs = [dict(each.measurement.marginal) for each in simulation.measured]
    pairs = [
        pair for pair in pairs if len(pair) == 2 and gap not in pair and min(pair) < context.width
    ]
    indirect += [(*pair, other) for pair in pairs for other in (*rest, *given) if other not in pair]
    # A running total is dictated, so no fit could mend a table of it. Its last value is given.
    dictated = {
        block + total for total in context.totals for block in (0, context.change, context.drift)
    }
    direct += [(column, context.before + total) for total in context.totals for column in rest]
    direct, indirect = (
        [each for each in own if dictated.isdisjoint(each)] for own in (direct, indirect)
    )
    direct += product(simulation.opening, given)
    return direct, sorted(
        {tuple(sorted(each)) for each in indirect} - {tuple(sorted(each)) for each in direct}
    )


def _finest(context: Context, columns: Columns, most: float) -> Marginal | None:
    domain = context.domain
    spread = max(
        (domain.sizes[context.derived[c].source][0] ** 2 for c in columns if c in context.derived),
        default=1,
    )
    small = (
        each for each in coarsenings(domain, at_level(columns, 1)) if domain.cells(each) <= most
    )
    return next(
        (each for each in small if spread * domain.cells(each) <= 11 * _MAX_SPREAD_CELLS), None
    )
