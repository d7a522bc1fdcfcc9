"""The minimiser finds what was planted, and its figures hold when they are measured afresh."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn import metrics
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import tabtrust
from tabtrust.rights.minimising.scoring import metric_value

COUNTRIES = ["Germany", "Italy", "Chile", "Peru"]


def planted(rows=1200):
    """The outcome follows from being 40 or over and from being in Europe, and from nothing else."""
    rng = np.random.default_rng(0)
    age, country = rng.integers(18, 80, rows), rng.choice(COUNTRIES, rows)
    chances = 0.03 + 0.47 * (age >= 40) + 0.47 * np.isin(country, COUNTRIES[:2])
    columns = {"age": age, "country": country, "postcode": rng.integers(10_000, 99_999, rows)}
    return pl.DataFrame({**columns, "yes": rng.random(rows) < chances})


def form_of(result):
    return {name: set(answers) for name, answers in result.to_dict()["form"].items()}


def test_adult_needs_few_buckets_and_the_loss_holds_on_new_rows():
    adult = tabtrust.adult().with_columns(pl.col("income") == ">50K")
    result = tabtrust.minimize(adult[:32561], label="income", sensitive=["sex"])
    coarse = tabtrust.apply(result, adult).table

    def area(table):
        features = table.drop("income").cast({pl.String: pl.Categorical}).to_pandas()
        model = LGBMClassifier(verbose=-1, n_jobs=1).fit(features[:32561], adult["income"][:32561])
        chances = model.predict_proba(features[32561:])[:, 1]
        return metrics.roc_auc_score(adult["income"][32561:], chances)

    seen = coarse[:32561].drop("income")
    assert result.chosen.buckets == sum(each.n_unique() for each in seen) <= 40
    assert result.chosen.unique == pytest.approx(seen.is_unique().mean())
    assert result.chosen.unique < 0.1
    assert area(adult) - area(coarse) < 0.01
    assert {"sex", "fnlwgt"} <= set(result.dropped)
    assert result.guesses[0].blind < result.guesses[0].after < result.guesses[0].before


def test_the_command_finds_the_planted_form_and_apply_writes_only_that(cli):
    planted().write_csv("t.csv")
    Path("h.json").write_text(json.dumps({"country": {"EU": ["Germany", "Italy", "Malta"]}}))
    code, out, _ = cli("minimize t.csv --label yes -o m --hierarchy h.json --report r.html")
    assert code == 0
    assert "Ask for a band of age: under 40; 40 or more." in out
    assert "Do not ask for postcode." in out
    Path("new.csv").write_text("age,country,postcode\n39,Malta,1\n140,Peru,2\n,Mars,3\n")
    assert cli("apply m new.csv -o out.csv").code == 0
    young, old, unknown = pl.read_csv("out.csv").rows()
    assert (young, old[0], unknown) == (("under 40", "EU"), "40 or more", (None, None))
    assert "Peru" in old[1]
    *_, warning = tabtrust.apply("m", "new.csv").to_dict()["warnings"]
    assert "age and country" in warning


def test_a_dear_column_gives_way_to_a_cheap_one_that_says_nearly_the_same(rng):
    table = planted().with_columns(years=pl.col("age") - 18 + (rng.random(1200) < 0.3))
    for dear, cheap in (("age", "years"), ("years", "age")):
        result = tabtrust.minimize(table, label="yes", costs={dear: 10}, max_loss=0.03)
        assert set(form_of(result)) == {cheap, "country"}


def test_columns_that_matter_only_together_are_found(rng):
    first, second, noise = rng.integers(0, 2, (3, 600))
    table = pl.DataFrame({"a": first, "b": second, "c": noise, "yes": first != second})
    result = tabtrust.minimize(table, label="yes")
    assert result.passes
    assert form_of(result) == {"a": {"0", "1"}, "b": {"0", "1"}}


def test_codes_take_a_hierarchy_and_a_missing_number_gets_its_own_answer(rng):
    region, income = rng.integers(1, 5, 800), rng.choice([np.nan, 10, 20], 800)
    table = pl.DataFrame(
        {"region": region, "pay": income, "yes": np.isnan(income) & (region % 2 > 0)}
    )
    hierarchy = {"region": {"north": [1, 3], "south": [2, 4]}}
    form = form_of(tabtrust.minimize(table, label="yes", hierarchy=hierarchy))
    assert form == {"region": {"north", "south"}, "pay": {"not given", "any number"}}


def test_no_rare_value_reaches_the_model_or_the_report(folder):
    table = planted()
    table[0, "country"], table[0, "age"] = "Nauru", 117
    result = tabtrust.minimize(table, label="yes", max_loss=0.001)
    said = json.dumps([each.binning.to_json() for each in result.model.questions])
    assert "Nauru" not in said + result._repr_html_() and "117" not in said


def test_one_persons_rows_are_held_out_together(rng):
    table = pl.DataFrame({"x": rng.random(200), "yes": rng.random(200) < 0.5}).with_row_index("who")
    repeated = pl.concat([table] * 8)
    assert tabtrust.minimize(repeated, label="yes", person="who", max_loss=1).whole.value < 0.6
    assert tabtrust.minimize(repeated, label="yes", ignore="who", max_loss=1).whole.value > 0.9


@pytest.mark.parametrize(("who", "person"), [("who", "who"), ("patient_id", None)])
def test_a_text_that_one_person_has_in_many_rows_is_not_named(who, person):
    table = planted().with_row_index(who)
    table[[*range(30)], who], table[[*range(30)], "country"] = 0, "Nauru"
    result = tabtrust.minimize(table, label="yes", person=person)
    assert "country" in result.model.columns
    assert not any("Nauru" in each.binning.labels for each in result.model.questions)


def test_it_is_a_transformer_in_a_pipeline():
    table = planted().to_pandas()
    features, label = table.drop(columns="yes"), np.where(table["yes"], "good", "bad")
    pipeline = make_pipeline(tabtrust.Minimizer(), DecisionTreeClassifier()).fit(features, label)
    assert pipeline[0].get_feature_names_out().tolist() == ["age", "country"]
    assert (pipeline[0].transform(features)[:, 0] == (table["age"] >= 40)).all()
    assert pipeline.score(features, label) > 0.7


def test_each_metric_is_scikit_learns_and_its_error_is_a_bootstraps(rng):
    truth = rng.random(1500) < 0.3
    full, coarse = ((truth * each + rng.random(1500)).round(1) / 2.2 + 0.05 for each in (0.5, 0.3))
    for name, theirs in {
        "auc": metrics.roc_auc_score(truth, coarse),
        "accuracy": metrics.accuracy_score(truth, coarse > 0.5),
        "log_loss": metrics.log_loss(truth, coarse),
    }.items():
        found, whole = metric_value(name, truth, coarse), metric_value(name, truth, full)
        gaps = [
            metric_value(name, truth[rows], full[rows]).value
            - metric_value(name, truth[rows], coarse[rows]).value
            for rows in rng.integers(0, 1500, (300, 1500))
        ]
        assert found.value == pytest.approx(theirs)
        assert found.loss_from(whole)[0] == pytest.approx(abs(found.value - whole.value))
        assert found.loss_from(whole)[1] == pytest.approx(np.std(gaps), rel=0.15)


def test_a_loss_that_cannot_be_met_exits_with_1(cli, rng):
    code = rng.integers(0, 400, 9000)
    pl.DataFrame({"code": code, "yes": code // 2 % 2}).write_csv("t.csv")
    exit_code, out, _ = cli("minimize t.csv --label yes -o m --json")
    assert (exit_code, json.loads(out)["passes"]) == (1, False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--max-loss 5", "from 0 to 1"),
        ("--metric f1", "auc, accuracy, log_loss, r2 or d2"),
        ("--cost age=high", "--cost takes the form"),
        ("--cost age=0", "above 0"),
        ("--cost agee=2", "Did you mean 'age'"),
        ("--hierarchy list.json", "maps columns to groups"),
        ("--hierarchy twice.json", "under both 'A' and 'B'"),
        ("--hierarchy typo.json", "names none of its values"),
    ],
)
def test_bad_input_gets_its_cause(options, cause, refused):
    planted(200).write_csv("t.csv")
    Path("list.json").write_text('{"country": ["Peru"]}')
    Path("twice.json").write_text('{"country": {"A": ["Peru"], "B": ["Peru"]}}')
    Path("typo.json").write_text('{"country": {"A": ["Preu"]}}')
    label = "" if "--label" in options else "--label yes"
    assert cause in refused(f"minimize t.csv {label} -o m {options}")


def with_secrets(rng, strength):
    """`health` matters by `strength`, and `plan` is a copy of it. `union` matters very little."""
    x, (health, union) = rng.normal(size=9000), rng.integers(2, size=(2, 9000))
    odds = 2 * x + strength * health + 0.3 * union
    columns = {"x": x, "health": health, "plan": np.array(["p", "q"])[health], "union": union}
    return pl.DataFrame(columns).with_columns(yes=rng.logistic(size=9000) < odds - 1)


def test_sensitive_columns_and_their_copies_go_if_the_limit_can_be_met_without_them(rng):
    table, costs = with_secrets(rng, 0.7), {"x": 30}
    result = tabtrust.minimize(table, label="yes", sensitive=["health", "union"], costs=costs)
    assert (result.passes, result.model.columns) == (True, ["x"])


def test_only_the_sensitive_column_that_the_limit_needs_is_kept_and_that_is_said(rng):
    table = with_secrets(rng, 2).drop("plan")
    result = tabtrust.minimize(table, label="yes", sensitive=["health", "union"], costs={"x": 30})
    assert (result.passes, result.model.columns) == (True, ["x", "health"])
    assert result.to_dict()["sensitive_kept"] == ["health"]


def test_a_protected_column_is_not_let_in_by_calling_it_sensitive(rng):
    table = with_secrets(rng, 2).rename({"health": "disability"})
    assert tabtrust.minimize(table, label="yes", sensitive="disability").model.columns == ["x"]
    asked = tabtrust.minimize(table, label="yes", features=["x", "disability"])
    assert asked.model.columns == ["x", "disability"]


def test_a_rare_outcome_is_refused():
    with pytest.raises(tabtrust.InputError, match="20 people of each outcome"):
        tabtrust.minimize(planted(200), label="age", positive=30)
