"""A fitted synthesizer: everything needed to draw more rows, and nothing private."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tabtrust.aggregates.domain import Domain, Marginal
from tabtrust.data.column import Column
from tabtrust.data.fresh_keys import FreshKey
from tabtrust.data.rules import Rule, parse_rule
from tabtrust.files import FilePath, Writer, write_together
from tabtrust.graphical.consistency import Measurement
from tabtrust.graphical.junction import BYTES_PER_CELL, Triangulation
from tabtrust.graphical.model import CorrectionFactor, Factor, GraphicalModel, in_tree
from tabtrust.io.archive import Arrays, read_archive, write_archive
from tabtrust.io.frames import Library
from tabtrust.io.layout import DELIMITERS
from tabtrust.privacy.receipt import Receipt
from tabtrust.statistics.regression.result import Regression
from tabtrust.synthesis.groups.measuring import NoisyGroupCounts
from tabtrust.synthesis.laws.law import NO_LAWS, ModelLaws
from tabtrust.synthesis.record import RunRecord
from tabtrust.synthesis.summary import ColumnSummary
from tabtrust.synthesis.weights.totals import SurveyWeights

KIND = "synthesizer"
MAX_MEMORY_MB = 4_000
"""The largest junction tree, whether a user asks for it or a damaged model file does."""
MAX_ROWS = 10**12
"""Far above any real table, so it only catches a mistaken number."""


@dataclass(frozen=True, eq=False, repr=False)
class SyntheticModel:
    """A fitted graphical model, from which any number of rows can be drawn.

    Attributes:
        method: The name of the method that chose its marginals.
        rows: The noisy length of the real table.
        columns: Each column's bins.
        summaries: What was learnt of each column, for the receipt.
        domain: The sizes of the columns, at each level of coarseness.
        factors: The graphical model's.
        measurements: The noisy marginals that it was fitted to.
        rules: What no row may break.
        receipt: The guarantee. Only the Chow-Liu baseline has none.
        groups: The noisy counts of the audited groups, if any.
        delimiter: That of the file that came in.
        library: The kind of table that came in.
        keys: The identifier columns that get fresh keys.
        weights: The noisy weighted totals of a survey, if a weight was named.
        modelled: Its columns, and then the gaps between dates, which are drawn but not written.
        laws: Those that were found between its columns, and how columns are worked out.
        analyses: The regressions that were named, which its rows are made to agree with.
        record: When and why it was fitted. A model of version 0.1.0 has none.
    """

    method: str
    rows: int
    columns: tuple[Column, ...]
    summaries: tuple[ColumnSummary, ...]
    domain: Domain
    factors: tuple[Factor, ...]
    measurements: tuple[Measurement, ...]
    rules: tuple[Rule, ...]
    receipt: Receipt | None
    delimiter: str = ","
    library: Library = "polars"
    groups: NoisyGroupCounts | None = None
    keys: tuple[FreshKey, ...] = ()
    weights: SurveyWeights | None = None
    record: RunRecord | None = None
    laws: ModelLaws = NO_LAWS
    analyses: tuple[Regression, ...] = ()

    @property
    def modelled(self) -> tuple[Column, ...]:
        """The columns of its `domain`: those that are written, and then the gaps between dates."""
        return (*self.columns, *self.laws.gaps)

    def __repr__(self) -> str:
        size = f"{len(self.columns)} columns, about {self.rows:,} rows"
        return f"<SyntheticModel: {self.method}, {size}>"

    def save(self, path: FilePath) -> None:
        """Write the model file. It is covered by the same guarantee as the rows."""
        write_together({Path(path): self.writer()})

    def writer(self) -> Writer:
        """What `save` writes with."""
        content, arrays = self.stored()
        return lambda path: write_archive(path, KIND, content, arrays)

    @staticmethod
    def from_stored(content: Mapping[str, Any], arrays: Arrays) -> "SyntheticModel":
        """The inverse of `stored`."""
        return _build(content, arrays)

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        """As plain values and flat arrays."""
        content = {
            "method": self.method,
            "rows": self.rows,
            "delimiter": self.delimiter,
            "columns": [column.to_json() for column in self.columns],
            "summaries": [asdict(summary) for summary in self.summaries],
            "levels": [len(levels) - 1 for levels in self.domain.groups],
            "factors": [factor.marginal for factor in self.factors],
            "corrections": [
                at for at, factor in enumerate(self.factors) if isinstance(factor, CorrectionFactor)
            ],
            "measurements": [measurement.marginal for measurement in self.measurements],
            "rules": [rule.to_json() for rule in self.rules],
            "laws": self.laws.to_json(),
            "receipt": self.receipt and self.receipt.to_dict(),
            "audit": self.groups and self.groups.to_json(self.measurements),
            "keys": [asdict(key) for key in self.keys],
            "survey": self.weights and self.weights.to_json(),
            "record": self.record and asdict(self.record),
            "analyses": [each.stored() for each in self.analyses],
        }
        nothing = np.zeros(0)
        arrays = {
            "groups": np.concatenate(
                [level for levels in self.domain.groups for level in levels[1:]]
            ),
            "weights": np.concatenate([factor.weights for factor in self.factors]),
            "counts": np.concatenate([nothing, *(each.counts for each in self.measurements)]),
            "sigmas": np.concatenate([nothing, *(each.sigmas for each in self.measurements)]),
        }
        return content, arrays


def load_synthetic(path: FilePath) -> SyntheticModel:
    """Read a file written by `synth --model` or `SyntheticModel.save`."""
    return read_archive(path, KIND, _build)


def _build(content: Mapping[str, Any], arrays: Arrays) -> SyntheticModel:
    columns = tuple(map(Column.from_json, content["columns"]))
    laws = ModelLaws.from_json(content["laws"], columns) if "laws" in content else NO_LAWS
    modelled = (*columns, *laws.gaps)
    names = [column.name for column in modelled]
    depths = list(zip(modelled, content["levels"], strict=True))
    if len(set(names)) != len(names) or not all(0 < depth < 32 for _, depth in depths):
        raise ValueError("not a list of columns")
    levels = iter(
        stored_pieces(
            arrays["groups"], [column.size for column, depth in depths for _ in range(depth)]
        )
    )
    domain = Domain(
        [column.size for column in modelled],
        [[next(levels) for _ in range(depth)] for _, depth in depths],
    )
    scopes, measured = (
        [stored_marginal(domain, axes) for axes in content[key]]
        for key in ("factors", "measurements")
    )
    weights = stored_pieces(
        arrays["weights"].astype(np.float64), [domain.cells(scope) for scope in scopes]
    )
    counts, sigmas = (
        stored_pieces(arrays[key].astype(np.float64), [domain.cells(each) for each in measured])
        for key in ("counts", "sigmas")
    )
    sound = np.isfinite(arrays["weights"]).all() and arrays["weights"].min() >= 0
    factors = list(map(Factor, scopes, weights))
    for at in content.get("corrections", ()):
        factors[at] = CorrectionFactor(scopes[at], weights[at])
    tree = Triangulation(domain, [factor.marginal for factor in in_tree(factors)])
    if not sound or tree.cells() * BYTES_PER_CELL > MAX_MEMORY_MB * 1e6:
        raise ValueError("not a model")
    if not 0 <= int(content["rows"]) <= MAX_ROWS or content["delimiter"] not in tuple(DELIMITERS):
        raise ValueError("not a table")
    measurements, audit = tuple(map(Measurement, measured, counts, sigmas)), content.get("audit")
    survey = content.get("survey")
    model = SyntheticModel(
        method=str(content["method"]),
        rows=int(content["rows"]),
        columns=columns,
        summaries=tuple(ColumnSummary(**summary) for summary in content["summaries"]),
        domain=domain,
        factors=tuple(factors),
        measurements=measurements,
        rules=tuple(parse_rule(rule, names) for rule in content["rules"]),
        receipt=content["receipt"] and Receipt.from_dict(content["receipt"]),
        laws=laws,
        delimiter=content["delimiter"],
        groups=NoisyGroupCounts.from_json(audit, measurements, domain) if audit else None,
        keys=tuple(FreshKey(**key) for key in content.get("keys", ())),
        weights=SurveyWeights.from_json(survey, names) if survey else None,
        record=RunRecord.from_json(content["record"]) if content.get("record") else None,
        analyses=tuple(Regression.from_stored(each, names) for each in content.get("analyses", ())),
    )
    GraphicalModel(domain, model.factors)
    return model


def stored_marginal(domain: Domain, axes: Any) -> Marginal:
    """One from a model file, checked against its `domain`."""
    marginal = tuple((int(column), int(level)) for column, level in axes)
    in_range = all(
        0 <= column < len(domain) and 0 <= level < len(domain.sizes[column])
        for column, level in marginal
    )
    if not in_range or marginal != tuple(sorted(dict(marginal).items())):
        raise ValueError("not a marginal")
    return marginal


def stored_pieces(array: Any, sizes: list[int]) -> list[Any]:
    """A flat array from a model file, cut into those `sizes`."""
    if sum(sizes) != array.size:
        raise ValueError("an array has the wrong length")
    return np.split(array, np.cumsum(sizes, dtype=np.int64))[:-1]
