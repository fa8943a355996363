"""Compiled walks of the node table. They share a file because they share ``_goes_left``."""

import numpy as np

from ..._runtime import kernel
from .bits import trailing_zeros

# Rows that pass through one tree before the next, so that they and the tree stay in the cache.
_BLOCK, _DEEP_BLOCK = 256, 4096
# Levels between two looks for the rows that have reached a leaf.
_LEVELS = 4


@kernel()
def _is_below(x: float, threshold: float, missing_left: bool) -> bool:
    return (x <= threshold) | ((x != x) & missing_left)


@kernel(_nrt=False)  # counting references to ``categories`` would cost more than the test
def _goes_left(node: np.record, categories: np.ndarray, x: float) -> bool:
    if node.categories < 0:
        return _is_below(x, node.threshold, node.missing_left)
    if not -1 < x < 32.0 * categories[node.categories]:
        return (x != x) & node.missing_left
    code = int(x)
    return (categories[node.categories + 1 + (code >> 5)] >> (code & 31)) & 1 == 1


@kernel()
def add_leaves(
    nodes: np.ndarray,
    categories: np.ndarray,
    roots: np.ndarray,
    first_score: np.ndarray,
    values: np.ndarray,
    inputs: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add the leaves that ``inputs`` (n_rows, n_columns) reach to ``scores`` (n_rows, n_scores)."""
    at, moving = np.empty(_DEEP_BLOCK, np.uint32), np.empty(_DEEP_BLOCK, np.uint32)
    for start in range(0, len(inputs), _DEEP_BLOCK):
        block = inputs[start : start + _DEEP_BLOCK]
        for tree in range(len(roots)):
            n = len(block)
            for r in range(n):
                at[r], moving[r] = roots[tree], r
            while n:  # a level at a time, so that one row's wait for memory hides the others'
                for _ in range(_LEVELS):
                    for i in range(n):
                        row = moving[i]
                        node = nodes[at[row]]
                        left = _goes_left(node, categories, block[row, node.column])
                        at[row] = node.children[np.uint8(not left)]
                n_before, n = n, 0
                for i in range(n_before):
                    row = moving[np.uint64(n)] = moving[i]
                    n += nodes[at[row]].children[0] != at[row]
            for k in range(values.shape[1]):
                score = np.uint64(first_score[tree] + k)
                for r in range(len(block)):
                    scores[np.uint64(start + r), score] += values[at[r], k]


@kernel()
def add_masked_leaves(
    splits: np.ndarray,
    categories: np.ndarray,
    tree: np.ndarray,
    kept: np.ndarray,
    values: np.ndarray,
    first_score: np.ndarray,
    inputs: np.ndarray,
    scores: np.ndarray,
) -> None:
    """As ``add_leaves``, but every split tests every row, which vectorises."""
    columns, masks = np.empty((inputs.shape[1], _BLOCK)), np.empty(_BLOCK, kept.dtype)
    every = np.iinfo(kept.dtype).max
    for start in range(0, len(inputs), _BLOCK):
        n, s = min(_BLOCK, len(inputs) - start), 0
        for r in range(n):
            for c in range(inputs.shape[1]):
                columns[c, r] = inputs[start + r, c]
        for t in range(len(first_score)):
            for r in range(n):
                masks[r] = every
            while s < len(splits) and tree[s] == t:
                node, left, right = splits[s], kept[s, 0], kept[s, 1]
                c, threshold, missing_left = node.column, node.threshold, node.missing_left
                for r in range(n if node.categories >= 0 else 0):
                    masks[r] &= left if _goes_left(node, categories, columns[c, r]) else right
                for r in range(n if node.categories < 0 else 0):
                    masks[r] &= left if _is_below(columns[c, r], threshold, missing_left) else right
                s += 1
            for k in range(len(values)):
                score = np.uint64(first_score[t] + k)
                for r in range(n):
                    scores[np.uint64(start + r), score] += values[k, t, trailing_zeros(masks[r])]


@kernel()
def mark_left(
    splits: np.ndarray, categories: np.ndarray, columns: np.ndarray, bits: np.ndarray
) -> None:
    """Set a bit of ``bits`` (n_splits, n_words) for each row of ``columns`` that goes left."""
    n_rows = columns.shape[1]
    for s in range(len(splits)):
        node = splits[s]
        column, threshold = node.column, node.threshold
        for w in range(bits.shape[1]):
            start, word = np.uint64(64 * w), np.uint64(0)
            if node.categories >= 0 or 64 * w + 64 > n_rows:
                for j in range(np.uint64(min(64, n_rows - 64 * w))):
                    word |= np.uint64(_goes_left(node, categories, columns[column, start + j])) << j
            elif node.missing_left:  # the two plain cases, in a form that vectorises
                for j in range(np.uint64(64)):
                    word |= np.uint64(not columns[column, start + j] > threshold) << j
            else:
                for j in range(np.uint64(64)):
                    word |= np.uint64(columns[column, start + j] <= threshold) << j
            bits[s, w] = word


@kernel()
def number_leaves(
    nodes: np.ndarray, roots: np.ndarray, below: np.ndarray, leaves: np.ndarray
) -> None:
    """Give each leaf a bit. ``below`` gets each node's bits, and ``leaves`` each bit's leaf."""
    queue = np.empty(2 * leaves.shape[1], np.int64)
    for tree in range(len(roots)):
        queue[0], size, head, n_leaves = roots[tree], 1, 0, 0
        while head < size:
            children = nodes[queue[head]].children
            if children[0] != queue[head]:
                queue[size], queue[size + 1] = children[0], children[1]
                size += 2
            head += 1
        for i in range(size - 1, -1, -1):
            at = queue[i]
            children = nodes[at].children
            if children[0] == at:
                below[at], leaves[tree, n_leaves] = np.int64(1) << n_leaves, at
                n_leaves += 1
            else:
                below[at] = below[children[0]] | below[children[1]]


@kernel()
def mask_leaves(
    splits: np.ndarray,
    categories: np.ndarray,
    tree: np.ndarray,
    kept: np.ndarray,
    owner: np.ndarray,
    starts: np.ndarray,
    inputs: np.ndarray,
    examples: np.ndarray,
    masks: np.ndarray,
) -> None:
    """Clear from ``masks`` (n_values, n_trees) the leaves that each value of a player rules out.

    The values of player ``p`` start at ``starts[p]``, and ``examples`` names a row with each.
    """
    for s in range(len(splits)):
        node = splits[s]
        player = owner[node.column]
        for i in range(np.uint64(starts[player]), np.uint64(starts[player + 1])):
            left = _goes_left(node, categories, inputs[examples[i], node.column])
            masks[i, tree[s]] &= kept[s, np.uint8(not left)]


@kernel(fastmath={"reassoc"})
def along_masks(
    masks: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    bounds: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add the leaves of the rows between ``ends``: the one bit that a prefix and a suffix leave.

    ``masks[codes[row, player]]`` has a word for each tree. ``values`` is (width, n_trees, n_bits),
    and the trees ``bounds[k]`` to ``bounds[k + 1]`` add to the scores from ``k``.
    """
    n_players, n_trees = codes.shape[1], masks.shape[1]
    suffix = np.empty((n_players + 1, n_trees), masks.dtype)
    prefix = np.empty(n_trees, masks.dtype)
    leaf = np.empty(n_trees, np.uint32)
    moves = np.empty(n_players, np.bool_)
    n_bits = np.uint64(values.shape[2])
    flat = values.reshape(len(values), -1)
    every, out = np.iinfo(masks.dtype).max, 0
    for i in range(len(ends)):
        n = length[i]
        if n < 2:
            continue
        for p in range(n_players):
            moves[p] = False
        for step in range(n):
            moves[order[i, step]] = True
        for t in range(n_trees):
            suffix[n, t] = every
        for p in range(n_players):
            if not moves[p]:
                code = codes[ends[i, 0], p]
                for t in range(n_trees):
                    suffix[n, t] &= masks[code, t]
        for side in range(2):
            source, target = ends[i, side], ends[i, 1 - side]
            for step in range(n - 1, 0, -1):
                code = codes[source, order[i, step]]
                for t in range(n_trees):
                    suffix[step, t] = suffix[step + 1, t] & masks[code, t]
            for t in range(n_trees):
                prefix[t] = every
            for step in range(1, n):
                code = codes[target, order[i, step - 1]]
                for t in range(n_trees):
                    prefix[t] &= masks[code, t]
                    leaf[t] = np.uint64(t) * n_bits + trailing_zeros(prefix[t] & suffix[step, t])
                for first in range(len(bounds) - 1):
                    for k in range(len(flat)):
                        total = 0.0
                        for t in range(bounds[first], bounds[first + 1]):
                            total += flat[k, leaf[t]]
                        scores[out, first + k] += total
                out += 1


@kernel()
def along_nodes(
    nodes: np.ndarray,
    categories: np.ndarray,
    roots: np.ndarray,
    first_score: np.ndarray,
    values: np.ndarray,
    inputs: np.ndarray,
    owner: np.ndarray,
    n_players: int,
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add the leaves of the rows between ``ends``, which descend together until they part."""
    switch = np.zeros((len(ends), n_players), np.uint16)  # the first row after a player's switch
    for i in range(len(ends)):
        for step in range(length[i]):
            switch[i, order[i, step]] = step
    stack = np.empty((n_players + 1, 3), np.int64)
    for tree in range(len(roots)):
        out = 0
        for i in range(len(ends)):
            n = length[i] - 1
            for side in range(2 if n > 0 else 0):
                source, target = ends[i, side], ends[i, 1 - side]
                at, low, high, size = np.int64(roots[tree]), 0, n, 0
                while True:
                    node = nodes[np.uint64(at)]
                    if node.children[0] == at:
                        for k in range(values.shape[1]):
                            for row in range(out + low, out + high):
                                scores[np.uint64(row), first_score[tree] + k] += values[at, k]
                        if size == 0:
                            break
                        size -= 1
                        at, low, high = stack[size, 0], stack[size, 1], stack[size, 2]
                        continue
                    before = _goes_left(node, categories, inputs[source, node.column])
                    after = _goes_left(node, categories, inputs[target, node.column])
                    cut = np.int64(switch[i, owner[node.column]])
                    # Without branches: the later rows wait on the stack only if they part here.
                    parts = (before != after) & (low < cut) & (cut < high)
                    stack[size, 0] = node.children[np.uint8(not after)]
                    stack[size, 1], stack[size, 2] = cut, high
                    size += parts
                    high = cut if parts else high
                    at = np.int64(node.children[np.uint8(not (before if low < cut else after))])
                out += n
