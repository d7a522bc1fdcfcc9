"""What one person alone holds appears in no output."""

import io
import pickle
import zipfile

import numpy as np
import polars as pl
import pytest
from clinic import EPSILON, METHODS, patients, visits, write_csv

import tabtrust
from tabtrust.cli.main import run

WORD, NUMBER = "Zyxwvutsbury", 8_675_309_421_337
CANARY = {"age": str(NUMBER), "town": WORD, "fee": f"{NUMBER}.00", "seen": WORD}


def assert_silent(content):
    for sign in (WORD, str(NUMBER), f"{NUMBER:,}", f"{NUMBER:.12e}".partition("e")[0]):
        assert sign.encode() not in content
    for kind in (np.int64, np.float64):
        assert kind(NUMBER).tobytes() not in content


def unpacked(path):
    if path.suffix == ".parquet":
        plain = io.BytesIO()
        pl.read_parquet(path).write_ipc(plain)
        return path.read_bytes() + plain.getvalue()
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return path.read_bytes() + b"".join(map(archive.read, archive.namelist()))
    return path.read_bytes()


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
