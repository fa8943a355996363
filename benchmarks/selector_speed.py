"""Time the selector against a NearestNeighbors loop, its model and SequentialFeatureSelector."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from functional_select import BlindingSelector, MatchingError

from .common import best_time, print_table, timed
from .selector_common import load, start

Rows = Iterator[list[Any]]

EVERY_PAIR = {"blinding": "neighbors", "n_features_to_select": 2, "exhaustive_size": 2}


def neighbour_loop(X: np.ndarray, scores: np.ndarray, pairs: np.ndarray) -> None:
    """Score pairs with scikit-learn. It too averages the scores, and not the curves."""
    table = (X - X.mean(axis=0)) / X.std(axis=0)
    for pair in pairs:
        found = NearestNeighbors(n_neighbors=5).fit(table[:, pair]).kneighbors(None, 5, False)
        np.sum((scores[found].mean(axis=1) - scores) ** 2)


def affine(folder: Path, quick: bool) -> Rows:
    X, y, _ = load(folder, "phoneme")
    X, y = X[:250], y[:250]
    spectra, fat, _ = load(folder, "tecator")
    temperature, rain = (load(folder, name)[0] for name in ("temperature", "precipitation"))
    cases = [
        ("phoneme", "matching", X, y),
        ("phoneme", "pca", X, None),
        ("tecator", "scalar_regression", spectra, fat),
        ("phoneme, one half from the other", "functional_regression", X[:, :75], X[:, 75:]),
        ("Canadian, rain from temperature", "functional_regression", temperature, rain),
        ("GunPoint (not tuned on)", "matching", *load(folder, "GunPoint")[:2]),
        ("Coffee (not tuned on)", "matching", *load(folder, "Coffee")[:2]),
    ]
    for name, objective, curves, target in cases:
        selector = BlindingSelector(objective, **EVERY_PAIR)
        n_pairs = math.comb(curves.shape[1], 2)
        ours = best_time(selector.fit, curves, target, repeats=2 if quick else 5) / n_pairs
        model = selector.objective_.estimator_
        call = model.decision_function if objective == "matching" else selector.objective_.output
        pairs = np.random.default_rng(0).integers(curves.shape[1], size=(50 if quick else 500, 2))
        loop = best_time(neighbour_loop, curves, call(curves), pairs, repeats=3) / len(pairs)
        times = [f"{1e6 * loop:,.0f}", f"{1e6 * ours:.1f}", f"{loop / ours:.0f}×"]
        yield [name, objective, len(curves), f"{n_pairs:,}", *times]


class Metered:
    """Calls a model, and counts the curves and the time that it takes."""

    def __init__(self, model: Any) -> None:
        self.model, self.seconds, self.n_curves = model, 0.0, 0

    def __call__(self, X: np.ndarray) -> np.ndarray:
        begin = time.perf_counter()
        labels = self.model.predict(X)
        self.seconds += time.perf_counter() - begin
        self.n_curves += len(X)
        return labels


def general(folder: Path, quick: bool) -> Rows:
    X, y, _ = load(folder, "phoneme")
    X, y = X[:250, :: 3 if quick else 1].copy(), y[:250]
    models = {
        "SVM": SVC(),
        "5 neighbours": KNeighborsClassifier(),
        "forest": RandomForestClassifier(random_state=0),
        "network": make_pipeline(StandardScaler(), MLPClassifier(max_iter=999, random_state=0)),
    }
    for name, model in models.items():
        metered = Metered(model.fit(X, y))
        selector = BlindingSelector(MatchingError(metered), **EVERY_PAIR)
        total = timed(selector.fit, X)[1]
        share = metered.n_curves / (len(X) * math.comb(X.shape[1] + 1, 2))
        yield [
            name,
            f"{total:.2f}",
            f"{metered.seconds:.2f}",
            f"{total / metered.seconds - 1:.0%}",
            f"{share:.0%}",
            f"{total / (metered.seconds / share):.2f}",
        ]


def sequential(folder: Path, quick: bool) -> Rows:
    size = 2 if quick else 4
    for name in ["growth", "tecator"] + ([] if quick else ["phoneme", "GunPoint", "Coffee"]):
        X, y, grid = load(folder, name)
        X, y = X[:250], y[:250]
        objective, model = "matching", LinearDiscriminantAnalysis()
        if name == "tecator":
            objective, model = "scalar_regression", LinearRegression()
        selector = BlindingSelector(objective, grid=grid, n_features_to_select=size)
        ours, *single = (
            best_time(selector.set_params(blinding=blinding).fit, X, y, repeats=5)
            for blinding in ("auto", "neighbors", "linear")
        )
        peer = best_time(
            SequentialFeatureSelector(clone(model), n_features_to_select=size).fit, X, y, repeats=1
        )
        yield [name, size, f"{peer:.2f}", f"{ours:.3f}", f"{peer / ours:.0f}×", *single]


def main() -> None:
    args = start(__doc__)
    print_table(
        "Every pair of points under an affine model: µs a pair, our whole fit included",
        ["curves", "objective", "n", "pairs", "`NearestNeighbors` loop", "ours", "speed-up"],
        affine(args.data, args.quick),
    )
    print_table(
        "Every pair of phoneme's points, calling the model on blinded curves",
        [
            "model",
            "fit, s",
            "in the model, s",
            "overhead",
            "curves not dropped",
            "fit / model on all",
        ],
        general(args.data, args.quick),
    )
    print_table(
        "Against `SequentialFeatureSelector` (linear model, 5 folds)",
        ["curves", "size", "sequential, s", "ours, s", "speed-up", "neighbours, s", "linear, s"],
        sequential(args.data, args.quick),
    )


if __name__ == "__main__":
    main()
