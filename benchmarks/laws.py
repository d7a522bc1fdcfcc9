"""Laws on made-up tables: how well true ones hold, and how often false ones pass."""

import sys

import numpy as np
from harness import HERE, Bench, print_header, print_row

import tabtrust

sys.path.append(str(HERE.parent / "tests/support"))
import lawful

ROWS = 20_000
UNRELATED_ROWS = (1_500, 6_000, 20_000, 60_000)
LOOKUPS = ((20_000, 60, 60, 0), (20_000, 100, 20, 1), (60_000, 166, 166, 0))


def planted(bench: Bench) -> None:
    rng, runs = np.random.default_rng(0), range(4 * bench.runs)
    print_header("Rows that keep a planted law, at epsilon 1", "law", "median", "worst run")
    tables = [tabtrust.synth(lawful.hospital_bills(ROWS, rng), epsilon=1).table for _ in runs]
    for name, holds in lawful.KEPT_IN_BILLS.items():
        _print_shares(name, [lawful.share(table, holds) for table in tables])
    for rows, keys, results, power in LOOKUPS:
        reals = (lawful.towns(rows, keys, results, rng, power) for _ in runs)
        tables = [tabtrust.synth(real, epsilon=1).table for real in reals]
        name = f"{keys} {'uneven' if power else 'even'} keys, {results} results, {rows:,} rows"
        _print_shares(name, [1 - lawful.misplaced(table, results) for table in tables])


def false_laws(bench: Bench) -> None:
    rng, runs = np.random.default_rng(0), 20 * bench.runs
    print_header("Eleven independent columns, at epsilon 1", "rows", "runs", "with a law")
    for rows in UNRELATED_ROWS:
        models = (tabtrust.synth(lawful.unrelated(rows, rng), epsilon=1).model for _ in range(runs))
        print_row(f"{rows:,}", runs, sum(bool(model.laws.found) for model in models))


def _print_shares(name: str, shares: list[float]) -> None:
    print_row(name, f"{np.median(shares):.2%}", f"{min(shares):.2%}")
