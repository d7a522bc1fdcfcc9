"""`impact`: selection rates or amounts, for each group and their intersections."""

from fractions import Fraction
from typing import Annotated, Any

from tabtrust import options
from tabtrust.aggregates.reference_group import FOUR_FIFTHS
from tabtrust.data.dataset import Dataset
from tabtrust.fairness.impact import requests
from tabtrust.fairness.impact.nyc import NYC
from tabtrust.fairness.impact.pipeline import figures_of
from tabtrust.fairness.impact.requests import ImpactRequest
from tabtrust.fairness.impact.result import Impact
from tabtrust.files import paths_among
from tabtrust.io.layout import LayoutOption
from tabtrust.options import Heading, Option, Range, kinds, public
from tabtrust.report.content import SMALLEST_CELL

_AMOUNT_SCREEN = 0.95
"""A gap in mean pay of 5% calls for an assessment under Directive (EU) 2023/970, Article 10."""


@public
def impact(
    data: options.LargeData = None,
    *,
    groups: options.Groups = None,
    group_probabilities: options.GroupProbabilities = None,
    decision: options.Decisions = None,
    score: options.Score = None,
    amount: Annotated[
        Any,
        Option(
            "--amount",
            kinds.COLUMN,
            "Pay, a price or another amount, whose means are compared.",
            Heading.COLUMNS,
            example="salary",
        ),
    ] = None,
    controls: Annotated[
        Any,
        Option(
            "--controls",
            kinds.COLUMNS,
            "Also give each gap among people who are alike in these columns.",
            Heading.COLUMNS,
            example=["income", "grade"],
        ),
    ] = None,
    codes: options.Codes = (),
    by: options.By = None,
    selected: Annotated[
        Any,
        Option(
            "--selected",
            kinds.COLUMN,
            "How many of each row's --count were selected.",
            Heading.COLUMNS,
        ),
    ] = None,
    positive: options.Positive = None,
    leave_out: Annotated[
        Any,
        Option(
            "--leave-out",
            kinds.VALUES,
            "A decision that is neither yes nor no. Its rows are counted and not compared.",
            Heading.COLUMNS,
            example=["Withdrawn"],
        ),
    ] = None,
    each_class: Annotated[
        bool, Option("--each-class", kinds.SWITCH, "Make tables for each value of the decision.")
    ] = False,
    cutoff: options.Cutoff = None,
    sweep: Annotated[
        bool,
        Option("--sweep", kinds.SWITCH, "Also give a score's ratios over a range of cut-offs."),
    ] = False,
    favourable: options.Favourable = None,
    count: options.Count = None,
    weight: options.Weight = None,
    strata: Annotated[
        Any,
        Option(
            "--strata",
            kinds.COLUMN,
            "Also compare within each job, site or period.",
            Heading.COLUMNS,
            example="job",
        ),
    ] = None,
    cuts: options.Cuts = None,
    reference: options.Reference = None,
    min_reference: Annotated[
        int | None,
        Option(
            "--min-reference",
            kinds.WHOLE,
            "Never pick a group of fewer people as the highest. The default is 30, or 5% of "
            "a short table.",
            allowed=Range(1, 10**9),
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(
            "--threshold",
            kinds.NUMBER,
            "The ratio to screen at: 0.8, or 0.95 for an amount. If it is given, the command exits "
            "with 1 below it.",
            allowed=Range(0, 1, excluded=(0,)),
            shown_as="R",
        ),
    ] = None,
    exclude_small: Annotated[
        str | None,
        Option(
            "--exclude-small",
            kinds.TEXT,
            "Leave groups of under 2% out of the ratios, for this reason.",
            shown_as="REASON",
            example="Too few for a stable rate",
        ),
    ] = None,
    nyc: Annotated["bool | NYC", options.NYC] = False,
    min_cell: options.MinCell = SMALLEST_CELL,
    person: options.PersonOrArray = None,
    each_row: Annotated[
        bool,
        Option(
            "--each-row",
            kinds.SWITCH,
            "With --person, count every row, and not each person once.",
            Heading.COLUMNS,
        ),
    ] = False,
    layout: LayoutOption = None,
) -> Impact:
    """Compare how often each group is selected, or what it is paid or charged.

    Who is selected follows from a `decision`, from a `score` with a `cutoff` or its median, or from
    counts of the `selected` out of `count`. Each of these names a column of `data`, or is an array.
    Several decisions are the stages of a funnel. If `person` names people with several rows, each
    is counted once in each part. `nyc` may also be an `NYC`, with what a published summary needs.

    Example:
        >>> people = tabtrust.adult().head(2000)
        >>> result = tabtrust.impact(people, groups="sex", decision="income", positive=">50K")
        >>> result.passes
        False
    """
    if threshold is None:
        threshold = FOUR_FIFTHS if amount is None else _AMOUNT_SCREEN
    request = ImpactRequest(
        positive=positive,
        leave_out=leave_out,
        each_class=each_class,
        cutoff=cutoff,
        sweep=sweep,
        favourable=favourable,
        codes=requests.names_in(codes),
        cuts=cuts,
        reference=reference,
        min_reference=min_reference,
        # The decimal as it was written: the float nearest 0.8 is above four fifths.
        threshold=Fraction(str(threshold)),
        exclude_small=exclude_small,
        nyc=nyc if isinstance(nyc, NYC) else NYC() if nyc else None,
        min_cell=min_cell,
        each_row=each_row,
    )
    records = Dataset.open(data, layout)
    records.assign(
        groups,
        plural=["decision"],
        group_probabilities=group_probabilities,
        decision=requests.lone_name(decision, records.names),
        score=score,
        amount=amount,
        controls=controls,
        by=by,
        selected=selected,
        strata=strata,
        count=count,
        weight=weight,
        person=person,
    )
    request.check(records.roles)
    figures = vars(figures_of(records, request))
    return Impact(
        **figures, subtitle=records.subtitle(), library=records.library, protected=paths_among(data)
    )
