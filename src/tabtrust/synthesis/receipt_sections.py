"""The parts of a synthetic table's receipt that a review board files."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from tabtrust.data.column import OTHER
from tabtrust.report.content import Finding, Section, Statement, Table
from tabtrust.report.words import counted, listed, percent
from tabtrust.synthesis.contents import ColumnContents
from tabtrust.synthesis.losses import Losses
from tabtrust.synthesis.model import SyntheticModel
from tabtrust.synthesis.summary import ColumnSummary
from tabtrust.synthesis.weights.raking import Raking

_SHORTEST_RUN = 5
"""So many whole numbers in a row are written as a span."""
_WIDE_TOTAL_MARGIN, _WIDE_GROUP_MARGIN = 0.05, 0.25
"""The weighted total of all rows, or of a group, earns a warning if it may be this far out."""


def record_section(model: SyntheticModel, with_laws: bool = True) -> Section:
    """When, with what and why the model was fitted, and which columns had a role."""
    record = model.record
    if record is None:
        return Section("Record", [Finding("The model file records no date, version or purpose.")])
    parts: list[Finding | Statement] = [
        Finding(f"{record.date} (UTC), by tabtrust {record.version}.", lead="Fitted on"),
        Statement("Purpose", record.purpose)
        if record.purpose
        else Finding("None was stated. --purpose records one.", lead="Purpose:"),
    ]
    if record.needed:
        parts.append(Finding(f"{_all(record.needed)}.", lead="Target and groups:"))
    if record.ignored:
        parts.append(Finding(f"{_all(record.ignored)}.", lead="Left out on request:"))
    if model.keys:
        text = (
            f"{_all([key.name for key in model.keys])}. They number the synthetic rows, and match "
            "no real record."
        )
        parts.append(Finding(text, lead="Fresh keys:"))
    if with_laws and not model.laws.found:
        text = "None was confirmed." if record.sought_laws else "They were not looked for."
        parts.append(Finding(text, lead="Laws between columns:"))
    return Section("Record", parts)


def rules_section(model: SyntheticModel) -> Section:
    """The rules that the schema declared."""
    rules = [Finding(rule.sentence()) for rule in model.rules]
    note = (
        "These came from the schema, and are outside the guarantee. No synthetic row breaks one."
        if rules
        else "None is in force."
    )
    if model.record and model.record.ignored:
        note += " A rule on a column that was left out does not apply."
    return Section("Declared rules", [Finding(note), *rules])


def columns_section(model: SyntheticModel, losses: Losses) -> Section:
    """Where each column's cells came from, and how much they miss."""
    keys = {key.name: key for key in model.keys}
    inputs = {each.formula.output: each.formula.inputs for each in model.laws.derivations}
    gaps = {each.name for each in model.laws.gaps}
    weight = model.weights and model.weights.column.name

    def kept(each: ColumnSummary) -> str:
        if each.is_blank:
            return "fresh keys" if each.name in keys else "left empty"
        if losses.is_empty(each) or losses.is_constant(each):
            return "nothing" if losses.is_empty(each) else "a single value"
        if each.name in inputs:
            sources = ["a gap" if name in gaps else name for name in inputs[each.name]]
            return f"worked out from {listed(sources)}"
        parts = ((each.values, "value"), (each.ranges, "range"), (each.parents, "parent code"))
        cells = ", ".join(counted(number, noun) for number, noun in parts if number)
        spacing = f"; {each.spacing}" if each.spacing and each.name != weight else ""
        return f"{each.span} ({cells}{spacing})" if each.span else cells

    rows = [
        [
            each.name,
            keys.get(each.name, each).type,
            each.origin,
            kept(each),
            *(f"{share:.1%}" if share else "" for share in (each.other_share, each.shortfall)),
            f"{each.threshold:,}" if each.threshold else "",
        ]
        for each in model.summaries
    ]
    note = Finding(
        "What was declared came from the schema and is outside the guarantee. What was "
        "discovered is inside it. The shortfall is the share of rows that a column's values and "
        f"{OTHER} do not account for. The threshold is the noisy count that a value needed in "
        "order to be named; numbers below it fall into ranges. All figures here are noisy, so an "
        "empty cell does not show that nothing was lost."
    )
    header = ["column", "type", "origin", "kept", OTHER, "shortfall", "threshold"]
    tails = [
        Finding(
            f"about {percent(each.cut_share)} of its numbers lie beyond those that were kept, and "
            f"were drawn inside them. Its mean is {each.mean_error}.",
            lead=f"{each.name}:",
        )
        for each in model.summaries
        if each.mean_shift
    ]
    return Section("Columns", [note, Table(header, rows, numeric=(4, 5, 6)), *tails])


def values_section(
    summaries: Sequence[ColumnSummary], contents: Mapping[str, ColumnContents], among: str
) -> list[Section]:
    """Every named value, by column. `among` says in which rows they were looked for."""
    findings = []
    for each in (each for each in summaries if each.name in contents and not each.is_blank):
        held, texts = contents[each.name], []
        if held.present:
            besides = ", besides ranges" if each.ranges else ""
            texts.append(f"{_values(held.present, each)}{besides}.")
        if held.absent and each.is_declared:
            texts.append(f"Declared, but with no rows: {_values(held.absent, each)}.")
        if texts:
            findings.append(Finding(" ".join(texts), lead=f"{each.name}:"))
    note = Finding(
        f"These are the values that have a name of their own, as found in {among}. A value with no "
        "rows may be absent from the real table, or too rare to be told from noise."
    )
    return [Section("Values that were kept", [note, *findings])] if findings else []


def weight_findings(
    model: SyntheticModel, raking: Raking | None, is_conditioned: bool
) -> Iterator[Finding]:
    """What became of a survey's weights, if any were named."""
    if model.weights is None:
        return
    name = model.weights.column.name
    if raking is None:
        yield Finding(
            f"No positive number was found in the weight {name}, so nothing was calibrated. Check "
            "--weight, or declare the column's type and bounds in a schema.",
            warning=True,
        )
        return
    margin = float(raking.estimates[0].margins[0])
    total = (
        "Under conditions, use them for shares and means, but not for totals."
        if is_conditioned
        else f"However many rows are drawn, they add up to the population, give or take about "
        f"{percent(margin)}."
    )
    rates = " The groups' rates in this receipt are not weighted." if model.groups else ""
    yield Finding(
        f"The weights in {name} are calibrated to noisy weighted totals. {total}{rates}",
        warning=margin > _WIDE_TOTAL_MARGIN and not is_conditioned,
    )
    if unsure := "; ".join(_unsure_groups(raking)):
        yield Finding(
            f"Noise may put the weighted totals and shares of these values far out: {unsure}. "
            "Figures for a part of such a group are worse, and a rare outcome's rate within "
            "another group may be several times out. A larger --epsilon or fewer columns help.",
            warning=True,
        )


def _unsure_groups(raking: Raking) -> Iterator[str]:
    """For each column, the values whose weighted totals have wide margins."""
    for each, estimate, in_use in zip(
        raking.weights.totals, raking.estimates, raking.in_use, strict=True
    ):
        wide = in_use & (estimate.margins > _WIDE_GROUP_MARGIN)
        if each.by and wide.any():
            names, margins = each.by.names(), estimate.margins
            values = [
                f"{names[at]!r} by {f'{margins[at]:.0%}' if margins[at] < 1 else 'over 100%'}"
                for at in (-margins).argsort()
                if wide[at]
            ]
            yield f"in {each.by.name}, {listed(values)}"


def _all(names: Sequence[str]) -> str:
    return listed(names, most=len(names))


def _values(values: Sequence[str], summary: ColumnSummary) -> str:
    """Text goes in quotes, since it may hold commas."""
    if summary.type != "integer" or not all(each.removeprefix("-").isdecimal() for each in values):
        is_plain = summary.type != "text" and not any("," in each for each in values)
        return ", ".join(values if is_plain else map(repr, values))
    steps = groupby(enumerate(values), key=lambda pair: int(pair[1]) - pair[0])
    runs = [[value for _, value in run] for _, run in steps]
    return ", ".join(
        f"{run[0]} to {run[-1]}" if len(run) >= _SHORTEST_RUN else ", ".join(run) for run in runs
    )
