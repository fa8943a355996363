"""Sums over columns: linear models, and the first layer of a network or of a kernel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..._runtime import kernel
from ..layers import own_class
from ..paths import Paths
from .parts import DOUBLE, SINGLE, Along


@dataclass(frozen=True)
class Affine:
    weights: np.ndarray  # (n_columns, n_scores)
    offset: np.ndarray  # (n_scores,)
    rounding: float
    step_dtype: Any = np.float64  # of the scores along paths
    name = "linear"

    @property
    def width(self) -> int:
        return len(self.offset)

    @property
    def used(self) -> np.ndarray:
        return np.asarray(self.weights.any(axis=1))

    def scores(self, X: Any) -> np.ndarray:
        return np.ascontiguousarray(as_floats(X) @ self.weights) + self.offset

    def along(self, X: Any, owner: np.ndarray, n_players: int) -> Along:
        """A step adds one player's change, times its weights, to the sum."""
        inputs = as_dense(X)
        sums = self.scores(inputs).astype(self.step_dtype)
        weights = np.ascontiguousarray(self.weights, self.step_dtype)
        columns = np.argsort(owner, kind="stable")
        starts = np.searchsorted(owner[columns], np.arange(n_players + 1))

        def step(paths: Paths) -> np.ndarray:
            out = np.empty((paths.n_inner.sum(), weights.shape[1]), self.step_dtype)
            _running_sums(*paths, inputs, sums, weights, columns, starts, out)
            return out

        return step

    def mapped(self, matrix: np.ndarray, offset: np.ndarray) -> Affine:
        return replace(self, weights=self.weights @ matrix, offset=self.offset @ matrix + offset)

    def after(self, first: Affine) -> Affine:
        """Give this function of the scores of another."""
        folded = first.mapped(self.weights, self.offset)
        return replace(
            folded, rounding=max(first.rounding, self.rounding), step_dtype=self.step_dtype
        )


def read_linear(model: Any, X: Any) -> Affine | None:
    """Read any of scikit-learn's models that has ``coef_``: its scores before the link."""
    if not own_class(model) or getattr(model, "kernel", "linear") != "linear":
        return None
    if own_class(model) == "KernelRidge":
        dual = model.dual_coef_.reshape(model.X_fit_.shape[0], -1)
        return Affine(
            as_floats(model.X_fit_.T @ dual), np.zeros(dual.shape[1]), rounding_of(X, dual)
        )
    if not (hasattr(model, "coef_") and hasattr(model, "intercept_")):
        return None
    coef = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    weights = np.array(coef, float, ndmin=2).T
    offset = np.zeros(weights.shape[1]) + model.intercept_
    linear = Affine(weights, offset, rounding_of(X, coef))
    if hasattr(model, "x_loadings_"):  # partial least squares, whose intercept is for centred rows
        gap = model.predict(X[:1]).ravel() - linear.scores(X[:1])[0]
        return replace(linear, offset=offset + gap)
    return linear


def rounding_of(X: Any, weights: np.ndarray) -> float:
    """scikit-learn works in single precision where the rows or the weights are."""
    dtypes = [X.dtype] if hasattr(X, "dtype") else list(X.dtypes)
    single = any(str(dtype).lower().startswith("float32") for dtype in [*dtypes, weights.dtype])
    return SINGLE if single else DOUBLE


def as_floats(X: Any) -> Any:
    return X.astype(float, copy=False) if sparse.issparse(X) else np.asarray(X, float)


def as_dense(X: Any) -> np.ndarray:
    return np.require(X.toarray() if sparse.issparse(X) else X, float, ["C", "W"])


@kernel()
def _running_sums(
    ends: np.ndarray,
    order: np.ndarray,
    length: np.ndarray,
    inputs: np.ndarray,
    sums: np.ndarray,
    weights: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    width, row = out.shape[1], 0
    moved, change = np.empty(width, out.dtype), np.empty(1, out.dtype)
    for path in range(len(ends)):
        a, b, inner = np.uint64(ends[path, 0]), np.uint64(ends[path, 1]), length[path] - 1
        for k in range(width):
            moved[k] = 0
        for step in range(inner):
            player = order[path, step]
            for place in range(starts[player], starts[player + 1]):
                column = np.uint64(columns[np.uint64(place)])
                if inputs[a, column] != inputs[b, column]:  # most one-hot columns agree
                    change[0] = inputs[b, column] - inputs[a, column]
                    factor = change[0]
                    for k in range(width):
                        moved[k] += factor * weights[column, k]
            forward, backward = np.uint64(row + step), np.uint64(row + inner + step)
            for k in range(width):
                out[forward, k] = sums[a, k] + moved[k]
            for k in range(width):
                out[backward, k] = sums[b, k] - moved[k]
        row += 2 * max(inner, 0)
