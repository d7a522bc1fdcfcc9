"""The analyses in sentences, tables and charts."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from tabtrust.evaluation.analyses.comparison import ComparedAnalysis, ComparedTerm
from tabtrust.evaluation.analyses.conclusions import ConclusionChange, is_significant
from tabtrust.evaluation.analyses.fits import NoEstimate
from tabtrust.evaluation.diagnostics.problems import Problem, ProblemKind
from tabtrust.report.charts import Curves, ForestPlot, ForestRow, Point
from tabtrust.report.content import Finding, Part, Section, Table, Topic
from tabtrust.report.words import counted, listed
from tabtrust.statistics.regression.design import INTERCEPT
from tabtrust.statistics.regression.formula import ModelFamily
from tabtrust.statistics.regression.wording import MODELS, spelt

_LONGER = 1.5
"""From this many times the real rows, a release's intervals are called too narrow. Set by hand."""
_REASONS = {
    NoEstimate.ABSENT: "no complete row has it",
    NoEstimate.NO_REFERENCE: "no complete row has the level that it is compared with",
    NoEstimate.COLLINEAR: "it is constant or follows from other terms",
    NoEstimate.SEPARATION: "it predicts some outcomes perfectly, so its coefficient is infinite",
    NoEstimate.TOO_FEW: "there are no more people than coefficients",
}
_CHANGES = {
    ConclusionChange.REVERSED: "changed sign",
    ConclusionChange.GAINED: "became significant",
    ConclusionChange.LOST: "is no longer significant",
    ConclusionChange.SIZE: "changed in size",
}


def problems(analyses: Sequence[ComparedAnalysis]) -> Iterator[Problem]:
    """Each changed conclusion that chance does not explain."""
    kind = ProblemKind.CONCLUSION
    for number, each in enumerate(analyses, 1):
        where = f"In analysis {number}, "
        if each.lacking or not each.rows[1]:
            what = f"values of {listed(each.lacking)}" if each.lacking else "complete row"
            detail = f'"{each.formula}" cannot be fitted: the release has no {what}.'
            yield Problem(kind, each.lacking or each.columns, True, detail=detail)
            continue
        for term in (own for own in each.terms if own.beyond_chance):
            read = [name for name in each.columns[1:] if name in term.name]
            # One name may be the start of another.
            read = [name for name in read if not any(name in own != name for own in read)]
            real, synthetic = (
                own.value if own.defined else None for own in (term.real, term.synthetic)
            )
            detail = where * (len(analyses) > 1) + _sentence(term, each.family)
            yield Problem(kind, (each.columns[0], *read), term.misleads, real, synthetic, detail)


def findings(analyses: Sequence[ComparedAnalysis]) -> Iterator[Finding]:
    """One for each analysis that could be fitted."""
    for number, each in enumerate(analyses, 1):
        terms = [own for own in each.terms if own.name != INTERCEPT and own.real.defined]
        if not each.rows[1]:
            continue
        changed = [own for own in terms if own.change]
        by_chance = [f"{own.name} ({own.change})" for own in changed if not own.beyond_chance]
        overlaps = [own.overlap for own in terms if own.overlap is not None]
        unfitted = [own.name for own in each.terms if not own.real.defined]
        texts = [
            f"Intervals overlap by {sum(overlaps) / max(len(overlaps), 1):.0%} on average."
            * bool(overlaps),
            f"Chance could explain the change in {listed(by_chance, 4)}." * bool(by_chance),
            f"The real rows give no estimate for {listed(unfitted, 4)}." * bool(unfitted),
            f"The release has {each.rows[1] / each.rows[0]:.1f} times the real rows, so its "
            "intervals are too narrow." * (each.rows[1] >= _LONGER * each.rows[0]),
        ]
        held = f"{len(terms) - len(changed)} of {counted(len(terms), 'term')}"
        where = f"analysis {number}, " * (len(analyses) > 1)
        lead = f'In {where}"{each.formula}", ' + (
            f"the conclusion holds for {held}." if terms else "no conclusion could be compared."
        )
        yield Finding(" ".join(filter(None, texts)), bool(changed), lead)


def digest(analyses: Sequence[ComparedAnalysis]) -> list[Finding | Table]:
    """For a terminal."""
    return [
        part
        for each in analyses
        for part in (Finding(_model(each), lead=f"{each.formula}:"), _table(each))
    ]


def sections(analyses: Sequence[ComparedAnalysis], min_cell: int) -> Iterator[Section]:
    """One for all of them."""
    note = Finding(
        "Each model was fitted to both tables. Intervals are at 95%, and a term is significant if "
        "its interval leaves out a coefficient of 0. The overlap is the mean share of each "
        "interval that the other covers: about 80% for a resample of the real rows. The release's "
        "intervals are those that its users would get, and do not count privacy noise."
    )
    if analyses:
        parts = list[Part]()
        for number, each in enumerate(analyses, 1):
            parts += [Topic(f"{number}. " * (len(analyses) > 1) + each.formula)]
            parts += _parts(each, min_cell)
        yield Section("Analyses", [note, *parts])


def _parts(analysis: ComparedAnalysis, min_cell: int) -> Iterator[Part]:
    yield Finding(_model(analysis))
    yield _table(analysis)
    reasons = {why: None for each in analysis.terms for why in (each.no_real, each.no_synthetic)}
    notes = [f'"{why.capitalize()}" means that {_REASONS[why]}.' for why in reasons if why]
    if analysis.hidden_terms:
        hidden = counted(analysis.hidden_terms, "term")
        notes.append(f"Fitted but not shown: {hidden} resting on fewer than {min_cell} people.")
    if notes:
        yield Finding(" ".join(notes))
    if rows := [_forest_row(each) for each in analysis.terms if each.name != INTERCEPT]:
        title = f"{MODELS[analysis.family][1].capitalize()}s, with their intervals"
        yield ForestPlot(
            title, ("real", "synthetic"), rows, analysis.family is not ModelFamily.LINEAR
        )
    if analysis.curves and min_cell > 1:
        yield Finding(
            f"The Kaplan-Meier curves are rounded. Each point follows the events of {min_cell} "
            f"people or more, and a curve stops before fewer than {min_cell} are left."
        )
    for variable, curves in groupby(analysis.curves, lambda each: each.variable):
        series = {
            f"{side}{f': {each.level}' * (each.level is not None)}": [
                Point(own.time, own.survival, own.survival, own.survival) for own in points
            ]
            for each in curves
            for side, points in (("real", each.real), ("synthetic", each.synthetic))
        }
        title = f"Survival by {variable}" if variable else "Survival of everyone"
        yield Curves(title, series, analysis.time or "", "without the event", paired=True)


def _model(analysis: ComparedAnalysis) -> str:
    model, ratio = MODELS[analysis.family]
    references = [f"{level} for {label}" for label, level in analysis.references.items()]
    texts = [
        "{} of about {:,} real and {:,} synthetic rows.".format(model, *analysis.rows),
        f"The event is that {analysis.event}." * bool(analysis.event),
        f"Coefficients are logarithms of {ratio}s." * (analysis.family is not ModelFamily.LINEAR),
        "Intervals use sandwich (robust) errors, since counts often vary more than a Poisson "
        "model assumes." * (analysis.family is ModelFamily.POISSON),
        f"The reference is {listed(references, 12)}." * bool(references),
        "Rows are weighted." * analysis.weighted,
        "Errors are clustered by person." * analysis.clustered,
    ]
    return " ".join(filter(None, texts))


def _table(analysis: ComparedAnalysis) -> Table:
    def conclusion(term: ComparedTerm) -> str:
        if term.change:
            grade = "misleads" if term.misleads else "warning" if term.beyond_chance else "chance"
            return f"{term.change} ({grade})"
        if term.name == INTERCEPT or not term.real.defined:
            return ""
        return "both significant" if is_significant(term.real) else "neither significant"

    rows = [
        [
            each.name,
            each.no_real or spelt(each.real),
            each.no_synthetic or spelt(each.synthetic),
            "" if each.overlap is None else f"{each.overlap:.0%}",
            conclusion(each),
        ]
        for each in analysis.terms
    ]
    marked = [at for at, each in enumerate(analysis.terms) if each.misleads]
    return Table(["term", "real", "synthetic", "overlap", "conclusion"], rows, (1, 2, 3), marked)


def _forest_row(term: ComparedTerm) -> ForestRow:
    real, synthetic = (
        why or (each.value * term.unit, each.low * term.unit, each.high * term.unit)
        for each, why in ((term.real, term.no_real), (term.synthetic, term.no_synthetic))
    )
    label = term.name + f", per {term.unit:,g}" * (term.unit != 1)
    return ForestRow(label, (real, synthetic), term.misleads)


def _sentence(term: ComparedTerm, family: ModelFamily) -> str:
    if term.no_synthetic:
        return f"{term.name} has no estimate in the release: {_REASONS[term.no_synthetic]}."
    real, synthetic = (
        spelt(each, family is not ModelFamily.LINEAR) for each in (term.real, term.synthetic)
    )
    change, figure = _CHANGES[term.change or ConclusionChange.SIZE], MODELS[family][1]
    return f"{term.name} {change}: its {figure} is {synthetic}, and the real one is {real}."
