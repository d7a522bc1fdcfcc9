"""Whether a released database loads and joins: orphans, duplicate keys and public tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Flags
from tabtrust.data.coding import Coded
from tabtrust.evaluation.copying import keys_of
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.diagnostics.laws import BROKEN
from tabtrust.evaluation.diagnostics.problems import Problem, ProblemKind
from tabtrust.evaluation.diagnostics.wording import rounded_share
from tabtrust.evaluation.linked.database import DatabaseRows
from tabtrust.evaluation.linked.keys import EMPTY, ORPHAN, followed, repeated
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.report.words import counted, listed

ORPHANS, UNLINKED, DUPLICATES, CROSSED = "orphans", "empty keys", "duplicate keys", "two people"
_FAULTS = {
    ORPHANS: "refers to no row",
    UNLINKED: "is empty",
    DUPLICATES: "is repeated or empty",
    CROSSED: "refers to a row of another person",
}


@dataclass(frozen=True)
class KeyCheck:
    """The share of a table's rows whose key, of these `columns`, has a `fault`. It is rounded."""

    table: str
    columns: tuple[str, ...]
    fault: str
    real: float
    synthetic: float
    misleads: bool


Checked = tuple[KeyCheck, list[Problem]]


def check(databases: Sequence[DatabaseRows], min_cell: int) -> Iterator[Checked]:
    """Each key that the real catalogue declares for a private table."""
    both = databases[: RELEASED + 1]
    for name in databases[REAL].linkage.tables:
        # Rows of nobody are each taken for a person.
        owners = [
            np.where(own < 0, own.max(initial=0) + 1 + np.arange(len(own)), own)
            for own in (each.owners[name] for each in both)
        ]
        real, released = ([*_faults(each, name)] for each in both)
        chance = Chance.of_people(owners, len(real), min_cell)
        for (fault, columns, own), (*_, theirs) in zip(real, released, strict=True):
            yield judged(name, columns, fault, (own, theirs), chance)


def judged(
    table: str, columns: tuple[str, ...], fault: str, broken: Sequence[Flags], chance: Chance
) -> Checked:
    """One broken key stops a database from loading, unless the real one has such keys too."""
    real, synthetic = (float(each.sum() / max(len(each), 1)) for each in broken)
    figures = chance.both_rounded(real, synthetic)
    place = f"{listed(columns)}{f' of {table}' * bool(table)} {_FAULTS[fault]}"
    if synthetic and not real and fault != UNLINKED:
        misleads, is_problem = True, True
        rows = counted(broken[RELEASED].sum(), "synthetic row")
        detail = f"In {rows}, {place}. No real row has that fault."
    else:
        is_problem = synthetic - real >= BROKEN.warning and chance.is_excess(real, synthetic)
        misleads = is_problem and synthetic - real >= BROKEN.misleading
        detail = (
            f"The key {place} in {rounded_share(figures[RELEASED])} of the synthetic rows, and in "
            f"{rounded_share(figures[REAL])} of the real ones."
        )
    kind = ProblemKind.DUPLICATE_KEYS if fault == DUPLICATES else ProblemKind.ORPHANS
    names = tuple(f"{table}.{each}" if table else each for each in columns)
    problem = Problem(kind, names, misleads, *figures, detail)
    return KeyCheck(table, columns, fault, *figures, misleads), [problem] * is_problem


def changed_public_tables(databases: Sequence[DatabaseRows]) -> Iterator[Problem]:
    """A public table is to be copied as it is, though in any order."""
    linkage = databases[REAL].linkage
    for name in linkage.public:
        real, released = tables = [each.rows[name] for each in databases[: RELEASED + 1]]
        is_same = len(real) == len(released)
        if is_same and len(real):
            columns = [Coded.of(each, tables) for each in real.names if each in released.names]
            own, theirs = (np.sort(keys_of(columns, at)) for at in (REAL, RELEASED))
            is_same = np.array_equal(own, theirs)
        if not is_same:
            detail = f"{name} is public, but has other rows in the release."
            yield Problem(ProblemKind.PUBLIC, (), False, detail=detail)


def _faults(database: DatabaseRows, name: str) -> Iterator[tuple[str, tuple[str, ...], Flags]]:
    declared, table = database.linkage.catalogue.tables[name], database.linkage.tables[name]
    rows, owners = database.rows[name], database.owners
    for unique in dict.fromkeys(filter(None, (declared.primary_key, *declared.unique_keys))):
        is_primary = unique == declared.primary_key
        # A release may lack a column, or leave an identifier empty.
        is_held = {*unique} <= {*rows.names}
        broken = repeated(rows, unique, is_primary) if is_held else np.zeros(len(rows), bool)
        yield DUPLICATES, unique, broken
    for key in declared.foreign_keys:
        targets = database.targets[name, key]
        yield ORPHANS, key.columns, targets == ORPHAN
        if key not in table.lookups:
            yield UNLINKED, key.columns, targets == EMPTY
        if key in table.references:
            other = followed(owners[key.table], targets)
            yield CROSSED, key.columns, (other != owners[name]) & (other >= 0) & (owners[name] >= 0)
