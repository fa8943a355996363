"""Count the background rows that fail each set of a term's slots."""

import numpy as np

from ..._models.trees.bits import ALL, ONE, first_bits, popcount, trailing_zeros
from ..._runtime import kernel


@kernel()
def count_patterns(
    steps: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    n_cells: int,
    n_slots: int,
    by_row: np.ndarray,
    left: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Add to ``counts`` the weight of the rows that fail each set of a term's slots.

    Only one side of a split is counted: the other has what is left of the parent's. The steps
    ``by_row`` visit the rows on their smaller side. The others intersect bitsets, which needs
    equal weights, and is quicker for few slots.
    """
    n_rows, n_words = len(weights), left.shape[1]
    failed, meets = np.zeros((n_cells, n_rows), np.uint16), np.empty((n_cells, n_words), np.uint64)
    known, counted = np.empty((n_cells, 1 << n_slots)), np.empty(1 << n_slots)
    halves = np.empty((2 << (n_slots // 2), n_words), np.uint64)
    cells = np.zeros((n_cells, n_slots), np.uint32)  # for each cell, the last cell of each slot
    known[0, 0] = 0
    for r in range(n_rows):
        known[0, 0] += weights[r]
    for w in range(n_words):
        meets[0, w] = first_bits(n_rows - 64 * w)
    for s in range(len(steps)):
        step = steps[s]
        cell, previous, bit = step.cell, step.previous, np.uint16(1 << step.slot)
        first, n_left = 2 * np.int64(step.depth) + 1, 0
        for w in range(n_words):
            meets[first, w] = meets[previous, w] & left[s, w]
            n_left += popcount(meets[first, w])
        for w in range(n_words):
            meets[first + 1, w] = meets[previous, w] & ~left[s, w]
            n_left -= popcount(meets[first + 1, w])
        few, many = np.uint64(first + (n_left > 0)), np.uint64(first + (n_left <= 0))
        for a in range(step.n_slots):
            cells[few, a] = cells[many, a] = cells[cell, a]
        cells[few, step.slot], cells[many, step.slot] = few, many
        size = 1 << (step.n_slots - (previous == 0))
        for G in range(size):
            counted[G] = 0
        if not by_row[s]:
            _count_bits(step, few, cells, meets, known, weights[0], halves, counted)
        else:
            for r in range(n_rows):
                failed[few, r] = failed[cell, r] | bit
            for r in range(n_rows):
                failed[many, r] = failed[cell, r]
            for w in range(n_words):
                word = meets[few, w]
                while word:
                    row = np.uint64(64 * w) + trailing_zeros(word)
                    word &= word - ONE
                    pattern = failed[cell, row]
                    counted[pattern] += weights[row]
                    failed[few, row], failed[many, row] = pattern, pattern | bit
        for G in range(1 << step.n_slots):
            known[few, G] = known[many, G] = 0
        for G in range(np.uint64(size)):
            rest = known[cell, G] - counted[G]
            known[few, G] += counted[G]
            known[few, G | bit] += rest
            known[many, G] += rest
            known[many, G | bit] += counted[G]
        term, start = step.term, starts[s]
        for G in range(np.uint64(1 << step.n_slots if term else 0)):
            counts[start + G] += known[term, G]


@kernel(inline="always")
def _count_bits(
    step: np.record,
    child: int,
    cells: np.ndarray,
    meets: np.ndarray,
    known: np.ndarray,
    weight: float,
    halves: np.ndarray,
    counted: np.ndarray,
) -> None:
    """Count the rows that meet the step's slot in ``child``, by their pattern in the others.

    Each half of those slots gets a bitset for each of its patterns, and the halves are paired.
    """
    n_words, slot, n = meets.shape[1], np.int64(step.slot), np.int64(step.n_slots) - 1
    n_low = n // 2
    high = 1 << n_low
    for w in range(n_words):
        halves[0, w] = meets[child, w]
    for w in range(n_words):
        halves[high, w] = ALL
    for a in range(n):
        own = cells[child, a + (a >= slot)]
        start, size = (0, 1 << a) if a < n_low else (high, 1 << (a - n_low))
        for i in range(np.uint64(start), np.uint64(start + size)):
            j = i + np.uint64(size)
            for w in range(n_words):
                both = halves[i, w]
                halves[i, w], halves[j, w] = both & meets[own, w], both & ~meets[own, w]
    for others in range(1 << n):
        G = np.uint64((others & ((1 << slot) - 1)) | (others >> slot << (slot + 1)))
        if known[step.cell, G] > weight / 2:
            lower, upper = np.uint64(others & (high - 1)), np.uint64(high + (others >> n_low))
            count = 0
            for w in range(n_words):
                count += popcount(halves[lower, w] & halves[upper, w])
            counted[G] = weight * count
