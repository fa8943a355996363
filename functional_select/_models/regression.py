"""Linear models whose predictor is a curve."""

from functools import lru_cache
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from fourier_shap._runtime import all_or_nothing, check_option

from .._data.containers import Layout, as_curves, require_y
from .._data.estimator import CurveEstimator
from .._data.grid import close_gaps, read_grid
from .._data.numerics import batches
from .pca import COST_OF_FREEDOM, ComponentRegression, FunctionalPCA, weigh

MAX_BASIS = 1000
_FIRST_BASIS = 40
_QR_ROWS = 2048
_CLEAR_GAIN = 0.95  # a basis twice as fine must bring the error down to this share
_PENALTIES = np.logspace(-14, 6, 161)


class _CurveRegressor(RegressorMixin, CurveEstimator):
    coef_: np.ndarray
    intercept_: Any
    _gcv_r2 = 0.0  # the R² that generalised cross-validation expects, where that has run

    def _integrate(self, curves: np.ndarray) -> np.ndarray:
        return curves @ (self.coef_ * self._quadrature()).T

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the response of each curve in ``X``."""
        return self._integrate(self._read_curves(X)) + self.intercept_


class FunctionalLinearRegression(_CurveRegressor):
    """Predict a number as the integral of a curve times a smooth coefficient function.

    The coefficient is a cubic spline with a penalty on its roughness, after Cardot, Ferraty and
    Sarda, *Spline estimators for the functional linear model*.

    Parameters
    ----------
    n_basis : int or "auto", default="auto"
        The number of B-splines for each channel, from 4 to 1,000. "auto" starts from 40, and
        doubles it while that clearly lowers the generalised cross-validation error.
    penalty : float or "auto", default="auto"
        The weight of the squared second differences of the spline coefficients. It has no units.
        "auto" chooses it by generalised cross-validation.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_points,)
        The coefficient function on the grid, with channels side by side.
    intercept_ : float
        The constant term.
    n_basis_ : int
        The number of B-splines used.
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
        n_basis: int | Literal["auto"] = "auto",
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
        if isinstance(self.n_basis, str):
            check_option(self.n_basis, "n_basis", ["auto"])
        else:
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
        weighted = curves - mean
        weighted *= self._quadrature()
        channels = weighted.reshape(len(curves), -1, len(self.grid_))
        penalties = _PENALTIES if isinstance(self.penalty, str) else np.array([self.penalty])
        problem = (channels, y - y.mean(), close_gaps(self.grid_), penalties)
        best = _fit_spline(*problem, _FIRST_BASIS if self.n_basis == "auto" else self.n_basis)
        finest = min(MAX_BASIS, len(self.grid_) + 2)  # a knot at each point
        while self.n_basis == "auto" and best.n_basis < finest:
            finer = _fit_spline(*problem, min(2 * best.n_basis, finest))
            if not finer.error < _CLEAR_GAIN * best.error:
                break
            best = finer
        error, self.n_basis_, self.penalty_, self.degrees_of_freedom_, self.coef_ = best
        self._gcv_r2 = 1 - error * len(y) / y.var() if y.var() else 0.0
        self.intercept_ = float(y.mean() - self._integrate(mean))
        return self


class FunctionOnFunctionRegression(MultiOutputMixin, _CurveRegressor):
    """Predict a curve from a curve, through the principal components of both.

    This is the estimator of Yao, Müller and Wang, *Functional linear regression analysis for
    longitudinal data*, for curves that share a grid.

    Parameters
    ----------
    n_components : int, float or "auto", default="auto"
        The components kept of the predictor, as in :class:`FunctionalPCA`. "auto" takes as many
        as predict best by generalised cross-validation, with each response on its own scale.
    n_response_components : int or float, default=None
        The components kept of the response. None keeps all.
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
    n_components_ : int
        The number of components kept of the predictor.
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
        n_components: float | Literal["auto"] = "auto",
        *,
        n_response_components: float | None = None,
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
        labels = Layout.of(y).labels
        self.response_grid_ = read_grid(
            self.response_grid, labels, responses.shape[1], "response_grid"
        ).points
        if self.n_response_components is not None:
            target = FunctionalPCA(self.n_response_components, grid=self.response_grid_)
            responses = target.inverse_transform(np.asarray(target.fit_transform(responses)))

        coef = self._slopes(curves, responses) / self._quadrature()
        self.coef_ = coef[0] if is_flat else coef
        mean = responses.mean(axis=0)
        self.intercept_ = (mean[0] if is_flat else mean) - self._integrate(curves.mean(axis=0))
        return self

    def _slopes(self, curves: np.ndarray, responses: np.ndarray) -> np.ndarray:
        """Regress on the components, and give the slope of each response on each column."""
        if not isinstance(self.n_components, str):
            source = FunctionalPCA(self.n_components, grid=self.grid_)
            scores = source.fit_transform(self._layout.split_channels(curves))
            self.n_components_ = source.n_components_
            return np.linalg.lstsq(scores, responses)[0].T @ (source.components_ * source._weights)
        check_option(self.n_components, "n_components", ["auto"])
        centred, weights = weigh(curves, self._quadrature(), self._layout.n_channels)
        regression = ComponentRegression(centred, responses)
        errors = regression.errors()
        self.n_components_ = int(errors.sum(axis=1).argmin()) + 1
        self._gcv_r2 = 1 - errors[self.n_components_ - 1].min(initial=1)
        return regression.coefficients(self.n_components_) * np.sqrt(weights)


class _Spline(NamedTuple):
    error: float  # by generalised cross-validation
    n_basis: int
    penalty: float
    degrees_of_freedom: float
    coef: np.ndarray


def _fit_spline(
    channels: np.ndarray, y: np.ndarray, grid: np.ndarray, penalties: np.ndarray, n_basis: int
) -> _Spline:
    """Fit centred data with the best of ``penalties``. ``channels`` hold the quadrature weights."""
    splines = _splines(grid, n_basis)
    # The triangle of a QR factorisation stands for all curves, and is built a part at a time.
    n_curves = len(y)
    triangle: Any = np.empty((0, channels.shape[1] * n_basis + 1))
    for rows in batches(n_curves, max(_QR_ROWS, 4 * triangle.shape[1])):
        part = np.column_stack([*(channels[rows].swapaxes(0, 1) @ splines), y[rows]])
        triangle = np.linalg.qr(np.vstack([triangle, part]), mode="r")
    design, y = triangle[:, :-1].reshape(len(triangle), -1, n_basis).swapaxes(0, 1), triangle[:, -1]
    sizes = np.linalg.norm(design, axis=(1, 2), keepdims=True)
    # In these coordinates the roughness penalty is a ridge, so one SVD serves every weight.
    smooth = _roughness_whitener(n_basis) / np.where(sizes > 0, sizes, 1)
    left, singular, right = np.linalg.svd(np.hstack(design @ smooth), full_matrices=False)
    projected = left.T @ y
    rest = y - left @ projected

    kept = singular**2 / (singular**2 + penalties[:, None])
    residual = (((1 - kept) * projected) ** 2).sum(axis=1) + rest @ rest
    spare = n_curves - 1 - COST_OF_FREEDOM * kept.sum(axis=1)
    errors = np.divide(residual, spare**2, out=np.full(len(spare), np.inf), where=spare > 0)
    best = errors.argmin() if spare[-1] > 0 else -1
    gain = singular / (singular**2 + penalties[best])
    weights = (right.T @ (gain * projected)).reshape(len(smooth), n_basis, 1)
    coef = (splines @ (smooth @ weights)).ravel()
    return _Spline(errors[best], n_basis, float(penalties[best]), float(kept[best].sum()), coef)


def _splines(grid: np.ndarray, n_basis: int) -> np.ndarray:
    """Evaluate cubic B-splines with equally spaced knots on the grid."""
    position = (grid - grid.min()) / (np.ptp(grid) or 1.0) * (n_basis - 3)
    return BSpline.design_matrix(position, np.arange(-3.0, n_basis + 1), 3).toarray()


@lru_cache(maxsize=8)
def _roughness_whitener(n_basis: int) -> np.ndarray:
    differences = np.diff(np.eye(n_basis), 2, axis=0)
    roughness, shapes = np.linalg.eigh(differences.T @ differences)
    roughness[:2] = 1e-6 * roughness[2]  # straight lines are all but free
    return shapes / np.sqrt(roughness)
