"""The figures of links, against pandas and plain loops."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from surgery import ORDERED, changed, histories, surgery

import tabtrust
from tabtrust.data.people import resample_of_people
from tabtrust.evaluation.linked.bootstrap import Bootstrap
from tabtrust.evaluation.linked.sequences import Sequences

REAL, OTHERS = surgery(1), surgery(2)


def evaluated(real, release):
    """With small cells shown, figures are rounded to a step of 0.2% or finer."""
    return tabtrust.evaluate(real, release, min_cell=1, **ORDERED).links


def total_variation(first, second):
    shares = [each.value_counts(normalize=True) for each in (first, second)]
    return shares[0].sub(shares[1], fill_value=0).abs().sum() / 2


def view(links, kind, *tables):
    return next(each for each in links.relations if (each.kind, each.tables) == (kind, tables))


def only(tables, **kept):
    keys = {"patient", "visit", "branch", "day"}
    return tables | {
        name: tables[name].select(each for each in tables[name].columns if each in {*keys, column})
        for name, column in kept.items()
    }


def test_children_per_parent_are_those_that_pandas_counts():
    release = OTHERS | {"drugs": OTHERS["drugs"].gather_every(2)}
    found = next(each for each in evaluated(REAL, release).children if each.table == "drugs")
    real, synthetic = (
        each["drugs"].to_pandas()["visit"].value_counts().reindex(each["visits"]["visit"]).fillna(0)
        for each in (REAL, release)
    )
    assert (found.parent, found.rows) == ("visits", (real.sum(), synthetic.sum()))
    figures = found.mean.real, found.mean.synthetic, found.childless.real, found.childless.synthetic
    expected = real.mean(), synthetic.mean(), (real == 0).mean(), (synthetic == 0).mean()
    assert figures == pytest.approx(expected, abs=0.002)
    assert found.distribution.error == pytest.approx(total_variation(real, synthetic), abs=0.003)


def test_a_parent_by_a_child_is_the_error_of_the_join():
    real, release = (only(each, visits="mood", drugs="drug") for each in (REAL, OTHERS))
    release = changed(release, "visits", pl.col("mood").replace("low", "good"))
    joins = (
        each["drugs"].to_pandas().merge(each["visits"].to_pandas())[["mood", "drug"]]
        for each in (real, release)
    )
    pairs = view(evaluated(real, release), "parent by child", "visits", "drugs").worst
    (pair,) = (each for each in pairs if each.columns[0] == "visits.mood")
    assert pair.error.synthetic == pytest.approx(total_variation(*joins), abs=0.002)


def test_steps_are_taken_in_the_order_of_time_however_rows_are_stored():
    release = changed(OTHERS, "visits", pl.col("mood").shuffle(0))
    release["visits"] = release["visits"].sample(fraction=1, shuffle=True, seed=0)

    def steps_and_ends(tables):
        visits = tables["visits"].to_pandas().sort_values("day")
        moods = visits.groupby("patient")["mood"]
        steps = pd.DataFrame({"now": visits["mood"], "next": moods.shift(-1)}).dropna()
        return steps, moods.agg(["first", "last"])[moods.size() > 1]

    links = evaluated(REAL, release)
    expected = map(total_variation, steps_and_ends(REAL), steps_and_ends(release))
    for kind, error in zip(("a row by the next", "first by last"), expected, strict=True):
        pairs = view(links, kind, "visits", "visits").worst
        (pair,) = (each for each in pairs if each.columns[0] == "visits.mood")
        assert pair.error.synthetic == pytest.approx(error, abs=0.002)


@pytest.mark.parametrize("kept", [0, 0.5, 1])
def test_the_part_that_is_kept_is_the_share_of_links_left_alone(kept):
    visit = pl.col("visit")
    moved = pl.Series(np.random.default_rng(0).random(OTHERS["drugs"].height) >= kept)
    drugs = OTHERS["drugs"].with_columns(moved=moved)
    drugs = drugs.with_columns(
        pl.when("moved").then(visit.shuffle(0).over("moved")).otherwise(visit)
    )
    links = evaluated(REAL, OTHERS | {"drugs": drugs.drop("moved")})
    found = view(links, "parent by child", "visits", "drugs")
    assert found.kept == pytest.approx(kept, abs=0.06)
    assert (found.lost > 0) == (kept == 0)


def test_the_laws_of_steps_are_found_and_broken_histories_are_counted():
    release = histories(OTHERS).with_columns(
        pl.when(pl.int_range(pl.len()) % 30 == 0)
        .then(pl.lit("O"))
        .otherwise("blood")
        .alias("blood")
    )
    result = tabtrust.evaluate(histories(REAL), release, person="patient", order="day", min_cell=1)
    laws = {(each.column, each.never): each.synthetic for each in result.links.step_laws}
    groups = release.to_pandas().groupby("patient")["blood"]
    assert laws == {
        ("blood", "changes"): pytest.approx(
            (groups.nunique()[groups.size() > 1] > 1).mean(), abs=0.002
        ),
        ("age", "changes"): 0,
        ("sex", "changes"): 0,
        ("spent", "falls"): 0,
        ("day", "is out of order"): 0,
    }


def test_sequences_agree_with_a_loop(rng):
    parents, ranks = rng.integers(40, size=100), rng.integers(-5, 5, size=100)
    line = Sequences.by(parents, np.arange(100), ranks)
    own = [sorted(np.flatnonzero(parents == at), key=ranks.__getitem__) for at in range(40)]
    steps = [(rows[at], rows[at + 1]) for rows in own for at in range(len(rows) - 1)]
    assert [*zip(*line.steps(), strict=True)] == steps
    assert [*zip(*line.ends(), strict=True)] == [(each[0], each[-1]) for each in own if each[1:]]
    assert (parents[line.shuffled(0).rows] == line.parents).all()


def test_each_resample_counts_a_persons_rows_alike(rng):
    bootstrap = Bootstrap.of([50, 25])
    cells, owners = rng.integers(4, size=300), rng.integers(50, size=300)
    sums = np.array([np.bincount(cells, each[owners]) for each in bootstrap.weights.T]).T
    assert bootstrap.shares(0, cells, 4, owners) == pytest.approx(sums / sums.sum(axis=0))
    assert bootstrap.weights[:, 1:].mean() == pytest.approx(0.5, abs=0.05)


def test_a_resample_of_people_takes_whole_histories(rng):
    persons = rng.integers(30, size=200)
    rows = resample_of_people(persons, 500, rng)
    times = pd.Series(np.bincount(rows, minlength=200)).groupby(persons).nunique()
    assert len(rows) == 500
    assert (times.drop(persons[rows[-1]]) == 1).all()


def test_a_value_in_many_rows_of_few_people_is_never_named(folder):
    few = pl.col("patient") % 10**6 < 8
    real = changed(
        REAL, "visits", pl.when(few).then(pl.lit("Bombay")).otherwise("blood").alias("blood")
    )
    assert real["visits"].filter(few).height > 11
    for release in real, OTHERS:
        for result in (
            tabtrust.evaluate(real, release, **ORDERED),
            tabtrust.evaluate(histories(real), histories(release), person="patient", order="day"),
        ):
            result.save("page.html")
            assert "Bombay" not in (folder / "page.html").read_text("utf-8") + str(result.to_dict())
