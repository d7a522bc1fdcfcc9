"""A table of any length, as parts that are worked on one at a time.

Every pass over rows is a `map` or a `fold` over `Parts`, so the same code runs in memory, streamed
from a file, and on Spark. No result may depend on where the parts are cut.
"""

import operator
import pickle
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from typing import IO, Any, Generic, TypeVar

from tabtrust.errors import InputError
from tabtrust.kernels import ahead

Part = TypeVar("Part")
Other = TypeVar("Other")
Joined = TypeVar("Joined")
_Loader = Callable[[], Any]

_PARTS_IN_MEMORY = 3
"""A table of up to so many parts is kept without a temporary file. Set by hand."""
_MOST_SHARES = 256
"""A shuffle keeps a loader for each share of each part, which this bounds. Set by hand."""


class Parts(ABC, Generic[Part]):
    """There is always at least one part. Functions given to these methods must be picklable."""

    @abstractmethod
    def __iter__(self) -> Iterator[Part]:
        """The parts in order, in this process."""

    @abstractmethod
    def first(self) -> Part:
        """Without working on many of the others."""

    @abstractmethod
    def map(self, work: Callable[[Part], Other]) -> "Parts[Other]":
        """Nothing is done until the result is read, and then it is done each time."""

    @abstractmethod
    def kept(self) -> "Parts[Part]":
        """The same parts, made once."""

    @abstractmethod
    def followed_by(self, other: "Parts[Part]") -> "Parts[Part]":
        """These parts and then the `other`'s, which are held in the same way."""

    @abstractmethod
    def shuffled(
        self,
        split: Callable[[Part, int], Sequence[Other]],
        join: Callable[[list[Other]], Joined],
    ) -> "Parts[Joined]":
        """Split each part into so many shares, and join the shares that have the same position."""

    def fold(self, work: Callable[[Part], Other], merge: Callable[[Other, Other], Other]) -> Other:
        """Merge what `work` makes of each part, in any grouping."""
        return reduce(merge, self.map(work))

    def total(self, work: Callable[[Part], Other]) -> Other:
        """The sum of what `work` makes of each part."""
        whole: Other = self.fold(work, operator.add)
        return whole

    def pick(self: "Parts[Mapping[str, Other]]", key: str) -> "Parts[Other]":
        """One entry of each part, for reading several times."""
        return self.map(lambda part: part[key]).kept()


class LocalParts(Parts[Part]):
    """Parts that this process works on, a few at a time. If it `spills`, few are kept in memory."""

    def __init__(
        self,
        items: Callable[[], Iterator[Any]],
        spills: bool = False,
        work: Callable[[Any], Part] = lambda item: item,
    ):
        self._items, self._spills, self._work = items, spills, work

    @staticmethod
    def of(*parts: Other) -> "LocalParts[Other]":
        """Parts that are in memory already."""
        return LocalParts(lambda: iter(parts))

    def __iter__(self) -> Iterator[Part]:
        return ahead(self._work, self._items())

    def first(self) -> Part:
        return self._work(next(self._items()))

    def map(self, work: Callable[[Part], Other]) -> "LocalParts[Other]":
        return LocalParts(self._items, self._spills, lambda item: work(self._work(item)))

    def kept(self) -> "_Kept[Part]":
        store = _SpillStore(_PARTS_IN_MEMORY if self._spills else None)
        return _Kept(list(self.map(store.put_apart)), self._spills)

    def followed_by(self, other: Parts[Part]) -> "LocalParts[Part]":
        assert isinstance(other, LocalParts)
        return LocalParts(
            lambda: (partial(each._work, item) for each in (self, other) for item in each._items()),
            self._spills or other._spills,
            lambda make: make(),
        )

    def shuffled(
        self,
        split: Callable[[Part, int], Sequence[Other]],
        join: Callable[[list[Other]], Joined],
    ) -> "LocalParts[Joined]":
        kept = self.kept()
        shares = shares_for(len(kept.loaders))
        store = _SpillStore(_PARTS_IN_MEMORY * shares if self._spills else None)
        loaders = list(kept.map(lambda part: [store.put(each) for each in split(part, shares)]))
        return LocalParts(
            lambda: zip(*loaders, strict=True),
            self._spills,
            lambda own: join([loader() for loader in own]),
        )


def shares_for(parts: int) -> int:
    """Into how many shares a shuffle splits so many parts. A long table gets about one for each."""
    return min(max((parts + 1) // 2, parts - _PARTS_IN_MEMORY), _MOST_SHARES)


@contextmanager
def working_space() -> Iterator[None]:
    """Around any use of the temporary folder, so that its failure is not taken for the output's."""
    try:
        yield
    except OSError as error:
        # gettempdir() would itself fail if no folder has any room.
        folder = f" {tempfile.tempdir}" if tempfile.tempdir else ""
        raise InputError(
            f"The temporary folder{folder} could not be written ({error.strerror}). Set TMPDIR to "
            "a folder with more room."
        ) from None


class _Kept(LocalParts[Part]):
    def __init__(self, loaders: Sequence[Any], spills: bool):
        super().__init__(lambda: iter(loaders), spills, _load)
        self.loaders = loaders

    def kept(self) -> "_Kept[Part]":
        return self

    def pick(self, key: str) -> "_Kept[Any]":
        return _Kept([each[key] for each in self.loaders], self._spills)


class _SpillStore:
    """Holds the first few items, and writes the rest to a file that has no name.

    Only this process can open that file, and it is gone when the process ends, however it ends.
    """

    def __init__(self, room: int | None):
        self._room, self._lock = room, threading.Lock()

    def put(self, item: Any) -> _Loader:
        """One loader for the item. Loaders stay in memory, so there must not be very many."""
        return self._next_place()(item)

    def put_apart(self, item: Any) -> _Loader | dict[str, _Loader]:
        """A dict gets a loader for each entry, so that one can be read alone."""
        place = self._next_place()
        if isinstance(item, dict):
            return {key: place(each) for key, each in item.items()}
        return place(item)

    def _next_place(self) -> Callable[[Any], _Loader]:
        with self._lock:
            held = self._room != 0
            self._room = self._room and self._room - 1
        return self._hold if held else self._write

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.raw.close)
        return file

    def _hold(self, item: Any) -> _Loader:
        return lambda: item

    def _write(self, item: Any) -> _Loader:
        packed = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        with working_space(), self._lock:
            start = self._file.seek(0, 2)
            self._file.write(packed)
            self._file.flush()
        return partial(self._read, start, len(packed))

    def _read(self, start: int, length: int) -> Any:
        with working_space(), self._lock:
            self._file.seek(start)
            packed = self._file.read(length)
        return pickle.loads(packed)


def _load(loader: Any) -> Any:
    return {key: each() for key, each in loader.items()} if isinstance(loader, dict) else loader()
