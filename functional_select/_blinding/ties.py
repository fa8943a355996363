"""Tie groups: curves that coincide in a subset, as they do by the thousand in counts.

Each member's average is its tie group's total less the curves that it excludes. That takes linear
time, where listing everyone's neighbours would take quadratic time.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.exclusions import refine

LARGE_GROUP = 256  # smaller tie groups are left to the kernel
_SAME = 1e-9  # standard deviations


def has_large_group(ordered: np.ndarray) -> np.ndarray:
    """Tell, for each row of sorted coordinates, whether many of them are the same."""
    return (ordered[:, LARGE_GROUP:] - ordered[:, :-LARGE_GROUP] < _SAME).any(axis=1)


def tie_codes(ordered: np.ndarray, coords: np.ndarray, tie: float, size: int) -> np.ndarray:
    """Number the runs of sorted coordinates that tie with each other and with nothing else.

    Gives the run of each of ``coords``, or -1. ``size`` is that of the subset.
    """
    starts = np.r_[0, np.flatnonzero(np.diff(ordered) > 3 * tie) + 1]
    low, high = ordered[starts], ordered[np.r_[starts[1:] - 1, -1]]
    margin = tie / (4 * size)
    run = np.searchsorted(low - margin, coords, side="right") - 1
    return np.where((high - low <= margin)[run] & (coords <= high[run] + margin), run, -1)


def tie_group_averages(
    codes: np.ndarray, keys: np.ndarray, values: np.ndarray, n_neighbors: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give the queries that have enough neighbours in their own tie group, and their averages.

    The columns of ``codes`` and ``keys`` are the training curves, then the queries.
    """
    n_points = len(values)
    placed = codes.min(axis=0) >= 0
    cell = placed.astype(np.int64)
    for row in codes:
        cell = refine(cell, row)
    copies, groups = refine(cell, keys[0]), refine(cell, keys[1])

    totals = np.zeros((len(cell) - n_points, values.shape[1]))
    counts = np.zeros(len(totals))
    for sign, labels in [(1, cell), (-1, copies), (-1, groups), (1, refine(copies, keys[1]))]:
        asked, wanted = pd.factorize(labels[n_points:])
        part = pd.Index(wanted).get_indexer(labels[:n_points])
        members = np.flatnonzero(part >= 0)
        signs = np.full(len(members), float(sign))
        matrix = sparse.csr_array((signs, (part[members], members)), (len(wanted), n_points))
        totals += (matrix @ values)[asked]
        counts += matrix.sum(axis=1)[asked]
    settled = np.flatnonzero(placed[n_points:] & (counts >= n_neighbors))
    return settled, totals[settled] / counts[settled, None]
