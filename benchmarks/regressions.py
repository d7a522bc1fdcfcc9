"""Private regressions at epsilon 1: coverage, width, and rows that agree with the receipt."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from harness import Bench, print_header, print_row

import tabtrust
from tabtrust.statistics.regression.formula import ModelFormula

TRIAL, TUMOURS, SURVEY = "field/indomethacin_trial", "field/rotterdam", "field/nhanes_survey"
THERAPY = "cox: dtime, death ~ age + nodes + hormon + chemo"
MODELS = [
    (TRIAL, "outcome ~ rx"),
    (TRIAL, "age ~ rx"),
    (TUMOURS, THERAPY),
    (TUMOURS, "poisson: nodes ~ age + C(size) + grade"),
    (SURVEY, "Diabetes ~ Age + BMI + Sex + C(Race1)"),
    (SURVEY, "BPSysAve ~ Age + BMI + Sex + C(Race1)"),
    ("adult", "income ~ age + sex + Q('education-num') + Q('hours-per-week')"),
    ("adult", "Q('hours-per-week') ~ age + sex + Q('education-num') + income"),
]
NINE = [
    (SURVEY, "Diabetes ~ Age + BMI + Sex + C(Race1) + Poverty"),
    (SURVEY, "BPSysAve ~ Age + BMI + Sex + C(Race1) + Poverty"),
    ("law_school", "lsat ~ ugpa + gender + C(fam_inc) + decile1 + age"),
    ("insurance_bemtpl97", "poisson: nclaims ~ ageph + bm + power + sex + fuel + coverage + agec"),
]
CASES = [MODELS[0], MODELS[2], MODELS[4]]
RESAMPLES = 80
"""For each of the benchmark's runs."""


def coverage(bench: Bench) -> None:
    """The truth is the whole table's fit. Each resample also gets a coin toss as a term."""
    print_header(
        f"{RESAMPLES * bench.runs} resamples of each table",
        *("", "model", "rows", "not fitted", "coverage", "worst term", "coin significant", "width"),
    )
    rng = np.random.default_rng(0)
    for name, formula in MODELS:
        real = _read(bench, name, formula)
        truth, fits = plain(real, formula), []
        for _ in range(RESAMPLES * bench.runs):
            rows = real.sample(fraction=1, with_replacement=True)
            rows = rows.with_columns(coin=rng.integers(2, size=len(rows)))
            fits.append(_private(rows, f"{formula} + coin"))
        covered, widths = _scores(fits, truth, 1)
        coins = [each["coin"].is_significant for each in fits if each.terms]
        print_row(
            *(name, fits[-1].family, f"{len(real):,}", sum(not each.terms for each in fits)),
            *(
                f"{each:.1%}"
                for each in (covered.stack().mean(), covered.mean().min(), np.mean(coins))
            ),
            f"{widths.stack().median():.2f}",
        )


def width(bench: Bench) -> None:
    print_header("Nine coefficients", "", "model", "rows", "coverage", "median width over plain")
    for name, formula in NINE:
        real = _read(bench, name, formula).drop_nulls()
        truth = plain(real, formula)
        for rows in (20_000, 3_000):
            samples = (real.sample(rows, with_replacement=True) for _ in range(10 * bench.runs))
            fits = [_private(each, formula) for each in samples]
            covered, widths = _scores(fits, truth, len(real) / rows)
            figures = f"{covered.stack().mean():.1%}", f"{widths.stack().median():.2f}"
            print_row(name, fits[-1].family, f"{rows:,}", *figures)


def agreement(bench: Bench) -> None:
    """A run misleads if the receipt gives a sign that the real rows' own interval rules out."""
    print_header(
        f"synth --analysis, {4 * bench.runs} runs",
        *("", "runs that mislead", "runs that agree", "worst miss over width", "3-way error ratio"),
    )
    for name, formula in CASES:
        real = pl.read_parquet(bench.data / f"{name}.parquet")
        truth, misses, misled, errors = plain(real, formula), [], 0, []
        for _ in range(4 * bench.runs):
            named, other = (
                tabtrust.synth(real, epsilon=1, row_is_person=True, analysis=each)
                for each in (formula, ())
            )
            errors.append([_three_way(real, each.table) for each in (named, other)])
            terms = [each for each in named.analyses[0].terms if each.name in truth.index]
            misled += any(_misleads(each, *truth.loc[each.name]) for each in terms)
            values = plain(named.table, formula, real)["value"] if terms else {}
            own = (abs(values.get(e.name, np.inf) - e.value) / (e.high - e.low) for e in terms)
            misses.append(max(own, default=np.inf))
        ratio = np.divide(*np.mean(errors, axis=0))
        agreed = sum(each <= 0.25 for each in misses)
        print_row(name, misled, agreed, f"{max(misses):.2f}", f"{ratio:.2f}")


def plain(table: pl.DataFrame, formula: str, like: pl.DataFrame | None = None) -> pd.DataFrame:
    """By statsmodels. The event is any but the first value in the table that it is `like`."""
    parsed = ModelFormula.parse(formula, table.columns)
    rows, response = table.select(parsed.columns).to_pandas().dropna(), parsed.response.column
    values = (table if like is None else like)[response].drop_nulls().unique().sort()
    right = formula.split("~")[1]
    with warnings.catch_warnings(action="ignore"):
        if parsed.time:
            model = smf.phreg(f"{parsed.time.label} ~{right}", rows, status=rows[response])
        elif len(values) == 2:
            rows = rows.assign(event=(rows[response] != values[0]).astype(int))
            model = smf.glm(f"event ~{right}", rows, family=sm.families.Binomial())
        elif parsed.family:
            model = smf.glm(f"{response} ~{right}", rows, family=sm.families.Poisson())
        else:
            model = smf.ols(formula, rows)
        fit = model.fit(**({"cov_type": "HC0"} if parsed.family == "poisson" else {}))
    return pd.DataFrame({"value": [*fit.params], "error": [*fit.bse]}, model.exog_names)


def _read(bench: Bench, name: str, formula: str) -> pl.DataFrame:
    table = pl.read_parquet(bench.data / f"{name}.parquet")
    return table.select(ModelFormula.parse(formula, table.columns).columns)


def _private(rows: pl.DataFrame, formula: str) -> tabtrust.Regression:
    return tabtrust.stats(rows, epsilon=1, analysis=formula).analyses[0]


def _scores(
    fits: list[tabtrust.Regression], truth: pd.DataFrame, variance: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By fit and term. A plain fit to a resample has so many times the `variance` of the truth."""
    low, high = (
        pd.DataFrame(
            {term.name: getattr(term, end) for term in each.terms} for each in fits
        ).reindex(columns=truth.index)
        for end in ("low", "high")
    )
    covered = ((low <= truth["value"]) & (truth["value"] <= high)).astype(float)
    return covered.where(low.notna()), (high - low) / (3.92 * truth["error"] * variance**0.5)


def _misleads(term: tabtrust.Coefficient, value: float, error: float) -> bool:
    """It claims a sign that is the wrong one, or one that the real rows do not show."""
    return term.is_significant and np.sign(term.value) * value < 1.96 * error


def _three_way(real: pl.DataFrame, synthetic: pl.DataFrame) -> float:
    """Mean total variation over up to 300 triples, with numbers in fifths and keys left out."""
    codes = []
    for name in (each for each in real.columns if real[each].n_unique() < len(real)):
        both = pl.concat([real[name].cast(pl.String), synthetic[name].cast(pl.String)])
        if real[name].dtype.is_numeric():
            edges = np.unique(
                np.nanquantile(real[name].cast(float).to_numpy(), [0.2, 0.4, 0.6, 0.8])
            )
            numbers = both.cast(float, strict=False).to_numpy()
            both = pl.Series(np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers)))
        codes.append(both.rank("dense").fill_null(0).to_numpy().astype(int))
    triples, errors = [*combinations(codes, 3)], []
    shares = np.repeat([1 / len(real), -1 / len(synthetic)], [len(real), len(synthetic)])
    for triple in triples[:: len(triples) // 300 + 1]:
        cells = np.ravel_multi_index(triple, [each.max() + 1 for each in triple])
        errors.append(abs(np.bincount(cells, shares)).sum() / 2)
    return float(np.mean(errors))
