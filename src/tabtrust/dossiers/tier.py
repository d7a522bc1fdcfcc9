"""A system's likely tier under the EU AI Act, from a purpose that was picked from a list."""

from dataclasses import dataclass

from tabtrust.dossiers.purposes import HIGH_RISK, TIERS, UNDETERMINED, purposes
from tabtrust.dossiers.sections import System


@dataclass(frozen=True)
class Tier:
    """It follows from what the project file says, and from nothing in the data."""

    name: str
    reason: str
    article: str | None

    @classmethod
    def of(cls, system: System) -> "Tier":
        """A narrow task can lift a system out of Annex III, and out of nothing else."""
        if system.purpose is None:
            return cls(UNDETERMINED, "No purpose has been picked under [system].", None)
        purpose = purposes()[system.purpose]
        name, article = TIERS[purpose.kind], purpose.article
        reason = f"The stated purpose is {purpose.words}."
        if purpose.kind == "annex_i":
            reason += (
                " That is high risk if the product needs a third party's conformity assessment."
            )
        if purpose.kind == "annex_iii":
            article = f"Article 6(2) and Annex III, {article}"
            if system.narrow_task and system.profiles_people:
                reason += (
                    " Its task is said to be narrow, but Article 6(3) never exempts a system that "
                    "profiles people."
                )
            elif system.narrow_task:
                name, article = f"{HIGH_RISK}, unless exempt", f"{article}; Article 6(3)"
                reason += (
                    " It is said to do a narrow or preparatory task and to profile nobody. If so "
                    "it may be exempt, and the provider must document why."
                )
        if purpose.kind in ("transparency", "minimal"):
            reason += " Annex IV's documentation is asked only of high-risk systems."
        if not system.may_be_used_in("EU"):
            reason += " The EU is not among its stated places of use, so the Act may not apply."
        return cls(name, reason, article)
