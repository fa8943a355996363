from itertools import combinations, product
from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from fourier_shap import FourierShapExplainer, FourierSurrogate
from fourier_shap.bounds import GaussianProcessBounds, Grid, RandomNetwork

SHAPE = (2, 3, 4)
CELLS = np.array(list(product(*map(range, SHAPE))), float)
RNG = np.random.default_rng(0)
X = np.column_stack([RNG.choice(n, 200, p=RNG.dirichlet(np.full(n, 4))) for n in SHAPE]) * 1.0
MARGINALS = [np.bincount(column.astype(int)) / len(X) for column in X.T]
WEIGHTS = np.einsum("i,j,k->ijk", *MARGINALS).ravel()
VALUES = RNG.normal(size=len(CELLS))


def lookup(values):
    table = values.reshape(*SHAPE, *values.shape[1:])
    return lambda rows: table[tuple(rows.T.astype(int))]


def enumerate_shap(values):
    """From values (n_cells, n_functions) to SHAP values (n_cells, 3, n_functions)."""
    table = values.reshape(*SHAPE, -1)

    def worth(coalition):
        mean = table
        for j in {0, 1, 2} - set(coalition):
            mean = np.average(mean, axis=j, weights=MARGINALS[j], keepdims=True)
        return np.broadcast_to(mean, table.shape).reshape(len(CELLS), -1)

    shap = np.zeros((len(CELLS), 3, table.shape[-1]))
    for i, size in product(range(3), range(3)):
        for others in combinations({0, 1, 2} - {i}, size):
            shap[:, i] += (worth([*others, i]) - worth(others)) / (3 * comb(2, size))
    return shap


def fit(values=VALUES, **settings):
    return FourierSurrogate(lookup(values), measure="product", **settings).fit(X)


def dropping(surrogate):
    """The matrix I - P that leaves what the surrogate's atoms miss."""
    atoms = np.column_stack([np.ones(len(CELLS)), surrogate.transform(CELLS)])
    return np.eye(len(CELLS)) - atoms @ atoms.T * WEIGHTS


def functional_norms(matrix):
    """The norm in L²(μ) of h -> SHAP(matrix @ h), for each cell and feature."""
    return np.sqrt((enumerate_shap(matrix) ** 2 / WEIGHTS).sum(axis=2))


@pytest.mark.parametrize("settings", [{"max_atoms": 1}, {"max_atoms": 12}, {"max_order": 2}])
def test_truncation_bound_is_the_theorem(settings):
    expert = FourierSurrogate(**settings)
    explainer = FourierShapExplainer(lookup(VALUES), measure="product", tol=None, surrogate=expert)
    surrogate = explainer.fit(X).surrogate_
    bound = surrogate.truncation_bound(CELLS)
    residual = np.sqrt(WEIGHTS @ (VALUES - surrogate.predict(CELLS)) ** 2)
    assert_allclose(bound, functional_norms(dropping(surrogate)) * residual, atol=1e-6)
    error = np.abs(explainer.shap_values(CELLS) - enumerate_shap(VALUES)[..., 0])
    assert (error <= bound).all()
    assert (error / bound).max() > 0.3


def test_truncation_bound_is_reached_when_one_atom_is_dropped():
    surrogate = fit(max_atoms=len(CELLS) - 2)
    error = enumerate_shap(VALUES - surrogate.predict(CELLS))[..., 0]
    assert_allclose(surrogate.truncation_bound(CELLS), np.abs(error), atol=1e-6)
    assert not fit().truncation_bound(CELLS).any()


@pytest.mark.parametrize("selection", ["greedy", "staged"])
def test_truncation_bound_after_least_squares_counts_every_atom(selection):
    surrogate = fit(selection=selection, max_atoms=8, n_samples=128)
    gap = VALUES - surrogate.predict(CELLS)
    bound = surrogate.truncation_bound(CELLS)
    residual = np.sqrt(np.cov(gap, aweights=WEIGHTS, ddof=0))
    assert_allclose(bound, functional_norms(np.eye(len(CELLS))) * residual)
    assert (np.abs(enumerate_shap(gap)[..., 0]) <= bound).all()


def test_truncation_bound_for_several_outputs():
    surrogate = fit(np.column_stack([VALUES, -3 * VALUES]), max_atoms=5)
    one = fit(max_atoms=5).truncation_bound(CELLS)
    assert_allclose(surrogate.truncation_bound(CELLS), one[..., None] * [1, 3])


def test_truncation_bound_from_a_file_without_the_model(tmp_path):
    expert = FourierSurrogate(max_atoms=5)
    explainer = FourierShapExplainer(lookup(VALUES), measure="product", surrogate=expert).fit(X)
    explainer.save(tmp_path / "saved")
    loaded = FourierShapExplainer.load(tmp_path / "saved").surrogate_
    assert_allclose(loaded.truncation_bound(CELLS), explainer.surrogate_.truncation_bound(CELLS))


@pytest.mark.parametrize("selection", ["auto", "greedy"])
def test_bins_need_a_model_that_is_constant_in_them(selection):
    rows = X + np.random.default_rng(1).random(X.shape) * [0, 0, 1]
    settings = {"bins": {2: [0, 1, 2, 3, 4]}, "max_order": 1, "selection": selection}
    surrogate = FourierSurrogate(lookup(VALUES), measure="product", **settings).fit(rows)
    error = enumerate_shap(VALUES - surrogate.predict(CELLS))[..., 0]
    assert (np.abs(error) <= surrogate.truncation_bound(CELLS)).all()
    surrogate.set_params(estimator=lambda rows: rows.prod(axis=1)).fit(rows)
    with pytest.raises(ValueError, match=r"varies inside the bins of \['x2'\]"):
        surrogate.truncation_bound(rows)


def test_bounds_refuse_what_the_theorem_does_not_cover():
    with pytest.raises(NotFittedError):
        FourierSurrogate(np.sum).truncation_bound(X)
    with pytest.raises(ValueError, match="measure='product' only"):
        FourierSurrogate(lookup(VALUES)).fit(X).set_params(measure="product").truncation_bound(X)
    with pytest.raises(ValueError, match=r"1 of 2 rows .* in \['x1'\]"):
        fit().truncation_bound([[0, 0, 0], [0, 0.5, 0]])
    rows = np.column_stack([np.arange(300) % 2, np.arange(300)])
    smooth = FourierSurrogate(lambda rows: rows.sum(axis=1), measure="product", max_atoms=4)
    with pytest.raises(ValueError, match=r"discrete features only, and \['x1'\]"):
        smooth.fit(rows).truncation_bound(rows)
    with pytest.raises(ValueError, match="least squares"):
        Grid(fit(selection="greedy", max_atoms=4))


def test_large_grids_are_refused_before_anything_is_built():
    rows = np.random.default_rng(0).integers(2, size=(50, 70))
    surrogate = FourierSurrogate(lambda rows: rows[:, 0], measure="product", max_atoms=2)
    with pytest.raises(ValueError, match=f"{2**70:,} cells"):
        surrogate.fit(rows).truncation_bound(rows)
    grid = Grid(surrogate.fit(rows[:, :13]))
    with pytest.raises(ValueError, match="8,192 rows is past the limit"):
        GaussianProcessBounds(grid, np.broadcast_to(1.0, (len(grid), len(grid))))
    assert GaussianProcessBounds(grid, 0.1**grid.orders).expected(rows[:, :13]).min() > 0


def test_grid_rows_come_in_the_container_of_fit():
    frame = pd.DataFrame({"town": ["a", "b", "b", "b"], "rooms": [1, 1, 2, np.nan]})

    def model(rows):
        return (rows["town"] == "a") * rows["rooms"].fillna(5)

    grid = Grid(FourierSurrogate(model, measure="product").fit(frame))
    assert (grid.rows.dtypes == frame.dtypes).all()
    assert len(grid.rows.drop_duplicates()) == len(grid) == 6
    assert_allclose(grid.weights @ model(grid.rows), 0.25 * (1 + 1 + 2 + 5) / 4)


def test_spectrum_is_the_variance_of_the_coefficients():
    surrogate, kernel = fit(max_atoms=7), RandomNetwork([8]).nngp_kernel(CELLS)
    grid = Grid(surrogate)
    assert_allclose(grid.rows, CELLS)
    assert_allclose(grid.weights, WEIGHTS)
    analysis = surrogate.transform(CELLS) * WEIGHTS[:, None]
    spectrum = grid.spectrum(kernel)
    assert_allclose(
        np.sort(spectrum[grid.kept][1:]), np.sort(np.diag(analysis.T @ kernel @ analysis))
    )
    assert_allclose(spectrum.sum(), WEIGHTS @ kernel.diagonal())


def diagonal_kernel(decay):
    """The kernel whose eigenvalue at an atom is decay ** order, in any basis."""
    first, second, third = (1 + decay * (np.diag(1 / mass) - 1) for mass in MARGINALS)
    return np.kron(np.kron(first, second), third)


def test_a_diagonal_kernel_may_be_given_by_its_eigenvalues():
    grid = Grid(fit(max_atoms=7))
    assert_allclose(grid.spectrum(diagonal_kernel(0.3)), 0.3**grid.orders)
    short, dense = (
        GaussianProcessBounds(grid, k) for k in (0.3**grid.orders, diagonal_kernel(0.3))
    )
    assert_allclose(short.high_probability(CELLS), dense.high_probability(CELLS))


@pytest.mark.parametrize(
    "kernel",
    [
        diagonal_kernel(0.3),
        RandomNetwork([8, 8]).nngp_kernel(CELLS),
        RandomNetwork([8, 8]).neural_tangent_kernel(CELLS),
        np.outer(VALUES, VALUES),  # the diagonal of its spectrum would give too thin a tail
    ],
    ids=["diagonal", "nngp", "ntk", "rank one"],
)
def test_gaussian_bounds_hold_in_simulation(kernel):
    surrogate = fit(max_atoms=4)
    bounds, drop = GaussianProcessBounds(Grid(surrogate), kernel), dropping(surrogate)
    draws = np.random.default_rng(0).multivariate_normal(np.zeros(len(CELLS)), kernel, 20_000)
    residuals, norms = drop @ draws.T, functional_norms(drop)
    errors, sizes = np.abs(enumerate_shap(residuals)), np.sqrt(WEIGHTS @ residuals**2)
    assert (errors.mean(axis=2) <= bounds.expected(CELLS)).all()
    assert_allclose(bounds.expected(CELLS), norms * np.sqrt(np.mean(sizes**2)), rtol=0.02)
    for delta in (0.5, 0.1, 0.01):
        bound = bounds.high_probability(CELLS, delta)
        assert (errors > bound[..., None]).any(axis=(0, 1)).mean() <= delta
        # Stricter, since Cauchy-Schwarz leaves slack: the residual's norm obeys the tail bound.
        quantile = np.quantile(sizes, 1 - delta)
        assert (quantile * norms <= bound).all()
        assert (bound <= 4 * quantile * norms).all()


@pytest.mark.parametrize("width", [2, 32])
def test_finite_width_bound_holds_in_simulation(width):
    surrogate, network = fit(max_order=1), RandomNetwork([width, width])
    bounds = GaussianProcessBounds(Grid(surrogate), network.nngp_kernel(CELLS))
    epsilon, drop = network.distance_to_limit(CELLS, WEIGHTS), dropping(surrogate)
    errors = np.abs(enumerate_shap(drop @ network.sample(CELLS, 1000).T))
    bound = bounds.finite_width(CELLS, epsilon)
    assert (errors.mean(axis=2) <= bound).all()
    assert_allclose(bound, bounds.expected(CELLS) + epsilon * functional_norms(drop))


def test_nothing_dropped_gives_no_error():
    bounds = GaussianProcessBounds(Grid(fit()), np.eye(len(CELLS)))
    assert not bounds.high_probability(CELLS).any()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (np.eye(5), "24 cells"),
        (np.ones(5), "24 atoms"),
        (np.tri(24), "symmetric"),
        (1 - np.eye(24), "positive semi-definite"),
        (-np.ones(24), "positive semi-definite"),
        (np.full(24, np.nan), "NaN"),
    ],
)
def test_bad_kernels_are_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        GaussianProcessBounds(Grid(fit(max_order=1)), kernel)


@pytest.mark.parametrize("delta", [0, 1, np.nan])
def test_delta_must_be_a_probability(delta):
    with pytest.raises(ValueError, match="delta"):
        GaussianProcessBounds(Grid(fit(max_order=1)), np.ones(24)).high_probability(CELLS, delta)


def test_shap_error_of_a_smooth_model_falls_as_modes_are_added():
    def model(rows):
        return np.tanh(rows[:, 0] + 0.7 * rows[:, 1])

    rows = np.random.default_rng(0).uniform(-1.5, 1.5, (40, 2))
    # With two features, the Shapley value averages two marginal contributions.
    table = np.tanh(rows[:, :1] + 0.7 * rows[:, 1])
    first = (table.mean(axis=1) - table.mean() + table.diagonal() - table.mean(axis=0)) / 2
    errors = []
    for max_atoms in (2, 8, 32, 128):
        expert = FourierSurrogate(max_atoms=max_atoms)
        explainer = FourierShapExplainer(model, measure="product", tol=None, surrogate=expert)
        error = np.abs(explainer.fit(rows).shap_values(rows)[:, 0] - first)
        assert (error <= explainer.surrogate_.truncation_bound(rows)[:, 0] + 1e-12).all()
        errors.append(error.max())
    assert (np.diff(np.log10(errors)) < -0.3).all()
    assert errors[-1] < 1e-4
