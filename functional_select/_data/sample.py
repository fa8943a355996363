"""Training curves with their targets, groups and grid, and fitting other estimators on them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import check_consistent_length, has_fit_parameter

from .containers import Layout, as_curves, take_rows
from .grid import Grid, SharedGrid, read_grid


class OnGrid:
    """Marks an estimator whose ``grid`` parameter a selector fills in."""

    grid: Any


class Sample(NamedTuple):
    """Training curves, with what the user said of them."""

    curves: np.ndarray
    y: Any
    groups: Any
    layout: Layout
    grid: Grid

    @classmethod
    def read(cls, X: Any, y: Any, groups: Any, grid: Any) -> "Sample":
        curves, layout = as_curves(X), Layout.of(X)
        if y is not None:
            check_consistent_length(curves, y)
        n_points = curves.shape[1] // (layout.n_channels or 1)
        return cls(curves, y, groups, layout, read_grid(grid, layout.labels, n_points))

    def take(self, rows: np.ndarray) -> "Sample":
        y, groups = take_rows(self.y, rows), take_rows(self.groups, rows)
        return self._replace(curves=self.curves[rows], y=y, groups=groups)

    def fit_clone(self, estimator: Any, method: str = "fit") -> tuple[Any, Layout]:
        """Fit a clone, in double precision. Give the method's result and the layout that it took.

        Channels go side by side to an estimator that refuses three dimensions.
        """
        layout = replace(self.layout, dtype=np.float64)
        if layout.n_channels:
            try:
                return self._fit_clone(estimator, method, layout), layout
            except ValueError:
                layout = replace(layout, n_channels=None)
        return self._fit_clone(estimator, method, layout), layout

    def _fit_clone(self, estimator: Any, method: str, layout: Layout) -> Any:
        estimator, params = clone(estimator), {}
        if self.grid.known:
            share_grid(estimator, self.grid.points)
        if self.groups is not None and not self._split_by_groups(estimator):
            params = {"groups": self.groups} if has_fit_parameter(estimator, "groups") else {}
        try:
            result = getattr(estimator, method)(
                layout.to_container(self.curves.copy()), self.y, **params
            )
        except Exception as error:
            error.add_note(f"A clone of the {type(estimator).__name__} was being fitted.")
            raise
        return estimator if method == "fit" else result

    def _split_by_groups(self, estimator: Any) -> bool:
        """Replace each splitter that needs groups by its splits, and tell whether there was one.

        That reaches a search at any depth of a pipeline, with or without metadata routing.
        """
        splits = {
            name: list(cv.split(self.curves, self.y, self.groups))
            for name, cv in estimator.get_params().items()
            if name.rpartition("__")[2] == "cv" and _takes_groups(cv)
        }
        estimator.set_params(**splits)
        return bool(splits)


def share_grid(estimator: Any, grid: np.ndarray) -> None:
    """Give ``grid`` to each part of an unfitted clone that has none and sees all columns."""
    if isinstance(estimator, FrozenEstimator):
        return
    if isinstance(estimator, OnGrid):
        if estimator.grid is None:
            estimator.grid = grid.view(SharedGrid)
    elif isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            share_grid(step, grid)
    elif isinstance(estimator, FeatureUnion):
        for _, part in estimator.transformer_list:
            share_grid(part, grid)
    else:  # searches, calibrators, ensembles and the like
        members = [member[1] for member in getattr(estimator, "estimators", [])]
        wrapped = [getattr(estimator, name, None) for name in ("estimator", "regressor")]
        for part in members + wrapped:
            if part is not None:
                share_grid(part, grid)


def _takes_groups(cv: Any) -> bool:
    if hasattr(cv, "get_metadata_routing"):
        return bool(cv.get_metadata_routing().consumes("split", ["groups"]))
    return hasattr(cv, "get_n_splits")
