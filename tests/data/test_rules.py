import datetime as dt
import json
from dataclasses import replace

import numpy as np
import pytest

from tabtrust import InputError
from tabtrust.data.column import Column
from tabtrust.data.conditions import Condition
from tabtrust.data.rules import Order, parse_rule
from tabtrust.parsing.notation import Dates, Numbers

AGE = Column("age", Numbers(0, integer=True), np.array([0.0, 10, 20]), np.array([9.0, 19, 20]))
PAY = Column("pay", Numbers(), np.array([0.0, 1]), np.array([0.0, 3]))
DAY = Column("day", Dates(), np.array([0.0, 10]), np.array([9.0, 19]))
WED = Column("wed", labels=("no", "yes"))
FLAG = Column("flag", labels=("0", "1", "Y"), boolean=True, true_labels=("1", "Y"))


@pytest.mark.parametrize(
    ("column", "given", "shares"),
    [
        (AGE, {"maximum": 14}, [1, 0.5, 0, 0, 0]),
        (AGE, {"minimum": 18.5}, [0, 0.1, 1, 0, 0]),
        (AGE, {"minimum": 9, "maximum": 1}, [0, 0, 0, 0, 0]),
        (AGE, [3, "4", 20, 4.0], [0.2, 0, 1, 0, 0]),
        (AGE, [1.5, "old"], [0, 0, 0, 0, 0]),
        (AGE, None, [0, 0, 0, 1, 1]),
        (PAY, {"minimum": 2}, [0, 0.5, 0, 0]),
        (PAY, {"minimum": 1e12}, [0, 0, 0, 0]),
        (PAY, 0, [1, 0, 0, 0]),
        (DAY, {"minimum": dt.date(1970, 1, 6)}, [0.5, 1, 0, 0]),
        (WED, "yes", [0, 1, 0, 0]),
        (WED, "perhaps", [0, 0, 0, 0]),
        (WED, ["(other)", ""], [0, 0, 1, 1]),
        (FLAG, True, [0, 1, 1, 0, 0]),
        (FLAG, "Y", [0, 1, 1, 0, 0]),
    ],
)
def test_a_condition_knows_its_share_of_each_cell(column, given, shares, rng):
    condition = Condition.parse(column.name, given)
    assert condition.shares(column) == pytest.approx(shares)
    codes = np.arange(column.size).repeat(4000)
    met = condition.holds(column, codes, column.draw(codes, rng)).reshape(column.size, -1)
    assert met.any(axis=1).tolist() == [share > 0 for share in shares]
    assert met.all(axis=1).tolist() == [share == 1 for share in shares]


def test_a_forbidden_combination_needs_all_its_conditions():
    rule = parse_rule({"forbid": {"age": {"maximum": 14}, "wed": "yes"}}, ["age", "wed"])
    allowed = rule.allowed([AGE, WED])
    assert allowed[:, 1].tolist() == [0, 0.5, 1, 1, 1]
    assert np.delete(allowed, 1, axis=1).min() == 1
    codes = np.array([[1, 1, 1, 4], [1, 1, 0, 1]])
    values = np.array([[14, 15, 14, np.nan], [np.nan] * 4])
    assert rule.broken([AGE, WED], codes, values).tolist() == [True, False, False, False]


def test_an_order_allows_ties_and_missing_values():
    rule = Order(("day", "end"))
    assert rule.allowed([DAY, DAY])[:2].tolist() == [[1, 1, 1, 1], [0, 1, 1, 1]]
    values = np.array([[1, 2, 3, np.nan], [2, 2, 2, 2]])
    assert rule.broken([DAY, replace(DAY, name="end")], None, values).tolist() == [
        False,
        False,
        True,
        False,
    ]


def test_an_order_compares_dates_with_moments():
    moment = Column("end", Dates(clock=" %H:%M"))
    values = np.array([[1.0, 1], [86_340, 86_400]])
    assert Order(("day", "end")).broken([DAY, moment], None, values).tolist() == [True, False]


@pytest.mark.parametrize(
    "given",
    [
        {"order": ["a", "b"]},
        {"forbid": {"a": {"minimum": dt.date(2020, 1, 1)}, "b": [np.int64(1), None, np.inf]}},
    ],
)
def test_a_rule_survives_json(given):
    rule = parse_rule(given, ["a", "b"])
    assert parse_rule(json.loads(json.dumps(rule.to_json(), allow_nan=False)), ["a", "b"]) == rule


@pytest.mark.parametrize(
    ("given", "columns", "cause"),
    [
        ({"order": ["age", "age"]}, [], "different columns"),
        ({"forbid": {}}, [], "not understood"),
        ({"forbid": {"age": []}}, [], "lists no values"),
        ({"forbid": {"age": {"max": 3}}}, [], '"maximum"'),
        ({"forbid": {"age": {"maximum": "old"}}}, [AGE], "not of that column's type"),
        ({"forbid": {"wed": {"maximum": 3}}}, [WED], "not of that column's type"),
        ({"order": ["age", "day"]}, [AGE, DAY], "two columns of numbers or two of dates"),
    ],
)
def test_a_rule_that_cannot_apply_is_refused(given, columns, cause):
    with pytest.raises(InputError, match=cause):
        parse_rule(given, ["age", "wed", "day"]).check(columns)
