"""Numbers and dates come out on the grid that the real ones keep to, and on no coarser one."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import tabtrust

pytestmark = pytest.mark.usefixtures("seeded_noise")
ROWS = 4_000
DAYS = [dt.datetime(2015, 1, 1) + dt.timedelta(day) for day in range(3_000)]
WIDER = [dt.datetime(1990, 1, 1) + dt.timedelta(day) for day in range(20_000)]


def synthesise(values, epsilon=0.3, **settings):
    return tabtrust.synth(pl.DataFrame({"x": values}), epsilon=epsilon, **settings)


def month_end(day):
    return (day.replace(day=28) + dt.timedelta(4)).replace(day=1) - dt.timedelta(1)


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: day.year * 100 + day.month,
        lambda day: f"{day:%Y-%m}",
        lambda day: f"{day:%b %Y}",
        lambda day: f"{day:%Y-%m}-01",
        lambda day: f"{month_end(day):%Y-%m-%d}",
        lambda day: f"{day - dt.timedelta(day.weekday()):%Y-%m-%d}",
        lambda day: f"{day:%Y-%m-%d}T00:00:00+00:00",
        lambda day: f"{day:%Y-%m-%d}T00:00:00-05:00",
    ],
    ids=["202403", "2024-03", "Mar 2024", "firsts", "ends", "Mondays", "midnights", "in a zone"],
)
def test_dates_are_written_as_a_real_one_could_be(spell, rng, tmp_path):
    real = [spell(DAYS[at]) for at in rng.integers(len(DAYS), size=ROWS)]
    synthesise(real).write(tmp_path / "out.csv", model=tmp_path / "model")
    tabtrust.sample(tmp_path / "model").write(tmp_path / "again.csv")
    for name in ("out.csv", "again.csv"):
        written = set((tmp_path / name).read_text().splitlines()[1:])
        assert len(written) > 80
        assert written <= {str(spell(day)) for day in WIDER}


def test_working_days_get_no_weekend_and_an_even_week(rng):
    days = [day.date() for day in DAYS if day.weekday() < 5]
    out = synthesise([days[at] for at in rng.integers(len(days), size=ROWS)], 0.5).table["x"]
    shares = np.bincount(out.dt.weekday() - 1, minlength=7) / len(out)
    assert shares[:5] == pytest.approx(0.2, abs=0.03)
    assert not shares[5:].any()


def test_local_midnights_stay_midnights_across_summer_time(rng, tmp_path):
    paris = ZoneInfo("Europe/Paris")
    real = [DAYS[at].replace(tzinfo=paris).isoformat() for at in rng.integers(3_000, size=ROWS)]
    synthesise(real).write(tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["x"].str.contains("T00:00:00").all()


@pytest.mark.parametrize(("step", "offset"), [(5, 0), (500, 0), (0.25, 0), (12, 0), (1, 0.99)])
def test_numbers_keep_their_step(step, offset, rng):
    out = synthesise((rng.integers(2, 200, ROWS) * step + offset).round(2)).table["x"].to_numpy()
    steps = (out - offset) / step
    assert steps == pytest.approx(steps.round())
    assert np.unique(out).size > 150


def test_heaped_numbers_get_no_grid(rng):
    exact = rng.integers(0, 2_000, ROWS)
    out = synthesise(np.where(rng.random(ROWS) < 0.9, exact // 5 * 5, exact), 1).table["x"]
    assert (out % 5 != 0).any()


def test_declared_bounds_leave_the_grid_to_be_found(rng):
    months = rng.integers(2015, 2024, ROWS) * 100 + rng.integers(1, 13, ROWS)
    real = pl.DataFrame({"month": months, "loan": 500 * rng.integers(2, 200, ROWS)})
    fields = [
        {"name": "month", "constraints": {"minimum": 201_000, "maximum": 203_000}},
        {"name": "loan", "constraints": {"minimum": 1, "maximum": 123_456}},
    ]
    out = tabtrust.synth(real, epsilon=0.5, schema={"fields": fields}).table
    assert out.schema == real.schema
    assert set(out["month"] % 100) == set(range(1, 13))
    assert set(out["loan"] % 500) == {0}


@pytest.mark.parametrize("maximum", [20, 2_000])
def test_a_declared_step_holds_however_few_the_rows(maximum, rng):
    bounds = {"minimum": 0, "maximum": maximum}
    field = {"name": "x", "type": "number", "step": 0.5, "origin": 0.25, "constraints": bounds}
    release = synthesise(rng.integers(0, 40, 300) / 2 + 0.25, 1, schema={"fields": [field]})
    assert set(release.table["x"] % 0.5) == {0.25}
