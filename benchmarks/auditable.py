"""`synth --groups` at epsilon 1, with no schema: the groups' rates, and the receipt's intervals."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from harness import Bench, print_header, print_row

import tabtrust
from tabtrust.evaluation.usefulness import closeness

SMALLEST_GROUP, COVERAGE_RUNS = 500, 200


@dataclass(frozen=True)
class Case:
    groups: tuple[str, ...]
    target: str
    positive: str

    def release(self, real: pl.DataFrame) -> tabtrust.Release:
        return tabtrust.synth(real, epsilon=1, **vars(self))

    def rates(self, table: pl.DataFrame, columns: Sequence[str], smallest: int = 1) -> dict:
        """Counted here, apart from the code under test. A missing value is not a named group."""
        cells = pl.col(*columns, self.target).cast(pl.String).str.strip_suffix(".0")
        yes = pl.col(self.target).str.to_lowercase() == self.positive.lower()
        rows = table.select(cells).drop_nulls().group_by(columns).agg(yes.mean(), pl.len())
        return {row[:-2]: row[-2] for row in rows.iter_rows() if row[-1] >= smallest}

    def errors(self, real: pl.DataFrame, synthetic: pl.DataFrame, columns: Sequence[str]) -> list:
        """A group that the release lacks counts as a rate of 0."""
        found = self.rates(synthetic, columns)
        truth = self.rates(real, columns, SMALLEST_GROUP)
        if not any(truth.values()):
            raise ValueError(f"no real row has {self.positive!r}")
        return [abs(found.get(group, 0) - rate) for group, rate in truth.items()]


TUNED = {
    "adult": Case(("sex", "race"), "income", ">50K"),
    "bank_marketing": Case(("marital", "education"), "y", "yes"),
    "taiwan_credit": Case(("SEX", "EDUCATION"), "default payment", "1"),
    "nist_acs_national2019": Case(("SEX", "RAC1P"), "OWN_RENT", "1"),
    "compas": Case(("sex", "race"), "two_year_recid", "1"),
    "resume_callbacks": Case(("race", "gender"), "received_callback", "1"),
}
HELD_OUT = {
    "law_school": Case(("gender", "race1"), "bar", "TRUE"),
    "insurance_bemtpl97": Case(("sex", "coverage"), "claim", "1"),
    "hmda_highpriced_160k": Case(("black", "female"), "high_priced", "1"),
}
COVERED = ("adult",)


def rates(bench: Bench) -> None:
    print_header(
        f"Error of a rate in points, over groups of {SMALLEST_GROUP} or more",
        *("", "all groups", "worst run", "single columns", "intersections", "with no option"),
        *("3-way error", "with no option", "rise"),
    )
    for name, case in (TUNED | HELD_OUT).items():
        real = pl.read_parquet(bench.data / f"{name}.parquet")
        audited = np.array([_scores(case, real, case.release(real)) for _ in range(bench.runs)])
        plain = np.mean(
            [_scores(case, real, tabtrust.synth(real, epsilon=1)) for _ in range(bench.runs)], 0
        )
        every, single, joint, overall = audited.mean(axis=0)
        points = (every, audited[:, 0].max(), single, joint, plain[0])
        print_row(
            name + " (held out)" * (name in HELD_OUT),
            *(f"{100 * each:.2f}" for each in points),
            *(f"{overall:.4f}", f"{plain[-1]:.4f}", f"{overall / plain[-1] - 1:+.1%}"),
        )


def coverage(bench: Bench) -> None:
    """The true ratio is over the highest rate of any group, even one that the receipt lacks."""
    print_header(
        f"The receipt's 95% intervals in {COVERAGE_RUNS} runs on the whole table",
        *("", "intervals", "cover the rate", "least for a group", "cover the ratio"),
    )
    for name in COVERED:
        case, real = (TUNED | HELD_OUT)[name], pl.read_parquet(bench.data / f"{name}.parquet")
        sets = [*((each,) for each in case.groups), case.groups]
        truths = {columns: case.rates(real, columns) for columns in sets}
        of_rates, of_ratios = defaultdict(list), []
        for _ in range(COVERAGE_RUNS):
            for table in case.release(real).audit.tables:
                truth = truths[table.columns]
                for row in (row for row in table.rows if row.group in truth):
                    rate, (low, high) = truth[row.group], row.rate_interval
                    of_rates[table.columns, row.group].append(low <= rate <= high)
                    if row.ratio_interval:
                        low, high = row.ratio_interval
                        of_ratios.append(low <= rate / max(truth.values()) <= high)
        covered = np.concatenate(list(of_rates.values()))
        least = min(np.mean(each) for each in of_rates.values() if len(each) == COVERAGE_RUNS)
        shares = covered.mean(), least, np.mean(of_ratios)
        print_row(name, f"{covered.size:,}", *(f"{each:.1%}" for each in shares))


def _scores(case: Case, real: pl.DataFrame, release: tabtrust.Release) -> list[float]:
    single = [each for name in case.groups for each in case.errors(real, release.table, [name])]
    joint = case.errors(real, release.table, case.groups)
    overall = closeness.mean_error(real, release.table, 3, coded=False)
    return [*map(np.mean, (single + joint, single, joint)), overall]
