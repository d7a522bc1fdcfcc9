"""The jobs that measure the system itself: `impact`, `audit` and `calibrate`."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from tabtrust.data.label_types import LabelType
from tabtrust.dossiers.inputs import Inputs
from tabtrust.fairness.audit.job import audit
from tabtrust.fairness.audit.result import Audit
from tabtrust.fairness.calibration.job import calibrate
from tabtrust.fairness.impact.job import impact
from tabtrust.fairness.impact.nyc import NYC
from tabtrust.fairness.impact.result import Impact
from tabtrust.report.result import Result

_OF_A_SELECTION = "leave_out", "strata", "sweep", "each_row"
"""The keys of [impact] that say nothing about an amount."""


class ScoringJobs(Inputs):
    """Each is run once, when it is first asked for."""

    @cached_property
    def impact(self) -> Impact | None:
        """Impact ratios, screened at the project's own threshold if it has one."""
        if not self._data.decides:
            return None
        result = self._selections("impact", **self._groups)
        assumed = replace(result.choices, favourable_assumed=self.directions.assumed)
        result = replace(result, choices=assumed)
        if self.project.thresholds.bounds("min_impact_ratio", "min_adjusted_odds_ratio"):
            with self._under("data"):
                result.require_no_guess()
        return result

    @cached_property
    def impact_by_period(self) -> Impact | None:
        """For the monitoring page, which gives no counts of groups."""
        if not self._data.decides or self._data.period is None:
            return None
        own = {"by": [self._data.period], "strata": None, "sweep": False}
        return self._selections("impact", **self._groups | own)

    @cached_property
    def amounts(self) -> Impact | None:
        """The gaps in pay, a price or another amount."""
        if self._data.amount is None:
            return None
        result = self._amounts()
        if self.project.thresholds.bounds("min_amount_ratio"):
            with self._under("data"):
                result.require_no_guess()
        return result

    @cached_property
    def amounts_by_period(self) -> Impact | None:
        """For the monitoring page."""
        data = self._data
        return self._amounts(by=[data.period]) if data.amount and data.period else None

    @cached_property
    def nyc(self) -> Impact | None:
        """The tables of Local Law 144, which counts each person once."""
        if (keys := self.project.nyc) is None:
            return None
        system = self.project.system
        tool = " ".join(filter(None, [system.name, system.name and system.version])) or None
        return self._selections(
            "nyc",
            groups=keys.groups or self._data.groups,
            nyc=NYC(**{"tool": tool, **keys.arguments}),
            reference=None,
            controls=None,
            codes=(),
            sweep=False,
            each_row=False,
        )

    @cached_property
    def audit(self) -> Audit | None:
        """Accuracy by group, and the search for subgroups."""
        return self._audit(by=self._data.by or None)

    @cached_property
    def audit_by_period(self) -> Audit | None:
        """For the monitoring page."""
        period = self._data.period
        return None if period is None else self._audit(by=[period], search=False)

    @cached_property
    def repair(self) -> Result | None:
        """What a repair would change, on rows that were held out of it."""
        if (keys := self.project.calibrate) is None or not self._has_outcomes:
            return None
        data, shared = self._data, self._scoring(None)
        is_cut = data.cutoff is not None and self.label_type == LabelType.BINARY
        shared |= {"cutoff": data.cutoff} if is_cut else {}
        unread = [*data.group_probabilities, *(self.project.audit.interval or ())]
        shared["ignore"] += [*filter(None, [data.period, *unread])]
        with self._under("calibrate"):
            return calibrate(self._source, **keys.arguments, **shared)

    @property
    def _groups(self) -> dict[str, Any]:
        data = self._data
        return {
            "groups": data.groups or None,
            "group_probabilities": data.group_probabilities or None,
            "min_reference": self.project.thresholds.groups_of_at_least,
            "cuts": data.cut,
            "weight": data.weight,
        }

    def _selections(self, section: str, **own: Any) -> Impact:
        data = self._data
        decisions = data.stages or (data.decision,)
        shared = {
            "decision": [*data.stages] or data.decision,
            "score": None if data.stages else data.score,
            "positive": [*dict.fromkeys(self._positive(self._rows, *decisions))],
            "cutoff": data.cutoff,
            "favourable": self._favourable("decision", *["score"] * (not data.stages)),
            "threshold": self.project.thresholds.limits.get("min_impact_ratio", 0.8),
        }
        return self._impact(section, **shared | {**self.project.impact.arguments} | own)

    def _amounts(self, **own: Any) -> Impact:
        data, given = self._data, self.project.impact.arguments
        shared = {
            "amount": data.amount,
            "favourable": data.favourable_amount,
            "threshold": self.project.thresholds.limits.get("min_amount_ratio"),
        }
        keys = {key: value for key, value in given.items() if key not in _OF_A_SELECTION}
        return self._impact("impact", **shared | keys | self._groups | own)

    def _impact(self, section: str, **own: Any) -> Impact:
        data = self._data
        own = {"by": data.by or None, "person": self._person, "count": data.count, **own}
        with self._under(section):
            return impact(self._source, min_cell=data.min_cell, layout=data.layout, **own)

    def _audit(self, **own: Any) -> Audit | None:
        data, is_binary = self._data, self.label_type == LabelType.BINARY
        decision = data.decision if is_binary else None
        if not self._has_outcomes or not (data.score or data.class_scores or decision):
            return None
        shared: dict[str, Any] = self._scoring(decision) | {
            "decision": decision,
            "cutoff": data.cutoff if is_binary else None,
            "count": data.count,
            "person": self._person,
            "skip_groups": self._few_outcomes,
            "group_probabilities": data.group_probabilities or None,
        }
        with self._under("data"):
            return audit(self._source, **shared | {**self.project.audit.arguments} | own)

    def _scoring(self, decision: str | None) -> dict[str, Any]:
        """The options that an audit, which may have a `decision`, and a repair share."""
        data, roles = self._data, ["label", "score", *["decision"] * bool(decision)]
        names = "label", "features", "weight", "min_cell", "layout"
        is_binary = self.label_type == LabelType.BINARY
        return {name: getattr(data, name) for name in names} | {
            "label_type": str(self.label_type),
            "score": [*data.class_scores] or data.score,
            "groups": data.groups or None,
            "positive": self._positive(self._rows, data.label, decision),
            "ignore": [
                *data.ignore,
                *data.stages,
                *filter(None, [data.id, data.decision, data.amount]),
            ],
            "cuts": data.cut,
            "favourable": self._favourable(*roles) if is_binary else None,
        }
