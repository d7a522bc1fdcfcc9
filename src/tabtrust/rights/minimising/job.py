"""`minimize`: the coarsest version of each column on which a model does nearly as well."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Annotated, Any

import numpy as np

from tabtrust import options
from tabtrust.arrays import Ints
from tabtrust.data.coding import Coded
from tabtrust.data.copies import SAME_AS_A_GROUP, GroupColumns
from tabtrust.data.dataset import Dataset
from tabtrust.data.features import FeatureChoice, coded
from tabtrust.data.identifiers import named_like_key
from tabtrust.errors import InputError, column_names, require_column
from tabtrust.files import FilePath, paths_among, read_json
from tabtrust.io.layout import LayoutOption
from tabtrust.kernels import in_threads
from tabtrust.options import Heading, Option, Range, kinds, public
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import SMALLEST_CELL, silent
from tabtrust.report.words import listed
from tabtrust.rights.minimising.form_column import FormColumn
from tabtrust.rights.minimising.result import LearningCurvePoint, Minimisation
from tabtrust.rights.minimising.retraining import Retraining
from tabtrust.rights.minimising.scheme import Scheme
from tabtrust.rights.minimising.scoring import AMOUNT_METRICS, CLASS_METRICS, METRICS
from tabtrust.rights.minimising.searching import choose
from tabtrust.rights.minimising.target import FEWEST_PEOPLE, Target

SENSITIVE_COST = 5.0
_MOST_ROWS, _MOST_COLUMNS = 100_000, 200
"""These bound the time that retraining takes. They and the next were chosen by hand."""
_ENOUGH_FOR_ONE_FOLD = 8_000
"""In a shorter table, every row is held out in its turn."""


@public
def minimize(
    data: options.Data,
    *,
    label: options.Label,
    max_loss: Annotated[
        float,
        Option(
            "--max-loss",
            kinds.NUMBER,
            "How much of the metric may be lost.",
            allowed=Range(0, 1),
            shown_as="L",
        ),
    ] = 0.01,
    metric: Annotated[
        str | None,
        Option(
            "--metric",
            kinds.TEXT,
            "What a model is judged by: by default auc, for an amount r2, or d2 if it is skewed.",
            allowed=[*METRICS],
            example="auc",
        ),
    ] = None,
    label_type: options.LabelType = None,
    positive: options.Positive = None,
    features: options.Features = None,
    ignore: options.Ignore = (),
    codes: options.Codes = (),
    person: options.Person = None,
    sensitive: Annotated[
        Sequence[str],
        Option(
            "--sensitive",
            kinds.COLUMNS,
            "Columns to keep only if the limit needs them.",
            Heading.COLUMNS,
            example=["sex", "race"],
        ),
    ] = (),
    costs: Annotated[
        Mapping[str, float] | None,
        Option(
            "--cost",
            kinds.COSTS,
            "A column's cost, in place of 1.",
            argument="costs",
            example={"postcode": 10},
        ),
    ] = None,
    hierarchy: Annotated[
        Mapping[str, Mapping[str, Sequence[Any]]] | FilePath | None,
        Option(
            "--hierarchy",
            kinds.FILE,
            "Each column's named groups of values, which are never told apart.",
            shown_as="FILE.json",
            example="hierarchy.json",
        ),
    ] = None,
    min_cell: options.MinCell = SMALLEST_CELL,
    layout: LayoutOption = None,
    progress: options.Progress = silent,
) -> Minimisation:
    """Find the fewest buckets with which a model of `label` loses at most `max_loss` of a `metric`.

    The label is yes or no, one of several classes, or an amount.
    The form asks for no identifier or protected column, nor a copy of one, unless `features` names
    it. A `sensitive` column, or a copy of one, is kept only if the limit cannot be met without it.
    A split of a column must gain in proportion to its cost, which is 1, or 5 if it is sensitive.
    The rows of one `person`, by default an identifier that repeats, are held out together.
    No answer is of fewer than `min_cell` people.

    Example:
        >>> people = tabtrust.adult().head(1000).select("education", "relationship", "income")
        >>> result = tabtrust.minimize(people, label="income", positive=">50K", max_loss=0.05)
        >>> result.passes
        True
    """
    records, groups = Dataset.open(data, layout), _hierarchy(hierarchy)
    roles = records.assign(label=label, person=person)
    name_of_label, owner = str(roles.label), roles.person
    secrets = records.several("sensitive", column_names(sensitive, "--sensitive"))
    choice = FeatureChoice.by_name(records, features, ignore, codes=codes)
    if len(choice.names) > _MOST_COLUMNS:
        raise InputError(
            f"There are {len(choice.names):,} columns, and the limit is {_MOST_COLUMNS}. Choose "
            "some with --features."
        )
    _check_costs(choice.candidates, costs or {})
    for name in groups:
        require_column(name, choice.candidates, "--hierarchy")
    rows = records.read()
    outcome, metric = _with_metric(Target.of(rows, roles, positive, label_type), metric)
    unasked = (name for name in records.names if name not in (name_of_label, *choice.asked))
    owner, persons = _persons(rows, owner, unasked)
    folds = _folds(outcome, persons)
    choice = choice.by_values(rows)
    choice.require_some()
    choice.require_no_label_copy(rows, outcome.label)
    names = choice.names

    progress("Training on everything", 0.1)
    form_columns = in_threads(
        lambda name: FormColumn.of(
            coded(rows, name, choice.codes), groups.get(name, {}), persons, min_cell
        ),
        names,
    )
    trial = Retraining(form_columns, outcome, folds, metric, min_cell)
    progress("Searching for buckets", 0.2)
    hidden = [coded(rows, name, choice.codes) for name in secrets]
    dear = _sensitive(form_columns, hidden)
    prices = [
        (costs or {}).get(name, SENSITIVE_COST if at in dear else 1.0)
        for at, name in enumerate(names)
    ]
    (step, candidate), tried = choose(trial, prices, dear, max_loss)
    buckets = candidate[-1]
    progress("Checking what is left", 0.8)
    kept = [
        each.question(own) for each, own in zip(form_columns, buckets, strict=True) if own.any()
    ]
    scheme = Scheme(tuple(kept), name_of_label if isinstance(label, str) else None)
    return Minimisation(
        scheme,
        choice,
        tuple(names[at] for at in sorted(dear) if buckets[at].any()),
        metric,
        max_loss,
        trial.whole,
        step,
        tuple(each for each, _ in tried),
        tuple(trial.attribute_inference(column, buckets) for column in hidden),
        (
            LearningCurvePoint(len(folds[0][0]), step.loss, step.error),
            *trial.learning_curve(candidate),
        ),
        len(trial.test),
        len(folds),
        owner,
        outcome.type,
        outcome.classes,
        outcome.rare_classes,
        records.subtitle(),
        paths_among(data, hierarchy),
    )


def _with_metric(target: Target, metric: str | None) -> tuple[Target, str]:
    """The metric that was asked for, or the label's own. An amount is fitted as it is judged."""
    fitting = CLASS_METRICS if target.classes else AMOUNT_METRICS
    if metric is not None and metric not in fitting:
        raise InputError(
            f"The label was read as {'classes' if target.classes else 'an amount'}, so --metric "
            f"must be {listed([*fitting], joint='or')}, not {metric!r}. Change it, or give "
            "--label-type."
        )
    if target.classes:
        return target, metric or "auc"
    if metric == "d2" and target.values.min() < 0:
        raise InputError("The label has amounts below 0, which d2 cannot judge. Give --metric r2.")
    metric = metric or ("d2" if target.multiplicative else "r2")
    return replace(target, multiplicative=metric == "d2"), metric


def _persons(rows: Rows, owner: str | None, names: Iterable[str]) -> tuple[str | None, Ints | None]:
    """The column that says whose each row is, and each row's person.

    Without an `owner` it is the coarsest identifier that repeats. Taking several people for one
    only hides more, while the reverse lets a model learn a person by heart, and a form name them.
    """
    if owner:
        return owner, Coded.of(owner, [rows]).ids[0]
    keys = (coded(rows, name, [name]) for name in names if named_like_key(name))
    repeating = (each for each in keys if FEWEST_PEOPLE <= each.missing < each.counts[0, :-1].sum())
    if (key := min(repeating, key=lambda each: each.missing, default=None)) is None:
        return None, None
    blank = key.ids[0] == key.missing
    return key.name, key.ids[0] + blank * (blank.cumsum() - 1)


def _folds(outcome: Target, persons: Ints | None) -> list[tuple[Ints, Ints]]:
    """Shuffled training and test rows. In a short table, every row is held out in its turn."""
    random = np.random.default_rng(0)
    order = random.permutation(np.flatnonzero(outcome.known))[:_MOST_ROWS]
    if persons is None:
        turns = outcome.values[order].argsort(kind="stable").argsort()
    else:
        turns = random.permutation(persons.max() + 1)[persons[order]]
    # An amount's loss turns on a few large errors, so no row can be spared from testing.
    short = len(order) < _ENOUGH_FOR_ONE_FOLD or not outcome.classes
    held = [turns % 4 == each for each in range(4)] if short else [turns % 10 < 3]
    folds = [(order[~each], order[each]) for each in held]
    outcome.require_enough(order, [*chain(*folds)])
    return folds


def _sensitive(form_columns: Sequence[FormColumn], secrets: Sequence[Coded]) -> frozenset[int]:
    """The places of the `secrets`, and of their copies and dummies."""
    groups, names = GroupColumns.of(secrets), {each.name for each in secrets}
    columns = (each.binned.column for each in form_columns)
    return frozenset(
        at
        for at, column in enumerate(columns)
        if column.name in names or groups.likeness(column)[0] >= SAME_AS_A_GROUP
    )


def _check_costs(names: Sequence[str], costs: Mapping[str, float]) -> None:
    for name, cost in costs.items():
        require_column(name, names, "--cost")
        if not isinstance(cost, int | float) or not 0 < cost < np.inf:
            raise InputError(f"A cost must be above 0, as in --cost postcode=10, not {cost!r}.")


def _hierarchy(given: Any) -> Mapping[str, Mapping[str, Sequence[Any]]]:
    groups: Any = read_json(given) if paths_among(given) else given or {}
    columns = groups.values() if isinstance(groups, Mapping) else [None]
    if not all(
        isinstance(each, Mapping) and all(isinstance(own, list | tuple) for own in each.values())
        for each in columns
    ):
        raise InputError(
            "A hierarchy maps columns to groups of values, as in "
            '{"country": {"EU": ["Germany", "Italy"]}}.'
        )
    return dict(groups)
