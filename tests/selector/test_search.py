import numpy as np
import pandas as pd
import pytest
from selector.plain import KINDS, target, walks
from sklearn.base import clone
from sklearn.cluster import AgglomerativeClustering
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_union

from functional_select import (
    BlindingSelector,
    FunctionalRegressionError,
    LocalAverages,
    MatchingError,
    Moments,
    Objective,
    OccupationMeasure,
    PCAError,
    PointValues,
    ScalarRegressionError,
    UpCrossings,
    selection_stability,
)


@pytest.mark.filterwarnings("ignore:The model has no skill")
@pytest.mark.parametrize("kind", KINDS)
def test_planted_points_are_found_more_often_as_the_sample_grows(kind):
    objective = {
        "matching": MatchingError(LogisticRegression()),
        "pca": PCAError(2),
        "scalar_regression": ScalarRegressionError(LinearRegression()),
        "functional_regression": FunctionalRegressionError(LinearRegression()),
    }[kind]
    selector = BlindingSelector(
        objective, blinding="neighbors", n_features_to_select=2, exhaustive_size=2
    )

    def hits(n_curves):
        count = 0
        for seed in range(10):
            rng = np.random.default_rng(seed)
            curves = rng.normal(size=(n_curves, 10)) + rng.normal(size=(n_curves, 1)) / 4
            curves[:, [2, 5]] *= 1.6
            selector.fit(curves, target(kind, curves + rng.normal(size=curves.shape) / 2))
            count += selector.get_support(indices=True).tolist() == [2, 5]
        return count

    assert hits(10) < hits(400) == 10


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_candidates", [None, 3])
@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("blinding", ["neighbors", "linear"])
def test_invariance(kind, n_candidates, derived, blinding):
    curves, grid = walks(90, 14).round(1), np.arange(14.0) ** 1.3
    y = target(kind, curves)
    features = make_union(PointValues(), OccupationMeasure(4), UpCrossings(3)) if derived else None
    selector = BlindingSelector(
        kind, features=features, grid=grid, n_features_to_select=3, n_candidates=n_candidates
    ).set_params(blinding=blinding)
    expected = clone(selector).fit(curves, y)

    def check(X, y, **settings):
        found = clone(selector).set_params(**settings).fit(X, y)
        np.testing.assert_allclose(found.path_["error"], expected.path_["error"], atol=1e-5)
        return found

    rows = np.random.default_rng(0).permutation(90)
    for found in [
        check(curves[rows], None if y is None else y[rows]),
        check(1.8 * curves + 32, y, grid=60 * grid + 5),
        check(curves + 1e8, y),
        check(curves * 1e-30, y),
        check(curves.astype(np.float32), y),
        check(curves, y, n_jobs=2),
    ]:
        np.testing.assert_array_equal(found.support_, expected.support_)
    backwards = check(curves[:, ::-1], y, grid=grid[::-1])
    assert set(backwards.get_feature_names_out()) == set(expected.get_feature_names_out())


def test_the_split_into_tasks_does_not_matter(monkeypatch):
    curves = walks(100, 20)
    selector = BlindingSelector("matching", n_features_to_select=4, exhaustive_size=2)
    expected = selector.fit(curves, target("matching", curves)).path_
    monkeypatch.setattr("functional_select._search.scorer.Scorer.task_size", lambda *_: 7)
    found = selector.set_params(n_jobs=2).fit(curves, target("matching", curves)).path_
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_stops_at_the_first_size_under_tol():
    selector = BlindingSelector("pca", tol=0.09).fit(walks(300, 20))
    errors = selector.path_["error"]
    assert selector.converged_
    assert errors.iloc[-1] == selector.error_ < 0.09 <= errors.iloc[:-1].min()


def test_an_unreachable_tol_warns_and_keeps_the_best():
    with pytest.warns(ConvergenceWarning, match="No subset of up to 8.*blinding='outputs'"):
        selector = BlindingSelector("pca", tol=0, blinding="neighbors").fit(walks())
    assert not selector.converged_
    assert selector.error_ == selector.path_["error"].min()


def test_a_rare_class_is_not_ignored():
    curves = np.random.default_rng(0).normal(size=(600, 6))
    objective = MatchingError(lambda X: (X[:, 1] > 0.7) & (X[:, 4] > 0.7))
    selector = BlindingSelector(objective).fit(curves)
    assert selector.path_["error"][0] < selector.tol
    assert selector.get_support(indices=True).tolist() == [1, 4]


def test_repeated_measurements_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    specimen = np.repeat(np.arange(40), 6)
    curves = rng.normal(size=(40, 4))[specimen] + rng.normal(0, 1e-3, (240, 4))
    selector = BlindingSelector(
        ScalarRegressionError(lambda X: X[:, 0]), n_features_to_select=2, exclude="x0"
    )
    assert selector.fit(curves, groups=np.arange(240)).error_ < 0.01
    assert selector.fit(curves).error_ > 1
    assert selector.fit(curves, groups=[f"s{index}" for index in specimen]).error_ > 1


def test_include_and_exclude():
    curves, grid = walks(80, 11), np.linspace(900, 800, 11)

    def names(**settings):
        selector = BlindingSelector("pca", grid=grid, n_features_to_select=2).set_params(**settings)
        return selector.fit(curves).get_feature_names_out().tolist()

    assert names(include=["X(900)", 890]) == ["X(900)", "X(890)"]
    assert names(include=(885, 905)) == ["X(900)", "X(890)"]
    assert names(exclude=[(890, 810)]) == ["X(900)", "X(800)"]
    assert "X(900)" in names(include="X(900)", exhaustive_size=2)
    assert "X(900)" in names(include="X(900)", n_features_to_select=4, n_candidates=2)
    averages = make_union(LocalAverages(4), Moments(1), verbose_feature_names_out=False)
    assert names(features=averages, exclude=(800, 855)) == ["mean(875..900)", "moment(1)"]
    for settings, message in [
        ({"include": "X(901)"}, r"Similar: \['X\(900\)'"),
        ({"exclude": (1, 2)}, "matches no candidate"),
        ({"include": 900, "exclude": (880, 900)}, "both include and exclude"),
        ({"include": (800, 900)}, "include holds 11"),
    ]:
        with pytest.raises(ValueError, match=message):
            names(**settings)


def test_constant_candidates_are_never_picked():
    curves = walks()
    curves[:, :3] = 0.1
    selector = BlindingSelector("pca", n_features_to_select=5).fit(curves)
    assert selector.get_support(indices=True).tolist() == [3, 4, 5, 6, 7]
    forced = BlindingSelector("pca", n_features_to_select=6, include="x0").fit(curves)
    assert forced.error_ == pytest.approx(selector.error_)
    assert forced.path_["error"][0] == pytest.approx((60 / 59) ** 2)  # the mean of the others


def test_a_clusterer_without_predict():
    curves = np.random.default_rng(0).normal(size=(60, 5))
    curves[:25, 3] += 12
    clusterer = AgglomerativeClustering(2)
    selector = BlindingSelector(MatchingError(clusterer)).fit(curves)
    assert selector.get_support(indices=True).tolist() == [3]
    np.testing.assert_array_equal(selector.objective_.output(curves), clusterer.fit_predict(curves))
    with pytest.raises(ValueError, match="Pass it unfitted"):
        selector.fit(curves)


def test_an_objective_with_its_own_loss():
    class Absolute(Objective):
        def output(self, X):
            return X[:, 3]

        def loss(self, original, blinded):
            return abs(original - blinded)

    curves = walks()
    selector = BlindingSelector(Absolute(), blinding="neighbors", n_features_to_select=1).fit(
        curves
    )
    values = curves[:, 3]
    expected = abs(selector.blind(curves)[:, 3] - values).sum() / abs(values - values.mean()).sum()
    assert selector.support_[3]
    assert selector.error_ == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_an_output_of_any_type_is_a_quantity(dtype):
    class Positive(Objective):
        def __init__(self, dtype):
            self.dtype = dtype

        def output(self, X):
            return (X[:, 2] > X[:, 6]).astype(self.dtype)

    errors = [
        BlindingSelector(Positive(kind), n_features_to_select=1).fit(walks()).error_
        for kind in (dtype, float)
    ]
    assert errors[0] == errors[1] > 0


def test_stability():
    curves = np.random.default_rng(0).normal(size=(120, 6))
    curves[:, 4] = curves[:, 1] + np.random.default_rng(1).normal(0, 0.02, 120)
    labels = (curves[:, 1] + curves[:, 4] > 0).astype(int)
    selector = BlindingSelector("matching", n_features_to_select=1)
    result = selection_stability(selector, curves, labels, n_resamples=20)
    assert result.frequencies[["x1", "x4"]].sum() == pytest.approx(1)
    assert result.frequencies[["x1", "x4"]].min() > 0
    again = selection_stability(selector, curves, labels, n_resamples=20, n_jobs=2)
    pd.testing.assert_frame_equal(again.supports, result.supports)


def test_stability_keeps_groups_whole_and_bands_fixed():
    class Counting(Objective):
        def fit(self, X, y=None):
            assert np.unique(y, return_counts=True)[1].tolist() == [3] * 15
            return self

        def output(self, X):
            return X.mean(axis=1)

    curves, groups = walks(), np.arange(60) // 3
    selector = BlindingSelector(Counting(), features=OccupationMeasure(4), n_features_to_select=1)
    result = selection_stability(selector, curves, groups, groups=groups, n_resamples=4)
    assert list(result.supports) == list(OccupationMeasure(4).fit(curves).get_feature_names_out())


@pytest.mark.filterwarnings("ignore:The model has no skill")
def test_stability_does_not_leak_labels_through_supervised_features():
    noise, labels = np.random.default_rng(0).normal(size=(60, 300)), np.arange(60) % 2
    selector = BlindingSelector("matching", features=SelectKBest(k=3), n_features_to_select=2)
    frequencies = selection_stability(selector, noise, labels, n_resamples=30).frequencies
    assert frequencies.sum() == pytest.approx(2)
    assert frequencies.max() < 0.6
    assert len(frequencies) > 8


@pytest.mark.parametrize("give_y", [False, True])
def test_stability_uses_a_fitted_model_as_it_is(give_y):
    curves = walks()
    objective = ScalarRegressionError(LinearRegression().fit(curves, curves[:, 2]))
    selector = BlindingSelector(objective, n_features_to_select=1)
    result = selection_stability(selector, curves, curves[:, 7] if give_y else None, n_resamples=3)
    assert result.frequencies["x2"] == 1
