"""From a table and settings to a repair."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabtrust.calibration import auditors, auto, learner, listed
from tabtrust.calibration.examples import Correction, Examples
from tabtrust.calibration.listed import Definition
from tabtrust.calibration.repair import METHODS, Repair, probabilities
from tabtrust.errors import InputError, column_names, require_column
from tabtrust.fairness import outcomes
from tabtrust.fairness.outcomes import Classes, Weights, YesNo
from tabtrust.fairness.records import Records
from tabtrust.report.words import listed as in_words

ALPHAS = {"multiaccuracy": 0.01, "multicalibration": 0.05, "boost": 1e-5, "learner": 0.005}
_FEWEST_ROWS = 8


@dataclass(frozen=True, kw_only=True)
class Method:
    """A method and its settings. `alpha` of None is the method's own default."""

    name: str = "auto"
    alpha: float | None = None
    bin_width: float = 0.1
    gamma: float = 0.01
    auditor: str = "tree"
    learner: Any = None
    read_groups: bool = False

    def __post_init__(self) -> None:
        if self.name not in METHODS:
            raise InputError(
                f"--method must be {in_words(METHODS, joint='or')}, not {self.name!r}."
            )
        if self.auditor not in ("ridge", "tree"):
            raise InputError(f"--auditor must be ridge or tree, not {self.auditor!r}.")
        if self.learner is not None and self.name != "multicalibration":
            raise InputError('A learner goes with method="multicalibration".')
        if self.name == "auto" and self.alpha is not None:
            raise InputError(
                "--method auto has no --alpha: it stops when held-out rows stop improving."
            )
        for option, value, least, most in (
            ("--alpha", self.tolerance, 0.001 if self.lists_groups else 0, 1),
            ("--bin-width", self.bin_width, 0.01, 1),
            ("--gamma", self.gamma, 0.0001, 1),
        ):
            if not isinstance(value, int | float) or not least <= value <= most:
                raise InputError(f"{option} must be from {least:g} to {most}, not {value!r}.")

    @property
    def lists_groups(self) -> bool:
        """Whether it corrects the named groups themselves, and so has to read them."""
        return self.name in ("multiaccuracy", "multicalibration") and self.learner is None

    @property
    def tolerance(self) -> float:
        """The alpha in force."""
        default = ALPHAS.get(self.name if self.learner is None else "learner", 0.0)
        return default if self.alpha is None else self.alpha

    @property
    def definition(self) -> Definition:
        """What the published algorithms aim at."""
        return Definition(
            self.tolerance, self.gamma, self.bin_width if self.name == "multicalibration" else None
        )

    def fit(self, examples: Examples) -> Correction:
        """Run it."""
        if self.learner is not None:
            return learner.fit(examples, self.learner, self.definition)
        if self.lists_groups:
            return listed.fit(examples, self.definition)
        if self.name == "boost":
            return auditors.fit(examples, self.auditor, self.tolerance)
        return auto.fit(examples)


@dataclass(frozen=True, eq=False)
class Task:
    """A table as read for a method. `left_out` rows lack a label, a score or a weight."""

    method: Method
    examples: Examples
    score: str | None
    predicates: Mapping[str, Callable[[Any], Any]]
    outcome: str
    weighted: bool
    left_out: int

    @classmethod
    def read(
        cls,
        records: Records,
        method: Method,
        *,
        label: Any,
        score: Any,
        groups: Any = None,
        predicates: Mapping[str, Callable[[Any], Any]] | None = None,
        features: Any = None,
        ignore: Sequence[str] = (),
        positive: Any = None,
        weight: Any = None,
        cuts: Mapping[str, Sequence[Any]] | None = None,
    ) -> "Task":
        """The roles are as `calibrate` takes them."""
        if label is None:
            raise InputError("A repair learns from outcomes, so give --label.")
        given = {"label": label, "score": score, "weight": weight}
        roles = {role: name for role, each in given.items() if (name := records.one(role, each))}
        named = records.several("groups", groups)
        if clash := set(named) & set(roles.values()):
            raise InputError(
                f"--groups names {clash.pop()!r}, which has another role. Leave it out."
            )
        usable = _features(records, method, features, ignore, named, [*roles.values()])
        rows = records.read()
        masks = records.masks(predicates, rows)
        rows = rows.beside(masks)

        classes = Classes.of(rows, roles["label"], "label")
        outcome = YesNo.of(classes, "label", outcomes.positives(positive, [classes]))
        scores, weights = (
            probabilities(rows, roles.get("score")),
            Weights.read(rows, None, roles.get("weight")),
        )
        kept = np.flatnonzero(outcome.known & ~np.isnan(scores) & (weights.total > 0))
        if len(kept) < _FEWEST_ROWS:
            raise InputError(
                f"A repair needs at least {_FEWEST_ROWS} rows with a label and a score. Give more."
            )
        outcomes.require_both(outcome, kept)
        whole = Examples(
            rows,
            outcome.yes.astype(np.float64),
            scores,
            weights.total,
            usable,
            named,
            tuple(masks),
            cuts,
        )
        examples = whole[kept] if len(kept) < len(rows) or weights.sampled else whole
        needed = dict(predicates or {}) if method.lists_groups else {}
        return cls(
            method,
            examples,
            roles.get("score"),
            needed,
            outcome.meaning,
            weights.sampled,
            len(rows) - len(kept),
        )

    def fit(self, examples: Examples | None = None) -> Repair:
        """On all the rows, or on some of them."""
        correction = self.method.fit(self.examples if examples is None else examples)
        return Repair(
            self.method.name, self.score, self.examples.groups, correction, self.predicates
        )


def _features(
    records: Records,
    method: Method,
    given: Any,
    ignore: Sequence[str],
    groups: Sequence[str],
    roles: Sequence[str],
) -> tuple[str, ...]:
    ignored = column_names(ignore, "--ignore")
    for name in ignored:
        require_column(name, records.names, "--ignore")
    names = records.names if given is None else records.several("features", given)
    if (
        given is not None
        and not method.read_groups
        and not method.lists_groups
        and (both := set(names) & records.same_as(groups))
    ):
        raise InputError(
            f"{min(both)!r} is both a feature and a group. Leave it out of --features, or give "
            "--read-groups if the score may depend on it."
        )
    barred = records.same_as([*ignored, *roles, *(() if method.read_groups else groups)])
    barred |= records.same_as(groups) - set(groups)
    return tuple(sorted({*names, *groups} - barred))
