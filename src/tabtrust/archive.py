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

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2**30
_DOCUMENT = "model.json"
_PACKINGS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}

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
    with zipfile.ZipFile(path, "w") as archive:
        for name, packed in members.items():
            archive.writestr(zipfile.ZipInfo(name), packed, zipfile.ZIP_DEFLATED)


def read_archive(path: FilePath, kind: str, build: Callable[[Any, Arrays], Loaded]) -> Loaded:
    """Read a model of the given kind. Whatever `build` cannot digest counts as damage."""
    file = require_file(path)
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError("larger than any model")
            if {member.compress_type for member in archive.infolist()} - _PACKINGS:
                raise ValueError("packed in a way that tabtrust does not use")
            document = json.loads(archive.read(_DOCUMENT))
            _check_heading(file, document, kind)
            arrays = {
                name.removesuffix(".npy"): _read_array(archive.read(name))
                for name in archive.namelist()
                if name.endswith(".npy")
            }
        return build(document["content"], arrays)
    except _WrongModelError:
        raise
    except _SIGNS_OF_DAMAGE:
        raise InputError(
            f"{file} is not a tabtrust model, or is damaged. Give a file that it wrote as a model."
        ) from None


def kind_of(path: FilePath) -> str | None:
    """What kind of model a file says it is. Reading it gives the reason if that is None."""
    with suppress(*_SIGNS_OF_DAMAGE), zipfile.ZipFile(require_file(path)) as archive:
        if archive.getinfo(_DOCUMENT).file_size <= MAX_UNPACKED_BYTES:
            return str(json.loads(archive.read(_DOCUMENT))["kind"])
    return None


class _WrongModelError(InputError):
    """The file is a sound model, but not one that the caller can use."""


_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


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
    return np.frombuffer(packed, dtype, math.prod(shape), buffer.tell()).copy()
