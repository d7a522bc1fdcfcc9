"""Benchmarks of `audit` for amounts, classes and points: false alarms, power and speed."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from harness import Bench, median_seconds, print_header, print_row
from subgroups import (
    GROUPS,
    MILLION,
    PLANTINGS,
    SIMULATIONS,
    drawn,
    is_found,
    scored_adult,
    some_group,
)

import tabtrust

FEW_FEATURES = "age", "sex", "race", "occupation", "education", "hours-per-week", "marital-status"
Draw = Callable[[np.random.Generator, pl.DataFrame], np.ndarray]
"""Gives outcomes whose true mean is the table's `score`."""


def costed_adult() -> pl.DataFrame:
    """Adult's columns, with expected costs from about 50 to 500."""
    return scored_adult().with_columns(score=40 + pl.col("age") + 400 * pl.col("score"))


def costs(bench: Bench) -> dict[str, Draw]:
    """The real costs have a standard deviation of 4.2 times their mean, and a skewness of 19."""
    real = pl.read_parquet(bench.data / "field/hie_year1.parquet")["meddol"].to_numpy()
    real = real / real.mean()

    def mean(table: pl.DataFrame) -> np.ndarray:
        return table["score"].to_numpy()

    def apart(table: pl.DataFrame) -> np.ndarray:
        """From 0 to 1, by three columns: one alone, and two only together."""
        both = (pl.col("race") == "Black") & (pl.col("age") < 40)
        return table.select(((pl.col("sex") == "Female") * 0.5 + both).clip(0, 1)).to_numpy()[:, 0]

    def lognormal(rng: np.random.Generator, sigma: np.ndarray) -> np.ndarray:
        return rng.lognormal(-(sigma**2) / 2, sigma)

    def claims(rng: np.random.Generator, table: pl.DataFrame, rate: np.ndarray) -> np.ndarray:
        made = rng.random(table.height) < rate
        return mean(table) * made / rate * lognormal(rng, np.full(table.height, 1.2))

    def tweedie(rng: np.random.Generator, table: pl.DataFrame) -> np.ndarray:
        rate = np.sqrt(mean(table)) / 80
        return rng.gamma(rng.poisson(rate), mean(table) / rate)

    def added(rng: np.random.Generator, table: pl.DataFrame) -> np.ndarray:
        return 150 * (rng.choice(real, table.height) - 1)

    return {
        "real costs, times the score": lambda rng, t: mean(t) * rng.choice(real, t.height),
        "real residuals, added": lambda rng, t: mean(t) + added(rng, t),
        "lognormal": lambda rng, t: mean(t) * lognormal(rng, np.full(t.height, 1.7)),
        "zero-inflated": lambda rng, t: claims(rng, t, mean(t) / (mean(t) + 500)),
        "Tweedie": tweedie,
        "normal": lambda rng, t: mean(t) + 100 * rng.normal(size=t.height),
        "lognormal, spread by group": lambda rng, t: mean(t) * lognormal(rng, 1.2 + 0.8 * apart(t)),
        "zeros by group": lambda rng, t: claims(rng, t, 0.8 - 0.7 * apart(t)),
        "real residuals, spread by group": lambda rng, t: (
            mean(t) + added(rng, t) * (1 + 3 * apart(t))
        ),
        "Student's t, spread by group": lambda rng, t: (
            mean(t) + rng.standard_t(3, t.height) * (50 + 200 * apart(t))
        ),
    }


def _sample(table: pl.DataFrame, rows: int, seed: int) -> pl.DataFrame:
    return table.sample(rows, with_replacement=rows > table.height, seed=seed)


def false_alarms(
    bench: Bench, sizes: tuple[int, ...] = (1_000, 5_638, 50_000), runs: int = SIMULATIONS
) -> None:
    """How often the search fires on scores that are right."""
    print_header(f"{runs} calibrated scores", "outcomes", *(f"{each:,} rows" for each in sizes))
    adult, rng = costed_adult().select(*FEW_FEATURES, "score"), np.random.default_rng(0)
    for name, draw in costs(bench).items():
        shares = []
        for rows in sizes:
            tables = (_sample(adult, rows, seed) for seed in range(runs))
            found = (tabtrust.audit(each, label=draw(rng, each), score="score") for each in tables)
            shares.append(np.mean([each.search.p_value < 0.05 for each in found]))
        print_row(name, *(f"{each:.1%}" for each in shares))


def planted(bench: Bench, runs: int = PLANTINGS) -> None:
    """As for yes or no, the error is 0.3 of the outcomes' standard deviation, in 500 of 15,000."""
    ways = "outcomes raised", "outcomes multiplied", "score raised"
    print_header("The planted group is the top finding", "outcomes", *ways)
    adult, rng = costed_adult(), np.random.default_rng(0)
    for name, draw in [*costs(bench).items()][:6]:
        hits = np.zeros(3)
        for seed in range(runs):
            table = _sample(adult, 15_000, seed)
            columns, inside = some_group(table, rng)
            many = table.filter(inside).sample(200_000, with_replacement=True, seed=seed)
            error = 0.3 * (draw(rng, many) - many["score"].to_numpy()).std() * inside
            label, score = draw(rng, table), table["score"].to_numpy()
            cases = (
                (label + error, score),
                (
                    label + (label if label.min() >= 0 else score) * error / score[inside].mean(),
                    score,
                ),
                (label, score + error),
            )
            for at, (outcomes, scores) in enumerate(cases):
                own = table.with_columns(score=scores)
                found = tabtrust.audit(own, label=outcomes, score="score").subgroups
                hits[at] += bool(found) and is_found(own, found[0], columns, inside)
        print_row(name, *(f"{each / runs:.0%}" for each in hits))


def intervals(bench: Bench) -> None:
    """Each table has 6,000 or 12,000 rows, in groups of one size from one population."""
    names = "mean_outcome", "bias", "actual_to_expected", "mae", "rmse", "r_squared"
    print_header("95% intervals cover", "outcomes", "people", *names)
    adult, rng = costed_adult(), np.random.default_rng(0)
    for name, draw in [*costs(bench).items()][:6]:
        everyone = _sample(adult.select("score", "age", "sex", "race"), 4 * MILLION, 0)
        label, score = draw(rng, everyone), everyone["score"].to_numpy()
        errors = score - label
        truth = score.mean(), 0, 1, abs(errors).mean(), errors.std(), 1 - errors.var() / label.var()
        for size in (30, 300, 3_000):
            rows = []
            count = max(6_000 // size, 4)
            for start in range(0, max(SIMULATIONS, 20 * count) * size, count * size):
                own, groups = slice(start, start + count * size), np.arange(count).repeat(size)
                found = tabtrust.audit(
                    label=label[own],
                    score=score[own],
                    groups=groups,
                    search=False,
                    label_type="amount",
                )
                rows += found.tables[0].rows
            shares = (
                np.mean(
                    [row.metrics[metric].low <= value <= row.metrics[metric].high for row in rows]
                )
                for metric, value in zip(names, truth, strict=True)
            )
            print_row(name, f"{size:,}", *(f"{each:.0%}" for each in shares))


def other_false_alarms(bench: Bench, runs: int = SIMULATIONS) -> None:
    """The searches of classes, points and coverage, on 5,000 rows."""
    print_header(f"{runs} scores that are right", "audit of", "search fires")
    adult, rng, fired = scored_adult(), np.random.default_rng(0), np.zeros(3)
    for seed in range(runs):
        table = _sample(adult, 5_000, seed)
        shares, label = _classes(table, rng, 4)
        fired[0] += (
            tabtrust.audit(table.drop("score"), label=label, score=shares).search.p_value < 0.05
        )
        points = _points(drawn(table.with_columns(pl.col("score") / 5), rng))
        fired[1] += tabtrust.audit(points, label="label", score="score").search.p_value < 0.05
        score = table["score"].to_numpy()
        ends = {"low": score - 1.645, "high": score + 1.645}
        fired[2] += bool(
            tabtrust.audit(table, label=rng.normal(score), score="score", interval=ends).uncovered
        )
    for name, each in zip(("four classes", "points", "coverage"), fired, strict=True):
        print_row(name, f"{each / runs:.1%}")


def speed(bench: Bench) -> None:
    """With the search, three columns of groups, and the report."""
    print_header("1M rows, 12 columns", "audit of", "calibrated, s", "wrong all over, s")
    rng = np.random.default_rng(0)
    table = _sample(scored_adult(), MILLION, 0)
    table = table.with_columns(pl.col("score") * pl.Series(1 - rng.random(MILLION) / 100))
    costed = table.with_columns(score=40 + pl.col("age") + 400 * pl.col("score"))
    cost = costs(bench)["real costs, times the score"](rng, costed)
    shares, classes = _classes(table, rng, 5)
    inferred = rng.dirichlet(np.full(4, 0.3), MILLION)
    months = {"month": rng.integers(1, 13, MILLION)}
    off = table.select(1 + (pl.col("age") - 40) / 100 - pl.col("hours-per-week") / 200).to_numpy()[
        :, 0
    ]
    jobs: dict[str, list[Callable[[], tabtrust.Audit]]] = {}
    for factor in (1, off):
        audit = partial(tabtrust.audit, groups=GROUPS, score="score")
        own = costed.with_columns(pl.col("score") * factor)
        amount = partial(audit, own, label=cost)
        moved = shares.copy()
        moved[:, 0] *= factor
        several = partial(
            audit, table.drop("score"), label=classes, score=moved / moved.sum(1)[:, None]
        )
        points = _points(drawn(table, rng).with_columns((pl.col("score") * factor).clip(0, 0.999)))
        for name, call in {
            "an amount": amount,
            "with an interval": partial(
                amount, interval={"low": 0 * cost, "high": 2 * own["score"]}
            ),
            "by month, with 4 inferred groups": partial(
                amount, by=months, group_probabilities=inferred
            ),
            "five classes": several,
            "classes, with 4 inferred groups": partial(several, group_probabilities=inferred),
            "points": partial(audit, points, label="label"),
        }.items():
            jobs.setdefault(name, []).append(call)
    for name, calls in jobs.items():
        times = (median_seconds(lambda call=call: call().report(), bench.runs) for call in calls)
        print_row(name, *(f"{each:.1f}" for each in times))


def _classes(
    table: pl.DataFrame, rng: np.random.Generator, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities that follow the score and age, and classes that are drawn from them."""
    columns = table.select(pl.col("score") * 3, pl.col("age") / 30).to_numpy()
    odds = np.exp(columns @ np.array([np.linspace(-1, 1, count), np.cos(np.arange(count))]))
    shares = odds / odds.sum(axis=1, keepdims=True)
    return shares, (rng.random((table.height, 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)


def _points(table: pl.DataFrame) -> pl.DataFrame:
    """Forty points halve the odds."""
    odds = pl.col("score") / (1 - pl.col("score"))
    return table.with_columns(score=(500 - 40 * odds.log(2)).round())
