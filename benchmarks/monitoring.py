"""How often the dossier's monitoring raises a false alarm, and how often it finds a real change."""

from collections.abc import Callable

import numpy as np
import polars as pl
from harness import Bench, print_header, print_row

from tabtrust.dossiers.checks import ThresholdCheck
from tabtrust.dossiers.figures import figures_of
from tabtrust.dossiers.project import Project
from tabtrust.dossiers.runner import JobRunner

MONTHS, TABLES_A_RUN = 12, 100
PROJECT = """
[data]
file = "loans.parquet"
groups = ["race"]
label = "defaulted"
score = "risk"
cutoff = 0.2
favourable = { score = "low" }
period = "month"
[audit]
no_search = true
[thresholds]
max_score_psi = 0.1
max_input_psi = 0.1
max_adverse_trends = 0
"""
_LIMITS = "max_score_psi", "max_input_psi", "max_adverse_trends"


def alarms(bench: Bench) -> None:
    """The last column is the rule of thumb that these replace."""
    header = "twelve months", "score PSI", "input PSI", "trend for the worse", "any trend"
    print_header("Share of tables with an alarm", *header, "not mature", "plain PSI over 0.1")
    cases: dict[str, Callable[[np.random.Generator], pl.DataFrame]] = {
        "stable, 100 a month": lambda rng: loans(rng, [100] * MONTHS),
        "stable, 1,000 a month": lambda rng: loans(rng),
        "stable, growing from 30 to 3,000": lambda rng: loans(rng, np.geomspace(30, 3000, MONTHS)),
        "stable, 20 in the last month": lambda rng: loans(rng, [1000] * (MONTHS - 1) + [20]),
        "stable, last three with early outcomes only": lambda rng: loans(rng, early=np.nan),
        "stable, last three with late defaults as 0": lambda rng: loans(rng, early=0),
        "an input moves 0.5 SD in the last month": lambda rng: loans(rng, shift=0.5),
        "the same by 1 SD, 100 a month": lambda rng: loans(rng, [100] * MONTHS, shift=1),
        "the score loses half its signal": lambda rng: loans(rng, decay=0.5),
        "a group's risk score rises 0.6 in log odds": lambda rng: loans(rng, penalty=0.6),
    }
    (project := bench.scratch / "monitoring.toml").write_text(PROJECT)
    for name, make in cases.items():
        found = []
        for seed in range(TABLES_A_RUN * bench.runs):
            make(np.random.default_rng(seed)).write_parquet(bench.scratch / "loans.parquet")
            found.append(_alarms(JobRunner(Project.load(project))))
        print_row(name, *(f"{each:.1%}" for each in np.mean(found, axis=0)))


def loans(rng, sizes=(1000,) * MONTHS, shift=0.0, decay=0.0, penalty=0.0, early=None):
    """The `decay` and the `penalty` grow evenly. A default that is not `early` is known later."""
    month = np.repeat(np.arange(MONTHS), np.round(sizes).astype(int))
    rows, time = len(month), month / (MONTHS - 1)
    race = rng.choice(["A", "B", "C"], rows, p=[0.7, 0.2, 0.1])
    debt = rng.normal(shift * (time == 1), 1)
    true = (
        -2
        + (1 - decay * time) * debt
        + np.sqrt(1 - (1 - decay * time) ** 2) * rng.normal(size=rows)
    )
    defaulted = 1.0 * (rng.random(rows) < 1 / (1 + np.exp(-true)))
    if early is not None:
        is_known = (month < MONTHS - 3) | ((defaulted == 1) & (rng.random(rows) < 0.4))
        defaulted = np.where(is_known, defaulted, early)
    columns = {
        "month": [f"2024-{each + 1:02}" for each in month],
        "race": race,
        "debt": debt,
        "risk": 1 / (1 + np.exp(2 - debt - penalty * time * (race == "B"))),
        "income": rng.lognormal(10, 1, rows),
        "late": rng.poisson(0.05, rows),
        "state": [f"s{each}" for each in rng.zipf(1.5, rows) % 50],
        "years": np.where(rng.random(rows) < 0.01, np.nan, rng.integers(0, 10, rows)),
    }
    return pl.DataFrame(columns | {"defaulted": defaulted}).fill_nan(None)


def _alarms(jobs: JobRunner) -> list[bool]:
    figures, limits = figures_of(jobs), jobs.project.thresholds.limits
    shifts = *jobs.population.scores, *jobs.population.inputs
    return [
        *(ThresholdCheck.of(key, limits[key], figures[key]).status == "missed" for key in _LIMITS),
        any(each.significant for each in jobs.series),
        bool(jobs.doubt) or not jobs.maturity.mature.all(),
        any(each.stability.psi > 0.1 for each in shifts),
    ]
