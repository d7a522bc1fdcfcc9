"""Drawing rows from a graphical model, one step at a time from the root down."""

from itertools import combinations

import numpy as np

from tabtrust.aggregates.counts import locate
from tabtrust.aggregates.domain import Marginal
from tabtrust.arrays import Codes, Floats, Ints
from tabtrust.graphical.balancing import Balancer
from tabtrust.graphical.model import GraphicalModel
from tabtrust.graphical.steps import Step, options, steps
from tabtrust.kernels import in_threads, kernel

_MIN_CHUNK_ROWS, _MAX_CHUNK_ROWS = 2**14, 2**18
"""The rows that one thread draws from one generator. A seed's rows depend on these."""
_SEARCH_BATCH_ROWS = 128
"""The rows whose binary searches run in step. It affects speed only."""
_POOL_PER_ROW, _MIN_POOL_ROWS = 4, 10_000
"""The rows that a conditioned sample is resampled from, so that few are taken twice."""
_MAX_ROUNDED_SHARE = 0.002
"""Of the rows. Where rounding a clique moves no more, systematic sampling beats balancing."""
_MAX_BALANCED_GROUPS = 128
"""Of an axis that other columns are balanced against."""


def sample(model: GraphicalModel, rows: int, rng: np.random.Generator, finest: int = 0) -> Codes:
    """Independent rows. Detail below the level `finest` is left out where that saves a step."""
    if model.unconditioned is not None:
        return _resampled(model, model.unconditioned, rows, rng)
    return _independent(model, rows, rng, finest)


def balanced_sample(
    model: GraphicalModel, rows: int, rng: np.random.Generator, max_tables: int
) -> Codes:
    """Rows whose low-order marginals are closer to the model's than independent rows' would be.

    Each step is balanced in its clique and in up to `max_tables` small tables.
    """
    if model.unconditioned is not None:
        return sample(model, rows, rng)
    codes = np.zeros((len(model.domain), rows), dtype=np.uint16)
    for step in steps(model):
        if _is_determined(step, rows):
            _draw_by_tree(step, _cumulative(step), codes, _systematic(step, codes, rng))
            continue
        tables = _balanced_tables(step, rows, max_tables, rng)
        corrected = [step.others(each.marginal) for each in step.corrections]
        tables = [each for each in tables if each not in corrected]
        balancer = Balancer(step, [step.context, *corrected, *tables], rows)
        for batch in options(step, codes, tables):
            balancer.draw(codes, batch, batch.cells, rng)
    # Later rows make up for earlier ones, so the order is shuffled.
    return codes[:, rng.permutation(rows)]


def _independent(model: GraphicalModel, rows: int, rng: np.random.Generator, finest: int) -> Codes:
    chain = list(steps(model, by_level=bool(model.corrections)))
    needed = {axis for step in chain for axis in step.context}
    chain = [
        step
        for step in chain
        if step.reached.get(step.column, finest + 1) > finest or (step.column, step.level) in needed
    ]
    cumulatives = [*map(_cumulative, chain)]

    def draw(job: tuple[int, np.random.Generator]) -> Codes:
        size, source = job
        codes = np.zeros((len(model.domain), size), dtype=np.uint16)
        for step, cumulative in zip(chain, cumulatives, strict=True):
            if step.corrections:
                for batch in options(step, codes):
                    Balancer(step, (), 0).draw(codes, batch, batch.cells, source)
            else:
                _draw_by_tree(step, cumulative, codes, source.random(size))
        return codes

    # Longer chunks keep a step's table in the cache. The cuts must not depend on the machine.
    chunk = _MAX_CHUNK_ROWS if rows > _MAX_CHUNK_ROWS else max(rows // 4 + 1, _MIN_CHUNK_ROWS)
    sizes = [min(chunk, rows - start) for start in range(0, max(rows, 1), chunk)]
    return np.concatenate(in_threads(draw, list(zip(sizes, rng.spawn(len(sizes)), strict=True))), 1)


def _resampled(
    model: GraphicalModel, unconditioned: GraphicalModel, rows: int, rng: np.random.Generator
) -> Codes:
    """Importance resampling, since only the tree carries evidence back to earlier steps.

    A row's weight is the ratio of its steps' normalisers with the evidence and without.
    """
    pool = _independent(model, max(_POOL_PER_ROW * rows, _MIN_POOL_ROWS), rng, 0)
    logs = np.zeros(pool.shape[1])
    for sign, each in ((1, model), (-1, unconditioned)):
        for step in steps(each):
            for batch in options(step, pool) if step.corrections else ():
                logs[batch.rows] += sign * np.log(batch.normalisers)
    cumulative = np.exp(logs - logs.max()).cumsum()
    points = (rng.permutation(rows) + rng.random()) * (cumulative[-1] / max(rows, 1))
    return pool[:, np.searchsorted(cumulative[:-1], points, side="right")]


def _is_determined(step: Step, rows: int) -> bool:
    """Whether the step's clique has all that is known of a row, and expects whole numbers."""
    if step.corrections or step.context != step.others(tuple(sorted(step.reached.items()))):
        return False
    expected = rows * step.weights
    return bool(np.abs(expected - expected.round()).sum() <= _MAX_ROUNDED_SHARE * rows)


def _systematic(step: Step, codes: Codes, rng: np.random.Generator) -> Floats:
    """Uniforms that are evenly spaced among the rows that have the same chances."""
    kinds = locate(step.domain, codes, step.context) * step.order.size
    kinds += step.first[codes[step.column]]
    _, kinds, sizes = np.unique(kinds, return_inverse=True, return_counts=True)
    uniforms: Floats = (ranks_within(kinds) + rng.random(sizes.size)[kinds]) / sizes[kinds]
    return uniforms


def _cumulative(step: Step) -> Floats:
    cumulative = np.empty_like(step.weights)
    _accumulate(step.weights, np.unique(step.last), cumulative)
    return cumulative


def _draw_by_tree(step: Step, cumulative: Floats, codes: Codes, uniforms: Floats) -> None:
    contexts = locate(step.domain, codes, step.context)
    _draw(codes[step.column], contexts, cumulative, step.first, step.last, step.members, uniforms)


def ranks_within(cells: Ints) -> Ints:
    """How many earlier rows are in the same cell."""
    order = np.argsort(cells, kind="stable")
    ranks = np.empty(cells.size, dtype=np.int64)
    ranks[order] = np.arange(cells.size) - np.searchsorted(cells[order], cells[order])
    return ranks


def _balanced_tables(
    step: Step, rows: int, max_tables: int, rng: np.random.Generator
) -> list[Marginal]:
    """What to balance a step against: nothing, then single axes, then pairs of them."""
    domain = step.domain
    # Tables with many more cells than rows cannot be balanced, and would only take memory.
    room = 4 * rows / step.order.size
    largest, axes = min(room, _MAX_BALANCED_GROUPS), []
    for column, finest in step.reached.items():
        sizes = enumerate(domain.sizes[column])
        levels = [level for level, size in sizes if level >= finest and 1 < size <= largest]
        if column != step.column and levels:
            axes.append((column, levels[0]))
    near = {column for column, _ in step.context}
    axes = [axes[index] for index in rng.permutation(len(axes))]
    axes = sorted(axes, key=lambda axis: axis[0] not in near)[: max_tables - 1]
    tables: list[Marginal] = [(), *((axis,) for axis in axes)]
    pairs = list(combinations(sorted(axes), 2)) if len(tables) < max_tables else []
    for index in rng.permutation(len(pairs)):
        if len(tables) == max_tables:
            break
        if domain.cells(pairs[index]) <= room:
            tables.append(pairs[index])
    return tables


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
