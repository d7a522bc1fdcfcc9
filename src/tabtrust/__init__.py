"""Share sensitive tables safely, and find and repair the groups that a model treats wrongly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tabtrust.version import __version__ as __version__

if TYPE_CHECKING:
    from tabtrust.applying import apply
    from tabtrust.data.drafting import schema
    from tabtrust.datasets import adult
    from tabtrust.dossiers.job import dossier
    from tabtrust.dossiers.result import Dossier
    from tabtrust.dossiers.starter import init_dossier
    from tabtrust.errors import BudgetError, InputError, TabtrustError
    from tabtrust.evaluation.holdout import Split, split
    from tabtrust.evaluation.job import Evaluation, evaluate
    from tabtrust.evaluation.risk.assessment import Assessment
    from tabtrust.evaluation.risk.job import risk
    from tabtrust.fairness.audit.job import audit
    from tabtrust.fairness.audit.result import Audit
    from tabtrust.fairness.calibration.estimator import SubgroupCalibrator
    from tabtrust.fairness.calibration.job import calibrate
    from tabtrust.fairness.calibration.repair import Repair
    from tabtrust.fairness.impact.job import impact
    from tabtrust.fairness.impact.nyc import NYC
    from tabtrust.fairness.impact.result import Impact
    from tabtrust.io.layout import Layout
    from tabtrust.io.spark import OnSpark
    from tabtrust.models import load_model
    from tabtrust.privacy.ledger import Ledger
    from tabtrust.rights.minimising.job import minimize
    from tabtrust.rights.minimising.transformer import Minimizer
    from tabtrust.rights.reasons.job import explain
    from tabtrust.rights.scorecard.forgetting import forget
    from tabtrust.rights.scorecard.model import Scorecard
    from tabtrust.rights.scorecard.training import train
    from tabtrust.rights.sharding import ShardedClassifier
    from tabtrust.synthesis.aim import AIM
    from tabtrust.synthesis.chow_liu import chow_liu
    from tabtrust.synthesis.job import dry_run, synth
    from tabtrust.synthesis.marginals import marginals
    from tabtrust.synthesis.model import SyntheticModel
    from tabtrust.synthesis.mst import MST
    from tabtrust.synthesis.release import Release, sample


# This alone loads at once, since a fork may come before any name is used. It needs no library.
import_module("tabtrust.io.forking").watch()

# Names load on first use, so that `tabtrust --help` does not wait for numba and polars.
_HOMES = {
    "applying": ("apply",),
    "fairness.calibration.estimator": ("SubgroupCalibrator",),
    "fairness.calibration.job": ("calibrate",),
    "fairness.calibration.repair": ("Repair",),
    "datasets": ("adult",),
    "errors": ("BudgetError", "InputError", "TabtrustError"),
    "evaluation.holdout": ("Split", "split"),
    "evaluation.job": ("Evaluation", "evaluate"),
    "evaluation.risk.assessment": ("Assessment",),
    "evaluation.risk.job": ("risk",),
    "dossiers.job": ("dossier",),
    "dossiers.result": ("Dossier",),
    "dossiers.starter": ("init_dossier",),
    "fairness.audit.job": ("audit",),
    "fairness.audit.result": ("Audit",),
    "fairness.impact.job": ("impact",),
    "fairness.impact.nyc": ("NYC",),
    "fairness.impact.result": ("Impact",),
    "models": ("load_model",),
    "privacy.ledger": ("Ledger",),
    "rights.minimising.job": ("minimize",),
    "rights.minimising.transformer": ("Minimizer",),
    "rights.reasons.job": ("explain",),
    "rights.scorecard.forgetting": ("forget",),
    "rights.scorecard.model": ("Scorecard",),
    "rights.scorecard.training": ("train",),
    "rights.sharding": ("ShardedClassifier",),
    "synthesis.aim": ("AIM",),
    "synthesis.chow_liu": ("chow_liu",),
    "synthesis.job": ("dry_run", "synth"),
    "synthesis.marginals": ("marginals",),
    "synthesis.model": ("SyntheticModel",),
    "synthesis.mst": ("MST",),
    "synthesis.release": ("Release", "sample"),
    "io.layout": ("Layout",),
    "io.spark": ("OnSpark",),
    "data.drafting": ("schema",),
}

__all__ = [
    "AIM",
    "MST",
    "NYC",
    "Assessment",
    "Audit",
    "BudgetError",
    "Dossier",
    "Evaluation",
    "Impact",
    "InputError",
    "Layout",
    "Ledger",
    "Minimizer",
    "OnSpark",
    "Release",
    "Repair",
    "Scorecard",
    "ShardedClassifier",
    "Split",
    "SubgroupCalibrator",
    "SyntheticModel",
    "TabtrustError",
    "adult",
    "apply",
    "audit",
    "calibrate",
    "chow_liu",
    "dossier",
    "dry_run",
    "evaluate",
    "explain",
    "forget",
    "impact",
    "init_dossier",
    "load_model",
    "marginals",
    "minimize",
    "risk",
    "sample",
    "schema",
    "split",
    "synth",
    "train",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"tabtrust.{module}"), name)
    raise AttributeError(f"module 'tabtrust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
