"""Orthonormal functions of one player each, and their values at any row.

A player's axis has levels: its knots in order, then "missing", then "any other value". A mode
is a value for each level.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data.schema import Schema
from .._runtime import kernel

# What an axis does between its knots.
LINEAR, EXACT, STEP = 0, 1, 2
# How a value relates to the background, from best to worst.
ON_LEVEL, BETWEEN_LEVELS, UNFAMILIAR = 0, 1, 2
# The outer knots of a linear axis lie a whole range beyond the background. Values within this
# share of that range still count as familiar.
_NEAR = 0.25
_BLOCK = 256


class Places(NamedTuple):
    """Where rows lie on the axes. Each array has shape ``(n_players, n_rows)``."""

    level: np.ndarray
    fraction: np.ndarray  # of the way to the next level
    status: np.ndarray


@dataclass(frozen=True)
class Axes:
    """The axes of all players, in flat arrays that kernels can read."""

    kinds: np.ndarray  # (n_players,)
    starts: np.ndarray  # (n_players + 1,) the first level of each player
    knots: np.ndarray  # (n_levels,) NaN at the last two levels of each player
    mass: np.ndarray  # (n_levels,) marginal probability
    # (n_columns,) A group with too many values to list lies on the line codes @ direction.
    direction: np.ndarray
    centre: np.ndarray  # (n_columns,) stands in for a missing value on that line

    def levels(self, player: int) -> slice:
        return slice(self.starts[player], self.starts[player + 1])

    def locate(self, schema: Schema, codes: np.ndarray) -> Places:
        positions = schema.keys(codes)
        if positions is not codes:
            for player, columns in enumerate(schema.members):
                if len(columns) > 1 and self.kinds[player] == LINEAR:
                    positions[:, player] = project(
                        codes[:, columns], self.centre[columns], self.direction[columns]
                    )
        return locate(positions, self.kinds, self.starts, self.knots, self.mass)


@dataclass(frozen=True)
class Basis:
    """Modes of mean zero and variance one, sorted by player. The constant is left implicit."""

    axes: Axes
    player: np.ndarray  # (n_modes,)
    rank: np.ndarray  # (n_modes,) 1 for a player's strongest mode, then 2, ...
    starts: np.ndarray  # (n_modes,) where each mode begins in ``values``
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.player)

    def select(self, modes: np.ndarray) -> Basis:
        return replace(
            self, player=self.player[modes], rank=self.rank[modes], starts=self.starts[modes]
        )

    def matrix(self, player: int) -> np.ndarray:
        """The constant and a player's modes, in columns, at the levels that occur."""
        levels = np.flatnonzero(self.axes.mass[self.axes.levels(player)])
        modes = self.values[levels[:, None] + self.starts[self.player == player]]
        return np.column_stack([np.ones(len(levels)), modes])

    def evaluate(self, places: Places, dtype: Any = float) -> np.ndarray:
        """Give every mode at every row: ``(n_modes, n_rows)``."""
        out = np.empty((len(self), places.level.shape[1]), dtype)
        _interpolate(places.level, places.fraction, self.player, self.starts, self.values, out)
        return out


def project(codes: np.ndarray, centre: np.ndarray, direction: np.ndarray) -> np.ndarray:
    # Not BLAS, whose rounding would depend on the batch.
    return (np.nan_to_num(codes - centre) * direction).sum(axis=1)


def locate(
    positions: np.ndarray,
    kinds: np.ndarray,
    starts: np.ndarray,
    knots: np.ndarray,
    mass: np.ndarray,
) -> Places:
    """Place ``(n_rows, n_players)`` positions on axes that are laid out as in ``Axes``."""
    shape = positions.shape[::-1]
    places = Places(np.empty(shape, np.uint16), np.empty(shape), np.empty(shape, np.uint8))
    _locate(positions, kinds, starts, knots, mass, *places)
    return places


@kernel()
def _locate(
    positions: np.ndarray,
    kinds: np.ndarray,
    starts: np.ndarray,
    knots: np.ndarray,
    mass: np.ndarray,
    level: np.ndarray,
    fraction: np.ndarray,
    status: np.ndarray,
) -> None:
    values, lows = np.empty(_BLOCK), np.empty(_BLOCK, np.uint64)
    for start in range(0, len(positions), _BLOCK):
        count = min(_BLOCK, len(positions) - start)
        for player in range(len(kinds)):
            first, kind = starts[player], kinds[player]
            n = starts[player + 1] - first - 2
            for i in range(count):
                values[i], lows[i] = positions[start + i, player], first
            size = n
            while size > 1:  # binary searches in step, with no branch to mispredict
                half = np.uint64(size // 2)
                for i in range(count):
                    lows[i] += half * np.uint64(knots[lows[i] + half] <= values[i])
                size -= size // 2
            for i in range(count):
                x, low = values[i], np.int64(lows[i])
                at, share, state = first + n + 1, 0.0, ON_LEVEL
                inside = n > 0 and x >= knots[first] and x < knots[first + n - 1]
                if x != x:
                    at = first + n
                elif kind == LINEAR and inside:
                    at, share = low, (x - knots[low]) / (knots[low + 1] - knots[low])
                    beyond = 1 - share if low == first else share * (low == first + n - 2)
                    if beyond > 0 or share > 0:
                        state = UNFAMILIAR if beyond > _NEAR else BETWEEN_LEVELS
                elif kind == LINEAR and n > 0:
                    at, state = low, ON_LEVEL if x == knots[low] else UNFAMILIAR
                elif inside if kind == STEP else x == knots[low]:
                    at = low
                if state == ON_LEVEL and (mass[at] == 0 or at > first + n):
                    state = UNFAMILIAR
                row = start + i
                level[player, row], fraction[player, row] = at - first, share
                status[player, row] = state


@kernel()
def _interpolate(
    level: np.ndarray,
    fraction: np.ndarray,
    player: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    for mode in range(len(player)):
        j, first = np.uint64(player[mode]), np.uint64(starts[mode])
        for row in range(out.shape[1]):
            at = first + np.uint64(level[j, row])
            low = values[at]
            out[mode, row] = low + fraction[j, row] * (values[at + np.uint64(1)] - low)
