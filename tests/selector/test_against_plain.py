"""Errors and best subsets equal those of the plain version."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selector.plain import KINDS, all_errors, error, neighbour_weights, target, walks
from sklearn.cluster import KMeans
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

import functional_select as fs
from functional_select import (
    FunctionalRegressionError,
    MatchingError,
    PCAError,
    ScalarRegressionError,
)
from functional_select._blinding.neighbours import Neighbours
from functional_select._data.exclusions import Exclusions

NOT_AFFINE = {
    "matching": MatchingError(SVC()),
    "pca": PCAError(estimator=KernelPCA(2, kernel="rbf", gamma=0.02)),
    "scalar_regression": ScalarRegressionError(KernelRidge(kernel="rbf", gamma=0.02)),
    "functional_regression": FunctionalRegressionError(KernelRidge(kernel="rbf", gamma=0.02)),
}


BlindingSelector = partial(fs.BlindingSelector, blinding="neighbors")


def assert_best(selector, kind, curves, **options):
    model = selector.objective_.estimator_
    for size, found, names in selector.path_.itertuples(index=False):
        errors = all_errors(kind, model, curves, size, selector.n_neighbors, **options)
        assert found == pytest.approx(min(errors.values()), abs=1e-9)
        assert found == pytest.approx(errors[tuple(int(name[1:]) for name in names)], abs=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("data", ["distinct", "ties", "copies", "groups"])
def test_exhaustive_search(kind, affine, data):
    curves = walks(70)
    if data == "ties":
        curves = curves.round()
    if data == "copies":
        curves[50:] = curves[:20]
    groups = np.arange(70) // 4 if data == "groups" else None
    selector = BlindingSelector(
        kind if affine else NOT_AFFINE[kind], n_features_to_select=3, exhaustive_size=3
    ).fit(curves, target(kind, curves), groups)
    assert selector.affine_ is affine
    assert_best(selector, kind, curves, groups=groups)


@pytest.mark.parametrize("model", [KMeans(3, random_state=0), LinearDiscriminantAnalysis()])
def test_several_classes_take_the_short_way(model):
    curves = walks(90, 12)
    selector = BlindingSelector(MatchingError(model), n_features_to_select=2, exhaustive_size=2)
    selector.fit(curves, np.digitize(curves[:, 6], [-1, 1]))
    assert selector.affine_
    assert_best(selector, "matching", curves)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    n_curves=st.integers(20, 150),
    r=st.integers(1, 9),
    decimals=st.sampled_from([0, 1, 9]),
    width=st.integers(1, 4),
    kind=st.sampled_from(["pca", "scalar_regression"]),
    include_self=st.booleans(),
    standardize=st.booleans(),
)
def test_any_settings(seed, n_curves, r, decimals, width, kind, include_self, standardize):
    curves = walks(n_curves, 6, seed).round(decimals)
    options = {"include_self": include_self, "standardize": standardize}
    selector = BlindingSelector(
        kind, n_features_to_select=2, exhaustive_size=2, n_neighbors=r, beam_width=width, **options
    ).fit(curves, target(kind, curves))
    assert_best(selector, kind, curves, **options)
    blinded = neighbour_weights(curves[:, selector.support_], curves, r, **options) @ curves
    np.testing.assert_allclose(selector.blind(curves), blinded, atol=1e-9)
    assert selector.score(curves) == pytest.approx(1 - selector.error_)


@pytest.mark.parametrize("size", [1, 2, 6])
@pytest.mark.parametrize("shape", ["normal", "outlier", "heavy tails", "counts", "mostly zero"])
def test_kernel_on_awkward_candidates(size, shape):
    rng = np.random.default_rng(size)
    curves, table = rng.normal(size=(500, 7 * size)), rng.normal(size=(500, size))
    curves[:30] = curves[30:60]
    groups = rng.integers(100, size=500)
    if shape == "outlier":
        table[0] = 1e7
    elif shape == "heavy tails":
        table = np.exp(3 * table)
    elif shape == "counts":
        table = table.round()
    elif shape == "mostly zero":
        table[rng.random(500) < 0.8] = 0
    neighbours = Neighbours.of(table, Exclusions.of(curves, groups, False), 5, True)
    rows = rng.permutation(500)[:300]
    found = neighbours.leave_out(curves, np.arange(size)[None])([0], rows)[0]
    expected = neighbour_weights(table, curves, 5, groups=groups)[rows] @ curves
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("include_self", [False, True])
def test_large_tie_groups(monkeypatch, include_self):
    rng = np.random.default_rng(0)
    curves = rng.normal(size=(200, 3))
    curves[:20] = curves[20:40]
    table = rng.poisson(0.7, (200, 4)) + rng.normal(0, 1e-15, (200, 4))
    table[:, 3] += (rng.random(200) < 0.1) * rng.normal(0, 2e-5, 200)  # almost, not quite, tied
    groups = None if include_self else rng.integers(30, size=200)
    monkeypatch.setattr("functional_select._blinding.ties.LARGE_GROUP", 10)
    neighbours = Neighbours.of(table, Exclusions.of(curves, groups, include_self), 5, True)
    assert neighbours.tied.all()
    for subset in ([0], [3], [0, 1], [1, 2, 3]):
        weights = neighbour_weights(
            table[:, subset], curves, 5, groups=groups, include_self=include_self
        )
        found = neighbours.leave_out(curves, np.array([subset]))([0], np.arange(200))[0]
        np.testing.assert_allclose(found, weights @ curves, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_new_curves_against_scikit_learn(kind):
    train, test = walks(80), 3 * walks(30, seed=1)
    selector = BlindingSelector(kind, n_features_to_select=2).fit(train, target(kind, train))
    spread = train[:, selector.support_].std(axis=0)
    search = NearestNeighbors(n_neighbors=5).fit(selector.transform(train) / spread)
    blinded = train[search.kneighbors(selector.transform(test) / spread)[1]].mean(axis=1)
    np.testing.assert_allclose(selector.blind(test), blinded)
    expected = error(kind, selector.objective_.estimator_, test, blinded)
    assert selector.score(test) == pytest.approx(1 - expected)


def test_beam_search_with_revision():
    curves = walks(80, 40)
    selector = BlindingSelector("pca", n_features_to_select=4, beam_width=2).fit(curves)

    def score(subset):
        weights = neighbour_weights(curves[:, sorted(subset)], curves, 5)
        return error("pca", selector.objective_.estimator_, curves, weights @ curves)

    def grow(stems):
        return {stem | {new} for stem in stems for new in range(40) if new not in stem}

    beam = [frozenset()]
    for found in selector.path_["error"]:
        beam = sorted(grow(beam), key=score)[:2]
        beam = sorted(grow({subset - {old} for subset in beam for old in subset}), key=score)[:2]
        assert found == pytest.approx(score(beam[0]), abs=1e-9)


def test_equal_matching_errors_go_to_the_closer_scores():
    rng = np.random.default_rng(0)
    labels = np.arange(80) % 2
    curves = rng.normal(size=(80, 3)) + 20 * labels[:, None]
    model = LinearDiscriminantAnalysis().fit(curves, labels)
    model.coef_, model.intercept_ = np.array([[0.0, 1.0, 0.0]]), np.array([-10.0])
    selector = BlindingSelector(MatchingError(model)).fit(curves)
    assert set(all_errors("matching", model, curves, 1, 5).values()) == {0}
    assert selector.get_support(indices=True).tolist() == [1]


def test_a_model_that_only_passes_for_affine_is_found_out():
    curves = walks(100)
    special = (neighbour_weights(curves[:, [3]], curves, 5) @ curves)[:, 0]

    def model(X):
        return X[:, 3] + 5 * np.isclose(X[:, [0]], special, rtol=0, atol=1e-9).any(axis=1)

    selector = BlindingSelector(ScalarRegressionError(model), n_features_to_select=1).fit(curves)
    assert not selector.affine_
    assert not selector.support_[3]
