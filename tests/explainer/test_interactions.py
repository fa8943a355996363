"""Interaction values off a grid, against enumeration."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
from explainer.oracle import (
    bumpy,
    exact_interactions,
    grid_rows,
    normal_rows,
    product_background,
    relative_error,
)
from numpy.testing import assert_allclose
from sklearn.neural_network import MLPRegressor

from fourier_shap import FourierShapExplainer, FourierSurrogate

pytestmark = pytest.mark.filterwarnings("ignore:Stochastic Optimizer", "error:.*stopped short")
X, ROWS = normal_rows(1500, 9), normal_rows(12, 9, seed=1)
OFF = ~np.eye(9, dtype=bool)


def two_outputs(X):
    return np.column_stack(
        [bumpy(X[:, :8] / 2), 1e-4 * (X[:, 0] + np.tanh(X[:, 1:5].sum(axis=1) / 2))]
    )


@pytest.mark.parametrize("kind", ["surrogate", "no control", "network"])
def test_each_matrix_meets_tol(kind):
    counts, model = [], lambda X: counts.append(len(X)) or two_outputs(X)
    function = two_outputs
    if kind == "network":
        model = MLPRegressor(hidden_layer_sizes=(16,), max_iter=15, random_state=0).fit(
            X, two_outputs(X) * [1, 1e4]
        )
        model.coefs_[0][8], function = 0, model.predict
    explainer = FourierShapExplainer(
        model, max_fit_evals=0 if kind == "no control" else "auto"
    ).fit(X)
    counts.clear()
    rows = ROWS[: 2 if kind == "no control" else None]
    found, truth = explainer.interaction_values(rows), exact_interactions(function, X, rows)
    enumerated = sum(counts) > len(rows) * len(X) * 2**9 / 2
    assert enumerated == (kind == "no control")
    errors = np.linalg.norm(found - truth, axis=(1, 2)) / np.linalg.norm(truth, axis=(1, 2))
    assert 0 < np.sqrt((errors**2).mean(axis=0)).max() < 0.022
    assert errors.max() < 0.04
    assert_allclose(found, found.transpose(0, 2, 1, 3), atol=1e-12)
    assert_allclose(found.sum(axis=2), explainer.shap_values(rows), atol=1e-12)
    assert not found[:, 8].any()


def test_they_are_enumerated_where_that_is_cheap():
    found = FourierShapExplainer(bumpy).fit(X[:40, :4]).shap_interaction_values(ROWS[:, :4])
    assert_allclose(found, exact_interactions(bumpy, X[:40, :4], ROWS[:, :4]), atol=1e-12)


def test_the_product_measure():
    data, rows = grid_rows(200, (2, 3, 2, 2, 3, 2, 2)), normal_rows(4, 7) + 1
    found = FourierShapExplainer(bumpy, measure="product").fit(data).interaction_values(rows)
    background, mass = product_background(data)
    assert relative_error(found, exact_interactions(bumpy, background, rows, weights=mass)) < 0.025


@pytest.mark.parametrize("tol", [0.02, None])
def test_interaction_error_is_that_off_the_diagonal(tol):
    explainer = FourierShapExplainer(bumpy, tol=tol, surrogate=FourierSurrogate(max_atoms=25)).fit(
        X[:900]
    )
    rows = X[:8]
    error = relative_error(
        explainer.interaction_values(rows)[:, OFF], exact_interactions(bumpy, X[:900], rows)[:, OFF]
    )
    assert error / 1.5 < explainer.interaction_error(rows) < error * 1.5


@pytest.mark.filterwarnings("ignore:The NumPy global RNG")
def test_shaps_interaction_plots_draw_them():
    rows, names = X[:30, :4], ["north", "east", "south", "west"]
    found = FourierShapExplainer(bumpy).fit(rows).interaction_values(rows)
    for draw in (
        lambda: shap.summary_plot(found, rows, names, show=False),
        lambda: shap.dependence_plot(("north", "west"), found, rows, names, show=False),
    ):
        draw()
        assert "west" in " ".join(text.get_text() for text in plt.gcf().findobj(plt.Text))
        plt.close("all")
