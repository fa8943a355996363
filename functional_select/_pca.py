"""Principal components of curves."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_array, check_is_fitted

from fourier_shap._runtime import all_or_nothing

from ._curves import CurveEstimator
from ._grid import quadrature_weights

_NEGLIGIBLE_VARIANCE = 1e-12


def principal_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the sums of squares along the axes that have any, largest first, and the axes as rows.

    The smaller Gram matrix is several times quicker than an SVD, and needs no copy of the data.
    """
    wide = len(centred) < centred.shape[1]
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    kept = np.flatnonzero(squares > _NEGLIGIBLE_VARIANCE * squares[-1])[::-1]
    squares, axes = squares[kept], vectors[:, kept].T
    return squares, axes @ centred / np.sqrt(squares)[:, None] if wide else axes


class FunctionalPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CurveEstimator):
    """Principal components under the L2 inner product of curves.

    Unlike plain PCA, it gives no extra weight to a stretch that was sampled more densely.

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
        if not np.ptp(curves, axis=0).any():
            raise ValueError(
                f"All curves are the same (n_samples = {len(curves)}), so they have no components."
            )
        self.mean_ = curves.mean(axis=0)
        root = np.sqrt(quadrature_weights(self.grid_))
        centred = curves - self.mean_
        centred *= root
        squares, axes = principal_axes(centred)
        shares = squares / squares.sum()
        count = self.n_components
        kept = slice(int(count if is_count else np.searchsorted(shares.cumsum(), count) + 1))

        components = axes[kept] / root
        peaks = np.take_along_axis(components, np.abs(components).argmax(axis=1)[:, None], axis=1)
        self.components_ = components * np.sign(peaks)
        self.explained_variance_ = squares[kept] / (len(curves) - 1)
        self.explained_variance_ratio_ = shares[kept]
        self.n_components_ = self._n_features_out = len(components)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give the scores of the curves ``X``, of shape (n_curves, n_components)."""
        centred = self._read_curves(X) - self.mean_
        return centred @ (self.components_ * quadrature_weights(self.grid_)).T

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Rebuild curves from the scores ``X``."""
        check_is_fitted(self)
        return check_array(X) @ self.components_ + self.mean_
