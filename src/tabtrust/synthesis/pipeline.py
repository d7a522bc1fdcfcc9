"""From a checked plan to a fitted model: count, discover, bin, then run the loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tabtrust.aggregates.domain import Domain
from tabtrust.data.fresh_keys import FreshKey
from tabtrust.graphical.consistency import Measurement
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery.columns import discover
from tabtrust.privacy.receipt import Receipt
from tabtrust.privacy.views import EncodedView
from tabtrust.report.content import Progress
from tabtrust.statistics.regression.private import fit_all
from tabtrust.statistics.regression.result import Regression
from tabtrust.synthesis import loop
from tabtrust.synthesis.agreement import with_events, with_stated_references
from tabtrust.synthesis.constraints import (
    check_rules,
    dependent_columns,
    presence_level,
    rule_factors,
    with_required_cells,
)
from tabtrust.synthesis.groups.measuring import (
    MAX_GROUP_BUDGET_SHARE,
    GroupMarginal,
    NoisyGroupCounts,
)
from tabtrust.synthesis.groups.private_bins import private_bins
from tabtrust.synthesis.keys import find_keys
from tabtrust.synthesis.laws.declared_lookups import declared_lookups
from tabtrust.synthesis.laws.gaps import Gap
from tabtrust.synthesis.laws.law import FoundLaw, ModelLaws
from tabtrust.synthesis.laws.of_cells import cell_laws
from tabtrust.synthesis.laws.of_numbers import NumberLaws, number_laws
from tabtrust.synthesis.loop import RequiredMarginal, Setting, State
from tabtrust.synthesis.model import SyntheticModel
from tabtrust.synthesis.one_way import OneWay
from tabtrust.synthesis.plan import SynthesisPlan
from tabtrust.synthesis.summary import ColumnSummary
from tabtrust.synthesis.weights.totals import SurveyWeights, measure_weights

_ROW_COUNT_BUDGET_SHARE = 0.005
"""A rough count is enough to plan with, since every later measurement sharpens it."""
_MODELS_SHARES, _MODELS_SHARES_OF_REST = (0.15, 0.3), (0.35, 0.7)
"""Named models get the first share of what discovery left, within those of the whole budget.

They never get over the second, so that the rows keep their relations.
"""
_DISCOVERY_STAGE, _MEASURING_STAGE = "Discovering the columns", "Choosing and measuring tables"
_LAWS_STAGE = "Looking for laws between columns"


@dataclass(frozen=True)
class _Prepared:
    """All that was learnt from the table's text, and the view of its codes."""

    view: EncodedView
    state: State
    required: list[RequiredMarginal]
    keys: tuple[FreshKey, ...]
    weights: SurveyWeights | None
    laws: NumberLaws
    analyses: tuple[Regression, ...]


@dataclass(frozen=True)
class ColumnsAndLaws:
    """A `model` whose factors are only each column's own counts, and then its rules and laws."""

    model: SyntheticModel
    one_ways: Sequence[OneWay]
    gaps: Sequence[Gap]


def fit_model(plan: SynthesisPlan, progress: Progress) -> SyntheticModel:
    """Read the rows, charge the ledger, and spend the whole budget on a model."""

    def report(stage: str) -> None:
        progress(stage, plan.job.budget.share_spent)

    prepared = _prepare(plan, report)
    laws = _all_laws(plan, prepared, report)
    loop.fit(prepared.view, plan.method, prepared.state, partial(report, _MEASURING_STAGE))
    report("Drawing rows")
    return _model(plan, prepared, laws)


def fit_columns_and_laws(plan: SynthesisPlan, report: Callable[[str], None]) -> ColumnsAndLaws:
    """Stop before the loop, and leave the rest of the budget unspent."""
    prepared = _prepare(plan, report)
    model, state = _model(plan, prepared, _all_laws(plan, prepared, report)), prepared.state
    model = replace(model, factors=tuple(state.estimator.base), receipt=None)
    return ColumnsAndLaws(model, state.one_ways, prepared.laws.gaps)


def _all_laws(plan: SynthesisPlan, prepared: _Prepared, report: Callable[[str], None]) -> ModelLaws:
    view, state = prepared.view, prepared.state
    loop.measure_required(view, plan.method, state, prepared.required)
    report(_LAWS_STAGE)
    measured = declared_lookups(view, plan.method, state, plan.job.schema.rules)
    return prepared.laws.with_those_of_cells(_laws_of_cells(plan, view, state), measured)


def _prepare(plan: SynthesisPlan, report: Callable[[str], None]) -> _Prepared:
    """Every step that needs the table's text, which is freed on return."""
    job, audit = plan.job, plan.audit
    report("Reading the table")
    view = job.view()
    rows = CountEstimate.of(view.row_count(_ROW_COUNT_BUDGET_SHARE * job.budget.rho))
    setting = replace(plan.setting, row_count=rows)
    report(_DISCOVERY_STAGE)
    found = discover(
        view,
        [name for name in job.names if name not in plan.known],
        job.schema,
        rows,
        focused=setting.target is not None or bool(setting.workload),
        tick=partial(report, _DISCOVERY_STAGE),
        target=None if setting.target is None else job.names[setting.target],
        known=job.source.conventions,
        audited=[*(audit.uncut if audit else ()), *_with_levels(plan)],
        reserved=job.budget.rho
        * (MAX_GROUP_BUDGET_SHARE * bool(audit) + _MODELS_SHARES[0] * bool(plan.models)),
    )
    columns = {each.column.name: each for each in found} | {**plan.known}
    found = [columns[name] for name in job.names]
    found, keys = find_keys(view, job.schema, found, setting.rows)
    if not job.source.is_text:
        found = [each.as_stored() for each in found]
    one_ways = loop.measure_one_ways(view, plan.method, setting, found)
    counted = {each.column.name: each.found for each in one_ways}
    analyses = fit_all(view, plan.models, counted, _models_rho(job.budget), plan.weight)
    one_ways, weights = [with_events(each, analyses) for each in one_ways], None
    by_name = dict(zip(job.names, one_ways, strict=True))
    analyses = tuple(with_stated_references(each, by_name) for each in analyses)
    if plan.weight is not None:
        weights = measure_weights(view, job.schema.field_of(plan.weight), one_ways, job.names)
    required: list[RequiredMarginal] = []
    if audit:
        groups = GroupMarginal(audit, private_bins(view, audit, one_ways, setting.max_cells))
        one_ways, required = groups.rebinned(one_ways), [groups]
    report(_LAWS_STAGE)
    check_rules(one_ways, job.schema.rules)
    one_ways = with_required_cells(one_ways, job.schema.rules)
    searched = {*job.names} - {plan.weight} if plan.finds_laws else set()
    view, laws = number_laws(view, one_ways, job.schema, searched, _audited(plan))
    state = _start(plan, setting, [*one_ways, *(gap.one_way for gap in laws.gaps)], required, laws)
    encoded = view.encode([each.column for each in state.one_ways], state.domain)
    return _Prepared(encoded, state, required, keys, weights, laws, analyses)


def _models_rho(budget: Budget) -> float:
    usual, most = (share * budget.left for share in _MODELS_SHARES_OF_REST)
    least, ample = (share * budget.rho for share in _MODELS_SHARES)
    return min(max(usual, least), ample, most)


def _with_levels(plan: SynthesisPlan) -> list[str]:
    """A level that is not named has no term, and a rare event that is not seen has no rows."""
    variables = (
        own
        for each in plan.models
        for own in each.variables
        if own.is_categorical or own is each.response
    )
    return [each.column for each in variables if each.column]


def _start(
    plan: SynthesisPlan,
    setting: Setting,
    one_ways: list[OneWay],
    required: Sequence[RequiredMarginal],
    laws: NumberLaws,
) -> State:
    """Fix each column's levels, and begin from a model that keeps the rules and the laws."""
    names, rules = [each.column.name for each in one_ways], plan.job.schema.rules
    asked = {setting.target, *(column for columns, _ in setting.workload for column in columns)}
    focus = {*_audited(plan), *(names[column] for column in asked if column is not None)}
    dependent = dependent_columns(one_ways, rules, laws, focus)
    setting = replace(setting, names=names)
    levels = [
        [presence_level(each)] if name in dependent else plan.method.levels(setting, each)
        for name, each in zip(names, one_ways, strict=True)
    ]
    for marginal in required:
        levels = [marginal.levels(at, own, setting.smallest_group) for at, own in enumerate(levels)]
    domain = Domain([each.column.size for each in one_ways], levels)
    constraints = rule_factors(domain, one_ways, rules, laws, dependent, setting.max_cells)
    return loop.start(plan.method, setting, one_ways, domain, constraints)


def _laws_of_cells(plan: SynthesisPlan, view: EncodedView, state: State) -> list[FoundLaw]:
    position = {name: at for at, name in enumerate(plan.job.names)}
    if not plan.finds_laws:
        return []
    searched = [at for name, at in position.items() if name != plan.weight]
    return cell_laws(
        view, plan.method, state, searched, [position[name] for name in _audited(plan)]
    )


def _audited(plan: SynthesisPlan) -> Sequence[str]:
    """A law would change the rates that these columns are measured for, or their given values."""
    return plan.audit.roles.columns if plan.audit else plan.given


def _model(plan: SynthesisPlan, prepared: _Prepared, laws: ModelLaws) -> SyntheticModel:
    job, state = plan.job, prepared.state
    written = state.one_ways[: len(job.names)]
    own_counts = [
        Measurement(((index, 0),), each.found.estimate.counts, each.found.estimate.sigmas)
        for index, each in enumerate(state.one_ways)
        if not each.found.is_blank
    ]
    return SyntheticModel(
        method=plan.method.name,
        rows=max(0, round(state.estimator.total)),
        columns=tuple(each.column for each in written),
        summaries=tuple(ColumnSummary.of(each, state.rows) for each in written),
        domain=state.domain,
        factors=tuple(state.estimator.factors()),
        measurements=(*own_counts, *state.measurements),
        rules=job.schema.rules,
        receipt=Receipt.of(job.budget),
        groups=next((each for each in state.required if isinstance(each, NoisyGroupCounts)), None),
        delimiter=job.source.delimiter,
        library=job.source.library,
        record=plan.record,
        keys=prepared.keys,
        weights=prepared.weights,
        laws=laws,
        analyses=prepared.analyses,
    )
