"""What one person alone holds appears in no output."""

import io
import json
import pickle
import re
import zipfile

import polars as pl
import pytest
from canaries import NUMBER, WORD, assert_silent, unpacked
from clinic import EPSILON, METHODS, patients, visits, write_csv
from replaying import record

import tabtrust
from tabtrust.cli.main import run

CANARY = {"age": str(NUMBER), "town": WORD, "fee": f"{NUMBER}.00", "seen": WORD}


@pytest.fixture
def synth(tmp_path, capfd):
    """Run the command with real noise. Gives its exit code and all that it printed or wrote."""
    folder = tmp_path / "outputs"
    folder.mkdir()

    def command(data, *options, output="out.csv"):
        files = {"-o": output, "--model": "m.zip", "--report": "r.html", "--ledger": "l.json"}
        paths = [part for flag, name in files.items() for part in (flag, str(folder / name))]
        code = run(["synth", str(data), "--epsilon", str(EPSILON), *paths, *options])
        printed = "".join(capfd.readouterr()).encode()
        return code, printed + b"".join(map(unpacked, folder.iterdir()))

    return command


@pytest.mark.parametrize(
    ("method", "output", "options"),
    [(method, "out.csv", ["--json"]) for method in METHODS]
    + [("auto", "out.parquet", [])]
    + [("mst", "out.csv", ["--json", "--groups", "town,age", "--target", "fee"])],
)
def test_a_unique_row_leaves_no_trace(synth, tmp_path, method, output, options):
    data = write_csv(tmp_path / "in.csv", [CANARY, *patients()])
    code, content = synth(data, "--method", method, *options, output=output)
    assert code == 0
    assert b"Leeds" in content
    assert_silent(content)


def test_a_value_that_fills_one_persons_1000_rows_leaves_no_trace(synth, tmp_path):
    data = write_csv(tmp_path / "in.csv", [CANARY | {"patient": WORD}] * 1_000 + visits())
    code, content = synth(data, "--person", "patient", "--rows-per-person", "3", "--json")
    assert code == 0
    assert_silent(content)


@pytest.mark.parametrize(
    ("options", "expected"), [([], 2), (["--row-is-person", "--json"], 0), (["--dry-run"], 0)]
)
def test_an_id_that_fills_1000_rows_leaves_no_trace(synth, tmp_path, options, expected):
    ids = {"patient": WORD, "mrn": str(NUMBER), "last_name": WORD}
    rows = [row | ids for row in patients(1_000)] + [ids | row | {"mrn": "1"} for row in visits()]
    code, content = synth(write_csv(tmp_path / "in.csv", rows), "--method", "mst", *options)
    assert code == expected
    assert_silent(content)


@pytest.mark.parametrize(
    ("options", "expected"), [([], 2), (["--dry-run"], 2), (["--no-header", "--json"], 0)]
)
def test_the_first_row_of_a_file_with_no_header_leaves_no_trace(synth, tmp_path, options, expected):
    data = write_csv(tmp_path / "in.csv", [CANARY | {"seen": "x"}, *patients()], header=False)
    code, content = synth(data, *options)
    assert code == expected
    assert_silent(content)


def test_a_first_row_of_words_is_not_taken_for_a_header_if_others_share_one(synth, tmp_path):
    rows = [{"name": WORD, "town": "York"}] + [{"name": "Ann", "town": "York"}] * 50
    code, content = synth(write_csv(tmp_path / "in.csv", rows, header=False))
    assert code == 2
    assert_silent(content)


@pytest.mark.parametrize(
    "line",
    [f"{NUMBER},{WORD},1,2,3".encode(), f'{NUMBER},"{WORD}'.encode(), b"1,\xff" + WORD.encode()],
    ids=["too many cells", "an open quotation", "a wrong encoding"],
)
def test_the_message_for_a_broken_line_quotes_none_of_it(synth, tmp_path, line):
    data = tmp_path / "in.csv"
    data.write_bytes(b"age,town\n40,York\n" + line + b"\n41,Hull\n")
    code, content = synth(data)
    assert code == 2
    assert b"line 3" in content
    assert_silent(content)


def test_a_pickled_release_does_not_carry_the_real_table():
    release = tabtrust.synth(pl.DataFrame([CANARY, *patients()]), epsilon=1, method="mst")
    assert_silent(pickle.dumps(release))


def published(columns, canary, **settings):
    """The JSON, and every output as bytes, for a table that has the `canary` as its first row."""
    table = pl.DataFrame(columns).cast(pl.String)
    first = pl.DataFrame([[*map(str, canary)]], schema=table.schema, orient="row")
    outputs = record(pl.concat([first, table]), **settings).outputs
    with zipfile.ZipFile(io.BytesIO(outputs.pop("model"))) as model:
        files = [*map(model.read, model.namelist())]
    files += [each if isinstance(each, bytes) else str(each).encode() for each in outputs.values()]
    return outputs, b"\n".join(files)


def laws_in(outputs):
    return {law["kind"]: law["statement"] for law in json.loads(outputs["json"])["laws"]}


@pytest.mark.usefixtures("seeded_noise")
class TestWhatIsFoundBetweenAndWithinColumns:
    @pytest.mark.parametrize("declared", [False, True])
    @pytest.mark.parametrize("canary", [(WORD, NUMBER), ("town 1", WORD)])
    def test_a_lookup_has_no_rare_key_or_value(self, rng, canary, declared):
        towns = rng.integers(8, size=3_000)
        columns = {
            "town": [f"town {at}" for at in towns],
            "region": [f"region {at % 4}" for at in towns],
        }
        settings = {"schema": {"rules": [{"lookup": [*columns]}]}} if declared else {}
        outputs, content = published(columns, canary, epsilon=4, **settings)
        assert declared or "lookup" in laws_in(outputs)
        assert b"town 5,region 1" in content
        assert b"town 5,region 2" not in content
        assert_silent(content)

    def test_a_formula_does_not_take_its_constant_from_one_row(self, rng):
        net = rng.uniform(100, 900, 3_000).round(2)
        columns = {"net": net, "tax": (0.17 * net).round(2)}
        outputs, content = published(columns, (1, NUMBER), epsilon=8)
        assert laws_in(outputs)["formula"] == "tax = 0.17 * net."
        assert_silent(content)

    def test_a_gap_does_not_stretch_to_one_row(self, rng):
        start = rng.integers(1_000, 9_000, 3_000)
        columns = {"start": start, "end": start + rng.integers(5, 40, 3_000)}
        outputs, content = published(columns, (5_000, 5_000 + NUMBER), epsilon=8)
        # The statement rounds the gap's ends, so the canary's own digits would not show in it.
        assert re.fullmatch(r"end is start plus \d to \d\d\.", laws_in(outputs)["gap"])
        assert str(5_000 + NUMBER).encode() not in content
        assert_silent(content)

    def test_no_parent_code_is_the_prefix_of_one_row(self, rng):
        columns = {"icd": [f"V{at / 100:.2f}" for at in rng.integers(1_000, 1_400, 3_000)]}
        outputs, content = published(columns, [f"Q{NUMBER}"], epsilon=1, method="mst")
        assert re.search(rb"V1[\d.]*\*", outputs["out.csv"])
        assert not re.search(rb'[\s">]Q\d*\*[\s",<]', content)
        assert_silent(content)

    def test_a_grid_does_not_bend_to_one_row(self, rng):
        columns = {"loan": 500 * rng.integers(2, 400, 3_000)}
        outputs, content = published(columns, [NUMBER], epsilon=1, method="mst")
        assert set(pl.read_csv(outputs["out.csv"])["loan"].drop_nulls() % 500) == {0}
        assert_silent(content)

    def test_fresh_keys_take_nothing_from_a_real_one(self, rng):
        ids = rng.permutation(3_000) + 70_000
        columns = {"mrn": ids, "patient_id": [f"p{at}" for at in ids], "sex": ids % 2}
        columns["stamp"] = [f"{rng.bytes(6).hex()}x" for _ in ids]
        canary = NUMBER, WORD, 0, f"{WORD}7"
        outputs, content = published(columns, canary, epsilon=8, method="mst")
        keys = pl.read_csv(outputs["out.csv"]).drop("sex")
        assert all(each.is_unique().all() for each in keys)
        assert_silent(content)
