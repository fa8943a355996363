"""Scores of the rows on the way from one row to another, as permutation sampling needs them."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from . import kernels

if TYPE_CHECKING:
    from .table import Trees

# Larger masks would cost more to fill, and to fetch, than descending the trees.
_MASK_BYTES = 2**27


class LeafBits(NamedTuple):
    """Small trees with a bit for each leaf, sorted by the score that they add to.

    The idea is from Lucchese et al., "QuickScorer: a fast algorithm to rank documents with additive
    ensembles of regression trees".
    """

    splits: np.ndarray  # (n_splits,) nodes
    tree: np.ndarray  # (n_splits,)
    kept: np.ndarray  # (n_splits, 2) the leaves still in reach after going left, or right
    values: np.ndarray  # (width, n_trees, n_bits)
    bounds: np.ndarray  # where each score's trees start


def number_leaves(trees: "Trees") -> LeafBits | None:
    n_leaves = (trees.sizes.max(initial=1) + 1) // 2
    if n_leaves > 64 or len(trees.roots) == 0:
        return None
    by_score = np.argsort(trees.first_score, kind="stable")
    below, leaves = np.zeros(len(trees.nodes), np.int64), np.zeros((len(by_score), n_leaves), int)
    kernels.number_leaves(trees.nodes, trees.roots[by_score], below, leaves)
    splits = trees.nodes[trees.is_split]
    return LeafBits(
        splits,
        np.repeat(np.argsort(by_score), trees.sizes)[trees.is_split],
        (~below[splits["children"][:, ::-1]]).astype(np.uint32 if n_leaves <= 32 else np.uint64),
        np.ascontiguousarray(np.moveaxis(trees.values[leaves], -1, 0)),
        np.append(0, np.cumsum(np.bincount(trees.first_score))).astype(np.uint64),
    )


def along(
    trees: "Trees", inputs: np.ndarray, owner: np.ndarray, n_players: int
) -> Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
    # Columns of no player get one more, which never switches.
    owner = np.where(np.asarray(owner) < 0, n_players, owner).astype(np.uint32)
    shape, bits = (len(inputs), n_players + 1, len(trees.roots)), trees.leaf_bits
    if bits is None or np.prod(shape) * bits.kept.itemsize > _MASK_BYTES:
        return partial(_by_descent, trees, inputs, owner, n_players)
    masks = np.full(shape, np.iinfo(bits.kept.dtype).max, bits.kept.dtype)
    cells = (owner[bits.splits["column"]] * shape[2] + bits.tree).astype(np.uint32)
    flat = masks.reshape(len(inputs), shape[1] * shape[2])
    kernels.mask_leaves(bits.splits, trees.categories, cells, bits.kept, inputs, flat)
    return partial(_by_masks, bits, trees.intercept, masks)


def _start(intercept: np.ndarray, length: np.ndarray) -> np.ndarray:
    return np.tile(intercept, (2 * np.maximum(length - 1, 0).sum(), 1))


def _by_masks(
    bits: LeafBits,
    intercept: np.ndarray,
    masks: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
) -> np.ndarray:
    scores = _start(intercept, length)
    kernels.along_masks(masks, bits.values, bits.bounds, ends, order, length, scores)
    return scores


def _by_descent(
    trees: "Trees",
    inputs: np.ndarray,
    owner: np.ndarray,
    n_players: int,
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
) -> np.ndarray:
    scores = _start(trees.intercept, length)
    switch = np.zeros((len(ends), n_players + 1), np.uint16)
    pair, step = np.nonzero(np.arange(order.shape[1]) < length[:, None])
    switch[pair, order[pair, step]] = step
    kernels.along_nodes(*trees.arrays, inputs, owner, ends, switch, length, scores)
    return scores
