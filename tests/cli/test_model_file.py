import json
import zipfile

import pytest

pytestmark = pytest.mark.usefixtures("seeded_noise", "people")


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (["rows"], -1),
        (["delimiter"], "ab"),
        (["columns"], []),
        (["columns", 0, "name"], "town"),
        (["columns", 0, "low"], [0]),
        (["columns", 1, "labels"], ["York"]),
        (["levels", 0], 0),
        (["factors", 0], [[99, 0]]),
        (["factors", 0], [[0, -1]]),
        (["measurements"], []),
        (["rules"], [{"order": ["age", "height"]}]),
        (["receipt"], {"epsilon": 1}),
    ],
    ids=str,
)
def test_a_model_whose_parts_disagree_is_called_damaged(place, value, cli, refused):
    cli("synth people.csv --epsilon 5 --method mst --rows 0 -o out.csv --model m.model")
    with zipfile.ZipFile("m.model") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    part = document["content"]
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    with zipfile.ZipFile("m.model", "w") as archive:
        for name, packed in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, packed)
    assert "damaged" in refused("sample m.model -o more.csv")
