import os
import subprocess
import sys
import time

import pytest

import tabtrust


def process(*arguments, flags=(), **environment):
    return subprocess.run(
        [sys.executable, *flags, "-m", "tabtrust", *arguments],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | environment,
        timeout=300,
    )


def test_help_imports_nothing_heavy():
    done = process("--help", flags=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "polars", "opendp", "pandas", "jinja2"}


@pytest.mark.parametrize("command", ["demo", "synth", "schema", "sample", "marginals"])
def test_every_command_is_listed_and_has_help(command, cli):
    assert command in cli("").out
    code, out, _ = cli(f"{command} --help")
    assert code == 0
    assert out.startswith(f"Usage: tabtrust {command}")


def test_the_version_is_the_packages(cli):
    assert cli("--version") == (0, f"tabtrust {tabtrust.__version__}\n", "")


@pytest.mark.usefixtures("folder")
def test_bad_input_ends_the_process_with_code_two():
    done = process("schema", "nowhere.csv", "-o", "s.json")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "Error: nowhere.csv does not exist. Check the path.\n"


@pytest.mark.usefixtures("people")
def test_a_terminal_without_unicode_gets_escapes():
    done = process("schema", "people.csv", "-o", "s.json", PYTHONIOENCODING="ascii")
    assert "K\\xf6ln" in done.stdout


@pytest.mark.parametrize("output", ["big.csv", "big.parquet"])
def test_a_terminated_run_stops_and_leaves_no_file(output, people, folder):
    tabtrust.chow_liu(people).model.save("m.model")
    line = f"-m tabtrust sample m.model --rows 1000000000 -o {output}"
    with subprocess.Popen([sys.executable, *line.split()]) as running:
        try:
            while running.poll() is None and not any(
                draft.stat().st_size for draft in folder.glob(".*.part")
            ):
                time.sleep(0.02)
            running.terminate()
            assert running.wait(60) == 130
        finally:
            running.kill()
    assert {path.name for path in folder.iterdir()} == {"people.csv", "m.model"}
