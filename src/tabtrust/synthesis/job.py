"""`synth`, from settings to release, and its dry run."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabtrust.data.direction import Favourable
from tabtrust.errors import InputError
from tabtrust.fairness.questions import AuditedColumns
from tabtrust.files import FilePath
from tabtrust.io.layout import Layout
from tabtrust.privacy.budget import DEFAULT_DELTA
from tabtrust.privacy.job import private_job
from tabtrust.privacy.ledger import Ledger
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.report.content import Progress, silent
from tabtrust.synthesis.forecast import Forecast
from tabtrust.synthesis.loop import Method
from tabtrust.synthesis.pipeline import fit_model
from tabtrust.synthesis.plan import Sets, SynthesisPlan
from tabtrust.synthesis.release import Release, check_rows

DEFAULT_MEMORY_MB = 80
"""The limit on the model's size in AIM's paper."""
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
    job = private_job(
        data,
        epsilon=epsilon,
        delta=delta,
        unit=PrivacyUnit(person, rows_per_person, row_is_person),
        schema=schema,
        ledger=ledger,
        layout=layout,
    )
    plan = SynthesisPlan.of(
        job,
        method=method,
        target=target,
        roles=_audit_roles(groups, target, outcome, positive, favourable, cutoff),
        cuts=cuts,
        workload=workload,
        max_memory=max_memory,
    )
    model = fit_model(plan, progress)
    return Release(
        model,
        model.rows if rows is None else int(rows),
        FIRST_SAMPLE_SEED,
        session=job.source.session,
        account=job.curator.account,
        protected=job.inputs,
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
    job = private_job(
        data,
        epsilon=epsilon,
        delta=delta,
        unit=PrivacyUnit(person, rows_per_person, row_is_person),
        schema=schema,
        ledger=ledger,
        layout=layout,
    )
    plan = SynthesisPlan.of(
        job,
        method=method,
        target=target,
        roles=_audit_roles(groups, target, outcome, positive, favourable, cutoff),
        cuts=cuts,
        workload=workload,
        max_memory=max_memory,
    )
    return Forecast.of(plan)


def _audit_roles(groups: Sequence[str], target: str | None, *reading: Any) -> AuditedColumns | None:
    roles = AuditedColumns.of(groups, target, *reading)
    if groups and roles is None:
        raise InputError("--groups are measured against a decision. Name it with --target.")
    return roles
