"""The errors that tabtrust raises on purpose. Each message gives the cause and the next step."""

import difflib
from collections.abc import Iterable, Sequence


class TabtrustError(Exception):
    """Base of every error that the command line shows as one line, with exit code 2."""


class InputError(TabtrustError, ValueError):
    """A file, table or setting cannot be used."""


class BudgetError(TabtrustError):
    """A step would spend more privacy than is left."""


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The choice that a mistyped name most likely meant, if any is near."""
    folded = {choice.casefold(): choice for choice in choices}
    found = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return folded[found[0]] if found else None


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """A question that offers the nearest of the `names`, or nothing if none is near."""
    meant = nearest(name, names)
    return f"Did you mean {meant!r}?" if meant else ""


def require_column(name: str, columns: Sequence[str], asked_by: str) -> int:
    """Return the position of `name`, or raise an error that suggests the nearest column."""
    if name in columns:
        return columns.index(name)
    advice = did_you_mean(name, columns) or "Check the table's header."
    raise InputError(f"{asked_by} names the column {name!r}, which the table lacks. {advice}")


def require_whole(name: str, value: object, low: int, high: int) -> None:
    """Refuse anything but a whole number from `low` to `high`."""
    whole = hasattr(value, "__index__") and not isinstance(value, bool)
    if not whole or not low <= value <= high:  # type: ignore[operator]
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")


def column_names(names: str | Sequence[str] | None, asked_by: str) -> tuple[str, ...]:
    """One name or several, as a tuple with no repeats."""
    given = (names,) if isinstance(names, str) else tuple(() if names is None else names)
    if not all(isinstance(name, str) for name in given):
        raise InputError(f'{asked_by} takes the names of columns, as in ["sex", "race"].')
    return tuple(dict.fromkeys(given))
