import json
import shlex
from pathlib import Path

import polars as pl
import typer

import tabtrust
from tabtrust.cli.main import app


def test_the_demo_goes_through_every_job_and_ends_with_one_page(cli, folder):
    code, out, _ = cli("demo -o shown")
    assert code == 0
    assert out.endswith(f"Open {Path('shown/dossier/index.html')}\n")
    lines = [shlex.split(line)[2:] for line in out.splitlines() if line.startswith("$ ")]
    commands = typer.main.get_command(app).commands
    for name, *arguments in lines:
        commands[name].make_context(name, arguments)
    story = ["synth", "evaluate", "audit", "calibrate", "minimize", "forget", "dossier"]
    assert [name for name, *_ in lines if name in story] == story

    run = json.loads((folder / "shown/dossier/runs.jsonl").read_text("utf-8"))
    statuses = {key: each["status"] for key, each in run["thresholds"].items()}
    del statuses["max_release_risk"]  # Chance can make its verdict inconclusive.
    assert "not measured" not in statuses.values()
    assert [statuses[key] for key in ("min_impact_ratio", "max_epsilon", "max_unforgotten")] == [
        "missed",
        "met",
        "met",
    ]
    assert {"release.html", "repair.html", "minimisation.html", "reasons.html"} <= {*run["pages"]}
    assert run["tier"] == "high risk"
    assert pl.read_csv("shown/synthetic.csv").columns == ["id", *tabtrust.adult().columns]


def test_the_demo_overwrites_nothing_but_an_earlier_demo(refused, folder):
    (folder / "train.csv").write_text("mine")
    assert "train.csv would be overwritten" in refused("demo -o .")
    assert "could not be made a folder" in refused("demo -o train.csv")
