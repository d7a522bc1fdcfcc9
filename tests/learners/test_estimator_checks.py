"""scikit-learn's own checks of the estimators."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils import estimator_checks

from tabtrust import (
    Minimizer,
    ScorecardClassifier,
    ShardedClassifier,
    SubgroupCalibrator,
    SubgroupRegressor,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ESTIMATORS = [
    Minimizer(),
    ScorecardClassifier(),
    ShardedClassifier(LogisticRegression(), shards=3),
    SubgroupCalibrator(),
    SubgroupRegressor(),
]
SAMPLING_WEIGHTS = (
    "A correction is kept only if the rows bear it out, and a row with a sampling weight of 3 is "
    "one row's evidence, where three repeats of it would count as three."
)


def expected_failures(estimator):
    if not isinstance(estimator, SubgroupCalibrator):
        return {}
    return {
        "check_sample_weight_equivalence_on_dense_data": SAMPLING_WEIGHTS,
        "check_sample_weight_equivalence_on_sparse_data": SAMPLING_WEIGHTS,
    }


@estimator_checks.parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=expected_failures, xfail_strict=True
)
def test_the_common_checks(estimator, check):
    check(estimator)


# scikit-learn runs the rest on its own estimators, but leaves them out of the common list.
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_the_check_of_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_the_checks_of_a_transformers_output(check):
    check("Minimizer", Minimizer())
