"""Measure, on a few background rows, what the sampler needs to know before it starts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._models.game import Game
from ..._models.pool import Pool
from ..._models.rows import ExplainedRows
from ..method import row_means, weighted_median
from .design import Control
from .moments import MAX_SLOPE, control_slope
from .permutations import Permutations
from .strata import LEAST_SAMPLES

USUAL_TOL = 0.02  # the default, for which fit counts work; tol may change after it
_EVALUATIONS = 2**15  # aimed at
_ROWS = (8, 32)  # the least and the most that are explained
_SOURCES = (4, 10)  # likewise of background rows for each, which are sampled twice
_N_SCREENED = 2**13  # background rows among which they are chosen
# A row may have interactions that no calibration row has, and that a sweep would not remove.
_LEAST_WITHIN_SHARE = 0.1
# A rare sample may come to any player, as no run can show that the model never uses one.
_SHARED_SURPRISE = 0.2


@dataclass(frozen=True)
class Calibration:
    """Arrays of shape ``(n_outputs,)`` or ``(n_players, n_outputs)``. The defaults know nothing."""

    typical: np.ndarray | float = 0.0  # the mean square of the median row's values
    difficulty: float = 0.0  # that row's variance of one sample over its mean square
    within_share: np.ndarray | float = 1.0  # of that variance: the part due to the permutation
    # Squared size of the samples that carry most of the variance, of both kinds. A short run may
    # have met none of them, so standard errors count one as if it had.
    surprise: np.ndarray | float = 0.0
    within_surprise: np.ndarray | float = 0.0

    def n_samples(self, game: Game, share: float = 1.0) -> float:
        """Count a typical row's samples, if it may have a ``share`` of the usual variance."""
        plain, orders = self.difficulty / (share * USUAL_TOL**2), self.n_orders / share
        # A sweep of the background leaves only the variance within its rows.
        partial = plain / (1 + (plain - orders) / len(game.background))
        return float(max(partial, orders, LEAST_SAMPLES))

    @property
    def n_orders(self) -> float:
        """The samples that it would take if only the order of the players varied."""
        sizes = np.asarray(self.surprise) + np.finfo(float).tiny  # of the players' variances
        within = np.average(self.within_share, axis=0, weights=sizes).max()
        return float(within * self.difficulty / USUAL_TOL**2)


class ControlError(NamedTuple):
    """How far the control's own values are from the model's."""

    mean_square: np.ndarray  # (n_players, n_outputs)
    relative: float


def calibration_size(n_players: int, budget: float = np.inf) -> tuple[int, int, int]:
    """Count the rows, the sources for each, and the most evaluations that they take."""
    each = 4 * max(n_players - 1, 1)
    pairs = min(_EVALUATIONS, budget) // each
    n_rows = int(np.clip(np.sqrt(pairs), *_ROWS))
    n_sources = int(np.clip(pairs // n_rows, *_SOURCES))
    return n_rows, n_sources, n_rows * n_sources * each


def calibrate(
    game: Game, control: Control | None, expected: np.ndarray, budget: float = np.inf
) -> tuple[Calibration, ControlError]:
    rng, d = game.rng("calibration"), game.n_players
    n_rows, n_sources, _ = calibration_size(d, budget)
    rows, weights = _choose_rows(game, expected, n_rows, rng)
    sources, inverse = np.unique(game.background.draw(rng, n_rows * n_sources), return_inverse=True)
    goals = len(sources) + np.repeat(np.arange(n_rows), n_sources)
    ends = np.repeat(np.column_stack([inverse, goals]), 2, axis=0).astype(np.int32)
    seeds = rng.integers(2**64, size=len(ends), dtype=np.uint64)
    samples, done = np.zeros((2, len(ends), d, game.n_outputs)), 0
    for batch in Permutations(game, control).sample(
        Pool(game, sources, rows, game.spend), ends, seeds
    ):
        sample, place = np.nonzero(np.arange(batch.terms.shape[1]) < batch.length[:, None])
        found = [batch.model[sample, place], batch.control[sample, place]]
        samples[:, done + sample, batch.terms[sample, place]] = found
        done += len(batch.length)
    model, fitted = samples.reshape(2, n_rows, n_sources, 2, d, -1)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.tensordot(weights, values, 1)

    by_source = (model - fitted).mean(axis=2)
    correction, noise = by_source.mean(axis=1), by_source.var(axis=1, ddof=1) / n_sources
    values = correction + (control.known(rows, 1).values if control else 0)
    # A row's values sum to its output less the mean, which bounds their mean square from below.
    squares = np.maximum(row_means(values**2 - noise), ((rows.outputs - expected) / d) ** 2)
    error = mean(correction**2 - noise).clip(0)
    relative = float(np.sqrt(_ratio(error.mean(), mean(squares).mean(), bool(error.any()))))

    model -= model.mean(axis=(1, 2), keepdims=True)
    fitted -= fitted.mean(axis=(1, 2), keepdims=True)
    cross, square = ((fitted * a).sum(axis=(1, 2, 3), keepdims=True) for a in (model, fitted))
    residual = model - np.vectorize(control_slope)(cross, square, MAX_SLOPE) * fitted
    total = (residual**2).reshape(n_rows, -1, d, game.n_outputs)
    within = np.diff(residual, axis=2)[:, :, 0] ** 2 / 2

    def surprise(squared: np.ndarray) -> np.ndarray:
        usual = mean(squared.mean(axis=1))
        shares = _SHARED_SURPRISE + (1 - _SHARED_SURPRISE) * _ratio(usual, usual.mean(axis=0), 0)
        return shares * _ratio(mean(squared.mean(axis=2) ** 2).mean(axis=0), usual.mean(axis=0), 0)

    share = _ratio(mean(within.mean(axis=1)), mean(total.mean(axis=1)), 1)
    calibration = Calibration(
        typical=weighted_median(squares, weights),
        difficulty=float(weighted_median(_ratio(row_means(total), squares, 0), weights).max()),
        within_share=share.clip(_LEAST_WITHIN_SHARE, 1),
        surprise=surprise(total),
        within_surprise=surprise(within),
    )
    return calibration, ControlError(error, relative)


def _choose_rows(
    game: Game, expected: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[ExplainedRows, np.ndarray]:
    """Draw rows with a bias to large values, and give the weights that undo the bias.

    A plain draw would miss the one row in a thousand on which a model acts.
    """
    data, outputs = game.data, game.data_outputs[:_N_SCREENED]
    table, weights = data.table.take(slice(_N_SCREENED)), data.weights[:_N_SCREENED]
    sizes = (outputs - expected) ** 2
    appeal = 1 + _ratio(sizes, weights @ sizes / weights.sum(), 1).mean(axis=1)
    order = np.argsort(appeal, kind="stable")
    cumulative = np.cumsum((weights * appeal)[order])
    marks = (np.arange(count) + rng.random()) / count * cumulative[-1]
    chosen = order[np.searchsorted(cumulative[:-1], marks)]
    table, undo = table.take(chosen), 1 / appeal[chosen]
    return ExplainedRows(game.schema, table, game.inputs(table), outputs[chosen]), undo / undo.sum()


def _ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), float(otherwise)), where=bottom > 0)
