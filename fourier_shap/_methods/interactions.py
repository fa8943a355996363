"""Interaction values in shap's layout, and a measure of their error."""

from __future__ import annotations

import numpy as np

from .._data.tables import Table
from .._models.game import Game
from .lookup import Reader

_N_ROWS, _N_PAIRS, _N_DRAWS = 16, 32, 24


def lay_out(pairs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Halve the indices above the diagonal, mirror them, and make each row sum to its value."""
    for player in range(values.shape[1]):  # in place, as the result may be most of the memory
        pairs[:, player, player + 1 :] /= 2
        pairs[:, player + 1 :, player] = pairs[:, player, player + 1 :]
        pairs[:, player, player] = values[:, player] - pairs[:, player].sum(axis=1)
    return pairs


def measure_error(reader: Reader, game: Game, table: Table, tol: float | None) -> float:
    """Estimate the relative error of the off-diagonal values, on a few rows and pairs.

    The index of a pair is the mean of its second difference over random coalitions. The
    surrogate's own second differences serve as a control.
    """
    schema, d, rng = game.schema, game.n_players, np.random.default_rng([game.seed, 4])
    table = table.take(
        rng.permutation(len(table))[: max(1, min(_N_ROWS, 2**22 // (d * d * game.n_outputs)))]
    )
    codes = schema.encode(table)
    places = reader.axes.locate(schema, codes)
    inexact = np.flatnonzero(~reader.on_grid(places, tol))
    if d < 2 or not len(inexact):
        return 0.0
    first, second = np.triu_indices(d, 1)
    fitted = reader.surrogate_pairs(places)[:, first, second]
    error, size = 0.0, 0.0
    for row in np.resize(inexact, _N_ROWS).tolist():
        # Strong pairs hold most of the error, so they are drawn more often.
        strength = np.abs(fitted[row]).sum(axis=1)
        chance = 1 / (2 * len(first)) + (strength / (2 * strength.sum()) if strength.any() else 0)
        chance = np.broadcast_to(chance, len(first)) / np.broadcast_to(chance, len(first)).sum()
        pairs = rng.choice(len(first), _N_PAIRS, p=chance)
        present = rng.random((_N_PAIRS, _N_DRAWS, 1, d)) < rng.random((_N_PAIRS, _N_DRAWS, 1, 1))
        present = np.repeat(present, 4, axis=2)
        present[np.arange(_N_PAIRS), :, :, first[pairs]] = [0, 1, 0, 1]
        present[np.arange(_N_PAIRS), :, :, second[pairs]] = [0, 0, 1, 1]
        sources = game.background.draw(rng, _N_PAIRS * _N_DRAWS)
        pool = game.background.table.take(sources).stack(table.take(slice(row, row + 1)))
        pool_codes = np.concatenate([game.background.codes[sources], codes[row : row + 1]])
        index = np.where(
            present.reshape(-1, d), len(sources), np.repeat(np.arange(len(sources)), 4)[:, None]
        )
        mixed = np.take_along_axis(pool_codes, index.take(schema.owner, axis=1), axis=0)
        residual = game.evaluate(pool, index) - reader.closed_form.expansion.predict(schema, mixed)
        steps = np.array([1, -1, -1, 1]) @ residual.reshape(_N_PAIRS, _N_DRAWS, 4, -1)
        miss, noise = steps.mean(axis=1), steps.var(axis=1, ddof=1) / _N_DRAWS
        error += (miss**2 - noise).sum(axis=1) @ (1 / chance[pairs])
        size += ((fitted[row, pairs] + miss) ** 2 - noise).sum(axis=1) @ (1 / chance[pairs])
    # An additive model has no interactions to be relative to, only rounding.
    floor = 1e-4 * _N_ROWS * _N_PAIRS * (reader.surrogate_values(places) ** 2).sum() / len(table)
    scale = max(size, floor, error)
    return float(np.sqrt(max(error, 0) / scale * len(inexact) / len(table))) if scale > 0 else 0.0
