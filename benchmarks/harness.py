"""Running tabtrust and its peers as whole commands, and scoring their output the same way."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import polars as pl

from tabtrust.evaluation.usefulness import closeness

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Bench:
    """The folders of tables, of scratch files and of peers, and the runs behind a mean."""

    data: Path
    scratch: Path
    peers: Path
    runs: int

    def python_of(self, peer: str) -> Path | None:
        """The interpreter of a peer's own environment, if that is installed."""
        python = self.peers / peer / "bin/python"
        return python if python.exists() else None


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: Path

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def domain_of(coded: Path) -> Path:
    return coded.with_suffix(".domain.json")


def command(bench: Bench, *arguments: object) -> Run:
    return timed([sys.executable, "-m", "tabtrust", *arguments], bench.scratch / "command")


def ours(bench: Bench, table: Path, *options: object) -> Run:
    """`tabtrust synth`, drawing as many rows as the real table has."""
    output, rows = bench.scratch / "ours.parquet", pl.read_parquet(table).height
    return timed(
        [sys.executable, "-m", "tabtrust", "synth", table, "--rows", rows, "-o", output, *options],
        output,
    )


def ours_coded(bench: Bench, coded: Path, method: str, epsilon: float) -> Run:
    return ours(
        bench, coded, "--schema", domain_of(coded), "--method", method, "--epsilon", epsilon
    )


def dpmm(bench: Bench, coded: Path, output: Path, method: str, epsilon: float) -> Run:
    options = "--method", method, "--epsilon", epsilon
    return timed(
        [bench.python_of("dpmm"), HERE / "run_dpmm.py", coded, domain_of(coded), output, *options],
        output,
    )


def error(real: Path, synthetic: Path, way: int = 3) -> float:
    """Mean total variation. A coded table keeps its codes; raw numbers are cut at real deciles."""
    return closeness.mean_error(real, synthetic, way, coded=domain_of(real).exists())


def mean_error(bench: Bench, coded: Path, method: str, epsilon: float) -> float:
    errors = [
        error(coded, ours_coded(bench, coded, method, epsilon).output) for _ in range(bench.runs)
    ]
    return sum(errors) / len(errors)


def median_seconds(call: Callable[[], object], runs: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return median(once() for _ in range(runs))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title: str, *cells: str) -> None:
    print(f"\n{title}\n")
    print_row(*cells)
    print("|" + "---|" * len(cells))


def timed(command: Sequence[object], output: Path) -> Run:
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
