"""Probabilities of several classes: each class against the rest, and the top label."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabtrust.aggregates.proportions import Estimate
from tabtrust.arrays import Flags, Floats, Ints, bin_cuts, score_bins
from tabtrust.data.label_types import ClassLabel, class_probabilities
from tabtrust.data.labels import Weights
from tabtrust.data.roles import Observations
from tabtrust.errors import InputError
from tabtrust.fairness.audit.cases import Cases
from tabtrust.fairness.audit.metrics import GroupMetrics, rates_of
from tabtrust.fairness.audit.moments import Quotient, TermSums, clustered
from tabtrust.fairness.audit.pooling import Members
from tabtrust.fairness.audit.sums import SMALLEST_CHANCE, Sums, Terms
from tabtrust.kernels import in_threads

OF_A_CLASS = {
    "outcome_rate": "outcome_rate",
    "bias": "bias",
    "recall": "true_positive_rate",
    "precision": "positive_predictive_value",
    "auc": "auc",
}
"""A class's metrics, named as in `recall.CLASS`, and their names for a label of yes or no."""
OF_THE_TOP_LABEL = {"accuracy": "outcome_rate", "overconfidence": "bias"}


@dataclass(frozen=True, eq=False)
class ClassCases:
    """The usable `rows` of the input, each with its place among the `classes` as its `outcome`.

    `score` is shaped (rows, classes). The top label's probability is cut into bins of this `width`.
    """

    rows: Ints
    classes: tuple[str, ...]
    outcome: Ints
    score: Floats
    weights: Weights
    width: float

    @classmethod
    def of(cls, table: Observations, width: float, kept: Flags | bool) -> "ClassCases":
        """From the rows that are `kept` and have a class and all its probabilities."""
        columns = table.roles.class_scores
        if not columns:
            raise InputError("Give a --score column of probabilities for each class, as in a,b,c.")
        label = ClassLabel.of(table.rows, str(table.roles.label), columns)
        shares = class_probabilities(table.rows, columns)
        known = label.known & ~np.isnan(shares[:, 0])
        rows = np.flatnonzero(known & (table.weights.squares > 0) & kept)
        if not rows.size:
            raise InputError("No row has a label, a weight above 0, and scores. Check the file.")
        label.require_order(shares, columns)
        outcome, score = label.ids[rows], np.asfortranarray(shares[rows])
        persons = None if table.persons is None else table.persons[rows]
        errors = ((outcome == at) - each for at, each in enumerate(score.T))
        weights = clustered(table.weights[rows], persons, errors)
        return cls(rows, label.classes, outcome, score, weights, width)

    @cached_property
    def predicted(self) -> Ints:
        """Each row's top label: the first of its likeliest classes."""
        likeliest: Ints = self.score.argmax(axis=1)
        return likeliest

    @cached_property
    def bands(self) -> Ints:
        """The bin of the top label's probability."""
        return score_bins(self._confidence, self.width)

    def against_the_rest(self, at: int | None) -> Cases:
        """One class as a label of yes or no, in the order of these rows. None is the top label."""
        if at is None:
            right = self.outcome == self.predicted
            return Cases(self.rows, right, self._confidence, None, self.weights, True)
        own = self.outcome == at, self.score[:, at], self.predicted == at
        return Cases(self.rows, *own, self.weights, True)

    @cached_property
    def terms(self) -> Floats:
        """Each row's 1, log loss and Brier score, which sums over the classes."""
        given = self.score[np.arange(len(self.rows)), self.outcome]
        brier = np.einsum("ij,ij->i", self.score, self.score) - 2 * given + 1
        losses = -np.log(given.clip(SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)), brier.clip(min=0)
        return np.column_stack([np.ones(len(given)), *losses])

    @property
    def quotients(self) -> dict[str, Quotient]:
        """The metrics of all classes together."""
        one, loss, brier = np.eye(3)
        return {
            "log_loss": Quotient(loss, one, "positive"),
            "brier": Quotient(brier, one, "positive"),
        }

    def measured(self, members: Members) -> list[list[GroupMetrics]]:
        """The rows of each table. Their curves are the top label's."""
        finest = TermSums.of(self.terms, self.weights, members.cells, members.size)
        top, *classes = in_threads(lambda terms: self._binary(terms, members), self._sorted)
        tables = []
        for table, (names, within) in enumerate(zip(members.names, members.within, strict=True)):
            whole = finest.merged(within, len(names))
            losses = {name: whole.estimates(each) for name, each in self.quotients.items()}
            rows = []
            for at, row in enumerate(top[table]):
                metrics = {name: each[at] for name, each in losses.items()}
                metrics |= _renamed(row, OF_THE_TOP_LABEL, "")
                for name, own in zip(self.classes, classes, strict=True):
                    metrics |= _renamed(own[table][at], OF_A_CLASS, f".{name}")
                sizes = {"accuracy": row.sizes.get("outcome_rate", 0.0)}
                rows.append(replace(row, metrics=metrics, sizes=sizes))
            tables.append(rows)
        return tables

    @cached_property
    def _confidence(self) -> Floats:
        confidence: Floats = self.score.max(axis=1)
        return confidence

    @cached_property
    def _sorted(self) -> list[Terms]:
        """The top label and each class, by rising score. Their `rows` are places among these."""

        def terms(at: int | None) -> Terms:
            own = self.against_the_rest(at)
            cases = Cases.of(self.rows >= 0, own.label, own.score, own.decision, own.weights)
            return Terms.of(cases, bin_cuts(self.width if at is None else 1))

        return in_threads(terms, [None, *range(len(self.classes))])

    def _binary(self, terms: Terms, members: Members) -> list[list[GroupMetrics]]:
        cases, total = terms.cases, float(self.weights.total.sum())
        if terms.count > 1:
            terms = replace(terms, score_bins=members.bands.take(cases.rows).astype(np.int32))
        sums = Sums.of(terms, members.cells.take(cases.rows).astype(np.int32), members.within)
        return [
            [
                GroupMetrics.of(name, each[at], rates[at], cases, total)
                if at < len(rates) and rates[at]["outcome_rate"].count
                else GroupMetrics(name, 0, 0.0, {}, {}, None, (), None)
                for at, name in enumerate(names)
            ]
            for names, each in zip(members.names, sums, strict=True)
            for rates in [rates_of(each.stats, cases)]
        ]


def _renamed(row: GroupMetrics, names: dict[str, str], suffix: str) -> dict[str, Estimate]:
    return {name + suffix: row.metrics.get(own, Estimate()) for name, own in names.items()}
