"""Rerun section 6.2 of Fraiman, Gimenez and Svarc, *Feature Selection for Functional Data*.

The paper's classifiers are functional additive models from R. Ours is linear discriminant analysis
on ten functional principal components. Blinding is by neighbours.
"""

import calendar
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import brentq
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import make_pipeline

from functional_select import (
    BlindingSelector,
    FunctionalLinearRegression,
    FunctionalPCA,
    LocalAverages,
    MatchingError,
    OccupationMeasure,
    ScalarRegressionError,
)

from .common import print_table
from .selector_common import load, start

Rows = Iterator[list[Any]]

PaperSelector = partial(BlindingSelector, blinding="neighbors")
CLASSIFIER = make_pipeline(FunctionalPCA(10), LinearDiscriminantAnalysis())
GROWTH = {(1, 3): 21.94, (1, 5): 22.09, (2, 3): 4.75, (2, 5): 4.77}
# in the order of product(r, N1, N0)
PHONEME_SIZES = [4.93, 4.64, 4.68, 4.47, 5.02, 4.67, 4.79, 4.47]
PHONEME_ERRORS = [8.48, 8.31, 8.32, 8.20, 8.44, 8.34, 8.34, 8.36]
TABLE_3 = {
    3: [(0.0013, "35"), (0.0010, "26, 35"), (0.00094, "26, 36, 37"), (0.00092, "24, 35, 37, 38")],
    5: [(0.0013, "37"), (0.00117, "20, 37"), (0.00116, "19, 35, 37"), (0.00113, "22, 24, 36, 37")],
}
TABLE_4 = {3: [0.0036, 0.0030, 0.0027, 0.0025], 5: [0.0044, 0.0030, 0.0029, 0.0028]}
MONTHS = {3: ["Nov", "Aug, Nov"], 5: ["Nov", "Jul, Nov"]}


class OverallMatching(MatchingError):
    """The paper's rule: the search stops on the overall error, whatever that of each class."""

    def _errors_by_part(self, original: np.ndarray, blinded: np.ndarray) -> Any:
        return None


def growth(folder: Path, n_repeats: int) -> Rows:
    X, y, ages = load(folder, "growth")
    for (size, r), paper in GROWTH.items():
        selector = PaperSelector(
            MatchingError(CLASSIFIER),
            grid=ages,
            n_features_to_select=size,
            exhaustive_size=size,
            n_neighbors=r,
        )
        figures, picks = [], Counter[str]()
        for train, test in RepeatedKFold(n_splits=4, n_repeats=n_repeats, random_state=0).split(X):
            selector.fit(X[train], y[train])
            wrong = np.mean(selector.objective_.output(X[test]) != y[test])
            figures.append([1 - selector.score(X[test]), selector.error_, wrong])
            picks.update(f"{age:g}" for age in ages[selector.support_])
        ours = [f"{figure:.1%}" for figure in np.mean(figures, axis=0)]
        yield [size, r, f"{paper}%", *ours, ", ".join(age for age, _ in picks.most_common(4))]


def phoneme(folder: Path, n_replicates: int) -> Rows:
    X, y, _ = load(folder, "phoneme")
    model = MatchingError(CLASSIFIER).fit(X[:250], y[:250]).estimator_
    settings = product([5, 10], [5, 10], [3, 6])
    for (r, n1, n0), size, error in zip(settings, PHONEME_SIZES, PHONEME_ERRORS, strict=True):
        selector = PaperSelector(
            OverallMatching(model), n_neighbors=r, n_candidates=n1, beam_width=n0
        )
        figures = []
        for seed in range(n_replicates):
            selector.set_params(random_state=seed).fit(X[:250])
            figures.append([selector.support_.sum(), selector.error_, 1 - selector.score(X[250:])])
        ours = np.mean(figures, axis=0)
        yield [r, n1, n0, size, f"{ours[0]:.2f}", f"{error}%", f"{ours[1]:.2%}", f"{ours[2]:.1%}"]


class Weather:
    """Log annual precipitation from temperature, on the paper's uncentred divisor."""

    def __init__(self, folder: Path, degrees_of_freedom: float | None) -> None:
        self.X, _, self.days = load(folder, "temperature")
        y = np.log10(load(folder, "precipitation")[0].sum(axis=1))
        self.model = FunctionalLinearRegression(40, grid=self.days)

        def excess(log_penalty: float) -> float:
            fitted = self.model.set_params(penalty=10**log_penalty).fit(self.X, y)
            return fitted.degrees_of_freedom_ - degrees_of_freedom

        if degrees_of_freedom is not None:
            self.model.set_params(penalty=10 ** brentq(excess, -12, 6))
        predicted = self.model.fit(self.X, y).predict(self.X)
        self.to_paper = predicted.var() / np.mean(predicted**2)

    def best(self, features: Any, r: int, size: int) -> tuple[float, np.ndarray]:
        selector = PaperSelector(
            ScalarRegressionError(self.model),
            features=features,
            grid=self.days,
            n_features_to_select=size,
            exhaustive_size=size,
            n_neighbors=r,
            standardize=False,
        ).fit(self.X)
        return selector.error_ * self.to_paper, selector.get_support(indices=True) + 1


def weather_tables(smooth: Weather, default: Weather) -> Rows:
    periods = LocalAverages(np.r_[np.arange(0.5, 361, 9), 365])
    bands = OccupationMeasure(np.arange(-35, 26, 5))
    for number, r, size in product([3, 4], [3, 5], [1, 2, 3, 4]):
        paper, picks = TABLE_3[r][size - 1] if number == 3 else (TABLE_4[r][size - 1], "")
        row = [number, r, size, paper, picks]
        for weather in (smooth, default):
            error, found = weather.best(periods if number == 3 else bands, r, size)
            row += [f"{error:.5f} ({error / paper - 1:+.0%})", ", ".join(map(str, found))]
        yield row


def weather_months(smooth: Weather, default: Weather) -> Rows:
    months = LocalAverages(0.5 + np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]))
    for r, size in product([3, 5], [1, 2]):
        found = [weather.best(months, r, size)[1] for weather in (smooth, default)]
        names = [", ".join(calendar.month_abbr[month] for month in picks) for picks in found]
        yield [r, size, MONTHS[r][size - 1], *names]


def main() -> None:
    args = start(__doc__)
    print_table(
        "Growth: matching error (the paper's classifier misclassifies 6.17%)",
        ["ages", "r", "paper", "ours, held out", "ours, training", "misclassified", "usual ages"],
        growth(args.data, 3 if args.quick else 50),
    )
    print_table(
        "Phoneme: Tables 1 and 2",
        ["r", "N1", "N0", "size, paper", "size, ours", "error, paper", "error, ours", "held out"],
        phoneme(args.data, 5 if args.quick else 100),
    )
    smooth, default = Weather(args.data, 5), Weather(args.data, None)
    models = ["5 degrees of freedom", f"default ({default.model.degrees_of_freedom_:.1f})"]
    print_table(
        "Canadian weather: Tables 3 and 4",
        ["table", "r", "size", "paper", "picks", models[0], "picks", models[1], "picks"],
        weather_tables(smooth, default),
    )
    print_table(
        "Canadian weather: months", ["r", "size", "paper", *models], weather_months(smooth, default)
    )


if __name__ == "__main__":
    main()
