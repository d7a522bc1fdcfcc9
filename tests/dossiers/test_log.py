import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl
import pytest

import tabtrust
from tabtrust.dossiers.changes import post_hoc_changes
from tabtrust.dossiers.log import Log

pytestmark = pytest.mark.usefixtures("loans")

LIMIT = "[thresholds]\nmin_impact_ratio = "
REFERENCE = "impact.reference", "(none)", '{"sex": "F"}'


def changes(found):
    return {
        (each["kind"], each["what"]): (each["before"], each["after"], each["remark"])
        for each in found["changes"]
    }


def post_hoc(found):
    """What changed after a result was known. Each must be among the warnings too."""
    flagged = [each for each in found["changes"] if each["excuse"]]
    for each in flagged:
        assert any(each["what"] in told and each["after"] in told for told in found["warnings"])
    return [(each["what"], each["before"], each["after"]) for each in flagged]


def test_each_run_adds_a_line_with_the_hashes_of_its_inputs(run, folder):
    run()
    first = (folder / "out/runs.jsonl").read_bytes()
    _, found = run()
    both = (folder / "out/runs.jsonl").read_bytes()
    assert both.startswith(first)
    old, new = map(json.loads, both.splitlines())
    assert (new["number"], new["previous"], new["digest"]) == (2, old["digest"], found["digest"])
    assert [each["sha256"] for each in new["inputs"].values()] == [
        hashlib.sha256((folder / name).read_bytes()).hexdigest()
        for name in ("project.toml", "loans.csv")
    ]
    assert found["changes"] == []


def test_the_pages_show_what_changed(run, loans, page):
    run(f"{LIMIT}0.8")
    loans.head(900).write_csv("loans.csv")
    _, found = run(f"id = 'id'\n{LIMIT}0.8\n[statements]\noversight = 'An officer reviews it.'")
    told = changes(found)
    assert told["figure", "Lowest impact ratio"] == ("0.800", "0.500", "worse")
    assert told["figure", "People"][:2] == ("1,000", "900")
    assert told["result", "Lowest impact ratio"][:2] == ("met", "missed")
    assert told["setting", "data.id"][:2] == ("(none)", "id")
    assert told["statement", "Human oversight"][:2] == ("missing", "supplied")
    assert ("input", "data.file") in told
    assert "0.8000.500worse" in page().text
    assert "0.8000.500worse" in page("runs.html").text


@pytest.mark.parametrize(
    ("then", "change"),
    [
        (f"{LIMIT}0.7", ("Lowest impact ratio", "0.9", "0.7")),
        ("", ("Lowest impact ratio", "0.9", "(none)")),
        (f"{LIMIT}0.9\ngroups_of_at_least = 400", ("groups_of_at_least", "(none)", "400")),
    ],
)
def test_a_threshold_that_gave_way_stays_on_the_front_page(then, change, run, page):
    run(f"{LIMIT}0.9")
    _, moved = run(then)
    assert post_hoc(moved) == [change]
    _, later = run(then)
    assert (later["changes"], later["warnings"]) == ([], moved["warnings"])
    assert f"{change[1]} to {change[2]}" in page().text


def test_a_threshold_that_moves_out_of_the_way_of_new_data_is_noticed(run, loans):
    run(f"{LIMIT}0.8")
    loans.head(900).write_csv("loans.csv")
    code, found = run(f"{LIMIT}0.4")
    assert code == 0
    assert post_hoc(found) == [("Lowest impact ratio", "0.8", "0.4")]


def test_a_setting_that_rescues_a_threshold_is_noticed(run):
    run(f"{LIMIT}0.9")
    code, found = run(f"{LIMIT}0.9\n[impact]\nreference = {{ sex = 'F' }}")
    assert code == 0
    assert post_hoc(found) == [REFERENCE]


def test_a_new_name_for_the_table_does_not_hide_a_rescue(run, loans, project, cli, folder):
    run(f"{LIMIT}0.9")
    loans.write_csv("renamed.csv")
    path = folder / project(f"{LIMIT}0.9\n[impact]\nreference = {{ sex = 'F' }}")
    path.write_text(path.read_text().replace("loans.csv", "renamed.csv"))
    assert post_hoc(json.loads(cli("dossier project.toml -o out --json").out)) == [REFERENCE]


def test_a_setting_that_rescues_a_release_is_noticed(run, folder):
    run()
    (base,) = Log.read(folder / "out" / "runs.jsonl").runs

    def judged(status, sha256, **settings):
        return replace(
            base,
            inputs={**base.inputs, "evaluate.synthetic": {"file": "s.csv", "sha256": sha256}},
            thresholds={"max_release_risk": {"limit": 0.05, "status": status}},
            settings={f"evaluate.{key}": value for key, value in settings.items()},
        )

    assert post_hoc_changes([judged("missed", "a"), judged("met", "a", ignore=["debt"])])
    assert not post_hoc_changes([judged("missed", "a"), judged("met", "b", ignore=["debt"])])


def test_a_folder_of_parquet_files_is_a_table_here_too(run, loans, folder):
    (folder / "parts").mkdir()
    loans.write_parquet("parts/1.parquet")
    data = "[data]\nfile = 'parts'\ngroups = ['sex']\ndecision = 'approved'\n"
    run("", data)
    loans.write_parquet("parts/2.parquet")
    assert ("input", "data.file") in changes(run("", data)[1])


def test_a_threshold_that_was_met_may_move_without_a_warning(run):
    _, first = run(f"{LIMIT}0.75")
    _, found = run(f"{LIMIT}0.7")
    assert changes(found)["threshold", "Lowest impact ratio"] == ("0.75", "0.7", "loosened")
    assert (post_hoc(found), found["warnings"]) == ([], first["warnings"])


def test_a_log_that_was_altered_is_refused(run, refused, folder):
    run(f"{LIMIT}0.9")
    run(f"{LIMIT}0.9")
    path = folder / "out/runs.jsonl"
    log = path.read_bytes()
    for damaged, told in {
        log.replace(b'"missed"', b'"met"', 1): "altered or damaged at line 1",
        log.split(b"\n", 1)[1]: "altered or damaged at line 1",
        log[:-20]: "altered or damaged at line 2",
        log + b"[1]\n": "altered or damaged at line 3",
        log.replace(b'"format": 2', b'"format": 3'): "newer tabtrust",
        log.split(b"\n", 1)[0]: "lacks the run that wrote the pages",
        b"": "no run in runs.jsonl wrote it",
    }.items():
        path.write_bytes(damaged)
        assert told in refused("dossier project.toml -o out")


def test_a_log_survives_a_change_of_line_endings(run, folder):
    run()
    log = folder / "out/runs.jsonl"
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n"))
    assert run()[1]["run"] == 2


def test_runs_at_once_take_turns(project, folder, page):
    path = project()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: tabtrust.dossier(path, "out"), range(4)))
    assert sorted(each.runs[-1].number for each in results) == [1, 2, 3, 4]
    assert len(Log.read(folder / "out/runs.jsonl").runs) == 4
    assert all("run 4 ·" in page(each.name).text for each in folder.glob("out/*.html"))


def test_a_failed_run_leaves_the_dossier_whole(run, refused, loans, monkeypatch):
    run()
    loans.with_columns(repaid=pl.lit(1)).write_csv("loans.csv")
    assert "single class" in refused("dossier project.toml -o out")

    def full_disk(path):
        raise OSError(28, "No space left on device")

    loans.write_csv("loans.csv")
    monkeypatch.setattr("tabtrust.dossiers.job.text_writer", lambda text: full_disk)
    assert "No space left" in refused("dossier project.toml -o out")


def test_a_file_that_changes_during_the_run_is_refused(project, loans, folder):
    def meddle(stage, done):
        if stage == "Auditing":
            loans.head(900).write_csv("loans.csv")

    with pytest.raises(tabtrust.InputError, match="changed during the run"):
        tabtrust.dossier(project(), "out", progress=meddle)
    assert not (folder / "out").exists()


def test_nothing_but_its_own_pages_is_replaced_or_removed(run, project, refused, folder):
    (folder / "index.html").write_text("mine")
    assert "index.html is there already" in refused(f"dossier {project()} -o .")
    assert "is a file" in refused("dossier project.toml -o loans.csv")
    run()
    (folder / "out/notes.html").write_text("mine")
    run("", "[data]\nfile = 'loans.csv'\ngroups = 'sex'\n")
    assert {each.stem for each in folder.glob("out/*.html")} == {
        "index",
        "data",
        "runs",
        "all",
        "notes",
    }
