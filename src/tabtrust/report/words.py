"""Small helpers for sentences."""

import unicodedata
from collections.abc import Sequence


def printable(text: str) -> str:
    """Spell out control characters, with which a name could drive a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        else character
        for character in text
    )


def counted(number: float, noun: str) -> str:
    """For example "1 row" or "1,200 rows"."""
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def listed(items: Sequence[str], most: int = 6, joint: str = "and") -> str:
    """For example "a, b and c", or "a, b and 7 more"."""
    shown = (
        [*items] if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    )
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def percent(share: float) -> str:
    """For example "12.5%", "0.02%" or "0%". No share is rounded to nothing or to everything."""
    if share in (0, 1):
        return f"{share:.0%}"
    if 0 < share < 0.00005:
        return "<0.01%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.{2 if abs(share) < 0.001 else 1}%}"


def points(gap: float) -> str:
    """For example "4.5 points"."""
    return f"{100 * abs(gap):.1f} points"


def people(number: int) -> str:
    """For example "1 person" or "1,200 people"."""
    return f"{number:,} {'person' if number == 1 else 'people'}"


def p_value(value: float | None) -> str:
    """For a cell of a table. No value just under 0.05 is rounded up to it."""
    if value is None:
        return ""
    return (
        "<0.001"
        if value < 0.001
        else f"{value:.{2 if value >= 0.1 else 4 if 0.049 < value < 0.05 else 3}f}"
    )


def chance(value: float) -> str:
    """For example "p = 0.23" or "p < 0.001"."""
    return "p < 0.001" if value < 0.001 else f"p = {p_value(value)}"
