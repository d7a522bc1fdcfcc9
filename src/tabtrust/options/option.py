"""An option's one declaration, which serves Python, the command line and the project file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from numbers import Integral, Real
from typing import Any, get_args, get_origin

from tabtrust.errors import DECLARED, InputError, in_python
from tabtrust.options.kinds import COLUMNS, SWITCH, Kind


class Heading(Enum):
    """The groups of a command's help, in their order."""

    ARGUMENTS = "Arguments"
    COLUMNS = "Columns and what they mean"
    SETTINGS = "Settings"
    PRIVACY = "Privacy"
    NYC = "New York City's Local Law 144"
    OUTPUT = "Output"
    READING = "Reading the file"


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`. An end that is `excluded` is not among them."""

    low: float
    high: float
    excluded: tuple[float, ...] = ()

    def __contains__(self, value: Any) -> bool:
        return bool(self.low <= value <= self.high) and value not in self.excluded

    def __str__(self) -> str:
        if not self.excluded:
            return f"from {self.low:,} to {self.high:,}"
        if len(self.excluded) == 2:
            return f"between {self.low:,} and {self.high:,}"
        if self.low in self.excluded:
            return f"above {self.low:,} and at most {self.high:,}"
        return f"at least {self.low:,} and below {self.high:,}"


@dataclass(frozen=True)
class Doc:
    """The help for an argument that only Python has, such as a function."""

    doc: str


@dataclass(frozen=True, eq=False)
class Option:
    """Goes into an argument's annotation, as in `Annotated[int, Option("--rows", WHOLE, "...")]`.

    Attributes:
        flag: Such as "--min-cell". A positional argument has a name instead, such as "DATA", or
            "[IDS]" if it may be left out.
        kind: What it takes, from `tabtrust.options.kinds`.
        help: For `--help`, the docstring and the starting project file. It names options by flag.
        under: Its group in `--help`.
        allowed: The range or the choices, which are checked in every call.
        shown_as: A metavar, in place of the kind's.
        example: A value for the starting project file, in place of the default.
        argument: Its name in Python, if the flag does not give it. A switch --no-x whose argument
            is x turns that off.
        aliases: Further flags.
        in_memory: Whether Python also takes the table or model itself, in place of its file.
        parts: Options that the command line and the project file have in place of one object. With
            any of them given, the argument is an instance of the class that they are `part_of`.
        part_of: The name of that public class.
    """

    flag: str
    kind: Kind
    help: str
    under: Heading = Heading.SETTINGS
    _: KW_ONLY
    allowed: Range | Sequence[str] = ()
    shown_as: str = ""
    example: Any = None
    argument: str = ""
    aliases: tuple[str, ...] = ()
    in_memory: bool = False
    parts: Sequence["Parameter"] = ()
    part_of: str = ""

    def __post_init__(self) -> None:
        for flag in self.flag, *self.aliases:
            DECLARED[flag].append(self)

    @property
    def key(self) -> str:
        """Its name in a project file."""
        return self.flag.strip("-[]").partition(".")[0].replace("-", "_").lower()

    @property
    def name(self) -> str:
        """Its name in Python."""
        return self.argument or self.key

    @property
    def is_positional(self) -> bool:
        return not self.flag.startswith("-")

    @property
    def is_negated(self) -> bool:
        """Whether the flag makes the argument False."""
        return self.key == f"no_{self.name}"

    @property
    def metavar(self) -> str:
        choices = "" if isinstance(self.allowed, Range) else "|".join(self.allowed)
        return self.shown_as or choices or self.kind.metavar

    @property
    def doc(self) -> str:
        """The help, for a docstring."""
        more = " Give its path, or the object itself." * self.in_memory
        return f"{'If false: ' * self.is_negated}{in_python(self.help)}{more}"

    def parse(self, given: Any) -> Any:
        """The argument for what the command line holds."""
        if self.kind.parse is None:
            return given
        try:
            return self.kind.parse(given)
        except InputError as error:
            raise InputError(f"{self.flag} {error.message}") from None
        except ValueError:
            texts = " and ".join(map(repr, given))
            raise InputError(f"{self.flag} takes the form {self.metavar}, not {texts}.") from None

    def check(self, value: Any, default: Any) -> None:
        """Refuse a value of another kind, or not `allowed`. The `default` shows the scale."""
        whole = self.kind.type is int
        fits = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
        if isinstance(self.allowed, Range):
            if not fits or value not in self.allowed:
                wanted = f"{'a whole number ' * whole}{self.allowed}"
                wanted += f", such as {default}" * (isinstance(default, float) and default > 0)
                raise InputError(f"{self.flag} must be {wanted}, not {value!r}.")
        elif self.kind.type in (int, float) and not fits:
            raise InputError(f"{self.flag} must be a {'whole ' * whole}number, not {value!r}.")
        elif self.kind is SWITCH and isinstance(value, str):
            # Any text but "" is true, and so would "no" be.
            raise InputError(f"`{self.name}` must be True or False, not {value!r}.")
        elif self.allowed and value not in self.allowed:
            *others, last = self.allowed
            raise InputError(f"{self.flag} must be {', '.join(others)} or {last}, not {value!r}.")

    def advised(self, word: str) -> object:
        """The value that a message gives with the flag, or None if the sentence just goes on."""
        held = (get_args(self.kind.type) or [self.kind.type])[0]
        if self.kind.type in (int, float):
            with suppress(ValueError):
                return int(word) if word.isdigit() else float(word)
        elif "|" in self.metavar and word in self.metavar.split("|"):
            return word
        elif self.kind is COLUMNS and re.fullmatch(r"\w+(,\w+)+|'[^'\\]+'", word):
            return word.strip("'").split(",")
        elif dict in (get_origin(self.kind.type), get_origin(held)) and "=" in word:
            if self.kind.parse is None:
                return dict(pair.partition("=")[::2] for pair in word.split(","))
            with suppress(ValueError):
                pairs = self.kind.parse([word.strip("'")])
                return pairs if isinstance(pairs, dict) else None
        return None

    def in_python(self, value: object) -> str:
        """How a message names the argument, with the `value` that it advises, if any."""
        if self.kind is SWITCH:
            value = not self.is_negated
        if value is None:
            return f"`{self.part_of}.{self.name}`" if self.part_of else f"`{self.name}`"
        given = f"{self.name}={value!r}"
        return f"`{self.part_of}({given})`" if self.part_of else f"`{given}`"


class CommandOption(Option):
    """One that only the command line has, such as a file to write. Messages keep its flag."""

    def __post_init__(self) -> None:
        pass


@dataclass(frozen=True)
class Parameter:
    """An option with the default that one function gives it, which is `...` if it is required."""

    option: Option
    default: Any = None

    @property
    def is_required(self) -> bool:
        """Outside Python, where arrays cannot take the place of a table."""
        if self.option.is_positional:
            return not self.option.flag.startswith("[")
        return self.default is ...
