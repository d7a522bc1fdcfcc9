"""`calibrate`: fit a repair to a model's scores."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tabtrust.data.dataset import Dataset
from tabtrust.data.direction import Favourable, declared_signs
from tabtrust.errors import InputError, column_names, require_whole
from tabtrust.fairness.calibration.fitting import RepairMethod, Task
from tabtrust.fairness.calibration.private_job import calibrate_privately
from tabtrust.fairness.calibration.results import Calibration, PrivateCalibration
from tabtrust.files import FilePath, paths_among
from tabtrust.io.layout import Layout
from tabtrust.privacy.budget import DEFAULT_DELTA
from tabtrust.privacy.job import private_job
from tabtrust.privacy.ledger import Ledger
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.report.content import SMALLEST_CELL

_PRIVATE_ALPHA = 0.01


def calibrate(
    data: Any = None,
    *,
    label: Any,
    score: Any = None,
    groups: Any = None,
    method: str | None = None,
    predicates: Mapping[str, Callable[[Any], Any]] | None = None,
    features: Any = None,
    ignore: Sequence[str] = (),
    codes: Sequence[str] = (),
    read_groups: bool = False,
    positive: Any = None,
    weight: Any = None,
    cuts: Mapping[str, Sequence[Any]] | None = None,
    alpha: float | None = None,
    bin_width: float = 0.1,
    gamma: float = 0.01,
    auditor: str = "tree",
    learner: Any = None,
    epsilon: float | None = None,
    delta: float = DEFAULT_DELTA,
    schema: FilePath | Mapping[str, Any] | None = None,
    person: str | None = None,
    rows_per_person: int = 1,
    row_is_person: bool = False,
    ledger: FilePath | Ledger | None = None,
    cutoff: float = 0.5,
    favourable: Favourable = None,
    min_cell: int = SMALLEST_CELL,
    layout: Layout | None = None,
) -> Calibration | PrivateCalibration:
    """Correct a `score`, the probability of the outcome in `label`, for every subgroup.

    Each role names a column of `data`, or is an array. Without a score, the repair starts from 1/2.
    The default `method` is "auto", or "multicalibration" with an `epsilon` or a `learner`. `cutoff`
    and `favourable` only say how the report reckons impact ratios.

    The score reads no identifier, group or protected column, nor a copy of one, unless `features`
    names it or `read_groups` lets the `groups` in. Columns of `codes` are categories, not amounts.
    """
    is_private = epsilon is not None
    name = method or ("multicalibration" if is_private or learner is not None else "auto")
    alpha = _PRIVATE_ALPHA if is_private and alpha is None and name != "auto" else alpha
    chosen = RepairMethod(
        name=name,
        alpha=alpha,
        bin_width=bin_width,
        gamma=gamma,
        auditor=auditor,
        learner=learner,
        read_groups=read_groups,
    )
    if epsilon is not None:
        if name != "multicalibration" or any(
            each is not None for each in (weight, learner, predicates, features)
        ):
            raise InputError(
                "--epsilon gives private multicalibration of the named groups only. Leave out "
                "other methods, weights, features, learners and predicates."
            )
        if not isinstance(label, str) or not isinstance(score, str | None):
            raise InputError("A private repair takes a table, and the names of its columns.")
        groups, cuts = column_names(groups, "--groups"), cuts or {}
        job = private_job(
            data,
            epsilon=epsilon,
            delta=delta,
            unit=PrivacyUnit(person, rows_per_person, row_is_person),
            schema=schema,
            ledger=ledger,
            layout=layout,
            named=[each for each in groups if each not in cuts],
        )
        return calibrate_privately(
            job, chosen, label=label, score=score, groups=groups, positive=positive, cuts=cuts
        )
    if (schema, person, ledger, rows_per_person) != (None, None, None, 1):
        raise InputError(
            "--schema, --person and --ledger are for a private repair. Give --epsilon too."
        )
    declared_signs(favourable)
    require_whole("--min-cell", min_cell, 1, 10**6)
    if not isinstance(cutoff, int | float) or not 0 <= cutoff <= 1:
        raise InputError(f"--cutoff must be from 0 to 1, not {cutoff!r}.")
    records = Dataset.open(data, layout)
    task = Task.read(
        records,
        chosen,
        label=label,
        score=score,
        groups=groups,
        predicates=predicates,
        features=features,
        ignore=ignore,
        codes=codes,
        positive=positive,
        weight=weight,
        cuts=cuts,
        favourable=favourable,
    )
    return Calibration(
        task.fit(), task, cutoff, task.favourable, min_cell, records.subtitle(), paths_among(data)
    )
