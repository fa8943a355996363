"""SHAP values that need no model call: looked up in a grid's table, or read off the expansion."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.schema import Schema
from .._fourier.basis import EXACT, ON_LEVEL, UNFAMILIAR, Axes, Places
from .._fourier.closed_form import ClosedForm
from .._fourier.expansion import Readout
from .._fourier.grid import ExactTable, grid_levels

MANY_LEVELS = 64  # a column with more may be an identifier


@dataclass(frozen=True)
class Reader:
    """The tables of a fitted explainer."""

    schema: Schema
    closed_form: ClosedForm
    table: ExactTable | None
    truncated: bool  # tol=None reads the expansion, although there is a table
    expected_value: np.ndarray

    @property
    def axes(self) -> Axes:
        return self.closed_form.expansion.basis.axes

    @cached_property
    def _values(self) -> Readout:
        return self.closed_form.readout(1)

    @cached_property
    def _pairs(self) -> Readout:
        return self.closed_form.readout(2)

    def surrogate_values(self, places: Places) -> np.ndarray:
        return self.closed_form.expansion.read(self._values, places)

    def surrogate_pairs(self, places: Places) -> np.ndarray:
        """Shapley interaction indices above the diagonal: ``(n_rows, d, d, n_outputs)``."""
        d = len(self.schema.players)
        pairs = self.closed_form.expansion.read(self._pairs, places)
        return pairs.reshape(len(pairs), d, d, -1)

    def on_grid(self, places: Places, tol: float | None) -> np.ndarray:
        """Mark the rows that the exact table serves."""
        if self.table is None or (tol is None and self.truncated):
            return np.zeros(places.status.shape[1], bool)
        return places.status.max(axis=0) == ON_LEVEL

    def read(self, places: Places, on_grid: np.ndarray, pairs: bool = False) -> np.ndarray:
        """Give the table's values or pair indices on the grid, and the surrogate's elsewhere."""
        approximate = self.surrogate_pairs if pairs else self.surrogate_values
        if self.table is None or not on_grid.any():
            return approximate(places)
        exact = self.table.pair_indices if pairs else self.table.shap_values
        levels = grid_levels(self.axes, places)
        if on_grid.all():
            return exact(levels)
        result = exact(np.where(on_grid, levels, 0))
        result[~on_grid] = approximate(Places(*(a.compress(~on_grid, axis=1) for a in places)))
        return result

    @cached_property
    def _doubtful_from(self) -> np.ndarray:
        """The status from which each player makes a row unlike the background."""
        worst = np.full(len(self.axes.kinds), UNFAMILIAR if self.table is None else ON_LEVEL + 1)
        # An identifier is new in every row, and harmless if the model was seen to ignore it.
        many = (self.axes.kinds == EXACT) & (np.diff(self.axes.starts) > MANY_LEVELS)
        many[self.closed_form.expansion.basis.player] = False
        return np.where(many & (self.table is None), UNFAMILIAR + 1, worst)[:, None]

    def unlike_background(self, places: Places) -> np.ndarray:
        """Mark the cells ``(n_players, n_rows)`` of which the surrogate knows nothing."""
        return places.status >= self._doubtful_from
