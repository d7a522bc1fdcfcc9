"""Whether a figure meets its threshold."""

from dataclasses import dataclass
from typing import Literal

from tabtrust.dossiers.measures import is_beyond
from tabtrust.dossiers.worst import Figure
from tabtrust.report.words import counted

Status = Literal["met", "missed", "not measured"]

_UNSETTLED = (
    "{} depends on people in cells too small to show. Set min_cell = 1 if the pages stay with "
    "you; if the group in doubt is small, groups_of_at_least leaves it out."
)


@dataclass(frozen=True)
class ThresholdCheck:
    """One threshold against its figure. Nothing here is of a small cell."""

    key: str
    limit: float
    status: Status
    value: float | None
    interval: tuple[float, float] | None
    where: str
    notes: tuple[str, ...]

    @property
    def is_plain(self) -> bool:
        """Whether the value alone explains the status."""
        return self.status == "met" or (
            self.status == "missed"
            and self.value is not None
            and is_beyond(self.key, self.value, self.limit)
        )

    @classmethod
    def of(cls, key: str, limit: float, figure: Figure) -> "ThresholdCheck":
        """The estimate decides, and its interval only earns a remark.

        A status that hidden people could change would say something of them, so none is given.
        """
        plainly = figure.value is not None and is_beyond(key, figure.value, limit)
        sides = (
            {is_beyond(key, end, limit) for end in figure.bounds} if figure.bounds else {plainly}
        )
        status: Status = "not measured"
        if sides == {True} or figure.fault:
            status = "missed"
        elif sides == {False} and not figure.lacks and figure.exists:
            status = "met"
        close = len({is_beyond(key, end, limit) for end in figure.interval or ()}) > 1
        notes = (
            figure.fault,
            figure.remark,
            figure.lacks * (status != "missed"),
            _UNSETTLED.format(
                f"For {figure.undetermined_group}, that" if figure.undetermined_group else "That"
            )
            * (len(sides) > 1),
            "It is missed where the exact figure may not be shown."
            * (sides == {True} and not plainly),
            "The interval spans the threshold." * close,
            f"{counted(figure.left_out, 'group')} not judged." * bool(figure.left_out),
        )
        shown = figure.value, figure.interval, figure.where
        return cls(key, limit, status, *shown, tuple(filter(None, notes)))
