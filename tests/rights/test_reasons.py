"""Reasons against the regulation's arithmetic, and against Shapley's definition."""

import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from borrowers import borrowers, log_odds, trained
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import tabtrust
from tabtrust.rights.reasons import shapley

COLUMNS = ["age", "debt", "home", "shoe"]


@pytest.fixture(scope="module")
def model():
    return trained(borrowers(3000))


@pytest.mark.parametrize("method", ["all", "cutoff"])
@pytest.mark.parametrize("favourable", ["high", "low"])
def test_a_scorecards_reasons_are_the_regulations_arithmetic(model, method, favourable):
    table, sign = borrowers(400, seed=1), 1 if favourable == "high" else -1
    # A column's points, up to a constant, from scoring one person with everyone's values of it.
    one = table.gather([0] * 400)
    points = {
        each: sign * log_odds(model.predict(one.with_columns(table[each]))) for each in COLUMNS
    }
    scores = model.predict(table)
    approved, pool = (scores >= 0.4) == (sign > 0), np.ones(400, dtype=bool)
    if method == "cutoff":
        nearest = np.sort(abs(scores[approved] - 0.4))[: -(-approved.sum() // 10)]
        pool = approved & (abs(scores - 0.4) <= nearest[-1])
    settings = {"favourable": favourable, "method": method, "applicants": table}
    found = tabtrust.explain(model, table, cutoff=0.4, **settings).table
    for at, row in enumerate(found.iter_rows(named=True)):
        short = {name: own[pool].mean() - own[at] for name, own in points.items()}
        due = sorted((name for name in short if short[name] > 0), key=short.get, reverse=True)
        given = [row[f"reason_{each}"] for each in range(1, 5)]
        assert given == [*due * (not approved[at]), *[None] * 4][:4]


def tangled(matrix):
    a, b, c, d, e = np.asarray(matrix, dtype=float).T
    return 1 / (1 + np.exp(-(a * b + np.maximum(c, d) - a * c * d / 2 - 0.5 + 0 * e)))


def by_definition(person, reference):
    """The mean gain of each column, over every order of the columns and every reference row."""
    gains = np.zeros(5)
    for order in itertools.permutations(range(5)):
        rows = reference.copy()
        for column in order:
            before = tangled(rows).mean()
            rows[:, column] = person[column]
            gains[column] += tangled(rows).mean() - before
    return gains / 120


@pytest.fixture(scope="module")
def small():
    matrix = np.random.default_rng(0).integers(-1, 3, (400, 5)).astype(float)
    people = matrix[tangled(matrix) < 0.5][:8]
    return people, matrix, np.array([by_definition(each, matrix) for each in people]).T


@pytest.mark.parametrize(
    "kind",
    [
        lambda matrix: matrix,
        lambda matrix: pl.DataFrame(matrix, orient="row"),
        lambda matrix: pl.DataFrame(matrix, orient="row").to_pandas(),
        lambda matrix: pl.DataFrame(matrix, orient="row").to_arrow(),
    ],
)
def test_a_small_case_gets_exact_shapley_values(small, kind):
    people, matrix, truth = small
    found = tabtrust.explain(
        tangled, kind(people), cutoff=0.5, favourable="high", applicants=kind(matrix), draws=600
    )
    assert found.basis.exact
    assert -found.shortfalls == pytest.approx(truth)


def test_estimates_approach_the_exact_values_and_never_vary(small, monkeypatch):
    monkeypatch.setattr(shapley, "_MAX_EXACT_PREDICTIONS", 0)
    people, matrix, truth = small

    def estimated(rows, draws):
        settings = {"cutoff": 0.5, "favourable": "high", "applicants": matrix, "draws": draws}
        found = tabtrust.explain(tangled, rows, **settings)
        assert not found.basis.exact
        return -found.shortfalls

    for draws, error in ((64, 0.1), (500, 0.04)):
        assert np.linalg.norm(estimated(people, draws) - truth) < error * np.linalg.norm(truth)
    assert (estimated(people, 64) == estimated(people, 64)).all()
    assert estimated(people[3:4], 64)[:, 0] == pytest.approx(estimated(people, 64)[:, 3])
    assert not estimated(people, 64)[4].any()


def test_a_pipeline_is_explained_by_original_column_and_keeps_its_index():
    table = borrowers(500).to_pandas().set_index(np.arange(500) * 2)
    coder = make_column_transformer((OneHotEncoder(), ["home"]), (StandardScaler(), ["debt"]))
    pipeline = make_pipeline(coder, LogisticRegression()).fit(table[COLUMNS], table["bad"])
    found = tabtrust.explain(
        pipeline, table[COLUMNS], cutoff=0.6, favourable="low", applicants=table, draws=8
    ).table
    assert found.index.equals(table.index)
    assert set(found.filter(like="reason").stack().dropna()) == {"home", "debt"}
    assert (found["reason_1"].notna() == (pipeline.predict_proba(table)[:, 1] >= 0.6)).all()


def test_a_near_tie_with_the_first_reason_left_out_is_flagged():
    people = np.array([[-1, -0.97], [-1, -0.5]])
    settings = {"cutoff": 0, "favourable": "high", "applicants": np.zeros((2, 2)), "reasons": 1}
    found = tabtrust.explain(lambda rows: rows.sum(axis=1), people, **settings)
    assert found.table["near_tie"].to_list() == [True, False]


def reasons_in(found):
    return found.table.filter("adverse").select("^reason_.*$").rows()


@pytest.mark.parametrize("own", [{}, {"debt not given": "No debts stated"}])
def test_a_blank_does_not_get_the_sentence_for_a_value(own):
    table = borrowers(2000).with_columns(debt=pl.when(pl.col("debt") < 8000).then("debt"))
    wording = {"debt": "Owes too much", "age": "A", "home": "H", "shoe": "S", **own}
    found = tabtrust.explain(trained(table), table, cutoff=0.5, favourable="low", wording=wording)
    blank = found.table.filter("adverse")["debt"].is_null()
    said = {(gap, each) for gap, row in zip(blank, reasons_in(found), strict=True) for each in row}
    assert {(False, "Owes too much"), (True, own.get("debt not given", "debt not given"))} <= said
    assert (True, "Owes too much") not in said
    assert ("'debt not given'" in found.to_dict()["warnings"][-1]) == (not own)


def test_a_shared_sentence_is_given_once_and_the_next_reason_moves_up():
    table = pl.DataFrame({"a": [-3, -1], "b": [-2, -3], "c": [-1, -2]})
    settings = {"cutoff": 0, "favourable": "high", "applicants": table * 0, "reasons": 3}
    found = tabtrust.explain(
        pl.DataFrame.sum_horizontal, table, wording={"a": "Debt", "b": "Debt"}, **settings
    )
    assert reasons_in(found) == [("Debt", "c", None)] * 2
    with pytest.raises(tabtrust.InputError, match="sentences"):
        tabtrust.explain(pl.DataFrame.sum_horizontal, table, wording={"a": ""}, **settings)


def test_another_models_prediction_is_not_passed_off_as_this_ones(model):
    table, settings = borrowers(50), {"cutoff": 0.5, "favourable": "low"}
    scored = table.with_columns(prediction=model.predict(table))
    assert tabtrust.explain(model, scored, **settings).table["prediction"].equals(scored[:, -1])
    with pytest.raises(tabtrust.InputError, match="other scores"):
        tabtrust.explain(model, scored.with_columns(prediction=0.1), **settings)


def test_the_score_is_named_and_a_strange_reference_is_doubted(model):
    table = borrowers(50)
    settings = {
        "applicants": table.with_columns(home=pl.lit("?!")),
        "prohibited": ["id"],
        "allow_drift": True,
    }
    facts = tabtrust.explain(model, table, cutoff=0.5, favourable="low", **settings).to_dict()
    assert "chance that bad" in facts["basis"]["score"]
    assert facts["warnings"][0].startswith("Among the applicants: In 'home', 50 of 50")


def test_a_classifier_gets_its_own_columns_and_its_class_is_named():
    table = borrowers(200).to_pandas()
    own = table[["shoe", "age"]]
    fitted = LogisticRegression().fit(own, np.where(table["bad"], "default", "repaid"))
    found = tabtrust.explain(
        fitted, table, cutoff=0.5, favourable="high", applicants=own, positive="repaid"
    )
    assert found.columns == ("shoe", "age") and "id" in found.table
    assert "the class repaid" in str(found.basis)


def test_a_named_index_is_no_reason():
    table = borrowers(50).to_pandas().set_index("id")[["shoe", "age"]]
    found = tabtrust.explain(
        lambda rows: rows["age"], table, cutoff=40, favourable="high", applicants=table
    )
    assert set(found.table["reason_1"].dropna()) == {"age"}


@pytest.fixture
def files(folder, model):
    model.card.save("card")
    borrowers(200, seed=2).write_csv("new.csv")
    borrowers(1, seed=2).write_csv("one.csv")
    Path("words.json").write_text(json.dumps({"debt": "Owes too much", "home": "=Rents"}))


def test_the_command_words_reasons_and_names_a_prohibited_basis(cli, files):
    line = "explain card new.csv -o out.csv --cutoff 0.5 --favourable low --wording words.json"
    code, out, _ = cli(f"{line} --report r.html --json")
    prohibited, unworded = json.loads(out)["warnings"]
    given = set(pl.read_csv("out.csv")["reason_1"].drop_nulls())
    assert (code, given) == (0, {"Owes too much", "'=Rents", "age"})
    assert "prohibited basis: age" in prohibited and "no words for" in unworded


def test_one_applicant_gets_the_same_reasons_beside_the_same_applicants(cli, files):
    pl.read_csv("new.csv").head(1).write_csv("one.csv")
    cli("explain card new.csv -o all.csv --cutoff 0 --favourable low --applicants new.csv")
    cli("explain card one.csv -o own.csv --cutoff 0 --favourable low --applicants new.csv")
    assert pl.read_csv("own.csv").row(0) == pl.read_csv("all.csv").row(0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("new.csv --cutoff 0.5 --favourable low --applicants one.csv", "--applicants"),
        ("new.csv --cutoff 50 --favourable low", "from 0 to 1"),
        ("new.csv --cutoff 0.5 --favourable good", "high"),
        ("new.csv --cutoff 0.5 --favourable low --method mean", "all or cutoff"),
        ("new.csv --cutoff 0.5 --favourable low --wording one.csv", "not valid JSON"),
        ("new.csv --cutoff 0.5 --favourable low --prohibited agee", "Did you mean 'age'"),
    ],
)
def test_bad_input_gets_its_cause(options, cause, refused, files):
    assert cause in refused(f"explain card -o out.csv {options}")


def test_a_table_with_decimal_commas_gets_its_score_with_one(cli, files):
    table = borrowers(200).with_columns(pl.col("debt") + 0.25)
    table.write_csv("de.csv", separator=";", decimal_comma=True)
    assert cli("apply card de.csv -o scored.csv").code == 0
    for name in ("de.csv", "scored.csv"):
        assert cli(f"explain card {name} -o out.csv --cutoff 0.5 --favourable low").code == 0
        assert "." not in Path("out.csv").read_text()


def all_reasons(found):
    return found.table.select("^reason_.*$").rows()


@pytest.mark.parametrize("method", ["all", "cutoff"])
def test_a_persons_reasons_do_not_depend_on_who_shares_the_file(model, method, folder):
    table, settings = borrowers(600, seed=3), {"cutoff": 0.6, "favourable": "low", "method": method}
    model.card.save("export")
    whole = tabtrust.explain(model, table, **settings)
    due = reasons_in(whole)
    assert len(due) > 100 and all(first for first, *_ in due)
    for own in (model, "export"):
        refused = table.filter(whole.adverse)
        assert all_reasons(tabtrust.explain(own, refused, **settings)) == due
        assert all_reasons(tabtrust.explain(own, refused[:1], **settings)) == due[:1]


@pytest.mark.parametrize("method", ["all", "cutoff"])
@pytest.mark.parametrize("favourable", ["high", "low"])
def test_the_stored_reference_stands_for_the_training_rows(model, method, favourable):
    table = borrowers(300, seed=3)
    settings = {"cutoff": 0.5, "favourable": favourable, "method": method}
    stored = tabtrust.explain(model, table, **settings)
    given = tabtrust.explain(model, table, applicants=borrowers(3000), **settings)
    assert abs(stored.shortfalls - given.shortfalls).max() < (0.001 if method == "all" else 0.1)
    assert stored.basis.mean == pytest.approx(given.basis.mean, abs=0.02)


def test_any_other_model_asks_for_its_reference(small):
    with pytest.raises(tabtrust.InputError, match="`applicants`"):
        tabtrust.explain(tangled, small[0], cutoff=0.5, favourable="high")


def test_shapley_values_do_not_depend_on_how_many_are_explained(small):
    people, matrix, _ = small
    settings = {"cutoff": 0.5, "favourable": "high", "applicants": matrix}
    alone = tabtrust.explain(tangled, people[:1], **settings).shortfalls
    among = tabtrust.explain(tangled, people.repeat(60, axis=0), **settings).shortfalls
    assert among[:, :1] == pytest.approx(alone)


def test_the_spelling_of_a_classifiers_classes_never_changes_who_is_refused():
    table = borrowers(200).to_pandas()
    own, found = table[["debt", "age"]], []
    settings = {"cutoff": 0.4, "favourable": "low", "applicants": own}
    for other in ("current", "repaid"):
        fitted = LogisticRegression().fit(own, np.where(table["bad"], "default", other))
        found.append(tabtrust.explain(fitted, own, positive="default", **settings).table)
    with pytest.raises(tabtrust.InputError, match="positive="):
        tabtrust.explain(fitted, own, **settings)
    assert found[0].drop(columns="prediction").equals(found[1].drop(columns="prediction"))
    assert table["bad"][found[0]["adverse"]].mean() > table["bad"].mean()


@pytest.mark.parametrize("job", ["apply", "explain"])
@pytest.mark.parametrize("given", ["file", "pandas"])
def test_a_result_can_be_pickled_and_outlives_its_file(job, given, files):
    data = "new.csv" if given == "file" else pl.read_csv("new.csv").to_pandas()
    settings = {"cutoff": 0.5, "favourable": "low"} if job == "explain" else {}
    result = getattr(tabtrust, job)("card", data, **settings)
    packed, table, facts = pickle.dumps(result), result.table, result.to_dict()
    result.write("before.csv")
    Path("new.csv").unlink()
    again = pickle.loads(packed)
    again.write("after.csv")
    assert again.table.equals(table) and again.to_dict() == facts
    assert Path("after.csv").read_bytes() == Path("before.csv").read_bytes()


def test_under_a_strict_cutoff_everyone_who_is_refused_gets_a_reason(model):
    found = tabtrust.explain(model, borrowers(600, seed=3), cutoff=0.1, favourable="low")
    assert all(first for first, *_ in reasons_in(found))
    assert found.basis.above_the_mean > 10


def test_an_export_of_the_first_release_asks_for_applicants_and_its_model_file_does_not(
    cli, refused
):
    stored = Path(__file__).parent.parent / "released/0.1.0"
    line, table = "explain -o out.csv --cutoff 0.3 --favourable low", stored / "applicants.csv"
    assert "--applicants" in refused(line, stored / "export.model", table)
    out = cli(f"{line} --json", stored / "scorecard.model", table).out
    assert json.loads(out)["basis"]["reference"] == 1500
