"""A private job refuses a first line of words that is a person, and takes one that is a header."""

from itertools import product

import pytest

from tabtrust import InputError, Layout
from tabtrust.io.reading import open_table

GIVEN = ["Ada", "Bela", "Chen", "Dara", "Emil", "Femi", "Gita", "Hugo", "Ines", "Joao"]
WORDS = ["".join(each).title() for each in product("bdklm", "aeiou", "nrst", "aio")]
PEOPLE = [f"{GIVEN[at % 10]} {WORDS[at // 4]}" for at in range(200)]
ILLS = ["flu", "gout"] * 100
CODES = [f"MRN{at:05}" for at in range(200)]


def read(path, first, columns, **layout):
    path.write_text("\n".join([first, *map(",".join, zip(*columns, strict=False))]), "utf-8")
    source = open_table(path, Layout(**layout))
    assert sum(rows.frame.height for rows in source.batches()) >= 200
    return source.names


@pytest.mark.parametrize(
    ("first", "columns", "sign"),
    [
        ("Joao Bana,kuru", (PEOPLE, ILLS), "same words"),
        ("MRN70001,kuru", (CODES, ILLS), "a code like"),
        ("12 Quince Road,kuru", (WORDS, ILLS), "street address"),
        ("Mrs Quince,kuru", (WORDS, ILLS), "person's name"),
        ("kuru,+44 20 7946 0000", (ILLS, CODES), "telephone"),
        ("0f8fad5b-d9cb-469f-a165-70867728950e,kuru", (WORDS, ILLS), "UUID"),
        ("Quince,Cape Town", (WORDS, PEOPLE), "no other column"),
        ("Quince", (WORDS,), "no other column"),
    ],
)
def test_a_person_in_words_is_not_taken_for_the_names(first, columns, sign, tmp_path):
    with pytest.raises(InputError, match=f"may be a person.*{sign}") as refused:
        read(tmp_path / "a.csv", first, columns)
    assert not [cell for cell in first.split(",") if cell in str(refused.value)]
    assert read(tmp_path / "a.csv", first, columns, header_row=1) == tuple(first.split(","))


@pytest.mark.parametrize(
    ("first", "columns"),
    [
        ("Full Name,Town", (PEOPLE, WORDS)),
        ("Treating Doctor,Illness", (PEOPLE, ILLS)),
        ("guest,town", (PEOPLE, WORDS)),
        ("Guest,Code", (PEOPLE, CODES)),
        ("B01001_001E,10 Year Risk", (CODES, ILLS)),
    ],
)
def test_a_header_of_words_is_taken(first, columns, tmp_path):
    assert read(tmp_path / "a.csv", first, columns) == tuple(first.split(","))


def test_a_short_last_block_does_not_make_categories_look_unique(tmp_path, monkeypatch):
    towns = WORDS[:100] * 3
    monkeypatch.setattr("tabtrust.io.delimited._BLOCK", 5 * 280)
    assert read(tmp_path / "a.csv", "Town", (towns,)) == ("Town",)


def test_a_name_may_be_a_value_of_its_column_if_the_others_are_plainly_names(tmp_path):
    columns = (["dead", "alive"] * 100, ILLS, *[[*map(str, range(200))]] * 3)
    assert read(tmp_path / "a.csv", "dead,ill,age,year,cost", columns)[0] == "dead"
    for person in ("dead,flu,age,year,cost", "dead,kuru,NA,?,null"):
        with pytest.raises(InputError, match="also a value"):
            read(tmp_path / "a.csv", person, columns)
    with pytest.raises(InputError, match="also a value"):
        read(tmp_path / "a.csv", "dead,Quince,Pear,Plum,Fig", (columns[0], *[WORDS] * 4))
