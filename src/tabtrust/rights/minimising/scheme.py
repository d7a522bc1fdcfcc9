"""What is asked of each column: a few buckets with names, fit for a form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.archive import Arrays, read_archive, write_archive
from tabtrust.arrays import Ints
from tabtrust.calibration.features import Feature
from tabtrust.errors import InputError
from tabtrust.files import FilePath, Writer, write_together
from tabtrust.report.content import SMALLEST_CELL
from tabtrust.report.words import listed
from tabtrust.table.bands import Bands, roundest
from tabtrust.table.coding import Coded
from tabtrust.table.rows import Rows, spell

KIND = "minimiser"
_MOST_RANGES, _MOST_LABELS, _MOST_NAMED = 48, 200, 8


@dataclass(frozen=True, eq=False)
class Atoms:
    """A column in the finest parts that a form could ask for. `of_code` gives each code's part.

    Among numbers the parts are in order, with all that is no number first.
    """

    bands: Bands
    of_code: Ints
    names: tuple[str, ...]
    rows: Ints

    @classmethod
    def of(cls, column: Coded, hierarchy: Mapping[str, Sequence[Any]]) -> "Atoms":
        """The values under one name of the `hierarchy` are never told apart."""
        parents = {spell(value): name for name, values in hierarchy.items() for value in values}
        if parents and not (
            len(column.labels) and not len(column.numbers) and column.labels.is_in([*parents]).any()
        ):
            raise InputError(
                f"The hierarchy of {column.name!r} names none of its values, or it holds "
                "numbers. Check it."
            )
        people = column.counts[0].astype(np.float64)
        named = people.copy()
        named[len(column.numbers) : -1] += (
            SMALLEST_CELL * column.labels.is_in([*parents]).to_numpy()
        )
        bands = Bands.of(
            column,
            named,
            SMALLEST_CELL,
            numbers=0,
            labels=_MOST_LABELS + len(parents),
            cuts=_cuts(column),
        )
        if bands.ranges:
            of_code = np.append(
                np.arange(bands.ranges) + 1, np.zeros(len(bands.labels) + 2, dtype=np.int64)
            )
            return cls(bands, of_code, (), of_code[bands.rows(0)])
        # Values of the hierarchy that no row has yet must find their group too.
        labels = (*bands.labels, *sorted(parents.keys() - {*bands.labels}))
        names, of_code = np.unique(
            [*(parents.get(each, each) for each in labels), "other", "missing"], return_inverse=True
        )
        codes = np.where(
            (own := bands.rows(0)) < len(bands.labels), own, own + len(labels) - len(bands.labels)
        )
        return cls(
            Bands(column, bands.cuts, labels, bands.of_id, bands.common),
            of_code,
            tuple(names.tolist()),
            of_code[codes],
        )

    @property
    def size(self) -> int:
        """The number of parts."""
        return int(self.of_code.max()) + 1

    def question(self, buckets: Ints) -> "Question":
        """For a bucket of each part."""
        sizes = np.bincount(self.rows, minlength=self.size)
        parts = [np.flatnonzero(buckets == each) for each in range(buckets.max() + 1)]
        if self.bands.ranges:
            spans = [
                self.bands.span(max(int(own[0]) - 1, 0), int(own[-1])) if own[-1] else ""
                for own in parts
            ]
            spans[0] = listed(
                [*filter(None, [spans[0]]), *["not given"] * bool(sizes[0] or not spans[0])],
                joint="or",
            )
            return Question(Feature.of(self.bands), buckets[self.of_code], tuple(spans))
        # The longest list needs no spelling out, and takes whatever is rare or new.
        rest = max(
            range(len(parts)),
            key=lambda at: (len(parts[at]), self.names.index("other") in parts[at]),
        )
        buckets = np.where(sizes > 0, buckets, rest)
        lists = [
            [self.names[at] for at in own[np.argsort(-sizes[own], kind="stable")] if sizes[at]]
            for own in parts
        ]
        names = [
            listed(own, 10**6, "or") if at != rest or len(own) == 1 else "any other"
            for at, own in enumerate(lists)
        ]
        return Question(Feature.of(self.bands), buckets[self.of_code], tuple(names))


@dataclass(frozen=True, eq=False)
class Question:
    """`answers[of_code[code]]` is what a value becomes."""

    feature: Feature
    of_code: Ints
    answers: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Scheme:
    """The columns that are still asked for. Only the `label` passes through as it is."""

    questions: tuple[Question, ...]
    label: str | None

    @property
    def columns(self) -> list[str]:
        """All that it reads."""
        return [each.feature.name for each in self.questions]

    def buckets(self, rows: Rows) -> Ints:
        """Shaped (rows, questions)."""
        own = [each.of_code[each.feature.codes(rows)] for each in self.questions]
        return np.array(own, dtype=np.int64).reshape(len(own), len(rows)).T

    def coarsened(self, rows: Rows) -> pl.DataFrame:
        """Each answer in words."""
        pairs = zip(self.questions, self.buckets(rows).T, strict=True)
        return pl.DataFrame(
            [pl.Series(each.feature.name, each.answers).gather(own) for each, own in pairs]
        )

    def save(self, path: FilePath) -> None:
        """Write the model file."""
        write_together({Path(path): self.writer()})

    def writer(self) -> Writer:
        """What `save` writes with."""
        questions = [
            {
                "feature": each.feature.to_json(),
                "of_code": each.of_code.tolist(),
                "answers": each.answers,
            }
            for each in self.questions
        ]
        return lambda path: write_archive(
            path, KIND, {"questions": questions, "label": self.label}, {}
        )


def load_scheme(path: FilePath) -> Scheme:
    """Read a file written by `minimize`."""
    return read_archive(path, KIND, _build)


def _build(content: Mapping[str, Any], _: Arrays) -> Scheme:
    questions = tuple(
        Question(
            Feature.from_json(each["feature"]),
            np.array(each["of_code"], dtype=np.int64),
            tuple(map(str, each["answers"])),
        )
        for each in content["questions"]
    )
    if not all(
        each.of_code.shape == (each.feature.size,)
        and 0 <= each.of_code.min() <= each.of_code.max() < len(each.answers)
        for each in questions
    ):
        raise ValueError("not a scheme")
    return Scheme(questions, content["label"])


def _cuts(column: Coded) -> Any:
    """A round number in each of some steps of the rows. A spike counts as one step."""
    counts, numbers = column.counts[0][: len(column.numbers)], column.numbers
    if len(numbers) < 2:
        return np.zeros(0)
    running = (
        counts.clip(max=max(counts.sum() // _MOST_RANGES, 1)).cumsum()
        if len(numbers) > _MOST_RANGES
        else np.arange(len(numbers)) + 1
    )
    spikes = np.flatnonzero(counts > counts.sum() / 8)
    ends = np.unique(
        [
            *np.searchsorted(running, running[-1] * np.linspace(0, 1, _MOST_RANGES + 1)),
            *spikes,
            *(spikes + 1).clip(max=len(numbers) - 1),
        ]
    )
    cuts = np.array(
        [roundest(numbers[low], numbers[high], column.dates) for low, high in pairwise(ends)]
    )
    return np.unique(cuts[~np.isnan(cuts)])
