"""Cutting a column into bins by looking at its real values. This is not private."""

import numpy as np

from tabtrust.data.column import OTHER, Column
from tabtrust.data.edges import quantile_ends
from tabtrust.data.exact_types import exact_notation, present
from tabtrust.parsing.forms import GAPS
from tabtrust.parsing.rows import Rows
from tabtrust.parsing.spacing import exactly_spaced


def exact_column(rows: Rows, name: str, bins: int, most_labels: int) -> Column:
    """Numbers and dates in at most `bins` ranges of about equal count; else the commonest texts.

    A column with no more distinct values than `bins` keeps each apart. Otherwise every range but
    the last ends on a quantile, which it includes.
    """
    texts, counts = present(rows, name)
    notation = exact_notation(texts, counts, name=name, known=rows.conventions)
    if notation is None:
        commonest = texts.gather(np.argsort(-counts, kind="stable")[:most_labels])
        return Column(name, labels=tuple(sorted({*commonest} - {OTHER}))).as_boolean()
    notation = exactly_spaced(notation, texts.filter(~texts.is_in(GAPS)))
    parsed = notation.parse(texts)
    read = ~np.isnan(parsed)
    values, positions = np.unique(parsed[read], return_inverse=True)
    ends = np.unique(quantile_ends(np.bincount(positions, counts[read]), bins))
    low = values[np.append(0, ends[:-1] + 1)]
    return Column(name, notation, low, values[ends], missing_words=GAPS)
