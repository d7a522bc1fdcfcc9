"""A scorecard together with the binned rows that it was fitted on, so that it can forget them."""

import datetime
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabtrust.archive import Arrays, read_archive, write_archive
from tabtrust.arrays import Codes, Flags, Floats, Ints, sums_by
from tabtrust.errors import InputError
from tabtrust.files import Confidential, FilePath, Writer, write_together
from tabtrust.report.content import SMALLEST_CELL
from tabtrust.report.words import counted, listed
from tabtrust.rights.scorecard.card import KIND, Card
from tabtrust.rights.scorecard.cells import terms_of
from tabtrust.rights.scorecard.newton import Newton
from tabtrust.table.rows import spell

MOST_CELLS = 4_000
NEVER = np.iinfo(np.int32).max
_BASE = "", "base"


@dataclass(frozen=True)
class Recipe:
    """The settings of a scorecard, none of which comes from its rows."""

    outcome: str
    id: str
    consent: str | None
    columns: tuple[str, ...]
    digits: tuple[int, ...]


class Scorecard:
    """It is as confidential as its table. `card` is the part that may be deployed.

    Rows are sorted by id. `codes[column]` index `cells[column]`, and `expiry` is in days.
    """

    def __init__(
        self,
        recipe: Recipe,
        ids: pl.Series,
        label: Flags,
        expiry: Ints,
        cells: Sequence[Sequence[str]],
        codes: Ints,
    ):
        self.recipe, self._ids, self._expiry = recipe, ids, expiry
        self._names = [
            _BASE,
            *(
                (name, cell)
                for name, own in zip(recipe.columns, cells, strict=True)
                for cell in own
            ),
        ]
        if len(self._names) > MOST_CELLS:
            size, widest = max(zip(map(len, cells), recipe.columns, strict=True))
            raise InputError(
                f"The columns have {len(self._names):,} cells, of which {widest!r} has {size:,}, "
                f"and the limit is {MOST_CELLS:,}. Leave out identifiers and free text with "
                "--ignore, or give --coarse."
            )
        self._starts = np.cumsum([1, *map(len, cells)])[:-1]
        numbered: Codes = np.zeros((len(label), len(cells) + 1), dtype=np.uint16)
        numbered[:, 1:] = codes.T + self._starts.astype(np.uint16)
        terms = [terms_of(cell, recipe.digits) for _, cell in self._names]
        self._fit = Newton(numbered, label.copy(), self._names, terms)
        self._card: Card | None = None

    def __len__(self) -> int:
        return int(self._fit.tallies[0][0])

    def __repr__(self) -> str:
        return f"Scorecard of {counted(len(self), 'row')}, fingerprint {self.fingerprint}"

    @property
    def card(self) -> Card:
        """The weights. A term that few rows have gets none, so that no rare value is in them."""
        if self._card is None:
            fit, (counts, outcomes) = self._fit, self._fit.tallies
            sizes = sums_by(fit.terms.ravel(), counts.repeat(fit.terms.shape[1]).astype(np.float64))
            weights: dict[str, dict[str, int]] = {name: {} for name in self.recipe.columns}
            for (column, term), weight, size in zip(
                fit.term_names[1:], fit.weights[1:].tolist(), sizes[1:], strict=False
            ):
                if size >= SMALLEST_CELL:
                    weights[column][term] = weight
            tallies = [
                each
                for each in zip(self._names, counts.tolist(), outcomes.tolist(), strict=True)
                if each[1]
            ]
            facts = [
                self.recipe.outcome,
                self.recipe.digits,
                base := int(fit.weights[0]),
                weights,
                tallies,
            ]
            digest = hashlib.sha256(json.dumps(facts).encode()).hexdigest()
            self._card = Card(self.recipe.outcome, self.recipe.digits, base, weights, digest)
        return self._card

    @property
    def fingerprint(self) -> str:
        """A hash of the weights and of each cell's counts. The same rows give the same."""
        return self.card.fingerprint

    def predict(self, data: Any) -> Floats:
        """Each row's probability of the outcome."""
        return self.card.predict(data)

    def forget(self, ids: Any, *, skip_unknown: bool = False) -> int:
        """Remove one person or several, with all their rows, and say how many were removed."""
        wanted = distinct_ids(ids)
        keys = pl.Series(wanted, dtype=pl.String)
        starts = self._ids.search_sorted(keys, side="left").to_list()
        stops = self._ids.search_sorted(keys, side="right").to_list()
        spans = [
            range(start, stop) if start < stop and self._fit.alive[start] else None
            for start, stop in zip(starts, stops, strict=True)
        ]
        if not skip_unknown and (
            unknown := [
                repr(each) for each, span in zip(wanted, spans, strict=True) if span is None
            ]
        ):
            raise InputError(
                f"The model has nobody with the id {listed(unknown, joint='or')}, so nobody was "
                "forgotten. Check the spelling, or give --skip-unknown to forget the others."
            )
        if known := [span for span in spans if span is not None]:
            self._fit.remove(np.array([row for span in known for row in span]))
            self._card = None
        return len(known)

    def expired(self, day: datetime.date) -> list[str]:
        """The people with a row whose consent ended before `day`."""
        if self.recipe.consent is None:
            raise InputError("The model has no dates of consent. Train it with --consent COL.")
        passed = self._fit.alive & (self._expiry < (day - datetime.date(1970, 1, 1)).days)
        return self._ids.filter(passed).unique().to_list()

    def save(self, path: FilePath) -> None:
        """Write the model file, which only its owner can read."""
        write_together({Path(path): self.writer()})

    def writer(self) -> Writer:
        """Forgotten rows, and cells that only they had, are not written."""
        fit, alive, filled = self._fit, self._fit.alive, self._fit.tallies[0] > 0
        cells = [
            [
                cell
                for (column, cell), kept in zip(self._names, filled, strict=True)
                if kept and column == name and cell != _BASE[1]
            ]
            for name in self.recipe.columns
        ]
        before = np.append(0, filled.cumsum())
        codes = (before[fit.cells[alive, 1:]] - before[self._starts]).astype(np.uint16)
        content = {
            "card": asdict(self.card),
            "recipe": asdict(self.recipe),
            "cells": cells,
            "ids": self._ids.filter(alive).to_list(),
        }
        arrays = {
            "label": fit.label[alive].astype(np.uint8),
            "expiry": self._expiry[alive],
            "codes": codes.T,
        }
        return Confidential(lambda path: write_archive(path, KIND, content, arrays))


def canonical_id(value: object) -> str:
    """So that 7, 7.0 and "7.0" are one person."""
    whole, point, fraction = (text := spell(value)).partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not fraction.strip("0") else text


def distinct_ids(ids: Any) -> list[str]:
    """One id or several, each once."""
    several = hasattr(ids, "__iter__") and not isinstance(ids, str)
    return sorted({canonical_id(each) for each in (ids if several else [ids])})


def load_card(path: FilePath) -> Card:
    """The weights of a model file, or of an export."""
    return read_archive(path, KIND, lambda content, _: Card.from_json(content["card"]))


def load_scorecard(path: FilePath) -> Scorecard | Card:
    """A model file with its rows, whose sums are made afresh; or else an export."""
    return read_archive(path, KIND, _build)


def _build(content: Mapping[str, Any], arrays: Arrays) -> Scorecard | Card:
    card = Card.from_json(content["card"])
    if "recipe" not in content:
        return card
    fields, ids = content["recipe"], pl.Series(content["ids"], dtype=pl.String)
    recipe = Recipe(card.outcome, fields["id"], fields["consent"], tuple(card.columns), card.digits)
    codes = arrays["codes"].astype(np.uint16).reshape(len(recipe.columns), len(ids))
    sizes = np.array([len(each) for each in content["cells"]])
    # Kernels index by these numbers without bounds checks.
    if (codes >= sizes[:, None]).any() or not ids.is_sorted():
        raise ValueError("not the rows of these cells")
    label, expiry = (arrays[name].reshape(len(ids)) for name in ("label", "expiry"))
    model = Scorecard(recipe, ids, label > 0, expiry, content["cells"], codes)
    if model.fingerprint != card.fingerprint:
        raise ValueError("the rows do not give the weights")
    return model
