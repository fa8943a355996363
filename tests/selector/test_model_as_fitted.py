"""A model gets its own dtype, column order and groups, and transform needs only its points."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from selector.plain import noise, picks, spectra
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import functional_select as fs
from functional_select import BlindingSelector, MatchingError, ScalarRegressionError

pytestmark = pytest.mark.filterwarnings("error")
CURVES = noise(200, 6)
FRAME = pd.DataFrame(CURVES, columns=["a b", "c", "d", "e", "f", "g"])


@pytest.mark.parametrize("fitted_on", [np.float32, np.float64])
@pytest.mark.parametrize("given", [np.float32, np.float64])
def test_dtype(fitted_on, given):
    curves = CURVES + 10 * np.outer(np.arange(200) % 2, np.arange(6) == 3)
    model = KMeans(2, random_state=0).fit(curves.astype(fitted_on))
    selector = BlindingSelector(MatchingError(model)).fit(pd.DataFrame(curves.astype(given)))
    assert (picks(selector), selector.affine_, selector.score(curves[:9])) == ([3], True, 1)


def test_a_collinear_model_in_single_precision_is_affine_and_unchanged():
    curves = spectra().astype(np.float32)
    model = Ridge(1e-3).fit(curves, curves[:, 40] - curves[:, 20])
    selector = BlindingSelector(ScalarRegressionError(model)).fit(curves)
    assert selector.affine_
    assert selector.score(curves) == pytest.approx(1 - selector.error_, abs=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        LGBMRegressor(n_estimators=9, verbose=-1, n_jobs=1),
        GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1]}),
    ],
)
def test_columns_go_by_name(model):
    selector = BlindingSelector(ScalarRegressionError(model.fit(FRAME, FRAME["a b"])))
    assert selector.fit(FRAME.iloc[:, [2, 5, 1, 4, 0, 3]]).picks_ == ["a b"]
    assert picks(selector.fit(CURVES)) == [0]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), RidgeCV(cv=LeaveOneGroupOut())),
        make_pipeline(GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=GroupKFold(2))),
    ],
)
def test_groups_reach_a_splitter_at_any_depth(model, routing):
    with config_context(enable_metadata_routing=routing):
        selector = BlindingSelector(ScalarRegressionError(model))
        selector.fit(CURVES, CURVES[:, 4], groups=np.arange(200) % 4)
        assert selector.model_score_ > 0.99
    assert picks(selector) == [4]


def test_transform_needs_only_the_chosen_columns():
    selector = BlindingSelector("scalar_regression").fit(FRAME, FRAME["c"] + FRAME["f"])
    for X in (FRAME.assign(d=np.nan, g=np.inf), FRAME[["c", "f"]]):
        np.testing.assert_array_equal(selector.transform(X), CURVES[:, [1, 4]])
    with pytest.raises(ValueError, match="row 0, column 'f'"):
        selector.transform(FRAME.assign(d=np.nan, f=np.nan))


@pytest.mark.parametrize(
    ("features", "needed"),
    [
        (fs.LocalAverages([(1.5, 3)]), [1, 2, 3]),
        (
            make_pipeline(
                FunctionTransformer(np.gradient, kw_args={"axis": 1}), fs.PointValues([2])
            ),
            [1, 3],
        ),
        (fs.UpCrossings([0]), range(6)),
    ],
)
def test_transform_needs_only_the_points_of_the_chosen_features(features, needed):
    selector = BlindingSelector("pca", features=features, n_features_to_select=1).fit(CURVES)
    for point in range(6):
        holed = CURVES.copy()
        holed[5, point] = np.nan
        if point in needed:
            with pytest.raises(ValueError, match=f"row 5, column {point}"):
                selector.transform(holed)
        else:
            np.testing.assert_array_equal(selector.transform(holed), selector.transform(CURVES))
