"""The warnings of a receipt: what did not come through, by column, and how to bring it back."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tabtrust.data.column import OTHER, Column
from tabtrust.data.rules import Formula, Order, Rule
from tabtrust.data.schema import HOW_TO_KEEP
from tabtrust.privacy.count_estimate import DomainOrigin
from tabtrust.report.content import Finding
from tabtrust.report.words import counted, listed
from tabtrust.synthesis.contents import ColumnContents
from tabtrust.synthesis.summary import MIN_REPORTED_SHARE, ColumnSummary

HOW_TO_DRAFT = "`tabtrust schema DATA -o schema.json` drafts one to review; pass it with --schema."
_MOST_NAMES = 12
"""In one warning. The receipt's table of columns has them all."""


@dataclass(frozen=True)
class Losses:
    """Of a table of about so many real `rows`, made for the sake of the `needed` columns.

    `contents` are by name. They are given only if they are those of a whole release.
    """

    summaries: Sequence[ColumnSummary]
    rows: int
    contents: Mapping[str, ColumnContents]
    needed: Collection[str]

    def warnings(self) -> list[Finding]:
        """The gravest comes first."""
        texts = [*self._of_needed(), *self._too_small()]
        return [*(Finding(text, warning=True) for text in texts), *self.by_column()]

    def by_column(self) -> list[Finding]:
        """Those of the warnings that name columns, and take no account of the table's length."""
        texts = [
            *self._without_values(),
            *self._misread(),
            *self._thinned(),
            *self._cut_tails(),
            *self._identifiers(),
        ]
        return [Finding(text, warning=True) for text in texts]

    def caveats(self, rules: Sequence[Rule], sought_laws: bool) -> Iterator[Finding]:
        """What may be wrong although no noisy count can show it."""
        if 0 < (threshold := self.threshold) <= self.rows / 10:
            yield Finding(
                f"Undeclared values in fewer than about {threshold:,} rows "
                f"({threshold / self.rows:.1%}) may be gone without trace, as may the thin ends of "
                "numbers. The receipt lists what each column kept.",
                warning=threshold > self.rows / 50,
            )
        if unused := self._names(lambda each: bool(self._unused(each))):
            yield Finding(f"Some declared values got no rows in {unused}. The receipt names them.")
        if codes := self._names(lambda each: each.numerals):
            yield Finding(
                f'Read as codes, not as amounts: {codes}. For amounts, declare the "type" integer.'
            )
        dates = [each.name for each in self.summaries if each.type.startswith("date") and each.span]
        may_be_ordered = sought_laws or any(isinstance(rule, Order | Formula) for rule in rules)
        if len(dates) > 1 and not may_be_ordered:
            yield Finding(
                f"Nothing keeps {listed(dates)} in order. If one always follows another, declare "
                'it in a schema: "rules": [{"order": [FIRST, SECOND]}].'
            )

    def is_empty(self, summary: ColumnSummary) -> bool:
        """Whether a column that is no identifier came out with no value."""
        held = self.contents.get(summary.name)
        return not summary.is_blank and (held.distinct == 0 if held else summary.is_lost)

    def is_constant(self, summary: ColumnSummary) -> bool:
        """Whether it came out with one value. Beside empty cells, one value still varies."""
        if held := self.contents.get(summary.name):
            return not summary.is_blank and held.distinct == 1 and not held.has_gaps
        return summary.values == 1 and not (
            summary.ranges or summary.parents or summary.missing_share
        )

    @property
    def threshold(self) -> int:
        """The most rows that an undeclared value had to be in."""
        # A number or date of declared type gets ranges, and needs no value to be common.
        return max(
            (
                each.threshold or 0
                for each in self.summaries
                if each.origin == DomainOrigin.DISCOVERED or each.type == "text"
            ),
            default=0,
        )

    def _names(self, chosen: Callable[[ColumnSummary], bool]) -> str:
        return listed([each.name for each in self.summaries if chosen(each)], _MOST_NAMES)

    def _shares(self, share_of: Callable[[ColumnSummary], float]) -> str:
        worst = sorted(
            self.summaries, key=lambda each: (each.name not in self.needed, -share_of(each))
        )
        return listed(
            [
                f"{each.name} ({share_of(each):.0%})"
                for each in worst
                if share_of(each) >= MIN_REPORTED_SHARE and not self.is_empty(each)
            ],
            _MOST_NAMES,
        )

    def _unused(self, summary: ColumnSummary) -> tuple[str, ...]:
        held = self.contents.get(summary.name)
        return held.absent if held and summary.is_declared else ()

    def _of_needed(self) -> Iterator[str]:
        for each in (each for each in self.summaries if each.name in self.needed):
            held = self.contents.get(each.name)
            advice = (
                "A larger --epsilon may keep more."
                if each.is_declared
                else "Declare its values in a schema."
            )
            fate = f"{each.name}, which this release is for,"
            if each.is_blank:
                yield f"{fate} was taken for an identifier. If it is none, {HOW_TO_KEEP}."
            elif self.is_empty(each):
                yield f"{fate} came out empty, so nothing can be learnt of it. {advice}"
            elif self.is_constant(each) or (held and held.distinct == 1):
                value = f" {held.present[0]!r}" if held and held.present else ""
                yield f"{fate} came out with the single value{value}. {advice}"
            elif unused := self._unused(each):
                values = listed([*map(repr, unused)], joint="or")
                yield f"{fate} has no rows with {values}. {advice}"

    def _too_small(self) -> Iterator[str]:
        if self.threshold > self.rows / 10:
            yield (
                "Little can survive in a table this small without a schema: a value had to be in "
                f"about {self.threshold:,} of its roughly {counted(self.rows, 'row')} to be kept. "
                "Any undeclared column may have lost rarer values, even if it is not named here. "
                f"Declare the columns: {HOW_TO_DRAFT}"
            )

    def _without_values(self) -> Iterator[str]:
        def others(chosen: Callable[[ColumnSummary], bool]) -> str:
            return self._names(lambda each: each.name not in self.needed and chosen(each))

        def is_unnamed(each: ColumnSummary) -> bool:
            return each.is_lost and bool(each.threshold) and not each.is_stray

        if lost := others(is_unnamed):
            yield (
                f"Not reproduced, because no value is common enough to be safe: {lost}. "
                f"Free text ends this way, as {OTHER} or empty; --ignore leaves it out. If these "
                "are categories or amounts, declare them in a schema."
            )
        if empty := others(lambda e: self.is_empty(e) and not (is_unnamed(e) or e.is_stray)):
            yield f"Came out empty: {empty}."
        if constant := others(self.is_constant):
            yield (
                f"Came out with a single value: {constant}. If there are others, they were too "
                "rare to be seen; declaring them in a schema gives them a chance."
            )

    def _misread(self) -> Iterator[str]:
        if strays := [f"{e.name} ({e.other_share:.0%})" for e in self.summaries if e.is_stray]:
            yield (
                f"Rows hold values that the schema does not allow in {listed(strays)}. Check the "
                "type, format and values that it declares."
            )
        if unclear := self._names(lambda each: each.unclear_dates):
            yield (
                f"Treated as text, because day and month could not be told apart: {unclear}. "
                'Give --dates day-first or --dates month-first, or declare the "format" in a '
                "schema."
            )
        if unclear := self._names(lambda each: each.unclear_numbers):
            yield (
                f"Whether 1.234 has decimals or thousands had to be guessed: {unclear}. "
                "Give --decimal point or --decimal comma."
            )

    def _thinned(self) -> Iterator[str]:
        if short := self._shares(lambda each: each.shortfall):
            yield (
                f"The values that were kept fall short of the rows in {short}. Those rows were "
                "given other values, whose shares are too high. Declaring a column in a schema "
                "brings the lost ones back."
            )
        if rare := self._shares(lambda each: 0.0 if each.is_stray else each.other_share):
            yield (
                f"Rare values became {OTHER}, or empty among numbers, in {rare}. Declaring a "
                "column's values in a schema brings them back."
            )

        if cut := self._shares(lambda each: each.parent_share):
            yield (
                f"Rare codes were cut back to a prefix, written as in 25*, in {cut}. Declaring a "
                "column's values in a schema keeps them whole."
            )

    def _cut_tails(self) -> Iterator[str]:
        if cut := [f"{e.name} ({e.mean_error})" for e in self.summaries if e.mean_shift]:
            yield (
                "A tail too thin to place was cut, which moves the mean of "
                f"{listed(cut, _MOST_NAMES)}. Declaring a column's bounds keeps more of it."
            )

    def _identifiers(self) -> Iterator[str]:
        # Every name is given, since a wrong guess shows only here.
        if names := [e.name for e in self.summaries if e.origin == DomainOrigin.IDENTIFIER]:
            yield (
                f"Withheld as identifiers: {listed(names, most=len(names))}. If one is none, "
                f"{HOW_TO_KEEP}."
            )


def idle_rules(rules: Sequence[Rule], columns: Sequence[Column]) -> list[Finding]:
    """Values that a rule names and its column lacks: a misspelling would forbid nothing."""
    texts = {column.name: column for column in columns if column.notation is None}
    unknown = [
        f"{value!r} in {condition.name}"
        for rule in rules
        for condition in getattr(rule, "conditions", ())
        for value in condition.values
        if condition.name in texts
        and not replace(condition, values=(value,)).shares(texts[condition.name]).any()
    ]
    advice = "It may be rare or misspelt; that part of the rule forbids nothing."
    return [
        Finding(f"A rule names {each}, which is not among its values. {advice}", warning=True)
        for each in unknown
    ]
