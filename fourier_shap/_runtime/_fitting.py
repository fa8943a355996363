"""Rules that every ``fit`` follows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import resample
from sklearn.utils.validation import check_is_fitted

Method = TypeVar("Method", bound=Callable[..., Any])

_TRIAL_ROWS = 32  # enough that a fitted classifier does not give one class by chance
_RESPONSE_METHODS = ("predict_proba", "decision_function", "predict", "transform")
_ROUNDING = 1e-5  # single precision, summed in another order


def is_fitted(model: Any, X: Any = None) -> bool:
    """Tell whether a model is ready to call. What cannot be cloned and fitted is taken as ready.

    A model that does not declare itself fitted is tried on a few rows of ``X``, if given. It is
    fitted if it answers otherwise than a fresh clone does.
    """
    if _declares_fit(model):
        return True
    if X is None:
        return False
    for method in _RESPONSE_METHODS:
        if hasattr(model, method):
            try:
                answer = _trial(model, method, X)
            except NotFittedError:
                return False
            try:
                if not same_outputs(answer, _trial(clone(model), method, X)):
                    return True
            except NotFittedError:
                return True
    return False


def _declares_fit(model: Any) -> bool:
    if not (hasattr(model, "fit") and hasattr(model, "get_params")):
        return True
    if isinstance(model, Pipeline):  # its own check asks only the last step
        return all(_declares_fit(step) for _, step in model.steps)
    if hasattr(model, "is_fitted"):  # a method in CatBoost
        return bool(model.is_fitted() if callable(model.is_fitted) else model.is_fitted)
    if not hasattr(model, "__sklearn_tags__"):
        return any(name.endswith("_") and not name.startswith("__") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _trial(model: Any, method: str, X: Any) -> np.ndarray:
    """Give the outputs for a few rows of ``X``, or the kind of error that the model raises."""
    rows = resample(X, n_samples=_TRIAL_ROWS, random_state=0)
    try:
        return np.asarray(getattr(model, method)(rows))
    except NotFittedError:
        raise
    except Exception as error:
        return np.asarray(type(error).__name__)


def same_outputs(before: np.ndarray, after: np.ndarray) -> bool:
    """Tell whether a model's outputs on the same rows agree, each up to rounding of its size."""
    if before.shape != after.shape:
        return False
    if before.dtype.kind != "f" or after.dtype.kind != "f":
        return bool(np.array_equal(before, after))
    size = np.abs(before, where=np.isfinite(before), out=np.zeros_like(before))
    slack = _ROUNDING * np.atleast_1d(size).max(axis=0, initial=0)
    return bool(np.isclose(after, before, rtol=0, atol=slack, equal_nan=True).all())


def require_unchanged(same: bool) -> None:
    """Raise unless the model still gives, on remembered rows, the outputs that it gave at fit."""
    if not same:
        raise ValueError(
            "The model's outputs have changed since fit: it was refitted or altered. Call fit "
            "again, or pass a copy of the model."
        )


def fitted_model(model: Any, X: Any, y: Any = None, **fit_params: Any) -> Any:
    """Return a fitted model or a plain function as it is, and otherwise a fitted clone."""
    if is_fitted(model, X):
        return model
    model = clone(model)
    try:
        model.fit(X, y, **fit_params)
    except Exception as error:
        error.add_note(f"The {type(model).__name__} was not fitted, so a clone was being fitted.")
        raise
    return model


def all_or_nothing(fit: Method) -> Method:
    """Make a ``fit`` that fails or is interrupted leave the estimator as it was."""

    @functools.wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    return cast(Method, guarded)


def check_option(value: Any, name: str, options: Sequence[Any]) -> None:
    """Raise unless ``value`` is one of ``options``."""
    if not any(isinstance(value, type(option)) and value == option for option in options):
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")
