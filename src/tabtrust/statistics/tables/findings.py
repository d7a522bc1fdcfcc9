"""What a reader must know before using the tables. All of it follows from noisy figures."""

from collections.abc import Iterator, Mapping

import numpy as np

from tabtrust.data.binning import MISSING
from tabtrust.data.column import OTHER
from tabtrust.parsing.notation import Dates
from tabtrust.privacy.count_estimate import NoisyColumn
from tabtrust.report.content import Finding
from tabtrust.report.words import counted, listed
from tabtrust.statistics.tables.measuring import MeasuredTables

# Shares from which a loss is told as a warning. Each was chosen by hand.
_UNNAMED_SHARE, _VAGUE_SHARE, _CUT_OFF_SHARE, _UNREAD_SHARE = 0.05, 0.25, 0.1, 0.02
_CLEAR_Z_THRESHOLD = 3.0


def headline(measured: MeasuredTables) -> Finding:
    """What was made, and how to read it."""
    figures = sum(each.value.size for table in measured.tables for *_, each in table.figures())
    weight = measured.request.weight
    has_negative = any(
        ((own.value < 0) & (own.low >= 0))[table.is_named].any()
        for table in measured.tables
        for *_, own in table.figures()
    )
    return Finding(
        f"{counted(figures, 'figure')} in {counted(len(measured.tables), 'table')}"
        + ("" if weight is None else f", weighted by {weight!r}")
        + ". Each 95% interval is for the population that the rows are a sample of: it allows for "
        "sampling, for privacy noise and for caps. The output also has the margin of the noise "
        "alone, for a table that holds everyone."
        + " Noise makes some small totals negative. The output leaves them so, to add up without "
        "bias, and their intervals start at 0." * has_negative
    )


def notes(measured: MeasuredTables, found: Mapping[str, NoisyColumn]) -> list[Finding]:
    """The gravest first."""
    return [
        *_unseen(measured, found),
        *_unnamed(measured),
        *_unread(measured, found),
        *_cut_off(measured),
        *_vague(measured),
    ]


def _unseen(measured: MeasuredTables, found: Mapping[str, NoisyColumn]) -> Iterator[Finding]:
    for name in (name for name, each in measured.amounts.items() if not each.is_seen):
        column = found[name].column
        is_text = column.notation is None and column.labels and not column.numerals
        if is_text or isinstance(column.notation, Dates):
            yield Finding(
                f"{name!r} holds {'text' if is_text else 'dates'}, not numbers, so the figures "
                "that need it say nothing. To count its values, name it in --by.",
                warning=True,
            )
            continue
        yield Finding(
            f"Too few different numbers were found in {name!r} to tell their size, so the figures "
            "that need it say little or nothing. If it holds numbers, give its minimum and maximum "
            "in a schema.",
            warning=True,
        )


def _unnamed(measured: MeasuredTables) -> Iterator[Finding]:
    for axis in measured.axes:
        table = min(
            (each for each in measured.tables if axis.name in each.columns),
            key=lambda each: each.count.value.size,
        )
        at = table.columns.index(axis.name)
        lost = np.array([group[at] == OTHER for group in table.groups])
        rows, total = table.count.value[lost].sum(), table.count.value.sum()
        margin = np.linalg.norm(table.count.noise_margin[lost])
        advice = "List its values in a schema."
        if cuts := measured.request.cuts.get(axis.name):
            advice = f"They are not {'dates' if cuts.dates else 'numbers'}, as its --cut is."
        elif axis.is_declared:
            advice = "Check its declared values."
        if {*axis.names} <= {OTHER, MISSING}:
            yield Finding(
                f"No value of {axis.name!r} is common enough to be named, so it has no groups. "
                f"{advice}",
                warning=True,
            )
        elif rows > 1.5 * margin and total > 0:
            yield Finding(
                f"About {min(rows / total, 1):.1%} of the rows have a value of {axis.name!r} "
                f"with no group of its own, and are counted as {OTHER}. {advice}",
                warning=bool(rows > _UNNAMED_SHARE * total),
            )


def _unread(measured: MeasuredTables, found: Mapping[str, NoisyColumn]) -> Iterator[Finding]:
    for name in (name for name, each in measured.amounts.items() if each.is_seen):
        own, column = found[name], found[name].column
        if own.unclear_numbers:
            yield Finding(
                f"The numbers in {name!r} could be read in two ways, so its figures may be a "
                "thousand times off. Give its decimal mark in a schema.",
                warning=True,
            )
        clear = np.where(own.estimate.scores > _CLEAR_Z_THRESHOLD, own.estimate.counts, 0)
        numbers = own.estimate.counts[: column.ranges].sum()
        words, missing = clear[column.ranges : column.missing].sum(), clear[column.missing]
        share = (words + missing) / max(numbers + words + missing, 1)
        if numbers > 0 and share > _UNREAD_SHARE:
            is_weight = name == measured.request.weight
            yield Finding(
                f"About {share:.0%} of the rows have no number in {name!r}"
                + (", some of them text" if words else "")
                + f". They are left out of {'every figure' if is_weight else 'its figures'}.",
                warning=bool(words or is_weight),
            )


def _cut_off(measured: MeasuredTables) -> Iterator[Finding]:
    whole = measured.whole
    for name, own in (*whole.sum.items(), (measured.request.weight, whole.count)):
        if name is None or own.too_few[0]:
            continue
        value, allowance = own.value[0], own.cap_allowance[0]
        nearer = min(value - own.low[0], own.high[0] - value)
        if allowance > max(_CUT_OFF_SHARE * abs(value), own.noise_margin[0], nearer / 2):
            amount = measured.amounts[name]
            way = "low" if amount.high.cut_off >= amount.low.cut_off else "high"
            yield Finding(
                f"{name!r} may have a long tail beyond its cap, so the values that rest on it may "
                f"be too {way}. Quote the intervals, which allow for that. If you know its minimum "
                "and maximum, a schema that gives them makes the intervals narrower.",
                warning=True,
            )


def _vague(measured: MeasuredTables) -> Iterator[Finding]:
    vague, total, kinds = 0, 0, set()
    for table in measured.tables:
        named = table.is_named
        for kind, _, own in table.figures():
            is_total = kind in ("count", "sum")
            lost = own.too_few | is_total & (np.abs(own.value) < own.noise_margin)
            vague, total = vague + int(lost[named].sum()), total + int(named.sum())
            kinds |= {f"{kind}s"} if lost[named].any() else set()
    if vague:
        yield Finding(
            f"{vague:,} of the named groups' {counted(total, 'figure')} "
            f"({listed(sorted(kinds))}) are lost in the noise. Larger groups, or fewer "
            "tables and figures, would say more.",
            warning=vague > _VAGUE_SHARE * total,
        )
