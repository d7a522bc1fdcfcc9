"""An audit as charts and tables, and how it was made."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

from tabtrust.aggregates.proportions import Estimate
from tabtrust.aggregates.suppression import marked
from tabtrust.data.binning import describe, in_a_sentence
from tabtrust.data.group_probabilities import ASSUMPTIONS
from tabtrust.fairness.audit import subgroup_pages
from tabtrust.fairness.audit.contrasts import ERRORS
from tabtrust.fairness.audit.figures import AuditFigures, InferredMetrics
from tabtrust.fairness.audit.groupings import rejoined
from tabtrust.fairness.audit.metric_tables import (
    MOST_ROWS,
    drawn,
    notes,
    number_format,
    of_group,
    spelt,
    titles,
)
from tabtrust.fairness.audit.metrics import RATES, Band, GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable, WorstCell
from tabtrust.report.charts import Curves, Interval, Intervals, Point
from tabtrust.report.content import Finding, Part, Section, Table
from tabtrust.report.words import percent, points

_MOST_CURVES = 4
"""The most groups in one calibration chart."""
_FEWEST_IN_A_POINT = 20
"""With fewer people, a point's interval spans over 40 points."""
_GAPS = {
    "demographic_parity": "share flagged (demographic parity)",
    "equal_opportunity": "false negative rate (equal opportunity)",
    "false_positive_parity": "false positive rate",
    "equalised_odds": "the larger of those two (equalised odds)",
    "predictive_parity": "right when flagged (predictive parity)",
    "error_parity": "error rate",
}


def sections(result: AuditFigures) -> list[Section]:
    """Charts, then tables, then the method."""
    published = result.published
    singles = [table for table in published.tables if len(table.columns) == 1]
    everyone, parts = MetricTable((), (result.overall,), {}), rejoined(published.parts)
    found = [
        subgroup_pages.chart(result),
        _calibration_charts(result, singles or [everyone]),
        _error_charts(result, [*singles, *published.inferred[:1], *parts[:1]]),
        subgroup_pages.table(result),
        *(
            Section(table.heading, list(_parts(result, table)))
            for table in (everyone, *published.tables, *parts)
        ),
        *(
            Section(table.heading, list(_inferred(result, table)))
            for table in (*published.inferred[:1], *rejoined(published.inferred))
        ),
        _definitions(result),
        _method(result),
    ]
    return [section for section in found if section is not None]


def digest(result: AuditFigures) -> list[Finding | Table]:
    """One short table for each named column, the parts, and the inferred groups."""
    published, reading = result.published, result.reading
    if reading.label_type == "classes":
        metrics = titles("accuracy", "overconfidence", "log_loss", "brier")
    elif reading.label_type == "amount":
        errors = ("actual_to_expected", "mae", "r_squared") * reading.on_scale
        metrics = titles("mean_outcome", "mean_score", *errors, "coverage", "width")
    else:
        metrics = titles("mean_score", "outcome_rate", *ERRORS)
        metrics |= {"positive_predictive_value": "PPV", "auc": "AUC"}
    parts: list[Finding | Table] = []
    singles = [table for table in published.tables if len(table.columns) == 1]
    for table in (*singles, *rejoined(published.parts)[:1]):
        parts += [drawn(result, table, metrics, 20, exact=False), *notes(result, table, 20)]
    for table in published.inferred[:1]:
        own = {
            name: title
            for name, title in metrics.items()
            if table.rows and name in table.rows[0].metrics
        }
        cells = {
            title: partial(of_group, result, name, with_interval=False)
            for name, title in own.items()
        }
        parts += [table.drawn(cells, 20)] * bool(own)
    return parts


def _metric_sets(result: AuditFigures) -> list[dict[str, str]]:
    """The columns of each table that a grouping gets."""
    reading = result.reading
    if reading.label_type == "classes":
        sets = [titles("accuracy", "overconfidence", "log_loss", "brier")]
    elif reading.label_type == "amount":
        sets = [titles("mean_outcome", "mean_score", "excess")]
        if reading.on_scale:
            sets += [titles("bias", "actual_to_expected"), titles("mae", "rmse", "r_squared")]
        sets.append(titles("coverage", "width"))
    else:
        rates = ([name for name, each in RATES.items() if each.table == at] for at in range(2))
        sets = [*(titles(*each) for each in rates), titles("mean_score", "auc", "ks", "log_loss")]
        sets.append(titles("bias", "excess"))
    return [*sets, {name: name for name in reading.own_metrics}]


def _parts(result: AuditFigures, table: MetricTable) -> Iterator[Part]:
    for metrics in _metric_sets(result):
        if not table.columns:
            metrics.pop("excess", None)
        if metrics.keys() & result.overall.metrics.keys():
            yield drawn(result, table, metrics, MOST_ROWS, exact=True)
    if len(table.columns) < 2:
        yield from _by_class(result, table)
    if table.columns and len(table.columns) < 2 and not result.reading.on_scale:
        yield from _by_band(result, table)
    yield from notes(result, table, MOST_ROWS)
    if table.gaps:
        rows = [[words, spelt(result, name, table.gaps[name])] for name, words in _GAPS.items()]
        side = "flagged" if result.reading.favourable == "high" else "not flagged"
        ratio = f"impact ratio (lowest share over the reference's), if it is good to be {side}"
        rows.append([ratio, spelt(result, "auc", table.gaps["impact_ratio"])])
        yield Table(["gap between the groups", "highest less lowest"], rows, numeric=(1,))


def _by_class(result: AuditFigures, table: MetricTable) -> Iterator[Table]:
    """Each class against the rest."""
    if not (classes := result.reading.classes):
        return
    groups = table.largest(max(MOST_ROWS // len(classes), 2))
    metrics = titles("outcome_rate", "bias", "recall", "precision", "auc")
    figures = {
        title: [
            of_group(result, f"{metric}.{name}", row) if f"{metric}.{name}" in row.metrics else ""
            for name, row in product(classes, groups)
        ]
        for metric, title in metrics.items()
    }
    names = [(name, *row.group) for name, row in product(classes, groups)]
    yield Table.of_columns(["class", *table.columns], names, figures)


def _by_band(result: AuditFigures, table: MetricTable) -> Iterator[Table]:
    """The outcome at each level of points, for the largest groups."""
    bands = sorted(_shown(result, result.overall), key=lambda band: band.predicted)
    amount = number_format(result, "mean_outcome")
    figures = {}
    for row in table.largest(_MOST_CURVES):
        own = {band.band: band.observed.value for band in _shown(result, row)}
        cells = (own.get(band.band) for band in bands)
        texts = (
            "" if each is None else f"{each:{amount}}" if amount else percent(each)
            for each in cells
        )
        what = f"mean {result.reading.outcome}" if amount else "had the outcome"
        title = f"{what} ({in_a_sentence(table.columns, row.group)})"
        figures[title] = [marked(each, row.approximate) for each in texts]
    levels = [[spelt(result, "mean_score", Estimate(band.predicted))] for band in bands]
    if any(map(any, figures.values())):
        yield Table.of_columns([f"mean {result.reading.score} of a band"], levels, figures)


def _inferred(result: AuditFigures, table: MetricTable) -> Iterator[Part]:
    def weighted(name: str, row: GroupMetrics) -> str:
        assert isinstance(row, InferredMetrics)
        shrunk = spelt(result, name, Estimate(row.weighted[name]))
        return f"{of_group(result, name, row)}; weighted {shrunk}"

    def size(row: GroupMetrics) -> str:
        rough = float(f"{row.sizes['effective']:.2g}")
        return f"{rough:,.0f}"

    whole = len(table.columns) == 1
    if whole:
        yield Finding(ASSUMPTIONS, lead="Assumptions.")
        yield table.drawn({"as exact as a recorded group of about": size}, MOST_ROWS)
    for metrics in _metric_sets(result) if table.rows else ():
        cells = {
            title: partial(weighted, name) if whole else partial(of_group, result, name)
            for name, title in metrics.items()
            if name in table.rows[0].metrics
        }
        yield from [table.drawn(cells, MOST_ROWS)] * bool(cells)
    if whole and table.rows:
        yield from _by_class(result, table)
    if table.hidden:
        least = result.reading.min_cell
        yield Finding(
            f"Not shown: groups whose figures say less than those of {least} people would."
        )


def _shown(result: AuditFigures, row: GroupMetrics) -> list[Band]:
    least = max(result.reading.min_cell, _FEWEST_IN_A_POINT)
    return [band for band in row.curve if band.count >= least]


def calibration_chart(
    result: AuditFigures, table: MetricTable | None, suffix: str = ""
) -> Curves | None:
    """The curves of a table's largest groups, or of everyone. Classes have the top label's."""
    reading, table = result.reading, table or MetricTable((), (result.overall,), {})
    lines = {
        ", ".join(row.group) or "everyone": [
            Point(band.predicted, band.observed.value, band.observed.low, band.observed.high)
            for band in _shown(result, row)
        ]
        for row in table.largest(_MOST_CURVES)
    }
    series = {name: line for name, line in lines.items() if line}
    if not series or reading.score is None:
        return None
    title = table.heading + suffix
    if reading.label_type == "amount":
        up = f"mean {reading.outcome}"
        return Curves(title, series, reading.score, up, reading.on_scale, shares=False)
    if reading.classes:
        return Curves(title, series, "the top label's probability", "top label right", True)
    axis = "1 - " * (reading.score in reading.reversed and reading.is_probability) + reading.score
    return Curves(title, series, axis, "had the outcome", reading.is_probability)


def _calibration_charts(result: AuditFigures, tables: Sequence[MetricTable]) -> Section | None:
    charts = [chart for table in tables if (chart := calibration_chart(result, table))]
    what = {
        "binary": "How often the outcome followed each level of the score",
        "amount": "The mean outcome in each band of the score",
        "classes": "How often the top label was right at each level of its probability",
    }[result.reading.label_type]
    note = Finding(
        f"{what}, for the largest groups, with 95% intervals. Where the lines lie together, a "
        "score means the same for each group."
        + " On the diagonal, it means what it says."
        * result.reading.on_scale
    )
    return Section("Calibration", [note, *charts]) if charts else None


def _error_charts(result: AuditFigures, tables: Sequence[MetricTable]) -> Section | None:
    reading, overall = result.reading, result.overall.metrics
    text = "The intervals are 95%, and the line is the figure for everyone."
    if reading.label_type == "amount":
        names = ["excess", *["coverage"] * bool(reading.interval)]
    elif reading.classes:
        names = ["accuracy", "overconfidence"]
    else:
        names = [each for each in ERRORS if each in overall]
        text = (
            "A false positive is flagged and does not have the outcome. A false negative has it "
            "and is not flagged. The intervals are 95%, and the line is the rate for everyone."
        )
    charts = []
    for table, (name, title) in product(tables, titles(*names).items()):
        rates = [(", ".join(row.group), row.metrics[name]) for row in table.largest(20)]
        line = overall[name].value
        if name == "coverage":
            # On an axis from 0, coverages would all lie in one corner.
            rates = [(group, rate.taken_from(1)) for group, rate in rates]
            title, line = "share of outcomes outside their interval", 1 - line
        intervals = [
            Interval(group, rate.value, rate.low, rate.high)
            for group, rate in rates
            if rate.defined
        ]
        if intervals:
            title = f"{title.capitalize()}, by {' and '.join(table.columns)}"
            amount = number_format(result, name)
            charts.append(Intervals(title, intervals, line, amount))
    return Section("Errors", [Finding(text), *charts]) if charts else None


def _definitions(result: AuditFigures) -> Section | None:
    if result.published.multiaccuracy is None or result.published.multicalibration is None:
        return None
    reading = result.reading

    def row(name: str, cell: WorstCell) -> list[str]:
        if cell.count < reading.min_cell:
            return [name, points(cell.alpha), "a cell too small to show", "", ""]
        scores = "" if cell.scores is None else ", scores of {:g} to {:g}".format(*cell.scores)
        where = (describe(cell.columns, cell.group) or "everyone") + scores
        alpha, count, bias = (
            marked(each, cell.approximate)
            for each in (points(cell.alpha), f"{cell.count:,}", spelt(result, "bias", cell.bias))
        )
        return [name, alpha, where, count, bias]

    rows = [
        row("multiaccuracy", result.published.multiaccuracy),
        row("multicalibration", result.published.multicalibration),
    ]
    note = Finding(
        "The least alpha for which the score meets each definition of Hébert-Johnson et al. "
        f"(2018), over the named groups with at least {100 * reading.gamma:g}% of the people and "
        "bins of "
        f"width {reading.bin_width:g}. Each is the worst of many cells, so chance alone keeps it "
        "above zero."
    )
    header = ["error", "alpha", "set by", "people", "score less outcome"]
    return Section("Multiaccuracy and multicalibration", [note, Table(header, rows, (1, 3, 4))])


def _method(result: AuditFigures) -> Section:
    reading = result.reading
    intervals = (
        "All are 95%: Wilson's for rates, and from DeLong's variance for AUC. Those of a gap hold "
        "for all its groups at once."
    )
    measures = (
        "KS is the widest gap between the scores of those with the outcome and those without."
    )
    if reading.label_type == "amount":
        intervals = (
            "All are 95%. A group may lack its share of very large outcomes, so each end allows "
            "for one more person as extreme as a group of its size can expect."
        )
        measures = (
            "MAE is the mean absolute error, and RMSE the root of the mean squared one, which a "
            "few large outcomes can set. R squared is against the group's own mean. Everyone's "
            "outcome at a score is read from one curve that only rises or only falls."
        )
    elif reading.classes:
        intervals = "All are 95%: Wilson's for rates, and from DeLong's variance for AUC."
        measures = (
            "The top label is the likeliest class. The Brier score sums over the classes. A "
            "class's recall is the share of its people who have it as their top label, and its "
            "precision the share of that top label that is right."
        )
    elif reading.is_probability:
        measures += (
            " The drift, or binless statistic, is the range of the running sum of outcome less "
            "score, by rising score, in standard deviations. Its p-value is for one group, taken "
            "alone."
        )
    intervals += " A missing value is a group of its own."
    if reading.weight:
        intervals += (
            f" Rows are weighted by {reading.weight}, and variances use the squared weights."
        )
    if reading.design_effect > 1:
        times = f"{reading.design_effect:.2f} times as large"
        intervals += f" One person's rows are alike, so variances are {times}."
    limit = (
        "The outcome is taken as recorded. If it is recorded unequally for some groups, every "
        "figure here shares that bias."
    )
    limit += (
        " If it stands in for something else, as cost does for illness, audit against that too."
    ) * (reading.label_type == "amount")
    parts = [
        Finding(intervals, lead="Intervals."),
        *[Finding(measures, lead="Measures.")] * (reading.score is not None),
        *subgroup_pages.method(result),
        Finding(limit, lead="A limit."),
    ]
    return Section("Method", parts)
