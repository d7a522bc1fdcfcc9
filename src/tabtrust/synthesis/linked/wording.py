"""The receipt of linked tables, in words and as plain values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

from tabtrust.data.conditions import Condition
from tabtrust.data.rules import Rule
from tabtrust.privacy.ledger import Account
from tabtrust.report.content import Finding, Report, Section, Table
from tabtrust.report.words import counted, listed
from tabtrust.synthesis.laws import wording as law_wording
from tabtrust.synthesis.linked.history import HistoryLaw, TableModel
from tabtrust.synthesis.linked.model import LinkedModel
from tabtrust.synthesis.losses import HOW_TO_DRAFT, Losses, idle_rules
from tabtrust.synthesis.receipt_sections import columns_section, record_section, rules_section
from tabtrust.synthesis.summary import ColumnSummary

_COVERED = (
    "the synthetic rows of every private table and their numbers, the model file, any further "
    "people drawn from it, and this receipt"
)
_HOW_TO_DRAFT_ALL = HOW_TO_DRAFT.replace("DATA", "DATABASE --person TABLE")
_MIN_REPORTED_RARITY = 0.02
_MOST_LAWS = 6
"""In the summary. The receipt's section has them all."""


def receipt(
    model: LinkedModel,
    people: int,
    rows: Mapping[str, int],
    where: Sequence[Condition],
    loosened: Sequence[str],
    account: Account | None,
) -> Report:
    """For so many `people` and `rows`, in an output that lacks the `loosened` constraints."""
    warnings = [Finding(each, warning=True) for each in loosened]
    warnings += [*_rarity(model), *_losses(model).by_column()]
    tables: list[Section] = []
    for name, table in model.tables.items():
        warnings += [
            replace(each, text=_in(model, name, each.text))
            for each in idle_rules(_declared(table), table.own.columns)
        ]
        tables += [
            replace(each, heading=f"{_title(model, name)}: {each.heading.lower()}")
            for each in _sections(model, table)
        ]
    warnings += [
        Finding(f"{name} came out with no rows: too few people have any.", warning=True)
        for name, length in rows.items()
        if people and not length
    ]
    laws = [_in(model, name, law.statement) for name, law in _history_laws(model)]
    laws += [
        _in(model, name, law.statement)
        for name, table in model.tables.items()
        for law in table.own.laws.found
        if _written(table) >= {*law.columns}
    ]
    summary = [
        *warnings,
        _headline(model, people, rows, where),
        model.receipt.promise(),
        *_left_out(model),
    ]
    if laws:
        more = " The receipt has more." * (len(laws) > _MOST_LAWS)
        summary.append(
            Finding(f"{' '.join(laws[:_MOST_LAWS])}{more}", lead="Laws that were found:")
        )
    if account is not None:
        summary.append(account.standing())
    first = replace(model.tables[model.linkage.person].own, record=model.record, keys=())
    record = record_section(first, with_laws=False)
    sections = [
        record,
        model.receipt.meaning(_COVERED),
        _links_section(model, rows),
        *_laws_section(model),
    ]
    return Report("Privacy receipt", summary, [*sections, *tables, model.receipt.spending()])


def facts(model: LinkedModel, people: int, rows: Mapping[str, int]) -> dict[str, Any]:
    """As `--json` prints them."""
    record = model.record
    tables = [
        {
            "name": name,
            "rows": rows.get(name, people),
            "parent": next(iter(model.linkage.ancestors(name)), None),
            "order": model.linkage.tables[name].order,
            "keys": [key.name for key in table.own.keys],
            "rules": [rule.to_json() for rule in _declared(table)],
            "laws": [law.to_dict() for law in table.own.laws.found],
            "history_laws": [asdict(law) for owner, law in _history_laws(model) if owner == name],
            "columns": [*map(asdict, table.own.summaries)],
        }
        for name, table in model.tables.items()
    ]
    return {
        "method": "auto",
        "people": people,
        "rows": sum(rows.values()),
        "private": True,
        **{key: getattr(record, key) for key in ("date", "version", "purpose")},
        "ignored": [*record.ignored],
        "public": [*model.public],
        "tables": tables,
        **model.receipt.to_dict(),
    }


def _title(model: LinkedModel, name: str) -> str:
    return f"Each {'row' if name in model.written else 'person'}" if model.is_one_table else name


def _in(model: LinkedModel, name: str, text: str) -> str:
    return text if model.is_one_table else f"In {name}: {text}"


def _written(table: TableModel) -> set[str]:
    """The columns of its model that were not made up."""
    return {*table.shape.stored, *table.shape.hoisted, *table.shape.lookups}


def _declared(table: TableModel) -> tuple[Rule, ...]:
    return tuple(rule for rule in table.own.rules if _written(table) >= {*rule.names})


def _summaries(model: LinkedModel, name: str) -> list[ColumnSummary]:
    """Keys that are made afresh, as they should be, lose nothing."""
    table, stored = model.tables[name], model.linkage.catalogue.tables[name]
    own = (each for each in table.own.summaries if each.name in _written(table))
    return [each for each in own if not (each.is_blank and each.name in stored.primary_key)]


def _losses(model: LinkedModel) -> Losses:
    """Of all the tables together, so that each warning comes once."""
    summaries = [
        each if model.is_one_table else replace(each, name=f"{name}.{each.name}")
        for name in model.tables
        for each in _summaries(model, name)
    ]
    return Losses(summaries, model.tables[model.linkage.person].own.rows, {}, ())


def _rarity(model: LinkedModel) -> Iterator[Finding]:
    """Values are discovered on one row of each person, so it is their share that counts."""
    shares = {
        name: min(Losses(_summaries(model, name), 0, {}, ()).threshold / max(table.own.rows, 1), 1)
        for name, table in model.tables.items()
    }
    if (worst := max(shares.values())) > _MIN_REPORTED_RARITY:
        own = [
            f"{share:.0%} of {name}"
            for name, share in shares.items()
            if share > _MIN_REPORTED_RARITY
        ]
        where = f"{worst:.0%} of the rows" if model.is_one_table else listed(own, len(own), "or")
        advice = HOW_TO_DRAFT if model.is_one_table else _HOW_TO_DRAFT_ALL
        yield Finding(
            f"Undeclared values in under about {where} may be gone without trace, as may the thin "
            f"ends of numbers. Declare the columns: {advice}",
            warning=True,
        )


def _headline(
    model: LinkedModel, people: int, rows: Mapping[str, int], where: Sequence[Condition]
) -> Finding:
    sizes = [
        counted(length, "row") + ("" if model.is_one_table else f" of {name}")
        for name, length in rows.items()
        if name != model.linkage.person
    ]
    limited = f", given {listed([each.name for each in where])}" if where else ""
    who = "person" if people == 1 else "people"
    return Finding(f"{people:,} synthetic {who}{limited}, with {listed(sizes, len(sizes))}.")


def _left_out(model: LinkedModel) -> Iterator[Finding]:
    if public := [*model.public]:
        text = f"Copied as they are, and outside the guarantee: {listed(public, len(public))}."
        yield Finding(text, warning=True)
    keys = [
        each.parent.columns[0] if model.is_one_table else f"{name}.{each.parent.columns[0]}"
        for name, each in model.linkage.tables.items()
        if each.parent and each.parent.nullable
    ]
    if keys:
        yield Finding(
            f"Any row with no {listed(keys, len(keys), 'or')} is nobody's, and was left out."
        )
    for name, table in model.linkage.catalogue.tables.items():
        if table.unread_checks and name in model.tables:
            checks = listed([*map(repr, table.unread_checks)])
            yield Finding(
                f"In {name}: rows may break these CHECKs, so the output lacks them: {checks}.",
                warning=True,
            )


def _history_laws(model: LinkedModel) -> Iterator[tuple[str, HistoryLaw]]:
    yield from ((model.written[0], law) for law in model.constants)
    for name, table in model.tables.items():
        yield from ((name, law) for law in (table.history.laws if table.history else ()))


def _links_section(model: LinkedModel, rows: Mapping[str, int]) -> Section:
    lines = []
    for name in model.written:
        table, linked = model.tables[name], model.linkage.tables[name]
        numbering, keys = table.shape.numbering, [key.name for key in table.own.keys]
        order = f"{numbering.column}, which counts the rows" if numbering else linked.order or ""
        parent = (
            f"{linked.parent.table}, by {', '.join(linked.parent.columns)}" if linked.parent else ""
        )
        lines.append([name, f"{rows[name]:,}", parent, order, ", ".join(keys)])
    note = Finding(
        "A row was drawn given its ancestors, the row before it and the first row of the same "
        "parent. Two tables that share a parent are related only through that parent, and "
        "through its numbers of rows and first times in each."
    )
    return Section(
        "Tables",
        [note, Table(["table", "rows", "belongs to", "order", "fresh keys"], lines, numeric=(1,))],
    )


def _laws_section(model: LinkedModel) -> list[Section]:
    lines = [
        [name, law.statement, f"{law.most_exceptions:,}"] for name, law in _history_laws(model)
    ]
    note = Finding(
        "These hold among the synthetic rows of each parent. The last column is a 97.5% upper "
        "bound on the real people who break one, from a noisy count."
    )
    table = Table(["table", "law", "exceptions, at most"], lines, numeric=(2,))
    return [Section("Laws of histories", [note, table])] if lines else []


def _sections(model: LinkedModel, table: TableModel) -> Iterator[Section]:
    own = table.own
    yield columns_section(own, Losses(own.summaries, own.rows, {}, ()))
    if rules := _declared(table):
        yield rules_section(replace(own, rules=rules))
    yield from law_wording.sections(own.laws.found)
    measured = [([each.name for each in own.modelled], own.domain, own.measurements)]
    if table.history:
        context = table.context(model.tables)
        measured.append((context.names, context.domain, table.history.measurements))
    lines = [
        [
            "; ".join(names[column] for column, _ in each.marginal),
            " x ".join(map(str, domain.shape(each.marginal))),
        ]
        for names, domain, measurements in measured
        for each in measurements
        if len(each.marginal) > 1
    ]
    note = Finding("Other relations hold only as far as they follow from these noisy tables.")
    # A table's rare labels may be counted again, right after it.
    lines = [line for line, _ in groupby(lines)]
    if lines:
        yield Section("Relations that were measured", [note, Table(["columns", "groups"], lines)])
