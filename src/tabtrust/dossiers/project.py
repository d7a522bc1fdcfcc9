"""The project file: a system, its data, and the thresholds that were fixed beforehand.

A key means what the option of the same name does in the commands.
"""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from tabtrust import options
from tabtrust.addresses import Address
from tabtrust.dossiers.keys import JobKeys, JobSection, Reader, as_toml, built, keys_of
from tabtrust.dossiers.measures import EACH_PERIOD, LATEST, MEASURES, OVERALL, base_of, period_keys
from tabtrust.dossiers.purposes import purposes
from tabtrust.dossiers.statements import STATEMENTS
from tabtrust.errors import Field, InputError, did_you_mean, require_whole, respelt
from tabtrust.files import FilePath, require_file
from tabtrust.io.layout import Layout
from tabtrust.options import Option, kinds
from tabtrust.options.kinds import CellText
from tabtrust.options.option import Parameter
from tabtrust.options.unloaded import declared_by
from tabtrust.report.content import SMALLEST_CELL

Names = tuple[str, ...]
PLACES = "EU", "US", "NYC"
EMPLOYMENT = "hiring", "promotion"
"""The purposes that New York City's law covers."""
_PLURALS = {"score": "class_scores", "decision": "stages"}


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
        for key, plural in _PLURALS.items():
            if isinstance(names := keys.get(key), tuple):
                keys[key], keys[plural] = (names[0], ()) if len(names) == 1 else (None, names)
        ends = keys.get("favourable")
        if isinstance(ends, dict) and "amount" in ends:
            keys["favourable"] = {
                role: end for role, end in ends.items() if role != "amount"
            } or None
            keys["favourable_amount"] = ends["amount"]
        elif "amount" in keys and keys.keys().isdisjoint(_PLURALS) and isinstance(ends, str):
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


def _keys_of(module: str, job: str, *withheld: str) -> list[Parameter]:
    """A job's options, but for those that [data] settles and those that are `withheld`."""
    settled = {"data", "person", *(each.name for each in fields(Data)), *withheld}
    return [
        each
        for each in declared_by(module, job)
        if not settled & {each.option.key, each.option.name}
    ]


def _own(key: str, kind: kinds.Kind, help: str, example: Any) -> list[Parameter]:
    """An optional key that the dossier reads itself."""
    return [Parameter(Option(f"[{key}]", kind, help, example=example))]


_PRIVATE = "epsilon", "delta", "schema", "rows_per_person", "row_is_person", "ledger"
JOB_SECTIONS = {
    # The threshold and the smallest reference group are those of [thresholds].
    "impact": JobSection(
        _keys_of(
            "tabtrust.fairness.impact.job",
            "impact",
            "threshold",
            "min_reference",
            "selected",
            "each_class",
            "nyc",
        )
    ),
    "audit": JobSection(_keys_of("tabtrust.fairness.audit.job", "audit")),
    "nyc": JobSection(
        options.NYC.parts,
        _own(
            "groups", kinds.COLUMNS, "Sex and race, if not the groups of [data].", ["sex", "race"]
        ),
    ),
    "calibrate": JobSection(_keys_of("tabtrust.fairness.calibration.job", "calibrate", *_PRIVATE)),
    "minimize": JobSection(
        _keys_of("tabtrust.rights.minimising.job", "minimize"),
        _own("file", kinds.FILE, "The table, if not that of [data].", "training.csv"),
    ),
    "explain": JobSection(
        _keys_of("tabtrust.rights.reasons.job", "explain", "applicants", "allow_drift"),
        _own("cutoff", kinds.NUMBER, "If [data] has a decision, and so no cutoff.", 0.5),
    ),
    "evaluate": JobSection(
        [
            each
            for each in declared_by("tabtrust.evaluation.job", "evaluate")
            if each.option is not options.MIN_CELL
        ],
        _own(
            "model",
            kinds.FILE,
            "From `synth --model`. Its receipt counts if it made the table.",
            "synthetic.model",
        ),
    ),
}
"""The sections whose keys are a job's options, so that a new option is a key at once."""
_ALWAYS = "impact", "audit"
_NO_KEYS = *_PLURALS.values(), "favourable_amount"
SECTIONS: dict[str, dict[str, Any]] = {
    "system": keys_of(System),
    "data": {key: kind for key, kind in keys_of(Data).items() if key not in _NO_KEYS}
    | dict.fromkeys(_PLURALS, Names | str),
    "monitor": keys_of(Monitor),
    **{name: section.types for name, section in JOB_SECTIONS.items()},
    "erasure": keys_of(ErasureKeys),
    "thresholds": dict.fromkeys(OVERALL, float)
    | dict.fromkeys((LATEST, EACH_PERIOD), dict[str, float])
    | {"groups_of_at_least": int, "intersections": bool},
    "statements": dict.fromkeys(STATEMENTS, str),
}
_NEEDS = {
    "calibrate": ("label", "score"),
    "minimize": ("label",),
    "explain": ("score",),
}


@dataclass(frozen=True, kw_only=True)
class Project:
    """A section that is None asks for no job. `given` has every key of the file, by section."""

    path: Path
    given: Mapping[str, Mapping[str, Any]]
    system: System
    data: Data
    thresholds: Thresholds
    statements: Mapping[str, str]
    impact: JobKeys
    audit: JobKeys
    nyc: JobKeys | None = None
    calibrate: JobKeys | None = None
    minimize: JobKeys | None = None
    explain: JobKeys | None = None
    evaluate: JobKeys | None = None
    erasure: ErasureKeys | None = None
    monitor: Monitor | None = None

    def __post_init__(self) -> None:
        for name, keys in _NEEDS.items():
            if getattr(self, name) is None:
                continue
            given = {
                *self.data.roles,
                *["score"] * (name == "calibrate" and bool(self.data.class_scores)),
            }
            for key in (key for key in keys if key not in given):
                raise InputError(f"[{name}] needs {key} under [data]. Give it, or remove [{name}].")
            if self.data.count is not None:
                raise InputError(f"[{name}] needs a row for each person, not counts. Remove it.")
        if self.explain and (self.explain.cutoff is None) == (self.data.cutoff is None):
            raise InputError("[explain] needs one cutoff: under [data], or else under [explain].")
        if self.monitor and self.data.period is None and self.monitor.baseline_file is None:
            raise InputError("[monitor] needs period under [data], or a baseline_file. Give one.")
        if self.nyc and not self.data.decides:
            raise InputError("The NYC tables need a decision or a score under [data]. Give one.")

    @classmethod
    def load(cls, path: FilePath) -> "Project":
        """Read and check the file. No table is opened."""
        file = require_file(path)
        document = _document(file)
        with in_terms_of(file):
            given = Reader(SECTIONS, file.parent).read(document)
            system = built(System, "system", given.get("system", {}))
            sections: dict[str, Any] = {"data": Data.of(given.get("data", {}))}
            asked = {*_ALWAYS, *given}
            if "NYC" in system.used_in and system.purpose in EMPLOYMENT:
                asked.add("nyc")
            for name in (name for name in JOB_SECTIONS if name in asked):
                sections[name] = JOB_SECTIONS[name].filled(name, given.get(name, {}))
            if "erasure" in given:
                sections["erasure"] = built(ErasureKeys, "erasure", given["erasure"])
            if "monitor" in given or sections["data"].period:
                sections["monitor"] = built(Monitor, "monitor", given.get("monitor", {}))
            return cls(
                path=file,
                given=given,
                system=system,
                thresholds=Thresholds.of(given.get("thresholds", {})),
                statements=given.get("statements", {}),
                **sections,
            )

    @property
    def files(self) -> dict[str, Path | Address]:
        """Every file or table that this one names, by "section.key"."""
        return {
            f"{name}.{key}": value
            for name, keys in self.given.items()
            for key, value in keys.items()
            if isinstance(value, Path | Address)
        }


def with_keys(text: str, section: str | None = None) -> str:
    """A job's words, with the project file's keys for the options that they name."""

    def as_key(named: Field) -> str:
        key = named.option.key
        for name in section, "data", "impact", "audit", "nyc":
            if name and key in SECTIONS[name]:
                value = True if SECTIONS[name][key] is bool else named.value
                return f"[{name}] {key}" + ("" if value is None else f" = {as_toml(value)}")
        return named.written

    return respelt(text, as_key)


@contextmanager
def in_terms_of(file: Path, section: str | None = None) -> Iterator[None]:
    """Say which file is at fault, and put its keys for the options that a job's message names."""
    try:
        yield
    except InputError as error:
        message = with_keys(error.message, section)
        where = f", [{section}]" if section and "[" not in message else ""
        raise InputError(f"{file}{where}: {message}") from None


def _document(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{file} is not a TOML file in UTF-8. Save it as one.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{file} is not valid TOML: {error}. Text goes in straight quotes, a key is given "
            "once, and a path is written with /. `tabtrust dossier --init` writes an example."
        ) from None


def _require_among(key: str, given: list[str], known: list[str]) -> None:
    for each in given:
        if each not in known:
            advice = did_you_mean(each, known) or f"Choose among {', '.join(known)}."
            raise InputError(f"[system] {key} cannot be {each!r}. {advice}")
