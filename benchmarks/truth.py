"""Reference SHAP values, in plain NumPy that shares nothing with the package."""

from collections.abc import Callable
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Function = Callable[[Any], np.ndarray]
TRUTH_ERROR = 0.0045
_BATCH = 2**15


class Truth(NamedTuple):
    values: np.ndarray  # (n_rows, n_features)
    variance: np.ndarray  # (n_rows,) summed over features; zero for enumeration

    @property
    def own_error(self) -> float:
        return float(np.sqrt(self.variance.sum() / (self.values**2).sum()))

    def error_of(self, values: np.ndarray) -> float:
        """Relative error of the first rows, less what the truth's own noise adds to it."""
        n = min(len(values), len(self.values))
        excess = ((values[:n] - self.values[:n]) ** 2).sum() - self.variance[:n].sum()
        return float(np.sqrt(max(excess, 0) / (self.values[:n] ** 2).sum()))


def _evaluate(function: Function, background: Any, row: Any, index: np.ndarray) -> np.ndarray:
    """Call the model on cells of the background, or of ``row`` where the index is -1."""
    flat = index.reshape(-1, index.shape[-1])
    batches = np.array_split(flat, -(-len(flat) // _BATCH))
    if isinstance(row, pd.DataFrame):
        pool = pd.concat([background, row])
        columns = list(enumerate(pool))
        mixed = (pd.DataFrame({k: pool[k].array[b[:, c]] for c, k in columns}) for b in batches)
    else:
        mixed = (np.take_along_axis(np.concatenate([background, row]), b, 0) for b in batches)
    return np.concatenate([function(rows) for rows in mixed]).reshape(index.shape[:-1])


def enumerated(function: Function, background: Any, rows: Any) -> Truth:
    d = rows.shape[1]
    masks = (np.arange(2**d)[:, None] >> np.arange(d)) & 1 == 1
    index = np.where(masks[:, None], -1, np.arange(len(background), dtype=np.int16)[:, None])
    sizes = masks.sum(axis=1)[:, None]
    ways = np.array([d * comb(d - 1, size) for size in range(d)] + [np.inf])
    weights = np.where(masks, 1 / ways[sizes - 1], -1 / ways[sizes])
    games = (_evaluate(function, background, rows[i : i + 1], index) for i in range(len(rows)))
    return Truth(np.array([game.mean(axis=1) @ weights for game in games]), np.zeros(len(rows)))


def enumerated_interactions(
    function: Function, background: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Give shap's matrices from the Harsanyi dividends of each row against each background row."""
    result = np.zeros((len(rows), rows.shape[1], rows.shape[1]))
    for row, matrix in zip(rows, result, strict=True):
        for other in background:
            differ = np.flatnonzero(row != other)
            masks = (np.arange(2 ** len(differ))[:, None] >> np.arange(len(differ))) & 1
            mixed = np.tile(other, (len(masks), 1))
            mixed[:, differ] = np.where(masks, row[differ], other[differ])
            dividends = function(mixed).astype(float)
            for bit in range(len(differ)):
                halves = dividends.reshape(-1, 2, 2**bit)
                halves[:, 1] -= halves[:, 0]
            sizes = masks.sum(axis=1)
            pairs = masks.T * (dividends / np.maximum(sizes - 1, 1) / 2) @ masks
            np.fill_diagonal(pairs, 0)
            np.fill_diagonal(pairs, dividends / np.maximum(sizes, 1) @ masks - pairs.sum(axis=1))
            matrix[np.ix_(differ, differ)] += pairs / len(background)
    return result


def sampled(function: Function, background: Any, rows: Any, measure: str = "joint") -> Truth:
    """Average sweeps, each one antithetic pair of permutations for every background row."""
    (n, d), rng = background.shape, np.random.default_rng(0)

    def plan() -> tuple[np.ndarray, np.ndarray]:
        sources = np.tile(np.arange(n)[:, None], d)
        if measure == "product":
            sources = rng.permuted(sources, axis=0)
        return sources, rng.random((n, d)).argsort(axis=1)

    def sweeps(row: Any, count: int) -> np.ndarray:
        sources, turn = map(np.concatenate, zip(*(plan() for _ in range(count)), strict=True))
        present = turn[:, None] < np.arange(d + 1)[:, None]
        index = np.where([present, ~present], -1, sources[:, None])
        forward, backward = np.diff(_evaluate(function, background, row, index), axis=2)
        credits = np.take_along_axis(forward - backward, turn, axis=1) / 2
        return credits.reshape(count, n, d).mean(axis=1)

    draws: list[list[np.ndarray]] = [[] for _ in range(len(rows))]
    count = np.full(len(rows), 16)
    while True:
        for i, own in enumerate(draws):
            while len(own) < count[i]:
                own.extend(sweeps(rows[i : i + 1], min(count[i] - len(own), 12)))
        spread = np.array([np.var(own, axis=0, ddof=1).sum() for own in draws])
        truth = Truth(np.array([np.mean(own, axis=0) for own in draws]), spread / count)
        if truth.own_error <= TRUTH_ERROR:
            return truth
        count = np.ceil(count * min(1.05 * (truth.own_error / TRUTH_ERROR) ** 2, 4)).astype(int)
