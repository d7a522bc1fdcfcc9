"""The verdict, the problems, the side-by-side figures and the laws in sentences and tables."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from tabtrust.evaluation.diagnostics.diagnosis import Diagnosis
from tabtrust.evaluation.diagnostics.laws import Laws
from tabtrust.evaluation.diagnostics.problems import Problem, ProblemKind
from tabtrust.evaluation.diagnostics.summaries import Figures, Summary
from tabtrust.evaluation.diagnostics.whole_table import FEWEST_ROWS, is_chosen_length
from tabtrust.evaluation.scope import RELEASED, Scope
from tabtrust.parsing.notation import spelt
from tabtrust.report import words
from tabtrust.report.content import Finding, Section, Table
from tabtrust.report.words import counted, listed, percent

_MOST_TOLD, _MOST_BRIEF_COLUMNS, _MOST_LAWS = 4, 12, 40
"""Problems of one kind in the summary, columns in a terminal, and laws on a page. Set by hand."""
_LEADS = {
    ProblemKind.TOO_FEW_ROWS: "Too few rows",
    ProblemKind.CONCLUSION: "Changed conclusions",
    ProblemKind.ORPHANS: "Keys that lead nowhere",
    ProblemKind.DUPLICATE_KEYS: "Duplicate keys",
    ProblemKind.CHILDREN: "Wrong numbers of rows per parent",
    ProblemKind.CHANGING: "Constants that change",
    ProblemKind.BACKWARDS: "Time running backwards",
    ProblemKind.STEP_LAW: "Impossible steps",
    ProblemKind.RUNNING_TOTAL: "Broken running totals",
    ProblemKind.TRANSITION: "Lost or invented transitions",
    ProblemKind.LINKS: "Wrong relations across tables",
    ProblemKind.SIBLINGS: "Wrong relations within histories",
    ProblemKind.STEPS: "Wrong steps in time",
    ProblemKind.GAPS: "Wrong gaps in time",
    ProblemKind.PUBLIC: "Changed public tables",
    ProblemKind.WILD: "Wild numbers",
    ProblemKind.MEAN: "Means that are off",
    ProblemKind.LAW: "Broken laws",
    ProblemKind.EMPTY: "Empty columns",
    ProblemKind.CONSTANT: "Constant columns",
    ProblemKind.LOST_VALUE: "Lost values",
    ProblemKind.LOST_TAIL: "Lost tails",
    ProblemKind.LOST_GROUP: "Lost groups",
    ProblemKind.LOST_EFFECT: "Lost effects",
    ProblemKind.OTHER: "Values that became (other)",
    ProblemKind.INVENTED: "Invented values",
    ProblemKind.OFF_GRID: "Values off their column's grid",
    ProblemKind.OUT_OF_RANGE: "Values out of range",
    ProblemKind.SHARE: "Shares that are off",
    ProblemKind.SPREAD: "Spreads that are off",
    ProblemKind.DISTRIBUTION: "Distributions that are off",
    ProblemKind.ROW_COUNT: "A wrong number of rows",
    ProblemKind.TOTAL_WEIGHT: "A wrong total weight",
    ProblemKind.RELATIONS: "Lost relations",
    ProblemKind.PREDICTION: "A poor model",
    ProblemKind.GROUP_RATE: "Wrong conclusions about groups",
}
_IN_BOTH = "{real} of the real rows, but {synthetic} of the synthetic ones."
_BOTH_SHARES = "{column} is {detail} in " + _IN_BOTH
_SENTENCES = {
    ProblemKind.TOO_FEW_ROWS: "With so few rows, chance alone makes its figures far off.",
    ProblemKind.WILD: "{column} has values {detail}, far outside the real range.",
    ProblemKind.LAW: 'The law "{detail}" is broken in {rows}.',
    ProblemKind.EMPTY: "{column} came out empty, and {real} of real rows have a value.",
    ProblemKind.CONSTANT: "{column} has a single value, and {real} of real rows have another.",
    ProblemKind.LOST_VALUE: _BOTH_SHARES,
    ProblemKind.LOST_TAIL: _BOTH_SHARES,
    ProblemKind.LOST_GROUP: "{detail} in " + _IN_BOTH,
    ProblemKind.SHARE: _BOTH_SHARES,
    ProblemKind.OTHER: "{column} is (other) in {synthetic} of rows.",
    ProblemKind.INVENTED: "In {rows}, {column} has a value that no real row has.",
    ProblemKind.OFF_GRID: "In {rows}, {column} is {detail}.",
    ProblemKind.OUT_OF_RANGE: "In {rows}, {column} is {detail}.",
    ProblemKind.SPREAD: "Extremes aside, {column} has {factor} times its real spread.",
    ProblemKind.DISTRIBUTION: "{column} would have to change in {rows} to match.",
    ProblemKind.ROW_COUNT: "It has {factor} times the real number, as will its counts.",
    ProblemKind.TOTAL_WEIGHT: "It is {factor} times the real one, as its totals will be.",
    ProblemKind.RELATIONS: "Counts of pairs are little better than with shuffled columns.",
    ProblemKind.PREDICTION: "Its model predicts {column} little better than a guess.",
    ProblemKind.GROUP_RATE: "The rate for {detail} is {synthetic}, and the real one is {real}.",
}
"""The `detail` of any other kind is a sentence already."""
_SMALLER_EFFECTS = (
    "An effect of under half a standard deviation, or one adjusted for other columns, is judged "
    "only in a regression that you name in --analysis."
)
_UNDER_PROBLEMS = "under Problems in the report"
_QUANTILES = {"5%": "0.05", "25%": "0.25", "median": "0.5", "75%": "0.75", "95%": "0.95"}


def verdict(result: Diagnosis, scope: Scope, people: int | None = None) -> Finding:
    """It follows the worst problem. Linked rows are of so many `people` on the shorter side."""
    if grave := [each for each in result.problems if each.misleads]:
        kinds = [*dict.fromkeys(_LEADS[each.kind].lower() for each in grave)]
        names = [*dict.fromkeys(name for each in grave for name in each.columns)]
        faults = listed(kinds if len(kinds) <= 5 else [*kinds[:4], "other faults"])
        real = "database" if scope.database else "table"
        text = f"Do not use it in place of the real {real}: it has {faults}."
        text += f" The columns at fault are {listed(names, 8)}." * (len(names) > 1)
        return Finding(text, True, "The release would mislead.")
    rows = scope.inputs[RELEASED].rows
    if (rows if people is None else people) < FEWEST_ROWS:
        few = counted(rows, "row") if people is None else words.people(people)
        text = f"With {few}, only a gross fault could be told from chance."
        return Finding(text, True, "The release is too small to judge well.")
    checked = "its ranges, means, spreads, values, large effects"
    checked += " or laws" if people is None else ", laws or links between rows"
    if result.problems:
        text = "No flaw is grave enough to rule it out, but tell its users of those below."
        return Finding(f"{text} {_SMALLER_EFFECTS}", lead="The release is usable, with care.")
    return Finding(
        f"No fault was found in {checked}. {_SMALLER_EFFECTS}", lead="The release is usable."
    )


def findings(result: Diagnosis) -> Iterator[Finding]:
    """One for each kind of the gravest problems. Then what else a user should know."""
    dates = {each.column for each in result.summaries if each.type == "date"}
    told = [each for each in result.problems if each.misleads or result.usable]
    for kind, group in groupby(told, lambda each: each.kind):
        own = [_sentence(each, dates) for each in group]
        if len(own) > _MOST_TOLD:
            own[_MOST_TOLD - 1 :] = [f"{len(own) - _MOST_TOLD + 1} more are {_UNDER_PROBLEMS}."]
        yield Finding(" ".join(own), True, f"{_LEADS[kind]}.")
    if lesser := result.problems[len(told) :]:
        names = [*dict.fromkeys(name for each in lesser for name in each.columns)]
        text = f"See {f'{listed(names)} ' * bool(names)}{_UNDER_PROBLEMS}."
        yield Finding(text, True, f"It also has {counted(len(lesser), 'lesser flaw')}.")
    if (laws := result.laws).checks and not any(
        each.kind == ProblemKind.LAW for each in result.problems
    ):
        text = f"{rounded_share(laws.broken).capitalize()} of the synthetic rows break "
        text += "it." if len(laws.checks) == 1 else "one of them."
        lead = f"The real rows keep {counted(len(laws.checks), 'law')}."
        yield Finding(text, lead=lead)
    if result.parent_codes:
        shares = [
            f"{name} ({rounded_share(share)} of rows)"
            for name, share in result.parent_codes.items()
        ]
        text = f"Only the start of the code is given in {listed(shares)}."
        yield Finding(text, lead="Rare codes are given as their parent.")


def length_note(lengths: Sequence[int], noun: str = "rows") -> Iterator[Finding]:
    """For a release that is plainly meant to be longer or shorter."""
    real, synthetic = lengths[: RELEASED + 1]
    if is_chosen_length(real, synthetic) and abs(synthetic / real - 1) > 0.02:
        text = f"It has {synthetic:,} {noun} for {real:,} real ones, so scale any count from it."
        yield Finding(text, lead="The release is of another length.")


def digest(result: Diagnosis, scope: Scope) -> list[Table]:
    """For a terminal: the chief figures of some columns, those with problems first."""
    flawed = [name for each in result.problems for name in each.columns]
    amounts = [each for each in result.summaries if each.type != "text"]
    chosen = sorted(amounts, key=lambda each: [*flawed, each.column].index(each.column))
    shown = [each for each in amounts if each in chosen[:_MOST_BRIEF_COLUMNS]]
    return [_side_by_side(shown, ["5%", "median", "95%"], scope, ())] if shown else []


def sections(result: Diagnosis, scope: Scope) -> Iterator[Section]:
    """The figures and the laws."""
    yield _figures_section(result, scope)
    if result.laws.checks:
        yield laws_section(result.laws, result.problems)


def problem_sections(result: Diagnosis) -> Iterator[Section]:
    """Every problem, if there is any."""
    if result.problems:
        dates = {each.column for each in result.summaries if each.type == "date"}
        rows = [
            [each.kind, "misleads" if each.misleads else "warning", _sentence(each, dates)]
            for each in result.problems
        ]
        grave = [at for at, each in enumerate(result.problems) if each.misleads]
        note = Finding("Each is beyond what chance does to samples of the same people.")
        yield Section("Problems", [note, Table(["kind", "severity", "what"], rows, marked=grave)])


def _sentence(problem: Problem, dates: set[str]) -> str:
    column = listed(problem.columns)
    if problem.kind == ProblemKind.MEAN:
        gap = abs((problem.real or 0) - (problem.synthetic or 0))
        real, synthetic = (
            _number(each, column in dates, gap) for each in (problem.real, problem.synthetic)
        )
        if problem.real is None or problem.synthetic is None or real == synthetic:
            return f"The mean of {column} is off."
        return f"The mean of {column} is {synthetic}, and the real one is {real}."
    sentence = _SENTENCES.get(problem.kind, "{detail}")
    place = f"In {problem.table}: " if problem.table and "{column}" not in sentence else ""
    return place + sentence.format(
        column=column,
        detail=problem.detail.removesuffix("." * (problem.kind == ProblemKind.LAW)),
        real=rounded_share(problem.real),
        synthetic=rounded_share(problem.synthetic),
        rows=f"{percent(problem.synthetic)} of rows" if problem.synthetic else "a few rows",
        factor=f"{problem.synthetic or 0:g}",
    )


def rounded_share(share: float | None) -> str:
    """A share that was rounded to nothing may stand for a few rows."""
    return percent(share) if share else "few or none"


def _number(number: float | None, is_date: bool = False, spread: float | None = None) -> str:
    """With digits enough to show a small part of the column's `spread`."""
    if number is None:
        return "hidden"
    if is_date:
        return spelt(number // 1, True)
    digits = 4 + (len(f"{min(abs(number) / spread, 1e9):.0f}") - 1 if spread else 0)
    return spelt(float(f"{number:.{digits}g}"), False)


def _side_by_side(
    summaries: Sequence[Summary], quantiles: Sequence[str], scope: Scope, flawed: Sequence[str]
) -> Table:
    def cells(summary: Summary, figures: Figures) -> list[str]:
        missing = "hidden" if figures.missing is None else percent(figures.missing)
        if figures.quantiles is None or figures.missing == 1:
            return [*[""] * (2 + len(quantiles)), missing]
        is_date, spread = summary.type == "date", summary.real.sd
        sd = _number(figures.sd) + " days" * (is_date and figures.sd is not None)
        own = [_number(figures.quantiles[_QUANTILES[each]], is_date, spread) for each in quantiles]
        return [_number(figures.mean, is_date, spread), sd, *own, missing]

    rows = [
        row
        for each in summaries
        for row in (
            [each.column, "real", *cells(each, each.real)],
            ["", "synthetic" + " (off)" * (each.column in flawed), *cells(each, each.synthetic)],
        )
    ]
    first = f"weighted by {scope.weight}" if scope.weight else "column"
    header = [first, "table", "mean", "sd", *quantiles, "missing"]
    marked = [2 * at + 1 for at, each in enumerate(summaries) if each.column in flawed]
    return Table(header, rows, range(2, len(header)), marked)


def _figures_section(result: Diagnosis, scope: Scope) -> Section:
    grave = (each.columns for each in result.problems if each.misleads)
    flawed = [names[0] for names in grave if len(names) == 1]
    shown = [
        each
        for each in result.summaries
        if each.type != "text" or (each.real.missing, each.synthetic.missing) != (0, 0)
    ]
    note = "The mean, the standard deviation and quantiles of each column of numbers or dates."
    if scope.smallest_cell > 1:
        note += " They are rounded, and hidden where they would describe a few people."
    if scope.weight:
        note += f" The real rows are weighted by {scope.weight}, and " + (
            "so are the synthetic ones."
            if scope.inputs[RELEASED].weighted
            else "the synthetic ones count alike, as they have no weights."
        )
    parts: list[Finding | Table] = [Finding(note)]
    parts += [_side_by_side(shown, [*_QUANTILES], scope, flawed)] * bool(shown)
    shares = [
        [each.column, *cell.values, *("hidden" if own is None else percent(own) for own in both)]
        for each in result.summaries
        for cell in each.shares
        for both in [(cell.real, cell.synthetic)]
    ]
    # Without weights, the charts of the columns have these.
    if scope.weight and shares:
        parts.append(Table(["column", "value", "real", "synthetic"], shares, (2, 3)))
    return Section("Side by side", parts if parts[1:] else [Finding("No column holds numbers.")])


def laws_section(laws: Laws, problems: Sequence[Problem], heading: str = "Laws") -> Section:
    """Each law, marked if it is among the `problems` that mislead."""
    checks = laws.checks
    grave = {each.detail for each in problems if each.kind == ProblemKind.LAW and each.misleads}
    note = (
        "A law holds in all but a trace of the real rows, and shuffled columns would often break "
        f"it. {rounded_share(laws.broken).capitalize()} of the synthetic rows break at least one."
    )
    note += f" These are the {_MOST_LAWS} most broken." * (len(checks) > _MOST_LAWS)
    rows = [
        [each.law, *map(percent, (each.real, each.synthetic, each.shuffled))]
        for each in checks[:_MOST_LAWS]
    ]
    marked = [at for at, row in enumerate(rows) if row[0] in grave]
    header = ["law", "real rows that break it", "synthetic", "if shuffled"]
    return Section(heading, [Finding(note), Table(header, rows, (1, 2, 3), marked)])
