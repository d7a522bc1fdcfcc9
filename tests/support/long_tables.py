import numpy as np
import polars as pl
import pytest

from tabtrust.aggregates.cells import CodedCells


def loans(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    risk = rng.beta(2, 4, rows)
    return pl.DataFrame(
        {
            "person": rng.zipf(1.3, rows) % 900,
            "sex": rng.choice(["F", "M"], rows),
            "town.name": pl.Series(rng.choice(["Köln", "Lyon", 'a "b",\nc', ""], rows)).replace(
                "", None
            ),
            "income": np.where(rng.random(rows) < 0.3, 0, rng.lognormal(10, 1, rows).round(2)),
            "weight": rng.choice([0, 1], rows, p=[0.02, 0.98]) * rng.lognormal(size=rows),
            "risk": pl.Series(risk).scatter(rng.choice(rows, 30), None),
            "approved": np.where(risk + rng.normal(0, 0.1, rows) < 0.4, "yes", "no"),
            "defaulted": (rng.random(rows) < risk).astype(int),
        }
    )


def assert_alike(ours, theirs, tolerance=1e-9):
    """Two results' JSON, to within rounding."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_alike(ours[key], theirs[key], tolerance)
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair, tolerance)
    else:
        close = isinstance(theirs, float)
        assert ours == (pytest.approx(theirs, rel=tolerance, abs=tolerance) if close else theirs)


def exact_counts(source, limit=None):
    """What the curator holds of each column."""
    cells = CodedCells(source.parts(), limit and "person", limit or 1)
    tallies = {name: cells.distinct(name) for name in source.names}
    return {name: dict(zip(each.texts, each.counts, strict=True)) for name, each in tallies.items()}
