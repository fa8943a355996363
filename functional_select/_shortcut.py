"""The short way: blinding is an average, so it commutes with an affine model.

For such a model, averaging its few scores gives what averaging whole curves and calling it
would. Whether a model is affine is found out by trying it on mixtures of the training curves.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fourier_shap._runtime import kernel

from ._objectives import MatchingError, Objective
from ._pca import principal_axes

_N_MIXTURES = 256
_TOLERANCE = 1e-6
_FEW_COLUMNS = 4


class Route(NamedTuple):
    """What to average over neighbours, how averages become outputs, and what those should be."""

    values: np.ndarray
    finish: Callable[[np.ndarray], np.ndarray]
    original: np.ndarray


def find_shortcut(
    objective: Objective, curves: np.ndarray, original: np.ndarray, scores: np.ndarray | None
) -> Route | None:
    """Give a route that never calls the model, if the model allows one."""
    rng = np.random.default_rng(0)
    # Every curve takes part while there are few, so that one odd curve is noticed.
    members = rng.permutation(np.resize(rng.permutation(len(curves)), 3 * _N_MIXTURES))
    members = members.reshape(_N_MIXTURES, 3)
    weights = rng.dirichlet(np.ones(3), _N_MIXTURES)

    def mix(values: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij...->i...", weights, values[members])

    if isinstance(objective, MatchingError):
        if scores is None or objective._score_method is None:
            return None
        if not _agree(objective._scores(mix(curves)), mix(scores), scores):
            return None
        labels = np.r_[original, objective.output(mix(curves))]
        winners = _winner(np.r_[scores, mix(scores)])
        same_partition = np.array_equal(pd.factorize(labels)[0], pd.factorize(winners)[0])
        return Route(scores, _winner, _winner(scores)) if same_partition else None

    if original.dtype.kind != "f" or original.ndim > 2:
        return None
    if not _agree(np.asarray(objective.output(mix(curves))), mix(original), original):
        return None
    if original.ndim == 1:
        return Route(np.array(original[:, None], dtype=np.float64, order="C"), np.ravel, original)
    if original.shape[1] > _FEW_COLUMNS and type(objective).loss is Objective.loss:
        # Squared distances survive a rotation, and predicted curves span few dimensions.
        centred = original - original.mean(axis=0)
        original = centred @ principal_axes(centred)[1].T
    return Route(np.array(original, dtype=np.float64, order="C"), np.asarray, original)


def _agree(found: np.ndarray, expected: np.ndarray, values: np.ndarray) -> bool:
    spread = values.std(axis=0).max()
    return bool(np.abs(found - expected).max() <= _TOLERANCE * spread)


@kernel()
def _winner(scores: np.ndarray) -> np.ndarray:
    """Give the column of each row's largest score; a lone score competes with zero."""
    winners = np.empty(len(scores), np.int32)
    for row in range(len(scores)):
        best, winner = scores[row, 0], 0
        for column in range(1, scores.shape[1]):
            winner = column if scores[row, column] > best else winner
            best = max(best, scores[row, column])
        winners[row] = winner if scores.shape[1] > 1 else best > 0
    return winners
