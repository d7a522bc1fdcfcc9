from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_samples import AWKWARD, cell_texts, strings

from tabtrust import InputError
from tabtrust.data.exact_types import exact_notation
from tabtrust.parsing import forms
from tabtrust.parsing.conventions import Conventions
from tabtrust.parsing.forms import Ballot, CellKind, FormCounts
from tabtrust.parsing.notation import Dates, Numbers

UNKNOWN, COMMA = Conventions(typed=False), Conventions(decimal_mark=",", typed=False)
KINDS = {
    CellKind.TEXT: ["York", "<=50K", "- 50000.", "inf", "5 kg", "1,23,4", "10:30"],
    CellKind.CODE: ["007", "V57", "E812.0", "1234567890123456"],
    CellKind.NUMBER: [
        "0",
        "-5",
        "0.5",
        ".5",
        "1e-3",
        "1,234.5",
        "1,5",
        "-$3",
        "5%",
        "1\u202f234,5 €",
    ],
    CellKind.DATE: [
        "2020-01-31",
        "1/2/20",
        "5 Jan 2020",
        "Jan 5, 2020",
        "2020-01-31T10:00:00+01:00",
    ],
    CellKind.MISSING_WORD: ["NA", "?", "-", "#N/A"],
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_cell_is_known_for_what_it_is(kind):
    assert forms.kinds(strings(*KINDS[kind])).tolist() == [kind] * len(KINDS[kind])


@pytest.mark.parametrize(
    ("texts", "notation"),
    [
        (["1", "23", "NA"], Numbers(0, integer=True)),
        (["1000", "25000"], Numbers(-3, integer=True)),
        (["39.0", "50.0"], Numbers(0, 1, integer=True)),
        (["1.50", "2.25"], Numbers(2, 2)),
        (["1.5", "2.25", "3"], Numbers(2, 0)),
        (["0.123456789"], Numbers(None)),
        (["$999.50", "$1,200.25"], Numbers(2, 2, ".", ",", "$")),
        (["1,234", "1,5"], Numbers(3, 1, ",")),
        (["999,50", "1.200,25"], Numbers(2, 2, ",", ".")),
        (["999,50", "1\xa0200,25"], Numbers(2, 2, ",", " ")),
        (["01/02/2020", "13/02/2020"], Dates("%d/%m/%Y")),
        (["01/02/2020", "02/13/2020"], Dates("%m/%d/%Y")),
        (["2020-01-01", "2020-01-01 10:00:00"], Dates(clock=" %H:%M:%S")),
        (["1/13/2020 1:05 PM"], Dates("%m/%d/%Y", " %I:%M %p")),
        (["1 200.25", "3"], Numbers(2, 0, ".", " ")),
        (["1'200.25"], Numbers(2, 2, ".", "'")),
        (["12,34,567"], Numbers(0, 0, ".", ",", integer=True)),
        (["999,50", "1.200"], Numbers(2, 0, ",", ".")),
        (["5 March 2020", "1 May 2020", "2 June 2020"], Dates("%d %B %Y")),
        (["January 31, 2024"], Dates("%B %d, %Y")),
        (["2024.01.31"], Dates("%Y.%m.%d")),
        (["05JAN2020"], Dates("%d%b%Y")),
        (["428", "250.1", "V57"], None),
        (["1e999"], None),
        (["NA"], None),
        ([], None),
    ],
)
def test_a_vote_finds_how_a_column_is_written(texts, notation):
    assert voted(texts) == notation


def voted(texts, known=UNKNOWN):
    return exact_notation(strings(*texts), np.ones(len(texts), dtype=int), name="x", known=known)


@pytest.mark.parametrize(
    ("texts", "known", "values"),
    [
        (["1.234", "5"], UNKNOWN, [1.234, 5]),
        (["1,234", "5"], UNKNOWN, [1234, 5]),
        (["1.234", "5"], COMMA, [1234, 5]),
        (["1,234", "5"], COMMA, [1.234, 5]),
        (["1.234", "0.5"], COMMA, [1.234, 0.5]),
        (["1.234", "5"], replace(COMMA, typed=True), [1.234, 5]),
        (["(1.5)", "2.5-", "\u22123.5"], UNKNOWN, [-1.5, -2.5, -3.5]),
        (["02/01/1970"], Conventions(day_first=True), [1]),
        (["02/01/1970"], Conventions(day_first=False), [31]),
        (["02/01/1970", "01/14/1970"], Conventions(day_first=True), [31, 13]),
    ],
)
def test_conventions_settle_only_what_a_column_leaves_open(texts, known, values):
    assert voted(texts, known).parse(strings(*texts)).tolist() == values


@pytest.mark.parametrize(
    ("texts", "option"),
    [
        (["01/02/2020", "03/04/2020"], "dates="),
        (["01/02/2020", "03/04/2020", "2020-01-31"], "dates="),
        (["1.234", "999"], "decimal="),
        (["1,234"], "decimal="),
    ],
)
def test_what_reads_both_ways_names_the_option(texts, option):
    with pytest.raises(InputError, match=f"'x'.*{option}"):
        voted(texts, Conventions(doubted=".,", typed=False))


@given(cell_texts, st.lists(cell_texts, max_size=4))
def test_a_cell_is_read_as_written_whatever_the_others_hold(text, others):
    for read, known in (forms.numbers_as_written, COMMA), (forms.dates_as_written, True):
        among, alone = read(strings(*others, *AWKWARD, text), known), read(strings(text), known)
        np.testing.assert_equal(among[-1], alone[0])


def every_question():
    asked = [(len(CellKind), forms.kinds)]

    def poll(options, answer):
        asked.append((options, answer))
        return FormCounts(np.ones(options), 0.0)

    forms.missing_word(poll)
    forms.precision(poll, forms.number_style(poll, UNKNOWN)[0])
    forms.precision(poll, Numbers())
    forms.date_style(poll, UNKNOWN)
    return [Ballot("x", options, answer, settled=("7",)) for options, answer in asked]


@given(cell_texts, st.lists(cell_texts, max_size=4))
def test_a_cell_casts_one_vote_whatever_the_other_cells_hold(text, others):
    for ballot in every_question():
        votes = ballot.encode(strings(*others, *AWKWARD, text))
        assert 0 <= votes.min() <= votes.max() < ballot.size
        assert ballot.encode(strings(text)).tolist() == [votes[-1]]


def test_settled_and_missing_cells_abstain():
    for ballot in every_question():
        assert ballot.encode(strings("7", None)).tolist() == [ballot.options] * 2


def test_votes_that_could_be_noise_decide_nothing():
    tally = FormCounts(np.array([-5.0, 20.0, 3.0]), 10.0)
    assert tally.leader(default=2) == 2
    assert not tally.clear().any()
