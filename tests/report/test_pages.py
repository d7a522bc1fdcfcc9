"""Pages hold the user's values as text, and need nothing from outside."""

import shutil
from html.parser import HTMLParser

import polars as pl
import pytest

import tabtrust
from tabtrust.report.content import Report, Table
from tabtrust.report.render import as_html

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
HOSTILE = ["<script>", "</svg><img src=x>", '"><b>&amp;', "\x1b[2J`x`", "{{ 7 * 7 }}"]


@pytest.fixture
def evaluation(rng):
    real, released, holdout = (
        pl.DataFrame(
            {
                "<i>kind</i>": rng.choice(HOSTILE, 400),
                "</title>": rng.choice(HOSTILE[:2], 400),
                "amount": rng.normal(size=400),
            }
        )
        for _ in range(3)
    )
    settings = {"target": "</title>", "groups": ["<i>kind</i>"]}
    return tabtrust.evaluate(real, released, holdout=holdout, **settings)


def test_values_make_no_markup_and_no_control_codes(evaluation, folder):
    evaluation.save("page.html")
    page, tags, texts = (folder / "page.html").read_text("utf-8"), set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(page)
    assert "svg" in tags
    assert not tags & {"script", "img", "b", "i"}
    assert {*HOSTILE[:3], HOSTILE[4]} <= {*texts}
    assert "\x1b" not in page + repr(evaluation)


def test_findings_come_first_then_their_evidence_then_charts_then_detail(evaluation):
    page = evaluation._repr_html_()
    lead = evaluation.report().summary[0].lead
    marks = [lead, "Side by side</h2>", "<svg", "Usefulness in figures</h2>"]
    assert sorted(marks, key=page.index) == marks


def test_the_receipt_is_drawn_by_the_same_renderer(people):
    assert "<svg" in tabtrust.synth(people, epsilon=1)._repr_html_()


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_a_browser_shows_the_page_without_requests_or_errors(evaluation, folder):
    from playwright.sync_api import sync_playwright

    evaluation.save("page.html")
    address, requests, complaints = (folder / "page.html").as_uri(), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(address, wait_until="networkidle")
        assert page.locator("svg").get_by_text("<script>", exact=True).first.is_visible()
        assert page.locator("td").get_by_text("<script>").first.is_visible()
        assert page.locator("script, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        browser.close()
    assert (requests, complaints) == ([address], [])


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
@pytest.mark.parametrize(("window", "scrolls"), [(1200, False), (900, True), (400, True)])
def test_a_wide_table_uses_the_margins_and_then_scrolls(window, scrolls, tmp_path):
    from playwright.sync_api import sync_playwright

    tables = [Table(["n"] * size, [["1,234,567"] * size], range(size)) for size in (2, 12)]
    (tmp_path / "page.html").write_text(as_html(Report("Wide", tables)), encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": window, "height": 600})
        page.goto((tmp_path / "page.html").as_uri())
        wide = page.locator(".scroll").last
        assert wide.evaluate("each => each.scrollWidth > each.clientWidth") == scrolls
        assert page.locator("table").last.bounding_box()["x"] >= 0
        text, narrow = (page.locator(each).first.bounding_box() for each in ("h1", "table"))
        assert narrow["x"] == pytest.approx(text["x"], abs=1)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
