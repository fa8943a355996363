"""The objective of many subsets at once, with no more work than it takes to find the best."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fourier_shap._runtime import stop_if_abandoned

from .._blinding.base import Blinder, Estimates
from .._blinding.lanes import LANES
from .._data.numerics import batches
from .._features.pool import Pool
from .._models.routes import Route
from .._models.target import Target

# Errors are compared to this many decimals, so that the order of a sum cannot decide a pick.
DECIMALS = 10
_CACHED_CELLS = 2**17
# A slow model tends to pay for each call, and a quick one for leaving the cache.
_CALL_CELLS = 2**19
_CALL_CURVES = 2**13  # Ctrl-C waits for one call
_TASK_CURVES = 2**16  # for the model, in one task
_N_ROUNDS = 8
_LONGEST_ROUND = 2048
UNFIT_MODEL = (
    "The objective gave a negative, NaN or infinite loss on blinded curves. The model must accept "
    "combinations of curves, and the loss must be non-negative."
)


class Scored(NamedTuple):
    """A subset with its errors; tuples of this kind sort best first."""

    error: float  # with rare classes lifted
    tie_break: float
    subset: tuple[int, ...]


class Task(NamedTuple):
    """Find the ``keep`` best of ``subsets``, ignoring any whose error is above ``bound``."""

    subsets: np.ndarray
    keep: int
    bound: float
    rows: np.ndarray  # all curves, those likely to lose most first
    opening: int  # how many of them it usually takes to pass the bound


@dataclass(frozen=True)
class Scorer:
    """Scores subsets of a pool on the training curves. It never changes, so jobs share it."""

    pool: Pool
    blinder: Blinder
    route: Route
    target: Target
    scores: np.ndarray | None  # ties in the error go to the subset that preserves these best
    weights: np.ndarray | None  # of each curve's loss

    @property
    def n_curves(self) -> int:
        return len(self.route.values)

    @property
    def drops_early(self) -> bool:
        """Tell whether giving up on a subset halfway through the curves spares any work."""
        return self.blinder.by_rows or self.route.calls_model

    def task_size(self, size: int) -> int:
        """Give the number of subsets that make a task worth sending and quick to abandon."""
        batch = self.blinder.batch_size(self.pool.widest(size), self.route.values.shape[1])
        return min(batch, 1 + _TASK_CURVES // self.n_curves) if self.route.calls_model else batch

    def outputs(self, subset: tuple[int, ...]) -> np.ndarray:
        """Give the route's output for each training curve, blinded by one subset."""
        estimates, only = self._estimates(np.array([subset])), np.zeros(1, np.intp)
        parts = batches(self.n_curves, self._curves_per_call)
        rows = np.arange(self.n_curves)
        return np.concatenate([self.route.finish(estimates(only, rows[part])[0]) for part in parts])

    def losses(self, subsets: np.ndarray) -> np.ndarray:
        """Give each curve's term of the rescaled objective, of shape (subsets, curves)."""
        which, rows = np.arange(len(subsets)), np.arange(self.n_curves)
        return self._losses(self._estimates(subsets), which, rows)

    def errors(self, subsets: np.ndarray) -> np.ndarray:
        parts = batches(len(subsets), self.task_size(subsets.shape[1]))
        return np.concatenate([self.losses(subsets[batch]).sum(axis=1) for batch in parts])

    def best(self, task: Task) -> tuple[int, list[Scored]]:
        """Give the number of subsets and the best of them, by branch and bound over the curves.

        Curves are scored in rounds, and a subset is dropped once its partial sum passes the bound.
        """
        subsets, keep, bound, rows, opening = task
        estimates, step = self._estimates(subsets), self._round_size
        # The kernel is quicker on many curves at once, whereas a model is only paid for.
        opening = step * (1 if self.route.calls_model else 1 + opening // step)
        errors = self._losses(estimates, np.arange(len(subsets)), rows[:opening]).sum(axis=1)

        # Finishing the most promising subsets first gives the others a tight bound.
        ranked = np.argsort(errors, kind="stable")
        finished: dict[tuple[int, ...], float] = {}
        for alive in (ranked[: 2 * keep], ranked[2 * keep :]):
            for first in range(opening, len(rows), step):
                alive = alive[errors[alive].round(DECIMALS) <= bound]
                if not len(alive):
                    break
                errors[alive] += self._losses(estimates, alive, rows[first:][:step]).sum(axis=1)
            alive = alive[errors[alive].round(DECIMALS) <= bound]
            rounded = errors[alive].round(DECIMALS).tolist()
            finished.update(zip(map(tuple, subsets[alive].tolist()), rounded, strict=True))
            if len(finished) >= keep:
                bound = sorted(finished.values())[keep - 1]

        finalists = [subset for subset, error in finished.items() if error <= bound]
        tie_breaks = self._tie_breaks(np.array(finalists))
        scored = map(Scored, map(finished.__getitem__, finalists), tie_breaks, finalists)
        return len(subsets), sorted(scored)[:keep]

    @property
    def _round_size(self) -> int:
        if not self.drops_early:
            return self.n_curves
        return min(_LONGEST_ROUND, LANES * max(1, self.n_curves // (_N_ROUNDS * LANES)))

    @property
    def _curves_per_call(self) -> int:
        width = self.route.values.shape[1]
        if self.route.calls_model:
            return min(_CALL_CURVES, 1 + _CALL_CELLS // width)
        return 1 + _CACHED_CELLS // width

    def _estimates(self, subsets: np.ndarray) -> Estimates:
        return self.blinder.leave_out(self.route.values, self.pool.expand(subsets))

    def _losses(self, estimates: Estimates, which: np.ndarray, rows: np.ndarray) -> np.ndarray:
        values, finish, original, _ = self.route
        losses = np.empty((len(which), len(rows)))
        extrapolates = self.blinder.extrapolates
        for part in batches(len(rows), self._curves_per_call):
            expected = original[rows[part]]
            step = max(1, self._curves_per_call // len(expected))
            for first in range(0, len(which), step):
                stop_if_abandoned()
                blinded = estimates(which[first:][:step], rows[part])
                repeated = np.tile(expected, (len(blinded),) + (1,) * (expected.ndim - 1))
                with np.errstate(all="ignore" if extrapolates else None):
                    outputs = finish(blinded.reshape(-1, values.shape[1]))
                    loss = np.asarray(self.target.objective.loss(repeated, outputs))
                losses[first:][:step, part] = loss.reshape(len(blinded), -1)
        if losses.size and not 0 <= losses.min() <= losses.max() < np.inf:
            if not extrapolates or (losses < 0).any():
                raise ValueError(UNFIT_MODEL)
            losses[np.isnan(losses)] = np.inf  # this subset leads out of the model's domain
        losses /= self.target.scale * self.n_curves
        return losses if self.weights is None else losses * self.weights[rows]

    def _tie_breaks(self, subsets: np.ndarray) -> list[float]:
        if self.scores is None or not len(subsets):
            return [0.0] * len(subsets)
        total = self.scores.var(axis=0).sum() * self.n_curves or 1.0
        squares: list[float] = []
        for batch in batches(len(subsets), 1 + _CALL_CELLS // self.scores.size):
            estimates = self.blinder.leave_out(self.scores, self.pool.expand(subsets[batch]))
            gaps = estimates(np.arange(len(subsets[batch])), np.arange(self.n_curves)) - self.scores
            squares += (np.einsum("sij,sij->s", gaps, gaps) / total).round(DECIMALS).tolist()
        return squares
