"""The objective of many subsets at once, with no more work than it takes to find the best."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from fourier_shap._runtime import stop_if_abandoned

from ._lanes import LANES
from ._neighbours import Neighbours, is_constant
from ._objectives import MatchingError, Objective
from ._shortcut import Route, find_shortcut

# Errors are compared to this many decimals, so that the order of a sum cannot decide a pick.
DECIMALS = 10
_CALL_CELLS = 2**20
_CACHED_CELLS = 2**17
_CALL_SECONDS = 0.25  # Ctrl-C waits for one call
_CHEAP_SECONDS, _SLOW_SECONDS = 1e-6, 3e-5  # of a model, for one curve
_N_ROUNDS = 8
_LONGEST_ROUND = 2048


class Scored(NamedTuple):
    """A subset with its errors; tuples of this kind sort best first."""

    error: float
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
    """Scores subsets of candidates on the training curves. It never changes, so jobs share it."""

    neighbours: Neighbours
    objective: Objective
    route: Route
    scale: float
    scores: np.ndarray | None  # ties in the error go to the subset that preserves these best
    model_seconds: float  # for one curve; zero on the short way

    @classmethod
    def general(cls, neighbours: Neighbours, objective: Objective, curves: np.ndarray) -> "Scorer":
        """Make a scorer that calls the model on blinded curves."""
        start = time.perf_counter()
        original = outputs(objective, curves)
        seconds = (time.perf_counter() - start) / len(curves)
        _refuse_constant(objective, original)
        scale = objective.scale(original)
        if not 0 < scale < np.inf:
            raise ValueError(f"The objective's scale must be positive and finite; got {scale}.")
        scores = _scores(objective, curves, original)
        route = Route(curves, objective.output, original)
        return cls(neighbours, objective, route, scale, scores, seconds)

    def shortened(self) -> "Scorer":
        """Give a scorer that takes the short way if there is one, and otherwise this one."""
        route = find_shortcut(self.objective, self.route.values, self.route.original, self.scores)
        return self if route is None else replace(self, route=route, model_seconds=0.0)

    @property
    def n_curves(self) -> int:
        return len(self.route.values)

    @property
    def task_size(self) -> int:
        """Give the number of subsets that make a task worth sending and quick to abandon."""
        seconds = self.n_curves * self._seconds_per_curve
        return max(1, int((4 if self.model_seconds else 1) * _CALL_SECONDS / seconds))

    @property
    def _seconds_per_curve(self) -> float:
        return self.model_seconds + 2e-7 + 1e-9 * self.n_curves  # a rough ceiling for the kernel

    def losses(self, subsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Give each curve's term of the rescaled objective, of shape (subsets, rows)."""
        values, finish, original = self.route
        # A slow model tends to pay for each call, and a quick one for leaving the cache.
        cells = int(np.interp(self.model_seconds, [0, _SLOW_SECONDS], [_CACHED_CELLS, _CALL_CELLS]))
        per_call = int(min(cells / values.shape[1], _CALL_SECONDS / self._seconds_per_curve))
        losses = np.empty((len(subsets), len(rows)))
        for part in gen_batches(len(rows), max(1, per_call)):
            expected = original[rows[part]]
            step = max(1, per_call // len(expected))
            for first in range(0, len(subsets), step):
                stop_if_abandoned()
                averages = self.neighbours.average(values, subsets[first:][:step], rows[part])
                blinded = np.asarray(finish(averages.reshape(-1, values.shape[1])))
                repeated = np.tile(expected, (len(averages),) + (1,) * (expected.ndim - 1))
                loss = np.asarray(self.objective.loss(repeated, blinded))
                losses[first:][:step, part] = loss.reshape(len(averages), -1)
        if losses.size and not 0 <= losses.min() <= losses.max() < np.inf:
            raise ValueError(
                "The objective gave a negative, NaN or infinite loss on blinded curves. The model "
                "must accept averages of curves, and the loss must be non-negative."
            )
        losses /= self.scale * self.n_curves
        return losses

    def error(self, subset: tuple[int, ...]) -> float:
        total = self.losses(np.array([subset]), np.arange(self.n_curves)).sum()
        return round(float(total), DECIMALS)

    def best(self, task: Task) -> list[Scored]:
        """Score the curves in rounds, dropping a subset once its partial sum passes the bound."""
        subsets, keep, bound, rows, opening = task
        step = self._round_size
        # The kernel is quicker on many curves at once, whereas a model is only paid for.
        opening = step * (1 if self.model_seconds > _CHEAP_SECONDS else 1 + opening // step)
        errors = self.losses(subsets, rows[:opening]).sum(axis=1)

        # Finishing the most promising subsets first gives the others a tight bound.
        ranked = np.argsort(errors, kind="stable")
        leaders = ranked[: 2 * keep]
        finished: dict[tuple[int, ...], float] = {}
        for alive in (leaders, ranked[2 * keep :]):
            for first in range(opening, len(rows), step):
                alive = alive[errors[alive].round(DECIMALS) <= bound]
                if not len(alive):
                    break
                errors[alive] += self.losses(subsets[alive], rows[first:][:step]).sum(axis=1)
            alive = alive[errors[alive].round(DECIMALS) <= bound]
            rounded = errors[alive].round(DECIMALS).tolist()
            finished.update(zip(map(tuple, subsets[alive].tolist()), rounded, strict=True))
            if len(finished) >= keep:
                bound = sorted(finished.values())[keep - 1]

        finalists = [subset for subset, error in finished.items() if error <= bound]
        tie_breaks = self._tie_breaks(np.array(finalists))
        scored = map(Scored, map(finished.__getitem__, finalists), tie_breaks, finalists)
        return sorted(scored)[:keep]

    @property
    def _round_size(self) -> int:
        return min(_LONGEST_ROUND, LANES * max(1, self.n_curves // (_N_ROUNDS * LANES)))

    def _tie_breaks(self, subsets: np.ndarray) -> list[float]:
        if self.scores is None or not len(subsets):
            return [0.0] * len(subsets)
        total = self.scores.var(axis=0).sum() * self.n_curves or 1.0
        rows = np.arange(self.n_curves)
        squares: list[float] = []
        for batch in gen_batches(len(subsets), 1 + _CALL_CELLS // self.scores.size):
            gaps = self.neighbours.average(self.scores, subsets[batch], rows) - self.scores
            squares += (np.einsum("sij,sij->s", gaps, gaps) / total).round(DECIMALS).tolist()
        return squares


def outputs(objective: Objective, curves: np.ndarray) -> np.ndarray:
    """Give the objective's output for each curve."""
    result = _in_batches(objective.output, curves)
    if len(result) != len(curves):
        raise ValueError(
            f"The model gave {len(result)} outputs for {len(curves)} curves; it must give one each."
        )
    return result.astype(np.float64) if result.dtype.kind == "f" else result


def _in_batches(function: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> np.ndarray:
    """Call a function on copies, as a model may write to its input."""
    batches = gen_batches(len(X), 1 + _CALL_CELLS // X.shape[1])
    return np.concatenate([np.atleast_1d(np.asarray(function(X[rows].copy()))) for rows in batches])


def _scores(objective: Objective, curves: np.ndarray, original: np.ndarray) -> np.ndarray | None:
    if not isinstance(objective, MatchingError) or original.ndim > 1:
        return None
    if objective._score_method is not None:
        scores = _in_batches(objective._scores, curves)
        if np.isfinite(scores).all():
            return np.ascontiguousarray(scores)
    return np.ascontiguousarray(pd.get_dummies(original), dtype=np.float64)


def _refuse_constant(objective: Objective, original: np.ndarray) -> None:
    if original.dtype.kind == "f" and not np.isfinite(original).all():
        raise ValueError("The model gives NaN or infinity for some training curves.")
    same = is_constant(original) if original.dtype.kind == "f" else original == original[0]
    if np.all(same):
        raise ValueError(
            f"The model of {type(objective).__name__} gives the same output for every curve, so "
            "any subset would preserve it. Use a model that tells the curves apart; for a rare "
            "class, try class weights."
        )
