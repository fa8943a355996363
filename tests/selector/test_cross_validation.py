import numpy as np
import pandas as pd
import pytest
from selector.plain import noise, picks, walks
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import functional_select as fs
from functional_select import BlindingSelector, BlindingSelectorCV, ScalarRegressionError


@pytest.mark.parametrize("blinding", ["auto", "neighbors"])
def test_scores_equal_those_of_a_search_for_each_size(blinding):
    curves, groups = walks(90, 15), np.arange(90) // 3
    y = curves[:, 3] - curves[:, 11] + noise(90, seed=1)
    objective = ScalarRegressionError(Ridge().fit(curves, y))
    options = {"cv": GroupKFold(3), "scoring": "neg_root_mean_squared_error"}
    selector = BlindingSelectorCV(objective, max_features=4, blinding=blinding, n_jobs=2, **options)
    results = selector.fit(curves, y, groups).cv_results_
    for index, size in enumerate(results["n_features"]):
        fixed = BlindingSelector(objective, n_features_to_select=int(size), blinding=blinding)
        routed = {"groups": groups, "params": {"blindingselector__groups": groups}}
        pipeline = make_pipeline(fixed, LinearRegression())
        expected = cross_val_score(pipeline, curves, y, **routed, **options)
        found = [results[f"split{k}_test_score"][index] for k in range(3)]
        np.testing.assert_allclose(found, expected)
        assert results["std_test_score"][index] == pytest.approx(expected.std())
    assert len(picks(selector)) == selector.n_features_ == 1 + results["mean_test_score"].argmax()


def test_one_search_in_each_fold():
    fits = []

    class Counted(fs.Objective):
        def fit(self, X, y=None):
            fits.append(len(X))
            return self

        def output(self, X):
            return X[:, 1] + X[:, 6]

    curves = noise(100, 10)
    selector = BlindingSelectorCV(Counted(), cv=4).fit(curves, curves[:, 1] + curves[:, 6])
    assert fits == [75] * 4 + [100]
    assert picks(selector) == [1, 6]
    np.testing.assert_allclose(selector.predict(curves), curves[:, 1] + curves[:, 6])


def test_classes_as_text():
    curves = noise(300, 12)
    labels = pd.Series(np.where(curves[:, 2] > curves[:, 9], "up", "down"), range(300, 0, -1))
    selector = BlindingSelectorCV("matching", max_features=2).fit(curves, labels)
    assert picks(selector) == [2, 9]
    assert selector.score(curves, labels) > 0.95


@pytest.mark.filterwarnings("ignore:The model has no skill")
@pytest.mark.parametrize("give_groups", [False, True])
def test_scans_of_a_specimen_stay_in_one_fold(give_groups):
    specimens = np.arange(200) % 40
    scans = noise(40, 12)[specimens] + 1e-3 * noise(200, 12, seed=1)
    selector = BlindingSelectorCV("pca", estimator=KNeighborsRegressor(1), max_features=3)
    selector.fit(scans, noise(40, seed=2)[specimens], specimens if give_groups else None)
    assert selector.cv_results_["mean_test_score"].max() < 0.2


def test_sizes_stop_where_the_curves_or_the_spacing_do():
    curves = walks(12, 30)
    selector = BlindingSelectorCV("pca", cv=3).fit(curves, curves[:, 5])
    assert selector.cv_results_["n_features"].tolist() == [1, 2, 3, 4, 5]
    selector.set_params(min_spacing=12).fit(curves, curves[:, 5])
    assert selector.cv_results_["n_features"].tolist() == [1, 2, 3]
