"""Walks from a background row to the explained row, one player at a time.

A walk is taken in a random order and in its reverse, and credits each player with the mean of
its two steps. That is an unbiased sample of the SHAP values, and exact for interactions of two
players. Players on which the two rows agree cost no step.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from ..._data.codes import hash_cells, hash_rows
from ..._data.tables import Table
from ..._fourier.expansion import Expansion
from ..._models.game import Game
from ..._runtime import kernel

_LANES = 128
_GROUP_EVALUATIONS = 2**20  # among which repeated rows are found


class Subjects(NamedTuple):
    """Rows to explain."""

    table: Table
    codes: np.ndarray
    outputs: np.ndarray  # of the model


class Credits(NamedTuple):
    """What a batch of walks gave each player, for the model and for the control."""

    walks: slice
    model: np.ndarray  # (n_walks, n_players, n_outputs)
    control: np.ndarray
    evaluations: np.ndarray  # (n_walks,)


class Walker:
    """Takes walks through the model, and the same walks through a control expansion."""

    def __init__(self, game: Game, control: Expansion, background_outputs: np.ndarray) -> None:
        self.game, self.control, self.background_outputs = game, control, background_outputs
        # Heavy background rows get several slots, so that no slot weighs much more than the mean.
        weights = game.background.weights
        copies = np.maximum(np.round(weights * len(weights)), 1).astype(np.int64)
        rng = np.random.default_rng([game.seed, 3])
        self.slots = rng.permutation(np.repeat(np.arange(len(weights)), copies))
        self.slot_weights = (weights / copies)[self.slots]

    def seeds(self, codes: np.ndarray) -> np.ndarray:
        """Seed rows by their content, so that their values do not depend on their batch."""
        return hash_rows(np.column_stack([codes, np.full(len(codes), self.game.seed)]))

    def pool(self, used: np.ndarray, subjects: Subjects) -> tuple[Table, np.ndarray]:
        """Join background rows and the subjects in one table; also give the model's outputs."""
        own = self.game.background.table.take(used)
        pool, outputs = own.stack(subjects.table), self.background_outputs[used]
        changed = [
            c for c, (a, b) in enumerate(zip(own.dtypes(), pool.dtypes(), strict=True)) if a != b
        ]
        if changed:  # a wider dtype changes the model's rounding, and may change more
            before, outputs = outputs, self.game.model(pool.take(slice(len(used))).copy())
            spread = np.ptp(self.game.probe_outputs, axis=0) + self.game.noise
            if (np.abs(outputs - before).mean(axis=0) > spread / 1000).any():
                c = changed[0]
                raise ValueError(
                    f"Column {self.game.schema.columns[c]!r} was {own.dtypes()[c]} in fit, and "
                    f"these rows need {pool.dtypes()[c]}, which the model reads differently. Fit "
                    "on a background in the dtypes of the rows to explain."
                )
        return pool, np.concatenate([outputs, subjects.outputs])

    def walk(
        self, subjects: Subjects, rows: np.ndarray, sources: np.ndarray, seeds: np.ndarray
    ) -> Iterator[Credits]:
        """Walk from each background row in ``sources`` to the subject in ``rows``."""
        game = self.game
        size = max(1, _GROUP_EVALUATIONS // (2 * game.n_players * -(-game.n_outputs // 16)))
        size = min(size, max(1, 2**22 // len(game.schema.columns)))
        for group in gen_batches(len(rows), size):
            for walks, *credits in self._walk(subjects, rows[group], sources[group], seeds[group]):
                yield Credits(slice(group.start + walks.start, group.start + walks.stop), *credits)

    def _walk(
        self, subjects: Subjects, rows: np.ndarray, sources: np.ndarray, seeds: np.ndarray
    ) -> Iterator[Credits]:
        game, control = self.game, self.control
        d, schema = game.n_players, game.schema
        used, sources = np.unique(sources, return_inverse=True)
        pool, outputs = self.pool(used, subjects)
        codes = np.concatenate([game.background.codes[used], subjects.codes])
        ends = np.column_stack([sources, rows + len(used)]).astype(np.int32)
        places = control.basis.axes.locate(schema, codes)
        modes = control.basis.evaluate(places, np.float32).T.copy()
        scale = np.abs(control.coef).max(initial=0) or 1.0  # keeps single precision in range
        atoms = (control.basis.player, control.atoms, (control.coef / scale).astype(np.float32))

        cells = hash_cells(schema.keys(codes))
        order, length = np.empty((len(ends), d), np.uint16), np.empty(len(ends), np.int64)
        _shuffle(cells, ends, seeds, order, length)
        cost = 2 * np.maximum(length - 1, 0)
        # Walks through discrete features often meet. Each distinct row is evaluated once.
        starts = np.append(0, np.cumsum(cost))
        number, counts = np.empty(starts[-1], np.int32), np.zeros(len(ends) + 1, np.int64)
        _number_rows(cells, ends, order, length, number, counts)
        inner = np.empty((counts[-1], game.n_outputs))
        load = np.maximum(np.diff(counts), d * game.n_outputs // 32 + 1)
        for walks in _batches(load, game.batch_size):
            route = (ends[walks], order[walks], length[walks])
            numbers = number[starts[walks.start] : starts[walks.stop]]
            first, end = counts[walks.start], counts[walks.stop]
            index = np.empty((end - first, d), np.int32)
            _lay_rows(*route, numbers, first, index)
            inner[first:end] = game.evaluate(pool, index)
            model, fitted = np.zeros((2, len(route[0]), d, game.n_outputs))
            _credit_model(*route, inner[numbers], outputs, game.noise, model)
            _credit_atoms(*route, modes, *atoms, scale, fitted)
            yield Credits(walks, model, fitted, cost[walks])


def _batches(cost: np.ndarray, size: int) -> list[slice]:
    """Split walks into runs of about equal cost, and of at most ``size`` where they allow it."""
    total = np.cumsum(cost)
    count = -(-total[-1] // max(size - cost.max(), 1))
    cuts = np.unique(np.searchsorted(total, np.linspace(0, total[-1], count + 1), "right"))
    return [slice(start, stop) for start, stop in pairwise(cuts)]


@kernel()
def _shuffle(
    cells: np.ndarray, ends: np.ndarray, seeds: np.ndarray, order: np.ndarray, length: np.ndarray
) -> None:
    """Put the players on which a walk's ends differ in random order (SplitMix64, Fisher-Yates)."""
    for walk in range(len(ends)):
        start, goal, state, count = cells[ends[walk, 0]], cells[ends[walk, 1]], seeds[walk], 0
        for player in range(len(start)):
            if start[player] != goal[player]:
                state += np.uint64(0x9E3779B97F4A7C15)
                z = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                place = ((z >> np.uint64(32)) * np.uint64(count + 1)) >> np.uint64(32)
                order[walk, count] = order[walk, place]
                order[walk, place] = player
                count += 1
        length[walk] = count


@kernel()
def _number_rows(
    cells: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
    number: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Number the distinct inner rows as they first occur, and count them after each walk.

    A walk has its inner rows, and then their complements. A row's hash is the XOR of its cells'.
    """
    size = 2
    while size < 2 * len(number):
        size *= 2
    table, hashes = np.zeros(size, np.int32), np.empty(len(number) + 1, np.uint64)
    mask, row, count = np.uint64(size - 1), 0, 0
    for walk in range(len(ends)):
        start, goal = cells[ends[walk, 0]], cells[ends[walk, 1]]
        for side in range(2):
            state = np.uint64(0)
            for cell in cells[ends[walk, side]]:
                state ^= cell
            for step in range(length[walk] - 1):
                state ^= start[order[walk, step]] ^ goal[order[walk, step]]
                slot = state & mask
                while table[slot] and hashes[table[slot]] != state:
                    slot = (slot + np.uint64(1)) & mask
                if not table[slot]:
                    count += 1
                    table[slot], hashes[count] = count, state
                number[row] = table[slot] - 1
                row += 1
        counts[walk + 1] = count


@kernel()
def _lay_rows(
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
    number: np.ndarray,
    first: int,
    index: np.ndarray,
) -> None:
    """Write the inner rows that are numbered from ``first`` on."""
    current = np.empty(index.shape[1], np.int32)
    row, written = 0, 0
    for walk in range(len(ends)):
        for side in range(2):
            for player in range(len(current)):
                current[player] = ends[walk, side]
            for step in range(length[walk] - 1):
                current[order[walk, step]] = ends[walk, 1 - side]
                if number[row] == first + written:
                    for player in range(len(current)):
                        index[written, player] = current[player]
                    written += 1
                row += 1


@kernel()
def _credit_model(
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
    inner: np.ndarray,
    outputs: np.ndarray,
    noise: np.ndarray,
    out: np.ndarray,
) -> None:
    row = 0
    for walk in range(len(ends)):
        steps = length[walk]
        for side in range(2):
            for k in range(out.shape[2]):
                before = outputs[ends[walk, side], k]
                for step in range(steps):
                    last = step == steps - 1
                    after = outputs[ends[walk, 1 - side], k] if last else inner[row + step, k]
                    # Rounding is no credit: an ignored player gets exactly zero.
                    if abs(after - before) > noise[k]:
                        out[walk, order[walk, step], k] += (0.5 - side) * (after - before)
                    before = after
            row += max(steps - 1, 0)


@kernel(fastmath={"contract"})
def _credit_atoms(
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
    modes: np.ndarray,
    player: np.ndarray,
    atoms: np.ndarray,
    coef: np.ndarray,
    scale: float,
    out: np.ndarray,
) -> None:
    """Credit players with the steps of every atom, for a block of walks at a time.

    When a player steps, each other mode of the atom stands at its middle ± half its change, with
    opposite signs in the two directions. Their mean is the even part of that product.
    """
    n_walks, n_players, n_outputs = out.shape
    middle = np.zeros((modes.shape[1], _LANES), np.float32)
    half = np.zeros((modes.shape[1], _LANES), np.float32)
    turn = np.zeros((n_players, _LANES), np.float32)
    sums = np.empty((n_players * n_outputs, _LANES), np.float32)
    even, odd = np.empty(_LANES, np.float32), np.empty(_LANES, np.float32)
    for first in range(0, n_walks, _LANES):
        count = min(_LANES, n_walks - first)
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
            for p in range(n_players):
                for k in range(n_outputs):
                    out[first + lane, p, k] = 2 * scale * sums[p * n_outputs + k, lane]
