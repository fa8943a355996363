"""A small network of smooth ReLUs, and its training in single precision.

The optimiser is Adam in the eigenvectors of each layer's gradients, known as SOAP. In the same
time it leaves about half of Adam's error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from ..._runtime import kernel

_BATCH = 512
_RATE, _WARM_UP, _DECAY = 0.03, 20, 0.1  # the rate falls to zero by the last step
_FORGET_MEAN, _FORGET_SQUARE, _FORGET_AXES = 0.1, 0.01, 0.05
_TURN_EVERY, _EARLY_TURNS = 40, (4, 10, 20)  # steps at which the eigenvectors are found again
_MAX_TURNED = 512  # a longer side of a layer keeps its own axes
_TINY = 1e-7  # a gradient that is rounding
_FIRST_KNEE, _KNEE_SPEED = 0.5, 2


class Trainee:
    """Each layer learns its knee: sharp for a model with kinks, and round for a smooth one.

    The last unit of the input and of each hidden layer is the constant 1.
    """

    def __init__(self, sizes: list[int], rng: np.random.Generator) -> None:
        gains = [0.5, *[1.0] * (len(sizes) - 3), 0.1]
        self.layers = [
            _Soap(gain * rng.normal(size=shape) / shape[0] ** 0.5, _DECAY)
            for gain, shape in zip(gains, pairwise(sizes), strict=True)
        ]
        self.log_knees = _Soap(np.full(len(sizes) - 2, np.log(_FIRST_KNEE)), 0.0)
        self.rng = rng

    def train(
        self, inputs: np.ndarray, slope: Callable[[np.ndarray, slice], np.ndarray], n_steps: int
    ) -> Iterator[None]:
        """Yield after each step.

        ``slope`` gives the loss's derivative at the network's outputs for some of the rows, which
        are in random order.
        """
        *hidden, last = self.layers
        zeros = [np.zeros(layer.values.shape[1], np.float32) for layer in hidden]
        for step in range(n_steps):
            start = int(self.rng.integers(len(inputs) - _BATCH + 1))
            rows, knees = slice(start, start + _BATCH), np.exp(self.log_knees.values)
            units = [inputs[rows]]
            for layer, zero, knee in zip(hidden, zeros, knees, strict=True):
                units.append(units[-1] @ layer.values)
                bend(units[-1], zero, knee)
                units[-1][:, -1] = 1
            back = (slope(units[-1] @ last.values, rows) / _BATCH).astype(np.float32)
            rate, by_knee = _RATE * min((step + 1) / _WARM_UP, 1 - step / n_steps), 0 * knees
            for depth, layer in reversed(list(enumerate(self.layers))):
                gradient = units[depth].T @ back
                if depth:
                    back = np.dot(back, layer.values.T)  # matmul is slow for a single output
                    back[:, -1] = 0
                    by_knee[depth - 1] = _back_through_bend(back, units[depth], knees[depth - 1])
                layer.update(gradient, step, rate)
            self.log_knees.update(by_knee, step, _KNEE_SPEED * rate)
            yield

    def finished(self) -> tuple[np.ndarray, ...]:
        """Give the weights for knees of 1, each with its offsets as last row."""
        layers = [layer.values.astype(float) for layer in self.layers]
        for depth, knee in enumerate(np.exp(self.log_knees.values)):
            layers[depth] /= knee
            layers[depth + 1][:-1] *= knee
            # The constant unit stays as one with no weights, so that the widths stay round.
            layers[depth][:, -1] = 0
            layers[depth + 1] = np.insert(layers[depth + 1], -1, 0, axis=0)
        return tuple(layers)


class _Soap:
    """A matrix and its optimiser. For a vector, that is Adam."""

    def __init__(self, values: np.ndarray, decay: float) -> None:
        self.values, self.mean, self.square = np.array([values, 0 * values, 0 * values], np.float32)
        self.decay, sizes = decay, values.shape if values.ndim == 2 else ()
        self.scatter = {
            side: np.zeros((size, size), np.float32)
            for side, size in enumerate(sizes)
            if 1 < size <= _MAX_TURNED
        }
        self.axes: dict[int, np.ndarray] = {}

    def update(self, gradient: np.ndarray, step: int, rate: float) -> None:
        for side, scatter in self.scatter.items() if step % 2 == 0 else ():
            product = gradient.T @ gradient if side else gradient @ gradient.T
            scatter += _FORGET_AXES * (product - scatter)
            if step % _TURN_EVERY == 0 or step in _EARLY_TURNS:
                self.axes[side] = np.linalg.eigh(scatter)[1]
        self.mean += _FORGET_MEAN * (gradient - self.mean)
        self.square += _FORGET_SQUARE * (self._turn(gradient) ** 2 - self.square)
        size = np.sqrt(self.square / (1 - (1 - _FORGET_SQUARE) ** (step + 1)))
        # Just after a turn, an axis may have a size that belonged to a dead unit.
        move = (self._turn(self.mean) / (size + _TINY)).clip(-1, 1)
        self.values -= rate * (self._turn(move, back=True) + self.decay * self.values)

    def _turn(self, matrix: np.ndarray, back: bool = False) -> np.ndarray:
        for side, axes in self.axes.items():
            axes = axes.T if back else axes
            matrix = matrix @ axes if side else axes.T @ matrix
        return matrix


@kernel(fastmath=True)
def bend(sums: np.ndarray, offset: np.ndarray, knee: float) -> None:
    """Add the offsets and apply a ReLU whose corner, within ± knee, is a parabola."""
    zero = np.float32(0)
    curvature = np.float32(0.25) / knee
    for row in range(sums.shape[0]):
        for unit in range(sums.shape[1]):
            value = sums[row, unit] + offset[unit]
            corner = max(knee - abs(value), zero)
            sums[row, unit] = max(value, zero) + curvature * corner * corner


@kernel(fastmath=True)
def _back_through_bend(back: np.ndarray, units: np.ndarray, knee: float) -> float:
    """Take derivatives from the units to their sums, and give the derivative by the knee."""
    back, units = back.ravel(), units.ravel()
    one, total = np.float32(1), np.float32(0)
    for cell in range(len(back)):
        slope = np.sqrt(min(units[cell] / knee, one))
        back[cell] *= slope
        total += back[cell] * (one - slope)
    return float(total)
