"""Opening and applying a model of any kind."""

from typing import Any

from tabtrust.archive import kind_of
from tabtrust.calibration import repair
from tabtrust.calibration.applying import Scored, unfamiliar
from tabtrust.errors import InputError
from tabtrust.fairness.records import Records
from tabtrust.files import FilePath, paths_among
from tabtrust.rights.minimising import scheme
from tabtrust.rights.minimising.result import Coarsened
from tabtrust.rights.scorecard import card
from tabtrust.rights.scorecard.model import Scorecard, load_card, load_scorecard
from tabtrust.synthesis.model import SyntheticModel, load_synthetic
from tabtrust.table.layout import Layout


def load_model(
    path: FilePath,
) -> SyntheticModel | repair.Repair | Scorecard | card.Card | scheme.Scheme:
    """Read any model file that tabtrust wrote."""
    match kind_of(path):
        case repair.KIND:
            return repair.load_repair(path)
        case card.KIND:
            return load_scorecard(path)
        case scheme.KIND:
            return scheme.load_scheme(path)
    return load_synthetic(path)


def apply(
    model: Any,
    data: Any,
    *,
    score: Any = None,
    column: str = "prediction",
    layout: Layout | None = None,
) -> Scored | Coarsened:
    """Score or coarsen a table with what `calibrate`, `train` or `minimize` made, or with its file.

    For a repair, `score` is the column or array of base scores, if not the one that it names.
    """
    if paths_among(model):
        fitted = load_card(model) if kind_of(model) == card.KIND else load_model(model)
    else:
        fitted = getattr(own := getattr(model, "model", model), "card", own)
    if not isinstance(fitted, repair.Repair | card.Card | scheme.Scheme):
        raise InputError(
            "`apply` takes a model made by calibrate, train or minimize. For synthetic rows, "
            "use `sample`."
        )
    if score is not None and not isinstance(fitted, repair.Repair):
        raise InputError("--score is for a repair made by calibrate. Leave it out.")
    records, inputs = Records.open(data, layout), paths_among(model, data)
    if isinstance(fitted, scheme.Scheme):
        return Coarsened(fitted, records, records.holding(fitted.columns), inputs)
    if column in records.names:
        raise InputError(
            f"The table already has a column {column!r}. Name the new one with --column."
        )
    if isinstance(fitted, card.Card):
        rows = records.holding(fitted.columns)
        return Scored(
            fitted,
            fitted.chances(fitted.points(rows)),
            column,
            fitted.unfamiliar(rows),
            records,
            rows,
            inputs,
        )
    rows, scores = fitted.read(records, score)
    return Scored(
        fitted,
        fitted.corrected(rows, scores),
        column,
        unfamiliar(fitted, rows),
        records,
        rows,
        inputs,
    )
