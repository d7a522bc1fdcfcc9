import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats import contingency_tables, proportion

import tabtrust


@pytest.fixture
def applicants(folder, rng):
    race = rng.choice(["A", "B", "C"], 900, p=[0.5, 0.3, 0.2])
    score = (rng.normal(size=900) + (race == "A") / 2).round(1)
    frame = pl.DataFrame(
        {
            "race": race,
            "sex": rng.choice(["F", "M", None], 900, p=[0.5, 0.4, 0.1]).tolist(),
            "age": rng.integers(18, 70, 900),
            "site": rng.integers(3, size=900),
            "score": score,
            "hired": np.where(score > 0.4, "Yes", "no"),
            "stage": np.select([score > 1, score > 0], ["offer", "interview"], "rejected"),
        }
    )
    frame.write_csv("applicants.csv")
    return frame


def rows_of(result, table=0):
    return {
        row.group[0] if len(row.group) == 1 else row.group: row for row in result.tables[table].rows
    }


@given(*[st.integers(1, 300)] * 4)
def test_intervals_and_tests_equal_statsmodels_and_scipy(a, b, c, d):
    table = pl.DataFrame({"g": ["own", "base"], "n": [a + b, c + d], "yes": [a, c]})
    row = rows_of(
        tabtrust.impact(table, groups="g", count="n", selected="yes", reference="base", min_cell=1)
    )["own"]
    odds = contingency_tables.Table2x2([[a, b], [c, d]])
    assert row.rate_interval == pytest.approx(
        proportion.proportion_confint(a, a + b, method="wilson")
    )
    assert (row.odds_ratio.low, row.odds_ratio.high) == pytest.approx(odds.oddsratio_confint())
    assert row.fisher_p_value == pytest.approx(
        stats.fisher_exact([[a, b], [c, d]]).pvalue, abs=1e-12
    )
    for end, z in zip(row.ratio_interval, (1.959964, -1.959964), strict=True):
        test = proportion.score_test_proportions_2indep(
            a, a + b, c, c + d, end, "ratio", correction=False
        )
        assert test.statistic == pytest.approx(z, abs=1e-4)


def test_the_json_has_each_column_and_their_intersection(cli, applicants):
    tables = json.loads(cli("impact applicants.csv --groups race,sex --decision hired --json").out)[
        "tables"
    ]
    assert [each["columns"] for each in tables] == [["race"], ["sex"], ["race", "sex"]]
    expected = (
        applicants.fill_null("(missing)")
        .group_by("race", "sex")
        .agg(pl.len(), (pl.col("hired") == "Yes").sum())
    )
    assert {(*row["group"], row["count"], row["selected"]) for row in tables[2]["rows"]} == {
        *expected.rows()
    }
    assert tables[2]["rows"][0].keys() >= {"rate", "ratio", "below_threshold"}


def test_counts_and_row_order_change_nothing(applicants):
    settings = {"groups": ["race", "sex"], "score": "score", "strata": "site"}
    counted = applicants.group_by("race", "sex", "score", "site").len()
    first, second = (
        tabtrust.impact(applicants, **settings),
        tabtrust.impact(counted, count="len", **settings),
    )
    assert first.table.equals(second.table)
    assert first.tables[0].rows[1].stratified == second.tables[0].rows[1].stratified


@pytest.mark.parametrize(("end", "selected"), [("high", 2), ("low", 1)])
def test_the_scoring_rate_is_strictly_past_the_whole_samples_median(end, selected):
    groups, scores = ["a", "a", "a", "a", None, "b", "b"], [1, 3, 4, 5, 2, 3, None]
    result = tabtrust.impact(groups=groups, score=scores, favourable=end, min_cell=1)
    assert (result.choices.median, result.choices.without_outcome) == (3, 1)
    assert (rows_of(result)["a"].selected, rows_of(result)["b"].selected) == (selected, 0)
    assert f"A {end} score is taken to be good" in str(result.report().summary[0])


def test_with_nobody_above_the_median_no_ratio_is_defined():
    result = tabtrust.impact(groups=["a", "b"] * 20, score=[1] * 40)
    assert [(row.rate, row.ratio, row.below_threshold) for row in result.tables[0].rows] == [
        (0, None, None)
    ] * 2


def test_a_fixed_reference_lets_ratios_pass_one_and_gives_cohens_d(applicants):
    result = tabtrust.impact(
        applicants, groups=["race", "sex"], score="score", cutoff=0.5, reference={"race": "B"}
    )
    own, base = (applicants.filter(race=each)["score"].to_numpy() for each in "AB")
    d = stats.ttest_ind(own, base).statistic * np.sqrt(1 / len(own) + 1 / len(base))
    assert rows_of(result)["A"].ratio == pytest.approx((own >= 0.5).mean() / (base >= 0.5).mean())
    assert rows_of(result)["A"].standardised_mean_difference.value == pytest.approx(d)
    assert result.tables[2].reference.group[0] == "B"


def test_weights_move_rates_widen_intervals_and_rule_out_exact_tests(applicants, rng):
    def with_weight(weight):
        return rows_of(tabtrust.impact(applicants, groups="race", decision="hired", weight=weight))[
            "B"
        ]

    weights, theirs = rng.lognormal(size=900), (applicants["race"] == "B").to_numpy()
    plain, even, uneven = map(with_weight, (None, np.full(900, 0.1), weights))
    assert (*even.ratio_interval, even.z) == pytest.approx((*plain.ratio_interval, plain.z))
    hired = (applicants["hired"] == "Yes").to_numpy()
    assert uneven.rate == pytest.approx(np.average(hired[theirs], weights=weights[theirs]))
    assert np.ptp(uneven.rate_interval) > np.ptp(plain.rate_interval)
    assert uneven.fisher_p_value is None


def test_ranges_can_be_given_and_each_class_gets_its_tables(cli, applicants):
    line = "impact applicants.csv --groups age --cut age=40 --decision stage --each-class --json"
    tables = json.loads(cli(line).out)["tables"]
    assert [each["label"] for each in tables] == ["interview", "offer", "rejected"]
    assert [row["group"] for row in tables[0]["rows"]] == [["under 40"], ["40 or more"]]
    assert sum(row["selected"] for each in tables for row in each["rows"]) == 900


def test_ticks_and_blanks_are_yes_and_no():
    result = tabtrust.impact(
        groups=["a"] * 4, decision=["Hired", None, "", "Hired"], positive="hired"
    )
    assert rows_of(result)["a"].rate == 0.5


def test_other_decisions_are_no_unless_left_out_and_the_page_says_which():
    given = {
        "groups": ["a"] * 50,
        "decision": ["Offer", "Withdrawn", "None", "Rejected", "No"] * 10,
        "positive": "Offer",
    }
    assert rows_of(tabtrust.impact(**given))["a"].rate == 0.2
    result = tabtrust.impact(**given, leave_out="withdrawn")
    assert (rows_of(result)["a"].rate, result.choices.without_outcome) == (0.25, 10)
    assert "not selected if decision is No, None or Rejected" in result._repr_html_()


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (
            [("F", "a", 100), ("M", "a", 200), ("F", "b", 200), ("M", "b", 100)],
            "2 groups have an impact ratio below 0.8",
        ),
        ([("F", "a", 100), ("M", "b", 200)], "No job has enough of both"),
    ],
)
def test_strata_that_cancel_or_never_meet_are_warned_of(rows, words):
    table = pl.DataFrame(rows, schema=["sex", "job", "k"], orient="row").with_columns(n=500)
    result = tabtrust.impact(table, groups="sex", count="n", selected="k", strata="job")
    assert words in " ".join(result.report().warnings())


def test_weighted_strata_have_intervals_that_cover(rng):
    groups, site = np.tile([0, 1], 1050), np.repeat([0, 1], [100, 2000])
    covered = 0
    for _ in range(100):
        given = {"decision": rng.random(2100) < 0.4, "weight": np.where(site, 0.01, 1)}
        ratio = (
            tabtrust.impact(groups=groups, strata=site, reference=0, **given)
            .tables[0]
            .rows[1]
            .stratified.ratio
        )
        covered += ratio.low < 1 < ratio.high
    assert covered >= 90


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"score": [np.inf, 1.0] * 3000}, "finite numbers"),
        ({"decision": [0, 1] * 3000, "strata": np.arange(6000)}, "the limit is 5,000"),
        ({"decision": [0, 1] * 3000, "weight": [1, 1e-170] * 3000}, "powers of ten"),
    ],
)
def test_what_would_be_silently_misread_is_refused(given, cause):
    with pytest.raises(tabtrust.InputError, match=cause):
        tabtrust.impact(groups=["a", "b"] * 3000, **given)


def test_a_pandas_column_in_another_order_is_refused(applicants):
    frame = applicants.to_pandas()
    with pytest.raises(tabtrust.InputError, match="another order"):
        tabtrust.impact(frame, groups="race", score=frame["score"].sort_values())


def test_only_a_threshold_that_the_user_set_fails_the_command(cli, applicants):
    line = "impact applicants.csv --groups race --decision hired"
    assert [cli(f"{line} {each}").code for each in ("", "--threshold 0.8", "--threshold 0.1")] == [
        0,
        1,
        0,
    ]


def test_a_page_hides_small_groups_and_counts_them_with_the_largest():
    cells = [
        ("F", "Zoroastrian", 3),
        ("M", "Zoroastrian", 43),
        ("F", "Other", 300),
        ("M", "Other", 300),
        ("X", "Other", 4),
    ]
    table = pl.DataFrame(cells, schema=["sex", "faith", "n"], orient="row").with_columns(
        yes=pl.col("n") // 2
    )
    page = tabtrust.impact(table, groups=["sex", "faith"], count="n", selected="yes")._repr_html_()
    assert ">X<" not in page
    assert ">46<" not in page
    assert ">~307<" in page


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--groups race", "--decision COL or --score COL"),
        ("--decision hired", "--groups"),
        ("--groups rase --decision hired", "Did you mean 'race'"),
        (
            "--groups race --decision stage",
            "'interview', 'offer' and 'rejected'. Say which of these mean yes with --positive",
        ),
        ("--groups race --decision stage --positive ofer", "which no row has"),
        ("--groups race --score stage", "give it as --decision"),
        ("--groups race --decision hired --cutoff 1", "--cutoff"),
        ("--groups race --decision hired --count score", "negative in row"),
        ("--groups race --count site --selected age", "than its --count"),
        ("--groups race --decision hired --reference D", "names no group"),
        ("--groups race --decision hired --threshold 80", "at most 1"),
        ("--groups race --decision hired --favourable up", "high or low"),
        ("--groups race --decision hired --cut age=40", "not a --groups column"),
        ("--groups age --decision hired --cut age=old", "needs numbers"),
        ("--groups race --decision hired --excel tables.csv", ".xlsx"),
        ("--groups race --decision hired --map A=White", "--nyc"),
    ],
)
def test_bad_input_is_refused(options, cause, refused, applicants):
    assert cause in refused(f"impact applicants.csv {options}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cuts": {"pay": ["50", "000"]}}, "parts nobody"),
        ({"cuts": {"Pay": [50_000]}}, "Did you mean 'pay'"),
        ({"reference": {"sex": "male"}}, "Did you mean 'sex=Male'"),
    ],
)
def test_a_mistyped_cut_or_reference_gets_advice(options, message):
    people = {"pay": range(30_000, 70_000, 400), "sex": ["Male", "Female"] * 50}
    with pytest.raises(tabtrust.InputError, match=message):
        tabtrust.impact(
            pl.DataFrame(people), groups=list(people), decision=[0, 1, 1, 0] * 25, **options
        )


def test_a_tiny_group_can_be_barred_from_being_the_reference():
    counts = pl.DataFrame({"g": [*"abc"], "all": [4, 500, 400], "in": [4, 250, 180]})
    options = {"groups": "g", "count": "all", "selected": "in"}
    for least, ratios in (1, [0.5, 0.45, 1]), (100, [1, 0.9, 2]):
        (table,) = tabtrust.impact(counts, min_reference=least, min_cell=1, **options).tables
        assert [row.ratio for row in table.rows] == ratios
