"""From a checked plan to a model of linked tables: parents first, each child given its context.

Columns and their laws are discovered as in any one table, on one row of each person. A child's
marginals are then measured on all its rows, with each person's part capped.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tabtrust.arrays import Floats, Ints, sums_by
from tabtrust.data.schema import Schema
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.model import Factor
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.job import PrivateJob
from tabtrust.privacy.receipt import Receipt
from tabtrust.report.content import Progress
from tabtrust.synthesis.auto import Auto
from tabtrust.synthesis.levels import nested_levels
from tabtrust.synthesis.linked.history import History, HistoryLawKind, Inherited, TableModel
from tabtrust.synthesis.linked.history_laws import find_laws
from tabtrust.synthesis.linked.model import LinkedModel
from tabtrust.synthesis.linked.plan import LinkedPlan, sibling_keys
from tabtrust.synthesis.linked.population import PopulationSampler
from tabtrust.synthesis.linked.rare_values import discover_child
from tabtrust.synthesis.linked.real_rows import flat_codes
from tabtrust.synthesis.linked.rounds import fit_history
from tabtrust.synthesis.linked.shape import TableShape
from tabtrust.synthesis.linked.simulation import Simulation
from tabtrust.synthesis.linked.structure import IS_LINKED, Structure, find_structure
from tabtrust.synthesis.linked.time_counts import measure_cycles, measure_time_gaps
from tabtrust.synthesis.loop import Setting
from tabtrust.synthesis.one_way import OneWay
from tabtrust.synthesis.pipeline import ColumnsAndLaws, fit_columns_and_laws, fit_model
from tabtrust.synthesis.plan import SynthesisPlan

# The figures below were set on six public databases of 4,400 to 21,000 people.
_CHILD_WEIGHT = 2.5
"""A child's column gets so many times the budget of a person's, since it has more to relate to."""
_LEAST_WEIGHT = 0.003
"""That of a table of keys alone, which has nothing to measure."""
_OWN_COLUMNS_SHARE = 0.75
"""The most of a child's budget for discovering its columns and their laws."""
_ONE_WAY_SCALE = 0.4
"""A child's columns are counted again on all its rows, so they get this part of the usual count."""
_HISTORY_LAWS_SHARE = 0.025
"""Of a child's budget, for each count of the people who break the laws of histories."""
_MAX_GROUPS = 256
"""Of a column of a child's, or of its context. A change's table has the square of this."""
_FAR, _MAX_REACH = 2.0, 6.0
"""Beyond so many mean distances from the median, a row counts for more, up to so many rows."""
_SIMULATED_ROWS, _MAX_SIMULATED_ROWS, _MIN_SIMULATED_PEOPLE = 40_000, 120_000, 4_000
"""The rows that a history is fitted on; more are drawn if they would be those of fewer people."""
_PILOT_PEOPLE = 2_000
"""They show how many rows a person has."""


@dataclass(frozen=True, kw_only=True)
class _ChildColumns(Auto):
    def one_way_rhos(self, setting: Setting, found: Sequence[NoisyColumn]) -> Sequence[float]:
        return [_ONE_WAY_SCALE * rho for rho in super().one_way_rhos(setting, found)]

    def levels(self, setting: Setting, one_way: OneWay) -> list[Ints]:
        return _few_enough(super().levels(setting, replace(one_way, counts=_by_reach(one_way))))


def _by_reach(one_way: OneWay) -> Floats:
    """The counts, with a far number's raised by its distance.

    In groups of equal counts, a loan of thousands would share its group with a bill of a hundred.
    """
    column, counts = one_way.column, one_way.counts.copy()
    own, middles = counts[: column.ranges], column.low / 2 + column.high / 2
    if isinstance(column.notation, Numbers) and own.any():
        distances = abs(middles - middles[np.searchsorted(own.cumsum(), own.sum() / 2)])
        if usual := np.average(distances, weights=own):
            own *= np.clip(distances / (_FAR * usual), 1, _MAX_REACH)
    return counts


def fit_linked(plan: LinkedPlan, progress: Progress) -> LinkedModel:
    """Read the rows, charge the ledger, and spend the whole budget on a model."""
    budget = plan.curator.budget

    def report(stage: str, *_: object) -> None:
        progress(stage, budget.share_spent)

    report("Reading the tables")
    structure = find_structure(plan, _weights(plan.schemas, plan.shapes))
    weights, tables = _weights(structure.schemas, structure.shapes), dict[str, TableModel]()
    for name, linked in plan.linkage.tables.items():
        tick = partial(report, f"Modelling {name}")
        rho = (
            budget.left
            * weights[name]
            / sum(weights[each] for each in weights if each not in tables)
        )
        part = budget.part(rho, structure.delta)
        if linked.parent is None:
            own = fit_model(_table_plan(plan, structure, name, part, Auto()), tick)
            tables[name] = TableModel(structure.shapes[name], replace(own, receipt=None))
        else:
            tables[name] = _fit_child(plan, structure, name, part, tables, tick)
    report("Drawing rows")
    source = plan.source(plan.linkage.person)
    return LinkedModel(
        plan.linkage,
        tables,
        {name: rows.frame for name, rows in plan.public.items()},
        structure.constants,
        Receipt.of(budget),
        plan.record,
        plan.is_one_table,
        {
            name: each
            for name, each in plan.formats.items()
            if name in plan.linkage.catalogue.tables
        },
        source.library,
    )


def _weights(schemas: Mapping[str, Schema], shapes: Mapping[str, TableShape]) -> dict[str, float]:
    """Each table's claim on the budget."""
    weights: dict[str, float] = {}
    for name, shape in shapes.items():
        columns = sum(not schemas[name].field_of(each).withheld for each in shape.names)
        columns -= IS_LINKED in shape.flags
        weights[name] = max(columns * (_CHILD_WEIGHT if weights else 1), _LEAST_WEIGHT)
    return weights


def _table_plan(
    plan: LinkedPlan, structure: Structure, name: str, budget: Budget, method: Auto
) -> SynthesisPlan:
    shape = structure.shapes[name]
    job = PrivateJob(structure.one_row_each(name), structure.schemas[name], Curator(budget), ())
    own = SynthesisPlan.of(
        job,
        method=method,
        target=None,
        roles=None,
        cuts=None,
        workload=(),
        max_memory=plan.max_memory,
        purpose=None,
        weight=None,
        laws=plan.record.sought_laws,
    )
    given = (shape.order.name,) if shape.order and shape.is_timed else ()
    return replace(own, known=structure.known[name], given=(*given, *shape.counts.values()))


def _fit_child(
    plan: LinkedPlan,
    structure: Structure,
    name: str,
    budget: Budget,
    above: Mapping[str, TableModel],
    tick: Callable[[], None],
) -> TableModel:
    linkage, shape = plan.linkage, structure.shapes[name]
    early = budget.part(_OWN_COLUMNS_SHARE * budget.rho, budget.discovery_delta)
    own_plan = _table_plan(plan, structure, name, early, _ChildColumns())
    known = discover_child(structure, name, early, tick)
    own = fit_columns_and_laws(replace(own_plan, known=known), lambda _: tick())
    table = TableModel(shape, own.model)
    ancestors = {each: above[each] for each in linkage.ancestors(name)}
    fresh = {key.name for key in own.model.keys} | {shape.numbering and shape.numbering.column}
    unique = [key for key in sibling_keys(linkage, name) if key and not fresh & {*key}]
    history = History(
        tuple(_inherited(ancestors, 3 * budget.sigma_for(budget.rho))),
        unique=tuple(shape.modelled_as(key) for key in unique),
    )
    if shape.order is not None and shape.is_timed:
        times = table.counts(table.position[shape.order.name])
        gaps = measure_time_gaps(structure, name, budget, times, (shape.order.name,) in unique)
        hours, weekdays = measure_cycles(structure, name, budget)
        history = replace(history, hours=hours, weekdays=weekdays, gap=gaps.column)
        history = replace(history, gap_counts=gaps.counts, gap_levels=tuple(gaps.levels))
    if plan.record.sought_laws:
        questions = structure.questions(name, _HISTORY_LAWS_SHARE * budget.rho, budget)
        laws, repeats = find_laws(questions, table, ancestors, structure.schemas[name])
        history = replace(history, laws=tuple(laws), repeats=repeats)
    tables = {**above, name: replace(table, history=history)}
    simulation = _simulation(plan, tables, name, own)
    if (context := simulation.context).drawn:
        coded = partial(flat_codes, linkage, structure.shapes, tables, name, own.gaps, context)
        view = structure.view.within(budget).encode(name, context.names, context.domain, coded)
        fit_history(view, simulation, tick)
    measured = tuple(each.measurement for each in simulation.measured if each.query)
    estimator = simulation.estimator
    history = replace(
        history,
        drawn=estimator.order.drawn,
        factors=tuple(estimator.factors()),
        measurements=measured,
    )
    return replace(table, history=history)


def _inherited(ancestors: Mapping[str, TableModel], smallest: float) -> list[Inherited]:
    found = []
    for name, table in ancestors.items():
        for at, column in enumerate(table.own.columns):
            levels = _few_enough(nested_levels(table.counts(at), column.ranges, smallest))
            found += [Inherited(name, at, tuple(levels))] if levels[0].any() else []
    return found


def _few_enough(levels: list[Ints]) -> list[Ints]:
    return [each for each in levels if each.max() < _MAX_GROUPS]


def _simulation(
    plan: LinkedPlan, tables: Mapping[str, TableModel], name: str, own: ColumnsAndLaws
) -> Simulation:
    """Begins from the columns' own counts and laws, with what the search for those has measured."""
    linkage, table, rng = plan.linkage, tables[name], np.random.default_rng(0)
    population, parent = PopulationSampler(linkage, tables), linkage.ancestors(name)[0]
    sampler, lineage = population.histories[name], linkage.ancestors(name)
    pilot = sampler.counts(population.draw(_PILOT_PEOPLE, rng, lineage))
    each = max(pilot.sum() / _PILOT_PEOPLE, 0.1)
    people = max(
        _SIMULATED_ROWS / max(each, 1), min(_MIN_SIMULATED_PEOPLE, _MAX_SIMULATED_ROWS / each), 1
    )
    drawn, context = population.draw(int(people), rng, lineage), sampler.context
    persons = drawn[parent].above.get(linkage.person, np.arange(len(drawn[parent])))
    base = [
        Factor(((at, 1),), sums_by(each.levels[0], each.counts))
        for at, each in enumerate(context.own)
    ]
    base += [
        context.in_groups(own.model.domain, each)
        for each in own.model.factors[len(table.position) :]
    ]
    laws = (table.columns_with(kind) for kind in (HistoryLawKind.CONSTANT, HistoryLawKind.RISING))
    base += context.masks(*map(list, laws))
    final = table.columns_with(HistoryLawKind.FINAL)
    base += [context.never_left(at, law.value) for at, law in final.items()]
    weight = max(tables[linkage.person].own.rows, 1) / int(people)
    simulation = Simulation(sampler, base, drawn, persons, weight)
    for at, each in enumerate(own.one_ways):
        if at in context.drawn and each.sigmas.any():
            groups = context.own[at].levels[0]
            sigmas = np.sqrt(np.bincount(groups, each.sigmas**2))
            simulation.add(Measurement(((at, 1),), base[at].weights, sigmas))
    for pair in (each for each in own.model.measurements if len(each.marginal) > 1):
        if all(level for _, level in pair.marginal):
            simulation.add(pair)
    return simulation
