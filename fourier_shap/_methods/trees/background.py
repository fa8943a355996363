"""The background, as the kernels read it: a bit for each row and split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._models.trees import Trees
from ..._runtime import stop_if_abandoned
from .terms import Terms

# A block's patterns and weights stay in the second-level cache.
_BLOCK_ROWS = 2**13
# Bounds on a block's inputs and on its bits, for wide tables and for huge trees: 64 MB each.
_BLOCK_CELLS, _BLOCK_BITS = 2**23, 2**29


@dataclass(frozen=True)
class Background:
    trees: Trees
    rows: np.ndarray  # (n_rows, n_columns) inputs
    weights: np.ndarray

    def columns(self, index: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.rows[index].T, np.float64)

    def scan(self, parts: list[Terms]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield, block by block, a part's number, the rows that go left in it, and their weights.

        Rows come by weight, so that most words hold rows of one weight, and can just be counted.
        """
        if not parts:
            return
        order = np.argsort(self.weights, kind="stable")
        most = min(_BLOCK_CELLS // self.rows.shape[1], _BLOCK_BITS // max(map(len, parts)))
        n_blocks = -(-len(order) // min(_BLOCK_ROWS, most))
        size = -(-len(order) // (64 * n_blocks)) * 64
        for start in range(0, len(order), size):
            index = order[start : start + size]
            columns, weights = self.columns(index), self.weights[index]
            for number, part in enumerate(parts):
                stop_if_abandoned()
                yield number, self.trees.goes_left(part.splits, columns), weights
