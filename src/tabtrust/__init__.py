"""Share sensitive tables safely, and find and repair the groups that a model treats wrongly."""

import ast
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tabtrust.version import __version__ as __version__

# The one list of public names. Editors and type checkers read it as imports. At run time each name
# loads on first use, so that `tabtrust --help` does not wait for numba and polars.
if TYPE_CHECKING:
    from tabtrust.applying import Applied as Applied
    from tabtrust.applying import apply as apply
    from tabtrust.data.drafting import Draft as Draft
    from tabtrust.data.drafting import schema as schema
    from tabtrust.datasets import adult as adult
    from tabtrust.dossiers.job import dossier as dossier
    from tabtrust.dossiers.result import Dossier as Dossier
    from tabtrust.dossiers.starter import init_dossier as init_dossier
    from tabtrust.errors import BudgetError as BudgetError
    from tabtrust.errors import InputError as InputError
    from tabtrust.errors import TabtrustError as TabtrustError
    from tabtrust.evaluation.holdout import Split as Split
    from tabtrust.evaluation.holdout import split as split
    from tabtrust.evaluation.job import evaluate as evaluate
    from tabtrust.evaluation.result import Evaluation as Evaluation
    from tabtrust.evaluation.risk.assessment import Assessment as Assessment
    from tabtrust.evaluation.risk_job import risk as risk
    from tabtrust.fairness.audit.job import audit as audit
    from tabtrust.fairness.audit.result import Audit as Audit
    from tabtrust.fairness.calibration.estimator import SubgroupCalibrator as SubgroupCalibrator
    from tabtrust.fairness.calibration.estimator import SubgroupRegressor as SubgroupRegressor
    from tabtrust.fairness.calibration.job import calibrate as calibrate
    from tabtrust.fairness.calibration.repair import Repair as Repair
    from tabtrust.fairness.calibration.results import Calibration as Calibration
    from tabtrust.fairness.calibration.results import PrivateCalibration as PrivateCalibration
    from tabtrust.fairness.impact.job import impact as impact
    from tabtrust.fairness.impact.nyc import NYC as NYC
    from tabtrust.fairness.impact.result import Impact as Impact
    from tabtrust.io.catalogue import Catalogue as Catalogue
    from tabtrust.io.cataloguing import catalogue as catalogue
    from tabtrust.io.layout import Layout as Layout
    from tabtrust.io.spark import OnSpark as OnSpark
    from tabtrust.models import load_model as load_model
    from tabtrust.privacy.ledger import Ledger as Ledger
    from tabtrust.rights.minimising.job import minimize as minimize
    from tabtrust.rights.minimising.result import Minimisation as Minimisation
    from tabtrust.rights.minimising.scheme import Scheme as Scheme
    from tabtrust.rights.minimising.transformer import Minimizer as Minimizer
    from tabtrust.rights.reasons.job import explain as explain
    from tabtrust.rights.reasons.result import Reasons as Reasons
    from tabtrust.rights.scorecard.card import Card as Card
    from tabtrust.rights.scorecard.estimator import ScorecardClassifier as ScorecardClassifier
    from tabtrust.rights.scorecard.forgetting import Certificate as Certificate
    from tabtrust.rights.scorecard.forgetting import forget as forget
    from tabtrust.rights.scorecard.model import Scorecard as Scorecard
    from tabtrust.rights.scorecard.training import Training as Training
    from tabtrust.rights.scorecard.training import train as train
    from tabtrust.rights.sharding import ShardedClassifier as ShardedClassifier
    from tabtrust.statistics.forecast import StatsForecast as StatsForecast
    from tabtrust.statistics.job import stats as stats
    from tabtrust.statistics.job import stats_dry_run as stats_dry_run
    from tabtrust.statistics.regression.formula import ModelFamily as ModelFamily
    from tabtrust.statistics.regression.result import Coefficient as Coefficient
    from tabtrust.statistics.regression.result import Regression as Regression
    from tabtrust.statistics.result import Statistics as Statistics
    from tabtrust.synthesis.aim import AIM as AIM
    from tabtrust.synthesis.chow_liu import chow_liu as chow_liu
    from tabtrust.synthesis.forecast import Forecast as Forecast
    from tabtrust.synthesis.job import dry_run as dry_run
    from tabtrust.synthesis.job import synth as synth
    from tabtrust.synthesis.linked.forecast import LinkedForecast as LinkedForecast
    from tabtrust.synthesis.linked.model import LinkedModel as LinkedModel
    from tabtrust.synthesis.linked.release import LinkedRelease as LinkedRelease
    from tabtrust.synthesis.marginals import NoisyMarginals as NoisyMarginals
    from tabtrust.synthesis.marginals import marginals as marginals
    from tabtrust.synthesis.model import SyntheticModel as SyntheticModel
    from tabtrust.synthesis.mst import MST as MST
    from tabtrust.synthesis.release import Release as Release
    from tabtrust.synthesis.release import sample as sample

_LOADER: Any = __spec__.loader
_HOMES = {
    name.name: str(line.module)
    for block in ast.parse(_LOADER.get_source(__name__)).body
    if isinstance(block, ast.If)
    for line in block.body
    if isinstance(line, ast.ImportFrom)
    for name in line.names
}

# This alone loads at once, since a fork may come before any name is used. It needs no library.
import_module("tabtrust.io.forking").watch()

# Hidden from type checkers, so that they still report a name that does not exist.
if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'tabtrust' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
