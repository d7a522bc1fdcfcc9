"""Private models, as the parts of a report."""

import math
from collections.abc import Iterator, Sequence

from tabtrust.aggregates.proportions import Estimate
from tabtrust.report.charts import Interval, Intervals
from tabtrust.report.content import Finding, Part, Section, Table
from tabtrust.report.words import listed
from tabtrust.statistics.regression.design import INTERCEPT
from tabtrust.statistics.regression.formula import ModelFamily
from tabtrust.statistics.regression.result import Coefficient, Regression

MODELS = {
    ModelFamily.LINEAR: ("A linear model", "coefficient"),
    ModelFamily.LOGISTIC: ("A logistic model", "odds ratio"),
    ModelFamily.POISSON: ("A Poisson model", "rate ratio"),
    ModelFamily.COX: ("A Cox model", "hazard ratio"),
}
"""What each is called, and what its terms are read as."""
_MAX_LOG = 300.0
_MOST_RATIO_LOG = 7.0
"""An interval for a ratio that passes a thousandfold is not spelt out."""


def spelt(estimate: Estimate, as_ratio: bool = False) -> str:
    """With two digits of the interval's half width."""
    value, low, high = (math.exp(min(each, _MAX_LOG)) if as_ratio else each for each in estimate)
    digits = 1 - math.floor(math.log10(max(value - low, 1e-300)))
    form = f"z,.{max(digits, 0)}f" if digits <= 6 and max(-low, high) < 1e9 else ".3g"
    return f"{value:{form}} ({low:{form}} to {high:{form}})"


def warnings(analyses: Sequence[Regression]) -> Iterator[Finding]:
    """What would make a reader take a model for another than it is."""
    for each in analyses:
        if each.problem:
            yield Finding(f"{each.formula!r} was not fitted. {each.problem}", warning=True)
        if vague := [term.name for term in each.terms if not term.is_bounded]:
            yield Finding(
                f"In {each.formula!r}, too few rows bear on {listed(vague)} to say anything. Leave "
                "out rare or needless terms, or raise --epsilon. If a reference level is rare, "
                "name a common one, as in C(column, Treatment('level')).",
                warning=True,
            )
        if each.pooled:
            yield Finding(
                f"In {each.formula!r}, rare values of {listed(each.pooled)} could not be named, "
                "and are one level. List the values in a schema to give each its own term.",
                warning=True,
            )


def digest(analyses: Sequence[Regression]) -> list[Finding | Table]:
    """Each model's coefficients."""
    return [part for each in analyses if each.terms for part in (_model(each), _table(each))]


def sections(analyses: Sequence[Regression]) -> Iterator[Section]:
    """One for each model that was fitted."""
    note = Finding(
        "Each 95% interval counts both sampling and privacy noise, and allows for the bound on "
        "what one row may add. An interval that holds 0, or a ratio of 1, does not show that there "
        "is no effect. Rows that lack any of the model's values are left out."
    )
    for each in (each for each in analyses if each.terms):
        parts: list[Part] = [_model(each), _table(each), *_chart(each), note]
        yield Section(f"Model: {each.formula}", parts)


def _model(analysis: Regression) -> Finding:
    assert analysis.family is not None
    text = f"{MODELS[analysis.family][0]} of about {analysis.rows:,} real rows."
    text += f" The event is that {analysis.event}." if analysis.event else ""
    levels = [f"{level} in {term}" for term, level in analysis.references]
    text += f" Levels are compared with {listed(levels, len(levels))}." if levels else ""
    return Finding(text, lead=f"{analysis.formula}:")


def _table(analysis: Regression) -> Table:
    assert analysis.family is not None
    figures = {"coefficient (95% interval)": [_cell(each, False) for each in analysis.terms]}
    if analysis.family is not ModelFamily.LINEAR:
        figures[MODELS[analysis.family][1]] = [_cell(each, True) for each in analysis.terms]
    figures["sign"] = [
        ("positive" if each.low > 0 else "negative") if each.is_significant else "not shown"
        for each in analysis.terms
    ]
    return Table.of_columns(["term"], [[each.name] for each in analysis.terms], figures)


def _cell(term: Coefficient, as_ratio: bool) -> str:
    if as_ratio and (term.name == INTERCEPT or max(-term.low, term.high) > _MOST_RATIO_LOG):
        return ""
    estimate = Estimate(term.value, term.low, term.high)
    return spelt(estimate, as_ratio) if term.is_bounded else "too few rows"


def _chart(analysis: Regression) -> Iterator[Intervals]:
    """Only levels, since the coefficients of numbers are in units of their own."""
    levels = [each for each in analysis.terms if each.name.endswith("]") and each.is_bounded]
    if len(levels) > 1:
        own = [Interval(e.name, e.value, e.low, e.high, e.is_significant) for e in levels]
        yield Intervals("Coefficients of levels, with 95% intervals", own, format=".3g")
