import polars as pl
import pytest

import tabtrust
from tabtrust.dossiers.pages.data import data_report
from tabtrust.dossiers.statements import STATEMENTS

pytestmark = pytest.mark.usefixtures("loans")


def test_every_link_leads_somewhere_and_every_page_is_linked(run, page):
    _, found = run()
    for name in found["pages"]:
        own = page(name)
        assert len(own.ids) == len({*own.ids})
        assert {link[1:] for link in own.links if link[0] == "#"} <= {*own.ids}
        others = {link for link in own.links if link[0] != "#"}
        assert others == (set() if name == "all.html" else {*found["pages"]})


def test_one_file_holds_every_page(cli, project, page, folder):
    assert cli("dossier", project(), "-o", "out", "--report", "whole.html").code == 0
    assert page("whole.html", ".").text == page("all.html").text
    tabtrust.dossier("project.toml").save("whole.txt")
    for title in ("9. Post-market monitoring", "Data quality", "Audit of a decision", "Runs and"):
        assert title in page("all.html").text
        assert title in (folder / "whole.txt").read_text("utf-8")


def test_what_only_a_person_can_say_is_missing_until_it_is_said(run, page):
    _, found = run("[statements]\noversight = 'An officer reviews each refusal.'\nlimits = ' '")
    assert {"statements.limits", "system.purpose"} <= {*found["missing"]}
    assert "statements.oversight" not in found["missing"]
    assert "An officer reviews each refusal." in page().text
    assert {key for key, each in STATEMENTS.items() if each.asks not in page().text} == {
        "oversight"
    }
    assert "complian" not in page("all.html").text.lower()


@pytest.mark.parametrize(
    ("system", "rules"),
    [
        ("purpose = 'credit'", {"US credit law", "the GDPR"}),
        ("purpose = 'credit'\nused_in = 'EU'", {"the GDPR"}),
        ("purpose = 'hiring'\nused_in = 'US'", set()),
        ("purpose = 'hiring'\nused_in = 'NYC'", {"Local Law 144"}),
    ],
)
def test_a_rule_appears_where_it_applies(system, rules, run, page):
    run(f"[system]\n{system}")
    assert {
        each for each in ("US credit law", "the GDPR", "Local Law 144") if each in page().text
    } == rules


def test_the_users_text_stays_text(run, loans, page):
    loans.with_columns(pl.col("sex").replace({"F": "<img src=x>"})).write_csv("loans.csv")
    _, found = run(
        '[system]\nname = "</title><script>{{ 7 * 7 }}"\nversion = "<i>\\u001b[2J"\n'
        '[statements]\nlimits = "<b>One</b> `two`\\n\\u202ethree"\n'
        "[thresholds]\nmin_impact_ratio = 1"
    )
    for name in found["pages"]:
        assert not page(name).tags & {"script", "img", "b", "i"}
        assert "</title><script>{{ 7 * 7 }}" in page(name).text
        assert not {"\x1b", "\u202e"} & {*page(name).text}
    assert "<b>One</b> `two`" in page().text
    assert "sex: <img src=x>" in page().text


def test_planted_faults_in_the_data_are_counted(project, loans, page):
    row = pl.int_range(pl.len())
    debt = (
        pl.when(row < 80)
        .then(None)
        .when(row < 100)
        .then(pl.lit("secret"))
        .otherwise(pl.col("debt").cast(pl.String))
    )
    test = loans.with_columns(
        debt=debt, town=pl.when(row < 30).then(pl.lit("?")).otherwise(pl.lit("York"))
    )
    test.with_columns(id=pl.col("id").clip(70_050)).write_csv("loans.csv")
    pl.concat([loans.tail(200), loans.head(50).with_columns(sex=pl.lit("X"))]).write_csv(
        "train.csv"
    )
    result = tabtrust.dossier(project("id = 'id'\ntraining = 'train.csv'"), "out")
    quality = result.jobs.quality
    columns = {each.name: each for each in quality.columns}
    assert (quality.repeated, quality.seen) == (50, 200)
    assert (columns["debt"].missing, columns["debt"].strays, columns["town"].placeholders) == (
        80,
        20,
        30,
    )
    assert columns["sex"].shift == pytest.approx(0.5)
    assert {
        row.group: (row.count, row.in_training, row.incomplete) for row in quality.tables[0].rows
    } == {
        ("M",): (500, 0, 80),
        ("F",): (500, 200, 0),
        ("X",): (0, 50, 0),
    }
    warnings = " ".join(data_report(quality, result.project.data).warnings())
    for figure in (
        "about 4.0%",
        "about 20.0%",
        "debt (8.0%)",
        "debt (2.0%)",
        "town (3.0%)",
        "sex: X",
    ):
        assert figure in warnings
        assert figure in page().text
    assert "secret" not in page("data.html").text


def test_a_table_that_is_itself_a_small_cell_is_refused(project, loans, refused):
    loans.gather_every(120).write_csv("loans.csv")
    assert "fewer than 11 people" in refused(f"dossier {project()}")


def test_the_front_page_advises_keys_and_promises_no_json(run, page, loans):
    few = loans.filter(approved=1).head(3).with_columns(sex=pl.lit("X"))
    pl.concat([loans, few]).write_csv("loans.csv")
    run()
    assert "--" not in page().text.partition("Thresholds")[2]
    assert "Not shown: 1 group" in page().text
    assert "json has" not in page().text
