"""`train`: fit a scorecard."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.arrays import Ints
from tabtrust.calibration.private import LabelCoder
from tabtrust.errors import InputError, column_names
from tabtrust.fairness import outcomes
from tabtrust.fairness.outcomes import Classes, YesNo
from tabtrust.fairness.records import Records
from tabtrust.files import FilePath, paths_among
from tabtrust.kernels import in_threads
from tabtrust.report.content import Finding, Report, Result, Section, Table
from tabtrust.report.words import counted, listed
from tabtrust.rights.scorecard.cells import COARSE, FINE, cells_of, in_words
from tabtrust.rights.scorecard.model import NEVER, Recipe, Scorecard
from tabtrust.rights.scorecard.newton import FINAL_SCALE
from tabtrust.table.coding import Coded
from tabtrust.table.layout import Layout
from tabtrust.table.rows import Rows, spell


@dataclass(frozen=True, eq=False, repr=False)
class Training(Result):
    """`left_out` rows had no label, and are not in the model."""

    model: Scorecard
    left_out: int
    protected: tuple[Path, ...] = ()

    def write(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write the model file, and perhaps the report too."""
        self.write_with({Path(path): self.model.writer()}, report)

    def report(self) -> Report:
        card = self.model.card
        text = f"A scorecard on {counted(len(self.model), 'row')}."
        text += f" Left out, for having no label: {self.left_out:,}." * bool(self.left_out)
        secret = (
            "The model file holds each person's id and binned row, so guard it like the table. "
            "`tabtrust export` writes the weights alone, for deployment."
        )
        summary = [
            Finding(text),
            card.reading(),
            Finding(card.fingerprint, lead="Fingerprint:"),
            Finding(secret, warning=True),
        ]
        rows = [
            [
                name,
                in_words(cell, card.digits),
                f"{card.weight(name, cell) / FINAL_SCALE:+z.2f}",
            ]
            for name, own in card.weights.items()
            for cell in sorted((each for each in own if each[0] in "#@="), key=_position)
        ]
        note = Finding(
            f"Log odds start at {card.base / FINAL_SCALE:+.2f}, and each column adds its points. A "
            "rare number gets those of a wider range, and a rare category none."
        )
        return Report(
            "Scorecard",
            summary,
            [Section("Points", [note, Table(["column", "value", "points"], rows, (2,))])],
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "fingerprint": self.model.fingerprint,
            "rows": len(self.model),
            "left_out": self.left_out,
            "reads": self.model.card.columns,
        }


def train(
    data: Any,
    *,
    label: str,
    id: str,
    positive: Any = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    consent: str | None = None,
    coarse: bool = False,
    layout: Layout | None = None,
) -> Training:
    """Fit an additive model of `label`, from which each person in `id` can be removed exactly.

    `consent` is a column of the last day on which each row may be used. A `coarse` scorecard has
    wide ranges, whose reasons are easier to act on.
    """
    records = Records.open(data, layout)
    roles = [
        name
        for role, each in {"label": label, "id": id, "consent": consent}.items()
        if (name := records.one(role, each))
    ]
    if not isinstance(label, str) or not isinstance(id, str) or len(set(roles)) < len(roles):
        raise InputError("--label, --id and --consent each name a column of their own.")
    given = (
        records.names
        if features is None
        else records.several("features", column_names(features, "--features"))
    )
    columns = tuple(
        sorted({*given} - {*roles, *records.several("ignore", column_names(ignore, "--ignore"))})
    )
    if not columns:
        raise InputError("No column is left to learn from. Ignore fewer.")
    rows = records.read()
    classes = Classes.of(rows, label, "label")
    read = YesNo.of(classes, "label", wanted := outcomes.positives(positive, [classes]))
    # Each label is read alone, so that nobody's presence changes how another's is read.
    coder = LabelCoder(label, frozenset(spell(each).lower() for each in wanted))
    answers, ids = rows.map(label, coder.encode), _ids(rows, id)
    order = ids.arg_sort().to_numpy().astype(np.int64)
    order = order[answers[order] < 2]
    outcomes.require_both(read, order)
    kept, digits = rows.take(order), COARSE if coarse else FINE
    cells, codes = zip(*in_threads(lambda name: cells_of(kept, name, digits), columns), strict=True)
    outcome = f"{label} is {listed(sorted(coder.positive) or ['yes'], joint='or')}"
    recipe = Recipe(outcome, id, consent, columns, digits)
    model = Scorecard(
        recipe,
        ids.gather(order),
        answers[order] == 1,
        _expiry(kept, consent),
        cells,
        np.array(codes),
    )
    return Training(model, len(rows) - len(order), paths_among(data))


def _ids(rows: Rows, name: str) -> pl.Series:
    texts, places, _ = rows.factorised(name)
    ids = texts.str.replace(r"^(-?[0-9]+)\.0*$", "${1}").gather(places)
    if ids.has_nulls():
        raise InputError(
            f"Row {ids.is_null().arg_true()[0] + 1:,} has no {name!r}, so it could never be "
            "forgotten. Fill it in, or remove the row."
        )
    return ids


def _expiry(rows: Rows, name: str | None) -> Ints:
    if name is None:
        return np.full(len(rows), NEVER, dtype=np.int32)
    column = Coded.of(name, [rows])
    if len(column.labels) or (len(column.numbers) and not column.dates):
        raise InputError(
            f"--consent needs dates, or blanks for no end, but {name!r} holds others. Write them "
            "as 2030-12-31."
        )
    return np.append(np.floor(column.numbers), NEVER).astype(np.int32).take(column.ids[0])


def _position(cell: str) -> tuple[float, str]:
    return float(cell[1:]) if cell[0] == "#" else np.inf, cell
