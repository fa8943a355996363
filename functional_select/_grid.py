"""The points at which curves were sampled, and integrals over them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

_NUMBERED = re.compile(r"(\D*)(\d+(?:\.\d+)?)(\D*)")


class SharedGrid(np.ndarray):
    """A selector's grid, handed down through steps that may have changed the number of points."""


def as_number(label: Any) -> float:
    """Read a column label as a finite number, or give NaN."""
    try:
        number = float(label)
    except (TypeError, ValueError):
        return np.nan
    return number if np.isfinite(number) else np.nan


def _label_positions(labels: Sequence[Any]) -> np.ndarray:
    """Read labels that are numbers, or the same text around a number, as in 'age_12' or '850nm'."""
    numbers = np.array([as_number(label) for label in labels])
    if not np.isnan(numbers).any():
        return numbers
    parts = [match.groups() for label in labels if (match := _NUMBERED.fullmatch(str(label)))]
    if len(parts) < len(labels):
        return numbers
    before, digits, after = zip(*parts, strict=True)
    if len({text.removesuffix("-") for text in before}) > 1 or len(set(after)) > 1:
        return numbers
    # A dash in every label is a separator, and in only some a sign.
    signed = len(set(before)) > 1
    signs = [-1 if signed and text.endswith("-") else 1 for text in before]
    return np.array(digits, dtype=np.float64) * signs


def resolve_grid(
    grid: ArrayLike | None, labels: Sequence[Any] | None, n_points: int, name: str = "grid"
) -> np.ndarray:
    """Return ``grid`` if given, else the labels if they read as numbers, else 0, 1, 2, ..."""
    if isinstance(grid, SharedGrid) and len(grid) != n_points:
        raise ValueError(
            f"A step of a pipeline turns curves of {len(grid)} points into {n_points}, so the "
            "selector's grid does not hold after it. Give the next step a grid of its own, or "
            "keep the points, as np.gradient does where np.diff does not."
        )
    if grid is None:
        numbers = _label_positions(labels or [None])
        points = np.arange(float(n_points)) if np.isnan(numbers).any() else numbers
    else:
        if np.asarray(grid).dtype.kind in "mM":
            raise ValueError(f"{name} holds dates or durations. Convert them to numbers first.")
        points = np.array(grid, dtype=np.float64)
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
            "repeated columns or, if they are channels, give them labels such as 'x_0' and 'y_0'."
        )
    return points


def quadrature_weights(grid: np.ndarray) -> np.ndarray:
    """Give the weights of the trapezoid rule, for a grid in any order."""
    if len(grid) == 1:
        return np.ones(1)
    order = np.argsort(grid)
    padded = np.pad(grid[order], 1, mode="edge")
    weights = np.empty(len(grid))
    weights[order] = (padded[2:] - padded[:-2]) / 2
    return weights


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


def averaging_matrix(grid: np.ndarray, edges: np.ndarray) -> sparse.csr_array:
    """Give the (intervals, grid) matrix that averages the joined samples between ``edges``."""
    knots = np.union1d(edges, grid[(grid > edges[0]) & (grid < edges[-1])])
    interval = np.searchsorted(edges, knots[:-1], side="right") - 1
    share = np.diff(knots) / np.diff(edges)[interval]
    segments = sparse.csr_array((share, (interval, np.arange(len(share)))))
    # A straight segment's mean is its value at the middle.
    return segments @ interpolation_matrix(grid, (knots[:-1] + knots[1:]) / 2)


def format_numbers(numbers: np.ndarray) -> list[str]:
    """Write numbers with six digits, or with as many more as tell them apart."""
    for digits in range(6, 18):
        texts = [f"{number + 0.0:.{digits}g}" for number in numbers]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts
