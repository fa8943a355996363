"""Curves that coincide in a subset, as they do by the thousand in counts.

All of a crowd are tied, so each member's average is the crowd's total less the member's own kin.
That takes linear time, where listing everyone's neighbours would take quadratic time.
"""

import numpy as np
import pandas as pd
from scipy import sparse

CROWD = 256  # smaller ones are left to the kernel


def has_crowd(ordered: np.ndarray) -> bool:
    """Tell whether many of a candidate's sorted coordinates are the same."""
    return len(ordered) > CROWD and bool((ordered[CROWD:] - ordered[:-CROWD] < 1e-9).any())


def crowd_codes(ordered: np.ndarray, coords: np.ndarray, tie: float, size: int) -> np.ndarray:
    """Number the runs of sorted coordinates that tie with each other and with nothing else.

    Gives the run of each of ``coords``, or -1. ``size`` is that of the subset.
    """
    starts = np.r_[0, np.flatnonzero(np.diff(ordered) > 3 * tie) + 1]
    low, high = ordered[starts], ordered[np.r_[starts[1:] - 1, -1]]
    margin = tie / (4 * size)
    run = np.searchsorted(low - margin, coords, side="right") - 1
    return np.where((high - low <= margin)[run] & (coords <= high[run] + margin), run, -1)


def crowd_averages(
    codes: np.ndarray, keys: np.ndarray, values: np.ndarray, n_neighbors: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give the queries that have enough neighbours in their own crowd, and their averages.

    The columns of ``codes`` and ``keys`` are the training curves, then the queries.
    """
    n_points = len(values)
    placed = codes.min(axis=0) >= 0
    cell = placed.astype(np.int64)
    for row in codes:
        cell = _refine(cell, row)
    copies, teams = _refine(cell, keys[0]), _refine(cell, keys[1])

    totals = np.zeros((len(cell) - n_points, values.shape[1]))
    counts = np.zeros(len(totals))
    for sign, labels in [(1, cell), (-1, copies), (-1, teams), (1, _refine(copies, keys[1]))]:
        asked, wanted = pd.factorize(labels[n_points:])
        part = pd.Index(wanted).get_indexer(labels[:n_points])
        members = np.flatnonzero(part >= 0)
        signs = np.full(len(members), float(sign))
        matrix = sparse.csr_array((signs, (part[members], members)), (len(wanted), n_points))
        totals += (matrix @ values)[asked]
        counts += matrix.sum(axis=1)[asked]
    settled = np.flatnonzero(placed[n_points:] & (counts >= n_neighbors))
    return settled, totals[settled] / counts[settled, None]


def _refine(labels: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of two labellings."""
    return pd.factorize(labels.astype(np.int64) * 2**32 + more)[0]
