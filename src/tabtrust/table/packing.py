"""Files that may be gzipped."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Any, BinaryIO

from tabtrust.errors import InputError


def is_gzipped(path: Path) -> bool:
    """By its name."""
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """The extension that names the format: .csv for both a.CSV and a.csv.gz."""
    return (Path(path.stem) if is_gzipped(path) else path).suffix.lower()


def open_bytes(path: Path) -> BinaryIO:
    """The file's content, unpacked. Damage raises `InputError` wherever it is met."""
    return io.BufferedReader(_Unpacked(path)) if is_gzipped(path) else path.open("rb")


class _Unpacked(io.RawIOBase):
    def __init__(self, path: Path):
        self._path, self._file = path, gzip.GzipFile(path)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._file.readinto(buffer)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            # gzip's own message quotes the file's first bytes.
            raise InputError(
                f"{self._path} is not a gzip file, or is damaged. Copy or pack it again."
            ) from None

    def close(self) -> None:
        self._file.close()
        super().close()
