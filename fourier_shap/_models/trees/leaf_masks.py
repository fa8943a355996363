"""Small trees with a bit for each leaf. Each split rules leaves out, and one bit is left.

The idea is from Lucchese et al., "QuickScorer: a fast algorithm to rank documents with additive
ensembles of regression trees". A player's value has a mask for each tree, so a row that mixes the
players of two others costs one AND for each tree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from . import kernels

if TYPE_CHECKING:
    from .table import Trees

MAX_LEAVES = 64
# Larger masks would cost more to fill, and to fetch, than descending the trees.
_MASK_BYTES = 2**27


@dataclass(frozen=True)
class LeafMasks:
    """The trees, sorted by the score that they add to."""

    splits: np.ndarray  # (n_splits,) nodes, tree after tree
    categories: np.ndarray
    tree: np.ndarray  # (n_splits,)
    kept: np.ndarray  # (n_splits, 2) the leaves still in reach after going left, or right
    values: np.ndarray  # (width, n_trees, n_bits)
    first_score: np.ndarray  # (n_trees,)
    cuts: dict[int, np.ndarray | None]  # each used column's thresholds; None if it has categories

    @classmethod
    def of(cls, trees: "Trees") -> "LeafMasks":
        n_leaves, by_score = (
            (trees.sizes.max() + 1) // 2,
            np.argsort(trees.first_score, stable=True),
        )
        below, leaves = (
            np.zeros(len(trees.nodes), np.int64),
            np.zeros((len(by_score), n_leaves), int),
        )
        kernels.number_leaves(trees.nodes, trees.roots[by_score], below, leaves)
        # XGBoost keeps the nodes that it pruned, and no root leads to them.
        nodes = np.flatnonzero(trees.is_split & (below != 0))
        tree = np.repeat(np.argsort(by_score), trees.sizes)[nodes]
        splits = trees.nodes.take(nodes[np.argsort(tree, stable=True)])
        kept = ~below[splits["children"][:, ::-1]]
        by_column = splits.take(np.argsort(splits["column"]))
        columns, starts = np.unique(by_column["column"], return_index=True)
        cuts = {
            int(c): None if (own["categories"] >= 0).any() else np.unique(own["threshold"])
            for c, own in zip(columns, np.split(by_column, starts)[1:], strict=True)
        }
        return cls(
            splits,
            trees.categories,
            np.sort(tree).astype(np.uint32),
            kept.astype(np.uint32 if n_leaves <= 32 else np.uint64, order="C"),
            np.ascontiguousarray(np.moveaxis(trees.values[leaves], -1, 0)),
            trees.first_score[by_score],
            cuts,
        )

    def add_leaves(self, inputs: np.ndarray, scores: np.ndarray) -> None:
        arrays = self.splits, self.categories, self.tree, self.kept, self.values, self.first_score
        kernels.add_masked_leaves(*arrays, inputs, scores)

    def along(self, inputs: np.ndarray, owner: np.ndarray, n_players: int) -> Callable | None:
        """Make ``function(ends, order, length, scores)``, unless the masks would be too large."""
        codes, examples = self._distinct(inputs, owner, n_players)
        starts, n_trees = np.cumsum([0, *map(len, examples)]), len(self.first_score)
        if starts[-1] * n_trees * self.kept.itemsize > _MASK_BYTES:
            return None
        masks = np.full((starts[-1], n_trees), np.iinfo(self.kept.dtype).max, self.kept.dtype)
        arrays = self.splits, self.categories, self.tree, self.kept
        kernels.mask_leaves(*arrays, owner, starts, inputs, np.concatenate(examples), masks)
        bounds = np.append(0, np.cumsum(np.bincount(self.first_score))).astype(np.uint64)
        codes = (codes + starts[:-1, None]).T.astype(np.uint32, order="C")
        return partial(kernels.along_masks, masks, codes, self.values, bounds)

    def _distinct(
        self, inputs: np.ndarray, owner: np.ndarray, n_players: int
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Number each player's values that the splits tell apart, and find a row with each."""
        codes, counts = np.zeros((n_players, len(inputs)), np.int64), [1] * n_players
        for column, cuts in self.cuts.items():
            x, player = inputs[:, column], owner[column]
            cuts = np.unique(x) if cuts is None else cuts
            if counts[player] * (len(cuts) + 2) >= 2**63:
                codes[player] = np.unique(codes[player], return_inverse=True)[1]
                counts[player] = len(inputs)
            bins = np.where(np.isnan(x), len(cuts) + 1, np.searchsorted(cuts, x))
            codes[player] = codes[player] * (len(cuts) + 2) + bins
            counts[player] *= len(cuts) + 2
        examples = []
        for own in codes:
            distinct, own[:] = np.unique(own, return_inverse=True)
            examples.append(np.empty(len(distinct), np.uint32))
            examples[-1][own] = np.arange(len(own))
        return codes, examples
