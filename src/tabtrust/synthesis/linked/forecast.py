"""What a synthesis of linked tables would publish, from the catalogue alone."""

from dataclasses import dataclass
from typing import Any

from tabtrust.addresses import Address
from tabtrust.io.linked import check_tables_output
from tabtrust.privacy.ledger import Account
from tabtrust.privacy.receipt import Receipt
from tabtrust.report.content import Finding, Report, Section, Table
from tabtrust.report.result import Result
from tabtrust.report.words import listed
from tabtrust.synthesis.linked.plan import LinkedPlan


@dataclass(frozen=True, eq=False, repr=False)
class LinkedForecast(Result):
    """Which tables would be made, and how. No private row was read.

    Attributes:
        plan: The checked settings.
        account: The ledger as the release would leave it, if there is one.
    """

    plan: LinkedPlan
    account: Account | None

    def check_output(self, output: Address) -> None:
        """Refuse a database or a folder that could not take these tables."""
        plan = self.plan
        check_tables_output(output, plan.linkage.catalogue, plan.formats, plan.inputs)

    def report(self) -> Report:
        plan = self.plan
        summary = [
            Finding("A dry run: no private row was read, and nothing was spent."),
            Receipt.of(plan.curator.budget).promise(),
        ]
        tables = self.to_dict()["tables"]
        for each in tables[plan.is_one_table :]:
            whose = "" if plan.is_one_table else f" of {each['name']}"
            names = listed([*map(repr, each["names"])], len(each["names"]))
            summary.append(Finding(f"These names{whose} would be published: {names}."))
        if public := [*plan.public]:
            text = f"Would be copied as they are, outside the guarantee: {listed(public, 99)}."
            summary.append(Finding(text, warning=True))
        summary += [self.account.standing()] if self.account else []
        rows = [
            [each["name"], each["parent"] or "", each["order"] or "", ", ".join(each["withheld"])]
            for each in tables
        ]
        table = Table(["table", "belongs to", "order", "fresh keys or left empty"], rows)
        return Report("Dry run", summary, [Section("Tables", [table])], digest=[table])

    def to_dict(self) -> dict[str, Any]:
        plan = self.plan
        tables = [
            {
                "name": name,
                "parent": table.parent and table.parent.table,
                "order": table.order,
                "names": [*plan.linkage.catalogue.tables[name].names],
                "withheld": [
                    n for n in plan.schemas[name].withheld if n in plan.shapes[name].stored
                ],
            }
            for name, table in plan.linkage.tables.items()
        ]
        ledger = {"ledger": self.account.to_dict()} if self.account else {}
        return {"tables": tables, "public": [*plan.public], **ledger}
