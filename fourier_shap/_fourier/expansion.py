"""A sum of atoms, each a product of modes of different players.

Atoms are rows of mode numbers, in rising order and padded with -1.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.utils import gen_batches

from .._data.schema import Schema
from .._runtime import kernel
from .basis import Basis, Places

_LANES = 128  # rows that a kernel carries at once; their modes stay in the cache


@dataclass(frozen=True)
class Readout:
    """A fixed sparse matrix that turns the values of terms into targets, for every output."""

    terms: np.ndarray  # (n_terms, width), laid out like atoms
    starts: np.ndarray  # (n_terms + 1,) the entries of each term
    targets: np.ndarray  # (n_entries,)
    weights: np.ndarray  # (n_entries, n_outputs)
    n_targets: int

    def apply(self, modes: np.ndarray) -> np.ndarray:
        """From modes ``(n_modes, n_rows)`` to ``(n_rows, n_targets, n_outputs)``."""
        out = np.zeros((modes.shape[1], self.n_targets, self.weights.shape[1]))
        if modes.shape[1] == 1:
            _apply_to_row(modes[:, 0], self.terms, self.starts, self.targets, self.weights, out[0])
        else:
            _apply(modes, self.terms, self.starts, self.targets, self.weights, out)
        return out


@dataclass(frozen=True)
class Expansion:
    """The surrogate: an intercept, and a coefficient for each atom and output."""

    basis: Basis
    atoms: np.ndarray  # (n_atoms, width)
    coef: np.ndarray  # (n_atoms, n_outputs)
    intercept: np.ndarray  # (n_outputs,)

    @cached_property
    def orders(self) -> np.ndarray:
        return (self.atoms >= 0).sum(axis=1)

    @property
    def supports(self) -> np.ndarray:
        """The players of each atom, padded with -1."""
        return np.append(self.basis.player, -1)[self.atoms]

    def subset(self, kept: np.ndarray) -> Expansion:
        """Keep some atoms, and only the modes that they use."""
        atoms = self.atoms[kept]
        atoms = atoms[:, : self.orders[kept].max(initial=1)]
        used = np.flatnonzero(np.bincount(atoms[atoms >= 0]))
        renumber = np.full(len(self.basis) + 1, -1, np.int32)
        renumber[used] = np.arange(len(used))
        atoms = np.ascontiguousarray(renumber[atoms])
        return Expansion(self.basis.select(used), atoms, self.coef[kept], self.intercept)

    def strongest(self, max_atoms: int | None, max_order: int | None) -> np.ndarray:
        """Number the atoms of most energy, within the limits, strongest first."""
        allowed = np.flatnonzero(self.orders <= (max_order or np.inf))
        energy = (self.coef[allowed] ** 2).sum(axis=1)
        return allowed[np.argsort(-energy, kind="stable")[:max_atoms]]

    def names(self, schema: Schema) -> list[str]:
        pairs = zip(self.basis.player, self.basis.rank, strict=True)
        modes = [f"{schema.players[player]}[{rank}]" for player, rank in pairs]
        return [" * ".join(modes[m] for m in atom if m >= 0) for atom in self.atoms.tolist()]

    def modes_by_batch(
        self, schema: Schema, codes: np.ndarray, n_terms: int
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the modes of rows, in batches that keep ``n_terms`` values a row in bounds."""
        size = int(np.clip(2**22 // max(n_terms, len(schema.columns)), 8, 4096))
        for batch in gen_batches(len(codes), size):
            yield batch, self.basis.evaluate(self.basis.axes.locate(schema, codes[batch]))

    def predict(self, schema: Schema, codes: np.ndarray) -> np.ndarray:
        out = np.empty((len(codes), len(self.intercept)))
        for batch, modes in self.modes_by_batch(schema, codes, len(self.atoms)):
            out[batch] = self.total(modes)
        return out

    def total(self, modes: np.ndarray) -> np.ndarray:
        """From modes ``(n_modes, n_rows)`` to outputs ``(n_rows, n_outputs)``."""
        return self._sum.apply(modes)[:, 0] + self.intercept

    @cached_property
    def _sum(self) -> Readout:
        n = len(self.atoms)
        return Readout(self.atoms, np.arange(n + 1), np.zeros(n, np.int32), self.coef, 1)

    def read(self, readout: Readout, places: Places) -> np.ndarray:
        return readout.apply(self.basis.evaluate(places))


def atom_values(modes: np.ndarray, atoms: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """From modes ``(n_modes, n_rows)`` to atoms ``(n_atoms, n_rows)``."""
    out = np.empty((len(atoms), modes.shape[1]), modes.dtype) if out is None else out
    _multiply(modes, np.ascontiguousarray(atoms, np.int32), out)
    return out


def tidy(atoms: np.ndarray) -> np.ndarray:
    """Sort the modes within each atom, padding last."""
    return np.sort(np.ascontiguousarray(atoms, np.int32).view(np.uint32), axis=1).view(np.int32)


def distinct_rows(atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the distinct atoms in lexical order, and the place of each atom among them."""
    order = np.lexsort(atoms.T[::-1])
    ordered = atoms[order]
    new = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))[: len(atoms)]
    inverse = np.empty(len(atoms), np.intp)
    inverse[order] = np.cumsum(new) - 1
    return ordered[new], inverse


@kernel()
def _multiply(modes: np.ndarray, atoms: np.ndarray, out: np.ndarray) -> None:
    for atom in range(len(atoms)):
        product = out[atom]
        for row in range(len(product)):
            product[row] = 1
        for mode in atoms[atom]:
            if mode >= 0:
                factor = modes[mode]
                for row in range(len(product)):
                    product[row] *= factor[row]


@kernel(fastmath={"contract"})
def _apply(
    modes: np.ndarray,
    terms: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    n_rows, n_targets, n_outputs = out.shape
    width = terms.shape[1]
    lanes = min(_LANES, n_rows)
    block = np.zeros((len(modes), lanes))
    prefix = np.ones((width + 1, lanes))  # products of a term's first 0, 1, ... modes
    sums = np.empty((n_targets * n_outputs, lanes))
    for first in range(0, n_rows, lanes):
        count = min(lanes, n_rows - first)
        for mode in range(len(modes)):
            for lane in range(count):
                block[mode, lane] = modes[mode, first + lane]
        sums[:] = 0
        for term in range(len(terms)):
            depth, shared = 0, term > 0
            while depth < width and terms[term, depth] >= 0:
                factor = np.uint64(terms[term, depth])
                shared = shared and terms[term, depth] == terms[term - 1, depth]
                if not shared:
                    for lane in range(lanes):
                        prefix[depth + 1, lane] = prefix[depth, lane] * block[factor, lane]
                depth += 1
            for entry in range(starts[term], starts[term + 1]):
                for k in range(n_outputs):
                    weight, target = weights[entry, k], np.uint64(targets[entry] * n_outputs + k)
                    for lane in range(lanes):
                        sums[target, lane] += weight * prefix[depth, lane]
        for lane in range(count):
            for j in range(n_targets):
                for k in range(n_outputs):
                    out[first + lane, j, k] = sums[j * n_outputs + k, lane]


@kernel(fastmath={"contract"})
def _apply_to_row(
    modes: np.ndarray,
    terms: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """The same sums as ``_apply``, whose loops over lanes cost too much for a single row."""
    padded = np.ones(len(modes) + 1)  # the padding of a term reads the last entry
    for mode in range(len(modes)):
        padded[mode] = modes[mode]
    for k in range(weights.shape[1]):
        for term in range(len(terms)):
            value = 1.0
            for depth in range(terms.shape[1]):
                value *= padded[terms[term, depth]]
            for entry in range(np.uint64(starts[term]), np.uint64(starts[term + 1])):
                out[np.uint64(targets[entry]), k] += weights[entry, k] * value
