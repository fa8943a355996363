"""Running statistics of one row's walks, and the estimates and standard errors that they give.

The background is a ring of slots. A row starts at a slot of its own and takes one walk from each
slot in turn, so a full sweep leaves no error from the choice of background rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._runtime import kernel
from .calibration import Calibration

_LENT_VISITS = 32


class Estimate(NamedTuple):
    """Arrays of shape ``(n_players, n_outputs)``."""

    values: np.ndarray
    variance: np.ndarray  # of the values
    per_walk: np.ndarray  # variance of one walk: all of it in the first sweep, then within slots


class Tally:
    """Means of the model's and the control's credits, for each slot that a row has visited."""

    def __init__(self, slot_weights: np.ndarray, first_slot: int, shape: tuple[int, ...]) -> None:
        self.slot_weights, self.first_slot, self.n_walks = slot_weights, first_slot, 0
        self.means = np.zeros((0, 2, *shape))
        self.scatter = np.zeros((3, *shape))  # sums of products within slots

    def reserve(self, n_walks: int) -> None:
        missing = min(n_walks, len(self.slot_weights)) - len(self.means)
        if missing > 0:
            self.means = np.concatenate([self.means, np.zeros((missing, *self.means.shape[1:]))])

    def add(self, model: np.ndarray, control: np.ndarray) -> None:
        """Count the row's next walks."""
        _update(self.n_walks, len(self.slot_weights), model, control, self.means, self.scatter)
        self.n_walks += len(model)

    def estimate(
        self, exact_control: np.ndarray, total: np.ndarray, prior: Calibration
    ) -> Estimate:
        """Combine the walks, given the control's SHAP values and the sum that the model's have."""
        n, n_slots = self.n_walks, len(self.means)
        values, across, within, excess = out = np.zeros((4, *exact_control.shape))
        walks = (self.means, self.scatter, self.slot_weights, self.first_slot, n)
        spread = _combine(*walks, exact_control, total, out)
        swept, repeats = n_slots / len(self.slot_weights), n - n_slots
        if repeats:
            # A few second visits say little about each player, and may all be quiet. The first
            # sweep lends its proportions, and a floor.
            lent = prior.within_share * across
            if lent.any():
                weight = min(_LENT_VISITS, n_slots - 1) / repeats
                size = max(within.sum() / lent.sum(), repeats / 10)
                within = (within + weight * size * lent) / (1 + weight)
            per_walk = (within + prior.within_surprise) / repeats
            variance = spread * per_walk
        else:
            per_walk = across
            variance = (1 - swept + swept * prior.within_share) * across / n
            variance += ((1 - swept) * prior.surprise + swept * prior.within_surprise) / n**2
        return Estimate(values, variance + excess, per_walk)


@kernel()
def _update(
    first: int,
    ring: int,
    model: np.ndarray,
    control: np.ndarray,
    means: np.ndarray,
    scatter: np.ndarray,
) -> None:
    """Welford's update."""
    for walk in range(len(model)):
        mean, step = means[(first + walk) % ring], 1 / ((first + walk) // ring + 1)
        for j in range(model.shape[1]):
            for k in range(model.shape[2]):
                y, g = model[walk, j, k] - mean[0, j, k], control[walk, j, k] - mean[1, j, k]
                mean[0, j, k] += step * y
                mean[1, j, k] += step * g
                scatter[0, j, k] += (1 - step) * y * y
                scatter[1, j, k] += (1 - step) * y * g
                scatter[2, j, k] += (1 - step) * g * g


@kernel()
def _slope(means: np.ndarray, mean: np.ndarray, scatter: np.ndarray, repeats: bool) -> float:
    """Regress the model's credits on the control's: near zero where the control is of no use."""
    cross, square = 0.0, 0.0
    for j in range(means.shape[2]):
        for k in range(means.shape[3]):
            cross += scatter[1, j, k]
            square += scatter[2, j, k]
            for slot in range(0 if repeats else len(means)):
                g = means[slot, 1, j, k] - mean[1, j, k]
                cross += g * (means[slot, 0, j, k] - mean[0, j, k])
                square += g * g
    return min(max(cross / square, 0.0), 1.5) if square > 0 else 1.0


@kernel()
def _combine(
    means: np.ndarray,
    scatter: np.ndarray,
    slot_weights: np.ndarray,
    first_slot: int,
    n_walks: int,
    exact_control: np.ndarray,
    total: np.ndarray,
    out: np.ndarray,
) -> float:
    """Fill ``out`` with the values, the variance across slots, the sum of squares within them,
    and the error that the walks cannot explain. Give the variance of a mean of unit noise.
    """
    n_slots, _, n_players, n_outputs = means.shape
    values, across, within, unexplained = out[0], out[1], out[2], out[3]
    weights, mass, spread = np.empty(n_slots), 0.0, 0.0
    for slot in range(n_slots):
        weights[slot] = slot_weights[(first_slot + slot) % len(slot_weights)]
        mass += weights[slot]
    mean = np.zeros((2, n_players, n_outputs))
    for slot in range(n_slots):
        weights[slot] /= mass
        spread += weights[slot] ** 2 / ((n_walks - slot - 1) // n_slots + 1)
        for j in range(n_players):
            for k in range(n_outputs):
                mean[0, j, k] += weights[slot] * means[slot, 0, j, k]
                mean[1, j, k] += weights[slot] * means[slot, 1, j, k]
    slope = _slope(means, mean, scatter, n_walks > n_slots)

    residual, with_sum = np.empty(n_players), np.empty(n_players)
    for k in range(n_outputs):
        gap, size, sum_square = total[k], 0.0, 0.0
        for j in range(n_players):
            values[j, k] = mean[0, j, k] + slope * (exact_control[j, k] - mean[1, j, k])
            gap -= values[j, k]
            size += abs(values[j, k])
            with_sum[j] = 0
        for slot in range(n_slots):
            summed = 0.0
            for j in range(n_players):
                y, g = means[slot, 0, j, k] - mean[0, j, k], means[slot, 1, j, k] - mean[1, j, k]
                residual[j] = weights[slot] * n_slots * (y - slope * g)
                summed += residual[j]
            sum_square += summed * summed
            for j in range(n_players):
                across[j, k] += residual[j] ** 2 / max(n_slots - 1, 1)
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
            unexplained[j, k] = excess * (abs(share) if size > 0 else 1 / n_players)
            fitted = slope * (2 * scatter[1, j, k] - slope * scatter[2, j, k])
            within[j, k] = max(scatter[0, j, k] - fitted, 0.0)
    return spread
