"""Noisy checks that a private label and score can be read, each cell from itself alone."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.values import NO, YES, missing_labels, skeletons
from tabtrust.errors import InputError
from tabtrust.parsing.forms import MISSING_WORDS
from tabtrust.parsing.notation import Numbers
from tabtrust.privacy.views import RawView

SCORE_STEPS = 1000
"""The steps of the grid that scores are read on."""

_BUDGET_SHARES = 0.01, 0.09, 0.2
"""For each count. Another is taken only if the last one leaves doubt."""
_RECOUNT_Z_THRESHOLD = 2.0
"""Sigmas of unreadable cells that earn another count. A sound column pays in 1 run of 40."""
_NONZERO_Z_THRESHOLD = 3.5
"""Sigmas that show a count not to be 0. None is mistaken for some in 1 count of 4,000."""
_MAX_UNREADABLE_SHARE = 0.02
"""Unreadable cells up to this share of the rarer outcome move no rate visibly."""
_MIN_ROWS_PER_SIGMA = 4 * _NONZERO_Z_THRESHOLD
"""A count that is lost in the noise means nothing unless the table is this many times the noise."""


@dataclass(frozen=True)
class LabelKinds:
    """How each cell of a label reads. Without `positive` values, it must be spelt plainly.

    A value with commas stands for itself, or for a list of values.
    """

    name: str
    positive: tuple[str, ...]

    def kinds(self, texts: pl.Series) -> Ints:
        """0 for blank, 1 for unreadable, 2 for no, and then one for each way to say yes."""
        own = folded(texts)
        if self.positive:
            ways = [among(own, [each]) for each in self.wanted]
            same = YES if YES.intersection(self.wanted) else []
            near = skeletons(pl.Series([*self.wanted, *same]))
            no = ~among(skeletons(own), near.to_list())
        else:
            ways, no = [among(own, [*YES])], among(own, [*NO])
        blank = ((texts == "") | missing_labels(texts, self.wanted)).fill_null(True).to_numpy()
        return np.select([*ways, blank, no], [*range(3, 3 + len(ways)), 0, 2], 1)

    @property
    def kind_count(self) -> int:
        """The number of `kinds`."""
        return 3 + max(len(self.wanted), 1)

    def needed(self, counts: Floats, has_blanks: bool) -> dict[str, float]:
        """Of the `counts` of the kinds, those that must not be 0, each by what to say if it is.

        An outcome that is plainly spelt may just be rare, unless blanks could be standing for it.
        """
        found, needed = dict(zip(self.wanted, counts[3:], strict=False)), {}
        for value in folded(pl.Series(self.positive, dtype=pl.String)):
            needed[f"is {value!r}, which --positive names. Check the spelling"] = max(
                found[value], min(found[part] for part in _parts(value))
            )
        for outcome, count in (("no", counts[2]), ("yes", counts[3:].max())) * has_blanks:
            needed[f"is {outcome}, and a blank is no label. Fill those in"] = count
        return needed

    @property
    def advice(self) -> str:
        """What is wrong with an unreadable cell, and the next step."""
        if self.positive:
            return (
                "are spelt almost as --positive is, as with a full stop or a space. Spell them "
                "alike, or give each spelling with --positive"
            )
        return "cannot be read as yes or no. Say what means yes with --positive"

    @cached_property
    def wanted(self) -> list[str]:
        """The texts that mean yes, if any were named."""
        whole = folded(pl.Series(self.positive, dtype=pl.String))
        return sorted({each for value in whole for each in (value, *_parts(value))})


@dataclass(frozen=True)
class ScoreCoder:
    """A probability's place on a fine grid. The last code is for anything else."""

    name: str
    size: int = SCORE_STEPS + 2
    kind_count = 3
    advice = "cannot be read as a probability. Rescale or correct them to lie from 0 to 1"

    def encode(self, texts: pl.Series) -> Ints:
        """Each cell's code, from that cell alone."""
        scores = Numbers(decimal_mark=",").parse(texts)
        places = np.floor(scores.clip(0, 1) * SCORE_STEPS + 1e-9)
        return np.where((scores >= 0) & (scores <= 1), places, SCORE_STEPS + 1).astype(np.int64)

    def kinds(self, texts: pl.Series) -> Ints:
        """0 for blank, 1 for unreadable, and 2 for a probability."""
        blank = texts.is_in(["", *MISSING_WORDS]).fill_null(True).to_numpy()
        return np.select([self.encode(texts) <= SCORE_STEPS, blank], [2, 0], 1)

    def needed(self, counts: Floats, has_blanks: bool) -> dict[str, float]:
        """Of the `counts` of the kinds, those that must not be 0, each by what to say if it is."""
        return {"is filled in. Check the column": counts[2]} if has_blanks else {}


def usable_rows(view: RawView, coder: LabelKinds | ScoreCoder) -> float:
    """The noisy number of rows that have this column, unless noisy counts show it is misread."""
    kinds, rho = _Kinds(coder, coder.name, coder.kind_count), view.budget.rho
    for share in _BUDGET_SHARES:
        noisy = view.histogram(kinds, share * rho, "check the label and the score")
        counts, sigma = noisy.counts, noisy.sigma
        rarer = min(counts[2], counts[3:].sum() if counts.size > 3 else np.inf)
        harmless = _MAX_UNREADABLE_SHARE * rarer
        if counts[1] > max(_NONZERO_Z_THRESHOLD * sigma, harmless) and share > _BUDGET_SHARES[0]:
            raise InputError(
                f"By a noisy count, about {float(f'{counts[1]:.2g}'):,.0f} cells of {coder.name!r} "
                f"{coder.advice}."
            )
        needed = coder.needed(counts, bool(counts[0] > _NONZERO_Z_THRESHOLD * sigma))
        finest = sigma * math.sqrt(share / _BUDGET_SHARES[-1])
        can_tell = counts.sum() > _MIN_ROWS_PER_SIGMA * finest
        scarce = [
            text
            for text, count in needed.items()
            if count < _NONZERO_Z_THRESHOLD * sigma and can_tell
        ]
        # Where an outcome is lost in the noise, so could be the cells that spell it otherwise.
        is_rough = share == _BUDGET_SHARES[0] and rarer < _NONZERO_Z_THRESHOLD * sigma
        if not scarce and not is_rough and counts[1] <= max(_RECOUNT_Z_THRESHOLD * sigma, harmless):
            break
    if scarce:
        raise InputError(
            f"By a noisy count, almost no {coder.name!r} {scarce[0]}. If that is right, such rows "
            "are too few to show at this --epsilon."
        )
    return float(counts[2:].sum())


@dataclass(frozen=True)
class _Kinds:
    coder: LabelKinds | ScoreCoder
    name: str
    size: int

    def encode(self, texts: pl.Series) -> Ints:
        return self.coder.kinds(texts)


def _parts(value: str) -> list[str]:
    return folded(pl.Series(re.split(r"\s*,\s*", value))).to_list()


def among(texts: pl.Series, values: list[str]) -> Flags:
    """Which texts are one of the `values`. A missing one is not."""
    return texts.is_in(values).fill_null(False).to_numpy()


def folded(texts: pl.Series) -> pl.Series:
    """So that Yes is yes, and 1.0 is 1."""
    return texts.str.to_lowercase().str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
