"""The project file: a system, its data, and the thresholds that were fixed beforehand.

A key means what the option of the same name does in the commands.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tabtrust.data.direction import declared_signs
from tabtrust.data.labels import require_lone_score
from tabtrust.dossiers.keys import Reader, built, keys_of
from tabtrust.dossiers.measures import MEASURES
from tabtrust.dossiers.purposes import purposes
from tabtrust.dossiers.statements import STATEMENTS
from tabtrust.errors import InputError, did_you_mean, require_whole
from tabtrust.files import FilePath, require_file
from tabtrust.io.layout import Layout
from tabtrust.options.kinds import CellText
from tabtrust.report.content import SMALLEST_CELL

Names = tuple[str, ...]
PLACES = "EU", "US", "NYC"
EMPLOYMENT = "hiring", "promotion"
"""The purposes that New York City's law covers."""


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
    """`file` holds the people whom the system is tested on, and `training` those it learnt from."""

    file: Path
    groups: Names
    label: str | None = None
    score: str | None = None
    decision: str | None = None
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
        if not self.groups:
            raise InputError('[data] groups is empty. Name the columns, as in ["sex", "race"].')
        declared_signs(self.favourable)
        require_lone_score(self.cutoff, self.score, self.decision)
        require_whole("[data] min_cell", self.min_cell, 1, 10**6)
        for name, shares in self.population.items():
            if name not in self.groups:
                raise InputError(f"[data] population names {name!r}. Add that to groups too.")
            if min(shares.values(), default=0) <= 0 or sum(shares.values()) > 1.02:
                raise InputError(
                    f"[data] population.{name} needs shares above 0 that add up to 1 at most. "
                    "Write 51% as 0.51."
                )

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are no features, by their keys."""
        keys = "label", "score", "decision", "id", "count", "weight"
        return {key: name for key in keys if (name := getattr(self, key)) is not None}

    @property
    def decides(self) -> bool:
        """Whether the table says what the system made of each person."""
        return self.score is not None or self.decision is not None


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


@dataclass(frozen=True, kw_only=True)
class ImpactKeys:
    """For `impact`."""

    reference: dict[str, CellText] | None = None
    strata: str | None = None
    leave_out: tuple[CellText, ...] | None = None
    exclude_small: str | None = None


@dataclass(frozen=True, kw_only=True)
class AuditKeys:
    """For `audit`."""

    no_search: bool = False
    bin_width: float = 0.1
    gamma: float = 0.01


@dataclass(frozen=True, kw_only=True)
class NYCKeys:
    """For `impact --nyc`."""

    groups: Names | None = None
    audit_date: str | None = None
    first_used: str | None = None
    source: str | None = None
    explanation: str | None = None
    map: dict[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class CalibrateKeys:
    """For `calibrate`, whose repair is tried and not kept."""

    method: str | None = None
    read_groups: bool = False


@dataclass(frozen=True, kw_only=True)
class MinimizeKeys:
    """For `minimize`, on this `file` or else on that of [data]."""

    file: Path | None = None
    max_loss: float = 0.01
    metric: str = "auc"
    sensitive: Names | None = None


@dataclass(frozen=True, kw_only=True)
class ExplainKeys:
    """For `explain`. The `cutoff` is that of [data], unless a decision takes its place there."""

    model: Path
    cutoff: float | None = None
    method: str = "all"
    prohibited: Names = ()


@dataclass(frozen=True, kw_only=True)
class EvaluateKeys:
    """For `evaluate`. The `model` holds the release's receipt."""

    real: Path
    synthetic: Path
    holdout: Path | None = None
    model: Path | None = None
    target: str | None = None
    groups: Names = ()
    outcome: str | None = None
    positive: tuple[CellText, ...] | None = None
    favourable: dict[str, str] | str | None = None
    cutoff: float | None = None
    cut: dict[str, tuple[CellText, ...]] | None = None
    person: str | None = None
    ignore: Names = ()
    layout: Layout = field(default_factory=Layout)


@dataclass(frozen=True, kw_only=True)
class ErasureKeys:
    """A scorecard, and the people who should no longer be in it."""

    model: Path
    ids: Path
    layout: Layout = field(default_factory=Layout)


_ALWAYS = {"system": System, "data": Data, "impact": ImpactKeys, "audit": AuditKeys}
_ON_REQUEST = {
    "nyc": NYCKeys,
    "calibrate": CalibrateKeys,
    "minimize": MinimizeKeys,
    "explain": ExplainKeys,
    "evaluate": EvaluateKeys,
    "erasure": ErasureKeys,
}
SECTIONS: dict[str, dict[str, Any]] = {
    **{name: keys_of(each) for name, each in (_ALWAYS | _ON_REQUEST).items()},
    "thresholds": dict.fromkeys(MEASURES, float)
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
    impact: ImpactKeys
    audit: AuditKeys
    nyc: NYCKeys | None = None
    calibrate: CalibrateKeys | None = None
    minimize: MinimizeKeys | None = None
    explain: ExplainKeys | None = None
    evaluate: EvaluateKeys | None = None
    erasure: ErasureKeys | None = None

    def __post_init__(self) -> None:
        for name, keys in _NEEDS.items():
            if getattr(self, name) is None:
                continue
            for key in (key for key in keys if getattr(self.data, key) is None):
                raise InputError(f"[{name}] needs {key} under [data]. Give it, or remove [{name}].")
            if self.data.count is not None:
                raise InputError(f"[{name}] needs a row for each person, not counts. Remove it.")
        if self.explain and (self.explain.cutoff is None) == (self.data.cutoff is None):
            raise InputError("[explain] needs one cutoff: under [data], or else under [explain].")
        if self.nyc and not self.data.decides:
            raise InputError("The NYC tables need a decision or a score under [data]. Give one.")

    @classmethod
    def load(cls, path: FilePath) -> "Project":
        """Read and check the file. No table is opened."""
        file = require_file(path)
        document = _document(file)
        with in_terms_of(file):
            given = Reader(SECTIONS, file.parent).read(document)
            asked = {name: each for name, each in _ON_REQUEST.items() if name in given}
            sections = {
                name: built(each, name, given.get(name, {}))
                for name, each in (_ALWAYS | asked).items()
            }
            system = sections["system"]
            if "NYC" in system.used_in and system.purpose in EMPLOYMENT:
                sections.setdefault("nyc", NYCKeys())
            scope = dict(given.get("thresholds", {}))
            limits = {key: scope.pop(key) for key in MEASURES if key in scope}
            return cls(
                path=file,
                given=given,
                thresholds=Thresholds(limits=limits, **scope),
                statements=given.get("statements", {}),
                **sections,
            )

    @property
    def files(self) -> dict[str, Path]:
        """Every file that this one names, by "section.key"."""
        return {
            f"{name}.{key}": value
            for name, keys in self.given.items()
            for key, value in keys.items()
            if isinstance(value, Path)
        }


def with_keys(text: str, section: str | None = None) -> str:
    """A job's words, with the project file's keys for the options that they name."""

    def as_key(option: re.Match[str]) -> str:
        key = option[1].replace("-", "_")
        homes = (
            name
            for name in (section, "data", "impact", "audit", "nyc")
            if name and key in SECTIONS[name]
        )
        return next((f"[{name}] {key}" for name in homes), option[0])

    text = re.sub(
        r"--favourable (\w+=[\w=,]+)",
        lambda ends: (
            "--favourable = { " + re.sub(r"=(\w+)", r' = "\1"', ends[1]).replace(",", ", ") + " }"
        ),
        text,
    )
    text = re.sub(r"--min-cell (\d+)", r"--min-cell = \1", text)
    text = re.sub(r"--map '(.*?)=(\w+)'", r'[nyc] map = { "\1" = "\2" }', text)
    return re.sub(r"(?<![\w'-])--([a-z-]+)(?: (?:VALUE|COL|REASON)\b)?", as_key, text)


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
