"""Time linear blinding: against SequentialFeatureSelector, and as the curves grow in number."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression

from functional_select import BlindingSelector, ScalarRegressionError

from .common import best_time, peak_megabytes, print_table, timed
from .selector_common import load, simulate, start

Rows = Iterator[list[Any]]


def sequential(folder: Path, quick: bool) -> Rows:
    X, y, _ = load(folder, "soil")
    rng = np.random.default_rng(0)
    table = rng.normal(size=(500, 20)) @ rng.normal(size=(20, 225)) + 3 * rng.normal(
        size=(500, 225)
    )
    response = table @ rng.laplace(size=225) + 10 * rng.normal(size=500)
    cases = [
        ("soil", X, y, 1 if quick else 5, PLSRegression(12, scale=False)),
        ("simulated table", table, response, 3 if quick else 50, LinearRegression()),
    ]
    for name, X, y, size, model in cases:
        peer = timed(
            SequentialFeatureSelector(LinearRegression(), n_features_to_select=size).fit, X, y
        )
        row = [name, f"{size} of {X.shape[1]}", peer[1]]
        for objective in ("scalar_regression", ScalarRegressionError(model)):
            selector = BlindingSelector(objective, blinding="linear", n_features_to_select=size)
            ours = best_time(selector.fit, X, y)
            row.append(f"{ours:.3f} ({peer[1] / ours:.0f}×)")
        yield row


def growth(quick: bool) -> Rows:
    for n_curves in [1000, 10_000, 100_000][: 2 if quick else None]:
        X, y = simulate(n_curves, 100)
        selector = BlindingSelector("scalar_regression", blinding="linear", n_features_to_select=5)
        y = y + X[:, ::7].mean(axis=1)
        seconds = best_time(selector.fit, X, y, repeats=2)
        copies = 1e6 * peak_megabytes(selector.fit, X, y) / X.nbytes
        yield [f"{n_curves:,}", seconds, 1e6 * seconds / n_curves, f"{copies:.1f}"]


def main() -> None:
    args = start(__doc__)
    print_table(
        "Five of 100 points",
        ["curves", "fit, s", "µs a curve", "peak memory, in copies of the curves"],
        growth(args.quick),
    )
    print_table(
        "Against `SequentialFeatureSelector` (least squares, 5 folds): seconds, whole fit",
        ["data", "picks", "sequential", "ours, default model", "ours, PLS or least squares"],
        sequential(args.data, args.quick),
    )


if __name__ == "__main__":
    main()
