"""Reading TOML tables, whose keys are the fields of a dataclass or the options of a job."""

import datetime
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from tabtrust.addresses import address_of
from tabtrust.errors import InputError, did_you_mean
from tabtrust.io.layout import Layout
from tabtrust.options.kinds import CellText
from tabtrust.options.option import CommandOption, Parameter
from tabtrust.options.signatures import arguments_for, flattened, parameters_of

_LARGEST_NUMBER = 1e100
"""Far above any setting. It keeps out infinity, NaN and integers too large for a float."""
_KINDS: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    str: ("text in quotes", lambda value: isinstance(value, str | datetime.date)),
    Path: ("a path in quotes", lambda value: isinstance(value, str) and "\0" not in value),
    CellText: ("a value", lambda value: not isinstance(value, list | dict)),
    bool: ("true or false, without quotes", lambda value: isinstance(value, bool)),
    int: ("a whole number, without quotes", lambda value: type(value) is int),
    float: (
        "a number, without quotes",
        lambda value: type(value) in (int, float) and abs(value) < _LARGEST_NUMBER,
    ),
}


def keys_of(section: type) -> dict[str, Any]:
    """Each key with its type. A section that has a `layout` takes the keys of one."""
    if section is Layout:
        return {each.option.key: each.option.kind.type for each in parameters_of(Layout)}
    own = {each.name: each.type for each in fields(section)}
    return own | keys_of(Layout) if own.pop("layout", None) else own


@dataclass(frozen=True)
class JobKeys:
    """A job's section as it was filled in. Each key is an attribute, with its default if left out.

    `arguments` has those that were given, as the job takes them.
    """

    values: Mapping[str, Any]
    arguments: Mapping[str, Any]

    def __getattr__(self, key: str) -> Any:
        if key not in vars(self).get("values", ()):
            raise AttributeError(key)
        return self.values[key]


@dataclass(frozen=True)
class JobSection:
    """The options that are `passed` to a job, and the keys that the dossier reads on its `own`."""

    passed: Sequence[Parameter]
    own: Sequence[Parameter] = ()

    @property
    def parameters(self) -> dict[str, Parameter]:
        """By key."""
        found = flattened([*self.passed, *self.own]).items()
        return {key: each for key, each in found if not isinstance(each.option, CommandOption)}

    @property
    def types(self) -> dict[str, Any]:
        """By key."""
        return {key: each.option.kind.type for key, each in self.parameters.items()}

    def filled(self, name: str, given: Mapping[str, Any]) -> JobKeys:
        """From the keys that have been read under [`name`]."""
        for key, each in self.parameters.items():
            if each.is_required and key not in given:
                raise _missing(name, key)
        defaults = {
            key: False if each.option.is_negated else each.default
            for key, each in self.parameters.items()
        }
        arguments = arguments_for(self.passed, given, {"Layout": Layout}.get)
        return JobKeys({**defaults, **given, "layout": arguments.get("layout")}, arguments)


@dataclass(frozen=True)
class Reader:
    """`sections` are the keys of each, and paths are relative to the `folder`."""

    sections: Mapping[str, Mapping[str, Any]]
    folder: Path

    def read(self, document: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Every key checked and converted. A blank text counts as not given."""
        read = {}
        for name, table in document.items():
            if name not in self.sections:
                raise self._stray(name, table)
            if not isinstance(table, dict):
                raise InputError(f"{name} is a section. Write [{name}] once, on a line of its own.")
            for key in table.keys() - self.sections[name].keys():
                raise self._unknown(name, key)
            values = {
                key: self._value(value, self.sections[name][key], f"[{name}] {key}")
                for key, value in table.items()
            }
            read[name] = {key: value for key, value in values.items() if value is not None}
        return read

    def _stray(self, name: str, value: Any) -> InputError:
        if not isinstance(value, dict) and (homes := self._homes(name)):
            return InputError(f"The key {name!r} is outside any section. Move it under {homes}.")
        known = f"The sections are {', '.join(self.sections)}."
        return InputError(
            f"There is no section {name!r}. {did_you_mean(name, self.sections) or known}"
        )

    def _unknown(self, section: str, key: str) -> InputError:
        homes, own = self._homes(key), self.sections[section]
        advice = (
            f"It belongs under {homes}."
            if homes
            else did_you_mean(key, own) or f"Its keys are {', '.join(own)}."
        )
        return InputError(f"[{section}] has no key {key!r}. {advice}")

    def _homes(self, key: str) -> str:
        return " or ".join(f"[{name}]" for name, keys in self.sections.items() if key in keys)

    def _value(self, value: Any, kind: Any, where: str) -> Any:
        if get_origin(kind) in (UnionType, Union):
            kind = type(value) if type(value) in get_args(kind) else get_args(kind)[0]
        if get_origin(kind) is tuple:
            items = value if isinstance(value, list) else [value]
            values = (self._value(each, get_args(kind)[0], where) for each in items)
            return tuple(dict.fromkeys(each for each in values if each is not None))
        if get_origin(kind) is dict:
            if not isinstance(value, dict):
                raise InputError(
                    f"{where} must be a table, as in {{ name = value }}, not {value!r}."
                )
            inner = get_args(kind)[1]
            pairs = (
                (key, self._value(each, inner, f"{where}.{key}")) for key, each in value.items()
            )
            return {key: each for key, each in pairs if each is not None}
        wanted, fits = _KINDS[kind]
        if not fits(value):
            raise InputError(f"{where} must be {wanted}, not {value!r}.")
        if isinstance(value, str) and not value.strip(" \r\n"):
            return None
        if kind is Path:
            if (address := address_of(value)) and address.has_password:
                raise InputError(
                    f"{where} holds a password, and a project file is kept as evidence. Put it in "
                    "PGPASSWORD or ~/.pgpass."
                )
            return address.within(self.folder) if address else self.folder / value
        # It needs polars, which `dossier --init` does not wait for.
        from tabtrust.parsing.rows import spell

        return spell(value) if kind is CellText else kind(value)


def built(section: type, name: str, given: Mapping[str, Any]) -> Any:
    """The dataclass of a section, from keys that have been read."""
    own = {each.name: each for each in fields(section)}
    for key, each in own.items():
        if key not in given and each.default is MISSING and each.default_factory is MISSING:
            raise _missing(name, key)
    values = {key: value for key, value in given.items() if key in own}
    if "layout" in own:
        values["layout"] = Layout(**{key: given[key] for key in given.keys() - own.keys()})
    return section(**values)


def as_toml(value: Any) -> str:
    """A value as a project file would give it."""
    if isinstance(value, Mapping):
        pairs = (
            f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else as_toml(key)} = {as_toml(each)}"
            for key, each in value.items()
        )
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)


def _missing(section: str, key: str) -> InputError:
    return InputError(f"[{section}] needs the key {key!r}. Fill it in.")
