"""`risk`: attack a release, and say whether it treats members unlike outsiders."""

from typing import Annotated, Any

from tabtrust import options
from tabtrust.errors import InputError
from tabtrust.evaluation.linked.histories import histories, order_of_one_table
from tabtrust.evaluation.linked.naming import InOneTable
from tabtrust.evaluation.linked.opening import are_databases, databases
from tabtrust.evaluation.linked.risk import assess_people
from tabtrust.evaluation.risk.assessment import Assessment
from tabtrust.evaluation.risk.attacking import assess
from tabtrust.evaluation.risk.validity_checks import SPLIT
from tabtrust.evaluation.tables import Tables
from tabtrust.io.layout import ReleaseLayoutOption
from tabtrust.options import Option, kinds, public
from tabtrust.report.content import SMALLEST_CELL, silent


@public
def risk(
    real: options.Real,
    released: Annotated[
        Any, Option("RELEASED", kinds.FILE, "The released table or database.", in_memory=True)
    ],
    *,
    holdout: options.Holdout,
    groups: options.Groups = (),
    cuts: options.Cuts = None,
    person: options.PersonOrTable = None,
    order: options.Order = (),
    public: options.Public = (),
    ignore: options.Ignore = (),
    schema: options.Keys = None,
    min_cell: options.MinCell = SMALLEST_CELL,
    layout: ReleaseLayoutOption = None,
    progress: options.Progress = silent,
) -> Assessment:
    """Measure singling out, linkability, inference and membership in any released table.

    The `holdout` must come from the same population as the `real` rows. In a database, or a table
    of histories, each `person` is attacked with all their rows.

    Example:
        >>> parts = tabtrust.split(tabtrust.adult().head(2000), share=0.5, seed=1)
        >>> tabtrust.risk(parts.train, parts.train, holdout=parts.holdout).verdict
        'leak'
    """
    if holdout is None:
        raise InputError(f"Risk is measured against a holdout, so give --holdout. {SPLIT}")
    progress("Reading the tables", 0)
    data = [real, released, holdout]
    if are_databases(data, person):
        lined = databases(data, person, order, public, ignore, schema, min_cell, layout)
        named = InOneTable.of(lined, groups=groups)
        if named.table not in (None, lined.people.person.name):
            raise InputError(
                f"--groups names a column of {named.table!r}. Risk is by person, so name columns "
                f"of {lined.people.person.name!r}."
            )
        own = (
            lined.tables[named.table].groupings(named.all(groups), named.keys(cuts))
            if named.table
            else []
        )
        return assess_people(lined, own, progress)
    ordered_by = order_of_one_table(person, order, public, schema)
    tables = Tables.open(
        data,
        person=person,
        ignore=ignore,
        smallest_cell=min_cell,
        layout=layout,
        has_histories=ordered_by is not None,
    )
    groupings = tables.groupings(groups, cuts)
    if tables.released_person is None:
        return assess(tables, groupings, progress)
    return assess_people(histories(tables, ordered_by), groupings, progress)
