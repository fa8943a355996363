"""The paper's six families of features of a curve."""

from abc import ABCMeta, abstractmethod
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_scalar, gen_batches

from fourier_shap._runtime import all_or_nothing

from ._curves import CurveEstimator
from ._grid import averaging_matrix, format_numbers, interpolation_matrix, quadrature_weights

MAX_COUNT = 10_000
_BATCH_CELLS = 2**18
# A value this share of the range below a level is on it, so that rounding cannot move it across.
_LEVEL_SLACK = 1e-6


class Region(NamedTuple):
    """Where a feature looks: a stretch of the grid, a band of levels, or the whole curve.

    The axis is None where we cannot tell, as for another library's transformer.
    """

    axis: Literal["grid", "level", "whole"] | None = None
    low: float = np.nan
    high: float = np.nan


class CurveFeatures(TransformerMixin, CurveEstimator, metaclass=ABCMeta):
    """What the families share."""

    @abstractmethod
    def _plan(self, curves: np.ndarray) -> tuple[list[str], list[Region]]:
        """Set the fitted attributes, and give the name and the region of each feature."""

    @abstractmethod
    def _compute(self, curves: np.ndarray) -> np.ndarray:
        """Give the features of a batch of curves."""

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Read the grid and lay out the features.

        Parameters
        ----------
        X : array-like of shape (n_curves, n_points)
            The curves.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        self._names, self._regions = self._plan(self._learn_curves(X))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Compute the features of each curve.

        Parameters
        ----------
        X : array-like of shape (n_curves, n_points)
            Curves on the training grid.

        Returns
        -------
        ndarray of shape (n_curves, n_features)
            The features.
        """
        curves = self._read_curves(X)
        features = np.empty((len(curves), len(self._names)))
        width = max(curves.shape[1], len(self._names))
        for batch in gen_batches(len(curves), 1 + _BATCH_CELLS // width):
            features[batch] = self._compute(curves[batch])
        return features

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Name the features in the units of the grid and of the curves."""
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks the argument
        return np.array(self._names, dtype=object)


class PointValues(CurveFeatures):
    """The value of a curve at chosen points.

    Parameters
    ----------
    points : int or array-like, default=None
        Positions in the grid's units, or a number of equally spaced ones. Samples are joined by
        straight lines. None takes every point of the grid.
    grid : array-like of shape (n_points,), default=None
        Where the curves were sampled, in any order. None takes the column labels if they read as
        numbers, else 0, 1, 2, ...

    Attributes
    ----------
    points_ : ndarray of shape (n_features,)
        The positions.
    grid_ : ndarray of shape (n_points,)
        The grid.

    Examples
    --------
    >>> from functional_select import PointValues
    >>> PointValues([1.5], grid=[1, 2, 4]).fit_transform([[10, 20, 0]])
    array([[15.]])
    """

    def __init__(
        self, points: int | ArrayLike | None = None, *, grid: ArrayLike | None = None
    ) -> None:
        self.points = points
        self.grid = grid

    def _plan(self, curves: np.ndarray) -> tuple[list[str], list[Region]]:
        low, high = self.grid_.min(), self.grid_.max()
        if self.points is None:
            self.points_ = self.grid_
        elif isinstance(self.points, Integral):
            self.points_ = np.unique(np.linspace(low, high, _count(self.points, "points")))
        else:
            self.points_ = _distinct(self.points, "points")
        if self.points_.min() < low or self.points_.max() > high:
            raise ValueError(f"points must lie on the grid, which runs from {low:g} to {high:g}.")
        self._matrix = interpolation_matrix(self.grid_, self.points_)
        return describe_points(self.points_)

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        return curves @ self._matrix.T


class LocalAverages(CurveFeatures):
    """The mean of a curve over each of several intervals.

    Samples are joined by straight lines, so an edge may fall between two of them.

    Parameters
    ----------
    intervals : int or array-like, default=10
        A number of equal intervals, or their edges in the grid's units. The outer edges are
        clipped to the grid.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.

    Attributes
    ----------
    edges_ : ndarray of shape (n_features + 1,)
        The edges, ascending.
    grid_ : ndarray of shape (n_points,)
        The grid.

    Examples
    --------
    >>> from functional_select import LocalAverages
    >>> averages = LocalAverages(2, grid=[0, 1, 4])
    >>> averages.fit_transform([[0, 1, 4]])
    array([[1., 3.]])
    >>> averages.get_feature_names_out().tolist()
    ['mean(0..2)', 'mean(2..4)']
    """

    def __init__(self, intervals: int | ArrayLike = 10, *, grid: ArrayLike | None = None) -> None:
        self.intervals = intervals
        self.grid = grid

    def _plan(self, curves: np.ndarray) -> tuple[list[str], list[Region]]:
        low, high = self.grid_.min(), self.grid_.max()
        if low == high:
            raise ValueError("Curves of one point (n_features = 1) have no intervals to average.")
        self.edges_ = _edges(self.intervals, "intervals", low, high).clip(low, high)
        if not np.diff(self.edges_).all():
            raise ValueError(
                f"An interval lies outside the grid, which runs from {low:g} to {high:g}. "
                "Give the edges in the grid's units, or pass grid."
            )
        self._matrix = averaging_matrix(self.grid_, self.edges_)
        return _describe_ranges("mean", "grid", self.edges_)

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        return curves @ self._matrix.T


class OccupationMeasure(CurveFeatures):
    """How long a curve stays in each band of levels, in the grid's units.

    Each sample counts for its weight in the trapezoid rule.

    Parameters
    ----------
    bands : int or array-like, default=10
        A number of equal bands over the range of the training curves, or their edges. A band
        holds its lower edge, and the top band both, as in :func:`numpy.histogram`.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.

    Attributes
    ----------
    edges_ : ndarray of shape (n_features + 1,)
        The edges, ascending.
    grid_ : ndarray of shape (n_points,)
        The grid.

    Examples
    --------
    >>> from functional_select import OccupationMeasure
    >>> OccupationMeasure([0, 5, 10]).fit_transform([[1, 2, 7, 8, 9]])
    array([[1.5, 2.5]])
    """

    def __init__(self, bands: int | ArrayLike = 10, *, grid: ArrayLike | None = None) -> None:
        self.bands = bands
        self.grid = grid

    def _plan(self, curves: np.ndarray) -> tuple[list[str], list[Region]]:
        self.edges_ = _edges(self.bands, "bands", *_level_range(curves))
        slack = _slack(self.edges_)
        self._cuts = np.r_[self.edges_[:-1] - slack, self.edges_[-1] + slack]
        return _describe_ranges("time_in", "level", self.edges_)

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        band = np.searchsorted(self._cuts, curves, side="right")
        return _tally(band, quadrature_weights(self.grid_), len(self._cuts) + 1)[:, 1:-1]


class UpCrossings(CurveFeatures):
    """How often a curve rises from below a level to it or above, as the grid increases.

    Parameters
    ----------
    levels : int or array-like, default=10
        The levels, or a number of equally spaced ones inside the range of the training curves.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.

    Attributes
    ----------
    levels_ : ndarray of shape (n_features,)
        The levels, ascending.
    grid_ : ndarray of shape (n_points,)
        The grid.

    Examples
    --------
    >>> from functional_select import UpCrossings
    >>> UpCrossings([0.5, 1.5]).fit_transform([[0, 1, 0, 2]])
    array([[2., 1.]])
    """

    levels_: np.ndarray

    def __init__(self, levels: int | ArrayLike = 10, *, grid: ArrayLike | None = None) -> None:
        self.levels = levels
        self.grid = grid

    def _plan(self, curves: np.ndarray) -> tuple[list[str], list[Region]]:
        span = _level_range(curves)
        if isinstance(self.levels, Integral):
            self.levels_ = np.linspace(*span, _count(self.levels, "levels") + 2)[1:-1]
        else:
            self.levels_ = np.sort(_distinct(self.levels, "levels"))
        self._cuts = self.levels_ - min(_slack(np.array(span)), _slack(self.levels_))
        names = [f"up_crossings({text})" for text in format_numbers(self.levels_)]
        return names, [Region("level", level, level) for level in self.levels_]

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        reached = np.searchsorted(self._cuts, curves[:, np.argsort(self.grid_)], side="right")
        before, after = reached[:, :-1], reached[:, 1:]
        rises, width = after > before, len(self._cuts) + 1
        # A rise crosses a run of levels: mark where the run starts and ends, then accumulate.
        return (_tally(before, rises, width) - _tally(after, rises, width)).cumsum(axis=1)[:, :-1]


class NormPowers(CurveFeatures):
    """Powers of the L2 norm of a curve.

    Parameters
    ----------
    powers : int or array-like, default=2
        Positive exponents, or a number k that stands for 1, ..., k.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.

    Attributes
    ----------
    powers_ : ndarray of shape (n_features,)
        The exponents.
    grid_ : ndarray of shape (n_points,)
        The grid.

    Examples
    --------
    >>> from functional_select import NormPowers
    >>> NormPowers(2, grid=[0, 4]).fit_transform([[3, 3]])
    array([[ 6., 36.]])
    """

    def __init__(self, powers: int | ArrayLike = 2, *, grid: ArrayLike | None = None) -> None:
        self.powers = powers
        self.grid = grid

    def _plan(self, curves: np.ndarray) -> tuple[list[str], list[Region]]:
        self.powers_ = _exponents(self.powers, "powers")
        names = [f"norm^{text}" for text in format_numbers(self.powers_)]
        return names, [Region("whole")] * len(names)

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        return np.sqrt(curves**2 @ quadrature_weights(self.grid_))[:, None] ** self.powers_


class Moments(CurveFeatures):
    """The mean over the grid of each power of a curve.

    Parameters
    ----------
    orders : int or array-like of int, default=4
        Positive exponents, or a number k that stands for 1, ..., k.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.

    Attributes
    ----------
    orders_ : ndarray of shape (n_features,)
        The exponents.
    grid_ : ndarray of shape (n_points,)
        The grid.

    Examples
    --------
    >>> from functional_select import Moments
    >>> Moments(2).fit_transform([[1, 3]])
    array([[2., 5.]])
    """

    def __init__(self, orders: int | ArrayLike = 4, *, grid: ArrayLike | None = None) -> None:
        self.orders = orders
        self.grid = grid

    def _plan(self, curves: np.ndarray) -> tuple[list[str], list[Region]]:
        orders = _exponents(self.orders, "orders")
        if (orders % 1).any():
            raise ValueError(f"orders must be whole numbers; got {self.orders!r}.")
        self.orders_ = orders.astype(int)
        return [f"moment({order})" for order in self.orders_], [Region("whole")] * len(orders)

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        weights = quadrature_weights(self.grid_)
        return np.column_stack([curves**order @ weights for order in self.orders_]) / weights.sum()


def describe_points(points: np.ndarray) -> tuple[list[str], list[Region]]:
    names = [f"X({text})" for text in format_numbers(points)]
    return names, [Region("grid", point, point) for point in points]


def _describe_ranges(
    word: str, axis: Literal["grid", "level"], edges: np.ndarray
) -> tuple[list[str], list[Region]]:
    names = [f"{word}({low}..{high})" for low, high in pairwise(format_numbers(edges))]
    return names, [Region(axis, low, high) for low, high in pairwise(edges)]


def _count(value: Any, name: str) -> int:
    return int(check_scalar(value, name, Integral, min_val=1, max_val=MAX_COUNT))


def _distinct(values: Any, name: str, at_least: int = 1, finite: bool = True) -> np.ndarray:
    numbers = np.array(values, dtype=np.float64)
    invalid = ~np.isfinite(numbers) if finite else np.isnan(numbers)
    if numbers.ndim != 1 or invalid.any() or not at_least <= len(set(numbers)) == len(numbers):
        raise ValueError(
            f"{name} must be a count, or a list of {at_least} or more distinct numbers; "
            f"got {values!r}."
        )
    return numbers


def _edges(value: Any, name: str, low: float, high: float) -> np.ndarray:
    if isinstance(value, Integral):
        return np.linspace(low, high, _count(value, name) + 1)
    return np.sort(_distinct(value, name, at_least=2, finite=False))


def _exponents(value: Any, name: str) -> np.ndarray:
    if isinstance(value, Integral):
        return np.arange(1.0, _count(value, name) + 1)
    exponents = _distinct(value, name)
    if exponents.min() <= 0:
        raise ValueError(f"{name} must be positive; got {value!r}.")
    return exponents


def _level_range(curves: np.ndarray) -> tuple[float, float]:
    low, high = curves.min(), curves.max()
    return (low, high) if low < high else (low - 0.5, high + 0.5)


def _slack(levels: np.ndarray) -> float:
    """Give the slack for ascending levels. It stays far below the smallest gap between them."""
    finite = levels[np.isfinite(levels)]
    if len(finite) < 2:
        return _LEVEL_SLACK * float(np.abs(finite).sum())
    return min(_LEVEL_SLACK * np.ptp(finite), 1e-3 * np.diff(finite).min())


def _tally(bins: np.ndarray, weights: np.ndarray, n_bins: int) -> np.ndarray:
    """Give the weighted histogram of each row."""
    flat = (bins + n_bins * np.arange(len(bins))[:, None]).ravel()
    totals = np.bincount(flat, np.broadcast_to(weights, bins.shape).ravel(), n_bins * len(bins))
    return totals.reshape(len(bins), n_bins)
