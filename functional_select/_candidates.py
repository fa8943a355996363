"""The candidate features: their values, their names, and which of them the user means."""

from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from ._composite import describe
from ._curves import Layout, as_curves
from ._features import Region, describe_points


def candidate_table(features: Any, curves: np.ndarray, layout: Layout) -> np.ndarray:
    """Compute the (curves, candidates) table with a fitted transformer, or with None."""
    if features is None:
        return curves
    table = features.transform(layout.dress(curves.copy()))  # a transformer may work in place
    return as_curves(table.toarray() if sparse.issparse(table) else table, "The output of features")


def describe_columns(
    layout: Layout, grid: np.ndarray, grid_given: bool
) -> tuple[list[str], list[Region]]:
    """Name the columns of X by their labels, else by the user's grid, else as scikit-learn does."""
    names, regions = describe_points(grid)
    if layout.labels is not None:
        names = [str(label) for label in layout.labels]
    elif not grid_given:
        names = [f"x{index}" for index in range(len(grid))]
    return names, regions


def describe_features(features: Any, count: int) -> tuple[list[str], list[Region]]:
    try:
        return describe(features)
    except AttributeError:  # scikit-learn's sign that a transformer, or a part of one, has no names
        return [f"feature{index}" for index in range(count)], [Region()] * count


def grid_spans(regions: list[Region]) -> np.ndarray:
    """Give the (2, candidates) ends of each candidate on the grid, and NaN for those with none."""
    return np.array([r[1:] if r.axis == "grid" else (np.nan, np.nan) for r in regions]).T


def match(
    spec: Any, name: str, names: list[str], regions: list[Region], overlap: bool
) -> np.ndarray:
    """Mask the candidates that ``include`` or ``exclude`` stands for.

    A range takes the candidates inside it and, with ``overlap``, those that reach into it.
    """
    mask = np.zeros(len(names), dtype=bool)
    if spec is None:
        return mask
    start, end = spans = grid_spans(regions)
    unplaced = [label for label, region in zip(names, regions, strict=True) if not region.axis]
    slack = 1e-9 * np.ptp(spans[np.isfinite(spans)]) if np.isfinite(spans).any() else 0.0
    for item in [spec] if isinstance(spec, str | Real) or _is_range(spec) else spec:
        if isinstance(item, str):
            found = np.array(names) == item
            hint = "" if found.any() else f"Similar: {get_close_matches(item, names, cutoff=0)}."
        elif _is_range(item) or (isinstance(item, Real) and not isinstance(item, bool)):
            if unplaced:
                raise ValueError(
                    f"{name} has {item!r}, but the place of {unplaced[0]!r} on the grid is not "
                    "known. Give names, or make the candidates with PointValues or LocalAverages."
                )
            low, high = np.min(item), np.max(item)  # type: ignore[arg-type]
            found = (start >= low - slack) & (end <= high + slack)
            if overlap or low == high:
                found |= (start < high - slack) & (end > low + slack)
            hint = "Positions are in the grid's units, and find only points and intervals."
        else:
            raise TypeError(
                f"{name} takes names, positions on the grid and (low, high) tuples; got {item!r}."
            )
        if not found.any():
            raise ValueError(f"{name} has {item!r}, which matches no candidate. {hint}")
        mask |= found
    return mask


def _is_range(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and all(isinstance(x, Real) for x in item)
