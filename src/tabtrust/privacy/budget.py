"""The guarantee given for one release, and an exact account of what has been spent of it."""

import copy
import math
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Final

from tabtrust.errors import BudgetError, InputError
from tabtrust.privacy.accounting import epsilon_to_rho, rho_to_epsilon
from tabtrust.privacy.unit import ONE_ROW, ONE_ROW_EACH, PrivacyUnit

DEFAULT_DELTA = 1e-9
"""A constant, because the usual 1 / rows would give away the number of rows."""

_DISCOVERY_SHARE_OF_DELTA = 0.1
"""Thresholds and rho depend on the logarithm of their delta, so the split matters little."""


@dataclass(frozen=True)
class BudgetStep:
    """One use of a mechanism."""

    purpose: str
    columns: tuple[str, ...]
    mechanism: str
    scale: float
    rho: float
    delta: float


def check_guarantee(epsilon: float, delta: float, names: str = "") -> None:
    """Refuse values that are no guarantee at all. `names` prefixes them in the message."""
    if isinstance(epsilon, bool) or not isinstance(epsilon, Real) or not 1e-3 <= epsilon <= 1e6:
        raise InputError(
            f"{names}epsilon must be a number from 0.001 to 1,000,000, not {epsilon!r}. "
            "Smaller is more private; 1 is a common choice."
        )
    if not isinstance(delta, Real) or not 1e-100 <= delta <= 1e-2:
        raise InputError(
            f"{names}delta must be a number from 1e-100 to 0.01, not {delta!r}. "
            "Keep it far below 1 / rows; the default is 1e-9."
        )


class Budget:
    """What may be spent on each `unit`: zCDP `rho`, and a `discovery_delta` for unknown values."""

    def __init__(
        self, epsilon: float, delta: float, discovers_values: bool, unit: PrivacyUnit = ONE_ROW
    ):
        check_guarantee(epsilon, delta)
        self.unit: Final = unit
        self.epsilon, self.delta = float(epsilon), float(delta)
        self.discovery_delta = self.delta * _DISCOVERY_SHARE_OF_DELTA if discovers_values else 0.0
        self.rho = epsilon_to_rho(self.epsilon, self.delta - self.discovery_delta)
        self.steps: list[BudgetStep] = []
        self.is_stopped = False
        self._whole: Budget | None = None
        self._rho_left = Fraction(self.rho)
        self._delta_left = Fraction(self.discovery_delta)

    @property
    def left(self) -> float:
        """The rho that is left, rounded down so that parts of it can be added up in floats."""
        return float(self._rho_left) * (1 - 1e-9)

    @property
    def share_spent(self) -> float:
        """From 0 at the start to 1 at the end."""
        return 1 - self.left / self.rho

    def sigma_for(self, rho: float) -> float:
        """The noise on counts that are measured with `rho`."""
        return self.unit.rows_per_person / math.sqrt(2 * rho)

    def rho_for(self, sigma: float) -> float:
        """What counts with noise `sigma` would cost."""
        return (self.unit.rows_per_person / sigma) ** 2 / 2

    def part(self, rho: float, delta: float = 0.0, unit: PrivacyUnit = ONE_ROW_EACH) -> "Budget":
        """A limit within this budget, for a view in which a person is that `unit`.

        Its steps are charged here too, and what it leaves unspent stays here.
        """
        part = copy.copy(self)
        vars(part).update(unit=unit, steps=[], rho=rho, discovery_delta=delta)
        part._whole, part._rho_left, part._delta_left = self, Fraction(rho), Fraction(delta)
        return part

    def stopped(self) -> "Budget":
        """Only what has been spent so far, as the whole cost of a run that goes no further."""
        spent = copy.copy(self)
        spent.rho = math.nextafter(float(Fraction(self.rho) - self._rho_left), math.inf)
        spent.discovery_delta = math.fsum(step.delta for step in self.steps)
        spent.epsilon = rho_to_epsilon(spent.rho, self.delta - spent.discovery_delta)
        spent._rho_left, spent._delta_left, spent.is_stopped = Fraction(0), Fraction(0), True
        return spent

    def charge(self, sensitivity: int, step: BudgetStep) -> None:
        """Record a step at the exact cost of the scale that it uses, or refuse it."""
        cost = exact_cost(sensitivity, step.scale)
        for name, asked, left in (
            ("rho", cost, self._rho_left),
            ("delta", Fraction(step.delta), self._delta_left),
        ):
            if asked > left:
                raise BudgetError(
                    f"{step.purpose} needs {name} {float(asked):.6g}, but only {float(left):.6g} "
                    f"is left: {float(asked - left):.3g} too little. Ask for less."
                )
        if self._whole is not None:
            self._whole.charge(sensitivity, step)
        self._rho_left -= cost
        self._delta_left -= Fraction(step.delta)
        self.steps.append(step)


def exact_cost(sensitivity: int, scale: float) -> Fraction:
    """The rho of Gaussian noise, and equally of choosing with odds exp(score / scale)."""
    return Fraction(sensitivity) ** 2 / (2 * Fraction(scale) ** 2)


def scale_for(sensitivity: int, rho: float) -> float:
    """A scale that costs at most `rho`. Twelve bits keep the account's fractions short."""
    mantissa, exponent = math.frexp(sensitivity / math.sqrt(2 * rho))
    return math.ldexp(math.floor(mantissa * 4096) + 1, exponent - 12)
