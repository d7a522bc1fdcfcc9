"""The sections of a project file whose keys the dossier reads itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tabtrust import options
from tabtrust.dossiers.keys import built
from tabtrust.dossiers.measures import EACH_PERIOD, LATEST, MEASURES, base_of, period_keys
from tabtrust.dossiers.purposes import purposes
from tabtrust.errors import InputError, did_you_mean, require_whole
from tabtrust.io.layout import Layout
from tabtrust.options.kinds import CellText
from tabtrust.report.content import SMALLEST_CELL

Names = tuple[str, ...]
PLACES = "EU", "US", "NYC"
EMPLOYMENT = "hiring", "promotion"
"""The purposes that New York City's law covers."""
PLURALS = {"score": "class_scores", "decision": "stages"}


@dataclass(frozen=True, kw_only=True)
class System:
    """`narrow_task` and `profiles_people` bear on the exemption of the AI Act's Article 6(3)."""

    name: str | None = None
    version: str | None = None
    provider: str | None = None
    purpose: str | None = None
    used_in: Names = ()
    narrow_task: bool = False
    profiles_people: bool = True

    def __post_init__(self) -> None:
        _require_among("purpose", [self.purpose] if self.purpose else [], [*purposes()])
        _require_among("used_in", [*self.used_in], [*PLACES])

    def may_be_used_in(self, *places: str) -> bool:
        """No place is ruled out until some are named."""
        return not self.used_in or any(each in self.used_in for each in places)

    @property
    def lends_in_the_us(self) -> bool:
        """Whether US credit law may apply."""
        return self.purpose == "credit" and self.may_be_used_in("US", "NYC")


@dataclass(frozen=True, kw_only=True)
class Data:
    """`file` holds the people whom the system is tested on, and `training` those it learnt from.

    A list under `score` is held as the `class_scores`, and one under `decision` as the `stages`.
    """

    file: Path
    groups: Names = ()
    group_probabilities: Names = ()
    label: str | None = None
    label_type: str | None = None
    score: str | None = None
    decision: str | None = None
    class_scores: Names = ()
    stages: Names = ()
    amount: str | None = None
    favourable_amount: str | None = None
    by: Names = ()
    period: str | None = None
    positive: tuple[CellText, ...] = ()
    cutoff: float | None = None
    favourable: dict[str, str] | str | None = None
    id: str | None = None
    count: str | None = None
    weight: str | None = None
    cut: dict[str, tuple[CellText, ...]] | None = None
    features: Names | None = None
    ignore: Names = ()
    training: Path | None = None
    population: dict[str, dict[str, float]] = field(default_factory=dict)
    min_cell: int = SMALLEST_CELL
    layout: Layout = field(default_factory=Layout)

    def __post_init__(self) -> None:
        # These need polars, which `dossier --init` does not wait for.
        from tabtrust.data.direction import declared_signs
        from tabtrust.data.labels import require_lone_score

        if not self.groups and not self.group_probabilities:
            raise InputError('[data] groups is empty. Name the columns, as in ["sex", "race"].')
        declared_signs(self.favourable)
        require_lone_score(self.cutoff, self.score, self.decision or self.stages or None)
        if self.period in {*self.groups, *self.by, *self.roles.values()}:
            raise InputError(f"[data] period names {self.period!r}, which has another role.")
        if self.label_type is not None and self.label is None:
            raise InputError("[data] label_type needs a label. Give one, or remove it.")
        options.MIN_CELL.check(self.min_cell, SMALLEST_CELL)
        for name, shares in self.population.items():
            if name not in self.groups:
                raise InputError(f"[data] population names {name!r}. Add that to groups too.")
            if min(shares.values(), default=0) <= 0 or sum(shares.values()) > 1.02:
                raise InputError(
                    f"[data] population.{name} needs shares above 0 that add up to 1 at most. "
                    "Write 51% as 0.51."
                )

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Data":
        """From the keys of [data]."""
        keys = dict(given)
        for key, plural in PLURALS.items():
            if isinstance(names := keys.get(key), tuple):
                keys[key], keys[plural] = (names[0], ()) if len(names) == 1 else (None, names)
        ends = keys.get("favourable")
        if isinstance(ends, dict) and "amount" in ends:
            keys["favourable"] = {
                role: end for role, end in ends.items() if role != "amount"
            } or None
            keys["favourable_amount"] = ends["amount"]
        elif "amount" in keys and keys.keys().isdisjoint(PLURALS) and isinstance(ends, str):
            keys["favourable_amount"] = keys.pop("favourable")
        data: Data = built(cls, "data", keys)
        return data

    @property
    def columns(self) -> list[str]:
        """All that have a role, but for the groups."""
        several = *self.class_scores, *self.stages, *self.group_probabilities, *self.by
        return [*self.roles.values(), *several, *filter(None, [self.period])]

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are no features, by their keys."""
        keys = "label", "score", "decision", "amount", "id", "count", "weight"
        return {key: name for key in keys if (name := getattr(self, key)) is not None}

    @property
    def decides(self) -> bool:
        """Whether the table says what the system made of each person."""
        return bool(self.score or self.decision or self.stages)


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The `limits` are keyed as in `MEASURES`. The other two say which groups they cover."""

    limits: dict[str, float]
    groups_of_at_least: int | None = None
    intersections: bool = True

    def __post_init__(self) -> None:
        if self.groups_of_at_least is not None:
            require_whole("[thresholds] groups_of_at_least", self.groups_of_at_least, 1, 10**9)
        for key, limit in self.limits.items():
            MEASURES[key].require_limit(key, limit)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Thresholds":
        """From the keys of [thresholds]."""
        scope = dict(given)
        for which in (LATEST, EACH_PERIOD):
            scope |= period_keys(which, scope.pop(which, {}))
        return cls(limits={key: scope.pop(key) for key in MEASURES if key in scope}, **scope)

    def bounds(self, *keys: str) -> bool:
        """Whether any of these figures has a limit, overall or in some period."""
        return any(base_of(key) in keys for key in self.limits)

    def covered(self, tables: Sequence[Any]) -> list[Any]:
        """Those of some tables of groups that are judged."""
        return [each for each in tables if len(each.columns) <= 1 or self.intersections]


@dataclass(frozen=True, kw_only=True)
class Monitor:
    """What the periods are compared with, and how many of the last still await their outcomes."""

    baseline: tuple[CellText, ...] = ()
    baseline_file: Path | None = None
    outcome_lag: int | None = None

    def __post_init__(self) -> None:
        if self.baseline and self.baseline_file:
            raise InputError("[monitor] has both baseline and baseline_file. Keep one.")
        if self.outcome_lag is not None:
            require_whole("[monitor] outcome_lag", self.outcome_lag, 0, 10**3)


@dataclass(frozen=True, kw_only=True)
class ErasureKeys:
    """A scorecard, and the people who should no longer be in it."""

    model: Path
    ids: Path
    layout: Layout = field(default_factory=Layout)


def _require_among(key: str, given: list[str], known: list[str]) -> None:
    for each in given:
        if each not in known:
            advice = did_you_mean(each, known) or f"Choose among {', '.join(known)}."
            raise InputError(f"[system] {key} cannot be {each!r}. {advice}")
