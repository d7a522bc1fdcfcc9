"""What comes out of a column about which nothing is declared."""

import datetime

import numpy as np
import polars as pl
import pytest

import tabtrust

pytestmark = pytest.mark.usefixtures("seeded_noise")
ROWS = 20_000


def synthesise(values, name="x", **settings):
    release = tabtrust.synth(
        pl.DataFrame({name: values}), epsilon=settings.pop("epsilon", 0.5), **settings
    )
    return release.table[name], release


def test_spikes_survive_among_amounts_that_are_not_midpoints(rng):
    amounts = np.where(rng.random(ROWS) < 0.6, 0, rng.lognormal(8, 1, ROWS).astype(int) + 1)
    amounts[:2_000] = 99_999
    out, _ = synthesise(amounts)
    assert out.dtype == pl.Int64
    assert (out == 0).mean() == pytest.approx((amounts == 0).mean(), abs=0.01)
    assert (out == 99_999).mean() == pytest.approx(0.1, abs=0.01)
    assert out.n_unique() > 3_000
    assert out.min() == 0


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.integers(0, 96, ROWS),
        lambda rng: rng.normal(50.8, 0.3, ROWS).round(5),
        lambda rng: rng.normal(0, 1, ROWS),
        lambda rng: -rng.lognormal(3, 1, ROWS).round(2),
        lambda rng: rng.lognormal(-14, 1, ROWS),
        lambda rng: rng.lognormal(25, 0.5, ROWS).astype(int),
    ],
    ids=["ages", "latitudes", "standardised", "debts", "tiny", "huge"],
)
def test_numbers_keep_their_quantiles_at_any_scale(draw, rng):
    real = draw(rng)
    out, _ = synthesise(real)
    cuts = np.quantile(real, [0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97])
    below = [(np.asarray(values)[:, None] <= cuts).mean(axis=0) for values in (real, out)]
    assert below[1] == pytest.approx(below[0], abs=0.025)
    assert not out.has_nulls()


@pytest.mark.parametrize("step", [0.01, 0.1, 1, 1000])
def test_numbers_keep_their_precision(step, rng):
    out, _ = synthesise((rng.integers(1, 5_000, ROWS) * step).round(2))
    steps = out.to_numpy() / step
    assert steps == pytest.approx(steps.round(), abs=1e-6)
    assert (steps.round() % 10 != 0).mean() > 0.8


def test_dates_stay_in_their_period_with_their_missing_share(rng):
    days = [
        datetime.date(2019, 3, 1) + datetime.timedelta(int(day))
        for day in rng.integers(0, 730, ROWS)
    ]
    out, _ = synthesise([None] * 5_000 + days[5_000:])
    assert out.dtype == pl.Date
    assert out.is_null().mean() == pytest.approx(0.25, abs=0.02)
    assert out.is_between(datetime.date(2019, 3, 1), datetime.date(2021, 3, 1)).mean() > 0.97


def test_dates_that_read_both_ways_are_not_guessed(rng):
    months = [f"01/{month:02}/2024" for month in range(1, 13)]
    out, release = synthesise(rng.choice(months, ROWS))
    assert set(out) == set(months)
    assert "day and month could not be told apart" in repr(release)


@pytest.mark.parametrize("codes", [["007", "010", "120"], ["428", "250.10", "250.1", "V57"]])
def test_codes_keep_their_spelling(codes, rng):
    assert set(synthesise(rng.choice(codes, ROWS))[0]) == set(codes)


def test_numerals_are_codes_when_only_rare_ones_show_it(rng):
    rare = [f"V{number}" for number in rng.integers(0, 500, 1_500)]
    out, _ = synthesise([*rng.choice(["428", "250.01"], ROWS), *rare])
    assert {each for each in out if not each.endswith("*")} - {"(other)"} == {"428", "250.01"}


def test_rare_values_become_other_and_the_user_hears_how_many(rng):
    out, release = synthesise(
        [*rng.choice(["a", "b"], 16_000), *(f"rare {n}" for n in range(4_000))]
    )
    assert set(out) == {"a", "b", "(other)"}
    assert (out == "(other)").mean() == pytest.approx(0.2, abs=0.02)
    assert release.model.summaries[0].other_share == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("word", ["No", "true", "Paris"])
def test_a_constant_column_gains_no_value(word):
    for _ in range(5):
        assert synthesise([word] * 3_000)[0].n_unique() == 1


def test_a_rare_yes_needs_no_threshold():
    rows = tabtrust.dry_run(pl.DataFrame({"x": ["No"]}), epsilon=0.5).survival.threshold * 6 // 10
    out, _ = synthesise(["No"] * ROWS + ["Yes"] * rows)
    assert (out == "Yes").sum() == pytest.approx(rows, rel=0.6)


def test_free_text_is_not_reproduced():
    out, release = synthesise([f"Seen on day {number}" for number in range(ROWS)], "note")
    assert set(out) == {"(other)"}
    assert "Not reproduced" in repr(release)


@pytest.mark.parametrize(
    ("name", "draw"),
    [("row", lambda rng: rng.permutation(ROWS)), ("ssn", lambda rng: rng.integers(1e8, 1e9, ROWS))],
)
def test_identifiers_get_fresh_keys(name, draw, rng):
    out, release = synthesise(draw(rng), name)
    assert out.max() < 0 < len(out) == out.n_unique()
    assert "as identifiers" in repr(release)


def test_amounts_that_happen_to_be_distinct_are_not_identifiers(rng):
    assert not synthesise(rng.integers(0, 10**9, ROWS), "cents")[0].has_nulls()


def test_the_dry_run_says_which_values_survive():
    names = [f"c{index}" for index in range(20)]
    forecast = tabtrust.dry_run(pl.DataFrame(schema=names), epsilon=1).survival
    column = (
        ["usual"] * 3_000
        + ["sure"] * forecast.safe_count
        + ["rare"] * (forecast.lowest_threshold // 2)
    )
    table = tabtrust.synth(
        pl.DataFrame(dict.fromkeys(names, column)), epsilon=1, method="mst"
    ).table
    assert sum("sure" in each for each in table) >= 18
    assert not any("rare" in each for each in table)


def test_a_small_table_is_told_first_how_little_survives():
    release = tabtrust.synth(tabtrust.adult().head(800), epsilon=1)
    first = release.report().summary[0]
    assert first.warning
    assert "Little can survive" in first.text
    assert "tabtrust schema" in first.text


def test_the_mean_of_a_skewed_amount_survives_wide_declared_bounds(rng):
    real = rng.lognormal(8, 1.2, ROWS).astype(int)
    field = {"name": "x", "type": "integer", "constraints": {"minimum": 0, "maximum": 10**9}}
    means = [synthesise(real, schema={"fields": [field]}, epsilon=0.25)[0].mean() for _ in range(5)]
    errors = np.abs(np.array(means) / real.mean() - 1)
    assert errors.mean() < 0.1
    assert errors.max() < 0.25


def beside_others(values, epsilon=1):
    """With the little budget that one column of a 20-column table gets."""
    return synthesise(values, epsilon=epsilon / 20**0.5)[0]


def test_a_score_out_of_ten_does_not_spill_into_the_teens(rng):
    scores = rng.choice(np.arange(1, 11), 6_000, p=[*[0.105] * 9, 0.055])
    assert np.median([(beside_others(scores) > 10).sum() for _ in range(5)]) == 0


def test_a_thin_negative_tail_is_kept(rng):
    balances = np.append(rng.lognormal(6.5, 1.3, 6_000), -rng.lognormal(5, 1.3, 500)).astype(int)
    shares = [(beside_others(balances) < 0).mean() for _ in range(5)]
    assert np.median(shares) == pytest.approx(500 / 6_500, abs=0.025)


def test_a_thin_lower_tail_does_not_pile_up_on_the_first_value_kept(rng):
    out = beside_others(np.append(rng.integers(10, 90, 20_000), rng.integers(0, 10, 450)))
    assert (out < 10).sum() > 200
    assert (out == 10).sum() < 450


def test_a_weak_vote_never_gives_counts_a_decimal_point_or_a_unit(rng):
    counts = np.append(np.zeros(6_000, dtype=int), rng.integers(1, 12, 400))
    for _ in range(12):
        _, release = synthesise(counts, epsilon=0.2)
        assert next(release.batches(as_text=True))["x"].str.contains("^[0-9]+$").all()


def test_dates_stored_as_integers_stay_valid_and_stay_integers(rng):
    days = pl.Series(rng.integers(19_000, 19_700, ROWS)).cast(pl.Date)
    out, _ = synthesise(days.dt.to_string("%Y%m%d").cast(pl.Int64))
    assert out.dtype == pl.Int64
    assert not out.cast(pl.String).str.to_date("%Y%m%d", strict=False).has_nulls()


def test_amounts_in_brackets_are_negative(rng):
    amounts = rng.normal(0, 300, ROWS)
    out, _ = synthesise([f"{each:.2f}" if each > 0 else f"({-each:.2f})" for each in amounts])
    assert (out < 0).sum() / len(out) == pytest.approx(0.5, abs=0.02)


def test_a_blank_column_does_not_shorten_the_table(rng):
    real = pl.DataFrame(
        {"id": range(ROWS), "a": rng.integers(1, 6, ROWS), "b": rng.integers(1, 6, ROWS)}
    )
    assert tabtrust.synth(real, epsilon=1, person="id").rows == pytest.approx(ROWS, abs=100)


def test_the_summary_says_what_may_be_lost_unseen_and_what_range_was_kept():
    release = tabtrust.synth(tabtrust.adult().head(4_000).select("age", "sex"), epsilon=1)
    assert any("may be gone without trace" in part.text for part in release.report().summary)
    least, most = map(int, release.model.summaries[0].span.split(" to "))
    assert least <= release.table["age"].min() <= release.table["age"].max() <= most


def test_a_wrong_declared_format_is_named_as_the_cause():
    schema = {"fields": [{"name": "x", "type": "date", "format": "%d/%m/%Y"}]}
    _, release = synthesise(["2024-01-31"] * 3_000, schema=schema)
    (warning,) = release.to_dict()["warnings"]
    assert "Check the type, format" in warning


def test_a_small_table_with_a_reviewed_schema_keeps_its_columns_and_gets_no_warning():
    real = tabtrust.adult().head(1_000).select("age", "fnlwgt", "sex", "race", "income")
    release = tabtrust.synth(real, epsilon=1, schema=tabtrust.schema(real).reviewed())
    assert release.to_dict()["warnings"] == []
    for measure in (
        pl.col("fnlwgt").mean(),
        pl.col("age").mean(),
        (pl.col("sex") == "Male").mean(),
    ):
        assert release.table.select(measure).item() == pytest.approx(
            real.select(measure).item(), rel=0.12
        )


def test_text_that_spells_true_stays_text_unless_a_text_file_had_no_other_way(folder):
    frame = pl.DataFrame({"passed": ["TRUE", "FALSE"] * 500, "sat": [True, False] * 500})
    frame.write_csv("exam.csv")
    assert tabtrust.synth(frame, epsilon=10).table.schema == frame.schema
    assert tabtrust.synth("exam.csv", epsilon=10).table.dtypes == [pl.Boolean] * 2
