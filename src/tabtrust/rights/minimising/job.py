"""`minimize`: the coarsest version of each column on which a model does nearly as well."""

from collections.abc import Iterable, Mapping, Sequence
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
from tabtrust.data.labels import YesNo
from tabtrust.data.roles import Observations
from tabtrust.errors import InputError, column_names, require_column, verbatim
from tabtrust.files import FilePath, paths_among, read_json
from tabtrust.io.layout import LayoutOption
from tabtrust.kernels import in_threads
from tabtrust.options import Heading, Option, Range, kinds, public
from tabtrust.parsing.rows import Rows
from tabtrust.report.content import SMALLEST_CELL, silent
from tabtrust.report.words import counted
from tabtrust.rights.minimising.form_column import FormColumn
from tabtrust.rights.minimising.result import LearningCurvePoint, Minimisation
from tabtrust.rights.minimising.retraining import Retraining
from tabtrust.rights.minimising.scheme import Scheme
from tabtrust.rights.minimising.scoring import METRICS
from tabtrust.rights.minimising.searching import choose

SENSITIVE_COST = 5.0
_MOST_ROWS, _MOST_COLUMNS = 100_000, 200
"""These bound the time that retraining takes. They and the two below were chosen by hand."""
FEWEST_PEOPLE, _ENOUGH_FOR_ONE_FOLD = 20, 8_000
"""People of each outcome; and the rows below which every row is held out in its turn."""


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
        str, Option("--metric", kinds.TEXT, "What a model is judged by.", allowed=[*METRICS])
    ] = "auc",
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
    target, owner = str(roles.label), roles.person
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
    outcome = Observations.of(rows, roles, positive).label
    unasked = (name for name in records.names if name not in (target, *choice.asked))
    owner, persons = _persons(rows, owner, unasked)
    folds = _folds(outcome, persons)
    choice = choice.by_values(rows)
    choice.require_some()
    choice.require_no_label_copy(rows, outcome)
    names = choice.names

    progress("Training on everything", 0.1)
    form_columns = in_threads(
        lambda name: FormColumn.of(
            coded(rows, name, choice.codes), groups.get(name, {}), persons, min_cell
        ),
        names,
    )
    trial = Retraining(form_columns, outcome.yes, folds, metric, min_cell)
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
    scheme = Scheme(tuple(kept), target if isinstance(label, str) else None)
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
        records.subtitle(),
        paths_among(data, hierarchy),
    )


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


def _folds(outcome: YesNo, persons: Ints | None) -> list[tuple[Ints, Ints]]:
    """Shuffled training and test rows. In a short table, every row is held out in its turn."""
    random = np.random.default_rng(0)
    order = random.permutation(np.flatnonzero(outcome.known))[:_MOST_ROWS]
    if persons is None:
        turns = outcome.yes[order].argsort(kind="stable").argsort()
    else:
        turns = random.permutation(persons.max() + 1)[persons[order]]
    short = len(order) < _ENOUGH_FOR_ONE_FOLD
    held = [turns % 4 == each for each in range(4)] if short else [turns % 10 < 3]
    folds = [(order[~each], order[each]) for each in held]
    sides = np.array(
        [np.bincount(outcome.yes[rows], minlength=2) for rows in (*chain(*folds), order)]
    )
    if not sides.all() or sides[-1].min() < FEWEST_PEOPLE:
        raise InputError(
            f"Minimising needs {FEWEST_PEOPLE} people of each outcome, but "
            f"{verbatim(outcome.meaning)} in "
            f"{outcome.yes[order].sum():,} of {counted(len(order), 'row')}. Check --label and "
            "--positive."
        )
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
