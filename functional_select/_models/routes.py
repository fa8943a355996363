"""Routes from a blinder's conditional means to the model's outputs.

The direct route blinds whole curves and calls the model. But a blinded curve is an affine
combination of training curves, so it commutes with an affine model: blinding that model's few
scores gives the same. Whether a model is affine is found out by trying it on such combinations.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from fourier_shap._runtime import kernel

from .._data.numerics import principal_axes
from .base import Objective
from .target import Target

_N_MIXTURES = 256
_TOLERANCE = 1e-6  # of the outputs' spread
_ROUNDING_GROWTH = 1e4  # by which a model of collinear curves can magnify their rounding
_FEW_COLUMNS = 4


class Route(NamedTuple):
    """What to blind, how blinded values become outputs, and what those should be."""

    values: np.ndarray  # (curves, width)
    finish: Callable[[np.ndarray], np.ndarray]
    original: np.ndarray
    calls_model: bool = False


def direct_route(target: Target) -> Route:
    return Route(target.curves, target.call, target.original, calls_model=True)


def output_route(target: Target) -> Route:
    """Blind the outputs themselves: their mean, or for labels the most frequent."""
    original = target.original
    if target.classes is not None:
        labels = original[np.unique(target.classes, return_index=True)[1]]
        return Route(target.indicators(), partial(_vote, labels), original)
    if original.dtype.kind not in "biuf":
        raise ValueError("blinding='outputs' averages numbers. Use MatchingError for labels.")
    values = np.array(original.reshape(len(original), -1), dtype=np.float64, order="C")
    return Route(values, partial(_reshape, original.shape[1:]), original)


def affine_route(target: Target, scores: np.ndarray | None, extrapolate: bool) -> Route | None:
    """Give a route that never calls the model, if it is affine on convex or on all mixtures."""
    objective, curves, original = target.objective, target.curves, target.original
    rng = np.random.default_rng(0)
    # Every curve takes part while there are few, so that one odd curve is noticed.
    members = rng.permutation(np.resize(rng.permutation(len(curves)), 3 * _N_MIXTURES))
    weights = rng.dirichlet(np.ones(3), _N_MIXTURES)
    if extrapolate:
        weights[::2] = 4 * weights[::2] - 1  # from -1 to 3, and still of sum 1

    mixture = np.arange(_N_MIXTURES).repeat(3)
    mixing = sparse.csr_array(
        (weights.ravel(), (mixture, members)), shape=(_N_MIXTURES, len(curves))
    )

    def commutes(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> bool:
        gap = np.abs(function(mixing @ curves) - mixing @ values).max()
        return bool(gap <= tolerance(objective) * values.std(axis=0).max())

    if scores is not None:
        if objective._score_method is None or original.ndim > 1:
            return None
        if not commutes(objective._scores, scores):
            return None
        labels = np.r_[original, target.call(mixing @ curves)]
        winners = _winner(np.r_[scores, mixing @ scores])
        same_partition = np.array_equal(pd.factorize(labels)[0], pd.factorize(winners)[0])
        return Route(scores, _winner, _winner(scores)) if same_partition else None

    if original.dtype.kind != "f" or original.ndim > 2 or not commutes(target.call, original):
        return None
    pooled = objective._errors_by_part(original[:1], original[:1]) is None
    if original[0].size > _FEW_COLUMNS and pooled and type(objective).loss is Objective.loss:
        # Squared distances survive a rotation, and predicted curves span few dimensions.
        centred = original - original.mean(axis=0)
        rotated = np.ascontiguousarray(centred @ principal_axes(centred)[1].T)
        return Route(rotated, np.asarray, rotated)
    return output_route(target)


def tolerance(objective: Objective) -> float:
    """Give the share of the outputs' spread by which an affine model may seem not to be."""
    return max(_TOLERANCE, _ROUNDING_GROWTH * objective._precision)


def _reshape(shape: tuple[int, ...], values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), *shape)


def _vote(labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return labels[_winner(shares.round(12))]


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
