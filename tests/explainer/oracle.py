"""Shapley's formula by enumeration, sharing no code with the package, and tables to try it on."""

from itertools import combinations, product
from math import factorial

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def worths(function, background, row, groups=None, weights=None):
    """The mean output with each coalition fixed at ``row``, a table of one row."""
    n, width = background.shape
    groups = groups or [[column] for column in range(width)]
    masks = np.array(list(product([False, True], repeat=len(groups))))
    owner = [next(g for g, own in enumerate(groups) if c in own) for c in range(width)]
    index = np.where(masks[:, None, owner], n, np.arange(n)[:, None]).reshape(-1, width)
    if isinstance(background, pd.DataFrame):
        pool = pd.concat([background, row], ignore_index=True)
        columns = [pool.iloc[index[:, c], c].reset_index(drop=True) for c in range(width)]
        mixed = pd.concat(columns, axis=1)
    else:
        mixed = np.take_along_axis(np.concatenate([background, row]), index, axis=0)
    outputs = np.asarray(function(mixed), float)
    means = np.average(outputs.reshape(len(masks), n, *outputs.shape[1:]), axis=1, weights=weights)
    return {
        frozenset(np.flatnonzero(mask).tolist()): v for mask, v in zip(masks, means, strict=True)
    }


def interaction_index(worth, chosen):
    """The Shapley interaction index of a set; for one player, its Shapley value."""
    others = max(worth, key=len) - set(chosen)
    total, m = 0.0, len(others)
    for coalition in (s for s in worth if s <= others):
        step = sum(
            (-1) ** (len(chosen) - size) * worth[coalition | set(part)]
            for size in range(len(chosen) + 1)
            for part in combinations(chosen, size)
        )
        total += step * factorial(len(coalition)) * factorial(m - len(coalition)) / factorial(m + 1)
    return total


def exact_values(function, background, X, **options):
    games = [worths(function, background, X[i : i + 1], **options) for i in range(len(X))]
    d = len(max(games[0], key=len))
    return np.array([[interaction_index(game, [j]) for j in range(d)] for game in games])


def exact_interactions(function, background, X, **options):
    result = []
    for i in range(len(X)):
        game = worths(function, background, X[i : i + 1], **options)
        d = len(max(game, key=len))
        matrix = np.zeros((d, d, *np.shape(game[frozenset()])))
        for a, b in combinations(range(d), 2):
            matrix[a, b] = matrix[b, a] = interaction_index(game, [a, b]) / 2
        for a in range(d):
            matrix[a, a] = interaction_index(game, [a]) - matrix[a].sum(axis=0)
        result.append(matrix)
    return np.array(result)


def product_background(background, weights=None):
    """Every combination of the columns' values, and its probability under the product measure."""
    frame = pd.DataFrame(background)
    weights = pd.Series(np.ones(len(frame)) if weights is None else weights, frame.index)
    marginals = [weights.groupby(frame[c], dropna=False).sum() / weights.sum() for c in frame]
    cells = pd.MultiIndex.from_product([m.index for m in marginals]).to_frame(index=False)
    mass = np.prod(list(product(*(m.to_numpy() for m in marginals))), axis=1)
    return (cells if isinstance(background, pd.DataFrame) else cells.to_numpy()), mass


def relative_error(values, truth):
    assert values.shape == truth.shape
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def coverage(explanation, truth):
    """The share of the true values that lie in their 95% intervals."""
    rounding = 1e-9 * np.abs(truth).max(axis=(0, 1)).clip(1)
    return np.mean(np.abs(explanation.values - truth) <= 1.96 * explanation.error_std + rounding)


def assert_meets_tol(explanation, truth, least_covered=0.9):
    """The default tol holds for each output, and standard errors are not inflated to cover."""
    values, errors, exact = (
        np.atleast_3d(a) for a in (explanation.values, explanation.error_std, truth)
    )
    for k in range(exact.shape[2]):
        assert relative_error(values[..., k], exact[..., k]) < 0.025
        assert np.linalg.norm(errors[..., k]) < 0.025 * np.linalg.norm(exact[..., k])
    assert coverage(explanation, truth) >= least_covered


def bumpy(X):
    """A function of any width, with interactions of every order."""
    X = np.nan_to_num(np.asarray(X, float), nan=0.7)
    slopes = np.cos(np.arange(X.shape[1]))
    return np.tanh(X @ slopes / 2) + 0.3 * X[:, 0] * X[:, -1] + np.sin(X[:, X.shape[1] // 2])


def grid_rows(n, levels=(2, 3, 4, 2, 3), seed=0):
    """Discrete columns that depend on each other, so that the two measures differ."""
    rng = np.random.default_rng(seed)
    shared = rng.random((n, 1))
    mixed = np.where(rng.random((n, len(levels))) < 0.5, shared, rng.random((n, len(levels))))
    return np.floor(mixed * levels)


def normal_rows(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return 0.8 * rng.normal(size=(n, d)) + 0.6 * rng.normal(size=(n, 1))


def patients(n, seed=0):
    """A made-up table of numbers, strings, categories and gaps, with a binary target."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(18, 90, n).round()
    frame = pd.DataFrame(
        {
            "age": age.astype(int),
            "bmi": np.where(rng.random(n) < 0.08, np.nan, rng.normal(22 + age / 10, 4)),
            "glucose": rng.lognormal(4.6, 0.3, n),
            "smoker": rng.choice(["never", "former", "current"], n, p=[0.6, 0.25, 0.15]),
            "work": pd.Categorical(rng.choice(["office", "manual", "none", "farm"], n)),
            "married": rng.random(n) < age / 100,
            "visits": rng.poisson(age / 30),
        }
    )
    frame.loc[rng.random(n) < 0.1, "smoker"] = np.nan
    risk = (age - 55) / 12 + (frame.smoker == "current") * (frame.glucose / 50) - 0.5
    risk += (frame.work == "manual") * (frame.bmi.fillna(30) - 27) / 3 + 0.3 * frame.visits
    return frame, np.where(rng.logistic(size=n) < risk, "ill", "well")


def on_frames(model):
    """Put a model behind the preprocessing that ``patients`` needs."""
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["smoker", "work"]),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return make_pipeline(columns, model)
