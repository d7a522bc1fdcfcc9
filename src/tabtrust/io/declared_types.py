"""Checking that what was built from a file has the types that its classes declare."""

import dataclasses
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

_PLAIN = {str: str, bool: bool, int: Integral, float: Real, NoneType: NoneType, None: NoneType}


def is_as_declared(value: Any, declared: Any = Any) -> bool:
    """Dataclasses and containers are followed inward. Any other class is taken on trust."""
    origin, parts = get_origin(declared), get_args(declared)
    if origin in (Union, UnionType):
        return any(is_as_declared(value, part) for part in parts)
    if declared in _PLAIN:
        return isinstance(value, _PLAIN[declared])
    if origin in (dict, Mapping):
        return isinstance(value, Mapping) and _all(list(value.values()), parts[1])
    if origin in (list, tuple, Sequence):
        if not isinstance(value, list | tuple):
            return False
        if origin is not tuple or parts[-1] is ...:
            return _all(value, parts[0])
        return len(value) == len(parts) and all(map(is_as_declared, value, parts))
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return all(is_as_declared(getattr(value, each.name), each.type) for each in fields)
    return not dataclasses.is_dataclass(declared)


def _all(values: Sequence[Any], declared: Any) -> bool:
    if declared in _PLAIN:
        return all(issubclass(kind, _PLAIN[declared]) for kind in set(map(type, values)))
    return all(is_as_declared(value, declared) for value in values)
