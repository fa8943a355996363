"""Looking inside pipelines and unions: to hand down the grid, and to locate their features."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from ._curves import CurveEstimator
from ._features import CurveFeatures, Region
from ._grid import SharedGrid


def share_grid(estimator: Any, grid: np.ndarray) -> None:
    """Give ``grid`` to each part of an unfitted clone that has none, channels excepted."""
    if isinstance(estimator, FrozenEstimator):
        return
    if isinstance(estimator, CurveEstimator):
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


def describe(transformer: Any) -> tuple[list[str], list[Region]]:
    """Name and locate the outputs of a fitted transformer that has ``get_feature_names_out``."""
    if isinstance(transformer, FrozenEstimator):
        return describe(transformer.estimator)
    if isinstance(transformer, Pipeline):
        # Our families need no names from earlier steps, which often have none.
        last = [step for _, step in transformer.steps if not _is_one_to_one(step)][-1:]
        if last and isinstance(last[0], CurveFeatures | FeatureUnion):
            return describe(last[0])
    names = [str(name) for name in transformer.get_feature_names_out()]
    if isinstance(transformer, CurveFeatures):
        return names, transformer._regions
    if isinstance(transformer, FeatureUnion):
        parts = [part for _, part in transformer.transformer_list if part != "drop"]
        return names, [region for part in parts for region in describe(part)[1]]
    return names, [Region()] * len(names)


def _is_one_to_one(step: Any) -> bool:
    return step is None or isinstance(step, str | OneToOneFeatureMixin)
