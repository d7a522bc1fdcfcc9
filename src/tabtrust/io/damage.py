"""One message for a binary file that cannot be read."""

import os
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import polars as pl

from tabtrust.errors import InputError

_STANDARD_ERROR = 2
_DIVERTING = threading.Lock()
_QUIET_SECONDS = 0.25
"""After so long without output, the other threads of a panic have ended. Set by hand."""


@contextmanager
def explaining_damage(
    path: Path | str,
    kind: str,
    signs: Sequence[type[Exception]] = (),
    advice: str = "Export it again.",
) -> Iterator[None]:
    """A reader's own message is never shown, since it may quote a cell."""
    try:
        with _hiding_panics():
            yield
    except InputError:
        raise
    except BaseException as error:
        if _is_panic(error) or isinstance(error, (pl.exceptions.PolarsError, OSError, *signs)):
            raise InputError(f"{path} is not {kind}, or is damaged. {advice}") from None
        raise


def _is_panic(error: BaseException) -> bool:
    """Each library in Rust has a class of its own for a panic, and few let it be imported."""
    return type(error).__name__ == "PanicException"


@contextmanager
def _hiding_panics() -> Iterator[None]:
    """Rust prints a panic before Python hears of it, and has no setting against that.

    So standard error is held back during a read, and passed on unless it tells of a panic.
    """
    with ExitStack() as stack:
        # The stream belongs to the process, so one thread diverts it for all.
        if _DIVERTING.acquire(blocking=False):
            stack.callback(_DIVERTING.release)
            with suppress(OSError):
                stack.enter_context(_diverted())
        yield


@contextmanager
def _diverted() -> Iterator[None]:
    with (
        os.fdopen(os.dup(_STANDARD_ERROR), "wb", 0) as real,
        tempfile.TemporaryFile(buffering=0) as held,
    ):
        os.dup2(held.fileno(), _STANDARD_ERROR)
        try:
            yield
        except BaseException as error:
            size = -1
            while _is_panic(error) and size < (size := held.tell()):
                time.sleep(_QUIET_SECONDS)
            raise
        finally:
            os.dup2(real.fileno(), _STANDARD_ERROR)
            held.seek(0)
            if (printed := held.read()) and b" panicked at " not in printed:
                with suppress(OSError):
                    real.write(printed)
