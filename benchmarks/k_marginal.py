"""The k-marginal score of NIST's SDNist 2.4, on its national excerpt of 2019."""

import json
from itertools import combinations
from pathlib import Path
from statistics import mean

import numpy as np
import polars as pl
from harness import Bench, ours, print_header, print_row

LEFT_OUT = ("INDP", "PWGTP", "WGTP")
DELTA = 1e-5
RANKED = ("AGEP", "PINCP", "POVPIP")
RANK_BINS = 20
POVERTY_CAP = 501
DENSITY_EDGES = np.array([150, *np.geomspace(10, 53_364.7, 21)[8:-1]])


def scores(bench: Bench) -> None:
    real, schema = excerpt(bench.data)
    table, declared = bench.scratch / "excerpt.parquet", bench.scratch / "excerpt.json"
    real.write_parquet(table)
    declared.write_text(json.dumps(schema))
    print_header("SDNist's k-marginal, 21 columns", "method", "epsilon", "mean", "worst run")
    for epsilon in (1, 10):
        for method in ("auto", "aim"):
            options = ("--schema", declared, "--method", method, "--epsilon", epsilon)
            runs = [
                score(real, pl.read_parquet(ours(bench, table, *options, "--delta", DELTA).output))
                for _ in range(bench.runs)
            ]
            print_row(method, epsilon, f"{mean(runs):.0f}", f"{min(runs):.0f}")


def excerpt(data: Path) -> tuple[pl.DataFrame, dict]:
    """The table, and NIST's data dictionary as its schema."""
    real = pl.read_parquet(data / "nist_acs_national2019.parquet").drop(LEFT_OUT)
    dictionary = json.loads((data / "nist_acs.data_dictionary.json").read_text())
    return real, {"fields": [_field(each, dictionary[each.name]["values"]) for each in real]}


def score(real: pl.DataFrame, synthetic: pl.DataFrame) -> float:
    """1,000 times one less the mean total variation, over the area by each pair of columns."""
    codes = {name: _codes(real[name], synthetic[name]) for name in real.columns}
    area = codes.pop("PUMA")
    weights = np.repeat([1 / real.height, -1 / synthetic.height], [real.height, synthetic.height])
    distances = []
    for first, second in combinations(codes.values(), 2):
        cells = (area * (first.max() + 1) + first) * (second.max() + 1) + second
        distances.append(np.abs(np.bincount(cells, weights)).sum() / 2)
    return 1000 * (1 - float(np.mean(distances)))


def _field(column: pl.Series, values: dict) -> dict:
    listed = [each for each in values if each not in ("N", "min", "max")]
    limits: dict = {"required": "N" not in values}
    if column.dtype == pl.String:
        return {"name": column.name, "type": "string", "constraints": limits | {"enum": listed}}
    numbers = [*map(int, listed), *(values[end] for end in ("min", "max") if end in values)]
    limits |= (
        {"minimum": min(numbers), "maximum": max(numbers)} if "min" in values else {"enum": numbers}
    )
    kind = "integer" if column.dtype.is_integer() else "number"
    return {"name": column.name, "type": kind, "constraints": limits}


def _codes(real: pl.Series, synthetic: pl.Series) -> np.ndarray:
    """Both columns end to end, in SDNist's bins. Missing values have a bin of their own."""
    both = pl.concat([real, synthetic.cast(real.dtype)])
    if real.name in (*RANKED, "DENSITY"):
        edges = DENSITY_EDGES if real.name == "DENSITY" else _rank_edges(real.drop_nulls())
        both = pl.Series(np.searchsorted(edges, both.to_numpy())).set(both.is_null(), None)
    return both.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _rank_edges(real: pl.Series) -> np.ndarray:
    """The largest value in each twentieth of the ranks but the last. The cap stays apart."""
    capped = real.name == "POVPIP"
    values = real.filter(real != POVERTY_CAP) if capped else real
    bins = (RANK_BINS * values.rank() / len(values)).floor().clip(0, RANK_BINS - 1)
    tops = pl.DataFrame({"bin": bins, "value": values}).group_by("bin").max()["value"].sort()
    return (tops if capped else tops[:-1]).to_numpy()
