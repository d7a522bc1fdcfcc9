"""Formulas are read as arithmetic and nothing else."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabtrust import InputError
from tabtrust.data.formulas import evaluate, operation, parse_formula, written
from tabtrust.data.rules import in_working_order, parse_rule

NAMES = ["a", "net pay", "log", "x`y", "1st", "größe", "a.b", "if", "True"]
ROW = {name: np.array([float(at + 2)]) for at, name in enumerate(NAMES)}
EXPRESSIONS = st.recursive(
    st.sampled_from(NAMES) | st.sampled_from([-2.5, 0.0, 3.0, 1e-7, 1e22]),
    lambda inner: (
        st.builds(operation, st.sampled_from("+-*/^"), inner, inner)
        | st.builds(operation, st.sampled_from(["log", "sqrt", "abs", "floor"]), inner)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("y = a + `net pay` * 4", 14),
        ("y = 2 ^ a ^ 3", 256),
        ("y = -a ^ 2", -4),
        ("y = a - `net pay` - 1", -2),
        ("y=12/a/`net pay`", 2),
        ("y = log(`log`) ** 2", math.log(4) ** 2),
        ("y = floor((a + .5e1) / 2)", 3),
    ],
)
def test_it_is_worked_out_as_in_algebra(text, value):
    assert evaluate(parse_formula(text)[1], ROW) == pytest.approx([value])


@given(EXPRESSIONS)
def test_what_is_written_reads_back_as_the_same_numbers(expression):
    output, read = parse_formula(f"`a b` = {written(expression)}")
    assert output == "a b"
    np.testing.assert_array_equal(evaluate(read, ROW), evaluate(expression, ROW))


@pytest.mark.parametrize(
    "text",
    [
        "a + b",
        "y = ",
        "y = a = b",
        "2 = a",
        "y = __import__('os')",
        "y = a.real()",
        "y = a[0]",
        "y = a if b else c",
        "y = log(a, b)",
        "y = 1e999",
        "y = a % 2",
        "y = a # b",
        "y = " + "(" * 199 + "a",
        "y = a" + " + a" * 1_000,
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="not understood"):
        parse_formula(text)


def test_formulas_are_put_in_working_order_or_refused():
    def ordered(*texts):
        rules = [parse_rule({"formula": text}, "abc") for text in texts]
        return [formula.output for formula in in_working_order(rules)]

    assert ordered("c = b + 1", "b = 2 * a") == ["b", "c"]
    with pytest.raises(InputError, match="from itself"):
        ordered("c = b + 1", "b = 2 * c")
    with pytest.raises(InputError, match="Two formulas"):
        ordered("c = b + 1", "c = a")
