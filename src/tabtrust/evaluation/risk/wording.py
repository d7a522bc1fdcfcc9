"""An assessment in sentences, charts and tables."""

from tabtrust.data.binning import describe
from tabtrust.evaluation.risk.attacks import FALSE_POSITIVES
from tabtrust.evaluation.risk.figures import RiskFigures
from tabtrust.evaluation.risk.neighbours import GUESS_TOLERANCE
from tabtrust.evaluation.risk.subjects import FALSE_ALARMS, Risk
from tabtrust.evaluation.scope import HOLDOUT, REAL
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Section, Table
from tabtrust.report.words import counted, listed, people, percent

_MOST_COLUMNS = 30
"""In the table of risk by column. Set by hand."""
_SUSPECT_MULTIPLE = 3
"""Copies that prove nothing get a warning if members have so many times more. Set by hand."""
ATTACK_NAMES = {
    "copies": "exact copies",
    "histories": "copied histories",
    "rows": "copied rows",
    "keys": "copied keys",
    "singling_out": "singling out",
    "linkability": "linkability",
    "inference": "inference",
    "membership": "membership",
}
_ACTIONS = {
    "copies": "find the exact row of",
    "histories": "find the whole history of",
    "rows": "find the rows of",
    "keys": "find the key of",
    "singling_out": "single out",
    "linkability": "link two records of",
    "inference": "guess {} for",
    "membership": "recognise",
}
_QUESTIONS = {
    "singling_out": "Does a description of one released row fit exactly one real person?",
    "linkability": "Can two separate records about a person be joined through the release?",
    "inference": "Can something unknown about a person be read off the release?",
    "membership": "Can one tell that a person was in the real table?",
}


def findings(result: RiskFigures) -> list[Finding]:
    """The verdict, then whatever weakens it."""
    problems = [check.text for check in result.failed_checks]
    if result.copying_proven[1] and all(check.kind != "overlap" for check in result.failed_checks):
        problems.append(
            "The release holds rows of the holdout, which it should never have seen, so the risks "
            "below are too low. Make the release from the first part of the split alone."
        )
    if unchecked := result.scope.unchecked:
        problems.append(f"In the release, but ignored and so not checked: {listed(unchecked, 12)}.")
    warnings = [Finding(text, warning=True) for text in problems]
    if result.verdict == "leak":
        return [_leak(result), *_places(result), *warnings, Finding(_power(result))]
    if result.verdict == "inconclusive":
        return [_inconclusive(result), *warnings, *_coincidences(result)]
    text = (
        "No attack did better, beyond chance, on the people behind the release than on people it "
        f"never saw. {_power(result)} This is evidence about these attacks, and no proof that "
        "every attack fails."
    )
    return [Finding(text, lead="Verdict: no leak found."), *warnings, *_coincidences(result)]


def attack_table(result: RiskFigures) -> Table:
    """Each attack's success on both sides."""
    rows = [
        [
            ATTACK_NAMES[name],
            percent(risk.member_rate),
            percent(risk.holdout_rate),
            *_risk_cells(risk, result),
        ]
        for name, risk in result.by_attack.items()
    ]
    header = ["attack", "works on members", "on holdout", "risk", "interval"]
    return Table(header, rows, numeric=(1, 2, 3, 4))


def sections(result: RiskFigures) -> list[Section]:
    """The chart, the figures and the method."""
    figures = Section("Risk in figures", [attack_table(result)])
    return [_chart_section(result), figures, *_table_sections(result), _method_section(result)]


def _chart_section(result: RiskFigures) -> Section:
    """The risks with their intervals."""
    intervals = [
        Interval(ATTACK_NAMES[name], risk.value, risk.low, risk.high, risk.found)
        for name, risk in result.by_attack.items()
    ]
    explanation = Finding(
        "Members are the people whom the release was made from. The holdout are people like them "
        "whom it never saw, so an attack that works on the holdout only uses what is true of "
        "everyone. Risk is the share of the remaining people who fall to the attack because they "
        "are members: 0% for a release that ignores them, 100% for a copy. An interval that "
        "stays clear of zero, marked with a square, is a leak."
    )
    chart = Intervals("Risk from each attack, with its interval", intervals)
    return Section("Risk", [explanation, chart])


def _table_sections(result: RiskFigures) -> list[Section]:
    """The risk in each column, and in each group."""
    rows = [
        [
            each.column,
            percent(each.inference.member_rate),
            percent(each.inference.holdout_rate),
            *_risk_cells(each.inference, result),
            _marked(each.singling_out, result),
        ]
        for each in result.columns[:_MOST_COLUMNS]
    ]
    header = ["column", "guessed for members", "for holdout", "risk", "interval", "singles out"]
    note = (
        "How often each column is guessed from the others, most exposed first, and the risk of "
        "being singled out by its value alone. "
        + ("" if any(each.found for each in result.columns) else "None stands out from chance. ")
        + (f"These are the first {len(rows)} columns." if len(rows) < len(result.columns) else "")
    )
    sections = [Section("Risk by column", [Finding(note), Table(header, rows, (1, 2, 3, 4, 5))])]
    if result.groups:
        rows = [
            [
                describe(each.columns, each.group),
                f"{each.risk.members:,}",
                f"{each.risk.holdout:,}",
                ATTACK_NAMES[each.attack],
                *_risk_cells(each.risk, result),
            ]
            for each in result.groups
        ]
        note = (
            "Each group is compared with holdout people of the same group, by the attack that "
            f"gives the clearest answer. Groups with fewer than {result.scope.smallest_cell} "
            "people on either side are not listed. The counts are of the two thirds on whom "
            "attacks are measured."
        )
        header = ["group", "members", "holdout", "attack", "risk", "interval"]
        sections.append(
            Section("Risk by group", [Finding(note), Table(header, rows, (1, 2, 4, 5))])
        )
    return sections


def _method_section(result: RiskFigures) -> Section:
    """Enough for a reader to judge the verdict."""
    lengths = tuple(result.scope.inputs[table].rows for table in (REAL, HOLDOUT))
    real, holdout = (counted(rows, "row") for rows in result.rows_attacked)
    attacked = (
        f"Every row was attacked: {real} of members and {holdout} of the holdout."
        if result.rows_attacked == lengths
        else f"A random sample was attacked: {real} of members and {holdout} of the holdout. "
        "Exact copies were sought among all rows."
    )
    by_person = Finding(
        "Each person became one row: their own columns and, for each other table, the number of "
        "their rows, with the first, mean and last values of its most varied columns. Whole "
        "histories, single rows and keys were also sought in the release.",
        lead="By person.",
    )
    return Section(
        "How risk was measured",
        [
            *[by_person] * result.scope.counts_people,
            *(
                Finding(
                    f"{_QUESTIONS[name]} In the strongest attack found, one {each.method}.",
                    lead=f"{ATTACK_NAMES[name].capitalize()}.",
                )
                for name, each in result.risks.items()
            ),
            Finding(
                f"{attacked} Many attacks of each kind were tried on a third of the people, and "
                "the strongest was measured on the others. No attack knows who is a member. A "
                f"number counts as guessed within {GUESS_TOLERANCE:.0%} of its column's scale, and "
                f"the membership attack is set to accuse {FALSE_POSITIVES:.0%} of outsiders."
            ),
            Finding(
                "Risk = (rate on members - rate on holdout) / (1 - rate on holdout), as in Giomi "
                f"et al. (2023). Intervals are {1 - 2 * FALSE_ALARMS:.1%} score intervals, and "
                "wider for columns and groups, so that a release which gives nothing away is "
                "called a leak about once in a hundred times, or less."
            ),
            Finding(
                "The first three risks are those that the Article 29 Working Party's Opinion "
                "05/2014 names. No law sets a limit for them, and this page draws no legal "
                "conclusion. It compares members with outsiders, so it does not count what the "
                "release reveals about a whole population."
            ),
        ],
    )


def _risk_cells(risk: Risk, result: RiskFigures) -> list[str]:
    return [_marked(risk, result), f"{percent(risk.low)} to {percent(risk.high)}"]


def _marked(risk: Risk, result: RiskFigures) -> str:
    return percent(risk.value) + (" (leak?)" if result.is_confounded else " (leak)") * risk.found


def _leak(result: RiskFigures) -> Finding:
    risks, copies = result.by_attack, result.copies
    name = max(risks, key=lambda name: risks[name].low)
    if any(result.copying_proven) and (result.is_confounded or not risks[name].found):
        copies = max(
            [copies, *result.copied_parts.values()],
            key=lambda each: max(each.member_rate, each.holdout_rate),
        )
        whose = (
            f"{percent(copies.member_rate)} of the real table"
            if result.copying_proven[0]
            else f"{percent(copies.holdout_rate)} of the holdout"
        )
        text = f"The release holds the exact rows of {whose}, which coincidence cannot explain."
    elif risks[name].found:
        action = _ACTIONS[name].format(*result.risks["inference"].columns[0])
        others = [ATTACK_NAMES[each] for each, risk in risks.items() if risk.found and each != name]
        text = (
            f"An attacker can {action} {percent(risks[name].member_rate)} of the people behind the "
            f"release, against {percent(risks[name].holdout_rate)} of people it never saw."
            + (f" The leak also shows in {listed(others)}." if others else "")
        )
    else:
        text = "The attacks fail on the table as a whole, but succeed on part of it."
    return Finding(f"{text} Do not share it as it is.", warning=True, lead="Verdict: leak.")


def _inconclusive(result: RiskFigures) -> Finding:
    if result.beats_chance:
        text = (
            "Attacks succeed, but the holdout may be to blame. Do not share the release until a "
            "sound one clears it."
        )
    elif any(check.blocking for check in result.failed_checks):
        text = "The attacks cannot be trusted on these tables, as explained below."
    else:
        text = (
            "No attack succeeded, but that says little. A larger holdout helps, unless the table "
            "has so few distinct rows that copies look like coincidences."
        )
    return Finding(f"{text} {_power(result)}", warning=True, lead="Verdict: inconclusive.")


def _coincidences(result: RiskFigures) -> list[Finding]:
    """Copies too few to prove anything are still somebody's rows."""
    copies = result.copies
    text = (
        f"The release holds the exact rows of {percent(copies.member_rate)} of the real table, and "
        f"of {percent(copies.holdout_rate)} of the holdout."
    )
    if copies.found or not copies.member_rate:
        return []
    if copies.member_rate > _SUSPECT_MULTIPLE * copies.holdout_rate:
        return [
            Finding(
                f"{text} That could be chance, but look at those rows: --exposed lists them.", True
            )
        ]
    return [Finding(f"{text} That is what coincidence gives.")]


def _places(result: RiskFigures) -> list[Finding]:
    columns = [each.column for each in result.columns if each.found]
    exposed = sorted((each for each in result.groups if each.risk.found), key=lambda g: -g.risk.low)
    groups = [f"{describe(g.columns, g.group)} ({percent(g.risk.value)})" for g in exposed[:3]]
    return [
        Finding(f"Most exposed {what}: {names}.")
        for what, names in (("columns", listed(columns)), ("groups", "; ".join(groups)))
        if names
    ]


def _power(result: RiskFigures) -> str:
    if result.smallest_leak is None:
        return "Even a planted copy of every row would have gone unnoticed."
    copied = round(result.smallest_leak * result.copies.members)
    sound = (
        "With sound tables, the" if any(each.blocking for each in result.failed_checks) else "The"
    )
    return (
        f"{sound} smallest leak that this test could have seen is an exact copy of "
        f"{100 * result.smallest_leak:g}% of the real table ({people(copied)}). Altered or partial "
        "copies are harder to see."
    )
