"""What is compared between groups: decisions, scores, the stages of a funnel, or an amount."""

from dataclasses import dataclass, replace

import numpy as np

from tabtrust.aggregates.condensing import Condensed
from tabtrust.arrays import Floats, Ints
from tabtrust.data.direction import Directions, Favourable
from tabtrust.data.groups import require_one_spelling
from tabtrust.data.labels import Classes, Weights, YesNo, amounts, frequencies, positives
from tabtrust.data.values import unfinished
from tabtrust.errors import InputError, verbatim
from tabtrust.fairness.impact.funnel import Funnel
from tabtrust.fairness.impact.means import good_end
from tabtrust.fairness.impact.persons import Repeats
from tabtrust.fairness.impact.selection import Selection
from tabtrust.parsing.rows import Rows, spell

_OTHER_DECISIONS = "; or give --each-class for tables of each, or --selected if it holds counts"


@dataclass(frozen=True, eq=False)
class ComparedOutcome:
    """There are `selections`, a `funnel` or `amounts`; or else scores, to be cut at their median.

    The `basis` is the role that they came from. A `high` value of it is good for the person.
    """

    basis: str
    directions: Directions
    selections: tuple[Selection, ...] = ()
    funnel: Funnel | None = None
    amounts: Floats | None = None

    @classmethod
    def of(
        cls, table: Condensed, cutoff: float | None, each_class: bool, favourable: Favourable
    ) -> "ComparedOutcome":
        """By the roles of the `table`."""
        table, roles = replace(table, hint=_OTHER_DECISIONS), table.roles
        if roles.stages:
            return cls._of_stages(replace(table, hint=""), favourable)
        wanted = table.wanted
        if roles.amount is not None:
            sign, doubts = good_end(roles.amount, favourable)
            directions = Directions({"amount": sign or 1}, not sign, doubts)
            return cls("amount", directions, amounts=amounts(table.rows, roles.amount, "amount"))
        if each_class:
            column = table.classes["decision"].without(table.left_out)
            named = column.answers([*column.matches(wanted), "None"])
            require_one_spelling(column.name, named)
            if not named:
                raise InputError(f"The decision column {column.name!r} is empty. Check the file.")
            known = column.where(named)
            selections = (
                Selection(
                    column.where([each]).astype(float), known, f"{column.name} is {each}", each
                )
                for each in column.matches(wanted) or named
            )
            return cls("decision", Directions({"decision": 1}, assumed=False), (*selections,))
        if roles.selected is not None:
            directions = Directions.of_one("decision", roles.selected, favourable)
            high = directions.end("decision") == "high"
            counted = _counted(table.rows, roles.selected, table.weights, high)
            return cls("selected", replace(directions, assumed=False), (counted,))
        found = cls("score" if roles.decision is None else "decision", table.directions(favourable))
        if roles.decision is not None:
            made = table.decision
        elif cutoff is None:
            return found
        else:
            assert table.scores is not None and roles.score is not None
            made = YesNo.at_or_above(table.scores, roles.score, cutoff)
            _require_on_scale(cutoff, table.scores, roles.score)
        return replace(found, selections=(Selection.of(_good(made, found.high, favourable)),))

    @classmethod
    def _of_stages(cls, table: Condensed, favourable: Favourable) -> "ComparedOutcome":
        """Each stage has its own direction, and those of the values named that it holds."""
        names = table.roles.stages
        columns = [Classes.of(table.rows, name, "decision") for name in names]
        wanted = positives(table.positive, columns)
        left_out = positives(table.leave_out, columns, "--leave-out")
        decisions, ends = [], []
        for column in columns:
            made = YesNo.of(
                column, "decision", column.matches(wanted), "", column.matches(left_out)
            )
            ends.append(Directions.of_one("decision", column.name, favourable, made.positive))
            decisions.append(_good(made, ends[-1].end("decision") == "high", favourable))
        doubts = tuple(doubt for each in ends for doubt in each.doubts)
        directions = Directions(ends[-1].signs, all(each.assumed for each in ends), doubts)
        return cls("decision", directions, funnel=Funnel.of(names, decisions))

    @property
    def high(self) -> bool:
        """Whether a high value, or yes, is good for the person."""
        return self.directions.end("decision" if self.basis == "selected" else self.basis) == "high"

    def merged(self, repeats: Repeats, scores: Floats | None) -> tuple["ComparedOutcome", Ints]:
        """With each person's best outcome, or their mean amount; and a row for each person."""
        if self.funnel is not None:
            rows = repeats.best(self.funnel.progress)
            return replace(self, funnel=self.funnel.take(rows)), rows
        if self.amounts is not None:
            rows = repeats.best(1.0 * ~np.isnan(self.amounts))
            return replace(self, amounts=repeats.mean(self.amounts)), rows
        if self.basis == "score" and scores is not None:
            rows = repeats.best(scores if self.high else -scores)
        else:
            # No class is better than another, so a person's first counts.
            first = self.selections[0]
            rows = repeats.best(first.known * (1 + first.share * (first.label is None)))
        return replace(self, selections=tuple(each.take(rows) for each in self.selections)), rows


def _good(made: YesNo, high: bool, favourable: Favourable) -> YesNo:
    if not high and len(made.negative) > 1 and (favourable is None or unfinished(made.negative)):
        raise InputError(
            f"Everyone for whom {verbatim(made.otherwise)} would count as selected. Name the good "
            "values with --positive, and any that are no decision with --leave-out."
        )
    return made if high else ~made


def _counted(rows: Rows, name: str, weights: Weights, high: bool) -> Selection:
    selected = frequencies(rows, name, "selected", blanks=True)
    if (over := np.flatnonzero(selected > weights.people)).size:
        place = rows.place(over[0]).capitalize()
        raise InputError(f"{place} has more in {name!r} than its --count. Correct it.")
    blank, share = np.isnan(selected), selected / weights.people.clip(min=1)
    rule = f"they are {'' if high else 'not '}counted in {name}"
    share = np.nan_to_num(share if high else 1 - share)
    return Selection(share, np.ones(len(share), dtype=bool), rule, undecided=blank)


def _require_on_scale(cutoff: float, scores: Floats, name: str) -> None:
    """Off the scale, every ratio is 1 and passes. A probability may truly be reached by nobody."""
    low, high = np.nanmin(scores), np.nanmax(scores)
    if not (low < cutoff <= high or 0 <= min(low, cutoff) <= max(high, cutoff) <= 1):
        raise InputError(
            f"Every {name!r} is on one side of --cutoff {spell(cutoff)}, so there is nothing to "
            "compare. Give a cut-off on the scale of the scores."
        )
