"""How hot loops are compiled and spread over cores.

Kernels are serial and release the GIL; threads come from here. numba's own `parallel=True`
kills forked children and aborts on concurrent calls. A kernel never calls one in another file,
because numba's cache would not notice when that file changes.
"""

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., object])
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_USABLE = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
THREADS = min(_USABLE or 1, 8)
"""Each thread holds a part, so the cap bounds memory on a machine of many cores. Set by hand."""
_BUSY = "tabtrust-part"
"""Names the threads of `ahead`, which keep every core busy without starting more."""


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the result on disk where a folder is writable."""
    try:
        compiled = numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:
        compiled = numba.njit(nogil=True, error_model="numpy")(function)
    return cast(Function, compiled)


def in_threads(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Map `work` over `items`, in order. No pool outlives the call, to be lost in a fork."""
    if len(items) < 2 or THREADS < 2 or threading.current_thread().name.startswith(_BUSY):
        return [work(item) for item in items]
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))


def ahead(work: Callable[[Item], Outcome], items: Iterator[Item]) -> Iterator[Outcome]:
    """Map `work` over a stream, in order, with no more items under way than there are threads."""
    first = list(itertools.islice(items, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    with ThreadPoolExecutor(THREADS, _BUSY) as pool:
        running: deque[Future[Outcome]] = deque(pool.submit(work, item) for item in first)
        del first
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def slices(length: int, worth_splitting: bool) -> list[slice]:
    """Cut `range(length)` into a few parts for each thread, or leave a small job whole."""
    parts = max(1, min(length, 3 * THREADS if worth_splitting else 1))
    return [slice(length * part // parts, length * (part + 1) // parts) for part in range(parts)]


@contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` whenever a kernel has to be compiled rather than loaded from the cache."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            notify()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
