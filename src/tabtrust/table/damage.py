"""One message for a binary file that cannot be read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from tabtrust.errors import InputError


@contextmanager
def explaining_damage(
    path: Path, kind: str, signs: Sequence[type[Exception]] = (), advice: str = "Export it again."
) -> Iterator[None]:
    """A reader's own message is never shown, since it may quote a cell."""
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        # Each library in Rust has a class of its own for a panic, and few let it be imported.
        is_panic = type(error).__name__ == "PanicException"
        if is_panic or isinstance(error, (pl.exceptions.PolarsError, OSError, *signs)):
            raise InputError(f"{path} is not {kind}, or is damaged. {advice}") from None
        raise
