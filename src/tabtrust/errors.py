"""The errors that tabtrust raises on purpose. Each message gives the cause and the next step.

A message names an option by its flag, as in "Give --min-cell 1.", and each front end spells that
in its own way. Users' text goes in quotes, as `!r` writes it, and a whole command in backticks.
Nothing in either is respelt, and nor is a word that no option has for its flag.
"""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`)(?!\w)"""
_WORD_ENDS = r"(?=[.,;:)]*(?:\s|$))"
_FLAG = rf"(?<![^\s(])(?P<flag>--[a-z-]+|-o){_WORD_ENDS}"
_QUOTED_OR_FLAG = re.compile(f"{_QUOTED}|{_FLAG}")
_PASSWORD = re.compile(r"(?P<before>\w:/{1,2}[^\s:/]*:)\S*(?=@)|(?P<key>password=)[^\s&]+")
_NEXT_WORD = re.compile(rf" ({_QUOTED}|\S+?){_WORD_ENDS}")


class Declared(Protocol):
    """What a message needs to know of an option."""

    @property
    def name(self) -> str: ...

    @property
    def key(self) -> str: ...

    @property
    def metavar(self) -> str: ...

    def advised(self, word: str) -> object: ...

    def in_python(self, value: object) -> str: ...


DECLARED: defaultdict[str, list[Declared]] = defaultdict(list)
"""By flag. An option enters itself here. Several jobs may have a --method of their own."""


@dataclass(frozen=True)
class Field:
    """An option that a message names, as it was `written`, and any `value` that is advised."""

    option: Declared
    written: str
    value: object = None


def respelt(message: str, spell: Callable[[Field], str]) -> str:
    """The message, with what `spell` makes of each field."""
    return "".join(part if isinstance(part, str) else spell(part) for part in _parts(message))


def in_python(message: str) -> str:
    """The message, with arguments in place of flags."""
    text = ""
    for part in _parts(message):
        spelt = part if isinstance(part, str) else part.option.in_python(part.value)
        whole, opens, rest = spelt.partition("(")
        # Two flags in a row that are parts of one object, such as a Layout, make one call.
        if (
            isinstance(part, Field)
            and opens
            and re.search(rf"{re.escape(whole)}\([^`]*\)` $", text)
        ):
            text, spelt = text.removesuffix(")` "), f", {rest}"
        text += spelt
    return text


def verbatim(text: str) -> str:
    """Users' text for a sentence that has no quotes round it. It gets them if it holds a flag."""
    return repr(text) if "--" in text or "-o" in text.split() else text


def without_passwords(text: str) -> str:
    """A message repeats what was typed, and a URL may be typed where a file belongs."""
    return _PASSWORD.sub(r"\g<before>\g<key>***", text)


def _parts(message: str) -> Iterator[str | Field]:
    done = 0
    for found in _QUOTED_OR_FLAG.finditer(message):
        if found.start() >= done and found["flag"] in DECLARED:
            yield message[done : found.start()]
            yield (field := _field(found["flag"], _NEXT_WORD.match(message, found.end())))
            done = found.start() + len(field.written)
    yield message[done:]


def _field(flag: str, following: re.Match[str] | None) -> Field:
    word = following[1] if following else ""
    for option in DECLARED[flag] if word else ():
        value = option.advised(word)
        if value is not None or word == option.metavar:
            return Field(option, f"{flag} {word}", value)
    return Field(DECLARED[flag][0], flag)


class TabtrustError(Exception):
    """Base of every error that the command line shows as one line, with exit code 2.

    Attributes:
        message: The text for the command line, with flags. `str()` gives it with arguments.
        fields: The names of the arguments that it speaks of.
    """

    def __init__(self, message: str = ""):
        super().__init__(without_passwords(message))

    @property
    def message(self) -> str:
        return super().__str__()

    @property
    def fields(self) -> tuple[str, ...]:
        names = (part.option.name for part in _parts(self.message) if isinstance(part, Field))
        return tuple(dict.fromkeys(names))

    def __str__(self) -> str:
        return in_python(self.message)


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
