"""An option is declared once, and each front end takes it from there."""

import inspect
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tabtrust
from tabtrust.cli.commands import COMMANDS
from tabtrust.options.signatures import flattened, parameters_of

NEW_OPTION = """
    top: Annotated[
        int, Option("--top", kinds.WHOLE, "How many to list.", allowed=Range(1, 9))
    ] = 3,
) -> Audit:
"""
TRYING_IT = """
import contextlib, io, json, tabtrust
from tabtrust.cli.main import run

def shown(line):
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.redirect_stderr(text):
        run(line.split())
    return " ".join(text.getvalue().split())

found = {"help": shown("audit --help"), "range": shown("audit x.csv --label y --top 10")}
found["docstring"] = tabtrust.audit.__doc__
found["starter"] = tabtrust.init_dossier("x.toml").read_text("utf-8")
from tabtrust.dossiers.project import Project
found["key"] = Project.load("project.toml").audit.arguments
tabtrust.audit = lambda **given: print(given["top"] + 1)
found["flag"] = shown("audit x.csv --label y --top 6")
print(json.dumps(found))
"""


def python(script, **environment):
    line = [sys.executable, "-c", script]
    done = subprocess.run(line, capture_output=True, env=os.environ | environment, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_a_new_option_takes_one_edit(folder):
    package = shutil.copytree(Path(tabtrust.__file__).parent, folder / "copy/tabtrust")
    job = package / "fairness/audit/job.py"
    text = job.read_text("utf-8").replace("\n) -> Audit:\n", NEW_OPTION, 1)
    imports = "from tabtrust.options import Range\n"
    job.write_text(text.replace("from tabtrust", f"{imports}from tabtrust", 1), "utf-8")
    (folder / "project.toml").write_text("data = {file = 'x.csv', groups = 'a'}\naudit.top = 5")
    found = python(TRYING_IT, PYTHONPATH=str(package.parent))
    assert "--top N How many to list. [default: 3]" in found["help"]
    assert found["range"].endswith("--top must be a whole number from 1 to 9, not 10.")
    assert found["flag"].startswith("7 ")
    assert "top: How many to list." in found["docstring"]
    assert "# top = 3 " in found["starter"]
    assert found["key"] == {"top": 5}


def test_no_help_loads_a_job_and_each_shows_the_signature_that_is_run(cli):
    script = """
import contextlib, io, json, sys
from tabtrust.cli.main import COMMANDS, run
with contextlib.redirect_stdout(text := io.StringIO()):
    codes = [run([name, "--help"]) for name in COMMANDS]
print(json.dumps([codes, text.getvalue(), [*sys.modules]]))
"""
    codes, text, modules = python(script)
    assert not any(codes)
    assert not {*modules} & {"numpy", "numba", "polars", "opendp", "jinja2"}
    for name in {*COMMANDS} & {*tabtrust.__all__}:
        for each in flattened(parameters_of(getattr(tabtrust, name))).values():
            assert f" {each.option.flag}" in text.partition(f"Usage: tabtrust {name} ")[2]
    assert text.split() == "".join(cli(f"{name} --help").out for name in COMMANDS).split()


@pytest.mark.parametrize("name", COMMANDS)
def test_help_starts_with_an_example_that_the_command_takes(name, cli):
    usage, _, heading, example, *_ = cli(f"{name} --help").out.splitlines()
    assert (usage.split()[2], heading) == (name, "Example:")
    given = COMMANDS[name].parser().make_context(name, shlex.split(example)[2:]).params
    assert all(given[key] for key, each in COMMANDS[name].parameters.items() if each.is_required)


@pytest.mark.usefixtures("folder")
def test_a_starting_project_file_loads_no_job():
    script = "import json, sys, tabtrust as t; t.init_dossier(); print(json.dumps([*sys.modules]))"
    assert not {*python(script)} & {"numpy", "polars"}


def test_help_puts_each_option_in_its_group(cli):
    groups = {each.split(":")[0]: each for each in cli("synth --help").out.split("\n\n")}
    assert "--ledger-cap E" in groups["Privacy"]
    assert "-o, --output OUT" in groups["Output"]
    assert "--header-row LINE" in groups["Reading the file"]


def test_no_public_function_hides_its_arguments():
    for each in filter(inspect.isfunction, (getattr(tabtrust, name) for name in tabtrust.__all__)):
        kinds = {parameter.kind for parameter in inspect.signature(each).parameters.values()}
        assert not kinds & {inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL}


@pytest.mark.usefixtures("people")
@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("impact people.csv --decision income", "--groups is missing"),
        ("impact --groups town", "DATA is missing"),
        ("impact people.csv --groups age --cut 40", "--cut takes the form COL=40,60"),
        ("impact people.csv --groups age --cut age=4 --cut age=5", "--cut is given twice"),
        ("impact people.csv --groups town --source HR", "--source goes with --nyc"),
        ("minimize people.csv --label income --cost zip=x -o m", "--cost takes the form COL=N"),
        ("synth people.csv --epsilon 1 --ledger-cap 2 -o s.csv", "--ledger-cap goes with --ledger"),
    ],
)
def test_a_flag_that_cannot_be_used_is_named(line, named, refused):
    assert named in refused(line)


@pytest.mark.usefixtures("people")
def test_risk_cuts_its_groups_where_it_is_told(cli):
    cli("split people.csv --train a.csv --holdout b.csv --share 0.5 --seed 1")
    _, out, _ = cli("risk a.csv a.csv --holdout b.csv --groups age --cut age=50 --json")
    assert "under 50" in json.dumps(json.loads(out)["groups"])


def test_flags_that_are_parts_of_one_argument_reach_it_whole(cli, monkeypatch):
    calls = []

    def record(**given):
        calls.append(given)
        raise tabtrust.InputError("Recorded.")

    for name in "synth", "impact":
        monkeypatch.setitem(vars(tabtrust), name, record)
    cli("synth x.csv --epsilon 1 -o y.csv --spark local --ledger l --ledger-cap 2 --header-row 3")
    cli("impact x.csv --groups a --nyc --map x=Male")
    assert calls[0] == {
        "data": tabtrust.OnSpark(Path("x.csv"), "local"),
        "epsilon": 1,
        "ledger": tabtrust.Ledger(Path("l"), cap=2),
        "layout": tabtrust.Layout(header_row=3),
    }
    assert calls[1]["nyc"] == tabtrust.NYC(mapping={"x": "Male"})
