"""Drawing rows from a graphical model, one clique at a time from the root down.

Until its last clique is drawn, a column's code is a stand-in cell for the group reached so far.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tabtrust.aggregates.counts import locate, regroup
from tabtrust.aggregates.domain import Axis, Domain, Marginal
from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.graphical.model import GraphicalModel
from tabtrust.kernels import in_threads, kernel

_MIN_CHUNK_ROWS, _MAX_CHUNK_ROWS = 2**14, 2**18
"""The rows that one thread draws from one generator. A seed's rows depend on these."""
_SEARCH_BATCH_ROWS = 128
"""The rows whose binary searches run in step. It affects speed only."""
_TILT = 4.0
"""The log odds that a surplus of one row takes off a value. At 0 the rows would be independent."""


@dataclass(frozen=True)
class _Step:
    """Refining one column to `level`, given the axes in `context`.

    `weights` is shaped (context cells, groups), with the groups sorted so that the options of a
    row whose present code is c are the run from `first[c]` to `last[c]`, exclusive.
    """

    column: int
    level: int
    context: Marginal
    weights: Floats
    first: Ints
    last: Ints
    members: Ints


def sample(model: GraphicalModel, rows: int, rng: np.random.Generator, finest: int = 0) -> Codes:
    """Independent rows. Detail below the level `finest` is left out where that saves a step."""
    steps = _steps(model, finest)
    cumulatives = [np.empty_like(step.weights) for step in steps]
    for step, cumulative in zip(steps, cumulatives, strict=True):
        _accumulate(step.weights, np.unique(step.last), cumulative)

    def draw(job: tuple[int, np.random.Generator]) -> Codes:
        size, source = job
        codes = np.zeros((len(model.domain), size), dtype=np.uint16)
        for step, cumulative in zip(steps, cumulatives, strict=True):
            contexts = locate(model.domain, codes, step.context)
            options = (cumulative, step.first, step.last, step.members)
            _draw(codes[step.column], contexts, *options, source.random(size))
        return codes

    # Longer chunks keep a step's table in the cache. The cuts must not depend on the machine.
    chunk = _MAX_CHUNK_ROWS if rows > _MAX_CHUNK_ROWS else max(rows // 4 + 1, _MIN_CHUNK_ROWS)
    sizes = [min(chunk, rows - start) for start in range(0, max(rows, 1), chunk)]
    return np.concatenate(in_threads(draw, list(zip(sizes, rng.spawn(len(sizes)), strict=True))), 1)


def balanced_sample(
    model: GraphicalModel, rows: int, rng: np.random.Generator, max_tables: int
) -> Codes:
    """Rows whose low-order marginals are closer to the model's than independent rows' would be.

    Each step keeps, for up to `max_tables` small tables, each cell's surplus over its
    expectation, and tilts the next draw towards the values that have fallen behind.
    """
    domain = model.domain
    codes = np.zeros((len(domain), rows), dtype=np.uint16)
    reached: dict[int, int] = {}
    for step in _steps(model, 0):
        contexts = locate(domain, codes, step.context)
        options = (step.weights, step.first, step.last, step.members)
        groups = step.weights.shape[1]
        axes, pairs = _balanced_tables(domain, step, reached, rows, max_tables, rng)
        sizes = np.array([*domain.shape(tuple(axes)), 1])
        seen = np.zeros((rows, len(axes) + 1), dtype=np.uint16)
        seen[:, :-1] = regroup(domain, codes, axes).T
        starts = step.weights.size + groups * np.cumsum([0, *sizes[pairs].prod(axis=1)])
        surpluses = np.zeros(starts[-1], dtype=np.float32)
        tilt = _TILT / np.sqrt(len(pairs) + 1)
        balance = (seen, pairs, sizes, starts, surpluses, tilt)
        _draw_balanced(codes[step.column], contexts, *options, rng.random(rows), *balance)
        reached[step.column] = step.level
    # Later rows make up for earlier ones, so the order is shuffled.
    return codes[:, rng.permutation(rows)]


def _steps(model: GraphicalModel, finest: int) -> list[_Step]:
    domain = model.domain
    contexts = {axis for clique in model.cliques for axis in clique.separator}
    steps = []
    for clique, table in zip(model.cliques[1:], model.tables[1:], strict=True):
        column = clique.column
        level, known = dict(clique.scope)[column], dict(clique.separator).get(column)
        if known is not None and known <= finest and (column, level) not in contexts:
            continue
        parents: Ints
        present: Ints
        if known is None:
            parents = np.zeros(domain.sizes[column][level], dtype=np.int64)
            present = np.zeros(domain.sizes[column][0], dtype=np.int64)
        else:
            parents, present = domain.coarsening(column, level, known), domain.groups[column][known]
        order = np.argsort(parents, kind="stable")
        shaped = table.reshape(domain.shape(clique.scope))
        weights = np.moveaxis(shaped, clique.scope.index((column, level)), -1).take(order, axis=-1)
        steps.append(
            _Step(
                column=column,
                level=level,
                context=tuple(axis for axis in clique.scope if axis[0] != column),
                weights=np.ascontiguousarray(weights).reshape(-1, len(order)),
                first=np.searchsorted(parents[order], present, side="left"),
                last=np.searchsorted(parents[order], present, side="right"),
                members=domain.member(column, level)[order],
            )
        )
    return steps


def _balanced_tables(
    domain: Domain,
    step: _Step,
    reached: dict[int, int],
    rows: int,
    max_tables: int,
    rng: np.random.Generator,
) -> tuple[list[Axis], Ints]:
    """The axes to balance against, and the tables as pairs of them; -1 stands for no axis."""
    # Tables with many more cells than rows cannot be balanced, and would only take memory.
    room = 4 * rows / step.weights.shape[1]
    axes = []
    for column, finest in reached.items():
        sizes = enumerate(domain.sizes[column])
        levels = [level for level, size in sizes if level >= finest and 1 < size <= min(room, 128)]
        if column != step.column and levels:
            axes.append((column, levels[0]))
    near = {column for column, _ in step.context}
    axes = [axes[index] for index in rng.permutation(len(axes))]
    axes = sorted(axes, key=lambda axis: axis[0] not in near)[: max_tables - 1]
    shape = domain.shape(tuple(axes))
    singles = [(-1, -1), *((index, -1) for index in range(len(axes)))]
    doubles = [
        pair
        for pair in combinations(range(len(axes)), 2)
        if shape[pair[0]] * shape[pair[1]] <= room
    ]
    doubles = [doubles[index] for index in rng.permutation(len(doubles))]
    return axes, np.array([*singles, *doubles][:max_tables], dtype=np.int64)


@kernel
def _accumulate(weights: Floats, ends: Ints, cumulative: Floats) -> None:
    """Running sums of the weights, which start afresh for each run of options."""
    for context in range(weights.shape[0]):
        start = 0
        for end in ends:
            running = 0.0
            for option in range(start, end):
                running += weights[context, option]
                cumulative[context, option] = running
            start = end


@kernel
def _draw(
    codes: Codes,
    contexts: Ints,
    cumulative: Floats,
    first: Ints,
    last: Ints,
    members: Ints,
    uniforms: Floats,
) -> None:
    # A binary search for the first sum at or above a point. Rows take each halving together and
    # without a branch, so that their waits for memory overlap. Unsigned indices need no check.
    sums, width, one = cumulative.ravel(), np.uint64(cumulative.shape[1]), np.uint64(1)
    rows, origins = np.empty(_SEARCH_BATCH_ROWS, np.uint64), np.empty(_SEARCH_BATCH_ROWS, np.uint64)
    places, lefts = np.empty(_SEARCH_BATCH_ROWS, np.uint64), np.empty(_SEARCH_BATCH_ROWS, np.uint64)
    points = np.empty(_SEARCH_BATCH_ROWS)
    for start in range(0, codes.size, _SEARCH_BATCH_ROWS):
        undecided = longest = np.uint64(0)
        for row in range(np.uint64(start), np.uint64(min(start + _SEARCH_BATCH_ROWS, codes.size))):
            lowest = np.uint64(first[codes[row]])
            options = np.uint64(last[codes[row]]) - lowest
            rows[undecided], places[undecided], lefts[undecided] = row, lowest, options
            codes[row], longest = members[lowest], max(longest, options)
            undecided += np.uint64(options > one)
        for at in range(undecided):
            origins[at] = np.uint64(contexts[rows[at]]) * width
            places[at] += origins[at]
            points[at] = (1.0 - uniforms[rows[at]]) * sums[places[at] + lefts[at] - one]
        while longest > one:
            for at in range(undecided):
                half = lefts[at] >> one
                places[at] += half * np.uint64(sums[places[at] + max(half, one) - one] < points[at])
                lefts[at] -= half
            longest -= longest >> one
        for at in range(undecided):
            codes[rows[at]] = members[places[at] - origins[at]]


@kernel
def _draw_balanced(
    codes: Codes,
    contexts: Ints,
    weights: Floats,
    first: Ints,
    last: Ints,
    members: Ints,
    uniforms: Floats,
    seen: Codes,
    pairs: Ints,
    sizes: Ints,
    starts: Ints,
    surpluses: Floats,
    tilt: float,
) -> None:
    """`surpluses` holds the step's own table and then, from `starts`, one for each pair of axes."""
    groups = weights.shape[1]
    tables = pairs.shape[0] + 1
    places = np.empty(tables, dtype=np.uint64)
    change = np.empty(groups, dtype=np.float32)
    odds = np.empty(groups)
    for row in range(codes.size):
        start = first[codes[row]]
        options = last[codes[row]] - start
        chances = weights[contexts[row], start:]
        total, likeliest = 0.0, 0
        for option in range(options):
            total += chances[option]
            if chances[option] > chances[likeliest]:
                likeliest = option
        if chances[likeliest] >= total:
            codes[row] = members[start + likeliest]
            continue
        places[0] = contexts[row] * groups + start
        for table in range(tables - 1):
            one, other = pairs[table, 0], pairs[table, 1]
            cell = seen[row, one] * sizes[other] + seen[row, other]
            places[table + 1] = starts[table] + cell * groups + start
        least = np.inf
        for option in range(options):
            surplus = np.float32(0.0)
            for table in range(tables):
                surplus += surpluses[places[table] + np.uint64(option)]
            odds[option] = surplus
            if chances[option] > 0:
                least = min(least, odds[option])
        running = 0.0
        for option in range(options):
            running += chances[option] * np.exp(tilt * min(least - odds[option], 0.0))
            odds[option] = running
        point = (1.0 - uniforms[row]) * running
        pick = 0
        for option in range(options - 1):
            pick += odds[option] < point
        codes[row] = members[start + pick]
        for option in range(options):
            change[option] = (option == pick) - chances[option] / total
        for table in range(tables):
            for option in range(np.uint64(options)):
                surpluses[places[table] + option] += change[option]
