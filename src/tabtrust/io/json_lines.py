"""A file with one JSON object on each line, read a block of lines at a time.

It has no header: its columns are the keys of its rows. Where those are private, no row may add a
column or move one, so every line must have the same keys unless the user lists them.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from tabtrust.errors import InputError, require_column
from tabtrust.io.compression import open_text
from tabtrust.io.layout import MAX_COLUMNS, Layout, require_few_enough
from tabtrust.io.source import BATCH_CELLS, Source, batch_rows
from tabtrust.io.text_errors import BAD_BYTE, LONGEST_ROW, MARKING, too_long, undecodable
from tabtrust.parsing.rows import Rows, spell

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")

_LINES_CHECKED = 1_000
"""Lines: more than one person is likely to have, and few enough to read at once."""

_Object = dict[str, Any]

_TYPES = {
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
}
# A whole number that a float could not hold is kept as its digits.
_decode = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < 16 else text).decode


def open_json_lines(path: Path, layout: Layout, peek: bool, keep_types: bool) -> Source:
    """With `peek`, a first pass finds every key and its type.

    To `keep_types`, it finds only the types. Otherwise all cells are text.
    """
    types = _types_of_keys(path, layout) if peek or keep_types else {}
    for key in layout.keys if types else ():
        require_column(key, list(types), "--keys")
    keys = list(layout.keys or (peek and types) or next(_records(path, layout), (0, {}, 0))[1])
    required = None if peek or layout.keys else keys
    # The names may be shown before any row is read, so other rows must bear the first one out.
    for number, record, _ in islice(_records(path, layout), _LINES_CHECKED if required else 0):
        _require_keys(record, keys, path, number)
    names = tuple(key.encode(errors="replace").decode() for key in keys)
    if len(set(names)) < len(names):
        raise InputError(f"{path} has keys that are not text. Rename them.")

    def batches() -> Iterator[Rows]:
        for block in _blocks(path, layout, len(keys), required):
            columns = (_column([row.get(key) for row in block], types.get(key)) for key in keys)
            yield Rows(pl.DataFrame(dict(zip(names, columns, strict=True))))

    return Source(names, batches)


def _records(path: Path, layout: Layout) -> Iterator[tuple[int, _Object, int]]:
    """The number, the object and the length of each line that is not blank."""
    with open_text(path, layout.encoding, MARKING) as file:
        number = 0
        try:
            for number, line in enumerate(iter(lambda: file.readline(LONGEST_ROW + 1), ""), 1):
                if len(line) > LONGEST_ROW:
                    raise InputError(f"{path}, {too_long(number)}")
                if BAD_BYTE in line:
                    raise InputError(f"{path}, line {number} {undecodable(layout)}")
                if text := line.removeprefix("\ufeff").strip():
                    yield number, _object(text, path, number), len(text)
        except UnicodeError:
            raise InputError(f"{path}, line {number + 1} {undecodable(layout)}") from None


def _object(text: str, path: Path, number: int) -> _Object:
    try:
        if isinstance(record := _decode(text), dict):
            return record
    except (json.JSONDecodeError, RecursionError):
        pass
    raise InputError(
        f"{path}, line {number} is not a JSON object. Each line must hold one whole row, as in "
        '{"age": 39, "town": "York"}.'
    )


def _blocks(
    path: Path, layout: Layout, width: int, required: Sequence[str] | None
) -> Iterator[list[_Object]]:
    """At least one. Python's objects are large, so a block is a fraction of the usual batch."""
    block, size, most = list[_Object](), 0, batch_rows(8 * width)
    for number, record, length in _records(path, layout):
        if required is not None:
            _require_keys(record, required, path, number)
        if len(block) >= most or size > 4 * BATCH_CELLS:
            yield block
            block, size = [], 0
        block.append(record)
        size += length
    yield block


def _require_keys(record: _Object, keys: Sequence[str], path: Path, number: int) -> None:
    if list(record) != keys:
        raise InputError(
            f"{path}, line {number} has other keys than the first, or has them in another "
            "order. A private job cannot let a row decide the columns: list them with --keys."
        )


def _types_of_keys(path: Path, layout: Layout) -> Mapping[str, type[pl.DataType]]:
    """Each key in the order of its first use, and the type that holds all its values."""
    uses: dict[tuple[str, type], None] = {}
    for _, record, _ in _records(path, layout):
        before = len(uses)
        uses.update(dict.fromkeys(zip(record, map(type, record.values()), strict=True)))
        if len(uses) > max(before, MAX_COLUMNS):
            require_few_enough(len({key for key, _ in uses}))
    found: dict[str, set[type]] = defaultdict(set)
    for key, kind in uses:
        found[key].add(kind)
    return {
        key: _TYPES.get(frozenset(kinds - {type(None)}), pl.String) for key, kinds in found.items()
    }


def _column(values: list[Any], dtype: type[pl.DataType] | None) -> pl.Series:
    if dtype not in (None, pl.String):
        return pl.Series(values, dtype=dtype, strict=False)
    texts = [each if type(each) is str and each.isascii() else _text(each) for each in values]
    return pl.Series(texts, dtype=pl.String)


def _text(value: Any) -> str | None:
    """A list or an object stays JSON. NaN, which Python writes, is missing."""
    if value is None or value != value:
        return None
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    return value.encode(errors="replace").decode() if isinstance(value, str) else spell(value)
