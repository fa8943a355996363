"""Rerun section 4 of Morales on the stroke data, and measure how loose the bounds are there.

    python -m benchmarks.stroke_paper --data FOLDER [--out FOLDER] [--quick]

The tables go to standard output as Markdown, and the paper's three figures to ``--out``.
"""

import argparse
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shap
from matplotlib.figure import Figure
from scipy.special import logit
from sklearn import metrics
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils.class_weight import compute_sample_weight
from threadpoolctl import threadpool_limits

from fourier_shap import FourierShapExplainer, FourierSurrogate
from fourier_shap.bounds import GaussianProcessBounds, Grid, RandomNetwork

from .cases import N_BACKGROUND, read_table
from .common import peak_megabytes, print_table, relative_error, timed

EDGES: dict[str, list[float]] = {
    "age": [2, 16, 27, 37, 45, 53, 61, 72, 83],
    "avg_glucose_level": [55, 70, 100, 110, 126, 155, 200, 250, 272],
    "bmi": [11, 18.5, 25, 30, 35, 40, 50, 60, 97.7],
}
AGES = [f"{low}-{high - 1}" for low, high in zip(EDGES["age"], EDGES["age"][1:], strict=False)]
LAYERS = (256, 128, 64)
N_ATOMS = 6300  # the paper's pool
# A dense kernel does not fit on the whole grid, so the random bounds use the grid of these.
CLINICAL = ["age", "avg_glucose_level", "bmi", "hypertension"]
DELTA = 0.05


@dataclass(frozen=True)
class Sizes:
    seeds: int = 3
    kernel_rows: int = 10  # in each age bin
    batch: int = 1_000_000
    staged_atoms: int | None = None
    draws: int = 400


QUICK = Sizes(seeds=1, kernel_rows=1, batch=50_000, staged_atoms=600, draws=40)


class Stroke:
    """The cleaned table: as it was read, with text coded, and with numbers binned too."""

    def __init__(self, folder: Path) -> None:
        frame, y = read_table("stroke", folder)
        clean = frame["bmi"].notna() & (frame["age"] >= 2)
        self.frame, self.y = frame[clean].reset_index(drop=True), y[clean].to_numpy()
        self.names = list(frame.columns)
        text = [name for name in self.names if frame[name].dtype.kind not in "iuf"]
        self.labels = {name: pd.Index(self.frame[name].unique()).sort_values() for name in text}
        self.bins = {self.names.index(name): edges for name, edges in EDGES.items()}
        self.numbers = self.code_text(self.frame)
        self.binned = self.bin_numbers(self.numbers)

    def code_text(self, frame: pd.DataFrame) -> np.ndarray:
        codes = {name: labels.get_indexer(frame[name]) for name, labels in self.labels.items()}
        return frame.assign(**codes).to_numpy(float)

    def bin_numbers(self, numbers: np.ndarray) -> np.ndarray:
        binned = numbers.copy()
        for column, edges in self.bins.items():
            binned[:, column] = np.digitize(numbers[:, column], edges[1:-1])
        return binned

    def split(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Number the rows for training (70%), validation and test."""
        rows = np.arange(len(self.y))
        train, rest = train_test_split(rows, test_size=0.3, stratify=self.y, random_state=seed)
        halves = train_test_split(rest, test_size=0.5, stratify=self.y[rest], random_state=seed)
        return train, *halves


def train_network(data: Stroke, seed: int) -> Pipeline:
    rows = data.split(seed)[0]
    levels = [np.unique(column) for column in data.binned.T]
    network = MLPClassifier(
        LAYERS,
        alpha=1e-4,
        batch_size=256,
        max_iter=500,
        early_stopping=True,
        n_iter_no_change=30,
        random_state=seed,
    )
    model = make_pipeline(OneHotEncoder(categories=levels, sparse_output=False), network)
    weights = compute_sample_weight("balanced", data.y[rows])
    return model.fit(data.binned[rows], data.y[rows], mlpclassifier__sample_weight=weights)


def report_accuracy(data: Stroke, models: list[Pipeline]) -> Figure:
    figure = Figure(layout="constrained")
    ax, scores = figure.subplots(), []
    for seed, model in enumerate(models):
        _, validation, test = data.split(seed)
        risk, y = model.predict_proba(data.binned)[:, 1], data.y
        precision, recall, cuts = metrics.precision_recall_curve(y[validation], risk[validation])
        cut = cuts[np.argmax((precision * recall / (precision + recall).clip(1e-12))[:-1])]
        scores.append(
            [
                metrics.roc_auc_score(y[test], risk[test]),
                metrics.average_precision_score(y[test], risk[test]),
                metrics.f1_score(y[test], risk[test] >= cut),
            ]
        )
        metrics.RocCurveDisplay.from_predictions(y[test], risk[test], name=f"seed {seed}", ax=ax)
    print_table(
        f"The network on its test rows ({len(data.y):,} patients, {data.y.sum()} strokes)",
        ["seed", "AUC", "average precision", "F1"],
        [*([seed, *row] for seed, row in enumerate(scores)), ["mean", *np.mean(scores, axis=0)]],
    )
    return figure


def report_importance(data: Stroke, values: dict[str, list[np.ndarray]]) -> Figure:
    """Compare mean absolute values. ``values`` holds, for each method, those of each age bin."""
    figure = Figure(figsize=(15, 8), layout="constrained")
    axes, rows = figure.subplots(2, 4, sharex=True, sharey=True).ravel(), []
    for age, (label, ax) in enumerate(zip(AGES, axes, strict=True)):
        means = pd.DataFrame(
            {method: np.abs(bins[age]).mean(axis=0) for method, bins in values.items()}, data.names
        )
        ranks = means.rank(ascending=False, method="min").astype(int)
        cells = means.map("{:.3f}".format) + " (" + ranks.astype(str) + ")"
        rows += [[label, method, *cells[method]] for method in values]
        means.plot.bar(ax=ax, logy=True, title=f"Age {label}", legend=False, width=0.8)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supylabel("Mean absolute SHAP value (logit)")
    n_rows = len(next(iter(values.values()))[0])
    title = f"Mean absolute SHAP value of the logit (rank), on {n_rows} test rows of each age bin"
    print_table(title, ["age", "method", *data.names], rows)
    return figure


def report_cost(seconds: pd.DataFrame, megabytes: pd.DataFrame, n_rows: int) -> Figure:
    table = pd.concat([seconds.add_suffix(": s"), megabytes.add_suffix(": MB")], axis=1)
    title = f"Time and peak memory for {n_rows} rows of each age bin, without the fit"
    print_table(title, ["age", *table.columns], table.itertuples())
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    seconds.plot.bar(ax=left, logy=True, xlabel="Age", ylabel="Seconds", legend=False)
    megabytes.plot.bar(ax=right, logy=True, xlabel="Age", ylabel="Peak memory (MB)", legend=False)
    figure.legend(*left.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def report_speed(
    data: Stroke, model: Pipeline, exact: FourierShapExplainer, kernel_seconds: float, n_rows: int
) -> None:
    """Time a large batch in each form that users may hold it. ``kernel_seconds`` is for a row."""
    on_numbers = make_pipeline(FunctionTransformer(data.bin_numbers).fit(data.numbers), model)
    binning = FourierShapExplainer(on_numbers, surrogate=FourierSurrogate(bins=data.bins))
    binning.fit(data.numbers)
    frame = data.frame.assign(**{data.names[c]: data.binned[:, c] for c in data.bins})
    on_text = make_pipeline(FunctionTransformer(data.code_text).fit(frame), model)
    text = FourierShapExplainer(on_text).fit(frame)
    batch, rows = np.random.default_rng(0).integers(len(frame), size=n_rows), []
    for name, explainer, tol, X in [
        ("array, binned beforehand", exact, None, data.binned[batch]),
        ("array, `bins`", binning, None, data.numbers[batch]),
        ("array, `bins`, with a `tol`", binning, binning.tol, data.numbers[batch[: n_rows // 10]]),
        ("frame with five text columns", text, None, frame.iloc[batch]),
    ]:
        explainer = copy(explainer).set_params(tol=tol)
        each = np.median([timed(explainer.shap_values, X)[1] for _ in range(3)]) / len(X)
        rows.append([name, f"{len(X):,}", each * 1e6, f"{kernel_seconds / each:,.0f}"])
    print_table(
        f"A large batch, against {kernel_seconds:.3g} s a row for Kernel SHAP",
        ["input", "rows", "µs a row (median of 3)", "times as fast"],
        rows,
    )


def looseness(bound: np.ndarray, error: np.ndarray) -> list[Any]:
    ratio = bound / error
    return [np.median(error), np.median(bound), f"{np.median(ratio):,.1f}", f"{ratio.min():,.1f}"]


def report_truncation(
    surrogates: dict[str, FourierShapExplainer], X: np.ndarray, truth: np.ndarray
) -> None:
    rows = []
    for name, explainer in surrogates.items():
        values, bound = explainer.shap_values(X), explainer.surrogate_.truncation_bound(X)
        overall = f"{relative_error(values, truth):.2%}"
        rows.append([name, overall, *looseness(bound, np.abs(values - truth))])
    print_table(
        f"`truncation_bound` on the {len(X)} test rows",
        ["surrogate", "relative error", "median error", "median bound", "median ratio", "least"],
        rows,
    )


def report_random_bounds(data: Stroke, model: Pipeline, test: np.ndarray, n_draws: int) -> None:
    """Truncate random functions to the pairs that the trained network has on a smaller grid."""
    columns = [data.names.index(name) for name in CLINICAL]
    X, usual = data.binned[:, columns], pd.DataFrame(data.binned).mode().to_numpy()[0]

    def risk(rows: np.ndarray) -> np.ndarray:
        whole = np.tile(usual, (len(rows), 1))
        whole[:, columns] = rows
        return logit(model.predict_proba(whole)[:, 1])

    grid = Grid(FourierSurrogate(risk, measure="product", max_order=2).fit(X))
    inputs, network = OneHotEncoder().fit_transform(grid.rows).toarray(), RandomNetwork(LAYERS)

    def errors(draws: np.ndarray) -> np.ndarray:
        """Explain all draws at once, as the outputs of one model."""
        table = draws.T.reshape(*grid.shape, -1)
        explainer = FourierShapExplainer(
            lambda rows: table[tuple(rows.T.astype(int))],
            measure="product",
            surrogate=FourierSurrogate(max_order=2),
        ).fit(X)
        truth = explainer.shap_values(X[test])
        return np.abs(explainer.set_params(tol=None).shap_values(X[test]) - truth)

    rng, rows = np.random.default_rng(0), []
    kernels = {"NTK": network.neural_tangent_kernel(inputs), "NNGP": network.nngp_kernel(inputs)}
    for name, kernel in kernels.items():
        bounds = GaussianProcessBounds(grid, kernel)
        error = errors(rng.multivariate_normal(np.zeros(len(grid)), kernel, n_draws))
        rows.append([f"mean, {name}", *looseness(bounds.expected(X[test]), error.mean(axis=2))])
        tail = np.quantile(error, 1 - DELTA, axis=2)
        bound = bounds.high_probability(X[test], DELTA)
        rows.append([f"{1 - DELTA:.0%} quantile, {name}", *looseness(bound, tail)])
    epsilon = network.distance_to_limit(inputs, grid.weights)
    bound = GaussianProcessBounds(grid, kernels["NNGP"]).finite_width(X[test], epsilon)
    error = errors(network.sample(inputs, n_draws)).mean(axis=2)
    rows.append([f"mean, finite width (ε = {epsilon:.2f})", *looseness(bound, error)])
    print_table(
        f"Random models on the {len(grid)} cells of {', '.join(CLINICAL)}, cut to order 2 "
        f"({n_draws} draws)",
        ["bound on the", "median error", "median bound", "median ratio", "least"],
        rows,
    )


def run(data: Stroke, sizes: Sizes) -> dict[str, Figure]:
    models = [train_network(data, seed) for seed in range(sizes.seeds)]
    figures = {"roc": report_accuracy(data, models)}
    model, X, (train, _, test) = models[0], data.binned, data.split(0)
    ages = X[test, data.names.index("age")]
    groups = [X[test[ages == age][: sizes.kernel_rows]] for age in range(len(AGES))]

    background = X[train[:N_BACKGROUND]]
    peer = shap.KernelExplainer(lambda rows: logit(model.predict_proba(rows)[:, 1]), background)
    # Coming first, this also loads the compiled kernels before anything is timed.
    alike = FourierShapExplainer(model, tol=0).fit(background).shap_values(np.concatenate(groups))

    def fit(**settings: Any) -> FourierShapExplainer:
        explainer = FourierShapExplainer(model, **settings).fit(X)
        explainer.shap_values(X[:2])  # the first call builds tables, which count as fitting
        return explainer

    paper = {"measure": "product", "tol": None}
    pool = FourierSurrogate(selection="staged", max_atoms=sizes.staged_atoms)
    exact, exact_fit = timed(fit)
    staged, staged_fit = timed(partial(fit, surrogate=pool, **paper))
    strongest = fit(surrogate=FourierSurrogate(max_atoms=N_ATOMS), **paper)
    product = strongest.set_params(tol=exact.tol).shap_values(X)  # with a tol, the exact table
    product_by_age = [strongest.shap_values(rows) for rows in groups]
    strongest.set_params(tol=None)

    methods = {
        "Kernel SHAP": partial(peer.shap_values, l1_reg=0, silent=True),
        "exact": exact.shap_values,
        "staged": staged.shap_values,
    }
    runs = {name: [timed(method, rows) for rows in groups] for name, method in methods.items()}
    values = {name: [result for result, _ in bins] for name, bins in runs.items()}
    seconds = pd.DataFrame({name: [s for _, s in bins] for name, bins in runs.items()}, AGES)
    megabytes = pd.DataFrame(index=AGES)
    for name, method in methods.items():
        # Kernel SHAP works a row at a time, so one row reaches its peak.
        part = slice(1 if name == "Kernel SHAP" else None)
        megabytes[name] = [peak_megabytes(method, rows[part]) for rows in groups]
    labelled = {
        f"Kernel SHAP, {N_BACKGROUND} background rows": values["Kernel SHAP"],
        "exact": values["exact"],
        "exact, product measure": product_by_age,
        "staged, product measure": values["staged"],
    }
    figures["importance"] = report_importance(data, labelled)
    gap = np.abs(alike - np.concatenate(values["Kernel SHAP"])).max()
    print(f"\nOn Kernel SHAP's background, the exact values differ from its by {gap:.1e} at most.")
    figures["cost"] = report_cost(seconds, megabytes, sizes.kernel_rows)

    kernel_seconds = seconds["Kernel SHAP"].sum() / len(alike)
    print_table(
        f"The fit, with all {len(X):,} rows as background",
        ["method", "atoms", "seconds", "in rows of Kernel SHAP"],
        [
            [name, f"{explainer.surrogate_.coef_.size:,}", took, took / kernel_seconds]
            for name, explainer, took in [
                ("exact", exact, exact_fit),
                ("staged", staged, staged_fit),
            ]
        ],
    )
    report_speed(data, model, exact, kernel_seconds, sizes.batch)
    surrogates = {f"{N_ATOMS:,} strongest exact atoms": strongest, "staged": staged}
    report_truncation(surrogates, X[test], product[test])
    report_random_bounds(data, model, test, sizes.draws)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of stroke.csv")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--quick", action="store_true", help="one seed and few rows, as a check")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        figures = run(Stroke(arguments.data), QUICK if arguments.quick else Sizes())
    for name, figure in figures.items():
        figure.savefig(arguments.out / f"stroke_{name}.png", dpi=110)


if __name__ == "__main__":
    main()
