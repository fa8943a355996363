"""Features that look at levels: the time spent in a band, and the crossings of a level."""

from itertools import pairwise
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from .._data.grid import find_gaps, format_numbers, quadrature_weights
from .base import CurveFeatures, Description, Region, read_count, read_distinct, read_edges

# A value this share of the range below a level is on it, so that rounding cannot move it across.
_LEVEL_SLACK = 1e-6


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

    def _plan(self, curves: np.ndarray) -> Description:
        self.edges_ = read_edges(self.bands, "bands", *_level_range(curves))
        slack = _slack(self.edges_)
        self._cuts = np.r_[self.edges_[:-1] - slack, self.edges_[-1] + slack]
        names = [f"time_in({low}..{high})" for low, high in pairwise(format_numbers(self.edges_))]
        return names, [Region("level", low, high) for low, high in pairwise(self.edges_)]

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        band = np.searchsorted(self._cuts, curves, side="right")
        return _tally(band, quadrature_weights(self.grid_), len(self._cuts) + 1)[:, 1:-1]


class UpCrossings(CurveFeatures):
    """How often a curve rises from below a level to it or above, as the grid increases.

    A rise across a gap in the grid is not counted.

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

    def _plan(self, curves: np.ndarray) -> Description:
        span = _level_range(curves)
        if isinstance(self.levels, Integral):
            self.levels_ = np.linspace(*span, read_count(self.levels, "levels") + 2)[1:-1]
        else:
            self.levels_ = np.sort(read_distinct(self.levels, "levels"))
        self._cuts = self.levels_ - min(_slack(np.array(span)), _slack(self.levels_))
        names = [f"up_crossings({text})" for text in format_numbers(self.levels_)]
        return names, [Region("level", level, level) for level in self.levels_]

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        reached = np.searchsorted(self._cuts, curves[:, np.argsort(self.grid_)], side="right")
        before, after = reached[:, :-1], reached[:, 1:]
        rises = (after > before) & ~find_gaps(np.sort(self.grid_))
        width = len(self._cuts) + 1
        # A rise crosses a run of levels: mark where the run starts and ends, then accumulate.
        return (_tally(before, rises, width) - _tally(after, rises, width)).cumsum(axis=1)[:, :-1]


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
