"""A fully connected network at initialisation, and its kernels at infinite width."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special
from sklearn.utils import check_array, check_random_state, check_scalar, gen_batches

from .._data.background import check_weights
from .._fourier.grid import MAX_TABLE
from .._runtime import check_option
from ._checks import check_kernel_size, check_not_negative

MAX_WIDTH = 2**12  # of a layer that is drawn


class _Activation(NamedTuple):
    function: Callable[[np.ndarray], np.ndarray]
    # E[f(u) f(v)] and E[f'(u) f'(v)], from the variances and covariance of Gaussian u and v.
    moments: Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def _relu_moments(uu: np.ndarray, vv: np.ndarray, uv: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sine = np.sqrt((uu * vv - uv**2).clip(0))  # times both standard deviations
    both_active = (np.pi - np.arctan2(sine, uv)) / (2 * np.pi) * (uu * vv > 0)
    return sine / (2 * np.pi) + uv * both_active, both_active


def _erf_moments(uu: np.ndarray, vv: np.ndarray, uv: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    root = np.sqrt(1 + 2 * (uu + vv) + 4 * (uu * vv - uv**2).clip(0))
    return 2 / np.pi * np.arctan2(2 * uv, root), 4 / np.pi / root


_ACTIVATIONS = {
    "relu": _Activation(lambda a: np.maximum(a, 0), _relu_moments),
    "erf": _Activation(special.erf, _erf_moments),
}


@dataclass(frozen=True)
class RandomNetwork:
    """A fully connected network with independent Gaussian parameters and one linear output.

    Its methods take ``X`` as the numbers that enter the first layer, so after any encoding or
    scaling, with at most 4,096 rows.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
        The width of each hidden layer. The kernels depend only on how many there are.
    activation : {"relu", "erf"}, default="relu"
        The activation of the hidden layers. ``"erf"`` is the sigmoid whose kernels have a closed
        form.
    weight_variance : float, default=2.0
        The variance of a weight, times the number of inputs of its layer.
    bias_variance : float, default=0.1
        The variance of a bias.

    Examples
    --------
    >>> from fourier_shap.bounds import RandomNetwork
    >>> network = RandomNetwork([64], bias_variance=0)
    >>> network.nngp_kernel([[1, 0], [0, 1]]).round(3).tolist()
    [[1.0, 0.318], [0.318, 1.0]]
    """

    hidden_layer_sizes: Sequence[int]
    _: KW_ONLY
    activation: str = "relu"
    weight_variance: float = 2.0
    bias_variance: float = 0.1

    def __post_init__(self) -> None:
        if np.ndim(self.hidden_layer_sizes) != 1:
            raise TypeError(
                f"hidden_layer_sizes must be a sequence of widths; got {self.hidden_layer_sizes!r}."
            )
        for width in self.hidden_layer_sizes:
            check_scalar(width, "each of hidden_layer_sizes", Integral, min_val=1)
        check_option(self.activation, "activation", tuple(_ACTIVATIONS))
        check_not_negative(self.weight_variance, "weight_variance")
        check_not_negative(self.bias_variance, "bias_variance")

    def nngp_kernel(self, X: Any) -> np.ndarray:
        """Give the covariance of the output at infinite width: ``(n_samples, n_samples)``."""
        return self._kernel(_read_inputs(X), tangent=False)

    def neural_tangent_kernel(self, X: Any) -> np.ndarray:
        """Give the neural tangent kernel at infinite width: ``(n_samples, n_samples)``.

        Gradients are taken in the standard normal variables behind the weights and biases.
        """
        return self._kernel(_read_inputs(X), tangent=True)

    def sample(self, X: Any, n_draws: int = 1, *, random_state: Any = 0) -> np.ndarray:
        """Draw networks of the given widths, and give their outputs: ``(n_draws, n_samples)``."""
        X, rng = _read_inputs(X), self._prepare_draws(n_draws, random_state)
        check_scalar(n_draws, "n_draws", Integral, max_val=MAX_TABLE // len(X))
        factors = (self._draw_factor(X, rng) for _ in range(n_draws))
        return np.array([factor @ rng.standard_normal(factor.shape[1]) for factor in factors])

    def distance_to_limit(
        self, X: Any, sample_weight: Any = None, *, n_draws: int = 100, random_state: Any = 0
    ) -> float:
        """Estimate an upper bound on the Wasserstein distance to the infinitely wide network.

        Given its last hidden layer, the network is a Gaussian process. So the squared distance
        (ε_N² in Morales) is at most the mean squared Bures distance between that process's
        kernel and the limit's, which is averaged here over ``n_draws`` networks.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_inputs)
            The network's inputs at the cells of the grid.
        sample_weight : array-like of shape (n_samples,), default=None
            The probabilities of the cells, ``Grid.weights``. ``None`` is uniform.
        n_draws : int, default=100
            The number of networks.
        random_state : int, RandomState or None, default=0
            Seeds the networks.
        """
        X, rng = _read_inputs(X), self._prepare_draws(n_draws, random_state)
        weights = check_weights(sample_weight, len(X))
        root = np.sqrt(weights / weights.sum())[:, None]
        limit = root * self._kernel(X, tangent=False) * root.T
        squares = [_squared_bures(limit, root * self._draw_factor(X, rng)) for _ in range(n_draws)]
        return float(np.sqrt(np.mean(squares).clip(0)))

    def _kernel(self, X: np.ndarray, tangent: bool) -> np.ndarray:
        moments, gain = _ACTIVATIONS[self.activation].moments, self.weight_variance
        kernel = self.bias_variance + gain / X.shape[1] * (X @ X.T)
        first_variances = kernel.diagonal().copy()
        for batch in gen_batches(len(X), 64):  # the temporaries stay small
            variances, nngp, ntk = first_variances, kernel[batch], kernel[batch]
            for _ in self.hidden_layer_sizes:
                values, slopes = moments(variances[batch, None], variances, nngp)
                variances = self.bias_variance + gain * moments(variances, variances, variances)[0]
                nngp = self.bias_variance + gain * values
                ntk = nngp + gain * slopes * ntk
            kernel[batch] = ntk if tangent else nngp
        return kernel

    def _prepare_draws(self, n_draws: int, random_state: Any) -> np.random.Generator:
        check_scalar(n_draws, "n_draws", Integral, min_val=1)
        if max(self.hidden_layer_sizes, default=0) > MAX_WIDTH:
            raise ValueError(
                f"Drawing a layer of {max(self.hidden_layer_sizes):,} units is past the limit of "
                f"{MAX_WIDTH:,}."
            )
        return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))

    def _draw_factor(self, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the hidden layers. The output is the result times a standard normal vector."""
        factor = self._scale(X)
        for width in self.hidden_layer_sizes:
            weighted = factor @ rng.standard_normal((factor.shape[1], width))
            factor = self._scale(_ACTIVATIONS[self.activation].function(weighted))
        return factor

    def _scale(self, units: np.ndarray) -> np.ndarray:
        """Scale a layer's inputs, and add one for the bias, so that parameters have variance 1."""
        bias = np.full(len(units), np.sqrt(self.bias_variance))
        return np.column_stack([units * np.sqrt(self.weight_variance / units.shape[1]), bias])


def _read_inputs(X: Any) -> np.ndarray:
    if np.shape(X):
        check_kernel_size(np.shape(X)[0])
    return check_array(X, dtype=float, input_name="X")


def _squared_bures(covariance: np.ndarray, factor: np.ndarray) -> float:
    """The squared distance between Gaussians of ``covariance`` and of ``factor @ factor.T``."""
    if factor.shape[1] > len(factor):
        factor = linalg.qr(factor.T, mode="r")[0][: len(factor)].T
    # These are the eigenvalues of the two covariances' product, with no matrix root to take.
    overlap = np.sqrt(linalg.eigvalsh(factor.T @ covariance @ factor).clip(0)).sum()
    return float(covariance.trace() + (factor**2).sum() - 2 * overlap)
