"""A row's loss as the quantity that is explained, with its label held fixed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_expit

from .._models.calls import xgboost_settings
from .._models.classes import Membership, classes_of
from .._models.layers import final_estimator, owner
from .._models.outputs import Model
from .._runtime import check_option

LOSSES = ("auto", "log_loss", "squared_error")
_LEAST_PROBABILITY = np.finfo(float).eps  # where sklearn.metrics.log_loss clips too


@dataclass(frozen=True)
class Loss:
    function: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of labels and outputs, row by row
    labels: np.ndarray  # of the explained rows

    def take(self, rows: np.ndarray | slice) -> Loss:
        return replace(self, labels=self.labels[rows])

    def __call__(self, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Give ``(n, 1)``: the loss of each output against the label of an explained row."""
        if not len(outputs):
            return np.empty((0, 1))
        losses = np.asarray(self.function(self.labels[rows], outputs), float)
        if losses.size != len(outputs) or not np.isfinite(losses).all():
            raise ValueError(
                f"loss must give one finite number for each row; got shape {losses.shape} for "
                f"{len(outputs)} rows, or NaN or infinity."
            )
        return losses.reshape(-1, 1)

    def expected(self, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Give each explained row's mean loss over the background."""
        if self.function is _squared_error:  # as labels seldom repeat, use E(y - f)² = bias² + var
            mean, rows = weights @ outputs, np.arange(len(self.labels))
            return (
                self(rows, np.tile(mean, (len(rows), 1))) + (weights @ (outputs - mean) ** 2).mean()
            )
        cells = pd.DataFrame(self.labels.reshape(len(self.labels), -1))
        kinds = cells.groupby(list(cells), sort=False).ngroup().to_numpy()
        first = np.unique(kinds, return_index=True)[1]
        return np.array([weights @ self(np.full(len(outputs), row), outputs) for row in first])[
            kinds
        ]


def read_loss(loss: Any, y: Any, n_rows: int, model: Model, n_outputs: int) -> Loss:
    labels = np.asarray(y)
    if labels.ndim not in (1, 2) or len(labels) != n_rows:
        raise ValueError(f"y has shape {labels.shape}, but X has {n_rows} rows.")
    if (missing := pd.isna(labels).reshape(n_rows, -1).any(axis=1)).any():
        raise ValueError(f"y has a missing value in row {missing.argmax()}.")
    if callable(loss):
        return Loss(partial(_of_user, loss), labels)
    check_option(loss, "loss", LOSSES)
    classes = classes_of(model.estimator)
    if loss == "auto":
        classifies = (
            classes is not None
            or model.output in ("logit", "probability")
            or _boosts_classes(model)
        )
        loss = "log_loss" if classifies else "squared_error"
    if model.column is not None:
        raise ValueError(f"The {loss} needs every output. Fit an explainer without target.")
    if loss == "log_loss":
        return _log_loss(labels, classes, model, n_outputs)
    wanted = "prediction" if classes is None else "probability"
    if model.output in ("logit", "decision") or (
        classes is not None and not _gives_probabilities(model)
    ):
        raise ValueError(
            f"squared_error needs a {wanted}, and this explainer's output is {model.output!r}. Fit "
            f"it with output={wanted!r}, or pass a function as loss."
        )
    if isinstance(classes, np.ndarray):  # the Brier score
        labels = _indicators(labels, classes, n_outputs)
    if labels.size != n_rows * n_outputs or pd.api.types.infer_dtype(labels.ravel()) == "string":
        raise ValueError(
            f"squared_error needs {n_outputs} number(s) for each row, and y has shape "
            f"{labels.shape} and dtype {labels.dtype}. For classes, use loss='log_loss'."
        )
    return Loss(_squared_error, labels.astype(float).reshape(n_rows, -1))


def _boosts_classes(model: Model) -> bool:
    """Native boosters have no ``classes_``, and show their task by their objective."""
    final = final_estimator(model.estimator)
    settings = xgboost_settings(final) or getattr(final, "params", None)
    objective = settings.get("objective") if isinstance(settings, dict) else None
    name = objective["name"] if isinstance(objective, dict) else str(objective)
    return name.startswith(("binary", "multi", "softmax", "ova", "ovr"))


def _gives_probabilities(model: Model) -> bool:
    returned = model.finish(model.probed)
    labels = model.output == "decision" or isinstance(model.convert, Membership)
    return not labels and returned.min() >= 0 and returned.max() <= 1


def _log_loss(labels: np.ndarray, classes: Any, model: Model, n_outputs: int) -> Loss:
    if model.output != "logit" and not _gives_probabilities(model):
        if hasattr(owner(model.estimator), "predict_proba") or _boosts_classes(model):
            remedy = (
                "Fit an explainer of the estimator with output='logit', or pass a function as loss."
            )
        else:
            remedy = "Pass a function as loss: it is given the labels and those outputs."
        raise ValueError(
            f"log_loss needs probabilities, which output={model.output!r} does not give. {remedy}"
        )
    if isinstance(classes, list) or labels.size != len(labels):
        raise ValueError("log_loss takes one label for each row. For several, pass a function.")
    classes = np.arange(max(n_outputs, 2)) if classes is None else classes
    function = _log_loss_of_logits if model.output == "logit" else _log_loss_of_probabilities
    return Loss(function, _indicators(labels, classes, n_outputs))


def _indicators(labels: np.ndarray, classes: np.ndarray, n_outputs: int) -> np.ndarray:
    """One column for each output; of two classes with one output, for the second."""
    member = labels.astype(object).reshape(-1, 1) == classes.astype(object)
    if not (known := member.any(axis=1)).all():
        raise ValueError(
            f"y has the label {labels[~known].tolist()[0]!r}, which is not among the model's "
            f"classes, {classes.tolist()[:20]}."
        )
    return member[:, -n_outputs:]


def _log_loss_of_logits(member: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return -log_expit(np.where(member, logits, -logits) if logits.shape[1] == 1 else logits[member])


def _log_loss_of_probabilities(member: np.ndarray, p: np.ndarray) -> np.ndarray:
    own = np.where(member, p, 1 - p) if p.shape[1] == 1 else p[member]
    return -np.log(own.clip(_LEAST_PROBABILITY))


def _squared_error(labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return ((outputs - labels) ** 2).mean(axis=1)


def _of_user(loss: Callable[..., Any], labels: np.ndarray, outputs: np.ndarray) -> Any:
    return loss(labels, (outputs[:, 0] if outputs.shape[1] == 1 else outputs).copy())
