"""Compiled passes over terms of any depth. They share a file because they share ``_follow``."""

import numpy as np

from ..._models.trees.bits import ALL, ONE, ZERO, first_bits, popcount, trailing_zeros
from ..._runtime import kernel


@kernel()
def _follow(steps: np.ndarray, path: np.ndarray, cells: np.ndarray, players: np.ndarray) -> None:
    """For the term of the last step of ``path``, find each slot's player and its last cell."""
    for depth in range(len(path)):
        step = steps[path[depth]]
        cells[step.slot] = steps[path[depth + 1]].cell if depth + 1 < len(path) else step.term
        players[step.slot] = step.player


@kernel()
def add_pairs(
    steps: np.ndarray,
    values: np.ndarray,
    n_cells: int,
    n_slots: int,
    left: np.ndarray,
    others_left: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
    out_pairs: np.ndarray,
) -> None:
    """Add the rows' games against up to 64 background rows, which are the bits of a word.

    A pair is *alive* while, in each slot, one of the two meets the conditions, and a row leaves a
    subtree in which none of its pairs is. A live pair's values depend only on the numbers of slots
    that its background row and its row fail, g and f: ``factors[kind, g, f]``. Values go to
    ``out``, or interactions to ``out_pairs``; the other is None.
    """
    n_rows = left.shape[1]
    # For each cell: the rows that are left, their live pairs, and how many slots they fail.
    n_alive, rows = np.zeros(n_cells, np.int64), np.empty((n_cells, n_rows), np.uint32)
    alive, f = np.empty((n_cells, n_rows), np.uint64), np.zeros((n_cells, n_rows), np.uint32)
    # Who fails the slot of the cell's split, and how many slots each background row fails.
    fails, others_fail = np.zeros((n_cells, n_rows), np.uint8), np.zeros(n_cells, np.uint64)
    g = np.zeros((n_cells, 64), np.uint32)
    path = np.empty(n_cells, np.int64)
    cells, players = np.empty(n_slots, np.uint32), np.empty(n_slots, np.uint32)
    by_size = np.zeros(n_slots + 1, np.uint64)
    masks, sizes, masses = np.empty(64, np.uint64), np.empty(64, np.int64), np.empty(64)
    scaled, single = np.empty((64, n_rows)), np.empty((n_slots + 1, n_rows))
    total = np.empty(n_rows)
    n_alive[0] = n_rows
    for r in range(n_rows):
        rows[0, r], alive[0, r] = r, first_bits(len(weights))
    s = 0
    while s < len(steps):
        step = steps[s]
        cell, previous, term, d = step.cell, step.previous, step.term, np.int64(step.n_slots)
        if n_alive[cell] == 0:
            s += step.size
            continue
        path[step.depth] = s
        second = s + 1  # the step of the right child, if that has one
        for side in range(2):
            child = np.uint64(2 * step.depth + 1 + side)
            if second < s + step.size and steps[second].cell == child:
                second += steps[second].size
            elif child != term:
                continue
            failing = others_fail[previous] | (others_left[s] if side else ~others_left[s])
            others_fail[child], newly = failing, failing & ~others_fail[previous]
            for z in range(np.uint64(64)):
                g[child, z] = g[cell, z] + ((newly >> z) & ONE)
            m = ZERO
            for i in range(n_alive[cell]):
                row = rows[cell, i]
                before = fails[previous, row]
                after = before | (left[s, row] == side)
                fails[child, row] = after
                word = alive[cell, i] & ~(failing * np.uint64(after))
                rows[child, m], alive[child, m] = row, word
                f[child, m] = f[cell, i] + after - before
                m += np.uint64(word != 0)
            n_alive[child] = m
        s += 1
        n = n_alive[term] if term else 0
        if n == 0:
            continue
        _follow(steps, path[: step.depth + 1], cells, players)
        # Sort the live background rows into classes of one weight and one g.
        word, n_classes = ZERO, 0
        for i in range(n):
            word |= alive[term, i]
        while word:
            z = trailing_zeros(word)
            by_size[g[term, z]] |= ONE << z
            word &= word - ONE
            if word == 0 or weights[trailing_zeros(word)] != weights[z]:
                for size in range(d + 1):
                    if by_size[size]:
                        masks[n_classes], sizes[n_classes] = by_size[size], size
                        masses[n_classes], by_size[size] = weights[z], 0
                        n_classes += 1
        classes = masks[:n_classes]
        _scale(factors[0], sizes, masses, n_classes, f, term, n, scaled)
        for a in range(d):
            _weigh(classes, others_fail[cells[a]], scaled, alive, term, n, single, a)
        if out is not None:
            # Values add up to minus the weight that reaches the term, which fixes the row's slots.
            reach = 0.0
            for c in range(n_classes):
                reach += masses[c] * popcount(masks[c]) * (sizes[c] == 0)
            for i in range(n):
                total[i] = reach
            for a in range(d):
                for i in range(n):
                    total[i] += single[a, i]
            for i in range(n):
                total[i] /= max(f[term, i], 1)
            for k in range(values.shape[1]):
                value, score = values[s - 1, k], np.uint64(step.score + k)
                for a in range(d if value != 0 else 0):
                    own, player = cells[a], players[a]
                    for i in range(n):
                        row = rows[term, i]
                        out[score, player, row] += value * (
                            single[a, i] - fails[own, row] * total[i]
                        )
        if out_pairs is not None:
            _scale(factors[1], sizes, masses, n_classes, f, term, n, scaled)
            _weigh(classes, ALL, scaled, alive, term, n, single, d)
            for i in range(n):
                total[i] = single[d, i]
            _scale(factors[2], sizes, masses, n_classes, f, term, n, scaled)
            for a in range(d):
                for b in range(a):
                    first, other = cells[a], cells[b]
                    both = others_fail[first] & others_fail[other]
                    _weigh(classes, both, scaled, alive, term, n, single, d)
                    low, high = min(players[a], players[b]), max(players[a], players[b])
                    for k in range(values.shape[1]):
                        value, score = values[s - 1, k], np.uint64(step.score + k)
                        for i in range(n if value != 0 else 0):
                            row = rows[term, i]
                            x, y = fails[first, row], fails[other, row]
                            index = single[d, i] - y * single[a, i] - x * single[b, i]
                            out_pairs[score, low, high, row] += value * (index + x * y * total[i])


@kernel()
def _scale(
    factors: np.ndarray,
    sizes: np.ndarray,
    masses: np.ndarray,
    n_classes: int,
    f: np.ndarray,
    cell: int,
    n: int,
    scaled: np.ndarray,
) -> None:
    """What one live pair of each class gives to each row."""
    for c in range(n_classes):
        size, mass = np.uint64(sizes[c]), masses[c]
        for i in range(n):
            scaled[c, i] = mass * factors[size, f[cell, i]]


@kernel(inline="always")
def _weigh(
    classes: np.ndarray,
    among: np.uint64,
    scaled: np.ndarray,
    alive: np.ndarray,
    cell: int,
    n: int,
    sums: np.ndarray,
    at: int,
) -> None:
    """Set ``sums[at]`` to what each row's live pairs with the background rows ``among`` give."""
    for i in range(n):
        sums[at, i] = 0
    for c in range(len(classes)):
        mask = classes[c] & among
        for i in range(n if mask else 0):
            sums[at, i] += scaled[c, i] * popcount(alive[cell, i] & mask)


@kernel()
def weigh_slots(
    steps: np.ndarray, n_cells: int, left: np.ndarray, weights: np.ndarray, masses: np.ndarray
) -> None:
    """Add to ``masses`` (n_steps, 2) the weight that meets the player's conditions in each child.

    ``weights`` are sorted.
    """
    n_words = left.shape[1]
    meets = np.empty((n_cells, n_words), np.uint64)
    for w in range(n_words):
        meets[0, w] = first_bits(len(weights) - 64 * w)
    for s in range(len(steps)):
        for side in range(2):
            child, previous, mass = 2 * steps[s].depth + 1 + side, steps[s].previous, 0.0
            for w in range(n_words):
                word = meets[child, w] = meets[previous, w] & (~left[s, w] if side else left[s, w])
                if weights[64 * w] == weights[min(64 * w + 63, len(weights) - 1)]:
                    mass += weights[64 * w] * popcount(word)
                    continue
                while word:
                    mass += weights[np.uint64(64 * w) + trailing_zeros(word)]
                    word &= word - ONE
            masses[s, side] += mass


@kernel()
def multiply_slots(
    steps: np.ndarray,
    masses: np.ndarray,
    n_cells: int,
    n_slots: int,
    reach: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """For independent players, set the weight that reaches each term, and any ``counts``."""
    chance, path = np.empty(n_cells), np.empty(n_cells, np.int64)
    cells, players = np.empty(n_slots, np.uint32), np.empty(n_slots, np.uint32)
    for s in range(len(steps)):
        step = steps[s]
        path[step.depth] = s
        chance[2 * step.depth + 1], chance[2 * step.depth + 2] = masses[s, 0], masses[s, 1]
        if step.term == 0:
            continue
        _follow(steps, path[: step.depth + 1], cells, players)
        reach[s] = 1
        for a in range(step.n_slots):
            reach[s] *= chance[cells[a]]
        if len(counts):
            start = np.int64(starts[s])
            counts[start] = 1
            for a in range(step.n_slots):
                for G in range(start, start + (1 << a)):
                    counts[G + (1 << a)] = counts[G] * (1 - chance[cells[a]])
                    counts[G] *= chance[cells[a]]


@kernel()
def add_products(
    steps: np.ndarray,
    values: np.ndarray,
    n_cells: int,
    n_slots: int,
    left: np.ndarray,
    masses: np.ndarray,
    rules: np.ndarray,
    out: np.ndarray,
    out_pairs: np.ndarray,
) -> None:
    """Add the rows' games against independent players, at any depth.

    With p_j whether the row meets slot j, and q_j the weight that does, a term's
    φ_i = ∫₀¹ (p_i − q_i) Π_{j≠i} (q_j + t (p_j − q_j)) dt. ``rules[d]`` has the nodes and weights
    for d slots. Values go to ``out``, or interactions to ``out_pairs``; the other is None.
    """
    n_rows, n_nodes = left.shape[1], rules.shape[2]
    chance, path = np.empty(n_cells), np.empty(n_cells, np.int64)
    cells, players = np.empty(n_slots, np.uint32), np.empty(n_slots, np.uint32)
    fails = np.zeros((n_cells, n_rows), np.uint8)
    product, total = np.empty((n_nodes, n_rows)), np.empty(n_rows)
    ratios = np.empty((n_slots, n_nodes, 2))  # (p − q) / (q + t (p − q)), if it meets or fails
    for s in range(len(steps)):
        step = steps[s]
        path[step.depth], d, previous = s, np.int64(step.n_slots), step.previous
        for side in range(2):
            child = 2 * step.depth + 1 + side
            chance[child] = masses[s, side]
            for r in range(n_rows):
                fails[child, r] = fails[previous, r] | (left[s, r] == side)
        if step.term == 0:
            continue
        _follow(steps, path[: step.depth + 1], cells, players)
        n = (d + 1) // 2
        for node in range(n):
            t = rules[d, 0, node]
            for r in range(n_rows):
                product[node, r] = rules[d, 1, node]
            for a in range(d):
                own, q = cells[a], chance[cells[a]]
                met, unmet = q + t * (1 - q), q * (1 - t)
                ratios[a, node, 0], ratios[a, node, 1] = (1 - q) / met, -1 / (1 - t)
                for r in range(n_rows):
                    product[node, r] *= unmet if fails[own, r] else met
        for a in range(d):
            for b in range(a if out is None else 1):
                own, other = cells[a], cells[b]
                for r in range(n_rows):
                    total[r] = 0
                for node in range(n):
                    met, unmet = ratios[a, node, 0], ratios[a, node, 1]
                    also_met = ratios[b, node, 0] if out is None else 1.0
                    also_unmet = ratios[b, node, 1] if out is None else 1.0
                    for r in range(n_rows):
                        ratio = unmet if fails[own, r] else met
                        if out is None:
                            ratio *= also_unmet if fails[other, r] else also_met
                        total[r] += ratio * product[node, r]
                player = players[a]
                low, high = min(player, players[b]), max(player, players[b])
                for k in range(values.shape[1]):
                    value, score = values[s, k], step.score + k
                    for r in range(n_rows if value != 0 else 0):
                        if out is not None:
                            out[score, player, r] += value * total[r]
                        if out_pairs is not None:
                            out_pairs[score, low, high, r] += value * total[r]
