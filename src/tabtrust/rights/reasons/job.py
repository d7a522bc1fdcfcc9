"""`explain`: the principal reasons for each adverse decision (12 CFR 1002.9(b)(2), comment 5)."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.errors import InputError, column_names, require_column, require_whole
from tabtrust.fairness import outcomes
from tabtrust.fairness.records import Records
from tabtrust.files import FilePath, paths_among
from tabtrust.rights.reasons.hybrids import Hybrids, inputs_of, narrowed, predictor
from tabtrust.rights.reasons.result import METHODS, Basis, Reasons
from tabtrust.rights.reasons.shapley import DRAWS, shapley
from tabtrust.rights.reasons.wording import Wording, read_dictionary
from tabtrust.rights.scorecard.card import Card
from tabtrust.rights.scorecard.model import card_of
from tabtrust.table.coding import numbers_in
from tabtrust.table.layout import Layout
from tabtrust.table.rows import Rows

_ADDED = r"adverse|near_tie|reason_\d+"
_PROHIBITED = (
    r"(?i)(^|[^a-z])(race|ethnic\w*|colou?r|religion|nationality|national.origin|native.country"
    r"|sex|gender|marital\w*|age|public.assistance)([^a-z]|$)"
)


def explain(
    model: Any,
    data: Any,
    *,
    cutoff: float,
    favourable: str,
    method: str = "all",
    applicants: Any = None,
    wording: Mapping[str, str] | FilePath | None = None,
    prohibited: Sequence[str] = (),
    reasons: int = 4,
    draws: int = DRAWS,
    layout: Layout | None = None,
) -> Reasons:
    """Rank each adverse row's columns by how far they fall below the mean of a reference.

    `model` is a scorecard or its file, a classifier with `predict_proba`, or a function from a
    table to scores. The `applicants` of the reference are those in `data`, unless others are given.
    """
    outcomes.require_end(favourable)
    require_whole("--reasons", reasons, 1, 50)
    require_whole("draws", draws, 1, 10_000)
    if method not in METHODS:
        raise InputError(f"--method must be all or cutoff, not {method!r}.")
    card, records = card_of(model), Records.open(data, layout)
    lowest, highest = (0, 1) if isinstance(card, Card) or not callable(model) else (-np.inf, np.inf)
    if not isinstance(cutoff, Real) or not lowest <= float(cutoff) <= highest:
        raise InputError(f"--cutoff is a probability from 0 to 1, not {cutoff!r}.")
    if taken := [name for name in records.names if re.fullmatch(_ADDED, name)]:
        raise InputError(f"The table already has a column {taken[0]!r}. Rename it.")
    columns = tuple(card.columns if isinstance(card, Card) else inputs_of(model, records))
    words = read_dictionary(wording)
    for name in (flagged := column_names(prohibited, "--prohibited")):
        require_column(name, (*columns, *records.names), "--prohibited")
    rows, others = records.holding(columns), data if applicants is None else applicants
    their_rows = rows if applicants is None else Records.open(applicants, layout).holding(columns)
    sign, doubts = 1 if favourable == "high" else -1, []

    def judged(scores: Floats, theirs: Floats) -> tuple[Flags, Ints]:
        return (scores >= cutoff) != (sign > 0), _pool(theirs, cutoff, sign, method)

    if isinstance(card, Card):
        points, doubts = card.points(rows), card.unfamiliar(rows)
        their_points, meaning = points, f"the chance that {card.outcome}"
        if applicants is not None:
            their_points = card.points(their_rows)
            doubts += [f"Among the applicants: {each}" for each in card.unfamiliar(their_rows)]
        adverse, pool = judged(scores := card.chances(points), theirs := card.chances(their_points))
        values, exact = points[:, adverse] - their_points[:, pool].mean(axis=1, keepdims=True), True
    else:
        predict = predictor(model, data, others)
        own, others = narrowed(data, columns), narrowed(others, columns)
        scores, classes = predict(own), getattr(model, "classes_", ())
        meaning = f"the chance of the class {classes[1]}" if len(classes) == 2 else None
        adverse, pool = judged(scores, theirs := scores if applicants is None else predict(others))
        hybrids = Hybrids(predict, own, np.flatnonzero(adverse), others, pool)
        values, exact = shapley(hybrids, scores[adverse], theirs[pool], draws)
    _require_same_scores(rows, scores)
    mean = float(theirs[pool].mean())
    return Reasons(
        columns,
        -sign * values,
        scores,
        adverse,
        reasons,
        Wording.of(words, columns, rows, adverse),
        tuple(name for name in columns if name in flagged or _is_suspect(name)),
        Basis(float(cutoff), favourable, method, len(pool), mean, exact, meaning),
        tuple(doubts),
        records,
        rows,
        paths_among(model, data, applicants, wording),
    )


def _pool(chances: Floats, cutoff: float, sign: int, method: str) -> Ints:
    """The reference rows whose mean a person is compared with. Equal scores go in together."""
    pool = np.arange(len(chances))
    if method == "cutoff" and (pool := pool[(chances >= cutoff) == (sign > 0)]).size:
        gaps = abs(chances[pool] - cutoff)
        pool = pool[gaps <= np.sort(gaps)[(len(gaps) - 1) // 10]]
    if len(chances) < 2 or not pool.size:
        raise InputError(
            "Reasons compare a person with other applicants, and there are none to use. Give a "
            "table of them as --applicants."
        )
    return pool


def _require_same_scores(rows: Rows, scores: Floats) -> None:
    """A `prediction` from `apply` is kept. Any other would contradict the decisions beside it."""
    given, stray = numbers_in(rows, "prediction") if "prediction" in rows.names else (scores, None)
    if stray or not np.allclose(given, scores):
        raise InputError(
            "The table already has a column 'prediction', with other scores than this model "
            "gives. Rename it."
        )


def _is_suspect(name: str) -> bool:
    return bool(re.search(_PROHIBITED, re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))
