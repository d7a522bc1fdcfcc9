"""`synth --groups` at epsilon 1, with no schema: the groups' rates, and the receipt's intervals."""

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
        rows = (
            table.select(pl.col(*columns, self.target).cast(pl.String))
            .drop_nulls()
            .group_by(columns)
            .agg((pl.col(self.target) == self.positive).mean(), pl.len())
        )
        return {row[:-2]: row[-2] for row in rows.iter_rows() if row[-1] >= smallest}

    def errors(self, real: pl.DataFrame, synthetic: pl.DataFrame, columns: Sequence[str]) -> list:
        """A group that the release lacks counts as a rate of 0."""
        found = self.rates(synthetic, columns)
        truth = self.rates(real, columns, SMALLEST_GROUP)
        return [abs(found.get(group, 0) - rate) for group, rate in truth.items()]


CASES = {
    "adult": Case(("sex", "race"), "income", ">50K"),
    "law_school": Case(("gender", "race1"), "bar", "true"),
    "taiwan_credit": Case(("SEX", "EDUCATION"), "default payment", "1"),
    "bank_marketing": Case(("marital", "education"), "y", "yes"),
    "nist_acs_national2019": Case(("SEX", "RAC1P"), "OWN_RENT", "1"),
    "brfss_2020_heart": Case(("Sex", "Race"), "HeartDisease", "Yes"),
}


def rates(bench: Bench) -> None:
    print_header(
        f"Error of a rate in points, over groups of {SMALLEST_GROUP} or more",
        *("", "all groups", "worst run", "single columns", "intersections", "without --groups"),
        *("3-way error", "with no option", "rise"),
    )
    for name, case in CASES.items():
        real = pl.read_parquet(bench.data / f"{name}.parquet")
        audited = np.array([_scores(case, real, case.release(real)) for _ in range(bench.runs)])
        plain = np.mean(
            [_scores(case, real, tabtrust.synth(real, epsilon=1)) for _ in range(bench.runs)], 0
        )
        every, single, joint, overall = audited.mean(axis=0)
        points = (every, audited[:, 0].max(), single, joint, plain[0])
        print_row(
            name,
            *(f"{100 * each:.2f}" for each in points),
            *(f"{overall:.4f}", f"{plain[-1]:.4f}", f"{overall / plain[-1] - 1:+.1%}"),
        )


def coverage(bench: Bench) -> None:
    print_header(
        f"The receipt's 95% intervals in {COVERAGE_RUNS} runs, on the audited columns alone",
        *("", "intervals", "cover the rate", "least for a group", "cover the ratio"),
    )
    for name, case in list(CASES.items())[:3]:
        real = pl.read_parquet(bench.data / f"{name}.parquet", columns=[*case.groups, case.target])
        of_rates, of_ratios, truths = {}, [], {}
        for _ in range(COVERAGE_RUNS):
            for table in case.release(real).audit.tables:
                if table.columns not in truths:
                    truths[table.columns] = case.rates(real, table.columns)
                truth = truths[table.columns]
                for row in (row for row in table.rows if row.group in truth):
                    rate, (low, high) = truth[row.group], row.rate_interval
                    of_rates.setdefault((table.columns, row.group), []).append(low <= rate <= high)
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
