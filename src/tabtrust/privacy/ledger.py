"""A file that adds up the privacy spent on one data set across releases, and enforces a cap."""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tabtrust.errors import BudgetError, InputError
from tabtrust.files import FilePath, check_outputs, locked, text_writer, write_together
from tabtrust.privacy.accounting import epsilon_to_rho, rho_to_epsilon, rounded_up
from tabtrust.privacy.budget import Budget, check_guarantee
from tabtrust.report.content import Finding
from tabtrust.report.words import counted

_FORMAT, _VERSION = "tabtrust ledger", 1


@dataclass(frozen=True)
class Charge:
    """One charge. A `stopped` run got no further than its check for repeated ids."""

    time: str
    epsilon: float
    rho: float
    discovery_delta: float
    stopped: bool = False


@dataclass(frozen=True)
class Account:
    """A ledger's content. `person` is the column that names people, if any; `cap` is an epsilon."""

    person: str | None
    cap: float | None
    delta: float
    releases: tuple[Charge, ...] = ()

    @property
    def rho(self) -> float:
        """The sum over all releases."""
        return math.fsum(release.rho for release in self.releases)

    @property
    def spare_delta(self) -> float:
        """The part of delta that discovery has left for converting rho to epsilon."""
        return self.delta - math.fsum(release.discovery_delta for release in self.releases)

    @property
    def epsilon(self) -> float:
        """The guarantee of all releases together, at the ledger's delta."""
        return rho_to_epsilon(self.rho, self.spare_delta)

    @property
    def completed(self) -> int:
        """The number of releases, without the runs that stopped."""
        return sum(not release.stopped for release in self.releases)

    def standing(self) -> Finding:
        """The total in one sentence."""
        cap = "it has no cap" if self.cap is None else f"its cap is {self.cap:g}"
        return Finding(
            f"With this one the ledger holds {counted(self.completed, 'release')}, which "
            f"together come to epsilon {rounded_up(self.epsilon)} at delta {self.delta:g}; {cap}."
        )

    def to_dict(self) -> dict[str, Any]:
        """The totals, without the times of the releases."""
        totals = {"epsilon": self.epsilon, "delta": self.delta, "rho": self.rho}
        return totals | {"cap": self.cap, "person": self.person, "releases": self.completed}


@dataclass(frozen=True)
class Ledger:
    """The ledger at `path`. A new one takes `cap` and `delta`; an old one keeps its own."""

    path: FilePath
    cap: float | None = None
    delta: float | None = None

    def preview(self, budget: Budget) -> Account:
        """The account as it would be after this release, or the error that would refuse it."""
        before = self._open(budget)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        release = Charge(now, budget.epsilon, budget.rho, budget.discovery_delta, budget.is_stopped)
        after = replace(before, releases=(*before.releases, release))
        if after.spare_delta <= 1e-6 * after.delta:
            raise BudgetError(
                f"The ledger {self.path} has too little of its delta of {after.delta:g} left to "
                "discover values again. Give a smaller --delta, or declare every column's values."
            )
        if after.cap is not None and after.epsilon > after.cap:
            spare = epsilon_to_rho(after.cap, after.spare_delta) - before.rho
            most = math.floor(1e3 * rho_to_epsilon(spare, budget.delta - budget.discovery_delta))
            fitting = f"The most that fits is --epsilon {most / 1e3:.10g}."
            raise BudgetError(
                f"This release would take the ledger {self.path} from epsilon "
                f"{rounded_up(before.epsilon)} to {rounded_up(after.epsilon)}, which is "
                f"{after.epsilon - after.cap:.3g} over its cap of {after.cap:g}. "
                f"{fitting if most else 'None is left.'}"
            )
        return after

    def charge(self, budget: Budget) -> Account:
        """Record the whole budget, for good. Two runs at once take turns."""
        check_outputs([self.path])
        with locked(path := Path(self.path)):
            account = self.preview(budget)
            document = {"format": _FORMAT, "version": _VERSION, **asdict(account)}
            for release in document["releases"]:
                # The entry of a finished release keeps the keys that it has always had.
                if not release["stopped"]:
                    del release["stopped"]
            write_together({path: text_writer(json.dumps(document, indent=2) + "\n")})
        return account

    def _open(self, budget: Budget) -> Account:
        person, delta = budget.unit.person, budget.delta if self.delta is None else self.delta
        check_guarantee(1 if self.cap is None else self.cap, delta, "The ledger's ")
        if not Path(self.path).exists():
            return Account(person, None if self.cap is None else float(self.cap), float(delta))
        account = read_ledger(self.path)
        for name, given, held in (
            ("cap", self.cap, account.cap),
            ("delta", self.delta, account.delta),
        ):
            if given is not None and given != held:
                raise InputError(
                    f"The ledger {self.path} was created with {'no' if held is None else 'the'} "
                    f"{name}{'' if held is None else f' {held:g}'}, which cannot change. "
                    f"Leave out --ledger-{name}."
                )
        if not account.completed:
            # A stop asks for the unit, so it must not be what fixes it.
            return replace(account, person=person)
        if account.person != person:
            unit, asked = (
                "row" if each is None else f"person in {each!r}"
                for each in (account.person, person)
            )
            advice = (
                "Leave out --person." if account.person is None else "Give that column as --person."
            )
            raise InputError(
                f"The ledger {self.path} counts privacy per {unit}, and this release is per "
                f"{asked}: the two cannot be added. {advice}"
            )
        return account


def spare_ledgers(outputs: Iterable[FilePath | None]) -> None:
    """Refuse an output that would replace any ledger, whose record could not be rebuilt."""
    for path in (Path(output) for output in outputs if output is not None):
        with suppress(OSError), path.open("rb") as file:
            if b'"format": "tabtrust ledger"' in file.read(64):
                raise InputError(
                    f"{path} is a ledger, and would be overwritten. Choose another name."
                )


def read_ledger(path: FilePath) -> Account:
    """What a ledger holds now."""
    try:
        document = json.loads(Path(path).read_bytes())
        ours = document["format"] == _FORMAT
        newer = ours and document["version"] > _VERSION
        if ours and not newer and isinstance(document["person"], str | None):
            releases = tuple(Charge(**release) for release in document["releases"])
            account = Account(document["person"], document["cap"], document["delta"], releases)
            check_guarantee(1 if account.cap is None else account.cap, account.delta)
            sound = all(0 < each.rho < math.inf and each.discovery_delta >= 0 for each in releases)
            # A ledger is only ever written with a charge, so an empty one has lost some.
            if sound and account.rho > 0 and account.spare_delta > 0:
                return account
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        newer = False
    if newer:
        raise InputError(f"The ledger {path} was written by a newer tabtrust. Upgrade tabtrust.")
    raise InputError(
        f"{path} is not a tabtrust ledger, or is damaged. Restore it from a backup: "
        "a new ledger would forget what has been spent."
    )
