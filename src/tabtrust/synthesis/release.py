"""Synthetic rows: what `synth` and `sample` return."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np
import polars as pl

from tabtrust import options
from tabtrust.cluster import Session, session_of, spread
from tabtrust.data.conditions import Condition
from tabtrust.data.fresh_keys import FreshKey
from tabtrust.errors import InputError, require_column, require_whole
from tabtrust.files import paths_among
from tabtrust.io.spark import to_spark
from tabtrust.options import Option, kinds, public
from tabtrust.parts import Parts
from tabtrust.report.content import Finding
from tabtrust.report.words import counted, listed
from tabtrust.synthesis.contents import ColumnContents
from tabtrust.synthesis.drawing import RowSampler
from tabtrust.synthesis.linked.model import linked_in
from tabtrust.synthesis.linked.release import LinkedRelease
from tabtrust.synthesis.model import MAX_ROWS
from tabtrust.synthesis.publication import Publication, model_in
from tabtrust.synthesis.receipt_sections import weight_findings
from tabtrust.synthesis.weights.raking import Raking

# The model is already random. A fixed seed makes the rows a function of it alone.
FIRST_SAMPLE_SEED = 2**64
_MIN_WHOLE_SHARE = 0.9
"""Of the real rows. A shorter sample may lack a value by chance alone. Set by hand."""
_RAKINGS = 2
"""Raking moves a weighted fit, and exchanging rows moves the totals. A second turn moves little."""


@dataclass(frozen=True, eq=False, repr=False)
class Release(Publication):
    """Rows drawn from a model. They are made when asked for, and are the same each time.

    Attributes:
        table: The rows, in the kind of table that came in (polars for a file).
        model: What they are drawn from. It holds the receipt.
        audit: Each group's rates in the real table, from noisy counts, if groups were named.
        analyses: The regressions that were named, as fitted to the real rows under privacy.
        account: The ledger after this release, if there is one.
        rows: How many rows there are.
        seed: What makes them the same each time.
        where: The conditions that they meet.
        session: The Spark session that draws them, if any.
    """

    rows: int
    seed: int
    where: tuple[Condition, ...] = ()
    session: Session | None = None

    def __len__(self) -> int:
        return self.rows

    def batches(self, as_text: bool = False) -> Iterator[pl.DataFrame]:
        for batch in self._parts(as_text):
            self._look_at(batch, as_text)
            yield batch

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

    @property
    def _drawn_rows(self) -> int:
        return self.rows

    def _look_at(self, batch: pl.DataFrame, as_text: bool) -> None:
        """The receipt tells what the first batch holds. Noting that here saves drawing it twice."""
        if not self._held:
            cells, keys = batch.to_dict(), {key.name for key in self.model.keys}
            self._held.update(
                {
                    each.name: ColumnContents.of(each, cells[each.name], as_text)
                    for each in self.model.columns
                    if each.name not in keys
                }
            )

    def _contents(self) -> tuple[Mapping[str, ColumnContents], str]:
        whole = self._whole
        if not whole._held:
            whole._look_at(whole._batches.draw(False, 0), False)
        first = whole.rows // whole._sampler.batches(whole.rows)
        table = "a synthetic table of full length"
        return whole._held, table if self._is_whole else f"the first {first:,} rows of {table}"

    @property
    def _is_whole(self) -> bool:
        return self._sampler.batches(self._whole.rows) == 1

    def _notes(self) -> Iterable[Finding]:
        return [*self._strays, *weight_findings(self.model, self._raking, bool(self.where))]

    @cached_property
    def _strays(self) -> list[Finding]:
        sampler = self._sampler
        if not (sampler.agreements and self.rows):
            return []
        strays = sampler.agreements[-1].stray_terms(sampler.cells(self.rows, self.seed, 0))
        return [
            Finding(
                f"The rows could not be made to agree with {listed(terms)} in {formula!r}. Quote "
                "the receipt, and not a fit to the rows.",
                warning=True,
            )
            for formula, terms in strays.items()
        ]

    @cached_property
    def _held(self) -> dict[str, ColumnContents]:
        return {}

    def _parts(self, as_text: bool) -> Parts[pl.DataFrame]:
        numbers = spread(range(self._sampler.batches(self.rows)), self.session)
        return numbers.map(partial(self._batches.draw, as_text))

    @property
    def _whole(self) -> "Release":
        """This release, unless it has too few rows, or conditions, to show all of the model."""
        is_enough = not self.where and self.rows >= max(_MIN_WHOLE_SHARE * self.model.rows, 1)
        return self if is_enough else self._first_release

    @cached_property
    def _first_release(self) -> "Release":
        return Release(self.model, max(self.model.rows, 1), FIRST_SAMPLE_SEED)

    @cached_property
    def _batches(self) -> "_Batches":
        return _Batches(self._sampler, self.rows, self.seed, self.model.keys, self._raking)

    @cached_property
    def _raking(self) -> Raking | None:
        """Fitting it to the release's own rows also takes out their sampling error."""
        agreements = self._sampler.agreements
        return agreements[-1].raking if agreements else self._raking_of(self._whole._sampler)

    def _raking_of(self, sampler: RowSampler) -> Raking | None:
        model = self.model
        if not (model.weights and model.weights.totals):
            return None
        real_rows, whole = max(model.rows, 1), self._whole
        drawn = sampler.batch(whole.rows, whole.seed, True, 0)
        scale = 1.0 if self.where else real_rows / max(self.rows, 1)
        return Raking.fit(model.weights, drawn, real_rows, scale)

    @cached_property
    def _sampler(self) -> RowSampler:
        sampler = RowSampler(self.model, self.where)
        if sampler.agreements and self.model.weights:
            agreement = sampler.agreements.pop()
            for _ in range(_RAKINGS):
                sampler.agreements.append(replace(agreement, raking=self._raking_of(sampler)))
        return sampler


@dataclass(frozen=True)
class _Batches:
    """All that a machine needs to draw any batch of a release."""

    sampler: RowSampler
    rows: int
    seed: int
    keys: Sequence[FreshKey]
    raking: Raking | None

    def draw(self, as_text: bool, number: int) -> pl.DataFrame:
        drawn = self.sampler.batch(self.rows, self.seed, as_text, number)
        first = self.rows * number // self.sampler.batches(self.rows)
        made = [key.cells(first, drawn.height, as_text) for key in self.keys]
        if self.raking:
            texts = drawn if as_text else self.sampler.batch(self.rows, self.seed, True, number)
            rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[number, 1]))
            made.append(self.raking.of(texts, rng, as_text))
        return pl.DataFrame(drawn.to_dict() | {cells.name: cells for cells in made})


@public
def sample(
    model: options.Synthesizer,
    *,
    rows: options.Rows = None,
    seed: options.Seed = None,
    where: Annotated[
        Mapping[str, Any] | None,
        Option(
            "--where",
            kinds.CONDITIONS,
            "Conditions that every row meets: that a column has one of some values "
            "(COL=VALUE), or lies within bounds (COL>=VALUE, COL<=VALUE).",
        ),
    ] = None,
    spark: Annotated[
        "Session | str | None",
        Option(
            "--spark",
            kinds.TEXT,
            "Have Spark's executors draw the same rows, with a master such as 'local[4]'.",
            shown_as="MASTER",
        ),
    ] = None,
) -> Release | LinkedRelease:
    """Draw more rows from a model, a model file or a release, at no cost in privacy.

    From a model of linked tables, `rows` and `where` are about people, who bring all their rows.

    `where` maps columns to a value, a list of values, or `{"minimum": ..., "maximum": ...}`; rows
    then follow the model's conditional distribution. `spark` may also be a session.

    Example:
        >>> real = tabtrust.adult().head(2000).select("age", "sex", "income")
        >>> release = tabtrust.synth(real, epsilon=10, method="mst")
        >>> women = tabtrust.sample(release, rows=5, where={"sex": "Female"})
        >>> women.table["sex"].unique().to_list()
        ['Female']
    """
    check_rows(rows)
    if not isinstance(where, Mapping | None):
        raise InputError('`where` maps columns to conditions, as in {"age": {"minimum": 65}}.')
    linked = linked_in(model)
    fitted = linked.tables[linked.linkage.person].own if linked else model_in(model)
    if linked and where:
        where = {linked.person_column(name): test for name, test in where.items()}
    weight = fitted.weights and fitted.weights.column.name
    for name in where or {}:
        require_column(name, [column.name for column in fitted.columns], "The condition")
        if name in (weight, *(key.name for key in fitted.keys)):
            raise InputError(
                f"--where cannot name {name!r}: keys and weights are set after the rows are drawn. "
                "Filter the rows afterwards."
            )
    conditions = tuple(Condition.parse(name, test) for name, test in (where or {}).items())
    seed = int(np.random.default_rng().integers(2**63)) if seed is None else int(seed)
    session = getattr(model, "session", None) if spark is None else session_of(spark)
    drawing = fitted.rows if rows is None else int(rows), seed, conditions, session
    RowSampler(fitted, conditions)  # An impossible condition is refused now, not on first use.
    if linked:
        return LinkedRelease(linked, *drawing, protected=paths_among(model))
    return Release(fitted, *drawing, protected=paths_among(model))


def check_rows(rows: int | None) -> None:
    """Refuse a number of rows that cannot be drawn."""
    if rows is not None:
        require_whole("--rows", rows, 0, MAX_ROWS)
