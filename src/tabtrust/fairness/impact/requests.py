"""The settings of `impact`, and which of them go together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from tabtrust.data.direction import Favourable, declared_signs
from tabtrust.data.labels import require_lone_score
from tabtrust.data.roles import Roles
from tabtrust.errors import InputError, column_names
from tabtrust.fairness.impact.funnel import require_stages
from tabtrust.fairness.impact.nyc import NYC


@dataclass(frozen=True, kw_only=True)
class ImpactRequest:
    """The arguments of `impact` that are no columns."""

    positive: Any
    leave_out: Any
    each_class: bool
    cutoff: float | None
    sweep: bool
    favourable: Favourable
    codes: tuple[str, ...]
    cuts: Mapping[str, Sequence[Any]] | None
    reference: Any
    min_reference: int | None
    threshold: Fraction
    exclude_small: str | None
    nyc: NYC | None
    min_cell: int
    each_row: bool

    def check(self, roles: Roles) -> None:
        """Refuse what cannot be meant, before any row is read."""
        self._check_outcome(roles)
        self._check_nyc(roles)
        self._check_review(roles)
        reason = self.exclude_small
        if reason is not None and not (isinstance(reason, str) and reason.strip()):
            raise InputError(
                "--exclude-small needs the reason for the exclusion, which is published."
            )
        if not roles.groups and not roles.group_probabilities:
            raise InputError("--groups is missing. Name their columns, as in --groups sex,race.")

    def _check_outcome(self, roles: Roles) -> None:
        declared, decision = declared_signs(self.favourable), roles.decision or roles.stages or None
        selects = decision or roles.score or roles.selected
        if not selects and roles.amount is None:
            raise InputError(
                "Say who was selected: give --decision COL or --score COL. For pay or a price, "
                "give --amount COL."
            )
        if selects and roles.amount is not None:
            raise InputError(
                "--amount takes the place of --decision and --score. Give one of them."
            )
        if roles.selected is not None and (roles.count is None or decision or roles.score):
            raise InputError("--selected goes with --count, in place of --decision and --score.")
        require_lone_score(self.cutoff, roles.score, decision)
        if self.each_class and -1 in declared.values():
            raise InputError(
                "--each-class takes no class to be good or bad. Leave out --favourable."
            )
        if self.each_class and roles.decision is None:
            raise InputError("--each-class needs the column of classes as --decision.")
        if self.leave_out and decision is None:
            raise InputError("--leave-out names values of a --decision. Give that too.")
        require_stages(roles.stages)
        if roles.stages and roles.score is not None:
            raise InputError("A funnel's stages are decisions. Leave out --score.")
        if self.sweep and roles.score is None:
            raise InputError("--sweep tries cut-offs of a --score. Give that too.")

    def _check_nyc(self, roles: Roles) -> None:
        if self.nyc is None:
            return
        given_any = any(each is not None for each in (roles.weight, self.reference, self.cuts))
        if (self.min_reference or 1) > 1 or given_any:
            raise InputError(
                "The NYC rule fixes the groups and the reference, and counts each person once. "
                "Leave out --weight, --reference, --min-reference and --cut."
            )
        if roles.group_probabilities:
            raise InputError(
                "The NYC rule forbids inferred groups. Leave out --group-probabilities, and give "
                "the recorded sex and race as --groups."
            )
        if roles.amount is not None or roles.controls:
            raise InputError(
                "The NYC rule has plain selection or scoring rates. Run --amount and --controls "
                "without --nyc."
            )

    def _check_review(self, roles: Roles) -> None:
        outcomes = {roles.amount, roles.decision, roles.selected, *roles.stages}
        outcomes |= {roles.score} if roles.decision is None else set()
        named = {"--controls": roles.controls, "--by": roles.by}
        named |= {"--group-probabilities": roles.group_probabilities}
        named |= {"--groups": roles.groups} if roles.amount is not None else {}
        for flag, names in named.items():
            for name in outcomes.intersection(names):
                raise InputError(f"{flag} names {name!r}, which is the outcome. Leave it out.")
        for name in {*roles.by} & {*roles.groups}:
            raise InputError(f"--by and --groups both name {name!r}. Leave it out of one.")
        for name in {*self.codes} - {*roles.controls}:
            raise InputError(f"--codes names {name!r}, which is not one of the --controls.")
        inexact = roles.amount is not None or roles.group_probabilities
        if roles.strata is not None and (roles.by or inexact):
            raise InputError("Here --by takes the place of --strata. Give its column to that.")
        if roles.selected is not None and roles.group_probabilities:
            raise InputError("--group-probabilities needs each row's own --decision or --score.")
        if self.each_row and roles.person is None:
            raise InputError("--each-row goes with --person. Without that, every row counts.")
        if roles.person and (self.each_row or roles.count) and (inexact or roles.controls):
            raise InputError(
                "--amount, --controls and --group-probabilities count each --person once. Leave "
                "out --each-row and --count."
            )


def names_in(codes: Sequence[str] | str) -> tuple[str, ...]:
    """One name or several."""
    return tuple(column_names(codes, "--codes"))


def lone_name(decision: Any, names: Collection[str]) -> Any:
    """A funnel of one stage is a plain decision."""
    is_lone = isinstance(decision, list | tuple) and len(decision) == 1 and decision[0] in names
    return decision[0] if is_lone else decision
