"""The node table and its algorithms, against the libraries' own predictions and enumeration."""

import pickle
from itertools import product

import numpy as np
import pytest
from explainer.oracle import exact_interactions, exact_values, normal_rows, relative_error
from explainer.tree_models import MODELS, fitted, raw_scores
from joblib import parallel_config
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.tree import DecisionTreeRegressor

from fourier_shap._methods.trees import TreeShap, tree_shap
from fourier_shap._methods.trees import background as background_module
from fourier_shap._models.trees import read_trees

GROUPS = [[0], [1, 4], [2], [3], [5]]
OWNER = np.array([0, 1, 2, 3, 1, 4])


def exactly(values):
    return np.zeros((len(values), values.shape[-1]))


def assert_close(values, truth, trees, scale=0):
    tolerance = 1e-5 if trees.rounding > 1e-9 else 1e-9
    atol = tolerance * max(np.abs(truth).max(), np.abs(scale).max())
    np.testing.assert_allclose(values, truth, rtol=0, atol=atol)


def independent(background, weights):
    """Every combination of the players' values, and its weight."""
    picks = np.array(list(product(range(len(background)), repeat=len(GROUPS))))
    return np.take_along_axis(background, picks[:, OWNER], axis=0), weights[picks].prod(axis=1)


@pytest.mark.parametrize("measure", ["joint", "product"])
@pytest.mark.parametrize("name", MODELS)
def test_values_and_interactions_match_enumeration(name, measure, monkeypatch):
    model, X = fitted(name)
    trees, function = read_trees(model, X[:30]), raw_scores(model)
    assert_close(trees.scores(trees.inputs(X)), function(X), trees)
    background, rows = X[: 70 if measure == "joint" else 3], X[-2:]
    weights = np.random.default_rng(0).integers(1, 4, len(background)).astype(float)
    weights /= weights.sum()
    mixed, masses = (
        (background, weights) if measure == "joint" else independent(background, weights)
    )
    values = exact_values(function, mixed, rows, groups=GROUPS, weights=masses)
    matrix = exact_interactions(function, mixed, rows, groups=GROUPS, weights=masses)
    index = 2 * matrix * np.triu(np.ones((5, 5)), 1)[..., None]
    for most_slots in (16, 2, 0):  # tables for all terms, for some, and for none
        monkeypatch.setattr(tree_shap, "_most_slots", lambda *_, most=most_slots: most)
        method = TreeShap(trees, OWNER, 5, trees.inputs(background), weights, measure, 0)
        method = pickle.loads(pickle.dumps(method))
        assert_close(method.expected_value, masses @ function(mixed), trees)
        assert_close(method.explain(trees.inputs(rows), 1, exactly)[0], values, trees)
        interactions = method.explain(trees.inputs(rows), 2, exactly)[0]
        assert_close(interactions, index, trees, scale=values)


@pytest.mark.parametrize("name", MODELS)
def test_rows_between_two_rows_get_the_models_scores(name):
    model, X = fitted(name)
    trees, rng = read_trees(model, X[:30]), np.random.default_rng(0)
    ends, length = np.arange(24, dtype=np.int32).reshape(12, 2), np.arange(12) % 6
    order = np.array([rng.permutation(5) for _ in ends], np.uint16)
    pool, between = X[:24].copy(), []
    for (a, b), players, n in zip(ends, order, length, strict=True):
        pool[b] = np.where(np.isin(OWNER, players[:n]), pool[b], pool[a])
        for source, target in ((a, b), (b, a)):
            switched = [np.isin(OWNER, players[:k]) for k in range(1, n)]
            between += [np.where(mask, pool[target], pool[source]) for mask in switched]
    scores = trees.along(trees.inputs(pool), OWNER, 5)(ends, order, length)
    assert_close(scores, raw_scores(model)(np.array(between)), trees)
    # The same leaves give the same bits, whatever the way there.
    same = trees.along(trees.inputs(pool), OWNER, 5)(ends[:, :1].repeat(2, 1), order, length)
    for part in np.split(same, np.cumsum(2 * np.maximum(length - 1, 0))):
        assert (part == part[:1]).all()
    inputs = trees.inputs(X)
    np.testing.assert_array_equal(trees.scores(inputs)[:9], trees.scores(inputs[:9]))


@pytest.mark.parametrize("measure", ["joint", "product"])
def test_a_background_of_several_blocks_and_weights(measure, monkeypatch):
    monkeypatch.setattr(background_module, "_BLOCK_ROWS", 700)
    model, X = fitted("lightgbm")
    trees, rng = read_trees(model, X[:30]), np.random.default_rng(0)
    few = X[:4] if measure == "product" else X
    picks = rng.integers(len(few), size=2500)
    weights = np.r_[np.ones(1500), np.full(600, 3.0), rng.random(400)]
    weights /= weights.sum()
    mixed, masses = few, np.bincount(picks, weights, len(few))
    if measure == "product":
        mixed, masses = independent(mixed, masses)
    truth = exact_values(raw_scores(model), mixed, X[-3:], groups=GROUPS, weights=masses)
    method = TreeShap(trees, OWNER, 5, few[picks], weights, measure, 0)
    assert method.exact
    assert_close(method.explain(X[-3:], 1, exactly)[0], truth, trees)


def within(tol, scale):
    def allowed(values):
        own = (values**2).mean(axis=tuple(range(1, values.ndim - 1)))
        return tol**2 * (own + scale) / 2

    return allowed


def deep_forest(kind):
    """Trees that use the first seven of eight columns, a background and rows."""
    X = normal_rows(6000, 8)
    signal = X[:, 0] * X[:, 1] + X[:, 2] + np.sin(2 * X[:, 3]) + X[:, 7] / 2
    seen = np.c_[X[:, :7], np.zeros(len(X))]
    if kind == "rare class":
        model = RandomForestClassifier(10, random_state=0).fit(seen, np.arange(len(X)) < 8)
    elif kind == "rare rows":
        y = signal + 300 * (np.arange(len(X)) < 3)
        model = ExtraTreesRegressor(5, random_state=0).fit(seen[:300], y[:300])
    else:
        model = DecisionTreeRegressor(random_state=0).fit(seen[:300], signal[:300])
    trees = read_trees(model, X[:30])
    return trees, trees.inputs(X), trees.inputs(np.r_[X[:3], normal_rows(12, 8, seed=1)])


@pytest.fixture
def sampling(monkeypatch):
    """Treat small trees as if they were too deep, and their background as too large."""
    monkeypatch.setattr(tree_shap, "_most_slots", lambda *_: 2)
    monkeypatch.setattr(tree_shap, "_ABOUT_AS_CHEAP", 0)

    def make(trees, background, seed=0):
        weights = np.full(len(background), 1 / len(background))
        return TreeShap(trees, np.arange(8), 8, background, weights, "joint", seed)

    return make


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("kind", ["one tree", "rare class", "rare rows"])
def test_sampled_values_meet_the_tolerance_with_honest_errors(kind, order, sampling):
    trees, background, rows = deep_forest(kind)
    truth, variance = sampling(trees, background).explain(rows, order, exactly)
    assert variance is None
    allowed, covered, errors = within(0.05, np.mean(truth**2)), [], []
    for seed in range(10):
        method = sampling(trees, background, seed)
        values, variance = method.explain(rows, order, allowed)
        assert not method.exact
        assert not np.any([values[..., 7, :], variance[..., 7, :]])
        if order == 1:
            totals = trees.scores(rows) - method.expected_value
            np.testing.assert_allclose(values.sum(axis=1), totals, rtol=0, atol=1e-11)
        sampled = variance.reshape(len(rows), -1).any(axis=1)
        inside = np.abs(values - truth) <= 1.96 * np.sqrt(variance)
        covered += inside[sampled][truth[sampled] != 0].tolist()
        errors.append(relative_error(values, truth))
    assert 0.9 < np.mean(covered) < 0.99
    assert np.sqrt(np.mean(np.square(errors))) < 0.05


@pytest.mark.parametrize("kind", ["one tree", "rare rows"])
def test_sampled_matrices_meet_the_tolerance_as_a_whole(kind, sampling):
    trees, background, rows = deep_forest(kind)
    method, rows = sampling(trees, background), np.r_[rows, background[10:30]]
    truth, allowed = method.matrices(rows, exactly)[0], within(0.05, 0)
    matrices, variance = method.matrices(rows, allowed)
    assert (variance.mean(axis=(1, 2)) <= allowed(matrices)).all()
    assert 0.5 < ((matrices - truth) ** 2).sum() / variance.sum() < 2
    totals = trees.scores(rows) - method.expected_value
    np.testing.assert_allclose(matrices.sum(axis=(1, 2)), totals, rtol=0, atol=1e-10)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_a_rows_values_depend_on_neither_its_batch_nor_the_jobs(backend, sampling):
    trees, background, _ = deep_forest("rare rows")
    method, rows, allowed = sampling(trees, background), background[:80], within(0.05, 0.1)
    together = np.array(method.explain(rows, 1, allowed))
    with parallel_config(backend):
        np.testing.assert_allclose(method.explain(rows, 1, allowed, 2), together, atol=1e-12)
    assert method.explain(rows[:0], 1, allowed)[0].shape == (0, 8, 1)
    np.testing.assert_allclose(method.explain(rows[7:8], 1, allowed), together[:, 7:8], atol=1e-12)


@pytest.mark.parametrize("measure", ["joint", "product"])
def test_a_path_of_a_hundred_players(measure):
    """Against one background row, this chain is the unanimity game of the columns that differ."""
    X = np.r_[np.eye(100), np.zeros((1, 100))]
    model = DecisionTreeRegressor(random_state=0).fit(X, np.arange(101) == 100)
    row = (np.arange(100) < 80).astype(float)
    method = TreeShap(read_trees(model, X), np.arange(100), 100, X[-1:], np.ones(1), measure, 0)
    values = method.explain(row[None], 1, exactly)[0]
    np.testing.assert_allclose(values[0, :, 0], -row / 80, atol=1e-12)


def test_constant_columns_and_constant_models():
    model, X = fitted("gradient, stopped")
    X, owner = np.c_[X[:20, :5], np.full(20, 0.3)], np.array([0, 1, 2, 3, 4, -1])
    trees, weights = read_trees(model, X), np.full(20, 0.05)
    values = TreeShap(trees, owner, 5, trees.inputs(X), weights, "joint", 0).explain
    truth = exact_values(raw_scores(model), X, X[:2])[:, :5]
    assert_close(values(trees.inputs(X[:2]), 1, exactly)[0], truth, trees)
    flat = read_trees(DecisionTreeRegressor().fit(X, np.full(20, 2.0)), X)
    for constant in (flat, trees.mapped(np.zeros((1, 1)), 2.0)):
        method = TreeShap(constant, owner, 5, X, weights, "joint", 0)
        assert not constant.used.any()
        assert method.expected_value == pytest.approx(2)
        assert not method.explain(X, 2, exactly)[0].any()


@pytest.mark.parametrize("name", ["xgboost, classes", "extra trees"])
@pytest.mark.parametrize("matrix", [[[0], [1], [0]], [[0, 2], [-1, 0], [0, 0]], [[1, 2]] * 3])
def test_mapped_scores(name, matrix):
    model, X = fitted(name)
    trees = read_trees(model, X[:30]).mapped(np.array(matrix), 0.5)

    def function(X):
        return raw_scores(model)(X) @ matrix + 0.5

    assert_close(trees.scores(trees.inputs(X)), function(X), trees)
    method = TreeShap(trees, np.arange(6), 6, trees.inputs(X[:10]), np.full(10, 0.1), "joint", 0)
    truth = exact_values(function, X[:10], X[-1:])
    assert_close(method.explain(trees.inputs(X[-1:]), 1, exactly)[0], truth, trees)
