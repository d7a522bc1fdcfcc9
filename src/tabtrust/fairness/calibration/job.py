"""`calibrate`: fit a repair to a model's scores."""

from typing import Annotated, Any

import numpy as np

from tabtrust import options
from tabtrust.data.dataset import Dataset
from tabtrust.data.direction import declared_signs
from tabtrust.data.label_types import LabelType
from tabtrust.data.labels import require_cutoff
from tabtrust.errors import InputError, column_names
from tabtrust.fairness.calibration.fitting import RepairMethod, Task
from tabtrust.fairness.calibration.private_job import calibrate_privately
from tabtrust.fairness.calibration.results import Calibration, PrivateCalibration
from tabtrust.fairness.reference import fixed_references
from tabtrust.files import FilePath, paths_among
from tabtrust.io.layout import LayoutOption
from tabtrust.options import Doc, Heading, Option, Range, kinds, public
from tabtrust.privacy.budget import DEFAULT_DELTA
from tabtrust.privacy.job import private_job
from tabtrust.privacy.ledger import Ledger
from tabtrust.privacy.unit import PrivacyUnit
from tabtrust.report.content import SMALLEST_CELL

_PRIVATE_ALPHA = 0.01
"""The error that a private repair tolerates by default. Chosen by hand."""


@public
def calibrate(
    data: options.Data = None,
    *,
    label: options.Label,
    score: Annotated[
        Any,
        Option(
            "--score",
            kinds.COLUMN,
            "The probabilities, points or amounts to correct. For classes, a column of each.",
            Heading.COLUMNS,
        ),
    ] = None,
    groups: options.Groups = None,
    method: Annotated[
        str | None,
        Option(
            "--method",
            kinds.TEXT,
            "The algorithm: auto by default, and multicalibration for a private repair.",
            shown_as="auto|multiaccuracy|multicalibration|boost",
            example="auto",
        ),
    ] = None,
    interval: Annotated[
        float | None,
        Option(
            "--interval",
            kinds.NUMBER,
            "For an amount: add prediction intervals that hold this share in every group.",
            allowed=Range(0.5, 1, excluded=(1,)),
            shown_as="LEVEL",
            example=0.9,
        ),
    ] = None,
    predicates: options.Predicates = None,
    features: options.Features = None,
    ignore: options.Ignore = (),
    codes: options.Codes = (),
    read_groups: Annotated[
        bool,
        Option(
            "--read-groups",
            kinds.SWITCH,
            "Let the score read the --groups columns. Often unlawful.",
            Heading.COLUMNS,
        ),
    ] = False,
    positive: options.Positive = None,
    label_type: options.LabelType = None,
    weight: options.Weight = None,
    cuts: options.Cuts = None,
    alpha: Annotated[
        float | None,
        Option(
            "--alpha",
            kinds.NUMBER,
            "The error to tolerate. Not for auto.",
            shown_as="A",
            example=0.01,
        ),
    ] = None,
    bin_width: options.BinWidth = 0.1,
    gamma: options.Gamma = 0.01,
    auditor: Annotated[
        str,
        Option("--auditor", kinds.TEXT, "What finds the errors, for boost.", shown_as="tree|ridge"),
    ] = "tree",
    learner: Annotated[Any, Doc("A scikit-learn regressor that finds the errors.")] = None,
    epsilon: Annotated[
        float | None,
        Option(
            "--epsilon",
            kinds.NUMBER,
            "Multicalibrate the groups under differential privacy, with this privacy loss.",
            Heading.PRIVACY,
            shown_as="E",
        ),
    ] = None,
    delta: options.Delta = DEFAULT_DELTA,
    schema: options.Schema = None,
    person: options.Person = None,
    rows_per_person: options.RowsPerPerson = 1,
    row_is_person: options.RowIsPerson = False,
    ledger: Annotated["FilePath | Ledger | None", options.LEDGER] = None,
    cutoff: Annotated[
        float,
        Option(
            "--cutoff",
            kinds.NUMBER,
            "Where the report's impact ratios cut the score: a probability, or points.",
            Heading.COLUMNS,
            shown_as="P",
        ),
    ] = 0.5,
    favourable: options.Favourable = None,
    reference: options.Reference = None,
    min_cell: options.MinCell = SMALLEST_CELL,
    layout: LayoutOption = None,
) -> Calibration | PrivateCalibration:
    """Correct a `score` that predicts the outcome in `label`, for every subgroup.

    The label is yes or no, an amount, or one of several classes. Each role names a column of
    `data`, or is an array. Without a score, the repair starts from 1/2, or from the mean amount.
    The default `method` is "auto", or "multicalibration" with an `epsilon` or a `learner`.
    `cutoff`, `favourable` and `reference` only say how the report reckons impact ratios. The rows
    of one `person` are held out together.

    The score reads no identifier, group or protected column, nor a copy of one, unless `features`
    names it or `read_groups` lets the `groups` in. Columns of `codes` are categories, not amounts.

    Example:
        >>> people = tabtrust.adult().head(2000).select("age", "sex", "income")
        >>> people = people.with_columns(score=people["age"] / 150)
        >>> result = tabtrust.calibrate(people, label="income", positive=">50K", score="score")
        >>> len(result.model.predict(people))
        2000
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
        interval=interval,
    )
    if epsilon is not None:
        if name != "multicalibration" or any(
            each is not None for each in (weight, learner, predicates, features)
        ):
            raise InputError(
                "--epsilon gives private multicalibration of the named groups only. Leave out "
                "other methods, weights, features, learners and predicates."
            )
        if interval is not None or label_type not in (None, LabelType.BINARY):
            raise InputError(
                "--epsilon is for a label of yes or no. Leave out --interval and --label-type."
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
    if (schema, ledger, rows_per_person) != (None, None, 1):
        raise InputError(
            "--schema, --rows-per-person and --ledger are for a private repair. Give --epsilon too."
        )
    declared_signs(favourable)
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
        label_type=label_type,
        weight=weight,
        cuts=cuts,
        person=person,
        favourable=favourable,
    )
    fixed = (
        fixed_references(
            reference, task.examples.families[0], np.ones(len(task.examples)), min_cell
        )
        if reference
        else {}
    )
    cutoff = task.base.as_probability(require_cutoff(cutoff))
    return Calibration(
        task.fit(),
        task,
        cutoff,
        task.favourable,
        fixed,
        min_cell,
        records.subtitle(),
        paths_among(data),
    )
