"""The examples in the docs run."""

import json
import re
import shlex
from pathlib import Path

import pytest
from databases import Scratch
from surgery import fill, histories, surgery

import tabtrust
from tabtrust.data.schema import load_schema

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
        "docs/statistics.md",
        "docs/judging.md",
        "docs/auditing.md",
        "docs/repairing.md",
        "docs/files.md",
        "docs/regressions.md",
        "docs/rights.md",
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
    applicants = people.with_columns(
        score=score, hired=score > 0.6, stayed=rng.random(3000) < score
    )
    if page == "docs/repairing.md":
        salary = rng.normal(50_000, 8_000, 3000)
        applicants = applicants.with_columns(
            expected_salary=salary, salary=salary + rng.normal(0, 5_000, 3000)
        )
    applicants.write_csv("applicants.csv")
    tabtrust.adult().select("age", "sex", "income").write_csv("patients.csv")
    people.with_columns(person_weight=50 + 100 * score).write_csv("survey.csv")
    if page == "docs/judging.md":
        for seed, (database, table) in enumerate(
            [("clinic", "visits"), ("synthetic", "histories")]
        ):
            fill(Scratch("sqlite", f"{database}.sqlite"), tables := surgery(seed, 400))
            histories(tables).write_csv(f"{table}.csv")
    for line in "".join(blocks(page, "sh")).splitlines():
        arguments = shlex.split(line.replace("1000000", "1000"))[1:]
        assert cli("", *arguments).code == 0, line


@pytest.mark.parametrize("page", ["docs/dossier.md", "docs/credit.md"])
def test_a_guides_project_file_gives_a_dossier(page, cli, folder, rng):
    people, score = tabtrust.adult().head(12_000).select("age", "sex", "race"), rng.random(12_000)
    outcome = rng.random(12_000) < score**4
    people.with_row_index("id").with_columns(debt=score.round(1), defaulted=outcome).write_csv(
        "loans.csv"
    )
    people.with_columns(score=score**4, hired=score > 0.6, stayed=outcome).write_csv(
        "applicants.csv"
    )
    (folder / "project.toml").write_text(*blocks(page, "toml"), "utf-8")
    for line in "".join(blocks(page, "sh")).splitlines():
        # A split is drawn afresh unless it has a seed, and chance could then miss a threshold.
        seed = ["--seed", 1] * line.startswith("tabtrust split")
        assert cli("", *shlex.split(line)[1:], *seed).code == 0, line
    assert (folder / "dossier/audit.html").exists()
    if page == "docs/dossier.md":
        exec(*blocks(page, "python"), {})


def test_the_guide_to_rights_runs_in_order(cli, folder, rng):
    people, debt = tabtrust.adult().head(900).select("age", "sex", "race"), rng.random(900)
    people.with_row_index("id").with_columns(
        debt=debt.round(1),
        defaulted=debt + rng.random(900) / 3 > 0.8,
        consent_until=rng.choice(["2029-06-30", "2035-06-30"], 900),
    ).write_csv("loans.csv")
    (folder / "requests.csv").write_text("id\n3\n17\n")
    for line in "".join(blocks("docs/rights.md", "sh")).splitlines():
        assert cli("", *shlex.split(line)[1:]).code == 0, line


def test_the_commands_for_statistics_run(cli):
    tabtrust.adult().head(5_000).write_csv("people.csv")
    for line in "".join(blocks("docs/statistics.md", "sh")).splitlines():
        assert cli("", *shlex.split(line)[1:]).code == 0, line


def test_the_example_schema_loads():
    (document,) = map(json.loads, blocks("docs/schema.md", "json"))
    schema = load_schema(document, [field["name"] for field in document["fields"]])
    assert (len(schema.fields), len(schema.rules)) == (6, 2)
