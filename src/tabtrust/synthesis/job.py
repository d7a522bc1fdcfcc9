"""`synth`, from settings to release, and its dry run."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Annotated, Any

from tabtrust import options
from tabtrust.errors import InputError
from tabtrust.fairness.questions import AuditedColumns
from tabtrust.files import FilePath
from tabtrust.io.layout import LayoutOption
from tabtrust.options import Doc, Heading, Option, kinds, public
from tabtrust.options.signatures import with_arguments_of
from tabtrust.privacy.budget import DEFAULT_DELTA
from tabtrust.privacy.job import private_job
from tabtrust.privacy.ledger import Ledger
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.report.content import silent
from tabtrust.synthesis.forecast import Forecast
from tabtrust.synthesis.loop import Method
from tabtrust.synthesis.pipeline import fit_model
from tabtrust.synthesis.plan import Sets, SynthesisPlan
from tabtrust.synthesis.release import FIRST_SAMPLE_SEED, Release, check_rows

DEFAULT_MEMORY_MB = 80
"""The limit on the model's size in AIM's paper."""


@public
def synth(
    data: options.LargeData,
    *,
    epsilon: options.Epsilon,
    delta: options.Delta = DEFAULT_DELTA,
    schema: options.Schema = None,
    method: Annotated[
        "str | Method",
        Option("--method", kinds.TEXT, "How the marginals are chosen.", shown_as="auto|aim|mst"),
    ] = "auto",
    laws: Annotated[
        bool,
        Option(
            "--no-laws",
            kinds.SWITCH,
            "Do not look for laws between columns. Declared rules still hold.",
            argument="laws",
        ),
    ] = True,
    rows: options.Rows = None,
    ignore: options.Ignore = (),
    weight: Annotated[
        str | None,
        Option(
            "--weight",
            kinds.COLUMN,
            "A column of survey weights, to be calibrated to noisy weighted totals.",
            Heading.COLUMNS,
        ),
    ] = None,
    target: options.Target = None,
    groups: options.Groups = (),
    outcome: options.Outcome = None,
    positive: options.Positive = None,
    favourable: options.Favourable = None,
    cutoff: options.Cutoff = None,
    cuts: options.Cuts = None,
    workload: Annotated[
        "Sets", Doc("Sets of columns whose joint counts matter most, optionally with weights.")
    ] = (),
    person: options.Person = None,
    rows_per_person: options.RowsPerPerson = 1,
    row_is_person: options.RowIsPerson = False,
    ledger: Annotated["FilePath | Ledger | None", options.LEDGER] = None,
    purpose: Annotated[
        str | None,
        Option(
            "--purpose",
            kinds.TEXT,
            "What the release is for, in your own words. The receipt states it.",
            Heading.OUTPUT,
        ),
    ] = None,
    max_memory: Annotated[
        int,
        Option(
            "--max-memory",
            kinds.WHOLE,
            "The most megabytes that the graphical model may take.",
            shown_as="MB",
        ),
    ] = DEFAULT_MEMORY_MB,
    layout: LayoutOption = None,
    progress: options.Progress = silent,
) -> Release:
    """Make a differentially private synthetic table.

    What the `schema` does not declare is discovered privately. Identifiers come out as fresh keys.
    `groups` are measured precisely against the `target`, for an audit; without a `cutoff`, a score
    is cut at its median. `method` may also be an `AIM` or an `MST` with settings of its own.

    Example:
        >>> real = tabtrust.adult().head(2000).select("age", "sex", "income")
        >>> release = tabtrust.synth(real, epsilon=1, rows=500)
        >>> release.table.shape
        (500, 3)
    """
    plan = _plan(SimpleNamespace(**locals()))
    model = fit_model(plan, progress)
    return Release(
        model,
        model.rows if rows is None else int(rows),
        FIRST_SAMPLE_SEED,
        session=plan.job.source.session,
        account=plan.job.curator.account,
        protected=plan.job.inputs,
    )


@public
@with_arguments_of(synth)
def dry_run(given: SimpleNamespace) -> Forecast:
    """Check the settings of `synth`; say what it would publish, and how common a value must be.

    Only the header is read, and nothing is spent. Here `rows` is about how many the real table
    has. With it, the errors are forecast at several epsilons.

    Example:
        >>> forecast = tabtrust.dry_run(tabtrust.adult().select("age", "sex"), epsilon=1)
        >>> forecast.to_dict()["names"]
        ['age', 'sex']
    """
    return Forecast.of(_plan(given), given.rows)


def _plan(given: SimpleNamespace) -> SynthesisPlan:
    """From the arguments of `synth`. No row is read."""
    check_rows(given.rows)
    job = private_job(
        given.data,
        epsilon=given.epsilon,
        delta=given.delta,
        unit=PrivacyUnit(given.person, given.rows_per_person, given.row_is_person),
        schema=given.schema,
        ledger=given.ledger,
        layout=given.layout,
        ignore=given.ignore,
    )
    return SynthesisPlan.of(
        job,
        method=given.method,
        target=given.target,
        roles=_audit_roles(
            given.groups,
            given.target,
            given.outcome,
            given.positive,
            given.favourable,
            given.cutoff,
        ),
        cuts=given.cuts,
        workload=given.workload,
        max_memory=given.max_memory,
        purpose=given.purpose,
        weight=given.weight,
        laws=given.laws,
    )


def _audit_roles(groups: Sequence[str], target: str | None, *reading: Any) -> AuditedColumns | None:
    roles = AuditedColumns.of(groups, target, *reading)
    if groups and roles is None:
        raise InputError("--groups are measured against a decision. Name it with --target.")
    return roles
