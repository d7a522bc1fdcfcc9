import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

import tabtrust
from tabtrust.cli.commands import COMMANDS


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


def shell(line, **environment):
    """Runs a command line with its redirections, and gives its exit code and standard error."""
    done = subprocess.run(
        ["sh", "-c", f'exec "$0" -m tabtrust {line}', sys.executable],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=300,
    )
    return done.returncode, done.stderr


needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full or Linux's libc")


@needs_linux
@pytest.mark.usefixtures("people")
@pytest.mark.parametrize(
    ("line", "environment"),
    [
        ("schema people.csv -o s.json > /dev/full", {}),
        ("--help > /dev/full", {"PYTHONUNBUFFERED": "1"}),
        ("--version > /dev/full", {"PYTHONIOENCODING": "ascii"}),
        ("schema people.csv -o s.json >&-", {}),
    ],
)
def test_an_output_that_takes_nothing_gives_one_line_and_code_two(line, environment):
    code, err = shell(line, **environment)
    (message,) = (each for each in err.splitlines() if not each.startswith("Compiling"))
    assert code == 2
    assert message.startswith("Error: Standard output")


@needs_linux
@pytest.mark.parametrize("redirection", ["2> /dev/full", "2>&-"])
def test_a_broken_standard_error_changes_no_exit_code(redirection):
    assert shell(f"--version {redirection}")[0] == 0
    assert shell(f"nonsense {redirection}")[0] == 2
    assert shell(f"--version > /dev/full {redirection}")[0] == 2


def test_a_pipe_that_is_no_longer_read_ends_the_run_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    line = [sys.executable, "-m", "tabtrust", "--help"]
    done = subprocess.run(line, stdout=writing, stderr=subprocess.PIPE, timeout=300)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.usefixtures("people")
@pytest.mark.parametrize(
    "kind", [MemoryError, KeyError, EOFError, OSError, SystemExit, pl.exceptions.PanicException]
)
def test_an_unexpected_failure_gives_code_three_and_quotes_no_cell(kind, cli, monkeypatch):
    def fail(*_, **__):
        raise kind("a private cell")

    monkeypatch.setitem(vars(tabtrust), "schema", fail)
    code, _, err = cli("schema people.csv -o s.json")
    assert (code, len(err.strip().splitlines())) == (3, 1)
    assert ("memory" if kind is MemoryError else kind.__name__) in err
    assert "private cell" not in err
    monkeypatch.setenv("TABTRUST_TRACEBACK", "1")
    assert "private cell" in cli("schema people.csv -o s.json").err


@needs_linux
def test_a_library_that_exits_with_one_is_not_taken_for_a_missed_threshold():
    script = (
        "import ctypes, resource; from tabtrust.cli import main\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "main.run = lambda _: ctypes.CDLL(None).exit(1); main.main()"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=300).returncode == -signal.SIGABRT


def test_no_option_of_one_value_may_be_repeated(refused):
    tried = 0
    for name, command in COMMANDS.items():
        for option in command.parser().params:
            if option.param_type_name == "option" and not (option.multiple or option.is_flag):
                message = refused(f"{name} {option.opts[0]}=1 {option.opts[-1]} 2")
                assert f"{option.opts[0]} takes one value, but was given 2 times" in message
                tried += 1
    assert tried > 100


@pytest.mark.usefixtures("people")
def test_lists_and_flags_may_be_repeated(cli):
    line = "impact people.csv --decision income --positive >50K --json"
    repeated = cli(f"{line} --json --groups town --groups zip")
    assert (repeated.code, repeated.out) == (0, cli(f"{line} --groups town,zip").out)


@pytest.fixture
def scorecard(people):
    table = people.with_row_index("id").with_columns(pl.col("age").shuffle(seed=0))
    model = tabtrust.train(table, label="income", positive=">50K", id="id").model
    model.save("card.model")
    return model


@pytest.mark.usefixtures("scorecard")
@pytest.mark.parametrize(
    "line",
    [
        "export card.model -o m.sql",
        "export card.model -o m.ONNX",
        "train people.csv --label income --id zip -o m.pkl",
        "minimize people.csv --label income -o m.csv.gz",
        "calibrate people.csv --label income --score age -o m.json",
        "synth people.csv --epsilon 1 --ledger spent.json -o s.csv --model m.html",
    ],
)
def test_no_command_writes_a_model_under_the_name_of_another_format(line, refused):
    assert "tabtrust's own format" in refused(line)


def test_a_model_takes_any_other_name_and_a_stored_one_keeps_its_own(scorecard, cli, folder):
    with pytest.raises(tabtrust.InputError, match=r"Name it m\.model instead of m\.xlsx"):
        scorecard.save("m.xlsx")
    assert {path.name for path in folder.iterdir()} == {"people.csv", "card.model"}
    for name in ("m", "m.zip", "m.v2", "m.2027-01", "m.csv.model"):
        assert cli(f"export card.model -o {name}").code == 0
    (folder / "card.model").rename("card.pkl")
    tabtrust.forget("card.pkl", ids=[7])
    assert tabtrust.load_model("card.pkl").fingerprint != scorecard.fingerprint
