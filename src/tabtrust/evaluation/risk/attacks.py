"""The four attacks. Each is the strongest of its kind on the tuning split.

Singling out, linkability and inference follow Giomi et al. (2023).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.evaluation.risk.neighbours import FULL_CREDIT, NEIGHBOURS, Neighbours
from tabtrust.evaluation.risk.singling_out import EXACT, UNUSED, PredicateSearch
from tabtrust.evaluation.risk.subjects import Subjects, Successes
from tabtrust.report.words import listed

FALSE_POSITIVES = 0.01
"""The share of outsiders whom the membership attack takes for members. Set by hand."""


@dataclass(frozen=True, eq=False)
class Attack:
    """`method` completes "The attacker ...". `columns` are in one set, or two for a link."""

    method: str
    columns: tuple[tuple[str, ...], ...]
    successes: Successes


def singling_out(search: PredicateSearch) -> Attack:
    """Describe a released row so that the description fits one real person."""
    predicate = search.strongest()
    pairs = [(each.name, width) for each, width in zip(search.features, predicate, strict=True)]
    used = tuple(name for name, width in pairs if width != UNUSED)
    ranged = [name for name, width in pairs if width not in (UNUSED, EXACT)]
    method = f"describes a released row by {_some(used, len(pairs))}"
    method += f", with ranges for {listed(ranged)}" if ranged else ""
    return Attack(method, (used,), search.successes(predicate))


def linkability(neighbours: Neighbours, names: Sequence[str], subjects: Subjects) -> Attack:
    """Join two halves of a person's record through the released rows nearest to each.

    All rows that tie for nearest count, or a choice among them would hide the link.
    """

    def attacks() -> Iterator[Attack]:
        for halves, slack in zip(neighbours.halves, neighbours.slack, strict=True):
            first, second = (tuple(names[at] for at in half) for half in halves)
            method = (
                f"joins a record of {listed(first) or 'nothing'} to one of "
                f"{listed(second) or 'nothing'} through a released row that is "
            )
            yield Attack(method + "nearest to both", (first, second), slack == 0)
            yield Attack(method + "near both", (first, second), slack <= neighbours.far // 8)

    return _strongest(attacks(), subjects)


def inferences(neighbours: Neighbours, names: Sequence[str]) -> Iterator[Attack]:
    """Guess each column from the released rows that are nearest on all the others."""
    for name, credit in zip(names, neighbours.credit, strict=True):
        yield Attack(f"guesses {name} from all other columns", ((name,),), credit / FULL_CREDIT)


def inference(neighbours: Neighbours, names: Sequence[str], subjects: Subjects) -> Attack:
    """Guess the column that gives most away."""
    return _strongest(inferences(neighbours, names), subjects)


def membership(neighbours: Neighbours, names: Sequence[str], subjects: Subjects) -> Attack:
    """Call those people members whom some released row resembles unusually well."""
    first, margin = neighbours.distances[0].astype(np.float64), neighbours.far / 8
    statistics = {
        "a released row is unusually close to them": -first,
        "one released row is much closer to them than the next": (
            (neighbours.distances[1] + margin) / (first + margin)
        ),
        f"one released row is much closer to them than the {NEIGHBOURS}th nearest": (
            (neighbours.distances[-1] + margin) / (first + margin)
        ),
    }
    attacks = (
        Attack(f"calls someone a member if {words}", (tuple(names),), _flagged(statistic, subjects))
        for words, statistic in statistics.items()
    )
    return _strongest(attacks, subjects)


def _flagged(statistic: Floats, subjects: Subjects) -> Floats:
    """Above the value that few outsiders in the tuning split pass. Ties share what is left."""
    outsiders = np.sort(statistic[subjects.tuning_split.holdout])[::-1]
    if not outsiders.size:
        return np.zeros(statistic.size)
    allowed = FALSE_POSITIVES * outsiders.size
    threshold = outsiders[int(allowed)]
    share = (allowed - (outsiders > threshold).sum()) / (outsiders == threshold).sum()
    flagged: Floats = np.where(statistic == threshold, share, statistic > threshold)
    return flagged


def _strongest(attacks: Iterable[Attack], subjects: Subjects) -> Attack:
    return max(
        attacks, key=lambda attack: subjects.tuning_split.score(attack.successes).lower_bound()
    )


def _some(used: Sequence[str], total: int) -> str:
    return "all its columns" if len(used) == total > 1 else listed(used) or "nothing"
