"""What a release is worth to an analysis that nobody named."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from statistics import median
from typing import Any

from tabtrust.report.content import Finding, Section, Table
from tabtrust.report.words import counted, listed
from tabtrust.synthesis.model import SyntheticModel

Pair = tuple[str, str]

_MOST_NAMES = 40
"""In one line of the table of what was not measured."""


@dataclass(frozen=True)
class Worth:
    """The `effective_rows` of each pair of columns that was measured, and the `unmeasured` pairs.

    A contrast that splits a table's cells evenly has the variance of the real rows, of the noise in
    all the cells, and of the synthetic rows. A sample of the effective size has the same in all.
    """

    rows: int
    effective_rows: dict[Pair, int]
    unmeasured: list[Pair]
    has_models: bool

    @classmethod
    def of(cls, model: SyntheticModel) -> "Worth":
        """A law or a named model settles its pairs, and a constant has nothing to relate."""
        names, precisions = [each.name for each in model.modelled], dict[Pair, float]()
        for each in model.measurements:
            for pair in combinations((names[column] for column, _ in each.marginal), 2):
                precisions[pair] = precisions.get(pair, 0) + 1 / float(
                    each.sigmas @ each.sigmas + 1e-9
                )
        rows = max(model.rows, 1)
        effective = {
            pair: round(rows**2 / (2 * rows + 1 / own)) for pair, own in precisions.items()
        }
        settled = [each.columns for each in model.laws.found]
        settled += [each.formula.names for each in model.laws.derivations]
        named = [each.design.columns for each in model.analyses if each.design]
        known = {
            frozenset(pair)
            for each in (*settled, *named, *effective)
            for pair in combinations(each, 2)
        }
        own = zip(model.columns, model.summaries, model.domain.sizes, strict=False)
        varying = [
            column.name for column, summary, sizes in own if sizes[1] > 1 and not summary.is_blank
        ]
        unmeasured = [pair for pair in combinations(varying, 2) if frozenset(pair) not in known]
        written = {pair: each for pair, each in effective.items() if {*pair} <= {*varying}}
        return cls(rows, written, unmeasured, bool(named))

    @property
    def typical(self) -> int:
        """The median over the pairs that were measured, or 0."""
        return round(median(self.effective_rows.values() or [0]))

    def to_dict(self) -> dict[str, Any]:
        """Plain values."""
        measured = self.effective_rows.items()
        return {
            "effective_rows": self.typical,
            "measured_pairs": [
                {"columns": [*pair], "effective_rows": own} for pair, own in measured
            ],
            "unmeasured_pairs": [*map(list, self.unmeasured)],
        }

    def findings(self, rows: int) -> Iterator[Finding]:
        """For a table of so many synthetic `rows`."""
        texts, pairs = [], len(self.effective_rows) + len(self.unmeasured)
        if self.unmeasured:
            texts.append(
                f"{len(self.unmeasured):,} of {counted(pairs, 'pair')} of columns "
                f"{'was' if len(self.unmeasured) == 1 else 'were'} never measured, and an effect "
                "among those may be missing or invented. The receipt names them."
            )
        if self.effective_rows:
            texts.append(
                f"For a pair that was measured, the release is worth about {self.typical:,} real "
                f"rows, so multiply a standard error by about {self._factor(rows, self.typical)}. "
                "The receipt has each pair's own factor."
            )
        if texts:
            advice = (
                "For the named models, quote the intervals here, not those of a fit to the rows."
                if self.has_models
                else "--analysis gives a regression intervals that need no correction."
            )
            yield Finding(" ".join([*texts, advice]), lead="Before you trust a p-value:")

    def sections(self, rows: int) -> Iterator[Section]:
        """The same by pair."""
        if self.effective_rows:
            note = Finding(
                "If every pair of a model's columns is here, multiply its standard errors by their "
                "largest factor, and work out the p-values again. That corrects a test of no "
                "effect. A strong effect also comes out weaker than it is."
            )
            lines = [
                [*pair, f"{own:,}", self._factor(rows, own)]
                for pair, own in sorted(self.effective_rows.items())
            ]
            table = Table(
                ["column", "with", "worth, in real rows", "factor"], lines, numeric=(2, 3)
            )
            yield Section("Correcting a p-value", [note, table])
        if self.unmeasured:
            note = Finding(
                "The synthetic rows relate these columns only through others. No correction makes "
                "a test of such a pair valid, and nor is a model that adjusts one for the other."
            )
            others: dict[str, list[str]] = {}
            for first, second in self.unmeasured:
                others.setdefault(first, []).append(second)
                others.setdefault(second, []).append(first)
            lines = [[name, listed(own, _MOST_NAMES)] for name, own in others.items()]
            yield Section(
                "Relations that were never measured", [note, Table(["column", "with"], lines)]
            )

    def _factor(self, rows: int, effective: int) -> str:
        """A short sample has more error of its own, and a long one less."""
        rest = 1 / max(effective, 1) - 1 / self.rows
        return f"{(1 + max(rows, 1) * max(rest, 0)) ** 0.5:,.1f}"
