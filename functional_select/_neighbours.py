"""Which curves are a curve's neighbours, in any subset of the candidates."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from ._crowds import crowd_averages, crowd_codes, has_crowd
from ._kernels import average_neighbours

# Distances within this share of a candidate's spread are tied. Rounded measurements tie exactly
# on paper, and a change of units or of precision must not decide between them.
TIE = 1e-5
_FARTHEST = 1e15  # its square fits in single precision
_BATCH_CELLS = 2**20


class Points(NamedTuple):
    """Curves as points in the space of the candidates, laid out for the kernel."""

    coords: np.ndarray  # (candidates, curves)
    orders: np.ndarray  # what sorts each row of coords
    keys: np.ndarray  # (2, curves): which distinct curve, and which group


class Kinship(NamedTuple):
    """Which training curves are copies of each other or share a group."""

    fingerprints: pd.Index | None  # of the distinct curves; None if a curve may be its neighbour
    keys: np.ndarray

    @classmethod
    def of(cls, curves: np.ndarray, groups: Any, include_self: bool) -> "Kinship":
        if include_self:
            if groups is not None:
                raise ValueError("groups cannot be used with include_self=True; drop one of them.")
            return cls(None, np.tile(np.arange(len(curves), dtype=np.int32), (2, 1)))
        copies, fingerprints = pd.factorize(_fingerprints(curves))
        teams = copies if groups is None else group_codes(groups, len(curves))
        return cls(pd.Index(fingerprints), np.array([copies, teams], dtype=np.int32))

    def fewest_strangers(self) -> int:
        """Give the smallest number of possible neighbours that any curve has."""
        n_curves = self.keys.shape[1]
        if self.fingerprints is None:
            return n_curves
        copies, teams = self.keys.astype(np.int64)
        both = pd.factorize(copies * n_curves + teams)[0]
        sizes = [np.bincount(codes)[codes] for codes in (copies, teams, both)]
        return n_curves - int((sizes[0] + sizes[1] - sizes[2]).max())

    def keys_of(self, curves: np.ndarray) -> np.ndarray:
        """Give keys that keep new curves from their copies among the training curves."""
        keys = np.full((2, len(curves)), -1, dtype=np.int32)
        if self.fingerprints is not None:
            keys[0] = self.fingerprints.get_indexer(_fingerprints(curves))
        return keys


@dataclass(frozen=True)
class Neighbours:
    """The training curves in the space of the candidates."""

    points: Points
    kinship: Kinship
    centre: np.ndarray
    unit: np.ndarray
    resolution: np.ndarray
    crowded: np.ndarray
    n_neighbors: int

    @classmethod
    def of(
        cls, table: np.ndarray, kinship: Kinship, n_neighbors: int, standardize: bool
    ) -> "Neighbours":
        """Place the rows of a (curves, candidates) table."""
        centre, unit, spread = np.array([_measure(column) for column in table.T]).T
        if not standardize:
            unit[np.isfinite(unit)] = unit[np.isfinite(unit)].max()
        points = _place(table, centre, unit, kinship.keys)
        crowded = np.array([has_crowd(row[order]) for row, order in zip(*points[:2], strict=True)])
        return cls(points, kinship, centre, unit, TIE * spread / unit, crowded, int(n_neighbors))

    def restrict(self, candidates: np.ndarray) -> "Neighbours":
        coords, orders, keys = self.points
        return replace(
            self,
            points=Points(coords[candidates], orders[candidates], keys),
            centre=self.centre[candidates],
            unit=self.unit[candidates],
            resolution=self.resolution[candidates],
            crowded=self.crowded[candidates],
        )

    def place(self, table: np.ndarray, curves: np.ndarray) -> Points:
        """Place new curves, given their candidates."""
        return _place(table, self.centre, self.unit, self.kinship.keys_of(curves))

    def average(
        self,
        values: np.ndarray,
        subsets: np.ndarray,
        rows: np.ndarray,
        queries: Points | None = None,
    ) -> np.ndarray:
        """Average ``values`` over the neighbours of some training curves, or of some ``queries``.

        The result has shape (subsets, rows, columns of values).
        """
        if queries is None:
            queries = self.points
            if self.kinship.fingerprints is None:
                queries = queries._replace(keys=np.full_like(queries.keys, -1))
        crowded = self.crowded[subsets].all(axis=1)
        if not crowded.any():
            return self._search(values, subsets, rows, queries)
        out = np.empty((len(subsets), len(rows), values.shape[1]))
        out[~crowded] = self._search(values, subsets[~crowded], rows, queries)
        for s in np.flatnonzero(crowded):
            settled, averages = self._settle_crowds(values, subsets[s], rows, queries)
            out[s, settled] = averages
            rest = np.delete(np.arange(len(rows)), settled)
            out[s, rest] = self._search(values, subsets[[s]], rows[rest], queries)[0]
        return out

    def _search(
        self, values: np.ndarray, subsets: np.ndarray, rows: np.ndarray, queries: Points
    ) -> np.ndarray:
        slots = np.full(queries.coords.shape[1], -1, dtype=np.int32)
        slots[rows] = np.arange(len(rows))
        out = np.empty((len(subsets), len(rows), values.shape[1]))
        average_neighbours(
            tuple(self.points),
            tuple(queries),
            slots,
            np.ascontiguousarray(subsets, dtype=np.intp),
            self.resolution,
            self.n_neighbors,
            values,
            out,
        )
        return out

    def _settle_crowds(
        self, values: np.ndarray, subset: np.ndarray, rows: np.ndarray, queries: Points
    ) -> tuple[np.ndarray, np.ndarray]:
        coords, orders, keys = self.points
        tie = self.resolution[subset].sum()
        codes = [
            crowd_codes(
                coords[k, orders[k]], np.r_[coords[k], queries.coords[k, rows]], tie, len(subset)
            )
            for k in subset
        ]
        keys = np.c_[keys, queries.keys[:, rows]]
        return crowd_averages(np.array(codes), keys, values, self.n_neighbors)


def is_constant(table: np.ndarray) -> np.ndarray:
    """Tell which columns vary by no more than rounding."""
    low, high = table.min(axis=0), table.max(axis=0)
    return high - low <= 32 * np.spacing(np.maximum(np.abs(low), np.abs(high)))


def group_codes(groups: Any, n_curves: int) -> np.ndarray:
    labels = np.asarray(groups, dtype=object)
    if labels.shape != (n_curves,):
        raise ValueError(
            f"groups has shape {labels.shape}, but there are {n_curves} curves. "
            "Give one label for each curve."
        )
    codes = pd.factorize(labels)[0]
    if codes.min() < 0:
        raise ValueError(
            f"groups has a missing label in row {codes.argmin()}. Give that curve its own group."
        )
    return codes


def _fingerprints(curves: np.ndarray) -> np.ndarray:
    # Adding zero turns -0.0 into 0.0.
    return np.array([hashlib.sha256(curve + 0.0).digest() for curve in curves], dtype=object)


def _measure(column: np.ndarray) -> tuple[float, float, float]:
    """Give a candidate's centre, its standard deviation, and a spread that outliers leave alone."""
    ordered = np.sort(column)
    centre = (ordered[len(column) // 2] + ordered[(len(column) - 1) // 2]) / 2
    if is_constant(ordered):
        return centre, np.inf, 0.0
    gaps = np.sort(np.abs(ordered - centre))
    deviation = gaps[-1] * ((ordered - centre) / gaps[-1]).std()
    gaps = gaps[gaps > 1e-12 * gaps[-1]]
    return centre, deviation, gaps[len(gaps) // 2]


def _place(table: np.ndarray, centre: np.ndarray, unit: np.ndarray, keys: np.ndarray) -> Points:
    coords = np.empty(table.T.shape)
    orders = np.empty(coords.shape, dtype=np.int32)
    for batch in gen_batches(len(coords), 1 + _BATCH_CELLS // len(table)):
        coords[batch] = ((table[:, batch] - centre[batch]) / unit[batch]).T
        orders[batch] = coords[batch].argsort(axis=1)
    return Points(coords.clip(-_FARTHEST, _FARTHEST, out=coords), orders, keys)
