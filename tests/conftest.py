from collections import namedtuple

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tabtrust.cli.main import run
from tabtrust.privacy import mechanisms

Outcome = namedtuple("Outcome", ["code", "out", "err"])

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("repeatable")
# Hypothesis would also draw the constants of whichever modules a worker happens to have imported.
providers.is_local_module_file = lambda _: False


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def seeded_noise(monkeypatch):
    """Repeatable noise of the right scale in place of OpenDP's, which takes no seed."""
    source = np.random.default_rng(1)

    def add_gaussian(counts, scale):
        noise = np.rint(source.normal(0, scale, len(counts))).astype(np.int64)
        return np.asarray(counts, dtype=np.int64) + noise

    def noisy_argmax(scores, scale):
        return int(np.argmax(np.asarray(scores) / scale + source.gumbel(size=len(scores))))

    def in_order(budget, request, values, counts, *rest, search=mechanisms.thresholded):
        # Values come in any order, and the same noise must meet the same ones in each run.
        order = values.arg_sort().to_numpy()
        return search(budget, request, values.gather(order), counts[order], *rest)

    monkeypatch.setattr(mechanisms, "thresholded", in_order)
    monkeypatch.setattr("tabtrust.privacy.noise.add_gaussian", add_gaussian)
    monkeypatch.setattr("tabtrust.privacy.noise.noisy_argmax", noisy_argmax)


@pytest.fixture
def no_noise(monkeypatch):
    """In this process only, so a result that is exact had no noise from a Spark executor."""
    monkeypatch.setattr("tabtrust.privacy.noise.add_gaussian", lambda counts, scale: counts)
    monkeypatch.setattr(
        "tabtrust.privacy.noise.noisy_argmax", lambda scores, scale: scores.argmax()
    )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder, so that messages hold short paths."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(folder, capsys):
    """Runs a command line, and any further arguments as they are, in this process."""

    def call(line, *arguments):
        code = run([*line.split(), *map(str, arguments)])
        return Outcome(code, *capsys.readouterr())

    return call


@pytest.fixture
def refused(cli, folder):
    """Runs a command that must fail with one line and touch no file. Gives that line."""

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def call(line, *arguments):
        before = contents()
        code, out, err = cli(line, *arguments)
        (message,) = (each for each in err.splitlines() if not each.startswith("Compiling"))
        assert (code, out) == (2, "")
        assert message.startswith("Error: ")
        assert contents() == before
        return message

    return call


@pytest.fixture
def people(folder, rng):
    """people.csv: 3,000 rows, in which only those of 40 and over earn >50K."""
    age = rng.integers(18, 80, 3000)
    frame = pl.DataFrame(
        {
            "age": age,
            "town": rng.choice(["Köln", "Lyon", "York"], 3000),
            "zip": rng.choice(["01234", "90210"], 3000),
            "income": np.where(age >= 40, ">50K", "<=50K"),
        }
    )
    frame.write_csv(folder / "people.csv")
    return frame


@pytest.fixture(scope="module")
def small_simulations():
    """Histories are fitted on few simulated rows, which bears only on time and on accuracy."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("_SIMULATED_ROWS", 1_000), ("_MIN_SIMULATED_PEOPLE", 100)):
            patch.setattr(f"tabtrust.synthesis.linked.pipeline.{name}", value, raising=False)
        yield


@pytest.fixture
def plant(monkeypatch):
    """Replace a function by `bug`, which is given the sound one as its first argument."""

    def planted(owner, name, bug):
        sound = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: bug(sound, *given, **named))

    return planted
