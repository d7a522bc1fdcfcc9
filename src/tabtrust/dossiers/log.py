"""The log of a dossier's runs: a line of JSON for each, chained by hashes. Lines are only added."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tabtrust.dossiers.chance import Margins
from tabtrust.errors import InputError
from tabtrust.files import Writer, require_file

NAME = "runs.jsonl"
FORMAT = 2


@dataclass(frozen=True, kw_only=True)
class Run:
    """`inputs` have a `file` and a `sha256`, and `statements` are hashes of their texts.

    `scope` says which groups the thresholds covered. `previous` is the last run's `digest`.
    `margins` say how far chance can move each figure, down and up. Format 1 has none.
    """

    number: int
    time: str
    tabtrust: str
    tier: str
    people: int
    inputs: Mapping[str, Mapping[str, str | None]]
    settings: Mapping[str, Any]
    statements: Mapping[str, str]
    thresholds: Mapping[str, Mapping[str, Any]]
    scope: Mapping[str, Any]
    figures: Mapping[str, float]
    pages: list[str]
    previous: str | None
    margins: Mapping[str, Margins] | None = None

    @cached_property
    def digest(self) -> str:
        """It covers `previous`, and so every earlier run."""
        fields = asdict(self)
        if self.margins is None:
            del fields["margins"]
        return sha256(json.dumps(fields, sort_keys=True))

    @property
    def moment(self) -> str:
        """The time, for a reader."""
        return f"{self.time[:16].replace('T', ' ')} UTC"

    def count(self, status: str) -> int:
        """The thresholds with this status."""
        return sum(each["status"] == status for each in self.thresholds.values())


@dataclass(frozen=True)
class Log:
    """`content` is the file as it was found."""

    content: bytes
    runs: tuple[Run, ...]

    @classmethod
    def read(cls, path: Path) -> "Log":
        """Refuse a log in which a line was edited, or one before the last was removed."""
        content = require_file(path).read_bytes() if path.exists() else b""
        runs: list[Run] = []
        for number, line in enumerate(content.splitlines(), 1):
            if not line.strip():
                continue
            try:
                fields = dict(json.loads(line))
                if fields.pop("format") > FORMAT:
                    raise InputError(
                        f"{path} was written by a newer tabtrust. Upgrade to add to it."
                    )
                digest, run = fields.pop("digest"), Run(**fields)
                if (digest, run.previous) != (run.digest, runs[-1].digest if runs else None):
                    raise ValueError("a broken chain")
            except InputError:
                raise
            except (ValueError, TypeError, KeyError, RecursionError):
                raise InputError(
                    f"{path} was altered or damaged at line {number}. Restore it from a copy, or "
                    "start a new dossier in another folder."
                ) from None
            runs.append(run)
        return cls(content, tuple(runs))

    def writer(self, run: Run) -> Writer:
        """The same bytes and one more line, so that a killed run leaves no half of a line."""
        line = json.dumps({"format": FORMAT, **asdict(run), "digest": run.digest})
        gap = b"" if self.content[-1:] in (b"", b"\n") else b"\n"
        return lambda path: path.write_bytes(self.content + gap + line.encode() + b"\n")


def sha256(text: str) -> str:
    """In hexadecimal."""
    return hashlib.sha256(text.encode()).hexdigest()
