"""The values against enumeration."""

import warnings

import numpy as np
import pandas as pd
import pytest
import shap
from explainer.oracle import (
    assert_meets_tol,
    bumpy,
    coverage,
    exact_interactions,
    exact_values,
    grid_rows,
    normal_rows,
    on_frames,
    patients,
    product_background,
    relative_error,
)
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fourier_shap import FourierShapExplainer, FourierSurrogate

MEASURES = ["joint", "product"]


def two_outputs(X):
    return np.column_stack([bumpy(X), X[:, 1] * X[:, 2] ** 2 * (1 + X[:, 3])])


def game_of(background, measure, weights=None):
    return (background, weights) if measure == "joint" else product_background(background, weights)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("function", [bumpy, two_outputs])
@pytest.mark.parametrize("tol", [0.02, None])
def test_a_grid_is_exact(measure, function, tol):
    X, weights = grid_rows(80), np.random.default_rng(0).exponential(size=80)
    X[::7, 0] = np.nan
    explainer = FourierShapExplainer(function, measure=measure, tol=tol).fit(X, None, weights)
    background, mass = game_of(X, measure, weights)
    rows = grid_rows(6, seed=1)
    rows[0, 0] = np.nan
    truth = exact_values(function, background, rows, weights=mass)
    assert_allclose(explainer.shap_values(rows), truth, atol=1e-9, rtol=0)
    assert_allclose(explainer.expected_value, np.average(function(background), 0, mass))
    pairs = exact_interactions(function, background, rows, weights=mass)
    assert_allclose(explainer.interaction_values(rows), pairs, atol=1e-9, rtol=0)
    assert explainer.method_ == "grid, exact"
    assert explainer.surrogate_error_ == explainer.interaction_error(rows) == 0


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("selection", ["auto", "greedy", "staged"])
def test_the_closed_form_gives_the_surrogates_own_values(measure, selection):
    X = grid_rows(80)
    settings = FourierSurrogate(max_atoms=40, selection=selection)
    explainer = FourierShapExplainer(two_outputs, measure=measure, tol=None, surrogate=settings)
    predict = explainer.fit(X).surrogate_.predict
    background, mass = game_of(X, measure)
    truth = exact_values(predict, background, X[:4], weights=mass)
    assert_allclose(explainer.shap_values(X[:4]), truth, atol=1e-9)
    assert_allclose(explainer.shap_values(X[:1]), truth[:1], atol=1e-9)
    pairs = exact_interactions(predict, background, X[:4], weights=mass)
    assert_allclose(explainer.interaction_values(X[:4]), pairs, atol=1e-9)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize(
    ("model", "read"),
    [
        (
            MLPClassifier((24, 12), max_iter=80, random_state=0),
            lambda m, X: logit(m.predict_proba(X)[:, 1]),
        ),
        (
            RandomForestClassifier(15, min_samples_leaf=5, random_state=0),
            lambda m, X: m.predict_proba(X)[:, 1],
        ),
        (HistGradientBoostingClassifier(max_iter=20), lambda m, X: m.decision_function(X)),
        (SVC(), lambda m, X: m.decision_function(X)),
    ],
    ids=["network", "forest", "boosted", "svm"],
)
def test_default_settings_meet_tol_on_a_mixed_table(model, read):
    X, y = patients(300)
    model = on_frames(model).fit(X, y)
    background, rows = X[:80], patients(30, seed=1)[0]
    explainer = FourierShapExplainer(lambda X: read(model, X)).fit(background)
    explanation = explainer(rows)
    assert explainer.method_.startswith("opaque, sampling with")
    assert explanation.error_std.any(axis=1).mean() > 0.5  # sampled, and not enumerated
    assert_meets_tol(explanation, exact_values(lambda X: read(model, X), background, rows))
    assert_allclose(
        explanation.values.sum(1) + explanation.base_values, read(model, rows), atol=1e-9
    )


@pytest.mark.parametrize("n_background", [1, 5, 40, 1500])
def test_any_size_of_weighted_background_meets_tol(n_background):
    X, rows = normal_rows(n_background, 7 if n_background > 5 else 12), normal_rows(25, 12, seed=1)
    rows, weights = rows[:, : X.shape[1]], np.random.default_rng(0).lognormal(size=n_background)
    rows = rows[: 25 if n_background > 5 else 8]
    explanation = FourierShapExplainer(bumpy).fit(X, sample_weight=weights)(rows)
    assert_meets_tol(explanation, exact_values(bumpy, X, rows, weights=weights))


def test_the_product_measure_meets_tol_off_a_grid():
    X, rows = grid_rows(200, (3, 4, 3, 4, 3, 3)), normal_rows(30, 6) + 1
    greedy = FourierSurrogate(selection="greedy")
    explanation = FourierShapExplainer(bumpy, measure="product", surrogate=greedy).fit(X)(rows)
    background, mass = product_background(X)
    assert_meets_tol(explanation, exact_values(bumpy, background, rows, weights=mass))
    assert_allclose(explanation.values.sum(1) + explanation.base_values, bumpy(rows))
    assert_allclose(explanation.base_values, mass @ bumpy(background), atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_a_tight_tol_goes_on_past_a_sweep_of_a_large_background():
    X = normal_rows(1200, 6)
    values = (
        FourierShapExplainer(bumpy, tol=5e-4, surrogate=FourierSurrogate(max_atoms=30))
        .fit(X)
        .shap_values(X[:6])
    )
    assert relative_error(values, exact_values(bumpy, X, X[:6])) < 7e-4


def test_tol_zero_equals_kernel_shap():
    X = normal_rows(34, 8)
    values = FourierShapExplainer(bumpy, tol=0).fit(X[4:]).shap_values(X[:4])
    kernel = shap.KernelExplainer(bumpy, X[4:]).shap_values(X[:4], l1_reg=0, silent=True)
    assert_allclose(values, kernel, atol=1e-9)


def test_surrogate_error_is_that_of_tol_none():
    def rough(X):
        return bumpy(2 * X)

    X = normal_rows(300, 6)
    explainer = FourierShapExplainer(rough, tol=None, surrogate=FourierSurrogate(max_atoms=30)).fit(
        X
    )
    error = relative_error(explainer.shap_values(X[:60]), exact_values(rough, X, X[:60]))
    assert error / 1.5 < explainer.surrogate_error_ < error * 1.5


def test_max_evals_caps_the_model_calls_and_warns_once():
    calls = []

    def counted(X):
        calls.append(len(X))
        return bumpy(3 * X)

    X = normal_rows(100, 12)
    explainer = FourierShapExplainer(counted, tol=0.001, max_evals=2000).fit(X)
    calls.clear()
    with pytest.warns(ConvergenceWarning, match=r"20 of 20 rows .* error is \d") as caught:
        explainer.shap_values(X[:20])
    assert len(caught) == 1
    assert 20 * 1500 < sum(calls) <= 20 * 2000 + 100  # the rest checks that the model is unchanged


def rare_pair(X):
    return ((X[:, 0] > 1.85) & (X[:, 1] > 1.85)).astype(float)


def rare_value(X):
    return (X[:, 2] > 2.9).astype(float)


def heavy_tail(X):
    return np.exp(X[:, 0] + 0.8 * X[:, 1] * np.tanh(X[:, 2]) + X[:, 3])


@pytest.mark.parametrize("function", [rare_pair, rare_value, heavy_tail])
def test_rare_and_huge_outputs_are_not_missed(function):
    X = np.random.default_rng(3).normal(size=(3000, 5))
    rows = X[np.r_[:25, np.argsort(X[:, 0])[-8:], np.argsort(function(X))[-2:]]]
    with warnings.catch_warnings(action="error"):
        values = FourierShapExplainer(function).fit(X).shap_values(rows)
    truth = exact_values(function, X, rows)
    # The values of a row sum to its output less the mean, which bounds their size from below.
    floor = np.sqrt(function(X).var()) / 5
    scale = np.maximum(np.sqrt((truth**2).mean(axis=1)), floor)
    assert np.sqrt((((values - truth) / scale[:, None]) ** 2).mean()) < 0.04


@pytest.mark.parametrize("discrete", [True, False])
def test_groups_move_together(discrete):
    rng = np.random.default_rng(0)
    rest = grid_rows(90, (3, 2, 3, 2)) if discrete else normal_rows(90, 4)
    X = pd.DataFrame(
        np.c_[rest[:, :1], np.eye(3)[rng.integers(3, size=90)], rest[:, 1:]],
        columns=list("aRGBbcd"),
    )

    def model(X):
        assert (X[["R", "G", "B"]].sum(axis=1) == 1).all()
        return bumpy(X)

    groups = {"colour": ["R", "G", "B"], "band": ["b", "d"]}
    explanation = FourierShapExplainer(model, feature_groups=groups).fit(X[:70])(X[70:])
    truth = exact_values(model, X[:70], X[70:], groups=[[0], [1, 2, 3], [4, 6], [5]])
    assert explanation.feature_names == ["a", "colour", "band", "c"]
    assert set(explanation.display_data[:, 1]) == {"R", "G", "B"}
    assert relative_error(explanation.values, truth) < (1e-9 if discrete else 0.025)


def test_the_surrogate_follows_a_linear_model_through_wide_groups():
    X, slopes = normal_rows(400, 40), np.sin(np.arange(40))
    groups = {f"band {k}": range(10 * k, 10 * k + 10) for k in range(4)}
    explainer = FourierShapExplainer(lambda X: X @ slopes, feature_groups=groups, tol=None)
    rows = normal_rows(20, 40, seed=1)
    truth = ((rows - X.mean(axis=0)) * slopes).reshape(20, 4, 10).sum(axis=2)
    assert relative_error(explainer.fit(X).shap_values(rows), truth) < 0.01


EDGES = [-1, 0, 1]


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (lambda X: bumpy(np.digitize(X, EDGES)), True),
        (lambda X: bumpy(np.digitize(X, EDGES, right=True)), False),
        (bumpy, False),
    ],
    ids=["same bins", "other end closed", "not binned"],
)
def test_bins_are_exact_only_where_the_model_shares_them(function, exact):
    X, rows = normal_rows(200, 4), normal_rows(20, 4, seed=1).clip(-1.5, 1.5)
    rows[:5, 0] = 0
    surrogate = FourierSurrogate(bins=dict.fromkeys(range(4), EDGES))
    values = FourierShapExplainer(function, surrogate=surrogate).fit(X).shap_values(rows)
    assert relative_error(values, exact_values(function, X, rows)) < (1e-9 if exact else 0.025)


@pytest.mark.parametrize("seed", range(3))
def test_intervals_cover_for_a_classifier_of_rare_events(seed):
    options = {"n_informative": 4, "n_redundant": 0, "flip_y": 0, "class_sep": 1.5}
    X, y = make_classification(20_000, 6, weights=[0.997], random_state=seed, **options)
    tree = DecisionTreeClassifier(random_state=0).fit(X, y)
    background, rows = X[:3000], X[3000:3040]

    def model(X):
        return tree.predict_proba(X)[:, 1]

    explanation = FourierShapExplainer(model).fit(background)(rows)
    assert coverage(explanation, exact_values(model, background, rows)) >= 0.9
