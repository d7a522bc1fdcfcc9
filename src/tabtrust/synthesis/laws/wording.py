"""The receipt's account of the laws that were found."""

from collections.abc import Sequence

from tabtrust.report.content import Finding, Section
from tabtrust.report.words import counted, listed, percent
from tabtrust.synthesis.laws.law import FoundLaw, LawKind

_KINDS = {
    LawKind.ORDER: "an order",
    LawKind.GAP: "a short gap",
    LawKind.LOOKUP: "a lookup",
    # To most readers, empty cells are missing values.
    LawKind.EMPTY_CELLS: "pairs that never occur",
}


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
        "number of real exceptions is a 97.5% upper bound. If a law should have exceptions, give "
        "--no-laws and declare the others in a schema."
    )
    return [Section("Laws that were found", [note, *map(_statement, laws)])] if laws else []


def _name(law: FoundLaw) -> str:
    if law.kind is LawKind.FORMULA:
        return f"a formula for {law.columns[-1]}"
    return f"{_KINDS.get(law.kind, law.kind.value)} ({', '.join(law.columns)})"


def _statement(law: FoundLaw) -> Finding:
    exceptions = (
        f"Like the real rows, about {percent(law.exception_share)} break it."
        if law.exception_share
        else f"Real exceptions: at most {law.most_exceptions:,}."
    )
    kind = _KINDS.get(law.kind, law.kind.value).removeprefix("a ").removeprefix("an ")
    return Finding(f"{kind.capitalize()}: {law.statement} {exceptions}")
