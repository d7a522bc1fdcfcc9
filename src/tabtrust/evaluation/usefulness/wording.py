"""The measures of usefulness in sentences, charts and tables."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from tabtrust.aggregates.suppression import marked
from tabtrust.data.binning import describe
from tabtrust.evaluation.scope import Scope
from tabtrust.evaluation.usefulness import association
from tabtrust.evaluation.usefulness.measures import POORLY_KEPT, WELL_KEPT, Associations, Usefulness
from tabtrust.evaluation.usefulness.prediction import MOST_TRAINING_ROWS, Prediction
from tabtrust.evaluation.usefulness.profiles import CellShares, GroupFidelity
from tabtrust.evaluation.usefulness.samples import BaselinedMetric
from tabtrust.report.charts import Bars, Gauge, Gauges, HeatMap
from tabtrust.report.content import Finding, Section, Table
from tabtrust.report.words import counted, listed, percent

_WAYS = {1: "single columns", 2: "pairs of columns", 3: "triples of columns"}
_METRICS = {
    "auc": ("AUC", ".3f"),
    "accuracy": ("accuracy", ".1%"),
    "macro_f1": ("macro F1", ".3f"),
    "r_squared": ("R²", "z.3f"),
}
_RIVALS = "real rows resampled", "synthetic", "columns shuffled"
_MOST_CHARTS = 60
"""The most columns that a page draws."""
_NOTICEABLE = 0.1
"""An error this far beyond resampling is called poor."""


def findings(result: Usefulness, scope: Scope, usable: bool) -> list[Finding]:
    """What the table is good for on average. Unless it is `usable`, nothing is called well kept."""
    found = [
        _columns(result, usable),
        _relations(result, usable),
        model_finding(result.prediction, usable),
    ]
    found += [_outliers(result.prediction), _groups(result, usable)]
    return [*filter(None, found), *left_out(scope, result.identifiers)]


def left_out(scope: Scope, identifiers: Sequence[str]) -> Iterator[Finding]:
    """The columns that no figure covers."""
    if lacking := [*scope.absent, *scope.blank]:
        text = f"{listed(lacking)}. The figures cover the other columns."
        yield Finding(text, lead="Absent or empty in the release:")
    if identifiers := [*scope.keys, *identifiers]:
        text = f"{listed(identifiers)}, as identifiers or free text."
        yield Finding(text, lead="Not scored for usefulness:")


def score_table(result: Usefulness) -> Table:
    """Every headline figure between its yardsticks."""
    rows = []
    for gauge in _gauges(result):
        figures = gauge.best, gauge.value, gauge.worst
        rows.append([gauge.label, *(f"{each:{gauge.format}}" for each in figures)])
    return Table(["", *_RIVALS], rows, numeric=(1, 2, 3))


def chart_sections(result: Usefulness) -> list[Section]:
    """The scores, the associations and the columns."""
    explanation = Finding(
        "Each dot is the synthetic table. On the left is the best that can be expected: real rows "
        "drawn again at random. On the right is a table that keeps no relation between columns. "
        "An error is the share of rows that would have to change for the counts to match."
    )
    # Shuffling leaves single columns as they were, so they have no track to lie on.
    gauges = [each for each in _gauges(result) if _WAYS[1] not in each.label]
    scores = Gauges("Between two yardsticks", gauges, (_RIVALS[0], _RIVALS[2]))
    sections = [Section("Usefulness", [explanation, scores])] if gauges else []
    if result.associations is not None:
        sections.append(_association_section(result.associations, len(result.profiles)))
    return [*sections, _column_section(result)]


def table_sections(result: Usefulness, scope: Scope) -> list[Section]:
    """The worst marginals, and the groups."""
    rows = [
        [
            ", ".join(fault.columns),
            percent(fault.error.synthetic),
            percent(fault.error.resampled),
            *([", ".join(fault.cell.values), *_shares(fault.cell)] if fault.cell else [""] * 3),
        ]
        for closeness in result.closeness
        for fault in closeness.worst
    ]
    header = ["columns", "error", "if resampled", "largest gap", "real", "synthetic"]
    note = Finding(
        "A marginal counts the rows for each combination of a few columns. These are the ones "
        "whose error most exceeds that of resampling, each with the cell in which the tables "
        "differ most. Do not rely on counts like these."
    )
    sections = (
        [Section("Worst marginals", [note, Table(header, rows, (1, 2, 4, 5))])] if rows else []
    )
    return sections + ([_group_section(result, scope)] if result.groups else [])


def method_section(result: Usefulness) -> Section:
    """Enough to reproduce the figures."""
    counts = listed(
        [
            f"all {each.possible:,} {_WAYS[each.way]}"
            if each.marginals == each.possible
            else f"a fixed sample of {each.marginals:,} {_WAYS[each.way]}"
            for each in result.closeness
        ]
    )
    parts = [
        Finding(
            f"Total variation distance, averaged over {counts}. Numbers and dates are cut at the "
            "real deciles, and missing is a value. The yardsticks have as many rows as the "
            "synthetic table. The measures are those of Tao et al. (2021).",
            lead="Error.",
        ),
        Finding(
            "Cramér's V with Bergsma's correction, on the same cells and a column's "
            f"{association.MOST_LABELS} commonest texts. The levels change at "
            f"{listed([*map(str, association.CUTS)])}.",
            lead="Association.",
        ),
    ]
    if (model := result.prediction) is not None:
        tested = (
            "the holdout"
            if model.tested_on == "holdout"
            else "a quarter of the real table, kept from the model on real rows. The release was "
            "made with those rows, which flatters it if it copies them; a holdout avoids that"
        )
        text = (
            f"LightGBM with 100 trees, on at most {MOST_TRAINING_ROWS:,} rows. The left yardstick "
            "is trained on the real rows. Shuffled columns predict nothing, so the right one is a "
            f"constant guess. All are tested on {counted(model.test_rows, 'row')}: {tested}. "
            + (
                "R² is the share of the target's variation that a model explains. Real amounts far "
                "outside the usual range are left out of training and testing."
                if "r_squared" in model.metrics
                else "AUC is the chance that a model ranks two people of different classes "
                "rightly. Macro F1 scores each class from 0 to 1, and averages them."
            )
        )
        parts.append(Finding(text, lead="Model."))
    return Section("How usefulness was measured", parts)


def _gauges(result: Usefulness) -> Iterator[Gauge]:
    for each in result.closeness:
        yield Gauge(f"error in {_WAYS[each.way]}", *each.error)
    if result.associations is not None:
        yield Gauge("pairs with the same association", *result.associations.agreement)
    if result.prediction is not None:
        for metric, between in result.prediction.metrics.items():
            name, spelling = _METRICS[metric]
            label = f"{name} in predicting {result.prediction.target}"
            yield Gauge(label, between.resampled, between.synthetic, between.shuffled, spelling)


def _grade(share: float) -> str:
    return "well" if share >= WELL_KEPT else "partly" if share >= POORLY_KEPT else "poorly"


def _graded(text: str, grade: str, usable: bool, lead: str, neutral: str) -> Finding:
    """An average must not contradict the verdict, which follows the worst finding."""
    if grade == ("poorly" if usable else "well"):
        return Finding(text, usable, neutral)
    return Finding(text, grade == "poorly", lead)


def _columns(result: Usefulness, usable: bool) -> Finding:
    error = result.closeness[0].error
    excess = _excess(error)
    ranked = sorted(result.profiles, key=lambda each: -_excess(each.error))
    far_off = (each for each in ranked if _excess(each.error) >= _NOTICEABLE)
    poor = [f"{each.column} ({each.error.synthetic:.0%})" for each in far_off]
    text = (
        f"On average {percent(error.synthetic)} of rows would have to change for a column's counts "
        f"to match the real ones; chance alone gives {percent(error.resampled)}."
    )
    text += f" Far off: {listed(poor)}." if poor else ""
    grade = "well" if excess < 0.03 else "partly" if excess < _NOTICEABLE else "poorly"
    subject = "Most single columns" if poor and grade == "well" else "Single columns"
    return _graded(text, grade, usable, f"{subject} are {grade} kept.", "Counts of single columns.")


def _relations(result: Usefulness, usable: bool) -> Finding | None:
    if result.associations is None:
        return None
    agreement, pairs = result.associations.agreement, result.closeness[1]
    text = (
        f"{agreement.synthetic:.0%} of pairs of columns are as strongly associated as in the real "
        f"table, against {agreement.resampled:.0%} for a resample and {agreement.shuffled:.0%} for "
        f"shuffled columns. Counts of pairs are off by {percent(pairs.error.synthetic)}"
    )
    if pairs.worst:
        first = pairs.worst[0]
        text += f", and most for {' with '.join(first.columns)} ({first.error.synthetic:.0%})"
    # Where shuffling does little more harm than chance, a place between the two means nothing.
    telling = (
        agreement.kept if 1 - agreement.shuffled > 2 * (1 - agreement.resampled) else None,
        pairs.error.kept if pairs.error.shuffled > 2 * pairs.error.resampled else None,
    )
    kept = [each for each in telling if each is not None]
    if not kept:
        return Finding(f"{text}.", lead="Relations are too weak, for so few rows, to be judged.")
    grade = _grade(float(np.mean(kept)))
    lead = f"Relations between columns are {grade} kept."
    return _graded(f"{text}.", grade, usable, lead, "Relations between columns.")


def model_finding(prediction: Prediction | None, usable: bool) -> Finding | None:
    """How a model trained on the release does, if one was asked for."""
    if prediction is None:
        return None
    metric, scores = next(iter(prediction.metrics.items()))
    name, spelling = _METRICS[metric]
    text = (
        f"Tested on real people, its {name} is {scores.synthetic:{spelling}}, against "
        f"{scores.resampled:{spelling}} if trained on the real rows and "
        f"{scores.shuffled:{spelling}} for a blind guess."
    )
    if scores.kept is None or scores.resampled < scores.shuffled + 0.02:
        return Finding(text, lead=f"Even the real rows do not predict {prediction.target}.")
    grade = _grade(scores.kept)
    how = "less well" if grade == "partly" else grade
    lead = f"A model trained on it predicts {prediction.target} {how}."
    return _graded(text, grade, usable, lead, f"A model of {prediction.target} trained on it.")


def _outliers(prediction: Prediction | None) -> Finding | None:
    if prediction is None or not prediction.synthetic_outliers_left_out:
        return None
    kept = prediction.synthetic_outliers - prediction.synthetic_outliers_left_out
    text = (
        f"{counted(prediction.synthetic_outliers_left_out, 'synthetic value')} of "
        f"{prediction.target} far outside the usual real range had no part in that model. Remove "
        "such values before you train on the release."
    )
    return Finding(text + f" Another {kept:,} were kept, and count against it." * bool(kept), True)


def _excess(error: BaselinedMetric) -> float:
    return error.synthetic - error.resampled


def _groups(result: Usefulness, usable: bool) -> Finding | None:
    if not result.groups:
        return None
    ranked = sorted(result.groups, key=lambda each: -_excess(each.one_way))
    poor = [each for each in ranked if _excess(each.one_way) >= _NOTICEABLE]
    if not poor:
        text = f"On the other columns, none is {100 * _NOTICEABLE:.0f} points worse than chance."
        return Finding(text, lead="No group is far off." if usable else "Groups.")
    names = []
    for each in poor[:4]:
        error = f"off by {each.one_way.synthetic:.0%}"
        names.append(
            f"{_name(each)} ({'no synthetic rows' if each.cell.synthetic == 0 else error})"
        )
    lead = f"Poorly kept: {len(poor)} of {counted(len(ranked), 'group')}."
    return Finding(f"{'The worst are ' * (len(poor) > 4)}{'; '.join(names)}.", True, lead)


def _name(group: GroupFidelity) -> str:
    return describe(group.columns, group.cell.values)


def _shares(cell: CellShares) -> list[str]:
    return [
        "hidden" if share is None else marked(percent(share), cell.approximate)
        for share in (cell.real, cell.synthetic)
    ]


def _association_section(found: Associations, columns: int) -> Section:
    real, synthetic = (association.levels(np.array(each)) for each in (found.real, found.synthetic))
    pairs = combinations(range(len(found.columns)), 2)
    changed = frozenset(pair for pair in pairs if real[pair] != synthetic[pair])
    note = (
        "How strongly each pair of columns goes together. A dot marks a pair whose level changed."
    )
    if len(found.columns) < columns:
        note += f" These are the {len(found.columns)} columns with the strongest associations."
    return Section(
        "Associations",
        [
            Finding(note),
            HeatMap("Real", found.columns, real.tolist(), association.LEVELS),
            HeatMap("Synthetic", found.columns, synthetic.tolist(), association.LEVELS, changed),
        ],
    )


def _column_section(result: Usefulness) -> Section:
    shown, note = list(result.profiles), "The share of rows with each value."
    if len(shown) > _MOST_CHARTS:
        shown = sorted(shown, key=lambda each: -_excess(each.error))[:_MOST_CHARTS]
        note += f" These are the {_MOST_CHARTS} columns that are furthest off."
    if any(cell.real is None for each in shown for cell in each.cells):
        note += " A hidden bar has few real people, or none."
    charts = [
        Bars(
            each.column,
            [cell.values[0] for cell in each.cells],
            {
                "real": [cell.real for cell in each.cells],
                "synthetic": [cell.synthetic for cell in each.cells],
            },
        )
        # Charts of like height side by side leave no holes in the page.
        for each in sorted(shown, key=lambda each: -len(each.cells))
    ]
    return Section("Columns", [Finding(note), *charts])


def _group_section(result: Usefulness, scope: Scope) -> Section:
    def cells(error: BaselinedMetric | None) -> list[str]:
        if error is None:
            return ["", ""]
        return [percent(error.synthetic), f"{percent(error.resampled)} / {percent(error.shuffled)}"]

    rows = [
        [
            _name(each) + " (poor)" * (_excess(each.one_way) >= _NOTICEABLE),
            *(*_shares(each.cell), *cells(each.one_way), *cells(each.two_way)),
        ]
        for each in result.groups
    ]
    between = "resampled / shuffled"
    header = [
        "group",
        "real share",
        "synthetic share",
        "column error",
        between,
        "pair error",
        between,
    ]
    note = Finding(
        "The error among each group's own rows, on the other columns. Small groups are noisy even "
        f"when resampled. Groups of fewer than {scope.smallest_cell} people are not listed, nor "
        "more than the 40 largest of a kind."
    )
    return Section("Usefulness by group", [note, Table(header, rows, numeric=range(1, 7))])
