"""Features that look at a place on the grid: values at points, and means over bands."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from .._data.grid import averaging_matrix, format_positions, interpolation_matrix, stretches
from .base import MAX_COUNT, CurveFeatures, Description, Region, read_count, read_distinct

_DEFAULT_INTERVALS = 10
_SLACK = 1e-9  # of the grid's length: what rounding may add to a position


class PointValues(CurveFeatures):
    """The value of a curve at chosen points.

    Parameters
    ----------
    points : int or array-like, default=None
        Positions in the grid's units, or a number of equally spaced ones. Samples are joined by
        straight lines, except across a gap. None takes every point of the grid.
    grid : array-like of shape (n_points,), default=None
        Where the curves were sampled, in any order. None takes the positions in the column
        labels, if any, else 0, 1, 2, ...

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

    def _plan(self, curves: np.ndarray) -> Description:
        measured, counted = stretches(self.grid_), isinstance(self.points, Integral)
        if self.points is None:
            self.points_ = self.grid_
        elif counted:
            counts = _share_out(read_count(self.points, "points"), measured)
            spreads = map(np.linspace, *measured.T, counts)
            self.points_ = np.unique(np.concatenate(list(spreads)))
        else:
            self.points_ = read_distinct(self.points, "points")
            _refuse_unmeasured(np.c_[self.points_, self.points_], measured, "point")
        self._matrix = interpolation_matrix(self.grid_, self.points_)
        return describe_points(self.points_, self.grid_, given=not counted)

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        return curves @ self._matrix.T


class LocalAverages(CurveFeatures):
    """The mean of a curve over each of several bands, as an optical filter would measure it.

    Samples are joined by straight lines, so an edge may fall between two of them. No band spans
    a gap in the grid.

    Parameters
    ----------
    intervals : int or array-like, default=10
        A number of equal intervals, shared among the measured stretches; or their edges in the
        grid's units, cut to those stretches; or a list of ``(low, high)`` bands, which may
        overlap and must have been measured throughout.
    width : float, default=None
        The width of windows that slide along each measured stretch, in place of ``intervals``.
    step : float, default=None
        The distance from one window to the next. None is half the ``width``.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.

    Attributes
    ----------
    bands_ : ndarray of shape (n_features, 2)
        The two ends of each band.
    edges_ : ndarray
        All their ends, ascending: ``n_features + 1`` for intervals that follow each other.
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
    >>> LocalAverages(width=3, step=1, grid=[0, 1, 4]).fit([[0, 1, 4]]).bands_.tolist()
    [[0.0, 3.0], [1.0, 4.0]]
    """

    def __init__(
        self,
        intervals: int | ArrayLike = _DEFAULT_INTERVALS,
        *,
        width: float | None = None,
        step: float | None = None,
        grid: ArrayLike | None = None,
    ) -> None:
        self.intervals = intervals
        self.width = width
        self.step = step
        self.grid = grid

    def _plan(self, curves: np.ndarray) -> Description:
        if len(self.grid_) == 1:
            raise ValueError("Curves of one point (n_features = 1) have no intervals to average.")
        measured, counted = stretches(self.grid_), isinstance(self.intervals, Integral)
        if self.width is not None or self.step is not None:
            if self.width is None or not counted or self.intervals != _DEFAULT_INTERVALS:
                raise ValueError("Give either intervals, or a width with or without a step.")
            self.bands_, counted = _windows(self.width, self.step, measured), False
        elif counted:
            counts = _share_out(read_count(self.intervals, "intervals"), measured)
            spreads = map(np.linspace, *measured.T, counts + 1)
            self.bands_ = np.vstack([np.c_[edges[:-1], edges[1:]] for edges in spreads])
        elif np.ndim(self.intervals) == 2:
            self.bands_ = _listed_bands(self.intervals, measured)
        else:
            self.bands_ = _between_edges(self.intervals, measured)
        self.edges_ = np.unique(self.bands_)
        self._matrix = averaging_matrix(self.grid_, self.bands_)
        texts = np.array(format_positions(self.edges_, self.grid_, given=not counted))
        names = [f"mean({a}..{b})" for a, b in texts[np.searchsorted(self.edges_, self.bands_)]]
        return names, [Region("grid", low, high) for low, high in self.bands_]

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        return curves @ self._matrix.T


def describe_points(points: np.ndarray, grid: np.ndarray, given: bool) -> Description:
    names = [f"X({text})" for text in format_positions(points, grid, given)]
    return names, [Region("grid", point, point) for point in points]


def _share_out(count: int, measured: np.ndarray) -> np.ndarray:
    """Share a count among the stretches by their lengths, with at least one for each."""
    lengths = np.diff(measured)[:, 0]
    counts = np.ones(len(measured), dtype=int)
    for _ in range(count - len(measured)):
        counts[(lengths / counts).argmax()] += 1
    return counts


def _windows(width: float, step: float | None, measured: np.ndarray) -> np.ndarray:
    check_scalar(width, "width", Real, min_val=0, max_val=np.inf, include_boundaries="neither")
    step = width / 2 if step is None else step
    check_scalar(step, "step", Real, min_val=0, max_val=np.inf, include_boundaries="neither")
    lengths = np.diff(measured)[:, 0]
    counts = np.floor((lengths + _SLACK * np.ptp(measured) - width) / step + 1).clip(0)
    if not counts.sum() > 0:
        raise ValueError(
            f"A window of width {width:g} does not fit on the grid, which {_extent(measured)}."
        )
    if counts.sum() > MAX_COUNT:
        raise ValueError(f"A step of {step:g} makes more than {MAX_COUNT:,} windows. Raise it.")
    bands = [
        np.minimum(low + step * np.arange(count)[:, None] + [0, width], high)
        for (low, high), count in zip(measured, counts, strict=True)
    ]
    ends = np.vstack(bands)
    # One window's end and another's start must be one number where they differ only by rounding.
    _, first, inverse = np.unique(
        (ends / (_SLACK * np.ptp(measured))).round(), return_index=True, return_inverse=True
    )
    return ends.ravel()[first][inverse].reshape(ends.shape)


def _listed_bands(intervals: Any, measured: np.ndarray) -> np.ndarray:
    bands = np.sort(np.array(intervals, dtype=np.float64), axis=1)
    if bands.shape[1] != 2 or not 0 < len(np.unique(bands, axis=0)) == len(bands):
        raise ValueError(f"intervals must be distinct (low, high) bands; got {intervals!r}.")
    _refuse_unmeasured(bands, measured, "band")
    return bands.clip(measured.min(), measured.max())


def _between_edges(intervals: Any, measured: np.ndarray) -> np.ndarray:
    edges = np.sort(read_distinct(intervals, "intervals", at_least=2, finite=False))
    if edges[1] <= measured.min() or edges[-2] >= measured.max():
        raise ValueError(
            f"An interval lies outside the grid, which {_extent(measured)}. "
            "Give the edges in the grid's units, or pass grid."
        )
    pieces = []
    for low, high in measured[(measured[:, 1] >= edges[0]) & (measured[:, 0] <= edges[-1])]:
        cuts = np.unique(edges.clip(low, high))
        pieces.append(np.c_[cuts[:-1], cuts[1:]] if low < high else np.array([[low, high]]))
    if not sum(map(len, pieces)):
        raise ValueError(f"Every interval lies in a gap of the grid, which {_extent(measured)}.")
    return np.vstack(pieces)


def _refuse_unmeasured(bands: np.ndarray, measured: np.ndarray, noun: str) -> None:
    slack = _SLACK * np.ptp(measured)
    stretch = measured[np.searchsorted(measured[1:, 0] - slack, bands[:, 0], side="right")]
    inside = (bands[:, 0] >= stretch[:, 0] - slack) & (bands[:, 1] <= stretch[:, 1] + slack)
    if not inside.all():
        place = "..".join(f"{end:g}" for end in np.unique(bands[inside.argmin()]))
        raise ValueError(
            f"The {noun} {place} reaches outside the grid, which {_extent(measured)}. "
            "Give it in the grid's units, or pass grid."
        )


def _extent(measured: np.ndarray) -> str:
    spans = " and ".join(f"from {low:g} to {high:g}" for low, high in measured)
    return f"runs {spans}" + (", with a gap between" if len(measured) > 1 else "")
