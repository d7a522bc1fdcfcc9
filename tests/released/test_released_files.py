"""Files that a release wrote open in every later one, and give the answers that they gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from record import answers

import tabtrust

RELEASES = [path.parent for path in Path(__file__).parent.glob("*/answers.json")]


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "stored"))


def assert_same(found, recorded, place=()):
    if isinstance(recorded, dict):
        assert found.keys() == recorded.keys(), place
        for key, each in recorded.items():
            assert_same(found[key], each, (*place, key))
    elif isinstance(recorded, list) and isinstance(recorded[0], float):
        # The last digits of exp and log differ between processors.
        np.testing.assert_allclose(found, recorded, rtol=1e-9, err_msg=str(place))
    else:
        assert found == recorded, place


def test_models_score_explain_and_forget_as_they_did(stored, folder):
    recorded = json.loads((stored / "answers.json").read_text())
    del recorded["dossier"]
    assert {path.stem for path in stored.glob("*.model")} == recorded.keys()
    found = answers(stored, folder)
    # The sampler of 0.1.0 was biased in rare cells, so a seed now gives other rows.
    assert found["synthetic"].pop("rows").keys() == recorded["synthetic"].pop("rows").keys()
    assert_same(found, recorded)


def test_a_synthesizer_of_the_first_release_draws_each_kind_of_row_as_often_as_it_did():
    folder = Path(__file__).parent / "0.1.0"
    drawn = tabtrust.sample(folder / "synthetic.model", rows=30_000, seed=1).table.cast(pl.String)
    recorded = json.loads((folder / "answers.json").read_text())["synthetic"]["rows"]
    for name, values in recorded.items():
        assert np.isin(values, drawn[name].unique().to_list()).mean() >= 0.95, name
    # The shares are those of 200,000 rows from the earlier sampler.
    for kind, share in [
        ({"sex": "F"}, 0.512),
        ({"bad": "1"}, 0.2605),
        ({"home": "Own"}, 0.3552),
        ({"postcode": "90210"}, 0.2292),
        ({"sex": "F", "bad": "1"}, 0.0857),
        ({"home": "Own", "bad": "1"}, 0.0627),
        ({"home": "Own", "postcode": "90210"}, 0.0),
    ]:
        assert drawn.filter(**kind).height / drawn.height == pytest.approx(share, abs=0.002), kind


def test_a_ledger_keeps_its_releases_and_its_cap(stored):
    path, table = stored / "loans.ledger", stored / "applicants.csv"
    before = json.loads(path.read_text())
    with pytest.raises(tabtrust.BudgetError):
        tabtrust.synth(table, epsilon=29, ledger=path)
    tabtrust.synth(table, epsilon=1, ledger=path)
    after = json.loads(path.read_text())
    assert after["releases"][:-1] == before["releases"]
    assert (after["cap"], after["delta"]) == (before["cap"], before["delta"])


def test_a_dossiers_log_is_continued(stored, folder):
    (folder / "dossier").mkdir()
    log = Path(shutil.copy(stored / "runs.jsonl", folder / "dossier"))
    before = log.read_bytes()
    result = tabtrust.dossier(stored / "project.toml", log.parent)
    assert result.passes
    assert log.read_bytes().startswith(before)
    recorded = json.loads((stored / "answers.json").read_text())["dossier"]["digest"]
    assert json.loads(log.read_text().splitlines()[-1])["previous"] == recorded
