"""The project file: a system, its data, and the thresholds that were fixed beforehand.

A key means what the option of the same name does in the commands.
"""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from tabtrust import options
from tabtrust.addresses import Address
from tabtrust.dossiers.keys import JobKeys, JobSection, Reader, as_toml, built, keys_of
from tabtrust.dossiers.measures import EACH_PERIOD, LATEST, OVERALL
from tabtrust.dossiers.sections import (
    EMPLOYMENT,
    PLURALS,
    Data,
    ErasureKeys,
    Monitor,
    Names,
    System,
    Thresholds,
)
from tabtrust.dossiers.statements import STATEMENTS
from tabtrust.errors import Field, InputError, respelt
from tabtrust.files import FilePath, require_file
from tabtrust.options import Option, kinds
from tabtrust.options.option import Parameter
from tabtrust.options.unloaded import declared_by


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
_NO_KEYS = *PLURALS.values(), "favourable_amount"
SECTIONS: dict[str, dict[str, Any]] = {
    "system": keys_of(System),
    "data": {key: kind for key, kind in keys_of(Data).items() if key not in _NO_KEYS}
    | dict.fromkeys(PLURALS, Names | str),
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
