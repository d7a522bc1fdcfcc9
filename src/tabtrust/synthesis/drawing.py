"""From a fitted model to rows: conditions, rules, values, batches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tabtrust.aggregates.domain import Domain
from tabtrust.arrays import Codes, Flags, Floats
from tabtrust.data.column import Column
from tabtrust.data.conditions import Condition
from tabtrust.data.rules import Forbid, Formula, amounts_of, in_days
from tabtrust.errors import InputError
from tabtrust.graphical.model import Factor, GraphicalModel, ImpossibleError
from tabtrust.graphical.quotas import meet_quotas
from tabtrust.graphical.sampling import balanced_sample, sample
from tabtrust.synthesis.agreement import Agreement
from tabtrust.synthesis.assignment import dictating, solved
from tabtrust.synthesis.model import MAX_ROWS, SyntheticModel

# Changing the first four changes the rows that a stored model gives for a seed.
_BATCH_CELLS = 2**22
"""The cells drawn at once, which bounds memory."""
_BALANCING_WORK, _MAX_BALANCED_TABLES = 4e7, 100
"""Bounds on the cells drawn times the tables that they are balanced in, and on those tables."""
_MAX_REDRAWS = 30
"""Of a row's values within its cells, before a row that breaks a rule is replaced."""
_MIN_ACCEPTANCE_RATE = 1e-3
"""If fewer rows keep the rules, drawing stops with an error instead of running on."""


class RowSampler:
    """Draws rows that meet the `where` conditions and break no rule or law.

    The table of any audited groups is drawn with next to no sampling error. Each of its
    `agreements` then exchanges some rows, in turn.
    """

    def __init__(self, model: SyntheticModel, where: Sequence[Condition]):
        columns, domain, factors = model.modelled, model.domain, model.factors
        self._columns, self._written = columns, len(model.columns)
        self._exact = model.groups.measurement.marginal if model.groups else ()
        self._position = {column.name: index for index, column in enumerate(columns)}
        self._where = [(self._position[condition.name], condition) for condition in where]
        # Rows that meet conditions are no sample of the table that the models were fitted to.
        fitted = [each for each in model.analyses if each.design and not where]
        self.agreements = [Agreement(columns, fitted)] if fitted else []
        self._derivations = model.laws.derivations
        declared = [rule for rule in model.rules if not isinstance(rule, Formula)]
        self._dictating = dictating([*declared, *model.laws.enforced])
        self._outputs = {each.formula.output for each in self._derivations}
        changed = self._outputs | {rule.names[-1] for rule in self._dictating}
        # Drawing within a cell meets the other conditions by itself.
        unmet = [Forbid((~each,)) for each in where if each.negated or each.name in changed]
        # The model keeps its laws by cells, which a dictated value can change.
        moved = {rule.names[-1] for rule in self._dictating}
        for each in self._derivations:
            moved.update(each.formula.inputs if each.formula.output in moved else ())
        exposed = (law.rules for law in model.laws.found if moved.intersection(law.columns))
        laws = [rule for rules in exposed for rule in rules if not isinstance(rule, Formula)]
        self._rules = [*declared, *model.laws.enforced, *laws, *unmet]
        evidence = []
        for index, condition in self._where:
            condition.check(columns[index])
            evidence.append(Factor(((index, 0),), condition.shares(columns[index])))
        try:
            self._model = GraphicalModel(domain, factors).given(evidence)
        except ImpossibleError:
            raise InputError(self._why_impossible(domain, factors)) from None

    def batches(self, rows: int) -> int:
        """In how many batches so many rows are drawn."""
        return max(1, -(-rows * len(self._columns) // _BATCH_CELLS))

    def batch(self, rows: int, seed: int, as_text: bool, number: int) -> pl.DataFrame:
        """One of those batches. The same seed gives the same values, as text or typed."""
        codes, values = self.cells(rows, seed, number)
        spell = Column.text if as_text else Column.typed
        return pl.DataFrame(
            {
                each.name: spell(each, *cells)
                for each, *cells in zip(self._columns[: self._written], codes, values, strict=False)
            }
        )

    def cells(self, rows: int, seed: int, number: int) -> tuple[Codes, Floats]:
        """The codes and the values of such a batch."""
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[number]))
        first, last = (rows * each // self.batches(rows) for each in (number, number + 1))
        drawn = self.rows(last - first, rng, rows)
        for agreement in self.agreements:
            # Spare rows are picked from at random, so balancing them would be wasted.
            drawn = agreement.reached(drawn, lambda more: self.rows(more, rng, MAX_ROWS), rng)
        return drawn

    def rows(self, rows: int, rng: np.random.Generator, total: int) -> tuple[Codes, Floats]:
        """The codes and the values of some of a `total` of rows.

        Rows that no choice of values within their cells can save are replaced by new ones.
        """
        max_tables = int(_BALANCING_WORK / (max(total, 1) * len(self._columns)))
        max_tables = min(max_tables, _MAX_BALANCED_TABLES)
        parts: list[tuple[Codes, Floats]] = []
        kept = tried = 0
        while kept < rows or not parts:
            asked = (
                rows
                if not tried
                else min(max(rows, 10_000), 100 + 2 * (rows - kept) * tried // (kept + 1))
            )
            # Balancing pays on a table about as long as the real one, not on a flood of rows or
            # on the few that replace bad ones.
            if max_tables > 1 and not (tried and kept > rows / 2):
                codes = balanced_sample(self._model, asked, rng, max_tables)
            else:
                codes = sample(self._model, asked, rng)
            if self._exact:
                codes = meet_quotas(self._model, codes, self._exact, rng)
            values, good = self.fill(codes, rng)
            if not parts and good.all():
                return codes, values
            parts.append((codes[:, good], values[:, good]))
            kept, tried = kept + int(good.sum()), tried + asked
            if tried > 20_000 and kept < _MIN_ACCEPTANCE_RATE * tried:
                raise InputError(
                    "Hardly any row keeps the rules and the laws, and meets the conditions. Loosen "
                    "the conditions or the schema's rules."
                )
        all_codes, all_values = zip(*parts, strict=True)
        return np.hstack(all_codes)[:, :rows], np.hstack(all_values)[:, :rows]

    def fill(
        self, codes: Codes, rng: np.random.Generator, given: Floats | None = None
    ) -> tuple[Floats, Flags]:
        """The values of the rows, and which are good. A worked-out column also gets new codes.

        Values are only drawn where the `given` ones are NaN.
        """
        values = np.array([self._values(index, cells, rng) for index, cells in enumerate(codes)])
        if given is not None:
            np.copyto(values, given, where=~np.isnan(given))
        obeys = np.ones((len(self._derivations), codes.shape[1]), dtype=bool)
        rules = [*self._rules, *(each.formula for each in self._derivations)]
        ruled = sorted({self._position[name] for rule in rules for name in rule.names})
        drawn = codes.copy() if self._dictating or self._where else codes
        self._dictate(codes, values)
        bad = np.flatnonzero(self._derive(codes, values, obeys, rng) | self._broken(codes, values))
        for _ in range(_MAX_REDRAWS):
            if not bad.size:
                break
            own_codes, own_values = drawn[:, bad], values[:, bad]
            for index in ruled:
                own_values[index] = self._values(index, own_codes[index], rng)
            if given is not None:
                np.copyto(own_values, given[:, bad], where=~np.isnan(given[:, bad]))
            self._dictate(own_codes, own_values)
            outside = self._derive(own_codes, own_values, obeys[:, bad])
            codes[:, bad], values[:, bad] = own_codes, own_values
            bad = bad[outside | self._broken(own_codes, own_values)]
        good = np.ones(codes.shape[1], dtype=bool)
        good[bad] = False
        return values, good

    def _dictate(self, codes: Codes, values: Floats) -> None:
        """In place: the values that rules give, and the inputs that give a wanted result."""
        is_dictated = np.zeros(codes.shape, dtype=bool)
        for rule in self._dictating:
            at = [self._position[name] for name in rule.names]
            columns = [self._columns[index] for index in at]
            rows, cells, numbers = rule.dictated(columns, codes[at], values[at])
            codes[at[-1], rows], values[at[-1], rows] = cells, numbers
            is_dictated[at[-1], rows] = True
        is_fixed = is_dictated.copy()
        is_fixed[[index for index, condition in self._where if not condition.negated]] = True
        for formula in (each.formula for each in self._derivations):
            *inputs, output = (self._position[name] for name in formula.names)
            columns, rows = [self._columns[at] for at in inputs], np.flatnonzero(is_fixed[output])
            for free, index in enumerate(inputs):
                if not rows.size or columns[free].name in self._outputs:
                    continue
                wanted = in_days(self._columns[output], values[output, rows])
                numbers = solved(formula, columns, values[:, rows][inputs], free, wanted)
                column, before = (
                    columns[free],
                    codes[index, rows].clip(max=columns[free].ranges - 1),
                )
                cells = column.range_of(numbers)
                # A condition has chosen the cells already. A rule's rows must not be lost, so their
                # inputs may go to other cells, but for a spike such as 0.
                is_wide = is_dictated[output, rows] & (column.low < column.high)[before]
                moves = ~np.isnan(numbers) & ~is_fixed[index, rows] & ((cells == before) | is_wide)
                codes[index, rows[moves]], values[index, rows[moves]] = cells[moves], numbers[moves]
                rows = rows[~moves]

    def _derive(
        self, codes: Codes, values: Floats, obeys: Flags, rng: np.random.Generator | None = None
    ) -> Flags:
        """Work out each formula in place, in the rows that obey it. Gives those out of bounds.

        With `rng`, the exceptions are first chosen: the rows that the model drew farthest from it.
        """
        failed = np.zeros(codes.shape[1], dtype=bool)
        for derivation, asked in zip(self._derivations, obeys, strict=True):
            *inputs, output = (self._position[name] for name in derivation.formula.names)
            column = self._columns[output]
            amounts = amounts_of([self._columns[index] for index in inputs], values[inputs])
            results, ranges, outside = derivation.results(column, amounts)
            applies = asked & (codes[output] < column.ranges) & ~np.isnan(results)
            if rng and derivation.exception_share:
                rows = np.flatnonzero(applies)
                distances = abs(ranges[rows] - codes[output, rows]) + rng.random(rows.size)
                kept = int((1 - derivation.exception_share) * rows.size + rng.random())
                asked[rows[np.argsort(distances)[kept:]]] = False
                applies &= asked
            codes[output, applies], values[output, applies] = ranges[applies], results[applies]
            failed |= applies & outside
        return failed

    def _values(self, index: int, codes: Codes, rng: np.random.Generator) -> Floats:
        """Values within the cells, narrowed to the part of each that a condition allows."""
        column = self._columns[index]
        condition = next((condition for at, condition in self._where if at == index), None)
        if condition is None or condition.negated or column.notation is None:
            return column.draw(codes, rng)
        values = np.full(codes.size, np.nan)
        hits = np.zeros(codes.size)
        for low, high in condition.spans(column):
            narrowed = replace(
                column, low=np.maximum(column.low, low), high=np.minimum(column.high, high)
            )
            inside = np.append(
                narrowed.low <= narrowed.high, np.zeros(column.size - column.ranges, dtype=bool)
            )[codes]
            hits += inside
            # Several listed values in one cell each get an equal chance.
            take = np.flatnonzero(inside & (rng.random(codes.size) * hits < 1))
            values[take] = narrowed.draw(codes[take], rng)
        return values

    def _broken(self, codes: Codes, values: Floats) -> Flags:
        broken = np.zeros(codes.shape[1], dtype=bool)
        for rule in self._rules:
            at = [self._position[name] for name in rule.names]
            broken |= rule.broken([self._columns[index] for index in at], codes[at], values[at])
        return broken

    def _why_impossible(self, domain: Domain, factors: Sequence[Factor]) -> str:
        model = GraphicalModel(domain, factors)
        for index, condition in self._where:
            column, chances = self._columns[index], model.marginal(((index, 0),))
            if not chances @ condition.shares(column):
                known = [
                    name for name, chance in zip(column.bin_names(), chances, strict=True) if chance
                ]
                shown = known if len(known) <= 12 else [*known[:5], "...", *known[-5:]]
                return (
                    f"The model has no rows that meet the condition on {column.name!r}. "
                    f"Its values are: {', '.join(shown)}."
                )
        return "The model has no rows that meet all of these conditions at once. Drop one."
