"""From a checked plan to its figures: count the rows, discover the columns, then measure."""

from dataclasses import dataclass

import numpy as np

from tabtrust.privacy.count_estimate import CountEstimate, NoisyColumn
from tabtrust.privacy.discovery.allocation import undeclared_columns
from tabtrust.privacy.discovery.columns import discover
from tabtrust.privacy.job import PrivateJob
from tabtrust.privacy.receipt import Receipt
from tabtrust.privacy.views import RawView
from tabtrust.report.content import Progress
from tabtrust.statistics.regression.formula import ModelFormula
from tabtrust.statistics.regression.private import fit_all
from tabtrust.statistics.result import Statistics
from tabtrust.statistics.row_limit import row_limit_notes
from tabtrust.statistics.tables.measuring import measure_tables
from tabtrust.statistics.tables.request import TableRequest

ROW_COUNT_SHARE = 0.005
"""A rough count is enough to plan with."""
PEOPLE_SHARE = 0.02
"""For learning whether the limit on a person's rows leaves any out."""
LEAST_DISCOVERY_SHARE, MOST_DISCOVERY_SHARE = 0.15, 0.5
"""The limits on what discovery is offered. It leaves most of that if no value is rare."""
_ROWS_PER_COLUMN_SIGMA = 500
"""Within them, each column is offered enough for counts whose noise is the rows over this."""


@dataclass(frozen=True, eq=False)
class StatsPlan:
    """All that is settled before a private row is read."""

    job: PrivateJob
    request: TableRequest
    models: tuple[ModelFormula, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """All that any figure reads."""
        named = (name for each in self.models for name in each.columns)
        return tuple(dict.fromkeys((*self.request.columns, *named)))

    @property
    def tables_share(self) -> float:
        """Of what discovery leaves. A model gets as much as all the tables, if any were named."""
        is_named = self.request.grouping or self.request.amounts or not self.models
        return 1 / (1 + len(self.models)) if is_named else 0.0

    @property
    def undeclared(self) -> list[str]:
        """Those of them that need discovery."""
        return undeclared_columns(self.columns, self.job.schema)


def measure(plan: StatsPlan, progress: Progress) -> Statistics:
    """Read the rows, charge the ledger, and spend the whole budget."""
    job = plan.job
    progress("Reading the table", 0.0)
    view = job.view()
    rows = CountEstimate.of(view.row_count(ROW_COUNT_SHARE * job.budget.rho))
    cut_short = None
    if job.budget.unit.person is not None:
        cut_short = view.people_cut_short(PEOPLE_SHARE * job.budget.rho)
    found = _discover(plan, view, rows, progress)
    progress("Fitting the models", job.budget.share_spent)
    rho = (1 - plan.tables_share) * job.budget.left
    analyses, tables = fit_all(view, plan.models, found, rho, plan.request.weight), None
    progress("Measuring the tables", job.budget.share_spent)
    if plan.tables_share:
        tables = measure_tables(
            job, view.within(job.budget.left), plan.request, found, float(rows.counts[0])
        )
    return Statistics(
        tables,
        analyses,
        plan.request.weight,
        found,
        row_limit_notes(job.budget.unit, cut_short, float(rows.counts[0])),
        Receipt.of(job.budget),
        job.curator.account,
        job.source.library,
        job.inputs,
    )


def _discover(
    plan: StatsPlan, view: RawView, rows: CountEstimate, progress: Progress
) -> dict[str, NoisyColumn]:
    job, budget = plan.job, plan.job.budget
    each = budget.rho_for(max(float(rows.counts[0]), 1.0) / _ROWS_PER_COLUMN_SIGMA)
    wanted = each * len(plan.undeclared) / budget.rho
    share = float(np.clip(wanted, LEAST_DISCOVERY_SHARE, MOST_DISCOVERY_SHARE))
    found = discover(
        view.within(share * budget.rho, budget.discovery_delta),
        plan.columns,
        job.schema,
        rows,
        focused=not plan.tables_share,
        tick=lambda: progress("Discovering the columns", budget.share_spent),
        known=job.source.conventions,
    )
    return {own.column.name: own for own in found}
