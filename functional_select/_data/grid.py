"""The points at which curves were sampled, the gaps between them, and integrals over them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import sparse

from .labels import DATE_TYPES, DURATION_TYPES, AmbiguousLabelsError, read_positions

# A step is a gap if it exceeds this many of the usual steps on either side of it, plus this many
# of the usual changes from step to step, so that an irregular grid has no gaps by chance.
_GAP_STEPS, _GAP_CHANGES = 5, 20
_SIDE = 7  # the steps on one side whose median is the usual one


class SharedGrid(np.ndarray):
    """A selector's grid, handed down through steps that may have changed the number of points."""


class Grid(NamedTuple):
    """The position of each point of a curve."""

    points: np.ndarray
    known: bool  # False if the points are only counted 0, 1, 2, ...
    origin: pd.Timestamp | None = None  # the date at position 0


def read_grid(
    grid: ArrayLike | None, labels: Sequence[Any] | None, n_points: int, name: str = "grid"
) -> Grid:
    """Take ``grid`` if given, else the positions in the labels, else 0, 1, 2, ..."""
    if isinstance(grid, SharedGrid) and len(grid) != n_points:
        raise ValueError(
            f"A step of a pipeline turns curves of {len(grid)} points into {n_points}, so the "
            "selector's grid does not hold after it. Give the next step a grid of its own, or "
            "keep the points, as np.gradient does where np.diff does not."
        )
    given = np.ravel(np.asarray(grid))
    if grid is None or (given.size and isinstance(given[0], DATE_TYPES + DURATION_TYPES)):
        source = labels if grid is None else list(given)
        try:
            positions = read_positions(source) if source else None
        except AmbiguousLabelsError as error:
            raise ValueError(
                f"The column labels could mean two things: {error}. Pass {name}, with the "
                "position of each column."
            ) from None
        if positions is None:
            return Grid(np.arange(float(n_points)), known=False)
        points, origin = positions
    else:
        points, origin = np.array(grid, dtype=np.float64), None
    _check_points(points, n_points, name)
    return Grid(points, True, origin)


def _check_points(points: np.ndarray, n_points: int, name: str) -> None:
    if points.shape != (n_points,):
        raise ValueError(
            f"{name} has shape {points.shape}, but the curves have {n_points} points. "
            "Give one position for each column, and drop columns that are not part of the curve."
        )
    if not np.isfinite(points).all():
        raise ValueError(f"{name} holds NaN or infinity. Give every column a finite position.")
    distinct, counts = np.unique(points, return_counts=True)
    if len(distinct) < n_points:
        raise ValueError(
            f"{name} holds the position {distinct[counts.argmax()]:g} more than once. Average the "
            "repeated columns or, if they are channels, give an array of shape (curves, channels, "
            "points)."
        )


def find_gaps(ordered: np.ndarray) -> np.ndarray:
    """Tell which steps of an ascending grid cross a stretch where nothing was measured."""
    steps = np.diff(ordered)
    if len(steps) < 3 or steps.max() <= _GAP_STEPS * steps.min():
        return np.zeros(len(steps), dtype=bool)
    sides = np.median(sliding_window_view(np.pad(steps, _SIDE, "reflect"), _SIDE), axis=1)
    usual = np.maximum(sides[: len(steps)], sides[_SIDE + 1 :])
    change = np.quantile(np.abs(np.diff(steps)), 0.5, method="lower")
    return steps > (1 + 1e-9) * _GAP_STEPS * usual + _GAP_CHANGES * change


def stretches(grid: np.ndarray) -> np.ndarray:
    """Give the two ends of each measured stretch, ascending, of shape (stretches, 2)."""
    ordered = np.sort(grid)
    gaps = find_gaps(ordered)
    return np.c_[ordered[np.r_[True, gaps]], ordered[np.r_[gaps, True]]]


def close_gaps(grid: np.ndarray) -> np.ndarray:
    """Move the stretches together, so that each gap becomes an ordinary step."""
    order = np.argsort(grid)
    steps = np.diff(grid[order])
    gaps = find_gaps(grid[order])
    closed = grid.copy()
    if gaps.any():
        closed[order[1:]] -= np.cumsum(gaps * (steps - np.median(steps)))
    return closed


def quadrature_weights(grid: np.ndarray) -> np.ndarray:
    """Give the weights of the trapezoid rule over the measured stretches, in the grid's order.

    A point that stands alone counts for one ordinary step.
    """
    if len(grid) == 1:
        return np.ones(1)
    order = np.argsort(grid)
    steps = np.diff(grid[order])
    halves = np.r_[0, steps * ~find_gaps(grid[order]) / 2, 0]
    weights = np.empty(len(grid))
    weights[order] = halves[:-1] + halves[1:]
    return weights if weights.all() else np.where(weights > 0, weights, np.median(steps))


def interpolation_matrix(grid: np.ndarray, points: np.ndarray) -> sparse.csr_array:
    """Give the (points, grid) matrix that joins the samples of a curve by straight lines."""
    order = np.argsort(grid)
    position = np.interp(points, grid[order], np.arange(len(grid)))
    left = position.astype(np.intp)
    right = np.minimum(left + 1, len(grid) - 1)
    share = position - left
    rows = np.tile(np.arange(len(points)), 2)
    return sparse.csr_array(
        (np.r_[1 - share, share], (rows, order[np.r_[left, right]])), (len(points), len(grid))
    )


def averaging_matrix(grid: np.ndarray, bands: np.ndarray) -> sparse.csr_array:
    """Give the (bands, grid) matrix that averages the joined samples over each (low, high)."""
    knots = np.union1d(bands, grid)
    first, last = np.searchsorted(knots, bands.T)
    counts = np.maximum(last - first, 1)  # a band of no width is one segment of no length
    band = np.repeat(np.arange(len(bands)), counts)
    start = first[band] + np.arange(len(band)) - (counts.cumsum() - counts)[band]
    left, right = knots[start], knots[np.minimum(start + 1, last[band])]
    widths = np.diff(bands)[band, 0]
    shares = np.divide(right - left, widths, out=np.ones(len(band)), where=widths > 0)
    segments = sparse.csr_array((shares, (band, np.arange(len(band)))))
    # A straight segment's mean is its value at the middle.
    return segments @ interpolation_matrix(grid, (left + right) / 2)


def format_positions(numbers: np.ndarray, grid: np.ndarray, given: bool) -> list[str]:
    """Write positions to the decimal of the grid's spacing, or finer if that tells them apart.

    Halves of that decimal are kept, and so are short numbers that the user has ``given``.
    """
    exact = format_numbers(numbers)
    spacing = np.diff(np.sort(grid)).min(initial=np.inf)
    if spacing == np.inf or (given and np.allclose(np.array(exact, float), numbers, 1e-12, 0)):
        return exact
    coarsest = max(0, int(np.ceil(-np.log10(spacing) - 1e-6)))
    halves = 2 * numbers * 10.0**coarsest
    if not np.allclose(halves, halves.round(), rtol=0, atol=1e-6):
        for decimals in range(coarsest, coarsest + 6):
            if len(set(numbers.round(decimals))) == len(set(numbers)):
                return format_numbers(numbers.round(decimals))
    return exact


def format_numbers(numbers: np.ndarray) -> list[str]:
    """Write numbers with six digits, or with as many more as tell them apart."""
    for digits in range(6, 18):
        texts = [f"{number + 0.0:.{digits}g}" for number in numbers]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts
