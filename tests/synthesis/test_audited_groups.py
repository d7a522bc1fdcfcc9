"""`synth --groups`: the rates in the rows and in the receipt."""

import datetime
import json
import zipfile
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

import tabtrust
from tabtrust.aggregates.proportions import fieller_interval
from tabtrust.fairness.questions import AuditedColumns, Side
from tabtrust.graphical.consistency import Measurement
from tabtrust.synthesis.groups.measuring import MAX_GROUP_BUDGET_SHARE, NoisyGroupCounts
from tabtrust.synthesis.groups.rates import NoisyAudit
from tabtrust.synthesis.groups.shrinkage import shrink_to_main_effects

pytestmark = pytest.mark.usefixtures("seeded_noise")

SHARP = {"epsilon": 1000, "method": "mst"}


@cache
def applicants(rows=6000):
    """Neither sex nor town tells who is hired: only the two together do."""
    rng = np.random.default_rng(0)
    sex, town = rng.choice(["F", "M"], rows), rng.choice(["Hull", "York"], rows)
    age, hired = (
        rng.integers(18, 70, rows),
        rng.random(rows) < 0.2 + 0.4 * ((sex == "F") == (town == "York")),
    )
    return pl.DataFrame(
        {
            "sex": sex,
            "town": town,
            "age": age,
            "hired": hired.astype(int),
            "stayed": np.where(rng.random(rows) < 0.3 + 0.4 * hired, "yes", "no"),
            "stage": np.where(hired, "offer", rng.choice(["screen", "interview"], rows)),
            "score": (age + rng.normal(0, 15, rows)).round(2),
        }
    )


def rates(result, columns, rule=None):
    tables = (each for each in result.tables if each.columns == tuple(columns))
    table = next(each for each in tables if rule is None or each.rule == rule)
    return {row.group: row.rate for row in table.rows}


def true_rates(table, groups, **options):
    options = {"decision": "hired"} | options
    return rates(tabtrust.impact(table, groups=groups, **options), groups)


@pytest.mark.parametrize("method", ["auto", "aim", "mst"])
def test_the_rows_keep_a_rate_that_no_pair_of_columns_shows(method):
    real, groups = applicants().select("sex", "town", "hired", "stayed"), ["sex", "town"]
    release = tabtrust.synth(real, epsilon=2, groups=groups, target="hired", method=method)
    truth = pytest.approx(true_rates(real, groups), abs=0.02)
    assert true_rates(release.table, groups) == truth
    assert rates(release.audit, groups) == truth


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"target": "hired"}, {}),
        ({"target": "hired", "favourable": "low"}, {"favourable": "low"}),
        (
            {"target": "stage", "positive": ["OFFER", "screen"]},
            {"decision": "stage", "positive": ["OFFER", "screen"]},
        ),
        (
            {"target": "score", "cutoff": 51.37},
            {"decision": None, "score": "score", "cutoff": 51.37},
        ),
        ({"target": "hired", "cuts": {"age": [40, 63]}}, {"cuts": {"age": [40, 63]}}),
    ],
    ids=str,
)
def test_with_next_to_no_noise_the_receipt_is_what_impact_says(ours, theirs):
    groups = ["age", "sex"]
    real = applicants().select(*groups, ours["target"])
    real = real.with_columns(sex=pl.when(pl.int_range(pl.len()) % 9 > 0).then("sex"))
    release = tabtrust.synth(real, groups=groups, **ours, **SHARP)
    exact = tabtrust.impact(real, groups=groups, **{"decision": "hired"} | theirs)
    for noisy, table in zip(release.audit.tables, exact.tables, strict=True):
        for figure in ("count", "rate", "ratio"):
            found, truth = (
                {row.group: getattr(row, figure) for row in each.rows} for each in (noisy, table)
            )
            assert found == pytest.approx(truth, abs=2 if figure == "count" else 0.02)
    assert ("(missing)",) in rates(release.audit, ["sex"])
    drawn = tabtrust.impact(release.table, groups=groups, **{"decision": "hired"} | theirs)
    assert rates(drawn, ["age"]) == pytest.approx(rates(exact, ["age"]), abs=0.01)


def test_an_outcome_gives_its_own_rate_and_the_rates_of_error():
    real = applicants().select("sex", "hired", "stayed")
    audit = tabtrust.synth(real, groups="sex", target="hired", outcome="stayed", **SHARP).audit
    assert rates(audit, ["sex"], "stayed is yes") == pytest.approx(
        true_rates(real, ["sex"], decision="stayed"), abs=0.005
    )
    for word in ("yes", "no"):
        found = rates(audit, ["sex"], f"hired is 1, among those for whom stayed is {word}")
        assert found == pytest.approx(true_rates(real.filter(stayed=word), ["sex"]), abs=0.005)


def test_a_score_without_a_cutoff_is_cut_near_its_median():
    real = applicants().select("sex", "score")
    (table,) = tabtrust.synth(real, epsilon=5, groups="sex", target="score").audit.tables
    cut = float(table.rule.removeprefix("score is ").removesuffix(" or more"))
    assert (real["score"] >= cut).mean() == pytest.approx(0.5, abs=0.05)
    assert [row.rate for row in table.rows] == pytest.approx([0.5, 0.5], abs=0.07)


def test_dates_are_cut_where_asked():
    born = pl.lit(datetime.date(2020, 1, 1)) - pl.duration(
        days=pl.col("age") * 365 + pl.col("hired")
    )
    real, cuts = applicants().select("hired", born=born), {"born": ["1980-06-15"]}
    audit = tabtrust.synth(real, groups="born", target="hired", cuts=cuts, **SHARP).audit
    assert rates(audit, ["born"]) == pytest.approx(true_rates(real, ["born"], cuts=cuts), abs=0.005)


def test_a_rare_code_is_not_counted_with_its_neighbour():
    real = pl.DataFrame({"code": [1, 2] * 3000 + [3] * 60, "hired": [0, 0, 1, 0] * 1500 + [1] * 60})
    audit = tabtrust.synth(real, epsilon=1, groups="code", target="hired").audit
    assert rates(audit, ["code"])["2",] < 0.015


def test_a_1_that_is_too_rare_to_be_discovered_is_still_counted():
    real = pl.DataFrame({"sex": ["F", "M"] * 3000, "hired": [1] * 220 + [0] * 5780})
    real = real.with_columns(**{f"other {at}": pl.lit("x") for at in range(20)})
    release = tabtrust.synth(real, epsilon=1, groups="sex", target="hired", method="mst")
    assert release.audit.tables[0].rule == "hired is 1"
    assert release.table["hired"].sum() == pytest.approx(220, abs=60)


def test_without_a_plain_yes_each_value_has_its_rates():
    real = applicants().select("sex", "stage")
    release = tabtrust.synth(real, groups="sex", target="stage", positive="ofer", **SHARP)
    assert {table.rule for table in release.audit.tables} == {
        f"stage is {value}" for value in ("offer", "screen", "interview")
    }
    assert "'ofer', which is misspelt" in release.report().warnings()[-1]


def test_the_noisy_rates_of_two_values_add_up():
    real = applicants().select("sex", "town")
    first, second = tabtrust.synth(real, epsilon=2, groups="sex", target="town").audit.tables
    assert first.rows[0].rate + second.rows[0].rate == pytest.approx(1)


def test_a_cut_that_turns_out_not_to_apply_is_reported():
    real = applicants().select("sex", "age")
    options = {"groups": "sex", "target": "age", "cutoff": 500, "cuts": {"sex": [1]}}
    release = tabtrust.synth(real, **options, **SHARP)
    assert "sex and age could not be cut" in release.report().warnings()[-1]


def test_a_declared_group_is_named_however_small_and_a_long_list_is_shortened():
    real = pl.DataFrame({"a": [*range(100)] * 30 + [7] * 900, "b": [0, 1] * 1950})
    options = {
        "groups": "a",
        "target": "b",
        "schema": {"a": 100, "b": 2},
        "cuts": {"a": range(100)},
    }
    found = rates(tabtrust.synth(real, **options, **SHARP).audit, ["a"])
    assert len(found) == 65
    assert found["7",] == pytest.approx(480 / 930, abs=0.005)
    assert ("(all the rest)",) in found


def test_noise_grows_with_the_rows_per_person_and_the_share_is_capped():
    real = applicants().select("sex", "hired", who=pl.int_range(pl.len()) // 3)
    options = {"epsilon": 1, "groups": "sex", "target": "hired", "schema": {"hired": 2}}
    release = tabtrust.synth(real, person="who", rows_per_person=3, **options)
    receipt = release.model.receipt
    spent = sum(step.rho for step in receipt.steps if step.purpose == "measure the groups")
    assert spent <= MAX_GROUP_BUDGET_SHARE * receipt.rho
    assert release.audit.noise == pytest.approx(3 / (2 * spent) ** 0.5, rel=1e-3)


def test_the_intervals_cover_95_percent_of_the_time(rng):
    sides = (
        Side("a", ("x", "y", "z", "(missing)"), (1, 1, 1, 0)),
        Side("b", ("u", "v"), (1, 1)),
        Side("won", ("0", "1", "(missing)"), (1, 1, 0)),
    )
    counts = np.zeros((4, 2, 3))
    counts[:3, :, 0] = [[7000, 700], [400, 2990], [200, 900]]
    counts[:3, :, 1] = [[3000, 290], [150, 10], [50, 380]]
    exact = NoisyGroupCounts(
        AuditedColumns(("a", "b"), "won"), sides, Measurement((), counts.ravel(), np.full(24, 1e-6))
    )

    def rows(table):
        return [row for each in NoisyAudit.of(table).tables for row in each.rows]

    truth, covered = rows(exact), []
    for _ in range(600):
        noisy = Measurement((), counts.ravel() + rng.normal(0, 14, 24), np.full(24, 14.0))
        covered.append(
            [
                [low <= value <= high for (low, high), value in pairs]
                for row, real in zip(rows(replace(exact, measurement=noisy)), truth, strict=True)
                for pairs in [[(row.rate_interval, real.rate), (row.ratio_interval, real.ratio)]]
            ]
        )
    of_rates, of_ratios = np.mean(covered, axis=0).T
    assert of_rates == pytest.approx(0.95, abs=0.03)
    assert of_ratios.min() >= 0.93


def test_shrinkage_calms_a_small_group_and_keeps_a_disparity_of_its_own(rng):
    sizes = np.array([[9000, 3000, 150], [9000, 600, 2000]])

    def estimates(chances):
        noisy = np.stack([sizes * chances, sizes * (1 - chances)], -1) + rng.normal(
            0, 14, (100, 2, 3, 2)
        )
        both = np.array([noisy, [shrink_to_main_effects(each, 14) for each in noisy]])
        return both[..., 0] / both.sum(axis=-1)

    raw, shrunk = estimates(np.full((2, 3), 0.3))[:, :, 0, 2].std(axis=1)
    assert shrunk < 0.7 * raw
    _, shrunk = estimates(np.array([[0.3, 0.3, 0.3], [0.3, 0.1, 0.3]]))[:, :, 1, 1].mean(axis=1)
    assert shrunk == pytest.approx(0.1, abs=0.015)


def test_a_rival_whose_rate_may_be_0_does_not_drag_a_ratio_to_0():
    assert fieller_interval(0.4, 0.001, 1e-6, 1e-4, 0, 2) == (pytest.approx(19.0, abs=0.1), np.inf)
    assert fieller_interval(0.2, 0.4, 1e-4, 0, 0, 2) == pytest.approx((0.45, 0.55))


@pytest.fixture
def table(folder):
    applicants().select("sex", "town", "age", "hired").write_csv("in.csv")
    fields = [{"name": "town", "type": "string", "categories": ["Hull", "York"]}]
    (folder / "s.json").write_text(json.dumps({"fields": fields}))


@pytest.mark.usefixtures("table")
def test_the_model_file_keeps_the_audit_and_every_sample_keeps_the_rates(cli, refused, folder):
    line = "synth in.csv --epsilon 3 --groups sex,town --target hired -o a.csv --model m --json"
    audit = json.loads(cli(line).out)["audit"]
    assert "How often hired is 1" in (folder / "a.csv.receipt.txt").read_text()
    first = true_rates("a.csv", ["sex", "town"])
    for seed in (1, 2):
        assert json.loads(cli(f"sample m -o b.csv --seed {seed} --json").out)["audit"] == audit
        assert true_rates("b.csv", ["sex", "town"]) == pytest.approx(first, abs=0.002)
    assert {*tabtrust.sample("m", rows=50, where={"sex": "F"}).table["sex"]} == {"F"}

    with zipfile.ZipFile("m") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for damage in ({"table": 0}, {"sides": []}, {"roles": {}}):
        document = json.loads(members["model.json"])
        document["content"]["audit"] |= damage
        with zipfile.ZipFile("m", "w") as archive:
            for name, packed in (members | {"model.json": json.dumps(document)}).items():
                archive.writestr(name, packed)
        assert "damaged" in refused("sample m -o c.csv")


@pytest.mark.usefixtures("table")
def test_a_dry_run_foretells_the_noise(cli):
    line = "synth in.csv --epsilon 1 --groups sex,town --target hired --json"
    foretold = json.loads(cli(f"{line} --dry-run").out)["audit"]
    assert foretold["safe_count"] < 500
    noise = json.loads(cli(f"{line} -o a.csv --method mst").out)["audit"]["noise"]
    assert noise == pytest.approx(foretold["noise"], rel=0.01)


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--groups sex", "Name it with --target"),
        ("--target hired --outcome town", "Give both --groups and --target"),
        ("--groups sx --target hired", "Did you mean 'sex'"),
        ("--groups sex --target hired --outcome twn", "--outcome names the column 'twn'"),
        ("--groups sex,hired --target hired", "'hired' is named twice"),
        ("--groups age --target hired --person age", "identifies people"),
        ("--groups sex --target hired --favourable up", "high or low"),
        ("--groups sex --target hired --cut age=40", "not a --groups column"),
        ("--groups age --target hired --cut age=old", "--cut needs numbers"),
        ("--groups sex --target hired --cutoff nan", "--cutoff must be a number"),
        ("--groups sex --target town --positive Leeds --schema s.json", "'Hull' and 'York'"),
        ("--groups sex --target town --cutoff 1 --schema s.json", "Leave out --cutoff"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_spent(refused, options, words):
    assert words in refused(f"synth in.csv --epsilon 1 -o a.csv --ledger book {options}")
