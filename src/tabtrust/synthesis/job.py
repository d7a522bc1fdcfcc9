"""`synth`, from settings to release, and its dry run."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tabtrust.data.direction import Favourable
from tabtrust.data.schema import Schema, load_schema
from tabtrust.errors import InputError, require_column, require_whole
from tabtrust.fairness.questions import AuditedColumns
from tabtrust.files import FilePath, paths_among
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.junction import BYTES_PER_CELL
from tabtrust.io.layout import Layout
from tabtrust.io.reading import open_table
from tabtrust.io.source import Source
from tabtrust.privacy.budget import DEFAULT_DELTA, Budget, check_guarantee
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.curator import Curator, check_unit
from tabtrust.privacy.discovery.allowance import open_columns
from tabtrust.privacy.discovery.survey import discover
from tabtrust.privacy.ledger import Ledger, ledger_at
from tabtrust.privacy.receipt import Receipt
from tabtrust.privacy.unit import check_and_charge
from tabtrust.report.content import Progress, silent
from tabtrust.synthesis import loop
from tabtrust.synthesis.aim import AIM
from tabtrust.synthesis.auto import Auto
from tabtrust.synthesis.forecast import Forecast, GroupOutlook, PublishedNames, Survival
from tabtrust.synthesis.groups.measuring import MOST_SHARE
from tabtrust.synthesis.groups.request import AuditRequest
from tabtrust.synthesis.loop import Method, Setting, Workload
from tabtrust.synthesis.model import MAX_MEMORY_MB, SyntheticModel
from tabtrust.synthesis.mst import MST
from tabtrust.synthesis.release import Release, check_rows
from tabtrust.synthesis.summary import ColumnSummary

Sets = Sequence[Sequence[str]] | Mapping[tuple[str, ...], float]

DEFAULT_MEMORY_MB = 80
_METHODS = {method.name: method for method in (Auto, AIM, MST)}
_ROW_COUNT_SHARE = 0.005
_MOST_WORKLOAD_COLUMNS = 8
# The model is already random. A fixed seed makes the rows a function of it alone.
FIRST_SAMPLE_SEED = 2**64


def synth(
    data: Any,
    *,
    epsilon: float,
    delta: float = DEFAULT_DELTA,
    schema: FilePath | Mapping[str, Any] | None = None,
    method: str | Method = "auto",
    rows: int | None = None,
    target: str | None = None,
    groups: Sequence[str] = (),
    outcome: str | None = None,
    positive: Any = None,
    favourable: Favourable = None,
    cutoff: float | None = None,
    cuts: Mapping[str, Sequence[Any]] | None = None,
    workload: Sets = (),
    person: str | None = None,
    rows_per_person: int = 1,
    row_is_person: bool = False,
    ledger: FilePath | Ledger | None = None,
    max_memory: int = DEFAULT_MEMORY_MB,
    layout: Layout | None = None,
    progress: Progress = silent,
) -> Release:
    """Make a differentially private synthetic table.

    Args:
        data: A CSV, TSV or Parquet file, or a pandas, polars or Arrow table.
        epsilon: The privacy loss allowed. Smaller is more private; 1 is a common choice.
        delta: The chance that the guarantee may fail.
        schema: What is public about the columns, and any rules. The rest is discovered privately.
        method: "auto", "aim" or "mst", or an `AIM` or `MST` with options.
        rows: How many rows to draw. The default is a noisy count of the real ones.
        target: A column that a model will be trained to predict from the result. With `groups`,
            the decision that they are compared on.
        groups: Columns whose groups are measured precisely against the `target`, for an audit.
        outcome: What really followed the decision, to be measured with the groups too.
        positive: The values of those two that mean yes. If unclear, each value gets its rates.
        favourable: "high" if yes is good for the person, and "low" if no is.
        cutoff: A target of this much or more is a yes. Without it, a score is cut at its median.
        cuts: Where the ranges of a column of groups start, as in `{"age": [40, 60]}`.
        workload: Sets of columns whose joint counts matter most, optionally with weights.
        person: The column that says which rows are one person's. It comes out empty.
        rows_per_person: The most rows to use of each person. Noise grows in proportion.
        row_is_person: Go on even if an identifier repeats, since each row is another person.
        ledger: A file that adds up the privacy spent on this data set.
        max_memory: The most megabytes that the graphical model may take.
        layout: The header row and encoding of a text file.
        progress: Called now and then with the stage and the share of the work done.
    """
    check_rows(rows)
    job = _prepare(data, epsilon, delta, schema, person, rows_per_person, row_is_person, layout)
    audit = _audit(
        job, groups, AuditedColumns.of(groups, target, outcome, positive, favourable, cutoff), cuts
    )
    strategy, setting = _plan(job, method, target, audit, workload, max_memory)
    names, budget = job.source.names, job.budget

    def stage(name: str) -> Callable[[], None]:
        def tick() -> None:
            progress(name, budget.share_spent)

        tick()
        return tick

    stage("Reading the table")
    curator = Curator(job.source.parts(), budget, person, job.rows_per_person)
    book = ledger_at(ledger)
    account = check_and_charge(curator, job.schema, person, row_is_person, book)
    length = CountEstimate.of(curator.row_count(_ROW_COUNT_SHARE * budget.rho))
    setting = replace(setting, length=length)
    focused = setting.target is not None or bool(setting.workload)
    tick, audited = stage("Discovering the columns"), audit.uncut if audit else ()
    reserved = MOST_SHARE * budget.rho if audit else 0.0
    known = job.source.conventions
    found = discover(curator, names, job.schema, length, focused, tick, known, audited, reserved)
    if not job.source.is_text:
        found = [each.as_stored() for each in found]
    state = loop.fit(
        curator, strategy, setting, found, job.schema.rules, stage("Choosing and measuring tables")
    )
    stage("Drawing rows")
    model = _model(job, strategy, state)
    inputs = paths_among(data, schema, book and book.path)
    rows = model.rows if rows is None else int(rows)
    return Release(
        model,
        rows,
        FIRST_SAMPLE_SEED,
        session=job.source.session,
        account=account,
        protected=inputs,
    )


def dry_run(
    data: Any,
    *,
    epsilon: float,
    delta: float = DEFAULT_DELTA,
    schema: FilePath | Mapping[str, Any] | None = None,
    method: str | Method = "auto",
    rows: int | None = None,
    target: str | None = None,
    groups: Sequence[str] = (),
    outcome: str | None = None,
    positive: Any = None,
    favourable: Favourable = None,
    cutoff: float | None = None,
    cuts: Mapping[str, Sequence[Any]] | None = None,
    workload: Sets = (),
    person: str | None = None,
    rows_per_person: int = 1,
    row_is_person: bool = False,
    ledger: FilePath | Ledger | None = None,
    max_memory: int = DEFAULT_MEMORY_MB,
    layout: Layout | None = None,
) -> Forecast:
    """Check the settings of `synth`; say what it would publish, and how common a value must be.

    Only the header is read, and nothing is spent.
    """
    check_rows(rows)
    job = _prepare(data, epsilon, delta, schema, person, rows_per_person, row_is_person, layout)
    audit = _audit(
        job, groups, AuditedColumns.of(groups, target, outcome, positive, favourable, cutoff), cuts
    )
    _plan(job, method, target, audit, workload, max_memory)
    book, facts = ledger_at(ledger), (job.budget, job.source.names, job.schema, job.rows_per_person)
    return Forecast(
        receipt=Receipt.of(job.budget, person, job.rows_per_person),
        header=PublishedNames.of(job.source.names, job.schema, person is not None or row_is_person),
        survival=Survival.of(*facts),
        account=book.preview(job.budget, person) if book else None,
        groups=GroupOutlook.of(*facts, audit) if audit else None,
    )


@dataclass(frozen=True)
class _Job:
    """The checked settings. No row has been read."""

    source: Source
    schema: Schema
    budget: Budget
    person: str | None
    rows_per_person: int


def _prepare(
    data: Any,
    epsilon: float,
    delta: float,
    declared: FilePath | Mapping[str, Any] | None,
    person: str | None,
    rows_per_person: int,
    row_is_person: bool,
    layout: Layout | None,
) -> _Job:
    check_guarantee(epsilon, delta)
    check_unit(person, rows_per_person, row_is_person)
    source = open_table(data, layout)
    schema = load_schema(declared, source.names, person)
    for rule in schema.rules:
        # Rules are checked again after discovery, but by then the budget would be gone.
        if all(schema.field_of(name).typed for name in rule.names):
            rule.check([schema.fields[name].column for name in rule.names])
        for condition in getattr(rule, "conditions", ()):
            if not schema.field_of(condition.name).typed:
                condition.check_undeclared()
    budget = Budget(epsilon, delta, discovers_values=bool(open_columns(source.names, schema)))
    return _Job(source, schema, budget, person, int(rows_per_person))


def _audit(
    job: _Job,
    groups: Sequence[str],
    roles: AuditedColumns | None,
    cuts: Mapping[str, Sequence[Any]] | None,
) -> AuditRequest | None:
    if groups and roles is None:
        raise InputError("--groups are measured against a decision. Name it with --target.")
    return AuditRequest.of(roles, cuts, job.source.names, job.schema)


def _plan(
    job: _Job,
    method: str | Method,
    target: str | None,
    audit: AuditRequest | None,
    workload: Sets,
    max_memory: int,
) -> tuple[Method, Setting]:
    strategy = _method(method)
    require_whole("The memory limit in MB", max_memory, 1, MAX_MEMORY_MB)
    setting = Setting(
        names=job.source.names,
        budget=job.budget,
        rows_per_person=job.rows_per_person,
        max_cells=int(max_memory * 1e6 / BYTES_PER_CELL),
        workload=_workload(workload, job.source.names),
        # The groups' table is the target's share. More would cost the other columns too much.
        target=None if audit else _target(target, job),
        audit=audit,
    )
    strategy.check(setting)
    return strategy, setting


def _method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    if method not in _METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(_METHODS)}.")
    return _METHODS[method]()


def _target(target: str | None, job: _Job) -> int | None:
    if target is None:
        return None
    position = require_column(target, job.source.names, "--target")
    job.schema.require_published(target, "--target")
    return position


def _workload(given: Sets, names: Sequence[str]) -> Workload:
    workload = []
    for columns, weight in (
        given.items() if isinstance(given, Mapping) else ((each, 1.0) for each in given)
    ):
        if isinstance(columns, str) or not 1 <= len(set(columns)) <= _MOST_WORKLOAD_COLUMNS:
            raise InputError(
                f"{columns!r} cannot be in a workload. Give lists of 1 to {_MOST_WORKLOAD_COLUMNS} "
                "columns, as in [('age', 'sex'), ('age', 'income', 'race')]."
            )
        if not isinstance(weight, int | float) or not 0 < weight < math.inf:
            raise InputError(
                f"The weight of {columns!r} must be a positive number, not {weight!r}."
            )
        workload.append(
            (
                tuple(sorted({require_column(name, names, "The workload") for name in columns})),
                weight,
            )
        )
    return workload


def _model(job: _Job, method: Method, state: loop.State) -> SyntheticModel:
    own_counts = [
        Measurement(((index, 0),), each.found.evidence.counts, each.found.evidence.sigmas)
        for index, each in enumerate(state.one_ways)
        if not each.found.is_blank
    ]
    return SyntheticModel(
        method=method.name,
        rows=max(0, round(state.estimator.total)),
        columns=tuple(each.column for each in state.one_ways),
        summaries=tuple(map(ColumnSummary.of, state.one_ways)),
        domain=state.domain,
        factors=tuple(state.estimator.factors()),
        measurements=(*own_counts, *state.measurements),
        rules=job.schema.rules,
        receipt=Receipt.of(job.budget, job.person, job.rows_per_person),
        groups=state.groups,
        delimiter=job.source.delimiter,
        library=job.source.library,
    )
