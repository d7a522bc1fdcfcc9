"""`explain`: the principal reasons for each adverse decision (12 CFR 1002.9(b)(2), comment 5)."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Annotated, Any

import numpy as np

from tabtrust import options
from tabtrust.arrays import Floats, Ints
from tabtrust.data.coding import numbers_in
from tabtrust.data.dataset import Dataset
from tabtrust.data.direction import Directions, suggested_by
from tabtrust.data.drift import check_rows
from tabtrust.data.traits import trait_named
from tabtrust.errors import InputError, column_names, require_column, require_whole
from tabtrust.files import FilePath, paths_among
from tabtrust.io.layout import LayoutOption
from tabtrust.options import Doc, Heading, Option, Range, kinds, public
from tabtrust.parsing.rows import Rows, spell
from tabtrust.report.content import SMALLEST_CELL
from tabtrust.rights.origin import TableOrigin
from tabtrust.rights.reasons.hybrids import (
    Hybrids,
    inputs_of,
    predictor,
    scored_class,
    select_columns,
)
from tabtrust.rights.reasons.result import METHODS, NOTHING, Basis, Reasons
from tabtrust.rights.reasons.shapley import DRAWS, shapley
from tabtrust.rights.reasons.wording import Wording, read_dictionary
from tabtrust.rights.scorecard.card import Card
from tabtrust.rights.scorecard.model import card_of
from tabtrust.rights.scorecard.newton import SCALE

_ADDED = r"adverse|near_tie|reason_\d+"


@public
def explain(
    model: Annotated[
        Any,
        Option(
            "MODEL",
            kinds.FILE,
            "A model made by `train` or `export`.",
            in_memory=True,
            example="scorecard.model",
        ),
    ],
    data: options.Data,
    *,
    cutoff: Annotated[
        float,
        Option(
            "--cutoff",
            kinds.NUMBER,
            "The probability at which the decision turns.",
            Heading.COLUMNS,
            shown_as="P",
        ),
    ],
    favourable: Annotated[
        str | Mapping[str, str],
        Option(
            "--favourable",
            kinds.ENDS,
            "Which end of the probability is good for the person.",
            Heading.COLUMNS,
            example="low",
        ),
    ],
    method: Annotated[
        str,
        Option(
            "--method",
            kinds.TEXT,
            "Compare with all applicants, or with those who just passed.",
            allowed=[*METHODS],
        ),
    ] = "all",
    applicants: Annotated[
        Any,
        Option(
            "--applicants",
            kinds.FILE,
            "Those applicants, if not the training rows.",
            in_memory=True,
        ),
    ] = None,
    wording: Annotated[
        Mapping[str, str] | FilePath | None,
        Option(
            "--wording",
            kinds.FILE,
            "A sentence for each column.",
            shown_as="FILE.json",
            example="wording.json",
        ),
    ] = None,
    prohibited: Annotated[
        Sequence[str],
        Option(
            "--prohibited",
            kinds.COLUMNS,
            "Further columns to warn of if they are reasons.",
            Heading.COLUMNS,
            example=["postcode"],
        ),
    ] = (),
    reasons: Annotated[
        int,
        Option(
            "--reasons", kinds.WHOLE, "The most reasons to give each person.", allowed=Range(1, 50)
        ),
    ] = 4,
    draws: Annotated[
        int, Doc("For a model that is no scorecard: the samples behind each Shapley value.")
    ] = DRAWS,
    positive: Annotated[Any, Doc("The class of a classifier whose chance is the score.")] = None,
    allow_drift: options.AllowDrift = False,
    min_cell: options.MinCell = SMALLEST_CELL,
    layout: LayoutOption = None,
) -> Reasons:
    """Rank each adverse row's columns by how far they fall below the mean of a reference.

    `model` is a scorecard or its file, a classifier with `predict_proba`, or a function from a
    table to scores. The reference is a table of `applicants`, or else a scorecard's own training
    rows. It is never `data`, so a person's reasons do not depend on who else is explained.

    Example:
        >>> people = tabtrust.adult().head(2000).select("education", "occupation", "income")
        >>> people = people.with_row_index("id")
        >>> model = tabtrust.train(people, label="income", positive=">50K", id="id").model
        >>> result = tabtrust.explain(model, people, cutoff=0.5, favourable="high")
        >>> "reason_1" in result.table.columns
        True
    """
    require_whole("draws", draws, 1, 10_000)
    card, records = card_of(model), Dataset.open(data, layout)
    lowest, highest = (0, 1) if isinstance(card, Card) or not callable(model) else (-np.inf, np.inf)
    if not isinstance(cutoff, Real) or not lowest <= float(cutoff) <= highest:
        raise InputError(f"--cutoff is a probability from 0 to 1, not {cutoff!r}.")
    if taken := [name for name in records.names if re.fullmatch(_ADDED, name)]:
        raise InputError(f"The table already has a column {taken[0]!r}. Rename it.")
    columns = tuple(card.columns if isinstance(card, Card) else inputs_of(model, records))
    words = read_dictionary(wording)
    for name in (flagged := column_names(prohibited, "--prohibited")):
        require_column(name, (*columns, *records.names), "--prohibited")
    if applicants is None and (not isinstance(card, Card) or card.reference is None):
        raise InputError(
            "Reasons compare a person with other applicants, and this model keeps none to compare "
            "with. Give a table of all applicants, approved and refused, as --applicants."
        )
    place, scored = scored_class(card, positive)
    meant = card.outcome if isinstance(card, Card) else f" is {scored or ''}"
    outcome, _, classes = meant.rpartition(" is ")
    directions = Directions.of_one("score", outcome, favourable or "", classes.split(" or "))
    favourable = directions.end("score")
    if positive is None and scored is not None:
        _require_meant(card.classes_, directions.signs["score"])
    rows = records.holding(columns)
    their_rows = None if applicants is None else Dataset.open(applicants, layout).holding(columns)
    sign, doubts, above = 1 if favourable == "high" else -1, [], 0
    meaning = scored and f"the chance of the class {scored}"
    if isinstance(card, Card):
        doubts, meaning = (
            check_rows(card.inputs, rows, allow_drift),
            f"the chance that {card.outcome}",
        )
        if their_rows is not None:
            theirs_too = check_rows(card.inputs, their_rows, allow_drift, "table of applicants")
            doubts += [f"Among the applicants: {each}" for each in theirs_too]
        usual, size, mean = _mean_points(card, their_rows, cutoff, sign, method)
        scores = card.chances(points := card.points(rows))
        adverse = (scores >= cutoff) != (sign > 0)
        values, exact = points[:, adverse] - usual[:, None], True
        if applicants is None and (bare := ~(-sign * values > NOTHING).any(axis=0)).any():
            # A strict cut-off refuses people who beat the mean, and they are owed reasons too.
            with suppress(InputError):
                passing = _mean_points(card, None, cutoff, sign, "cutoff")[0]
                values[:, bare] += (usual - passing)[:, None]
                above = int(bare.sum())
    else:
        predict = predictor(model, data, applicants, place)
        own, others = select_columns(data, columns), select_columns(applicants, columns)
        scores, theirs = predict(own), predict(others)
        adverse, pool = (scores >= cutoff) != (sign > 0), _pool(theirs, cutoff, sign, method)
        hybrids = Hybrids(predict, own, np.flatnonzero(adverse), others, pool)
        values, exact = shapley(hybrids, scores[adverse], theirs[pool], draws)
        size, mean = len(pool), float(theirs[pool].mean())
    _require_same_scores(rows, scores)
    return Reasons(
        columns,
        -sign * values,
        scores,
        adverse,
        reasons,
        Wording.of(words, columns, rows, adverse),
        tuple(name for name in columns if name in flagged or trait_named(name)),
        Basis(
            float(cutoff), favourable, method, size, mean, exact, meaning, applicants is None, above
        ),
        (*(f"{each}. Check which end is good." for each in directions.doubts), *doubts),
        min_cell,
        TableOrigin.of(records),
        rows,
        paths_among(model, data, applicants, wording),
    )


def _require_meant(classes: Any, sign: int) -> None:
    """The order of classes follows from their spelling, so their words must not go against it."""
    first, second = map(spell, classes)
    if (suggested_by(second) or -suggested_by(first)) == -sign:
        raise InputError(
            f"The classifier's classes are {first!r} and {second!r}, and its score is the chance "
            f"of {second!r}. Say which of them the cutoff is a chance of with positive=CLASS."
        )


def _mean_points(
    card: Card, applicants: Rows | None, cutoff: float, sign: int, method: str
) -> tuple[Floats, int, float]:
    """Each column's mean log odds in the reference; and its size and its mean score."""
    if applicants is not None:
        chances = card.chances(points := card.points(applicants))
        pool = _pool(chances, cutoff, sign, method)
        return points[:, pool].mean(axis=1), len(pool), float(chances[pool].mean())
    stored = card.reference
    assert stored is not None
    pool = _pool(card.chances(stored.points.T / SCALE), cutoff, sign, method, stored.people)
    people = stored.people[pool]
    means = stored.overall if method == "all" else people @ stored.points[pool] / people.sum()
    return means / SCALE, int(people.sum()), float(np.average(stored.scores[pool], weights=people))


def _pool(
    chances: Floats, cutoff: float, sign: int, method: str, people: Floats | None = None
) -> Ints:
    """The rows, or bands of so many `people`, whose mean a person is compared with.

    Equal scores go in together.
    """
    pool, people = np.arange(len(chances)), np.ones(len(chances)) if people is None else people
    if method == "cutoff" and (pool := pool[(chances >= cutoff) == (sign > 0)]).size:
        gaps = abs(chances[pool] - cutoff)
        running = people[pool][order := gaps.argsort()].cumsum()
        pool = pool[gaps <= gaps[order[np.searchsorted(10 * running, running[-1])]]]
    if people.sum() < 2 or not pool.size:
        raise InputError(
            "Reasons compare a person with other applicants, and there are none to use. Check "
            "--cutoff, or give a table of them as --applicants."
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
