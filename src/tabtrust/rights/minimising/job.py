"""`minimize`: the coarsest version of each column on which a model does nearly as well."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.errors import InputError, column_names, require_column
from tabtrust.fairness import outcomes
from tabtrust.fairness.outcomes import Classes, YesNo
from tabtrust.fairness.records import Records
from tabtrust.files import FilePath, paths_among, read_json
from tabtrust.kernels import in_threads
from tabtrust.report.content import Progress, silent
from tabtrust.report.words import counted
from tabtrust.rights.features import feature_names
from tabtrust.rights.minimising.atoms import Atoms, in_order
from tabtrust.rights.minimising.judging import METRICS
from tabtrust.rights.minimising.path import Path
from tabtrust.rights.minimising.refining import refinements
from tabtrust.rights.minimising.result import Minimisation, Sample, Step
from tabtrust.rights.minimising.scheme import Scheme
from tabtrust.rights.minimising.trial import Buckets, Trial
from tabtrust.table.coding import Coded
from tabtrust.table.layout import Layout

SENSITIVE_COST = 5.0
_MOST_ROWS, _MOST_COLUMNS, _MOST_SEARCHED_CELLS = 100_000, 200, 1_000_000
_FEWEST = 20
# Where along the two legs of the additive search, and along its refinements, a model is always retrained.
_FIRST, _SECOND, _REFINED = (0, 2, 5, 10, 16, 24, 32), (8, 20, 64), (0, 4, 16, 40, 100, 250, 1_000)


def minimize(
    data: Any,
    *,
    label: Any,
    max_loss: float = 0.01,
    metric: str = "auc",
    positive: Any = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    person: str | None = None,
    sensitive: Sequence[str] = (),
    costs: Mapping[str, float] | None = None,
    hierarchy: Mapping[str, Mapping[str, Sequence[Any]]] | FilePath | None = None,
    layout: Layout | None = None,
    progress: Progress = silent,
) -> Minimisation:
    """Find the fewest buckets with which a model of `label` loses at most `max_loss` of a `metric`.

    A split of a column must gain in proportion to its cost, which is 1, or 5 if it is `sensitive`.
    `hierarchy` maps a column to named groups of its values, which are then never told apart.
    The rows of one `person` are held out together.
    """
    if metric not in METRICS:
        raise InputError(f"--metric must be auc, accuracy or log_loss, not {metric!r}.")
    if not isinstance(max_loss, int | float) or not 0 <= max_loss <= 1:
        raise InputError(f"--max-loss must be from 0 to 1, such as 0.01, not {max_loss!r}.")
    records, groups = Records.open(data, layout), _hierarchy(hierarchy)
    target, owner = str(records.one("label", label)), records.one("person", person)
    secrets = records.several("sensitive", column_names(sensitive, "--sensitive"))
    names = feature_names(records, features, ignore, [target, *filter(None, [owner])])
    if len(names) > _MOST_COLUMNS:
        raise InputError(
            f"There are {len(names):,} columns, and the limit is {_MOST_COLUMNS}. Choose some with "
            "--features."
        )
    prices = _prices(names, secrets, costs or {})
    for name in groups:
        require_column(name, names, "--hierarchy")
    rows = records.read()
    classes = Classes.of(rows, target, "label")
    outcome = YesNo.of(classes, "label", outcomes.positives(positive, [classes]))
    training, test = _split(outcome, Coded.of(owner, [rows]).ids[0] if owner else None)

    progress("Training on everything", 0.1)
    atoms = in_threads(lambda name: Atoms.of(Coded.of(name, [rows]), groups.get(name, {})), names)
    trial = Trial(atoms, outcome.yes, training, test, metric)
    progress("Searching for buckets", 0.2)
    tried = _search(trial, _without_twins(atoms, prices), max_loss)
    passing = [each for each in tried if each[0].within(max_loss)]
    step, buckets = passing[0] if passing else min(tried, key=lambda each: each[0].loss)
    progress("Checking what is left", 0.8)
    kept = [each.question(own) for each, own in zip(atoms, buckets, strict=True) if own.any()]
    return Minimisation(
        Scheme(tuple(kept), target if isinstance(label, str) else None),
        tuple(name for name, own in zip(names, buckets, strict=True) if not own.any()),
        metric,
        max_loss,
        trial.whole,
        step,
        tuple(each for each, _ in tried),
        tuple(trial.guess(Coded.of(name, [rows]), buckets) for name in secrets),
        (Sample(len(training), step.loss, step.error), *trial.samples(buckets)),
        len(test),
        records.subtitle(),
        paths_among(data, hierarchy),
    )


def _search(trial: Trial, costs: Sequence[float], max_loss: float) -> list[tuple[Step, Buckets]]:
    """Every scheme that was retrained on, the coarsest first."""
    some = trial.training[: _MOST_SEARCHED_CELLS // len(costs)]
    path = Path(
        np.stack([each.rows[some] for each in trial.atoms], axis=1),
        [each.size for each in trial.atoms],
        [each.is_ordered for each in trial.atoms],
        np.array(costs),
        trial.label[some].astype(np.float64),
    )
    tried = _along(trial, path.up_to(_FIRST[-1]), _FIRST, max_loss)
    if not any(step.within(max_loss) for step, _ in tried):
        tried += _along(trial, path.up_to(_SECOND[-1])[_FIRST[-1] + 1 :], _SECOND, max_loss)
    if not any(step.within(max_loss) for step, _ in tried):
        least = min(step.loss for step, _ in tried)
        knee = next(at for at, (step, _) in enumerate(tried) if step.loss <= least + max_loss / 2)
        tried += _along(trial, refinements(trial, tried[knee][1], costs), _REFINED, max_loss)
    return sorted(tried, key=lambda each: (each[0].buckets, each[0].loss))


def _along(
    trial: Trial, schemes: Sequence[Buckets], stops: Sequence[int], max_loss: float
) -> list[tuple[Step, Buckets]]:
    """Try some of a row of ever finer schemes, and then bisect for the first that passes."""
    places = sorted({min(each, len(schemes) - 1) for each in stops if schemes})
    steps = dict(zip(places, in_threads(lambda at: trial.step(schemes[at]), places), strict=True))
    passing = min((at for at in steps if steps[at].within(max_loss)), default=0)
    failing = max((at for at in steps if at < passing), default=-1)
    while passing - failing > 1:
        middle = (passing + failing) // 2
        steps[middle] = trial.step(schemes[middle])
        passing, failing = (
            (middle, failing) if steps[middle].within(max_loss) else (passing, middle)
        )
    return [(steps[at], schemes[at]) for at in sorted(steps)]


def _without_twins(atoms: Sequence[Atoms], costs: Sequence[float]) -> list[float]:
    """Of columns that say the same, only the cheapest is offered, or else the one with an order.

    A form that used both a degree and its years of schooling would have senseless buckets.
    """
    prices, seen = [*costs], set()
    for at in sorted(range(len(atoms)), key=lambda at: (costs[at], not atoms[at].is_ordered)):
        parts = in_order(atoms[at].rows).tobytes()
        prices[at] = np.inf if parts in seen else costs[at]
        seen.add(parts)
    return prices


def _split(outcome: YesNo, persons: Ints | None) -> tuple[Ints, Ints]:
    """Training and test rows, shuffled. Three in ten people are held out, or of each outcome."""
    random = np.random.default_rng(0)
    order = random.permutation(np.flatnonzero(outcome.known))[:_MOST_ROWS]
    if persons is None:
        turns = outcome.yes[order].argsort(kind="stable").argsort()
    else:
        turns = random.permutation(persons.max() + 1)[persons[order]]
    parts = order[turns % 10 >= 3], order[turns % 10 < 3]
    if min(np.bincount(outcome.yes[each], minlength=2).min() for each in parts) < _FEWEST // 4:
        raise InputError(
            f"Minimising needs about {_FEWEST} people of each outcome, but {outcome.meaning} in "
            f"{outcome.yes[order].sum():,} of {counted(len(order), 'row')}. Check --label and "
            "--positive."
        )
    return parts


def _prices(
    names: Sequence[str], secrets: Sequence[str], costs: Mapping[str, float]
) -> list[float]:
    for name, cost in costs.items():
        require_column(name, names, "--cost")
        if not isinstance(cost, int | float) or not 0 < cost < np.inf:
            raise InputError(f"A cost must be above 0, as in --cost postcode=10, not {cost!r}.")
    return [float(costs.get(name, SENSITIVE_COST if name in secrets else 1)) for name in names]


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
