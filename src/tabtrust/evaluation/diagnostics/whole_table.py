"""Problems of the release as a whole: its length, its relations, and what is learnt from it."""

import math
from collections.abc import Iterator

from tabtrust.aggregates.proportions import critical_value
from tabtrust.aggregates.suppression import step_for
from tabtrust.data.binning import describe
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.diagnostics.problems import Limits, Problem, ProblemKind
from tabtrust.evaluation.groups.comparison import AuditComparison, GroupStatus
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.evaluation.usefulness.measures import POORLY_KEPT, WELL_KEPT, Usefulness
from tabtrust.fairness.questions import SELECTION, SIZEABLE

# All are set by hand.
FEWEST_ROWS = 50
"""In a shorter release, chance decides every figure."""
_COUNT_GAP = Limits(0.04, 0.08)
"""As a share of the real rows, or of their total weight."""
_LIKE_THE_REAL_COUNT = 0.81, 1.49
"""Between these multiples of the real count, a user would take the release's for that."""
_LEAST_RELATIONS = 0.03
"""The error of pairs that shuffling must add to chance's, for their loss to mislead."""
_LEAST_SCORE_LOST, _SCORE_ERRORS = 0.1, 3
"""The least score that a model must lose: this, and so many over the root of its test rows."""


def length(tables: Tables, chance: Chance) -> Iterator[Problem]:
    """A length that was plainly chosen misleads nobody, and one near the real length does."""
    real, synthetic = (each.rows for each in tables.scope.inputs[: RELEASED + 1])
    if synthetic < min(FEWEST_ROWS, real / 4):
        yield Problem(ProblemKind.TOO_FEW_ROWS, (), True, real, synthetic)
        return
    if is_chosen_length(real, synthetic):
        return
    error = critical_value(chance.level / 2) * math.sqrt((real + synthetic) * tables.cluster_size)
    kind, ratio = ProblemKind.ROW_COUNT, synthetic / real
    if tables.weights and tables.scope.inputs[RELEASED].weighted:
        kind = ProblemKind.TOTAL_WEIGHT
        ratio *= float(tables.weights[RELEASED].mean() / tables.weights[REAL].mean())
        error = (
            critical_value(chance.level / 2)
            * real
            * math.sqrt(1 / chance.real + 1 / chance.synthetic)
        )
    if abs(ratio - 1) >= max(_COUNT_GAP.warning, error / real):
        yield Problem(kind, (), abs(ratio - 1) >= _COUNT_GAP.misleading, 1.0, round(ratio, 2))


def is_chosen_length(real: int, synthetic: int) -> bool:
    """Whether the release is far from the real length, or has a round one of its own."""
    low, high = _LIKE_THE_REAL_COUNT
    is_round = str(synthetic).rstrip("0") in {*"123456789", "15", "25", "75"} and synthetic >= 100
    return synthetic != real and (is_round or not low < synthetic / real < high)


def relations(usefulness: Usefulness, tables: Tables, chance: Chance) -> Iterator[Problem]:
    """Whether pairs of columns are little better than shuffled."""
    kept = None if usefulness.associations is None else usefulness.associations.agreement.kept
    if kept is None or kept >= WELL_KEPT:
        return
    error = usefulness.closeness[1].error
    # Other real people are further from the real rows than a resample of those is.
    rounding = step_for(tables.rows(REAL) / 2, chance.min_cell) / 2
    by_chance = 1.2 * (error.resampled + rounding) * math.sqrt(1 + chance.synthetic / chance.real)
    if tables.released_person is None:
        # Only then were rows resampled, and not people.
        by_chance *= math.sqrt(tables.cluster_size)
    room = error.shuffled - by_chance
    if room >= max(_LEAST_RELATIONS, by_chance / 2) and error.shuffled - error.synthetic < (
        POORLY_KEPT * room
    ):
        yield Problem(ProblemKind.RELATIONS, (), True, error.resampled, error.synthetic)


def prediction(usefulness: Usefulness, tables: Tables) -> Iterator[Problem]:
    """Whether a model trained on the release is little better than a guess."""
    if (model := usefulness.prediction) is None:
        return
    scores, counts = (
        next(iter(model.metrics.values())),
        tables.column(model.target, "").counts[REAL],
    )
    # A rare outcome has few cases to test on, however many rows there are.
    varied = min(2 * (1 - counts.max() / counts.sum()), 1)
    rows = varied * min(model.test_rows, tables.rows(RELEASED) / 4) / tables.cluster_size
    least = max(_LEAST_SCORE_LOST, _SCORE_ERRORS / math.sqrt(max(rows, 1)))
    is_poor = scores.kept is not None and scores.kept < POORLY_KEPT
    if is_poor and scores.resampled - max(scores.synthetic, scores.shuffled) >= least:
        yield Problem(
            ProblemKind.PREDICTION, (model.target,), True, scores.resampled, scores.synthetic
        )


def group_rates(audit: AuditComparison, chance: Chance) -> Iterator[Problem]:
    """Large groups about which an audit of the release reaches the wrong conclusion."""
    rows = [(table, row) for table in audit.tables for row in table.rows]
    for table, row in rows:
        real, synthetic = row.real.rate, row.synthetic.rate
        if table.measure != SELECTION or row.count < SIZEABLE or real is None or synthetic is None:
            continue
        if row.carries_over is False and not row.borderline and row.fate != GroupStatus.KEPT:
            own = Chance(row.count, max(row.synthetic.count, 1), chance.level, chance.min_cell)
            if own.shares_differ(real, synthetic, len(rows)):
                name = describe(table.columns, row.group)
                yield Problem(ProblemKind.GROUP_RATE, table.columns, True, real, synthetic, name)
