"""Codes are never invented, rare ones fall back to a parent, and sizeable labels do not vanish."""

import numpy as np
import polars as pl
import pytest

import tabtrust
from tabtrust.data.column import Column

pytestmark = pytest.mark.usefixtures("seeded_noise")
ROWS = 10_000


def synthesise(values, name="x", epsilon=0.4):
    return tabtrust.synth(pl.DataFrame({name: values}), epsilon=epsilon).table[name]


def is_true_of(written, real):
    if written.endswith("*"):
        return any(code.startswith(written[:-1]) for code in real)
    return written in {*real, "(other)"}


def test_a_code_goes_to_its_own_label_or_else_to_its_longest_parent():
    labels = ("2*", "25*", "250*", "250.01", "V*")
    column = Column("x", labels=labels, parents=("2*", "25*", "250*", "V*"))
    cells = [
        "250.01",
        "250.83",
        "250",
        "251",
        "276",
        "V57",
        "428",
        "25 Main St",
        "Vera",
        "25*",
        None,
    ]
    named = np.array(column.bin_names())[column.encode(pl.Series(cells))].tolist()
    assert named == [
        *("250.01", "250*", "250*", "25*", "2*", "V*"),
        *("(other)", "(other)", "(other)", "25*", "(missing)"),
    ]
    stored = Column.from_json(column.to_json())
    assert (stored.encode(pl.Series(cells)) == column.encode(pl.Series(cells))).all()


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("x", 10_000, 100_000),
        ("zip", 60_001, 63_000),
        ("county", 1_001, 56_000),
        ("diag_1", 1, 999),
    ],
)
def test_no_numeral_code_is_invented(name, low, high, rng):
    real = rng.choice(rng.integers(low, high, 300), ROWS)
    out = synthesise(real, name)
    assert all(is_true_of(each, {*map(str, real)}) for each in out.unique())
    assert (out == "(other)").mean() < 0.15


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("x", lambda rng: rng.choice(rng.lognormal(10.3, 0.6, 300).astype(int), ROWS)),
        ("x", lambda rng: rng.choice(rng.integers(12_000, 60_000, 300), ROWS)),
        ("x", lambda rng: rng.integers(10_000, 100_000, ROWS)),
        ("tuition", lambda rng: rng.choice(rng.integers(10_000, 100_000, 300), ROWS)),
        ("lines_of_code", lambda rng: rng.integers(100, 5_000, ROWS)),
        ("diag", lambda rng: rng.integers(8_000, 11_500, ROWS)),
        ("store_id", lambda rng: rng.integers(1, 600, ROWS)),
    ],
    ids=["weights", "fees", "smooth", "named", "code in its name", "days", "numbered in a row"],
)
def test_amounts_that_repeat_stay_numbers(name, draw, rng):
    real = draw(rng)
    assert synthesise(real, name).mean() == pytest.approx(real.mean(), abs=0.1 * real.std())


def test_huge_floats_are_amounts_and_long_keys_are_not(rng):
    amounts = rng.lognormal(0, 0.5, ROWS) * 1e18
    assert synthesise(amounts).mean() == pytest.approx(amounts.mean(), rel=0.05)
    assert set(synthesise(rng.integers(10**17, 10**18, ROWS))) == {"(other)"}


def test_rare_diagnoses_fall_back_to_their_parents(rng):
    classes = rng.choice(["250", "428", "V57", "E88"], ROWS)
    real = [f"{each}.{rng.integers(100):02}" for each in classes[:-2_000]] + ["401.9"] * 2_000
    out = synthesise(real, epsilon=0.5)
    assert all(is_true_of(each, {*real}) for each in out.unique())
    assert (out == "401.9").mean() == pytest.approx(0.2, abs=0.03)
    for stem in ("250", "428", "V57", "E88"):
        assert out.str.starts_with(stem).mean() == pytest.approx(0.2, abs=0.04)


def test_british_postcodes_keep_their_area_though_none_repeats(rng):
    letters = list("ABDEFGHJLNPQRSTUWXYZ")
    real = [
        f"{area}{rng.integers(1, 30)} {rng.integers(10)}{''.join(rng.choice(letters, 2))}"
        for area in rng.choice(["SW", "LS", "EH"], 4_000)
    ]
    assert synthesise(real, epsilon=1).str.contains("^(SW|LS|EH).*[*]$").mean() > 0.95


@pytest.mark.parametrize("form", ["Maria {:x}", "MARIA{:X}", "{} High Street", "AB{}"])
def test_names_text_and_serial_numbers_leave_no_fragments(form, rng):
    real = [form.format(each) for each in rng.integers(10**5, 10**6, 4_000)]
    assert set(synthesise(real, epsilon=1)) == {"(other)"}


@pytest.mark.parametrize("shares", [(0.47, 0.43, 0.1), (0.12, 0.12, 0.12, 0.12, 0.12, 0.2, 0.2)])
def test_a_tenth_of_a_small_table_does_not_vanish(shares, rng):
    sizes = [f"size {letter}" for letter in "abcdefg"[: len(shares)]]
    flags = {f"flag {at}": rng.choice(["left", "right"], 3_000) for at in range(14)}
    real = pl.DataFrame({"size": rng.choice(sizes, 3_000, p=shares), **flags})
    out = tabtrust.synth(real, epsilon=1).table
    assert [(out["size"] == each).mean() for each in sizes] == pytest.approx(shares, abs=0.04)
