"""`stats`, from settings to figures, and its dry run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Annotated, Any

from tabtrust import options
from tabtrust.errors import InputError
from tabtrust.files import FilePath
from tabtrust.io.layout import LayoutOption
from tabtrust.options import Heading, Option, Range, kinds
from tabtrust.options.signatures import with_arguments_of
from tabtrust.privacy.budget import DEFAULT_DELTA, Budget
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.job import private_job
from tabtrust.privacy.ledger import Ledger
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.report.content import silent
from tabtrust.statistics.forecast import StatsForecast, epsilon_for
from tabtrust.statistics.pipeline import StatsPlan, measure
from tabtrust.statistics.regression.private import requested
from tabtrust.statistics.result import Statistics
from tabtrust.statistics.tables.request import TableRequest


@options.public
def stats(
    data: options.LargeData,
    *,
    epsilon: Annotated[float | None, options.EPSILON] = None,
    by: Annotated[
        Sequence[Sequence[str] | str] | str,
        Option(
            "--by",
            kinds.COLUMN_SETS,
            "The columns whose groups make one table. There may be several tables.",
            Heading.COLUMNS,
        ),
    ] = (),
    mean: Annotated[
        Sequence[str] | str,
        Option("--mean", kinds.COLUMNS, "Columns to average in each group.", Heading.COLUMNS),
    ] = (),
    sum: Annotated[
        Sequence[str] | str,
        Option("--sum", kinds.COLUMNS, "Columns to add up in each group.", Heading.COLUMNS),
    ] = (),
    median: Annotated[
        Sequence[str] | str,
        Option("--median", kinds.COLUMNS, "Columns whose median each group gets.", Heading.COLUMNS),
    ] = (),
    analysis: options.Analysis = (),
    cuts: options.Cuts = None,
    weight: options.Weight = None,
    person: options.Person = None,
    rows_per_person: options.RowsPerPerson = 1,
    row_is_person: options.RowIsPerson = False,
    delta: options.Delta = DEFAULT_DELTA,
    schema: options.Schema = None,
    ledger: Annotated["FilePath | Ledger | None", options.LEDGER] = None,
    margin: Annotated[
        float | None,
        Option(
            "--margin",
            kinds.NUMBER,
            "In a dry run, find the epsilon at which noise moves a count by at most so many rows, "
            "19 times in 20.",
            Heading.PRIVACY,
            allowed=Range(0.1, 10**9),
            shown_as="ROWS",
        ),
    ] = None,
    layout: LayoutOption = None,
    progress: options.Progress = silent,
) -> Statistics:
    """Differentially private counts, sums, means and medians by groups, each with its interval.

    Each entry of `by` is a table: `["sex", ["sex", "race"]]` makes two. Every table has counts,
    and the same further figures. The tables are measured together, so they agree with each other.
    Groups and caps that the `schema` does not declare are found privately. Each `analysis` is a
    regression, whose coefficients are in `.analyses`.

    Example:
        >>> result = tabtrust.stats(tabtrust.adult(), epsilon=1, by="sex", mean="age")
        >>> result.table["figure"].unique().sort().to_list()
        ['count', 'mean']
    """
    given = SimpleNamespace(**locals())
    if margin is not None:
        raise InputError(
            "--margin is for a dry run, which finds the epsilon that it needs. Do that first, and "
            "then give --epsilon in its place."
        )
    return measure(_plan(given, epsilon), progress)


@options.public
@with_arguments_of(stats)
def stats_dry_run(given: SimpleNamespace) -> StatsForecast:
    """Check the settings of `stats`, and say how much noise its figures would have.

    Only the header is read, and nothing is spent. Give a `margin` in place of an `epsilon` to find
    the epsilon that it needs.

    Example:
        >>> forecast = tabtrust.stats_dry_run(tabtrust.adult(), margin=10, by="sex")
        >>> round(forecast.epsilon, 1)
        1.2
    """
    if given.margin is None:
        return StatsForecast.of(_plan(given, given.epsilon))
    if given.epsilon is not None:
        raise InputError(
            "--margin finds the epsilon that it needs. Give it or --epsilon, not both."
        )
    plan = _plan(given, 1.0)
    return StatsForecast.of(_at(plan, epsilon_for(plan, given.margin)), given.margin)


def _plan(given: SimpleNamespace, epsilon: float | None) -> StatsPlan:
    """From the arguments of `stats`. No private row is read."""
    if epsilon is None:
        raise InputError(
            "--epsilon is missing. It is the privacy loss allowed: smaller is more private, and 1 "
            "is common."
        )
    job = private_job(
        given.data,
        epsilon=epsilon,
        delta=given.delta,
        unit=PrivacyUnit(given.person, given.rows_per_person, given.row_is_person),
        schema=given.schema,
        ledger=given.ledger,
        layout=given.layout,
    )
    figures: Mapping[str, Any] = {"mean": given.mean, "sum": given.sum, "median": given.median}
    request, models = (
        TableRequest.of(job, given.by, figures, given.weight, given.cuts),
        requested(job, given.analysis),
    )
    plan = StatsPlan(job, request, models)
    if given.person is None:
        # A person's rows are chosen by a hash of all their cells, and so then all are read.
        read = plan.columns or job.names[:1]
        unread = tuple(name for name in job.names if name not in read)
        plan = replace(plan, job=replace(job, ignored=unread))
    return _at(plan, epsilon)


def _at(plan: StatsPlan, epsilon: float) -> StatsPlan:
    """With delta set aside for discovery only if a column that is read needs it."""
    old = plan.job.budget
    budget = Budget(epsilon, old.delta, bool(plan.undeclared), old.unit)
    return replace(plan, job=replace(plan.job, curator=Curator(budget, plan.job.curator.ledger)))
