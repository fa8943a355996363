"""Repeat scans of one specimen, told by a jump in the distances to a curve's nearest others.

Among independent curves of intrinsic dimension D, with d_k the distance to the k-th nearest,
D k log(d_{k+1} / d_k) is a standard exponential (Levina and Bickel, *Maximum likelihood estimation
of intrinsic dimension*). Near-copies make one such term far too large.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

_N_PROBES = 96  # near-copies that so many curves all miss are too few to matter
_MAX_COPIES = 256
MIN_SPECIMENS = 6  # fewer tight clusters are taken for the structure of the data
_SIGNIFICANCE = 20  # a chance of exp(-20) for each term
_MIN_JUMP = 2.5
_JUMP_PER_SHARE = 200  # a cluster that holds 1/20 of the curves must stand 10 times apart
_N_AXES = 8  # in which a k-d tree proposes pairs
_N_LINKS = 12  # for each curve; larger families connect through their members


@dataclass(frozen=True)
class NearCopies:
    """The distinct training curves, and the distance within which curves are near-copies."""

    centre: np.ndarray
    unit: np.ndarray
    points: np.ndarray  # the standardised curves
    axes: np.ndarray
    tree: KDTree
    radius: float

    @classmethod
    def find(cls, curves: np.ndarray) -> "NearCopies | None":
        depth = min(_MAX_COPIES, len(curves) // MIN_SPECIMENS)
        if depth < 2:
            return None
        centre = curves.mean(axis=0)
        points = curves - centre
        unit = np.sqrt(np.einsum("ij,ij->j", points, points) / len(points))
        unit[unit <= 32 * np.spacing(np.abs(centre))] = np.inf
        points /= unit
        # Spread by level, so that the order of the rows decides nothing.
        ranks = np.linspace(0, len(points) - 1, min(_N_PROBES, len(points))).astype(int)
        probes = points[np.argsort(points.sum(axis=1))[ranks]]
        radius = _radius(probes, points, depth)
        if not radius:
            return None
        axes = np.linalg.svd(probes, full_matrices=False)[2][:_N_AXES].T
        return cls(centre, unit, points, axes, KDTree(points @ axes), radius)

    def links(self, curves: np.ndarray) -> np.ndarray:
        """Pair rows of ``curves`` with training curves that they nearly copy: shape (2, pairs)."""
        queries = (curves - self.centre) / self.unit
        proposed = self.tree.query(queries @ self.axes, _N_LINKS, 1, 2, self.radius)[1]
        pairs = []
        for others in proposed.T:
            rows = np.flatnonzero(others < len(self.points))
            distances = np.linalg.norm(queries[rows] - self.points[others[rows]], axis=1)
            pairs.append(np.array([rows, others[rows]])[:, distances <= self.radius])
        return np.hstack(pairs)


def _radius(probes: np.ndarray, points: np.ndarray, depth: int) -> float:
    """Give a distance above those between near-copies and below those between specimens, or 0."""
    squares = -2 * probes @ points.T
    squares += np.vecdot(points, points)
    squares.partition(depth + 1, axis=1)
    squares = (squares[:, : depth + 2] + np.vecdot(probes, probes)[:, None]).clip(0)
    rounding = 1e-12 * points.shape[1]
    distances = np.sqrt(np.sort(squares)[:, 1:] + rounding)
    ratios, ranks = distances[:, 1:] / distances[:, :-1], np.arange(1, depth + 1)
    terms = ranks * np.log(ratios)
    inverse_dimension = max(np.median(terms) / np.log(2), 1 / points.shape[1])
    jumps = terms > _SIGNIFICANCE * inverse_dimension
    jumps &= ratios >= np.maximum(_MIN_JUMP, _JUMP_PER_SHARE * ranks / len(points))
    n_copies = (jumps * ranks).max(axis=1)

    rows = np.arange(len(probes))
    usual = np.median(distances[rows, n_copies])  # to the nearest other specimen
    inner = distances[rows, n_copies - 1][n_copies > 0]
    inner = inner[inner <= usual / _MIN_JUMP]  # a small class far away is no specimen
    return float(min(2 * inner.max(), usual / 2)) if len(inner) else 0.0
