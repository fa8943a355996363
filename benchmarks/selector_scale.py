"""How the selector's time and memory grow, on simulated curves (``--data`` is not read)."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.svm import SVC

import functional_select as fs

from .common import best_time, cold_and_warm, peak_megabytes, print_table, timed
from .selector_common import simulate, start

Rows = Iterator[list[Any]]

FIRST_CALL = """
import time
begin = time.perf_counter()
import numpy as np, functional_select as fs
imported = time.perf_counter()
X = np.random.default_rng(0).normal(size=(100, 50)).cumsum(axis=1)
fs.BlindingSelector("matching").fit(X, X[:, 25] > 0).score(X)
print(imported - begin, time.perf_counter() - imported)
"""


def calls(X: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Give every public method, in an order in which they can run."""
    families = [fs.PointValues, fs.LocalAverages, fs.OccupationMeasure, fs.UpCrossings]
    for family in [*families, fs.NormPowers, fs.Moments, fs.FunctionalPCA]:
        yield f"`{family.__name__}.fit_transform`", partial(family().fit_transform, X)
    pca = fs.FunctionalPCA(5).fit(X)
    yield "`FunctionalPCA.inverse_transform`", partial(pca.inverse_transform, pca.transform(X))
    for model, target in [
        (fs.FunctionalLinearRegression(), y),
        (fs.FunctionOnFunctionRegression(), X[:, ::5]),
    ]:
        yield f"`{type(model).__name__}.fit`", partial(model.fit, X, target)
        yield f"`{type(model).__name__}.predict`", partial(model.predict, X)

    counts = fs.BlindingSelector("pca", features=fs.UpCrossings(), n_features_to_select=2)
    yield "selector `fit`, 2 of 10 counts", partial(counts.fit, X)
    selector = fs.BlindingSelector("matching", n_features_to_select=2)
    yield "selector `fit`, 2 points", partial(selector.fit, X, y > 0)
    for method in ("transform", "blind", "score"):
        yield f"selector `{method}`", partial(getattr(selector, method), X)
    stability = partial(fs.selection_stability, n_resamples=2)
    yield "`selection_stability`, 2 parts", partial(stability, selector, X, y > 0)
    display = partial(fs.SelectionDisplay.from_estimator, ax=Figure().subplots())
    yield "`SelectionDisplay`", partial(display, selector, X)


def growth(n_curves: int, n_points: int) -> Rows:
    shapes = [(n_curves, n_points), (10 * n_curves, n_points), (n_curves, 10 * n_points)]
    for cases in zip(*(calls(*simulate(*shape)) for shape in shapes), strict=True):
        base, *larger = (best_time(call, repeats=2) for _, call in cases)
        yield [cases[0][0], f"{1e3 * base:.1f}", *(f"{time / base:.1f}×" for time in larger)]


def large(n_curves: int, n_points: int) -> Rows:
    X, y = simulate(n_curves, n_points)
    selector = fs.BlindingSelector("matching", n_features_to_select=2)
    for name, call in [
        ("fit", partial(selector.fit, X, y > 0)),
        ("score", lambda: selector.score(X)),
    ]:
        peak, time = timed(peak_megabytes, call)
        yield [f"`{name}`", f"{time:.1f}", f"{peak / 1e3:.2f}"]


def two_jobs(quick: bool) -> Rows:
    for name, objective, shape in [
        ("affine", "matching", (1000, 80 if quick else 300)),
        ("SVM", fs.MatchingError(SVC()), (400, 30 if quick else 100)),
    ]:
        X, y = simulate(*shape)
        selector = fs.BlindingSelector(objective, n_features_to_select=2, exhaustive_size=2)
        times, paths = [], []
        for n_jobs in (1, 2):
            times.append(best_time(selector.set_params(n_jobs=n_jobs).fit, X, y > 0, repeats=2))
            paths.append(selector.path_)
        same = "yes" if paths[0].equals(paths[1]) else "NO"
        yield [name, *(f"{time:.2f}" for time in times), f"{times[0] / times[1]:.2f}×", same]


def first_call() -> Rows:
    for name, output in zip(["new install", "later"], cold_and_warm(FIRST_CALL), strict=True):
        yield [name, *(f"{float(time):.2f}" for time in output.split())]


def main() -> None:
    args = start(__doc__)
    small, big = ((100, 30), (2000, 200)) if args.quick else ((1000, 100), (20_000, 1000))
    print_table(
        "From {:,} curves of {:,} points to ten times as many".format(*small),
        ["call", "ms", "10× the curves", "10× the points"],
        growth(*small),
    )
    print_table(
        "Two picks from {:,} curves of {:,} points".format(*big),
        ["call", "s", "peak GB beyond the input"],
        large(*big),
    )
    print_table(
        "Two jobs, every pair of points",
        ["model", "one job, s", "two jobs, s", "speed-up", "same result"],
        two_jobs(args.quick),
    )
    print_table("First call", ["process", "import, s", "fit and score, s"], first_call())


if __name__ == "__main__":
    main()
