"""A table in many small batches gives what it gives whole."""

import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from long_tables import assert_alike, exact_counts, loans
from polars.testing import assert_frame_equal

import tabtrust
from tabtrust.aggregates.condensing import Condensed, NeededColumns
from tabtrust.data.roles import Roles
from tabtrust.errors import InputError
from tabtrust.io.reading import open_table
from tabtrust.io.sample import Sample
from tabtrust.io.source import Source
from tabtrust.parsing.rows import Rows
from tabtrust.parts import LocalParts

GROUPS = ["sex", "town.name"]


@pytest.fixture
def frame(folder):
    frame = loans()
    frame.write_csv("loans.csv")
    frame.write_parquet("loans.parquet")
    return frame


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("tabtrust.io.source.BATCH_CELLS", 2_500)
    monkeypatch.setattr("tabtrust.io.delimited._BLOCK", 25_000)


@pytest.fixture
def merging(monkeypatch, small_batches):
    monkeypatch.setattr("tabtrust.aggregates.distinct.MOST_DISTINCT", 1_500)
    monkeypatch.setattr("tabtrust.aggregates.condensing._SCORE_RANGES", 16)


@pytest.mark.parametrize("name", ["loans.csv", "loans.parquet"])
@pytest.mark.parametrize("limit", [None, 2])
def test_counts_do_not_depend_on_the_batches(frame, name, limit, request):
    whole = exact_counts(open_table(name), limit)
    request.getfixturevalue("small_batches")
    assert len(list(open_table(name).batches())) > 5
    assert exact_counts(open_table(name), limit) == whole
    people = frame["person"].value_counts()
    assert whole["person"] == {str(id): min(rows, limit or rows) for id, rows in people.rows()}


@settings(max_examples=15)
@given(st.permutations(range(60)), st.lists(st.integers(0, 60), max_size=6), st.integers(1, 3))
def test_a_person_keeps_the_same_rows_however_they_are_ordered_and_cut(order, cuts, limit):
    frame = loans(60)["person", "income"]
    pieces = [Rows(frame[each]) for each in np.split(np.array(order), sorted(cuts))]
    cut = Source(tuple(frame.columns), lambda: iter(pieces))
    assert exact_counts(cut, limit) == exact_counts(open_table(frame), limit)


def test_a_sample_is_fair_to_every_part():
    frame = pl.DataFrame({"row": range(20_000)})
    parts = [Rows(frame[a:b], start=a) for a, b in [(0, 100), (100, 15_000), (15_000, 20_000)]]
    sample = LocalParts.of(*parts).total(lambda rows: Sample.of(2_000, rows))
    rows = sample.rows.frame["row"]
    assert (sample.length, len(rows), rows.is_sorted()) == (20_000, 2_000, True)
    assert np.bincount(rows // 5_000) == pytest.approx(500, abs=70)


@pytest.mark.parametrize(
    "options",
    [
        {"decision": "approved", "strata": "defaulted"},
        {"decision": "approved", "score": "risk", "weight": "weight"},
        {"score": "risk", "cutoff": 0.3, "favourable": "low", "count": "person"},
        {"score": "risk"},
        {"score": "risk", "weight": "weight"},
        {"decision": "approved", "groups": ["sex", "income"]},
        {"score": "risk", "groups": "income", "cuts": {"income": [0.5, 30_000.5, 1e5]}},
    ],
)
@pytest.mark.parametrize("name", ["loans.csv", "loans.parquet"])
def test_impact_is_exact_when_rows_are_merged(frame, merging, name, options):
    options = {"groups": GROUPS, **options}
    assert_alike(
        tabtrust.impact(name, **options).to_dict(), tabtrust.impact(frame, **options).to_dict()
    )


def test_merged_rows_are_few(frame, merging):
    wanted = NeededColumns(
        Roles(groups=(*GROUPS,), score="risk", weight="weight"), None, median=True
    )
    table = Condensed.streamed(open_table("loans.csv"), wanted)
    assert (len(table.rows) < 400, table.length) == (True, 3000)


def test_the_whole_file_decides_how_numbers_are_written(frame, merging):
    """The last batches alone could be read either way."""
    weights = [f"{1000 + row:,}".replace(",", ".") + ",5" * (row < 1000) for row in range(3000)]
    frame.with_columns(weight=pl.Series(weights)).write_csv("german.csv", separator=";")
    plain = frame.with_columns(weight=1000 + pl.int_range(3000) + (pl.int_range(3000) < 1000) / 2)
    options = {"groups": "sex", "decision": "approved", "weight": "weight"}
    assert_alike(
        tabtrust.impact("german.csv", **options).to_dict(),
        tabtrust.impact(plain, **options).to_dict(),
    )


@pytest.mark.parametrize("setting", ["small_batches", "merging"])
def test_a_bad_cell_in_a_late_batch_is_named_by_its_row(frame, refused, setting, request):
    request.getfixturevalue(setting)
    frame[2_700, "weight"] = -1
    frame.write_csv("loans.csv")
    line = "impact loans.csv --groups sex --decision approved --weight weight"
    assert "negative in row 2,701" in refused(line)


def test_too_many_combinations_are_refused(frame, merging):
    with pytest.raises(InputError, match="limit for a table of counts"):
        tabtrust.impact("loans.csv", groups=GROUPS, decision="approved", strata="weight")


def test_apply_streams_and_writes_nothing_if_a_late_row_is_bad(frame, small_batches, cli, refused):
    fitted = tabtrust.calibrate(frame.drop("person"), label="defaulted", score="risk")
    fitted.model.save("repair.model")
    whole = tabtrust.apply(fitted, frame)
    assert "3,000 rows" in cli("apply repair.model loans.csv -o out.parquet").out
    assert pl.read_parquet("out.parquet")["prediction"].equals(whole.table["prediction"])
    assert_frame_equal(tabtrust.apply(fitted, frame.lazy()).table, whole.table)
    assert tabtrust.apply(fitted, "loans.parquet").to_dict() == whole.to_dict()
    frame[2_900, "risk"] = 7
    frame.write_csv("loans.csv")
    assert "7 in row 2,901" in refused("apply repair.model loans.csv -o out.parquet")


def test_apply_reads_sorted_dates_the_same_way_in_every_batch(folder, rng, monkeypatch):
    """The model knew them month first, and the first batch has no day past the twelfth."""
    days = np.sort(rng.integers(0, 365, 1_500))
    frame = pl.DataFrame(
        {
            "day": pl.Series(19_358 + days).cast(pl.Date),
            "risk": 0.5,
            "y": rng.random(1_500) < days / 365,
        }
    )
    frame.write_csv("old.csv", date_format="%m/%d/%Y")
    frame.write_csv("new.csv", date_format="%d/%m/%Y")
    fitted = tabtrust.calibrate("old.csv", label="y", score="risk")
    monkeypatch.setattr("tabtrust.io.delimited._BLOCK", 600)
    ours, theirs = (tabtrust.apply(fitted, each).predictions for each in ("new.csv", frame))
    assert len(set(theirs)) > 1 and ours.tolist() == theirs.tolist()


def test_synthesis_from_batches_is_that_from_the_whole(frame, monkeypatch, request):
    monkeypatch.setattr("tabtrust.privacy.noise.add_gaussian", lambda counts, scale: counts)
    monkeypatch.setattr(
        "tabtrust.privacy.noise.noisy_argmax", lambda scores, scale: scores.argmax()
    )
    options = {"epsilon": 5, "method": "mst", "person": "person", "rows_per_person": 3}
    whole = tabtrust.synth("loans.csv", **options)
    request.getfixturevalue("small_batches")
    cut = tabtrust.synth("loans.csv", **options)
    assert_frame_equal(tabtrust.marginals(cut).table, tabtrust.marginals(whole).table)


def test_a_full_temporary_folder_is_explained(frame, small_batches, monkeypatch, refused):
    def full():
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", full)
    assert "Set TMPDIR" in refused("synth loans.csv --epsilon 1 -o out.csv")


@pytest.fixture
def sampling(monkeypatch, small_batches):
    monkeypatch.setattr("tabtrust.evaluation.tables._HELD_CELLS", 1_000)
    monkeypatch.setattr("tabtrust.evaluation.tables._FEWEST_SAMPLED", 1_000)


def test_the_marginals_of_long_tables_count_every_row(folder, sampling):
    """With few values the cells do not depend on the sample, so the errors are the same."""
    real, other = (
        loans(rows, seed).select("sex", "town.name", "approved", band=pl.col("risk") * 5 // 1)
        for seed, rows in enumerate([6_000, 4_000])
    )
    other = other.with_columns(pl.col("approved").shuffle(0))
    other[3_000, "town.name"] = "Bern"
    real.write_csv("real.csv")
    other.write_parquet("other.parquet")
    ours, theirs = (
        tabtrust.evaluate("real.csv", "other.parquet", min_cell=1),
        tabtrust.evaluate(real, other, min_cell=1),
    )
    assert [(each.rows, each.sampled) for each in ours.scope.inputs] == [(6000, 1000), (4000, 1000)]
    for own, true in zip(ours.usefulness.closeness, theirs.usefulness.closeness, strict=True):
        assert own.error.synthetic == pytest.approx(true.error.synthetic, abs=1e-9)
        assert [*own.error] == pytest.approx([*true.error], abs=0.012)


@pytest.mark.parametrize("copied", [0, 1_200])
def test_copies_are_sought_in_all_of_a_long_release(frame, sampling, copied):
    other = pl.concat([loans(9_000, seed=1), frame[:copied]])
    other.write_csv("other.csv")
    ours = tabtrust.evaluate("loans.parquet", "other.csv", target="defaulted")
    assert (ours.copying.proven, ours.scope.is_sampled) == (bool(copied), True)
    assert ours.copying.share == pytest.approx(copied / 3_000, abs=0.04)
    true = tabtrust.evaluate(frame, other).usefulness.closeness[1].error
    assert ours.usefulness.closeness[1].error.synthetic == pytest.approx(true.synthetic, rel=0.15)


@pytest.mark.parametrize(
    ("cells", "other"),
    [
        (pl.Series([0.7, 3], dtype=pl.Float32), pl.Float64),
        (pl.Series([datetime.date(2024, 1, 31)]), pl.Float64),
        (pl.Series([datetime.datetime(2024, 1, 31)]), pl.String),
        (pl.Series([datetime.datetime(2024, 1, 31)]), pl.Datetime("us", "UTC")),
        (pl.Series([True]), pl.Float64),
        (pl.Series([1.0]), pl.String),
        (pl.Series([1]), pl.Float64),
        (pl.Series(["a"], dtype=pl.Enum(["a"])), pl.Enum(["b"])),
    ],
)
def test_one_files_type_does_not_change_the_cells_of_another(folder, cells, other):
    (folder / "parts").mkdir()
    pl.DataFrame({"a": cells}).write_parquet("parts/1.parquet")
    alone = open_table("parts").read().texts("a").to_list()
    pl.DataFrame({"a": pl.Series([None], dtype=other)}).write_parquet("parts/2.parquet")
    assert open_table("parts").read().texts("a").to_list() == [*alone, None]


def test_a_folder_is_a_table_that_no_output_may_join(frame, cli, refused):
    frame.write_parquet("loans", partition_by="sex")
    assert cli("evaluate loans loans.parquet").code == 0
    assert "inside a folder" in refused("synth loans --epsilon 1 -o loans/new.parquet")


@pytest.mark.parametrize("block", [90, 396, 400])
def test_a_total_is_told_from_a_value_wherever_the_batches_end(folder, monkeypatch, block):
    monkeypatch.setattr("tabtrust.io.delimited._BLOCK", block)
    (folder / "plain.csv").write_text("g,d\n" + "a,1\nsum,0\n" * 41)
    (folder / "total.csv").write_text("g,d\n" + "a,1\nbcd,0\n" * 40 + "Total,40\n\n\n\n")
    assert len(open_table("plain.csv", peek=True).read()) == 82
    source = open_table("total.csv", peek=True)
    for read in source.batches, source.pieces()[-1]:
        with pytest.raises(InputError, match="looks like a total"):
            list(read())


def test_an_infinite_group_value_is_missing_when_rows_are_merged_too(frame, merging):
    frame[5, "income"] = np.inf
    frame.write_parquet("loans.parquet")
    options = {"groups": "income", "decision": "approved"}
    assert_alike(*(tabtrust.impact(each, **options).to_dict() for each in ("loans.parquet", frame)))


def test_a_column_with_no_name_is_an_index(frame):
    frame.rename({"person": ""}).write_parquet("loans.parquet")
    assert tabtrust.synth("loans.parquet", epsilon=1).table.columns == frame.columns[1:]


@pytest.mark.parametrize("weight", [None, "w"])
def test_one_wild_number_is_found_in_all_of_a_long_release(folder, sampling, weight):
    real, other = (
        loans(9_000, seed).select("sex", "risk", w=1 + (pl.col("sex") == "F")) for seed in range(2)
    )
    real.write_csv("real.csv")
    other.write_csv("good.csv")
    assert tabtrust.evaluate("real.csv", "good.csv", weight=weight).usable
    other[4_321, "risk"] = 1e6
    other.write_parquet("wild.parquet")
    ours, whole = (
        tabtrust.evaluate(*each, weight=weight, min_cell=1)
        for each in (("real.csv", "wild.parquet"), (real, other))
    )
    assert (ours.scope.is_sampled, ours.diagnosis.problems[0].kind) == (True, "wild numbers")
    found, true = (each.diagnosis.summaries[1].synthetic for each in (ours, whole))
    assert (found.mean, found.sd) == pytest.approx((true.mean, true.sd))


@pytest.mark.parametrize("analysis", ["income ~ sex + risk", "approved ~ sex"])
def test_a_model_does_not_depend_on_the_batches(frame, no_noise, analysis, request):
    def terms():
        result = tabtrust.stats("loans.csv", epsilon=20, analysis=analysis, row_is_person=True)
        return [(each.value, each.low, each.high) for each in result.analyses[0].terms]

    whole = terms()
    request.getfixturevalue("small_batches")
    assert whole and np.allclose(terms(), whole, rtol=1e-4)
