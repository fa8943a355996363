"""SHAP values of an RBF machine.

Under the product measure they have a closed form. Under the joint measure each background row has
one, and those rows are sampled, with the product measure's values as control variate.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from .._data.tables import Table
from .._models.game import Game
from .._models.rows import ExplainedRows
from .._models.structure import Rbf
from .method import Estimate, Request, Tolerance, row_means
from .sampling.calibration import Calibration
from .sampling.quadrature import Integrator, Quadrature
from .sampling.sampler import Sampler

_N_TRIALS = 4  # background rows on which a row's number of nodes is chosen
_NODE_ERROR = 0.05  # of tol
_ERROR_MARGIN = 2  # on that error as the trials show it, since it is uneven across players


class RbfMethod:
    name, exact, typical = "RBF kernel", False, 0.0

    def __init__(self, game: Game, model: Rbf, sampler: Sampler) -> None:
        self.game, self.sampler, self.integrator = game, sampler, Integrator(game, model)
        if game.rules.joint:
            self.expected_value = game.data.weights @ game.data_outputs
        else:
            self.expected_value = self.integrator.mean.prod(axis=0) @ model.weights + model.offset

    def serves(self, request: Request) -> bool:
        return request.loss is None and request.order == 1

    def explain(self, rows: ExplainedRows, request: Request, rule: Tolerance) -> Estimate:
        n_nodes, error = (
            np.empty(len(rows), np.int64),
            np.empty((len(rows), 1, self.game.n_outputs)),
        )
        values = np.empty((len(rows), self.game.n_players, self.game.n_outputs))
        for batch in gen_batches(len(rows), self.integrator.block):
            found = self._against_mean(rows.inputs.take(batch), rule.tol)
            values[batch], n_nodes[batch], error[batch, 0] = found
        variance: Any = 0.0
        if self.game.rules.joint:
            design, prior = (
                Quadrature(self.integrator, n_nodes, values),
                Calibration(within_share=0.0),
            )
            job = (design, rows, request, rule, self.expected_value, prior)
            values, variance = self.sampler.run(*job)
        else:  # the quadrature's error in the sum is shared out
            size = np.abs(values)
            gap = (rows.outputs - self.expected_value - values.sum(axis=1))[:, None]
            values += gap * size / np.maximum(size.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return Estimate(values, variance + error * row_means(values**2)[:, None] * (values != 0))

    def _against_mean(self, inputs: Table, tol: float) -> tuple[np.ndarray, ...]:
        """Give the product measure's values, each row's nodes, and their squared relative error."""
        game, n = self.game, len(inputs)
        trials = game.inputs(game.data.table.take(slice(_N_TRIALS * game.rules.joint or 1)))
        factors, index = self.integrator.factors(trials.stack(inputs))
        sources, goals = (
            np.arange(len(trials)) if game.rules.joint else [-1],
            len(trials) + np.arange(n),
        )

        def integrals(rows: np.ndarray, count: int) -> np.ndarray:
            ends = np.column_stack(
                [np.tile(sources, len(rows)), np.repeat(goals[rows], len(sources))]
            )
            found = self.integrator.integrate(factors, index, ends, np.full(len(ends), count))[0]
            return found.reshape(len(rows), -1, found.shape[-1])

        most = (game.n_players + 1) // 2
        n_nodes, error = np.full(n, most), np.zeros((n, self.game.n_outputs))
        rows, count = np.arange(n if tol and most > 3 else 0), 2
        coarse = integrals(rows, count) if len(rows) else error
        while len(rows) and count < most:
            finer = min(count + max(count // 2, 1), most)
            fine = integrals(rows, finer)
            gap = row_means((fine - coarse) ** 2) / row_means(fine**2).clip(np.finfo(float).tiny)
            done = gap.max(axis=1) <= (_NODE_ERROR * tol) ** 2
            n_nodes[rows[done]], error[rows[done]] = count, _ERROR_MARGIN**2 * gap[done]
            rows, coarse, count = rows[~done], fine[~done], finer
        ends = np.column_stack([np.full(n, -1), goals])
        return self.integrator.integrate(factors, index, ends, n_nodes)[0], n_nodes, error
