"""A table that waits on disk, so that all its rows can be looked at before it is written."""

import io
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from tabtrust.errors import InputError


class StagedTable:
    """The `names` columns of some frames. The file has no name, so not even a kill leaves it."""

    def __init__(self, frames: Iterable[pl.DataFrame], names: Sequence[str]):
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._spans: dict[str, list[tuple[int, int]]] = {name: [] for name in names}
        self.dtypes: dict[str, list[pl.DataType]] = {name: [] for name in names}
        self.rows = 0
        for frame in frames:
            self.rows += frame.height
            for name in names:
                self._add(frame.get_column(name))
        for name in (name for name in names if not self._spans[name]):
            self._add(pl.Series(name, []))

    def column(self, name: str) -> Iterator[pl.Series]:
        """Its cells, in their batches. They have no name: polars takes ^a$ for a pattern."""
        for start, size in self._spans[name]:
            self._file.seek(start)
            yield pl.read_ipc_stream(self._file.read(size)).to_series()

    def _add(self, cells: pl.Series) -> None:
        cells.alias("").to_frame().write_ipc_stream(content := io.BytesIO(), compression="lz4")
        self._spans[cells.name].append((self._file.tell(), content.tell()))
        self.dtypes[cells.name] += [cells.dtype] * (cells.dtype not in self.dtypes[cells.name])
        rest = content.getbuffer()
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise InputError(
                f"The tables could not wait in the temporary folder {tempfile.gettempdir()} "
                f"({error.strerror}). Make room there, or set another with TMPDIR."
            ) from None
