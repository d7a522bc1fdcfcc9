"""The noisy counts that a model was fitted to, as a table that can be published."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from tabtrust import options
from tabtrust.errors import InputError
from tabtrust.files import paths_among
from tabtrust.graphical.consistency import Measurement
from tabtrust.options import public
from tabtrust.parsing.rows import escape
from tabtrust.privacy.count_estimate import UNSEEN
from tabtrust.report.content import Finding
from tabtrust.report.words import counted
from tabtrust.synthesis.linked.model import linked_in
from tabtrust.synthesis.publication import Publication, model_in


@dataclass(frozen=True, eq=False, repr=False)
class NoisyMarginals(Publication):
    """The noisy counts of a model. They are not clipped at zero, which would bias their sums.

    Attributes:
        table: A row for each count, with its `standard_error`. The column `table` numbers the
            measurements. The real table's columns name the cell, and are null in a measurement
            that does not involve them.
        model: The model that was fitted to them.
        audit: Each group's rates in the real table, from noisy counts, if groups were named.
        analyses: The regressions that were named.
        account: None, since no ledger is charged.
    """

    def batches(self, as_text: bool = False) -> Iterator[pl.DataFrame]:
        # The names are set aside, because polars takes one such as ^a$ for a pattern.
        yield pl.DataFrame(
            {
                cells.name: escape(cells.alias(""))
                if as_text and cells.dtype == pl.String
                else cells
                for cells in self._frame
            }
        )

    def headline(self) -> Finding:
        tables = counted(len(self.model.measurements), "table")
        return Finding(
            f"{counted(len(self), 'noisy count')} in {tables}, each with its standard error."
        )

    def __len__(self) -> int:
        return self._frame.height

    @cached_property
    def _frame(self) -> pl.DataFrame:
        own = [column.name for column in self.model.modelled]
        table, count, error = (_unused(name, own) for name in ("table", "count", "standard_error"))
        types = {
            table: pl.Int64,
            **dict.fromkeys(own, pl.String),
            count: pl.Float64,
            error: pl.Float64,
        }
        frames = [
            pl.DataFrame(
                {**self._cells(each), count: each.counts.round(2), error: each.sigmas.round(2)}
            )
            .with_columns(pl.lit(number, pl.Int64).alias(table))
            .filter(each.sigmas < UNSEEN / 1e3)
            for number, each in enumerate(self.model.measurements, start=1)
        ]
        return pl.concat([pl.DataFrame(schema=types), *frames], how="diagonal")

    def _cells(self, measurement: Measurement) -> dict[str, pl.Series]:
        domain, cells = self.model.domain, {}
        for index, level in measurement.marginal:
            column, groups = self.model.modelled[index], domain.groups[index][level]
            names = pl.Series(column.group_names(groups))
            cells[column.name] = names.gather(
                domain.cell_map(measurement.marginal, ((index, level),))
            )
        return cells


@public
def marginals(model: options.Synthesizer) -> NoisyMarginals:
    """The noisy marginals of a model, a model file or a release, at no cost in privacy.

    Example:
        >>> real = tabtrust.adult().head(2000).select("age", "sex", "income")
        >>> release = tabtrust.synth(real, epsilon=1, method="mst")
        >>> tabtrust.marginals(release).table.columns
        ['table', 'age', 'sex', 'income', 'count', 'standard_error']
    """
    if linked_in(model):
        raise InputError(
            "`marginals` is for a model of unlinked rows, and this one is of people with all their "
            "rows. Draw some with `sample`, and count those."
        )
    return NoisyMarginals(
        model_in(model),
        protected=paths_among(model),
    )


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"_{name}", taken) if name in taken else name
