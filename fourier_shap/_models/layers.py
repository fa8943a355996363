"""What a model is made of: its wrappers, its transformers and its final estimator."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")
_RESPONSES = frozenset({"predict", "predict_proba", "decision_function", "transform"})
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


def unwrap(model: Any) -> list[tuple[Any, bool]]:
    """List a model's layers, the final estimator last, with whether each transforms the rows."""
    names = lineage(model)
    if "Pipeline" in names:
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        # Samplers act only in fit, and have no transform.
        leading = [(step, hasattr(step, "transform")) for step in steps[:-1]]
        return [(model, False), *leading, *unwrap(steps[-1])]
    for name in names.intersection(_WRAPPERS):
        attribute, transforms = _WRAPPERS[name]
        inner = getattr(model, attribute, None if transforms else getattr(model, "estimator", None))
        if inner is not None:
            return [(model, transforms), *unwrap(inner)]
    return [(model, False)]


def owner(model: Any) -> Any:
    """Give the object that a bound method belongs to, and anything else as it is."""
    return getattr(model, "__self__", model)


def final_estimator(model: Any) -> Any:
    """Give the last layer of a model, or of the model whose bound method this is."""
    return unwrap(owner(model))[-1][0]


def descend(model: Any, X: Any) -> tuple[Any, Any]:
    """Give the final estimator, and the rows as they reach it."""
    *layers, (final, _) = unwrap(owner(model))
    for layer, transforms in layers:
        X = layer.transform(X) if transforms else X
    return final, X


def lineage(model: Any) -> frozenset[str]:
    """Name a model's class and its bases. Going by names imports no optional library."""
    kind: type = type(model)
    return _class_names(kind)


@lru_cache(maxsize=256)
def _class_names(kind: type) -> frozenset[str]:
    return frozenset(base.__name__ for base in kind.__mro__)


def own_class(model: Any) -> str:
    """Name a model's class if it is scikit-learn's own: a subclass or a patch may do anything."""
    patched = not _RESPONSES.isdisjoint(getattr(model, "__dict__", ()))
    own = type(model).__module__.startswith("sklearn.") and not patched
    return type(model).__name__ if own else ""


def has_library_probabilities(model: Any) -> bool:
    """Tell whether every layer's ``predict_proba`` is that of a library whose links we know."""
    for layer, _ in unwrap(owner(model)):
        classes = (kind for kind in type(layer).__mro__ if "predict_proba" in vars(kind))
        library = next((kind.__module__.partition(".")[0] for kind in classes), "sklearn")
        if library not in _LIBRARIES or "predict_proba" in getattr(layer, "__dict__", ()):
            return False
    return True


def peel(model: Any) -> Any:
    """Remove the wrappers that hand every call to one inner model."""
    if own_class(model) == "FrozenEstimator":
        return peel(model.estimator)
    if own_class(model) and "BaseSearchCV" in lineage(model):
        return peel(model.best_estimator_)
    return model
