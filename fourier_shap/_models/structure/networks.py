"""Networks: a first layer that is a sum over columns, and the other layers as its head."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._runtime import kernel
from ..layers import own_class
from ..network import ACTIVATIONS
from .linear import Affine, rounding_of
from .parts import Headed

_CACHED_CELLS = 2**16
_SINGLE_ERROR = 1e-4  # of an output's spread: the most that single precision may cost


@dataclass(frozen=True)
class Layers:
    """All layers but the first, in the precision of what they are given."""

    activation: str
    weights: tuple[np.ndarray, ...]
    offsets: tuple[np.ndarray, ...]  # added to what each layer receives
    intercept: np.ndarray

    def __call__(self, sums: np.ndarray) -> np.ndarray:
        weights, offsets = (
            self._single if sums.dtype == np.float32 else (self.weights, self.offsets)
        )
        out = np.empty((len(sums), len(self.intercept)))
        size = max(_CACHED_CELLS // sums.shape[1], 256)
        for first in range(0, len(sums), size):
            units = sums[first : first + size]
            for matrix, offset in zip(weights, offsets, strict=True):
                if self.activation == "relu":
                    _shift_and_rectify(units, offset)
                else:
                    units += offset
                    ACTIVATIONS[self.activation](units)
                units = units @ matrix
            out[first : first + size] = units
        return np.add(out, self.intercept, out=out)

    @cached_property
    def _single(self) -> tuple[list[np.ndarray], ...]:
        return tuple([a.astype(np.float32) for a in part] for part in (self.weights, self.offsets))


def read_network(model: Any, X: Any) -> Headed | Affine | None:
    if own_class(model) not in ("MLPClassifier", "MLPRegressor"):
        return None
    weights, offsets = (
        tuple(np.array(a, float) for a in part) for part in (model.coefs_, model.intercepts_)
    )
    first = Affine(weights[0], offsets[0], rounding_of(X, model.coefs_[0]))
    if len(weights) == 1:
        return first
    layers = Layers(model.activation, weights[1:], (0 * offsets[0], *offsets[1:-1]), offsets[-1])
    sums = first.scores(X)
    single, double = layers(sums.astype(np.float32)), layers(sums)
    if (np.abs(single - double) <= _SINGLE_ERROR * np.ptp(double, axis=0)).all():
        first = replace(first, step_dtype=np.float32)
    return Headed((first,), layers, "network")


@kernel()
def _shift_and_rectify(sums: np.ndarray, offset: np.ndarray) -> None:
    """One pass, where NumPy's two take as long as the matrix product."""
    for row in range(sums.shape[0]):
        for unit in range(sums.shape[1]):
            value = sums[row, unit] + offset[unit]
            sums[row, unit] = 0 if value < 0 else value  # which keeps a NaN
