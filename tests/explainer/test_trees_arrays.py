"""The node table and its algorithms, against the libraries' own predictions and enumeration."""

import pickle
from itertools import product

import numpy as np
import pytest
from explainer.oracle import exact_interactions, exact_values
from explainer.tree_models import MODELS, fitted, raw_scores

from fourier_shap._methods.trees import TreeShap, tree_shap
from fourier_shap._models.trees import read_trees

GROUPS = [[0], [1, 4], [2], [3], [5]]
OWNER = np.array([0, 1, 2, 3, 1, 4])


def exactly(values):
    return np.zeros((len(values), values.shape[-1]))


def assert_close(values, truth, trees):
    tolerance = 1e-5 if trees.rounding > 1e-9 else 1e-9
    np.testing.assert_allclose(values, truth, rtol=0, atol=tolerance * np.abs(truth).max())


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
        assert_close(
            np.c_[interactions, values[:, None].repeat(5, 1)],
            np.c_[index, values[:, None].repeat(5, 1)],
            trees,
        )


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
