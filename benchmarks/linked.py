"""Linked tables at epsilon 1: what a release keeps of the links, and its time and memory."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from itertools import combinations, product
from pathlib import Path
from statistics import mean

import numpy as np
import polars as pl
from harness import HERE, Bench, Run, print_header, print_row, timed

VIEWS = (
    *("children a parent", "pairs in a child", "parent by child"),
    *("a row by the next", "first by last"),
)
FAMILY_SIZES = (*range(1, 11), 12, 16, 24, 32, 64, 128)
"""Where each band of the number of children starts, after the band for none."""
MOST_NUMBERS = 15
PEOPLE = 10_000, 100_000, 1_000_000


@dataclass(frozen=True)
class Table:
    """Its primary key, its parent with the column that both have, and what orders its rows."""

    key: tuple[str, ...] = ()
    parent: tuple[str, str] | None = None
    order: str | None = None


Database = Mapping[str, Table]
"""The table of people comes first."""

DATABASES: dict[str, Database] = {
    "nlswork": {
        "women": Table(("idcode",)),
        "years": Table(("idcode", "year"), ("women", "idcode"), "year"),
    },
    "rand_hie": {
        "persons": Table(("zper",)),
        "years": Table(("zper", "year"), ("persons", "zper"), "year"),
    },
    "lahman": {
        "players": Table(("player",)),
        "batting": Table((), ("players", "player"), "yearID"),
        "pitching": Table((), ("players", "player"), "yearID"),
        "salaries": Table((), ("players", "player"), "yearID"),
    },
    "nhts2022": {
        "households": Table(("houseid",)),
        "persons": Table(("person",), ("households", "houseid")),
        "vehicles": Table(("houseid", "vehid"), ("households", "houseid")),
        "trips": Table(("person", "seq_tripid"), ("persons", "person"), "seq_tripid"),
    },
    "nafld": {
        "subjects": Table(("id",)),
        "labs": Table((), ("subjects", "id"), "days"),
        "events": Table((), ("subjects", "id"), "days"),
    },
    "online_retail": {
        "customers": Table(("CustomerID",)),
        "invoices": Table(("InvoiceNo",), ("customers", "CustomerID"), "InvoiceDate"),
        "lines": Table((), ("invoices", "InvoiceNo")),
    },
}
CLINIC = {"patients": Table(("patient",)), "visits": Table((), ("patients", "patient"), "date")}

PAIRS = {
    "nlswork": {
        "women": "birth_yr race grade",
        "years": "year msp not_smsa south ind_code occ_code union tenure hours ln_wage",
    },
    "rand_hie": {
        "persons": "site coins income female disea",
        "years": "year xage outpdol drugdol totadm mdvis num",
    },
    "lahman": {"players": "birthYear weight height bats", "batting": "yearID lgID G AB H HR SB SO"},
    "nhts2022": {
        "households": "census_d urbrur homeown hhfaminc hh_race lif_cyc",
        "persons": "r_age r_sex_imp r_relat r_race_imp educ worker driver",
    },
}
"""The columns that are kept of a parent and of one child."""


@dataclass(frozen=True)
class Pair:
    """Two tables of codes, joined by `id`. A child with an order in time has it in `step`."""

    parent: pl.DataFrame
    child: pl.DataFrame

    @classmethod
    def read(cls, folder: Path) -> "Pair":
        return cls(*(pl.read_parquet(folder / f"{name}.parquet") for name in ("parent", "child")))


def accuracy(bench: Bench) -> None:
    """The peer takes minutes, so it runs once."""
    print_header("Total variation at epsilon 1", "", "", *VIEWS, "mean", "seconds", "peak MB")
    for name in PAIRS:
        real = coded_pair(bench.data, name)
        folder, database = _declared(bench, real)
        runs = {"tabtrust": [_synth(folder, database) for _ in range(bench.runs)]}
        if bench.python_of("mostlyai"):
            runs["mostlyai-engine"] = [_mostlyai(bench, folder)]
        for maker, own in runs.items():
            each = np.mean([errors(real, Pair.read(run.output)) for run in own], axis=0)
            print_row(
                *(name, maker),
                *(f"{error:.3f}" for error in (*each, each.mean())),
                f"{mean(run.seconds for run in own):.1f}",
                f"{max(run.megabytes for run in own):,.0f}",
            )


def raw(bench: Bench) -> None:
    print_header(
        "Whole databases, with only keys and order given",
        *("", "seconds", "peak MB", "table", "real rows", "synthetic", "difference"),
    )
    for name, database in DATABASES.items():
        folder = _new_folder(bench.scratch)
        for table in database:
            file = f"{table}.parquet"
            shutil.copyfile(bench.data / "related" / name / file, folder / file)
        _describe(folder, database)
        run = _synth(folder, database)
        cost = name, f"{run.seconds:.1f}", f"{run.megabytes:,.0f}"
        for table in database:
            real, drawn = _height(folder, table), _height(run.output, table)
            print_row(*cost, table, f"{real:,}", f"{drawn:,}", f"{drawn / real - 1:+.1%}")
            cost = "", "", ""


def scale(bench: Bench) -> None:
    print_header(
        "Made-up patients and visits", "people", "visits", "synthetic", "seconds", "peak MB"
    )
    for people in PEOPLE:
        folder = _clinic(bench, people)
        run = _synth(folder, CLINIC)
        counts = people, _height(folder, "visits"), _height(run.output, "visits")
        print_row(*(f"{each:,}" for each in counts), f"{run.seconds:.1f}", f"{run.megabytes:,.0f}")


def coded_pair(data: Path, name: str) -> Pair:
    (people, theirs), (rows, columns) = PAIRS[name].items()
    (key,), order = DATABASES[name][people].key, DATABASES[name][rows].order
    parent, child = (
        pl.read_parquet(data / "related" / name / f"{table}.parquet") for table in (people, rows)
    )
    parent = parent.with_columns(id=pl.int_range(pl.len()))
    child = child.join(parent.select(key, "id"), on=key, maintain_order="left")
    child = child.sort("id", *filter(None, [order]), maintain_order=True)
    step = {"step": pl.int_range(pl.len()).over("id")} if order else {}
    return Pair(
        parent.select("id", *(_codes(parent[each]) for each in theirs.split())),
        child.select("id", *(_codes(child[each]) for each in columns.split()), **step),
    )


def errors(real: Pair, synthetic: Pair) -> list[float]:
    """The mean total variation of the marginals in each of the `VIEWS`."""
    columns = _measured(real.parent), _measured(real.child)
    return [
        mean(map(_total_variation, *view))
        for view in zip(_views(real, *columns), _views(synthetic, *columns), strict=True)
    ]


def _codes(values: pl.Series) -> pl.Series:
    """Ranks from 0, with a gap as the highest. A column of many numbers is first cut in five."""
    if values.dtype.is_numeric() and values.drop_nulls().n_unique() > MOST_NUMBERS:
        cuts = np.quantile(values.drop_nulls(), [0.2, 0.4, 0.6, 0.8])
        values = sum((values > cut).cast(pl.Int64) for cut in cuts).alias(values.name)
    ranks = values.rank("dense").cast(pl.Int64)
    return ranks.fill_null(ranks.max() + 1) - 1


def _measured(table: pl.DataFrame) -> list[str]:
    return table.drop("id", "step", strict=False).columns


def _views(pair: Pair, inherited: list[str], own: list[str]) -> list[Iterable[np.ndarray]]:
    """Each marginal has a line of codes for each column. With no order, siblings are shuffled."""
    rows = pair.child.join(pair.parent, on="id", validate="m:1", maintain_order="left")
    if rows.height != pair.child.height:
        raise ValueError("A child has no parent.")
    if "step" in rows:
        rows = rows.sort("id", "step", maintain_order=True)
    else:
        rows = rows[np.random.RandomState(0).permutation(rows.height)]
        rows = rows.sort("id", maintain_order=True)
    _, starts, sizes = np.unique(rows["id"], return_index=True, return_counts=True)
    ends, several = starts + sizes - 1, sizes > 1
    followed = np.delete(np.arange(rows.height), ends)
    families = np.pad(sizes, (0, pair.parent.height - len(sizes)))
    codes = {name: rows[name].to_numpy() for name in (*inherited, *own)}
    return [
        [np.digitize([families], FAMILY_SIZES)],
        (np.stack([codes[a], codes[b]]) for a, b in combinations(own, 2)),
        (np.stack([codes[a], codes[b]]) for a, b in product(inherited, own)),
        (codes[name][np.stack([followed, followed + 1])] for name in own),
        (codes[name][np.stack([starts[several], ends[several]])] for name in own),
    ]


def _total_variation(real: np.ndarray, synthetic: np.ndarray) -> float:
    if not synthetic.size:
        return 1.0
    gaps = np.zeros(np.hstack([real, synthetic]).max(axis=1) + 1)
    np.add.at(gaps, (*real,), 1 / real.shape[1])
    np.add.at(gaps, (*synthetic,), -1 / synthetic.shape[1])
    return float(abs(gaps).sum() / 2)


def _declared(bench: Bench, pair: Pair) -> tuple[Path, Database]:
    """A package that gives the range of every code, but not the most steps."""
    folder, fields = _new_folder(bench.scratch), {}
    for name, table in {"parent": pair.parent, "child": pair.child}.items():
        table.write_parquet(folder / f"{name}.parquet")
        highest = {each: {"maximum": table[each].max()} for each in _measured(table)}
        fields[name] = [
            {
                "name": each,
                "type": "integer",
                "constraints": {"required": True, "minimum": 0, **highest.get(each, {})},
            }
            for each in table.columns
        ]
    order = "step" if "step" in pair.child else None
    database = {"parent": Table(("id",)), "child": Table((), ("parent", "id"), order)}
    _describe(folder, database, fields)
    return folder, database


def _describe(folder: Path, database: Database, fields: Mapping[str, list] | None = None) -> None:
    """With no `fields`, only the columns' names are given."""
    resources = []
    for name, table in database.items():
        path = f"{name}.parquet"
        names = [{"name": each} for each in pl.read_parquet_schema(folder / path)]
        schema = {"fields": fields[name] if fields else names}
        if table.key:
            schema["primaryKey"] = table.key
        if table.parent:
            parent, column = table.parent
            target = {"resource": parent, "fields": [column]}
            schema["foreignKeys"] = [{"fields": [column], "reference": target}]
        resources.append({"name": name, "path": path, "schema": schema})
    (folder / "datapackage.json").write_text(json.dumps({"resources": resources}))


def _synth(folder: Path, database: Database) -> Run:
    output = _new_folder(folder) / "out"
    options = ["--person", next(iter(database)), "--epsilon", 1, "-o", output]
    for name, table in database.items():
        options += ["--order", f"{name}.{table.order}"] if table.order else []
    package = folder / "datapackage.json"
    return timed([sys.executable, "-m", "tabtrust", "synth", package, *options], output)


def _mostlyai(bench: Bench, folder: Path) -> Run:
    output = _new_folder(folder) / "out"
    script = bench.python_of("mostlyai"), HERE / "run_mostlyai.py"
    return timed([*script, folder, output, "--epsilon", 1], output)


def _clinic(bench: Bench, people: int) -> Path:
    """Ten visits a patient on average. Frail patients have more, and pressure is their own."""
    folder, rng = _new_folder(bench.scratch), np.random.default_rng(0)
    age, frailty = rng.integers(18, 91, people), rng.gamma(2, 0.5, people)
    pl.DataFrame(
        {
            "patient": np.arange(people),
            "age": age,
            "sex": pl.Series(["female", "male"]).gather(rng.integers(2, size=people)),
            "region": pl.Series([*"ABCDEFGH"]).gather(rng.binomial(7, 0.4, people)),
            "smoker": rng.random(people) < 0.15 * frailty,
        }
    ).write_parquet(folder / "patients.parquet")

    who = np.repeat(np.arange(people), rng.poisson(10 * frailty))
    visits = len(who)
    ward = np.digitize(rng.random(visits) + 0.05 * frailty[who], [0.7, 0.9, 1])
    usual = rng.integers(40, size=people)[who]
    diagnosis = np.where(rng.random(visits) < 0.6, usual, rng.integers(40, size=visits))
    pressure = (105 + 0.4 * age + rng.normal(0, 10, people))[who] + rng.normal(0, 8, visits)
    pl.DataFrame(
        {
            "patient": who,
            "date": pl.date_range(date(2015, 1, 1), date(2024, 12, 31), eager=True).sample(
                visits, with_replacement=True, seed=0
            ),
            "ward": pl.Series(["practice", "outpatient", "emergency", "inpatient"]).gather(ward),
            "diagnosis": pl.Series([f"D{each:02}" for each in range(40)]).gather(diagnosis),
            "systolic": pressure.round().astype(int),
            "weight": (rng.normal(78, 14, people)[who] + rng.normal(0, 2, visits)).round(1),
            "cost": rng.lognormal(4 + ward, 0.6).round(2),
            "prescribed": rng.random(visits) < 0.3 + 0.1 * ward,
        }
    ).sort("patient", "date").write_parquet(folder / "visits.parquet")
    _describe(folder, CLINIC)
    return folder


def _new_folder(within: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=within))


def _height(folder: Path, table: str) -> int:
    return pl.scan_parquet(folder / f"{table}.parquet").select(pl.len()).collect().item()
