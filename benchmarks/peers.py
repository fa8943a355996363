"""Other explainers, each as a function of a model, a background, rows and a budget."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shap

from .truth import Function

# A budget counts coalitions, each of which costs one evaluation for every background row.
Peer = Callable[[Function, np.ndarray, np.ndarray, int | None], np.ndarray]


def kernel(
    f: Function, background: np.ndarray, rows: np.ndarray, budget: int | None, l1_reg: Any = 0
) -> np.ndarray:
    explainer = shap.KernelExplainer(f, background)
    return explainer.shap_values(rows, nsamples=budget or "auto", l1_reg=l1_reg, silent=True)


def permutation(
    f: Function, background: np.ndarray, rows: np.ndarray, budget: int | None
) -> np.ndarray:
    explainer = shap.PermutationExplainer(f, background, seed=0)
    return explainer(rows, max_evals=budget or 500, silent=True).values


def sampling(
    f: Function, background: np.ndarray, rows: np.ndarray, budget: int | None
) -> np.ndarray:
    n_samples = budget * len(background) // 2 if budget else "auto"
    return shap.SamplingExplainer(f, background).shap_values(rows, nsamples=n_samples, silent=True)


def lightshap(
    f: Function,
    background: np.ndarray,
    rows: np.ndarray,
    budget: int | None,
    method: str | None = None,
) -> np.ndarray:
    from lightshap import explain_any

    options: dict[str, Any] = {}
    if budget:
        iterations = max(budget // (2 * rows.shape[1]), 2)
        options = {"method": method, "max_iter": iterations, "tol": 1e-12}
    return explain_any(f, rows, background, random_state=0, verbose=False, **options).shap_values


def shapiq(
    f: Function, background: np.ndarray, rows: np.ndarray, budget: int | None, name: str
) -> np.ndarray:
    from shapiq import approximator

    def game(row: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        mixed = np.where(coalitions[:, None], row, background)
        return f(mixed.reshape(-1, len(row))).reshape(len(coalitions), -1).mean(axis=1)

    d, options = rows.shape[1], {"index": "SV"} if name == "RegressionMSR" else {}
    method = getattr(approximator, name)(d, random_state=0, **options)
    results = (method.approximate(min(budget or 2**d, 2**d), partial(game, row)) for row in rows)
    return np.array([[result[(j,)] for j in range(d)] for result in results])


def tree(model: Any, background: np.ndarray, rows: np.ndarray, output: str) -> np.ndarray:
    """Not model-agnostic: it reads the trees."""
    scale = (
        "probability" if output == "probability" and hasattr(model, "decision_function") else "raw"
    )
    explainer = shap.TreeExplainer(model, background, model_output=scale)
    values = explainer.shap_values(rows, check_additivity=False)
    return values[..., 1] if values.ndim == 3 else values


SWEPT: dict[str, Peer] = {
    "Kernel": kernel,
    "Permutation": permutation,
    "Sampling": sampling,
    "lightshap": lightshap,
    "lightshap permutation": partial(lightshap, method="permutation"),
    **{name: partial(shapiq, name=name) for name in ("OddSHAP", "LeverageSHAP", "RegressionMSR")},
}
# shapiq has no default budget.
DEFAULTS: dict[str, Peer] = {
    "Kernel, l1_reg=0": kernel,
    "Kernel": partial(kernel, l1_reg="num_features(10)"),
    "Permutation": permutation,
    "Sampling": sampling,
    "lightshap": lightshap,
}
