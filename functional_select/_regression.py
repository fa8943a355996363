"""Linear models whose predictor is a curve."""

from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from fourier_shap._runtime import all_or_nothing, check_option

from ._curves import CurveEstimator, Layout, as_curves, require_y
from ._grid import quadrature_weights, resolve_grid
from ._pca import FunctionalPCA

MAX_BASIS = 1000
_PENALTIES = np.logspace(-14, 6, 161)
# Plain generalised cross-validation undersmooths now and then; 1.4 is the usual remedy.
_COST_OF_FREEDOM = 1.4


class _CurveRegressor(RegressorMixin, CurveEstimator):
    coef_: np.ndarray
    intercept_: Any

    def _integrate(self, curves: np.ndarray) -> np.ndarray:
        return curves @ (self.coef_ * quadrature_weights(self.grid_)).T

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the response of each curve in ``X``."""
        return self._integrate(self._read_curves(X)) + self.intercept_


class FunctionalLinearRegression(_CurveRegressor):
    """Predict a number as the integral of a curve times a smooth coefficient function.

    The coefficient is a cubic spline with a penalty on its roughness, after Cardot, Ferraty and
    Sarda, *Spline estimators for the functional linear model*.

    Parameters
    ----------
    n_basis : int, default=40
        The number of B-splines, from 4 to 1,000.
    penalty : float or "auto", default="auto"
        The weight of the squared second differences of the spline coefficients. It has no units.
        "auto" chooses it by generalised cross-validation.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_points,)
        The coefficient function on the grid.
    intercept_ : float
        The constant term.
    penalty_ : float
        The penalty used.
    degrees_of_freedom_ : float
        The effective number of parameters of the coefficient function.
    grid_ : ndarray of shape (n_points,)
        The grid.

    Examples
    --------
    >>> import numpy as np
    >>> from functional_select import FunctionalLinearRegression
    >>> grid = np.linspace(0, 1, 5)
    >>> curves = np.random.default_rng(0).normal(size=(50, 5))
    >>> y = np.trapezoid(curves * (1 + grid), grid)
    >>> FunctionalLinearRegression(grid=grid).fit(curves, y).coef_.round(2)
    array([1.  , 1.25, 1.5 , 1.75, 2.  ])
    """

    def __init__(
        self,
        n_basis: int = 40,
        *,
        penalty: float | Literal["auto"] = "auto",
        grid: ArrayLike | None = None,
    ) -> None:
        self.n_basis = n_basis
        self.penalty = penalty
        self.grid = grid

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any) -> Self:
        """Fit the coefficient function to the curves ``X`` and one number ``y`` for each."""
        check_scalar(self.n_basis, "n_basis", Integral, min_val=4, max_val=MAX_BASIS)
        if isinstance(self.penalty, str):
            check_option(self.penalty, "penalty", ["auto"])
        else:
            check_scalar(self.penalty, "penalty", Real, min_val=0, include_boundaries="neither")
        require_y(y, type(self).__name__, "Give one number for each curve.")
        curves = self._learn_curves(X)
        y = check_array(column_or_1d(y, warn=True), dtype=float, ensure_2d=False, input_name="y")
        check_consistent_length(curves, y)

        mean = curves.mean(axis=0)
        splines = _splines(self.grid_, self.n_basis)
        design = (curves - mean) @ (splines * quadrature_weights(self.grid_)[:, None])
        size = np.linalg.norm(design) or 1.0
        # In these coordinates the roughness penalty is a ridge, so one SVD serves every weight.
        smooth = _roughness_whitener(self.n_basis) / size
        left, singular, right = np.linalg.svd(design @ smooth, full_matrices=False)
        centred = y - y.mean()
        projected = left.T @ centred

        if isinstance(self.penalty, str):
            self.penalty_ = _cross_validate(singular, projected, centred - left @ projected)
        else:
            self.penalty_ = float(self.penalty)
        gain = singular / (singular**2 + self.penalty_)
        self.degrees_of_freedom_ = float(gain @ singular)
        self.coef_ = splines @ (smooth @ (right.T @ (gain * projected)))
        self.intercept_ = float(y.mean() - self._integrate(mean))
        return self


class FunctionOnFunctionRegression(MultiOutputMixin, _CurveRegressor):
    """Predict a curve from a curve, through the principal components of both.

    This is the estimator of Yao, Müller and Wang, *Functional linear regression analysis for
    longitudinal data*, for curves that share a grid.

    Parameters
    ----------
    n_components : int or float, default=0.99
        The components kept of the predictor, as in :class:`FunctionalPCA`.
    n_response_components : int or float, default=0.99
        The components kept of the response.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.
    response_grid : array-like of shape (n_response_points,), default=None
        The same for the response.

    Attributes
    ----------
    coef_ : ndarray of shape (n_response_points, n_points)
        The coefficient surface on the two grids.
    intercept_ : ndarray of shape (n_response_points,)
        The constant curve.
    grid_ : ndarray of shape (n_points,)
        The grid of the predictor.
    response_grid_ : ndarray of shape (n_response_points,)
        The grid of the response.

    Examples
    --------
    >>> import numpy as np
    >>> from functional_select import FunctionOnFunctionRegression
    >>> curves = np.random.default_rng(0).normal(size=(50, 20)).cumsum(axis=1)
    >>> areas = curves.cumsum(axis=1)
    >>> FunctionOnFunctionRegression().fit(curves, areas).predict(curves[:3]).shape
    (3, 20)
    """

    def __init__(
        self,
        n_components: float = 0.99,
        *,
        n_response_components: float = 0.99,
        grid: ArrayLike | None = None,
        response_grid: ArrayLike | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_response_components = n_response_components
        self.grid = grid
        self.response_grid = response_grid

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any) -> Self:
        """Fit the coefficient surface to the curves ``X`` and one response curve ``y`` for each."""
        require_y(y, type(self).__name__, "Give one response curve for each curve.")
        curves = self._learn_curves(X)
        is_flat = np.asarray(y).ndim == 1
        responses = as_curves(np.asarray(y)[:, None] if is_flat else y, "y")
        check_consistent_length(curves, responses)
        self.response_grid_ = resolve_grid(
            self.response_grid, Layout.of(y).labels, responses.shape[1], "response_grid"
        )

        source = FunctionalPCA(self.n_components, grid=self.grid_)
        target = FunctionalPCA(self.n_response_components, grid=self.response_grid_)
        slopes = np.linalg.lstsq(source.fit_transform(curves), target.fit_transform(responses))[0]
        coef = target.components_.T @ slopes.T @ source.components_
        self.coef_ = coef[0] if is_flat else coef
        self.intercept_ = (target.mean_[0] if is_flat else target.mean_) - self._integrate(
            source.mean_
        )
        return self


def _splines(grid: np.ndarray, n_basis: int) -> np.ndarray:
    """Evaluate cubic B-splines with equally spaced knots on the grid."""
    position = (grid - grid.min()) / (np.ptp(grid) or 1.0) * (n_basis - 3)
    return BSpline.design_matrix(position, np.arange(-3.0, n_basis + 1), 3).toarray()


def _roughness_whitener(n_basis: int) -> np.ndarray:
    differences = np.diff(np.eye(n_basis), 2, axis=0)
    roughness, shapes = np.linalg.eigh(differences.T @ differences)
    roughness[:2] = 1e-6 * roughness[2]  # straight lines are all but free
    return shapes / np.sqrt(roughness)


def _cross_validate(singular: np.ndarray, projected: np.ndarray, rest: np.ndarray) -> float:
    """Give the penalty with the best generalised cross-validation score."""
    kept = singular**2 / (singular**2 + _PENALTIES[:, None])
    residual = (((1 - kept) * projected) ** 2).sum(axis=1) + rest @ rest
    spare = len(rest) - 1 - _COST_OF_FREEDOM * kept.sum(axis=1)
    if spare[-1] <= 0:
        return float(_PENALTIES[-1])
    return float(_PENALTIES[spare > 0][np.argmin(residual[spare > 0] / spare[spare > 0] ** 2)])
