"""`forget`: remove people from a scorecard, and certify that."""

import datetime
import os
import shlex
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from tabtrust import options
from tabtrust.addresses import address_of
from tabtrust.errors import InputError, require_column
from tabtrust.files import FilePath, check_outputs, locked, paths_among, require_file
from tabtrust.io.frames import is_table
from tabtrust.io.layout import Layout, LayoutOption
from tabtrust.io.reading import open_table
from tabtrust.options import Heading, Option, kinds, public
from tabtrust.report.content import Finding, Report, Table
from tabtrust.report.result import Result, check_report_name
from tabtrust.report.words import counted, people
from tabtrust.rights.identity import distinct_ids
from tabtrust.rights.scorecard.model import Scorecard, load_scorecard


@dataclass(frozen=True, repr=False)
class Certificate(Result):
    """What one request did. It holds no id and no value.

    Attributes:
        time: When, in UTC.
        people: How many were removed.
        rows: How many rows they had.
        unknown: How many ids were not in the model, and were skipped.
        rows_left: How many rows the model still has.
        previous_fingerprint: The model's fingerprint before.
        fingerprint: Its fingerprint now.
        options: Those that make `train` repeat the choices that the model carries.
        file: Where the certificate was written, if anywhere.
    """

    time: str
    people: int
    rows: int
    unknown: int
    rows_left: int
    previous_fingerprint: str
    fingerprint: str
    options: str
    file: Path | None = None
    protected: tuple[Path, ...] = ()

    def report(self) -> Report:
        lead = f"Removed {people(self.people)}, with {counted(self.rows, 'row')}."
        text = f"The model has {counted(self.rows_left, 'row')} left."
        facts = [
            ["time", self.time],
            ["fingerprint before", self.previous_fingerprint],
            ["fingerprint after", self.fingerprint],
        ]
        check = (
            "The model is now the one that training without them gives. To confirm that, run "
            "`tabtrust train` on the remaining rows, with the same options and with "
            f"`{self.options}`, and compare fingerprints."
        )
        copies = (
            "Backups and earlier exports still reflect them, and two versions side by side can "
            "show who left. Replace those, and erase the rows from the table itself."
        )
        unknown = [
            Finding(f"Not in the model, and skipped: {counted(self.unknown, 'id')}.", True)
        ] * bool(self.unknown)
        return Report(
            "Certificate of removal",
            [
                Finding(text, lead=lead),
                *unknown,
                Table(["item", "value"], facts),
                Finding(check),
                Finding(copies, True),
            ],
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("file", "protected")
        }


@public
def forget(
    model: options.Scorecard,
    ids: Annotated[
        Any, Option("[IDS]", kinds.FILE, "A table with the id column.", in_memory=True)
    ] = None,
    *,
    expired: Annotated[
        "datetime.date | str | None",
        Option(
            "--expired",
            kinds.TEXT,
            "Forget whoever's consent ended before this day.",
            shown_as="DATE",
        ),
    ] = None,
    skip_unknown: options.SkipUnknown = False,
    certificate: Annotated[
        FilePath | None,
        Option(
            "--certificate",
            kinds.NEW_FILE,
            "A new file for the certificate, if not beside the model.",
            Heading.OUTPUT,
            shown_as="FILE.txt",
        ),
    ] = None,
    report: options.Report = None,
    layout: LayoutOption = None,
) -> Certificate:
    """Remove the people in `ids`, and those whose consent `expired` before a day. All go, or none.

    `ids` is a list, or a table with the id column. A `model` in memory is changed in place. A file
    is rewritten, with a certificate beside it. Two requests at once take turns.

    Example:
        >>> people = tabtrust.adult().head(2000).select("education", "occupation", "income")
        >>> people = people.with_row_index("id")
        >>> model = tabtrust.train(people, label="income", positive=">50K", id="id").model
        >>> certificate = tabtrust.forget(model, [3, 17])
        >>> certificate.people, certificate.rows_left
        (2, 1998)
    """
    if ids is None and expired is None:
        raise InputError("Say whom to forget: give a table of ids, or --expired DATE.")
    day, inputs = _day(expired), paths_among(model, ids)
    check_outputs([certificate, report], inputs)
    check_report_name(report)
    if certificate is not None and Path(certificate).suffix.lower() not in (".txt", ".html"):
        raise InputError(
            f"A certificate is text or a web page, so end {certificate} in .txt or .html."
        )
    with ExitStack() as stack:
        if path := Path(model) if isinstance(model, str | os.PathLike) else None:
            stack.enter_context(locked(require_file(path)))
        if certificate is not None and Path(certificate).exists():
            raise InputError(
                f"{certificate} exists, and may be the only proof of an earlier request, so nobody "
                "was forgotten. Choose another name."
            )
        inner = getattr(model, "model", getattr(model, "model_", model))
        scorecard = load_scorecard(path) if path else inner
        if not isinstance(scorecard, Scorecard):
            raise InputError(
                "Only the model that `train` made can forget. An export has no rows, so export "
                "again afterwards."
            )
        stack.enter_context(scorecard.lock)
        wanted = listed_ids(ids, scorecard.recipe.id, layout) + (
            scorecard.expired(day) if day else []
        )
        before, rows = scorecard.fingerprint, len(scorecard)
        asked, removed = distinct_ids(wanted), scorecard.forget(wanted, skip_unknown=skip_unknown)
        now = datetime.datetime.now(datetime.UTC)
        counts = removed, rows - len(scorecard), len(asked) - removed, len(scorecard)
        done = Certificate(
            now.isoformat(timespec="seconds"),
            *counts,
            before,
            scorecard.fingerprint,
            _options(scorecard),
        )
        if path and certificate is None:
            stamp = f"{now:%Y%m%dT%H%M%S}-{before[:4]}-{done.fingerprint[:4]}"
            certificate = path.with_name(f"{path.name}.{stamp}.certificate.txt")
        # The model goes into place first, so that no certificate tells of what did not happen.
        files = {path: scorecard.writer()} if path else {}
        files |= {Path(certificate): done.report_writer(certificate)} if certificate else {}
        done.write_with(files, report)
    return replace(done, file=Path(certificate) if certificate else None, protected=inputs)


def _options(scorecard: Scorecard) -> str:
    """With fewer rows, `train` might judge otherwise which columns copy a protected one."""
    words = ["--features", ",".join(scorecard.columns)]
    share = scorecard.recipe.min_share
    return shlex.join(words + ["--min-share", str(share)] * bool(share))


def _day(given: datetime.date | str | None) -> datetime.date | None:
    try:
        return None if given is None else datetime.date.fromisoformat(str(given)[:10])
    except ValueError:
        raise InputError(f"--expired needs a date such as 2030-12-31, not {given!r}.") from None


def listed_ids(ids: Any, column: str, layout: Layout | None) -> list[Any]:
    """The ids of a request: given as they are, or in this `column` of a table."""
    if not paths_among(ids) and not is_table(ids):
        return [] if ids is None else distinct_ids(ids)
    if isinstance(ids, str) and not (address_of(ids) or Path(ids).suffix or Path(ids).exists()):
        raise InputError(
            "The ids must be a list, or a table or its path. Put a single id in a list."
        )
    source = open_table(ids, layout, peek=True)
    if layout is not None and layout.no_header and len(source.names) == 1:
        (column,) = source.names
    require_column(column, source.names, "The model")
    return source.read().distinct(column)[0].drop_nulls().to_list()
