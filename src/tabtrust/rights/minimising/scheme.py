"""What is asked of each column: a few buckets with names, fit for a form."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Ints
from tabtrust.data.binning import Binning
from tabtrust.data.drift import ModelInput
from tabtrust.files import FilePath, Writer, write_together
from tabtrust.io.archive import Arrays, read_archive, write_archive
from tabtrust.parsing.rows import Rows

KIND = "minimiser"
BLANK, OTHER = -1, "any other"


@dataclass(frozen=True, eq=False)
class FormQuestion:
    """`answers[of_code[code]]` is what a value becomes, unless that is `BLANK`.

    A long list of values is cut short there, and is whole `in_full`.
    """

    binning: Binning
    of_code: Ints
    answers: tuple[str, ...]
    in_full: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Scheme:
    """A form that asks for less: fewer columns, and coarser answers.

    Attributes:
        questions: The answers that each column may still have.
        columns: All that it reads.
        inputs: The columns that are checked for drift.
        label: The one column that passes through as it is.
    """

    questions: tuple[FormQuestion, ...]
    label: str | None

    @property
    def columns(self) -> list[str]:
        """All that it reads."""
        return [each.binning.name for each in self.questions]

    @property
    def inputs(self) -> list[ModelInput]:
        """The columns that are checked for drift."""
        return [each.binning.as_input() for each in self.questions]

    def buckets(self, rows: Rows) -> Ints:
        """Shaped (rows, questions)."""
        own = [each.of_code[each.binning.codes(rows)] for each in self.questions]
        return np.array(own, dtype=np.int64).reshape(len(own), len(rows)).T

    def coarsened(self, rows: Rows) -> pl.DataFrame:
        """Each answer in words."""
        pairs = zip(self.questions, self.buckets(rows).T, strict=True)
        return pl.DataFrame(
            [pl.Series(each.binning.name, [*each.answers, None]).gather(own) for each, own in pairs]
        )

    def save(self, path: FilePath) -> None:
        """Write the model file."""
        write_together({Path(path): self.writer()})

    def writer(self) -> Writer:
        """What `save` writes with."""
        questions = [
            {
                "feature": each.binning.to_json(),
                "of_code": each.of_code.tolist(),
                "answers": each.answers,
                "in_full": each.in_full,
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
        FormQuestion(
            Binning.from_json(each["feature"]),
            np.array(each["of_code"], dtype=np.int64),
            tuple(map(str, each["answers"])),
            tuple(map(str, each["in_full"])),
        )
        for each in content["questions"]
    )
    if not all(
        each.of_code.shape == (each.binning.size,)
        and BLANK <= each.of_code.min() <= each.of_code.max() < len(each.answers)
        for each in questions
    ):
        raise ValueError("not a scheme")
    return Scheme(questions, content["label"])
