import numpy as np
import pandas as pd
import pytest
from selector.plain import KINDS, target, walks
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import estimator_checks

import functional_select as fs

TRANSFORMERS = [
    fs.PointValues(),
    fs.LocalAverages(3),
    fs.OccupationMeasure(3),
    fs.UpCrossings(3),
    fs.NormPowers(),
    fs.Moments(),
    fs.FunctionalPCA(),
    fs.BlindingSelector("pca", n_features_to_select=1),
    fs.BlindingSelector("pca", features=fs.LocalAverages(3), n_features_to_select=1),
]
OTHERS = [
    fs.FunctionalLinearRegression(),
    fs.FunctionOnFunctionRegression(),
    fs.BlindingSelector("matching", n_features_to_select=1),
    fs.BlindingSelector(fs.ScalarRegressionError(), n_features_to_select=1),
    fs.BlindingSelectorCV("scalar_regression", cv=2, max_features=2, blinding="linear"),
]
pytestmark = pytest.mark.filterwarnings("ignore:The model has no skill")


def expected_failures(estimator):
    if getattr(estimator, "features", "") is None:
        return {"check_estimators_nan_inf": "transform accepts NaN in a point that it drops"}
    return {}


@estimator_checks.parametrize_with_checks(
    TRANSFORMERS + OTHERS, expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_checks_of_names(estimator, check):
    check(type(estimator).__name__, estimator)


def test_grid_search_with_labels():
    curves = np.random.default_rng(0).normal(size=(90, 12))
    labels = target("matching", curves)
    selector = fs.BlindingSelector(fs.MatchingError(KNeighborsClassifier()), max_features=2)
    options = {
        "n_neighbors": [3, 5],
        "tol": [0.3, 0.4],
        "features": [fs.Moments(2), None],
        "objective__estimator__n_neighbors": [9],
    }
    search = GridSearchCV(
        make_pipeline(selector, LogisticRegression()),
        {f"blindingselector__{name}": values for name, values in options.items()},
        cv=2,
        error_score="raise",
    )
    with pytest.warns(match="No subset"):
        search.fit(curves, labels)
    assert search.best_estimator_[0].features is None
    assert search.best_estimator_[0].objective_.estimator_.n_neighbors == 9


def test_grid_search_without_labels():
    search = GridSearchCV(
        fs.BlindingSelector("pca", n_features_to_select=2),
        {"n_neighbors": [4, 40], "features": [fs.UpCrossings(3), fs.LocalAverages(4)]},
        cv=3,
    ).fit(walks(90, 20))
    assert search.best_params_["n_neighbors"] == 4
    assert isinstance(search.best_params_["features"], fs.LocalAverages)


def test_clone_drops_the_fit_of_a_model_unless_it_is_frozen():
    curves = walks()
    model = LogisticRegression().fit(curves, target("matching", curves))
    selector = fs.BlindingSelector(fs.MatchingError(model), n_features_to_select=1)
    assert not hasattr(clone(selector).objective.estimator, "coef_")
    frozen = clone(selector.set_params(objective__estimator=FrozenEstimator(model))).fit(curves)
    assert frozen.objective_.estimator_.estimator is model
    assert frozen.affine_


def test_groups_are_routed():
    curves, groups = walks(), np.arange(60) // 5
    with config_context(enable_metadata_routing=True):
        selector = fs.BlindingSelector("pca", n_features_to_select=1).set_fit_request(groups=True)
        options = {"cv": GroupKFold(2), "return_estimator": True, "return_indices": True}
        result = cross_validate(selector, curves, params={"groups": groups}, **options)
    rows = result["indices"]["train"][0]
    assert result["estimator"][0].error_ == selector.fit(curves[rows], None, groups[rows]).error_


def test_the_grid_reaches_features_and_models():
    curves, grid = walks(), np.arange(8.0) ** 2
    features = make_union(fs.LocalAverages(2), fs.Moments(1, grid=np.arange(8)))
    model = make_pipeline(StandardScaler(), fs.FunctionalPCA(3), LinearRegression())
    selector = fs.BlindingSelector(
        fs.ScalarRegressionError(model), features=features, grid=grid, n_features_to_select=1
    ).fit(curves, curves[:, 3])
    assert selector.candidate_names_[0] == "localaverages__mean(0..24.5)"
    assert selector.features_["moments"].grid_[-1] == 7
    assert selector.objective_.estimator_[1].grid_[-1] == 49
    assert features["localaverages"].grid is None
    assert model[1].grid is None
    assert not hasattr(selector, "inverse_transform")


def test_the_grid_passes_only_steps_that_keep_the_number_of_points():
    def pick(step, family):
        features = make_pipeline(FunctionTransformer(step), family)
        selector = fs.BlindingSelector("pca", features=features, grid=np.arange(8) ** 2, tol=9)
        return selector.fit(walks()).get_feature_names_out().tolist()

    assert pick(np.abs, fs.LocalAverages(1)) == ["mean(0..49)"]
    assert pick(np.diff, fs.LocalAverages(1, grid=np.arange(1, 8) ** 2)) == ["mean(1..49)"]
    with pytest.raises(ValueError, match="curves of 8 points into 7"):
        pick(np.diff, fs.LocalAverages(1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_global_frame_output(kind, library):
    curves = walks()
    selector = fs.BlindingSelector(kind, features=fs.LocalAverages(4), n_features_to_select=2)
    expected = selector.fit_transform(curves, target(kind, curves))
    with config_context(transform_output=library):
        found = selector.fit_transform(pd.DataFrame(curves), target(kind, curves))
    assert list(found.columns) == list(selector.get_feature_names_out())
    np.testing.assert_allclose(found.to_numpy(), expected)
