"""Exact results on a small grid, from the model's value at every cell."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from sklearn.utils import gen_batches

from .._models.game import Game
from .._runtime import kernel
from .basis import Axes, Basis, Places
from .expansion import Expansion, tidy
from .learn_basis import Axis

MAX_CELLS = 2**22
MAX_TABLE = 2**25  # numbers in any one table
_TINY = 2**14  # a grid that costs less than a sparse fit


def fits_on_grid(axes: list[Axis], n_outputs: int) -> bool:
    """Tell whether the grid is small enough to evaluate, and likely to hold new rows."""
    cells = prod(len(axis.used) for axis in axes)
    coalition_cells = prod(len(axis.used) + 1 for axis in axes)
    table = max(coalition_cells, cells * len(axes)) * n_outputs
    if not all(axis.discrete for axis in axes) or cells > MAX_CELLS or table > MAX_TABLE:
        return False
    tiny = cells <= _TINY and coalition_cells <= 16 * _TINY
    # A small background gives even a continuous column few values, and no new row has them.
    return tiny or prod(1 - axis.novelty for axis in axes) > 0.25


class Cells:
    """The rows of the grid in C order, built a slice at a time."""

    def __init__(self, examples: list[np.ndarray]) -> None:
        self.examples = examples
        self.shape = tuple(len(rows) for rows in examples)

    @classmethod
    def of(cls, axes: Axes, game: Game) -> Cells:
        levels = grid_levels(axes, axes.locate(game.schema, game.data.codes))
        return cls([np.unique(own, return_index=True)[1].astype(np.int32) for own in levels])

    def __len__(self) -> int:
        return prod(self.shape)

    def __getitem__(self, cells: slice) -> np.ndarray:
        levels = np.unravel_index(np.arange(cells.start, cells.stop), self.shape)
        return np.column_stack([rows[at] for rows, at in zip(self.examples, levels, strict=True)])


def grid_levels(axes: Axes, places: Places) -> np.ndarray:
    """Number levels among those that occur: ``(n_players, n_rows)``. Valid on the grid only."""
    before: np.ndarray = np.cumsum(axes.mass > 0) - (axes.mass > 0)
    first = axes.starts[:-1, None]
    return before[first + places.level] - before[first]


def exact_expansion(values: np.ndarray, basis: Basis, noise: np.ndarray) -> Expansion:
    """Transform a grid of outputs, axis by axis, and keep every atom that is not rounding."""
    n_players, coef = values.ndim - 1, values
    for player in range(n_players):
        mass = basis.axes.mass[basis.axes.levels(player)]
        analysis = basis.matrix(player) * mass[mass > 0, None]
        coef = np.tensordot(coef, analysis, (0, 0))  # moves the axis to the end
    coef = coef.reshape(values.shape[-1], -1).T
    kept = 1 + np.flatnonzero((np.abs(coef[1:]) > noise).any(axis=1))
    first = np.searchsorted(basis.player, np.arange(n_players))
    atoms = np.empty((len(kept), n_players), np.int32)
    for player, rank in enumerate(np.unravel_index(kept, values.shape[:-1])):
        atoms[:, player] = np.where(rank > 0, first[player] + rank - 1, -1)
    return Expansion(basis, tidy(atoms), coef[kept], coef[0].copy())


@dataclass(frozen=True)
class ExactTable:
    """The Harsanyi dividend of every coalition at every cell.

    Each axis has a last entry for "absent", and outputs run along the final axis. A player's
    SHAP value is the sum of dividend / size over the coalitions that it is in.
    """

    dividends: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray, axes: Axes, game: Game) -> ExactTable:
        if game.rules.joint:
            worth = _joint_worth(values, axes, game)
        else:
            worth = values
            for player in range(game.n_players):
                mass = axes.mass[axes.levels(player)]
                mean = np.expand_dims(np.tensordot(mass[mass > 0], worth, (0, player)), player)
                worth = np.concatenate([worth, mean], axis=player)
        for player in range(game.n_players):
            along = np.moveaxis(worth, player, 0)
            along[:-1] -= along[-1]
            if (np.ptp(values, axis=player) <= game.noise).all():
                along[:-1] = 0  # ignored by the model: exactly zero, not rounding
        return cls(worth)

    @property
    def expected_value(self) -> np.ndarray:
        return self.dividends.reshape(-1, self.dividends.shape[-1])[-1].copy()

    @cached_property
    def shap_table(self) -> np.ndarray:
        """SHAP values at every cell: ``(n_cells, n_players, n_outputs)``."""
        *extent, n_outputs = self.dividends.shape
        present = np.ix_(*[(np.arange(n) < n - 1).astype(np.int8) for n in extent])
        shares = self.dividends / np.maximum(sum(present), 1)[..., None]
        table = np.empty((prod(n - 1 for n in extent), len(extent), n_outputs))
        for player in range(len(extent)):
            own = shares[(slice(None),) * player + (slice(-1),)]
            for other in range(player + 1, len(extent)):
                own = _with_or_without(own, other)
            table[:, player] = own.reshape(-1, n_outputs)
            shares = _with_or_without(shares, player)
        return table

    def shap_values(self, levels: np.ndarray) -> np.ndarray:
        shape = [n - 1 for n in self.dividends.shape[:-1]]
        return self.shap_table.take(np.ravel_multi_index(tuple(levels), shape), axis=0)

    def pair_indices(self, levels: np.ndarray) -> np.ndarray:
        """Shapley interaction indices above the diagonal: ``(n_rows, d, d, n_outputs)``."""
        *extent, n_outputs = self.dividends.shape
        d, absent = len(extent), np.array(extent) - 1
        member = (np.arange(2**d)[:, None] >> np.arange(d)) & 1
        share = 1 / np.maximum(member.sum(axis=1) - 1, 1)
        steps = (levels.T - absent) * _strides(extent)
        flat = self.dividends.reshape(-1, n_outputs)
        out = np.zeros((len(steps), d, d, n_outputs))
        first, second = np.triu_indices(d, 1)
        pairs = (member[:, first] & member[:, second]).T * share
        for batch in gen_batches(len(steps), max(1, 2**20 // (2**d * n_outputs))):
            dividends = flat[len(flat) - 1 + member @ steps[batch].T]
            out[batch, first, second] = np.tensordot(pairs, dividends, 1).transpose(1, 0, 2)
        return out


def _with_or_without(shares: np.ndarray, axis: int) -> np.ndarray:
    before = (slice(None),) * axis
    return shares[(*before, slice(-1))] + shares[(*before, slice(-1, None))]


def _strides(shape: list[int] | np.ndarray) -> np.ndarray:
    return np.append(np.cumprod(shape[:0:-1])[::-1], 1).astype(np.int64)


def _joint_worth(values: np.ndarray, axes: Axes, game: Game) -> np.ndarray:
    """The mean output with each coalition fixed at each of its cells."""
    shape, n_outputs = np.array(values.shape[:-1]), values.shape[-1]
    levels = grid_levels(axes, axes.locate(game.schema, game.data.codes))
    cells, inverse = np.unique(np.ravel_multi_index(tuple(levels), shape), return_inverse=True)
    weights = np.bincount(inverse, game.data.weights)
    strides = _strides(shape)
    offsets = np.array(np.unravel_index(cells, shape)) * strides[:, None]
    worth = np.empty((n_outputs, prod(shape + 1)))
    scratch = np.zeros(prod(shape))
    for k in range(n_outputs):
        grid = values[..., k].ravel()
        for masks in gen_batches(2 ** len(shape), 64):  # short calls, so that Ctrl-C gets through
            coalitions = (masks.start, masks.stop, shape, strides, _strides(shape + 1))
            _average(grid, offsets, weights, *coalitions, scratch, worth[k])
    return np.ascontiguousarray(worth.T).reshape(*(shape + 1), n_outputs)


@kernel(fastmath={"contract"})
def _average(
    grid: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    first_mask: int,
    end_mask: int,
    shape: np.ndarray,
    strides: np.ndarray,
    out_strides: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each coalition, average ``grid`` over the background's cells in the other players."""
    for mask in range(first_mask, end_mask):
        size = 1
        for player in range(len(shape)):
            size *= shape[player] if mask >> player & 1 else 1
        source, target = np.zeros(size, np.int64), np.full(size, len(out) - 1)
        rest = np.zeros(len(weights), np.int64)
        filled = 1
        for player in range(len(shape) - 1, -1, -1):
            if mask >> player & 1:
                for level in range(shape[player] - 1, -1, -1):
                    away = (shape[player] - level) * out_strides[player]
                    for cell in range(filled):
                        source[level * filled + cell] = source[cell] + level * strides[player]
                        target[level * filled + cell] = target[cell] - away
                filled *= shape[player]
            else:
                for row in range(len(rest)):
                    rest[row] += offsets[player, row]
        for row in range(len(rest)):  # rows that agree outside the coalition are summed once
            scratch[rest[row]] += weights[row]
        total = np.zeros(size)
        for offset in rest:
            weight = scratch[offset]
            if weight > 0:
                scratch[offset] = 0
                for cell in range(size):
                    total[cell] += weight * grid[np.uint64(offset + source[cell])]
        for cell in range(size):
            out[target[cell]] = total[cell]
