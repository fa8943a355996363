"""Antithetic permutation sampling.

A background row becomes the explained row one player at a time, in a random order and in its
reverse. The mean of a player's two marginal contributions is an unbiased sample of its SHAP value,
and is exact for interactions of two players. Players on which the rows agree take no step.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from ..._models.paths import Paths
from ..._models.pool import Pool, differing_players
from ..._runtime import kernel
from .design import Contributions, ModelDesign

_GROUP_EVALUATIONS = 2**19  # among which repeated rows are found
_GROUP_OUTPUTS = 2**21


@dataclass(frozen=True)
class Permutations(ModelDesign):
    order = 1

    @property
    def cost(self) -> int:
        return max(2 * (self.game.n_players - 1), 1)

    def sample(self, pool: Pool, ends: np.ndarray, seeds: np.ndarray) -> Iterator[Contributions]:
        hashes, control = self.hashes(pool), self.control and self.control.on(pool.codes)
        width = 2 * pool.table.row_size if sparse.issparse(hashes) else self.game.n_players
        size = min(_GROUP_EVALUATIONS, _GROUP_OUTPUTS // self.game.n_outputs) // (2 * width)
        noise = self.noise(pool, ends)
        for group in gen_batches(len(ends), max(size, 1)):
            players, length = differing_players(hashes, ends[group])
            paths, places = shuffled(ends[group], players, length, seeds[group])
            goals = paths.ends[:, 1]
            inner = pool.along(paths)
            if self.loss is not None:
                inner = self.worth(pool, np.repeat(goals, paths.n_inner), inner)
            outer = self.worth(pool, np.repeat(goals, 2), pool.outputs[paths.ends.ravel()])
            model = marginal_contributions(places, length, inner, outer, noise)
            fitted = control.contributions(paths, players) if control else np.zeros(model.shape)
            yield Contributions(players, length, model, fitted, paths.n_inner)


def shuffled(
    ends: np.ndarray, players: np.ndarray, length: np.ndarray, seeds: np.ndarray
) -> tuple[Paths, np.ndarray]:
    """Put each pair's players in random order. Also give the place in ``players`` of each step."""
    places, order = np.zeros((2, *players.shape), np.int32)
    _shuffle(players, length, seeds, places, order)
    return Paths(ends, order, length), places


def marginal_contributions(
    places: np.ndarray, length: np.ndarray, inner: np.ndarray, outer: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Average each player's two steps. ``outer`` has the worth of both ends of each path."""
    out = np.zeros((*places.shape, outer.shape[1]))
    _difference(places, length, np.ascontiguousarray(inner, float), outer, noise, out)
    return out


@kernel()
def _shuffle(
    players: np.ndarray,
    length: np.ndarray,
    seeds: np.ndarray,
    places: np.ndarray,
    order: np.ndarray,
) -> None:
    """Fisher-Yates, with SplitMix64 as generator."""
    for path in range(len(length)):
        state = seeds[path]
        for count in range(length[path]):
            state += np.uint64(0x9E3779B97F4A7C15)
            z = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            other = ((z >> np.uint64(32)) * np.uint64(count + 1)) >> np.uint64(32)
            places[path, count] = places[path, other]
            places[path, other] = count
        for step in range(length[path]):
            order[path, step] = players[path, places[path, step]]


@kernel()
def _difference(
    places: np.ndarray,
    length: np.ndarray,
    inner: np.ndarray,
    outer: np.ndarray,
    noise: np.ndarray,
    out: np.ndarray,
) -> None:
    row = 0
    for path in range(len(length)):
        steps = length[path]
        for side in range(2):
            for k in range(out.shape[2]):
                before = outer[2 * path + side, k]
                for step in range(steps):
                    last = step == steps - 1
                    after = outer[2 * path + 1 - side, k] if last else inner[row + step, k]
                    # Rounding is no contribution: an ignored player gets exactly zero.
                    if abs(after - before) > noise[k]:
                        out[path, places[path, step], k] += (0.5 - side) * (after - before)
                    before = after
            row += max(steps - 1, 0)
