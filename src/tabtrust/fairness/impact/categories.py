"""Each applicant's EEO-1 sex and race, from one, two or three columns in any order."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.data.coding import Coded
from tabtrust.data.groups import people_with
from tabtrust.errors import InputError
from tabtrust.fairness.impact import spellings
from tabtrust.fairness.impact.spellings import HISPANIC, NOT_HISPANIC, RACES, SEXES, UNKNOWN
from tabtrust.parsing.rows import spell
from tabtrust.report.words import listed

_READERS: dict[str, tuple[Callable[[str], str | None], tuple[str, ...]]] = {
    "sex": (spellings.sex, SEXES),
    "ethnicity": (spellings.ethnicity, (HISPANIC, NOT_HISPANIC)),
    "race": (spellings.race, RACES),
}
_NAMED = {
    "sex": "sex|gender",
    "ethnicity": r"^(?!.*(?:non|not)[\W_]*(?:hisp|latin)).*(?:hisp|latin)",
    "race": "race|ethnic",
}
_MOST_SPELLINGS = 500
"""A column of more values is not one of sex or race."""


@dataclass(frozen=True)
class SpellingMapping:
    """How one spelling in one column was read."""

    column: str
    spelling: str
    category: str
    count: int
    mapped: bool


@dataclass(frozen=True, eq=False)
class Categories:
    """`sex` and `race` index `SEXES` and `RACES`, and run one past them for unknown.

    `columns` names the input for each role. `conflicts` counts people whose race is given as
    Hispanic although the Hispanic column says no.
    """

    sex: Ints
    race: Ints
    columns: Mapping[str, str]
    readings: tuple[SpellingMapping, ...]
    conflicts: int

    @classmethod
    def of(
        cls, columns: Sequence[Coded], people: Floats, mapping: Mapping[str, str]
    ) -> "Categories":
        """A key of `mapping` is a spelling, or COLUMN:SPELLING."""
        found: dict[str, Ints] = {}
        names: dict[str, str] = {}
        readings: list[SpellingMapping] = []
        for column in columns:
            role, read = _read(column, people_with(column, people), mapping)
            if role in found:
                raise InputError(
                    f"{names[role]!r} and {column.name!r} both hold {role}. --nyc takes one column "
                    "of sex, one of race and, if there is one, a Hispanic column."
                )
            order = (*_READERS[role][1], UNKNOWN)
            found[role] = np.array([order.index(each.category) for each in read])[column.ids[0]]
            names[role] = column.name
            readings += sorted((each for each in read if each.count), key=lambda each: -each.count)
        if "ethnicity" in found and "race" not in found:
            raise InputError(
                f"{names['ethnicity']!r} only says who is Hispanic. Add the race column to "
                "--groups."
            )
        sex = found.get("sex", np.full(len(people), len(SEXES)))
        race = found.get("race", np.full(len(people), len(RACES)))
        says = found.get("ethnicity", np.full(len(people), 2))
        denied = (says == 1) & (race == RACES.index(HISPANIC))
        race = np.select([says == 0, denied], [RACES.index(HISPANIC), len(RACES)], race)
        return cls(sex, race, names, tuple(readings), round(people[denied].sum()))


def _read(
    column: Coded, people: Floats, mapping: Mapping[str, str]
) -> tuple[str, list[SpellingMapping]]:
    """The column's role is the one under which most of its spellings have a category."""
    if column.missing > _MOST_SPELLINGS:
        raise InputError(
            f"{column.name!r} has {column.missing:,} values, so it is not sex or race. With --nyc, "
            "--groups names those columns."
        )
    texts = [*map(spell, column.numbers), *column.labels, ""]
    given = {key.strip().casefold(): value for key, value in mapping.items()}
    targets = [
        given.get(f"{column.name}:{text}".casefold(), given.get(text.casefold())) for text in texts
    ]
    named = {role: bool(re.search(words, column.name.lower())) for role, words in _NAMED.items()}
    options = {
        role: [
            reader(text if target is None else target)
            for text, target in zip(texts, targets, strict=True)
        ]
        for role, (reader, _) in _READERS.items()
        # Yes and no could answer any question.
        if role != "ethnicity"
        or named[role]
        or any(targets)
        or "hispanic" in " ".join(texts).lower()
    }

    def fit(role: str) -> tuple[int, bool]:
        return sum(each not in (None, UNKNOWN) for each in options[role]), named[role]

    role = max(options, key=fit)
    categories = options[role]
    if unread := [at for at, each in enumerate(categories) if each is None]:
        choices = f"A category is {listed([*_READERS[role][1], UNKNOWN], 9, 'or')}."
        if wrong := [targets[at] for at in unread if targets[at] is not None]:
            raise InputError(f"--map gives {wrong[0]!r} for {column.name!r}. {choices}")
        raise InputError(
            f"{column.name!r} holds {listed([repr(texts[at]) for at in unread], 8)}, which "
            "cannot be placed in an EEO-1 category. Map each, as in --map "
            f"'{texts[unread[0]]}=Unknown'. "
            + (
                choices
                if any(fit(role))
                else "With --nyc, --groups names the columns of sex and race."
            )
        )
    rows = zip(texts, categories, map(round, people), targets, strict=True)
    return role, [
        SpellingMapping(column.name, text, str(category), count, target is not None)
        for text, category, count, target in rows
    ]
