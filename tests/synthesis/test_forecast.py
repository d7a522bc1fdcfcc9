"""A dry run's forecast of the errors, against what runs give."""

import itertools

import numpy as np
import pytest

import tabtrust

REAL = (
    tabtrust.adult().head(8_000).select("age", "workclass", "relationship", "race", "sex", "income")
)


def pair_error(synthetic):
    tables = [each.with_columns(each["age"].clip(20, 70) // 6) for each in (REAL, synthetic)]

    def distance(pair):
        real, made = (
            {row[:2]: row[2] / len(each) for row in each.group_by(pair).len().rows()}
            for each in tables
        )
        return (
            sum(abs(real.get(key, 0) - made.get(key, 0)) for key in real.keys() | made.keys()) / 2
        )

    return np.mean([distance(pair) for pair in itertools.combinations(REAL.columns, 2)])


def test_the_forecast_is_within_a_factor_of_two_of_a_run(seeded_noise):
    (expected,) = (
        each
        for each in tabtrust.dry_run(REAL, epsilon=0.5, rows=8_000).errors
        if each.epsilon == 0.5
    )
    release = tabtrust.synth(REAL, epsilon=0.5)
    assert 0.5 < pair_error(release.table) / expected.pair_error < 2
    assert release.model.summaries[0].threshold == pytest.approx(expected.threshold, rel=0.05)


def test_the_forecast_reads_no_row_and_falls_as_epsilon_rises():
    full, short = (tabtrust.dry_run(each, epsilon=2, rows=5_000) for each in (REAL, REAL.head(3)))
    assert full.to_dict() == short.to_dict()
    assert [each.epsilon for each in full.errors] == [0.1, 0.3, 1, 2, 3, 10]
    figures = [(each.threshold, each.share_error, each.pair_error) for each in full.errors]
    assert (np.diff(figures, axis=0) < 0).all()
    assert "2 (given)" in repr(full)
    assert tabtrust.dry_run(REAL, epsilon=2).errors == ()
