"""The table of [data], read once: its roles, its periods, and which outcomes count."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from tabtrust.addresses import Address
from tabtrust.arrays import Flags, Floats, sums_by
from tabtrust.data.breakdowns import Breakdown
from tabtrust.data.coding import Coded
from tabtrust.data.copies import identifies_rows
from tabtrust.data.dataset import Dataset
from tabtrust.data.direction import Directions, unclear
from tabtrust.data.identifiers import named_like_key
from tabtrust.data.label_types import ClassLabel, LabelType
from tabtrust.data.labels import Classes, Weights, amounts
from tabtrust.data.roles import Observations, Roles
from tabtrust.dossiers.monitoring.maturity import Maturity
from tabtrust.dossiers.monitoring.periods import Periods
from tabtrust.dossiers.monitoring.population import PopulationShifts, WeightedRows, first_periods
from tabtrust.dossiers.project import Project, in_terms_of
from tabtrust.dossiers.quality import Quality
from tabtrust.errors import InputError
from tabtrust.io.source import Source
from tabtrust.parsing.rows import Rows


class Inputs:
    """What does not apply to the project is None."""

    def __init__(self, project: Project):
        self.project, self._data = project, project.data

    @cached_property
    def quality(self) -> Quality:
        """The data's gaps and its groups."""
        rows, learnt = self._rows, self._training
        with self._under("data"):
            if learnt and not {*learnt.names} & {*rows.names}:
                raise InputError(
                    "[data] training has no column in common with [data] file. Check both."
                )
            return Quality.of(self._data, rows, learnt)

    @cached_property
    def label_type(self) -> LabelType | None:
        """A table that is monitored may have no outcome yet."""
        data, (rows, roles) = self._data, self._table
        if data.label is None:
            return None
        if self.project.monitor and not rows.distinct(data.label)[0].is_not_null().any():
            return None
        with self._under("data"):
            # The decision, and the positive values that it has, say nothing about a scored label.
            names = filter(None, [data.decision, *data.stages])
            decisions = [Classes.of(rows, name, "decision") for name in names]
            own = [each for each in data.positive if not any(e.matches([each]) for e in decisions)]
            roles = replace(roles, decision=None if data.score else data.decision)
            return LabelType.of(rows, roles, own, data.label_type)

    @cached_property
    def directions(self) -> Directions:
        """Settled once, from all three columns, so that no two jobs can disagree."""
        with self._under("data"):
            directions = self._observed.directions(self._data.favourable)
            if directions.doubts:
                # A threshold may not pass on a reading that is in doubt.
                raise unclear(self._observed.variables, directions.doubts[0])
            return directions

    @cached_property
    def periods(self) -> Periods | None:
        """Those of a table that is monitored."""
        if self.project.monitor is None:
            return None
        data, observed = self._data, self._observed
        with self._under("data"):
            people = observed.weights.people
            return Periods.of(self._rows, data.period, people, observed.persons, data.min_cell)

    @cached_property
    def maturity(self) -> Maturity | None:
        """Which of the periods have their outcomes."""
        keys, periods, observed = self.project.monitor, self.periods, self._observed
        if keys is None or periods is None or self._data.label is None:
            return None
        with self._under("data"):
            decided = observed.decision.yes if observed.roles.decision else None
            people = observed.weights.people
            return Maturity.of(periods, self._outcomes, people, decided, keys.outcome_lag)

    @cached_property
    def outcomes_due(self) -> tuple[int, int] | None:
        """If some are still awaited: the people whose outcomes are due, and those who lack one."""
        if self.periods is None or self.maturity is None or not self.maturity.awaited.any():
            return None
        due = self._observed.weights.people * ~self.periods.rows_of(self.maturity.awaited)
        return round(due.sum()), round(due[np.isnan(self._outcomes)].sum())

    @cached_property
    def population(self) -> PopulationShifts | None:
        """How far the score and the inputs have moved from the baseline."""
        keys, periods, data = self.project.monitor, self.periods, self._data
        if keys is None or periods is None:
            return None
        sample = WeightedRows(self._rows, self._observed.weights, self._observed.persons)
        scores = [*filter(None, [data.score]), *data.class_scores]
        with self._under("monitor"):
            if keys.baseline_file is None:
                chosen = periods.named(keys.baseline, "[monitor] baseline")
                chosen = chosen if chosen.any() else first_periods(periods.people)
                return PopulationShifts.of(sample, periods, chosen, scores, self._inputs)
            rows = Dataset.open(self._read(keys.baseline_file), data.layout).read()
            if {*rows.names}.isdisjoint([*scores, *self._inputs]):
                raise InputError(
                    "[monitor] baseline_file has neither the score nor any input of [data] file. "
                    "Check both."
                )
            count, weight = (
                each if each in rows.names else None for each in (data.count, data.weight)
            )
            other = keys.baseline_file.name, WeightedRows(rows, Weights.read(rows, count, weight))
            return PopulationShifts.of(sample, periods, other, scores, self._inputs)

    @cached_property
    def period_of_part(self) -> dict[str, int]:
        """The period of each part that a job makes of `_source`."""
        if self.periods is None or self._data.period is None:
            return {}
        parts = Breakdown.of(self._mature_rows, [self._data.period])
        places = (int(self.periods.ids[rows[0]]) for rows in parts.members)
        pairs = zip(parts.values, places, strict=True)
        return {value: at for (value,), at in pairs if at < len(self.periods)}

    @cached_property
    def _source(self) -> Source | Path:
        """What the jobs read."""
        if self.periods is None:
            return self._data.file
        rows = self._mature_rows
        return Source(rows.names, lambda: iter([rows]), in_memory=True)

    @cached_property
    def _mature_rows(self) -> Rows:
        """With the names of the periods, and without the outcomes of those that are not mature."""
        rows, data, periods, columns = self._rows, self._data, self.periods, {}
        if periods and data.period:
            columns[data.period] = pl.Series([*periods.names, None]).gather(periods.ids)
        if data.label and self._is_immature.any():
            label = pl.when(pl.Series(~self._is_immature)).then(rows.frame[data.label])
            columns[data.label] = pl.select(label).to_series()
        return rows.beside(columns)

    @cached_property
    def _is_immature(self) -> Flags:
        if self.periods is None or self.maturity is None:
            return np.zeros(len(self._rows), dtype=bool)
        return self.periods.rows_of(~self.maturity.mature)

    @cached_property
    def _has_outcomes(self) -> bool:
        return self.label_type is not None and not self._is_immature.all()

    @cached_property
    def _outcomes(self) -> Floats:
        """NaN where unknown; else the amount, or 1 for any class but the commonest."""
        rows, name = self._rows, str(self._data.label)
        match self.label_type:
            case None:
                return np.full(len(rows), np.nan)
            case LabelType.AMOUNT:
                return amounts(rows, name, "label")
            case LabelType.CLASSES:
                label = ClassLabel.of(rows, name, self._data.class_scores)
                ids, known = label.ids, label.known
            case LabelType.BINARY:
                ids, known = self._observed.label.yes * 1, self._observed.label.known
        commonest = sums_by(ids, self._observed.weights.people * known).argmax()
        return np.where(known, ids != commonest, np.nan)

    @cached_property
    def _inputs(self) -> list[str]:
        """Dates and identifiers always move, so they count only if `features` names them."""
        data = self._data
        taken = {*data.groups, *data.columns, *(self.project.audit.interval or ())}

        def is_input(name: str) -> bool:
            column = Coded.of(name, [self._rows])
            return not (column.dates or named_like_key(name) or identifies_rows(column))

        names = (each.name for each in self.quality.columns if each.name not in taken)
        return [name for name in names if data.features is not None or is_input(name)]

    @cached_property
    def _few_outcomes(self) -> list[tuple[str, ...]]:
        """Groups that other pages show, and in which few have an outcome.

        The audit leaves them out, since those pages would undo its way of hiding them.
        """
        with self._under("data"):
            data, known = self._data, ~np.isnan(self._outcomes) & ~self._is_immature
        if known.all() or (groups := self.quality.finest) is None:
            return []
        people = self._observed.weights.people
        whole, labelled = (sums_by(groups.rows[0], each) for each in (people, people * known))
        few = (whole >= data.min_cell) & (labelled > 0) & (labelled < data.min_cell)
        return [groups.values[at] for at in few.nonzero()[0]]

    @cached_property
    def _training(self) -> Rows | None:
        if (training := self._data.training) is None:
            return None
        with self._under("data"):
            return Dataset.open(self._read(training), self._data.layout).read()

    @cached_property
    def _table(self) -> tuple[Rows, Roles]:
        data = self._data
        with self._under("data"):
            dataset = Dataset.open(self._read(data.file), data.layout)
            roles = dataset.assign(data.groups, **data.roles)
            for key in ("features", "ignore", "period", "by", "group_probabilities"):
                dataset.several(key, getattr(data, key))
            scores = dataset.several("score", data.class_scores)
            dataset.several("decision", data.stages)
            return dataset.read(), replace(roles, class_scores=scores, person=data.id)

    @cached_property
    def _observed(self) -> Observations:
        """Only a label of yes or no has a direction. The first stage stands for a funnel."""
        (rows, roles), data = self._table, self._data
        label = roles.label if self.label_type == LabelType.BINARY else None
        roles = replace(
            roles, label=label, decision=data.stages[0] if data.stages else data.decision
        )
        with self._under("data"):
            named = self._positive(rows, label, roles.decision)
            positive = named if data.stages or label != data.label else data.positive
            leave_out = None if data.stages else self.project.impact.leave_out
            return Observations.of(rows, roles, positive, leave_out)

    @property
    def _rows(self) -> Rows:
        return self._table[0]

    @property
    def _person(self) -> str | None:
        return self._data.id if self.quality.repeated else None

    def _positive(self, rows: Rows, *names: str | None) -> list[str]:
        """One list serves the label and the decision, and a job refuses a value that it lacks."""
        data = self._data
        columns = (
            Classes.of(rows, name, "label" if name == data.label else "decision")
            for name in names
            if name in rows.names and (name != data.label or self.label_type == LabelType.BINARY)
        )
        return [each for column in columns for each in column.matches(data.positive)]

    def _favourable(self, *roles: str) -> dict[str, str]:
        return {role: self.directions.end(role) for role in roles if role in self.directions.signs}

    def _under(self, section: str) -> AbstractContextManager[None]:
        return in_terms_of(self.project.path, section)

    def _read(self, path: Path | Address) -> Path | Address:
        """A runner notes the digest of each file before it is read."""
        return path
