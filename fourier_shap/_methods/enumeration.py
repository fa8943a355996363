"""Exact SHAP values of one row, from every coalition against every background row."""

from __future__ import annotations

from math import comb

import numpy as np

from .sampling.permutations import Subjects, Walker

_MAX_BACKGROUND = 2**12


def enumeration_cost(walker: Walker, subjects: Subjects) -> np.ndarray:
    """Count the model evaluations that each row would take; infinite where there is no way."""
    game = walker.game
    if game.measure != "joint" or len(game.background) > _MAX_BACKGROUND or game.n_players > 64:
        return np.full(len(subjects.codes), np.inf)
    keys = game.schema.keys(game.background.codes)
    counts = [_differ(keys, row).sum(axis=1) for row in game.schema.keys(subjects.codes)]
    return np.maximum(2.0 ** np.array(counts) - 2, 0).sum(axis=1)


def enumerate_rows(walker: Walker, subjects: Subjects, rows: np.ndarray) -> np.ndarray:
    """Give the SHAP values ``(len(rows), n_players, n_outputs)`` of some of the subjects."""
    game, background = walker.game, walker.game.background
    pool, outputs = walker.pool(np.arange(len(background)), subjects)
    keys = game.schema.keys(background.codes)
    differ = np.array([_differ(keys, row) for row in game.schema.keys(subjects.codes[rows])])
    values = np.zeros((len(rows), game.n_players, game.n_outputs))
    counts = differ.sum(axis=2)
    for count in np.unique(counts[counts > 0]).tolist():
        masks = (np.arange(2**count)[:, None] >> np.arange(count)) & 1 == 1
        pairs = np.argwhere(counts == count)
        n_batches = min(len(pairs), -(-len(pairs) * len(masks) // game.batch_size))
        for row, source in (batch.T for batch in np.array_split(pairs, n_batches)):
            players = np.nonzero(differ[row, source])[1].reshape(len(row), count)
            present = np.zeros((len(row), game.n_players, len(masks)), bool)
            present[np.arange(len(row))[:, None], players] = masks.T
            goal = rows[row] + len(background)
            index = np.where(
                present[:, :, 1:-1].transpose(0, 2, 1), goal[:, None, None], source[:, None, None]
            )
            inner = game.evaluate(pool, index.reshape(-1, game.n_players).astype(np.int32, "C"))
            worth = np.concatenate(
                [
                    outputs[source, None],
                    inner.reshape(len(row), -1, game.n_outputs),
                    outputs[goal, None],
                ],
                axis=1,
            )
            shares = _shapley(worth, masks, game.noise) * background.weights[source, None, None]
            np.add.at(values, (row[:, None], players), shares)
    return values


def _differ(keys: np.ndarray, row: np.ndarray) -> np.ndarray:
    return (keys != row) & ~(np.isnan(keys) & np.isnan(row))


def _shapley(worth: np.ndarray, masks: np.ndarray, noise: np.ndarray) -> np.ndarray:
    count = masks.shape[1]
    weights = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
    shares = np.empty((len(worth), count, worth.shape[2]))
    for player in range(count):
        without = np.flatnonzero(~masks[:, player])
        steps = worth[:, without + 2**player] - worth[:, without]
        steps[np.abs(steps) <= noise] = 0
        shares[:, player] = weights[masks[without].sum(axis=1)] @ steps
    return shares
