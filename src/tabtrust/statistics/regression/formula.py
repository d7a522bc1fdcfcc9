"""A model's formula, such as `died ~ age + C(ward)`. It is parsed, and never run as code."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations

from tabtrust.data.formulas import Expression, columns_in, parse_formula, written
from tabtrust.errors import InputError, require_column

_MAX_LENGTH, _MAX_CROSSED = 4_000, 4
"""Characters, and the factors of one `a * b * c`, whose terms double with each."""
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""
_CALL = re.compile(r"([\w.]+)\s*\((.*)\)", re.DOTALL)
_TREATMENT = re.compile(rf"Treatment\(\s*(?:reference\s*=\s*)?({_QUOTED}|[-\w.]+)\s*\)")
_EXAMPLE = "Write it like 'y ~ a + C(b)', 'poisson: y ~ a' or 'cox: time, event ~ a'."


class ModelFamily(StrEnum):
    """The kinds of model, as a formula's prefix names them."""

    LINEAR = "linear"
    LOGISTIC = "logistic"
    POISSON = "poisson"
    COX = "cox"


@dataclass(frozen=True)
class ModelVariable:
    """A column or arithmetic on columns, under the `label` that statsmodels would give it.

    Text is categorical in any case. The `reference` is the level that others are compared with.
    """

    label: str
    expression: Expression
    is_categorical: bool = False
    reference: str | None = None

    @property
    def column(self) -> str | None:
        """Its name, if it is a bare column."""
        return self.expression if isinstance(self.expression, str) else None


Term = tuple[ModelVariable, ...]
"""The product of its variables."""


@dataclass(frozen=True)
class ModelFormula:
    """With no `family`, it is logistic if the `response` has two values, and otherwise linear.

    A Cox model's response is its event, and it has a `time`.
    """

    text: str
    family: ModelFamily | None
    response: ModelVariable
    terms: tuple[Term, ...]
    time: ModelVariable | None = None
    offset: ModelVariable | None = None

    @property
    def predictors(self) -> tuple[ModelVariable, ...]:
        """Each variable on the right, once."""
        return tuple(dict.fromkeys(each for term in self.terms for each in term))

    @property
    def variables(self) -> tuple[ModelVariable, ...]:
        """Those on both sides."""
        return tuple(filter(None, (self.response, self.time, self.offset, *self.predictors)))

    @property
    def columns(self) -> tuple[str, ...]:
        """Each column that it reads, once."""
        read = (name for each in self.variables for name in columns_in(each.expression))
        return tuple(dict.fromkeys(read))

    @classmethod
    def parse(cls, text: str, names: Sequence[str]) -> "ModelFormula":
        """For a table whose columns have these `names`."""
        if not isinstance(text, str) or len(text) > _MAX_LENGTH:
            raise InputError(f"--analysis needs a formula of up to {_MAX_LENGTH:,} characters.")
        prefix = re.match(rf"\s*({'|'.join(ModelFamily)})\s*:", text, re.IGNORECASE)
        if re.match(r"\s*(cox\s*:\s*)?Surv\(", text):
            raise _unclear(text)
        family = ModelFamily(prefix[1].lower()) if prefix else None
        sides = _split(text[prefix.end() if prefix else 0 :], "~")
        left = _split(sides[0], ",")
        if len(sides) != 2 or len(left) != 1 + (family is ModelFamily.COX):
            raise _unclear(text)
        *time, response = (_variable(each, names, text) for each in left)
        terms, offsets = dict[frozenset[ModelVariable], Term](), []
        for part in _split(sides[1], "+"):
            if part not in names and (call := _CALL.fullmatch(part)) and call[1] == "offset":
                offsets.append(_variable(call[2].strip(), names, text))
            elif part != "1":
                for term in _terms(part, names, text):
                    terms.setdefault(frozenset(term), term)
        ordered = tuple(sorted(terms.values(), key=len))
        formula = cls(text, family, response, ordered, next(iter(time), None), *offsets[:1])
        formula._check(len(offsets))
        return formula

    def _check(self, offsets: int) -> None:
        left = [each for each in (self.response, self.time) if each]
        if offsets > (self.family is ModelFamily.POISSON):
            raise InputError(f"Only a Poisson model takes an offset, and one: {self.text!r}.")
        if self.family is ModelFamily.COX and not self.terms:
            raise InputError(f"The Cox model {self.text!r} has no term. Add one after the ~.")
        if any(each.is_categorical for each in (*left, *filter(None, [self.offset]))):
            raise InputError(f"C() is for the terms after the ~. Take it out of {self.text!r}.")
        read = {name for each in self.predictors for name in columns_in(each.expression)}
        for name in (each.column for each in left if each.column in read):
            raise InputError(f"{name!r} is on both sides of {self.text!r}. Take it off one.")


def formulas(given: Sequence[str] | str | None) -> tuple[str, ...]:
    """One or several, each once."""
    texts = given if isinstance(given, list | tuple) else [] if given is None else [given]
    if not all(isinstance(each, str) for each in texts):
        raise InputError("--analysis takes a formula or a list of them, as in 'y ~ a + C(b)'.")
    return tuple(dict.fromkeys(map(str, texts)))


def _unclear(text: str) -> InputError:
    return InputError(f"The formula {text!r} is not understood. {_EXAMPLE}")


def _split(text: str, mark: str) -> list[str]:
    """At each `mark` outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(rf"{_QUOTED}|.", text, re.DOTALL):
        depth += (token == "(") - (token == ")")
        if token == mark and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _terms(part: str, names: Sequence[str], text: str) -> Iterator[Term]:
    if part not in names and (part == "0" or re.search(r"-\s*1$", part)):
        raise InputError(f"Every model has an intercept. Take {part!r} out of {text!r}.")
    crossed = [
        [_variable(each, names, text) for each in ([own] if own in names else _split(own, ":"))]
        for own in ([part] if part in names else _split(part, "*"))
    ]
    if sum(map(len, crossed)) > _MAX_CROSSED:
        raise InputError(f"{part!r} crosses over {_MAX_CROSSED} variables. Leave some out.")
    for size in range(1, len(crossed) + 1):
        for chosen in combinations(crossed, size):
            yield tuple(dict.fromkeys(each for own in chosen for each in own))


def _variable(part: str, names: Sequence[str], text: str) -> ModelVariable:
    if part in names:
        return ModelVariable(part, part)
    call = _CALL.fullmatch(part)
    if call and call[1] == "C":
        first, *rest = _split(call[2], ",")
        inner, coding = _variable(first, names, text), _TREATMENT.fullmatch(", ".join(rest))
        if inner.column is None or inner.is_categorical or (rest and not coding):
            raise InputError(
                f"{part!r} is not understood. Write C(column), or C(column, Treatment('level'))."
            )
        reference = coding[1].strip("'\"") if coding else None
        return ModelVariable(f"C({', '.join([first, *rest])})", inner.expression, True, reference)
    if not part:
        raise _unclear(text)
    if not call and not re.fullmatch(_QUOTED, part):
        require_column(part, names, "--analysis")
    arithmetic = re.sub(r"""\bQ\(\s*(['"])(.*?)\1\s*\)""", lambda own: written(own[2]), part)
    try:
        expression = parse_formula("y = " + re.sub(r"\bnp\.|\bI(?=\()", "", arithmetic))[1]
    except InputError:
        raise InputError(
            f"{part!r} in --analysis is not understood. A term is a column, C(column), or "
            "arithmetic as in np.log(a) and I(a ** 2). Put an odd name in Q('...')."
        ) from None
    if not columns_in(expression):
        raise _unclear(text)
    for name in columns_in(expression):
        require_column(name, names, "--analysis")
    spaced = re.sub(
        rf"({_QUOTED})|(?<=[\w)])\s*(\*\*|[-+*/])\s*", lambda own: own[1] or f" {own[2]} ", part
    )
    return ModelVariable(spaced, expression)
