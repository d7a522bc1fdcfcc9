import polars as pl
import pytest

import tabtrust
from tabtrust.dossiers.figures import FIGURES
from tabtrust.dossiers.measures import OVERALL

pytestmark = pytest.mark.usefixtures("loans")

SCORED = """
[data]
file = "scored.csv"
groups = ["sex"]
label = "repaid"
score = "score"
cutoff = 0.5
id = "id"
features = ["debt"]
"""


@pytest.fixture
def scorecard(loans):
    tabtrust.train(loans, label="repaid", id="id", features=["approved"]).write("card.model")
    tabtrust.apply("card.model", loans, column="score").write("scored.csv")


def test_a_figure_on_the_threshold_meets_it_and_a_hair_beyond_exits_1(run):
    exact_and_stricter = {
        "min_impact_ratio": (0.8, 0.8001),
        "max_error_rate": (0.4, 0.3999),
        "max_false_positive_gap": (0.1, 0.0999),
        "max_false_negative_gap": (0.1, 0.0999),
        "min_group_size": (500, 501),
        "min_representation": (0.8, 0.8001),
    }
    start = "population = { sex = { F = 0.625, M = 0.375 } }\n[thresholds]\n"
    for side, status in enumerate(["met", "missed"]):
        limits = "\n".join(f"{key} = {both[side]}" for key, both in exact_and_stricter.items())
        code, found = run(start + limits)
        assert (code, found["passes"]) == (side, not side)
        assert {each["key"]: (each["status"], each["value"]) for each in found["thresholds"]} == {
            key: (status, pytest.approx(exact)) for key, (exact, _) in exact_and_stricter.items()
        }


def test_a_threshold_that_cannot_be_measured_exits_1_and_says_why(run, page):
    keys = (
        *("min_auc", "min_group_auc", "max_bias", "max_wrong_subgroups", "min_representation"),
        *("max_epsilon", "max_release_risk", "max_misleading_findings", "max_unforgotten"),
    )
    code, found = run("[thresholds]\n" + "".join(f"{key} = 1\n" for key in keys))
    assert code == 1
    assert {each["key"]: (each["status"], each["value"]) for each in found["thresholds"]} == (
        dict.fromkeys(keys, ("not measured", None))
    )
    assert all(each["notes"][0] in page().text for each in found["thresholds"])


def test_every_threshold_has_a_figure():
    assert FIGURES.keys() == OVERALL.keys()


@pytest.mark.parametrize("key", ["min_impact_ratio", "max_false_positive_gap"])
def test_a_column_that_cannot_be_compared_leaves_the_threshold_open(key, run, loans):
    loans.with_columns(race=pl.lit("White")).write_csv("loans.csv")
    data = "[data]\nfile='loans.csv'\ngroups=['sex','race']\nlabel='repaid'\ndecision='approved'\n"
    code, found = run(f"[thresholds]\n{key} = 0.5", data)
    assert (code, found["thresholds"][0]["status"]) == (1, "not measured")
    assert "race" in found["thresholds"][0]["notes"][0]


def test_low_is_good_turns_the_ratio_round(run):
    _, found = run(
        "favourable = { decision = 'no', label = 'yes' }\n[thresholds]\nmin_impact_ratio = 0.8"
    )
    (check,) = found["thresholds"]
    assert (check["value"], check["where"]) == (pytest.approx(5 / 6), "sex: M")


def test_one_list_of_positives_serves_the_label_and_the_decision(run, loans):
    _, plain = run()
    loans.with_columns(
        pl.col("repaid").replace_strict({0: "Lost", 1: "Paid"}),
        pl.col("approved").replace_strict({0: "Refused", 1: "Granted"}),
    ).write_csv("loans.csv")
    assert run("positive = ['Paid', 'Granted']")[1]["figures"] == plain["figures"]


def test_counts_give_what_their_rows_do(run, loans):
    _, plain = run()
    loans.group_by("sex", "repaid", "approved").len().write_csv("loans.csv")
    assert run("count = 'len'")[1]["figures"] == plain["figures"]


def test_a_small_group_is_never_named_nor_given_away_by_a_status(run, dossier, loans, folder):
    rare = loans.head(3).with_columns(sex=pl.lit("Zork"), debt=None)
    pl.concat([loans, rare]).write_csv("loans.csv")
    limits = "[thresholds]\nmin_impact_ratio = 0.8\nmax_missing_share = 0\nmin_group_size = 20\n"
    code, found = run(limits)
    assert code == 1
    assert [(each["status"], each["value"]) for each in found["thresholds"]] == [
        ("not measured", pytest.approx(0.8, abs=0.01)),
        ("missed", None),
        ("missed", None),
    ]
    assert "min_cell" in found["thresholds"][0]["notes"][0]
    assert not found["figures"].keys() & {"max_missing_share", "min_group_size"}
    written = str(found) + "".join(each.read_text("utf-8") for each in folder.glob("out/*.*"))
    assert "Zork" not in written
    assert "70001" not in written

    eased = dossier(limits.replace("0.8", "0.75"))
    assert (eased.checks[0].status, eased.figures["min_impact_ratio"].left_out) == ("met", 1)
    assert eased.checks[0].notes


@pytest.mark.usefixtures("scorecard")
def test_the_figures_of_a_score_are_those_of_the_audit(run):
    _, found = run("[explain]\nmodel = 'card.model'\n[calibrate]", SCORED)
    audit = tabtrust.audit("scored.csv", label="repaid", score="score", groups="sex", search=False)
    groups = [row.metrics for row in audit.tables[0].rows]
    expected = {
        "min_auc": audit.overall.metrics["auc"].value,
        "min_group_auc": min(each["auc"].value for each in groups),
        "max_bias": max(abs(each["bias"].value) for each in groups),
        "max_wrong_subgroups": 0,
    }
    assert {key: found["figures"][key] for key in expected} == pytest.approx(expected, abs=1e-6)
    assert {"repair.html", "reasons.html"} <= {*found["pages"]}


@pytest.mark.usefixtures("scorecard")
def test_no_error_threshold_passes_on_an_assumed_cutoff(run):
    limits = "[thresholds]\nmax_error_rate = 1\nmax_false_negative_gap = 1"
    code, found = run(limits, SCORED.replace("cutoff = 0.5", ""))
    assert (code, {each["status"] for each in found["thresholds"]}) == (1, {"not measured"})


@pytest.mark.usefixtures("scorecard")
def test_reasons_from_another_model_are_refused(loans, project, refused):
    tabtrust.train(loans, label="repaid", id="id", features=["debt"]).write("other.model")
    path = project("[explain]\nmodel = 'other.model'", SCORED)
    assert "does not give the scores" in refused(f"dossier {path}")


@pytest.mark.usefixtures("scorecard")
def test_erasure_is_checked_and_not_carried_out(run, folder):
    (folder / "gone.csv").write_text("id\n70001\n70002\n")
    text = "[erasure]\nmodel = 'card.model'\nids = 'gone.csv'\n[thresholds]\nmax_unforgotten = 0"
    before = (folder / "card.model").read_bytes()
    code, found = run(text, SCORED)
    assert (code, found["thresholds"][0]["value"]) == (1, 2)
    assert found["inputs"]["erasure.ids"]["sha256"] is None
    assert (folder / "card.model").read_bytes() == before
    tabtrust.forget("card.model", "gone.csv")
    tabtrust.apply("card.model", "loans.csv", column="score").write("scored.csv")
    assert run(text, SCORED)[0] == 0


def test_a_leak_or_a_model_without_privacy_misses_any_threshold(dossier, loans):
    parts = tabtrust.split(loans, share=0.5, seed=0)
    parts.write("train.csv", "holdout.csv")
    tabtrust.chow_liu(parts.train.drop("id")).model.save("m.model")
    result = dossier(
        "[evaluate]\nreal = 'train.csv'\nsynthetic = 'train.csv'\nholdout = 'holdout.csv'\n"
        "model = 'm.model'\n[thresholds]\nmax_epsilon = 99\nmax_release_risk = 1"
    )
    assert (result.jobs.receipt.model.receipt, result.jobs.release.risk.verdict) == (None, "leak")
    assert [(each.status, bool(each.notes)) for each in result.checks] == [("missed", True)] * 2


@pytest.mark.parametrize("limit", ["max_misleading_findings = 0", ""])
def test_a_release_that_would_mislead_is_on_the_front_page(limit, run, loans):
    loans.write_csv("real.csv")
    loans.with_columns(sex=pl.col("sex").first()).write_csv("flat.csv")
    project = f"[evaluate]\nreal = 'real.csv'\nsynthetic = 'flat.csv'\n[thresholds]\n{limit}"
    code, found = run(project)
    assert any(each.startswith("The release would mislead.") for each in found["warnings"])
    assert (code, found["figures"]["max_misleading_findings"] > 0) == (1 if limit else 0, True)


def test_a_column_that_few_have_filled_in_does_not_say_how_few(run, loans):
    loans.with_columns(note=pl.when(pl.col("id") < 70_003).then(1)).write_csv("loans.csv")
    code, found = run("[thresholds]\nmax_missing_share = 0.5")
    assert (code, found["thresholds"][0]["value"]) == (1, None)
    assert "max_missing_share" not in found["figures"]


def test_a_worst_figure_says_that_hidden_people_move_it(run, loans, page):
    pl.concat([loans, loans.head(3).with_columns(sex=pl.lit("Zork"))]).write_csv("loans.csv")
    run()
    assert "~0.80" in page().text
