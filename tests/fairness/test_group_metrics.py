"""An audit's metrics against fairlearn, scikit-learn, SciPy and their definitions."""

import json

import fairlearn.metrics as fairlearn
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics as sklearn

import tabtrust


@pytest.fixture
def scored(rng):
    score = rng.beta(2, 3, 1500).round(2).clip(0.01, 0.99)
    sex = rng.choice(["F", "M"], 1500)
    return pl.DataFrame(
        {
            "sex": sex,
            "race": rng.choice(["A", "B", "C"], 1500, p=[0.7, 0.2, 0.1]),
            "score": score,
            "y": (rng.random(1500) < score + 0.1 * (sex == "F")).astype(int),
            "w": rng.lognormal(size=1500),
        }
    )


def audit(table, **settings):
    return tabtrust.audit(
        table, **{"label": "y", "score": "score", "groups": ["sex", "race"]} | settings
    )


@pytest.mark.parametrize("weight", [None, "w"])
def test_metrics_and_gaps_equal_fairlearns(scored, weight):
    table, frame = audit(scored, weight=weight).tables[2], scored.to_pandas()
    weights = {"sample_weight": frame["w"] if weight else np.ones(1500)}
    shared = {"y_true": frame["y"], "sensitive_features": frame[["sex", "race"]]}
    of_decisions = {
        "selection_rate": fairlearn.selection_rate,
        "false_positive_rate": fairlearn.false_positive_rate,
        "false_negative_rate": fairlearn.false_negative_rate,
        "true_positive_rate": fairlearn.true_positive_rate,
        "positive_predictive_value": sklearn.precision_score,
        "error_rate": sklearn.zero_one_loss,
    }
    of_scores = {
        "auc": sklearn.roc_auc_score,
        "log_loss": sklearn.log_loss,
        "brier": sklearn.brier_score_loss,
    }
    decisions = (frame["score"] >= 0.5).astype(int)
    for metrics, guess in ((of_decisions, decisions), (of_scores, frame["score"])):
        theirs = fairlearn.MetricFrame(
            metrics=metrics, y_pred=guess, sample_params=dict.fromkeys(metrics, weights), **shared
        )
        for row in table.rows:
            assert {name: row.metrics[name].value for name in metrics} == pytest.approx(
                dict(theirs.by_group.loc[row.group])
            )
    for name, gap in {
        "demographic_parity": fairlearn.demographic_parity_difference,
        "equalised_odds": fairlearn.equalized_odds_difference,
        "equal_opportunity": fairlearn.equal_opportunity_difference,
        "impact_ratio": fairlearn.demographic_parity_ratio,
    }.items():
        assert table.gaps[name].value == pytest.approx(gap(y_pred=decisions, **shared, **weights))


def test_ks_the_binless_statistic_and_delongs_interval_equal_their_definitions(scored):
    (row,) = (each for each in audit(scored).tables[0].rows if each.group == ("F",))
    own = scored.filter(sex="F")
    yes, no = (own.filter(y=each)["score"].to_numpy() for each in (1, 0))
    assert row.metrics["ks"].value == pytest.approx(stats.ks_2samp(yes, no).statistic)
    steps = (
        own.group_by("score").agg(step=(pl.col("y") - pl.col("score")).sum()).sort("score")["step"]
    )
    sigma = np.sqrt((own["score"] * (1 - own["score"])).sum())
    assert row.binless.statistic == pytest.approx(np.ptp(np.append(0, steps.cum_sum())) / sigma)
    wins = (np.sign(yes[:, None] - no) + 1) / 2
    error = np.sqrt(
        wins.mean(axis=1).var(ddof=1) / len(yes) + wins.mean(axis=0).var(ddof=1) / len(no)
    )
    assert row.metrics["auc"].high - row.metrics["auc"].low == pytest.approx(
        2 * 1.96 * error, rel=0.01
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_cover_and_the_binless_p_value_is_honest(weighted, rng):
    def drawn(rows):
        score = rng.beta(2, 3, rows)
        return {"score": score, "label": rng.random(rows) < score, "search": False}

    truth = tabtrust.audit(**drawn(2_000_000)).overall.metrics
    weight = rng.lognormal(0, 0.6, 200_000) if weighted else None
    groups = [f"g{at % 400}" for at in range(200_000)]
    rows = tabtrust.audit(**drawn(200_000), groups=groups, weight=weight).tables[0].rows
    for name, exact in truth.items():
        covered = np.mean(
            [row.metrics[name].low <= exact.value <= row.metrics[name].high for row in rows]
        )
        assert 0.91 < covered < (1.01 if name == "ks" else 0.985), name
    assert 0.015 < np.mean([row.binless.p_value < 0.05 for row in rows]) < 0.08


def test_the_two_errors_are_the_least_alphas_of_their_definitions(scored):
    result = audit(scored, gamma=0.08, bin_width=0.25)
    sets = [
        scored,
        *(each for by in (["sex"], ["race"], ["sex", "race"]) for each in scored.partition_by(by)),
    ]
    sets = [each for each in sets if each.height >= 0.08 * 1500]

    def bias(rows):
        return abs((rows["score"] - rows["y"]).mean())

    def multicalibrated(alpha):
        return all(
            bias(cell) <= alpha
            for rows in sets
            for cell in rows.with_columns(bin=pl.col("score") // 0.25).partition_by("bin")
            if cell.height >= alpha * 0.25 * rows.height
        )

    assert result.multiaccuracy.alpha == pytest.approx(max(map(bias, sets)))
    assert multicalibrated(result.multicalibration.alpha + 1e-9)
    assert not multicalibrated(result.multicalibration.alpha - 1e-9)


def test_counts_equal_the_rows_that_they_stand_for(scored):
    rows = scored.drop("w")
    first, second = audit(rows), audit(rows.group_by(pl.all()).len(), count="len")
    assert first.table["count"].equals(second.table["count"])
    assert first.table["value", "low", "high"].to_numpy() == pytest.approx(
        second.table["value", "low", "high"].to_numpy()
    )
    assert first.search.p_value == pytest.approx(second.search.p_value)


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series, pa.array])
def test_plain_arrays_give_what_the_table_does(convert, scored):
    y, score, sex = (convert(scored[name].to_list()) for name in ("y", "score", "sex"))
    result = tabtrust.audit(label=y, score=score, groups={"sex": sex})
    assert result.tables == audit(scored, groups="sex").tables


def test_a_users_metric_and_predicates(scored):
    metrics = {"recall": sklearn.recall_score, "area": sklearn.roc_auc_score}
    predicates = {"black women": lambda table: (table["sex"] == "F") & (table["race"] == "B")}
    result = audit(
        scored.to_pandas(), groups=None, metrics=metrics, predicates=predicates, weight="w"
    )
    assert isinstance(result.table, pd.DataFrame)
    assert {row.group: row.count for row in result.tables[0].rows}["true",] == scored.filter(
        sex="F", race="B"
    ).height
    for own, built_in in (("recall", "true_positive_rate"), ("area", "auc")):
        theirs, ours = (vars(result.overall.metrics[name]) for name in (own, built_in))
        assert theirs["value"] == pytest.approx(ours["value"])
        assert theirs == pytest.approx(ours, abs=0.015)


class TestFaultsOfPeers:
    def test_a_missing_group_is_a_group(self, scored):
        holed = scored.with_columns(pl.col("race").replace("C", None))
        assert {row.group: row.count for row in audit(holed).tables[1].rows}[
            "(missing)",
        ] == scored.filter(race="C").height

    def test_a_group_of_one_breaks_no_interval(self, scored):
        rare = pl.concat([scored, scored[0].with_columns(race=pl.lit("Z"))])
        result = audit(rare, groups="race", metrics={"area": sklearn.roc_auc_score})
        row = result.tables[0].rows[-1]
        assert (row.count, row.metrics["area"].defined, row.metrics["auc"].defined) == (
            1,
            False,
            False,
        )
        assert ">Z<" not in result._repr_html_()
        json.dumps(result.to_dict(), allow_nan=False)

    def test_with_nothing_predicted_positive_what_is_undefined_stays_so(self, scored):
        result = audit(scored, cutoff=2)
        gaps = result.tables[0].gaps
        assert not result.overall.metrics["positive_predictive_value"].defined
        assert (gaps["demographic_parity"].value, gaps["impact_ratio"].defined) == (0, False)
        assert "undefined" in result._repr_html_()

    def test_scores_of_exactly_zero_and_one_give_finite_figures(self, scored):
        result = audit(scored.with_columns(pl.col("score").round()))
        figures = result.overall.metrics["log_loss"].value, result.overall.binless.statistic
        assert np.isfinite([*figures, *(each.gap.value for each in result.subgroups)]).all()
        assert result.search.p_value < 1e-9

    def test_no_figure_ignores_the_weights(self, scored):
        def figures(result):
            errors = result.multiaccuracy.alpha, result.multicalibration.alpha
            rest = result.overall.binless.statistic, result.overall.curve[3].observed.value
            return np.array(
                [*(each.value for each in result.overall.metrics.values()), *errors, *rest]
            )

        assert (figures(audit(scored)) != figures(audit(scored, weight="w"))).all()

    def test_a_second_audit_keeps_nothing_of_the_first(self, scored):
        before = audit(scored).to_dict()
        audit(scored.with_columns(y=1 - pl.col("y")))
        assert audit(scored).to_dict() == before


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        (lambda score, third: score, "is similarly calibrated by group"),
        (lambda score, third: np.where(third, score * 0.7, score), "is not equally calibrated"),
        (lambda score, third: np.where(third, 0.5, score), "one way or the other"),
    ],
)
def test_any_pair_of_groups_can_deny_that_calibration_is_similar(truth, words, rng):
    score, groups = rng.random(9000), np.repeat(["Ann", "Bob", "Cy"], [4000, 4000, 1000])
    label = rng.random(9000) < truth(score, groups == "Cy")
    told = " ".join(
        map(str, tabtrust.audit(label=label, score=score, groups=groups).report().summary)
    )
    assert words in told
    assert ("similarly calibrated by" in told) == ("similarly" in words)


def test_rare_errors_are_compared_too():
    cells = {"groups": ["a"] * 3 + ["b"] * 2, "label": [0, 0, 1, 0, 1], "decision": [0, 1, 1, 1, 1]}
    result = tabtrust.audit(**cells, count=[4950, 50, 500, 60, 20])
    assert "are unequal" in " ".join(result.report().warnings())


def test_a_metric_gets_the_weights_as_given_and_cannot_replace_ours(scored):
    def total(y_true, y_pred, sample_weight):
        return sample_weight.sum()

    result = audit(scored, groups=None, weight="w", metrics={"total": total})
    assert result.overall.metrics["total"].value == pytest.approx(scored["w"].sum())
    with pytest.raises(tabtrust.InputError, match="another name"):
        audit(scored, metrics={"bias": total})


def test_a_matrix_is_a_table_of_features_and_no_name_is_a_pattern(scored, rng):
    result = tabtrust.audit(rng.normal(size=(1500, 2)), label=scored["y"], score=scored["score"])
    assert result.search.columns == ("features[0]", "features[1]", "score")
    assert "^r.*$" in audit(scored.rename({"race": "^r.*$"}), groups="sex").search.columns


def test_a_score_that_is_no_probability_gets_the_rest_and_a_note(cli, scored):
    scored.with_columns(pl.col("score") * 600 + 300).write_csv("credit.csv")
    line = "audit credit.csv --label y --score score --groups sex"
    result = json.loads(cli(f"{line} --cutoff 600 --json").out)
    assert result["overall"]["metrics"].keys() >= {"auc", "ks", "false_positive_rate"}
    assert "log_loss" not in result["overall"]["metrics"]
    assert (result["calibration"]["p_value"], result["subgroups"]) == (1, [])
    assert "score is not a probability" in cli(f"{line} --report page.html").out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--label sex --score score", "'F' and 'M'. Say which of these mean yes with --positive"),
        ("--label coded --score score", "'1' and '2'. Say which"),
        ("--label none --score score", "single class: none is 0"),
        ("--label y --score scor", "Did you mean 'score'"),
        ("--label y --score score --features rce", "Did you mean 'race'"),
        ("--label y", "--score COL or --decision COL"),
        ("--label y --decision w", "give it as --score"),
        ("--label y --score race", "needs numbers"),
        ("--label y --score score --count w", "--weight"),
        ("--label y --score score --bin-width 0", "--bin-width"),
    ],
)
def test_bad_input_is_refused(options, cause, refused, scored):
    scored.with_columns(none=0, coded=pl.col("y") + 1).write_csv("scored.csv")
    assert cause in refused(f"audit scored.csv {options}")


def test_arrays_of_the_wrong_shape_are_refused():
    with pytest.raises(tabtrust.InputError, match="label has 3, score has 2"):
        tabtrust.audit(label=[0, 1, 1], score=[0.1, 0.2])
    with pytest.raises(tabtrust.InputError, match="predict_proba"):
        tabtrust.audit(label=[0, 1], score=np.full((2, 2), 0.5))


def test_a_cutoff_on_another_scale_is_warned_of():
    result = tabtrust.audit(label=[0, 1] * 50, score=np.linspace(0.1, 0.9, 100), cutoff=50)
    assert any("Nobody is flagged" in each for each in result.report().warnings())
