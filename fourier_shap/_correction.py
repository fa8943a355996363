"""Correct the surrogate's SHAP values against the model, until they meet the tolerance.

SHAP values are linear in the model, so φ(model) = φ(surrogate) + φ(model − surrogate). The first
term is known in closed form and the second is sampled.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ._calibration import Calibration
from ._enumeration import enumerate_rows, enumeration_cost
from ._tally import Tally
from ._walks import Subjects, Walker

_MIN_WALKS = 32
_MIN_REPEATS = 16  # second visits needed to estimate the variance within slots
_ALWAYS_EXACT = 1024  # evaluations for which enumeration is not worth avoiding
_CHUNK_EVALUATIONS = 2**19
_TALLY_BYTES = 2**27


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

    @property
    def _walk_cost(self) -> int:
        return max(2 * (self.walker.game.n_players - 1), 1)

    @cached_property
    def _max_walks(self) -> int:
        """Walks that skip steps are cheaper, so the evaluations allow more than the worst case."""
        most = 4 * self.max_evals // self._walk_cost
        # The product measure's slots are only a sample, and a second sweep would hide that.
        return min(most, len(self.walker.slots)) if self.walker.game.measure == "product" else most

    @cached_property
    def _pilot(self) -> int:
        c = self.calibration
        share = float(c.within_share.mean())
        target = self.tol**2 * c.mean_square
        return self._walks_needed(0, 0.5 * c.variance, share, 0, target)

    def chunk_size(self) -> int:
        """Count the rows that fill the model's batches and fit in memory."""
        size = self.walker.game.n_players * self.walker.game.n_outputs
        row_bytes = 16 * size * min(len(self.walker.slots), self._max_walks)
        evaluations = min(self._pilot * self._walk_cost, self.max_evals)
        return max(1, min(_CHUNK_EVALUATIONS // evaluations, _TALLY_BYTES // row_bytes, 512))

    def correct(self, subjects: Subjects, surrogate_values: np.ndarray) -> Corrected:
        n, ring = len(surrogate_values), len(self.walker.slots)
        values, variance = np.zeros((2, *surrogate_values.shape))
        seeds = self.walker.seeds(subjects.codes)
        first_slot = (seeds % np.uint64(ring)).astype(np.int64)
        tally = Tally(n, min(ring, self._max_walks), surrogate_values.shape[1:])
        done, spent = np.zeros(n, np.int64), np.ones(n, np.int64)
        wanted = np.full(n, self._pilot)
        exact_cost = enumeration_cost(self.walker, subjects)
        while (more := self._affordable(wanted, done, spent)).any():
            # Enumerate a row as soon as that costs little more than the walks that it still needs.
            expected = np.where(done > 0, spent / np.maximum(done, 1), self._walk_cost)
            worth = np.maximum(1.5 * (wanted - done) * expected, _ALWAYS_EXACT)
            exact = np.flatnonzero(
                (more > 0) & (exact_cost <= np.minimum(worth, self.max_evals - spent))
            )
            if len(exact):
                values[exact], variance[exact] = enumerate_rows(self.walker, subjects, exact), 0
                spent[exact] += exact_cost[exact].astype(int)
                wanted[exact], more[exact] = done[exact], 0
            if not more.any():
                break
            rows = np.repeat(np.arange(n), more)
            number = np.arange(len(rows)) - np.repeat(np.cumsum(more) - more - done, more)
            sources = self.walker.slots[(first_slot[rows] + number) % ring]
            walk_seeds = seeds[rows] + number.astype(np.uint64) * np.uint64(0xD1B54A32D192ED03)
            for credits in self.walker.walk(subjects, rows, sources, walk_seeds):
                tally.add(rows[credits.walks], *np.divmod(number[credits.walks], ring), credits)
                np.add.at(spent, rows[credits.walks], credits.evaluations)
            done += more
            for row in np.flatnonzero(more).tolist():
                weights = self.walker.slot_weights[
                    (first_slot[row] + np.arange(min(done[row], ring))) % ring
                ]
                total = subjects.outputs[row] - self.expected_value
                values[row], variance[row], per_walk = tally.estimate(
                    row, done[row], weights, ring, surrogate_values[row], total, self.calibration
                )
                wanted[row] = self._plan(done[row], values[row], variance[row], per_walk)
        scale = np.maximum(self.calibration.mean_square, (values**2).mean(axis=(1, 2)))
        error = variance.mean(axis=(1, 2))
        relative = np.sqrt(np.divide(error, scale, out=np.zeros(n), where=scale > 0))
        return Corrected(values, np.sqrt(variance), relative)

    def _plan(
        self, done: int, values: np.ndarray, variance: np.ndarray, per_walk: np.ndarray
    ) -> int:
        """Say how many walks a row should have in all."""
        # The mean of the two scales, and not their maximum, so that the pooled error meets tol too.
        target = (
            self.tol**2 * (self.calibration.mean_square + np.vdot(values, values) / values.size) / 2
        )
        error = variance.sum() / values.size
        if error <= max(target, self.walker.game.noise.min() ** 2):
            return done
        walk = per_walk.sum() / values.size
        repeats = done > len(self.walker.slots)
        share = (
            1.0
            if repeats or not walk
            else np.vdot(per_walk, self.calibration.within_share) / values.size / walk
        )
        return self._walks_needed(done, walk, share, error, target)

    def _walks_needed(
        self, done: int, walk: float, share: float, error: float, target: float
    ) -> int:
        """Project the variance along a ladder of counts, and take the first to meet the target."""
        ring = len(self.walker.slots)
        ladder = np.append(done, np.maximum(done * 1.1, _MIN_WALKS) * _RUNGS).astype(np.int64)
        sweeps, extra = np.divmod(np.maximum(ladder, ring), ring)
        repeated = share * (extra / (sweeps + 1) + (ring - extra) / sweeps) / ring**2
        first = (1 - ladder / ring * (1 - share)) / np.maximum(ladder, 1)
        projected = walk * np.where(ladder <= ring, first, repeated)
        projected += max(error - projected[0], 0) * (done / np.maximum(ladder, 1)) ** 2
        enough = projected[1:] <= target
        needed = int(ladder[1 + enough.argmax()] if enough.any() else ladder[-1])
        return ring + _MIN_REPEATS if ring < needed < ring + _MIN_REPEATS else needed

    def _affordable(self, wanted: np.ndarray, done: np.ndarray, spent: np.ndarray) -> np.ndarray:
        """Count the walks of the next round, which at most quadruples a row's."""
        ring = len(self.walker.slots)
        goal = np.minimum(wanted, np.where(done > 0, 4 * done, 8 * _MIN_WALKS))
        goal = np.where(
            goal > ring, np.maximum(goal, np.minimum(wanted, ring + _MIN_REPEATS)), goal
        )
        room = np.minimum((self.max_evals - spent) // self._walk_cost, self._max_walks - done)
        more = np.minimum(goal - done, room)
        more = np.where((done + more < ring + 2) & (done + more > ring), ring - done, more)
        return np.where(20 * more < done, 0, more)  # a last sliver is not worth a model call


_RUNGS = 1.04 ** np.arange(300)
