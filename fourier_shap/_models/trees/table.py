"""One table of nodes for the trees of every library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..._runtime import stop_if_abandoned
from . import kernels
from .inputs import Encoding
from .leaf_masks import MAX_LEAVES, LeafMasks

# A row goes to children[0] if its input is at most the threshold, or is a member of the node's set
# of categories. A leaf is both of its own children.
NODE = np.dtype(
    [
        ("threshold", np.float64),
        ("children", np.uint32, (2,)),
        ("column", np.uint32),
        ("categories", np.int32),  # where its set starts in Trees.categories, or -1
        ("missing_left", np.bool_),
    ],
    align=True,
)
SINGLE, DOUBLE = 1e-6, 1e-14
# Descents of one tree by one row in a call of the kernel: well under a second, for Ctrl-C.
_DESCENTS_PER_CALL = 2**22
# Rows from which masks score quicker than descents. Both add the same leaves in the same order.
_MANY_ROWS = 256


@dataclass(frozen=True, eq=False)
class Trees:
    """A sum of trees. Tree ``t`` adds a row of ``values`` to the scores from ``first_score[t]``."""

    nodes: np.ndarray
    """(n_nodes,) of ``NODE``, tree after tree."""
    categories: np.ndarray
    """Sets of codes, each as its number of 32-bit words and then those words."""
    roots: np.ndarray
    """(n_trees,) the first node of each tree."""
    first_score: np.ndarray
    """(n_trees,)"""
    values: np.ndarray
    """(n_nodes, width), where the width is 1 or ``n_scores``. Only leaves have values."""
    intercept: np.ndarray
    """(n_scores,)"""
    n_columns: int
    inputs: Encoding
    """Turns a table into the floats (n_rows, n_columns) that the model compares."""
    rounding: float
    """The relative precision of the library's own arithmetic."""

    @property
    def n_scores(self) -> int:
        return len(self.intercept)

    @cached_property
    def is_split(self) -> np.ndarray:
        return self.nodes["children"][:, 0] != np.arange(len(self.nodes))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of nodes in each tree."""
        return np.diff(self.roots, append=len(self.nodes))

    @cached_property
    def used(self) -> np.ndarray:
        """Whether any tree splits on each column."""
        return np.bincount(self.nodes["column"][self.is_split], minlength=self.n_columns) > 0

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """The model's raw output, (n_rows, n_scores)."""
        self.check_width(inputs)
        scores = np.tile(self.intercept, (len(inputs), 1))
        masks = self._masks if len(inputs) >= _MANY_ROWS else None
        add = masks.add_leaves if masks else partial(kernels.add_leaves, *self._arrays)
        size = max(1, _DESCENTS_PER_CALL // max(1, len(self.roots)))
        for start in range(0, len(inputs), size):
            stop_if_abandoned()
            rows = np.ascontiguousarray(inputs[start : start + size], np.float64)
            add(rows, scores[start : start + size])
        return scores

    def leaves(self, inputs: np.ndarray, tree: int) -> np.ndarray:
        """The numbers of the nodes, as floats, that a few rows reach in one tree."""
        found, root = np.zeros((len(inputs), 1)), self.roots[[tree]]
        arrays = self.nodes, self.categories, root, np.zeros_like(root), self._numbers
        kernels.add_leaves(*arrays, np.ascontiguousarray(inputs, np.float64), found)
        return found[:, 0]

    @cached_property
    def _numbers(self) -> np.ndarray:
        return np.arange(len(self.nodes), dtype=np.float64).reshape(-1, 1)

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        """The table, as the kernels take it."""
        return self.nodes, self.categories, self.roots, self.first_score, self.values

    def check_width(self, inputs: np.ndarray) -> None:
        """Refuse inputs that the kernels, which check no bounds, would read past."""
        if inputs.ndim != 2 or inputs.shape[1] != self.n_columns:
            raise ValueError(f"The trees read {self.n_columns} columns, but got {inputs.shape}.")

    def goes_left(self, splits: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For each node of ``splits``, a bit for each row of ``columns`` (n_columns, n_rows)."""
        bits = np.empty((len(splits), -(-columns.shape[1] // 64)), np.uint64)
        kernels.mark_left(splits, self.categories, columns, bits)
        return bits

    def mapped(self, matrix: np.ndarray, offset: np.ndarray | float) -> "Trees":
        """The trees whose scores are ``scores @ matrix + offset``, less those that add nothing."""
        matrix = np.asarray(matrix, np.float64)
        first_score = np.zeros_like(self.first_score)
        if self.values.shape[1] > 1:
            values = self.values @ matrix
        else:
            factors = matrix[self.first_score]
            if (np.count_nonzero(matrix, axis=1) <= 1).all():
                first_score = np.abs(factors).argmax(axis=1)
                factors = factors.sum(axis=1, keepdims=True)
            values = self.values * np.repeat(factors, self.sizes, axis=0)
        intercept = self.intercept @ matrix + offset
        trees = replace(self, values=values, first_score=first_score, intercept=intercept)
        kept = np.logical_or.reduceat(values.any(axis=1), self.roots)
        return trees if kept.all() else trees._subset(kept)

    def _subset(self, kept: np.ndarray) -> "Trees":
        sizes, rows = self.sizes[kept], np.repeat(kept, self.sizes)
        nodes, roots = self.nodes[rows], np.cumsum(sizes) - sizes
        nodes["children"] -= np.repeat(self.roots[kept] - roots, sizes).astype(np.uint32)[:, None]
        first_score, values = self.first_score[kept], self.values[rows]
        return replace(self, nodes=nodes, roots=roots, first_score=first_score, values=values)

    def along(
        self, inputs: np.ndarray, owner: np.ndarray, n_players: int
    ) -> Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
        """Make ``function(ends, order, length)``, which scores the rows between rows of ``inputs``.

        For each ``i``, the players ``order[i, :length[i]]`` switch one by one from row
        ``ends[i, 0]`` to row ``ends[i, 1]``, and then from the second to the first. The function
        gives the scores of the ``2 * (length[i] - 1)`` rows on the way. Other players, and columns
        whose ``owner`` is -1, must read the same in both ends.
        """
        self.check_width(inputs)
        inputs = np.ascontiguousarray(inputs, np.float64)
        # Columns of no player get one more, which never switches.
        owner = np.where(np.asarray(owner) < 0, n_players, owner).astype(np.uint32)
        add = self._masks.along(inputs, owner, n_players + 1) if self._masks else None
        add = add or partial(kernels.along_nodes, *self._arrays, inputs, owner, n_players + 1)
        return partial(_scores_along, add, self.intercept)

    @cached_property
    def _masks(self) -> LeafMasks | None:
        is_small = len(self.roots) > 0 and self.sizes.max() < 2 * MAX_LEAVES
        return LeafMasks.of(self) if is_small else None


def _scores_along(
    add: Callable, intercept: np.ndarray, ends: np.ndarray, order: np.ndarray, length: np.ndarray
) -> np.ndarray:
    scores = np.tile(intercept, (2 * np.maximum(length - 1, 0).sum(), 1))
    add(ends, order, length, scores)
    return scores


def build_trees(
    *,
    sizes: Sequence[int] | np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    missing_left: np.ndarray,
    values: np.ndarray,
    n_columns: int,
    encoding: Encoding,
    first_score: Sequence[int] | np.ndarray | None = None,
    n_scores: int | None = None,
    sets: dict[int, np.ndarray] | None = None,
    rounding: float = DOUBLE,
) -> Trees:
    """Make the table, with no intercept, from arrays over the nodes of all trees.

    Children are numbered within their tree, whose root is first, and ``left`` is negative at a
    leaf. ``sets`` gives, for each categorical node, the codes that go left as 32-bit words.
    """
    roots = np.cumsum(sizes, dtype=np.int64) - sizes
    shift, own, is_leaf = np.repeat(roots, sizes), np.arange(len(left)), left < 0
    nodes = np.zeros(len(left), NODE)
    nodes["threshold"], nodes["missing_left"], nodes["categories"] = threshold, missing_left, -1
    nodes["column"] = np.where(is_leaf, 0, column)
    nodes["children"][:, 0] = np.where(is_leaf, own, left + shift)
    nodes["children"][:, 1] = np.where(is_leaf, own, right + shift)
    if nodes["column"].max() >= n_columns or nodes["children"].max() >= len(nodes):
        raise ValueError("The trees refer to columns or nodes that do not exist.")
    categories = np.zeros(0, np.uint32)
    if sets:
        lengths = np.array([len(words) for words in sets.values()])
        starts = np.cumsum(lengths) - lengths
        categories = np.insert(np.concatenate(list(sets.values())), starts, lengths)
        nodes["categories"][list(sets)] = starts + np.arange(len(sets))
    values = np.where(is_leaf[:, None], values.reshape(len(nodes), -1), 0).astype(np.float64)
    return Trees(
        nodes,
        categories.astype(np.uint32),
        roots,
        np.zeros_like(roots) if first_score is None else np.array(first_score, np.int64),
        np.ascontiguousarray(values),
        np.zeros(n_scores or values.shape[1]),
        n_columns,
        encoding,
        rounding,
    )
