"""The impact ratios as the sheets of a workbook, with figures as numbers."""

from tabtrust.fairness.impact import findings, pages
from tabtrust.fairness.impact.figures import ImpactFigures
from tabtrust.fairness.rates import Rate, RateTable
from tabtrust.report.content import Table
from tabtrust.report.workbook import Sheet, Value

_NYC_NAMES = {("sex",): "Sex", ("race",): "Race and ethnicity", ("sex", "race"): "Intersections"}


def sheets(result: ImpactFigures) -> list[Sheet]:
    """A summary, a sheet for each set of columns, and the account of the rows."""
    about = [*findings.summary(result), *pages.choices(result)]
    facts = pages.details(result).rows if result.nyc else []
    summary = [*facts, *([each.lead.rstrip(".:"), each.text] for each in about)]
    found = [Sheet("Summary", ["item", "statement"], summary, {})]
    roles = {name: role for role, name in result.nyc.columns.items()} if result.nyc else {}
    for number, columns in enumerate(dict.fromkeys(table.columns for table in result.published), 1):
        name = _NYC_NAMES.get(tuple(roles.get(each, "") for each in columns), f"Table {number}")
        found.append(
            _rates(result, name, [each for each in result.published if each.columns == columns])
        )
    found.append(_counts("Rows", pages.accounts(result)))
    return [*found, _counts("Spellings", pages.readings(result))] if result.nyc else found


def _rates(result: ImpactFigures, name: str, tables: list[RateTable]) -> Sheet:
    rate, bounds = result.choices.rate_name, ("lower bound", "upper bound") if result.nyc else ()
    ratios = "impact ratio", "95% low", "95% high", *bounds, "p"
    header = ["people", "selected", rate, *ratios, "shortfall", "note"]
    rows: list[list[Value]] = []
    strata = [] if result.choices.strata is None else [result.choices.strata]
    for table in tables:
        label = [] if table.label is None else [table.label]
        for stratum, own in table.judged():
            place = [*label, *([stratum or "(all)"] if strata else [])]
            rows += [[*place, *row.group, *_figures(result, row)] for row in own]
        if table.unknown is not None:
            blanks = [None] * (len(header) - 1)
            place = [*label, *["(all)"] * len(strata)]
            rows.append([*place, *["Unknown"] * len(table.columns), table.unknown, *blanks])
    formats = {rate: "0.0%", "shortfall": "0.0"} | dict.fromkeys(ratios, "0.000")
    classes = [] if tables[0].label is None else ["class"]
    return Sheet(name, [*classes, *strata, *tables[0].columns, *header], rows, formats)


def _figures(result: ImpactFigures, row: Rate) -> list[Value]:
    notes = pages.remark(row, result.choices.threshold), "approximate" * row.approximate
    bounds = (row.ratio_bounds or (None, None)) if result.nyc else ()
    figures = [row.rate, row.ratio, *(row.ratio_interval or (None, None)), *bounds, row.p_value]
    return [
        row.count,
        row.selected,
        *figures,
        row.shortfall,
        "; ".join(filter(None, notes)) or None,
    ]


def _counts(name: str, table: Table) -> Sheet:
    rows = [
        [int(cell.replace(",", "")) if at in table.numeric else cell for at, cell in enumerate(row)]
        for row in table.rows
    ]
    return Sheet(name, table.header, rows, {})
