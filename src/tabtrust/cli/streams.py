"""Standard output and standard error that are full, closed or no longer read."""

import io
import os
import sys
from typing import Any, BinaryIO, TextIO

from tabtrust.errors import TabtrustError


class OutputError(TabtrustError):
    """Standard output failed. This is no OSError, which typer would turn into exit code 1."""


class ReaderGoneError(OutputError):
    """The other end of a pipe has read all that it wants, as `head` does."""


def guard() -> None:
    """From now on a failure of standard output is an `OutputError`. Standard error never fails.

    It only carries progress and the reason for an exit code, neither of which may change that code.
    """
    # Left closed, its number would go to the next file opened, and libraries would print into that.
    for number, stream in enumerate((sys.stdin, sys.stdout, sys.stderr)):
        if stream is None:
            _discard(number)
    sys.stderr = _guarded(sys.stderr or os.fdopen(2, "w", errors="backslashreplace"), False)
    if sys.stdout is None:
        raise OutputError("Standard output is closed. To discard it, send it to /dev/null.")
    sys.stdout = _guarded(sys.stdout, True)


def _guarded(stream: TextIO, raises: bool) -> TextIO:
    return io.TextIOWrapper(
        _Guarded(stream, raises),  # type: ignore[type-var]
        stream.encoding,
        stream.errors,
        write_through=True,
    )


class _Guarded(io.RawIOBase):
    """Flushes each write, so that nothing is left to fail when Python shuts down."""

    def __init__(self, stream: TextIO, raises: bool):
        self._stream, self._raises = stream, raises

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()

    def write(self, content: Any) -> int:
        buffer: BinaryIO = self._stream.buffer
        rest = memoryview(content)
        try:
            # Under `python -u` there is no buffer, and a write may stop short.
            while rest:
                rest = rest[buffer.write(rest) :]
            buffer.flush()
        except OSError as error:
            _discard(self.fileno())
            if self._raises:
                kind = ReaderGoneError if isinstance(error, BrokenPipeError) else OutputError
                raise kind(
                    f"Standard output could not be written ({error.strerror}). Files that the "
                    "command had written are whole. Send its output somewhere else."
                ) from None
        return len(content)


def _discard(number: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    if null != number:
        os.dup2(null, number)
        os.close(null)
