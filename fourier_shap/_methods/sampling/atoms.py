"""The Fourier surrogate as control variate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._fourier.expansion import Expansion
from ..._models.paths import Paths
from ..._models.rows import ExplainedRows
from ..._runtime import kernel
from ..lookup import Lookup
from ..method import Estimate, Tolerance

_LANES = 128  # paths that the kernel carries at once


@dataclass(frozen=True)
class AtomControl:
    lookup: Lookup
    name = "surrogate"

    @cached_property
    def players(self) -> np.ndarray:
        return np.unique(self.lookup.expansion.basis.player)

    def known(self, rows: ExplainedRows, order: int, rule: Tolerance | None = None) -> Estimate:
        places = self.lookup.axes.locate(self.lookup.schema, rows.codes)
        return Estimate(self.lookup.of_surrogate(places, order))

    def on(self, codes: np.ndarray) -> AtomsOnPool:
        basis = self.lookup.expansion.basis
        modes = basis.evaluate(basis.axes.locate(self.lookup.schema, codes), np.float32)
        return AtomsOnPool(self.lookup.expansion, modes.T.copy())


@dataclass(frozen=True)
class AtomsOnPool:
    expansion: Expansion
    modes: np.ndarray  # (n_rows, n_modes)

    def at(self, index: np.ndarray) -> np.ndarray:
        rows = index.T[self.expansion.basis.player]
        modes = np.take_along_axis(self.modes.T, rows, axis=1)
        return self.expansion.total(np.ascontiguousarray(modes, float))

    def contributions(self, paths: Paths, players: np.ndarray) -> np.ndarray:
        basis, atoms, coef = self.expansion.basis, self.expansion.atoms, self.expansion.coef
        scale = np.abs(coef).max(axis=0, initial=0)  # keeps single precision in range
        single = (coef / np.where(scale > 0, scale, 1)).astype(np.float32)
        out = np.zeros((*players.shape, coef.shape[1]))
        terms = (self.modes, basis.player, atoms, single, scale)
        _atom_contributions(*paths, players, len(basis.axes.kinds), *terms, out)
        return out


@kernel(fastmath={"contract"})
def _atom_contributions(
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
    players: np.ndarray,
    n_players: int,
    modes: np.ndarray,
    player: np.ndarray,
    atoms: np.ndarray,
    coef: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add up every atom's marginal contributions, for a block of antithetic pairs at a time.

    When a player steps, each other mode of the atom stands at its middle ± half its change, with
    opposite signs in the two directions. Their mean is the even part of that product.
    """
    n_paths, _, n_outputs = out.shape
    middle = np.zeros((modes.shape[1], _LANES), np.float32)
    half = np.zeros((modes.shape[1], _LANES), np.float32)
    turn = np.zeros((n_players, _LANES), np.float32)
    sums = np.empty((n_players * n_outputs, _LANES), np.float32)
    even, odd = np.empty(_LANES, np.float32), np.empty(_LANES, np.float32)
    for first in range(0, n_paths, _LANES):
        count = min(_LANES, n_paths - first)
        turn[:] = 0
        sums[:] = 0
        for lane in range(count):
            start, goal = modes[ends[first + lane, 0]], modes[ends[first + lane, 1]]
            for mode in range(len(start)):
                middle[mode, lane] = np.float32(0.5) * (goal[mode] + start[mode])
                half[mode, lane] = np.float32(0.5) * (goal[mode] - start[mode])
            for step in range(length[first + lane]):
                turn[order[first + lane, step], lane] = step
        for atom in range(len(atoms)):
            size = 0
            while size < atoms.shape[1] and atoms[atom, size] >= 0:
                size += 1
            for place in range(size):
                own = np.uint64(atoms[atom, place])
                j = np.uint64(player[own])
                for lane in range(_LANES):
                    even[lane], odd[lane] = half[own, lane], 0
                for other_place in range(size):
                    if other_place != place:
                        other = np.uint64(atoms[atom, other_place])
                        i = np.uint64(player[other])
                        for lane in range(_LANES):
                            m, h = middle[other, lane], half[other, lane]
                            swing = h if turn[i, lane] < turn[j, lane] else -h
                            e, o = even[lane], odd[lane]
                            even[lane], odd[lane] = e * m + o * swing, o * m + e * swing
                for k in range(n_outputs):
                    target, weight = np.uint64(player[own] * n_outputs + k), coef[atom, k]
                    for lane in range(_LANES):
                        sums[target, lane] += weight * even[lane]
        for lane in range(count):
            for place in range(length[first + lane]):
                p = players[first + lane, place]
                for k in range(n_outputs):
                    out[first + lane, place, k] = 2 * scale[k] * sums[p * n_outputs + k, lane]
