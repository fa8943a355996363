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


def _game(
    f: Function, background: np.ndarray, row: np.ndarray, coalitions: np.ndarray
) -> np.ndarray:
    mixed = np.where(coalitions[:, None], row, background)
    return f(mixed.reshape(-1, len(row))).reshape(len(coalitions), -1).mean(axis=1)


def shapiq(
    f: Function, background: np.ndarray, rows: np.ndarray, budget: int | None, name: str
) -> np.ndarray:
    from shapiq import approximator

    d, options = rows.shape[1], {"index": "SV"} if name == "RegressionMSR" else {}
    method = getattr(approximator, name)(d, random_state=0, **options)
    results = (
        method.approximate(min(budget or 2**d, 2**d), partial(_game, f, background, row))
        for row in rows
    )
    return np.array([[result[(j,)] for j in range(d)] for result in results])


def shapiq_interactions(
    name: str, f: Function, background: np.ndarray, rows: np.ndarray, budget: int
) -> np.ndarray:
    """Give its Shapley interaction indices in the layout of shap."""
    from shapiq import approximator

    d, options = rows.shape[1], {"max_order": 2, "index": "SII", "pairing_trick": True}
    method, matrices = getattr(approximator, name)(d, random_state=0, **options), []
    for row in rows:
        result = method.approximate(budget, partial(_game, f, background, row))
        pairs = np.array([[result[(i, j)] / 2 * (i != j) for j in range(d)] for i in range(d)])
        matrices.append(pairs + np.diag([result[(j,)] for j in range(d)] - pairs.sum(axis=1)))
    return np.array(matrices)


INTERACTIONS = ("KernelSHAPIQ", "ProxySHAP", "SVARMIQ")
SWEPT: dict[str, Peer] = {
    "Kernel": kernel,
    "Permutation": permutation,
    "Sampling": sampling,
    "lightshap": lightshap,
    "lightshap permutation": partial(lightshap, method="permutation"),
    **{name: partial(shapiq, name=name) for name in ("OddSHAP", "LeverageSHAP", "RegressionMSR")},
}
