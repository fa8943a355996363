"""A sum of trees as a sum of terms, each a value times "the row reaches this node".

Every node takes the value of one of its leaves, and shares it with at least one child. The other
child's term is the difference, so a split has at most one term, and many in a classification
forest have none. A term's game involves only the players on its path, which are its *slots*.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..._models.trees import Trees
from ..._runtime import kernel

# One split, in preorder. A kernel keeps the state of the path in *cells*: the root reads cell 0,
# and a split at depth d writes its children's to cells 2d + 1 and 2d + 2.
STEP = np.dtype(
    [
        ("depth", np.uint32),
        ("cell", np.uint32),  # the cell that it reads
        ("previous", np.uint32),  # the cell after the path's last split on the same player, or 0
        ("player", np.uint32),
        ("slot", np.uint32),  # the player's number among those on the path
        ("n_slots", np.uint32),
        ("term", np.uint32),  # the cell of the child that has a term, or 0
        ("score", np.uint32),  # the first score that the term adds to
        ("size", np.uint32),  # the number of steps in its subtree, itself included
    ]
)


@dataclass(frozen=True)
class Terms:
    """The splits of whole trees that lead to some terms."""

    steps: np.ndarray  # (n_steps,) of STEP
    splits: np.ndarray  # (n_steps,) of NODE
    values: np.ndarray  # (n_steps, width)

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def has_term(self) -> np.ndarray:
        return self.steps["term"] > 0

    def sum_below(self, amounts: np.ndarray) -> np.ndarray:
        """Sum over each step's subtree."""
        before = np.append(0, np.cumsum(amounts))
        return before[np.arange(len(self)) + self.steps["size"]] - before[:-1]

    def only(self, chosen: np.ndarray) -> "Terms":
        """Keep the terms of the steps ``chosen``, and the steps above them."""
        chosen = chosen & self.has_term
        kept = np.flatnonzero(self.sum_below(chosen))
        number = np.zeros(len(self) + 1, np.int64)
        number[kept + 1] = 1
        number = np.cumsum(number)
        steps = self.steps.take(kept)
        steps["size"] = number[kept + steps["size"]] - number[kept]
        steps["term"] *= chosen[kept]
        return Terms(steps, self.splits.take(kept), self.values[kept] * chosen[kept, None])

    def parts(self, size: int) -> Iterator["Terms"]:
        """Cut between trees, into parts of about ``size`` steps."""
        roots = np.flatnonzero(self.steps["depth"] == 0)
        starts = roots[np.unique(roots // size, return_index=True)[1]]
        for a, b in pairwise([*starts, len(self)]):
            yield Terms(self.steps[a:b], self.splits[a:b], self.values[a:b])

    def extent(self) -> tuple[int, int]:
        """The number of cells, and the most slots, that a kernel needs."""
        return 2 * int(self.steps["depth"].max()) + 3, int(self.steps["n_slots"].max())


def find_terms(trees: Trees, owner: np.ndarray) -> tuple[Terms, np.ndarray]:
    """Give the terms, and the constant (n_scores,) that they are added to."""
    n_splits, width = int(trees.is_split.sum()), trees.values.shape[1]
    steps, nodes = np.zeros(n_splits, STEP), np.zeros(n_splits, np.uint32)
    slots = np.zeros((owner.max(initial=0) + 1, 2), np.int64)
    n = _walk(trees.nodes, trees.roots, trees.first_score, owner, slots, steps, nodes)
    steps, splits = steps[:n], trees.nodes.take(nodes[:n])
    choices = np.repeat(np.arange(len(trees.nodes), dtype=np.uint32), 2).reshape(-1, 2)
    values, means = np.zeros((n, width)), trees.values.copy()
    _share_values(steps, nodes, splits, trees.values, np.ones(len(means)), means, choices, values)
    constant = trees.intercept.copy()
    scores = trees.first_score[:, None] + np.arange(width)
    np.add.at(constant, scores, trees.values[choices[trees.roots, 0]])
    return Terms(steps, splits, values), constant


@kernel()
def _walk(
    table: np.ndarray,
    roots: np.ndarray,
    first_score: np.ndarray,
    owner: np.ndarray,
    slots: np.ndarray,
    steps: np.ndarray,
    nodes: np.ndarray,
) -> int:
    """List the splits in preorder. ``slots`` has the slot and depth of each player on the path."""
    path = np.empty((len(steps) + 1, 3), np.int64)  # step, next side, the player's earlier depth
    n = 0
    for tree in range(len(roots)):
        node, depth, cell, n_slots = roots[tree], 0, 0, 0
        while True:
            if table[node].children[0] != node:
                step, player = steps[n], owner[table[node].column]
                above = slots[player, 1]  # 1 + the depth of the player's last split
                if above == 0:
                    slots[player, 0] = n_slots
                    n_slots += 1
                else:
                    step.previous = 2 * above - 2 + path[above - 1, 1]
                step.depth, step.cell, step.score = depth, cell, first_score[tree]
                step.player, step.slot, step.n_slots = player, slots[player, 0], n_slots
                path[depth, 0], path[depth, 1], path[depth, 2] = n, 0, above
                nodes[n] = node
                n += 1
                depth += 1
                slots[player, 1] = depth
            while depth > 0 and path[depth - 1, 1] == 2:
                depth -= 1
                step = steps[path[depth, 0]]
                step.size, slots[step.player, 1] = n - path[depth, 0], path[depth, 2]
            if depth == 0:
                break
            parent, side = path[depth - 1, 0], path[depth - 1, 1]
            node = np.int64(table[nodes[parent]].children[side])
            cell, n_slots = 2 * depth - 1 + side, steps[parent].n_slots
            path[depth - 1, 1] += 1
    return n


@kernel()
def _distance(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    total = 0.0
    for k in range(a.shape[1]):
        total += abs(a[i, k] - b[j, k])
    return total


@kernel()
def _share_values(
    steps: np.ndarray,
    nodes: np.ndarray,
    splits: np.ndarray,
    leaves: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    choices: np.ndarray,
    values: np.ndarray,
) -> None:
    """Choose each node's leaf, ``choices[node, 0]``, so that terms are few and small.

    This is Fitch's parsimony with two candidates a node. Where the children have no value in
    common, each offers the one that is nearest to the mean of the leaves.
    """
    for s in range(len(steps) - 1, -1, -1):
        node, left, right = nodes[s], splits[s].children[0], splits[s].children[1]
        counts[node] = counts[left] + counts[right]
        for k in range(leaves.shape[1]):
            total = counts[left] * means[left, k] + counts[right] * means[right, k]
            means[node, k] = total / counts[node]
        n_common = 0
        for i in range(2):
            a = choices[left, i]
            for j in range(2):
                if _distance(leaves, a, leaves, choices[right, j]) == 0:
                    choices[node, n_common] = choices[node, 1] = a
                    n_common = 1
        if n_common == 0:
            for side in range(2):
                a, b = choices[splits[s].children[side], 0], choices[splits[s].children[side], 1]
                nearer = _distance(leaves, a, means, node) <= _distance(leaves, b, means, node)
                choices[node, side] = a if nearer else b
        a, b = choices[node, 0], choices[node, 1]
        if _distance(leaves, b, means, node) < _distance(leaves, a, means, node):
            choices[node, 0], choices[node, 1] = b, a
    for s in range(len(steps)):
        own = choices[nodes[s], 0]
        for side in range(2):
            child = splits[s].children[side]
            if _distance(leaves, own, leaves, choices[child, 1]) == 0:
                choices[child, 0] = own
            elif _distance(leaves, own, leaves, choices[child, 0]) > 0:
                steps[s].term = 2 * steps[s].depth + 1 + side
                for k in range(leaves.shape[1]):
                    values[s, k] = leaves[choices[child, 0], k] - leaves[own, k]
