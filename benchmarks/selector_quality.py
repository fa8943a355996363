"""Refit models on each selector's picks, and score them on held-out curves.

Each selector picks three points (maxima hunting may find fewer). SequentialFeatureSelector is
given the very model that is then refitted. Ours runs both with that model and with its default;
scikit-fda's selectors take none. Needs scikit-fda.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from functional_select import BlindingSelector, MatchingError, ScalarRegressionError

from .common import print_table
from .selector_common import load, start
from .selector_peers import scikit_fda

SIZE = 3
DATA = ["growth", "phoneme", "tecator", "GunPoint", "Coffee"]
SELECTORS = [
    "ours, default",
    "ours, given the model",
    "sequential",
    "mRMR",
    "maxima hunting",
    "recursive MH",
    "RKHS",
]


def held_out(folder: Path, name: str, n_splits: int) -> dict[str, dict[str, list[float]]]:
    """Give the scores of each model on the picks of each selector."""
    X, y, grid = load(folder, name)
    options = {"n_splits": n_splits, "test_size": 0.4, "random_state": 0}
    if name == "tecator":  # copies of a spectrum stay on one side
        copies = np.unique(X, axis=0, return_inverse=True)[1]
        splits = GroupShuffleSplit(**options).split(X, y, copies)
        objective, linear, local = ScalarRegressionError, LinearRegression(), KNeighborsRegressor()
    else:
        y = np.unique(y, return_inverse=True)[1]
        splits = StratifiedShuffleSplit(**options).split(X, y)
        objective, linear, local = (
            MatchingError,
            LinearDiscriminantAnalysis(),
            KNeighborsClassifier(),
        )
    models = {"linear": linear, "neighbours": make_pipeline(StandardScaler(), local)}

    scores: dict[str, dict[str, list[float]]] = {kind: defaultdict(list) for kind in models}
    for train, test in splits:
        peers = SELECTORS[3:] if len(set(y)) == 2 else SELECTORS[3:-1]  # RKHS needs two classes
        picks = {peer: scikit_fda(peer, X[train], y[train], SIZE) for peer in peers}
        ours = BlindingSelector(objective(), grid=grid, n_features_to_select=SIZE)
        picks["ours, default"] = ours.fit(X[train], y[train]).get_support()
        for kind, model in models.items():
            ours.set_params(objective=objective(model)).fit(X[train], y[train])
            picks["ours, given the model"] = ours.get_support()
            sequential = SequentialFeatureSelector(model, n_features_to_select=SIZE, cv=3)
            picks["sequential"] = sequential.fit(X[train], y[train]).get_support()
            for selector, columns in picks.items():
                refitted = clone(model).fit(X[train][:, columns], y[train])
                scores[kind][selector].append(refitted.score(X[test][:, columns], y[test]))
    return scores


def rows(folder: Path, names: list[str], n_splits: int) -> Iterator[list[Any]]:
    means = defaultdict(list)
    for name in names:
        for kind, scores in held_out(folder, name, n_splits).items():
            row = [np.mean(scores[key]) if key in scores else np.nan for key in SELECTORS]
            means[kind].append(row)
            means["both"].append(row)
            yield [name, kind, *_cells(row)]
    for kind in ("linear", "neighbours", "both"):
        yield ["**mean**", kind, *_cells(np.mean(means[kind], axis=0))]


def discriminants(folder: Path, n_splits: int) -> Iterator[list[Any]]:
    """Refit linear discriminants on the picks of linear blinding, and on those of RKHS."""
    cases = [("phoneme", 5), *product(["growth", "GunPoint", "Coffee"], [3, 5])]
    for name, size in cases:
        X, y, grid = load(folder, name)
        y, model, scores = np.unique(y, return_inverse=True)[1], LinearDiscriminantAnalysis(), []
        for train, test in StratifiedShuffleSplit(n_splits, test_size=0.4, random_state=0).split(
            X, y
        ):
            ours = BlindingSelector("matching", grid=grid, n_features_to_select=size)
            picks = [
                clone(ours).set_params(**settings).fit(X[train], y[train]).get_support()
                for settings in (
                    {"blinding": "neighbors"},
                    {"blinding": "linear"},
                    {"blinding": "linear", "objective": MatchingError(clone(model))},
                )
            ]
            picks += [scikit_fda("RKHS", X[train], y[train], size)] if y.max() == 1 else []
            fits = (
                model.fit(X[train][:, p], y[train]).score(X[test][:, p], y[test]) for p in picks
            )
            scores.append([*fits, np.nan][:4])
        yield [name, size, *_cells(np.mean(scores, axis=0))]


def _cells(scores: Any) -> list[str]:
    return ["" if np.isnan(score) else f"{score:.3f}" for score in scores]


def main() -> None:
    args = start(__doc__)
    warnings.filterwarnings("ignore", module="skfda|dcor")
    print_table(
        "Held-out accuracy of linear discriminants, mean of 10 splits (2 with --quick)",
        ["curves", "picks", "neighbours", "linear", "linear, given the model", "RKHS"],
        discriminants(args.data, 2 if args.quick else 10),
    )
    names, n_splits = (DATA[:1], 2) if args.quick else (DATA, 3)
    print_table(
        f"Held-out accuracy (R² for tecator) on {SIZE} points, mean of {n_splits} splits",
        ["curves", "refitted model", *SELECTORS],
        rows(args.data, names, n_splits),
    )


if __name__ == "__main__":
    main()
