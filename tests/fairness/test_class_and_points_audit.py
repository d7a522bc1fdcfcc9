"""`audit` of several classes and of points, by part, and for groups that are inferred."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sklearn

import tabtrust

CLASSES = np.array(["high", "low", "mid"])


def drawn(rng, shares):
    return CLASSES[(rng.random((len(shares), 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)]


def graded(rng, rows=3000):
    shares = rng.dirichlet([2, 2, 2], rows)
    table = pl.DataFrame(
        {"sex": rng.choice(["F", "M"], rows), "job": rng.choice(list("abc"), rows)}
    )
    return table.with_columns(grade=drawn(rng, shares)), shares


def test_the_metrics_of_classes_are_scikit_learns(cli, rng):
    table, shares = graded(rng, 900)
    columns = dict(zip(("p_high", "p_low", "p_mid"), shares.T, strict=True))
    table.with_columns(**columns).write_csv("grades.csv")
    line = "audit grades.csv --label grade --score p_mid,p_high,p_low --groups sex"
    assert "top label" in cli(f"{line} --report page.html").out
    for row in json.loads(cli(f"{line} --json").out)["tables"][0]["rows"]:
        own = (table["sex"] == row["group"][0]).to_numpy()
        truth, chances = table["grade"].to_numpy()[own], shares[own]
        top = CLASSES[chances.argmax(axis=1)]
        expected = {
            "log_loss": sklearn.log_loss(truth, chances),
            "brier": ((chances - (truth[:, None] == CLASSES)) ** 2).sum(axis=1).mean(),
            "accuracy": sklearn.accuracy_score(truth, top),
            "overconfidence": chances.max(axis=1).mean() - np.mean(truth == top),
            "bias.low": chances[:, 1].mean() - np.mean(truth == "low"),
            "recall.low": sklearn.recall_score(truth == "low", top == "low"),
            "precision.low": sklearn.precision_score(truth == "low", top == "low"),
            "auc.low": sklearn.roc_auc_score(truth == "low", chances[:, 1]),
        }
        assert {name: row["metrics"][name]["value"] for name in expected} == pytest.approx(expected)


def test_the_search_names_the_class_and_counts_all_its_searches(rng):
    table, shares = graded(rng, 6000)
    right = tabtrust.audit(table, label="grade", score=shares)
    assert not right.subgroups
    moved = shares.copy()
    inside = table.select((pl.col("sex") == "F") & (pl.col("job") == "a")).to_series().to_numpy()
    moved[inside] += shares[inside, :1] * [-0.6, 0.6, 0]
    table = table.with_columns(grade=drawn(rng, moved))
    found = tabtrust.audit(table, label="grade", score=shares).subgroups
    assert {(each.target, each.gap.value > 0) for each in found} == {("high", False), ("low", True)}
    assert all(each.rule.startswith("job is a") and "sex is F" in each.rule for each in found)
    (high,) = (each for each in found if each.target == "high")
    alone = tabtrust.audit(table.drop("grade"), label=table["grade"] == "high", score=shares[:, 0])
    assert high.p_value == pytest.approx(4 * alone.subgroups[0].p_value, rel=1e-6, abs=0)


def test_a_small_groups_classes_do_not_show(rng):
    table, shares = graded(rng, 300)
    table[[0, 1, 2], "sex"] = "X"
    result = tabtrust.audit(table, label="grade", score=shares, groups="sex")
    shown = result.published.tables[0]
    assert (shown.hidden, sum(row.count for row in shown.rows)) == (1, 300)
    right = sum(row.count * row.metrics["accuracy"].value for row in shown.rows)
    assert right == pytest.approx(300 * result.overall.metrics["accuracy"].value)


def borrowers(rng, rows, extra=1.0):
    """One group has lower points, and `extra` times the odds of a default at the same points."""
    young = rng.random(rows) < 0.25
    points = (rng.normal(700, 60, rows) - 70 * young).round().clip(300, 850)
    odds = np.exp((520 - points) / 28) * np.where(young, extra, 1)
    return pl.DataFrame(
        {"young": young, "points": points, "y": rng.random(rows) < odds / (1 + odds)}
    )


def test_points_read_as_points_and_lower_ones_alone_are_no_finding(rng):
    table = borrowers(rng, 100_000)
    result = tabtrust.audit(table, label="y", score="points", groups="young")
    assert not result.report().warnings()
    assert result.overall.metrics["mean_score"].value == pytest.approx(table["points"].mean())
    assert all(300 <= band.predicted <= 850 for band in result.overall.curve)
    area = sklearn.roc_auc_score(table["y"], -table["points"])
    assert result.overall.metrics["auc"].value == pytest.approx(area)


def test_the_search_finds_who_defaults_more_at_the_same_points(rng):
    result = tabtrust.audit(borrowers(rng, 30_000, 2.5), label="y", score="points")
    found = result.subgroups[0]
    assert "young" in found.columns
    assert (found.observed > found.predicted) == ("young is true" in found.rule)


@pytest.mark.parametrize("kind", ["binary", "amount", "classes"])
def test_each_part_has_the_figures_of_its_own_rows(rng, kind):
    table, shares = graded(rng, 900)
    label, score, metric = {
        "binary": (table["grade"] == "low", shares[:, 1], "false_positive_rate"),
        "amount": (pl.Series(rng.exponential(shares[:, 0])), shares[:, 0], "rmse"),
        "classes": (table["grade"], shares, "auc.mid"),
    }[kind]
    options = {"groups": "sex", "search": False}
    result = tabtrust.audit(table, label=label, score=score, by="job", **options)
    assert "By job and sex" in [each.heading for each in result.report().sections]
    own = (table["job"] == "b").to_numpy()
    alone = tabtrust.audit(table.filter(own), label=label.filter(own), score=score[own], **options)
    whole, by_sex = (each for each in result.tables if each.by == {"job": "b"})
    for ours, theirs in zip(
        (*whole.rows, *by_sex.rows), (alone.overall, *alone.tables[0].rows), strict=True
    ):
        assert ours.metrics[metric].value == pytest.approx(theirs.metrics[metric].value)
    assert by_sex.gaps == alone.tables[0].gaps


def test_gaps_that_cancel_between_parts_are_told(rng):
    table, _ = graded(rng, 4000)
    sign = table.select(
        (pl.col("sex") == "F").cast(int) * pl.col("job").replace_strict({"a": 1, "b": -1, "c": 0})
    )
    score = rng.normal(100, 10, 4000)
    label = score + 5 * sign.to_series().to_numpy() + rng.normal(0, 10, 4000)
    result = tabtrust.audit(table, label=label, score=score, groups="sex", by="job", search=False)
    assert [
        each.lead for each in result.report().summary if each.warning and "sex" in each.lead
    ] == [f"The score is not equally calibrated by sex, where job is {job}." for job in "ab"]


def test_inferred_groups_get_least_squares_and_not_the_weighted_mean(rng):
    chance = rng.beta(0.5, 1, 20_000)
    member, score = rng.random(20_000) < chance, rng.uniform(50, 150, 20_000)
    cost = score * np.where(member, 1.4, 1) * rng.exponential(size=20_000)
    shares = {"p_a": chance, "p_b": 1 - chance}
    result = tabtrust.audit(label=cost, score=score, group_probabilities=shares, search=False)
    row = result.tables[0].rows[0]
    fitted = np.linalg.lstsq(np.c_[chance, 1 - chance], np.c_[cost, score])[0][0]
    ratio = row.metrics["actual_to_expected"]
    assert (row.group, ratio.value) == (("p_a",), pytest.approx(fitted[0] / fitted[1]))
    assert row.weighted["actual_to_expected"] < ratio.low < 1.4 < ratio.high
    assert any("higher for p_a than for p_b" in each for each in result.report().warnings())
    assert "calibrated for these people" in result._repr_html_()


@pytest.mark.parametrize(
    ("classes", "metric"), [(False, "false_positive_rate"), (True, "recall.low")]
)
def test_certain_probabilities_give_the_recorded_groups_figures(rng, classes, metric):
    table, shares = graded(rng, 600)
    label, score = (table["grade"], shares) if classes else (table["grade"] == "low", shares[:, 1])
    certain = {name: (table["sex"] == name).cast(float) for name in "FM"}
    options = {"groups": "sex", "group_probabilities": certain, "search": False}
    recorded, inferred = tabtrust.audit(table, label=label, score=score, **options).tables
    for name in (metric, "log_loss", "brier"):
        assert {row.group: row.metrics[name].value for row in inferred.rows} == pytest.approx(
            {row.group: row.metrics[name].value for row in recorded.rows}
        )


def test_one_person_with_no_probabilities_does_not_show(rng):
    chance = (rng.random(200) < 0.4).astype(float)
    chance[0], cost = np.nan, rng.exponential(size=200)
    result = tabtrust.audit(label=cost, score=np.ones(200), group_probabilities={"p": chance})
    shown = result.published.inferred[0].rows
    assert sum(row.count * row.metrics["mean_outcome"].value for row in shown) == pytest.approx(
        cost.sum()
    )


def test_the_examples_of_the_docs_run_and_print_what_they_say(cli, capsys, rng):
    page = (Path(__file__).parents[2] / "docs/scores.md").read_text("utf-8")
    commands, code, printed = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    exec(code, {})
    assert {*printed.splitlines()} <= {*capsys.readouterr().out.splitlines()}
    table, shares = graded(rng, 300)
    predicted, white = rng.uniform(50, 150, 300), rng.random(300)
    table.rename({"job": "site"}).with_columns(
        **dict(zip(("p_high", "p_low", "p_mid"), shares.T, strict=True)),
        low=0 * predicted,
        high=2 * predicted,
        p_white=white,
        p_black=1 - white,
        race=rng.choice(["A", "B"], 300),
        predicted=predicted,
        cost=rng.exponential(predicted),
        points=750 - predicted,
        defaulted=rng.random(300) < predicted / 300,
    ).write_csv("people.csv")
    assert [cli(line.removeprefix("tabtrust")).code for line in commands.splitlines()] == [0] * 4


def test_only_points_get_a_table_of_their_bands(rng):
    table = borrowers(rng, 2000).with_columns(refused=pl.col("points") < 600)
    pages = (
        tabtrust.audit(table, label="y", groups="young", search=False, **given)._repr_html_()
        for given in ({"score": "points"}, {"decision": "refused"})
    )
    assert ["of a band" in each for each in pages] == [True, False]
