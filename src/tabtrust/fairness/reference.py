"""The reference group that the user names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.binning import NAMELESS, BinnedColumn
from tabtrust.errors import InputError, did_you_mean, verbatim
from tabtrust.parsing.rows import spell
from tabtrust.report.words import listed


def may_be_reference(
    columns: Sequence[str], group: Sequence[str], fixed: Mapping[str, str]
) -> bool:
    """It must have the `fixed` values, and be missing in no other column."""
    return all(
        value == fixed[name] if name in fixed else value not in NAMELESS
        for name, value in zip(columns, group, strict=True)
    )


def fixed_references(
    given: Any, binned: Sequence[BinnedColumn], people: Floats, min_cell: int
) -> dict[str, str]:
    """From a mapping of columns to values, or from values that are each in one column only."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        given = [f"{name}={spell(value)}" for name, value in given.items()]
    used = {
        each.column.name: [each.names[at] for at in np.unique(each.of_id[:-1])] for each in binned
    }
    fixed = {}
    for text in map(spell, given if isinstance(given, list | tuple) else [given]):
        places = [
            (name, value)
            for name, values in used.items()
            for value in values
            if text in (value, f"{name}={value}")
        ]
        if len(places) != 1:
            pairs = (f"{name}={value}" for name, values in used.items() for value in values)
            if not places and (advice := did_you_mean(text, pairs)):
                raise InputError(f"--reference {text!r} names no group. {advice}")
            groups = "; ".join(
                f"{verbatim(name)} has {listed([*map(repr, values)])}"
                for name, values in used.items()
            )
            raise InputError(
                f"--reference {text!r} names {'several groups' if places else 'no group'}: "
                f"{groups}. Give COLUMN=VALUE, once for each column."
            )
        name, value = places[0]
        own = next(each for each in binned if each.column.name == name)
        if people[own.rows(0) == own.names.index(value)].sum() < min_cell:
            raise InputError(
                f"--reference {text!r} has fewer than {min_cell} people, so its rate may not be "
                "shown. Choose a larger group, or give --min-cell 1."
            )
        fixed[name] = value
    return fixed
