"""Putting rules and laws into the model, so that it spends no weight on impossible rows."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal, at_level, coarsenings
from tabtrust.arrays import Ints
from tabtrust.data.formulas import Expression, substituted
from tabtrust.data.rules import Forbid, Formula, Lookup, Order, Rule
from tabtrust.errors import InputError
from tabtrust.graphical.junction import Triangulation
from tabtrust.graphical.model import Factor, GraphicalModel, ImpossibleError
from tabtrust.parsing.notation import Dates
from tabtrust.synthesis.laws.formula_factor import formula_factor
from tabtrust.synthesis.laws.gaps import order_of_gaps
from tabtrust.synthesis.laws.of_numbers import NumberLaws
from tabtrust.synthesis.one_way import OneWay

_MAX_ADDED_CELLS = 400_000
"""What all rules together may add to the junction tree, so that room is left for marginals."""
_MAX_FORMULA_CELLS = 20_000
"""What one formula may add. Drawing works it out exactly, however coarse its factor is."""
_MAX_RULE_CELLS = 2**23
"""A rule over more cells is not tabulated, for memory's sake. Drawing still enforces it."""


def check_rules(one_ways: Sequence[OneWay], rules: Sequence[Rule]) -> None:
    """Refuse declared rules that do not suit the columns as they turned out."""
    columns = {each.column.name: each.column for each in one_ways}
    with _after_spending():
        for rule in rules:
            rule.check([columns[name] for name in rule.names])


def with_required_cells(one_ways: Sequence[OneWay], rules: Sequence[Rule]) -> list[OneWay]:
    """Give rows to what a declared rule asks for, though noise hid them.

    If children must have no answer and the blanks were taken for noise, there would be no children.
    """
    own = {each.column.name: each for each in one_ways}
    cases = (case for rule in rules if isinstance(rule, Lookup) for case in rule.cases)
    for rule in (*cases, *rules):
        for condition in rule.conditions if isinstance(rule, Forbid) else ():
            one_way = own[condition.name]
            keeps = condition.shares(one_way.column) < 1
            if not one_way.counts[keeps].any():
                own[condition.name] = one_way.with_one_of(keeps)
    return [*own.values()]


def dependent_columns(
    one_ways: Sequence[OneWay], rules: Sequence[Rule], laws: NumberLaws, focus: Collection[str]
) -> set[str]:
    """Those that say nothing that their inputs do not, so that no table need hold their numbers."""
    dates = {each.column.name for each in one_ways if isinstance(each.column.notation, Dates)}
    ruled = {name for rule in rules if isinstance(rule, Forbid | Lookup) for name in rule.names}
    formulas = (each.formula for each in laws.derivations if not each.exception_share)
    simple = {each.output for each in formulas if len(each.inputs) == 1 or each.output in dates}
    return (simple | {gap.output for gap in laws.gaps}) - ruled - {*focus}


def presence_level(one_way: OneWay) -> Ints:
    """A column as no more than zero, another number, a word or missing."""
    column = one_way.column
    kinds = np.append((column.low != 0) | (column.high != 0), [*[2] * len(column.labels), 3, 3])
    kinds = np.where(one_way.counts > 0, kinds, kinds[one_way.counts.argmax()])
    return np.unique(kinds, return_inverse=True)[1]


def rule_factors(
    domain: Domain,
    one_ways: Sequence[OneWay],
    rules: Sequence[Rule],
    laws: NumberLaws,
    dependent: Collection[str],
    max_cells: int,
) -> list[Factor]:
    """A factor for each rule, as fine as there is room for. Drawing enforces them in any case."""
    names = [each.column.name for each in one_ways]
    wanted = list(_wanted(domain, one_ways, rules, laws, dependent))
    factors: list[Factor] = []
    tree = Triangulation(domain, [])
    for columns, most, make in wanted:
        limit = min(tree.cells() + min(_MAX_ADDED_CELLS / len(wanted), most), max_cells)
        marginals = coarsenings(domain, at_level(map(names.index, columns)))
        small = (each for each in marginals if domain.cells(each) <= most)
        if marginal := next((each for each in small if tree.fits(each, limit)), None):
            factors.append(make(marginal))
            tree = tree.including(marginal)
    own = [Factor(((index, 0),), each.counts) for index, each in enumerate(one_ways)]
    with _after_spending():
        if factors:
            GraphicalModel(domain, [*factors, *own])
    return factors


def _wanted(
    domain: Domain,
    one_ways: Sequence[OneWay],
    rules: Sequence[Rule],
    laws: NumberLaws,
    dependent: Collection[str],
) -> Iterator[tuple[Sequence[str], int, Callable[[Marginal], Factor]]]:
    """The columns of each factor, the most cells that it may have, and what makes it."""
    sizes = {each.column.name: each.column.size for each in one_ways}
    stated = dict.fromkeys([*rules, *laws.orders, *(gap.presence for gap in laws.gaps)], 0.0)
    for rule, leak in (stated | laws.usual_orders).items():
        modelled = _modelled(rule, laws, dependent) if isinstance(rule, Order) else rule
        if modelled is None or isinstance(modelled, Formula) or _is_measured(modelled):
            continue
        if np.prod([float(sizes[name]) for name in modelled.names]) <= _MAX_RULE_CELLS:
            make = partial(_rule_factor, domain, one_ways, modelled, leak)
            yield modelled.names, _MAX_RULE_CELLS, make
    known: dict[str, Expression] = {}
    for derivation in laws.derivations:
        output = derivation.formula.output
        formula = Formula(output, substituted(derivation.formula.expression, known))
        if output in dependent:
            known[output] = formula.expression
        own = replace(derivation, formula=formula)
        make = partial(formula_factor, domain, one_ways=one_ways, derivation=own)
        yield formula.names, _MAX_FORMULA_CELLS // (10 if output in dependent else 1), make


def _is_measured(rule: Rule) -> bool:
    return isinstance(rule, Lookup) and not rule.values


def _modelled(order: Order, laws: NumberLaws, dependent: Collection[str]) -> Order | None:
    """The model knows a dependent column's numbers only through its gap or its base."""
    if not {*order.names} & {*dependent}:
        return order
    if between := order_of_gaps(order, laws.gaps):
        return between
    bases = {gap.output: gap.base for gap in laws.gaps}
    first, second = order.names
    while first in bases or second in bases:
        first, second = bases.get(first, first), bases.get(second, second)
    return None if first == second or {first, second} & {*dependent} else Order((first, second))


def _rule_factor(
    domain: Domain,
    one_ways: Sequence[OneWay],
    rule: Forbid | Lookup | Order,
    leak: float,
    marginal: Marginal,
) -> Factor:
    """A cell that breaks the rule keeps the weight `leak`."""
    names = [each.column.name for each in one_ways]
    indices = [names.index(name) for name in rule.names]
    allowed = rule.allowed([one_ways[index].column for index in indices])
    if isinstance(rule, Lookup):
        # Each key starts with its own share of the rows, however rare its value is.
        counts = one_ways[indices[1]].counts
        allowed /= (allowed @ counts / counts.sum()).clip(min=1e-6)[:, None]
    # A group stays possible if any of its cells is; drawing rejects the rest.
    weights = np.full(domain.cells(marginal), leak)
    cells = domain.cell_map(at_level(indices), marginal)
    np.maximum.at(weights, cells, allowed.transpose(np.argsort(indices)).ravel())
    return Factor(marginal, weights)


@contextmanager
def _after_spending() -> Iterator[None]:
    """These faults only show once the columns are known, when a ledger has been charged."""
    try:
        yield
    except (ImpossibleError, InputError) as error:
        cause = str(error) or "The schema's rules forbid every row. Check them against the data."
        raise InputError(
            f"{cause} Nothing was written, but a ledger counts this run as spent. Rules on "
            "declared columns are checked beforehand."
        ) from None
