"""`calibrate` with an epsilon: its checks, and the repair with its receipt."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabtrust.data.binning import require_few_columns
from tabtrust.data.groups import read_cuts
from tabtrust.data.labels import as_list
from tabtrust.errors import InputError, require_column
from tabtrust.fairness.calibration import private
from tabtrust.fairness.calibration.base_score import BaseScore
from tabtrust.fairness.calibration.fitting import RepairMethod
from tabtrust.fairness.calibration.readable import LabelKinds
from tabtrust.fairness.calibration.repair import Repair
from tabtrust.fairness.calibration.results import PrivateCalibration
from tabtrust.parsing.rows import spell
from tabtrust.privacy.job import PrivateJob
from tabtrust.privacy.receipt import Receipt
from tabtrust.report.words import listed


def calibrate_privately(
    job: PrivateJob,
    method: RepairMethod,
    *,
    label: str,
    score: str | None,
    groups: tuple[str, ...],
    positive: Any,
    cuts: Mapping[str, Sequence[Any]],
) -> PrivateCalibration:
    """Every check here is of the header and the settings, so that no refusal depends on a row."""
    _check_roles(job, label, score, groups)
    for name in cuts:
        require_column(name, groups, "--cut")
    starts = {name: read_cuts(name, False, values) for name, values in cuts.items()}
    for name in (each for each in groups if each not in cuts):
        job.schema.require_published(name, "--groups")
    public = private.public_groups(groups, job.schema, starts, job.source.conventions)
    private.check_size(public.values(), method.definition)
    kinds = LabelKinds(label, tuple(map(spell, as_list(positive))))

    correction, checks = private.fit(job, kinds, score, groups, public, method.definition)
    receipt = Receipt.of(job.budget)
    return PrivateCalibration(
        Repair(
            method.name, BaseScore((score,) if score else ()), groups, correction, receipt=receipt
        ),
        receipt,
        f"{label} is {listed(kinds.positive or ['yes'], joint='or')}",
        checks,
        job.curator.account,
        job.inputs,
    )


def _check_roles(job: PrivateJob, label: str, score: str | None, groups: Sequence[str]) -> None:
    require_few_columns(groups)
    roles = [("--label", label), ("--score", score), ("--person", job.budget.unit.person)]
    roles += [("--groups", each) for each in groups]
    names = job.source.names
    used = [require_column(name, names, role) for role, name in roles if name is not None]
    if len(set(used)) < len(used):
        raise InputError("A column has two roles. Give each of them a column of its own.")
