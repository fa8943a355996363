"""Latency, growth, memory, parallel speed-up and start-up time of the explainer.

python -m benchmarks.explainer_scale [--data FOLDER] [--quick]
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from fourier_shap import FourierShapExplainer, FourierSurrogate

from .cases import load_case
from .common import best_time, cold_and_warm, peak_megabytes, print_table, timed

Rows = Iterator[list[Any]]

MODELS = {
    "a function": "lambda X: np.tanh(X.mean(axis=1))",
    "a booster": "HistGradientBoostingRegressor().fit(X, X[:, 0] * X[:, 1])",
    "a network": "MLPRegressor(tol=1).fit(X, X[:, 0] * X[:, 1])",
}
FIRST_CALL = """
import time
start = time.perf_counter()
import numpy as np
from fourier_shap import FourierShapExplainer
imported = time.perf_counter()
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neural_network import MLPRegressor
X = np.random.default_rng(0).normal(size=(100, 10))
model = MODEL
fitted = time.perf_counter()
FourierShapExplainer(model).fit(X).shap_values(X[:10])
print(f"{imported - start:.2f} {time.perf_counter() - fitted:.2f}")
"""


def model(X: Any) -> np.ndarray:
    """Nearly free, so that the times are the explainer's own."""
    X = np.asarray(X)
    return np.tanh(X[:, :8].sum(axis=1) / 4) + X[:, 0] * X[:, -1] + X.sum(axis=1) / 10


def normal(n_rows: int, n_features: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n_rows, n_features))


def serving(folder: Path | None, n_rows: int) -> Rows:
    names = (
        ["stroke/network/logit", "adult/boosted/logit", "german/network/logit"] if folder else []
    )
    for name in [*names, "cancer/network/logit", "digits/network/logit"]:
        case = load_case(name, folder)
        explainer = FourierShapExplainer(case.function, tol=None).fit(case.train)
        batch = np.resize(case.train, (n_rows, case.train.shape[1]))
        frame, on_frames = case.frame, case.explainer(tol=None).fit(case.frame)
        yield [
            name,
            f"{explainer.surrogate_error_:.0%}",
            best_time(explainer.shap_values, batch) / n_rows * 1e6,
            np.median([timed(explainer.shap_values, batch[[i]])[1] for i in range(300)]) * 1e6,
            np.median([timed(on_frames.shap_values, frame.iloc[[i]])[1] for i in range(300)]) * 1e6,
        ]


def calls(n_rows: int, n_features: int, path: Path) -> dict[str, Callable[[], Any]]:
    X, few = normal(n_rows, n_features), normal(n_rows // 100, n_features)
    explainer = FourierShapExplainer(model).fit(X)
    explainer.save(path)
    fast = FourierShapExplainer.load(path).set_params(tol=None)
    surrogate: FourierSurrogate = explainer.surrogate_
    return {
        "fit": partial(FourierShapExplainer(model).fit, X),
        "shap_values": partial(explainer.shap_values, few),
        "transform": partial(explainer.transform, few),
        "__call__": partial(explainer, few),
        "shap_values, tol=None": partial(fast.shap_values, X),
        "__call__, tol=None": partial(fast, X),
        "interaction_values, tol=None": partial(fast.interaction_values, few),
        "save": partial(explainer.save, path),
        "load": partial(FourierShapExplainer.load, path, model, X),
        "surrogate.predict": partial(surrogate.predict, X),
        "surrogate.score": partial(surrogate.score, X),
        "surrogate.transform": partial(surrogate.transform, few),
        "surrogate.spectrum": surrogate.spectrum,
    }


def growth(n_rows: int) -> Rows:
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for shape in [(n_rows, 10), (10 * n_rows, 10), (n_rows, 100)]:
            jobs = calls(*shape, Path(folder) / "explainer")
            times.append({name: best_time(job, repeats=2) for name, job in jobs.items()})
    for name, base in times[0].items():
        yield [f"`{name}`", base * 1e3, *(f"{larger[name] / base:.1f}×" for larger in times[1:])]


def large(n_rows: int, n_features: int) -> Rows:
    tall, wide = normal(n_rows, 30), normal(1000, n_features)
    on_tall, on_wide = FourierShapExplainer(model), FourierShapExplainer(model)
    for name, job, result in [
        (f"fit, {n_rows:,} rows of 30 features", lambda: on_tall.fit(tall), 0),
        ("100 rows against that background", lambda: on_tall.shap_values(tall[:100]), 0),
        (
            f"{n_rows:,} rows, tol=None",
            lambda: on_tall.set_params(tol=None).shap_values(tall),
            tall.nbytes,
        ),
        (f"fit, 1,000 rows of {n_features} features", lambda: on_wide.fit(wide), 0),
        ("10 of those rows", lambda: on_wide.shap_values(wide[:10]), 0),
    ]:
        peak, seconds = timed(peak_megabytes, job)
        yield [name, seconds, peak - result / 1e6]


def two_jobs(n_rows: int) -> Rows:
    X = normal(n_rows, 12)
    boosted = HistGradientBoostingRegressor(random_state=0).fit(X, model(X))
    explainer = FourierShapExplainer(lambda X: boosted.predict(X)).fit(X)
    for name, tol, rows in [
        ("a booster as a function", 0.02, X),
        ("tol=None", None, np.tile(X, (500, 1))),
    ]:
        runs = [timed(explainer.set_params(tol=tol, n_jobs=n).shap_values, rows) for n in (1, 2)]
        (one, slow), (two, fast) = runs
        yield [name, slow, fast, f"{slow / fast:.2f}×", "yes" if (one == two).all() else "NO"]


def start_up() -> Rows:
    for name, code in MODELS.items():
        cold, warm = (output.split() for output in cold_and_warm(FIRST_CALL.replace("MODEL", code)))
        yield [name, warm[0], cold[1], warm[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    scale = 10 if args.quick else 1
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        header = ["case", "surrogate error", "in a batch", "one row, array", "one row, frame"]
        print_table("With tol=None, µs a row", header, serving(args.data, 100_000 // scale))
        header = ["call", "ms", "10× the rows", "10× the features"]
        print_table(
            f"Growth from {10_000 // scale:,} rows of 10 features", header, growth(10_000 // scale)
        )
        header = ["job", "s", "peak MB beyond input and result"]
        print_table("Large inputs", header, large(10**6 // scale, 2000 // scale))
        header = ["job", "one job, s", "two jobs, s", "speed-up", "identical"]
        print_table("Two jobs", header, two_jobs(1000 // scale))
    print_table("Start-up, s", ["model", "import", "new install", "later process"], start_up())


if __name__ == "__main__":
    main()
