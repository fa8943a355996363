"""A model's outputs on a few remembered rows, which show its rounding and any change."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.background import Background
from .._data.identity import row_hashes
from .._data.tables import Table

_N_MIXTURES = 48
N_PLAIN = 8
_N_UNUSUAL = 64
_OUTLIER = 1000  # times the usual distance from the median
_SCANNED_ROWS = 2**14
# Shares of an output's spread: what rounding may reach, and what counts as another output.
_MOST_ROUNDING, _DIFFERENT = 1e-4, 1e-6
# Shares of its size that long sums may lose, in single and double precision.
_SINGLE_DIGITS, _DOUBLE_DIGITS = 1e-5, 1e-10


def choose_probes(data: Background, mixed: bool, rng: np.random.Generator) -> np.ndarray:
    """Give the index of the probes, which start with the background's first rows as they are."""
    n_players = len(data.schema.players)
    plain = np.arange(min(len(data), N_PLAIN if mixed else _N_MIXTURES))
    if mixed and data.has_codes:
        # A model that is misread or altered shows it first at extremes and missing values.
        codes = data.first_codes(_SCANNED_ROWS)
        # Both find a column's first NaN, if it has one.
        unusual = np.unique([codes.argmin(axis=0), codes.argmax(axis=0)])
        plain = np.append(plain, unusual[unusual >= len(plain)][:_N_UNUSUAL])
    index = np.repeat(plain.astype(np.int32)[:, None], n_players, axis=1)
    return np.concatenate([index, data.mixtures(_N_MIXTURES, rng)]) if mixed else index


@dataclass(frozen=True)
class Fingerprint:
    index: np.ndarray  # the background row from which each probe takes each player
    rows: Table
    outputs: np.ndarray

    def differs(self, first: np.ndarray, second: np.ndarray, rounding: float = 0) -> np.ndarray:
        """Mark the rows whose outputs differ by more than rounding, a share of their size."""
        spread, size = self._scales
        slack = _DIFFERENT * spread + max(rounding, self._digits) * np.maximum(size, np.abs(second))
        return ~(np.abs(first - second) <= slack).all(axis=1)

    def agrees(self, first: np.ndarray, second: np.ndarray, rounding: float = 0) -> bool:
        return first.shape == second.shape and not self.differs(first, second, rounding).any()

    def measure_noise(self, call: Callable[[Table], np.ndarray], before: np.ndarray) -> np.ndarray:
        """Bound how far a row's outputs move with its place in a batch, as they do in BLAS.

        ``before`` is what ``call`` gave for all the probes. More than rounding is refused.
        """
        backwards = np.arange(len(before))[::-1]
        parts = [part for part in np.split(backwards, [3, 10]) if len(part)]
        again = np.concatenate([call(self.rows.take(part)) for part in parts])[::-1]
        moved, (spread, size) = np.abs(again - before), self._scales
        largest = np.maximum(np.abs(before).max(axis=1, keepdims=True), size.max())
        limit = np.maximum(_MOST_ROUNDING * spread, self._digits * largest)
        if (moved > limit).any():
            if (np.abs(call(self.rows) - before) > limit).any():
                raise ValueError(
                    f"The model is random: the same rows gave outputs {moved.max():.3g} apart. Fix "
                    "its seed, or put it in evaluation mode."
                )
            # Copies of one row give no scale by which to judge their rounding.
            if not self._all_alike:
                raise ValueError(
                    "The model's output for a row depends on the order or on the other rows of a "
                    f"batch, by up to {moved.max():.3g}. It must return one output for each row, "
                    "in their order, from that row alone."
                )
        return 8 * (moved * self._ordinary).max(axis=0) + 16 * np.finfo(float).eps * size

    @cached_property
    def _ordinary(self) -> np.ndarray:
        """Mark the outputs that are no outliers, whose size would hide everything else."""
        distance = np.abs(self.outputs - np.median(self.outputs, axis=0))
        usual = np.quantile(distance, 0.75, axis=0)
        return (distance <= _OUTLIER * usual) | (usual == 0)

    @cached_property
    def _scales(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the spread and the size of each output."""
        kept = np.where(self._ordinary, self.outputs, np.median(self.outputs, axis=0))
        return np.ptp(kept, axis=0), np.abs(kept).max(axis=0)

    @property
    def _all_alike(self) -> bool:
        return len(np.unique(row_hashes(self.rows))) == 1

    @cached_property
    def _digits(self) -> float:
        """Tell single precision by outputs that have its digits: no more, and not far fewer."""
        single = self.outputs.clip(-1e38, 1e38).astype(np.float32)
        short = not (single.view(np.uint32) & 0xFF).any()  # whole numbers and the like
        return _SINGLE_DIGITS if (single == self.outputs).all() and not short else _DOUBLE_DIGITS
