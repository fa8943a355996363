"""The finite product space on which the paper's bounds hold, and the weights that they share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np
from sklearn.utils import gen_batches

from .._data.schema import Schema
from .._data.tables import Table
from .._models.game import Game
from .._models.rows import admit
from .basis import ON_LEVEL, STEP, Places
from .expansion import Readout
from .fit import Fit, constant_in_bins
from .grid import MAX_CELLS, MAX_TABLE, Cells, grid_levels

_BATCH = 4096


@dataclass(frozen=True)
class Domain:
    """Every combination of the background's levels, under the product of their marginals."""

    fit: Fit
    schema: Schema
    joint: bool

    def __post_init__(self) -> None:
        if self.joint:
            raise ValueError(
                "The bounds hold for measure='product' only, and this surrogate was fitted with "
                "measure='joint'."
            )
        if not self.fit.discrete.all():
            raise ValueError(
                f"The bounds hold for discrete features only, and {self._names(~self.fit.discrete)}"
                " have too many values. Bin them for the model, and pass the same edges as bins."
            )
        if self.fit.on_grid and self.fit.table is None:
            raise self._varies_in_bins()
        most = min(MAX_CELLS, MAX_TABLE // self.fit.residual.size)
        if prod(self.shape) > most:
            raise ValueError(
                f"The grid has {prod(self.shape):,} cells, and the bounds are limited to {most:,}. "
                "Use fewer features or coarser bins."
            )

    @cached_property
    def marginals(self) -> list[np.ndarray]:
        axes = self.fit.basis.axes
        return [mass[mass > 0] for mass in np.split(axes.mass, axes.starts[1:-1])]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.marginals))

    @property
    def weights(self) -> np.ndarray:
        """The probability of each cell, in C order."""
        return reduce(np.kron, self.marginals, np.ones(1))

    def cells(self, game: Game) -> Cells:
        return Cells.of(self.fit.basis.axes, game)

    def locate(self, table: Table) -> Places:
        """Place rows on the grid, and refuse those that are off it."""
        places = self.fit.basis.axes.locate(self.schema, self.schema.encode(table))
        off = places.status != ON_LEVEL
        if off.any():
            raise ValueError(
                f"The bounds hold on the grid only, and {off.any(axis=0).sum()} of {len(table)} "
                f"rows have a value that the background lacks in {self._names(off.any(axis=1))}."
            )
        return places

    def check_bins(self, game: Game, table: Table, places: Places) -> None:
        """Refuse rows at which the model differs from the cell that stands for them."""
        axes = self.fit.basis.axes
        if STEP in axes.kinds:
            pairs = zip(self.cells(game).examples, grid_levels(axes, places), strict=True)
            index = np.column_stack([rows[at] for rows, at in pairs])
            given, cells = admit(game, table).outputs, game.evaluate_data(index)
            if not game.fingerprint.agrees(given, cells, game.opened.rounding):
                raise self._varies_in_bins()

    def residual_energy(self, game: Game) -> np.ndarray:
        """The variance of model minus surrogate over the whole grid, for each output."""
        cells, weights = self.cells(game), self.weights
        gap = game.evaluate_data(cells, "Evaluating the grid")
        basis, grid = self.fit.basis, gap.reshape(*self.shape, -1)
        if STEP in basis.axes.kinds and not constant_in_bins(game, basis, grid):
            raise self._varies_in_bins()
        for batch in gen_batches(len(cells), game.batch_size):
            gap[batch] -= self.fit.expansion.predict(self.schema, game.data.codes_of(cells[batch]))
        gap -= weights @ gap  # a constant has no SHAP value
        return weights @ gap**2

    def weight_norms(self, places: Places) -> np.ndarray:
        """The root of the sum of w_k² over the atoms that can be wrong: ``(n_rows, n_players)``.

        Those are the dropped atoms where the kept ones are exact, and all after least squares.
        """
        axes, expansion = self.fit.basis.axes, self.fit.expansion
        kept = self._kept_weights if self.fit.on_grid else None
        squares = np.empty(places.level.shape[::-1])
        for batch in gen_batches(len(squares), _BATCH):
            block = Places(*(np.ascontiguousarray(part[:, batch]) for part in places))
            squares[batch] = _sum_over_all_atoms(axes.mass[axes.starts[:-1, None] + block.level])
            if kept is not None:
                squares[batch] *= 1 + 1e-13  # so that rounding in the difference errs upwards
                squares[batch] -= kept.apply(expansion.basis.evaluate(block) ** 2)[..., 0]
        return np.sqrt(squares.clip(0))

    @cached_property
    def _kept_weights(self) -> Readout:
        """Turns squared modes into each player's sum of w_k² over the kept atoms."""
        expansion = self.fit.expansion
        orders, supports = expansion.orders, expansion.supports
        starts = np.append(0, np.cumsum(orders))
        weights = np.repeat(1 / orders**2, orders)[:, None]
        players = supports[supports >= 0].astype(np.int32)
        return Readout(expansion.atoms, starts, players, weights, len(self.shape))

    def _names(self, marked: np.ndarray) -> list[str]:
        return [self.schema.players[player] for player in np.flatnonzero(marked)[:10]]

    def _varies_in_bins(self) -> ValueError:
        return ValueError(
            f"The model varies inside the bins of {self._names(self.fit.basis.axes.kinds == STEP)},"
            " so it is not a function on the grid, and the bounds do not hold for it."
        )


def _sum_over_all_atoms(mass: np.ndarray) -> np.ndarray:
    """Sum w_k² over a complete basis, from each level's probability ``(n_players, n_rows)``.

    The squares of a player's modes add up to a = 1 / mass - 1, whichever modes they are. So the
    atoms of player i and s others add up to a_i e_s(the others' a), with e_s the elementary
    symmetric polynomial.
    """
    a = (1 / mass - 1).clip(0)
    varying = np.flatnonzero(a.any(axis=1))
    sums = np.zeros(a.shape)
    for player in varying:
        symmetric = np.zeros((len(varying), a.shape[1]))
        symmetric[0] = 1
        for other in varying[varying != player]:
            symmetric[1:] += a[other] * symmetric[:-1]
        sums[player] = a[player] * (np.arange(1.0, len(varying) + 1) ** -2 @ symmetric)
    return sums.T
