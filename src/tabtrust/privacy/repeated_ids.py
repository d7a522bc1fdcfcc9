"""Stopping a run that would take a person's several rows for several people.

The check is noised and charged like any other step, so the stop is covered for each row.
"""

from collections.abc import Sequence
from functools import partial

from tabtrust.data.identifiers import may_be_constant, may_be_flag
from tabtrust.data.schema import HOW_TO_KEEP, Schema
from tabtrust.errors import InputError
from tabtrust.parsing.forms import GAPS
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.count_estimate import CountEstimate
from tabtrust.privacy.views import RawView
from tabtrust.report.words import listed

# Shares of the budget. Together they stay within the tenth that discovery leaves even when every
# column needs every step.
_FIRST_COUNT_SHARE, _ALL_FIRST_COUNTS_SHARE, _ALL_RECOUNTS_SHARE = 0.005, 0.02, 0.06
_STOP_Z_THRESHOLD = 4.5
"""Sigmas of repeats that stop a run. Over two counts, unique ids pass that once in 75,000 runs."""
_RECOUNT_Z_THRESHOLD = 1.5
"""Sigmas of repeats that earn a second count. Unique ids pay for one in 7% to 13% of runs."""
_MIN_ROWS_PER_SIGMA = 20
"""With this little noise, two rows a person stand ten sigmas clear of none."""
_NO_ID = ("unknown", "Unknown", "UNKNOWN", "none", "NONE", "missing", "Missing", *GAPS)


def repeated_ids(view: RawView, schema: Schema, keys: Sequence[str]) -> list[str]:
    """The `keys` in which noisy counts show values to repeat."""
    return [name for name in keys if _repeats(view, schema, name)]


def repeated_ids_error(
    names: Sequence[str], schema: Schema, budget: Budget, has_ledger: bool
) -> InputError:
    """Why the run stopped, what to give next time, and what it cost."""
    unsure = any(name in schema.identifiers for name in names)
    return InputError(
        f"A noisy count shows that values repeat in {listed([*map(repr, names)])}, so a "
        "person may have several rows, which the guarantee would not protect together. Give "
        "--person with the column that names people, and --rows-per-person; or "
        "--row-is-person if each row is another person."
        + f" If a column is no identifier, {HOW_TO_KEEP}." * unsure
        + f" The count spent {budget.share_spent:.1%} of the budget"
        + (", and the ledger was charged only that." if has_ledger else ".")
    )


def _repeats(view: RawView, schema: Schema, name: str) -> bool:
    """Count once, and again with less noise if the answer is in doubt or the table is short."""
    blanks = (*_NO_ID, *schema.field_of(name).column.missing_words)
    # The owner's word that a column is an identifier rules a flag out.
    apart = name in schema.possible_flags if may_be_flag(name) else may_be_constant(name)
    count = partial(view.recurrence, name, blanks, apart)
    each = view.budget.rho / len(schema.keys)
    seen = CountEstimate.of(
        count(min(_FIRST_COUNT_SHARE * view.budget.rho, _ALL_FIRST_COUNTS_SHARE * each))
    )
    sigma, wanted = seen.sigmas[0], max(seen.counts.sum(), 1) / _MIN_ROWS_PER_SIGMA
    if _z_score(seen) <= _STOP_Z_THRESHOLD and (
        _z_score(seen) > _RECOUNT_Z_THRESHOLD or sigma > wanted
    ):
        rho = min(view.budget.rho_for(float(min(wanted, sigma / 2))), _ALL_RECOUNTS_SHARE * each)
        seen = CountEstimate.of(count(rho)).given(seen)
    return _z_score(seen) > _STOP_Z_THRESHOLD


def _z_score(seen: CountEstimate) -> float:
    """The repeats, in sigmas. Where two values seem to fill a column, theirs do not count."""
    is_flag = max(seen.counts[0] - 2, seen.counts[-1]) < _STOP_Z_THRESHOLD * seen.sigmas[0]
    # Repeats are mostly one person's or spread over many, so adding the two would only add noise.
    repeats = seen[-1:] if is_flag else seen[1:]
    # Slight noise comes in whole steps, and one step must not pass for many sigmas.
    return float(((repeats.counts - 0.5) / repeats.sigmas).max())
