import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special

from fourier_shap.bounds import RandomNetwork

X = np.random.default_rng(0).normal(size=(5, 3))
VARIANCES = {"weight_variance": 1.7, "bias_variance": 0.3}
ACTIVATIONS = {
    "relu": (lambda a: np.maximum(a, 0), lambda a: a > 0),
    "erf": (special.erf, lambda a: 2 / np.sqrt(np.pi) * np.exp(-(a**2))),
}


def empirical_kernels(widths, activation, rng):
    """One network's output covariance given its hidden layers, and its gradients' products."""
    function, slope = ACTIVATIONS[activation]
    gain, bias = VARIANCES.values()
    units, layers = X, []
    for width in [*widths, 1]:
        weights = rng.normal(size=(units.shape[1], width)) * np.sqrt(gain / units.shape[1])
        before = units @ weights + rng.normal(size=width) * np.sqrt(bias)
        layers.append((gain * units @ units.T / units.shape[1] + bias, weights, before))
        units = function(before)
    tangent, gradient = layers[-1][0].copy(), np.ones((len(X), 1))
    for layer in reversed(range(len(widths))):
        gradient = gradient @ layers[layer + 1][1].T * slope(layers[layer][2])
        tangent += gradient @ gradient.T * layers[layer][0]
    return layers[-1][0], tangent


@pytest.mark.parametrize("activation", ["relu", "erf"])
@pytest.mark.parametrize("depth", [0, 1, 3])
def test_kernels_match_wide_random_networks(activation, depth):
    rng, widths = np.random.default_rng(0), [256] * depth
    nngp, ntk = np.mean([empirical_kernels(widths, activation, rng) for _ in range(200)], axis=0)
    network = RandomNetwork(widths, activation=activation, **VARIANCES)
    assert_allclose(network.nngp_kernel(X), nngp, rtol=0.04, atol=0.02)
    assert_allclose(network.neural_tangent_kernel(X), ntk, rtol=0.04, atol=0.04)


@pytest.mark.parametrize("activation", ["relu", "erf"])
def test_drawn_outputs_have_the_nngp_covariance(activation):
    network = RandomNetwork([48, 48], activation=activation, **VARIANCES)
    draws, kernel = network.sample(X, 5000), network.nngp_kernel(X)
    assert linalg.norm(draws.T @ draws / len(draws) - kernel) < 0.06 * linalg.norm(kernel)


def test_relu_kernels_of_zero_and_repeated_rows():
    rows = np.concatenate([np.zeros((1, 3)), np.tile(X, (30, 1))])
    network = RandomNetwork([8, 8], bias_variance=0)
    # With a weight variance of 2, each layer keeps the variance and adds it to the tangent kernel.
    variance = 2 * (rows**2).mean(axis=1)
    assert_allclose(network.nngp_kernel(rows).diagonal(), variance)
    ntk = network.neural_tangent_kernel(rows)
    assert_allclose(ntk.diagonal(), 3 * variance, rtol=1e-6)
    assert_allclose(ntk[-5:, 1:6], network.neural_tangent_kernel(X), rtol=1e-6)
    assert not ntk[0].any()


def test_distance_falls_as_the_root_of_the_width():
    distances = [RandomNetwork([width] * 2).distance_to_limit(X) for width in (16, 64, 256)]
    assert_allclose(np.divide(distances[:-1], distances[1:]), 2, rtol=0.25)
    assert RandomNetwork([]).distance_to_limit(X) < 1e-3  # a linear network is its own limit


def test_distance_matches_the_bures_formula():
    weights, rng = np.array([0.5, 0.2, 0.1, 0.1, 0.1]), np.random.default_rng(0)
    network, scale = RandomNetwork([12], **VARIANCES), np.sqrt(np.outer(weights, weights))
    limit = scale * network.nngp_kernel(X)
    root, squares = linalg.sqrtm(limit), []
    for _ in range(2000):
        finite = scale * empirical_kernels([12], "relu", rng)[0]
        overlap = linalg.svdvals(root @ finite @ root) ** 0.5
        squares.append(np.trace(limit + finite) - 2 * overlap.sum())
    distance = network.distance_to_limit(X, 10 * weights, n_draws=2000)
    assert_allclose(distance, np.sqrt(np.mean(squares)), rtol=0.04)


def test_distance_bounds_the_wasserstein_distance_at_one_row():
    network, n = RandomNetwork([2, 2]), 5000
    quantiles = special.ndtri((np.arange(n) + 0.5) / n) * network.nngp_kernel(X[:1]).item() ** 0.5
    actual = np.sqrt(np.mean((np.sort(network.sample(X[:1], n)[:, 0]) - quantiles) ** 2))
    assert actual < network.distance_to_limit(X[:1], n_draws=1000) < 3 * actual


@pytest.mark.parametrize(
    "method", ["nngp_kernel", "neural_tangent_kernel", "sample", "distance_to_limit"]
)
def test_too_many_rows_are_refused_at_once(method):
    with pytest.raises(ValueError, match="past the limit of 4,096"):
        getattr(RandomNetwork([8]), method)(np.broadcast_to(np.int8(0), (10**9, 30)))


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="activation"):
        RandomNetwork([8], activation="tanh")
    with pytest.raises(ValueError, match="hidden_layer_sizes"):
        RandomNetwork([8, 0])
    with pytest.raises(ValueError, match="bias_variance"):
        RandomNetwork([8], bias_variance=np.nan)
    with pytest.raises(ValueError, match="1,000,000 units"):
        RandomNetwork([10**6] * 2).distance_to_limit(X)
