"""Values that a rule dictates, or that a condition asks for, and that chance would seldom draw."""

from collections.abc import Sequence

import numpy as np

from tabtrust.arrays import Floats
from tabtrust.data.column import Column
from tabtrust.data.formulas import evaluate
from tabtrust.data.rules import Formula, IfThen, Lookup, Rule, amounts_of, in_days

_SECANT_STEPS = 8
"""One solves a sum, a product or a multiple. A square or a logarithm takes a few more."""


def dictating(rules: Sequence[Rule]) -> list[Lookup | IfThen]:
    """Those that give their last column one value. A lookup follows one that gives its key."""
    found = [rule for rule in rules if isinstance(rule, Lookup | IfThen) and rule.dictates]
    keys = {rule.names[-1]: rule.names[0] for rule in found}

    def depth(rule: Lookup | IfThen) -> int:
        seen = [rule.names[0]]
        while seen[-1] in keys and keys[seen[-1]] not in seen:
            seen.append(keys[seen[-1]])
        return len(seen)

    return sorted(found, key=depth)


def solved(
    formula: Formula, columns: Sequence[Column], values: Floats, free: int, wanted: Floats
) -> Floats:
    """The values of input number `free` that give the `wanted` results, or NaN where none do.

    `columns` and `values` are those of the formula's inputs. The results are in days if dates.
    """
    column, amounts = columns[free], amounts_of(columns, values)
    assert column.notation is not None

    def error(guess: Floats) -> Floats:
        return evaluate(formula.expression, amounts | {column.name: guess}) - wanted

    before = in_days(column, values[free])
    guess = before + 0.01 * (abs(before) + 1)
    with np.errstate(all="ignore"):
        for _ in range(_SECANT_STEPS):
            step = error(guess) * (guess - before) / (error(guess) - error(before))
            before, guess = guess, guess - np.where(np.isfinite(step), step, 0)
        grid, guess = column.notation.grid, guess * column.notation.per_day
        guess = grid.point(grid.index(guess)) if grid.step else guess
    guess = np.where(np.isnan(values[free] + wanted), np.nan, guess)
    is_inside = (guess >= column.low[0]) & (guess <= column.high[column.range_of(guess)])
    return np.where(is_inside, guess, np.nan)
