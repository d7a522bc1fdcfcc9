"""`synth`, from settings to release, and its dry run."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Annotated

from tabtrust import options
from tabtrust.data.groups import require_cuttable
from tabtrust.data.people import require_one_unit
from tabtrust.errors import InputError
from tabtrust.fairness.questions import AuditedColumns
from tabtrust.files import FilePath
from tabtrust.io.layout import LayoutOption
from tabtrust.io.linked import names_a_table
from tabtrust.options import Doc, Heading, Option, kinds
from tabtrust.options.signatures import with_arguments_of
from tabtrust.privacy.budget import DEFAULT_DELTA
from tabtrust.privacy.job import private_job
from tabtrust.privacy.ledger import Ledger
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.report.content import silent
from tabtrust.statistics.regression.private import requested
from tabtrust.synthesis.forecast import Forecast
from tabtrust.synthesis.linked.forecast import LinkedForecast
from tabtrust.synthesis.linked.pipeline import fit_linked
from tabtrust.synthesis.linked.plan import LinkedPlan
from tabtrust.synthesis.linked.release import LinkedRelease
from tabtrust.synthesis.loop import Method
from tabtrust.synthesis.pipeline import fit_model
from tabtrust.synthesis.plan import Sets, SynthesisPlan
from tabtrust.synthesis.release import FIRST_SAMPLE_SEED, Release, check_rows

DEFAULT_MEMORY_MB = 80
"""The limit on the model's size in AIM's paper."""


@options.public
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
    analysis: options.Analysis = (),
    workload: Annotated[
        "Sets", Doc("Sets of columns whose joint counts matter most, optionally with weights.")
    ] = (),
    person: options.PersonOrTable = None,
    order: options.Order = (),
    public: options.Public = (),
    rows_per_person: Annotated[
        int | None,
        Option(
            "--rows-per-person",
            kinds.WHOLE,
            "Use at most so many rows of each person, and make rows that are not linked.",
            Heading.PRIVACY,
        ),
    ] = None,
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
) -> Release | LinkedRelease:
    """Make a differentially private synthetic table, table of histories or database.

    With `person`, the result is people with all their rows. `data` may then be a database, a Data
    Package, or a dict of frames whose keys are in a package's descriptor, given as the `schema`.

    What the `schema` does not declare is discovered privately. Identifiers come out as fresh keys.
    `groups` are measured precisely against the `target`, for an audit; without a `cutoff`, a score
    is cut at its median. Each `analysis` is a regression that is fitted to the real rows; the
    result has its intervals, and the synthetic rows agree with it.
    `method` may also be an `AIM` or an `MST` with settings of its own.

    Example:
        >>> real = tabtrust.adult().head(2000).select("age", "sex", "income")
        >>> release = tabtrust.synth(real, epsilon=1, rows=500)
        >>> release.table.shape
        (500, 3)
    """
    plan = _plan(SimpleNamespace(**locals()))
    if isinstance(plan, LinkedPlan):
        linked = fit_linked(plan, progress)
        return LinkedRelease(
            linked,
            linked.people if rows is None else int(rows),
            FIRST_SAMPLE_SEED,
            session=plan.source(plan.linkage.person).session,
            account=plan.curator.account,
            protected=plan.inputs,
        )
    model = fit_model(plan, progress)
    return Release(
        model,
        model.rows if rows is None else int(rows),
        FIRST_SAMPLE_SEED,
        session=plan.job.source.session,
        account=plan.job.curator.account,
        protected=plan.job.inputs,
    )


@options.public
@with_arguments_of(synth)
def dry_run(given: SimpleNamespace) -> Forecast | LinkedForecast:
    """Check the settings of `synth`; say what it would publish, and how common a value must be.

    Only the header is read, and nothing is spent. Here `rows` is about how many the real table
    has. With it, the errors of a table of unlinked rows are forecast at several epsilons.

    Example:
        >>> forecast = tabtrust.dry_run(tabtrust.adult().select("age", "sex"), epsilon=1)
        >>> forecast.to_dict()["names"]
        ['age', 'sex']
    """
    plan = _plan(given)
    if isinstance(plan, LinkedPlan):
        return LinkedForecast(plan, plan.curator.preview())
    return Forecast.of(plan, given.rows)


def _plan(given: SimpleNamespace) -> SynthesisPlan | LinkedPlan:
    """From the arguments of `synth`. No private row is read."""
    check_rows(given.rows)
    require_one_unit(given.person, given.row_is_person)
    is_database = names_a_table(given.data, given.person)
    if _is_linked(given, is_database):
        # With no groups, these refuse any of an audit's other options.
        _audit_roles(given)
        require_cuttable(given.cuts, ())
        return LinkedPlan.of(given, is_database)
    most = 1 if given.rows_per_person is None else given.rows_per_person
    job = private_job(
        given.data,
        epsilon=given.epsilon,
        delta=given.delta,
        unit=PrivacyUnit(given.person, most, given.row_is_person),
        schema=given.schema,
        ledger=given.ledger,
        layout=given.layout,
        ignore=given.ignore,
    )
    plan = SynthesisPlan.of(
        job,
        method=given.method,
        target=given.target,
        roles=_audit_roles(given),
        cuts=given.cuts,
        workload=given.workload,
        max_memory=given.max_memory,
        purpose=given.purpose,
        weight=given.weight,
        laws=given.laws,
    )
    return replace(plan, models=requested(job, given.analysis))


def _is_linked(given: SimpleNamespace, is_database: bool) -> bool:
    """An option for unlinked rows keeps them unlinked, unless another asks for histories."""
    unlinked = {
        "--rows-per-person": given.rows_per_person is not None,
        "--groups": given.groups,
        "--target": given.target is not None,
        "--analysis": given.analysis,
        "--weight": given.weight is not None,
        "--method": given.method != "auto",
        "A workload": given.workload,
    }
    flags = [flag for flag, is_given in unlinked.items() if is_given]
    asking = "--order" if given.order else "--public" if given.public else None
    if asking and given.person is None:
        raise InputError(f"{asking} needs --person, to say which rows are one person's.")
    if flags and (asking or is_database):
        raise InputError(
            f"{flags[0]} is for one table of unlinked rows, and cannot go with "
            f"{'a whole database' if is_database else asking}. Leave one of them out."
        )
    return given.person is not None and not flags


def _audit_roles(given: SimpleNamespace) -> AuditedColumns | None:
    roles = AuditedColumns.of(
        given.groups, given.target, given.outcome, given.positive, given.favourable, given.cutoff
    )
    if given.groups and roles is None:
        raise InputError("--groups are measured against a decision. Name it with --target.")
    return roles
