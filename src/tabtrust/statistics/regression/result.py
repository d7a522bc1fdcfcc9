"""A model's coefficients, as they are published."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from tabtrust.statistics.regression.design import Design
from tabtrust.statistics.regression.formula import ModelFamily, ModelFormula

UNBOUNDED = 1e15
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
        events: How many of them have the event, or a count above 0, with the same noise.
        event: What a logistic or Cox model takes for the event.
        references: By categorical term, the level that the others are compared with.
        pooled: The categorical terms whose rare values are one level.
        design: How rows are read for it, if it was fitted.
        problem: Why it has no terms, if it has none.
    """

    formula: str
    family: ModelFamily | None
    terms: tuple[Coefficient, ...] = ()
    rows: int = 0
    events: int = 0
    event: str | None = None
    references: tuple[tuple[str, str], ...] = ()
    pooled: tuple[str, ...] = ()
    design: Design | None = field(default=None, repr=False, compare=False)
    problem: str | None = None

    def __getitem__(self, name: str) -> Coefficient:
        return {each.name: each for each in self.terms}[name]

    def to_dict(self) -> dict[str, Any]:
        """Plain values."""
        return {
            "formula": self.formula,
            "family": self.family and self.family.value,
            "terms": [*map(asdict, self.terms)],
            "rows": self.rows,
            "events": self.events,
            "event": self.event,
            "references": dict(self.references),
            "problem": self.problem,
        }

    @classmethod
    def of(
        cls, design: Design, estimates: Iterable[Iterable[float]], rows: int, events: int
    ) -> "Regression":
        """From each coefficient's value and ends."""
        terms = zip(design.names, estimates, strict=True)
        return cls(
            design.formula.text,
            design.family,
            tuple(Coefficient(name, *map(float, each)) for name, each in terms),
            rows,
            events,
            design.event.meaning if design.event else None,
            tuple((label, each.names[each.reference]) for label, each in design.levels.items()),
            tuple(label for label, each in design.levels.items() if each.pooled),
            design,
        )

    def stored(self) -> dict[str, Any]:
        """For a model file."""
        return self.to_dict() | {"design": self.design and self.design.to_json()}

    @classmethod
    def from_stored(cls, fields: Mapping[str, Any], names: Sequence[str]) -> "Regression":
        """The inverse of `stored`, for a table whose columns have these `names`."""
        formula = ModelFormula.parse(fields["formula"], names)
        if fields["design"] is None:
            return cls(formula.text, formula.family, problem=str(fields["problem"]))
        design = Design.from_json(formula, fields["design"], names)
        estimates = [[each[key] for key in ("value", "low", "high")] for each in fields["terms"]]
        if not all(
            -UNBOUNDED <= low <= value <= high <= UNBOUNDED for value, low, high in estimates
        ):
            raise ValueError("not the estimates of a model")
        return cls.of(design, estimates, int(fields["rows"]), int(fields["events"]))
