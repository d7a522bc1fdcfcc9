import re
import tomllib

import pytest

import tabtrust
from tabtrust.dossiers.keys import keys_of
from tabtrust.dossiers.project import SECTIONS, Project
from tabtrust.dossiers.purposes import purposes
from tabtrust.dossiers.sections import System
from tabtrust.dossiers.tier import Tier

pytestmark = pytest.mark.usefixtures("loans")


@pytest.mark.parametrize(
    ("more", "told"),
    [
        ("[threshold]", "Did you mean 'thresholds'?"),
        ("[thresholds]\nmin_impact_rato = 0.8", "Did you mean 'min_impact_ratio'?"),
        ("min_auc = 0.8", "It belongs under [thresholds]."),
        ("[[impact]]", "Write [impact] once"),
        ("[thresholds]\nmin_auc = '0.8'", "min_auc must be a number"),
        ("[thresholds]\nmin_auc = ''", "min_auc must be a number"),
        ("[nyc]\ngroups = ['sex', 'debt']", "[nyc] map = {"),
        ("[thresholds]\nmin_auc = true", "min_auc must be a number"),
        ("[thresholds]\nmax_bias = nan", "max_bias must be a number"),
        ("[thresholds]\nmax_error_rate = 20", "at most 1, such as 0.2"),
        ("[system]\nversion = 1.10", "version must be text in quotes"),
        ("[system]\npurpose = 'credits'", "Did you mean 'credit'?"),
        ("[system]\nused_in = ['Mars']", "Choose among EU, US, NYC"),
        ("[explain]", "needs the key 'model'"),
        ("[calibrate]", "[calibrate] needs score under [data]"),
        ("score = 'dept'", "[data] score names the column 'dept', which the table lacks"),
        ("positive = 'Paid'", "[data] positive names 'Paid'"),
        ("favourable = 'good'", "[data] favourable must be high or low"),
        ("cut = [40]", "[data] cut must be a table"),
        ("training = 'nowhere.csv'", "nowhere.csv does not exist"),
        ("population = { sex = { F = 51 } }", "Write 51% as 0.51"),
        ("population = { sex = { f = 0.5 } }", "Did you mean 'F'?"),
        ("[impact]\nreference = { sex = 'X' }", "[impact] reference 'sex=X' names no group"),
        ("label = 'twice'", "not valid TOML"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(more, told, project, refused, folder):
    message = refused(f"dossier {project(more)} -o out")
    assert message.startswith("Error: project.toml")
    assert told in message
    assert not (folder / "out").exists()


def test_a_file_from_windows_reads_from_any_folder(folder, loans):
    (folder / "sub").mkdir()
    loans.write_csv("sub/prêts.csv", separator=";")
    text = '[data]\nfile = "prêts.csv"\ngroups = "sex"\ndecision = "approved"\ndelimiter = ";"\n'
    (folder / "sub/x.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    result = tabtrust.dossier("sub/x.toml")
    assert result.figures["min_impact_ratio"].value == 0.8
    assert result.page.samefile("sub/x-dossier/index.html")


@pytest.mark.parametrize("sheet", [2, "2024"])
def test_a_sheet_is_given_by_number_or_by_name(sheet, project):
    assert Project.load(project(f"sheet = {sheet!r}")).data.layout.sheet == sheet


def test_utf_16_is_refused_by_name(project, refused, folder):
    (folder / "x.toml").write_text("[data]", "utf-16")
    assert "UTF-8" in refused("dossier x.toml")


def test_the_starting_file_runs_once_three_keys_are_filled_in(cli, refused, folder):
    assert cli("dossier --init").code == 0
    assert "already exists" in refused("dossier --init")
    assert "[data] needs the key 'file'" in refused("dossier")
    text = (folder / "project.toml").read_text("utf-8")
    for key, value in {
        "file": '"loans.csv"',
        "groups": '["sex"]',
        "decision": '"approved"',
    }.items():
        text = re.sub(rf"(?m)^{key} = \S+", f"{key} = {value}", text)
    (folder / "project.toml").write_text(text, "utf-8")
    code, out, _ = cli("dossier")
    assert code == 0
    assert "No threshold has been fixed" in out
    assert (folder / "project-dossier/impact.html").exists()


def test_the_starting_file_shows_every_key_and_purpose(folder):
    text = tabtrust.init_dossier("x.toml").read_text("utf-8")
    shown = tomllib.loads(re.sub(r"(?m)^# (\[\w+\]$|\w+ = )", r"\1", text))
    layout = keys_of(tabtrust.Layout).keys()
    assert {name: keys.keys() - layout for name, keys in shown.items()} == {
        name: keys.keys() - layout for name, keys in SECTIONS.items()
    }
    assert all(name in text for name in purposes())


def test_a_date_needs_no_quotes_and_new_york_brings_its_tables(project):
    assert Project.load(project("[nyc]\naudit_date = 2026-05-01")).nyc.audit_date == "2026-05-01"
    assert Project.load(project("[system]\npurpose = 'hiring'\nused_in = 'NYC'")).nyc
    assert not Project.load(project("[system]\npurpose = 'credit'\nused_in = 'NYC'")).nyc


@pytest.mark.parametrize(
    ("facts", "tier", "article"),
    [
        ({"purpose": "credit"}, "high risk", "Article 6(2) and Annex III, point 5(b)"),
        ({"purpose": "hiring", "narrow_task": True}, "high risk", "Annex III, point 4(a)"),
        (
            {"purpose": "hiring", "narrow_task": True, "profiles_people": False},
            "high risk, unless exempt",
            "Article 6(3)",
        ),
        (
            {"purpose": "medical-device", "narrow_task": True, "profiles_people": False},
            "high risk",
            "Article 6(1) and Annex I",
        ),
        ({"purpose": "social-scoring", "narrow_task": True}, "prohibited", "Article 5(1)(c)"),
        ({"purpose": "fraud-detection"}, "minimal risk", "point 5(b)"),
        ({"purpose": "chatbot"}, "transparency duties", "Article 50(1)"),
        ({}, "not determined", ""),
    ],
)
def test_the_tier_follows_from_the_purpose(facts, tier, article):
    found = Tier.of(System(**facts))
    assert found.name == tier
    assert (found.article or "").endswith(article)
