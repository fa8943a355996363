"""Rules that every ``fit`` follows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

Method = TypeVar("Method", bound=Callable[..., Any])


def is_fitted(model: Any) -> bool:
    """Tell whether a model is ready to call. What cannot be cloned and fitted is taken as ready."""
    if not (hasattr(model, "fit") and hasattr(model, "get_params")):
        return True
    if hasattr(model, "is_fitted"):  # CatBoost
        return bool(model.is_fitted())
    if not hasattr(model, "__sklearn_tags__"):
        return any(name.endswith("_") and not name.startswith("__") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return _fitted_without_saying(model)
    return True


def _fitted_without_saying(model: Any) -> bool:
    """Recognise a home-made estimator whose fitted attributes lack the trailing underscore."""
    if hasattr(model, "__sklearn_is_fitted__"):
        return False
    fresh = vars(clone(model))
    return any(value is not None and fresh.get(name) is None for name, value in vars(model).items())


def fitted_model(model: Any, X: Any, y: Any = None, **fit_params: Any) -> Any:
    """Return a fitted model or a plain function as it is, and otherwise a fitted clone."""
    if is_fitted(model):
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
