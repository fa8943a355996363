"""Both estimators as scikit-learn citizens."""

import numpy as np
import pytest
from explainer.oracle import normal_rows
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

from fourier_shap import FourierShapExplainer, FourierSurrogate


def any_width(X):
    X = np.asarray(X.toarray() if sparse.issparse(X) else X, float)
    return np.nansum(np.tanh(X), axis=1) + np.cos(np.nansum(X, axis=1)) / 10


SETTINGS = {"max_atoms": 12, "n_samples": 256}
ESTIMATORS = [
    FourierSurrogate(any_width, **SETTINGS),
    FourierShapExplainer(any_width, surrogate=FourierSurrogate(**SETTINGS)),
]


@checks.parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=["surrogate", "explainer"])
@pytest.mark.parametrize(
    "check",
    [
        checks.check_dataframe_column_names_consistency,
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_output_transform_pandas,
    ],
)
def test_names_and_set_output(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.fixture(scope="module")
def problem():
    X = normal_rows(90, 4)
    y = X @ [1.0, -2, 3, 0]
    return X, y, Ridge().fit(X, y)


def test_grid_search_keeps_the_fitted_model(problem):
    X, y, model = problem
    coef = model.coef_
    explainer = FourierShapExplainer(model, surrogate=FourierSurrogate(**SETTINGS))
    grid = {
        "fouriershapexplainer__tol": [None, 0.1],
        "fouriershapexplainer__surrogate__max_order": [1, 2],
    }
    search = GridSearchCV(
        make_pipeline(explainer, LinearRegression()), grid, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(X, y).best_score_ > 0.999
    assert search.best_estimator_[0].estimator_ is model
    assert model.coef_ is coef
    search = GridSearchCV(
        FourierSurrogate(model), {"max_atoms": [1, 8]}, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(X).best_params_ == {"max_atoms": 8}


def test_only_an_unfitted_model_can_be_tuned(problem):
    with pytest.raises(ValueError, match="already fitted"):
        clone(FourierShapExplainer(problem[2])).set_params(estimator__alpha=5)
    model = Ridge()
    assert clone(FourierShapExplainer(model)).set_params(estimator__alpha=5).estimator.alpha == 5
    assert model.alpha == 1


def test_set_output_survives_a_column_transformer(problem):
    X, _, model = problem
    columns = make_column_transformer((FourierShapExplainer(model), [0, 1, 2, 3]))
    frame = columns.set_output(transform="pandas").fit_transform(X)
    assert frame.columns[2] == "fouriershapexplainer__x2"
    assert_allclose(frame, (X - X.mean(axis=0)) * model.coef_, atol=1e-3)


def test_a_request_for_weights_survives_clone(problem):
    with config_context(enable_metadata_routing=True):
        explainer = FourierShapExplainer(problem[2]).set_fit_request(sample_weight=True)
        assert clone(explainer).get_metadata_routing().fit.requests["sample_weight"] is True
