"""The examples in the docs run."""

import json
import re
import shlex
from pathlib import Path

import pytest

import tabtrust
from tabtrust.table.schema import load_schema

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/guide.md",
        "docs/judging.md",
        "docs/auditing.md",
        "docs/repairing.md",
        "docs/reference.md",
    ],
)
def test_the_python_examples_run(page, folder):
    for block in blocks(page, "python"):
        exec(block, {})


@pytest.mark.parametrize(
    "page", ["docs/guide.md", "docs/judging.md", "docs/auditing.md", "docs/repairing.md"]
)
def test_a_guides_commands_run_in_order(page, cli, rng):
    people = tabtrust.adult().head(3000).select("age", "sex", "race", job="occupation")
    score = rng.random(3000)
    people.with_columns(score=score, hired=score > 0.6, stayed=rng.random(3000) < score).write_csv(
        "applicants.csv"
    )
    tabtrust.adult().select("age", "sex", "income").write_csv("patients.csv")
    for line in "".join(blocks(page, "sh")).splitlines():
        arguments = shlex.split(line.replace("1000000", "1000"))[1:]
        assert cli("", *arguments).code == 0, line


def test_the_example_schema_loads():
    (document,) = map(json.loads, blocks("docs/schema.md", "json"))
    schema = load_schema(document, [field["name"] for field in document["fields"]])
    assert (len(schema.fields), len(schema.rules)) == (6, 2)
