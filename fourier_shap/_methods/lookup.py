"""Values that need no model call: looked up in a grid's table, or read off the surrogate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from .._data.schema import Schema
from .._data.tables import Table
from .._fourier.basis import EXACT, ON_LEVEL, UNFAMILIAR, Axes, Places
from .._fourier.closed_form import ClosedForm
from .._fourier.expansion import Expansion, Readout
from .._fourier.fit import Fit
from .._fourier.grid import ExactTable, grid_levels
from .._models.game import Game
from .._runtime import map_chunks, progress_bar
from .._shapley import lay_out
from .method import Request

MANY_LEVELS = 64  # a column with more may be an identifier
# The atoms of a complete grid that serve the rows off it.
_CONTROL_ATOMS, _CONTROL_ORDER = 1024, 6


class Reading(NamedTuple):
    values: np.ndarray
    exact: np.ndarray  # (n_rows,) from the grid's table
    unlike: np.ndarray  # (n_rows,) unlike the background
    culprits: np.ndarray  # (n_players,) made some row so

    def describe_unlike(self, schema: Schema) -> str:
        names = [schema.players[player] for player in np.flatnonzero(self.culprits)]
        return (
            f"{self.unlike.sum()} of {len(self.unlike)} rows have values unlike the "
            f"background's (new, missing, far out of range or off its grid) in {names[:10]}."
        )


@dataclass(frozen=True)
class Lookup:
    schema: Schema
    closed_form: ClosedForm
    table: ExactTable | None
    truncated: bool  # tol=None reads the expansion, although there is a table
    expected_value: np.ndarray

    @classmethod
    def of(cls, game: Game, fit: Fit, expected: np.ndarray | None) -> Lookup:
        expansion = fit.expansion
        if fit.on_grid and not fit.truncated:
            expansion = expansion.subset(expansion.strongest(_CONTROL_ATOMS, _CONTROL_ORDER))
        if fit.table is not None:
            expected = fit.table.expected_value
        elif expected is None:
            expected = game.background.weights @ game.background_outputs
            if not game.rules.joint:  # that background is only a sample, but the intercept is exact
                fitted = expansion.predict(game.schema, game.background.codes).mean(axis=0)
                expected = expected + expansion.intercept - fitted
        closed_form = ClosedForm.from_game(expansion, game)
        return cls(game.schema, closed_form, fit.table, fit.truncated, expected)

    @property
    def expansion(self) -> Expansion:
        return self.closed_form.expansion

    @property
    def axes(self) -> Axes:
        return self.expansion.basis.axes

    def read(self, table: Table, request: Request) -> Reading:
        """Give the table's values for rows on the grid, and the surrogate's for the others."""
        n, d, n_outputs = len(table), len(self.schema.players), len(self.expected_value)
        width = max(len(self.schema.columns) * n_outputs, len(self.expansion.basis) // 2)
        size = min(2**19 // width, 4096) // d ** (request.order - 1) or 1
        if n <= size:
            return _read_block((self, request), table)
        batches = list(gen_batches(n, size * (4 if request.order == 1 else 1)))
        blocks = map_chunks(_read_block, (self, request), map(table.take, batches), request.n_jobs)
        values = np.empty((n, *[d] * request.order, n_outputs))
        whole = Reading(values, np.empty(n, bool), np.empty(n, bool), np.zeros(d, bool))
        with progress_bar(request.verbose, "Reading", n, "row") as bar:
            for batch, block in zip(batches, blocks, strict=True):
                values[batch], whole.exact[batch], whole.unlike[batch] = block[:3]
                whole.culprits[block.culprits] = True
                bar.update(len(block.values))
        return whole

    def of_surrogate(self, places: Places, order: int) -> np.ndarray:
        values = self.expansion.read(self._values, places)
        if order == 1:
            return values
        pairs = self.expansion.read(self._pairs, places)
        return lay_out(pairs.reshape(len(pairs), -1, *values.shape[1:]), values)

    def of_table(self, levels: np.ndarray, order: int) -> np.ndarray:
        assert self.table is not None
        values = self.table.shap_values(levels)
        return values if order == 1 else lay_out(self.table.pair_indices(levels), values)

    @cached_property
    def _values(self) -> Readout:
        return self.closed_form.readout(1)

    @cached_property
    def _pairs(self) -> Readout:
        return self.closed_form.readout(2)

    @cached_property
    def _doubtful_from(self) -> np.ndarray:
        """The status from which each player makes a row unlike the background."""
        worst = np.full(len(self.axes.kinds), UNFAMILIAR if self.table is None else ON_LEVEL + 1)
        # An identifier is new in every row, and harmless if the model was seen to ignore it.
        many = (self.axes.kinds == EXACT) & (np.diff(self.axes.starts) > MANY_LEVELS)
        many[self.expansion.basis.player] = False
        return np.where(many & (self.table is None), UNFAMILIAR + 1, worst)[:, None]


def _read_block(shared: tuple[Lookup, Request], table: Table) -> Reading:
    lookup, request = shared
    places = lookup.axes.locate(lookup.schema, lookup.schema.encode(table))
    has_table = lookup.table is not None and not (request.tol is None and lookup.truncated)
    exact = places.status.max(axis=0) == ON_LEVEL if has_table else np.zeros(len(table), bool)
    if not exact.any():
        values = lookup.of_surrogate(places, request.order)
    elif exact.all():
        values = lookup.of_table(grid_levels(lookup.axes, places), request.order)
    else:
        values = lookup.of_table(grid_levels(lookup.axes, places) * exact, request.order)
        off = Places(*(part.compress(~exact, axis=1) for part in places))
        values[~exact] = lookup.of_surrogate(off, request.order)
    unlike: Any = places.status >= lookup._doubtful_from
    return Reading(values, exact, unlike.any(axis=0), unlike.any(axis=1))
