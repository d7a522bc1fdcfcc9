"""What reading and writing need of the install, the temporary folder and the standard streams."""

import os
import tempfile
import tomllib
from pathlib import Path

import polars as pl
import pytest

import tabtrust

ROOT = Path(tabtrust.__file__).parents[2]
pytestmark = pytest.mark.usefixtures("folder")


def settings():
    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def test_the_plain_install_has_every_reader_and_the_old_extras_still_exist():
    project = settings()["project"]
    assert {"fastexcel", "pyreadstat"} <= {each.split(">")[0] for each in project["dependencies"]}
    assert {"excel", "stats", "spark"} <= set(project["optional-dependencies"])


def test_polars_is_pinned_to_the_minor_version_whose_unstable_calls_are_tested():
    major, minor = map(int, pl.__version__.split(".")[:2])
    assert f"polars>={major}.{minor},<{major}.{minor + 1}" in settings()["project"]["dependencies"]


def test_streaming_makes_only_the_two_known_unstable_calls():
    frame = pl.DataFrame({"who": [*range(50)] * 3, "x": 1})
    with pl.Config(warn_unstable=True), pytest.warns(pl.exceptions.UnstableWarning) as caught:
        release = tabtrust.synth(frame.lazy(), epsilon=1, person="who", method="mst", rows=5)
        release.write("out.parquet")
    unstable = (each for each in caught if each.category is pl.exceptions.UnstableWarning)
    calls = {str(each.message).split("`")[1] for each in unstable}
    assert calls == {"collect_batches", "register_io_source"}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", ["pipe.csv", "-"])
def test_piped_input_is_called_a_pipe(name, refused):
    os.mkfifo("pipe.csv")
    assert "is a pipe" in refused(f"schema {name} -o s.json")


def test_a_parquet_file_on_which_polars_panics_gives_one_line(capfd):
    pl.DataFrame({"a": range(9)}).write_parquet("good.parquet", compression="uncompressed")
    content, panics = Path("good.parquet").read_bytes(), 0
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    for at in range(footer, footer + 80):
        Path("t.parquet").write_bytes(content[:at] + b"\x01" + content[at + 1 :])
        try:
            tabtrust.schema("t.parquet")
        except tabtrust.InputError as error:
            if panics := "Panic" in type(error.__context__).__name__:
                assert "damaged" in str(error)
                break
    assert panics
    assert capfd.readouterr().err == ""


def test_a_workbooks_rows_wait_beside_it_and_not_in_the_temporary_folder(people, monkeypatch):
    folders, make = [], tempfile.mkstemp
    monkeypatch.setattr(
        "tempfile.mkstemp", lambda **given: folders.append(Path(given["dir"])) or make(**given)
    )
    tabtrust.synth("people.csv", epsilon=1, method="mst", rows=5).write("a.xlsx")
    assert {each.parent for each in folders} == {Path.cwd()}
    assert not any(each.exists() for each in folders)
