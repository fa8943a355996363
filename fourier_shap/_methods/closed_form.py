"""Methods for models that already are sparse expansions: linear models and trees."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from .._models.game import Game
from .._models.rows import ExplainedRows
from .._models.structure import Affine, TreeSum
from .._models.structure.linear import as_floats
from .._shapley import lay_out
from .method import Estimate, Request, Tolerance, row_means, weighted_median
from .trees import TreeShap

_N_TYPICAL = 32


class LinearMethod:
    """φ_j = Σ w_c (x_c - mean_c) over player j's columns, under either measure."""

    name, exact, typical = "linear, exact", True, 0.0

    def __init__(self, game: Game, model: Affine) -> None:
        weights, owner = game.data.weights, game.opened.used_owner
        self.mean = sum(weights[b] @ as_floats(t.view()) for b, t in game.data_inputs_by_batch())
        self.expected_value = self.mean @ model.weights + model.offset
        # From columns to (player, output), so that a one-hot block is summed on the way.
        self.shape = (game.n_players, game.n_outputs)
        column, output = np.nonzero(model.weights * (owner >= 0)[:, None])
        cells = (column, owner[column] * game.n_outputs + output)
        shape = (len(owner), game.n_players * game.n_outputs)
        self.matrix = sparse.csr_array((model.weights[column, output], cells), shape)

    def serves(self, request: Request) -> bool:
        return request.loss is None

    def explain(self, rows: ExplainedRows, request: Request, rule: Tolerance) -> Estimate:
        inputs = as_floats(rows.inputs.view())
        if sparse.issparse(inputs):
            values = (inputs @ self.matrix).toarray()
            values -= self.mean @ self.matrix
        else:
            values = (inputs - self.mean) @ self.matrix
        values = values.reshape(len(rows), *self.shape)
        if request.order == 2:
            values = lay_out(np.zeros((len(rows), self.shape[0], *self.shape)), values)
        return Estimate(values)


class TreeMethod:
    def __init__(self, game: Game, model: TreeSum) -> None:
        self.trees = trees = model.trees
        first = trees.inputs(game.opened.sample.view())
        background = np.empty((len(game.data), first.shape[1]), first.dtype)
        for batch, table in game.data_inputs_by_batch():
            background[batch] = trees.inputs(table.view())
        measure = "joint" if game.rules.joint else "product"
        players = (game.opened.steps.owner, game.n_players)
        self.shap = TreeShap(
            trees, *players, background, game.data.weights, measure, game.rules.seed
        )
        self.first_rows = background[:_N_TYPICAL].copy()
        self.first_weights = game.data.weights[:_N_TYPICAL]
        self.exact, self.expected_value = self.shap.exact, self.shap.expected_value
        self.name = "trees, exact" if self.exact else "trees, sampled"

    def serves(self, request: Request) -> bool:
        return request.loss is None

    def explain(self, rows: ExplainedRows, request: Request, rule: Tolerance) -> Estimate:
        inputs = self.trees.inputs(rows.inputs.view())
        if request.order == 1:
            return Estimate(*self.shap.explain(inputs, 1, rule.allowed, request.n_jobs))
        return Estimate(*self.shap.matrices(inputs, rule.allowed, request.n_jobs))

    @cached_property
    def typical(self) -> np.ndarray:
        """Measured on a few background rows, from their first samples."""

        def any_error(values: np.ndarray) -> np.ndarray:
            return np.full((len(values), values.shape[-1]), np.inf)

        values, variance = self.shap.explain(self.first_rows, 1, any_error)
        squares = row_means(values**2 - (0 if variance is None else variance))
        return weighted_median(squares, self.first_weights)
