"""Running tabtrust and its peers as whole commands, and scoring their output the same way."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import polars as pl

from tabtrust.evaluation.closeness import Yardstick

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Bench:
    """The folder of tables, a scratch folder, dpmm's Python if it is installed, and runs a mean."""

    data: Path
    scratch: Path
    dpmm: Path | None
    runs: int


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: Path


def domain_of(coded: Path) -> Path:
    return coded.with_suffix(".domain.json")


def ours(bench: Bench, table: Path, *options: object) -> Run:
    """`tabtrust synth`, drawing as many rows as the real table has."""
    output, rows = bench.scratch / "ours.parquet", pl.read_parquet(table).height
    return _timed(
        [sys.executable, "-m", "tabtrust", "synth", table, "--rows", rows, "-o", output, *options],
        output,
    )


def ours_coded(bench: Bench, coded: Path, method: str, epsilon: float) -> Run:
    return ours(
        bench, coded, "--schema", domain_of(coded), "--method", method, "--epsilon", epsilon
    )


def dpmm(bench: Bench, coded: Path, output: Path, method: str, epsilon: float) -> Run:
    options = "--method", method, "--epsilon", epsilon
    return _timed(
        [bench.dpmm, HERE / "run_dpmm.py", coded, domain_of(coded), output, *options], output
    )


def error(real: Path, synthetic: Path, way: int = 3) -> float:
    """Mean total variation. A coded table keeps its codes; raw numbers are cut at real deciles."""
    yardstick = _yardstick(real)
    return yardstick.error(yardstick.code(synthetic), way)


def mean_error(bench: Bench, coded: Path, method: str, epsilon: float) -> float:
    errors = [
        error(coded, ours_coded(bench, coded, method, epsilon).output) for _ in range(bench.runs)
    ]
    return sum(errors) / len(errors)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title: str, *cells: str) -> None:
    print(f"\n{title}\n")
    print_row(*cells)
    print("|" + "---|" * len(cells))


@cache
def _yardstick(real: Path) -> Yardstick:
    return Yardstick.of(real, domain_of(real) if domain_of(real).exists() else None)


def _timed(command: Sequence[object], output: Path) -> Run:
    """A child's peak memory starts from its parent's, so a small process does the launching."""
    report = output.with_suffix(".usage")
    start = time.perf_counter()
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, report]
    subprocess.run([*map(str, [*launcher, *command])], check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    unit = 1e6 if os.uname().sysname == "Darwin" else 1e6 / 1024
    return Run(seconds, int(report.read_text()) / unit, output)


_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(str(usage.ru_maxrss))
sys.exit(status != 0)
"""
