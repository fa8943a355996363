"""The background, as the kernels read it: a bit for each row and split."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..._models.trees import Trees
from ..._runtime import stop_if_abandoned
from .terms import Terms

# A block's patterns and weights stay in the second-level cache.
_BLOCK_ROWS = 2**13
# Bounds on a block's inputs and on its bits, for wide tables and for huge trees: 64 MB each.
_BLOCK_CELLS, _BLOCK_BITS = 2**23, 2**29
# Rows of one weight that repay a block of their own.
_LONG_RUN = 256
# Rows that are transposed at a time, within the cache.
_TILE = 512


@dataclass(frozen=True)
class Background:
    trees: Trees
    rows: np.ndarray  # (n_rows, n_columns) inputs
    weights: np.ndarray

    def columns(self, index: np.ndarray) -> np.ndarray:
        columns = np.empty((self.rows.shape[1], len(index)))
        for start in range(0, len(index), _TILE):
            columns[:, start : start + _TILE] = self.rows[index[start : start + _TILE]].T
        return columns

    def scan(self, parts: list[Terms]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield, block by block, a part's number, the rows that go left in it, and their weights.

        Rows come by weight, as rows of one weight can just be counted.
        """
        if not parts:
            return
        order = np.argsort(self.weights, kind="stable")
        most = min(_BLOCK_CELLS // self.rows.shape[1], _BLOCK_BITS // max(map(len, parts)))
        for index in _blocks(order, self.weights[order], max(1, min(_BLOCK_ROWS, most))):
            columns, weights = self.columns(index), self.weights[index]
            for number, part in enumerate(parts):
                stop_if_abandoned()
                yield number, self.trees.goes_left(part.splits, columns), weights


def _blocks(order: np.ndarray, weights: np.ndarray, most: int) -> Iterator[np.ndarray]:
    """Cut ``order`` around the long runs of its sorted ``weights``, and into ``most`` rows."""
    edges = np.flatnonzero(np.diff(weights, prepend=-1, append=-1))
    is_long = np.diff(edges) >= _LONG_RUN
    cuts = np.unique([0, *edges[:-1][is_long], *edges[1:][is_long], len(order)])
    for start, stop in pairwise(cuts):
        yield from np.array_split(order[start:stop], -(-(stop - start) // most))
