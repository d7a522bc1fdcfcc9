"""`evaluate`: one page on what a release is good for, and what it gives away."""

from dataclasses import replace
from typing import Annotated, Any

from tabtrust import options
from tabtrust.errors import InputError
from tabtrust.evaluation.analyses.comparison import compare
from tabtrust.evaluation.analyses.sources import in_database, in_table
from tabtrust.evaluation.comparing import (
    Asked,
    evaluate_database,
    evaluate_table,
    with_analyses,
    with_links,
)
from tabtrust.evaluation.linked.histories import histories, order_of_one_table
from tabtrust.evaluation.linked.opening import are_databases, databases
from tabtrust.evaluation.linked.risk import assess_people
from tabtrust.evaluation.result import Evaluation
from tabtrust.evaluation.risk.attacking import assess
from tabtrust.evaluation.tables import Tables
from tabtrust.fairness.questions import AuditedColumns
from tabtrust.io.layout import ReleaseLayoutOption
from tabtrust.options import Option, kinds, public
from tabtrust.report.content import SMALLEST_CELL, silent
from tabtrust.statistics.regression.formula import formulas


@public
def evaluate(
    real: options.LargeReal,
    synthetic: Annotated[
        Any,
        Option(
            "SYNTHETIC",
            kinds.FILE,
            "The released table or database.",
            example="synthetic.csv",
            in_memory=True,
            parts=options.ON_SPARK,
        ),
    ],
    *,
    analysis: options.Analysis = (),
    target: options.Target = None,
    groups: options.Groups = (),
    outcome: options.Outcome = None,
    positive: options.Positive = None,
    favourable: options.Favourable = None,
    cutoff: options.Cutoff = None,
    cuts: options.Cuts = None,
    reference: options.Reference = None,
    holdout: options.Holdout = None,
    person: options.PersonOrTable = None,
    order: options.Order = (),
    public: options.Public = (),
    ignore: options.Ignore = (),
    schema: options.Keys = None,
    weight: options.Weight = None,
    min_cell: options.MinCell = SMALLEST_CELL,
    layout: ReleaseLayoutOption = None,
    progress: options.Progress = silent,
) -> Evaluation:
    """Measure how well any released table or database stands in for the real one.

    The release is `usable` unless it has a fault that would mislead, such as a wild number, a lost
    value or a broken law. With a `weight`, each column's figures are weighted.

    Each `analysis` is a regression that is fitted to both tables. A conclusion that changes by more
    than chance explains makes the release unusable.

    With a `target`, a model is trained to predict that column. With a `holdout`, the model is
    tested on it, and all that `risk` measures is included. With `groups` and a `target`, both
    tables are audited; the options from `outcome` to `cuts` are those of `synth`.

    In a database, or a table in which a `person` has several rows, the links between rows are
    judged too: children per parent, relations across tables, steps in their `order`, and keys.

    Example:
        >>> real = tabtrust.adult().head(2000).select("age", "sex", "income")
        >>> result = tabtrust.evaluate(real, real.head(1000))
        >>> result.usable, result.copying.proven, result.risk
        (True, False, None)
    """
    roles = AuditedColumns.of(groups, target, outcome, positive, favourable, cutoff)
    if roles is None and reference is not None:
        raise InputError("--reference is for an audit of groups. Give both --groups and --target.")
    asked, models = Asked(target, groups, roles, cuts, reference), formulas(analysis)
    data, share = ([real, synthetic], 1.0) if holdout is None else ([real, synthetic, holdout], 0.5)

    def comparing(stage: str, done: float) -> None:
        progress(stage, done * share)

    def attacking(stage: str, done: float) -> None:
        progress(stage, (1 + done) / 2)

    progress("Reading the tables", 0)
    if are_databases(data, person):
        lined = databases(data, person, order, public, ignore, schema, min_cell, layout, weight)
        analyses = compare([in_database(each, lined) for each in models])
        result, groupings = evaluate_database(lined, asked, comparing)
    else:
        ordered_by = order_of_one_table(person, order, public, schema)
        tables = Tables.open(
            data,
            person=person,
            ignore=ignore,
            smallest_cell=min_cell,
            layout=layout,
            may_sample=holdout is None and not groups and not models,
            weight=weight,
            has_histories=ordered_by is not None,
        )
        analyses = compare([in_table(each, tables) for each in models])
        if tables.released_person is None:
            result, groupings = evaluate_table(tables, asked, comparing)
            risk = None if holdout is None else assess(tables, groupings, attacking)
            return replace(with_analyses(result, analyses), risk=risk)
        lined = histories(tables, ordered_by)
        result, groupings = evaluate_table(tables, asked, comparing)
    comparing("Checking the links between rows", 0.95)
    risk = None if holdout is None else assess_people(lined, groupings, attacking)
    return replace(with_analyses(with_links(result, lined), analyses), risk=risk)
