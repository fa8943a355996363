"""Blinding in plain NumPy, and simulated curves, for the tests to compare against."""

from itertools import combinations

import numpy as np


def neighbour_weights(table, curves, r, *, groups=None, include_self=False, standardize=True):
    """Give the matrix whose product with the curves is the blinded curves."""
    if standardize:
        table = (table - table.mean(axis=0)) / table.std(axis=0)
    distances = np.linalg.norm(table[:, None] - table, axis=2)
    if not include_self:
        distances[(curves[:, None] == curves).all(axis=2)] = np.inf
    if groups is not None:
        distances[groups[:, None] == groups] = np.inf
    deviations = np.abs(table - np.median(table, axis=0))
    tie = 1e-5 * sum(np.quantile(d[d > 1e-12], 0.5, method="higher") for d in deviations.T)
    last = np.sort(distances, axis=1)[:, [r - 1]]
    closer, tied = distances < last - tie, np.abs(distances - last) <= tie
    share = (r - closer.sum(axis=1, keepdims=True)) / tied.sum(axis=1, keepdims=True)
    return (closer + tied * share) / r


def error(kind, model, curves, blinded):
    """Give the rescaled objective, as the paper writes it but centred."""
    if kind == "matching":
        return np.mean(model.predict(curves) != model.predict(blinded))
    call = model.transform if kind == "pca" else model.predict
    before, after = call(curves), call(blinded)
    squares = [(before - after) ** 2, (before - before.mean(axis=0)) ** 2]
    if kind == "functional_regression":
        squares = [np.trapezoid(square, np.arange(square.shape[1])) for square in squares]
    return squares[0].sum() / squares[1].sum()


def all_errors(kind, model, curves, size, r, **options):
    return {
        subset: error(
            kind, model, curves, neighbour_weights(curves[:, subset], curves, r, **options) @ curves
        )
        for subset in combinations(range(curves.shape[1]), size)
    }


def walks(n_curves=60, n_points=8, seed=0):
    return np.random.default_rng(seed).normal(size=(n_curves, n_points)).cumsum(axis=1)


def target(kind, curves, points=(2, 5)):
    """Give a target that depends on the curves only at two points."""
    first, second = curves[:, points].T
    if kind == "matching":
        return np.where(first > second, "fall", "rise")
    if kind == "scalar_regression":
        return first - second
    if kind == "functional_regression":
        phase = np.linspace(0, np.pi, 9)
        return np.outer(first, np.sin(phase)) + np.outer(second, np.cos(phase))
    return None


KINDS = ["matching", "pca", "scalar_regression", "functional_regression"]
