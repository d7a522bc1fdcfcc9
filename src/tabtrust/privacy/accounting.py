"""Renyi and zero-concentrated privacy, and their conversion to (epsilon, delta).

A mechanism is rho-zCDP if it is (order, order * rho)-Renyi private at every order above 1.
"""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, Context
from typing import Literal

Conversion = Literal["tight", "simple"]


def renyi_to_epsilon(
    order: float, divergence: float, delta: float, conversion: Conversion = "tight"
) -> float:
    """The epsilon implied by one Renyi guarantee.

    "simple" is Mironov's bound (2017); "tight" is Canonne, Kamath and Steinke's (2020).
    """
    epsilon = divergence - math.log(delta) / (order - 1)
    if conversion == "tight":
        epsilon += math.log1p(-1 / order) - math.log(order) / (order - 1)
    return max(epsilon, 0.0)


def rho_to_epsilon(rho: float, delta: float, conversion: Conversion = "tight") -> float:
    """The smallest epsilon that rho-zCDP implies at `delta`."""
    if rho <= 0:
        return 0.0
    order = _best_order(rho, delta, conversion)
    return renyi_to_epsilon(order, order * rho, delta, conversion)


def epsilon_to_rho(epsilon: float, delta: float, conversion: Conversion = "tight") -> float:
    """The largest rho that is (epsilon, delta)-private, rounded down past any floating error."""
    rho = _last_true(lambda rho: rho_to_epsilon(rho, delta, conversion) <= epsilon, 1e-30, 1e12)
    return rho * (1 - 1e-12)


def rounded_up(bound: float, digits: int = 3) -> str:
    """A bound on privacy loss as text. Rounding to the nearest would promise more than holds."""
    return f"{float(Context(digits, ROUND_CEILING).create_decimal(repr(bound))):,.{digits + 4}g}"


def _best_order(rho: float, delta: float, conversion: Conversion) -> float:
    """Where the bound's derivative vanishes. Any order is valid, so error here costs no privacy."""
    if conversion == "simple":
        return 1 + math.sqrt(-math.log(delta) / rho)
    return 1 + _last_true(lambda gap: rho * gap**2 + math.log1p(gap) < -math.log(delta), 1e-9, 1e18)


def _last_true(holds: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(60):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
