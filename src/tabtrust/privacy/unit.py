"""The unit of privacy: stopping a run that would take a person's several rows for several people.

The check is noised and charged like any other step, so the stop is covered for each row.
"""

import numpy as np

from tabtrust.errors import InputError
from tabtrust.privacy.curator import Curator
from tabtrust.privacy.evidence import Evidence
from tabtrust.privacy.ledger import Account, Ledger
from tabtrust.report.words import listed
from tabtrust.table.forms import GAPS
from tabtrust.table.schema import HOW_TO_KEEP, Schema

_FIRST_LOOK, _FIRST_LOOKS, _SECOND_LOOKS = 0.005, 0.02, 0.06
"""Shares of the budget: one column's first count, all first counts, and all second counts.

Together they stay within the tenth that discovery leaves even when every column needs every step.
"""
_PROOF = 4.5
"""Sigmas of repeats that stop a run. Over two counts, unique ids pass that once in 150,000 runs."""
_DOUBT = 2.0
"""Sigmas of repeats that earn a second count. Unique ids pay for one in about 2% of runs."""
_ROWS_A_SIGMA = 20
"""With this little noise, two rows a person stand ten sigmas clear of none."""
_NO_ID = ("unknown", "Unknown", "UNKNOWN", "none", "NONE", "missing", "Missing", *GAPS)


def check_and_charge(
    curator: Curator, schema: Schema, person: str | None, row_is_person: bool, ledger: Ledger | None
) -> Account | None:
    """Charge the ledger for a release, or stop it if an identifier repeats and no unit is given.

    Call this before any other question. A stopped run is charged only for the check.
    """
    budget, keys = curator.budget, schema.keys if person is None and not row_is_person else ()
    if ledger and keys:
        ledger.preview(budget, person)
    repeating = [name for name in keys if _repeats(curator, schema, name)]
    account = ledger.charge(budget.stopped() if repeating else budget, person) if ledger else None
    if repeating:
        unsure = any(name in schema.identifiers for name in repeating)
        raise InputError(
            f"A noisy count shows that values repeat in {listed([*map(repr, repeating)])}, so a "
            "person may have several rows, which the guarantee would not protect together. Give "
            "--person with the column that names people, and --rows-per-person; or "
            "--row-is-person if each row is another person."
            + f" If a column is no identifier, {HOW_TO_KEEP}." * unsure
            + f" The count spent {budget.share_spent:.1%} of the budget"
            + (", and the ledger was charged only that." if ledger else ".")
        )
    return account


def _repeats(curator: Curator, schema: Schema, name: str) -> bool:
    each = curator.budget.rho / len(schema.keys)
    blanks = (*_NO_ID, *schema.field_of(name).column.missing_words)

    def count(rho: float) -> Evidence:
        return Evidence.of(curator.recurrence(name, blanks, rho))

    def repeats(seen: Evidence) -> tuple[float, float]:
        """Their number, less the half that rounds to one, and its noise."""
        firsts, _, further = seen.counts / seen.sigmas
        is_flag = name in schema.possible_flags and max(firsts - 2 / seen.sigmas[0], further) < 4
        own = seen[2:] if is_flag else seen[1:].total()
        return float(own.counts[0]) - 0.5, float(own.sigmas[0])

    first = min(_FIRST_LOOK * curator.budget.rho, _FIRST_LOOKS * each)
    seen = count(first)
    found, sigma = repeats(seen)
    wanted = max(float(np.sum(seen.counts)), 1.0) / _ROWS_A_SIGMA
    if found <= _PROOF * sigma and (found > _DOUBT * sigma or sigma > wanted):
        needed = curator.rho_for(min(wanted, sigma / 2) / 2**0.5)
        found, sigma = repeats(count(min(needed, _SECOND_LOOKS * each)).given(seen))
    return found > _PROOF * sigma
