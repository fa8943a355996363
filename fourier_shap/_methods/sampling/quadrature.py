"""An RBF machine's SHAP values between two rows, by Gauss-Legendre quadrature.

With p_j and q_j a centre's factors at the explained and at a background row, that centre gives
φ_i = ∫₀¹ (p_i - q_i) Π_{j≠i} (q_j + t (p_j - q_j)) dt. The integrand is a polynomial, so ⌈d/2⌉
nodes are exact, and it is so smooth that a few usually do.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import roots_sh_legendre
from sklearn.utils import gen_batches

from ..._data.identity import row_hashes
from ..._data.tables import ArrayTable, Table
from ..._models.game import Game
from ..._models.pool import Pool
from ..._models.rows import ExplainedRows
from ..._models.structure import Rbf
from ..._models.structure.linear import as_dense
from ..._runtime import kernel, stop_if_abandoned
from ..method import Estimate, Tolerance
from .design import Contributions

_FACTOR_CELLS = 2**22  # factors held at once
_CENTRES = 128  # that a kernel carries at once, so that its products stay in the cache


class Integrator:
    """Holds each player's mean factor for every centre, which is q under the product measure."""

    def __init__(self, game: Game, model: Rbf) -> None:
        self.model = model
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


@dataclass(frozen=True)
class Quadrature:
    """The sampler's design in which one background row gives its exact values."""

    integrator: Integrator
    n_nodes: np.ndarray
    control_values: np.ndarray
    order, exact_pairs, cost = 1, True, 1

    def take(self, rows: slice) -> Quadrature:
        return Quadrature(self.integrator, self.n_nodes[rows], self.control_values[rows])

    def known_control(self, rows: ExplainedRows, rule: Tolerance) -> Estimate:
        return Estimate(self.control_values)

    def sample(self, pool: Pool, ends: np.ndarray, seeds: np.ndarray) -> Iterator[Contributions]:
        integrator, d = self.integrator, len(self.integrator.columns)
        whole = len(pool.table) <= integrator.block
        if whole:
            factors, index = integrator.factors(pool.table)
        # Otherwise a batch has no more distinct rows than a block, nearly all of them sources.
        for batch in gen_batches(len(ends), 16 * integrator.block if whole else integrator.block):
            local = ends[batch]
            n_nodes = self.n_nodes[local[:, 1] - len(pool.sources)]
            if not whole:
                rows, inverse = np.unique(local, return_inverse=True)
                factors, index = integrator.factors(pool.table.take(rows))
                local = inverse.reshape(local.shape)
            model, control = integrator.integrate(factors, index, local, n_nodes)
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
