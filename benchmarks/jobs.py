"""The explainer's other jobs: interactions, linear and wide models, loss, sparse rows, sequences.

python -m benchmarks.jobs --data FOLDER [--only NAME ...]
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shap
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from fourier_shap import FourierShapExplainer

from . import peers
from .cases import N_BACKGROUND, load_case, read_table
from .common import Counted, best_time, peak_megabytes, print_table, relative_error, timed
from .truth import enumerated_interactions

Rows = Iterator[list[Any]]
INTERACTION_CASES = [
    "stroke/network/logit",
    "stroke/forest/probability",
    "california/network/prediction",
    "adult/boosted/probability",
    "german/network/logit",
    "german/forest/probability",
    "adult/boosted/logit",
]
N_INTERACTION_ROWS = 6


def interactions(folder: Path) -> Rows:
    """Each estimator's budget grows until it has our error; the count between is interpolated."""
    for name in INTERACTION_CASES:
        case = load_case(name, folder)
        rows, function = case.rows[:N_INTERACTION_ROWS], Counted(case.function)
        truth = enumerated_interactions(case.function, case.background, rows)
        explainer = FourierShapExplainer(function).fit(case.background)
        ours, n_fit = explainer.interaction_values(rows), explainer.n_fit_evals_
        spent, error = (function.n_rows - n_fit) / len(rows), relative_error(ours, truth)
        off = ~np.eye(rows.shape[1], dtype=bool)
        theirs = {
            method: _evaluations_at(error, partial(peers.shapiq_interactions, method), case, truth)
            for method in peers.INTERACTIONS
        }
        best = min(theirs, key=theirs.__getitem__)
        errors = [f"{error:.2%}", f"{relative_error(ours[:, off], truth[:, off]):.1%}"]
        yield [name, *errors, spent, float(n_fit), best, theirs[best], theirs[best] / spent]


def _evaluations_at(goal: float, peer: Callable[..., Any], case: Any, truth: np.ndarray) -> float:
    d, last = case.rows.shape[1], None
    budget = 2 * d * d
    while True:
        budget, function = min(budget, 2**d), Counted(case.function)
        found = peer(function, case.background, case.rows[: len(truth)], budget)
        error, spent = relative_error(found, truth), function.n_rows / len(truth)
        if error <= goal or budget == 2**d:
            if last is None:
                return spent
            errors = np.log([max(error, goal / 5), last[0]])
            return float(np.exp(np.interp(np.log(goal), errors, np.log([spent, last[1]]))))
        if budget > 8000:  # sampling error falls as the root of the budget
            return min(spent * (error / goal) ** 2, len(case.background) * 2.0**d)
        budget, last = 2 * budget, (error, spent)


def linear(folder: Path) -> Rows:
    for table in ("adult", "california", "german"):
        X, y = read_table(table, folder)
        text = [name for name in X if X[name].dtype.kind not in "iuf"]
        columns = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text),
            remainder=make_pipeline(SimpleImputer(), StandardScaler()),
        )
        model = make_pipeline(columns, Ridge()).fit(
            X, y.factorize()[0] if table != "california" else y
        )

        def ours(X: Any = X, model: Any = model) -> Any:
            return FourierShapExplainer(model).fit(X).shap_values(X[:1000])

        def theirs(X: Any = X, model: Any = model) -> Any:
            masker = shap.maskers.Independent(model[0].transform(X), max_samples=len(X))
            return shap.LinearExplainer(model[1], masker).shap_values(model[0].transform(X[:1000]))

        times = [best_time(job, repeats=7) * 1e3 for job in (ours, theirs)]
        yield [table, float(len(X)), *times, times[0] / times[1]]


def wide_network(folder: Path) -> Rows:
    X, y = make_classification(6000, 141, n_informative=30, n_classes=3, random_state=0)
    model = make_pipeline(StandardScaler(), MLPClassifier((64, 32), max_iter=60, random_state=0))
    model.fit(X[:5000], y[:5000])

    def logits(X: np.ndarray) -> np.ndarray:
        p = model.predict_proba(X).clip(1e-300)
        return np.log(p) - np.log(np.roll(p, 1, axis=1) + np.roll(p, 2, axis=1))

    rows = X[5000:5020]
    truth = FourierShapExplainer(model, tol=0.005, max_evals=10**9, random_state=1).fit(X[:5000])(
        rows[:4]
    )
    for label, given in (("estimator", model), ("function", logits)):
        explainer, fit = timed(FourierShapExplainer(given).fit, X[:5000])
        values, seconds = timed(explainer.shap_values, rows)
        errors = (relative_error(values[:4, :, k], truth.values[..., k]) for k in range(3))
        yield [
            label,
            ", ".join(f"{e:.1%}" for e in errors),
            fit,
            seconds / 20 * 1e3,
            fit + 50 * seconds,
        ]


def documents(n_rows: int, n_terms: int = 100_000) -> tuple[Any, np.ndarray]:
    """TF-IDF of made-up texts of 80 words, whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    words = (n_terms ** rng.random((n_rows, 80))).astype(int) - 1
    cells = (np.repeat(np.arange(n_rows), 80), words.ravel())
    counts = sparse.csr_matrix((np.ones(words.size), cells), (n_rows, n_terms))
    X = TfidfTransformer().fit_transform(counts)
    return X, X @ (rng.normal(size=n_terms) / np.arange(1, n_terms + 1) ** 0.3) > 0


def sparse_rows(folder: Path) -> Rows:
    X, y = documents(20_000)
    model = LogisticRegression().fit(X, y, sample_weight=np.full(len(y), 30))

    def function(X: Any) -> np.ndarray:
        return model.predict_proba(X)[:, 1]

    def run(given: Any, n_background: int, n_rows: int, **options: Any) -> np.ndarray:
        return FourierShapExplainer(given, **options).fit(X[:n_background]).shap_values(X[-n_rows:])

    for label, given, n_background, n_rows in [
        ("linear", model, 20_000, 100),
        ("opaque", function, 20_000, 10),
        ("opaque", function, 20, 10),
    ]:
        job = partial(run, given, n_background, n_rows)
        yield [
            label,
            float(n_background),
            "",
            timed(job)[1] / n_rows * 1e3,
            peak_megabytes(job) - 0.8 * n_rows,
        ]
    truth = run(function, 20, 2, tol=0.002, random_state=1)
    values, seconds = timed(run, function, 20, 2)
    yield ["opaque, on 2 rows", 20.0, f"{relative_error(values, truth):.1%}", seconds * 500, ""]
    values, seconds = timed(peers.kernel, function, X[:20], X[-2:], None)
    yield ["KernelExplainer", 20.0, f"{relative_error(values, truth):.1%}", seconds * 500, ""]


def others(folder: Path) -> Rows:
    case = load_case("adult/boosted/logit", folder)
    y = read_table("adult", folder)[1][case.frame_rows.index]
    digits = load_case("digits/network/logit", folder)

    def recurrent(X: np.ndarray) -> np.ndarray:
        state = np.zeros(len(X))
        for step in X.transpose(1, 0, 2):
            state = np.tanh(0.8 * state + step @ np.cos(np.arange(X.shape[2])) / 4)
        return state

    def opaque(X: np.ndarray) -> np.ndarray:
        return case.function(X)

    def jobs(n_background: int | None, n: int) -> dict[str, Callable[[], Any]]:
        rows, frame, train = (
            case.frame_rows[:n],
            case.frame[:n_background],
            case.train[:n_background],
        )
        sequences = np.random.default_rng(0).normal(size=(n_background or 20_000, 24, 5))
        sign = 2.0 * (y[:n] == case.pipeline.classes_[1]) - 1
        every = FourierShapExplainer(digits.pipeline)
        few = max(n // 10, 1)
        return {
            "loss, booster": lambda: case.explainer().fit(frame).explain_loss(rows, y[:n]),
            "loss, opaque": lambda: (
                FourierShapExplainer(opaque, max_fit_evals=0)
                .fit(train)
                .explain_loss(case.rows[:few], sign[:few], lambda y, s: np.logaddexp(0, -y * s))
            ),
            "interactions, booster": lambda: case.explainer().fit(frame).interaction_values(rows),
            "one of ten classes": lambda: digits.explainer().fit(digits.frame[:n_background])(
                digits.frame_rows[:few]
            ),
            "all ten classes": lambda: every.fit(digits.frame[:n_background])(
                digits.frame_rows[:few]
            ),
            **{
                f"sequences, {groups or 'cells'}": lambda groups=groups: FourierShapExplainer(
                    recurrent, feature_groups=groups
                ).fit(sequences)(sequences[:few])
                for groups in (None, "steps", "channels")
            },
        }

    small, large = jobs(N_BACKGROUND, 10), jobs(None, 300)
    for name, job in small.items():
        yield [name, best_time(job, repeats=2), timed(large[name])[1], peak_megabytes(large[name])]


TABLES: dict[str, tuple[Callable[[Path], Rows], list[str]]] = {
    "interactions": (
        interactions,
        [
            "case",
            "error",
            "off the diagonal",
            "evaluations a row",
            "in fit",
            "shapiq's best",
            "its evaluations",
            "ratio",
        ],
    ),
    "linear": (linear, ["table", "background", "our ms", "LinearExplainer's ms", "ratio"]),
    "wide": (wide_network, ["given", "error by class", "fit, s", "ms a row", "1,000 rows, s"]),
    "sparse": (
        sparse_rows,
        ["model", "background", "error", "ms a row", "peak MB beyond the result"],
    ),
    "others": (others, ["job", "small, s", "large, s", "its peak MB"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    args = parser.parse_args()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in args.only:
            measure, header = TABLES[name]
            print_table(name, header, measure(args.data))


if __name__ == "__main__":
    main()
