"""The trusted curator: one budget for one unit of privacy, and a view of each private table.

The types give the order of a job. `Curator.view` charges the ledger and returns a `RawView`, which
answers about one column's text or several columns' numbers. Its `encode` returns an `EncodedView`,
which answers about marginals, sums and sets of cells. Every answer has been charged to the budget
and noised. `Curator.linked_view` does the same for tables in which a person has many rows.
"""

from collections.abc import Mapping

from tabtrust.aggregates.cells import CodedCells
from tabtrust.aggregates.linked_rows import by_person
from tabtrust.data.linkage import Linkage
from tabtrust.data.schema import Schema
from tabtrust.parsing.rows import Rows
from tabtrust.parts import Parts
from tabtrust.privacy.budget import Budget
from tabtrust.privacy.ledger import Account, Ledger
from tabtrust.privacy.linked_views import LinkedView
from tabtrust.privacy.repeated_ids import repeated_ids, repeated_ids_error
from tabtrust.privacy.views import RawView


class Curator:
    """All its views spend from the one `budget`, for which the `ledger` is charged once.

    `account` is what the ledger held after that charge.
    """

    def __init__(self, budget: Budget, ledger: Ledger | None = None):
        self.budget, self.ledger = budget, ledger
        self.account: Account | None = None

    def preview(self) -> Account | None:
        """The ledger as this release would leave it, or the error that would refuse it."""
        return self.ledger.preview(self.budget) if self.ledger else None

    def linked_view(self, linkage: Linkage, tables: Mapping[str, Parts[Rows]]) -> LinkedView:
        """Read the `tables`, gather each person's rows, and charge the ledger."""
        self.preview()
        view = LinkedView(self.budget, by_person(linkage, tables))
        if self.ledger:
            self.account = self.ledger.charge(self.budget)
        return view

    def view(self, rows: Parts[Rows], schema: Schema) -> RawView:
        """Read a table, bound each person's rows in it, and charge the ledger.

        Where the unit is only assumed, an identifier that repeats stops the job. It is then charged
        only for that check, whose answer nobody learns before the ledger is written.
        """
        budget, unit = self.budget, self.budget.unit
        assert not unit.all_rows
        view = RawView(budget, CodedCells(rows, unit.person, unit.rows_per_person))
        keys = schema.keys if unit.is_assumed else ()
        ledger = self.ledger if self.account is None else None
        if ledger and keys:
            ledger.preview(budget)
        try:
            if repeated := repeated_ids(view, schema, keys):
                raise repeated_ids_error(repeated, schema, budget, ledger is not None)
        except BaseException:
            if ledger and budget.steps:
                ledger.charge(budget.stopped())
            raise
        if ledger:
            self.account = ledger.charge(budget)
        return view
