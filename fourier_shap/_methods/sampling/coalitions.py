"""Values from whole coalitions: all of them, which is exact, or one with its near neighbours.

The interaction index of i and j is the mean of their second difference over coalitions that hold
each other player with a chance t, itself uniform (Owen's multilinear extension). One coalition,
with each player and each pair flipped in turn, gives that difference for all pairs at once. With
its complement as antithetic partner, the sample is exact for interactions of three players.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from ..._data.identity import uniforms
from ..._models.pool import Pool, differing_players
from ..._shapley import index_weights, lay_out
from .design import Contributions, ModelDesign

_INDEX_CELLS = 2**21  # of the mixed rows that are laid out at once
_ALL_BELOW = 7  # with fewer differing players, all coalitions cost little more than a sample

# From ends, players and masks, one of each for a mixed row, to its worths side by side.
Worth = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Neighbourhoods(ModelDesign):
    order = 2

    @property
    def cost(self) -> int:
        d = self.game.n_players
        return max(2 ** min(d, _ALL_BELOW - 1), d * d + d + 2)

    def sample(self, pool: Pool, ends: np.ndarray, seeds: np.ndarray) -> Iterator[Contributions]:
        d, n_outputs = self.game.n_players, self.game.n_outputs
        hashes, worth = self.hashes(pool), _worth(self, pool, with_control=True)
        noise = np.append(self.game.noise, np.zeros(n_outputs))
        for group in gen_batches(len(ends), max(_INDEX_CELLS // (4 * d * d * n_outputs), 1)):
            players, length = differing_players(hashes, ends[group])
            cells = np.zeros((len(length), players.shape[1] ** 2, 2 * n_outputs))
            terms, cost = np.zeros(cells.shape[:2], np.int32), np.zeros(len(length), np.int64)
            for m in np.unique(length[length > 0]).tolist():
                some = np.flatnonzero(length == m)
                pairs = (ends[group][some], players[some, :m])
                if m < _ALL_BELOW:
                    found, cost[some] = _enumerate(worth, *pairs, 2, noise, d), 2**m
                else:
                    found = _around(worth, *pairs, seeds[group][some], noise, d)
                    cost[some] = m * m + m + 2
                cells[some, : m * m] = found.reshape(len(some), m * m, -1)
                terms[some, : m * m] = _cells(pairs[1], 2, d)
            model, control = map(np.ascontiguousarray, np.split(cells, 2, axis=2))
            yield Contributions(terms, length**2, model, control, cost)


def enumeration_cost(pool: Pool, rows: np.ndarray) -> np.ndarray:
    """Count the evaluations that explained rows would take against the pool's background rows."""
    sources, goals = np.split(pool.hashes, [len(pool.sources)])
    counts = (np.count_nonzero(sources != goals[row], axis=1) for row in rows)
    return np.array([(np.exp2(count[count > 0].clip(max=99)) - 2).sum() for count in counts])


def enumerate_rows(design: ModelDesign, pool: Pool, rows: np.ndarray) -> np.ndarray:
    """Give exact values ``(len(rows), n_terms, n_outputs)`` against the pool's background rows."""
    game, order, n_sources = design.game, design.order, len(pool.sources)
    worth, d = _worth(design, pool, with_control=False), game.n_players
    values = np.zeros((len(rows), d**order, 1 if design.loss else game.n_outputs))
    for group in gen_batches(len(rows) * n_sources, max(_INDEX_CELLS // d**order, 1)):
        slot, source = np.divmod(np.arange(group.start, group.stop), n_sources)
        ends = np.column_stack([source, n_sources + rows[slot]]).astype(np.int32)
        players, length = differing_players(pool.hashes, ends)
        noise = design.noise(pool, ends)
        for m in np.unique(length[length > 0]).tolist():
            some = np.flatnonzero(length == m)
            found = _enumerate(worth, ends[some], players[some, :m], order, noise, d)
            found = found.reshape(len(some), m**order, -1)
            found *= game.background.weights[pool.sources[source[some]], None, None]
            np.add.at(values, (slot[some, None], _cells(players[some, :m], order, d)), found)
    return values


def _cells(players: np.ndarray, order: int, n_players: int) -> np.ndarray:
    if order == 1:
        return players
    return (players[:, :, None] * n_players + players[:, None]).reshape(len(players), -1)


def _worth(design: ModelDesign, pool: Pool, with_control: bool) -> Worth:
    control = design.control.on(pool.codes) if with_control and design.control else None

    def worth(ends: np.ndarray, players: np.ndarray, masks: np.ndarray) -> np.ndarray:
        index = np.repeat(ends[:, :1], design.game.n_players, axis=1)
        np.put_along_axis(index, players, np.where(masks, ends[:, 1:], ends[:, :1]), axis=1)
        size = np.count_nonzero(masks, axis=1)
        outputs = pool.outputs[np.where(size > 0, ends[:, 1], ends[:, 0])]
        mixed = (size > 0) & (size < masks.shape[1])
        outputs[mixed] = pool.at(index[mixed])
        outputs = design.worth(pool, ends[:, 1], outputs)
        if not with_control:
            return outputs
        return np.hstack([outputs, control.at(index) if control else np.zeros(outputs.shape)])

    return worth


def _enumerate(
    worth: Worth, ends: np.ndarray, players: np.ndarray, order: int, noise: np.ndarray, d: int
) -> np.ndarray:
    """Give the exact values between pairs of rows that differ in the same number of players."""
    (n, m), size = players.shape, max(_INDEX_CELLS // (4 * d), 2)
    first, second = np.triu_indices(m if order == 2 else 0, 1)
    sums, base = np.zeros((n, m + len(first), len(noise))), np.empty((n, 1, len(noise)))
    for block in gen_batches(2**m, size // order**4 or 1):
        masks = (np.arange(block.start, block.stop)[:, None] >> np.arange(m)) & 1 == 1
        weights = index_weights(masks, np.arange(m)[:, None])
        if len(first):
            weights = np.hstack([weights, index_weights(masks, np.column_stack([first, second]))])
        for batch in gen_batches(n, max(size // len(masks), 1)):
            rows = np.repeat(np.arange(batch.start, batch.stop), len(masks))
            found = worth(ends[rows], players[rows], np.tile(masks, (batch.stop - batch.start, 1)))
            found = found.reshape(-1, len(masks), len(noise))
            if block.start == 0:  # a large offset would swallow the digits of the sums
                base[batch] = found[:, :1]
            sums[batch] += weights.T @ (found - base[batch])
    sums[np.abs(sums) <= noise] = 0
    return sums if order == 1 else _as_matrices(sums[:, :m], sums[:, m:])


def _around(
    worth: Worth,
    ends: np.ndarray,
    players: np.ndarray,
    seeds: np.ndarray,
    noise: np.ndarray,
    d: int,
) -> np.ndarray:
    """Sample each pair of rows' interaction matrix, from a coalition and its complement."""
    n, m = players.shape
    draws = uniforms(seeds, m + 1)
    present = draws[:, 1:] < draws[:, :1]
    centres = np.stack([present, ~present], axis=1).reshape(2 * n, m)
    first, second = np.triu_indices(m, 1)
    # Each mixed row flips up to two players; the spare column m stands for none.
    flips = np.array([[m, *range(m), *first], [*[m] * (m + 1), *second]]).T
    found = np.empty((2 * n * len(flips), len(noise)))
    for batch in gen_batches(len(found), max(_INDEX_CELLS // (4 * d), 1)):
        centre, flip = np.divmod(np.arange(batch.start, batch.stop), len(flips))
        flipped = np.zeros((len(flip), m + 1), bool)
        np.put_along_axis(flipped, flips[flip], True, axis=1)
        found[batch] = worth(
            ends[centre // 2], players[centre // 2], centres[centre] ^ flipped[:, :m]
        )
    found = found.reshape(2 * n, len(flips), -1)
    single, double = np.split(found[:, 1:] - found[:, :1], [m], axis=1)
    double = double - single[:, first] - single[:, second]
    sign = np.where(centres, -1.0, 1.0)[..., None]
    steps = np.concatenate([sign * single, sign[:, first] * sign[:, second] * double], axis=1)
    steps[np.abs(steps) <= noise] = 0
    steps = steps.reshape(n, 2, -1, len(noise)).mean(axis=1)
    return _as_matrices(steps[:, :m], steps[:, m:])


def _as_matrices(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    n, m, n_outputs = values.shape
    pairs = np.zeros((n, m, m, n_outputs))
    pairs[:, *np.triu_indices(m, 1)] = indices
    return lay_out(pairs, values)
