"""Every command and its Python twin, on a small table, a large one, and ten times that."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from harness import Bench, command, median_seconds, print_header, print_row

import tabtrust

SMALL = "resume_callbacks", "received_callback", ["race", "gender"], 1
LARGE = "insurance_bemtpl97", "claim", ["sex", "fuel"], 1
LEFT_OUT = "nclaims", "amount", "average", "job_ad_id"
_PROJECT = """
[system]
name = "Benchmark"
purpose = "hiring"
used_in = ["EU"]

[data]
file = "scored.csv"
groups = {groups}
score = "score"
label = "{label}"
"""
Job = tuple[str, Callable[[], object]]


def every_command(bench: Bench) -> None:
    columns, titles = [], []
    for name, label, groups, times in SMALL, LARGE, (*LARGE[:3], 10):
        with contextlib.chdir(bench.scratch):
            height, width = _prepare(bench.data / f"{name}.parquet", label, groups, times)
            titles.append(f"{height:,} by {width}")
            columns.append(
                {
                    line.split()[0]: _cell(bench, line, twin, times)
                    for line, twin in _jobs(label, groups)
                }
            )
    print_header("The command and its peak memory; then in Python", "", *titles)
    for name in columns[0]:
        print_row(f"`{name}`", *(each[name] for each in columns))


def _cell(bench: Bench, line: str, twin: Callable[[], object], times: int) -> str:
    run = command(bench, *line.split())
    # The first call, on the small table, also imports.
    seconds = min(median_seconds(twin, 1) for _ in range(1 if times > 1 else 2))
    return f"{run}; {seconds:.2f} s"


def _prepare(source: Path, label: str, groups: list[str], times: int) -> tuple[int, int]:
    """Copies have their decimals moved a little, so that they are new rows."""
    rng = np.random.default_rng(0)
    table = pl.concat([pl.read_parquet(source).drop(LEFT_OUT, strict=False)] * times)
    if times > 1:
        decimals = [each for each in table if each.dtype.is_float()]
        table = table.with_columns(
            (each * rng.normal(1, 0.001, len(each))).round(5) for each in decimals
        )
    table.write_csv("table.csv")
    table.with_row_index("person").write_csv("people.csv")
    first = table.with_row_index("person").head(100_000)
    card = tabtrust.train(first, label=label, id="person", ignore=groups)
    tabtrust.apply(card, table, column="score").write("scored.csv")
    pl.DataFrame({"person": [7]}).write_csv("leaving.csv")
    Path("project.toml").write_text(_PROJECT.format(label=label, groups=groups))
    return table.shape


def _jobs(label: str, groups: list[str]) -> Iterator[Job]:
    named, leavers = f"--groups {','.join(groups)}", iter(range(8, 99))
    scored = {"score": "score", "groups": groups}
    yield "schema table.csv -o schema.json", lambda: tabtrust.schema("table.csv")
    yield (
        "split table.csv --train real.csv --holdout holdout.csv",
        lambda: tabtrust.split("table.csv").write("real.csv", "holdout.csv"),
    )
    yield (
        "synth real.csv --epsilon 1 -o synthetic.csv --model synth.model",
        lambda: tabtrust.synth("real.csv", epsilon=1).write("out.csv"),
    )
    yield "sample synth.model -o out.csv", lambda: tabtrust.sample("synth.model").write("out.csv")
    yield (
        f"evaluate real.csv synthetic.csv --target {label}",
        lambda: tabtrust.evaluate("real.csv", "synthetic.csv", target=label),
    )
    yield (
        "risk real.csv synthetic.csv --holdout holdout.csv",
        lambda: tabtrust.risk("real.csv", "synthetic.csv", holdout="holdout.csv"),
    )
    yield (
        f"impact scored.csv --score score {named}",
        lambda: tabtrust.impact("scored.csv", **scored),
    )
    yield (
        f"audit scored.csv --label {label} --score score {named}",
        lambda: tabtrust.audit("scored.csv", label=label, **scored),
    )
    yield (
        f"calibrate scored.csv --label {label} --score score {named} -o repair.model",
        lambda: tabtrust.calibrate("scored.csv", label=label, **scored),
    )
    yield (
        "apply repair.model scored.csv -o out.csv",
        lambda: tabtrust.apply("repair.model", "scored.csv").write("out.csv"),
    )
    yield (
        f"minimize table.csv --label {label} -o form.model",
        lambda: tabtrust.minimize("table.csv", label=label),
    )
    yield (
        f"train people.csv --label {label} --id person -o card.model",
        lambda: tabtrust.train("people.csv", label=label, id="person"),
    )
    yield "forget card.model leaving.csv", lambda: tabtrust.forget("card.model", [next(leavers)])
    yield (
        "explain card.model table.csv -o out.csv --cutoff 0.12 --favourable low",
        lambda: tabtrust.explain("card.model", "table.csv", cutoff=0.12, favourable="low").write(
            "out.csv"
        ),
    )
    yield "dossier project.toml -o dossier", lambda: tabtrust.dossier("project.toml", "dossier")
