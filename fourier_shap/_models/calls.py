"""What to call on a model for each output, and how to make a matrix of what comes back."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .layers import descend, final_estimator, lineage
from .network import network_scores

# call(estimator, X). It holds no model, so it also serves the tail of the same pipeline.
Call = Callable[[Any, Any], Any]

METHODS = {
    "logit": "predict_proba",
    "probability": "predict_proba",
    "decision": "decision_function",
    "prediction": "predict",
}
_RAW_PREDICT: dict[str, dict[str, Any]] = {
    "LGBMModel": {"raw_score": True},
    "XGBModel": {"output_margin": True},
    "CatBoost": {"prediction_type": "RawFormulaVal"},
}


def public_call(model: Any, output: str) -> Call | None:
    """Find the model's own method for an output."""
    if _is_xgboost_booster(model):
        return None if output == "decision" else _xgboost_call(model, margin=False)
    if hasattr(model, METHODS[output]):
        return partial(_method, METHODS[output])
    # Outside scikit-learn's conventions, predict may well give probabilities.
    if hasattr(model, "predict") and not hasattr(model, "get_params") and output != "decision":
        return partial(_method, "predict")
    return partial(_method, "__call__") if callable(model) else None


def score_calls(model: Any) -> list[Call]:
    """List the ways to get a model's raw scores, which come before any link, the best first."""
    return [partial(_on_final, call) for call in _score_calls(final_estimator(model))]


def log_probability_calls(model: Any) -> list[Call]:
    """List the ways to get log probabilities, which may keep digits that probabilities lose."""
    offered = hasattr(final_estimator(model), "predict_log_proba")
    return [partial(_on_final, _log_probability)] if offered else []


def xgboost_settings(model: Any) -> dict[str, Any]:
    """Give the settings of XGBoost's native booster; any other model has none."""
    return json.loads(model.save_config())["learner"] if _is_xgboost_booster(model) else {}


def call_model(call: Call, estimator: Any, X: Any) -> list[np.ndarray]:
    """Give a matrix of ``n_rows`` rows, or one for each target where the model lists them."""
    n_rows = X.shape[0]
    try:
        result = call(estimator, X)
    except Exception as error:
        raise ValueError(
            f"The model raised {type(error).__name__} when called on {n_rows} rows: {error}"
        ) from error
    listed = isinstance(result, list | tuple) and len(result) > 0
    if listed and all(np.ndim(part) == 2 and np.shape(part)[0] == n_rows for part in result):
        return [np.asarray(part) for part in result]
    return [_as_matrix(result, n_rows)]


def side_by_side(blocks: list[np.ndarray]) -> np.ndarray:
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def as_numbers(values: np.ndarray) -> np.ndarray:
    """Copy outputs to double precision: the model may reuse its own array."""
    try:
        if values.dtype.kind not in "biufO":
            raise TypeError(f"their dtype is {values.dtype}")
        return np.array(values, float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The model's outputs must be numbers or class labels, but {error}. Wrap it in a "
            "function that returns the numbers to explain."
        ) from error


def _as_matrix(result: Any, n_rows: int) -> np.ndarray:
    try:
        values = result.toarray() if sparse.issparse(result) else np.asarray(result)
    except ValueError as error:
        raise ValueError(f"The model must return as many outputs for each row: {error}") from error
    # Axes of length one come and go: squeeze drops that of a single row.
    first = next((length for length in values.shape if length != 1), 1)
    if not values.size or n_rows not in (1, first):
        raise ValueError(
            f"The model returned shape {values.shape} for {n_rows} rows; expected "
            f"({n_rows},) or ({n_rows}, n_outputs). Wrap it in a function that does."
        )
    return values.reshape(n_rows, -1)


def _score_calls(final: Any) -> list[Call]:
    names = lineage(final)
    if _is_xgboost_booster(final):
        return [_xgboost_call(final, margin=True)]
    if "Booster" in names and hasattr(final, "dump_model"):  # LightGBM's
        return [partial(_method, "predict", raw_score=True)]
    if "TransformedTargetRegressor" in names:
        return [partial(_on_regressor, call) for call in score_calls(final.regressor_)]
    calls: list[Call] = [
        partial(_method, "predict", **_RAW_PREDICT[name]) for name in names & _RAW_PREDICT.keys()
    ]
    if "BaseMultilayerPerceptron" in names:
        calls.append(network_scores)
    offered = ("decision_function", "predict_joint_log_proba")
    calls += [partial(_method, name) for name in offered if hasattr(final, name)]
    if not calls and "RegressorMixin" in names:
        return [_log_prediction if _has_log_link(final) else partial(_method, "predict")]
    return calls


def _has_log_link(regressor: Any) -> bool:
    names = lineage(regressor)
    if "TweedieRegressor" in names:
        return bool(regressor.power > 0 if regressor.link == "auto" else regressor.link == "log")
    if "HistGradientBoostingRegressor" in names:
        return regressor.loss in ("poisson", "gamma")
    return bool(names & {"PoissonRegressor", "GammaRegressor"})


def _is_xgboost_booster(model: Any) -> bool:
    return hasattr(model, "inplace_predict")


def _xgboost_call(booster: Any, margin: bool) -> Call:
    if xgboost_settings(booster)["gradient_booster"]["name"] == "gblinear":
        return partial(_on_dmatrix, margin)  # it cannot predict in place
    return partial(_method, "inplace_predict", predict_type="margin" if margin else "value")


def _method(name: str, model: Any, X: Any, **options: Any) -> Any:
    return getattr(model, name)(X, **options)


def _on_final(call: Call, model: Any, X: Any) -> Any:
    return call(*descend(model, X))


def _on_regressor(call: Call, model: Any, X: Any) -> Any:
    return call(model.regressor_, X)


def _on_dmatrix(margin: bool, booster: Any, X: Any) -> Any:
    from xgboost import DMatrix  # installed, as the model is XGBoost's

    return booster.predict(DMatrix(X), output_margin=margin)


def _log_prediction(model: Any, X: Any) -> Any:
    return np.log(model.predict(X))


def _log_probability(model: Any, X: Any) -> Any:
    with np.errstate(divide="ignore"):
        return model.predict_log_proba(X)
