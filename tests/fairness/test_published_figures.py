"""Figures that others have published, from the counts that they published with them."""

import json

import polars as pl
import pytest

import tabtrust
from tabtrust.fairness.impact.spellings import RACES

HISPANIC, WHITE, BLACK, PACIFIC, ASIAN, NATIVE, SEVERAL = RACES


def counts(columns, rows, **settings):
    table = pl.DataFrame(rows, schema=[*columns, "n", "hired"], orient="row")
    return tabtrust.impact(table, groups=columns, count="n", selected="hired", **settings)


def by_sex_and_race(men, women, **settings):
    rows = [
        (sex, race, *cell)
        for sex, cells in (("Male", men), ("Female", women))
        for race, cell in zip(RACES, cells, strict=True)
    ]
    return counts(["sex", "race"], rows, nyc=True, **settings)


def ratios(table, digits):
    return [None if row.ratio is None else round(row.ratio, digits) for row in table.rows]


def test_the_selection_example_of_the_nyc_rule():
    men = (205, 90), (412, 215), (226, 95), (87, 37), (321, 167), (24, 11), (115, 52)
    women = (190, 82), (385, 197), (164, 75), (32, 15), (295, 135), (17, 7), (98, 44)
    assert ratios(by_sex_and_race(men, women).tables[2], 3) == [
        *(0.841, 1, 0.806, 0.815, 0.997, 0.878, 0.866),
        *(0.827, 0.981, 0.876, 0.898, 0.877, 0.789, 0.860),
    ]
    sexes = counts(["sex"], [("Male", 1390, 667), ("Female", 1181, 555)], nyc=True)
    assert ratios(sexes.tables[0], 3) == [1, 0.979]
    cells = (408, 204), (797, 412), (390, 170), (119, 52), (616, 302), (41, 18), (213, 96)
    races = counts(["race"], [(r, *cell) for r, cell in zip(RACES, cells, strict=True)], nyc=True)
    assert ratios(races.tables[0], 2) == [0.97, 1, 0.84, 0.85, 0.95, 0.85, 0.87]


def test_the_scoring_example_of_the_nyc_rule():
    men = (16, 12), (20, 7), (20, 10), (4, 3), (12, 7), (8, 5), (12, 6)
    women = (12, 6), (20, 8), (12, 6), (4, 2), (12, 3), (8, 5), (8, 4)
    sex, race, both = by_sex_and_race(men, women).tables
    assert ratios(sex, 2) == [1, 0.82]
    assert ratios(race, 2) == [1, 0.58, 0.78, 0.97, 0.65, 0.97, 0.78]
    assert ratios(both, 2) == [
        *(1, 0.47, 0.67, 1, 0.78, 0.83, 0.67),
        *(0.67, 0.53, 0.67, 0.67, 0.33, 0.83, 0.67),
    ]


def test_an_audit_with_small_cells():
    """A 2023 employer's audit, as transcribed by the ACLU."""
    men = (645, 520), (1682, 1432), (425, 350), (8, 7), (1996, 1751), (10, 9), (200, 177)
    women = (290, 237), (582, 492), (250, 189), (3, 3), (1531, 1396), (1, 1), (59, 54)
    excluding = by_sex_and_race(men, women, exclude_small="Too few to be stable.").tables[2]
    assert ratios(excluding, 2) == [
        *(0.88, 0.93, 0.9, None, 0.96, None, 0.97),
        *(0.9, 0.93, 0.83, None, 1, None, None),
    ]
    assert (excluding.rows[12].count, excluding.rows[12].rate) == (1, 1)
    assert ratios(by_sex_and_race(men, women).tables[2], 3)[9] == 0.756


def test_an_audit_with_empty_categories():
    men = (20, 2), (153, 7), (35, 3), (10, 2), (45, 3), (0, 0), (0, 0)
    women = (45, 2), (226, 11), (95, 9), (13, 1), (50, 4), (0, 0), (0, 0)
    _, race, both = by_sex_and_race(men, women).tables
    assert ratios(race, 4) == [0.4718, 0.3641, 0.7077, 1, 0.5649, None, None]
    assert ratios(both, 4) == [
        *(0.5, 0.2288, 0.4286, 1, 0.3333, None, None),
        *(0.2222, 0.2434, 0.4737, 0.3846, 0.4, None, None),
    ]


@pytest.mark.parametrize(
    ("lower", "higher", "ratio", "below"),
    [
        ((40, 12), (80, 48), 0.5, True),
        ((100, 45), (100, 60), 0.75, True),
        ((100, 48), (100, 60), 0.8, False),
        ((100, 51), (100, 60), 0.85, False),
        ((100, 60), (100, 75), 0.8, False),
        ((10**9, 6 * 10**8 - 1), (100, 75), 0.8, True),
    ],
)
def test_the_four_fifths_rule_is_exact(lower, higher, ratio, below):
    rows = counts(["g"], [("a", *lower), ("b", *higher)]).tables[0].rows
    (row,) = (each for each in rows if each.group == ("a",))
    assert (row.ratio, row.below_threshold) == (pytest.approx(ratio), below)


def test_morris_z_test_and_fishers_on_the_same_table():
    row = counts(["g"], [("a", 25, 15), ("b", 10, 2)]).tables[0].rows[1]
    assert (row.z, row.z_p_value) == pytest.approx((-2.138963, 0.03243865))
    assert (row.fisher_p_value, row.fisher_one_sided_p_value) == pytest.approx(
        (0.0599, 0.0372), abs=5e-5
    )
    assert (row.shortfall, row.needed) == (4, 3)


def stratified(tables, reference="second"):
    rows = [
        (group, stratum, yes + no, yes)
        for stratum, (a, b, c, d) in enumerate(tables)
        for group, yes, no in (("first", a, c), ("second", b, d))
    ]
    table = pl.DataFrame(rows, schema=["g", "dept", "n", "yes"], orient="row")
    result = tabtrust.impact(
        table, groups="g", count="n", selected="yes", strata="dept", reference=reference
    )
    return result, next(row for row in result.tables[0].rows if not row.reference)


BERKELEY = [
    *((512, 89, 313, 19), (353, 17, 207, 8), (120, 202, 205, 391)),
    *((138, 131, 279, 244), (53, 94, 138, 299), (22, 24, 351, 317)),
]


def test_berkeley_admissions_as_r_gives_them():
    _, men = stratified(BERKELEY)
    within = men.stratified
    assert [*vars(within.odds_ratio).values()] == pytest.approx([0.9046968, 0.7719074, 1.0603298])
    tests = [
        *vars(within.mantel_haenszel).values(),
        *vars(within.mantel_haenszel_uncorrected).values(),
    ]
    assert tests == pytest.approx([1.4269, 0.2323, 1.5246, 0.2169], abs=5e-5)
    assert men.z**2 == pytest.approx(92.20528041152762)


def test_berkeley_is_simpsons_paradox_in_words():
    result, women = stratified(BERKELEY, reference=None)
    assert (round(women.ratio, 2), women.below_threshold) == (0.68, True)
    assert "Pooling reverses the picture" in " ".join(result.report().warnings())
    assert "Simpson's paradox" in " ".join(result.report().warnings())


def test_the_strata_of_statsmodels_examples():
    small = (20, 14, 10, 24), (15, 12, 3, 15), (3, 2, 3, 2), (12, 3, 7, 5), (1, 0, 3, 2)
    # These tables are published with the groups in rows.
    within = stratified([(a, c, b, d) for a, b, c, d in small])[1].stratified
    assert [*vars(within.odds_ratio).values()] == pytest.approx(
        [3.5912, 1.781135, 7.240633], abs=5e-5
    )
    assert [*vars(within.mantel_haenszel).values()] == pytest.approx([11.8852, 0.0005658], rel=1e-4)
    assert [*vars(within.breslow_day).values()] == pytest.approx([1.8438, 0.7645], abs=5e-5)
    assert within.breslow_day_tarone.statistic == pytest.approx(1.8436, abs=5e-5)
    large = [(313, 512, 19, 89), (207, 353, 8, 17), (205, 120, 391, 202)]
    large += [(278, 139, 244, 131), (138, 53, 299, 94), (351, 22, 317, 24)]
    within = stratified(large)[1].stratified
    assert [*vars(within.odds_ratio).values()] == pytest.approx([1.101879, 0.9402012, 1.2913602])
    assert [*vars(within.mantel_haenszel).values()] == pytest.approx([1.3368, 0.2476], abs=5e-5)
    assert [*vars(within.breslow_day).values()] == pytest.approx([18.83297, 0.002064786], rel=1e-5)


def test_compas_deciles_are_similarly_calibrated_with_unequal_errors():
    """ProPublica's two-year file, counted by race, outcome and decile."""
    counted = {
        ("African-American", 0): [307, 274, 201, 208, 189, 169, 163, 114, 111, 59],
        ("African-American", 1): [91, 119, 145, 177, 176, 215, 237, 245, 269, 227],
        ("Caucasian", 0): [539, 248, 180, 172, 130, 83, 55, 32, 30, 19],
        ("Caucasian", 1): [142, 113, 93, 113, 111, 111, 88, 82, 68, 45],
    }
    rows = [(*key, decile, n) for key, own in counted.items() for decile, n in enumerate(own, 1)]
    table = pl.DataFrame(rows, schema=["race", "recid", "decile", "n"], orient="row")
    result = tabtrust.audit(
        table, label="recid", score="decile", cutoff=5, groups="race", count="n"
    )
    assert [each.lead for each in result.report().summary[2:]] == [
        "The score is similarly calibrated by race.",
        "Yet error rates by race are unequal.",
        "Both can be true at once.",
        "The search found no subgroup where the score means something else.",
    ]


def test_propublicas_compas_tables_and_what_they_mean(cli):
    published = {
        "Black": (990, 805, 532, 1369),
        "White": (1139, 349, 461, 505),
        "Other": (552, 128, 223, 161),
    }
    cells = (0, "Low"), (0, "Higher"), (1, "Low"), (1, "Higher")
    rows = [
        (race, *cell, n)
        for race, own in published.items()
        for cell, n in zip(cells, own, strict=True)
    ]
    pl.DataFrame(rows, schema=["race", "recid", "risk", "n"], orient="row").write_csv("compas.csv")
    line = (
        "audit compas.csv --label recid --decision risk --positive Higher --groups race --count n"
    )
    result = json.loads(cli(f"{line} --json").out)
    assert [*result["overall"]["confusion"].values()] == [2681, 1282, 1216, 2035]
    figures = [
        [
            round(row["metrics"][name]["value"], digits)
            for name, digits in (
                ("false_positive_rate", 4),
                ("false_negative_rate", 4),
                ("positive_predictive_value", 2),
            )
        ]
        for row in (result["overall"], *result["tables"][0]["rows"][:2])
    ]
    assert figures == [[0.3235, 0.374, 0.61], [0.4485, 0.2799, 0.63], [0.2345, 0.4772, 0.59]]
    told = cli(line).out
    assert "similarly calibrated by race" in told
    assert "Yet error rates by race are unequal" in told
