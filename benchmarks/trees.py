"""Tree models: against other tree explainers, for one row, and for a million.

python -m benchmarks.trees --data FOLDER [--only SECTION ...] [--cases NAME ...]
"""

import argparse
import contextlib
import io
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shap
from scipy.stats import gmean
from sklearn.base import is_classifier
from threadpoolctl import threadpool_limits

from fourier_shap import FourierShapExplainer

from .cases import N_BACKGROUND, N_ROWS
from .common import best_time, cold_and_warm, peak_megabytes, print_table, relative_error, timed
from .tree_cases import HELD_OUT, TUNED, TreeCase, load_tree_case

# A peer that would take longer is timed on a part of the job, and the rest is extrapolated.
_WHOLE_SECONDS, _PART_SECONDS = 4.0, 1.0
_N_CHECKED = 50
Load = Callable[[str], TreeCase]

FIRST_CALL = """
import time
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from fourier_shap import FourierShapExplainer
X, y = make_classification(2000, random_state=0)
model = HistGradientBoostingClassifier().fit(X, y)
start = time.perf_counter()
FourierShapExplainer(model).fit(X).shap_values(X[:10])
print(round(time.perf_counter() - start, 2))
"""


def explainer_for(model: Any, **settings: Any) -> FourierShapExplainer:
    """Explain what the peers do: a booster's margin, and a forest's probability."""
    final = model[-1] if hasattr(model, "steps") else model
    is_forest = hasattr(final, "estimators_") and is_classifier(final)
    output = "probability" if is_forest else "auto" if hasattr(final, "fit") else "decision"
    return FourierShapExplainer(model, output=output, **settings)


def ours(case: TreeCase, order: int) -> Any:
    explainer = explainer_for(case.pipeline).fit(case.train)
    (explainer.shap_values if order == 1 else explainer.interaction_values)(case.rows)
    return explainer


def woodelf(case: TreeCase, order: int, n_trees: int) -> None:
    from woodelf import WoodelfExplainer

    encoder, model = case.pipeline
    background, rows = (
        pd.DataFrame(encoder.transform(X)).add_prefix("x") for X in (case.train, case.rows)
    )
    explainer = WoodelfExplainer(model, background)
    explain = explainer.shap_values if order == 1 else explainer.shap_interaction_values
    explain(rows, tree_limit=n_trees, verbose=False)


def interventional(case: TreeCase, order: int, n_rows: int) -> None:
    encoder, model = case.pipeline
    explainer = shap.TreeExplainer(model, encoder.transform(case.train[:N_BACKGROUND]))
    explainer.shap_values(encoder.transform(case.rows[:n_rows]), check_additivity=False)


def by_paths(case: TreeCase, order: int, n_rows: int) -> None:
    encoder, model = case.pipeline
    explainer, rows = shap.TreeExplainer(model), encoder.transform(case.rows[:n_rows])
    if order == 1:
        explainer.shap_values(rows, check_additivity=False)
    else:
        explainer.shap_interaction_values(rows)


def shapiq(case: TreeCase, order: int, n_rows: int) -> None:
    """Its own algorithm: by default it hands large jobs to Woodelf."""
    from shapiq import TreeExplainer

    encoder, model = case.pipeline
    explainer = TreeExplainer(
        model,
        mode="interventional",
        reference_dataset=encoder.transform(case.train[:N_BACKGROUND]),
        max_order=order,
        index="SV" if order == 1 else "SII",
        class_index=1 if is_classifier(model) else None,
        backend="shapiq",
    )
    for row in encoder.transform(case.rows[:n_rows]):
        explainer.explain(row)


PEERS = {
    1: {"Woodelf": woodelf, "100 rows": interventional, "by paths": by_paths, "shapiq": shapiq},
    2: {"Woodelf": woodelf, "by paths": by_paths},
}


def peer_seconds(run: Callable[[int], None], n: int) -> tuple[float, bool]:
    """Time a job of ``n`` parts, and say whether that was extrapolated. Fixed costs count once."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        if (first := timed(run, 1)[1]) < _WHOLE_SECONDS:  # again, without imports
            first = timed(run, 1)[1]
        size = 1
        while True:
            size = min((2 if first > _PART_SECONDS else 4) * size, n)
            seconds = timed(run, size)[1]
            if size == n:
                return seconds, False
            whole = first + (seconds - first) * (n - 1) / (size - 1)
            if seconds - first > max(_PART_SECONDS, first / 2):
                return (whole, True) if whole > _WHOLE_SECONDS else (timed(run, n)[1], False)


def n_trees(model: Any) -> int:
    for name in ("tree_count_", "n_iter_", "n_estimators"):
        if count := getattr(model, name, None):
            return count
    return model.get_booster().num_boosted_rounds()


def against_peers(load: Load, names: list[str], order: int) -> Iterator[list[Any]]:
    ratios: dict[str, list[float]] = {peer: [] for peer in PEERS[order]}
    for case in map(load, names):
        explainer, seconds = timed(ours, case, order)
        seconds = min(seconds, best_time(ours, case, order, repeats=1 if seconds > 2 else 3))
        cells = []
        for name, peer in PEERS[order].items():
            n = n_trees(case.pipeline[-1]) if peer is woodelf else N_ROWS
            try:
                theirs, is_extrapolated = peer_seconds(partial(peer, case, order), n)
            except Exception as error:
                cells.append(f"fails ({type(error).__name__})")
                continue
            ratios[name].append(theirs / seconds)
            cells.append(f"{theirs:.4g}{'†' * is_extrapolated} ({theirs / seconds:.1f}×)")
        yield [case.name + " *" * (case.name in HELD_OUT), explainer.method_, seconds, *cells]
    yield ["geometric mean", "", "", *(f"{gmean(r):.1f}×" for r in ratios.values())]


def errors(load: Load, names: list[str]) -> Iterator[list[Any]]:
    """Exact values are checked by the tests. Here the sampled ones are set against them."""
    for case in map(load, names):
        explainer = explainer_for(case.pipeline).fit(case.train)
        if explainer.method_.endswith("exact"):
            continue
        rows = case.rows[:_N_CHECKED]
        found, truth = explainer(rows), explainer.set_params(tol=0).shap_values(rows)
        inside = np.abs(found.values - truth) <= 1.96 * found.error_std
        yield [case.name, 100 * relative_error(found.values, truth), 100 * inside.mean()]


def median_microseconds(function: Callable[[Any], Any], rows: list[Any]) -> float:
    function(rows[0])
    return 1e6 * float(np.median([timed(function, row)[1] for row in rows]))


def one_row(load: Load) -> Iterator[list[Any]]:
    for case in map(load, ["adult/lightgbm", "adult/xgboost", "cancer/histogram"]):
        encoder, booster = case.pipeline
        bare = booster, encoder.transform(case.train), encoder.transform(case.rows)
        forms = {"pipeline": (case.pipeline, case.train, case.rows), "bare": bare}
        if hasattr(booster, "booster_"):
            forms["native Booster"] = booster.booster_, *bare[1:]
        for form, (model, background, table) in forms.items():
            explainer = explainer_for(model).fit(background)
            rows = [table[i : i + 1] for i in range(200)]
            calls = model.predict, explainer.shap_values, explainer
            predict, values, explanation = (median_microseconds(call, rows) for call in calls)
            yield [case.name, form, predict, values, values / predict, explanation / predict]


def distinct_rows(frame: pd.DataFrame, n: int, seed: int) -> pd.DataFrame:
    """Draw rows of adult, with new sampling weights so that few are equal."""
    rng = np.random.default_rng(seed)
    rows = frame.iloc[rng.integers(len(frame), size=n)].reset_index(drop=True)
    return rows.assign(fnlwgt=rows.fnlwgt + rng.integers(10**4, size=n))


def large(load: Load, name: str, sizes: list[tuple[int, int]]) -> Iterator[list[Any]]:
    case = load(name)
    explainer_for(case.pipeline).fit(case.train).shap_values(case.rows[:300])
    for n_background, n_rows in sizes:
        background = distinct_rows(case.train, n_background, 0)
        rows = distinct_rows(case.train, n_rows, 1)
        seconds = []
        for n_jobs in (1, 2):
            start = time.perf_counter()
            explainer = explainer_for(case.pipeline, n_jobs=n_jobs).fit(background)
            fitted = time.perf_counter()
            values = explainer.shap_values(rows)
            seconds.append((fitted - start, time.perf_counter() - fitted))
        peak = peak_megabytes(
            lambda B, X: explainer_for(case.pipeline).fit(B).shap_values(X), background, rows
        )
        speed_ups = seconds[0][1] / seconds[1][1], sum(seconds[0]) / sum(seconds[1])
        sizes_ = f"{n_background:,}", f"{n_rows:,}"
        yield [name, *sizes_, *seconds[0], peak - values.nbytes / 1e6, *speed_ups]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--cases", nargs="+", default=[*TUNED, *HELD_OUT])
    parser.add_argument("--only", nargs="+")
    args = parser.parse_args()
    load = cache(partial(load_tree_case, folder=args.data))
    sizes = ["case", "background", "rows", "fit, s", "rows, s", "peak MB", "two jobs", "with fit"]
    million, tenth = 10**6, 10**5
    sections = {
        "values": (["case", "method", "ours, s", *PEERS[1]], against_peers(load, args.cases, 1)),
        "interactions": (
            ["case", "method", "ours, s", *PEERS[2]],
            against_peers(load, args.cases, 2),
        ),
        "errors": (["case", "error, %", "covered, %"], errors(load, args.cases)),
        "one-row": (
            ["case", "form", "predict, µs", "shap_values, µs", "ratio", "ratio, Explanation"],
            one_row(load),
        ),
        "booster": (sizes, large(load, "adult/lightgbm", [(tenth, tenth), (million, million)])),
        "forest": (sizes, large(load, "adult/forest", [(tenth, 1000), (million, 2000)])),
    }
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in args.only or [*sections, "start-up"]:
            if name == "start-up":
                print_table(
                    name, ["new install, s", "later process, s"], [cold_and_warm(FIRST_CALL)]
                )
            else:
                print_table(name, *sections[name])


if __name__ == "__main__":
    main()
