"""Which end of a score, a decision and a label is good for the person.

The table shows whether two of them rise together, so one known direction gives the others. That
one comes from `favourable`, else from a name such as `approved` or `default`, else it is high.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from tabtrust.arrays import Flags, Floats
from tabtrust.data.labels import Weights, YesNo
from tabtrust.data.values import NO, YES
from tabtrust.errors import InputError
from tabtrust.report.words import listed

Favourable = str | Mapping[str, str] | None
"""One end for the score and the decision, or an end for each role that a mapping names."""

ROLES = "decision", "score", "label"
_ENDS = {"high": 1, "yes": 1, "low": -1, "no": -1}
_CORRELATION_Z_THRESHOLD = 3.0
"""Unrelated columns pass it about 3 times in 1,000."""
_QUANTILE_SAMPLE = 10_000
"""The values from which a column's 2% and 98% points are taken, to spare a sort."""

# Only words whose meaning for the person is the same in every trade.
_GOOD = (
    r"approv(?:e|ed|al)|accept(?:ed)?|hired?|granted|originated|funded|promoted|shortlisted|selected"
    r"|pass(?:ed)?|qualified|eligible|offer(?:ed)?|interviewed|callback|good(?: risk)?|repaid|repay"
    r"|creditworth(?:y|iness)|fico|survived"
)
_BAD = (
    r"den(?:y|ied|ial)|reject(?:ed|ion)?|declined?|refus(?:e|ed|al)|turned ?down|fail(?:ed|ure)?"
    r"|adverse|bad|default(?:ed|er|s)?|delinquen(?:t|cy)|charged ?off|high(?:er)? priced|risk|pd"
    r"|fraud|flagged|recid(?:ivism)?|rearrest(?:ed)?|terminated|fired|dismissed|death|died"
)
# A negation counts only next to the word: "not approved", but not "approved (yes/no)".
_SENSE = re.compile(
    r"(?P<legend>\b(?:yes|y) (?:or )?(?:no|n)\b)"
    r"|\b(?P<before>(?:not|no|non|never|low) ?|un|dis|in)?"
    rf"(?:(?P<good>{_GOOD})|{_BAD})(?P<after> free)?\b"
)
_AFFIRMATIVE = YES | {"x", "high", "ja", "oui", "si", "sí"}
_NEGATIVE = NO | {"low", "nein", "non"}


@dataclass(frozen=True, eq=False)
class Variable:
    """A role's column. `values` rise towards its high end, or yes, and are NaN where missing.

    `suggested` is 1 if its words say that this end is good, -1 if bad, and 0 if they do not say.
    """

    name: str
    values: Floats
    suggested: int

    @classmethod
    def of_score(cls, name: str, scores: Floats) -> "Variable":
        """Judged by its name."""
        return cls(name, scores, suggested_by(name))

    @classmethod
    def of_answers(cls, name: str, answers: YesNo) -> "Variable":
        """Judged by the values that mean yes, or else by its name."""
        values = np.where(answers.known, answers.yes, np.nan)
        return cls(name, values, suggested_by(name, answers.positive))


@dataclass(frozen=True)
class Directions:
    """For each role, 1 if its high end, or yes, is good for the person, and else -1.

    It is `assumed` if nothing spoke for either end. `doubts` tell of ends that were given
    against a column's name.
    """

    signs: Mapping[str, int]
    assumed: bool
    doubts: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, variables: Mapping[str, Variable], weights: Weights, favourable: Favourable
    ) -> "Directions":
        """Refuse where the table, the names and `favourable` cannot all be right."""
        declared = declared_signs(favourable)
        if unused := declared.keys() - {*variables, ""}:
            raise InputError(f"--favourable names the {min(unused)}, and none is given.")
        roles = [role for role in ROLES if role in variables]
        links = {
            (one, other): _correlation_sign(variables[one].values, variables[other].values, weights)
            for one, other in combinations(roles, 2)
        }
        bare = declared.get("")
        if "" in declared and roles:
            declared = _placed(declared.pop(""), variables, links) | declared
        signs = _spread(declared, links)
        for role in roles:
            suggested = variables[role].suggested
            if role not in signs and suggested:
                signs = _spread({**signs, role: suggested}, links)
            elif role not in declared and suggested == -signs.get(role, 0) != 0:
                cause = f"The table contradicts the words of {variables[role].name!r}"
                raise unclear({role: variables[role]}, cause, beside=declared)
        assumed = not signs
        if assumed and links.get(("decision", "score"), 0) < 0:
            raise unclear(variables, _opposed(variables))
        for role in roles:
            # A column that is related to no other is taken to run as they do.
            signs = _spread({role: next(iter(signs.values()), 1), **signs}, links)
        doubts = tuple(
            f"--favourable {'high' if bare > 0 else 'low'} goes against the words of {each.name!r}"
            for role, each in variables.items()
            if bare and role != "label" and each.suggested == -bare
        )
        return cls({role: signs[role] for role in roles}, assumed, doubts)

    @classmethod
    def of_one(
        cls, role: str, name: str, favourable: Favourable, positive: Sequence[str] = ()
    ) -> "Directions":
        """For a lone column, from the settings alone, as a private job needs."""
        variable = Variable(name, np.zeros(0), suggested_by(name, positive))
        return cls.of({role: variable}, Weights.of(np.zeros(0), None), favourable)

    def end(self, role: str) -> str:
        """The good one: "high" or "low"."""
        return "high" if self.signs[role] > 0 else "low"

    def agree(self, first: str, second: str) -> bool:
        """Whether two roles rise together."""
        return self.signs[first] == self.signs[second]


def declared_signs(favourable: Any) -> dict[str, int]:
    """By role. An end that names no role has the key "". Text may read "score=low,label=no"."""
    if favourable is None:
        return {}
    pairs: Any = [("", None)]
    if isinstance(favourable, Mapping):
        pairs = favourable.items()
    elif isinstance(favourable, str):
        pairs = [part.replace(" ", "").rpartition("=")[::2] for part in favourable.split(",")]
    signs = {role: _ENDS.get(str(end), 0) for role, end in pairs}
    if not all(signs.values()) or signs.keys() - {*ROLES, ""} or len(signs) < len(pairs):
        raise InputError(
            f"--favourable must be high or low, not {favourable!r}. It may say of which column, as "
            "in score=low, decision=yes or label=no."
        )
    return signs


def suggested_by(name: str, positive: Sequence[str] = ()) -> int:
    """1 if these values of a column, or its high end, sound good; -1 if bad; and else 0."""
    if not positive or {each.casefold() for each in positive} <= _AFFIRMATIVE:
        return _sense(name)
    if {each.casefold() for each in positive} <= _NEGATIVE:
        return -_sense(name)
    senses = {*map(_sense, positive)} - {0}
    return senses.pop() if len(senses) == 1 else 0


def _sense(text: str) -> int:
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)).lower()
    senses = {
        (1 if found["good"] else -1) * (-1 if found["before"] or found["after"] else 1)
        for found in _SENSE.finditer(words)
        if not found["legend"]
    }
    return senses.pop() if len(senses) == 1 else 0


def _placed(
    sign: int, variables: Mapping[str, Variable], links: Mapping[tuple[str, str], int]
) -> dict[str, int]:
    """A bare end is that of both the decision and the score, so they must not contradict it."""
    roles = [role for role in ("decision", "score") if role in variables] or ["label"]
    if links.get(("decision", "score"), 0) < 0:
        raise unclear(variables, f"{_opposed(variables)}, so one end cannot be good for both")
    for role in roles:
        # The end may have been meant for the label.
        if variables[role].suggested == -sign and links.get((role, "label"), 0) < 0:
            end = "high" if sign > 0 else "low"
            cause = f"--favourable {end} goes against the words of {variables[role].name!r}"
            raise unclear(variables, cause)
    return dict.fromkeys(roles, sign)


def _opposed(variables: Mapping[str, Variable]) -> str:
    decision, score = (variables[role].name for role in ("decision", "score"))
    return f"Yes in {decision!r} goes with a low {score!r}"


def unclear(
    variables: Mapping[str, Variable], cause: str, beside: Mapping[str, int] | None = None
) -> InputError:
    """The refusal, with the settings that would settle it."""
    role = next(role for role in ROLES if role in variables)
    ends = ("high", "low") if role == "score" else ("yes", "no")
    kept = "".join(
        f",{name}={'high' if sign > 0 else 'low'}" for name, sign in (beside or {}).items()
    )
    choices = listed([f"--favourable {role}={end}{kept}" for end in ends], joint="or")
    return InputError(
        f"{cause}. Say which end of {variables[role].name!r} is good for the person: {choices}."
    )


def _spread(signs: Mapping[str, int], links: Mapping[tuple[str, str], int]) -> dict[str, int]:
    found = dict(signs)
    for (first, second), link in [*links.items()] * 2:
        for known, other in ((first, second), (second, first)):
            if link and known in found:
                found.setdefault(other, found[known] * link)
    return found


def _correlation_sign(first: Floats, second: Floats, weights: Weights) -> int:
    """Zero unless the correlation is beyond chance."""
    both: Flags = ~(np.isnan(first) | np.isnan(second)) & (weights.total > 0)
    kept = slice(None) if both.all() else both
    total, squares = weights.total[kept], weights.squares[kept]
    if not total.size:
        return 0
    x, y = (_centred(each[kept], total) for each in (first, second))
    if not (spread := float((total * x) @ x) * float((total * y) @ y)):
        return 0
    z = float((total * x) @ y) / math.sqrt(spread) * total.sum() / math.sqrt(squares.sum())
    return 0 if abs(z) < _CORRELATION_Z_THRESHOLD else 1 if z > 0 else -1


def _centred(values: Floats, weights: Floats) -> Floats:
    """Winsorised, so that a code such as 9999 among the scores cannot turn the sign."""
    low, high = np.quantile(values[:: len(values) // _QUANTILE_SAMPLE + 1], [0.02, 0.98])
    values = values.clip(low, high) if low < high else values
    centred: Floats = values - values @ weights / weights.sum()
    return centred / (abs(centred).max() or 1)
