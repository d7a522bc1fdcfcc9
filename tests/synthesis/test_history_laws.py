"""Laws of histories need enough witnesses and are then kept, and so are rare values."""

import numpy as np
import polars as pl
import pytest

import tabtrust
from tabtrust.privacy.budget import Budget
from tabtrust.synthesis.laws.confirmation import Exceptions
from tabtrust.synthesis.linked import evidence
from tabtrust.synthesis.linked.history import HistoryLaw, HistoryLawKind

pytestmark = pytest.mark.usefixtures("small_simulations", "seeded_noise")

PEOPLE, WAVES = 4_000, 6


def panel(**columns):
    """Each column is shaped (people, waves)."""
    ids, waves = np.indices((PEOPLE, WAVES))
    columns = {"id": ids, "wave": waves + 1, **columns}
    return pl.DataFrame({name: each.ravel() for name, each in columns.items()})


def released(table, epsilon):
    release = tabtrust.synth(table, person="id", order="wave", epsilon=epsilon)
    laws = (*release.model.constants, *release.model.tables["rows"].history.laws)
    return release, [law.statement for law in laws]


def before(name):
    return pl.col(name).shift().over("id")


class Counting(evidence.Questions):
    """Its tests give their own true counts, so that thousands of searches take a moment."""

    def counts(self, tests, most=None):
        sigma = ((most or len(tests)) / 2 / self.rho) ** 0.5
        true = [*(test() for test in tests), 0]
        return [Exceptions(each + self.rows_of.normal(0, sigma), sigma) for each in true]


def share_stated(broken, witnesses):
    """With the noise of a table of ten columns at epsilon 1."""
    view = type("View", (), {"budget": Budget(1, 1e-9, discovers_values=True)})
    questions, stated = Counting(view, "", np.random.default_rng(0), 3e-4), 0
    law = HistoryLaw(HistoryLawKind.RISING, "x", "", 0)
    claim = evidence.Claim(law, lambda: broken, lambda: witnesses)
    for _ in range(2_000):
        tests = [claim.breaks, claim.witnesses]
        rough = dict(zip(tests, questions.counts(tests, 30), strict=False))
        stated += len(evidence.confirmed(questions, [claim], rough))
    return stated / 2_000


@pytest.mark.parametrize("witnesses", [50, 200, 600, 1_500])
def test_a_law_that_a_seventh_of_its_witnesses_break_is_hardly_ever_stated(witnesses):
    assert share_stated(witnesses / 7, witnesses) < 0.01


def test_a_true_law_with_ample_witnesses_is_stated():
    assert share_stated(0, 1_500) > 0.9


def test_a_flag_that_few_people_ever_have_is_neither_constant_nor_rising():
    rng = np.random.default_rng(0)
    rare = rng.random((PEOPLE, WAVES)) < 0.001
    table = panel(rare=rare.astype(int), ward=rng.choice([*"ab"], (PEOPLE, WAVES)))
    assert released(table, 1)[1] == []


def test_a_status_that_nobody_leaves_is_never_left():
    rng = np.random.default_rng(0)
    is_lost = (rng.random((PEOPLE, WAVES)) < 0.06).cumsum(axis=1) > 0
    status = np.where(is_lost, "lost", rng.choice(["early", "late"], (PEOPLE, WAVES)))
    release, laws = released(panel(status=status), 5)
    assert laws == ["Once status is lost, it stays so."]
    assert {*release.table.filter(before("status") == "lost")["status"]} == {"lost"}


def test_a_balance_adds_up_and_keeps_its_level(tmp_path):
    rng = np.random.default_rng(0)
    is_pay = (rng.random((PEOPLE, WAVES)) < 0.3) | (np.arange(WAVES) == 0)
    amounts = np.where(is_pay, rng.normal(900, 100, is_pay.shape), -rng.gamma(4, 10, is_pay.shape))
    amounts = amounts.round(2)
    real = panel(pay=is_pay, amount=amounts, balance=amounts.cumsum(axis=1).round(2))
    release, laws = released(real, 10)
    assert laws == ["balance is that of the row before plus amount, starting from 0."]
    release.model.save(tmp_path / "model")
    for rows in release.table, tabtrust.sample(tmp_path / "model", rows=2_000).table:
        misses = pl.col("balance") - before("balance").fill_null(0) - pl.col("amount")
        assert rows.select(misses.abs().max()).item() < 1e-6
        assert rows["balance"].min() >= 0
        assert rows["balance"].mean() == pytest.approx(real["balance"].mean(), rel=0.15)


def test_a_stock_is_drawn_down_from_where_it_opened():
    rng = np.random.default_rng(0)
    used = rng.integers(0, 30, (PEOPLE, WAVES))
    real = panel(used=used, stock=rng.integers(300, 900, (PEOPLE, 1)) - used.cumsum(axis=1))
    release, laws = released(real, 10)
    assert laws == ["stock is that of the row before minus used."]
    misses = before("stock") - pl.col("used") - pl.col("stock")
    assert release.table.select(misses.abs().max()).item() == 0
    assert release.table["stock"].mean() == pytest.approx(real["stock"].mean(), rel=0.1)


def test_a_total_that_a_rule_binds_is_drawn_like_any_column():
    used = np.random.default_rng(0).integers(0, 30, (PEOPLE, WAVES))
    real = panel(used=used, total=used.cumsum(axis=1), is_heavy=used.cumsum(axis=1) > 99)
    rules = {"rules": [{"forbid": {"is_heavy": True, "total": {"maximum": 99}}}]}
    release = tabtrust.synth(real, person="id", order="wave", epsilon=10, schema=rules)
    assert not release.model.tables["rows"].columns_with(HistoryLawKind.RUNNING_TOTAL)


def test_a_value_that_many_people_have_once_is_discovered():
    rng = np.random.default_rng(0)
    kinds = rng.choice(["visit", "phone"], (PEOPLE, WAVES))
    kinds[:240, -1] = "fall"
    rows = released(panel(kind=kinds), 3)[0].table
    assert 80 < (rows["kind"] == "fall").sum() < 600


def test_an_order_of_huge_numbers_loses_no_rows():
    rng = np.random.default_rng(0)
    table = panel(wave=rng.random((PEOPLE, WAVES)) * 1e300).head(3_000)
    assert len(released(table, 20)[0].table) == pytest.approx(3_000, rel=0.1)


def test_a_rare_label_keeps_its_large_amounts_in_long_histories():
    rng = np.random.default_rng(0)
    ids, waves = np.indices((PEOPLE, 20)).reshape(2, -1)
    is_loan = rng.random(ids.size) < 0.03
    amounts = np.where(is_loan, rng.normal(7_000, 1_000, ids.size), rng.gamma(2, 40, ids.size))
    kinds = np.where(is_loan, "loan", rng.choice(["card", "cash"], ids.size))
    real = pl.DataFrame({"id": ids, "wave": waves + 1, "kind": kinds, "amount": amounts.round()})
    loans = released(real, 3)[0].table.filter(kind="loan")
    assert loans["amount"].median() == pytest.approx(7_000, rel=0.2)
