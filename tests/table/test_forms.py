import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_samples import AWKWARD, cell_texts, strings

from tabtrust.table import forms
from tabtrust.table.drafting import exact_notation
from tabtrust.table.forms import Ballot, Kind, Tally
from tabtrust.table.notation import Dates, Numbers

KINDS = {
    Kind.TEXT: ["York", "<=50K", "- 50000.", "inf", "5 kg", "1,23,4", "10:30"],
    Kind.CODE: ["007", "V57", "E812.0", "1234567890123456"],
    Kind.NUMBER: ["0", "-5", "0.5", ".5", "1e-3", "1,234.5", "1,5", "-$3", "5%", "1\u202f234,5 €"],
    Kind.DATE: ["2020-01-31", "1/2/20", "5 Jan 2020", "Jan 5, 2020", "2020-01-31T10:00:00+01:00"],
    Kind.MISSING_WORD: ["NA", "?", "-", "#N/A"],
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
        (["01/02/2020", "03/04/2020"], None),
        (["428", "250.1", "V57"], None),
        (["1e999"], None),
        (["NA"], None),
        ([], None),
    ],
)
def test_a_vote_finds_how_a_column_is_written(texts, notation):
    assert exact_notation(strings(*texts), np.ones(len(texts), dtype=int)) == notation


def every_question():
    asked = [(len(Kind), forms.kinds)]

    def poll(options, answer):
        asked.append((options, answer))
        return Tally(np.ones(options), 0.0)

    forms.missing_word(poll)
    forms.precision(poll, forms.number_style(poll))
    forms.precision(poll, Numbers())
    forms.date_style(poll)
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
    tally = Tally(np.array([-5.0, 20.0, 3.0]), 10.0)
    assert tally.leader(default=2) == 2
    assert not tally.clear().any()
