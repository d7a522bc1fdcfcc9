"""An audit as charts and tables, and how it was made."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product

from tabtrust.aggregates.proportions import Estimate
from tabtrust.aggregates.suppression import marked
from tabtrust.data.binning import describe
from tabtrust.fairness.audit.contrasts import ERRORS
from tabtrust.fairness.audit.figures import AuditFigures
from tabtrust.fairness.audit.metrics import RATES, GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable, WorstCell
from tabtrust.fairness.audit.scan import MOST_IN_TRIPLES
from tabtrust.fairness.audit.search import Subgroup
from tabtrust.report.charts import Curves, Interval, Intervals, Point
from tabtrust.report.content import Finding, Part, Section, Table
from tabtrust.report.words import listed, p_value, percent, points

_MOST_ROWS = 100
"""The most rows of a table on a page."""
_MOST_CURVES = 4
"""The most groups in one calibration chart."""
_FEWEST_IN_A_POINT = 20
"""With fewer people, a point's interval spans over 40 points."""
_SCORES = {"auc": "AUC", "ks": "KS", "log_loss": "log loss"}
_CALIBRATION = {"bias": "score less outcome"}
_GAPS = {
    "demographic_parity": "share flagged (demographic parity)",
    "equal_opportunity": "false negative rate (equal opportunity)",
    "false_positive_parity": "false positive rate",
    "equalised_odds": "the larger of those two (equalised odds)",
    "predictive_parity": "right when flagged (predictive parity)",
    "error_parity": "error rate",
}
_ADVICE = "--json has every group exactly."
_PLAIN_NUMBERS = "auc", "ks", "log_loss"


def sections(result: AuditFigures) -> list[Section]:
    """Charts, then tables, then the method."""
    singles = [table for table in result.published.tables if len(table.columns) == 1]
    everyone = MetricTable((), (result.overall,), {})
    found = [
        _subgroup_chart(result),
        _calibration_charts(result, singles or [everyone]),
        _error_charts(result, singles),
        _subgroup_table(result),
        *(
            Section(table.heading, list(_parts(result, table)))
            for table in (everyone, *result.published.tables)
        ),
        _definitions(result),
        _method(result),
    ]
    return [section for section in found if section is not None]


def digest(result: AuditFigures) -> list[Finding | Table]:
    """One short table for each named column."""
    metrics = _titles(0) | {"positive_predictive_value": "PPV", "auc": "AUC"}
    del metrics["error_rate"]
    parts: list[Finding | Table] = []
    for table in result.published.tables:
        if len(table.columns) == 1:
            parts.append(_table(result, table, metrics, 20, exact=False))
            parts += table.notes(20, result.reading.min_cell, _ADVICE)
    return parts


def _titles(table: int) -> dict[str, str]:
    return {name: each.title for name, each in RATES.items() if each.table == table}


def _subgroups(result: AuditFigures) -> tuple[Subgroup, ...]:
    return () if result.published.search is None else result.published.search.subgroups


def _parts(result: AuditFigures, table: MetricTable) -> Iterator[Part]:
    own = {name: name for name in result.reading.own_metrics}
    for metrics in (_titles(0), _titles(1), _SCORES, _CALIBRATION, own):
        if metrics.keys() & result.overall.metrics.keys():
            yield _table(result, table, metrics, _MOST_ROWS, exact=True)
    yield from table.notes(_MOST_ROWS, result.reading.min_cell, _ADVICE)
    if table.gaps:
        rows = [[words, _estimate(table.gaps[name], name)] for name, words in _GAPS.items()]
        side = "flagged" if result.reading.favourable == "high" else "not flagged"
        ratio = f"impact ratio (lowest share over the reference's), if it is good to be {side}"
        rows.append([ratio, _estimate(table.gaps["impact_ratio"], "auc")])
        yield Table(["gap between the groups", "highest less lowest"], rows, numeric=(1,))


def _table(
    result: AuditFigures, table: MetricTable, metrics: Mapping[str, str], most: int, exact: bool
) -> Table:
    def cell(name: str, row: GroupMetrics) -> str:
        if row.approximate and not row.metrics[name].defined:
            return "hidden"
        kind = "auc" if name in result.reading.own_metrics else name
        return marked(_estimate(row.metrics[name], kind, exact), row.approximate)

    def drift(row: GroupMetrics) -> str:
        text = row.binless and f"{row.binless.statistic:.1f} ({p_value(row.binless.p_value)})"
        return marked(text or "", row.approximate)

    figures: dict[str, Callable[[GroupMetrics], str]] = {
        "people": lambda row: marked(f"{row.count:,}", row.approximate),
        **{
            title: partial(cell, name)
            for name, title in metrics.items()
            if name in result.overall.metrics
        },
    }
    if "bias" in metrics:
        figures["drift in standard deviations (p)"] = drift
    return table.drawn(figures, most)


def _estimate(estimate: Estimate, metric: str, with_interval: bool = True) -> str:
    if not estimate.defined:
        return "undefined"
    plain = metric in _PLAIN_NUMBERS
    value = f"{estimate.value:z.3f}" if plain else f"{estimate.value:z.1%}"
    if not with_interval or estimate.low != estimate.low:
        return value
    digits = 2 if plain else 0 if estimate.high - estimate.low > 0.03 else 1
    low, high = (
        f"{end * (1 if plain else 100):z.{digits}f}" for end in (estimate.low, estimate.high)
    )
    return f"{value} ({low} to {high})"


def _subgroup_chart(result: AuditFigures) -> Section | None:
    intervals = [
        Interval(f"{number}. {each.rule}", each.gap.value, each.gap.low, each.gap.high, True)
        for number, each in enumerate(_subgroups(result), 1)
    ]
    note = Finding(
        "Observed less predicted. Right of the line, the outcome is more common than the score "
        "says. The gaps and their 95% intervals allow for having been picked as the worst."
    )
    chart = Intervals("The gap in each subgroup", intervals)
    return Section("Where the score is wrong", [note, chart]) if intervals else None


def _subgroup_table(result: AuditFigures) -> Section | None:
    rows = []
    for number, each in enumerate(_subgroups(result), 1):
        rates = map(percent, (each.predicted, each.observed))
        figures = f"{each.count:,}", *rates, _estimate(each.gap, "bias")
        cells = (marked(figure, each.approximate) for figure in figures)
        rows.append([f"{number}. {each.rule}", *cells, p_value(each.p_value)])
    header = ["subgroup", "people", "predicted", "observed", "gap, allowing for luck", "p"]
    return Section("Subgroups", [Table(header, rows, range(1, 6))]) if rows else None


def calibration_chart(
    result: AuditFigures, table: MetricTable | None, suffix: str = ""
) -> Curves | None:
    """The curves of a table's largest groups, or of everyone."""
    reading, table = result.reading, table or MetricTable((), (result.overall,), {})
    lines = {
        ", ".join(row.group) or "everyone": [
            Point(band.predicted, band.observed.value, band.observed.low, band.observed.high)
            for band in row.curve
            if band.count >= max(reading.min_cell, _FEWEST_IN_A_POINT)
        ]
        for row in table.largest(_MOST_CURVES)
    }
    series = {name: line for name, line in lines.items() if line}
    if not series or reading.score is None:
        return None
    turned = "1 - " if reading.is_probability else "-"
    axis = turned * (reading.score in reading.reversed) + reading.score
    return Curves(table.heading + suffix, series, axis, "had the outcome", reading.is_probability)


def _calibration_charts(result: AuditFigures, tables: Sequence[MetricTable]) -> Section | None:
    reading = result.reading
    charts = [chart for table in tables if (chart := calibration_chart(result, table))]
    note = Finding(
        "How often the outcome followed each level of the score, for the largest groups, with 95% "
        "intervals. Where the lines lie together, a score means the same for each group."
        + " On the diagonal, it means what it says."
        * reading.is_probability
    )
    return Section("Calibration", [note, *charts]) if charts else None


def _error_charts(result: AuditFigures, tables: Sequence[MetricTable]) -> Section | None:
    charts, overall = [], result.overall.metrics
    for table, name in product(tables, [each for each in ERRORS if each in overall]):
        rates = ((row.group[0], row.metrics[name]) for row in table.largest(20))
        intervals = [
            Interval(group, rate.value, rate.low, rate.high)
            for group, rate in rates
            if rate.defined
        ]
        if intervals:
            title = f"{RATES[name].title.capitalize()}, by {table.columns[0]}"
            charts.append(Intervals(title, intervals, overall[name].value))
    note = Finding(
        "A false positive is flagged and does not have the outcome. A false negative has it and is "
        "not flagged. The intervals are 95%, and the line is the rate for everyone."
    )
    return Section("Errors", [note, *charts]) if charts else None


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
            for each in (points(cell.alpha), f"{cell.count:,}", _estimate(cell.bias, "bias"))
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
    parts = [
        Finding(
            "All are 95%: Wilson's for rates, and from DeLong's variance for AUC. Those of a "
            "gap hold for all its groups at once. A missing value is a group of its own."
            + f" Rows are weighted by {reading.weight}, and variances use the squared weights."
            * bool(reading.weight),
            lead="Intervals.",
        )
    ]
    if reading.score is not None:
        text = (
            "KS is the widest gap between the scores of those with the outcome and those without."
        )
        if reading.is_probability:
            text += (
                " The drift, or binless statistic, is the range of the running sum of outcome "
                "less score, by rising score, in standard deviations. Its p-value is for one "
                "group, taken alone."
            )
        parts.append(Finding(text, lead="Measures."))
    if (search := result.search) is not None:
        partial = f" Triples were sought among the {MOST_IN_TRIPLES} most suspect columns." * (
            not search.exhaustive
        )
        text = (
            f"Every rule on up to three of these columns was tried, if at least {reading.min_cell} "
            f"people meet it: {listed(search.columns, 60)}.{partial} Each rule has a fixed share "
            "of a 5% chance of any false finding, with more for simpler ones. A rule gains a "
            "column "
            "only if that helps significantly, and is listed only if the earlier ones do not "
            "explain it. People are taken to be independent, and new to the model."
        )
        parts.append(Finding(text, lead="The search."))
    text = (
        "The outcome is taken as recorded. If it is recorded unequally for some groups, every "
        "figure here shares that bias."
    )
    return Section("Method", [*parts, Finding(text, lead="A limit.")])
