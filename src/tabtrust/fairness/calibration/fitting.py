"""From a table and settings to a repair."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from tabtrust.data import labels
from tabtrust.data.coding import Coded
from tabtrust.data.dataset import Dataset
from tabtrust.data.direction import Favourable
from tabtrust.data.features import FeatureChoice, coded
from tabtrust.data.groups import MOST_NUMBERS
from tabtrust.data.label_types import LabelType
from tabtrust.data.labels import Weights
from tabtrust.data.roles import Observations
from tabtrust.errors import InputError
from tabtrust.fairness.calibration import amounts, auditors, auto, learner
from tabtrust.fairness.calibration import multicalibration as listed
from tabtrust.fairness.calibration.base_score import BaseScore
from tabtrust.fairness.calibration.classes import ClassCorrection
from tabtrust.fairness.calibration.examples import Correction, Examples
from tabtrust.fairness.calibration.intervals import IntervalCorrection
from tabtrust.fairness.calibration.links import AmountLink, LogitLink
from tabtrust.fairness.calibration.multicalibration import Definition
from tabtrust.fairness.calibration.outcomes import Outcomes
from tabtrust.fairness.calibration.repair import METHODS, Repair
from tabtrust.report.words import listed as in_words

ALPHAS = {"multiaccuracy": 0.01, "multicalibration": 0.05, "boost": 1e-5, "learner": 0.005}
_FEWEST_PEOPLE = 40
"""Ten for each of four folds, where a person's rows go together."""


@dataclass(frozen=True, kw_only=True)
class RepairMethod:
    """A method and its settings. `alpha` of None is the method's own default."""

    name: str = "auto"
    alpha: float | None = None
    bin_width: float = 0.1
    gamma: float = 0.01
    auditor: str = "tree"
    learner: Any = None
    read_groups: bool = False
    interval: float | None = None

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

    def require_for(self, label_type: LabelType) -> None:
        """Refuse what has no meaning for this type of label."""
        if label_type != LabelType.BINARY and self.name != "auto":
            raise InputError(
                f"--method {self.name} is for a label of yes or no. Leave it out, and give "
                "--read-groups if each group is to get its own correction."
            )
        if label_type != LabelType.AMOUNT and self.interval is not None:
            raise InputError("--interval is for a label that is an amount. Leave it out.")

    def fit(self, examples: Examples, label_type: LabelType) -> Correction:
        """Run it."""
        if label_type == LabelType.CLASSES:
            return ClassCorrection.fit(examples)
        if label_type == LabelType.AMOUNT:
            link = AmountLink.of(examples.label, examples.score, examples.weight)
            if self.interval is not None:
                return IntervalCorrection.fit(examples, link, self.interval)
            return amounts.fit(examples, link).correction
        if self.learner is not None:
            return learner.fit(examples, self.learner, self.definition)
        if self.lists_groups:
            return listed.fit(examples, self.definition)
        if self.name == "boost":
            return auditors.fit(examples, self.auditor, self.tolerance)
        return auto.fit(examples, LogitLink()).correction


@dataclass(frozen=True, eq=False)
class Task:
    """A table as read for a method. `left_out` rows lack a label, a score or a weight.

    `favourable` is high if the outcome is good for the person.
    """

    method: RepairMethod
    examples: Examples
    base: BaseScore
    predicates: Mapping[str, Callable[[Any], Any]]
    outcome: str
    weighted: bool
    left_out: int
    choice: FeatureChoice
    favourable: str

    @classmethod
    def read(
        cls,
        records: Dataset,
        method: RepairMethod,
        *,
        label: Any,
        score: Any,
        groups: Any = None,
        predicates: Mapping[str, Callable[[Any], Any]] | None = None,
        features: Any = None,
        ignore: Sequence[str] = (),
        codes: Sequence[str] = (),
        positive: Any = None,
        label_type: str | None = None,
        weight: Any = None,
        cuts: Mapping[str, Sequence[Any]] | None = None,
        person: Any = None,
        favourable: Favourable = "label=yes,score=high",
    ) -> "Task":
        """The roles are as `calibrate` takes them."""
        if label is None:
            raise InputError("A repair learns from outcomes, so give --label.")
        roles = records.assign(
            groups, plural=["score"], label=label, score=score, weight=weight, person=person
        )
        if clash := {*(named := roles.groups)} & {*roles.taken}:
            raise InputError(
                f"--groups names {clash.pop()!r}, which has another role. Leave it out."
            )
        choice = FeatureChoice.by_name(
            records,
            features,
            ignore,
            read_groups=method.read_groups or method.lists_groups,
            codes=codes,
        )
        rows = records.read()
        masks = records.masks(predicates, rows)
        rows = rows.beside(masks)

        kind = LabelType.of(rows, roles, positive, label_type)
        method.require_for(kind)
        scores = (
            None if roles.score is None else labels.amounts(rows, roles.score, "score", empty=True)
        )
        weights = Weights.read(rows, None, roles.weight)
        observed = Observations(rows, roles, weights, scores, positive)
        outcomes = Outcomes.read(observed, kind, favourable)
        kept = outcomes.kept
        for name in sorted({*named} & {*choice.codes}):
            if len(Coded.of(name, [rows]).numbers) > MOST_NUMBERS:
                raise InputError(
                    f"--groups cuts the many numbers of {name!r} into ranges, but --codes says "
                    "that they have no order. Leave it out of one of the two."
                )
        read = cache(partial(coded, rows, codes=choice.codes))
        choice = FeatureChoice(()) if method.lists_groups else choice.by_values(rows, read)
        choice.require_no_label_copy(rows, outcomes.label, read)
        whole = Examples(
            rows,
            outcomes.values,
            outcomes.scores,
            weights.total,
            tuple(sorted(choice.names)),
            named,
            tuple(masks),
            cuts,
            choice.codes,
            observed.persons,
        )
        if len(kept) < len(rows):
            examples = whole[kept]
        else:
            examples = replace(whole, weight=whole.weight / whole.weight.mean()).binned_from(read)
        if examples.persons is not None and len(np.unique(examples.persons)) < _FEWEST_PEOPLE:
            raise InputError(f"A repair needs at least {_FEWEST_PEOPLE} people. Check --person.")
        needed = dict(predicates or {}) if method.lists_groups else {}
        return cls(
            method,
            examples,
            outcomes.base,
            needed,
            outcomes.meaning,
            weights.sampled,
            len(rows) - len(kept),
            choice,
            outcomes.favourable,
        )

    def fit(self, examples: Examples | None = None) -> Repair:
        """On all the rows, or on some of them."""
        own = self.examples if examples is None else examples
        correction = self.method.fit(own, self.base.label_type)
        return Repair(
            self.method.name, self.base, self.examples.groups, correction, self.predicates
        )
