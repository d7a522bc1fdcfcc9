"""From a checked plan to a fitted model: count, discover, bin, then run the loop."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tabtrust.aggregates.domain import Domain
from tabtrust.data.fresh_keys import FreshKey
from tabtrust.graphical.consistency import Measurement
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.discovery.columns import discover
from tabtrust.privacy.receipt import Receipt
from tabtrust.privacy.views import EncodedView
from tabtrust.report.content import Progress
from tabtrust.synthesis import loop
from tabtrust.synthesis.constraints import rule_factors
from tabtrust.synthesis.groups.measuring import (
    MAX_GROUP_BUDGET_SHARE,
    GroupMarginal,
    NoisyGroupCounts,
)
from tabtrust.synthesis.groups.private_bins import private_bins
from tabtrust.synthesis.keys import find_keys
from tabtrust.synthesis.loop import RequiredMarginal, State
from tabtrust.synthesis.model import SyntheticModel
from tabtrust.synthesis.plan import SynthesisPlan
from tabtrust.synthesis.summary import ColumnSummary
from tabtrust.synthesis.weights.totals import SurveyWeights, measure_weights

_ROW_COUNT_BUDGET_SHARE = 0.005
"""A rough count is enough to plan with, since every later measurement sharpens it."""
_DISCOVERY_STAGE, _MEASURING_STAGE = "Discovering the columns", "Choosing and measuring tables"


def fit_model(plan: SynthesisPlan, progress: Progress) -> SyntheticModel:
    """Read the rows, charge the ledger, and spend the whole budget on a model."""

    def report(stage: str) -> None:
        progress(stage, plan.job.budget.share_spent)

    view, state, required, keys, weights = _prepare(plan, report)
    loop.measure_required(view, plan.method, state, required)
    loop.fit(view, plan.method, state, partial(report, _MEASURING_STAGE))
    report("Drawing rows")
    return replace(_model(plan, state), keys=keys, weights=weights)


def _prepare(
    plan: SynthesisPlan, report: Callable[[str], None]
) -> tuple[EncodedView, State, list[RequiredMarginal], tuple[FreshKey, ...], SurveyWeights | None]:
    """Every step that needs the table's text, which is freed on return."""
    job, audit = plan.job, plan.audit
    report("Reading the table")
    view = job.view()
    rows = CountEstimate.of(view.row_count(_ROW_COUNT_BUDGET_SHARE * job.budget.rho))
    setting = replace(plan.setting, row_count=rows)
    report(_DISCOVERY_STAGE)
    found = discover(
        view,
        job.names,
        job.schema,
        rows,
        focused=setting.target is not None or bool(setting.workload),
        tick=partial(report, _DISCOVERY_STAGE),
        known=job.source.conventions,
        audited=audit.uncut if audit else (),
        reserved=MAX_GROUP_BUDGET_SHARE * job.budget.rho if audit else 0.0,
    )
    found, keys = find_keys(view, job.schema, found, setting.rows)
    if not job.source.is_text:
        found = [each.as_stored() for each in found]
    report(_MEASURING_STAGE)
    one_ways = loop.measure_one_ways(view, plan.method, setting, found)
    weights = None
    if plan.weight is not None:
        weights = measure_weights(view, plan.weight, one_ways, job.names)
    required: list[RequiredMarginal] = []
    if audit:
        groups = GroupMarginal(audit, private_bins(view, audit, one_ways, setting.max_cells))
        one_ways, required = groups.rebinned(one_ways), [groups]
    levels = [plan.method.levels(setting, each) for each in one_ways]
    for marginal in required:
        levels = [marginal.levels(at, own, setting.smallest_group) for at, own in enumerate(levels)]
    domain = Domain([each.column.size for each in one_ways], levels)
    constraints = rule_factors(domain, one_ways, job.schema.rules, setting.max_cells)
    state = loop.start(plan.method, setting, one_ways, domain, constraints)
    return (
        view.encode([each.column for each in one_ways], state.domain),
        state,
        required,
        keys,
        weights,
    )


def _model(plan: SynthesisPlan, state: State) -> SyntheticModel:
    job = plan.job
    own_counts = [
        Measurement(((index, 0),), each.found.estimate.counts, each.found.estimate.sigmas)
        for index, each in enumerate(state.one_ways)
        if not each.found.is_blank
    ]
    return SyntheticModel(
        method=plan.method.name,
        rows=max(0, round(state.estimator.total)),
        columns=tuple(each.column for each in state.one_ways),
        summaries=tuple(ColumnSummary.of(each, state.rows) for each in state.one_ways),
        domain=state.domain,
        factors=tuple(state.estimator.factors()),
        measurements=(*own_counts, *state.measurements),
        rules=job.schema.rules,
        receipt=Receipt.of(job.budget),
        groups=next((each for each in state.required if isinstance(each, NoisyGroupCounts)), None),
        delimiter=job.source.delimiter,
        library=job.source.library,
        record=plan.record,
    )
