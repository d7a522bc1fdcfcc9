"""An error, in place of a hang, in a process that was forked after polars started its threads.

A fork copies polars' thread pool but not its threads, so work given to the pool waits for ever, and
the pool cannot be started again. In such a process, and only there, polars' functions and methods
are wrapped to refuse calls made under tabtrust. That covers every way in, including objects that
were made before the fork. The program's own calls to polars pass through unchanged.
"""

import os
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any

from tabtrust.errors import TabtrustError

_POOL_THREAD = re.compile(rb"polars-\d|async-executor")
_NAMING_SECONDS = 0.1
"""The longest that a fork waits for new threads to run: many turns of a busy scheduler."""
_pool_runs = False


def watch() -> None:
    """Look at every later fork. Only Linux lists a process's threads by name."""
    if sys.platform == "linux":
        os.register_at_fork(before=_look_for_pool, after_in_child=_guard_polars)


def _look_for_pool() -> None:
    """Importing polars starts no pool, and a fork before it starts is safe."""
    global _pool_runs
    deadline = time.monotonic() + _NAMING_SECONDS
    while "polars" in sys.modules:
        threads = _native_threads()
        _pool_runs = any(_POOL_THREAD.match(name) for name, _ in threads)
        # A thread names itself when it first runs, which it has done by the time that it sleeps.
        if _pool_runs or all(asleep for _, asleep in threads) or time.monotonic() > deadline:
            return
        time.sleep(0.001)


def _native_threads() -> list[tuple[bytes, bool]]:
    """The name of each thread that Python did not start, and whether it sleeps."""
    own, found = {str(each.native_id) for each in threading.enumerate()}, []
    for thread in Path("/proc/self/task").glob("*"):
        # A thread may end while it is looked at.
        with suppress(OSError):
            if thread.name not in own:
                name, _, state = (thread / "stat").read_bytes().partition(b"(")[2].rpartition(b") ")
                found.append((name, state.startswith(b"S")))
    return found


def _guard_polars() -> None:
    if _pool_runs:
        polars = sys.modules["polars"]
        for owner in (polars, polars.DataFrame, polars.LazyFrame, polars.Series):
            for name, member in list(vars(owner).items()):
                if isinstance(member, FunctionType) and name != "__getattr__":
                    setattr(owner, name, _guarded(member))
                # Some call back into Python from Rust, where a refusal would become a panic.
                elif type(member) is property and member.fget:
                    setattr(owner, name, member.getter(_guarded(member.fget)))


def _guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        if _is_under_tabtrust(sys._getframe()):
            raise TabtrustError(
                "This process was forked after polars, which tabtrust uses, had started its "
                "threads, so it would hang. Start workers with multiprocessing.get_context("
                '"spawn") or joblib\'s default backend, or fork before using tabtrust or polars.'
            )
        return function(*arguments, **keywords)

    return guarded


def _is_under_tabtrust(frame: FrameType | None) -> bool:
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("tabtrust.") and module != __name__:
            return True
        frame = frame.f_back
    return False
