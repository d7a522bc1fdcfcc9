"""The receipt's account of the laws that were found."""

from collections.abc import Sequence

from tabtrust.report.content import Finding, Section, Table
from tabtrust.report.words import counted, listed, percent
from tabtrust.synthesis.laws.law import FoundLaw, LawKind


def findings(laws: Sequence[FoundLaw]) -> list[Finding]:
    """One sentence for the summary."""
    if not laws:
        return []
    names = listed([_name(law) for law in laws], most=4)
    exact = [law.most_exceptions for law in laws if not law.exception_share]
    bound = (
        f" Noise could hide up to about {counted(max(exact), 'real row')} that break one, and the "
        "synthetic rows have no such exceptions."
        if exact
        else ""
    )
    return [Finding(f"Found and kept {counted(len(laws), 'law')} between columns: {names}.{bound}")]


def sections(laws: Sequence[FoundLaw]) -> list[Section]:
    """Each law, with how far it was confirmed."""
    note = Finding(
        "Each was chosen from noisy counts and confirmed by a fresh one, inside the guarantee. The "
        "last column is a 97.5% upper bound on the real rows that break it. If one should have "
        "exceptions, give --no-laws and declare the others in a schema."
    )
    rows = [[law.kind.value, _statement(law), f"{law.most_exceptions:,}"] for law in laws]
    table = Table(["kind", "law", "real exceptions, at most"], rows, numeric=(2,))
    return [Section("Laws that were found", [note, table])] if laws else []


def _name(law: FoundLaw) -> str:
    if law.kind is LawKind.FORMULA:
        return f"a formula for {law.columns[-1]}"
    return f"{law.kind.value} in {' and '.join(law.columns)}"


def _statement(law: FoundLaw) -> str:
    if not law.exception_share:
        return law.statement
    return f"{law.statement} Like the real rows, about {percent(law.exception_share)} break it."
