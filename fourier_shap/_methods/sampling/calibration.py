"""Measure, on a few background rows, what the correction needs to know before it starts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .permutations import Subjects, Walker

_N_SOURCES = 24  # background rows for each calibration row, walked from twice


@dataclass(frozen=True)
class Calibration:
    """Means over the background. Arrays have shape ``(n_players, n_outputs)``."""

    mean_square: float  # of the model's SHAP values
    surrogate_mse: np.ndarray  # of the surrogate's values against them
    variance: float  # of one walk, after the control
    within_share: np.ndarray  # of that variance, the part due to order and not to the source
    # Squared size of the walks that carry most of the variance, of both kinds. A short run may
    # have met none of them, so standard errors count one as if it had.
    surprise: np.ndarray
    within_surprise: np.ndarray

    @property
    def surrogate_error(self) -> float:
        error = self.surrogate_mse.mean()
        return float(np.sqrt(error / (self.mean_square or error))) if error else 0.0


def calibrate(
    walker: Walker,
    subjects: Subjects,
    surrogate_values: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> Calibration:
    """Walk to some weighted rows of the data."""
    game, n_rows = walker.game, len(weights)
    shape = (n_rows, _N_SOURCES, 2)
    sources = np.repeat(game.background.draw(rng, shape[0] * shape[1]), 2)
    seeds = rng.integers(2**64, size=len(sources), dtype=np.uint64)
    goals = np.repeat(np.arange(n_rows), 2 * _N_SOURCES)
    batches = list(walker.walk(subjects, goals, sources, seeds))
    model = np.concatenate([batch.model for batch in batches]).reshape(*shape, game.n_players, -1)
    control = np.concatenate([batch.control for batch in batches]).reshape(model.shape)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.tensordot(weights, values, 1)

    by_source = (model - control).mean(axis=2)
    correction = by_source.mean(axis=1)
    noise = by_source.var(axis=1, ddof=1) / _N_SOURCES
    mean_square = mean((surrogate_values + correction) ** 2 - noise).mean()

    model -= model.mean(axis=(1, 2), keepdims=True)
    control -= control.mean(axis=(1, 2), keepdims=True)
    cross, square = ((control * a).sum(axis=(1, 2, 3, 4), keepdims=True) for a in (model, control))
    residual = model - _ratio(cross, square, 0).clip(0, 1.5) * control
    total = (residual**2).reshape(n_rows, -1, *correction.shape[1:])
    within = np.diff(residual, axis=2)[:, :, 0] ** 2 / 2
    variance = mean(total.mean(axis=1))

    def surprise(squares: np.ndarray) -> np.ndarray:
        size = squares.mean(axis=(2, 3), keepdims=True)
        typical = mean(squares.mean(axis=1))
        # A rare walk may come to any player: no sample can show that the model never uses one.
        shares = 0.8 * _ratio(typical, typical.mean(), 0) + 0.2
        return shares * _ratio(mean(size**2).mean(), typical.mean(), 0)

    return Calibration(
        mean_square=max(float(mean_square), 0.0),
        surrogate_mse=mean(correction**2 - noise).clip(0),
        variance=float(variance.mean()),
        within_share=_ratio(mean(within.mean(axis=1)), variance, 1).clip(0, 1),
        surprise=surprise(total),
        within_surprise=surprise(within),
    )


def choose_rows(
    weights: np.ndarray, sizes: list[np.ndarray], n_players: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw rows with a bias to large ``sizes``, and give the weights that undo the bias.

    A plain draw would miss the one row in a thousand on which a model acts.
    """
    count = int(np.clip(1000 // n_players, 8, 32))
    appeal = 1 + sum(_ratio(size, weights @ size, 1) for size in sizes)
    order = np.argsort(appeal, kind="stable")
    cumulative = np.cumsum((weights * appeal)[order])
    marks = (np.arange(count) + rng.random()) / count * cumulative[-1]
    rows = order[np.searchsorted(cumulative[:-1], marks)]
    undo = 1 / np.asarray(appeal)[rows]
    return rows, undo / undo.sum()


def _ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), float(otherwise)), where=bottom > 0)
