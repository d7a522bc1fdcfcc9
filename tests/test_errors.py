"""Each front end spells the options that an error names, and leaves users' text as it is."""

import pickle

import numpy as np
import polars as pl
import pytest

import tabtrust
from tabtrust import InputError
from tabtrust.dossiers.project import with_keys


@pytest.mark.parametrize(
    ("written", "in_python", "in_a_project"),
    [
        ("Give --min-cell 1.", "Give `min_cell=1`.", "Give [data] min_cell = 1."),
        ("--cutoff needs numbers", "`cutoff` needs numbers", "[data] cutoff needs numbers"),
        ("give --score COL or", "give `score` or", "give [data] score or"),
        ("(--no-search)", "(`search=False`)", "([audit] no_search = true)"),
        ("--groups a,b.", "`groups=['a', 'b']`.", '[data] groups = ["a", "b"].'),
        ("--cut age=40", "`cuts={'age': ['40']}`", '[data] cut = { age = ["40"] }'),
        ("--header-row 3, or", "`Layout(header_row=3)`, or", "[data] header_row = 3, or"),
        (
            "--header-row 3 --header-lines 2",
            "`Layout(header_row=3, header_lines=2)`",
            "[data] header_row = 3 [data] header_lines = 2",
        ),
        (
            "--favourable score=low",
            "`favourable={'score': 'low'}`",
            '[data] favourable = { score = "low" }',
        ),
        ("--map 'n/a=B'.", "`NYC(mapping={'n/a': 'B'})`.", '[nyc] map = { "n/a" = "B" }.'),
        ("Give --allow-drift.", "Give `allow_drift=True`.", "Give --allow-drift."),
    ],
)
def test_an_option_is_spelt_for_its_front_end(written, in_python, in_a_project):
    error = pickle.loads(pickle.dumps(InputError(written)))
    assert (error.message, str(error), with_keys(written)) == (written, in_python, in_a_project)


@pytest.mark.parametrize(
    "text",
    [
        "the column --foo",
        "the column '--score'",
        """the person's value "it's --score" is odd""",
        "a/--score and --score.csv",
        "Run `tabtrust split --person id`.",
    ],
)
def test_users_text_and_whole_commands_are_left_alone(text):
    error = InputError(text)
    assert (str(error), with_keys(text), error.fields) == (text, text, ())


@pytest.mark.usefixtures("people")
def test_one_mistake_names_the_argument_the_flag_or_the_key(refused, folder):
    with pytest.raises(InputError) as caught:
        tabtrust.audit("people.csv", label="income", score="age", bin_width=5)
    assert caught.value.fields == ("bin_width",)
    cause = "must be from 0.01 to 1, such as 0.1, not 5"
    assert f"`bin_width` {cause}" in str(caught.value)
    assert f"--bin-width {cause}" in refused("audit people.csv --label income --bin-width 5")
    (folder / "project.toml").write_text(
        "audit.bin_width = 5\n[data]\nfile = 'people.csv'\ngroups = 'town'\nlabel = 'income'\n"
        "positive = '>50K'\nscore = 'age'\nfavourable = 'high'"
    )
    assert f"[audit] bin_width {cause}" in refused("dossier")


@pytest.mark.parametrize("name", ["--foo", "--gamma"])
@pytest.mark.parametrize(
    "mistake",
    [
        lambda table, name: tabtrust.audit(table.drop(name), label=name, score="x"),
        lambda table, name: tabtrust.audit(table.filter(y=True), label=name, score="x"),
        lambda table, name: tabtrust.impact(table, groups=name, decision="y", reference="none"),
        lambda table, name: tabtrust.train(table, label="y", id="id"),
        lambda table, name: tabtrust.evaluate(table.drop(name), table),
    ],
)
def test_a_column_that_is_named_like_a_flag_keeps_its_name(mistake, name, rng):
    yes = rng.random(400) < 0.5
    table = pl.DataFrame({"x": rng.random(400), "y": yes, name: yes}).with_row_index("id")
    with pytest.raises(InputError) as caught:
        mistake(table, name)
    assert str(caught.value).count(name) == caught.value.message.count(name) > 0


HIRES = {"sex": ["f", "m"] * 60, "risk": [0.1, 0.4, 0.8] * 40, "bad": [0, 0, 1, 1, 0] * 24}
ROLES = {"score": "risk", "groups": ["sex"], "favourable": "low"}


@pytest.mark.parametrize(
    ("name", "value"),
    [("search", "no"), ("cutoff", "0.5"), ("cuts", [40]), ("metrics", [len])],
)
def test_an_argument_of_another_kind_is_refused_by_name(name, value):
    with pytest.raises(tabtrust.InputError, match=f"^`{name}` "):
        tabtrust.audit(pl.DataFrame(HIRES), label="bad", **ROLES, **{name: value})


def test_a_numpy_number_is_taken_as_pythons():
    plain, numpy = (
        tabtrust.impact(pl.DataFrame(HIRES), **ROLES, cutoff=cutoff, min_cell=people)
        for cutoff, people in ((0.5, 25), (np.float32(0.5), np.int64(25)))
    )
    assert (str(numpy), numpy.to_dict()) == (str(plain), plain.to_dict())


@pytest.mark.parametrize("cutoff", [30, -1])
def test_a_cut_off_on_the_wrong_scale_passes_no_threshold(cutoff):
    with pytest.raises(tabtrust.InputError) as caught:
        tabtrust.impact(pl.DataFrame(HIRES), **ROLES, cutoff=cutoff, threshold=0.8)
    assert caught.value.fields == ("cutoff",)
