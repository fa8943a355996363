import numpy as np
import pytest
from selector.plain import walks
from sklearn.decomposition import PCA

from functional_select import (
    FunctionalLinearRegression,
    FunctionalPCA,
    FunctionOnFunctionRegression,
)

GRID = np.linspace(0, 1, 80) ** 1.5


def brownian(n_curves):
    steps = np.random.default_rng(0).normal(size=(n_curves, len(GRID)))
    return (steps * np.sqrt(np.diff(GRID, prepend=0))).cumsum(axis=1)


def test_components_of_brownian_motion():
    pca = FunctionalPCA(3, grid=GRID).fit(brownian(8000))
    frequencies = (np.arange(3) + 0.5) * np.pi
    np.testing.assert_allclose(pca.explained_variance_, frequencies**-2.0, rtol=0.05)
    expected = np.sqrt(2) * np.sin(np.outer(frequencies, GRID))
    np.testing.assert_allclose(abs(np.trapezoid(pca.components_ * expected, GRID)), 1, atol=0.01)


@pytest.mark.parametrize("shape", [(50, 10), (10, 50)])
def test_components_match_pca_of_weighted_curves(shape):
    curves = walks(*shape)
    root = np.sqrt(np.r_[0.5, np.ones(shape[1] - 2), 0.5])
    expected = PCA(0.95).fit_transform(curves * root)
    np.testing.assert_allclose(abs(FunctionalPCA(0.95).fit_transform(curves)), abs(expected))
    whole = FunctionalPCA(99).fit(curves)
    assert whole.n_components_ == min(shape[0] - 1, shape[1])
    np.testing.assert_allclose(whole.inverse_transform(whole.transform(curves)), curves)


def test_scalar_model_recovers_its_coefficient():
    curves, beta = brownian(1000), np.sin(2 * np.pi * GRID)
    y = 3 + np.trapezoid(curves * beta, GRID) + np.random.default_rng(1).normal(0, 0.01, 1000)
    model = FunctionalLinearRegression(grid=GRID).fit(curves, y)
    assert np.trapezoid((model.coef_ - beta) ** 2, GRID) < 0.005
    assert model.intercept_ == pytest.approx(3, abs=0.01)
    other_units = FunctionalLinearRegression(grid=-60 * GRID).fit(1e6 * curves + 1e8, y)
    np.testing.assert_allclose(other_units.predict(1e6 * curves + 1e8), model.predict(curves))


def test_noise_gets_a_heavy_penalty():
    noise = np.random.default_rng(1).normal(size=30)
    assert FunctionalLinearRegression().fit(brownian(30), noise).degrees_of_freedom_ < 3


def test_functional_model_recovers_its_surface():
    curves, s = brownian(2000), np.linspace(0, 2, 15) ** 2
    beta = np.outer(s, np.sin(np.pi * GRID / 2)) + np.outer(np.cos(s), np.sin(1.5 * np.pi * GRID))
    responses = s + np.trapezoid(curves[:, None] * beta, GRID)
    responses += np.random.default_rng(1).normal(0, 0.01, responses.shape)
    model = FunctionOnFunctionRegression(6, n_response_components=2, grid=GRID, response_grid=s)
    model.fit(curves, responses)
    assert np.linalg.norm(model.coef_ - beta) < 0.05 * np.linalg.norm(beta)
    np.testing.assert_allclose(model.intercept_, s, atol=0.01)


@pytest.mark.parametrize("n_components", [3, 0.99])
@pytest.mark.parametrize("kind", ["walks", "noise", "low rank"])
def test_components_of_a_large_table(n_components, kind):
    curves = {
        "walks": walks(600, 700),
        "noise": np.diff(walks(420, 451)),
        "low rank": walks(600, 2) @ walks(2, 700, seed=1),
    }[kind]
    root = np.sqrt(np.r_[0.5, np.ones(curves.shape[1] - 2), 0.5])
    expected = PCA(n_components, svd_solver="full").fit_transform(curves * root)
    expected = expected[:, expected.std(axis=0) > 1e-6]
    found = FunctionalPCA(n_components).fit_transform(curves)
    np.testing.assert_allclose(abs(found), abs(expected), atol=1e-5)
