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


def linear_blinding(table, curves, *, groups=None, include_self=False):
    """Refit least squares for each curve, without it, its copies and its group."""
    design, blinded = np.c_[np.ones(len(table)), table], np.empty(curves.shape)
    for row in range(len(curves)):
        others = include_self | (curves != curves[row]).any(axis=1)
        if groups is not None:
            others &= groups != groups[row]
        blinded[row] = design[row] @ np.linalg.lstsq(design[others], curves[others])[0]
    return blinded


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


def spectra(n_curves=150, n_points=100, seed=0):
    """Give small, broad peaks on a baseline that dwarfs them, as in raw absorbances."""
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, n_points)
    peaks = np.exp(-(((grid - np.linspace(0, 1, 16)[:, None]) / 0.1) ** 2))
    baseline = rng.normal(3, 0.5, (n_curves, 1)) + rng.normal(0, 0.1, (n_curves, 1)) * grid
    noise = rng.normal(0, 1e-5, (n_curves, n_points))
    return baseline + rng.normal(0, 0.01, (n_curves, 16)) @ peaks + noise


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def picks(selector):
    return selector.get_support(indices=True).tolist()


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
