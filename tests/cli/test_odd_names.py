import json
from pathlib import Path

import polars as pl
import pytest

pytestmark = pytest.mark.usefixtures("seeded_noise", "folder")

COMMANDS = [
    "schema t.parquet -o s.json",
    "synth t.parquet --epsilon 5 -o out.csv --model m.model",
    "sample m.model -o more.parquet",
    "marginals m.model -o counts.csv",
]


def save(*names, value="x"):
    """The last column is free text, which gets its name into the summary."""
    columns = {name: [value, "y"] * 200 for name in names[:-1]}
    columns[names[-1]] = [f"note {number}" for number in range(400)]
    pl.DataFrame(columns).write_parquet("t.parquet")


def test_markup_in_names_and_values_is_escaped_in_every_report(cli):
    save("<script>a", "b", "<script>c", value="<img src=x>")
    for line in COMMANDS:
        assert cli(line, "--report", "r.html").code == 0
        page = Path("r.html").read_text(encoding="utf-8")
        assert "&lt;script&gt;a" in page
        assert "<script" not in page
        assert "<img" not in page


@pytest.mark.parametrize("option", ["", "--json"])
def test_control_characters_never_reach_the_terminal(option, cli):
    save("a\x1b]0;title\x07", "b\x9b2J\u202e\rforged", value="\x1b[31m")
    for line in COMMANDS:
        code, out, err = cli(f"{line} {option}")
        assert code == 0
        assert "forged" in out
        assert (out + err).replace("\n", "").isprintable()
    assert Path("out.csv.receipt.txt").read_bytes().decode().replace("\n", "").isprintable()


def test_control_characters_stay_out_of_error_messages(cli, refused):
    save("a", "b", value="\x1b]0;title\x07")
    cli(COMMANDS[1])
    assert "\\x1b]0;title\\x07" in refused("sample m.model -o a.csv --where a=z")
    assert refused("schema -o s.json", "no\nsuch\x1b.csv").isprintable()


@pytest.mark.parametrize("name", ["^a.*$", "*", "count", "table", "cell", "=1+1", "{0}[/b]"])
@pytest.mark.parametrize("value", ["x", "7", "true"])
def test_names_that_mean_something_to_a_library_are_just_names(name, value, cli):
    cells = [value, "false" if value == "true" else value] * 200
    pl.DataFrame({name: cells, "b": cells}).write_parquet("t.parquet")
    assert [cli(line).code for line in COMMANDS] == [0] * 4
    assert pl.read_parquet("more.parquet").columns == [name, "b"]
    for output in ("out.csv", "counts.csv"):
        draft = json.loads(cli(f"schema {output} -o s.json --json").out)
        assert {name, "b"} <= {field["name"] for field in draft["fields"]}


def test_formulas_are_defused_in_every_text_output(cli):
    save("=a", "b", "c", value="=HYPERLINK(1)")
    for line in COMMANDS:
        cli(line)
    for output in ("out.csv", "counts.csv"):
        cells = Path(output).read_text().replace("\n", ",").replace('"', "").split(",")
        assert {"'=a", "'=HYPERLINK(1)"} <= {*cells}
        assert not any(cell.startswith("=") for cell in cells)
