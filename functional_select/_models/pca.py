"""Principal components of curves."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_array, check_is_fitted

from fourier_shap._runtime import all_or_nothing

from .._data.estimator import CurveEstimator
from .._data.numerics import batches, is_constant, leading_axes, principal_axes

# Plain generalised cross-validation undersmooths now and then; 1.4 is the usual remedy.
COST_OF_FREEDOM = 1.4
_BATCH_CELLS = 2**16  # stay in the cache
_EXACT_FIT = 1e-12  # of the variance: a residual below it is rounding


class FunctionalPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CurveEstimator):
    """Principal components under the L2 inner product of curves.

    Unlike plain PCA, it gives no extra weight to a stretch that was sampled more densely.
    Several channels are scaled to equal variance, and ``components_`` holds them side by side.

    Parameters
    ----------
    n_components : int or float, default=0.99
        A number of components, or the share of the variance to explain. Components with no
        variance are never kept.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_points)
        The eigenfunctions, each with an L2 norm of 1.
    explained_variance_ : ndarray of shape (n_components,)
        The variance of each score.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Its share of the total.
    mean_ : ndarray of shape (n_points,)
        The mean curve.
    n_components_ : int
        The number of components kept.
    grid_ : ndarray of shape (n_points,)
        The grid.

    Examples
    --------
    >>> from functional_select import FunctionalPCA
    >>> FunctionalPCA(1, grid=[0, 1, 4]).fit_transform([[0, 0, 0], [1, 1, 1]]).round(6)
    array([[-1.],
           [ 1.]])
    """

    def __init__(self, n_components: float = 0.99, *, grid: ArrayLike | None = None) -> None:
        self.n_components = n_components
        self.grid = grid

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find the components of the curves ``X``; ``y`` is ignored."""
        is_count = isinstance(self.n_components, Integral)
        if is_count:
            check_scalar(self.n_components, "n_components", Integral, min_val=1)
        else:
            check_scalar(
                self.n_components,
                "n_components",
                Real,
                min_val=0,
                max_val=1,
                include_boundaries="right",
            )
        curves = self._learn_curves(X)
        self.mean_ = curves.mean(axis=0)
        centred, self._weights = weigh(curves, self._quadrature(), self._layout.n_channels)
        total = np.vdot(centred, centred)
        if is_count:
            squares, axes = leading_axes(centred, int(self.n_components), np.inf)
        else:
            squares, axes = leading_axes(centred, min(centred.shape), self.n_components * total)

        components = axes / np.sqrt(self._weights)
        peaks = np.take_along_axis(components, np.abs(components).argmax(axis=1)[:, None], axis=1)
        self.components_ = components * np.sign(peaks)
        self.explained_variance_ = squares / (len(curves) - 1)
        self.explained_variance_ratio_ = squares / total
        self.n_components_ = self._n_features_out = len(components)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give the scores of the curves ``X``, of shape (n_curves, n_components)."""
        curves, axes = self._read_curves(X), (self.components_ * self._weights).T
        parts = batches(len(curves), 1 + _BATCH_CELLS // len(axes))
        return np.vstack([(curves[rows] - self.mean_) @ axes for rows in parts])

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Rebuild curves from the scores ``X``."""
        check_is_fitted(self)
        return self._layout.split_channels(check_array(X) @ self.components_ + self.mean_)


def weigh(
    curves: np.ndarray, quadrature: np.ndarray, n_channels: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Give centred curves whose dot product is the L2 one, and the weight of each column in it."""
    if not any((curve != curves[0]).any() for curve in curves):
        raise ValueError(
            f"All curves are the same (n_samples = {len(curves)}), so they have no components."
        )
    centred, weights = curves - curves.mean(axis=0), quadrature
    if n_channels and n_channels > 1:
        variances = quadrature * centred.var(axis=0) * ~is_constant(curves)
        totals = variances.reshape(n_channels, -1).sum(axis=1)
        weights = quadrature / np.where(totals > 0, totals, 1).repeat(len(weights) // n_channels)
    centred *= np.sqrt(weights)
    return centred, weights


class ComponentRegression:
    """Least squares of some responses on the first k principal components, for every k."""

    def __init__(self, centred: np.ndarray, responses: np.ndarray) -> None:
        self.squares, self.axes = principal_axes(centred)
        self.responses = responses - responses.mean(axis=0)
        self.products = self.axes @ (centred.T @ self.responses)

    def coefficients(self, count: int) -> np.ndarray:
        """Give the slopes on the columns of ``centred``, of shape (responses, columns)."""
        return (self.products[:count].T / self.squares[:count]) @ self.axes[:count]

    def errors(self) -> np.ndarray:
        """Give the generalised cross-validation error over the variance: (counts, responses).

        Counts run from 1 to the most that the curves can support.
        """
        n_curves = len(self.responses)
        most = max(1, int((n_curves - 2) / COST_OF_FREEDOM))
        explained = (self.products[:most] ** 2 / self.squares[:most, None]).cumsum(axis=0)
        totals = (self.responses**2).sum(axis=0)
        left = np.maximum(1 - explained / np.where(totals > 0, totals, 1), _EXACT_FIT)
        spare = np.maximum(n_curves - 1 - COST_OF_FREEDOM * np.arange(1, len(left) + 1), 1)
        return left[:, totals > 0] * (n_curves / spare[:, None]) ** 2
