"""Temporary files that a later run removes if this one is killed, since they may hold real rows.

A draft has an empty lock file beside it, which its run holds from before the draft exists until
after it is gone. The system releases the lock however the run ends, so a draft whose lock is free
is abandoned. The draft itself is not locked: on a network share that would shut out its writer.
"""

import hashlib
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_TAG = "[0-9a-f]" * 12
_IN_USE = PermissionError if sys.platform == "win32" else BlockingIOError


@contextmanager
def draft_in(folder: Path, name: str, confidential: bool = False) -> Iterator[Path]:
    """An unused path for a draft of the file `name`. The folder's abandoned drafts are removed.

    Those of a `confidential` file must go: they may hold what its new version is to be rid of.
    """
    stem = f".tabtrust-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}"
    for other in folder.glob(f".tabtrust-{_TAG}-{_TAG}.part"):
        try:
            _remove_if_abandoned(other)
        except OSError:
            if confidential and other.name.startswith(stem):
                raise
    draft = folder / f"{stem}-{secrets.token_hex(6)}.part"
    lock = draft.with_suffix(".lock")
    try:
        with lock.open("xb") as held:
            if sys.platform != "win32":
                # Where the disk has no locks, nobody can show that the draft is abandoned either.
                with suppress(OSError):
                    fcntl.flock(held, fcntl.LOCK_EX)
            try:
                yield draft
            finally:
                draft.unlink(missing_ok=True)
    finally:
        with suppress(OSError):
            lock.unlink()


def _remove_if_abandoned(draft: Path) -> None:
    lock = draft.with_suffix(".lock")
    if not _is_held(lock):
        draft.unlink(missing_ok=True)
        lock.unlink(missing_ok=True)


def _is_held(lock: Path) -> bool:
    try:
        if sys.platform == "win32":
            # Windows refuses to remove a file that any process has open.
            lock.unlink()
        else:
            with lock.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except _IN_USE:
        return True
    return False
