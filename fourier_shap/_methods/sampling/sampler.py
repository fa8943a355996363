"""Correct the surrogate's SHAP values against the model, until they meet the tolerance.

SHAP values are linear in the model, so φ(model) = φ(surrogate) + φ(model − surrogate). The first
term is known in closed form and the second is sampled, in rounds.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from ..enumeration import enumerate_rows, enumeration_cost
from .calibration import Calibration
from .moments import Estimate, Tally
from .permutations import Subjects, Walker

_MIN_WALKS = 32  # fewer give standard errors that cannot be trusted
_MIN_REPEATS = 24  # likewise, of second visits to slots
# Rows tend to stop when their variance happens to look small, so we aim a little under it.
_MARGIN = 0.92
_OWN_SHARE = 0.6
_ALWAYS_EXACT = 1024  # evaluations for which enumeration is not worth avoiding
_CHUNK_EVALUATIONS = 2**19
_ROUND_BYTES = 2**26


class Corrected(NamedTuple):
    values: np.ndarray  # (n_rows, n_players, n_outputs)
    error_std: np.ndarray
    relative_error: np.ndarray  # (n_rows,) in the sense of tol


def least_evaluations(n_players: int) -> int:
    """The row itself and four walks, without which there is no standard error to speak of."""
    return 1 + 8 * (n_players - 1)


@dataclass(frozen=True)
class Corrector:
    walker: Walker
    calibration: Calibration
    expected_value: np.ndarray
    tol: float
    max_evals: int

    def count_chunks(self, n_rows: int) -> int:
        """Split rows into chunks that fill the model's batches and keep several workers busy.

        The count does not depend on ``n_jobs``, so that not even rounding does.
        """
        game = self.walker.game
        work = n_rows * self._pilot * self._walk_cost
        by_work = max(work / _CHUNK_EVALUATIONS, min(8 * work / _CHUNK_EVALUATIONS, 8))
        by_memory = n_rows * max(len(game.schema.columns) * game.n_outputs / 2**20, 1 / 512)
        count = ceil(max(by_work, by_memory))
        return min(count + count % 2 * (count > 1), n_rows)

    def correct(self, subjects: Subjects, surrogate_values: np.ndarray) -> Corrected:
        n, ring = len(surrogate_values), len(self.walker.slots)
        values, variance = np.zeros((2, *surrogate_values.shape))
        seeds = self.walker.seeds(subjects.codes)
        starts = (seeds % np.uint64(ring)).astype(np.int64)
        weights, shape = self.walker.slot_weights, values.shape[1:]
        tallies = {row: Tally(weights, int(starts[row]), shape) for row in range(n)}
        done, spent = np.zeros(n, np.int64), np.ones(n, np.int64)
        needed = np.full(n, self._pilot)
        exact_cost = enumeration_cost(self.walker, subjects)
        while True:
            # Enumerate a row as soon as that costs little more than the walks that it still needs.
            cost = np.where(done > 0, spent / np.maximum(done, 1), self._walk_cost)
            worth = np.maximum(1.5 * (needed - done) * cost, _ALWAYS_EXACT) if self.tol else np.inf
            cheap = exact_cost <= np.minimum(worth, self.max_evals - spent)
            exact = np.flatnonzero(cheap & (needed > done))
            if len(exact):
                values[exact], variance[exact] = enumerate_rows(self.walker, subjects, exact), 0
                needed[exact] = 0
            more = self._next_round(needed, done, spent)
            for row in tallies.keys() - set(np.flatnonzero(more).tolist()):
                del tallies[row]
            if not tallies:
                return Corrected(values, np.sqrt(variance), self._relative(values, variance))
            # Later rows wait when memory is short, which changes none of their walks.
            size = (np.minimum(done + more, ring) * values[0].nbytes * 2 + more * 64) * (more > 0)
            more[np.cumsum(size) - size > _ROUND_BYTES] = 0
            active = np.flatnonzero(more).tolist()
            for row in active:
                tallies[row].reserve(done[row] + more[row])
            spent += self._take_walks(subjects, tallies, seeds, starts, done, more)
            done += more
            for row in active:
                total = subjects.outputs[row] - self.expected_value
                estimate = tallies[row].estimate(surrogate_values[row], total, self.calibration)
                values[row], variance[row] = estimate.values, estimate.variance
                needed[row] = self._walks_needed(int(done[row]), estimate)

    def _take_walks(
        self,
        subjects: Subjects,
        tallies: dict[int, Tally],
        seeds: np.ndarray,
        starts: np.ndarray,
        done: np.ndarray,
        more: np.ndarray,
    ) -> np.ndarray:
        """Add ``more`` walks to each row's tally, and count the evaluations that they stand for."""
        rows, ends = np.repeat(np.arange(len(more)), more), np.cumsum(more)
        number = np.arange(len(rows)) - (ends - more - done)[rows]
        sources = self.walker.slots[(starts[rows] + number) % len(self.walker.slots)]
        walk_seeds = seeds[rows] + number.astype(np.uint64) * np.uint64(0xD1B54A32D192ED03)
        spent = np.zeros(len(more), np.int64)
        for walks, model, control, cost in self.walker.walk(subjects, rows, sources, walk_seeds):
            np.add.at(spent, rows[walks], cost)
            first = 0
            while first < len(cost):
                row = rows[walks.start + first]
                end = ends[row] - walks.start
                tallies[row].add(model[first:end], control[first:end])
                first = end
        return spent

    @cached_property
    def _walk_cost(self) -> int:
        return max(2 * (self.walker.game.n_players - 1), 1)

    @cached_property
    def _max_walks(self) -> int:
        # The product measure's slots are only a sample, and a second sweep would hide that.
        return len(self.walker.slots) if self.walker.game.measure == "product" else self.max_evals

    @cached_property
    def _pilot(self) -> int:
        """Count the first walks: about half of what a typical row will need."""
        prior = self.calibration
        target = self.tol**2 * prior.mean_square
        count = self._project(0, prior.variance / 2, prior.within_share.mean(), 0, target)
        return min(count, max(self.max_evals // self._walk_cost, 1))

    def _walks_needed(self, done: int, estimate: Estimate) -> int:
        values, variance, per_walk = estimate
        # A mean of the two scales and not their maximum, so that the pooled error meets tol too.
        # It leans to the row's own, or a batch of rows with small values would be far above tol.
        own = np.vdot(values, values) / values.size
        scale = _OWN_SHARE * own + (1 - _OWN_SHARE) * self.calibration.mean_square
        target, error = _MARGIN * self.tol**2 * scale, variance.sum() / values.size
        if error <= max(target, self._rounding):
            return done
        walk, share = per_walk.sum(), 1.0
        if done <= len(self.walker.slots) and walk > 0:
            share = np.vdot(per_walk, self.calibration.within_share) / walk
        return self._project(done, walk / values.size, share, error, target)

    def _project(self, done: int, walk: float, share: float, error: float, target: float) -> int:
        """Find a count of walks at which the variance should have fallen from ``error`` to target.

        ``walk`` is the variance of one walk, and ``share`` the part that a sweep does not remove.
        """
        ring, walk, share = len(self.walker.slots), float(walk), float(share)

        def sampling(count: int) -> float:
            if count <= ring:
                return walk * (1 - count / ring * (1 - share)) / count
            sweeps, extra = divmod(count, ring)
            return walk * share * (extra / (sweeps + 1) + (ring - extra) / sweeps) / ring**2

        rest = max(float(error) - sampling(done), 0) * done**2 if done else 0.0
        count = max(int(1.08 * done), _MIN_WALKS)
        while count < self._max_walks and sampling(count) + rest / count**2 > target:
            count += max(count // 24, 1)
        if count > 1.4 * done > 0:  # a long projection is rough, and walks cannot be taken back
            count = int(0.8 * count)
        if done < ring < count < ring + _MIN_REPEATS and ring >= _MIN_WALKS:
            return ring
        return count

    def _next_round(self, needed: np.ndarray, done: np.ndarray, spent: np.ndarray) -> np.ndarray:
        """Count each row's next walks. Estimates from few walks are rough, so growth is capped."""
        ring = len(self.walker.slots)
        most = np.where(done > ring, 4 * (done - ring) + ring, 4 * done)
        goal = np.minimum(needed, np.where(done > 0, most, 8 * _MIN_WALKS))
        # The first second visits often show that a sweep has removed most of the variance.
        goal[(goal > ring) & (done <= ring)] = max(ring + max(_MIN_REPEATS, ring // 8), _MIN_WALKS)
        affordable = done + (self.max_evals - spent) // self._walk_cost
        goal = np.minimum(goal, np.minimum(affordable, self._max_walks))
        goal[(goal == ring + 1) & (ring > 1)] = ring  # one second visit gives no variance
        # A last sliver of the budget is not worth a model call.
        return np.where((needed > done) & (20 * (affordable - done) >= done), goal - done, 0)

    @cached_property
    def _rounding(self) -> float:
        return float(np.mean(self.walker.game.noise**2))

    def _relative(self, values: np.ndarray, variance: np.ndarray) -> np.ndarray:
        scale = np.maximum(self.calibration.mean_square, (values**2).mean(axis=(1, 2)))
        error = variance.mean(axis=(1, 2))
        significant = (error > self._rounding) & (scale > 0)
        return np.sqrt(np.divide(error, scale, out=np.zeros(len(error)), where=significant))
