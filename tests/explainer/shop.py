"""The rows, model and settings behind the saved files in ``files``."""

import numpy as np
import pandas as pd

from fourier_shap import FourierShapExplainer, FourierSurrogate

STOCK = {"stock": [1, 2, 3, 4]}
# The number of distinct prices, the explainer's settings, and the surrogate's.
KINDS = {
    "grid": (4, {}, None),
    "sparse": (59, {}, {"selection": "greedy", "bins": STOCK, "max_atoms": 90}),
    "truncated": (4, {"measure": "product", "tol": None}, {"bins": STOCK, "max_order": 1}),
    "product": (
        59,
        {"measure": "product", "max_evals": 10**6},
        {"selection": "staged", "max_atoms": 40},
    ),
}


def shop_rows(steps):
    """Rows by formula, as the files must outlast any random generator."""
    i = np.arange(60)
    size = np.array(["small", "medium", "large"])[i * i % 7 % 3]
    return pd.DataFrame(
        {"price": i * 37 % steps / steps, "size": size, "a": i % 2, "b": i // 3 % 2, "stock": i % 5}
    )


def shop(X):
    large = X["size"] == "large"
    return np.column_stack([X.price * large + X.a * X.stock, np.sin(X.price * X.stock) - X.b])


def shop_explainer(kind):
    steps, settings, expert = KINDS[kind]
    surrogate = expert and FourierSurrogate(**expert)
    groups = {"flags": ["a", "b"]}
    explainer = FourierShapExplainer(shop, feature_groups=groups, surrogate=surrogate, **settings)
    return explainer, shop_rows(steps)


def served_alone(explainer, X):
    """All that a file gives without its model."""
    surrogate, explanation = explainer.set_params(tol=None).surrogate_, explainer(X[:3])
    return {
        "values": explanation.values,
        "error_std": explanation.error_std,
        "interactions": explainer.interaction_values(X[:1]),
        "expected_value": explainer.expected_value_,
        "surrogate_error": explainer.surrogate_error_,
        "prediction": surrogate.predict(X[:3]),
        "strongest": surrogate.coef_[:, :3],
        "residual_std": surrogate.residual_std_,
    }
