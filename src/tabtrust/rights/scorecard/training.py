"""`train`: fit a scorecard."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from tabtrust import options
from tabtrust.aggregates.metrics import area_under_curve
from tabtrust.data.dataset import Dataset
from tabtrust.data.features import FeatureChoice
from tabtrust.data.labels import YesNo
from tabtrust.data.roles import Observations
from tabtrust.errors import InputError
from tabtrust.files import FilePath, paths_among
from tabtrust.io.layout import LayoutOption
from tabtrust.kernels import in_threads
from tabtrust.options import Heading, Option, Range, kinds, public
from tabtrust.parsing.conventions import Conventions
from tabtrust.report.charts import Bars
from tabtrust.report.content import SMALLEST_CELL, Finding, Report, Section, Table
from tabtrust.report.result import Result
from tabtrust.report.words import counted, listed, people
from tabtrust.rights.scorecard.model import People, Recipe, Scorecard
from tabtrust.rights.scorecard.newton import SCALE
from tabtrust.rights.scorecard.ordinals import RoundedColumn
from tabtrust.rights.scorecard.reading import (
    NO_LABEL,
    answers_in,
    expiry_in,
    ids_in,
    lasting_conventions,
)

_MOST_PLAUSIBLE_AUC = 0.995
"""A higher one is warned of, as a column may give the outcome away. Chosen by hand."""


@dataclass(frozen=True, eq=False, repr=False)
class Training(Result):
    """A fitted scorecard, and how its columns were chosen.

    Attributes:
        model: The scorecard, which holds each person's id and row.
        left_out: How many rows had no label, and are not in the model.
        choice: The columns that it may read, and why the others were left out.
        subtitle: The table's name, for the report.
    """

    model: Scorecard
    left_out: int
    choice: FeatureChoice
    subtitle: str
    protected: tuple[Path, ...] = ()

    def write(self, path: FilePath, *, report: FilePath | None = None) -> None:
        """Write the model file, and perhaps the report too."""
        self.write_with({Path(path): self.model.writer()}, report)

    def report(self) -> Report:
        card, facts = self.model.card, self.to_dict()
        text = f"Its AUC is {facts['auc']:.3f} on those same rows, which flatters it."
        text += f" Left out, for having no label: {self.left_out:,}." * bool(self.left_out)
        size = f"{counted(facts['rows'], 'row')} of {people(facts['people'])}"
        summary = [
            Finding(text, lead=f"A scorecard on {size}."),
            card.reading(),
            *self.choice.findings(card.columns),
            *self._amounts(),
            Finding(card.fingerprint, lead="Fingerprint:"),
            *(Finding(each, warning=True) for each in facts["warnings"]),
        ]
        note = Finding(
            f"Everyone starts with {card.base:+} points, and each column adds its own. At 0 the "
            f"chance is a half, and {SCALE} points are one unit of log odds, so "
            f"{SCALE * np.log(2):.0f} more double the odds. A value that is not listed adds none."
        )
        spreads = facts["spreads"]
        order = sorted(spreads, key=lambda name: -spreads[name])
        shares = [spreads[name] / (sum(spreads.values()) or 1) for name in order]
        chart = Bars(
            "Each column's share of the spread in points", order[:20], {"share": shares[:20]}
        )
        tables = [
            Table([name, "points"], lines, (1,))
            for name in order
            if (lines := [[value, f"{own:+}"] for value, own in card.factors[name].in_words()])
        ]
        sections = [Section("What matters", [chart]), Section("Points", [note, *tables])]
        return Report("Scorecard", summary, sections, self.subtitle)

    def to_dict(self) -> dict[str, Any]:
        rest, factors = self.model.people(), self.model.card.factors
        points = {name: own.points(rest.columns[name]) for name, own in factors.items()}
        both = 0 < rest.label.sum() < len(rest.label)
        area = area_under_curve(rest.label, np.sum([*points.values()], axis=0)) if both else 0.5
        spreads = {name: float(own.std()) if both else 0.0 for name, own in points.items()}
        return {
            "fingerprint": self.model.fingerprint,
            "rows": len(self.model),
            "people": len(rest.ids),
            "left_out": self.left_out,
            **self.choice.to_dict([*factors]),
            "auc": area,
            "spreads": spreads,
            "warnings": [*self._warnings(area, spreads)],
        }

    def _amounts(self) -> Iterator[Finding]:
        card = self.model.card
        if names := [name for name, own in card.baselines.items() if "numbers" in own.kinds]:
            yield Finding(
                f"Read as amounts: {listed(names, 40)}. If one holds codes, such as postcodes, "
                "name it in --codes."
            )

    def _warnings(self, area: float, spreads: Mapping[str, float]) -> Iterator[str]:
        if area > _MOST_PLAUSIBLE_AUC:
            yield (
                f"The score is all but perfect, mostly by {max(spreads, key=spreads.__getitem__)}. "
                "If that is only known after the outcome, leave it out with --ignore."
            )
        if idle := [name for name, own in self.model.card.factors.items() if own.is_idle]:
            yield (
                f"Nothing was learnt from {listed(idle)}, where no {SMALLEST_CELL} people differ "
                "from the others in the same way. Leave that out with --ignore, or it is stored."
            )
        yield (
            "The model file holds each person's id and row, so guard it like the table. "
            "`tabtrust export` writes the weights alone, for deployment."
        )


@public
def train(
    data: options.Data,
    *,
    label: options.Label,
    id: Annotated[
        str,
        Option("--id", kinds.COLUMN, "The column that says whose each row is.", Heading.COLUMNS),
    ],
    positive: options.Positive = None,
    features: options.Features = None,
    ignore: options.Ignore = (),
    consent: options.Consent = None,
    codes: options.Codes = (),
    coarse: Annotated[
        bool,
        Option(
            "--coarse",
            kinds.SWITCH,
            "A few wide ranges and no exceptions, for reasons that are easier to act on.",
        ),
    ] = False,
    min_share: Annotated[
        float,
        Option(
            "--min-share",
            kinds.NUMBER,
            "Pool the texts that a smaller share of the people have, such as 0.001.",
            allowed=Range(0, 1, excluded=(1,)),
            shown_as="P",
        ),
    ] = 0.0,
    layout: LayoutOption = None,
) -> Training:
    """Fit an additive model of `label`, from which each person in `id` can be removed exactly.

    Unless `features` names it, no identifier is read, nor a column for a protected trait. A text
    gets points of its own if 11 people have it, and at least `min_share` of everyone.

    Example:
        >>> people = tabtrust.adult().head(2000).select("education", "occupation", "income")
        >>> people = people.with_row_index("id")
        >>> result = tabtrust.train(people, label="income", positive=">50K", id="id")
        >>> result.to_dict()["people"]
        2000
    """
    records, named = Dataset.open(data, layout), [label, id, *([consent] if consent else [])]
    if not all(isinstance(each, str) for each in named) or len(set(named)) < len(named):
        raise InputError("--label, --id and --consent each name a column of their own.")
    roles = records.assign(label=label, id=id, consent=consent or None)
    choice = FeatureChoice.by_name(records, features, ignore, codes=codes)
    rows = records.read()
    observed = Observations.of(rows, roles, positive)
    answers, outcome = answers_in(rows, observed.classes["label"], observed.wanted)
    # The rows bear on this choice, so the model carries its columns as it does its settings.
    choice = choice.by_values(rows)
    choice.require_some()
    names = sorted(choice.names)
    coded = [name for name in names if name in choice.codes]
    ids, stated = ids_in(rows, id), records.source.conventions if records.source else Conventions()
    read = [name for name in (*names, consent) if name is not None and name not in coded]
    known = lasting_conventions(rows, read, stated)
    choice.require_no_label_copy(rows, YesNo(answers == 1, answers != NO_LABEL, outcome, ""))
    order = ids.arg_sort().to_numpy().astype(np.int64)
    order = order[answers[order] != NO_LABEL]
    persons = ids.gather(order).rle().struct.unnest()
    sizes = persons["len"].to_numpy().astype(np.int64)
    expiry = np.minimum.reduceat(expiry_in(rows, consent, known)[order], sizes.cumsum() - sizes)

    def cells_of(name: str) -> RoundedColumn:
        own = (
            RoundedColumn.of_codes(rows, name)
            if name in coded
            else RoundedColumn.of(rows, name, known)
        )
        return own.at_rows(order)

    cells = in_threads(cells_of, names)
    yes = answers[order] == 1
    if len(sizes) < len(order):
        # One person's rows are sorted too, or the file would depend on their order in the table.
        owners = np.arange(len(sizes)).repeat(sizes)
        within = np.lexsort([*(each.of_row for each in cells), yes, owners])
        cells, yes = [each.at_rows(within) for each in cells], yes[within]
    columns = dict(zip(names, cells, strict=True))
    model = Scorecard(
        Recipe(outcome, id, consent, coarse, float(min_share), coded),
        People(persons["value"].to_list(), sizes, expiry, yes, columns),
    )
    return Training(model, len(rows) - len(order), choice, records.subtitle(), paths_among(data))
