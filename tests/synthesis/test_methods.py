import math
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numpy as np
import polars as pl
import pytest

import tabtrust
from tabtrust.evaluation.usefulness.closeness import mean_error
from tabtrust.graphical.junction import BYTES_PER_CELL, Triangulation
from tabtrust.graphical.model import in_tree
from tabtrust.synthesis.auto import Auto

pytestmark = pytest.mark.usefixtures("seeded_noise")


def measured(release):
    """The sets of two or more columns that were measured, with the noise on each."""
    steps = [step for step in release.model.receipt.steps if step.purpose == "measure a table"]
    return [(frozenset(step.columns), step.scale) for step in steps if len(step.columns) > 1]


def chain(rng, columns=5, size=4, rows=20_000):
    """Each column copies the one before it most of the time. Gives the table and its domain."""
    cells = [rng.integers(0, size, rows)]
    for _ in range(columns - 1):
        cells.append(np.where(rng.random(rows) < 0.7, cells[-1], rng.integers(0, size, rows)))
    table = pl.DataFrame({f"c{index}": column for index, column in enumerate(cells)})
    return table, dict.fromkeys(table.columns, size)


def error(real, release, way):
    return mean_error(real, release.table, way)


def test_mst_with_a_huge_budget_finds_the_true_tree_and_its_exact_counts(rng):
    real, domain = chain(rng)
    release = tabtrust.synth(real, epsilon=1e6, schema=domain, method="mst")
    links = [(f"c{index}", f"c{index + 1}") for index in range(4)]
    assert {columns for columns, _ in measured(release)} == set(map(frozenset, links))
    assert release.rows == real.height
    for link in links:
        real_counts, drawn = (
            table.group_by(link).len().sort(link)["len"] for table in (real, release.table)
        )
        assert drawn.to_list() == pytest.approx(real_counts.to_list(), abs=5)


def test_mst_gives_each_of_its_steps_a_third(rng):
    real, domain = chain(rng)
    receipt = tabtrust.synth(real, epsilon=1, schema=domain, method="mst").model.receipt
    for purpose in ("count each column", "choose a table", "measure a table"):
        spent = sum(step.rho for step in receipt.steps if step.purpose == purpose)
        assert spent / receipt.rho == pytest.approx(1 / 3, abs=0.005)


def test_mst_measures_fixed_pairs_and_divides_the_noise_by_the_weight(rng):
    real, domain = chain(rng)
    method = tabtrust.MST(pairs=[("c4", "c0")], weights={("c0", "c4"): 3})
    noise = dict(measured(tabtrust.synth(real, epsilon=1, schema=domain, method=method)))
    fixed = noise.pop(frozenset(["c0", "c4"]))
    assert list(noise.values()) == pytest.approx([3 * fixed] * 3, rel=0.002)


def test_aim_starts_at_the_papers_noise_and_only_ever_halves_it(rng):
    real, domain = chain(rng)
    release = tabtrust.synth(real, epsilon=1, schema=domain, method="aim")
    receipt = release.model.receipt
    *scales, _ = (step.scale for step in receipt.steps[1:] if step.mechanism == "gaussian")
    halvings = np.log2(math.sqrt(16 * 5 / (1.8 * receipt.rho)) / np.array(scales))
    assert halvings == pytest.approx(halvings.round(), abs=0.02)
    assert halvings.round()[0] == 0
    assert set(np.diff(halvings.round())) == {0, 1}


@pytest.mark.parametrize("method", ["aim", "auto"])
def test_a_relation_that_no_pair_shows_is_found(method, rng):
    bits = rng.integers(0, 2, (6, 20_000))
    bits[5] = bits[0] ^ bits[3]
    real = pl.DataFrame(bits.T, schema=list("abcdef"))
    out = tabtrust.synth(real, epsilon=1, schema=dict.fromkeys("abcdef", 2), method=method).table
    assert (out["a"] ^ out["d"] == out["f"]).mean() > 0.98


def test_on_adult_the_default_beats_aim_which_beats_mst():
    real = tabtrust.adult().drop("fnlwgt", "education", "native-country")
    schema = tabtrust.schema(real).reviewed()
    auto, aim, mst = (
        error(real, tabtrust.synth(real, epsilon=1, schema=schema, method=method), 3)
        for method in ("auto", "aim", "mst")
    )
    assert auto < aim < mst < 0.1


def lookup(rng, towns, rows):
    town = rng.integers(0, towns, rows)
    table = pl.DataFrame({"town": town, "region": rng.integers(0, 10, towns)[town]})
    return table, {"town": towns, "region": 10}


@dataclass(frozen=True, kw_only=True)
class WithoutLaws(Auto):
    finds_laws: ClassVar[bool] = False


@pytest.mark.parametrize(("epsilon", "most"), [(1, 0.03), (100, 0.001)])
def test_two_columns_are_related_at_full_resolution(epsilon, most, rng):
    real, domain = lookup(rng, 50, 20_000)
    out = tabtrust.synth(real, epsilon=epsilon, schema=domain, method=WithoutLaws()).table
    assert out.join(real, on=real.columns, how="anti").height <= most * out.height


@pytest.mark.parametrize("shape", ["lookup", "sparse"])
def test_with_a_huge_budget_the_default_gives_the_exact_table(shape, rng):
    real, domain = lookup(rng, 700, 3_000) if shape == "lookup" else chain(rng, 4, 12, 2_000)
    out = tabtrust.synth(real, epsilon=1e6, schema=domain).table
    assert sorted(out.rows()) == sorted(real.rows())


def test_a_full_tree_does_not_stop_the_default_and_the_model_file_keeps_the_rest(rng, folder):
    cells = rng.integers(0, 16, (8, 20_000))
    for column in range(2, 8):
        copied = cells[rng.integers(0, column, 20_000), np.arange(20_000)]
        cells[column] = np.where(rng.random(20_000) < 0.8, copied, cells[column])
    real = pl.DataFrame(cells.T)
    domain = dict.fromkeys(real.columns, 16)
    release = tabtrust.synth(real, epsilon=10, schema=domain, max_memory=1)
    assert mean_error(real, release.table, 2, coded=True) < 0.04  # The tree alone leaves 0.16.
    release.model.save("large.model")
    before, after = (tabtrust.sample(each, rows=500, seed=3) for each in (release, "large.model"))
    assert before.table.equals(after.table)


def test_real_rows_that_break_a_rule_still_count_towards_the_length(rng):
    real, _ = chain(rng, columns=4, size=4)
    fields = [{"name": name, "constraints": {"enum": [0, 1, 2, 3]}} for name in real.columns]
    schema = {"fields": fields, "rules": [{"forbid": {"c0": 0, "c1": 0}}]}
    assert real.filter(c0=0, c1=0).height > 0.18 * real.height
    out = tabtrust.synth(real, epsilon=0.3, schema=schema).table
    assert out.filter(c0=0, c1=0).is_empty()
    assert out.height == pytest.approx(real.height, rel=0.01)


def test_a_wide_table_keeps_its_few_relations(rng):
    cells = rng.integers(0, 3, (80, 20_000))
    cells[70], cells[41] = cells[3], cells[40]
    real = pl.DataFrame(cells.T)
    out = tabtrust.synth(real, epsilon=2, schema=dict.fromkeys(real.columns, 3)).table
    assert (out["column_70"] == out["column_3"]).mean() > 0.95
    assert (out["column_41"] == out["column_40"]).mean() > 0.95
    assert (out["column_0"] == out["column_1"]).mean() == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize("method", ["mst", "aim", "auto"])
def test_the_model_stays_within_its_memory(method, rng):
    real, domain = chain(rng, columns=8, size=30)

    def megabytes(limit):
        model = tabtrust.synth(
            real, epsilon=50, schema=domain, method=method, max_memory=limit
        ).model
        tree = Triangulation(model.domain, [factor.marginal for factor in in_tree(model.factors)])
        return tree.cells() * BYTES_PER_CELL / 1e6

    assert megabytes(1) <= 1
    assert method == "mst" or megabytes(10) > 1


@pytest.mark.parametrize("method", ["aim", "auto"])
def test_a_target_draws_the_budget(method, rng):
    real, domain = chain(rng, columns=12)

    def share(**settings):
        tables = measured(tabtrust.synth(real, epsilon=1, schema=domain, method=method, **settings))
        return np.average(["c0" in each for each, _ in tables], weights=[s**-2 for _, s in tables])

    assert share(target="c0") > 1.5 * share()


@pytest.mark.parametrize("method", ["aim", "auto"])
def test_a_workload_is_answered_better_than_without_one(method, rng):
    real, domain = chain(rng, columns=12, size=3)
    asked = ["c0", "c2", "c5"]

    def miss(**settings):
        runs = (
            tabtrust.synth(real, epsilon=1, schema=domain, method=method, **settings)
            for _ in range(2)
        )
        return sum(mean_error(real[asked], run.table[asked], 3) for run in runs)

    assert miss(workload=[asked]) < 0.8 * miss()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": tabtrust.MST(pairs=[("c0", "c0")])}, "two different columns"),
        ({"method": tabtrust.MST(weights={("c0", "c1"): 0})}, "must be from"),
        ({"method": "mst", "target": "c0"}, "no workload or target"),
        ({"workload": ["c0", "c1"]}, "lists of 1 to 8"),
        ({"workload": [["c0", "C1"]]}, "Did you mean 'c1'"),
        ({"workload": {("c0", "c1"): -1}}, "positive"),
    ],
)
def test_options_that_cannot_work_are_refused_before_the_ledger_is_charged(
    settings, cause, rng, folder
):
    with pytest.raises(tabtrust.InputError, match=cause):
        tabtrust.synth(chain(rng)[0], epsilon=1, ledger="ledger.json", **settings)
    assert not list(folder.iterdir())


def test_standard_errors_of_the_marginals_are_the_spread_of_their_noise(rng):
    real, domain = chain(rng, columns=4, size=12)
    model = tabtrust.synth(real, epsilon=1, schema=domain, method="mst").model
    counts, scores = tabtrust.marginals(model).table, []
    for pair in combinations(real.columns, 2):
        truth = real.cast(pl.String).group_by(pair).len()
        cells = counts.join(truth, on=pair)
        scores += ((cells["count"] - cells["len"]) / cells["standard_error"]).to_list()
    assert len(scores) > 300
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=0.15)


def test_short_samples_draw_rare_values_no_more_often_than_the_model_does(rng):
    real = pl.DataFrame((rng.random((4_000, 8)) < 0.02).astype(int))
    release = tabtrust.synth(real, epsilon=100, schema=dict.fromkeys(real.columns, 2), method="mst")
    samples = [tabtrust.sample(release, rows=10, seed=seed).table.to_numpy() for seed in range(60)]
    assert np.mean(samples) == pytest.approx(0.02, abs=0.008)


@pytest.mark.parametrize("method", ["mst", "aim", "auto"])
def test_scoring_in_blocks_chooses_the_same_tables(method, rng, monkeypatch):
    real, domain = chain(rng)

    def chosen():
        monkeypatch.setattr("tabtrust.privacy.noise.add_gaussian", lambda counts, _: counts)
        monkeypatch.setattr(
            "tabtrust.privacy.noise.noisy_argmax", lambda scores, _: scores.argmax()
        )
        return measured(tabtrust.synth(real, epsilon=1, schema=domain, method=method))

    whole = chosen()
    monkeypatch.setattr("tabtrust.aggregates.candidates._BLOCK_CELLS", 40)
    assert chosen() == whole


def test_the_user_hears_when_no_relation_fits_in_memory(rng):
    real, _ = chain(rng)
    domain = dict.fromkeys(real.columns, 10_000)
    release = tabtrust.synth(real, epsilon=1, schema=domain, method="mst", max_memory=1)
    assert any("independent of each other" in each for each in release.to_dict()["warnings"])
