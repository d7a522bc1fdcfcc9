"""The impact ratios as the sheets of a workbook, with figures as numbers."""

from collections.abc import Sequence

from tabtrust.aggregates.proportions import Estimate
from tabtrust.fairness.impact import findings, gap_pages, overviews, pages
from tabtrust.fairness.impact.figures import ImpactFigures
from tabtrust.fairness.impact.means import GroupAmount
from tabtrust.fairness.impact.wording import p_text
from tabtrust.fairness.rates import Rate, RateTable
from tabtrust.report.content import Table
from tabtrust.report.workbook import Sheet, Value

_Figures = dict[str, Value]

_NYC_NAMES = {("sex",): "Sex", ("race",): "Race and ethnicity", ("sex", "race"): "Intersections"}


def sheets(result: ImpactFigures) -> list[Sheet]:
    """A summary, a sheet for each set of columns, and the account of the rows."""
    about = [*findings.summary(result), *pages.choices(result)]
    facts = pages.details(result).rows if result.nyc else []
    summary = [*facts, *([each.lead.rstrip(".:"), each.text] for each in about)]
    found = [Sheet("Summary", ["item", "statement"], summary, {})]
    overview = (each for each in overviews.overview(result) if isinstance(each, Table))
    found += [Sheet("Overview", [*each.header[:-1], "note"], each.rows, {}) for each in overview]
    roles = {name: role for role, name in result.nyc.columns.items()} if result.nyc else {}
    for number, columns in enumerate(dict.fromkeys(table.columns for table in result.published), 1):
        name = _NYC_NAMES.get(tuple(roles.get(each, "") for each in columns), f"Table {number}")
        found.append(
            _rates(result, name, [each for each in result.published if each.columns == columns])
        )
    found += [_sweep(result)] if result.published_sweep else []
    found.append(_counts("Rows", pages.accounts(result)))
    return [*found, _counts("Spellings", pages.readings(result))] if result.nyc else found


def _rates(result: ImpactFigures, name: str, tables: list[RateTable]) -> Sheet:
    choices, names, figures = result.choices, [], []
    for table in tables:
        before = [table.label, *(table.by.values() or ["(all)"] * len(choices.by)), table.stage]
        place = [each for each in before if each is not None]
        for stratum, own in table.judged():
            layer = [stratum or "(all)"] * bool(choices.strata)
            names += [[*place, *layer, *row.group] for row in own]
            figures += [_figures(result, row) for row in own]
        if table.unknown is not None:
            layer = ["(all)"] * bool(choices.strata)
            names.append([*place, *layer, *["Unknown"] * len(table.columns)])
            figures.append({"people": table.unknown})
    header = [*["class"] * (tables[0].label is not None), *choices.by]
    header += [*["stage"] * bool(choices.stages), *filter(None, [choices.strata])]
    return _sheet(result, name, [*header, *tables[0].columns], names, figures)


def _sweep(result: ImpactFigures) -> Sheet:
    rows = [
        (point, table, row)
        for point in result.published_sweep
        for table in point.tables
        for row in table.rows
    ]
    names: list[list[Value]] = [
        [point.cutoff, table.columns[0], row.group[0]] for point, table, row in rows
    ]
    figures = [_figures(result, row, adjusted=False) for _, _, row in rows]
    return _sheet(result, "Cut-offs", ["cut-off", "column", "group"], names, figures)


def _sheet(
    result: ImpactFigures,
    name: str,
    header: Sequence[str],
    names: Sequence[Sequence[Value]],
    figures: Sequence[_Figures],
) -> Sheet:
    titles = [*dict.fromkeys(title for each in figures for title in each)]
    rows = [[*own, *map(each.get, titles)] for own, each in zip(names, figures, strict=True)]
    counts = "people", "selected", "note"
    formats = dict.fromkeys({*titles} - {*counts}, "0.000") | {"shortfall": "0.0"}
    formats |= dict.fromkeys([result.choices.rate_name, "weighted rate"], "0.0%")
    return Sheet(name, [*header, *titles], rows, formats)


def _figures(result: ImpactFigures, row: Rate, adjusted: bool = True) -> _Figures:
    found: _Figures = {}
    if isinstance(row, GroupAmount):
        found |= {"mean": row.mean, "median": row.median}
        found |= _with_ends("difference", row.difference) | {"ratio": row.ratio}
    else:
        low, high = row.ratio_interval or (None, None)
        found |= {"selected": row.selected, result.choices.rate_name: row.rate}
        found |= {"impact ratio": row.ratio, "95% low": low, "95% high": high}
    if result.nyc:
        found["lower bound"], found["upper bound"] = row.ratio_bounds or (None, None)
    coarse = row.approximate and (isinstance(row, GroupAmount) or row.inferred is not None)
    found["p"] = p_text(row.p_value, coarse) if coarse else row.p_value
    found |= {} if result.choices.amount else {"shortfall": row.shortfall}
    if result.choices.controls and adjusted:
        figure, own = "difference" if result.choices.amount else "odds ratio", row.adjustment
        found |= _with_ends(f"{figure} before controls", own.unadjusted if own else None)
        found |= _with_ends(f"{figure} after controls", row.adjusted)
        p_value = own.p_value if own else None
        found["p after controls"] = p_text(p_value, True) if own and own.approximate else p_value
    if (inferred := row.inferred) is not None:
        found = dict.fromkeys(found) if row.excluded else found
        found["weighted mean" if result.choices.amount else "weighted rate"] = inferred.weighted
        found["weighted ratio"] = inferred.weighted_ratio
    notes = gap_pages.note(result, row), "approximate" * row.approximate
    return {"people": row.count, **found, "note": "; ".join(filter(None, notes)) or None}


def _with_ends(title: str, estimate: Estimate | None) -> _Figures:
    titles = title, f"{title}, 95% low", f"{title}, 95% high"
    return dict(zip(titles, estimate or [None] * 3, strict=True))


def _counts(name: str, table: Table) -> Sheet:
    rows = [
        [int(cell.replace(",", "")) if at in table.numeric else cell for at, cell in enumerate(row)]
        for row in table.rows
    ]
    return Sheet(name, table.header, rows, {})
