"""Tables with planted laws, and what it means for rows to keep each, stated without the product."""

import numpy as np
import polars as pl

col = pl.col


def hospital_bills(rows, rng):
    """A lookup, a sum, a gap between dates and two kinds of skip logic, among other columns."""
    town, admitted = rng.integers(40, size=rows), rng.integers(16_000, 19_000, rows)
    sex, age = rng.choice(["F", "M"], rows), rng.integers(0, 90, rows)
    room, drugs = rng.gamma(2, 200, (2, rows)).round(2)
    frame = pl.DataFrame(
        {
            "sex": sex,
            "age": age,
            "town": [f"town {each}" for each in town],
            "region": [f"region {each % 8}" for each in town],
            "admitted": admitted,
            "discharged": admitted + rng.geometric(0.25, rows),
            "room": room,
            "drugs": drugs,
            "total": (room + drugs).round(2),
            "births": rng.poisson(1.5, rows),
            "work": rng.choice(["office", "factory", "none"], rows),
        }
    )
    return frame.with_columns(
        col("admitted", "discharged").cast(pl.Date),
        births=pl.when(col("sex") == "F").then("births"),
        work=pl.when(col("age") >= 16).then("work"),
    )


def _number(name):
    return col(name).str.extract("([0-9]+)").cast(pl.Int64)


KEPT_IN_BILLS = {
    "lookup": _number("town") % 8 == _number("region"),
    "sum": (col("room") + col("drugs") - col("total")).abs() < 0.006,
    "gap": (col("discharged") - col("admitted")).dt.total_days().is_between(1, 45),
    "skip by a label": (col("sex") == "F") == col("births").is_not_null(),
    "skip by a threshold": (col("age") >= 16) == col("work").is_not_null(),
}


def share(table, holds):
    """A row for which it cannot be told counts against."""
    return table.select(holds.fill_null(False).mean()).item()


def towns(rows, keys, results, rng, power=0):
    """A lookup with so many keys, whose sizes fall as a `power` of their rank."""
    shares = np.arange(3.0, keys + 3) ** -power
    town = rng.choice(keys, rows, p=shares / shares.sum())
    return pl.DataFrame(
        {
            "ward": rng.integers(5, size=rows),
            "town": [f"town {each}" for each in town],
            "region": [f"region {each % results}" for each in town],
        }
    )


def misplaced(table, results):
    """The share of the named `towns` that are in a named but wrong region."""
    return table.select((_number("town") % results != _number("region")).mean()).item()


def unrelated(rows, rng):
    """Independent columns of the usual kinds, some of them alike in size or often missing."""
    frame = pl.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "score": rng.integers(0, 100, rows),
            "pay": rng.lognormal(7, 1, rows).round(2),
            "debt": rng.lognormal(7.5, 1, rows).round(2),
            "visits": rng.poisson(2, rows),
            "calls": rng.poisson(4, rows),
            "flag": (rng.random(rows) < 0.03).astype(int),
            "sex": rng.choice(["F", "M"], rows),
            "grade": rng.choice([*"ABCDEF"], rows, p=[0.5, 0.25, 0.12, 0.08, 0.04, 0.01]),
            "opened": rng.integers(16_000, 19_000, rows),
            "closed": rng.integers(17_000, 20_000, rows),
        }
    )
    return frame.with_columns(
        col("opened", "closed").cast(pl.Date),
        debt=pl.when(pl.Series(rng.random(rows) < 0.3)).then("debt"),
    )
