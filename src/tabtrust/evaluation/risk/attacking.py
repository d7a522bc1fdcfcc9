"""Every attack on a released table, in turn."""

from collections.abc import Sequence

import numpy as np

from tabtrust.data.binning import BinnedColumn, Groups
from tabtrust.evaluation.copying import Copying, keys_of
from tabtrust.evaluation.publishing import ReleasePublisher
from tabtrust.evaluation.risk import attacks, exposure
from tabtrust.evaluation.risk.assessment import Assessment
from tabtrust.evaluation.risk.copies import Copies
from tabtrust.evaluation.risk.features import AttackColumn, distinct_rows, people_keys
from tabtrust.evaluation.risk.figures import AttackResult
from tabtrust.evaluation.risk.neighbours import Neighbours
from tabtrust.evaluation.risk.singling_out import PredicateSearch
from tabtrust.evaluation.risk.subjects import Subjects
from tabtrust.evaluation.risk.validity_checks import failed_checks
from tabtrust.evaluation.scope import HOLDOUT, REAL, RELEASED
from tabtrust.evaluation.tables import Tables
from tabtrust.report.content import Progress

MOST_ATTACKED, _FEWEST_ATTACKED = 100_000, 15_000
"""Rows of the real table, and of the holdout. The release is always searched whole."""
_MOST_COMPARISONS = 15 * 10**9
"""Attacked rows times released rows, which bounds the time. All three were chosen by hand."""


def assess(
    tables: Tables, groupings: Sequence[Sequence[BinnedColumn]], progress: Progress
) -> Assessment:
    """Run every attack on tables that are open already."""
    keys, released_keys = people_keys(tables.columns), keys_of(tables.columns, RELEASED)
    persons = None if tables.person is None else np.concatenate(tables.person.ids)
    everyone = Subjects.of(keys, tables.rows(REAL), persons)
    copies = Copies.of(keys, released_keys, everyone)

    # Each person is compared with every released row, so a longer release affords fewer.
    afforded = max(_MOST_COMPARISONS // tables.rows(RELEASED), _FEWEST_ATTACKED)
    subjects = everyone.at_most(min(afforded, MOST_ATTACKED))
    released_rows, repeats = distinct_rows(released_keys)
    # By name, so that the order of the columns changes nothing.
    columns = sorted(tables.columns, key=lambda column: column.name)
    features = [AttackColumn.of(column, subjects.rows, released_rows) for column in columns]
    names, search = [column.name for column in columns], PredicateSearch(features, subjects)
    progress("Singling out", 0.1)
    chosen = {"singling_out": attacks.singling_out(search)}
    neighbours = Neighbours.search(
        features, repeats, lambda done: progress("Searching the released rows", 0.3 + 0.6 * done)
    )
    chosen["linkability"] = attacks.linkability(neighbours, names, subjects)
    chosen["inference"] = attacks.inference(neighbours, names, subjects)
    chosen["membership"] = attacks.membership(neighbours, names, subjects)

    progress("Checking the holdout, and planting a leak", 0.9)
    publisher = ReleasePublisher.of(tables, groupings[-1] if groupings else ())
    return Assessment(
        scope=tables.scope,
        risks={
            name: AttackResult(
                each.method, each.columns, subjects.test_split.score(each.successes).risk()
            )
            for name, each in chosen.items()
        },
        copies=copies.risk(),
        copying_proven=tuple(Copying.of(tables.columns, each).proven for each in (REAL, HOLDOUT)),
        smallest_leak=copies.smallest_detectable(),
        failed_checks=failed_checks(tables, everyone),
        rows_attacked=(subjects.everyone.members.size, subjects.everyone.holdout.size),
        columns=exposure.by_column(search, neighbours),
        groups=exposure.by_group(
            [publisher.without_hidden(Groups.of(each)) for each in groupings],
            chosen,
            subjects,
            tables.scope.smallest_cell,
        ),
        exposed=exposure.by_person(
            chosen, copies.found[subjects.rows], neighbours, released_rows, subjects
        ),
        protected=tables.paths,
    )
