"""The forward pass of scikit-learn's networks, from their public weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import check_array


def sigmoid(z: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Give scipy's ``expit`` several times as fast: NumPy's exp is vectorised."""
    out = np.negative(z, out=out)
    with np.errstate(over="ignore"):
        np.exp(out, out=out)
    out += 1
    return np.reciprocal(out, out=out)


# Each overwrites its argument, and returns it.
ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda z: z,
    "logistic": lambda z: sigmoid(z, out=z),
    "relu": lambda z: np.maximum(z, 0, out=z),
    "tanh": lambda z: np.tanh(z, out=z),
}


def network_scores(network: Any, X: Any) -> np.ndarray:
    """Give an MLP's last layer before its link, of shape ``(n_rows, n_outputs_)``."""
    if not (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
        X = check_array(X, accept_sparse=["csr", "csc"])
    activate = ACTIVATIONS[network.activation]
    for depth, weights in enumerate(network.coefs_):
        X = (activate(X) if depth else X) @ weights
        X += network.intercepts_[depth]
    return np.asarray(X)
