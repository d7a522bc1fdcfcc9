"""Tables on which the attacks cannot be trusted."""

import polars as pl
import pytest
from populations import adult, leaking, thirds

import tabtrust


def judged(real, released, holdout, **settings):
    result = tabtrust.risk(real, released, holdout=holdout, **settings)
    return result.verdict, [check.kind for check in result.failed_checks]


@pytest.mark.parametrize("share", [0.05, 0.5, 1])
def test_a_holdout_that_overlaps_is_noticed(share):
    real, strangers, holdout = thirds()
    assert judged(real, strangers, leaking(real, holdout, share)) == ("inconclusive", ["overlap"])


def test_a_holdout_drawn_after_synthesis_does_not_clear_a_copy():
    real, _, _ = thirds()
    assert judged(real, real, real[:400]) == ("leak", ["overlap"])


def test_rows_that_are_equal_by_chance_are_no_overlap():
    real, strangers, holdout = thirds(8000, table=adult().select("age", "sex", "education", "race"))
    assert judged(real, strangers, holdout)[1] == []


def test_a_person_on_both_sides_is_an_overlap():
    real, strangers, holdout = (each.with_row_index("id") for each in thirds(500))
    assert judged(real, strangers.drop("id"), holdout, person="id") == ("inconclusive", ["overlap"])


def test_another_population_is_noticed_and_fakes_no_leak():
    real, strangers, _ = thirds(table=adult().filter(pl.col("age") < 40))
    older = adult().filter(pl.col("age") >= 40).head(2000)
    result = tabtrust.risk(real, strangers, holdout=older)
    assert result.verdict == "inconclusive"
    (check,) = result.failed_checks
    assert (check.kind, "age" in check.text.replace(",", " ").split()) == ("population", True)
    assert check.text in result.report().warnings()
    assert judged(real, real, older) == ("leak", ["population"])


def test_a_population_that_differs_only_in_its_relations_is_noticed():
    real, strangers, holdout = thirds()
    unrelated = holdout.with_columns(pl.col("sex").shuffle(seed=0))
    assert judged(real, strangers, unrelated) == ("inconclusive", ["population"])


def test_a_release_in_other_words_is_not_cleared():
    real, strangers, holdout = thirds()
    released = strangers.with_columns(age=pl.format("{}0s", pl.col("age") // 10))
    assert judged(real, released, holdout) == ("inconclusive", ["spelling"])
