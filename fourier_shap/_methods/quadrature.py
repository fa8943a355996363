"""SHAP values of an RBF machine, by Gauss-Legendre quadrature.

With p_j and q_j a centre's factors at the explained and at a background row, that pair gives
φ_i = ∫₀¹ (p_i - q_i) Π_{j≠i} (q_j + t (p_j - q_j)) dt. The integrand is a polynomial, so ⌈d/2⌉
nodes are exact, and it is so smooth that a few usually do. Under the product measure q is a mean.
Under the joint measure the background rows are sampled, with that mean as control variate.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import roots_sh_legendre
from sklearn.utils import gen_batches

from .._data.identity import row_hashes
from .._data.tables import ArrayTable, Table
from .._models.game import Game
from .._models.pool import Pool
from .._models.rows import ExplainedRows
from .._models.structure import Rbf
from .._models.structure.linear import as_dense
from .._runtime import kernel, stop_if_abandoned
from .method import Estimate, Request, Tolerance, row_means
from .sampling.calibration import Calibration
from .sampling.design import Contributions
from .sampling.sampler import Sampler

_FACTOR_CELLS = 2**22  # factors held at once
_CENTRES = 128  # that a kernel carries at once, so that its products stay in the cache
_N_TRIALS = 4  # background rows on which a row's number of nodes is chosen
_NODE_ERROR = 0.05  # of tol
_ERROR_MARGIN = 2  # on that error as the trials show it, since it is uneven across players


class RbfMethod:
    name, exact = "RBF kernel", False

    def __init__(self, game: Game, model: Rbf, sampler: Sampler) -> None:
        self.game, self.model, self.sampler = game, model, sampler
        owner = game.opened.used_owner
        self.columns = [np.flatnonzero(owner == player) for player in range(game.n_players)]
        self.weights = np.ascontiguousarray(model.weights.T)
        self.block = max(_FACTOR_CELLS // (game.n_players * len(model.centres)), 2)
        self.mean = np.zeros((game.n_players, len(model.centres)))
        for batch, inputs in game.data_inputs_by_batch():
            for some in gen_batches(len(inputs), self.block):
                factors, index = self.factors(inputs.take(some))
                for player, rows in enumerate(index.T):
                    mass = np.bincount(rows - rows.min(), game.data.weights[batch][some])
                    self.mean[player] += mass @ factors[rows.min() : rows.max() + 1]
        self.expected_value = self.weights @ self.mean.prod(axis=0) + model.offset
        if game.rules.joint:
            self.expected_value = game.data.weights @ game.data_outputs

    def serves(self, request: Request) -> bool:
        return request.loss is None and request.order == 1

    def explain(self, rows: ExplainedRows, request: Request, rule: Tolerance) -> Estimate:
        n_nodes, error = np.empty(len(rows), np.int64), np.empty((len(rows), 1, len(self.weights)))
        values = np.empty((len(rows), *self.mean.shape[:1], len(self.weights)))
        for batch in gen_batches(len(rows), self.block):
            found = self._against_mean(rows.inputs.take(batch), rule.tol)
            values[batch], n_nodes[batch], error[batch, 0] = found
        variance: Any = 0.0
        if self.game.rules.joint:
            design, prior = Quadrature(self, n_nodes, values), Calibration(within_share=0.0)
            job = (design, rows, request, rule, self.expected_value, prior)
            values, variance = self.sampler.run(*job)
        else:  # the quadrature's error in the sum is shared out
            size = np.abs(values)
            gap = (rows.outputs - self.expected_value - values.sum(axis=1))[:, None]
            values += gap * size / np.maximum(size.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return Estimate(values, variance + error * row_means(values**2)[:, None] * (values != 0))

    def factors(self, inputs: Table) -> tuple[np.ndarray, np.ndarray]:
        """Give each distinct cell's factor for every centre, and their places ``(n_rows, d)``."""
        X, model = as_dense(inputs.view()), self.model
        blocks, index, count = [], np.empty((len(X), len(self.columns)), np.int32), 0
        for player, columns in enumerate(self.columns):
            hashes = (
                row_hashes(ArrayTable(X[:, columns])) if len(columns) != 1 else X[:, columns[0]]
            )
            _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
            root = np.sqrt(model.gamma[columns])
            cells, centres = X[first][:, columns] * root, model.centres[:, columns] * root
            blocks.append(-cdist(cells, centres, "sqeuclidean"))
            index[:, player], count = count + inverse, count + len(first)
        exponents = np.concatenate(blocks)
        return np.exp(exponents, out=exponents), index

    def integrate(
        self, factors: np.ndarray, index: np.ndarray, ends: np.ndarray, n_nodes: np.ndarray
    ) -> np.ndarray:
        """Give the values and the control's ``(2, n_pairs, d, n_outputs)``; row -1 is the mean."""
        stop_if_abandoned()
        out = np.zeros((2, len(ends), len(self.columns), len(self.weights)))
        nodes = _node_table(int(n_nodes.max()))
        _integrate(
            factors, index, self.mean, ends.astype(np.int64), n_nodes, nodes, self.weights, out
        )
        return out

    def _against_mean(self, inputs: Table, tol: float) -> tuple[np.ndarray, ...]:
        """Give the product measure's values, each row's nodes, and their squared relative error."""
        game, n = self.game, len(inputs)
        trials = game.inputs(game.data.table.take(slice(_N_TRIALS * game.rules.joint or 1)))
        factors, index = self.factors(trials.stack(inputs))
        sources, goals = (
            np.arange(len(trials)) if game.rules.joint else [-1],
            len(trials) + np.arange(n),
        )

        def integrals(rows: np.ndarray, count: int) -> np.ndarray:
            ends = np.column_stack(
                [np.tile(sources, len(rows)), np.repeat(goals[rows], len(sources))]
            )
            found = self.integrate(factors, index, ends, np.full(len(ends), count))[0]
            return found.reshape(len(rows), -1, found.shape[-1])

        most = (game.n_players + 1) // 2
        n_nodes, error = np.full(n, most), np.zeros((n, len(self.weights)))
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
        return self.integrate(factors, index, ends, n_nodes)[0], n_nodes, error


@dataclass(frozen=True)
class Quadrature:
    """The sampler's design in which one background row gives its exact values."""

    method: RbfMethod
    n_nodes: np.ndarray
    control_values: np.ndarray
    order, exact_pairs, cost = 1, True, 1

    def take(self, rows: slice) -> Quadrature:
        return Quadrature(self.method, self.n_nodes[rows], self.control_values[rows])

    def known_control(self, rows: ExplainedRows, rule: Tolerance) -> Estimate:
        return Estimate(self.control_values)

    def sample(self, pool: Pool, ends: np.ndarray, seeds: np.ndarray) -> Iterator[Contributions]:
        method, d = self.method, len(self.method.columns)
        whole = len(pool.table) <= method.block
        if whole:
            factors, index = method.factors(pool.table)
        # Otherwise a batch has no more distinct rows than a block, nearly all of them sources.
        for batch in gen_batches(len(ends), 16 * method.block if whole else method.block):
            local = ends[batch]
            n_nodes = self.n_nodes[local[:, 1] - len(pool.sources)]
            if not whole:
                rows, inverse = np.unique(local, return_inverse=True)
                factors, index = method.factors(pool.table.take(rows))
                local = inverse.reshape(local.shape)
            model, control = method.integrate(factors, index, local, n_nodes)
            pool.report(len(local))
            terms = np.tile(np.arange(d, dtype=np.int32), (len(local), 1))
            yield Contributions(
                terms, np.full(len(local), d), model, control, np.ones(len(local), int)
            )


@lru_cache(maxsize=16)
def _node_table(most: int) -> np.ndarray:
    """Give ``table[n]``: the n nodes on [0, 1], and their weights."""
    table = np.zeros((most + 1, 2, most))
    for count in range(1, most + 1):
        table[count, :, :count] = roots_sh_legendre(count)
    return table


@kernel(fastmath={"contract", "reassoc"})
def _integrate(
    factors: np.ndarray,
    index: np.ndarray,
    mean: np.ndarray,
    ends: np.ndarray,
    n_nodes: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """The control keeps the mean in the product, and the background row in (p_i - q_i) alone."""
    d, n_centres = mean.shape
    q, gap = np.zeros((d, _CENTRES)), np.zeros((d, _CENTRES))
    integral, at_mean = np.zeros((d, _CENTRES)), np.zeros((d, _CENTRES))
    prefix, suffix = np.ones((d + 1, _CENTRES)), np.empty(_CENTRES)
    for first in range(0, n_centres, _CENTRES):
        start, count = np.uint64(first), min(_CENTRES, n_centres - first)
        for pair in range(len(ends)):
            source, goal = ends[pair, 0], ends[pair, 1]
            new_goal = pair == 0 or goal != ends[pair - 1, 1]
            for to_mean in (True, False):
                if (to_mean and not new_goal) or (source < 0 and not to_mean):
                    continue
                target = at_mean if to_mean else integral
                for j in range(d):
                    own = factors[index[goal, j]]
                    other = mean[j] if to_mean else factors[index[source, j]]
                    for s in range(count):
                        q[j, s] = other[start + np.uint64(s)]
                        gap[j, s] = own[start + np.uint64(s)] - q[j, s]
                        target[j, s] = 0
                for node in range(n_nodes[pair]):
                    t, weight = nodes[n_nodes[pair], 0, node], nodes[n_nodes[pair], 1, node]
                    for j in range(d):
                        for s in range(count):
                            prefix[j + 1, s] = prefix[j, s] * (q[j, s] + t * gap[j, s])
                    for s in range(count):
                        suffix[s] = weight
                    for j in range(d - 1, -1, -1):
                        for s in range(count):
                            target[j, s] += prefix[j, s] * suffix[s]
                            suffix[s] *= q[j, s] + t * gap[j, s]
            target = at_mean if source < 0 else integral
            for j in range(d):
                for k in range(len(weights)):
                    value = control = 0.0
                    for s in range(count):
                        step = weights[k, start + np.uint64(s)] * gap[j, s]
                        value += step * target[j, s]
                        control += step * at_mean[j, s]
                    out[0, pair, j, k] += value
                    out[1, pair, j, k] += control
