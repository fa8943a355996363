"""Linear blinding: the least-squares conditional mean, which is exact for Gaussian curves.

Leaving curves out needs no refit. With H the hat matrix and E the curves left out, their
estimates are (I - H_EE)⁻¹ (fitted_E - H_EE values_E).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from .._data.exclusions import Exclusions, refine
from .._data.numerics import batches, is_constant
from .base import Blinder, Estimates
from .screen import Screen

_DEPENDENT = 1e-10  # of a candidate's length: what is left of it is then rounding
# A direction that only the curves left out span cannot be learnt from the others. This ridge gives
# it no slope, where a division of zero by zero would let those curves predict themselves.
_RIDGE = 1e-12
_BATCH_CELLS = 2**20
_FEWEST_COLUMNS = 16  # whole cache lines
_SPARE_CURVES = 2  # for the intercept, and so that the fit does not interpolate


class Blocks(NamedTuple):
    """Sets of curves that are left out together, all of one size."""

    rows: np.ndarray  # (blocks, size)
    served: np.ndarray  # (blocks, size): the curves that exclude just this block


@dataclass(frozen=True)
class Linear(Blinder):
    """The training curves' candidates, as centred vectors of unit length."""

    vectors: np.ndarray  # (candidates, curves)
    centre: np.ndarray
    length: np.ndarray
    blocks: list[Blocks] | None  # those of several curves; None if nothing is left out
    n_eligible: int

    extrapolates, by_rows = True, False

    @classmethod
    def of(cls, table: np.ndarray, exclusions: Exclusions) -> Self:
        """Take a (curves, candidates) table."""
        centre = table.mean(axis=0)
        vectors = np.subtract(table.T, centre[:, None], order="C")
        vectors -= vectors.mean(axis=1, keepdims=True)  # what a large offset left
        length = np.where(is_constant(table), np.inf, np.sqrt(np.vecdot(vectors, vectors)))
        vectors /= length[:, None]
        blocks = _blocks(exclusions) if exclusions.leaves_out else None
        return cls(vectors, centre, length, blocks, exclusions.fewest_eligible())

    @property
    def max_columns(self) -> float:
        return self.n_eligible - _SPARE_CURVES

    def batch_size(self, n_columns: int, width: int) -> int:
        return 1 + _BATCH_CELLS // (self.vectors.shape[1] * (n_columns + width + 2))

    def screen(self, values: np.ndarray) -> Screen:
        return Screen(self.vectors, values)

    def restrict(self, candidates: np.ndarray) -> Self:
        vectors, centre = self.vectors[candidates], self.centre[candidates]
        return replace(self, vectors=vectors, centre=centre, length=self.length[candidates])

    def leave_out(self, values: np.ndarray, subsets: np.ndarray) -> Estimates:
        basis = _span(self.vectors, subsets, len(values))
        estimates = np.empty((len(subsets), *values.shape))
        for columns, mean, centred in _centred_parts(values):
            np.add(self._estimate(basis, centred), mean, out=estimates[:, :, columns])
        return lambda which, rows: estimates[which[:, None], rows]

    def predict(self, values: np.ndarray, table: np.ndarray, twins: np.ndarray) -> np.ndarray:
        vectors = np.c_[self.vectors, ((table - self.centre) / self.length).T]
        both = _span(vectors, np.arange(len(vectors))[None], len(values))[0]
        basis, queries = both[:, : len(values)], both[:, len(values) :]
        copies = np.flatnonzero(twins >= 0)
        queries[:, copies] -= basis[:, twins[copies]]  # a copy starts from its twin's estimate
        predicted = np.empty((len(table), values.shape[1]))
        for columns, mean, centred in _centred_parts(values):
            predicted[:, columns] = queries.T @ (basis @ centred) + mean
            if len(copies):
                predicted[copies, columns] += self._estimate(basis[None], centred)[0, twins[copies]]
        return predicted

    def _estimate(self, basis: np.ndarray, centred: np.ndarray) -> np.ndarray:
        """Give (subsets, curves, width) estimates from orthonormal (subsets, vectors, curves)."""
        coef = basis @ centred
        estimates = basis.swapaxes(1, 2) @ coef
        if self.blocks is None:
            return estimates
        leverage = np.einsum("bki,bki->bi", basis, basis)[:, :, None]
        estimates -= leverage * centred
        estimates /= np.maximum(1 - leverage, 0) + _RIDGE
        for rows, served in self.blocks:
            part = basis.swapaxes(1, 2)[:, rows]  # (subsets, blocks, size, vectors)
            across = part.swapaxes(2, 3)
            others = coef[:, None] - across @ centred[rows]
            if rows.shape[1] <= basis.shape[1]:  # solve the smaller of two equivalent systems
                found = _solve(part @ across, part @ others)
            else:
                found = part @ _solve(across @ part, others)
            estimates[:, rows[served]] = found[:, served]
        return estimates


def _centred_parts(values: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Give a few columns at a time, with their mean and less it, so that no whole copy is made."""
    for columns in batches(values.shape[1], max(_FEWEST_COLUMNS, _BATCH_CELLS // len(values))):
        mean = values[:, columns].mean(axis=0)
        yield columns, mean, values[:, columns] - mean


def _solve(hat: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.linalg.solve((1 + _RIDGE) * np.eye(hat.shape[-1]) - hat, right)


def _span(vectors: np.ndarray, subsets: np.ndarray, n_curves: int) -> np.ndarray:
    """Give an orthonormal basis of a constant and each subset: (subsets, 1 + size, curves).

    Columns past ``n_curves`` take no part in inner products, and are carried along.
    """
    # A short list holds variants of few subsets, so what all share is done once.
    counts = np.bincount(subsets.ravel())
    is_shared = counts[subsets] == len(subsets)
    if np.ptp(is_shared.sum(axis=1)):  # padding repeats a candidate
        is_shared[:] = False
    shared, own = subsets[0, is_shared[0]], subsets[~is_shared].reshape(len(subsets), -1)
    start = 1 + len(shared)
    basis = np.empty((len(subsets), 1 + subsets.shape[1], vectors.shape[1]))
    basis[0, 0], basis[0, 1:start] = n_curves**-0.5, vectors[shared]
    _gram_schmidt(basis[:1, 1:start], n_curves)
    basis[1:, :start] = basis[0, :start]
    rest, common = vectors[own.ravel()], basis[0, 1:start]
    for _ in range(2 if len(shared) else 0):
        rest -= rest[:, :n_curves] @ common[:, :n_curves].T @ common
    basis[:, start:] = rest.reshape(*own.shape, vectors.shape[1])
    _gram_schmidt(basis[:, start:], n_curves)
    return basis


def _gram_schmidt(vectors: np.ndarray, n_curves: int) -> None:
    """Orthonormalise each (vectors, curves) in place. A dependent vector becomes zero."""
    for k in range(vectors.shape[1]):
        new, done = vectors[:, k : k + 1], vectors[:, :k]
        for _ in range(2 if k else 0):  # twice is enough (Kahan)
            new -= new[..., :n_curves] @ done[..., :n_curves].swapaxes(1, 2) @ done
        length = np.sqrt(np.vecdot(new[..., :n_curves], new[..., :n_curves]))[..., None]
        new /= np.where(length > _DEPENDENT, length, np.inf)


def _blocks(exclusions: Exclusions) -> list[Blocks]:
    """List what curves exclude: their group, and their copies in other groups."""
    families, groups = exclusions.keys
    n_curves = len(groups)
    if min(families.max(), groups.max()) == n_curves - 1:
        return []
    pairs = refine(families, groups)
    strays = np.bincount(pairs)[pairs] < np.bincount(families)[families]
    block = refine(np.where(strays, families + 1, 0), groups)
    first = np.unique(block, return_index=True)[1]
    members = [
        sparse.csr_array((np.ones(n_curves), (key, np.arange(n_curves))))[key[first]]
        for key in (families, groups)
    ]
    excluded = members[0] + members[1]
    sizes, blocks = np.diff(excluded.indptr), []
    for size in np.unique(sizes[sizes > 1]):
        numbers = np.flatnonzero(sizes == size)
        rows = excluded.indices[excluded.indptr[numbers, None] + np.arange(size)]
        blocks.append(Blocks(rows, block[rows] == numbers[:, None]))
    return blocks
