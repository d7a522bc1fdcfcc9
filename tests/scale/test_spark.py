"""Real executors, in processes of their own, give what a local job gives."""

import datetime
import json

import polars as pl
import pytest
from linked_clinic import KEYS, SETTINGS, clinic, histories
from long_tables import assert_alike, exact_counts, loans
from polars.testing import assert_frame_equal

import tabtrust
from tabtrust.cluster import session_of
from tabtrust.errors import InputError
from tabtrust.io.reading import open_table

pytestmark = pytest.mark.spark
MASTER = "local-cluster[2,1,2048]"
LOANS = loans()
GROUPS = ["sex", "town.name"]


@pytest.fixture(scope="module")
def spark():
    session = session_of(MASTER)
    yield session
    session.stop()


@pytest.fixture(scope="module")
def remote(spark):
    return spark.createDataFrame(LOANS.to_arrow())


def local(frame):
    return pl.DataFrame(frame.toArrow())


@pytest.mark.parametrize(("partitions", "limit"), [(1, None), (7, 2)])
def test_counts_and_the_limit_per_person_hold_across_partitions(remote, partitions, limit):
    counts = exact_counts(open_table(remote.repartition(partitions)), limit)
    assert counts == exact_counts(open_table(LOANS), limit)


def test_executors_read_the_pieces_of_a_file(spark, folder, monkeypatch):
    monkeypatch.setattr("tabtrust.io.source.BATCH_CELLS", 1_500)
    LOANS.write_csv("loans.csv")
    LOANS.write_parquet("loans.parquet")
    for name in "loans.csv", "loans.parquet":
        source = open_table(tabtrust.OnSpark(name, spark))
        assert exact_counts(source) == exact_counts(open_table(name))


def test_without_noise_statistics_are_the_local_ones(remote, no_noise):
    options = {"by": GROUPS, "mean": "income", "median": "income", "person": "person"}
    ours, theirs = (
        tabtrust.stats(each, epsilon=20, rows_per_person=2, **options).to_dict()
        for each in (remote.repartition(3), LOANS)
    )
    assert ours == theirs


@pytest.mark.parametrize("analysis", ["income ~ sex + risk", "approved ~ sex"])
def test_without_noise_a_model_is_the_local_one(remote, no_noise, analysis):
    ours, theirs = (
        tabtrust.stats(each, epsilon=20, analysis=analysis, row_is_person=True).analyses[0].terms
        for each in (remote.repartition(3), LOANS)
    )
    assert theirs
    assert [each.low for each in ours] == pytest.approx([each.low for each in theirs], rel=1e-4)


def test_without_noise_synthesis_measures_the_local_counts(remote, no_noise):
    options = {"epsilon": 5, "method": "mst", "person": "person", "rows_per_person": 3}
    ours, theirs = (tabtrust.synth(each, **options) for each in (remote.repartition(3), LOANS))
    assert_frame_equal(tabtrust.marginals(ours).table, tabtrust.marginals(theirs).table)
    assert local(ours.table).schema == theirs.table.schema


def test_executors_draw_the_same_rows_for_a_seed(spark, rng):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(int(at)) for at in rng.poisson(9, 3000)]
    model = tabtrust.synth(LOANS["sex", "town.name"].with_columns(day=pl.Series(days)), epsilon=5)
    here, there = (tabtrust.sample(model, rows=500, seed=3, spark=each) for each in (None, spark))
    assert_frame_equal(local(there.table), here.table)


@pytest.mark.parametrize("is_database", [True, False])
def test_without_noise_linked_synthesis_gives_the_local_people(
    spark, is_database, small_simulations, no_noise, monkeypatch
):
    monkeypatch.setattr("tabtrust.synthesis.linked.release._BATCH_CELLS", 4_000)

    def spread(frame):
        return spark.createDataFrame(frame.to_arrow()).repartition(3)

    if is_database:
        here, options = clinic(), {"schema": KEYS, **SETTINGS}
        there = {name: spread(frame) for name, frame in here.items()}
    else:
        here, options = histories(clinic()), {"person": "patient", "order": "day"}
        there = spread(here)
    ours, theirs = (tabtrust.synth(each, epsilon=20, **options) for each in (there, here))
    for name in theirs.model.written:
        assert_frame_equal(local(ours.tables[name]), theirs.tables[name])
    for name in theirs.model.public:
        assert_frame_equal(local(ours.tables[name]), theirs.tables[name], check_row_order=False)


def test_the_command_line_makes_and_samples_a_package(spark, cli, folder, small_simulations):
    resources = [each | {"path": f"{each['name']}.csv"} for each in KEYS["resources"]]
    (folder / "datapackage.json").write_text(json.dumps({"resources": resources}))
    for name, frame in clinic().items():
        frame.write_csv(f"{name}.csv")
    line = "synth datapackage.json --person patients --public wards --epsilon 20 --model m"
    assert cli(f"{line} -o out.sqlite --spark", MASTER).code == 0
    assert cli("sample m --seed 1 -o there --spark", MASTER).code == 0
    assert cli("sample m --seed 1 -o here").code == 0
    assert_frame_equal(pl.read_csv("there/tests.csv"), pl.read_csv("here/tests.csv"))


def test_impact_and_audit_equal_the_local_ones(remote):
    from pyspark.sql.functions import array

    wider = remote.repartition(4).withColumn("unused", array("sex"))
    options = {"groups": GROUPS, "score": "risk", "weight": "weight"}
    assert_alike(*(tabtrust.impact(each, **options).to_dict() for each in (wider, LOANS)))
    options |= {"label": "defaulted", "search": False}
    assert_alike(*(tabtrust.audit(each, **options).to_dict() for each in (wider, LOANS)))


def test_an_audit_of_merged_scores_is_exact_in_counts_and_close_in_ranks(spark, folder):
    loans(1_200_000)["sex", "risk", "defaulted"].write_parquet("many.parquet")
    options = {"groups": "sex", "score": "risk", "label": "defaulted", "cutoff": 0.37}
    ours = tabtrust.audit(tabtrust.OnSpark("many.parquet", spark), **options)
    theirs = tabtrust.audit("many.parquet", search=False, **options)
    assert "merged" in repr(ours) and "not run" in repr(ours)
    for own, true in zip(ours.tables[0].rows, theirs.tables[0].rows, strict=True):
        assert own.confusion == true.confusion
        assert [band.count for band in own.curve] == [band.count for band in true.curve]
        for name, estimate in true.metrics.items():
            room = 5e-4 if name in ("auc", "ks", "log_loss", "brier") else 1e-9
            assert own.metrics[name].value == pytest.approx(estimate.value, abs=room)


def test_apply_gives_a_spark_table_with_the_same_types(remote):
    fitted = tabtrust.calibrate(LOANS.drop("person"), label="defaulted", score="risk")
    typed = remote.selectExpr("*", "cast(person as decimal(9,2)) d", "current_timestamp() t")
    applied = tabtrust.apply(fitted, typed)
    assert applied.table.dtypes == [*typed.dtypes, ("prediction", "double")]
    assert_frame_equal(local(applied.table.drop("d", "t")), tabtrust.apply(fitted, LOANS).table)
    assert applied.to_dict()["unscored"] == LOANS["risk"].null_count()


def test_evaluate_takes_spark_tables(spark, remote):
    other = loans(seed=1)
    ours = tabtrust.evaluate(remote, spark.createDataFrame(other.to_arrow()))
    # The yardsticks are drawn by position, and Spark's rows have no order.
    errors = (
        [each.error.synthetic for each in result.usefulness.closeness]
        for result in (ours, tabtrust.evaluate(LOANS, other))
    )
    assert_alike(*errors)


def test_an_empty_table_is_like_a_local_one(remote):
    assert tabtrust.synth(remote.limit(0), epsilon=1).table.columns == LOANS.columns
    with pytest.raises(InputError, match="no rows"):
        tabtrust.impact(remote.limit(0), groups="sex", decision="approved")


def test_the_command_line_and_an_executors_message(spark, cli, refused, folder):
    LOANS.write_csv("loans.csv")
    line = "impact loans.csv --groups sex --score risk --json"
    assert_alike(json.loads(cli(line, "--spark", MASTER).out), json.loads(cli(line).out))
    with (folder / "loans.csv").open("a") as file:
        file.write("1," * 20)
    assert "21 cells" in refused("synth loans.csv --epsilon 1 -o out.csv --spark", MASTER)


def test_a_column_named_like_an_arrays_attribute_is_a_column(remote):
    frame = remote.selectExpr("sex as shape", "monotonically_increasing_id() % 3 = 0 as hired")
    there, here = (
        tabtrust.impact(each, decision="hired", groups=["shape"]) for each in (frame, local(frame))
    )
    assert_frame_equal(pl.DataFrame(there.table), here.table)
