"""Time, model evaluations and error of the explainer and its peers.

    python -m benchmarks.scoreboard [--data FOLDER] [--out FOLDER] [--quick] [--cases NAME ...]

Without ``--data`` it runs the cases on scikit-learn's own tables. ``--quick`` compares with
KernelExplainer alone, on fewer rows. Reference values are cached in ``--out``.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Memory
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from fourier_shap import FourierShapExplainer

from . import peers
from .cases import (
    HELD_OUT,
    N_BACKGROUND,
    N_PEER_ROWS,
    N_ROWS,
    TUNED,
    Case,
    load_case,
    references,
    whole_table_references,
)
from .common import Counted, print_table, timed
from .truth import Truth

N_TRUTH_ROWS = 24
QUICK = ["cancer/network/logit", "stroke/network/logit"]
PATIENCE = 5.0  # seconds of our own rows, after which the time for the rest is extrapolated


class Run(NamedTuple):
    """For one row; ours include a thousandth of the fit."""

    seconds: float
    evaluations: float
    values: np.ndarray
    method: str = ""
    fit_seconds: float = 0.0


@dataclass
class Result:
    name: str
    truth: Truth
    kernel: Run
    ours: dict[str, Run]
    sweeps: dict[str, list[Run]] = field(default_factory=dict)
    whole_truth: Truth | None = None

    def error(self, run: Run) -> float:
        """On the rows that the peers explain."""
        return self.truth.error_of(run.values[:N_PEER_ROWS])

    def at_error(self, peer: str, goal: float, cost: str = "seconds") -> tuple[float, bool]:
        """Interpolate a sweep on log scales; also say whether that took extrapolation."""
        goal = max(goal, 1e-9)  # which any exact run reaches
        errors = [self.error(run) for run in self.sweeps[peer]]
        costs = [getattr(run, cost) for run in self.sweeps[peer]]
        reached = next((k for k, error in enumerate(errors) if error <= goal), None)
        if reached is None:  # sampling error falls as the root of the cost
            return costs[-1] * (errors[-1] / goal) ** 2, True
        if reached == 0:
            return costs[0], False
        # An exact run has no logarithm, so its error counts as a fifth of ours.
        known = np.log([max(errors[reached], goal / 5), errors[reached - 1]])
        return float(
            np.exp(np.interp(np.log(goal), known, np.log(costs[reached - 1 :][1::-1])))
        ), False

    def best_peer(self, form: str) -> tuple[str, float]:
        """No peer is asked for less error than the function's, even where we are exact."""
        goal = max(self.error(self.ours[form]), self.error(self.ours["function"]))
        times = {peer: self.at_error(peer, goal) for peer in self.sweeps}
        name = min(times, key=times.__getitem__)
        return "~" * times[name][1] + name, times[name][0] / self.ours[form].seconds


def run_ours(
    explainer: FourierShapExplainer, background: Any, rows: Any, patience: float = PATIENCE
) -> Run:
    """Explain 1,000 rows in one call or, if that would take long, as many as patience allows."""
    counted = explainer.estimator if isinstance(explainer.estimator, Counted) else Counted(len)
    _, fit_seconds = timed(explainer.fit, background)
    n = N_TRUTH_ROWS
    for _ in range(2):
        before = counted.n_rows
        values, seconds = timed(explainer.shap_values, rows[:n])
        n = (
            min(int(n * patience / seconds), N_ROWS)
            if N_ROWS * seconds / n > 2 * patience
            else N_ROWS
        )
        if n < 2 * len(values):
            break
    evaluations = explainer.n_fit_evals_ / N_ROWS + (counted.n_rows - before) / len(values)
    return Run(
        fit_seconds / N_ROWS + seconds / len(values),
        evaluations,
        values,
        explainer.method_,
        fit_seconds,
    )


def run_function(
    case: Case, background: np.ndarray, patience: float = PATIENCE, **options: Any
) -> Run:
    return run_ours(
        FourierShapExplainer(Counted(case.function), **options), background, case.rows, patience
    )


def run_frugally(case: Case) -> Run:
    """Count three rows' evaluations with their fit, as the mean over the peers' rows."""
    function = Counted(case.function)
    explainer = FourierShapExplainer(function, max_fit_evals=0).fit(case.background)
    values, seconds = timed(explainer.shap_values, case.rows[:N_PEER_ROWS])
    n_fit = explainer.n_fit_evals_
    return Run(seconds / len(values), n_fit / 3 + (function.n_rows - n_fit) / len(values), values)


def run_peer(peer: peers.Peer, case: Case, budget: int | None, n_rows: int = N_PEER_ROWS) -> Run:
    function = Counted(case.function)
    np.random.seed(0)  # noqa: NPY002 (shap draws from the global state)
    values, seconds = timed(peer, function, case.background, case.rows[:n_rows], budget)
    return Run(seconds / n_rows, function.n_rows / n_rows, values)


def sweep(peer: peers.Peer, case: Case, result: Result) -> list[Run]:
    """Raise the budget until the peer is as good as we are, or far behind."""
    ours = result.ours["function"]
    goal = min(result.error(ours), result.error(result.ours["frugal"]))
    runs, budget = [], 4 * case.rows.shape[1] + 2
    while True:
        runs.append(run_peer(peer, case, budget))
        if result.error(runs[-1]) <= goal or runs[-1].seconds > result.kernel.seconds / 4:
            return runs + [result.kernel] * (peer is peers.kernel)
        budget = int(2.5 * budget)


def run_case(name: str, data: Path | None, memory: Memory, quick: bool) -> Result:
    case = load_case(name, data)
    truth = memory.cache(references)(name, data, N_PEER_ROWS if quick else N_TRUTH_ROWS)
    case.explainer().fit(case.frame[:N_BACKGROUND]).shap_values(case.frame_rows[:2])  # compiles
    ours = {
        "estimator": run_ours(case.explainer(), case.frame[:N_BACKGROUND], case.frame_rows),
        "function": run_function(case, case.background),
    }
    result = Result(name, truth, run_peer(peers.kernel, case, None), ours)
    if quick:
        return result
    if name.split("/")[1] not in ("forest", "boosted"):
        ours["distilled"] = run_function(case, case.background, 2, distill=True)
    ours["frugal"] = run_frugally(case)
    ours["whole estimator"] = run_ours(case.explainer(), case.frame, case.frame_rows, 2)
    ours["whole function"] = run_function(case, case.train, 1)
    result.sweeps = {peer: sweep(method, case, result) for peer, method in peers.SWEPT.items()}
    result.whole_truth = memory.cache(whole_table_references)(name, data)
    return result


def warm_up(quick: bool) -> None:
    """Import and compile everything before any clock starts."""
    case = load_case(QUICK[0], None)
    FourierShapExplainer(lambda X: case.function(X), distill=True).fit(case.background).shap_values(
        case.rows[:9]
    )
    for peer in [peers.kernel] if quick else peers.SWEPT.values():
        run_peer(peer, case, 128, 1)


def _against_peers(r: Result, form: str) -> list[Any]:
    run = r.ours[form]
    best = r.best_peer(form) if r.sweeps else ("", "")
    return [
        f"{r.truth.error_of(run.values):.2%}",
        run.seconds * 1e3,
        r.kernel.seconds / run.seconds,
        *best,
    ]


def given_the_estimator(r: Result) -> list[Any]:
    return [r.ours["estimator"].method, *_against_peers(r, "estimator")]


def given_a_function(r: Result) -> list[Any]:
    return [
        r.ours["function"].method.split()[-1],
        r.ours["function"].evaluations,
        *_against_peers(r, "function"),
    ]


def kernel_explainer(r: Result) -> list[Any]:
    own = f"{r.truth.own_error:.2%}" if r.truth.own_error else "exact"
    return [own, f"{r.error(r.kernel):.2%}", r.kernel.evaluations, r.kernel.seconds * 1e3]


def fewer_evaluations(r: Result) -> list[Any]:
    frugal, distilled = r.ours["frugal"], r.ours.get("distilled")
    theirs, guess = r.at_error("Kernel", r.error(frugal), "evaluations")
    cells = [
        f"{r.error(frugal):.2%}",
        frugal.evaluations,
        "~" * guess + f"{theirs / frugal.evaluations:.1f}",
    ]
    if distilled is None:
        return [*cells, "", "", ""]
    return [
        *cells,
        f"{r.truth.error_of(distilled.values):.2%}",
        distilled.evaluations,
        distilled.seconds * 1e3,
    ]


def whole_table(r: Result) -> list[Any]:
    assert r.whole_truth is not None
    estimator, function = r.ours["whole estimator"], r.ours["whole function"]
    errors = (
        f"{r.whole_truth.error_of(run.values):.1%}"
        for run in (estimator, function, r.ours["estimator"])
    )
    return [estimator.seconds * 1e3, function.seconds * 1e3, function.evaluations, *errors]


AGAINST_PEERS = ["error", "ms a row", "times Kernel", "best peer", "times that"]
TABLES: list[tuple[str, Callable[[Result], list[Any]], list[str]]] = [
    ("Given the estimator", given_the_estimator, ["method_", *AGAINST_PEERS]),
    ("Given a function", given_a_function, ["control", "evaluations", *AGAINST_PEERS]),
    ("KernelExplainer", kernel_explainer, ["truth", "error", "evaluations", "ms a row"]),
    (
        "With max_fit_evals=0, and with distill=True",
        fewer_evaluations,
        [
            "error",
            "evaluations",
            "Kernel's over ours",
            "distilled: error",
            "evaluations",
            "ms a row",
        ],
    ),
    (
        "The whole table as background",
        whole_table,
        [
            "estimator, ms",
            "function, ms",
            "evaluations",
            "estimator's error",
            "function's",
            "with 100 rows",
        ],
    ),
]


def rows_of(
    results: list[Result], cells: Callable[[Result], list[Any]], header: list[str]
) -> Iterator[list[Any]]:
    rows = [cells(result) for result in results]
    for result, row in zip(results, rows, strict=True):
        yield [result.name + " (held out)" * (result.name in HELD_OUT), *row]
    ratios = [name.startswith("times") and rows[0][k] != "" for k, name in enumerate(header)]
    if any(ratios):
        means = (gmean([row[k] for row in rows]) if ratio else "" for k, ratio in enumerate(ratios))
        yield ["**geometric mean**", *means]


def report(results: list[Result]) -> None:
    for title, cells, header in TABLES if results[0].sweeps else TABLES[:3]:
        print_table(title, ["case", *header], rows_of(results, cells, header))


def plot(results: list[Result], path: Path) -> None:
    n_rows = -(-len(results) // 4)
    figure = Figure((13, 2.7 * n_rows + 0.6), layout="constrained")
    for place, r in enumerate(results):
        ax = figure.add_subplot(n_rows, 4, place + 1, xscale="log", yscale="log")
        for name, runs in r.sweeps.items():
            errors = [max(100 * r.truth.error_of(run.values), 0.3) for run in runs]
            ax.plot([run.seconds * 1e3 for run in runs], errors, ".-", label=name)
        for form, marker in (("estimator", "k*"), ("function", "ko")):
            point = r.ours[form].seconds * 1e3, max(100 * r.error(r.ours[form]), 0.3)
            ax.plot(*point, marker, markersize=10, label=f"fourier_shap, given the {form}")
        ax.set_title(r.name, fontsize=10)
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    figure.supxlabel("milliseconds a row")
    figure.supylabel("error, % (0.3 stands for less)")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--cases", nargs="+", choices=TUNED + HELD_OUT)
    args = parser.parse_args()
    names = args.cases or (QUICK if args.quick else TUNED + HELD_OUT)
    names = [name for name in names if args.data or name.startswith(("cancer", "digits"))]
    memory = Memory(args.out, verbose=0)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        warm_up(args.quick)
        results = [run_case(name, args.data, memory, args.quick) for name in names]
    report(results)
    if not args.quick:
        plot(results, args.out / "scoreboard.png")


if __name__ == "__main__":
    main()
