"""The links between rows in sentences, charts and tables."""

from collections.abc import Iterator, Mapping, Sequence

from tabtrust.evaluation.diagnostics.problems import Problem
from tabtrust.evaluation.diagnostics.wording import laws_section, length_note, rounded_share
from tabtrust.evaluation.linked.bootstrap import RESAMPLES
from tabtrust.evaluation.linked.distributions import Beside, Distribution
from tabtrust.evaluation.linked.links import Links
from tabtrust.evaluation.linked.relations import Relations, pair_name
from tabtrust.evaluation.linked.step_laws import OUT_OF_ORDER
from tabtrust.evaluation.linked.views import ViewKind
from tabtrust.evaluation.scope import Scope
from tabtrust.evaluation.usefulness import wording
from tabtrust.evaluation.usefulness.measures import POORLY_KEPT, Usefulness
from tabtrust.report.charts import Bars
from tabtrust.report.content import Finding, Part, Section, Table
from tabtrust.report.words import listed, percent

_ACROSS = ViewKind.PARENT, ViewKind.COUNT, ViewKind.TABLES
_NEVER = {OUT_OF_ORDER: "is stored in order"}
_ERROR = (
    "An error is the share of cases that would have to change for the counts to match. Beside it "
    "is the error of a resample of the real people, which is the best that can be expected"
)
_KEPT = (
    "Of a real relation that is beyond chance, 100% is kept in a resample, and 0% if the link is "
    f"broken. A pair is lost if it keeps under {POORLY_KEPT:.0%}."
)


def findings(links: Links, scope: Scope) -> Iterator[Finding]:
    """What a reader must know to trust the verdict."""
    yield from scope.inference_note() * links.inferred
    yield from length_note(links.people, "people")
    if links.unordered:
        example = f"{links.unordered[0]}.COL" if scope.database else "COL"
        text = (
            f"If the rows{f' of {listed(links.unordered)}' * scope.database} follow one another, "
        )
        text += f"give the date or number that orders them, as --order {example}."
        yield Finding(text, lead="Steps in time were not checked.")


def unchecked_histories(scope: Scope) -> Iterator[Finding]:
    """For rows that were judged one by one, although a real person may have several."""
    if name := scope.repeated_id:
        text = (
            f"Real people have several rows, but {name} links no rows of the release."
            if name == scope.person
            else f"If rows with the same {name} are one person's, name that column in --person."
        )
        yield Finding(text, lead="Histories were not checked.")


def table_findings(tables: Mapping[str, Usefulness], scope: Scope) -> Iterator[Finding]:
    """What the pages of a database's tables say that the summary must not lack."""
    for name, each in tables.items():
        if model := wording.model_finding(each.prediction, False):
            yield Finding(f"In {name}: {model.text}", model.warning, model.lead)
    identifiers = [f"{name}.{each}" for name, own in tables.items() for each in own.identifiers]
    yield from wording.left_out(scope, identifiers)
    text = "Each has its own page of columns, laws and pairs in the report."
    yield Finding(text, lead=f"Each table was also judged alone: {listed([*tables])}.")


def digest(links: Links) -> list[Table]:
    """For a terminal."""
    tables = _children_table(links), _relations_table(links.relations)
    return [each for each in tables if each.rows]


def sections(links: Links, problems: Sequence[Problem]) -> Iterator[Section]:
    """Children per parent, relations across tables, steps in time, and keys."""
    if links.children:
        yield _children_section(links)
    if across := [each for each in links.relations if each.kind in _ACROSS]:
        note = f"Each column is counted against each column of a linked row. {_ERROR}, and that of "
        note += f"rows that are linked at random. {_KEPT}"
        yield Section("Relations across tables", [Finding(note), *_relation_tables(across)])
    if links.laws.checks:
        yield laws_section(links.laws, problems, "Laws across tables")
    if parts := [*_step_parts(links)]:
        yield Section("Steps in time" if links.gaps else "Within histories", parts)
    yield _keys_section(links)
    text = (
        f"The real people were resampled {RESAMPLES} times, each with all their rows. Numbers are "
        "cut at the real deciles, or at fifths for under 1,000 people. Rows that tie in time are "
        "put in a random order. The part of a relation that is kept is the slope of the release's "
        "departures from unlinked counts on the real ones. All figures are rounded."
    )
    yield Section("How the links were measured", [Finding(text)])


def _cells(figures: Beside | None, spelling: str) -> list[str]:
    if figures is None:
        return ["hidden"] * 3
    return [f"{each:{spelling}}" for each in (figures.real, figures.synthetic, figures.resampled)]


def _children_table(links: Links) -> Table:
    def lengths(rows: Sequence[int] | None) -> list[str]:
        return [*([f"{each:,}" for each in rows] if rows else ["hidden"] * 2), ""]

    rows = [[links.person, *lengths(links.people)]]
    for each in links.children:
        errors, none = (each.distribution.error, each.distribution.resampled), each.childless
        rows += [
            [each.table, *lengths(each.rows)],
            [f"mean number of {each.table} per parent", *_cells(each.mean, "g")],
            *[[f"{each.parent} with no {each.table}", *_cells(none, ".1%")]]
            * bool(none.real or none.synthetic),
            [f"error in the number of {each.table}", "", *map(percent, errors)],
        ]
    return Table(["", "real", "synthetic", "resample"], rows, (1, 2, 3))


def _bars(title: str, distribution: Distribution) -> Bars:
    cells = distribution.cells
    series = {
        "real": [each.real for each in cells],
        "synthetic": [each.synthetic for each in cells],
    }
    return Bars(title, [each.values[0] for each in cells], series)


def _children_section(links: Links) -> Section:
    note = f"How many rows each table has, and how they are spread over their parents. {_ERROR}."
    charts = [
        _bars(f"{each.parent} by number of {each.table}", each.distribution)
        for each in links.children
    ]
    return Section("Children per parent", [Finding(note), _children_table(links), *charts])


def _kept(kept: float | None) -> str:
    return "too weak" if kept is None else f"{kept:.0%}"


def _relations_table(relations: Sequence[Relations]) -> Table:
    rows = [
        [
            ", ".join(dict.fromkeys(each.tables)),
            each.kind + " (misleads)" * each.misleads,
            *map(percent, (each.error.synthetic, each.error.resampled, each.error.shuffled)),
            _kept(each.kept),
            f"{each.lost:,} of {each.related:,}",
        ]
        for each in relations
    ]
    header = ["tables", "relations", "error", "resample", "unlinked", "kept", "pairs lost"]
    return Table(
        header, rows, range(2, 7), [at for at, own in enumerate(relations) if own.misleads]
    )


def _relation_tables(relations: Sequence[Relations]) -> list[Table]:
    rows = [
        [
            pair_name(each.kind, pair.columns),
            *map(percent, (pair.error.synthetic, pair.error.resampled, pair.error.shuffled)),
            _kept(pair.kept),
        ]
        for each in relations
        for pair in each.worst
    ]
    header = ["the worst pairs of each", "error", "resample", "unlinked", "kept"]
    return [_relations_table(relations), Table(header, rows, range(1, 5))]


def _step_parts(links: Links) -> Iterator[Part]:
    if within := [each for each in links.relations if each.kind not in _ACROSS]:
        yield Finding(
            f"Each column is counted against itself in another row of the same parent. {_ERROR}, "
            "and that of rows of different parents or, for the next and the last row, of the same "
            f"history in no order. {_KEPT}"
        )
        yield from _relation_tables(within)
    if laws := links.step_laws:
        yield Finding("These hold in all but a trace of the real histories of two rows or more.")
        rows = [
            [
                f"{each.column} {_NEVER.get(each.never, f'never {each.never}')}"
                + " (broken)" * each.misleads,
                *(rounded_share(own) for own in (each.real, each.synthetic)),
            ]
            for each in laws
        ]
        marked = [at for at, each in enumerate(laws) if each.misleads]
        yield Table(["law", "real histories that break it", "synthetic"], rows, (1, 2), marked)
    if steps := links.steps:
        yield Finding("Running totals, and the transitions that are lost or invented.")
        rows = [
            [
                each.step + " (misleads)" * each.misleads,
                *map(rounded_share, (each.real, each.synthetic)),
            ]
            for each in steps
        ]
        marked = [at for at, each in enumerate(steps) if each.misleads]
        yield Table(["from one row to the next", "real steps", "synthetic"], rows, (1, 2), marked)
    for each in links.gaps:
        errors = map(percent, (each.distribution.error, each.distribution.resampled))
        title = f"Gaps in {each.column}{f', in {each.unit}' * bool(each.unit)}"
        yield _bars(title + ": error {}, resample {}".format(*errors), each.distribution)


def _keys_section(links: Links) -> Section:
    rows = [
        [
            each.table or links.person,
            ", ".join(each.columns),
            each.fault + " (misleads)" * each.misleads,
            *(rounded_share(own) for own in (each.real, each.synthetic)),
        ]
        for each in links.keys
    ]
    note = "The share of rows with each fault. Rows that lead to no person are in no other figure."
    marked = [at for at, each in enumerate(links.keys) if each.misleads]
    table = Table(["table", "key", "fault", "real", "synthetic"], rows, (3, 4), marked)
    return Section("Keys", [Finding(note), table])
