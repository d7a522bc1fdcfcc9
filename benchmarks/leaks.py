"""Benchmarks of `risk` and `evaluate`: known leaks, false alarms, and speed beside Anonymeter."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
from harness import HERE, Bench, Run, print_header, print_row, timed

import tabtrust

TABLES = "adult", "taiwan_credit", "brfss_2020_heart"
ATTACKS = "singling_out", "linkability", "inference", "membership"
ROWS = 16_000
PEER_ATTACKS = 2_000
CLEAN_RELEASES = 100


def thirds(table: pl.DataFrame, rows: int, seed: int) -> list[pl.DataFrame]:
    """Members, strangers and a holdout: three random sets of rows with none in common."""
    rows = min(rows, table.height // 3)
    mixed = table.sample(3 * rows, shuffle=True, seed=seed)
    return [mixed[at * rows : (at + 1) * rows] for at in range(3)]


def leaking(real: pl.DataFrame, strangers: pl.DataFrame, share: float) -> pl.DataFrame:
    copied = round(share * real.height)
    return pl.concat([real[:copied], strangers[copied:]]).sample(fraction=1, shuffle=True, seed=0)


def nudged(table: pl.DataFrame) -> pl.DataFrame:
    """Every number moves by noise of a fiftieth of its column's standard deviation."""
    rng = np.random.default_rng(0)
    return table.with_columns(
        each + pl.Series(rng.normal(0, each.std() / 50, len(each)))
        for each in table
        if each.dtype.is_numeric()
    )


def planted(bench: Bench) -> None:
    print_header("Risk of known leaks", "table", "release", *ATTACKS, "verdict", "could see")
    for name in TABLES:
        real, strangers, holdout = thirds(_read(bench, name), ROWS, 0)
        releases = {
            f"{each:.0%} copied": leaking(real, strangers, each) for each in (0, 0.05, 0.5, 1)
        }
        releases["5% copied, nudged"] = nudged(releases["5% copied"])
        releases["100% copied, nudged"] = nudged(releases["100% copied"])
        releases["tabtrust, epsilon 1"] = tabtrust.synth(real, epsilon=1).table
        for label, released in releases.items():
            result = tabtrust.risk(real, released, holdout=holdout)
            values = (f"{result.risks[attack].risk.value:.3f}" for attack in ATTACKS)
            print_row(name, label, *values, result.verdict, f"{result.smallest_leak:.1%}")


def false_alarms(bench: Bench) -> None:
    """A clean release is made of strangers. Ours, at epsilon 1, is made from the members."""
    verdicts = "leak", "inconclusive", "no leak found"
    print_header("Verdicts on fresh splits", "table", "release", *verdicts)
    for name in TABLES:
        table, clean, private = _read(bench, name), Counter(), Counter()
        for seed in range(CLEAN_RELEASES):
            real, strangers, holdout = thirds(table, 5_000, seed)
            clean[tabtrust.risk(real, strangers, holdout=holdout).verdict] += 1
        for _ in range(2 * bench.runs):
            parts = tabtrust.split(table.sample(min(table.height, 50_000)))
            released = tabtrust.synth(parts.train, epsilon=1).table
            private[tabtrust.risk(parts.train, released, holdout=parts.holdout).verdict] += 1
        print_row(name, "strangers", *(clean[each] for each in verdicts))
        print_row(name, "tabtrust, epsilon 1", *(private[each] for each in verdicts))


def beside_anonymeter(bench: Bench) -> None:
    """Anonymeter is given the halves that we chose, and attacks that many people in each table."""
    print_header(
        "Beside Anonymeter", "table", "copied", "attack", "tabtrust", "Anonymeter", "its seconds"
    )
    # Only the second table has so few ties that Anonymeter's linkability is sound.
    tables = {"adult": (_read(bench, "adult"), "income"), "amounts": _amounts(bench)}
    speeds = []
    for name, (table, secret) in tables.items():
        real, strangers, holdout = thirds(table, ROWS, 0)
        for share in (0, 0.5, 1):
            paths = _save(bench, real, leaking(real, strangers, share), holdout)
            ours = tabtrust.risk(*paths[:2], holdout=paths[2])
            risks = {attack: each.risk for attack, each in ours.risks.items()}
            risks["inference"] = next(c.inference for c in ours.columns if c.column == secret)
            theirs = _anonymeter(bench, paths, secret, ours.risks["linkability"].columns)
            for attack, (value, low, high, seconds) in theirs.items():
                risk = risks[attack]
                both = _interval(risk.value, risk.low, risk.high), _interval(value, low, high)
                print_row(name, f"{share:.0%}", attack, *both, f"{seconds:.1f}")
            if name == "adult":
                whole = median(_command("risk", paths).seconds for _ in range(bench.runs))
                speeds.append((share, whole, sum(each[-1] for each in theirs.values())))
    print_header("Per person attacked, on adult", "copied", "our s", "their s", "times faster")
    for share, whole, peer in speeds:
        ratio = peer / (2 * PEER_ATTACKS) / (whole / (2 * ROWS))
        print_row(f"{share:.0%}", f"{whole:.2f}", f"{peer:.1f}", f"{ratio:.0f}")


def scale(bench: Bench) -> None:
    print_header("Whole command", "table", "rows a table", "columns", "command", "s", "peak MB")
    for name, target in {
        "german_credit": "credit",
        "adult": "income",
        "nhanes_2017_2018": "Gender",
        "brfss_2020_heart": "HeartDisease",
        "census_kdd": "income",
    }.items():
        real, strangers, holdout = thirds(_read(bench, name), 100_000, 0)
        paths = _save(bench, real, leaking(real, strangers, 0.05), holdout)
        for command, *options in (["risk"], ["evaluate", "--target", target]):
            run = min(
                (_command(command, paths, *options) for _ in range(2)), key=lambda r: r.seconds
            )
            figures = f"{run.seconds:.1f}", f"{run.megabytes:.0f}"
            print_row(name, f"{real.height:,}", real.width, command, *figures)


def _read(bench: Bench, name: str) -> pl.DataFrame:
    return pl.read_parquet(bench.data / f"{name}.parquet")


def _amounts(bench: Bench) -> tuple[pl.DataFrame, str]:
    """The cardholders of taiwan_credit with a bill and a payment in every month."""
    table = _read(bench, "taiwan_credit").select("^(BILL|PAY)_AMT.$", pl.col("SEX").cast(pl.String))
    return table.filter(pl.all_horizontal(pl.exclude("SEX") > 0)), "SEX"


def _save(bench: Bench, *tables: pl.DataFrame) -> list[Path]:
    paths = [bench.scratch / f"{role}.parquet" for role in ("real", "released", "holdout")]
    for table, path in zip(tables, paths, strict=True):
        table.write_parquet(path)
    return paths


def _command(command: str, paths: list[Path], *options: str) -> Run:
    page = paths[0].with_name("report.html")
    arguments = [command, *paths[:2], "--holdout", paths[2], "--report", page, *options]
    return timed([sys.executable, "-m", "tabtrust", *arguments], page)


def _anonymeter(bench: Bench, paths: list[Path], secret: str, halves: tuple) -> dict:
    python = bench.python_of("anonymeter") or sys.exit("Anonymeter is not installed.")
    plan, answer = bench.scratch / "plan.json", bench.scratch / "answer.json"
    settings = {"secret": secret, "halves": halves, "attacks": PEER_ATTACKS}
    plan.write_text(json.dumps({"tables": [*map(str, paths)], **settings}))
    subprocess.run([python, HERE / "run_anonymeter.py", plan, answer], check=True)
    return json.loads(answer.read_text())


def _interval(value: float, low: float, high: float) -> str:
    return f"{value:.3f} ({low:.3f} to {high:.3f})"
