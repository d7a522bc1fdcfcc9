"""Each analysis in both tables, as a report may give it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabtrust.aggregates.proportions import Estimate
from tabtrust.arrays import Flags, Floats
from tabtrust.evaluation.analyses.conclusions import ConclusionChange, Conclusions, overlap
from tabtrust.evaluation.analyses.fits import Coefficients, NoEstimate
from tabtrust.evaluation.analyses.model import CompleteCases, PosedModel
from tabtrust.evaluation.analyses.small_cells import hidden_terms
from tabtrust.evaluation.analyses.sources import Named
from tabtrust.evaluation.analyses.survival import SurvivalCurve, curves
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.statistics.regression.design import INTERCEPT
from tabtrust.statistics.regression.formula import ModelFamily
from tabtrust.statistics.regression.plain import independent


@dataclass(frozen=True)
class ComparedTerm:
    """One coefficient in both tables. Only a linear model's is not the logarithm of a ratio.

    Attributes:
        name: As statsmodels gives it.
        real: With its 95% interval. Where it is not defined, `no_real` says why.
        synthetic: The same for the release, with `no_synthetic`.
        overlap: The mean share of each interval that the other covers.
        change: The conclusion that changed, if any. The intercept has none.
        beyond_chance: Whether a resample of the real people would not have changed it so.
        misleads: Whether that is sure among so many terms, and makes the release unusable.
        unit: A power of ten near the term's spread, by which terms can share one axis.
    """

    name: str
    real: Estimate
    synthetic: Estimate
    overlap: float | None
    change: ConclusionChange | None
    beyond_chance: bool
    misleads: bool
    no_real: NoEstimate | None
    no_synthetic: NoEstimate | None
    unit: float


@dataclass(frozen=True)
class ComparedAnalysis:
    """One regression, fitted to the real rows and to the release.

    Attributes:
        formula: As it was given.
        family: Linear, logistic, Poisson or Cox.
        columns: Those that it reads.
        lacking: Those of them that the release lacks or leaves empty.
        event: When the response counts as 1, if it has two values.
        references: The level that others are compared with, by variable.
        rows: The complete ones of each table. A few that are left out are counted in.
        clustered: Whether errors are clustered by person.
        weighted: Whether rows are weighted.
        terms: Those that may be shown.
        hidden_terms: How many others would describe a few people.
        curves: For a Cox model, the Kaplan-Meier curves.
        time: The time along which those run.
    """

    formula: str
    family: ModelFamily
    columns: tuple[str, ...]
    lacking: tuple[str, ...]
    event: str | None
    references: dict[str, str]
    rows: tuple[int, int]
    clustered: bool
    weighted: bool
    terms: tuple[ComparedTerm, ...]
    hidden_terms: int
    curves: tuple[SurvivalCurve, ...]
    time: str | None


def compare(named: Sequence[Named]) -> tuple[ComparedAnalysis, ...]:
    """Chance is allowed for over the terms of all analyses together."""
    models = [(PosedModel.of(formula, tables), tables) for formula, tables in named]
    tests = sum(name != INTERCEPT for model, _ in models for name in model.design.names)
    return tuple(_compared(model, tables, max(tests, 1)) for model, tables in models)


def _compared(model: PosedModel, tables: Tables, tests: int) -> ComparedAnalysis:
    design, min_cell = model.design, tables.scope.smallest_cell
    kept = independent(design.family, model.real.cases.terms)
    real, synthetic = (
        Coefficients.of(design.family, each, kept) for each in (model.real, model.synthetic)
    )
    conclusions = Conclusions(model, real, synthetic, tests)
    hidden = hidden_terms(model, model.real, kept, min_cell)
    terms = [_term(conclusions, at) for at in np.flatnonzero(~hidden).tolist()]
    return ComparedAnalysis(
        design.formula.text,
        design.family,
        design.formula.columns,
        tuple(each.name for each in tables.blank),
        design.event.meaning if design.event else None,
        {label: each.names[each.reference] for label, each in design.levels.items()},
        (_rows(model.real, tables, REAL), _rows(model.synthetic, tables, RELEASED)),
        real.is_clustered,
        bool(tables.weights),
        tuple(terms),
        int(hidden.sum()),
        tuple(curves(model, min_cell)) if design.family is ModelFamily.COX else (),
        design.formula.time.label if design.formula.time else None,
    )


def _term(conclusions: Conclusions, at: int) -> ComparedTerm:
    model, fits = conclusions.model, (conclusions.real, conclusions.synthetic)
    name, (real, synthetic) = model.design.names[at], (each.estimates[at] for each in fits)
    term = ComparedTerm(
        name,
        real,
        synthetic,
        overlap(real, synthetic),
        *((None, False, False) if name == INTERCEPT else conclusions.of_term(at)),
        fits[REAL].reasons[at],
        fits[RELEASED].reasons[at],
        _unit(model.real.cases.terms[:, at]),
    )
    is_unreferenced = any(
        (name == INTERCEPT or f"[T.{level}]" in name)
        and not (model.synthetic.levels[label] == levels.reference).any()
        for label, levels in model.design.levels.items()
        for level in levels.names
    )
    if term.no_synthetic is NoEstimate.COLLINEAR and is_unreferenced:
        return replace(term, no_synthetic=NoEstimate.NO_REFERENCE)
    return term


def _unit(values: Floats) -> float:
    if np.isin(values, (0, 1)).all() or not (spread := float(values.std())):
        return 1.0
    return float(10.0 ** round(math.log10(spread) + 0.25))


def _rows(sample: CompleteCases, tables: Tables, side: int) -> int:
    left_out: Flags = ~sample.cases.is_complete
    persons = tables.persons(side)
    people = left_out.sum() if persons is None else len(np.unique(persons[left_out]))
    is_few = people < tables.scope.smallest_cell and len(sample.persons)
    return len(left_out) if is_few else len(sample.persons)
