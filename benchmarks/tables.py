"""`stats`: how often its intervals cover, and its counts beside Tumult Analytics'."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from statistics import median

import numpy as np
import polars as pl
from harness import HERE, Bench, command, print_header, print_row, timed

import tabtrust
from tabtrust.privacy.accounting import epsilon_to_rho

KINDS = "count", "mean", "sum", "median"
RESAMPLES_PER_RUN = 20
COUNTED = ["sex", "race", "marital-status", "relationship", "income"]


@dataclass(frozen=True)
class Case:
    """The `amount` gets a mean, a sum and a median by each of two columns, and by both.

    If the groups are `declared`, the rarest get figures too. A `person` is drawn with all rows.
    """

    file: str
    by: tuple[str, str]
    amount: str
    weight: str | None = None
    declared: bool = False
    person: str | None = None


CASES = [
    Case("adult", ("income", "race"), "age"),
    Case("adult", ("income", "race"), "capital-gain"),
    Case("field/hie_year1", ("female", "site"), "meddol"),
    Case("taiwan_credit", ("SEX", "EDUCATION"), "BILL_AMT1"),
    Case("field/nhanes_survey", ("Sex", "Race1"), "BMI", "WTMEC2YR"),
    Case("nist_acs_national2019", ("SEX", "RAC1P"), "PINCP", "PWGTP"),
    Case("adult", ("sex", "marital-status"), "age", declared=True),
    Case("adult", ("sex", "education"), "capital-gain", declared=True),
    Case("related/nlswork/years", ("south", "union"), "ln_wage", person="idcode"),
]


def coverage(bench: Bench) -> None:
    """At epsilon 1. The truth is the whole table's, scaled for counts and sums."""
    title = "Intervals that cover: of all figures, and of those with enough rows"
    print_header(title, "table", "column", "rows", *KINDS, "too few rows")
    for case in CASES:
        for rows in (600, 5_000, 50_000):
            seen = resampled(bench, case, rows, RESAMPLES_PER_RUN * bench.runs)
            shares = (
                f"{_share(own['covers'])}, {_share(own.filter(~own['too_few'])['covers'])}"
                for own in (seen.filter(kind=kind) for kind in KINDS)
            )
            kinds = {"weighted": case.weight, "all groups": case.declared, "people": case.person}
            name = ", ".join([case.file.split("/")[:2][-1], *filter(kinds.get, kinds)])
            print_row(name, f"`{case.amount}`", f"{rows:,}", *shares, _share(seen["too_few"]))


def resampled(bench: Bench, case: Case, rows: int, times: int, epsilon: float = 1) -> pl.DataFrame:
    """A row for each figure of each named group in each resample."""
    columns = [*case.by, case.amount, *filter(None, [case.weight, case.person])]
    whole, seen = pl.read_parquet(bench.data / f"{case.file}.parquet", columns=columns), []
    truths: dict[tuple[tuple[str, str], ...], dict[str, float]] = {}
    settings, units = _settings(whole, case), whole[case.person or case.amount]
    units = units.unique().sort() if case.person else units
    drawn = round(rows * len(units) / whole.height)
    for seed in range(times):
        if case.person:
            people = units.sample(drawn, with_replacement=True, seed=seed).to_frame()
            sample = people.with_row_index("who").join(whole, on=case.person).drop(case.person)
        else:
            sample = whole.sample(drawn, with_replacement=True, seed=seed)
        result = tabtrust.stats(sample, epsilon=epsilon, **settings)
        for table in result.to_dict()["tables"]:
            for row in (each for each in table["rows"] if "(other)" not in each["group"]):
                group = tuple(zip(table["columns"], row["group"], strict=True))
                if group not in truths:
                    truths[group] = _truths(whole, case, group, drawn / len(units))
                for kind, truth in truths[group].items():
                    own = row[kind] if kind == "count" else row[kind][case.amount]
                    covers = own["low"] <= truth <= own["high"]
                    about = {"kind": kind, "group": str(group), "truth": truth, "covers": covers}
                    seen.append(own | about)
    flags = {"covers": pl.Boolean, "too_few": pl.Boolean}
    return pl.DataFrame(seen) if seen else pl.DataFrame(schema={"kind": pl.String, **flags})


def _settings(whole: pl.DataFrame, case: Case) -> dict[str, object]:
    settings = {"by": [*case.by, case.by], "weight": case.weight}
    if case.declared:
        fields = [{"name": name, "categories": whole[name].unique().to_list()} for name in case.by]
        settings["schema"] = {"fields": fields}
    if case.person:
        most = whole[case.person].unique_counts().max()
        settings |= {"person": "who", "rows_per_person": most}
    return settings | dict.fromkeys(KINDS[1:], case.amount)


def _truths(
    whole: pl.DataFrame, case: Case, group: tuple[tuple[str, str], ...], scale: float
) -> dict[str, float]:
    """Nothing for a group that has no row, since such intervals would flatter the coverage."""
    own = whole.filter(*(_holds(whole[name], value) for name, value in group))
    weights = own[case.weight].to_numpy() if case.weight else np.ones(own.height)
    numbers = own[case.amount].cast(pl.Float64).to_numpy()
    truths = {"count": scale * weights.sum()} if own.height else {}
    kept = np.flatnonzero(~np.isnan(numbers) & (weights > 0))
    if kept.size:
        kept = kept[np.argsort(numbers[kept])]
        numbers, weights = numbers[kept], weights[kept]
        truths["sum"], truths["mean"] = scale * numbers @ weights, numbers @ weights / weights.sum()
        truths["median"] = numbers[np.searchsorted(weights.cumsum(), weights.sum() / 2)]
    return {kind: float(each) for kind, each in truths.items()}


def _holds(cells: pl.Series, name: str) -> pl.Series:
    if name == "(missing)":
        return cells.is_null()
    if not cells.dtype.is_numeric():
        return cells == name
    ends = [float(each) for each in re.findall(r"-?[\d.]+", name.replace(",", ""))]
    low = -math.inf if name.startswith(("under", "any")) else ends[0]
    high = math.inf if name.endswith(("or more", "number")) else ends[-1]
    return (cells >= low) & (cells < high if "under" in name else cells <= high)


def _share(flags: pl.Series) -> str:
    return f"{flags.mean():.1%}" if len(flags) else "none"


def beside_tumult(bench: Bench) -> None:
    """All one-, two- and three-way tables of five of Adult's columns, at epsilon 1."""
    real = pl.read_parquet(bench.data / "adult.parquet", columns=COUNTED)
    real.write_csv(table := bench.scratch / "adult.csv")
    values = {name: real[name].unique().sort().to_list() for name in COUNTED}
    fields = [{"name": name, "constraints": {"enum": own}} for name, own in values.items()]
    (schema := bench.scratch / "schema.json").write_text(json.dumps({"fields": fields}))
    sets = [each for way in (1, 2, 3) for each in combinations(COUNTED, way)]
    rho, output = epsilon_to_rho(1, 1e-9), bench.scratch / "counts.csv"
    least = _optimum([[len(values[name]) for name in each] for each in sets], sets, rho)
    print_header("25 tables of counts", "", "cells", "RMS error", "over the optimum", "time")
    print_row("ResidualPlanner's optimum", "", f"{least:.1f}", "", "")

    def show(name: str, runs: list[tuple[float, list[float]]]) -> None:
        error = math.sqrt(np.mean(np.concatenate([each for _, each in runs]) ** 2))
        seconds, cells = median(each for each, _ in runs), median(len(each) for _, each in runs)
        print_row(
            name, f"{cells:,.0f}", f"{error:.1f}", f"{error / least - 1:.0%}", f"{seconds:.1f} s"
        )

    by = [word for each in sets for word in ("--by", ",".join(each))]
    for name, more in ("with the values declared", ["--schema", schema]), ("with no schema", []):
        runs = []
        for _ in range(bench.runs):
            run = command(bench, "stats", table, "--epsilon", 1, *by, *more, "-o", output)
            runs.append((run.seconds, [*_errors(real, pl.read_csv(output))]))
        show(f"`stats`, {name}", runs)
    if python := bench.python_of("tumult"):
        run = timed([python, HERE / "run_tumult.py", table, schema, output, "--rho", rho], output)
        show("Tumult Analytics", [(run.seconds, [*_errors(real, pl.read_csv(output))])])


def _errors(real: pl.DataFrame, counts: pl.DataFrame) -> Iterator[float]:
    """Of each cell whose values are all named."""
    for (name,), own in counts.group_by("table"):
        columns = name.split(", ")
        named = own.filter(pl.col(each).is_in(real[each].unique().to_list()) for each in columns)
        both = named.join(real.group_by(columns).len(), on=columns, how="left")
        yield from both["value"] - both["len"].fill_null(0)


def _optimum(shapes: list[list[int]], sets: list[tuple[str, ...]], rho: float) -> float:
    """By theorem 6 of Xiao, He, Zhang and Kifer (2023), written apart from the product's plan."""
    weights: dict[tuple[tuple[str, int], ...], float] = defaultdict(float)
    for shape, names in zip(shapes, sets, strict=True):
        axes = list(zip(names, shape, strict=True))
        for subset in (each for way in range(4) for each in combinations(axes, way)):
            cost, cells = math.prod(1 - 1 / n for _, n in subset), math.prod(n for _, n in subset)
            weights[subset] += cost**2 * cells**2 / math.prod(shape)
    variances = sum(map(math.sqrt, weights.values())) ** 2 / (2 * rho)
    return math.sqrt(variances / sum(map(math.prod, shapes)))
