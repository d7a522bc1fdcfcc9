"""A model's coefficients, as they are published."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from tabtrust.statistics.regression.formula import Family

UNBOUNDED = 1e12
"""Stands for an end of an interval that the rows do not give, since JSON has no infinity."""


@dataclass(frozen=True)
class Coefficient:
    """One term's estimate, with a 95% interval that counts both sampling and noise.

    Attributes:
        name: As statsmodels would give it.
        value: On the model's own scale: log odds, a log rate or a log hazard ratio, unless linear.
        low: The interval's lower end.
        high: Its upper end.
    """

    name: str
    value: float
    low: float
    high: float

    @property
    def is_significant(self) -> bool:
        """Whether the interval leaves out 0."""
        return self.low > 0 or self.high < 0

    @property
    def is_bounded(self) -> bool:
        """Whether the rows give the interval both its ends."""
        return max(-self.low, self.high) < UNBOUNDED


@dataclass(frozen=True)
class Regression:
    """A model that was fitted to the real rows under privacy.

    Attributes:
        formula: As it was given.
        family: Linear, logistic, Poisson or Cox. None if that could not be settled.
        terms: Its coefficients.
        rows: The noisy number of rows that have a value for every term.
        event: What a logistic or Cox model takes for the event.
        references: By categorical term, the level that the others are compared with.
        problem: Why it has no terms, if it has none.
    """

    formula: str
    family: Family | None
    terms: tuple[Coefficient, ...] = ()
    rows: int = 0
    event: str | None = None
    references: tuple[tuple[str, str], ...] = ()
    problem: str | None = None

    def __getitem__(self, name: str) -> Coefficient:
        return {each.name: each for each in self.terms}[name]

    def to_dict(self) -> dict[str, Any]:
        """Plain values."""
        terms, references = [*map(asdict, self.terms)], dict(self.references)
        family = self.family and self.family.value
        return asdict(self) | {"family": family, "terms": terms, "references": references}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Regression":
        """The inverse of `to_dict`."""
        terms = (
            Coefficient(str(each["name"]), *(float(each[key]) for key in ("value", "low", "high")))
            for each in fields["terms"]
        )
        return cls(
            str(fields["formula"]),
            fields["family"] and Family(fields["family"]),
            tuple(terms),
            int(fields["rows"]),
            fields["event"] and str(fields["event"]),
            tuple((str(term), str(level)) for term, level in fields["references"].items()),
            fields["problem"] and str(fields["problem"]),
        )
