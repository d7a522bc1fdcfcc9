"""Fitting a model to the private rows by noisy Newton steps.

The early steps are cheap, and only find where to stand and how to bound a row. The last takes most
of the budget, and its noise is what an interval has to count.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.privacy.count_estimate import CountEstimate, NoisyColumn
from tabtrust.privacy.job import PrivateJob
from tabtrust.privacy.mechanisms import NoisyCounts
from tabtrust.privacy.row_sums import RowSums
from tabtrust.privacy.views import RawView
from tabtrust.statistics.regression.design import Design, ModelRows
from tabtrust.statistics.regression.formula import ModelFamily, ModelFormula, formulas
from tabtrust.statistics.regression.noisy_newton import NoisyNewton
from tabtrust.statistics.regression.result import UNBOUNDED, Regression
from tabtrust.statistics.regression.tabulated import fit_table
from tabtrust.statistics.regression.variables import UnfitError, Variables, find_variables

# The figures below were set on twelve models of public tables, with 600 to 50,000 rows.
_ROWS_SHARES, _CLEAR_SIGMAS = (0.008, 0.04), 5.0
"""Of a model's budget, for counting its rows and events; and again, unless they are so clear."""
_LEAST_EVENT_SIGMAS = 2.0
"""With fewer events the steps follow the noise, and their intervals can show a false effect."""
_ROUGH_SHARE, _TAIL_SHARE, _SPREAD_SHARE = 0.012, 0.045, 0.025
"""For the start and shape of the scores' tail, and their spread."""
_EARLY_SHARES, _STEP_SHARES, _LAST_INFORMATION_SHARE = (0.06, 0.05), (0.05, 0.03), 0.10
"""For the information and the score in the early steps and in the next; for the last Hessian."""
_FIRST_SCORE_SHARE = 0.2
"""Of what is then left, for the first of the two scores that the estimate rests on."""
_USUAL_SIGNAL, _SIGNAL_POWER, _SCALES = 40.0, -0.35, (0.5, 1.5)
"""With a stronger signal those shares shrink by this power, within these bounds."""
_LEAST_STEPS, _MOST_STEPS = 2, 6
"""Early ones. A strong signal affords more, and a precise fit needs them."""
_UNWORKABLE = "Its numbers are too large, too small or too alike. Rescale or drop a term."


def fit_all(
    view: RawView,
    models: Sequence[ModelFormula],
    found: Mapping[str, NoisyColumn],
    rho: float,
    weight: str | None,
) -> tuple[Regression, ...]:
    """They share `rho` by their numbers of terms."""
    left, sizes = view.budget.left - rho, [len(each.terms) + 1 for each in models]
    return tuple(
        fit_privately(
            view, each, found, (view.budget.left - left) * sizes[at] / sum(sizes[at:]), weight
        )
        for at, each in enumerate(models)
    )


def requested(job: PrivateJob, given: Sequence[str] | str | None) -> tuple[ModelFormula, ...]:
    """The formulas of `--analysis`, checked against the header before anything is spent."""
    found = tuple(ModelFormula.parse(each, job.source.names) for each in formulas(given))
    for name in (name for each in found for name in each.columns):
        job.require_published(name, "--analysis")
    return found


def fit_privately(
    view: RawView,
    formula: ModelFormula,
    found: Mapping[str, NoisyColumn],
    rho: float,
    weight: str | None = None,
) -> Regression:
    """Spend `rho` on one model, whose columns have been `found`. One with a problem gets less."""
    left = view.budget.left - rho
    try:
        # Absurd magnitudes overflow. All that they can spoil is made of noisy answers.
        with np.errstate(all="ignore"):
            variables = find_variables(view, formula, found, weight, rho)
            return _fit(view, variables, view.budget.left - left)
    except UnfitError as error:
        problem = str(error)
    except (np.linalg.LinAlgError, ArithmeticError):
        problem = _UNWORKABLE
    return Regression(formula.text, formula.family, problem=problem)


def _fit(view: RawView, variables: Variables, rho: float) -> Regression:
    design, budget = variables.design, view.budget
    end = budget.left - rho
    sums = view.row_sums(variables.readers, design.cases)
    if variables.patterns is not None:
        return fit_table(sums, design, variables.patterns, rho)
    counted = _counted(sums, design.family is not ModelFamily.LINEAR, rho)
    _require_events(design, counted)
    fit = NoisyNewton(sums, variables, counted, budget.sigma_for(rho))
    part = rho * float(np.clip((fit.signal / _USUAL_SIGNAL) ** _SIGNAL_POWER, *_SCALES))
    steps = int(np.clip(np.log2(max(fit.signal, 1)) - 2, _LEAST_STEPS, _MOST_STEPS))
    for _ in range(steps):
        fit.measure_information(_EARLY_SHARES[0] * part / steps)
        fit.step(_EARLY_SHARES[1] * part / steps)
    if design.family is not ModelFamily.LOGISTIC:
        fit.choose_cap(_ROUGH_SHARE * rho, _TAIL_SHARE * part, budget.sigma_for(_TAIL_SHARE * part))
    fit.measure_information(_STEP_SHARES[0] * part)
    fit.step(_STEP_SHARES[1] * part)
    first = fit.step(_FIRST_SCORE_SHARE * (budget.left - end))
    fit.measure_information(_LAST_INFORMATION_SHARE * part, is_last=True)
    spreads = fit.spreads(_SPREAD_SHARE * rho) * budget.unit.rows_per_person
    last = fit.score(min(budget.left - end, budget.left))
    ending, rows = fit.last_steps([first, last], spreads), max(round(counted.counts.sum()), 0)
    own = np.transpose(ending.estimates())[-len(design.names) :]
    if not (np.isfinite(own).all() and (abs(own[:, 0]) < UNBOUNDED).all()):
        raise UnfitError(_UNWORKABLE)
    if not ending.is_settled(rows):
        raise UnfitError(
            "Its steps did not settle. Take the logarithm of an exposure or of a long-tailed term."
        )
    # Digits that are only noise would look like rows that the table does not have.
    rows = round(rows, -int(np.log10(max(3 * counted.sigma, 1))))
    return Regression.of(design, own, rows, int(np.clip(counted.counts[1], 0, rows)))


def _counted(sums: RowSums[ModelRows], has_event: bool, rho: float) -> NoisyCounts:
    """The rows without and with an event. If either is in doubt, they are counted again."""
    count = partial(sums.histogram, partial(_events, has_event), 2)
    first = count(_ROWS_SHARES[0] * rho, "count the rows of a model")
    if first.counts[: 1 + has_event].min() > _CLEAR_SIGMAS * first.sigma:
        return first
    second = count(_ROWS_SHARES[1] * rho, "count the rows of a model")
    both = CountEstimate.of(second).given(CountEstimate.of(first))
    return NoisyCounts(both.counts, float(both.sigmas[0]))


def _require_events(design: Design, counted: NoisyCounts) -> None:
    """A logistic model needs rows without the event too."""
    without, events = counted.counts >= _LEAST_EVENT_SIGMAS * counted.sigma
    event = f"that {design.event.meaning}" if design.event else "of a count above 0"
    advice = "for this budget. Raise --epsilon, or fit fewer models."
    if design.family is not ModelFamily.LINEAR and not events:
        raise UnfitError(f"Too few rows have the event {event}, {advice}")
    if design.family is ModelFamily.LOGISTIC and not without:
        raise UnfitError(f"Too few rows lack the event {event}, {advice}")


def _events(has_event: bool, cases: ModelRows) -> Ints:
    return (has_event & (cases.response > 0)).astype(np.int64)
