"""`evaluate --groups --target`: which conclusions of an audit carry over."""

import json
import re
from itertools import pairwise

import polars as pl
import pytest

import tabtrust
from tabtrust.evaluation.groups import wording


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    """Training one takes most of the time, and is tested with the rest of usefulness."""
    monkeypatch.setattr("tabtrust.evaluation.usefulness.measures.predict", lambda *_: None)


def table(**groups):
    """Each group has so many hired, of so many."""
    rows = [
        (name, int(at < yes), at % 7) for name, (yes, size) in groups.items() for at in range(size)
    ]
    return pl.DataFrame(rows, ["town", "hired", "day"], orient="row")


def evaluated(real, released, **options):
    return tabtrust.evaluate(real, released, **{"groups": "town", "target": "hired"} | options)


def by_town(result):
    return {row.group[0]: row for row in result.audit.tables[0].rows}


def test_each_way_to_go_wrong_is_told_apart():
    real = table(top=(500, 1000), low=(200, 1000), hid=(300, 1000), fair=(480, 1000))
    real = pl.concat([real, table(gone=(300, 600), tiny=(20, 50), edge=(81, 200), speck=(1, 4))])
    released = table(top=(500, 1000), low=(210, 1000), hid=(450, 1000), fair=(300, 1000))
    result = evaluated(real, pl.concat([released, table(tiny=(24, 50), edge=(79, 200))]))
    assert {name: (row.carries_over, row.fate) for name, row in by_town(result).items()} == {
        "top": (True, "kept"),
        "low": (True, "kept"),
        "hid": (False, "distorted"),
        "fair": (False, "distorted"),
        "gone": (False, "lost"),
        "edge": (False, "kept"),
        "tiny": (True, "too small"),
    }
    assert result.audit.mean_errors == {
        "hired is 1": pytest.approx((0.01 + 0.15 + 0.18) / 4, abs=0.001)
    }
    assert {name for name, row in by_town(result).items() if row.borderline} == {"edge", "tiny"}
    warned = re.findall(r"\w+", " ".join(result.report().warnings()))
    assert {"hid", "fair", "edge", "gone", "tiny"} == {*warned} & {*by_town(result)}
    assert "speck" not in result._repr_html_() + json.dumps(result.to_dict())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"target": "income", "positive": ">50K"}, {"decision": "income", "positive": ">50K"}),
        ({"target": "hours-per-week"}, {"score": "hours-per-week"}),
        (
            {"target": "hours-per-week", "cutoff": 40, "favourable": "low"},
            {"score": "hours-per-week", "cutoff": 40, "favourable": "low"},
        ),
    ],
    ids=str,
)
def test_the_audit_of_each_table_is_that_of_impact(ours, theirs):
    people = tabtrust.adult().select("sex", "age", ours["target"])
    both, shared = (
        (people[:900], people[900:2000]),
        {"groups": ["sex", "age"], "cuts": {"age": [40]}},
    )
    audit = tabtrust.evaluate(*both, **shared, **ours).audit
    for side, data in zip(("real", "synthetic"), both, strict=True):
        exact = tabtrust.impact(data, **shared, **theirs)
        for compared, alone in zip(audit.tables, exact.tables, strict=True):
            readings = {row.group: getattr(row, side) for row in compared.rows}
            assert len(readings) == len(alone.rows)
            for row in alone.rows:
                own = readings[row.group]
                assert (own.count, own.rate, own.ratio) == pytest.approx(
                    (row.count, row.rate, row.ratio)
                )
                assert (own.below_threshold, own.significant) == (
                    row.below_threshold,
                    row.significant,
                )


def test_a_stray_rate_that_takes_over_the_reference_is_named():
    result = evaluated(
        table(a=(300, 1000), b=(290, 1000), c=(5, 30)),
        table(a=(300, 1000), b=(290, 1000), c=(25, 30)),
    )
    assert not by_town(result)["a"].carries_over
    assert by_town(result)["c"].synthetic.ratio == 1
    assert any("town c" in each for each in result.report().warnings())


def test_a_shorter_release_loses_no_group_by_being_shorter():
    result = evaluated(table(a=(300, 1000), b=(100, 1000)), table(a=(30, 100), b=(10, 100)))
    assert [(row.fate, row.carries_over) for row in by_town(result).values()] == [
        ("kept", True)
    ] * 2
    assert not any(each.warning for each in wording.findings(result.audit))


def test_an_outcome_compares_the_rates_of_error():
    real = table(a=(1000, 2000), b=(1000, 2000))
    real = real.with_columns(stayed=pl.col("hired") == 1)
    released = real.with_columns(
        stayed=pl.when(town="a").then("stayed").otherwise(~pl.col("stayed"))
    )
    result = evaluated(real, released, outcome="stayed")
    assert list(result.audit.mean_errors.values()) == [0, 0, 0.5, 0.5]
    said = " ".join(map(str, wording.findings(result.audit)))
    assert ("0.0", "100.0") in pairwise(re.findall(r"([\d.]+) points", said))


def test_a_hidden_group_cannot_be_had_by_subtraction():
    def shown(hired):
        men = table(a=(100 - hired, 1001), b=(200, 605)).with_columns(sex=pl.lit("M"))
        women = table(a=(100, 990), b=(hired, 3)).with_columns(sex=pl.lit("F"))
        real = pl.concat([men, women])
        return evaluated(real, real, groups=["town", "sex"]).to_dict()["audit"]

    assert shown(0) == shown(2)
    assert shown(0)["tables"][2]["hidden"] == 1


def test_a_hidden_group_cannot_be_had_from_the_total():
    def shown(size, hired):
        real = table(a=(303 - hired, 993 - size), b=(200, 605), c=(hired, size))
        return evaluated(real, table(a=(300, 990), b=(200, 605))).to_dict()["audit"]["tables"]

    assert shown(2, 2) == shown(5, 4)


def test_one_person_with_many_rows_is_a_small_group():
    real = table(a=(30, 100), b=(50, 100), c=(9, 40))
    real = real.with_columns(who=pl.when(town="c").then(-1).otherwise(pl.int_range(pl.len())))
    assert set(by_town(evaluated(real, real.drop("who"), person="who"))) == {"a", "b"}


def test_there_is_no_audit_without_a_target():
    real = table(a=(30, 100), b=(50, 100))
    assert evaluated(real, real, target=None).to_dict()["audit"] is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--groups town --positive 1", "Give both --groups and --target"),
        ("--groups town --target hired --positive 2", "hired holds '0' and '1'."),
        ("--groups town --target hired --outcome dy", "Did you mean 'day'"),
        ("--groups town --target hired --cut town=3", "not a --groups column of numbers"),
        ("--groups day --target town --cutoff 3", "--cutoff needs numbers"),
        ("--groups town --target day --cutoff 30", "on one side of --cutoff 30"),
    ],
)
def test_a_mistake_is_refused(refused, options, words):
    table(a=(30, 100), b=(50, 100)).write_csv("real.csv")
    assert words in refused(f"evaluate real.csv real.csv --report r.html {options}")
