"""Paths between two rows of a pool, on which players switch one at a time.

A path of m steps has m - 1 inner rows. They are always listed from its first end towards its
second, and then from the second towards the first in the same order: those are their complements.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._runtime import kernel


class Paths(NamedTuple):
    ends: np.ndarray  # (n_paths, 2) rows of the pool
    order: np.ndarray  # (n_paths, width) the players that step, in their order
    length: np.ndarray  # (n_paths,) how many do

    @property
    def n_inner(self) -> np.ndarray:
        return 2 * np.maximum(self.length - 1, 0)

    def take(self, batch: slice) -> Paths:
        return Paths(self.ends[batch], self.order[batch], self.length[batch])


def batches_by_cost(cost: np.ndarray, size: int) -> list[slice]:
    """Split items into runs of about equal cost, and of at most ``size`` where they allow it."""
    total = np.cumsum(cost + (cost == 0))
    count = -(-total[-1] // max(size - cost.max(), 1))
    cuts = np.unique(np.searchsorted(total, np.linspace(0, total[-1], count + 1), "right"))
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def distinct_inner_rows(
    paths: Paths, hashes: np.ndarray, batch_size: int
) -> tuple[np.ndarray, Iterator[np.ndarray]]:
    """Number the inner rows among the distinct ones, and yield those in batches, as an index.

    Paths through discrete features often meet.
    """
    starts = np.append(0, np.cumsum(paths.n_inner))
    number, counts = np.empty(starts[-1], np.int32), np.zeros(len(starts), np.int64)
    _number_rows(hashes, *paths, number, counts)

    def lay(batch: slice) -> np.ndarray:
        first, end = counts[batch.start], counts[batch.stop]
        index = np.empty((end - first, hashes.shape[1]), np.int32)
        _lay_rows(*paths.take(batch), number[starts[batch.start] :], first, index)
        return index

    return number, map(lay, batches_by_cost(np.diff(counts), batch_size))


def sparse_inner_rows(
    paths: Paths, matrix: Any, owner: np.ndarray, n_players: int, batch_cells: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the inner rows in batches, as the numbers of their stored cells and where they end."""
    cells = np.diff(matrix.indptr)[paths.ends].sum(axis=1) * paths.n_inner // 2
    turn = np.full(n_players + 1, -1, np.int32)
    for batch in batches_by_cost(cells, batch_cells):
        some = paths.take(batch)
        taken = np.empty(cells[batch].sum() + 1, np.int64)
        ends = np.zeros(some.n_inner.sum() + 1, np.int64)
        _lay_sparse_rows(*some, matrix.indptr, matrix.indices, owner, turn, taken, ends)
        yield taken[: ends[-1]], ends


@kernel()
def _number_rows(
    hashes: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
    number: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Number the distinct inner rows as they first occur, and count them after each path.

    A row's hash is the XOR of its players' (Zobrist hashing), kept in an open-addressed table.
    """
    size = 2
    while size < 2 * len(number):
        size *= 2
    table, seen = np.zeros(size, np.int32), np.empty(len(number) + 1, np.uint64)
    mask, row, count = np.uint64(size - 1), 0, 0
    for path in range(len(ends)):
        start, goal = hashes[ends[path, 0]], hashes[ends[path, 1]]
        for side in range(2):
            state = np.uint64(0)
            for cell in hashes[ends[path, side]]:
                state ^= cell
            for step in range(length[path] - 1):
                state ^= start[order[path, step]] ^ goal[order[path, step]]
                slot = state & mask
                while table[slot] and seen[table[slot]] != state:
                    slot = (slot + np.uint64(1)) & mask
                if not table[slot]:
                    count += 1
                    table[slot], seen[count] = count, state
                number[row] = table[slot] - 1
                row += 1
        counts[path + 1] = count


@kernel()
def _lay_rows(
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
    number: np.ndarray,
    first: int,
    index: np.ndarray,
) -> None:
    """Write the inner rows that are numbered from ``first`` on, as a pool row for each player."""
    current = np.empty(index.shape[1], np.int32)
    row, written = 0, 0
    for path in range(len(ends)):
        for side in range(2):
            for player in range(len(current)):
                current[player] = ends[path, side]
            for step in range(length[path] - 1):
                current[order[path, step]] = ends[path, 1 - side]
                if number[row] == first + written:
                    for player in range(len(current)):
                        index[written, player] = current[player]
                    written += 1
                row += 1


@kernel()
def _lay_sparse_rows(
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    owner: np.ndarray,
    turn: np.ndarray,
    taken: np.ndarray,
    row_ends: np.ndarray,
) -> None:
    """Merge the stored cells of a path's ends by column, and keep those of each inner row."""
    row, count = 0, 0
    for path in range(len(ends)):
        a, a_end = starts[ends[path, 0]], starts[ends[path, 0] + 1]
        b, b_end = starts[ends[path, 1]], starts[ends[path, 1] + 1]
        for step in range(length[path]):
            turn[order[path, step]] = step
        merged = np.empty((3, a_end - a + b_end - b), np.int64)  # cell, its end, its turn
        for place in range(merged.shape[1]):
            from_first = b == b_end or (a < a_end and columns[a] <= columns[b])
            cell = a if from_first else b
            a, b = a + from_first, b + (not from_first)
            merged[0, place], merged[1, place] = cell, not from_first
            merged[2, place] = turn[owner[columns[cell]]]
        for side in range(2):
            for step in range(length[path] - 1):
                for place in range(merged.shape[1]):
                    taken[count] = merged[0, place]
                    count += (merged[2, place] <= step) != (merged[1, place] == side)
                row += 1
                row_ends[row] = count
        for step in range(length[path]):
            turn[order[path, step]] = -1
