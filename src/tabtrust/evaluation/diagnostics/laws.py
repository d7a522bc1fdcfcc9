"""How many synthetic rows break each law of the real table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.data.coding import Coded
from tabtrust.data.exact_laws.law import Law, Population
from tabtrust.data.exact_laws.search import find_laws
from tabtrust.data.rules import Forbid
from tabtrust.evaluation.diagnostics.chance import Chance
from tabtrust.evaluation.diagnostics.problems import Limits, Problem, ProblemKind
from tabtrust.evaluation.scope import REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.report.content import SMALLEST_CELL

# All limits are shares of the synthetic rows, and are set by hand.
BROKEN = Limits(0.002, 0.02)
_FORBIDDEN = Limits(0.01, 0.05)
"""For empty cells that are no skip logic, which are more often unusual than impossible."""
_IGNORED, _IGNORED_OF_CHANCE = 0.01, 0.2
"""A law on few rows misleads from this share, if that is a fifth of what shuffling would break."""


@dataclass(frozen=True)
class LawCheck:
    """The share of rows that break a `law`, which reads these `columns`. The shares are rounded."""

    law: str
    columns: tuple[str, ...]
    real: float
    synthetic: float
    shuffled: float


@dataclass(frozen=True)
class Laws:
    """Each law, the most broken first, and the share of synthetic rows that break any."""

    checks: tuple[LawCheck, ...]
    broken: float


def check(
    tables: Tables, columns: Sequence[Coded], side: Collection[str] = ()
) -> tuple[Laws, list[Problem]]:
    """Rows count alike here, whatever their weights.

    If the columns of one `side` of a join are named, only laws across the join are checked.
    """
    chance, persons = Chance.of(tables), tables.persons(REAL)
    # A few people with one value agree by chance, however small the cells that may be shown.
    smallest = max(chance.min_cell, SMALLEST_CELL)
    population = Population(tables.rows(REAL), [] if persons is None else [persons], smallest)
    breaks_any, found = np.zeros(tables.rows(RELEASED), dtype=bool), []
    for law in find_laws(columns, population):
        if side and len({name in side for name in law.rule.names}) < 2:
            continue
        broken = law.broken(RELEASED)
        breaks_any |= broken
        found.append((float(law.broken(REAL).mean()), float(broken.mean()), law))
    found.sort(key=lambda each: -each[1])
    checks, problems = [], []
    for real, synthetic, law in found:
        figures = chance.both_rounded(real, synthetic)
        checks.append(
            LawCheck(law.rule.sentence(), law.rule.names, *figures, chance.rounded(law.chance))
        )
        # The laws were chosen for being kept in these very real rows.
        is_beyond_chance = chance.is_excess(real, synthetic, len(columns))
        if is_beyond_chance and (misleads := _misleads(law, synthetic - real)) is not None:
            sentence = law.rule.sentence()
            problems.append(Problem(ProblemKind.LAW, law.rule.names, misleads, *figures, sentence))
    return Laws(tuple(checks), chance.rounded(float(breaks_any.mean()))), problems


def _misleads(law: Law, excess: float) -> bool | None:
    """None if it is too little for a warning."""
    is_soft = type(law.rule) is Forbid
    limits = _FORBIDDEN if is_soft else BROKEN
    is_ignored = not is_soft and excess >= max(_IGNORED, _IGNORED_OF_CHANCE * law.chance)
    return None if excess < limits.warning else excess >= limits.misleading or is_ignored
