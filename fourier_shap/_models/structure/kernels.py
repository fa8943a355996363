"""Kernel machines with the radial basis function: sums of one product for each centre."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from ..layers import own_class
from .linear import Affine, as_dense, rounding_of
from .parts import Along

_BLOCK = 2**20  # rows times centres
MAX_COLUMNS = 2**12


@dataclass(frozen=True)
class Rbf:
    """offset + Σ_s weights_s exp(-Σ_c gamma_c (x_c - centres_sc)²)"""

    centres: np.ndarray  # (n_centres, n_columns)
    gamma: np.ndarray  # (n_columns,)
    weights: np.ndarray  # (n_centres, n_scores)
    offset: np.ndarray  # (n_scores,)
    rounding: float
    name = "RBF kernel"

    @property
    def width(self) -> int:
        return len(self.centres)

    @property
    def used(self) -> np.ndarray:
        return self.gamma > 0

    def scores(self, X: Any) -> np.ndarray:
        out = np.empty((X.shape[0], len(self.offset)))
        for batch in gen_batches(len(out), max(_BLOCK // len(self.centres), 1)):
            out[batch] = self._head(self._exponent.scores(self._with_squares(X[batch])))
        return out

    def along(self, X: Any, owner: np.ndarray, n_players: int) -> Along:
        step = self._exponent.along(self._with_squares(X), np.tile(owner, 2), n_players)
        return lambda paths: self._head(step(paths))

    def mapped(self, matrix: np.ndarray, offset: np.ndarray) -> Rbf:
        weights = self.weights @ matrix
        kept = weights.any(axis=1) | ~weights.any()
        offset = self.offset @ matrix + offset
        return replace(self, centres=self.centres[kept], weights=weights[kept], offset=offset)

    @cached_property
    def _middle(self) -> np.ndarray:
        return self.centres.mean(axis=0)  # removed first, or the squares would cancel badly

    @cached_property
    def _exponent(self) -> Affine:
        """The exponent is affine in the columns and their squares."""
        centres, gamma = self.centres - self._middle, self.gamma[:, None]
        weights = np.vstack([2 * gamma * centres.T, np.tile(-gamma, len(centres))])
        return Affine(weights, -(centres**2) @ self.gamma, self.rounding)

    def _with_squares(self, X: Any) -> np.ndarray:
        centred = as_dense(X) - self._middle
        return np.hstack([centred, centred**2])

    def _head(self, exponents: np.ndarray) -> np.ndarray:
        return np.exp(exponents, out=exponents) @ self.weights + self.offset


def read_rbf(model: Any, X: Any) -> Rbf | None:
    """Read the sum over centres. An SVC of several classes has one for each pair of them."""
    name = own_class(model)
    if X.shape[1] > MAX_COLUMNS:
        return None
    if name == "GaussianProcessRegressor":
        return _read_process(model, X)
    if name == "KernelRidge" and model.kernel == "rbf":
        centres, gamma = model.X_fit_, model.gamma or 1 / X.shape[1]
        weights, offset = model.dual_coef_.reshape(centres.shape[0], -1), 0.0
    elif name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM") and model.kernel == "rbf":
        centres, gamma = model.support_vectors_, model._gamma  # "scale" has no public value
        weights, offset = _pairwise_weights(model), model.intercept_
    else:
        return None
    rounding = rounding_of(X, centres)
    gammas, offsets = np.full(X.shape[1], float(gamma)), np.zeros(weights.shape[1]) + offset
    return Rbf(as_dense(centres).copy(), gammas, np.array(weights, float), offsets, rounding)


def _pairwise_weights(model: Any) -> np.ndarray:
    dual = as_dense(model.dual_coef_)
    if len(dual) == 1:
        return dual.T
    classes = np.repeat(np.arange(len(dual) + 1), model.n_support_)
    pairs = combinations(range(len(dual) + 1), 2)
    return np.column_stack(
        [dual[j - 1] * (classes == i) + dual[i] * (classes == j) for i, j in pairs]
    )


def _read_process(model: Any, X: Any) -> Rbf | None:
    """Read the mean of a process whose kernel is one RBF, scaled and shifted by constants."""
    terms = [model.kernel_, *model.kernel_.get_params().values()]
    radial = [term for term in terms if own_class(term) == "RBF"]
    if len(radial) != 1:
        return None
    centres = np.array(model.X_train_, float)
    gamma = np.full(X.shape[1], 0.5) / np.square(radial[0].length_scale)
    weights = np.array(model.alpha_, float).reshape(len(centres), -1)
    bare = Rbf(centres, gamma, weights, np.zeros(weights.shape[1]), rounding_of(X, centres))
    # The constants include the scale and mean of y, which are not public.
    found, wanted = bare.scores(X), model.predict(X).reshape(len(X), -1)
    slope, offset = np.array(
        [np.polyfit(f, w, 1) for f, w in zip(found.T, wanted.T, strict=True)]
    ).T
    return bare.mapped(np.diag(slope), offset)
