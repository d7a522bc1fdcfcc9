"""Tables by job, funnels, people with several rows, and the sweep over cut-offs."""

import json
import re
import shlex
import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tabtrust
from tabtrust.errors import InputError

STAGES = ["screened", "interviewed", "hired"]


@pytest.fixture(scope="module")
def hiring():
    """Women pass the screen alike, but are seldom interviewed for the one job of driver."""
    rng, size = np.random.default_rng(1), 6000
    sex = rng.choice(["Female", "Male"], size)
    job = rng.choice(["clerk", "cook", "driver"], size, p=[0.45, 0.45, 0.1])
    chances = [0.9, np.where((sex == "Female") & (job == "driver"), 0.3, 0.9), 0.9]
    passed = np.logical_and.accumulate([rng.random(size) < each for each in chances])
    return pl.DataFrame(
        {
            "id": np.arange(size),
            "sex": sex,
            "race": rng.choice(["White", "Black", "Declined"], size, p=[0.6, 0.37, 0.03]),
            "job": job,
            "score": rng.normal(50 + 9 * (job == "cook") - 3 * (sex == "Female"), 10),
            **dict(zip(STAGES, passed.astype(int), strict=True)),
        }
    )


def figures(tables):
    return [
        {
            e.group: (e.count, e.ratio, e.difference, [round(x, 7) for x in e.adjusted or ()])
            for e in t.rows
        }
        for t in tables
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"decision": "hired"},
        {"decision": "hired", "nyc": True},
        {"decision": "hired", "controls": ["score"]},
        {"decision": STAGES},
        {"score": "score"},
        {"amount": "score", "favourable": "high", "controls": ["id"]},
    ],
)
def test_a_part_has_the_tables_that_it_would_have_alone(hiring, options):
    options = {"groups": ["sex", "race"]} | options
    result = tabtrust.impact(hiring, by="job", **options)
    for by, rows in ({}, hiring), ({"job": "driver"}, hiring.filter(job="driver")):
        own = [table for table in result.tables if table.by == by]
        alone = tabtrust.impact(rows, **options).tables
        assert figures(own) == figures(alone)
        assert [each.unknown for each in own] == [each.unknown for each in alone]


def test_the_exit_code_follows_the_worst_part(hiring, cli):
    hiring.write_csv("t.csv")
    line = "impact t.csv --groups sex --decision hired --threshold 0.8"
    assert cli(line).code == 0
    code, out, _ = cli(line, "--by", "job")
    assert code == 1
    assert "The worst: job driver (sex: Female" in " ".join(out.split())
    tables = json.loads(cli(line, "--by", "job", "--json").out)["tables"]
    assert [each["by"].get("job") for each in tables] == [None, "clerk", "cook", "driver"]


def test_each_stage_is_among_those_who_reached_it(hiring):
    blanked = hiring.with_columns(hired=pl.when(pl.col("interviewed") == 1).then("hired"))
    result = tabtrust.impact(blanked, groups="sex", decision=",".join(STAGES))
    women = hiring.filter(sex="Female")
    counts = [len(women), *(women[each].sum() for each in STAGES)]
    expected = [*pairwise(counts), (counts[0], counts[-1])]
    found = [row for table in result.tables for row in table.rows if row.group == ("Female",)]
    assert [(row.count, row.selected) for row in found] == expected
    assert [table.stage for table in result.tables] == [*STAGES, "(whole funnel)"]
    with pytest.raises(InputError, match="seems to come first"):
        tabtrust.impact(hiring, groups="sex", decision=STAGES[::-1])


def test_someone_who_awaits_a_decision_counts_only_at_the_stages_before(hiring):
    waits = (pl.col("interviewed") == 1) & (pl.col("id") < 100)
    table = hiring.with_columns(hired=pl.when(~waits).then("hired"))
    result = tabtrust.impact(table, groups="sex", decision=STAGES)
    waiting = len(hiring.filter(waits))
    sizes = [sum(row.count for row in each.rows) for each in result.tables]
    assert sizes == [
        6000,
        hiring["screened"].sum(),
        hiring["interviewed"].sum() - waiting,
        6000 - waiting,
    ]


@pytest.mark.parametrize(
    "options", [{"decision": "hired"}, {"decision": STAGES}, {"score": "score"}]
)
def test_a_person_counts_once_in_each_job_with_their_best_outcome(hiring, options):
    failed = {name: pl.lit(0, pl.Int64) for name in STAGES}
    again = hiring.head(900).with_columns(**failed, score=pl.col("score") - 9, sex=None)
    options = {"groups": "sex", "by": "job"} | options
    found = tabtrust.impact(
        pl.concat([again, hiring], how="vertical_relaxed"), person="id", **options
    )
    assert figures(found.tables) == figures(tabtrust.impact(hiring, **options).tables)


@pytest.mark.parametrize("options", [{"decision": "hired"}, {"amount": "score"}])
def test_a_person_counts_in_each_of_their_jobs_and_once_among_everyone(hiring, options):
    options = {"groups": "sex", "person": "id"} | options
    alone = figures(tabtrust.impact(hiring, **options).tables)
    twice = pl.concat([hiring, hiring.with_columns(job=pl.lit("porter"))])
    result = tabtrust.impact(twice, by="job", **options)
    assert figures(result.tables[:1]) == figures(result.tables[-1:]) == alone
    # The parts less everyone would be the one person who has two jobs.
    result = tabtrust.impact(twice.head(6001), by="job", **options)
    assert figures(result.tables[:1]) == alone
    sizes = [sum(row.count for row in table.rows) for table in result.published]
    assert sizes[0] == sum(sizes[1:])


def test_each_row_can_count_all_the_same(hiring):
    options = {"groups": "sex", "decision": "hired", "person": "job", "each_row": True}
    assert tabtrust.impact(hiring, **options).choices.people == 6000


@pytest.mark.parametrize("stages", ["hired", STAGES])
@pytest.mark.parametrize("lone", [{"job": "pilot"}, {"race": "Asian"}])
def test_a_report_does_not_show_which_of_two_people_was_hired(hiring, stages, lone):
    """One is alone in their job or group. The other is where the report puts such people."""
    table = hiring.filter(pl.col("race") != "Declined")
    home = table.filter(sex="Male", race="White") if "job" in lone else table
    keys = ["sex", "race", "job"]
    group = home.group_by("sex", "race").len().sort("len").row(-1)[:2]
    largest = table.filter(sex=group[0], race=group[1]).group_by(keys).len().sort("len").row(-1)
    other = table.filter(**dict(zip(keys, largest, strict=False))).head(1)

    def page(hired):
        pair = [
            own.with_columns(**{name: pl.lit(yes, pl.Int64) for name in STAGES})
            for own, yes in [
                (other.with_columns(**{k: pl.lit(v) for k, v in lone.items()}), hired),
                (other, 1 - hired),
            ]
        ]
        rows = pl.concat([table, *pair])
        return tabtrust.impact(rows, groups=keys[:2], decision=stages, by="job")._repr_html_()

    assert page(0) == page(1)
    assert next(iter(lone.values())) not in page(0)


def test_a_sweep_has_the_ratios_of_each_cutoff(hiring):
    result = tabtrust.impact(hiring, groups="sex", score="score", cutoff=55.5, sweep=True)
    cutoffs = [each.cutoff for each in result.sweep]
    assert 55.5 in cutoffs
    assert len(cutoffs) > 9
    for point in result.sweep[::5]:
        alone = tabtrust.impact(hiring, groups="sex", score="score", cutoff=point.cutoff)
        assert figures(point.tables) == figures(alone.tables)
        assert point.rate == pytest.approx((hiring["score"] >= point.cutoff).mean())
    assert "impact ratio by cut-off" in result._repr_html_()


def test_one_summary_has_every_job_and_stage_and_names_the_parties(hiring, cli, folder):
    hiring.write_csv("t.csv")
    line = f"impact t.csv --nyc --groups sex,race --decision {','.join(STAGES)} --by job"
    names = "--auditor", "<b>Ann</b>", "--employer", "=Acme", "--tool", "Sorter 2"
    assert cli(line, *names, "--report", "r.html", "--excel", "r.xlsx").code == 0
    page = (folder / "r.html").read_text("utf-8")
    texts = zipfile.ZipFile("r.xlsx").read("xl/sharedStrings.xml").decode()
    for words in "&lt;b&gt;Ann", "=Acme", "Sorter 2", "driver", "interviewed", "whole funnel":
        assert words in page
        assert words in texts
    assert page.count("By sex and race, stage hired") >= 4


def test_the_guide_to_reviews_runs(hiring, cli, capsys, rng):
    page = (Path(__file__).parents[2] / "docs/reviews.md").read_text("utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    exec(blocks["python"], {})
    assert blocks["text"] in capsys.readouterr().out
    hiring.write_csv("hiring.csv")
    white = (hiring["race"] == "White") * 0.6 + rng.uniform(0, 0.3, 6000)
    hiring.rename({"hired": "approved", "job": "grade", "id": "income"}).with_columns(
        score=pl.col("score") * 11,
        apr=pl.col("score") / 9,
        applied=np.datetime64("2025-01-01") + rng.integers(90, size=6000),
        p_white=white,
        p_black=(1 - white) * rng.random(6000),
    ).write_csv("loans.csv")
    for line in blocks["sh"].splitlines():
        assert cli("", *shlex.split(line)[1:]).code == 0, line
