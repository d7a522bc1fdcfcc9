"""What one person alone holds, in keys and in grandchildren, appears in no output."""

import json
from pathlib import Path

import polars as pl
import pytest
from canaries import NUMBER, WORD, assert_silent, unpacked
from linked_clinic import KEYS, clinic, histories, with_person

pytestmark = pytest.mark.usefixtures("small_simulations")

PACKAGE = "in/datapackage.json --person patients --order visits.day --public wards"
CANARIES = with_person(
    with_person(clinic(), WORD, alike=True, first=True, cell=WORD),
    str(NUMBER),
    alike=True,
    cell=str(NUMBER),
)


@pytest.fixture
def synth(cli, folder):
    """Gives the exit code, and all that was printed or written."""

    def command(tables, line, output):
        for name in ("in", "made"):
            (folder / name).mkdir()
        for name, frame in (tables | {"histories": histories(tables)}).items():
            frame.write_csv(f"in/{name}.csv")
        resources = [each | {"path": f"{each['name']}.csv"} for each in KEYS["resources"]]
        Path("in/datapackage.json").write_text(json.dumps({"resources": resources}))
        files = f"-o made/{output} --model made/m.zip --report made/r.html --ledger made/l.json"
        code, out, err = cli(f"synth {line} --epsilon 30 --json {files}")
        written = (path for path in Path("made").rglob("*") if path.is_file())
        return code, (out + err).encode() + b"".join(map(unpacked, written))

    return command


@pytest.mark.parametrize(
    ("line", "output", "common"),
    [
        (PACKAGE, "out", b"urine"),
        ("in/histories.csv --person patient --order day", "out.csv", b"2022-"),
    ],
)
def test_a_person_with_a_thousand_rows_leaves_no_trace(synth, line, output, common):
    code, content = synth(CANARIES, line, output)
    assert code == 0 and common in content
    assert_silent(content)


@pytest.mark.parametrize(
    ("table", "change", "cause"),
    [
        ("visits", lambda rows: rows.filter(pl.col("patient") != WORD), b"orphans"),
        ("patients", lambda rows: pl.concat([rows, rows.head(1)]), b"share a value"),
    ],
)
def test_a_refusal_quotes_no_key(synth, table, change, cause):
    code, content = synth(CANARIES | {table: change(CANARIES[table])}, PACKAGE, "out")
    assert code == 2 and cause in content
    assert_silent(content)
