"""`minimize`: the coarsest version of each column on which a model does nearly as well."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Ints
from tabtrust.counting.keys import renumber, salts
from tabtrust.errors import InputError, column_names, require_column
from tabtrust.evaluation.usefulness.prediction import as_feature
from tabtrust.fairness import outcomes
from tabtrust.fairness.outcomes import Classes, YesNo
from tabtrust.fairness.records import Records
from tabtrust.files import FilePath, paths_among, read_json
from tabtrust.kernels import in_threads
from tabtrust.report.content import Progress, silent
from tabtrust.rights.minimising.judging import METRICS, Mark, guesses, mark
from tabtrust.rights.minimising.path import path
from tabtrust.rights.minimising.result import Guess, Minimisation, Step
from tabtrust.rights.minimising.scheme import Atoms, Scheme
from tabtrust.table.coding import Coded
from tabtrust.table.layout import Layout

SENSITIVE_COST = 5.0
_MOST_ROWS, _MOST_COLUMNS, _MOST_SPLITS = 100_000, 200, 64
_HELD_OUT, _FEWEST_OF_A_CLASS = 0.3, 20
_CURVE = (0, 2, 5, 10, 16, 24, 32, 48)


def minimize(
    data: Any,
    *,
    label: Any,
    max_loss: float = 0.01,
    metric: str = "auc",
    positive: Any = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    sensitive: Sequence[str] = (),
    costs: Mapping[str, float] | None = None,
    hierarchy: Mapping[str, Mapping[str, Sequence[Any]]] | FilePath | None = None,
    layout: Layout | None = None,
    progress: Progress = silent,
) -> Minimisation:
    """Find the fewest buckets with which a model of `label` loses at most `max_loss` of a `metric`.

    A split of a column must gain in proportion to its cost, which is 1, or 5 if it is `sensitive`.
    `hierarchy` maps a column to named groups of its values, which are then never told apart.
    """
    if metric not in METRICS or not isinstance(max_loss, int | float) or not 0 <= max_loss <= 1:
        raise InputError("--metric must be auc, accuracy or log_loss, and --max-loss from 0 to 1.")
    records = Records.open(data, layout)
    target, secrets = (
        str(records.one("label", label)),
        records.several("sensitive", column_names(sensitive, "--sensitive")),
    )
    given = (
        records.names
        if features is None
        else records.several("features", column_names(features, "--features"))
    )
    barred = records.same_as([target, *records.several("ignore", column_names(ignore, "--ignore"))])
    names = [name for name in given if name not in barred]
    if not 0 < len(names) <= _MOST_COLUMNS:
        raise InputError(
            f"Minimising takes 1 to {_MOST_COLUMNS} columns, not {len(names)}. Choose them with "
            "--features."
        )
    prices, groups = (
        dict.fromkeys(secrets, SENSITIVE_COST) | dict(costs or {}),
        _hierarchy(hierarchy),
    )
    for name in (*(costs or ()), *groups):
        require_column(name, names, "--cost or --hierarchy")
    if not all(isinstance(each, int | float) and 0 < each < np.inf for each in prices.values()):
        raise InputError("A cost must be a number above 0, as in --cost postcode=10.")
    rows = records.read()
    classes = Classes.of(rows, target, "label")
    outcome = YesNo.of(classes, "label", outcomes.positives(positive, [classes]))
    order = np.random.default_rng(0).permutation(np.flatnonzero(outcome.known))[:_MOST_ROWS]
    if min(outcome.yes[order].sum(), (~outcome.yes[order]).sum()) < _FEWEST_OF_A_CLASS:
        raise InputError(
            f"Minimising needs {_FEWEST_OF_A_CLASS} rows of each outcome. Check --label and "
            "--positive."
        )
    coded = in_threads(lambda name: Coded.of(name, [rows]), [*dict.fromkeys([*names, *secrets])])
    trial = _Trial(coded[: len(names)], groups, outcome.yes, order, metric)

    progress("Searching for buckets", 0.1)
    schemes = trial.schemes([prices.get(name, 1.0) for name in names])
    progress("Retraining", 0.5)
    steps = {
        at: trial.step(schemes[at])
        for at in sorted({*(each for each in _CURVE if each < len(schemes)), len(schemes) - 1})
    }
    passing = [at for at, step in steps.items() if step.within(max_loss)]
    chosen = min(passing, default=min(steps, key=lambda at: steps[at].loss))
    failing = max((at for at in steps if at < chosen), default=-1)
    while passing and chosen - failing > 1:
        middle = (chosen + failing) // 2
        steps[middle] = trial.step(schemes[middle])
        chosen, failing = (middle, failing) if steps[middle].within(max_loss) else (chosen, middle)
    progress("Checking what is left", 0.9)
    scheme = schemes[chosen]
    questions = tuple(
        atoms.question(own) for atoms, own in zip(trial.atoms, scheme, strict=True) if own.any()
    )
    return Minimisation(
        Scheme(questions, target if isinstance(label, str) else None),
        tuple(name for name, own in zip(names, scheme, strict=True) if not own.any()),
        metric,
        max_loss,
        trial.whole,
        steps[chosen],
        tuple(steps[at] for at in sorted(steps)),
        tuple(trial.guess(column, scheme) for column in coded if column.name in secrets),
        trial.rows_needed(scheme, max_loss) if passing else None,
        (len(trial.training), len(trial.test)),
        records.subtitle(),
        paths_among(data, hierarchy),
    )


class _Trial:
    """The search and every model see the `training` rows only."""

    def __init__(
        self,
        columns: Sequence[Coded],
        groups: Mapping[str, Any],
        label: Flags,
        order: Ints,
        metric: str,
    ):
        self._columns, self._label, self._metric = columns, label, metric
        self.atoms = [Atoms.of(column, groups.get(column.name, {})) for column in columns]
        by_class = order[np.argsort(label[order], kind="stable")]
        held = np.isin(order, by_class[np.arange(len(order)) % 10 < 10 * _HELD_OUT])
        self.training, self.test = order[~held], order[held]
        self._raw = np.stack([as_feature(each)[each.ids[0]] for each in columns], axis=1)
        self._texts = [at for at, each in enumerate(columns) if not len(each.numbers)]
        self._full = self._mark(self._raw, self._texts, self.training)
        buckets = sum(int(np.count_nonzero(each.counts[0])) for each in columns)
        self.whole = Step(
            buckets,
            len(columns),
            self._full.value,
            0.0,
            0.0,
            _unique([each.ids[0] for each in columns], len(label)),
        )

    def schemes(self, costs: Sequence[float]) -> list[list[Ints]]:
        atoms = np.stack([each.rows[self.training] for each in self.atoms], axis=1)
        sizes = [each.size for each in self.atoms]
        ordered = [bool(each.bands.ranges) for each in self.atoms]
        label = self._label[self.training].astype(np.float64)
        return path(atoms, sizes, ordered, np.array(costs), label, _MOST_SPLITS)

    def step(self, scheme: Sequence[Ints]) -> Step:
        matrix, texts = self._coarse(scheme)
        found, buckets = (
            self._mark(matrix, texts, self.training),
            sum(int(each.max()) + 1 for each in scheme),
        )
        return Step(
            buckets,
            matrix.shape[1],
            found.value,
            *found.loss_from(self._full),
            _unique(matrix.T.astype(np.int64), len(matrix)),
        )

    def rows_needed(self, scheme: Sequence[Ints], max_loss: float) -> int:
        """Halve the training rows until the loss is too great."""
        rows, coarse = len(self.training), self._coarse(scheme)
        while (
            rows >= 100
            and self._mark(*coarse, self.training[: rows // 2]).loss_from(self._full)[0] <= max_loss
        ):
            rows //= 2
        return rows

    def guess(self, column: Coded, scheme: Sequence[Ints]) -> Guess:
        secret = column.cells(column.counts[0], 5, 8)[column.ids[0]]
        own = [each is column for each in self._columns]
        others = np.flatnonzero(np.logical_not(own)).tolist()
        raw = self._raw[:, others], [at for at, each in enumerate(others) if each in self._texts]
        versions: list[tuple[Any, list[int]]] = [(self._raw[:, :0], []), raw, self._coarse(scheme)]
        rights = (
            guesses(*each, secret, self.training, self.test).argmax(axis=1) == secret[self.test]
            for each in versions
        )
        return Guess(column.name, *(float(each.mean()) for each in rights))

    def _coarse(self, scheme: Sequence[Ints]) -> tuple[Any, list[int]]:
        kept = [(atoms, own) for atoms, own in zip(self.atoms, scheme, strict=True) if own.any()]
        matrix = np.array([own[atoms.rows] for atoms, own in kept], dtype=np.float32).reshape(
            len(kept), len(self._label)
        )
        return matrix.T, [at for at, (atoms, _) in enumerate(kept) if not atoms.bands.ranges]

    def _mark(self, matrix: Any, texts: Sequence[int], training: Ints) -> Mark:
        chances = guesses(matrix, texts, self._label.astype(np.int64), training, self.test)
        return mark(self._metric, self._label[self.test], chances[:, 1])


def _unique(columns: Sequence[Ints] | Ints, rows: int) -> float:
    keys = np.zeros(rows, dtype=np.uint64)
    for at, ids in enumerate(columns):
        keys += salts(int(ids.max()) + 1, at)[ids]
    return float((np.bincount(renumber(keys)[0]) == 1).sum() / rows)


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
