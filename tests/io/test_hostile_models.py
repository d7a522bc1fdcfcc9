"""Every kind of model file, with any one part replaced, is refused or used without a traceback."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linked_clinic import KEYS, SETTINGS, clinic, histories

import tabtrust
from tabtrust.io.archive import read_archive, write_archive

ODD_VALUES = [None, True, -1, 0, 10**9, 10**30, 1e308, float("nan"), "", "x", "%Q", [], [-1], {}]
ODD_ARRAYS = [
    lambda array: array[:-1],
    lambda array: array[::-1],
    lambda array: np.append(array, array),
    lambda array: np.full(array.shape, -1),
    lambda array: np.full(array.shape, 2**30),
    lambda array: np.full(array.shape, np.nan),
    lambda array: np.full(array.shape, 1e308),
    lambda array: array + 0.5,
    np.zeros_like,
]
SCORING = ["apply m t.csv -o out.csv"]
USES = {
    "synthetic": ["sample m -o out.csv --rows 20", "marginals m -o out.parquet"],
    "analysed": ["sample m -o out.csv --rows 200"],
    "database": ["sample m -o out.sqlite --replace --rows 20"],
    "histories": ["sample m -o out.csv --rows 20"],
    "auto": SCORING,
    "multicalibration": SCORING,
    "boost": SCORING,
    "scheme": SCORING,
    "scorecard": [*SCORING, "explain m t.csv -o out.csv --cutoff 0.5 --favourable high"],
}


def applicants(rows=600):
    rng = np.random.default_rng(0)
    town, age = rng.choice(["Hull", "York"], rows), rng.integers(18, 80, rows)
    chance = 0.1 + 0.4 * (town == "York") + 0.4 * (age > 40)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "town": town,
            "age": age,
            "seen": np.datetime64("2020-01-01") + rng.integers(0, 900, rows),
            "score": rng.uniform(0.3, 0.7, rows).round(2),
            "hired": rng.random(rows) < chance,
        }
    )


def fitted(kind, table):
    rest = table.drop("id")
    if kind == "synthetic":
        return tabtrust.synth(rest, epsilon=100, method="mst", groups=["town"], target="hired")
    if kind == "analysed":
        analysis = ["score ~ age * town", "cox: age, hired ~ town"]
        return tabtrust.synth(rest, epsilon=100, method="mst", analysis=analysis)
    if kind == "database":
        return tabtrust.synth(clinic(), schema=KEYS, epsilon=100, **SETTINGS)
    if kind == "histories":
        return tabtrust.synth(histories(clinic()), epsilon=100, person="patient", order="day")
    if kind == "scheme":
        return tabtrust.minimize(rest, label="hired")
    if kind == "scorecard":
        return tabtrust.train(table, label="hired", id="id")
    return tabtrust.calibrate(rest, label="hired", score="score", groups=["town"], method=kind)


@pytest.fixture(scope="module", params=USES)
def model(request, tmp_path_factory, small_simulations):
    path = tmp_path_factory.mktemp("model") / "m"
    fitted(request.param, applicants()).model.save(path)
    with zipfile.ZipFile(path) as archive:
        return request.param, {name: archive.read(name) for name in archive.namelist()}


def places(value, above=()):
    """The path to each part of a document. Of a long list, only the ends."""
    inside = value if isinstance(value, dict) else {}
    if isinstance(value, list) and value:
        inside = {0: value[0], len(value) - 1: value[-1]}
    return [above, *(path for key in inside for path in places(inside[key], (*above, key)))]


def changes(members):
    paths = places(json.loads(members["model.json"]))[1:]
    return [
        *((path, value) for path in paths for value in ODD_VALUES),
        *((name, change) for name in members if name != "model.json" for change in ODD_ARRAYS),
    ]


def save(members, place=None, change=None):
    members = dict(members)
    if isinstance(place, str):
        np.save(buffer := io.BytesIO(), change(np.load(io.BytesIO(members[place]))))
        members[place] = buffer.getvalue()
    elif place:
        part = document = json.loads(members["model.json"])
        for key in place[:-1]:
            part = part[key]
        part[place[-1]] = change
        members["model.json"] = json.dumps(document)
    with zipfile.ZipFile("m", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_the_unchanged_model_is_used(model, cli):
    applicants(5).write_csv("t.csv")
    save(model[1])
    assert [cli(line).code for line in USES[model[0]]] == [0] * len(USES[model[0]])


@settings(max_examples=8)
@given(st.data())
def test_a_changed_model_is_refused_or_used(model, cli, data):
    kind, members = model
    applicants(5).write_csv("t.csv")
    save(members, *data.draw(st.sampled_from(changes(members))))
    for line in USES[kind]:
        code, _, err = cli(line)
        assert code == 0 or (code == 2 and err.splitlines()[-1].startswith("Error: "))


@pytest.mark.parametrize("model", ["database"], indirect=True)
@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("tables",), []),
        (("is_one_table",), True),
        (("catalogue", "tables", 0, "name"), "rooms"),
        (("tables", 1, "links", "parent", "targets"), ["sex"]),
        (("tables", 1, "links", "lookups"), []),
        (("tables", 1, "shape", "stored"), []),
        (("tables", 1, "history", "gap_counts"), [1]),
        (("tables", 0, "own", "columns", 2, "high", -1), 1e300),
    ],
)
def test_a_linked_model_whose_parts_disagree_is_refused(model, refused, place, value):
    save(model[1], ("content", *place), value)
    assert "damaged" in refused("sample m -o out.sqlite --rows 20")


@pytest.mark.parametrize("model", ["database"], indirect=True)
@pytest.mark.parametrize("path", ["../wards.csv", "{}/wards.csv", "wards.sqlite#wards"])
def test_a_linked_model_cannot_name_a_file_outside_the_output(model, cli, folder, path):
    save(model[1], ("content", "formats"), {"wards": path.format(folder)})
    assert cli("sample m -o out --rows 20").code == 0
    assert {each.name for each in folder.iterdir()} == {"m", "out", "out.receipt.txt"}
    assert (folder / "out/wards.parquet").exists()


def claiming_little(content):
    """The size that the index gives for the only member."""
    at = content.rindex(b"PK\x01\x02") + 24
    return content[:at] + (100).to_bytes(4, "little") + content[at + 4 :]


@pytest.mark.parametrize(
    ("filler", "count", "disguise"),
    [(b" ", 2**26, bytes), (b" ", 2**26, claiming_little), (b"[],", 2**22, bytes)],
)
def test_a_small_file_cannot_fill_the_memory(filler, count, disguise, folder):
    save({"model.json": b"[" + filler * count + b"0]"})
    (folder / "m").write_bytes(disguise((folder / "m").read_bytes()))
    load = tabtrust.load_model
    tracemalloc.start()
    with pytest.raises(tabtrust.InputError, match="damaged"):
        load("m")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26


def test_a_real_model_that_packs_too_well_is_stored_unpacked(folder):
    write_archive(folder / "m", "test", {}, {"w": np.zeros(5_000_000)})
    assert read_archive("m", "test", lambda _, arrays: arrays["w"].size) == 5_000_000
