"""Choose atoms and fit their coefficients by least squares, on rows that the game visits."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from .basis import Basis
from .expansion import Expansion, atom_values, distinct_rows, tidy

STAGES = (300, 4000, 2000)  # single modes, pairs and triples in the pool of Morales
MOST_PRODUCTS = 1024  # atoms that are kept free of a wide table's single modes
_STAGED_MODES = 5  # of each player, for pairs and triples
HELD_OUT = 8  # one row in so many judges the fit
# Each greedy round scores this many of the strongest atoms against this many modes.
_PARENTS, _MODES = 160, 64
_LEADERS = 32  # the strongest modes, which are always parents
_GROWTH = 0.6
_LARGE_ROUND = 512  # a wide table's many single modes earn no larger round than this
_BLOCK = 64  # modes that are squared at once


class LeastSquares:
    """A ridge regression that grows by blocks of atoms.

    Single precision halves the cost, and the ridge is far larger than its rounding.
    ``modes`` has those of the held-out rows, which are the first, and those of the others.
    """

    def __init__(
        self, basis: Basis, modes: list[np.ndarray], outputs: np.ndarray, capacity: int, width: int
    ) -> None:
        self.basis, self.capacity = basis, capacity
        self.held_modes, self.modes = modes
        n_held = self.held_modes.shape[1]
        self.centre = outputs.mean(axis=0)
        self.scale = float(np.sqrt(np.mean((outputs - self.centre) ** 2))) or 1.0
        standard = ((outputs - self.centre) / self.scale).astype(np.float32)
        self.target, self.held_target = standard[n_held:], standard[:n_held]
        self.kurtosis = np.ones(len(basis) + 1)
        for start in range(0, len(basis), _BLOCK):
            squares = np.hstack([part[start : start + _BLOCK] for part in modes]) ** 2
            fourth = np.einsum("mn,mn->m", squares, squares) / len(outputs)
            ratio = fourth / squares.mean(axis=1).clip(1e-9) ** 2
            self.kurtosis[start : start + len(ratio)] = ratio.clip(1)
        self.atoms = np.empty((0, width), np.int32)
        self.design = np.empty((capacity + 1, len(self.target)), np.float32)
        self.gram = np.zeros((capacity + 1, capacity + 1), np.float32)  # its lower triangle
        self.moments = np.empty((capacity + 1, outputs.shape[1]))
        self.error = 1.0  # mean square residual of the held-out rows, over the variance
        self.add(np.full((1, width), -1, np.int32))

    def add(self, atoms: np.ndarray) -> None:
        old, size = len(self.atoms), len(self.atoms) + len(atoms)
        self.atoms = np.concatenate([self.atoms, atoms])
        block = atom_values(self.modes, atoms, self.design[old:size])
        self.gram[old:size, :old] = block @ self.design[:old].T
        self.gram[old:size, old:size] = block @ block.T
        self.moments[old:size] = block @ self.target
        error = np.inf
        while self.error < error / 4:  # a good fit earns a smaller ridge, and so a better fit
            error = self.error
            self._solve(ridge=float(np.clip(error / 10, 1e-5, 1e-2)))

    def _solve(self, ridge: float) -> None:
        size = len(self.atoms)
        # A product of rare modes is huge on a few rows and nothing elsewhere, so the fitting rows
        # say little about it. Its penalty grows with its kurtosis.
        system, others = self.gram[:size, :size].astype(float), np.arange(1, size)
        spikiness = self.kurtosis[self.atoms[1:]].prod(axis=1) / 32
        system[others, others] += ridge * (system[others, others] + len(self.target) * spikiness)
        factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
        self.coef = linalg.cho_solve(factor, self.moments[:size], check_finite=False)
        coef = self.coef.astype(np.float32)
        self.residual = self.target - (coef.T @ self.design[:size]).T
        held = self.held_target - (coef.T @ atom_values(self.held_modes, self.atoms)).T
        self.error = float(np.mean(held**2))
        self.held_mse = np.mean(held.astype(float) ** 2, axis=0) * self.scale**2

    def best_products(
        self, parents: np.ndarray, modes: np.ndarray, signal: np.ndarray, count: int
    ) -> np.ndarray:
        """Find the new atoms, each a parent times a mode, that correlate best with ``signal``."""
        if not len(parents) or not len(modes):
            return parents[:0]
        left, right = atom_values(self.modes, parents), self.modes[modes]
        score = np.zeros((len(parents), len(modes)), np.float32)
        for direction in _leading_directions(signal):
            score += (left @ (right * direction).T) ** 2
        some = slice(max(len(signal) // 4, min(len(signal), 4096)))  # norms need fewer rows
        norms = np.square(left[:, some]) @ np.square(right[:, some]).T
        # An atom that few rows reach scores by luck, and its norm may have missed them.
        kurtosis = np.outer(self.kurtosis[parents].prod(axis=1), self.kurtosis[modes])
        score /= (norms + 0.01 * some.stop) * (1 + 10 * kurtosis / len(signal))
        players = np.append(self.basis.player, -1)[parents]
        score[(players[:, :, None] == self.basis.player[modes]).any(axis=1)] = 0
        # An atom of order s can arise from s parents, and may be in the fit already.
        order = (parents >= 0).sum(axis=1).max() + 1
        shortlist = min((count + len(self.atoms)) * order, np.count_nonzero(score))
        best = np.argpartition(-score, shortlist - 1, axis=None)[:shortlist]
        parent, mode = np.divmod(best[np.argsort(-score.flat[best], kind="stable")], len(modes))
        products = parents[parent]
        products[:, -1] = modes[mode]
        listed = np.concatenate([self.atoms, tidy(products)])
        first = np.sort(np.unique(distinct_rows(listed)[1], return_index=True)[1])
        room = self.capacity + 1 - len(self.atoms)
        return listed[first[len(self.atoms) :][: min(count, room)]]

    def expansion(self) -> Expansion:
        coef = self.coef * self.scale
        whole = Expansion(self.basis, self.atoms[1:], coef[1:], self.centre + coef[0])
        return whole.subset(whole.strongest(None, None))


def grow_greedily(fit: LeastSquares, strength: np.ndarray) -> Iterator[None]:
    """Add, round by round, the products of kept atoms and modes that best fit what is left."""
    strong = np.argsort(-strength, kind="stable")[:_MODES]
    first = np.flatnonzero(fit.basis.rank == 1)
    n_singles = max(-(-fit.capacity // 2), fit.capacity - MOST_PRODUCTS)
    fit.add(fit.best_products(fit.atoms, first, fit.target, n_singles))
    n_singles = len(fit.atoms)
    while len(fit.atoms) <= fit.capacity and fit.error > 1e-8:
        energy = (fit.coef**2).sum(axis=1) * fit.gram.diagonal()[: len(fit.atoms)]
        energy[0] = np.inf
        open_ended = np.flatnonzero(fit.atoms[:, -1] < 0)
        parents = open_ended[np.argsort(-energy[open_ended], kind="stable")[:_PARENTS]]
        # A mode that acts only through others has a weak atom, which a wide table would crowd out.
        singles = open_ended[(fit.atoms[open_ended, 1:] < 0).all(axis=1)]
        parents = np.union1d(parents, singles[np.isin(fit.atoms[singles, 0], strong[:_LEADERS])])
        # A weak mode gets its chance when it explains something by itself.
        alone = ((fit.modes @ fit.residual) ** 2).sum(axis=1)
        modes = np.union1d(strong, np.argsort(-alone, kind="stable")[: _MODES // 4])
        count = max(int(len(fit.atoms) * _GROWTH), min(32, fit.capacity // 4), 1)
        count = min(count, max(int((len(fit.atoms) - n_singles) * _GROWTH), _LARGE_ROUND))
        atoms = fit.best_products(fit.atoms[parents], modes, fit.residual, count)
        if not len(atoms):
            return
        fit.add(atoms)
        yield


def grow_in_stages(fit: LeastSquares, strength: np.ndarray) -> Iterator[None]:
    """Add the single modes, pairs and triples that correlate best with the model itself."""
    parents, modes = fit.atoms, np.arange(len(fit.basis))
    for stage, count in enumerate(STAGES[: fit.atoms.shape[1]]):
        atoms = fit.best_products(parents, modes, fit.target, count)
        if not len(atoms):
            return
        fit.add(atoms)
        yield
        parents = atoms[: STAGES[0]]
        if stage == 0:
            player = fit.basis.player[atoms[:, 0]]
            place = np.tril(player[:, None] == player).sum(axis=1)
            parents = atoms[place <= _STAGED_MODES]
            modes = parents[:, 0]


def _leading_directions(signal: np.ndarray) -> np.ndarray:
    """Reduce many outputs to the three combinations of most variance, as rows."""
    if signal.shape[1] > 3:
        signal = signal @ linalg.eigh(signal.T @ signal)[1][:, -3:]
    return np.ascontiguousarray(signal.T)
