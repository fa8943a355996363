"""Refit models on each selector's picks, and score them on held-out curves.

Each selector picks three points (maxima hunting may find fewer). SequentialFeatureSelector is
given the very model that is then refitted. Ours runs both with that model and with its default;
scikit-fda's selectors take none. Needs scikit-fda.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from skfda import FDataGrid
from skfda.preprocessing.dim_reduction import variable_selection as fda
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


def fda_picks(X: np.ndarray, y: np.ndarray, grid: np.ndarray) -> dict[str, np.ndarray]:
    selectors = {
        "mRMR": fda.MinimumRedundancyMaximumRelevance(n_features_to_select=SIZE),
        "maxima hunting": fda.MaximaHunting(
            local_maxima_selector=fda.maxima_hunting.RelativeLocalMaximaSelector(max_points=SIZE)
        ),
        "recursive MH": fda.RecursiveMaximaHunting(max_features=SIZE),
    }
    if len(set(y)) == 2:
        selectors["RKHS"] = fda.RKHSVariableSelection(n_features_to_select=SIZE)
    # Transforming a curve whose values are the column numbers reveals the picks.
    ruler = FDataGrid([np.arange(float(len(grid)))], grid)
    return {
        name: np.ravel(selector.fit(FDataGrid(X, grid), y).transform(ruler)).round().astype(int)
        for name, selector in selectors.items()
    }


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
        picks = fda_picks(X[train], y[train], grid)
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


def _cells(scores: Any) -> list[str]:
    return ["" if np.isnan(score) else f"{score:.3f}" for score in scores]


def main() -> None:
    args = start(__doc__)
    warnings.filterwarnings("ignore", module="skfda|dcor")
    names, n_splits = (DATA[:1], 2) if args.quick else (DATA, 3)
    print_table(
        f"Held-out accuracy (R² for tecator) on {SIZE} points, mean of {n_splits} splits",
        ["curves", "refitted model", *SELECTORS],
        rows(args.data, names, n_splits),
    )


if __name__ == "__main__":
    main()
