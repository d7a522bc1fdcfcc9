"""Tables of millions of rows: time and memory when streamed, and the cost of a row on Spark."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from harness import Bench, command, print_header, print_row, timed

MILLIONS, SPARK_MILLIONS = (2, 20), (2, 10)
MASTER = "local-cluster[2,1,2048]"
_READ = "import polars, sys; polars.read_csv(sys.argv[1])"


def streamed(bench: Bench) -> None:
    print_header("Streamed from a CSV file", "", *(f"{each}M rows" for each in MILLIONS))
    tables = [_adults(bench, each) for each in MILLIONS]
    reads = [timed([sys.executable, "-c", _READ, each], each) for each in tables]
    print_row("polars reads it", *reads)
    for name, jobs in _jobs(bench, MILLIONS).items():
        print_row(name, *(command(bench, *job) for job in jobs))


def on_spark(bench: Bench) -> None:
    """The difference between the two lengths leaves out the cost of starting."""
    lengths = [f"{each}M rows" for each in SPARK_MILLIONS]
    print_header(f"On {MASTER}", "", *lengths, "core-microseconds a row")
    for name, jobs in [*_jobs(bench, SPARK_MILLIONS).items()][:4]:
        short, long = (command(bench, *job, "--spark", MASTER).seconds for job in jobs)
        slope = 2 * (long - short) / (SPARK_MILLIONS[1] - SPARK_MILLIONS[0])
        print_row(name, f"{short:.0f} s", f"{long:.0f} s", f"{slope:.1f}")


def _jobs(bench: Bench, millions: tuple[int, int]) -> dict[str, list[list[object]]]:
    tables = [_adults(bench, each) for each in millions]
    model, card, out = (bench.scratch / name for name in ("synth.model", "card.model", "out.csv"))
    adult = pl.read_parquet(bench.data / "adult.parquet").with_row_index("id")
    adult.write_parquet(known := bench.scratch / "known.parquet")
    command(
        bench, "train", known, "--label", "income", "--positive", ">50K", "--id", "id", "-o", card
    )
    groups = "--groups", "sex,race"
    return {
        "synth": [["synth", each, "--epsilon", 1, "-o", out, "--model", model] for each in tables],
        "sample": [["sample", model, "--rows", each * 10**6, "-o", out] for each in millions],
        "apply": [["apply", card, each, "-o", out] for each in tables],
        "impact, of a decision": [
            ["impact", each, *groups, "--decision", "income", "--positive", ">50K"]
            for each in tables
        ],
        "impact, at the median": [
            ["impact", each, *groups, "--score", "fnlwgt"] for each in tables
        ],
        "evaluate": [["evaluate", each, each] for each in tables],
    }


def _adults(bench: Bench, millions: int) -> Path:
    """Adult's rows drawn again, with `fnlwgt` moved a little so that it seldom repeats."""
    path, rng = bench.scratch / f"adults-{millions}.csv", np.random.default_rng(0)
    if not path.exists():
        adult = pl.read_parquet(bench.data / "adult.parquet")
        with path.open("wb") as file:
            for number in range(millions):
                rows = adult[rng.integers(adult.height, size=10**6)]
                moved = rows.with_columns(rows["fnlwgt"] + rng.integers(1_000, size=10**6))
                moved.write_csv(file, include_header=not number)
    return path
