"""Looking inside pipelines and unions, to name and locate their features."""

from typing import Any

from sklearn.base import OneToOneFeatureMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from .base import CurveFeatures, Description, Region


def describe(transformer: Any) -> Description:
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
