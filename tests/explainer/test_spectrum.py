from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fourier_shap import FourierSurrogate

SIGNS = pd.DataFrame(product([-1.0, 1.0], repeat=4), columns=list("abcd"))


def planted(X):
    return 7 + 4 * X["a"] + 2 * X["a"] * X["b"] + X["a"] * X["b"] * X["c"]


def ishigami(X):
    return np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2


def test_planted_energies():
    spectrum = FourierSurrogate(planted).fit(SIGNS).spectrum()
    assert spectrum.sets == [("a",), ("a", "b"), ("a", "b", "c")]
    assert spectrum.exact
    assert spectrum.unexplained == 0
    assert_allclose(spectrum.variance, planted(SIGNS).var(ddof=0))
    assert_allclose(spectrum.by_order(), np.outer([16, 4, 1], [1, 1 / 21]))
    assert_allclose(spectrum.sobol_indices() * 21, [[16, 21], [0, 5], [0, 1], [0, 0]])
    pairs = spectrum.strongest_pairs(2)
    assert pairs[["first", "second"]].to_numpy().tolist() == [["a", "b"], ["a", "c"]]
    assert_allclose(pairs[["second_order", "total"]] * 21, [[4, 5], [0, 1]])


def test_dropped_atoms_stay_in_the_variance():
    spectrum = FourierSurrogate(planted, max_atoms=1).fit(SIGNS).spectrum()
    assert_allclose(spectrum.unexplained, 5 / 21)
    assert_allclose(spectrum.sobol_indices().loc["a"], 16 / 21)


@pytest.mark.parametrize("measure", ["joint", "product"])
@pytest.mark.parametrize(("n_levels", "on_grid"), [(48, True), (2000, False)])
def test_sobol_indices_of_the_ishigami_function(measure, n_levels, on_grid):
    levels = np.pi * np.repeat((2 * np.arange(n_levels) + 1) / n_levels - 1, 2)
    X = np.random.default_rng(0).permuted(np.tile(levels, (3, 1)), axis=1).T
    surrogate = FourierSurrogate(ishigami, measure=measure, max_atoms=60).fit(X)
    spectrum = surrogate.spectrum()
    first, second = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8
    pair = 0.01 * np.pi**8 * (1 / 18 - 1 / 50)
    known = np.array([[first, first + pair], [second, second], [0, pair]]) / (first + second + pair)
    assert spectrum.exact == on_grid
    assert_allclose(spectrum.sobol_indices(), known, atol=0.003)
    assert spectrum.strongest_pairs(1).loc[0, ["first", "second"]].tolist() == ["x0", "x2"]


def test_uneven_marginals_match_conditional_variances():
    rng = np.random.default_rng(0)
    table, X = rng.normal(size=(3, 4)), rng.integers([3, 4], size=(60, 2))
    weights = rng.random(60)
    surrogate = FourierSurrogate(lambda X: table[tuple(X.T)]).fit(X, sample_weight=weights)
    p, q = (np.bincount(column, weights) / weights.sum() for column in X.T)
    centred = table - p @ table @ q
    alone = np.array([p @ (centred @ q) ** 2, (p @ centred) ** 2 @ q]) / (p @ centred**2 @ q)
    assert_allclose(surrogate.spectrum().sobol_indices(), np.column_stack([alone, 1 - alone[::-1]]))


def test_residual_is_measured_with_independent_features_whatever_the_measure():
    def model(X):
        return X[:, 0] + (X[:, 0] - X[:, 1]) ** 2

    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1000, 1)) + rng.normal(0, 0.01, (1000, 2))
    surrogate = FourierSurrogate(model, max_order=1, max_atoms=8).fit(X)
    with pytest.warns(ConvergenceWarning, match="the surrogate misses"):
        spectrum = surrogate.spectrum()
    independent = np.column_stack([rng.choice(column, 100_000) for column in X.T])
    actual = np.var(model(independent) - surrogate.predict(independent))
    assert_allclose(spectrum.residual, actual, rtol=0.06)


def test_variance_inside_bins_is_unexplained():
    X = np.linspace(0, 1, 1000, endpoint=False)[:, None]
    surrogate = FourierSurrogate(lambda X: X[:, 0], bins={0: np.linspace(0, 1, 9)}).fit(X)
    spectrum = surrogate.spectrum()
    assert not spectrum.exact
    assert spectrum.residual > 0.9 / 12 / 8**2  # the variance of a uniform bin


def test_outputs_are_pooled_or_chosen():
    surrogate = FourierSurrogate(lambda X: np.column_stack([X["a"], 2 * X["b"]])).fit(SIGNS)
    assert_allclose(surrogate.spectrum().sobol_indices()["total"], [0.2, 0.8, 0, 0])
    chosen = surrogate.spectrum("y0")
    assert_allclose(chosen.sobol_indices()["total"], [1, 0, 0, 0], atol=1e-12)
    assert chosen.sets == [("a",)]
    with pytest.raises(ValueError, match="y1"):
        surrogate.spectrum("y2")


def test_a_group_is_one_feature():
    spectrum = FourierSurrogate(planted, feature_groups={"ab": ["a", "b"]}).fit(SIGNS).spectrum()
    assert spectrum.sets == [("ab",), ("ab", "c")]
    assert_allclose(spectrum.energy, [20, 1])


def test_constant_model():
    spectrum = FourierSurrogate(lambda X: np.ones(len(X))).fit(SIGNS).spectrum()
    assert spectrum.unexplained == 0
    assert spectrum.to_frame().empty
    assert spectrum.strongest_pairs().empty
    assert not spectrum.by_order().to_numpy().any()
    assert not spectrum.sobol_indices().to_numpy().any()


def test_needs_a_fit():
    with pytest.raises(NotFittedError):
        FourierSurrogate(planted).spectrum()
