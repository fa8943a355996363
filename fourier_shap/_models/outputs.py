"""Any model as a function from rows to an array of shape ``(n_rows, n_outputs)``."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp

OUTPUTS = ("auto", "logit", "probability", "decision", "prediction")

_METHODS = {
    "logit": "predict_proba",
    "probability": "predict_proba",
    "decision": "decision_function",
    "prediction": "predict",
}
# Classes go by name, so that no optional library is imported.
_LOGISTIC_LINK = {
    "LogisticRegression",
    "LogisticRegressionCV",
    "LinearDiscriminantAnalysis",
    "QuadraticDiscriminantAnalysis",
    "AdaBoostClassifier",
    "GradientBoostingClassifier",
    "HistGradientBoostingClassifier",
    "LGBMClassifier",
    "XGBClassifier",
    "CatBoostClassifier",
    "MLPClassifier",
    "GaussianNB",
    "MultinomialNB",
    "ComplementNB",
    "BernoulliNB",
    "CategoricalNB",
}
_RAW_PREDICT: dict[str, dict[str, Any]] = {
    "LGBMClassifier": {"raw_score": True},
    "XGBClassifier": {"output_margin": True},
    "CatBoostClassifier": {"prediction_type": "RawFormulaVal"},
}
_SCORE_METHODS = ("decision_function", "predict_joint_log_proba", "predict_log_proba")
# Wrappers: the attribute that holds the inner model, and whether rows are transformed on the way.
_WRAPPERS = {
    "FrozenEstimator": ("estimator", False),
    "BaseSearchCV": ("best_estimator_", False),
    "FixedThresholdClassifier": ("estimator_", False),
    "TunedThresholdClassifierCV": ("estimator_", False),
    "SelfTrainingClassifier": ("estimator_", False),
    "StackingClassifier": ("final_estimator_", True),
    "RFE": ("estimator_", True),
}


@dataclass(frozen=True)
class Model:
    """A fitted model, and how to read the output that is explained."""

    estimator: Any
    output: str
    scores: str | None = None  # where logits come from, if not from the probabilities
    binary: bool = False  # two probabilities that sum to one, of which we keep the second
    clip: float = np.inf  # the logit of a probability of one

    @classmethod
    def probe(cls, estimator: Any, output: str, rows: Any) -> Model:
        """Decide how to call a model. ``rows()`` gives a new copy of a few rows."""
        if output == "auto":
            output = _default_output(estimator)
        if _method(estimator, output) is None:
            raise TypeError(
                f"output={output!r} needs a model with {_METHODS[output]}, or a function; got "
                f"{type(estimator).__name__}."
            )
        model = cls(estimator, output)
        if output not in ("logit", "probability"):
            return model
        p = model._read(rows())
        if p.min() < -1e-6 or p.max() > 1 + 1e-6:
            raise ValueError(
                f"output={output!r} needs probabilities, but the model returned values from "
                f"{p.min():.3g} to {p.max():.3g}. Pass a function that returns the scores "
                "to explain, and leave output='auto'."
            )
        one_target = p.shape[1] == 2 and not isinstance(getattr(estimator, "classes_", 0), list)
        model = replace(model, binary=one_target and np.allclose(p.sum(1), 1, atol=1e-5))
        if output == "probability":
            return model
        precision = np.finfo(p.dtype if p.dtype.kind == "f" else float).eps
        model = replace(model, clip=float(-np.log(float(precision))))
        wanted = p[:, 1:] if model.binary else p
        for scores in _score_sources(unwrap(estimator)[-1][0]):
            candidate = replace(model, scores=scores)
            try:
                found = expit(candidate(rows()))
            except ValueError:
                continue
            if found.shape == wanted.shape and np.allclose(found, wanted, rtol=0, atol=1e-5):
                return candidate
        return model

    def __call__(self, X: Any) -> np.ndarray:
        values = np.array(self._read(X), float, order="C")
        if self.scores is not None:
            values = _logit_of_scores(values)
            values[np.isinf(values)] = self.clip * np.sign(values[np.isinf(values)])
        elif self.output == "logit":
            p, rest = (values[:, 1:], values[:, :1]) if self.binary else (values, 1 - values)
            with np.errstate(divide="ignore"):
                values = np.log(p.clip(0)) - np.log(rest.clip(0))
            values = values.clip(-self.clip, self.clip)
        elif self.binary:
            values = values[:, 1:].copy()
        bad = ~np.isfinite(values).all(axis=1)
        if bad.any():
            row = int(bad.argmax())
            raise ValueError(
                f"The model returned NaN or infinity for {bad.sum()} of {len(bad)} rows, such as\n"
                f"{X[row : row + 1]}\nIt must give a finite output for rows that mix the values "
                "of two rows. Use feature_groups for columns that cannot vary apart."
            )
        return values

    def output_names(self, n_outputs: int) -> list[str]:
        """Class labels where the outputs are classes, and otherwise numbers."""
        classes = getattr(getattr(self.estimator, "__self__", self.estimator), "classes_", None)
        shape = getattr(unwrap(self.estimator)[-1][0], "decision_function_shape", None)
        pairwise = shape == "ovo" and self.output == "decision"
        if isinstance(classes, np.ndarray) and len(classes) == n_outputs and not pairwise:
            return [str(label) for label in classes]
        return [f"y{k}" for k in range(n_outputs)]

    def _read(self, X: Any) -> np.ndarray:
        n_rows = len(X)
        try:
            if self.scores is not None:
                result = _raw_scores(self.estimator, self.scores, X)
            else:
                result = _method(self.estimator, self.output)(X)
        except Exception as error:
            raise ValueError(
                f"The model raised {type(error).__name__} when called on {n_rows} rows: {error}"
            ) from error
        try:
            if isinstance(result, list) and all(np.shape(part) == (n_rows, 2) for part in result):
                result = np.column_stack([part[:, 1] for part in result])  # one for each label
            values = np.asarray(result)
            if values.dtype.kind not in "biufO":
                raise TypeError(f"their dtype is {values.dtype}")
            values = values.astype(float) if values.dtype == object else values
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The model's outputs must be numbers, but {error}. For a classifier, use "
                "output='probability', or a function that returns one score for each class."
            ) from error
        if values.ndim not in (1, 2) or len(values) != n_rows or not values.size:
            raise ValueError(
                f"The model returned shape {values.shape} for {n_rows} rows; expected "
                f"({n_rows},) or ({n_rows}, n_outputs). Wrap it in a function that does."
            )
        return values.reshape(n_rows, -1)


def unwrap(model: Any) -> list[tuple[Any, bool]]:
    """List a model's layers, the final estimator last, with whether each transforms the rows."""
    lineage = _lineage(model)
    if "Pipeline" in lineage and "FrozenEstimator" not in lineage:
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        # Samplers act only in fit, and have no transform.
        leading = [(step, hasattr(step, "transform")) for step in steps[:-1]]
        return [(model, False), *leading, *unwrap(steps[-1])]
    for name in lineage & _WRAPPERS.keys():
        attribute, transforms = _WRAPPERS[name]
        inner = getattr(model, attribute, None if transforms else getattr(model, "estimator", None))
        if inner is not None:
            return [(model, transforms), *unwrap(inner)]
    return [(model, False)]


def _lineage(model: Any) -> set[str]:
    return {kind.__name__ for kind in type(model).__mro__}


def _method(model: Any, output: str) -> Any:
    """Find what to call for an output, or None."""
    if hasattr(model, "inplace_predict"):  # XGBoost's Booster, whose predict takes no table
        return model.inplace_predict if output != "decision" else None
    if hasattr(model, _METHODS[output]):
        return getattr(model, _METHODS[output])
    if hasattr(model, "get_params") or output == "decision":
        return model if callable(model) else None
    # Outside scikit-learn's conventions, predict may well give probabilities.
    return getattr(model, "predict", model if callable(model) else None)


def _default_output(model: Any) -> str:
    final = unwrap(model)[-1][0]
    if hasattr(model, "predict_proba"):
        logistic = _lineage(final) & _LOGISTIC_LINK or getattr(final, "loss", None) == "log_loss"
        return "logit" if logistic else "probability"
    return "decision" if hasattr(model, "decision_function") else "prediction"


def _score_sources(final: Any) -> list[str]:
    special = _lineage(final) & {*_RAW_PREDICT, "MLPClassifier"}
    return [*special, *(method for method in _SCORE_METHODS if hasattr(final, method))]


def _raw_scores(model: Any, source: str, X: Any) -> Any:
    *layers, (final, _) = unwrap(model)
    for layer, transforms in layers:
        X = layer.transform(X) if transforms else X
    if source in _RAW_PREDICT:
        return final.predict(X, **_RAW_PREDICT[source])
    if source == "MLPClassifier":
        # It offers no raw scores, and its probabilities round to one beyond a logit of 37.
        linear = copy.copy(final)
        linear.out_activation_ = "identity"
        scores = linear.predict_proba(X)
        return scores[:, 1] if final.n_outputs_ == 1 else scores
    with np.errstate(divide="ignore"):
        return getattr(final, source)(X)


def _logit_of_scores(scores: np.ndarray) -> np.ndarray:
    """Give log(p / (1 - p)) for the softmax p of the scores, without forming p."""
    if scores.shape[1] <= 2:
        return scores if scores.shape[1] == 1 else scores[:, 1:] - scores[:, :1]
    rows, best = np.arange(len(scores)), scores.argmax(axis=1)
    shifted = scores - scores[rows, best][:, None]
    odds = np.exp(shifted)
    with np.errstate(divide="ignore"):
        logits = shifted - np.log(odds.sum(axis=1, keepdims=True) - odds)
        # That difference cancels for the largest score, whose rivals are summed afresh.
        shifted[rows, best] = -np.inf
        logits[rows, best] = -logsumexp(shifted, axis=1)
    return logits
