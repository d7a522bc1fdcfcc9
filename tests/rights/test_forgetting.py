"""After forgetting, the model is the one that training without them gives."""

import copy
import datetime
import pickle
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from borrowers import borrowers, trained
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier

import tabtrust
from tabtrust.parsing.conventions import UnclearError


def without(table, ids):
    return table.filter(~pl.col("id").is_in(list(ids)))


def awkward(seed: int) -> pl.DataFrame:
    """Several rows a person, a category on the edge of rarity, and one text among numbers."""
    rng, table = np.random.default_rng(seed), borrowers(400, seed)
    persons = np.append(np.arange(250), rng.integers(0, 250, 150))
    return table.with_columns(
        id=persons,
        home=np.select([persons < 12, persons == 12], ["boat", "cave"], table["home"]),
        debt=np.where(persons == 13, "refused", table["debt"].cast(pl.String)),
        shoe=pl.when(pl.Series(persons % 15 > 0)).then("shoe"),
    )


@settings(max_examples=20)
@given(
    st.integers(0, 99),
    st.lists(st.lists(st.integers(0, 14) | st.integers(0, 249), max_size=25), max_size=5),
    st.booleans(),
)
def test_any_sequence_of_removals_gives_a_fresh_fit(seed, requests, coarse):
    table = awkward(seed)
    model, gone = trained(table, coarse=coarse), set()
    for request in requests:
        assert model.forget(set(request) - gone) == len(set(request) - gone)
        gone |= set(request)
        assert model.fingerprint == copy.copy(model).fingerprint
    fresh = trained(without(table, gone).reverse(), coarse=coarse)
    assert model.fingerprint == fresh.fingerprint
    assert (model.predict(table) == fresh.predict(table)).all()


def test_one_by_one_on_adult_every_fingerprint_is_new_and_the_file_is_a_fresh_fits(folder, rng):
    table = tabtrust.adult().head(8000).with_row_index("id")
    table = table.with_columns(bad=pl.col("income") == ">50K").drop("income")
    model, ids, seen = trained(table), rng.permutation(8000)[:400].tolist(), set()
    for each in ids:
        model.forget(each)
        seen.add(model.fingerprint)
    model.save("forgot")
    trained(without(table, ids)).save("fresh")
    assert len(seen) == 400
    assert Path("forgot").read_bytes() == Path("fresh").read_bytes()


def test_without_its_only_text_a_column_is_as_if_it_had_been_numbers():
    model = trained(table := awkward(0))
    model.forget(13)
    assert model.fingerprint == trained(without(table, [13]).cast({"debt": float})).fingerprint


def saved(table, name, separator=",", gone=(), **settings):
    table.write_csv("t.csv", separator=separator)
    model = trained("t.csv", **settings)
    model.forget(gone)
    model.save(name)
    return Path(name).read_bytes()


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("unclear", "signs", "stated", "role"),
    [
        ("{}.234", ("{},5", "{}.5"), {"decimal": "comma"}, {}),
        ("{},234", ("{},5", "{}.5"), {"decimal": "point"}, {}),
        ("{}/02/2024", ("2{}/01/2024", "01/2{}/2024"), {"dates": "month-first"}, {}),
        ("{}/02/2024", ("2{}/01/2024", "01/2{}/2024"), {"dates": "day-first"}, {"consent": "x"}),
    ],
)
def test_those_who_leave_never_change_how_the_others_cells_are_read(
    unclear, signs, stated, role, separator, folder
):
    table, gone = borrowers(60), [f"p{each}" for each in range(7)]
    for own in ([0] * 7, [1] * 7, [0] * 6 + [1], [1] * 6 + [0]):
        cells = [signs[each].format(at) for at, each in enumerate(own)]
        table = table.with_columns(
            x=pl.Series(cells + [unclear.format(1 + at % 9) for at in range(53)])
        )
        files, rest = set(), without(table, gone)
        for rows, ids in ((table, gone), (rest, [])):
            with suppress(UnclearError):
                files.add(saved(rows, "m", separator, ids, **role))
        told = {"layout": tabtrust.Layout(**stated), **role}
        assert len(files) <= 1
        assert saved(table, "m", separator, gone, **told) == saved(rest, "n", separator, **told)


@pytest.mark.parametrize("separator", ",\t")
def test_the_commas_of_another_column_never_turn_a_point_into_thousands(separator, folder):
    table = borrowers(60).select("id", "bad", x=pl.lit("1.234"), y=pl.lit("3"))
    table[0, "y"] = "0,5"
    with suppress(UnclearError):
        assert saved(table, "m", separator, ["p0"]) == saved(table[1:], "n", separator)


def test_a_column_that_shows_one_order_of_dates_needs_no_option_and_a_mixed_one_does():
    table = borrowers(60).with_columns(x=pl.lit("01/02/2024"))
    table[0, "x"] = "25/01/2024"
    plain = table.with_columns(pl.col("x").str.to_date("%d/%m/%Y"))
    assert trained(table).fingerprint == trained(plain).fingerprint
    table[1, "x"] = "01/25/2024"
    with pytest.raises(tabtrust.InputError, match="dates="):
        trained(table)


def test_the_file_does_not_depend_on_the_order_of_a_persons_rows(folder):
    table = awkward(0)
    assert saved(table, "m", gone=[3]) == saved(without(table, [3]).reverse(), "n")


def test_the_file_keeps_no_spelling_of_the_label_that_only_the_forgotten_had(folder):
    table = borrowers(60).with_columns(pl.col("bad").cast(str))
    table[0, "bad"] = "Yes"
    assert saved(table, "m", gone=["p0"]) == saved(table[1:], "n")


def test_a_label_that_cannot_be_read_by_itself_is_refused():
    table = borrowers(60).with_columns(bad=pl.format("{}.50", pl.col("bad").cast(int)))
    with pytest.raises(tabtrust.InputError, match="Recode 'bad'"):
        trained(table, positive="1.5")


def test_a_moment_with_a_zone_is_the_same_in_a_frame_and_in_its_file(folder):
    moments = pl.Series([datetime.datetime(2024, 1 + at % 3, 1) for at in range(60)])
    table = borrowers(60).with_columns(x=moments.dt.replace_time_zone("Europe/Berlin"))
    trained(table).save("frame")
    assert saved(table, "file") == Path("frame").read_bytes()


def test_the_fit_follows_an_outcome_that_becomes_rare_and_survives_losing_everyone(folder):
    model = trained(table := borrowers(500))
    defaulters = table.filter("bad")["id"].to_list()
    for each in defaulters[3:]:
        model.forget(each)
    assert model.fingerprint == trained(without(table, defaulters[3:])).fingerprint
    model.forget(table["id"], skip_unknown=True)
    model.save("empty")
    assert (tabtrust.load_model("empty").predict(table) == 0.5).all()


@pytest.fixture
def model_file(cli):
    table = borrowers(400).with_columns(
        until=pl.when(pl.int_range(400) < 30).then(pl.date(2030, 1, pl.int_range(400) % 30 + 1))
    )
    table[399, "id"], table[399, "home"], table[399, "debt"] = "zelda-77", "windmill", 9_876_000
    table.write_csv("t.csv")
    assert cli("train t.csv --label bad --id id --consent until -o m").code == 0
    return table


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def fresh_print(table, ids):
    return trained(without(table, ids), consent="until").fingerprint


def test_nothing_of_a_forgotten_person_is_in_any_file_or_pickle(cli, model_file, folder):
    Path("ids.csv").write_text("id\nzelda-77\n")
    traces = b"zelda", b"windmill", np.int64((6 + 15) * 9000 + 8876).tobytes()
    assert all(each in unpacked("m") for each in traces)
    in_memory = tabtrust.load_model("m")
    code, out, _ = cli("forget m ids.csv --report r.html")
    in_memory.forget("zelda-77")
    (certificate,) = (each.read_bytes() for each in folder.glob("m.*.certificate.txt"))
    kept = unpacked("m"), certificate, Path("r.html").read_bytes(), pickle.dumps(in_memory)
    assert code == 0
    assert not any(trace in each for trace in traces for each in (*kept, out.encode()))
    assert fresh_print(model_file, ["zelda-77"]).encode() in certificate
    assert Path("m").stat().st_mode & 0o077 == 0


def test_consent_lasts_through_its_last_day(cli, model_file):
    assert cli("forget m --expired 2030-01-04").code == 0
    assert cli("fingerprint m").out.strip() == fresh_print(model_file, ["p0", "p1", "p2"])


def test_an_unknown_id_stops_the_whole_request_unless_it_is_skipped(cli, refused, model_file):
    Path("ids.csv").write_text("id\np1\nnobody\n")
    Path(".m.lock").touch()
    assert "'nobody', so nobody was forgotten" in refused("forget m ids.csv")
    assert "skipped: 1 id" in cli("forget m ids.csv --skip-unknown").out
    assert tabtrust.load_model("m").fingerprint == fresh_print(model_file, ["p1"])


def test_in_memory_a_refused_request_changes_nothing():
    model = trained(borrowers(100).with_columns(id=pl.int_range(100)))
    before = model.fingerprint
    for settings_ in ({"ids": [1, 500]}, {"ids": [1], "certificate": "c.pdf"}):
        with pytest.raises(tabtrust.InputError):
            tabtrust.forget(model, **settings_)
    assert model.fingerprint == before
    assert tabtrust.forget(model, [1, "1", 1.0, "2.0"]).people == 2


def test_requests_at_once_lose_none(model_file):
    ids = ["p1", "p2", "p3", "p4"]
    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda each: tabtrust.forget("m", [each]), ids))
    assert sorted(each.rows_left for each in done) == [396, 397, 398, 399]
    assert len({each.file for each in done}) == 4
    assert tabtrust.load_model("m").fingerprint == fresh_print(model_file, ids)


def test_threads_that_share_a_model_in_memory_take_turns():
    model = trained(table := borrowers(1000))
    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda each: tabtrust.forget(model, [each]), table["id"][:200]))
        list(pool.map(model.forget, table["id"][200:400]))
    assert {each.rows for each in done} == {1}
    assert model.fingerprint == trained(table[400:]).fingerprint


def test_a_table_is_not_mistaken_for_the_ids_in_its_heading():
    table = borrowers(100)
    with pytest.raises(tabtrust.InputError, match="column of ids"):
        trained(table).forget(table[:1].to_pandas(), skip_unknown=True)


KILLED = """
import os, pathlib, signal, sys, tabtrust
replace = pathlib.Path.replace
def dying(*paths):
    if sys.argv[1] == "after":
        replace(*paths)
    os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.replace = dying
tabtrust.forget("m", ["p1"])
"""


@pytest.mark.parametrize(("when", "gone"), [("before", []), ("after", ["p1"])])
def test_a_kill_leaves_the_old_model_or_the_new_and_the_next_run_clears_up(
    when, gone, model_file, folder
):
    assert subprocess.run([sys.executable, "-c", KILLED, when]).returncode == -signal.SIGKILL
    assert tabtrust.load_model("m").fingerprint == fresh_print(model_file, gone)
    assert not list(folder.glob("*.certificate.txt"))
    tabtrust.forget("m", ["zelda-77"])
    assert not any(
        b"zelda" in unpacked(each) for each in folder.iterdir() if zipfile.is_zipfile(each)
    )


def test_weights_that_the_rows_do_not_give_are_refused(refused, model_file):
    with zipfile.ZipFile("m") as old, zipfile.ZipFile("edited", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"rent"', b'"tent"', name == "model.json"))
    assert "damaged" in refused("fingerprint edited")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("forget m", "Say whom to forget"),
        ("forget m --expired soon", "needs a date"),
        ("forget card --expired 2031-01-01", "An export has no rows"),
        ("forget m wrong.csv", "column 'id'"),
        ("forget m --expired 2031-01-01 --certificate c.pdf", ".txt or .html"),
        ("export m -o m", "is an input"),
        ("train t.csv --label bad --id bad -o n", "a column of their own"),
        ("train t.csv --label home --id id -o n", "--positive"),
        ("train t.csv --label bad --id until -o n", "Row 31 has no 'until'"),
        ("train t.csv --label bad --id id --consent age -o n", "needs dates"),
        ("train t.csv --label bad --id id --features id -o n", "No column is left"),
    ],
)
def test_bad_input_gets_its_cause(line, cause, cli, refused, model_file):
    assert cli("export m -o card").code == 0
    Path("wrong.csv").write_text("who\np1\n")
    for name in (".m.lock", ".card.lock"):
        Path(name).touch()
    assert cause in refused(line)


def test_training_warns_of_a_leak_and_of_a_column_that_is_stored_for_nothing():
    table = borrowers(300).with_columns(echo=pl.col("bad") * pl.col("shoe"), name=pl.col("id"))
    result = tabtrust.train(table, label="bad", id="id", features=["echo", "name"])
    leak, idle, _ = result.to_dict()["warnings"]
    assert "by echo" in leak and "from name" in idle


def test_the_certificates_options_give_the_file_even_if_a_column_has_become_a_copy(cli, rng):
    sex, differs = rng.integers(0, 2, 600), np.arange(600) < 60
    table = borrowers(600).with_columns(sex=sex, club=sex ^ differs)
    trained(table).save("m")
    options = tabtrust.forget("m", table["id"][:60].to_list()).options
    table[60:].write_csv("rest.csv")
    assert "club" in options and "club" not in trained("rest.csv").columns
    assert cli(f"train rest.csv --label bad --id id -o fresh {options}").code == 0
    assert Path("m").read_bytes() == Path("fresh").read_bytes()


def test_a_file_of_the_first_release_forgets_by_its_own_rule_for_rare_texts(folder, rng):
    table = borrowers(13_000).select("id", "bad", code=pl.format("z{}", pl.int_range(13_000) // 12))
    trained(table, min_share=0.001).save("new")
    with zipfile.ZipFile("new") as new, zipfile.ZipFile("old", "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b'"min_share": 0.001,', b""))
    done = tabtrust.forget("old", ["p1"])
    assert done.fingerprint == trained(without(table, ["p1"]), min_share=0.001).fingerprint
    assert done.options.endswith("--min-share 0.001")


def test_a_sharded_ensemble_refits_one_shard_and_equals_a_fresh_one():
    table = borrowers(300).with_columns(id=pl.int_range(300) // 2)
    sharded = tabtrust.ShardedClassifier(ExtraTreesClassifier(3), shards=5)

    def fitted(rows):
        return clone(sharded).fit(rows["debt", "age"].to_pandas(), rows["bad"], rows["id"])

    model, features = fitted(table), table["debt", "age"].to_pandas()
    old, before = list(model.models_), model.predict_proba(features)
    with pytest.raises(tabtrust.InputError, match="'999'"):
        model.forget([7, 999])
    model.forget(7)
    assert sum(a is not b for a, b in zip(old, model.models_, strict=True)) == 1
    assert (model.predict_proba(features) != before).any()
    fresh = fitted(without(table, [7]))
    assert (model.predict_proba(features) == fresh.predict_proba(features)).all()


def test_a_sharded_ensemble_keeps_no_text_of_the_forgotten_and_says_when_it_is_empty():
    table = borrowers(60).with_columns(home=pl.format("the windmill of {}.", "id"))
    model = tabtrust.ShardedClassifier(DummyClassifier(), 3)
    model.fit(table["home", "age"], table["bad"], table["id"])
    assert b"windmill of p7." in pickle.dumps(model)
    assert b"windmill of p7." not in pickle.dumps(model.forget("p7"))
    with pytest.raises(tabtrust.InputError, match="Everyone"):
        model.forget(without(table, ["p7"])["id"]).predict(table)


def test_ids_need_no_header_and_no_certificate_is_replaced(folder, rng):
    table = pl.DataFrame({"id": range(200), "x": rng.random(200), "y": rng.random(200) < 0.5})
    model = tabtrust.train(table, label="y", id="id").model
    (folder / "ids.csv").write_text("3\n4\n")
    bare = tabtrust.Layout(no_header=True)
    assert tabtrust.forget(model, "ids.csv", layout=bare, certificate="c.txt").people == 2
    with pytest.raises(tabtrust.InputError, match="only proof"):
        tabtrust.forget(model, [5], certificate="c.txt")
    with pytest.raises(tabtrust.InputError, match="single id in a list"):
        tabtrust.forget(model, "5")
    assert len(model) == 198
