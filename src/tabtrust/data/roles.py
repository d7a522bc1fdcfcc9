"""Which column plays which part in a job, and those columns read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data import labels
from tabtrust.data.coding import Coded
from tabtrust.data.direction import Directions, Favourable, Variable
from tabtrust.data.labels import Classes, Weights, YesNo
from tabtrust.errors import InputError
from tabtrust.parsing.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Roles:
    """A column's name for each role, or None. A new role is one more field.

    The `label` is what really followed, and the `score` and the `decision` predict it. A row stands
    for `count` people, of whom `selected` were. A label of several classes has `class_scores`, one
    for each, in place of a score. The `stages` are decisions that follow one another.
    """

    groups: tuple[str, ...] = ()
    group_probabilities: tuple[str, ...] = ()
    class_scores: tuple[str, ...] = ()
    stages: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    amount: str | None = None
    label: str | None = None
    score: str | None = None
    decision: str | None = None
    selected: str | None = None
    strata: str | None = None
    count: str | None = None
    weight: str | None = None
    person: str | None = None
    id: str | None = None
    consent: str | None = None

    @property
    def single(self) -> dict[str, str]:
        """The roles of one column that are given."""
        return {role: name for role, name in vars(self).items() if isinstance(name, str)}

    @property
    def taken(self) -> tuple[str, ...]:
        """The columns that no model reads as features."""
        return *self.single.values(), *self.class_scores, *self.stages, *self.group_probabilities


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows with their roles read, in the same way for every job.

    The `positive` values of a label or a decision mean yes, and decisions to `leave_out` nothing.
    The `hint` ends the advice for a decision that is neither yes nor no.
    """

    rows: Rows
    roles: Roles
    weights: Weights
    scores: Floats | None
    positive: Any = None
    leave_out: Any = None
    hint: str = ""

    @classmethod
    def of(cls, rows: Rows, roles: Roles, positive: Any = None, leave_out: Any = None) -> Self:
        """The amounts are read at once, and the rest when asked for."""
        weights = Weights.read(rows, roles.count, roles.weight)
        scores = None if roles.score is None else labels.amounts(rows, roles.score, "score")
        return cls(rows, roles, weights, scores, positive, leave_out)

    @cached_property
    def classes(self) -> dict[str, Classes]:
        """The label and the decision by their values, as a target of several classes needs."""
        named = self.roles.single
        roles = (role for role in ("label", "decision") if role in named)
        return {role: Classes.of(self.rows, named[role], role) for role in roles}

    @cached_property
    def wanted(self) -> list[str]:
        """The values that mean yes, each of which occurs."""
        return labels.positives(self.positive, [*self.classes.values()])

    @cached_property
    def left_out(self) -> Sequence[str]:
        """The decisions that are neither yes nor no."""
        decision = [self.classes["decision"]] if "decision" in self.classes else []
        named = labels.positives(self.leave_out, decision, "--leave-out")
        return decision[0].matches(named) if decision else ()

    @cached_property
    def label(self) -> YesNo:
        """The outcome, as yes or no."""
        if "label" not in self.classes:
            raise InputError("This needs the outcome that really followed. Give --label.")
        return YesNo.of(self.classes["label"], "label", self.wanted)

    @cached_property
    def decision(self) -> YesNo:
        """As yes or no."""
        return YesNo.of(self.classes["decision"], "decision", self.wanted, self.hint, self.left_out)

    @cached_property
    def persons(self) -> Ints | None:
        """Who each row is. Each row with no id is a person of its own."""
        if self.roles.person is None:
            return None
        column = Coded.of(self.roles.person, [self.rows])
        ids = column.ids[0].astype(np.int64)
        return np.where(ids == column.missing, column.size + np.arange(len(ids)), ids)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """Those of the label, the score and the decision that are given."""
        named, found = self.roles.single, {}
        if "label" in named:
            found["label"] = Variable.of_answers(named["label"], self.label)
        if self.scores is not None:
            found["score"] = Variable.of_score(named["score"], self.scores)
        if "decision" in named:
            found["decision"] = Variable.of_answers(named["decision"], self.decision)
        return found

    def directions(self, favourable: Favourable) -> Directions:
        """Which end of each of those is good for the person."""
        return Directions.of(self.variables, self.weights, favourable)
