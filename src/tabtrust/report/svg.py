"""Drawing charts as inline SVG.

Elements are built as a tree and serialised by the standard library, so no name can become markup.
The colours are Okabe and Ito's, and no meaning rests on hue alone.
"""

import math
from collections.abc import Iterator
from itertools import accumulate
from xml.etree.ElementTree import Element, SubElement, tostring

from tabtrust.report.charts import (
    Bars,
    Chart,
    Curves,
    ForestPlot,
    Gauges,
    HeatMap,
    Intervals,
    TimeSeries,
)
from tabtrust.report.words import percent, printable

_BLUE, _ORANGE, _RED, _GREY, _PALE = "#0072b2", "#e69f00", "#d55e00", "#6b7280", "#e5e7eb"
_TINT = "#fdf3ea"
_SHADES = ("#f1f5f9", "#bcd9ee", "#5aa2d0", "#084c81")
_LINES = (
    *((_BLUE, "none"), (_RED, "6 3"), ("#009e73", "2 2")),
    *(("#cc79a7", "9 3 2 3"), (_ORANGE, "12 4"), ("#1a1f27", "1 4")),
)
_WIDE, _NARROW = 800, 390
"""The widths of a chart. Two narrow ones and a gap take the room of a wide one."""


def as_svg(chart: Chart) -> str:
    """The chart, without its title, which the page sets as a caption."""
    match chart:
        case Bars():
            canvas = _bars(chart)
        case Gauges():
            canvas = _gauges(chart)
        case Intervals():
            canvas = _intervals(chart)
        case ForestPlot():
            canvas = _forest(chart)
        case HeatMap():
            canvas = _heat_map(chart)
        case Curves():
            canvas = _curves(chart)
        case TimeSeries():
            canvas = _time_series(chart)
    canvas.root.set("aria-label", printable(chart.title))
    return tostring(canvas.root, encoding="unicode")


def is_narrow(chart: Chart) -> bool:
    """Whether two fit side by side."""
    return isinstance(chart, Bars | HeatMap | Curves | TimeSeries)


def _width(character: str) -> float:
    """About what a character takes in a wide typeface, by which labels are cut to fit."""
    if character in " .,:;'-ijlft()":
        return 4.2
    return (
        12 if character in "mwMW" or character > "\u2e7f" else 8.6 if character.isupper() else 7.4
    )


class _Canvas:
    def __init__(self, width: float, height: float):
        self._width = width
        self.root = Element("svg", viewBox=f"0 0 {width:g} {height:g}", role="img")

    def add(self, tag: str, **attributes: float | str) -> Element:
        spelt = {
            key.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
            for key, value in attributes.items()
        }
        return SubElement(self.root, tag, spelt)

    def text(
        self, x: float, y: float, words: str, anchor: str = "start", room: float = _WIDE
    ) -> Element:
        """`y` is the middle of the line. What does not fit the `room` shows on hovering."""
        words = printable(words)
        most = sum(reach <= room for reach in accumulate(map(_width, words)))
        element = self.add("text", x=x, y=y + 4, text_anchor=anchor)
        element.text = words
        if len(words) > most:
            element.text = f"{words[: most - 2]}…"
            SubElement(element, "title").text = words
        return element

    def note(self, x: float, y: float, words: str, anchor: str = "start") -> None:
        self.text(x, y, words, anchor).set("class", "quiet")

    def line(self, x1: float, y1: float, x2: float, y2: float, colour: str, width: float) -> None:
        self.add("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=colour, stroke_width=width)

    def legend(self, x: float, y: float, entries: dict[str, str]) -> None:
        """Starts further left than `x` if it would run off the edge."""
        widths = [24 + sum(map(_width, name)) for name in entries]
        x = max(min(x, self._width - sum(widths)), 0)
        for (name, colour), width in zip(entries.items(), widths, strict=True):
            self.add("rect", x=x, y=y - 5, width=10, height=10, fill=colour)
            self.note(x + 14, y, name)
            x += width


def _bars(chart: Bars) -> _Canvas:
    left, top, bar = 180, 20 * (len(chart.series) > 1), 10
    step = bar * len(chart.series) + 6
    canvas = _Canvas(_NARROW, top + step * len(chart.labels) + 2)
    colours = dict(zip(chart.series, (_BLUE, _ORANGE, _GREY), strict=False))
    if top:
        canvas.legend(left, 8, colours)
    longest = max(share or 0 for shares in chart.series.values() for share in shares) or 1
    for row, label in enumerate(chart.labels):
        y = top + row * step + 3
        canvas.text(left - 8, y + step / 2 - 3, label, "end", left - 8)
        for name, shares in chart.series.items():
            share = shares[row]
            width = (share or 0) / longest * (_NARROW - left - 48)
            canvas.add("rect", x=left, y=y, width=width, height=bar - 1, fill=colours[name])
            words = "hidden" if share is None else percent(share)
            canvas.text(left + width + 4, y + 4, words).set("class", "quiet small")
            y += bar
    return canvas


def _gauges(chart: Gauges) -> _Canvas:
    left, right, step = 350.0, _WIDE - 90.0, 40
    canvas = _Canvas(_WIDE, 24 + step * len(chart.gauges))
    canvas.note(left, 9, chart.ends[0], "middle")
    canvas.note(right, 9, chart.ends[1], "middle")
    for row, gauge in enumerate(chart.gauges):
        y = 48 + row * step
        canvas.text(0, y, gauge.label, room=left - 70)
        canvas.line(left, y, right, y, _PALE, 6)
        for x, value, shift, anchor in (
            (left, gauge.best, -16, "end"),
            (right, gauge.worst, 16, "start"),
        ):
            canvas.line(x, y - 7, x, y + 7, _GREY, 2)
            canvas.note(x + shift, y, f"{value:{gauge.format}}", anchor)
        # Ends that coincide leave a track of no length, on which any difference is off the scale.
        along = (gauge.value - gauge.best) / (gauge.worst - gauge.best or 1e-12)
        x = left + (right - left) * min(max(along, -0.02), 1.02)
        canvas.add("circle", cx=x, cy=y, r=6, fill=_BLUE)
        canvas.text(x, y - 16, f"{gauge.value:{gauge.format}}", "middle").set("class", "strong")
    return canvas


def _intervals(chart: Intervals) -> _Canvas:
    longest = max(sum(map(_width, each.label)) for each in chart.intervals)
    left, right, step = min(max(longest + 20, 200), 370), _WIDE - 190, 26
    bottom = step * len(chart.intervals) + 4
    canvas = _Canvas(_WIDE, bottom + 22)
    ends = [end for each in chart.intervals for end in (each.low, each.value, each.high)]
    finite = [0.0, chart.reference, *filter(math.isfinite, ends)]
    furthest = max(chart.most, *(each.value for each in chart.intervals))
    ticks = list(_ticks(min(finite), min(max(finite), furthest)))

    def place(value: float) -> float:
        return left + (right - left) * min((value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    for tick in ticks:
        canvas.line(place(tick), 0, place(tick), bottom, _PALE, 1)
        words = _short(tick) if chart.format else f"{100 * tick:g}%"
        canvas.note(place(tick), bottom + 11, words, "middle")
    canvas.line(place(chart.reference), 0, place(chart.reference), bottom, _GREY, 1.5)
    for row, each in enumerate(chart.intervals):
        x, y, colour = place(each.value), 15 + row * step, _RED if each.marked else _BLUE
        canvas.text(0, y, each.label, room=left - 10)
        canvas.line(place(each.low), y, place(each.high), y, colour, 2.5)
        if each.marked:
            canvas.add("rect", x=x - 5, y=y - 5, width=10, height=10, fill=colour)
        else:
            canvas.add("circle", cx=x, cy=y, r=4.5, fill=colour)
        value, low, high = (
            f"{end:{chart.format}}" if chart.format else percent(end)
            for end in (each.value, each.low, each.high)
        )
        canvas.text(right + 66, y, value, "end").set("class", "strong")
        canvas.note(right + 76, y, f"{low} to {high}" if each.low < each.high else "")
    return canvas


def _forest(chart: ForestPlot) -> _Canvas:
    longest = max(sum(map(_width, row.label)) for row in chart.rows)
    left, right, top, step = min(max(longest + 24, 140), 330), _WIDE - 200, 22, 36
    bottom = top + step * len(chart.rows)
    canvas, colours = _Canvas(_WIDE, bottom + 22), (_BLUE, _RED)
    canvas.legend(left, 8, dict(zip(chart.series, colours, strict=True)))
    drawn = [each for row in chart.rows for each in row.estimates if not isinstance(each, str)]
    ends = [0.0, *(end for each in drawn for end in each)]
    # One very wide interval runs off the axis, or it would leave the others no room.
    reach = 2 * max((abs(each[0]) for each in drawn), default=0)
    reach += sorted(each[2] - each[1] for each in drawn)[len(drawn) // 2] if drawn else 0
    low, high = max(min(ends), -reach), min(max(ends), reach)
    ticks = _ratio_ticks(low, high) if chart.as_ratios else [*_ticks(low, high)]

    def place(value: float) -> float:
        return left + (right - left) * min(max((value - ticks[0]) / (ticks[-1] - ticks[0]), 0), 1)

    def spelt(value: float, keeps_zeros: bool = True) -> str:
        shown = math.exp(min(value, 700)) if chart.as_ratios else value
        rounded = float(f"{shown:.3g}")
        return f"{rounded:#.3g}" if keeps_zeros and abs(rounded) < 100 else f"{rounded:,g}"

    for at, row in enumerate(chart.rows):
        if row.marked:
            canvas.add("rect", x=0, y=top + at * step, width=_WIDE, height=step - 1, fill=_TINT)
    for tick in ticks:
        canvas.line(place(tick), top, place(tick), bottom, _PALE, 1)
        canvas.note(place(tick), bottom + 11, spelt(tick, False), "middle")
    canvas.line(place(0), top, place(0), bottom, _GREY, 1.5)
    for at, row in enumerate(chart.rows):
        middle = top + (at + 0.5) * step
        canvas.text(4, middle, row.label, room=left - 14)
        for each, colour, y in zip(row.estimates, colours, (middle - 7, middle + 7), strict=True):
            if isinstance(each, str):
                canvas.note(right + 72, y, each)
                continue
            canvas.line(place(each[1]), y, place(each[2]), y, colour, 2)
            if y < middle:
                canvas.add("circle", cx=place(each[0]), cy=y, r=4, fill=colour)
            else:
                canvas.add("rect", x=place(each[0]) - 4, y=y - 4, width=8, height=8, fill=colour)
            canvas.text(right + 64, y, spelt(each[0]), "end").set("class", "strong")
            canvas.note(right + 72, y, f"{spelt(each[1])} to {spelt(each[2])}")
    return canvas


def _ratio_ticks(low: float, high: float) -> list[float]:
    """The logarithms of round ratios that reach from `low` to `high`, in about eight steps."""
    if high - low < 1:
        return [math.log(each) for each in _ticks(math.exp(low), math.exp(high))]
    unit = math.log(2 if high - low < 5 else 10)
    unit *= math.ceil((high - low) / unit / 8)
    return [each * unit for each in range(math.floor(low / unit), math.ceil(high / unit) + 1)]


def _curves(chart: Curves) -> _Canvas:
    left, right, top = 44, _NARROW - 24, 26 + 16 * ((len(chart.series) + 1) // 2)
    bottom = top + 230
    canvas = _Canvas(_NARROW, bottom + 40)
    points = [point for line in chart.series.values() for point in line]
    across, highest = [point.x for point in points], max(point.high for point in points)
    heights = [0, highest]
    if not chart.shares:
        # One very wide interval runs off the chart, or it would flatten the lines.
        least, most = min(point.y for point in points), max(point.y for point in points)
        lowest, room = min(point.low for point in points), (most - least) / 2 or abs(most)
        heights = [max(least - room, lowest), min(most + room, highest)]
    heights += across * chart.diagonal
    up = list(_ticks(min(heights), max(heights)))
    along = up if chart.diagonal else list(_ticks(min(across), max(across)))

    def place(x: float, y: float) -> tuple[float, float]:
        share, height = (x - along[0]) / (along[-1] - along[0]), (y - up[0]) / (up[-1] - up[0])
        return left + (right - left) * share, bottom - (bottom - top) * min(max(height, 0), 1)

    def spelt(tick: float, is_share: bool) -> str:
        return f"{100 * tick:g}%" if is_share else _short(tick)

    canvas.note(0, top - 16, chart.y)
    canvas.note((left + right) / 2, bottom + 30, chart.x, "middle")
    for tick in up:
        canvas.line(*place(along[0], tick), *place(along[-1], tick), _PALE, 1)
        canvas.note(left - 6, place(0, tick)[1], spelt(tick, chart.shares), "end")
    for tick in along:
        words = spelt(tick, chart.shares and chart.diagonal)
        canvas.note(place(tick, 0)[0], bottom + 12, words, "middle")
    if chart.diagonal:
        canvas.line(left, bottom, right, top, _GREY, 1)
    for at, (name, line) in enumerate(chart.series.items()):
        colour, dashes = _LINES[at // 2 if chart.paired else at]
        if chart.paired:
            dashes = "4 3" if at % 2 else "none"
        pen = {"fill": "none", "stroke": colour, "stroke_width": "2", "stroke_dasharray": dashes}
        x, y = at % 2 * _NARROW / 2, 8 + at // 2 * 16
        canvas.add("path", d=f"M{x} {y}h26", **pen)
        canvas.text(x + 31, y, name, room=_NARROW / 2 - 36)
        path = (f"{x:.1f},{y:.1f}" for x, y in (place(point.x, point.y) for point in line))
        canvas.add("polyline", points=" ".join(path), **pen)
        for point in () if chart.paired else line:
            canvas.line(*place(point.x, point.low), *place(point.x, point.high), colour, 0.7)
            cx, cy = place(point.x, point.y)
            canvas.add("circle", cx=cx, cy=cy, r=2.5, fill=colour)
    return canvas


def _time_series(chart: TimeSeries) -> _Canvas:
    """Intervals are cut off at the edge where they reach far beyond all the values."""
    named = len(chart.series) > 1
    left, right, top = 52, _NARROW - 8, 10 + 16 * ((len(chart.series) + 1) // 2) * named
    bottom, count = top + 170, len(chart.periods)
    canvas = _Canvas(_NARROW, bottom + 26)
    points = [point for line in chart.series.values() for point in line]
    values = [point.y for point in points] + [chart.reference or 0] * (chart.reference is not None)
    lows, highs = sorted(each.low for each in points), sorted(each.high for each in points)
    up = list(_ticks(min(*values, lows[len(lows) // 4]), max(*values, highs[-1 - len(lows) // 4])))

    def place(x: float, y: float) -> tuple[float, float]:
        share = (min(max(y, up[0]), up[-1]) - up[0]) / (up[-1] - up[0])
        return left + (right - left) * (x + 0.5) / count, bottom - (bottom - top) * share

    for tick in up:
        canvas.line(*place(-0.5, tick), *place(count - 0.5, tick), _PALE, 1)
        words = f"{tick:z{chart.format}}" if chart.format else f"{100 * tick:zg}%"
        canvas.note(left - 6, place(0, tick)[1], words, "end")
    for at in range(count - 1, -1, -math.ceil(count / 4)):
        x = place(at, 0)[0]
        canvas.line(x, bottom, x, bottom + 4, _GREY, 1)
        canvas.note(min(x, right - 20), bottom + 14, chart.periods[at].split(" to ")[0], "middle")
    if chart.reference is not None:
        canvas.line(*place(-0.5, chart.reference), *place(count - 0.5, chart.reference), _GREY, 1.5)
    for at, (name, line) in enumerate(chart.series.items()):
        colour, dashes = _LINES[at]
        pen = {"fill": "none", "stroke": colour, "stroke_width": "2", "stroke_dasharray": dashes}
        if named:
            x, y = at % 2 * _NARROW / 2, 8 + at // 2 * 16
            canvas.add("path", d=f"M{x} {y}h26", **pen)
            canvas.text(x + 31, y, name, room=_NARROW / 2 - 36)
        aside = 0.1 * (at - (len(chart.series) - 1) / 2)
        path = (f"{x:.1f},{y:.1f}" for x, y in (place(each.x + aside, each.y) for each in line))
        canvas.add("polyline", points=" ".join(path), **pen)
        for each in line:
            cx, cy = place(each.x + aside, each.y)
            canvas.line(cx, place(0, each.low)[1], cx, place(0, each.high)[1], colour, 0.7)
            canvas.add("circle", cx=cx, cy=cy, r=2.5, fill=colour)
    return canvas


def _short(tick: float) -> str:
    """For example "2500", "25k" or "2.5M"."""
    for least, unit, mark in ((1e9, 1e9, "bn"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if least <= abs(tick) < 1e13:
            return f"{tick / unit:g}{mark}"
    return f"{tick:g}"


def _ticks(low: float, high: float) -> Iterator[float]:
    """Round numbers that reach from `low` to `high` in at most six steps."""
    rough = (high - low) / 5 or 0.01
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough * (1 - 1e-9))
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return (each * step for each in range(first, last + 1))


def _heat_map(chart: HeatMap) -> _Canvas:
    """The triangle below the diagonal, with each name beside its row and under its column."""
    margin, count = 116, len(chart.labels) - 1
    side = min((_NARROW - margin) / max(count, 1), 28)
    bottom = 22 + side * count
    canvas = _Canvas(_NARROW, bottom + margin)
    canvas.legend(0, 8, dict(zip(chart.legend, _SHADES, strict=True)))
    for row in range(1, count + 1):
        y = 22 + (row - 1) * side
        canvas.text(margin - 5, y + side / 2, chart.labels[row], "end", margin - 5)
        under = canvas.text(0, 0, chart.labels[row - 1], "end", margin - 5)
        x = margin + (row - 0.5) * side
        under.set("transform", f"translate({x:.1f} {bottom + 5:.1f}) rotate(-90)")
        for column in range(row):
            x, shade = margin + column * side, _SHADES[chart.levels[row][column]]
            canvas.add("rect", x=x, y=y, width=side - 1, height=side - 1, fill=shade)
            if (column, row) in chart.marked:
                middle = {"cx": x + side / 2 - 0.5, "cy": y + side / 2 - 0.5}
                canvas.add("circle", r=side / 5, fill=_RED, stroke="white", **middle)
    return canvas
