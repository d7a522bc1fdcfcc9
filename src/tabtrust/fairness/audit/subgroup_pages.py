"""What the search found: in sentences, as a chart and as a table, and how it was made."""

from collections.abc import Iterator

from tabtrust.aggregates.suppression import marked
from tabtrust.fairness.audit.figures import AuditFigures
from tabtrust.fairness.audit.metric_tables import number_format, spelt
from tabtrust.fairness.audit.scan import MOST_IN_TRIPLES
from tabtrust.fairness.audit.search import TOP_LABEL, Subgroup
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Section, Table
from tabtrust.report.words import chance, counted, listed, p_value, people, percent, points

_TELLING_RATIO = 8.0
"""An amount so many times its score, or next to nothing, is likelier a part of the outcome."""
_NOTABLE_LUCK = 0.1
"""An amount's gap is said to be helped by luck if that accounts for this share of it."""


def findings(result: AuditFigures) -> Iterator[Finding]:
    """The verdict, and each subgroup."""
    if (search := result.published.search) is None:
        return
    scope = (
        f"{counted(search.rules, 'rule')} on up to three of "
        f"{counted(len(search.columns), 'column')}"
    )
    scope += ", for each class and the top label" * bool(result.reading.classes)
    wrong = "is wrong" if result.reading.on_scale else "means something else"
    if not search.subgroups:
        lead = f"The search found no subgroup where the score {wrong}."
        text = f"None of {scope} is off by more than chance allows ({chance(search.p_value)})."
        if result.subgroups:
            lead, text = f"The score {wrong} in a subgroup.", "It has too few people to be shown."
        yield Finding(text, bool(result.subgroups), lead)
        return
    more = " There are more; these are the strongest." * search.cut_short
    lead = f"The score {wrong} in {counted(len(search.subgroups), 'subgroup')}."
    yield Finding(
        f"That holds after allowing for all {scope} ({chance(search.p_value)}).{more}", True, lead
    )
    yield from (_sentence(result, each) for each in search.subgroups)
    sure = [each for each in search.subgroups if _gives_away(result, each)]
    if telling := [name for each in sure for name in each.columns]:
        yield Finding(
            f"{listed([*dict.fromkeys(telling)])} all but gives the outcome away. If it is only "
            "known afterwards, leave it out with --ignore.",
            warning=True,
        )


def chart(result: AuditFigures) -> Section | None:
    """Each subgroup's gap."""
    intervals = [
        Interval(f"{number}. {_name(each)}", each.gap.value, each.gap.low, each.gap.high, True)
        for number, each in enumerate(_subgroups(result), 1)
    ]
    more = "higher" if result.reading.label_type == "amount" else "more common"
    text = f"Observed less predicted. Right of the line, the outcome is {more} than the score says."
    if not result.reading.on_scale:
        text = f"Right of the line, the outcome is {more} than for everyone with the same scores."
    note = Finding(
        f"{text} The gaps and their 95% intervals allow for having been picked as the worst."
    )
    drawn = Intervals("The gap in each subgroup", intervals, format=number_format(result, "bias"))
    return Section("Where the score is wrong", [note, drawn]) if intervals else None


def table(result: AuditFigures) -> Section | None:
    """Each subgroup's figures."""
    rows = []
    for number, each in enumerate(_subgroups(result), 1):
        figures = f"{each.count:,}", *_means(result, each), spelt(result, "bias", each.gap)
        cells = (marked(figure, each.approximate) for figure in figures)
        rows.append([f"{number}. {_name(each)}", *cells, p_value(each.p_value)])
    header = ["subgroup", "people", _expected(result), "observed", "gap, allowing for luck", "p"]
    return Section("Subgroups", [Table(header, rows, range(1, 6))]) if rows else None


def method(result: AuditFigures) -> Iterator[Finding]:
    """What was tried."""
    if (search := result.search) is None:
        return
    reading = result.reading
    most = f"{MOST_IN_TRIPLES} " * (not reading.classes)
    partial = f" Triples were sought among the {most}most suspect columns." * (
        not search.exhaustive
    )
    text = (
        f"Every rule on up to three of these columns was tried, if at least {reading.min_cell} "
        f"people meet it: {listed(search.columns, 60)}.{partial} Each rule has a fixed share "
        "of a 5% chance of any false finding, with more for simpler ones. A rule gains a column "
        "only if that helps significantly, and is listed only if the earlier ones do not "
        "explain it. People are taken to be independent, and new to the model."
    )
    text += (
        " Outcomes are compared with one curve, fitted to everyone, that only rises or only falls "
        "with the score."
    ) * (not reading.on_scale)
    text += (
        " A few very large outcomes are no evidence by themselves, and nor is the lack of them in "
        "a subgroup that could have missed them by luck."
    ) * (reading.label_type == "amount")
    yield Finding(text, lead="The search.")


def _subgroups(result: AuditFigures) -> tuple[Subgroup, ...]:
    return () if result.published.search is None else result.published.search.subgroups


def _gives_away(result: AuditFigures, found: Subgroup) -> bool:
    if found.count < 100:
        return False
    if result.reading.label_type != "amount":
        return abs(found.gap.value) > 0.1 and not 0.005 < found.observed < 0.995
    if not result.overall.metrics["actual_to_expected"].defined or found.predicted <= 0:
        return False
    return not 1 / _TELLING_RATIO**2 < found.observed / found.predicted < _TELLING_RATIO


def _name(found: Subgroup) -> str:
    if found.target is None:
        return found.rule
    what = "Top label right" if found.target == TOP_LABEL else f"Class {found.target}"
    return f"{what}, {'where' if found.columns else 'for'} {found.rule}"


def _expected(result: AuditFigures) -> str:
    return "predicted" if result.reading.on_scale else "usual at those scores"


def _means(result: AuditFigures, found: Subgroup) -> list[str]:
    amount = number_format(result, "bias")
    return [
        f"{each:{amount}}" if amount else percent(each)
        for each in (found.predicted, found.observed)
    ]


def _sentence(result: AuditFigures, found: Subgroup) -> Finding:
    figures = *_means(result, found), people(found.count)
    text = "{} {}, observed {}, {}.".format(
        _expected(result), *(marked(each, found.approximate) for each in figures)
    )
    gap, luck = found.gap.value, abs(found.observed - found.predicted - found.gap.value)
    is_amount = result.reading.label_type == "amount"
    if not found.approximate and luck >= (_NOTABLE_LUCK * abs(gap) if is_amount else 0.005):
        likelier = "probably smaller" if is_amount else f"more likely {points(gap)}"
        text += f" Luck helps the worst of many, so the true gap is {likelier}."
    return Finding(text, lead=f"{_name(found)}:")
