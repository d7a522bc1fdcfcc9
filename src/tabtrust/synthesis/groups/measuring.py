"""One noisy table of the groups against the decision and the outcome, at the precision it needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from tabtrust.aggregates.domain import Domain
from tabtrust.aggregates.proportions import normal_tail
from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.binning import NAMELESS
from tabtrust.fairness.questions import SIZEABLE, AuditedColumns, Side
from tabtrust.graphical.consistency import Measurement
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.views import EncodedView
from tabtrust.synthesis.groups.private_bins import PrivateGroupBins
from tabtrust.synthesis.groups.request import AuditRequest
from tabtrust.synthesis.groups.shrinkage import shrink_to_main_effects
from tabtrust.synthesis.one_way import OneWay

MAX_GROUP_BUDGET_SHARE = 0.18
"""Of the whole budget. More would raise the error on other columns by a tenth on some tables."""

_PILOT_BUDGET_SHARE = 0.02
"""For a first measurement, which only has to show roughly how large the groups are."""
_TARGET_RATE_ERROR = 0.003
"""The mean error of a sizeable group's rate that the second measurement aims for."""


@dataclass(frozen=True, eq=False)
class NoisyGroupCounts:
    """`sides` are in the order of the measurement's axes. Every count has the same noise.

    The columns in `uncut` turned out to have no numbers on both sides of a cut that was given.
    """

    roles: AuditedColumns
    sides: tuple[Side, ...]
    measurement: Measurement
    uncut: tuple[str, ...] = ()

    def to_json(self, measurements: Sequence[Measurement]) -> dict[str, Any]:
        """Plain values for a model file, which holds the counts among its `measurements`."""
        return {
            "roles": asdict(self.roles),
            "sides": [*map(asdict, self.sides)],
            "table": next(at for at, each in enumerate(measurements) if each is self.measurement),
            "uncut": self.uncut,
        }

    @classmethod
    def from_json(
        cls, fields: Mapping[str, Any], measurements: Sequence[Measurement], domain: Domain
    ) -> "NoisyGroupCounts":
        """The inverse of `to_json`."""
        roles = AuditedColumns.from_json(fields["roles"])
        measurement = measurements[fields["table"]]
        sides = tuple(
            Side(
                each["name"],
                tuple(map(str, each["values"])),
                tuple(map(int, each["sizes"])),
                bool(each["scored"]),
            )
            for each in fields["sides"]
        )
        shapes = {tuple(len(getattr(side, key)) for side in sides) for key in ("values", "sizes")}
        named = sorted(side.name for side in sides) == sorted(roles.columns)
        finite = np.isfinite([measurement.counts, measurement.sigmas]).all()
        if shapes != {domain.shape(measurement.marginal)} or not named or not finite:
            raise ValueError("not a table of groups")
        return cls(roles, sides, measurement, tuple(map(str, fields["uncut"])))

    @property
    def noise(self) -> float:
        """The standard deviation of each count."""
        return float(self.measurement.sigmas[0])

    def side(self, name: str) -> Side:
        """That of one column."""
        return next(side for side in self.sides if side.name == name)

    def counts(self) -> Floats:
        """Shaped (each column of groups, decision, outcome). Without one, the last has length 1."""
        counts = self.measurement.counts.reshape([len(side.values) for side in self.sides])
        counts = counts.transpose(self._order)
        return counts if self.roles.outcome else counts[..., None]

    def for_the_model(self) -> Measurement:
        """Shrunk, and without the noise on values that are never drawn."""
        roles, noisy = self.roles, self.measurement
        cells = np.arange(noisy.counts.size).reshape(_drawn(self.sides).shape)
        drawn = np.ix_(*(np.flatnonzero(side.sizes) for side in self.sides))
        cells = cells[drawn].transpose(self._order)
        cells = cells.reshape(*cells.shape[: len(roles.groups)], -1)
        counts, sigmas = np.zeros((2, noisy.counts.size))
        counts[cells] = shrink_to_main_effects(noisy.counts[cells], self.noise)
        sigmas[cells] = self.noise
        return Measurement(noisy.marginal, counts, sigmas)

    @property
    def _order(self) -> list[int]:
        return [self.sides.index(self.side(name)) for name in self.roles.columns]


@dataclass(frozen=True, eq=False)
class GroupMarginal:
    """The marginal that an audit requires of the loop. `bins` are by the position of the column."""

    request: AuditRequest
    bins: Mapping[int, PrivateGroupBins]

    prior_std: ClassVar[float] = 1.5

    def rebinned(self, one_ways: Sequence[OneWay]) -> list[OneWay]:
        """All the columns, with those finer cells."""
        return [
            self.bins[at].one_way if at in self.bins else own for at, own in enumerate(one_ways)
        ]

    def levels(self, column: int, proposed: list[Ints], smallest: float) -> list[Ints]:
        """An audited column has its bins among its levels."""
        return self.bins[column].levels(proposed, smallest) if column in self.bins else proposed

    def measure(self, view: EncodedView) -> NoisyGroupCounts:
        """Take a pilot measurement, then buy what more the sizes of the groups in it call for."""
        request, binnings, domain = self.request, self.bins, view.domain
        marginal = tuple(
            (at, [*map(np.ndarray.tolist, domain.groups[at])].index(each.merged.tolist()))
            for at, each in binnings.items()
        )

        def counts(rho: float) -> CountEstimate:
            return CountEstimate.of(*view.measure([marginal], [rho], "measure the groups"))

        budget, sides = view.budget, tuple(each.side for each in binnings.values())
        first = min(_PILOT_BUDGET_SHARE * budget.rho, budget.left / 10)
        noisy = counts(first)
        wanted = first * (_mean_error(request.roles, sides, noisy) / _TARGET_RATE_ERROR) ** 2
        more = min(min(wanted, MAX_GROUP_BUDGET_SHARE * budget.rho) - first, 0.6 * budget.left)
        if more > first / 4:
            noisy = counts(more).given(noisy)
        uncut = tuple(
            each.side.name
            for each in binnings.values()
            if each.side.name in request.cuts
            and (each.ordered < 2 or request.cuts_for(each.one_way.column) is None)
        )
        measurement = Measurement(marginal, noisy.counts, noisy.sigmas)
        return NoisyGroupCounts(request.roles, sides, measurement, uncut)


def _drawn(sides: Sequence[Side]) -> Flags:
    drawn: Flags = reduce(np.logical_and.outer, [np.array(side.sizes) > 0 for side in sides])
    return drawn


def _mean_error(roles: AuditedColumns, sides: Sequence[Side], noisy: CountEstimate) -> float:
    """The error that this noise would leave in a rate, on average over sizeable, named groups."""
    drawn, sigma = _drawn(sides), float(noisy.sigmas[0])
    groups = [at for at, side in enumerate(sides) if side.name in roles.groups]
    # The pilot is rough, so each group counts by its chance of being sizeable. If none is, the
    # small weight of one at the limit decides.
    weights, errors = [1e-3], [sigma / SIZEABLE]
    for kept in (each for size in range(len(groups)) for each in combinations(groups, size + 1)):
        others = tuple(at for at in range(len(sides)) if at not in kept)
        size_sigma = sigma * math.sqrt(drawn.sum(axis=others).max())
        sizes = (noisy.counts.reshape(drawn.shape) * drawn).sum(axis=others)
        named = reduce(np.logical_and.outer, [~np.isin(sides[at].values, NAMELESS) for at in kept])
        for size in sizes[named & (sizes > 2 * size_sigma)].tolist():
            weights.append(normal_tail((SIZEABLE - size) / size_sigma))
            # The mean size of a normal error is 0.8 sigma, and a rate takes 0.55 of a sum's.
            errors.append(0.8 * 0.55 * size_sigma / max(size, SIZEABLE))
    return float(np.average(errors, weights=weights))
