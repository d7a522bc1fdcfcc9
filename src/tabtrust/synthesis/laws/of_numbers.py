"""Formulas, orders and gaps: from the declared and the proposed ones to what the model needs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tabtrust.arrays import Flags
from tabtrust.data.fields import SchemaField
from tabtrust.data.formulas import evaluate
from tabtrust.data.law_candidates import Candidate
from tabtrust.data.rules import Amounts, Formula, Order, Rule, can_join, in_working_order
from tabtrust.data.schema import Schema
from tabtrust.privacy.views import RawView
from tabtrust.synthesis.laws.amounts import ChanceRows, readers
from tabtrust.synthesis.laws.confirmation import (
    Exceptions,
    confirming_rho,
    count_exceptions,
    recounted,
)
from tabtrust.synthesis.laws.gaps import Gap, measure_gap
from tabtrust.synthesis.laws.law import Derivation, FoundLaw, LawKind, ModelLaws
from tabtrust.synthesis.laws.proposals import Proposer
from tabtrust.synthesis.one_way import OneWay

_MAX_EXCEPTION_SHARE = 0.2
"""A formula that up to this share of rows break is still worked out in the others."""
_MARGIN, _MAX_OUTSIDE_SHARE = 0.5, 0.1
"""A result may pass a thin end of its column by this part of the column's span.

If chance puts more than this share of the results farther out, the span is what is wrong.
"""


@dataclass
class NumberLaws:
    """The `orders` hold in every row. Each of the `usual_orders` has the odds of a row against it.

    Those odds are relative to chance's.
    """

    found: list[FoundLaw] = field(default_factory=list)
    derivations: list[Derivation] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)
    usual_orders: dict[Order, float] = field(default_factory=dict)

    def with_those_of_cells(
        self, others: Sequence[FoundLaw], measured: Sequence[Rule]
    ) -> ModelLaws:
        """All the laws, as a model keeps them, with the `measured` pairs of declared lookups."""
        # The model itself keeps the others, unless one of their columns is worked out afresh.
        outputs = {each.formula.output for each in self.derivations}
        exposed = [rule for law in others if outputs & {*law.columns} for rule in law.rules]
        return ModelLaws(
            (*self.found, *others),
            tuple(gap.one_way.column for gap in self.gaps),
            tuple(self.derivations),
            (*self.orders, *(gap.presence for gap in self.gaps), *exposed, *measured),
        )


def number_laws(
    view: RawView,
    one_ways: Sequence[OneWay],
    schema: Schema,
    searched: Collection[str],
    kept: Collection[str],
) -> tuple[RawView, NumberLaws]:
    """The schema's, and those found among the `searched` columns. The view gains the gaps.

    The `kept` columns are drawn as they were measured, and never worked out from others.
    """
    numeric = {
        each.column.name: each for each in one_ways if each.counts[: each.column.ranges].any()
    }
    declared = [
        rule
        for rule in schema.rules
        if isinstance(rule, Formula | Order) and numeric.keys() >= {*rule.names}
    ]
    named = {*searched, *(name for rule in declared for name in rule.names)}
    chance = ChanceRows([each for name, each in numeric.items() if name in named])
    rows, laws = float(one_ways[0].counts.sum()), NumberLaws()
    formulas = {rule: 0.0 for rule in declared if isinstance(rule, Formula)}
    orders = [rule for rule in declared if isinstance(rule, Order)]
    bounds = {order.names: (0.0, order.within) for order in orders if order.within is not None}
    proposed: list[Formula | Order] = []
    if searched and len(chance.columns) > 1:
        proposer = Proposer(view, chance, rows)
        proposed = [*proposer.formulas([*formulas], kept), *proposer.orders(orders)]
    short = [rule.names for rule in proposed if isinstance(rule, Order) and rule.within]
    plain = dict.fromkeys(
        Order(rule.names) if isinstance(rule, Order) else rule for rule in proposed
    )
    counted = _confirmed(view, chance, [rule for rule in plain if rule not in orders], rows)
    for rule, exceptions in counted.items():
        share = exceptions.rows / (rows * chance.applying_share(rule) + 1)
        _record(laws, chance, rule, exceptions, 0.0 if exceptions.holds else share)
    formulas |= {
        rule: law.exception_share
        for law in laws.found
        for rule in law.rules
        if isinstance(rule, Formula)
    }
    for names in short:
        holds = Order(names) in (*orders, *laws.orders)
        bounds.setdefault(names, (0.0 if holds else -np.inf, np.inf))
    for names, limits in bounds.items():
        outputs = (
            output
            for base, output in (names, names[::-1])
            if output not in kept and can_join([*formulas], Formula(output, base))
        )
        taken = [each.column.name for each in one_ways] + [gap.name for gap in laws.gaps]
        for output in outputs:
            if measured := measure_gap(view, chance, Order(names), output, rows, taken, limits):
                view, gap = measured
                laws.gaps.append(gap)
                formulas[gap.formula] = 0.0
            break
    laws.found = [_with_gap(law, laws.gaps, chance) for law in laws.found]
    laws.derivations = [
        _derivation(
            each, formulas[each], numeric[each.output], schema.field_of(each.output), chance, kept
        )
        for each in in_working_order([*formulas])
    ]
    return view, laws


def _confirmed(
    view: RawView, chance: ChanceRows, rules: Sequence[Formula | Order], rows: float
) -> Mapping[Formula | Order, Exceptions]:
    named = {name for rule in rules for name in rule.names}
    tests = view.row_tests(readers([own for name, own in chance.columns.items() if name in named]))
    breaks = [partial(_breaks, rule, chance.steps) for rule in rules]
    rho = confirming_rho(view.budget, rows)
    first = count_exceptions(tests, breaks, rho)
    counts = recounted(tests, breaks, [rule.names for rule in rules], first, rho)
    return dict(zip(rules, counts, strict=True))


def _breaks(rule: Formula | Order, steps: Mapping[str, float], amounts: Amounts) -> Flags:
    return rule.judge(amounts, steps)[1]


def _record(
    laws: NumberLaws, chance: ChanceRows, rule: Formula | Order, seen: Exceptions, share: float
) -> None:
    """`share` is that of the rows which break the rule, or 0 if it holds."""
    law = partial(
        FoundLaw, columns=rule.names, statement=rule.sentence(), most_exceptions=seen.at_most
    )
    rules: tuple[Rule] = (rule,)
    if isinstance(rule, Formula):
        if share <= _MAX_EXCEPTION_SHARE:
            laws.found.append(law(LawKind.FORMULA, rules=rules, exception_share=round(share, 3)))
    elif not share:
        laws.orders.append(rule)
        laws.found.append(law(LawKind.ORDER, rules=rules))
    elif share < (usual := chance.broken_share(Candidate(rule))):
        laws.usual_orders[rule] = share / (1 - share) * (1 - usual) / usual


def _with_gap(law: FoundLaw, gaps: Sequence[Gap], chance: ChanceRows) -> FoundLaw:
    for gap in gaps:
        if law.rules == (gap.order,):
            return replace(law, kind=LawKind.GAP, statement=gap.statement(chance.columns[gap.base]))
    return law


def _derivation(
    formula: Formula,
    share: float,
    output: OneWay,
    declared: SchemaField,
    chance: ChanceRows,
    kept: Collection[str],
) -> Derivation:
    """Inputs that are each plausible can give a wild result, so it is held near its own column."""
    column = output.column
    assert column.notation is not None
    first, last = np.flatnonzero(output.counts[: column.ranges])[[0, -1]]
    low, high = column.low[first], column.high[last]
    margin = _MARGIN * (high - low)
    low = max(low - margin * (low < column.high[first]), 0.0 if low >= 0 else -np.inf)
    high += margin * (column.low[last] < high)
    if len(formula.inputs) == 1:
        results = evaluate(formula.expression, chance.amounts) * column.notation.per_day
        slack = column.notation.grid.step / 2
        outside = ((results < low - slack) | (results > high + slack)).mean()
        # Turning results down would cut the tail of an input that must stay as it was measured.
        if outside > _MAX_OUTSIDE_SHARE or formula.inputs[0] in kept:
            low, high = column.notation.limits
    if declared.complete:
        return Derivation(formula, float(column.low[0]), float(column.high[-1]), True, share)
    low = low if declared.minimum is None else declared.minimum
    high = high if declared.maximum is None else declared.maximum
    return Derivation(formula, float(low), float(high), False, share)
