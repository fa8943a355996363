"""Looking inside pipelines and unions: to hand down the grid, and to locate their features."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from ._curves import CurveEstimator
from ._features import CurveFeatures, Region


def share_grid(estimator: Any, grid: np.ndarray) -> None:
    """Give ``grid`` to each part of an unfitted clone that sees whole curves and has none."""
    if isinstance(estimator, FrozenEstimator):
        return
    if isinstance(estimator, CurveEstimator):
        if estimator.grid is None:
            estimator.grid = grid
    elif isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            share_grid(step, grid)
            if not _keeps_columns(step):
                break
    elif isinstance(estimator, FeatureUnion):
        for _, part in estimator.transformer_list:
            share_grid(part, grid)
    else:  # searches, calibrators, ensembles and the like
        members = [member[1] for member in getattr(estimator, "estimators", [])]
        wrapped = [getattr(estimator, name, None) for name in ("estimator", "regressor")]
        for part in members + wrapped:
            if part is not None:
                share_grid(part, grid)


def regions_of(transformer: Any) -> list[Region]:
    """Locate the outputs of a fitted transformer that has ``get_feature_names_out``."""
    if isinstance(transformer, FrozenEstimator):
        return regions_of(transformer.estimator)
    if isinstance(transformer, CurveFeatures):
        return transformer._regions
    if isinstance(transformer, FeatureUnion):
        parts = [part for _, part in transformer.transformer_list if part != "drop"]
        return [region for part in parts for region in regions_of(part)]
    if isinstance(transformer, Pipeline):
        for _, step in reversed(transformer.steps):
            if not _is_one_to_one(step):
                return regions_of(step)
    return [Region()] * len(transformer.get_feature_names_out())


def _is_one_to_one(step: Any) -> bool:
    return step is None or isinstance(step, str | OneToOneFeatureMixin)


def _keeps_columns(step: Any) -> bool:
    if isinstance(step, FunctionTransformer):  # smoothing keeps them; differencing does not
        return step.feature_names_out == "one-to-one"
    return _is_one_to_one(step)
