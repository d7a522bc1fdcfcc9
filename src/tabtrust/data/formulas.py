"""Arithmetic on columns, such as `weight / height ^ 2`. It is parsed, and never run as code."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.errors import InputError

_MAX_TOKENS = 400
"""A sum of two hundred columns fits, and its tree stays within Python's limit on recursion."""
_FUNCTIONS: dict[str, np.ufunc] = {
    "log": np.log,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.absolute,
    "floor": np.floor,
}
_OPERATORS: dict[str, tuple[np.ufunc, type[ast.operator], int]] = {
    "+": (np.add, ast.Add, 1),
    "-": (np.subtract, ast.Sub, 1),
    "*": (np.multiply, ast.Mult, 2),
    "/": (np.divide, ast.Div, 2),
    "^": (np.power, ast.Pow, 3),
}
"""What works each out, how Python's parser names it, and how tightly it binds."""
_NAME = r"[^\W\d][\w.]*"
_TOKEN = re.compile(rf"`(?:[^`]|``)+`|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|{_NAME}|\*\*|\S")


@dataclass(frozen=True)
class Operation:
    """A function of one operand, or an operator between two or more, taken from the left."""

    symbol: str
    operands: tuple["Expression", ...]


Expression = str | float | Operation
"""A column by its name, a constant, or an operation."""


def operation(symbol: str, *operands: Expression) -> Operation:
    """For writing an expression in code."""
    return Operation(symbol, operands)


def columns_in(expression: Expression) -> tuple[str, ...]:
    """Each column that it reads, once."""
    if isinstance(expression, Operation):
        return tuple({name: None for each in expression.operands for name in columns_in(each)})
    return (expression,) if isinstance(expression, str) else ()


def substituted(expression: Expression, known: Mapping[str, Expression]) -> Expression:
    """With the `known` expressions in place of their columns."""
    if isinstance(expression, Operation):
        return operation(expression.symbol, *(substituted(e, known) for e in expression.operands))
    return known.get(expression, expression) if isinstance(expression, str) else expression


def is_sum(expression: Expression) -> bool:
    """Whether it only adds and subtracts."""
    if isinstance(expression, Operation):
        return expression.symbol in ("+", "-") and all(map(is_sum, expression.operands))
    return True


def evaluate(expression: Expression, numbers: Mapping[str, Floats]) -> Floats:
    """For each row. It is not finite where a number is missing or the result is undefined."""

    def value(part: Expression) -> Floats | float:
        if not isinstance(part, Operation):
            return numbers[part] if isinstance(part, str) else part
        operands = map(value, part.operands)
        if part.symbol in _FUNCTIONS:
            return np.asarray(_FUNCTIONS[part.symbol](*operands))
        return reduce(_OPERATORS[part.symbol][0], operands)

    with np.errstate(all="ignore"):
        return np.asarray(value(expression))


def written(expression: Expression, binding: float = 0) -> str:
    """As `parse_formula` reads it. It is bracketed if it binds less tightly than `binding`."""
    if isinstance(expression, str):
        is_plain = re.fullmatch(_NAME, expression) and expression not in _FUNCTIONS
        return expression if is_plain else f"`{expression.replace('`', '``')}`"
    if not isinstance(expression, Operation):
        text = repr(float(expression)).removesuffix(".0")
        return f"({text})" if expression < 0 and binding > 1 else text
    if expression.symbol in _FUNCTIONS:
        return f"{expression.symbol}({written(expression.operands[0])})"
    own, (first, *rest) = _OPERATORS[expression.symbol][2], expression.operands
    parts = [written(first, own + (expression.symbol == "^") / 2)]
    text = f" {expression.symbol} ".join(parts + [written(each, own + 0.5) for each in rest])
    return f"({text})" if own < binding else text


def parse_formula(text: str) -> tuple[str, Expression]:
    """The column on the left of `=`, and the expression on its right."""
    tokens = _TOKEN.findall(text)
    unclear = InputError(
        f'The formula {text!r} is not understood. Write it like "total = room + drugs", with '
        f"+ - * / ^, numbers and {', '.join(_FUNCTIONS)}. Put a name with spaces in `backticks`."
    )
    names: dict[str, str] = {}

    def for_python(token: str, following: str) -> str:
        if token in _FUNCTIONS and following == "(":
            return token
        if re.fullmatch(_NAME, token) or (token.startswith("`") and len(token) > 2):
            name = token[1:-1].replace("``", "`") if token.startswith("`") else token
            names[placeholder := f"_{len(names)}"] = name
            return placeholder
        return {"^": "**", "=": "=="}.get(token, token)

    if not 2 < len(tokens) <= _MAX_TOKENS or "#" in tokens:
        raise unclear
    try:
        tree = ast.parse(" ".join(map(for_python, tokens, [*tokens[1:], ""])), mode="eval").body
        match tree:
            case ast.Compare(ast.Name(output), [ast.Eq()], [right]):
                return names[output], _from_python(right, names.__getitem__)
    except (SyntaxError, ValueError, OverflowError):
        pass
    raise unclear


def _from_python(node: ast.expr, name_of: Callable[[str], str]) -> Expression:
    match node:
        case ast.Name(placeholder):
            return name_of(placeholder)
        case ast.Constant(int(number) | float(number)) if np.isfinite(float(number)):
            return float(number)
        case ast.UnaryOp(ast.USub(), operand):
            inner = _from_python(operand, name_of)
            return -inner if isinstance(inner, float) else operation("-", 0.0, inner)
        case ast.Call(ast.Name(function), [operand], []) if function in _FUNCTIONS:
            return operation(function, _from_python(operand, name_of))
        case ast.BinOp(left, operator, right):
            for symbol, (_, kind, _) in _OPERATORS.items():
                if isinstance(operator, kind):
                    first, second = _from_python(left, name_of), _from_python(right, name_of)
                    goes_on = isinstance(first, Operation) and first.symbol == symbol != "^"
                    before = first.operands if isinstance(first, Operation) and goes_on else [first]
                    return operation(symbol, *before, second)
    raise ValueError("not arithmetic")
