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
from .quadrature import gauss_legendre
from .terms import Terms

# A pattern of failed slots is a uint16.
MAX_SLOTS = 16
# Terms of one size are transformed side by side, as long as their work stays in the cache.
_LANES, _WORK = 32, 2**16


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

    def reach(self) -> np.ndarray:
        """c(∅): the weight that reaches each step's term."""
        has_term = self.terms.has_term
        return self.entries[0, self.starts * has_term] * has_term

    def integrate(self, order: int) -> None:
        """Turn the weights c into the tables."""
        n_slots = self.terms.steps["n_slots"] * self.terms.has_term
        empty_sets = self.starts[n_slots > 0]
        reach = self.entries[0, empty_sets]
        ks = np.array([1] if order == 1 else [0, 1, 2])[:, None, None]
        for d in np.unique(n_slots[n_slots > 0]).tolist():
            stop_if_abandoned()
            t, weights = gauss_legendre(d)
            sizes, starts = np.arange(d + 1), self.starts[n_slots == d]
            powers = t[:, None] ** sizes
            factors = (weights / t**order)[:, None] * (1 - t[:, None]) ** (sizes - ks)
            lanes = max(1, min(_LANES, _WORK >> d, len(starts)))
            n_bits = np.bitwise_count(np.arange(1 << d))
            _integrate(self.entries, starts, n_bits, powers, factors, lanes)
        if order == 1:  # T_1(∅) is never read
            self.entries[0, empty_sets] = reach

    def add(self, order: int, left: np.ndarray, out: np.ndarray) -> None:
        """Add to ``out`` (n_scores, n_players, ..., n_rows) for the rows that go ``left``."""
        add = _add_values if order == 1 else _add_interactions
        add(self.terms.steps, self.terms.values, self.starts, self.entries, *self.extent, left, out)


@kernel()
def _integrate(
    entries: np.ndarray,
    starts: np.ndarray,
    n_bits: np.ndarray,
    powers: np.ndarray,
    factors: np.ndarray,
    lanes: int,
) -> None:
    size, n = np.uint64(len(n_bits)), np.uint64(lanes)
    counts, sums = np.zeros(size * n), np.empty(size * n)
    tables = np.empty((len(entries), size * n))
    for first in range(0, len(starts), lanes):
        batch = starts[first : first + lanes]
        for lane in range(np.uint64(len(batch))):
            for G in range(size):
                counts[G * n + lane] = entries[0, batch[lane] + G]
        for k in range(len(tables)):
            for i in range(size * n):
                tables[k, i] = 0
        for q in range(len(powers)):
            for G in range(size):
                power = powers[q, n_bits[G]]
                for lane in range(n):
                    sums[G * n + lane] = power * counts[G * n + lane]
            half = n
            while half < size * n:  # sums over subsets
                for low in range(np.uint64(0), size * n, half + half):
                    for i in range(half):
                        sums[low + half + i] += sums[low + i]
                half += half
            for k in range(len(tables)):
                for F in range(size):
                    factor, rest = factors[k, q, n_bits[F]], size - np.uint64(1) - F
                    for lane in range(n):
                        tables[k, F * n + lane] += factor * sums[rest * n + lane]
        for k in range(len(tables)):
            for lane in range(np.uint64(len(batch))):
                for F in range(size):
                    entries[k, batch[lane] + F] = tables[k, F * n + lane]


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
