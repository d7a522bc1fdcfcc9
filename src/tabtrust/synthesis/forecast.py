"""What a dry run has to say."""

import math
from dataclasses import dataclass
from typing import Any

from tabtrust.privacy.ledger import Account
from tabtrust.privacy.receipt import Receipt
from tabtrust.report.content import Finding, Report, Result, counted


@dataclass(frozen=True, repr=False)
class Forecast(Result):
    """A value in `threshold` rows has an even chance to survive; `noise` is the spread of that."""

    receipt: Receipt
    columns: int
    undeclared: int
    threshold: int | None
    noise: float | None
    account: Account | None

    @property
    def safe_count(self) -> int | None:
        """The count at which a value survives 99 times in 100."""
        if self.threshold is None or self.noise is None:
            return None
        return self.threshold + math.ceil(2.33 * self.noise)

    def report(self) -> Report:
        findings = [Finding("Dry run: only the header was read, and no privacy was spent.")]
        if self.threshold is None:
            findings.append(
                Finding("Every column is declared, so no value has to be common to survive.")
            )
        else:
            findings += [
                Finding(
                    f"With {self.undeclared} of {counted(self.columns, 'column')} to discover, a "
                    f"value must be in about {self.threshold:,} rows to survive, and in "
                    f"{self.safe_count:,} to be sure. Rarer text becomes (other), though the "
                    "columns that lose most get a second, closer look. Rarer numbers and dates "
                    "fall into ranges."
                ),
                Finding(
                    f"If the table has fewer than about {10 * self.threshold:,} rows, or rare "
                    "values matter, declare the columns: `tabtrust schema DATA -o schema.json` "
                    "drafts a schema."
                ),
            ]
        findings.append(Finding(f"The release would be: {self.receipt.promise().text}"))
        if self.account is not None:
            findings.append(self.account.standing())
        return Report("Dry run", findings)

    def to_dict(self) -> dict[str, Any]:
        return {
            "dry_run": True,
            "columns": self.columns,
            "undeclared": self.undeclared,
            "threshold": self.threshold,
            "safe_count": self.safe_count,
            **({"ledger": self.account.to_dict()} if self.account else {}),
            **self.receipt.to_dict(),
        }
