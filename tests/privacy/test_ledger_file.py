"""The total across releases."""

import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from clinic import patients, write_csv
from hypothesis import given, settings
from hypothesis import strategies as st

import tabtrust
from tabtrust.cli.main import run
from tabtrust.errors import BudgetError, InputError
from tabtrust.privacy import noise
from tabtrust.privacy.accounting import rho_to_epsilon
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.ledger import Ledger, read_ledger
from tabtrust.privacy.unit import PrivacyUnit

TABLE = pl.DataFrame({"id": range(60), "town": ["York", "Hull"] * 30})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.json"


def budget(epsilon=1, discovers=True):
    return Budget(epsilon, 1e-9, discovers)


def test_rhos_and_discovery_deltas_are_summed_and_converted_once(path):
    budgets = budget(1), budget(2), budget(0.5, discovers=False)
    for each in budgets:
        account = Ledger(path).charge(each)
    assert account == read_ledger(path)
    expected = rho_to_epsilon(sum(each.rho for each in budgets), 1e-9 - 2e-10)
    assert account.epsilon == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("cap", [0.001, 0.3, 1, np.float32(2.5), np.int64(10)])
def test_one_release_may_take_the_whole_cap_and_then_none_is_left(path, cap):
    assert Ledger(path, cap).charge(budget(cap)).epsilon <= cap
    before = path.read_bytes()
    with pytest.raises(BudgetError, match=r"over its cap.*None is left"):
        Ledger(path).charge(budget(cap))
    assert path.read_bytes() == before


def test_a_refusal_gives_the_cap_once(path):
    with pytest.raises(BudgetError, match=r"which is 1 over its cap of 2\. The most that fits is"):
        Ledger(path, 2).charge(budget(3))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.floats(-1, 5), st.floats(0.1, 0.9), st.booleans(), st.sampled_from([1e-9, 1e-6]))
def test_the_epsilon_that_a_refusal_suggests_is_the_most_that_fits(
    tmp_path_factory, power, used, discovers, delta
):
    cap = 10**power
    ledger = Ledger(tmp_path_factory.mktemp("ledger") / "ledger.json", cap, delta)
    ledger.charge(budget(used * cap))
    with pytest.raises(BudgetError) as refusal:
        ledger.charge(budget(5 * cap, discovers))
    suggested = float(re.search(r"epsilon=(\S+)`\.$", str(refusal.value))[1])
    with pytest.raises(BudgetError):
        ledger.preview(budget(suggested + 0.0011, discovers))
    assert ledger.charge(budget(suggested, discovers)).epsilon <= cap


def test_discovery_is_refused_before_it_uses_up_the_ledgers_delta(path):
    ledger = Ledger(path, delta=2.5e-10)
    ledger.charge(budget())
    ledger.charge(budget())
    with pytest.raises(BudgetError, match="too little of its delta"):
        ledger.charge(budget())
    assert len(ledger.charge(budget(discovers=False)).releases) == 3


@pytest.mark.parametrize(
    ("created", "later"),
    [({"cap": 2}, {"cap": 9}), ({}, {"cap": 9}), ({}, {"delta": 1e-6})],
)
def test_a_ledger_keeps_the_limits_that_it_was_created_with(path, created, later):
    Ledger(path, **created).charge(budget())
    with pytest.raises(InputError, match="cannot change"):
        Ledger(path, **later).charge(budget())


@pytest.mark.parametrize(
    ("held", "person", "advice"),
    [(None, "id", "Leave out `person`"), ("id", None, "Give"), ("household", "id", "Give")],
)
def test_releases_per_row_and_per_person_are_not_mixed(path, held, person, advice):
    Ledger(path).charge(Budget(1, 1e-9, True, PrivacyUnit(held)))
    with pytest.raises(InputError, match=f"cannot be added. {advice}"):
        tabtrust.synth(TABLE, epsilon=1, person=person, ledger=path)
    assert len(read_ledger(path).releases) == 1


def with_fields(**fields):
    return lambda text: json.dumps(json.loads(text) | fields)


def with_rho(rho):
    return lambda text: re.sub(r'"rho": [^,]+', f'"rho": {rho}', text)


DAMAGE = {
    "emptied": lambda text: "",
    "cut short": lambda text: text[:-20],
    "a list": lambda text: "[]",
    "nested without end": lambda text: "[" * 100_000,
    "another format": with_fields(format="notes"),
    "an unknown unit": with_fields(person=7),
    "a cap that compares with nothing": with_fields(cap=float("nan")),
    "no releases": with_fields(releases=[]),
    "a refund": with_rho(-1),
    "a rho of NaN": with_rho("NaN"),
    "a rho beyond floats": with_rho(10**400),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_ledger_is_refused_and_left_as_it_is(path, damage):
    Ledger(path, cap=5).charge(budget())
    damaged = DAMAGE[damage](path.read_text())
    path.write_text(damaged)
    with pytest.raises(InputError, match="damaged"):
        Ledger(path).charge(budget())
    assert path.read_text() == damaged


def test_a_ledger_from_a_newer_version_asks_for_an_upgrade(path):
    path.write_text(json.dumps({"format": "tabtrust ledger", "version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        read_ledger(path)


def test_a_lock_that_cannot_be_taken_is_explained(path):
    path.with_name(f".{path.name}.lock").mkdir()
    with pytest.raises(InputError, match="could not be locked"):
        Ledger(path).charge(budget())


def test_the_charge_precedes_the_first_draw_and_outlives_a_failed_run(path, monkeypatch):
    def fail(*_):
        raise RuntimeError(f"{len(read_ledger(path).releases)} charged")

    monkeypatch.setattr(noise, "add_gaussian", fail)
    with pytest.raises(RuntimeError, match="1 charged"):
        tabtrust.synth(TABLE, epsilon=1, ledger=path, row_is_person=True)
    assert read_ledger(path).epsilon == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["--epsilon", "1", "--dry-run"], 0),
        (["--epsilon", "3", "--dry-run"], 2),
        (["--epsilon", "3"], 2),
        (["--epsilon", "1", "--target", "absent"], 2),
    ],
    ids=["a dry run", "a dry run over the cap", "over the cap", "a wrong setting"],
)
def test_a_dry_or_refused_run_draws_writes_and_charges_nothing(path, monkeypatch, options, code):
    monkeypatch.setattr(noise, "add_gaussian", lambda *_: pytest.fail("noise was drawn"))
    Ledger(path, cap=2).charge(budget())
    data = write_csv(path.with_name("in.csv"), patients(10))
    before = {file: file.read_bytes() for file in path.parent.glob("[!.]*")}
    files = [str(data), "-o", str(path.with_name("out.csv")), "--ledger", str(path)]
    assert run(["synth", *files, *options]) == code
    assert {file: file.read_bytes() for file in path.parent.glob("[!.]*")} == before


def test_a_dry_run_creates_no_ledger(path):
    assert tabtrust.dry_run(TABLE, epsilon=1, ledger=path).account.epsilon == pytest.approx(1)
    assert not list(path.parent.iterdir())


RACER = """
import sys, time
from tabtrust.errors import BudgetError
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.ledger import Ledger

# A pause between reading and writing makes a lost update certain if there is no lock.
class SlowLedger(Ledger):
    def preview(self, *release):
        account = super().preview(*release)
        time.sleep(0.05)
        return account

print("ready", flush=True)
sys.stdin.read()
for _ in range(3):
    try:
        SlowLedger(sys.argv[1], cap=2.4).charge(Budget(1, 1e-9, False))
        print("granted")
    except BudgetError:
        print("refused")
"""


def test_processes_that_charge_at_once_lose_no_entry_and_keep_the_cap(path):
    command = [sys.executable, "-c", RACER, str(path)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(command, **pipes) as first,
        subprocess.Popen(command, **pipes) as second,
        subprocess.Popen(command, **pipes) as third,
    ):
        racers = first, second, third
        assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
        for racer in racers:
            racer.stdin.close()
        outcomes = [word for racer in racers for word in racer.stdout.read().split()]
    assert sorted(outcomes) == ["granted"] * 5 + ["refused"] * 4
    assert len(read_ledger(path).releases) == 5
