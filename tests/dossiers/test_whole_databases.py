"""A dossier judges a database by person, and traces it to its model."""

import pytest
from databases import Scratch
from linked_practice import SETTINGS, fill

pytestmark = pytest.mark.usefixtures("loans", "seeded_noise", "small_simulations")

KEYS = "person = 'patients'\npublic = ['wards']\nignore = ['patients.scan']"


@pytest.fixture
def synth(cli):
    real = fill(Scratch("sqlite", "real.sqlite"))
    real.run("ALTER TABLE patients ADD scan BLOB; UPDATE patients SET scan = x'00ff'")

    def call(output, more=""):
        line = f"synth real.sqlite {SETTINGS} --ignore patients.scan --model m.model"
        assert cli(f"{line} -o {output} {more}").code == 0
        return output

    return call


@pytest.fixture
def epsilon(run):
    def check(released, keys=KEYS):
        _, found = run(
            f"[evaluate]\nreal = 'real.sqlite'\nsynthetic = '{released}'\nmodel = 'm.model'\n"
            f"{keys}\n[thresholds]\nmax_epsilon = 100"
        )
        return found["thresholds"][0]["status"]

    return check


def test_evaluate_does_not_read_an_ignored_column(synth, cli):
    for released in (synth("out.sqlite"), "real.sqlite"):
        line = f"evaluate real.sqlite {released} --public wards --ignore patients.scan"
        code, _, err = cli(line)
        assert code != 2, err


@pytest.mark.parametrize("output", ["s.sqlite", "s.duckdb", "package"])
def test_what_synth_wrote_counts_in_any_store(synth, epsilon, output):
    assert epsilon(synth(output, "--rows 150")) == "met"


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE stays SET cost = cost + 1 WHERE rowid = 1",
        "ALTER TABLE patients ADD scan BLOB",
        "CREATE TABLE notes (text TEXT)",
    ],
)
def test_a_database_that_was_changed_does_not_count(synth, epsilon, change):
    Scratch("sqlite", synth("s.sqlite")).run(change)
    assert epsilon("s.sqlite") == "not measured"


def test_a_copied_table_is_not_taken_for_a_protected_one(synth, epsilon):
    keys = "person = 'patients'\nignore = ['patients.scan', 'wards', 'stays.site', 'stays.ward']"
    assert epsilon(synth("s.sqlite"), keys) == "not measured"


def test_sampled_people_get_advice_that_can_be_followed(synth, epsilon, cli, page):
    synth("s.sqlite")
    assert cli("sample m.model -o more.sqlite").code == 0
    assert epsilon("more.sqlite") == "not measured"
    assert "draw it again" not in page().text
