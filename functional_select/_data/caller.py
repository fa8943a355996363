"""Calling a model on curves in the form that it was fitted on: shape, dtype and column names."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .containers import Layout


class Caller:
    """A fitted model or a function, with the first of some layouts that it accepts."""

    def __init__(self, model: Any, layout: Layout) -> None:
        self.model = model
        shapes = [layout, replace(layout, n_channels=None)] if layout.n_channels else [layout]
        other = np.float32 if layout.dtype is np.float64 else np.float64
        self._layouts = shapes + [replace(shape, dtype=other) for shape in shapes]

    @property
    def precision(self) -> float:
        """Give the relative rounding error of the curves that the model sees."""
        return float(np.finfo(self._layouts[0].dtype).eps)

    def __call__(self, method: str, curves: np.ndarray) -> Any:
        """Call a method of the model, or the model itself. It may write to ``curves``."""
        function = getattr(self.model, method, self.model)
        if not callable(function):
            raise TypeError(f"Expected a function or a model with {method}; got {self.model!r}.")
        curves = np.asarray(curves).reshape(len(curves), -1)
        if len(self._layouts) == 1:
            return function(self._layouts[0].to_container(curves))
        errors = []
        for layout in self._layouts:
            try:
                result = function(layout.to_container(curves.copy()))
            except Exception as error:
                errors.append(error)
            else:
                self._layouts = [layout]
                return result
        raise errors[0]


def fitted_layout(model: Any, layout: Layout, n_columns: int) -> Layout:
    """Adapt the user's layout to what a model that they fitted remembers of its input."""
    first = _first_step(model)
    if getattr(first, "n_features_in_", None) == n_columns and not hasattr(first, "grid_"):
        layout = replace(layout, n_channels=None)
    names: Any = getattr(first, "feature_names_in_", getattr(first, "feature_names_", None))
    if layout.labels is None:
        if hasattr(first, "feature_names_in_") and len(names) == n_columns:
            return Layout(tuple(names), "pandas", dtype=layout.dtype)
        return layout
    if names is None or list(names) == list(map(str, range(n_columns))):  # fitted on an array
        unnamed = hasattr(first, "n_features_in_") and isinstance(layout.labels[0], str)
        return Layout(dtype=layout.dtype) if unnamed else layout
    # LightGBM writes a space as an underscore.
    columns = {str(label).replace(" ", "_"): index for index, label in enumerate(layout.labels)}
    order = tuple(columns.get(str(name).replace(" ", "_"), -1) for name in names)
    if sorted(order) != list(range(n_columns)) or order == tuple(range(n_columns)):
        return layout
    return replace(layout, labels=tuple(layout.labels[index] for index in order), order=order)


def _first_step(model: Any) -> Any:
    """Find the part of a model that sees its input."""
    if isinstance(model, FrozenEstimator):
        return _first_step(model.estimator)
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if hasattr(step, "fit")]
        return _first_step(steps[0]) if steps else model
    if hasattr(model, "best_estimator_"):
        return _first_step(model.best_estimator_)
    owner = getattr(model, "__self__", None)  # of a bound method
    return _first_step(owner) if hasattr(owner, "fit") else model
