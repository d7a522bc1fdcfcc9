"""Whether released people, with all their rows, are those of the model that has the receipt.

The tests for one table take rows for independent, so people count only if they are drawn again.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from tabtrust.data.coding import Coded
from tabtrust.dossiers.release_origin import ReleaseOrigin
from tabtrust.evaluation.copying import keys_of
from tabtrust.io.linked import OpenDatabase
from tabtrust.io.source import Source
from tabtrust.parsing.rows import Rows
from tabtrust.report.words import listed
from tabtrust.synthesis.linked.model import LinkedModel
from tabtrust.synthesis.linked.release import LinkedRelease
from tabtrust.synthesis.model import SyntheticModel
from tabtrust.synthesis.release import FIRST_SAMPLE_SEED

_STORED_AS = {"": None, "true": "1", "false": "0"}


def origin_of_histories(model: LinkedModel, released: Source) -> ReleaseOrigin:
    """For one table. Leaving out columns keeps the guarantee."""
    if not model.is_one_table:
        return ReleaseOrigin("The model is of a whole database, and the release is one table.")
    names, person = released.names, str(model.receipt.person)
    if {*names} <= {*model.linkage.catalogue.tables[model.written[0]].names}:
        rows = Rows.joined(released.batches())
        people = [rows.texts(person).n_unique()] if person in names else []
        for each in dict.fromkeys([model.people, *people]):
            batches = LinkedRelease(model, each, FIRST_SAMPLE_SEED).batches(released.is_text)
            drawn = replace(rows, frame=pl.concat(batches))
            if np.array_equal(drawn.digest(names), rows.digest(names)):
                return ReleaseOrigin(exact=True)
    return ReleaseOrigin("They are not the histories that `synth` wrote with this model.")


def origin_of_database(
    model: SyntheticModel | LinkedModel, released: OpenDatabase, public: Collection[str]
) -> ReleaseOrigin:
    """The guarantee is claimed for all but the `public` tables. Any may be left out."""
    if not isinstance(model, LinkedModel) or model.is_one_table:
        return ReleaseOrigin("The model is of one table, and the release is a whole database.")
    tables = released.catalogue.tables.items()
    claimed = {name: each for name, each in tables if not each.is_view and name not in public}
    for name, table in claimed.items():
        if name in model.public:
            return ReleaseOrigin(f"The model copied {name!r}, which [evaluate] takes for private.")
        if name not in model.tables:
            return ReleaseOrigin(f"The model has no table {name!r}.")
        known = model.linkage.catalogue.tables[name].names
        if foreign := [repr(each) for each in table.names if each not in known]:
            return ReleaseOrigin(f"The model has no {listed(foreign, 4, joint='or')} in {name!r}.")
    rows = {name: released.source(name).read() for name in claimed}
    person = model.linkage.person
    people = len(rows[person]) if person in rows else model.people
    again = LinkedRelease(model, people, FIRST_SAMPLE_SEED)
    for name, own in rows.items():
        as_text = released.source(name).is_text
        drawn = (Rows(pl.concat(again.batches(each, name))) for each in (as_text, not as_text))
        if not any(_are_same(each, own) for each in drawn):
            return ReleaseOrigin(f"The rows of {name!r} are not those that `synth` wrote.")
    return ReleaseOrigin(exact=True)


def _are_same(drawn: Rows, released: Rows) -> bool:
    """In any order, since a database keeps none, and however it spells a number or a date."""
    if len(drawn) != len(released) or not len(drawn):
        return len(drawn) == len(released)
    columns = [_coded(name, drawn, released) for name in released.names]
    first, second = (np.sort(keys_of(columns, at)) for at in (0, 1))
    return np.array_equal(first, second)


def _coded(name: str, *tables: Rows) -> Coded:
    """A NOT NULL has empty text for what is missing, and SQLite has 1 and 0 for true and false."""
    texts = (each.texts(name).replace(_STORED_AS).to_frame(name) for each in tables)
    return Coded.of(name, [*map(Rows, texts)])
