"""The one model-file format: a zip of one JSON document and `.npy` arrays. No pickle."""

import io
import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tabtrust.errors import InputError
from tabtrust.files import FilePath, require_file
from tabtrust.io.declared_types import is_as_declared

FORMAT_VERSION = 2
"""Version 2 added settings that a reader of version 1 would skip, and so score wrongly."""

MAX_UNPACKED_BYTES = 2**30
"""Bounds the memory of loading a model, which is unpacked whole. Set by hand."""
_DOCUMENT = "model.json"
_PACKINGS = zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED
_TOO_LARGE = f"over the limit of {MAX_UNPACKED_BYTES >> 30} GiB"
_MOST_EXPANSION, _UNCHECKED_BYTES = 50, 2**25
"""A file may unpack to so many times its size, or to these bytes if that is more. Set by hand."""
_MOST_CONTAINERS = 2**21
"""Lists and objects in the document. At sixty bytes each, they take about 120 MiB."""
_LARGEST = np.float64(1e150)
"""Sums and squares of any smaller numbers stay finite."""

Arrays = Mapping[str, NDArray[Any]]
Loaded = TypeVar("Loaded")


def write_archive(path: Path, kind: str, content: Mapping[str, Any], arrays: Arrays) -> None:
    """Write a model. Equal models give equal bytes: members carry no time stamp."""
    document = {"format": "tabtrust", "version": FORMAT_VERSION, "kind": kind, "content": content}
    members = {_DOCUMENT: json.dumps(document, indent=1, allow_nan=False).encode()}
    for name, array in arrays.items():
        buffer = io.BytesIO()
        np.lib.format.write_array(buffer, np.ravel(array), version=(1, 0), allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    size = sum(map(len, members.values()))
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"The model is {_TOO_LARGE}. Fit it on fewer rows or columns.")
    for packing in _PACKINGS:
        with zipfile.ZipFile(path, "w") as archive:
            for name, packed in members.items():
                archive.writestr(zipfile.ZipInfo(name), packed, packing)
        # A model that packs so well that it would be refused is written again, unpacked.
        if size <= _room(path):
            return


def read_archive(path: FilePath, kind: str, build: Callable[[Any, Arrays], Loaded]) -> Loaded:
    """Read a model of the given kind. Whatever `build` cannot digest counts as damage."""
    file = require_file(path)
    try:
        with zipfile.ZipFile(file) as archive:
            document = _document(archive, file)
            _check_heading(file, document, kind)
            arrays = {
                member.filename.removesuffix(".npy"): _read_array(_unpacked(archive, member))
                for member in archive.infolist()
                if member.filename.endswith(".npy")
            }
        with np.errstate(over="raise", invalid="raise"):
            model = build(document["content"], arrays)
        if not is_as_declared(model):
            raise TypeError("not the fields of a model")
        return model
    except _WrongModelError:
        raise
    except _SIGNS_OF_DAMAGE:
        raise InputError(
            f"{file} is not a tabtrust model, or is damaged. Give a file that it wrote as a model."
        ) from None


def kind_of(path: FilePath) -> str | None:
    """What kind of model a file says it is. Reading it gives the reason if that is None."""
    with suppress(*_SIGNS_OF_DAMAGE), zipfile.ZipFile(require_file(path)) as archive:
        return str(_document(archive, Path(path))["kind"])
    return None


class _WrongModelError(InputError):
    """The file may be a sound model, but not one that the caller can use."""


_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def _room(file: Path) -> int:
    """The most bytes that a file may unpack to, so that a small one cannot fill the memory."""
    return min(max(_UNCHECKED_BYTES, _MOST_EXPANSION * file.stat().st_size), MAX_UNPACKED_BYTES)


def _document(archive: zipfile.ZipFile, file: Path) -> Any:
    heading, members = archive.getinfo(_DOCUMENT), archive.infolist()
    if sum(member.file_size for member in members) > _room(file):
        raise _WrongModelError(
            f"{file} is damaged: unpacked, it is {_TOO_LARGE}, or of {_MOST_EXPANSION} times its "
            "size. Give a file that tabtrust wrote as a model."
        )
    if any(member.compress_type not in _PACKINGS for member in members):
        raise ValueError("packed in a way that tabtrust does not use")
    text = _unpacked(archive, heading)
    # An empty list takes three bytes in the file and sixty in memory.
    if text.count(b"[") + text.count(b"{") > _MOST_CONTAINERS:
        raise ValueError("more lists than any model has")
    # Numbers that are not finite, or too long for 64 bits, raise.
    return json.loads(text, parse_int=lambda digits: int(np.int64(digits)), parse_constant=int)


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Asked for everything, zipfile would unpack more than a member admits to, then cut it off."""
    with archive.open(member) as file:
        return file.read(member.file_size)


def _check_heading(file: Path, document: Any, kind: str) -> None:
    if document["format"] != "tabtrust":
        raise ValueError("another program's file")
    if document["version"] > FORMAT_VERSION:
        raise _WrongModelError(
            f"{file} has format version {document['version']}, and this tabtrust reads up to "
            f"{FORMAT_VERSION}. Upgrade tabtrust."
        )
    if document["kind"] != kind:
        raise _WrongModelError(
            f"{file} holds a model of kind {document['kind']!r}. This needs a {kind!r} model."
        )


def _read_array(packed: bytes) -> NDArray[Any]:
    """Read a flat array of numbers without trusting the size that its header claims."""
    buffer = io.BytesIO(packed)
    np.lib.format.read_magic(buffer)
    shape, _, dtype = np.lib.format.read_array_header_1_0(buffer)
    if dtype.kind not in "iuf":
        raise ValueError("not numbers")
    array = np.frombuffer(packed, dtype, math.prod(shape), buffer.tell()).copy()
    if dtype.kind == "f" and (np.isnan(array) | np.isfinite(array) & (abs(array) > _LARGEST)).any():
        raise ValueError("not the numbers of a model")
    return array
