"""Synthetic rows: what `synth` and `sample` return."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from tabtrust.cluster import Session, session_of, spread
from tabtrust.data.rules import Condition
from tabtrust.errors import InputError, require_column, require_whole
from tabtrust.files import FilePath, paths_among
from tabtrust.io.spark import to_spark
from tabtrust.parts import Parts
from tabtrust.report.content import Finding
from tabtrust.report.words import counted, listed
from tabtrust.synthesis.drawing import RowSampler
from tabtrust.synthesis.model import MAX_ROWS, SyntheticModel
from tabtrust.synthesis.publication import Publication, model_in


@dataclass(frozen=True, eq=False, repr=False)
class Release(Publication):
    """Rows drawn from a `model`. They are made when asked for, and are the same each time."""

    rows: int
    seed: int
    where: tuple[Condition, ...] = ()
    session: Session | None = None

    def __len__(self) -> int:
        return self.rows

    def batches(self, as_text: bool = False) -> Iterator[pl.DataFrame]:
        return iter(self._parts(as_text))

    @cached_property
    def table(self) -> Any:
        """The rows, in the kind of table that came in (polars for a file). Spark's are lazy."""
        if self.session is None:
            return super().table
        return to_spark(self._parts(False), self.session)

    def headline(self) -> Finding:
        size = (
            f"{counted(self.rows, 'synthetic row')} of {counted(len(self.model.columns), 'column')}"
        )
        limited = f", given {listed([each.name for each in self.where])}" if self.where else ""
        return Finding(f"{size}{limited}, made with the method {self.model.method}.")

    def _parts(self, as_text: bool) -> Parts[pl.DataFrame]:
        numbers = spread(range(self._sampler.batches(self.rows)), self.session)
        return numbers.map(partial(self._sampler.batch, self.rows, self.seed, as_text))

    @cached_property
    def _sampler(self) -> RowSampler:
        model = self.model
        exact = model.groups.measurement.marginal if model.groups else ()
        return RowSampler(
            model.columns, model.domain, model.factors, model.rules, self.where, model.rows, exact
        )


def sample(
    model: SyntheticModel | Publication | FilePath,
    *,
    rows: int | None = None,
    seed: int | None = None,
    where: Mapping[str, Any] | None = None,
    spark: Session | str | None = None,
) -> Release:
    """Draw more rows from a model, a model file or a release, at no cost in privacy.

    `rows` defaults to the noisy length of the real table. `where` maps columns to a value, a list
    of values, or `{"minimum": ..., "maximum": ...}`; rows then follow the model's conditional
    distribution. With `spark`, a session or a master, executors draw the same rows.
    """
    check_rows(rows)
    if seed is not None:
        require_whole("The seed", seed, 0, 2**64 - 1)
    if not isinstance(where, Mapping | None):
        raise InputError('`where` maps columns to conditions, as in {"age": {"minimum": 65}}.')
    fitted = model_in(model)
    for name in where or {}:
        require_column(name, [column.name for column in fitted.columns], "The condition")
    conditions = tuple(Condition.parse(name, test) for name, test in (where or {}).items())
    seed = int(np.random.default_rng().integers(2**63)) if seed is None else int(seed)
    release = Release(
        fitted,
        fitted.rows if rows is None else int(rows),
        seed,
        conditions,
        getattr(model, "session", None) if spark is None else session_of(spark),
        protected=paths_among(model),
    )
    release._parts(False)  # An impossible condition is refused now, not on first use.
    return release


def check_rows(rows: int | None) -> None:
    """Refuse a number of rows that cannot be drawn."""
    if rows is not None:
        require_whole("The number of rows", rows, 0, MAX_ROWS)
