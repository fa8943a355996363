"""The paper's blinding: the mean over a curve's nearest neighbours in a subset."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._data.exclusions import Exclusions
from .._data.numerics import batches, is_constant
from .base import Blinder, Estimates
from .kernels import average_neighbours
from .ties import has_large_group, tie_codes, tie_group_averages

# Distances within this share of a candidate's spread are tied. Rounded measurements tie exactly
# on paper, and a change of units or of precision must not decide between them.
TIE = 1e-5
_FARTHEST = 1e15  # its square fits in single precision
_BATCH_CELLS = 2**17
_BATCH_DISTANCES = 2**28
_QUERY_OVERHEAD = 200  # the fixed work for a curve, in distances
_QUERY_BATCH = 2048


class Points(NamedTuple):
    """Curves as points in the space of the candidates, laid out for the kernel."""

    coords: np.ndarray  # (candidates, curves)
    orders: np.ndarray  # (candidates, curves): what sorts each row of coords
    keys: np.ndarray  # (2, curves): as in Exclusions


@dataclass(frozen=True)
class Neighbours(Blinder):
    """The training curves in the space of the candidates."""

    points: Points
    leaves_out: bool
    centre: np.ndarray  # (candidates,), as are the next three
    unit: np.ndarray
    resolution: np.ndarray  # the distance under which two coordinates tie
    tied: np.ndarray  # whether a candidate has a large tie group
    n_neighbors: int

    extrapolates, by_rows = False, True

    @classmethod
    def of(
        cls, table: np.ndarray, exclusions: Exclusions, n_neighbors: int, standardize: bool
    ) -> Self:
        """Place the rows of a (curves, candidates) table."""
        check_eligible(exclusions, n_neighbors)
        parts = batches(table.shape[1], 1 + _BATCH_CELLS // len(table))
        centre, unit, spread, tied = np.hstack([_measure(table[:, batch]) for batch in parts])
        if not standardize:
            unit[np.isfinite(unit)] = unit[np.isfinite(unit)].max()
        points = _place(table, centre, unit, exclusions.keys)
        resolution = TIE * spread / unit
        return cls(
            points, exclusions.leaves_out, centre, unit, resolution, tied > 0, int(n_neighbors)
        )

    def batch_size(self, n_columns: int, width: int) -> int:
        n_curves = self.points.coords.shape[1]
        return 1 + _BATCH_DISTANCES // (n_curves * (n_curves + _QUERY_OVERHEAD))

    def restrict(self, candidates: np.ndarray) -> Self:
        coords, orders, keys = self.points
        return replace(
            self,
            points=Points(coords[candidates], orders[candidates], keys),
            centre=self.centre[candidates],
            unit=self.unit[candidates],
            resolution=self.resolution[candidates],
            tied=self.tied[candidates],
        )

    def leave_out(self, values: np.ndarray, subsets: np.ndarray) -> Estimates:
        queries = self.points
        if not self.leaves_out:
            queries = queries._replace(keys=np.full_like(queries.keys, -1))
        return lambda which, rows: self._average(values, subsets[which], rows, queries)

    def predict(self, values: np.ndarray, table: np.ndarray, twins: np.ndarray) -> np.ndarray:
        everything = np.arange(table.shape[1])[None]
        keys = np.where(twins < 0, -1, self.points.keys[:, twins])
        predicted = np.empty((len(table), values.shape[1]))
        # Curves that are close in the first candidate share most of their search.
        order = np.argsort(table[:, 0])
        for batch in batches(len(table), _QUERY_BATCH):
            rows = order[batch]
            own_keys = np.ascontiguousarray(keys[:, rows], dtype=np.int32)
            queries = _place(table[rows], self.centre, self.unit, own_keys)
            predicted[rows] = self._average(values, everything, np.arange(len(rows)), queries)[0]
        return predicted

    def _average(
        self, values: np.ndarray, subsets: np.ndarray, rows: np.ndarray, queries: Points
    ) -> np.ndarray:
        """Average ``values`` over the neighbours of some queries: (subsets, rows, width)."""
        tied = self.tied[subsets].all(axis=1)
        if not tied.any():
            return self._search(values, subsets, rows, queries)
        out = np.empty((len(subsets), len(rows), values.shape[1]))
        out[~tied] = self._search(values, subsets[~tied], rows, queries)
        for s in np.flatnonzero(tied):
            settled, averages = self._settle_ties(values, subsets[s], rows, queries)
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

    def _settle_ties(
        self, values: np.ndarray, subset: np.ndarray, rows: np.ndarray, queries: Points
    ) -> tuple[np.ndarray, np.ndarray]:
        coords, orders, keys = self.points
        tie = self.resolution[subset].sum()
        codes = [
            tie_codes(
                coords[k, orders[k]], np.r_[coords[k], queries.coords[k, rows]], tie, len(subset)
            )
            for k in subset
        ]
        keys = np.c_[keys, queries.keys[:, rows]]
        return tie_group_averages(np.array(codes), keys, values, self.n_neighbors)


def check_eligible(exclusions: Exclusions, n_neighbors: int) -> None:
    available = exclusions.fewest_eligible()
    if available < n_neighbors:
        raise ValueError(
            f"n_neighbors is {n_neighbors}, but with n_samples = {exclusions.keys.shape[1]} a "
            f"curve has only {available} possible neighbours, apart from its copies and its "
            "group. Lower n_neighbors or give more curves."
        )


def _measure(table: np.ndarray) -> np.ndarray:
    """Give each candidate's median, standard deviation, median deviation, and whether it ties."""
    ordered, n_curves = np.array(table.T, order="C"), len(table)
    ordered.sort()
    centre = (ordered[:, n_curves // 2] + ordered[:, (n_curves - 1) // 2]) / 2
    constant = is_constant(ordered[:, [0, -1]].T)
    ordered -= centre[:, None]
    gaps = np.sort(np.abs(ordered))
    widest = np.where(constant, np.inf, gaps[:, -1])[:, None]
    deviation = np.where(constant, np.inf, gaps[:, -1] * (ordered / widest).std(axis=1))
    n_zeros = (gaps <= 1e-12 * widest).sum(axis=1)
    spread = gaps[np.arange(len(gaps)), np.minimum((n_curves + n_zeros) // 2, n_curves - 1)]
    return np.array([centre, deviation, spread, has_large_group(ordered / deviation[:, None])])


def _place(table: np.ndarray, centre: np.ndarray, unit: np.ndarray, keys: np.ndarray) -> Points:
    coords = np.empty(table.T.shape)
    orders = np.empty(coords.shape, dtype=np.int32)
    for batch in batches(len(coords), 1 + _BATCH_CELLS // len(table)):
        coords[batch] = ((table[:, batch] - centre[batch]) / unit[batch]).T
        orders[batch] = coords[batch].argsort(axis=1)
    return Points(coords.clip(-_FARTHEST, _FARTHEST, out=coords), orders, keys)
