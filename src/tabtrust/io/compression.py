"""Files that may be gzipped."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from tabtrust.errors import InputError

_MOST_EXPANSION = 250
"""Tables pack to a tenth or so, and a file that is made to fill the memory to a thousandth."""
_UNCHECKED_BYTES = 2**26
"""A file may unpack to this much whatever its size. Set by hand."""


def is_gzipped(path: Path) -> bool:
    """By its name."""
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """The extension that names the format: .csv for both a.CSV and a.csv.gz."""
    return (Path(path.stem) if is_gzipped(path) else path).suffix.lower()


def open_text(path: Path, encoding: str, errors: str) -> TextIO:
    """The file's text, unpacked. Damage raises `InputError` wherever it is met."""
    content = io.BufferedReader(_Unpacked(path)) if is_gzipped(path) else path.open("rb")
    return io.TextIOWrapper(content, encoding, errors)


def packing(file: BinaryIO) -> gzip.GzipFile:
    """Writes to `file` with no name and no time, so that equal tables give equal bytes."""
    return gzip.GzipFile("", "wb", 6, file, mtime=0)


class _Unpacked(io.RawIOBase):
    def __init__(self, path: Path):
        self._path, self._packed = path, path.open("rb")
        self._file = gzip.GzipFile(fileobj=self._packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._file.readinto(buffer)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            # gzip's own message quotes the file's first bytes.
            raise InputError(
                f"{self._path} is not a gzip file, or is damaged. Copy or pack it again."
            ) from None
        if self._file.tell() > max(_UNCHECKED_BYTES, _MOST_EXPANSION * self._packed.tell()):
            raise InputError(
                f"{self._path} unpacks to more than the limit of {_MOST_EXPANSION} times its size. "
                "If it is a real table, unpack it first."
            )
        return size

    def close(self) -> None:
        self._file.close()
        self._packed.close()
        super().close()
