"""Running statistics of walks, and the estimates and standard errors that they give.

The background is a ring of slots. Each row starts at a slot of its own and takes one walk from
each slot in turn, so a full sweep leaves no error from the choice of background rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ._calibration import Calibration
from ._runtime import kernel
from ._walks import Credits


class Estimate(NamedTuple):
    """Arrays of shape ``(n_rows, n_players, n_outputs)``."""

    values: np.ndarray
    variance: np.ndarray  # of the values
    per_walk: np.ndarray  # variance of one walk: all of it in the first sweep, then within slots


class Tally:
    """Means of the model's and the control's credits, for each row and slot."""

    def __init__(self, n_rows: int, n_slots: int, shape: tuple[int, int]) -> None:
        size = shape[0] * shape[1]
        self.shape = shape
        self.means = np.zeros((n_rows, n_slots, 2, size))
        self.scatter = np.zeros((n_rows, 3, size))  # sums of products within slots

    def add(self, rows: np.ndarray, visit: np.ndarray, slots: np.ndarray, credits: Credits) -> None:
        """Count walks; ``visit`` numbers each among the walks of its row and slot, from zero."""
        model, control = (a.reshape(len(rows), -1) for a in (credits.model, credits.control))
        _update(rows, slots, visit, model, control, self.means, self.scatter)

    def estimate(
        self,
        row: int,
        n_walks: int,
        weights: np.ndarray,
        ring: int,
        exact_control: np.ndarray,
        total: np.ndarray,
        calibration: Calibration,
    ) -> Estimate:
        """Combine a row's walks. ``weights`` are those of its slots, in the order of its visits."""
        out = np.zeros((3, *self.shape))
        repeats = n_walks > ring
        surprise = calibration.within_surprise if repeats else calibration.surprise
        visited = min(n_walks, ring) / ring
        if not repeats:
            surprise = surprise + visited * (calibration.within_surprise - surprise)
        credit = 1 - visited * (1 - calibration.within_share)
        means = self.means[row, : len(weights)].reshape(len(weights), 2, *self.shape)
        scatter = self.scatter[row].reshape(3, *self.shape)
        _combine(means, scatter, weights, n_walks, exact_control, total, credit, surprise, out)
        return Estimate(*out)


@kernel()
def _update(
    rows: np.ndarray,
    slots: np.ndarray,
    visit: np.ndarray,
    model: np.ndarray,
    control: np.ndarray,
    means: np.ndarray,
    scatter: np.ndarray,
) -> None:
    """Welford's update."""
    for walk in range(len(rows)):
        mean, sums = means[rows[walk], slots[walk]], scatter[rows[walk]]
        step = 1 / (visit[walk] + 1)
        for i in range(model.shape[1]):
            y, g = model[walk, i] - mean[0, i], control[walk, i] - mean[1, i]
            mean[0, i] += step * y
            mean[1, i] += step * g
            sums[0, i] += (1 - step) * y * y
            sums[1, i] += (1 - step) * y * g
            sums[2, i] += (1 - step) * g * g


@kernel()
def _combine(
    means: np.ndarray,
    scatter: np.ndarray,
    weights: np.ndarray,
    n_walks: int,
    exact_control: np.ndarray,
    total: np.ndarray,
    credit: np.ndarray,
    surprise: np.ndarray,
    out: np.ndarray,
) -> None:
    n_slots, _, n_players, n_outputs = means.shape
    values, variance, per_walk = out[0], out[1], out[2]
    repeats, mass, spread = n_walks > n_slots, 0.0, 0.0
    for slot in range(n_slots):
        mass += weights[slot]
    mean = np.zeros((2, n_players, n_outputs))
    for slot in range(n_slots):
        share = weights[slot] / mass
        spread += share * share / ((n_walks - slot - 1) // n_slots + 1)
        for side in range(2):
            for j in range(n_players):
                for k in range(n_outputs):
                    mean[side, j, k] += share * means[slot, side, j, k]

    # One slope for the row: it falls to zero where the control has nothing to offer.
    cross, square = 0.0, 0.0
    for j in range(n_players):
        for k in range(n_outputs):
            if repeats:
                cross += scatter[1, j, k]
                square += scatter[2, j, k]
            else:
                for slot in range(n_slots):
                    g = means[slot, 1, j, k] - mean[1, j, k]
                    cross += g * (means[slot, 0, j, k] - mean[0, j, k])
                    square += g * g
    slope = min(max(cross / square, 0.0), 1.5) if square > 0 else 1.0

    residual, with_sum = np.empty(n_players), np.empty(n_players)
    for k in range(n_outputs):
        gap, size, sum_square = total[k], 0.0, 0.0
        for j in range(n_players):
            values[j, k] = mean[0, j, k] + slope * (exact_control[j, k] - mean[1, j, k])
            gap -= values[j, k]
            size += abs(values[j, k])
            with_sum[j] = 0
        if repeats:
            for j in range(n_players):
                left = scatter[0, j, k] - slope * (2 * scatter[1, j, k] - slope * scatter[2, j, k])
                per_walk[j, k] = max(left, 0.0) / (n_walks - n_slots)
        else:
            for slot in range(n_slots):
                scale, summed = weights[slot] / mass * n_slots, 0.0
                for j in range(n_players):
                    y, g = (
                        means[slot, 0, j, k] - mean[0, j, k],
                        means[slot, 1, j, k] - mean[1, j, k],
                    )
                    residual[j] = scale * (y - slope * g)
                    summed += residual[j]
                sum_square += summed * summed
                for j in range(n_players):
                    per_walk[j, k] += residual[j] ** 2 / max(n_slots - 1, 1)
                    with_sum[j] += residual[j] * summed

        # The sum of the values is known. Its error is shared out by regression, unless it is too
        # large to have come from walks like those seen; that excess counts as error.
        explained = 9 * sum_square / n_slots**2
        excess = max(gap * gap - explained, 0.0)
        trust = 1.0 if excess == 0 else explained / (gap * gap)
        for j in range(n_players):
            share = abs(values[j, k]) / size if size > 0 else 0.0
            if sum_square > 0:
                share += trust * (with_sum[j] / sum_square - share)
            values[j, k] += share * gap
            factor = spread if repeats else credit[j, k] / n_slots
            variance[j, k] = factor * per_walk[j, k] + surprise[j, k] / n_walks**2
            variance[j, k] += excess * (abs(share) if size > 0 else 1 / n_players)
