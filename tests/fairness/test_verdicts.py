"""A verdict does not turn on how the table happens to be written."""

import json
from itertools import product

import numpy as np
import polars as pl
import pytest

import tabtrust

# Each role's name when its high end is good, when it is bad, and when it says nothing.
NAMES = {
    "decision": ("approved", "denied", "d"),
    "score": ("fico", "pd", "s"),
    "label": ("repaid", "bad", "y"),
}
THRESHOLDS = """[thresholds]
min_impact_ratio = 0.8
min_auc = 0.6
max_error_rate = 0.4
max_bias = 0.05
"""


@pytest.fixture(scope="module")
def lender():
    """High is good in every column. Black applicants are approved at about 0.63 of the rate."""
    rng, rows = np.random.default_rng(0), 4000
    race = rng.choice(["White", "Black", "Unknown"], rows, p=[0.65, 0.25, 0.1])
    debt = rng.normal(0, 1, rows) + 0.7 * (race == "Black") - 0.6 * (race == "Unknown")
    score = (1 / (1 + np.exp(debt - 2))).round(4)
    columns = {"decision": score > 0.8, "score": score, "label": rng.random(rows) < score}
    return pl.DataFrame({"race": race} | {role: each * 1.0 for role, each in columns.items()})


def written(lender, flips, naming):
    """The table with some meanings flipped, and each role's column."""
    names = {
        role: NAMES[role][{"honest": flip, "blank": 2, "stale": 0}[naming]]
        for role, flip in zip(NAMES, flips, strict=True)
    }
    columns = {
        names[role]: (1 - lender[role]).round(4) if flip else lender[role]
        for role, flip in zip(NAMES, flips, strict=True)
    }
    return pl.DataFrame({"race": lender["race"], **columns}), names


def settings(flips, naming):
    """Every way to say truly which end is good. Names that lie need one of them."""
    ends = {role: "low" if flip else "high" for role, flip in zip(NAMES, flips, strict=True)}
    yield from ({role: end} for role, end in ends.items())
    yield from {ends["decision"], ends["score"]}
    if naming == "honest":
        yield None


def every_flip():
    for flips, naming in product(product((0, 1), repeat=3), ("honest", "blank", "stale")):
        yield from ((flips, naming, each) for each in settings(flips, naming))


def test_flipping_any_meaning_gives_a_dossier_the_same_verdict_or_a_message(lender, cli, folder):
    verdicts, answered = set(), 0
    for at, (flips, naming, favourable) in enumerate(every_flip()):
        table, names = written(lender, flips, naming)
        table.write_csv("loans.csv")
        keys = "".join(f"{role} = '{name}'\n" for role, name in names.items())
        if isinstance(favourable, dict):
            keys += "favourable = {{ {} = '{}' }}\n".format(*favourable.popitem())
        elif favourable:
            keys += f"favourable = '{favourable}'\n"
        project = (
            f"[data]\nfile = 'loans.csv'\ngroups = ['race']\n{keys}[audit]\nno_search = true\n"
        )
        (folder / "p.toml").write_text(project + THRESHOLDS)
        code, out, err = cli(f"dossier p.toml -o {at} --json")
        if code == 2:
            assert "favourable = {" in err
            assert isinstance(favourable, str) or naming == "stale"
            continue
        checks = json.loads(out)["thresholds"]
        verdicts.add((code, *((each["status"], round(each["value"], 3)) for each in checks)))
        answered += 1
    ((code, ratio, *others),) = verdicts
    approved = dict(lender.group_by("race").agg(pl.col("decision").mean()).rows())
    assert (code, ratio) == (1, ("missed", round(approved["Black"] / approved["White"], 3)))
    assert {status for status, _ in others} == {"met"}
    assert answered >= 60


def test_flipping_any_meaning_gives_impact_and_audit_the_same_figures_or_a_message(lender):
    ratios, errors = set(), set()
    for flips, naming, favourable in every_flip():
        table, names = written(lender, flips, naming)
        try:
            audit = tabtrust.audit(
                table, groups="race", favourable=favourable, search=False, **names
            )
            del names["label"]
            if favourable != {"label": "low" if flips[2] else "high"}:
                impact = tabtrust.impact(table, groups="race", favourable=favourable, **names)
                ratios.add(round(min(row.ratio for row in impact.tables[0].rows), 9))
        except tabtrust.InputError as error:
            assert "is good for the person: `favourable=" in str(error)
            continue
        ratios.add(round(audit.tables[0].gaps["impact_ratio"].value, 9))
        metrics = audit.overall.metrics
        errors.add(tuple(round(metrics[name].value, 9) for name in ("error_rate", "auc", "brier")))
    assert len(ratios) == len(errors) == 1
    assert errors.pop()[0] == pytest.approx((lender["decision"] != lender["label"]).mean())


@pytest.mark.parametrize(
    "line",
    [
        "impact loans.csv --groups race --decision denied",
        "impact loans.csv --groups race --score pd --cutoff 0.2",
        "impact loans.csv --groups race --decision result --positive Rejected",
    ],
)
def test_a_refusal_or_a_risk_is_not_taken_for_a_good_thing(line, lender, cli):
    table, _ = written(lender, (1, 1, 1), "honest")
    result = pl.when(denied=1).then(pl.lit("Rejected")).otherwise(pl.lit("Funded"))
    table.with_columns(result=result).write_csv("loans.csv")
    rows = json.loads(cli(line, "--json").out)["tables"][0]["rows"]
    assert [row["group"] for row in rows if row["below_threshold"]] == [["Black"]]


def test_a_repair_reports_the_ratios_of_approval_for_a_risk_score(lender):
    table, _ = written(lender, (1, 1, 1), "honest")
    table = table.drop("denied").with_columns(pd=pl.col("pd") / 2)
    result = tabtrust.calibrate(table, label="bad", score="pd", groups="race", cutoff=0.2)
    assert "pd" not in result.trial.impacts[1].choices.rule
    assert result.trial.impacts[1].tables[0].reference.group == ("White",)


@pytest.mark.parametrize(
    "word",
    ["Unknown", "Declined", "Race Not Available", "Prefer not to say", "?", "unknown/invalid"],
)
def test_an_unknown_group_is_missing_and_never_the_reference(word, lender):
    table = lender.with_columns(pl.col("race").replace("Unknown", word))
    rows = tabtrust.impact(table, groups="race", decision="decision").tables[0].rows
    assert {row.group[0]: row.reference for row in rows} == {
        "White": True,
        "Black": False,
        "(missing)": False,
    }
    twin = tabtrust.evaluate(table, table, groups=["race"], target="decision").audit.tables[0]
    assert [row.group for row in twin.rows if row.real.reference] == [("White",)]


def test_none_and_did_not_graduate_are_groups():
    values = ["None", "Did not graduate", "Other", "Not Hispanic"]
    result = tabtrust.impact(groups=values * 50, decision=[0, 1, 1] * 66 + [0, 1])
    assert {row.group[0] for row in result.tables[0].rows} == {*values}


@pytest.mark.parametrize("size", [1, 10, 11])
def test_a_lucky_small_group_is_never_the_reference(size):
    counts = pl.DataFrame({"g": [*"abc"], "n": [size, 500, 400], "k": [size, 250, 190]})
    result = tabtrust.impact(counts, groups="g", count="n", selected="k")
    assert result.tables[0].reference.group == ("b",)
    assert result.passes


def test_a_table_in_which_only_hidden_groups_could_be_compared_does_not_pass():
    counts = pl.DataFrame({"g": [*"ab"], "n": [10, 500], "k": [10, 50]})
    assert not tabtrust.impact(counts, groups="g", count="n", selected="k").passes


@pytest.mark.parametrize("nyc", ["", "--nyc"])
def test_each_stratum_is_judged_against_its_own_reference(nyc, cli, folder):
    cells = [
        ("F", "Engineer", 300),
        ("M", "Engineer", 500),
        ("F", "Sales", 510),
        ("M", "Sales", 310),
    ]
    table = pl.DataFrame(cells, ["sex", "job", "k"], orient="row").with_columns(n=1000)
    table.write_csv("funnel.csv")
    line = (
        f"impact funnel.csv --groups sex --count n --selected k --strata job --threshold 0.8 {nyc}"
    )
    code, out, _ = cli(line, "--json")
    ratios = {
        (each["name"], row["group"][0][0]): row["ratio"]
        for each in json.loads(out)["tables"][0]["strata"]
        for row in each["rows"]
    }
    assert code == 1
    assert ratios == pytest.approx(
        {("Engineer", "F"): 0.6, ("Engineer", "M"): 1, ("Sales", "F"): 1, ("Sales", "M"): 31 / 51}
    )


def test_a_dossier_judges_each_stratum(folder):
    cells = product("FM", ["Engineer", "Sales"], range(100))
    rows = [
        (sex, job, int(at < (50 if (sex == "F") == (job == "Sales") else 30)))
        for sex, job, at in cells
    ]
    pl.DataFrame(rows, ["sex", "job", "passed"], orient="row").write_csv("funnel.csv")
    (folder / "p.toml").write_text(
        "[data]\nfile = 'funnel.csv'\ngroups = ['sex']\ndecision = 'passed'\n"
        "[impact]\nstrata = 'job'\n[thresholds]\nmin_impact_ratio = 0.8\n"
    )
    (check,) = tabtrust.dossier("p.toml").checks
    assert (check.status, check.value) == ("missed", pytest.approx(0.6))


@pytest.mark.parametrize(
    ("values", "positive"),
    [
        ([">50K", ">50K.", "<=50K"], ">50K"),
        (["Y", "Yes", "N"], "Y"),
        (["Job offer", "job_offer", "Rejected"], "Job offer"),
    ],
)
def test_a_yes_in_another_spelling_stops_every_job(values, positive):
    table = pl.DataFrame({"y": values * 100, "x": range(300), "g": [*"ab"] * 150}).with_row_index(
        "id"
    )
    for job in (
        lambda: tabtrust.impact(table, groups="g", decision="y", positive=positive),
        lambda: tabtrust.audit(table, label="y", score="x", positive=positive),
        lambda: tabtrust.train(table, label="y", id="id", positive=positive),
        lambda: tabtrust.minimize(table, label="y", positive=positive),
        lambda: tabtrust.calibrate(table, label="y", positive=positive),
        lambda: tabtrust.evaluate(table, table, groups=["g"], target="y", positive=positive),
    ):
        with pytest.raises(tabtrust.InputError, match="Give `positive` for each"):
            job()
    both = tabtrust.impact(table, groups="g", decision="y", positive=values[:2])
    assert sum(row.selected for row in both.tables[0].rows) == 200


@pytest.mark.parametrize(
    "pair", [("Male", "male"), ("M", "Male"), ("White", "White."), ("Sámi", "Sami"), ("A B", "A-B")]
)
def test_a_group_in_two_spellings_stops_the_run(pair):
    with pytest.raises(tabtrust.InputError, match="counted as two groups"):
        tabtrust.impact(groups=[*pair, "x"] * 40, decision=[0, 1] * 60)


def test_groups_that_differ_by_a_sign_are_distinct():
    values = ["A", "A+", "A-", "<30", ">30", "1-2", "12 a", "1 2 a"]
    result = tabtrust.impact(groups=values * 20, decision=[0, 1, 1, 0, 1] * 32)
    assert len(result.tables[0].rows) == len(values)


def test_the_summary_lists_what_counted_as_no():
    decisions = ["Originated", "Withdrawn", "Denied"] * 40
    result = tabtrust.impact(groups=[*"ab"] * 60, decision=decisions, positive="Originated")
    assert "Denied or Withdrawn" in str(result.report().summary[0])
    assert "--leave-out 'Withdrawn'" in result.report().warnings()[0]


@pytest.mark.parametrize("word", ["NA", "Unknown", "?"])
def test_an_unknown_label_is_missing_in_every_job(word, rng):
    table = pl.DataFrame({"y": ["bad", "good", word] * 100, "x": rng.random(300).round(2)})
    options = {"label": "y", "positive": "bad"}
    assert tabtrust.audit(table, score="x", **options).overall.count == 200
    assert tabtrust.calibrate(table, score="x", **options).to_dict()["rows"] == 200
    assert tabtrust.train(table.with_row_index("id"), id="id", **options).to_dict()["rows"] == 200


def test_a_weighted_shortfall_is_in_the_units_of_the_weights():
    cells = {
        "g": [*"aabb"],
        "n": [2000, 2000, 1000, 3000],
        "yes": [1, 0, 1, 0],
        "w": [3.0, 3.0, 0.1, 0.1],
    }
    result = tabtrust.impact(pl.DataFrame(cells), groups="g", decision="yes", count="n", weight="w")
    row = result.tables[0].rows[1]
    assert (row.shortfall, row.needed) == (pytest.approx((0.5 - 0.25) * 400), 60)


def rows_of(*cells, columns=("g",), name="hired"):
    """From (group, ..., people, selected)."""
    rows = [(*group, int(at < yes)) for *group, count, yes in cells for at in range(count)]
    return pl.DataFrame(rows, [*columns, name], orient="row")


def dossier_of(table, folder, keys="decision = 'hired'", limits="min_impact_ratio = 0.8"):
    table.write_csv("t.csv")
    project = f"[data]\nfile = 't.csv'\ngroups = ['g']\n{keys}\n[thresholds]\n{limits}\n"
    (folder / "p.toml").write_text(project)
    return tabtrust.dossier("p.toml")


def test_a_small_group_that_is_far_ahead_is_the_reference(folder):
    table = rows_of(("M", 28, 26), ("F", 700, 175))
    assert not tabtrust.impact(table, groups="g", decision="hired").passes
    (check,) = dossier_of(table, folder).checks
    assert (check.status, check.value) == ("missed", pytest.approx(0.25 * 28 / 26))


def test_hiding_a_group_in_the_best_one_turns_no_miss_into_a_pass(folder):
    table = rows_of(("W", 60, 48), ("A", 50, 35), ("B", 50, 29), ("Z", 10, 0))
    assert not dossier_of(table, folder).passes


def test_one_group_and_the_unknown_are_no_comparison(folder):
    table = rows_of(("M", 300, 150), ("Unknown", 100, 50))
    assert not tabtrust.impact(table, groups="g", decision="hired").passes
    assert not dossier_of(table, folder).passes


def test_no_threshold_passes_on_a_guessed_direction(folder, cli, refused):
    table = rows_of(("a", 1000, 620), ("b", 1000, 750), name="y")
    with pytest.raises(tabtrust.InputError, match=r"\[data\] favourable"):
        dossier_of(table, folder, "decision = 'y'")
    line = "impact t.csv --groups g --decision y --threshold 0.8"
    assert "--favourable" in refused(line)
    assert [cli(f"{line} --favourable {end}").code for end in ("high", "low")] == [0, 1]


@pytest.mark.parametrize(
    ("name", "good"),
    [
        *((name, 1) for name in ("Hired (Yes/No)", "approved_low_income", "non_exec_hired")),
        *((name, 1) for name in ("Approved (1=yes, 0=no)", "default_free", "low_risk")),
        *((name, 0) for name in ("not_approved", "unapproved", "turned_down", "HighPriced")),
    ],
)
def test_a_name_is_read_as_a_person_would(name, good):
    result = tabtrust.impact(
        rows_of(("a", 50, 20), ("b", 50, 30), name=name), groups="g", decision=name
    )
    assert result.choices.rule == f"{name} is {good}"


def test_a_tick_under_a_refusal_is_a_refusal():
    table = pl.DataFrame({"g": [*"ab"] * 50, "rejected": ["X", None, "X", "X"] * 25})
    result = tabtrust.impact(table, groups="g", decision="rejected", positive="X")
    assert [row.selected for row in result.tables[0].rows] == [0, 25]


def test_a_backwards_score_is_not_turned_round_against_the_names(lender, folder):
    table = lender.select(g="race", pd="score", bad=1 - pl.col("label"))
    keys = "score = 'pd'\nlabel = 'bad'\nfavourable = "
    with pytest.raises(tabtrust.InputError, match="contradicts the words of 'bad'"):
        dossier_of(table, folder, f"{keys}'low'", "min_auc = 0.6")
    both = keys + "{ score = 'low', label = 'no' }"
    assert dossier_of(table, folder, both, "min_auc = 0.6").checks[0].status == "missed"


def test_a_withdrawal_is_not_counted_as_selected_beside_a_refusal():
    decisions = ["Approved", "Withdrawn", "Denied"] * 40
    with pytest.raises(tabtrust.InputError, match="leave_out"):
        tabtrust.impact(groups=[*"ab"] * 60, decision=decisions, positive="Denied")


def test_none_is_a_decision_and_na_a_region():
    table = pl.DataFrame({"region": ["NA", "EU"] * 60, "bonus": ["Full", "Partial", "None"] * 40})
    result = tabtrust.impact(table, groups="region", decision="bonus", positive="Full")
    assert {row.group: row.count for row in result.tables[0].rows} == {("EU",): 60, ("NA",): 60}


def test_a_stratum_without_the_fixed_reference_is_still_judged():
    cells = [(each, "a", 600, 300) for each in "WAB"] + [("A", "b", 60, 50), ("B", "b", 60, 20)]
    table = rows_of(*cells, columns=("g", "job"))
    result = tabtrust.impact(table, groups="g", decision="hired", strata="job", reference="W")
    assert not result.passes


def test_a_repairs_lowest_ratio_is_not_that_of_the_reference_alone(rng):
    group = rng.choice(["W", "B"], 1200, p=[0.85, 0.15])
    risk = (rng.random(1200) / 2 + 0.2 * (group == "B")).round(2)
    table = pl.DataFrame({"g": group, "risk": risk, "bad": rng.random(1200) < risk / 2})
    result = tabtrust.calibrate(table, label="bad", score="risk", groups="g", cutoff=0.3)
    assert "(g: B; " in str(result.report().summary)


def test_a_dossier_hides_one_person_with_many_rows(folder):
    table = rows_of(("W", 400, 200), ("B", 300, 150), ("Zork", 15, 0)).with_row_index("id")
    table = table.with_columns(id=pl.col("id").clip(0, 700), stayed=pl.col("id") % 2)
    result = dossier_of(table, folder, "decision = 'hired'\nid = 'id'\nlabel = 'stayed'")
    assert "Zork" not in (result.folder / "all.html").read_text("utf-8")


def test_all_pages_of_a_dossier_count_hidden_people_with_the_same_group(folder):
    table = rows_of(("W", 400, 400), ("B", 150, 50), ("Z", 4, 1), ("Y", 13, 7)).with_row_index("at")
    stayed = pl.when((pl.col("g") != "Y") | (pl.col("hired") == 1)).then(pl.col("at") % 2)
    jobs = dossier_of(
        table.with_columns(stayed=stayed), folder, "decision = 'hired'\nlabel = 'stayed'"
    ).jobs
    tables = jobs.quality.tables[0], jobs.impact.published[0], jobs.audit.published.tables[0]
    assert {row.count for each in tables for row in each.rows if row.group == ("W",)} == {404}


def test_a_fixed_reference_means_the_same_in_every_job(rng):
    table = rows_of(("a", 2000, 1600), ("b", 2000, 1000), ("c", 2000, 800))
    table = table.with_columns(
        score=0.2 + 0.6 * pl.col("hired"),
        y=rng.random(6000) < 0.3 + 0.3 * table["hired"].to_numpy(),
    )
    shared = {"groups": ["g"], "reference": "b"}
    audit = tabtrust.audit(table, label="y", decision="hired", **shared)
    assert audit.tables[0].gaps["impact_ratio"].value == pytest.approx(0.8)
    compared = tabtrust.evaluate(table, table, target="hired", **shared).audit.tables[0]
    assert [row.real.ratio for row in compared.rows] == pytest.approx([1.6, 1, 0.8])
    trial = tabtrust.calibrate(table.drop("hired"), label="y", score="score", **shared).trial
    assert trial.impacts[0].tables[0].reference.group == ("b",)


def test_a_repair_holds_each_persons_rows_out_together(rng):
    """A column that is constant for a person would otherwise be learnt by heart."""
    table = pl.DataFrame({"who": range(300), "x": rng.random(300), "y": rng.random(300) < 0.5})
    panel = pl.concat([table] * 30).with_columns(score=0.5)
    options = {"label": "y", "score": "score"}
    by_row = tabtrust.calibrate(panel, ignore=["who"], **options).trial.changes[0]
    by_person = tabtrust.calibrate(panel, person="who", **options).trial.changes[0]
    assert by_row.loss.value < -0.1
    assert by_person.loss.value > -0.02


def published_strata(seed, heavy):
    """Rare hires beside a hidden race, so that rounding puts some into an empty cell."""
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "race": rng.choice([*"abcde"], 300, p=[0.5, 0.25, 0.15, 0.08, 0.02]),
            "job": rng.choice(["clerk", "driver"], 300),
            "hired": rng.random(300) < 0.08,
        }
    ).with_columns(w=pl.when(heavy).then(50).otherwise(1))
    result = tabtrust.impact(table, decision="hired", groups=["race"], weight="w", strata="job")
    return [[row.rate for row in each.rows] for each in result.published[0].strata]


@pytest.mark.parametrize("seed", [3, 91, 132])
def test_a_stratums_published_rates_do_not_depend_on_anothers_weights(seed):
    clerks = published_strata(seed, pl.col("job") == "driver")[0]
    assert clerks == pytest.approx(published_strata(seed, pl.col("job") == "none")[0])


@pytest.mark.parametrize("seed", [16, 132, 193, 234])
def test_an_oversampled_groups_published_rate_stays_near_its_own(seed):
    weighted, plain = (published_strata(seed, pl.col("race") == each) for each in "az")
    assert np.hstack(weighted) == pytest.approx(np.hstack(plain), abs=0.07)
