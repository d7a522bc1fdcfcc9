"""A scorecard together with the rows that it was fitted on, so that it can forget them."""

import datetime
import hashlib
import json
import threading
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats, Ints
from tabtrust.data.drift import Baseline
from tabtrust.errors import InputError
from tabtrust.files import Confidential, FilePath, Writer, paths_among, write_together
from tabtrust.io.archive import Arrays, read_archive, write_archive
from tabtrust.io.declared_types import is_as_declared
from tabtrust.report.words import counted
from tabtrust.rights.identity import distinct_ids, refuse_unknown
from tabtrust.rights.scorecard.card import ELSE, EXACTLY, FROM, IS, KIND, Card
from tabtrust.rights.scorecard.fitting import Fit
from tabtrust.rights.scorecard.ordinals import FURTHEST, RoundedColumn
from tabtrust.rights.scorecard.reference import Reference

# A person's weight is shared among their rows in such parts, so that sums are exact in any order.
_PARTS = 2.0**20


@dataclass(frozen=True)
class Recipe:
    """The settings of a scorecard, none of which comes from its rows.

    The defaults are the rules of a file that was written before the setting existed.
    """

    outcome: str
    id: str
    consent: str | None
    coarse: bool
    min_share: float = 0.001
    codes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class People:
    """Sorted `ids`, with how many rows each has and the last day of their consent, from 1970.

    The rows of `label` and `columns` are in that order.
    """

    ids: list[str]
    sizes: Ints
    expiry: Ints
    label: Flags
    columns: Mapping[str, RoundedColumn]


class Scorecard:
    """An additive model that can forget people. It is as confidential as its table.

    Attributes:
        card: The weights, which may be deployed.
        columns: All that it reads.
        fingerprint: A SHA-256 of the weights and the counts.
        recipe: The settings that it was trained with.
        lock: Threads take turns by it.
    """

    def __init__(self, recipe: Recipe, people: People):
        self.recipe, self._people, self.lock = recipe, people, threading.RLock()
        self._firsts = np.append(0, people.sizes.cumsum(dtype=np.int64))
        persons = np.arange(len(people.ids)).repeat(people.sizes)
        self._fit = Fit(people.columns, people.label, persons, recipe.coarse, recipe.min_share)
        self._weights: Card | None = None
        self._card: Card | None = None

    def __len__(self) -> int:
        return int(self._fit.newton.sizes[0])

    def __repr__(self) -> str:
        return f"Scorecard of {counted(len(self), 'row')}, fingerprint {self.fingerprint}"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy holds as little of the forgotten as a file does."""
        return Scorecard, (self.recipe, self.people())

    @property
    def columns(self) -> list[str]:
        """All that it reads."""
        return [*self._people.columns]

    @property
    def card(self) -> Card:
        """The weights. They name no value that fewer than 11 people have."""
        with self.lock:
            if self._card is None:
                self._card = _described(self._bare_card(), self.people())
            return self._card

    @property
    def fingerprint(self) -> str:
        """A SHA-256 of the weights and the counts. The same rows give the same, in any order."""
        return self._bare_card().fingerprint

    def predict(self, data: Any, *, allow_drift: bool = False) -> Floats:
        """Each row's probability of the outcome.

        A table that is unlike the training rows is refused, unless `allow_drift`.
        """
        card = self._bare_card() if allow_drift else self.card
        return card.predict(data, allow_drift=allow_drift)

    def forget(self, ids: Any, *, skip_unknown: bool = False) -> int:
        """Remove one person or several, with all their rows, and say how many were removed."""
        with self.lock:
            found = {each: self._rows_of(each) for each in distinct_ids(ids)}
            if not skip_unknown:
                refuse_unknown(
                    [each for each, rows in found.items() if not rows],
                    ", or give --skip-unknown to forget the others",
                )
            if any(found.values()):
                self._fit.remove(np.array([row for rows in found.values() for row in rows]))
                self._card = self._weights = None
        return sum(map(bool, found.values()))

    def expired(self, day: datetime.date) -> list[str]:
        """The people with a row whose consent ended before `day`."""
        if self.recipe.consent is None:
            raise InputError("The model has no dates of consent. Train it with --consent COL.")
        passed = self._people.expiry < (day - datetime.date(1970, 1, 1)).days
        return [*compress(self._people.ids, passed & self._fit.alive[self._firsts[:-1]])]

    def people(self) -> People:
        """Those who remain, without the values that only the forgotten had."""
        with self.lock:
            old, rows = self._people, np.flatnonzero(self._fit.alive)
            here = self._fit.alive[self._firsts[:-1]]
        columns = {name: each.at_rows(rows) for name, each in old.columns.items()}
        ids = [*compress(old.ids, here.tolist())]
        return People(ids, old.sizes[here], old.expiry[here], old.label[rows], columns)

    def save(self, path: FilePath) -> None:
        """Write the model file, which only its owner can read."""
        write_together({Path(path): self.writer()})

    def writer(self) -> Writer:
        """What `save` writes with."""
        with self.lock:
            people, card = self.people(), self.card
        content = {"card": card.to_json(), "recipe": asdict(self.recipe)}
        texts = {"ids": people.ids, "words": [each.words for each in people.columns.values()]}
        arrays: dict[str, Ints] = {
            "texts": np.frombuffer(json.dumps(texts).encode(), dtype=np.uint8),
            "sizes": people.sizes.astype(np.int32),
            "expiry": people.expiry.astype(np.int32),
            "label": people.label.astype(np.uint8),
        }
        for at, each in enumerate(people.columns.values()):
            arrays[f"marks{at}"] = each.ordinals
            arrays[f"cells{at}"] = each.of_row.astype(np.min_scalar_type(len(each)))
        return Confidential(lambda path: write_archive(path, KIND, content, arrays))

    def _rows_of(self, person: str) -> range:
        ids = self._people.ids
        at = bisect_left(ids, person)
        here = ids[at : at + 1] == [person] and self._fit.alive[self._firsts[at]]
        return range(self._firsts[at], self._firsts[at + 1]) if here else range(0)

    def _bare_card(self) -> Card:
        """Without what takes a pass over the rows, so that forgetting stays quick."""
        with self.lock:
            if self._weights is None:
                self._weights = self._drawn_up()
            return self._weights

    def _drawn_up(self) -> Card:
        fit, columns = self._fit, [*self._people.columns.values()]
        bins, index, (values, own) = fit.newton.bins, fit.index, fit.singles()
        ranges, homes = len(bins.ranges), index.column_of[values]
        places = values - index.splits[homes]
        lines = np.zeros((4, ranges + index.width + len(values)), dtype=np.int64)
        lines[0] = np.append(bins.column_of[1 : 1 + ranges + index.width], homes)
        lines[1, :ranges], lines[2, :ranges] = FROM, bins.ranges[:, 1]
        lines[1, ranges:] = np.append([ELSE] * index.width, np.where(places < 0, EXACTLY, IS))
        lines[2, ranges + index.width :] = index.ordinals[values]
        lines[3] = np.append(fit.newton.points[1 : 1 + ranges + index.width], own)
        pairs = zip(homes.tolist(), places.tolist(), strict=True)
        words = [columns[home].words[place] for home, place in pairs if place >= 0]
        counts = hashlib.sha256(fit.newton.counts.astype("<i8").tobytes()).hexdigest()
        base = int(fit.newton.points[0])
        names, codes = self.columns, tuple(self.recipe.codes)
        return Card(self.recipe.outcome, names, base, lines.T, words, counts, codes)


def _described(card: Card, people: People) -> Card:
    """With the baselines and the reference of these people."""
    weights = (_PARTS // people.sizes / _PARTS).repeat(people.sizes)
    pairs = [(name, own, people.columns[name]) for name, own in card.factors.items()]
    return replace(
        card,
        baselines={name: Baseline.of(own.values(column, weights)) for name, own, column in pairs},
        reference=Reference.of(
            card.base, [own.points(column) for _, own, column in pairs], weights
        ),
    )


def card_of(model: Any) -> Any:
    """The card of a file, a scorecard or a training. Any other model stays as it is."""
    if paths_among(model):
        return load_card(model)
    own = getattr(model, "model", model)
    return own.card if isinstance(own, Scorecard) else model


def load_card(path: FilePath) -> Card:
    """The weights of a model file, or of an export."""
    return read_archive(path, KIND, _build_card)


def load_scorecard(path: FilePath) -> Scorecard | Card:
    """A model file with its rows, whose sums are made afresh; or else an export."""
    return read_archive(path, KIND, _build)


def _build_card(content: Mapping[str, Any], arrays: Arrays) -> Card:
    """A model file of the first release has no baselines or reference, but its rows give them."""
    card = Card.from_json(content["card"])
    if card.baselines or "recipe" not in content:
        return card
    return _described(card, _people_in(card, arrays))


def _build(content: Mapping[str, Any], arrays: Arrays) -> Scorecard | Card:
    card = Card.from_json(content["card"])
    if "recipe" not in content:
        return card
    if not is_as_declared(recipe := Recipe(**content["recipe"])):
        raise TypeError("not the settings of a scorecard")
    model = Scorecard(recipe, _people_in(card, arrays))
    if model.fingerprint != card.fingerprint:
        raise ValueError("the rows do not give the weights")
    return model


def _people_in(card: Card, arrays: Arrays) -> People:
    texts, label = json.loads(arrays["texts"].tobytes()), arrays["label"] > 0
    columns = {
        name: RoundedColumn(
            arrays[f"marks{at}"].astype(np.int64), words, arrays[f"cells{at}"].astype(np.uint32)
        )
        for at, (name, words) in enumerate(zip(card.columns, texts["words"], strict=True))
    }
    ids = texts["ids"]
    sizes, expiry = (
        arrays[name].astype(np.int32).reshape(len(ids)) for name in ("sizes", "expiry")
    )
    # Kernels index by these numbers without bounds checks.
    sound = (
        sizes.sum() == len(label)
        and (sizes > 0).all()
        and all(first < second for first, second in pairwise(["", *ids]))
        and all(
            (each.of_row.reshape(len(label)) < len(each)).all()
            and (np.diff([-FURTHEST, *each.ordinals, FURTHEST]) > 0).all()
            for each in columns.values()
        )
    )
    if not sound:
        raise ValueError("not the rows of these people")
    return People(ids, sizes, expiry, label, columns)
