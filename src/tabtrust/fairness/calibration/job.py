"""`calibrate`: fit a repair to a model's scores."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tabtrust.data import groups as grouping
from tabtrust.data import labels as outcomes
from tabtrust.data.binning import require_few_columns
from tabtrust.data.dataset import Dataset
from tabtrust.data.direction import Favourable, declared_signs
from tabtrust.data.schema import load_schema
from tabtrust.errors import InputError, column_names, require_column, require_whole
from tabtrust.fairness.calibration import private
from tabtrust.fairness.calibration.fitting import RepairMethod, Task
from tabtrust.fairness.calibration.readable import LabelKinds
from tabtrust.fairness.calibration.repair import Repair
from tabtrust.fairness.calibration.results import Calibration, PrivateCalibration
from tabtrust.files import FilePath, paths_among
from tabtrust.io.layout import Layout
from tabtrust.io.reading import open_table
from tabtrust.parsing.rows import spell
from tabtrust.privacy.budget import DEFAULT_DELTA, Budget
from tabtrust.privacy.curator import Curator, check_unit
from tabtrust.privacy.ledger import Ledger, ledger_at
from tabtrust.privacy.receipt import Receipt
from tabtrust.privacy.unit import check_and_charge
from tabtrust.report.content import SMALLEST_CELL
from tabtrust.report.words import listed

_PRIVATE_ALPHA = 0.01


def calibrate(
    data: Any = None,
    *,
    label: Any,
    score: Any = None,
    groups: Any = None,
    method: str | None = None,
    predicates: Mapping[str, Callable[[Any], Any]] | None = None,
    features: Any = None,
    ignore: Sequence[str] = (),
    codes: Sequence[str] = (),
    read_groups: bool = False,
    positive: Any = None,
    weight: Any = None,
    cuts: Mapping[str, Sequence[Any]] | None = None,
    alpha: float | None = None,
    bin_width: float = 0.1,
    gamma: float = 0.01,
    auditor: str = "tree",
    learner: Any = None,
    epsilon: float | None = None,
    delta: float = DEFAULT_DELTA,
    schema: FilePath | Mapping[str, Any] | None = None,
    person: str | None = None,
    rows_per_person: int = 1,
    row_is_person: bool = False,
    ledger: FilePath | Ledger | None = None,
    cutoff: float = 0.5,
    favourable: Favourable = None,
    min_cell: int = SMALLEST_CELL,
    layout: Layout | None = None,
) -> Calibration | PrivateCalibration:
    """Correct a `score`, the probability of the outcome in `label`, for every subgroup.

    Each role names a column of `data`, or is an array. Without a score, the repair starts from 1/2.
    The default `method` is "auto", or "multicalibration" with an `epsilon` or a `learner`. `cutoff`
    and `favourable` only say how the report reckons impact ratios.

    The score reads no identifier, group or protected column, nor a copy of one, unless `features`
    names it or `read_groups` lets the `groups` in. Columns of `codes` are categories, not amounts.
    """
    is_private = epsilon is not None
    name = method or ("multicalibration" if is_private or learner is not None else "auto")
    alpha = _PRIVATE_ALPHA if is_private and alpha is None and name != "auto" else alpha
    chosen = RepairMethod(
        name=name,
        alpha=alpha,
        bin_width=bin_width,
        gamma=gamma,
        auditor=auditor,
        learner=learner,
        read_groups=read_groups,
    )
    if epsilon is not None:
        if name != "multicalibration" or any(
            each is not None for each in (weight, learner, predicates, features)
        ):
            raise InputError(
                "--epsilon gives private multicalibration of the named groups only. Leave out "
                "other methods, weights, features, learners and predicates."
            )
        roles = {
            "label": label,
            "score": score,
            "groups": groups,
            "positive": positive,
            "cuts": cuts,
        }
        unit = {"person": person, "rows_per_person": rows_per_person, "ledger": ledger}
        unit["row_is_person"] = row_is_person
        return _privately(data, chosen, epsilon, delta, schema, layout, **roles, **unit)
    if (schema, person, ledger, rows_per_person) != (None, None, None, 1):
        raise InputError(
            "--schema, --person and --ledger are for a private repair. Give --epsilon too."
        )
    declared_signs(favourable)
    require_whole("--min-cell", min_cell, 1, 10**6)
    if not isinstance(cutoff, int | float) or not 0 <= cutoff <= 1:
        raise InputError(f"--cutoff must be from 0 to 1, not {cutoff!r}.")
    records = Dataset.open(data, layout)
    task = Task.read(
        records,
        chosen,
        label=label,
        score=score,
        groups=groups,
        predicates=predicates,
        features=features,
        ignore=ignore,
        codes=codes,
        positive=positive,
        weight=weight,
        cuts=cuts,
        favourable=favourable,
    )
    return Calibration(
        task.fit(), task, cutoff, task.favourable, min_cell, records.subtitle(), paths_among(data)
    )


def _privately(
    data: Any,
    method: RepairMethod,
    epsilon: float,
    delta: float,
    schema: FilePath | Mapping[str, Any] | None,
    layout: Layout | None,
    **given: Any,
) -> PrivateCalibration:
    """Every check here is of the header and the settings, so that no refusal depends on a row."""
    label, score, person = given["label"], given["score"], given["person"]
    if not isinstance(label, str) or not isinstance(score, str | None):
        raise InputError("A private repair takes a table, and the names of its columns.")
    source, groups = open_table(data, layout), column_names(given["groups"], "--groups")
    require_few_columns(groups)
    named = [
        ("--label", label),
        ("--score", score),
        ("--person", person),
        *(("--groups", each) for each in groups),
    ]
    used = [
        source.names[require_column(name, source.names, role)]
        for role, name in named
        if name is not None
    ]
    if len(set(used)) < len(used):
        raise InputError("A column has two roles. Give each of them a column of its own.")
    check_unit(person, given["rows_per_person"], given["row_is_person"])
    for name in given["cuts"] or {}:
        require_column(name, groups, "--cut")
    cuts = {
        name: grouping.read_cuts(name, False, values)
        for name, values in (given["cuts"] or {}).items()
    }
    declared = load_schema(schema, source.names, person)
    for name in (each for each in groups if each not in cuts):
        declared.require_published(name, "--groups")
    public = private.public_groups(groups, declared, cuts, source.conventions)
    private.check_size(public.values(), method.definition)
    budget = Budget(epsilon, delta, discovers_values=len(public) < len(groups))
    kinds = LabelKinds(label, tuple(map(spell, outcomes.as_list(given["positive"]))))

    curator = Curator(source.parts(), budget, person, int(given["rows_per_person"]))
    book = ledger_at(given["ledger"])
    account = check_and_charge(curator, declared, person, given["row_is_person"], book)
    correction, checks = private.fit(curator, kinds, score, groups, public, method.definition)
    receipt = Receipt.of(budget, person, curator.rows_per_person)
    model = Repair(method.name, score, groups, correction, receipt=receipt)
    return PrivateCalibration(
        model,
        receipt,
        f"{label} is {listed(kinds.positive or ['yes'], joint='or')}",
        checks,
        account,
        paths_among(data, schema, book and book.path),
    )
