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


def listed(items: Sequence[str], most: int = 6) -> str:
    """For example "a, b and c", or "a, b and 7 more"."""
    shown = (
        [*items] if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    )
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def percent(share: float) -> str:
    """For example "12.5%", "0.02%" or "0%". No share is rounded to nothing or to everything."""
    if share in (0, 1):
        return f"{share:.0%}"
    if 0 < share < 0.00005:
        return "<0.01%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.{2 if abs(share) < 0.001 else 1}%}"
