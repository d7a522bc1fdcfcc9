import json
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

import tabtrust

DATA = """
[data]
file = "loans.csv"
groups = ["sex"]
label = "repaid"
decision = "approved"
"""


@pytest.fixture
def loans(folder, rng):
    """loans.csv: 500 men and 500 women, of whom exactly 50% and 40% are approved.

    Of those who did not repay, 40% and 30% were approved; of those who did, 60% and 50%.
    """
    cells = {"M": (150, 100, 100, 150), "F": (175, 75, 125, 125)}
    rows = [
        (sex, repaid, approved)
        for sex, counts in cells.items()
        for (repaid, approved), count in zip([(0, 0), (0, 1), (1, 0), (1, 1)], counts, strict=True)
        for _ in range(count)
    ]
    frame = pl.DataFrame(rows, ["sex", "repaid", "approved"], orient="row").with_columns(
        id=np.arange(1000) + 70_000, debt=rng.integers(0, 50, 1000)
    )
    frame.write_csv("loans.csv")
    return frame


@pytest.fixture
def project(folder):
    """Writes project.toml: `data`, and then further keys of it and further sections."""

    def write(more="", data=DATA):
        (folder / "project.toml").write_text(f"{data}{more}\n", "utf-8")
        return "project.toml"

    return write


@pytest.fixture
def run(cli, project):
    """Runs such a project into the folder `out`, and gives the exit code and the JSON."""

    def call(*text):
        code, out, err = cli(f"dossier {project(*text)} -o out --json")
        assert code in (0, 1), err
        return code, json.loads(out)

    return call


@pytest.fixture
def dossier(project):
    """The same in Python, which gives the result."""
    return lambda *text: tabtrust.dossier(project(*text), "out")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.links, self.ids = "", set(), set(), []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links |= {value for name, value in attributes if (tag, name) == ("a", "href")}
        self.ids += [value for name, value in attributes if name == "id"]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def page(folder):
    return lambda name="index.html", where="out": Page(folder / where / name)
