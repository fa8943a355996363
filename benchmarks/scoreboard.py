"""Time, model evaluations and error of the explainer and its peers.

    python -m benchmarks.scoreboard [--data FOLDER] [--out FOLDER] [--quick] [--cases NAME ...]

Without ``--data`` it runs the cases on scikit-learn's own tables. ``--quick`` compares with
KernelExplainer alone, on fewer rows. Reference values are cached in ``--out``.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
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
    N_PEER_ROWS,
    N_ROWS,
    TUNED,
    Case,
    load_case,
    references,
    whole_table_references,
)
from .common import print_table, timed
from .truth import Function, Truth

N_TRUTH_ROWS = 24
KERNEL = "Kernel, l1_reg=0"
QUICK = ["cancer/network/logit", "stroke/network/logit"]


class Run(NamedTuple):
    """Per row."""

    seconds: float
    evaluations: float
    in_model: float  # share of the time
    values: np.ndarray


@dataclass
class Result:
    name: str
    truth: Truth
    ours: Run
    ten_rows: float  # seconds, fit included
    defaults: dict[str, Run]
    sweeps: dict[str, list[Run]] = field(default_factory=dict)
    whole_truth: Truth | None = None
    ours_whole: Run | None = None

    @property
    def speed_up(self) -> float:
        return self.defaults[KERNEL].seconds / self.ours.seconds

    def time_at_our_error(self, peer: str) -> tuple[float, bool]:
        """Interpolate a sweep on log scales; also say whether that took extrapolation."""
        goal, runs = self.truth.error_of(self.ours.values[:N_PEER_ROWS]), self.sweeps[peer]
        errors = [self.truth.error_of(run.values) for run in runs]
        if errors[-1] > goal:  # sampling error falls as the root of the time
            return runs[-1].seconds * (errors[-1] / goal) ** 2, True
        if len(runs) == 1:
            return runs[0].seconds, False
        # An exact last run has no logarithm, so its error counts as a fifth of ours.
        known = np.log([max(errors[-1], goal / 5), errors[-2]])
        times = np.log([runs[-1].seconds, runs[-2].seconds])
        return float(np.exp(np.interp(np.log(goal), known, times))), False

    def best_peer(self) -> tuple[str, float]:
        name = min(self.sweeps, key=lambda peer: self.time_at_our_error(peer)[0])
        return name, self.time_at_our_error(name)[0] / self.ours.seconds


def measure(explain: Callable[[Function], np.ndarray], function: Function) -> Run:
    sizes, times = [], []

    def counted(X: np.ndarray) -> np.ndarray:
        outputs, seconds = timed(function, X)
        sizes.append(len(X))
        times.append(seconds)
        return outputs

    np.random.seed(0)  # noqa: NPY002 (shap draws from the global state)
    values, seconds = timed(explain, counted)
    return Run(seconds / len(values), sum(sizes) / len(values), sum(times) / seconds, values)


def run_ours(case: Case, background: np.ndarray, n_rows: int) -> Run:
    rows = case.rows[:n_rows]
    return measure(
        lambda f: FourierShapExplainer(f).fit(background).shap_values(rows), case.function
    )


def run_peer(peer: peers.Peer, case: Case, budget: int | None, n_rows: int = N_PEER_ROWS) -> Run:
    return measure(lambda f: peer(f, case.background, case.rows[:n_rows], budget), case.function)


def sweep(peer: peers.Peer, case: Case, result: Result) -> list[Run]:
    """Raise the budget until the peer is as good as we are, or far behind Kernel SHAP."""
    goal, d = result.truth.error_of(result.ours.values[:N_PEER_ROWS]), case.rows.shape[1]
    patience = max(result.defaults[KERNEL].seconds / 2, 5 * result.ours.seconds)
    runs, budget = [], 4 * d + 2
    while True:
        runs.append(run_peer(peer, case, budget))
        if result.truth.error_of(runs[-1].values) <= goal or runs[-1].seconds > patience:
            return runs
        budget = int(2.5 * budget)


def run_case(name: str, data: Path | None, memory: Memory, quick: bool) -> Result:
    case = load_case(name, data)
    truth = memory.cache(references)(name, data, N_PEER_ROWS if quick else N_TRUTH_ROWS)
    ten_rows = 10 * run_ours(case, case.background, 10).seconds
    chosen = [KERNEL] if quick else peers.DEFAULTS
    defaults = {peer: run_peer(peers.DEFAULTS[peer], case, None) for peer in chosen}
    result = Result(name, truth, run_ours(case, case.background, N_ROWS), ten_rows, defaults)
    if quick:
        return result
    _, kind, output = name.split("/")
    if kind in ("forest", "boosted"):
        explain = partial(peers.tree, case.model, case.background, case.rows[:100], output)
        defaults["Tree"] = measure(lambda _: explain(), case.function)
    result.sweeps = {peer: sweep(method, case, result) for peer, method in peers.SWEPT.items()}
    result.whole_truth = memory.cache(whole_table_references)(name, data)
    result.ours_whole = run_ours(case, case.train, N_PEER_ROWS)
    return result


def warm_up(quick: bool) -> None:
    """Import and compile everything before any clock starts."""
    case = load_case(QUICK[0], None)
    run_ours(case, case.background, 10)
    for peer in [peers.kernel] if quick else peers.SWEPT.values():
        run_peer(peer, case, 128, 1)


def against_kernel(results: list[Result]) -> Iterator[list[Any]]:
    for r in results:
        kernel = r.defaults[KERNEL]
        yield [
            r.name,
            f"{r.truth.own_error:.2%}" if r.truth.own_error else "exact",
            *(f"{r.truth.error_of(run.values):.2%}" for run in (r.ours, kernel)),
            *(float(run.evaluations) for run in (r.ours, kernel)),
            *(run.seconds * 1e3 for run in (r.ours, kernel)),
            f"{r.ours.in_model:.0%}",
            r.speed_up,
            10 * kernel.seconds / r.ten_rows,
        ]
    yield ["**geometric mean**", *[""] * 8, gmean([r.speed_up for r in results]), ""]


def at_equal_error(results: list[Result]) -> Iterator[list[Any]]:
    for r in results:
        times = (r.time_at_our_error(peer) for peer in r.sweeps)
        cells = [f"{'~' * guess}{seconds / r.ours.seconds:,.1f}" for seconds, guess in times]
        yield [r.name, *cells, f"**{r.best_peer()[1]:.1f}**"]
    best = gmean([r.best_peer()[1] for r in results])
    yield ["**geometric mean**", *[""] * len(peers.SWEPT), f"**{best:.1f}**"]


def report(results: list[Result], label: str) -> None:
    header = [
        "case",
        "truth",
        "our error",
        "its error",
        "our evaluations",
        "its evaluations",
        "our ms",
        "its ms",
        "ours in the model",
        "speed-up",
        "on 10 rows",
    ]
    print_table(f"Against KernelExplainer{label}", header, against_kernel(results))
    if results[0].sweeps:
        header = ["case", *peers.SWEPT, "best"]
        print_table(
            f"Each peer's time at our error, over ours{label}", header, at_equal_error(results)
        )


def report_defaults(results: list[Result]) -> None:
    names = [*peers.DEFAULTS, "Tree"]

    def cell(r: Result, run: Run | None) -> str:
        return (
            "" if run is None else f"{r.truth.error_of(run.values):.1%}, {run.seconds * 1e3:,.1f}"
        )

    rows = ([r.name, *(cell(r, r.defaults.get(name)) for name in names[1:])] for r in results)
    print_table("The peers' defaults: error, ms a row", ["case", *names[1:]], rows)

    def errors(r: Result) -> list[str]:
        runs = [r.ours_whole, r.ours, *map(r.defaults.get, names)]
        return [f"{r.whole_truth.error_of(run.values):.1%}" if run else "" for run in runs]

    header = ["case", "truth", "ours, whole table", "ours, 100 rows", *names]
    rows = ([r.name, f"{r.whole_truth.own_error:.2%}", *errors(r)] for r in results)
    print_table("Error against the whole table as background", header, rows)


def plot(results: list[Result], path: Path) -> None:
    n_rows = -(-len(results) // 4)
    figure = Figure((13, 2.7 * n_rows + 0.6), layout="constrained")
    for place, r in enumerate(results):
        ax = figure.add_subplot(n_rows, 4, place + 1, xscale="log", yscale="log")
        for name, runs in r.sweeps.items():
            errors = [max(100 * r.truth.error_of(run.values), 0.3) for run in runs]
            ax.plot([run.seconds * 1e3 for run in runs], errors, ".-", label=name)
        error = 100 * r.truth.error_of(r.ours.values[:N_PEER_ROWS])
        ax.plot(r.ours.seconds * 1e3, error, "k*", markersize=13, label="fourier_shap")
        ax.set_title(r.name, fontsize=10)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    figure.supxlabel("milliseconds a row")
    figure.supylabel("error, %")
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
    for group, label in ((TUNED, ""), (HELD_OUT, ", cases kept out of tuning")):
        if chosen := [result for result in results if result.name in group]:
            report(chosen, label)
    if not args.quick:
        report_defaults(results)
        plot(results, args.out / "scoreboard.png")


if __name__ == "__main__":
    main()
