"""When, with what and why a model was fitted. All of it is public."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tabtrust.version import __version__


def today() -> str:
    """The date in UTC. The time of day would tell how long a run took, which is private."""
    return datetime.datetime.now(datetime.UTC).date().isoformat()


@dataclass(frozen=True)
class RunRecord:
    """The model file holds it, so that a later sample's receipt says the same.

    `ignored` are the columns that were left out, and `needed` those that the release is for:
    the target, the outcome and the groups. `sought_laws` says whether laws were looked for.
    """

    purpose: str | None
    ignored: tuple[str, ...]
    needed: tuple[str, ...]
    sought_laws: bool
    date: str
    version: str

    @classmethod
    def now(
        cls,
        purpose: str | None,
        ignored: tuple[str, ...],
        needed: tuple[str, ...],
        sought_laws: bool,
    ) -> "RunRecord":
        """For a run that starts today."""
        return cls(purpose, ignored, needed, sought_laws, today(), __version__)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "RunRecord":
        """The inverse of `dataclasses.asdict`."""
        given: dict[str, Any] = {
            **fields,
            **{key: tuple(fields[key]) for key in ("ignored", "needed")},
        }
        return cls(**given)
