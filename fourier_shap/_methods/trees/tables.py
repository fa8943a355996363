"""Look-up tables for terms with few slots. A row then costs the same for any background.

Let F be the slots whose conditions a row fails, and c(G) the weight of the background rows that
fail exactly G. With H(F) = Σ_{G ∩ F = ∅} c(G) t^|G|,

    T_k(F) = ∫₀¹ H(F) (1−t)^(|F|−k) / t^order dt
    φ_i  = T_0(F) − T_1(F ∪ i)
    I_ij = T_0(F) − T_1(F ∪ i) − T_1(F ∪ j) + T_2(F ∪ i ∪ j)

Each T alone may diverge, but these sums are integrals of polynomials, which Gauss–Legendre nodes
give exactly. Values add up to [F = ∅] − c(∅), which fixes their T_0 without a table.
"""

from dataclasses import dataclass

import numpy as np

from ..._runtime import kernel, stop_if_abandoned
from .counting import count_patterns
from .quadrature import gauss_legendre
from .terms import Terms

# A pattern of failed slots is a uint16.
MAX_SLOTS = 16
# Intersecting bitsets is the quicker way to count while there are 2³ rows for each pattern.
_ROWS_PER_PATTERN_LOG = 3


def n_tables(order: int) -> int:
    return 1 if order == 1 else 3


@dataclass(frozen=True)
class Tables:
    terms: Terms
    starts: np.ndarray  # (n_steps,) where each term's 2^n_slots entries start
    entries: np.ndarray  # (n_tables, n_entries). The first holds c until ``integrate``.
    extent: tuple[int, int]

    @classmethod
    def empty(cls, terms: Terms, order: int) -> "Tables":
        sizes = terms.has_term.astype(np.uint64) << terms.steps["n_slots"]
        entries = np.zeros((n_tables(order), int(sizes.sum())))
        return cls(terms, np.cumsum(sizes) - sizes, entries, terms.extent())

    def count(self, left: np.ndarray, weights: np.ndarray) -> None:
        """Add background rows, whose weights are sorted, to c."""
        steps = self.terms.steps
        most = (
            int(np.log2(len(weights))) - _ROWS_PER_PATTERN_LOG if weights[0] == weights[-1] else 0
        )
        by_row = self.terms.sum_below(steps["n_slots"] > most) > 0
        count_patterns(steps, self.starts, self.entries[0], *self.extent, by_row, left, weights)

    def reach(self) -> np.ndarray:
        """c(∅): the weight that reaches each step's term."""
        has_term = self.terms.has_term
        return self.entries[0, self.starts * has_term] * has_term

    def integrate(self, order: int) -> None:
        """Turn the weights c into the tables."""
        stop_if_abandoned()
        has_term, rules = self.terms.has_term, gauss_legendre(self.extent[1])
        n_slots = self.terms.steps["n_slots"][has_term]
        _integrate(self.starts[has_term], n_slots, rules, order, self.entries)

    def add(self, order: int, left: np.ndarray, out: np.ndarray) -> None:
        """Add to ``out`` (n_scores, n_players, ..., n_rows) for the rows that go ``left``."""
        add = _add_values if order == 1 else _add_interactions
        add(self.terms.steps, self.terms.values, self.starts, self.entries, *self.extent, left, out)


@kernel()
def _integrate(
    starts: np.ndarray, n_slots: np.ndarray, rules: np.ndarray, order: int, entries: np.ndarray
) -> None:
    most = 1 << len(rules) - 1
    counts, source, target = np.empty(most), np.empty(most), np.empty(most)
    for s in range(len(starts)):
        start, d = starts[s], np.int64(n_slots[s])
        size, half = np.uint64(1 << d), np.uint64(1 << d - 1)
        for G in range(size):
            counts[G] = entries[0, start + G]
            entries[0, start + G] = 0
        for node in range((d + 1) // 2):
            t = rules[d, 0, node]
            for G in range(size):
                source[G] = counts[G]
            # H(F) (1−t)^|F|, slot by slot. Each pass moves the lowest bit to the top.
            for _ in range(d):
                for i in range(1 << d - 1):
                    meets, fails = source[2 * i], source[2 * i + 1]
                    target[i], target[half + np.uint64(i)] = meets + t * fails, (1 - t) * meets
                source, target = target, source
            for k in range(len(entries)):
                factor = rules[d, 1, node] / t**order / (1 - t) ** (k + (order == 1))
                for F in range(size):
                    entries[k, start + F] += factor * source[F]
        if order == 1:  # T_1(∅) is never read
            entries[0, start] = counts[0]


@kernel(inline="always")
def _descend(step: np.record, s: int, left: np.ndarray, failed: np.ndarray) -> None:
    cell, child, bit = step.cell, 2 * np.int64(step.depth) + 1, np.uint16(1 << step.slot)
    for r in range(failed.shape[1]):
        failed[child, r] = failed[cell, r] | (np.uint16(0) if left[s, r] else bit)
    for r in range(failed.shape[1]):
        failed[child + 1, r] = failed[cell, r] | (bit if left[s, r] else np.uint16(0))


@kernel()
def _add_values(
    steps: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    n_cells: int,
    n_slots: int,
    left: np.ndarray,
    out: np.ndarray,
) -> None:
    n_rows = out.shape[-1]
    failed, players = np.zeros((n_cells, n_rows), np.uint16), np.empty(n_slots, np.uint32)
    found, total = np.empty((n_slots, n_rows)), np.empty(n_rows)
    for s in range(len(steps)):
        step = steps[s]
        _descend(step, s, left, failed)
        players[step.slot] = step.player
        term, start, d = step.term, starts[s], step.n_slots
        if term == 0:
            continue
        reach, share = entries[0, start], 1 / d
        for r in range(n_rows):
            total[r] = (failed[term, r] == 0) - reach
        for i in range(d):
            bit = np.uint64(1 << i)
            for r in range(n_rows):
                entry = entries[0, start + (failed[term, r] | bit)]
                found[i, r] = entry
                total[r] += entry
        for k in range(values.shape[1]):
            value, score = values[s, k], step.score + k
            for i in range(d if value != 0 else 0):
                player = players[i]
                for r in range(n_rows):
                    out[score, player, r] += value * (share * total[r] - found[i, r])


@kernel()
def _add_interactions(
    steps: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    n_cells: int,
    n_slots: int,
    left: np.ndarray,
    out: np.ndarray,
) -> None:
    n_rows = out.shape[-1]
    failed, players = np.zeros((n_cells, n_rows), np.uint16), np.empty(n_slots, np.uint32)
    single, index = np.empty((n_slots, n_rows)), np.empty(n_rows)
    for s in range(len(steps)):
        step = steps[s]
        _descend(step, s, left, failed)
        players[step.slot] = step.player
        term, start = step.term, starts[s]
        for i in range(step.n_slots if term else 0):
            bit = np.uint64(1 << i)
            for r in range(n_rows):
                F = np.uint64(failed[term, r])
                single[i, r] = entries[0, start + F] / 2 - entries[1, start + (F | bit)]
            for j in range(i):
                bits = bit | np.uint64(1 << j)
                for r in range(n_rows):
                    both = entries[2, start + (failed[term, r] | bits)]
                    index[r] = single[i, r] + single[j, r] + both
                a, b = min(players[i], players[j]), max(players[i], players[j])
                for k in range(values.shape[1]):
                    value, score = values[s, k], step.score + k
                    for r in range(n_rows if value != 0 else 0):
                        out[score, a, b, r] += value * index[r]
