"""Split off a pipeline's leading steps, where each column that they make comes from one player.

Mixing rows commutes with such steps, so they run once and not for every mixed row.
"""

from __future__ import annotations

import copy
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from .layers import own_class, peel

CONSTANT = -1  # the owner of a column that comes from no input
# Each output of these depends only on the inputs that its name mentions.
_NAME_THEIR_INPUTS = {
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "QuantileTransformer"),
    *("PowerTransformer", "Binarizer", "KBinsDiscretizer", "SplineTransformer"),
    *("PolynomialFeatures", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder", "SimpleImputer"),
    *("MissingIndicator", "VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFpr"),
    *("SelectFdr", "SelectFwe", "GenericUnivariateSelect", "SelectFromModel", "RFE", "RFECV"),
    "SequentialFeatureSelector",
}
_MARK = "\ue000"  # private use, so in no category's name

# The player of each column; or of all of them, where their number is not known.
Owners = np.ndarray | int


class _Mixes(Exception):
    """A step makes a column from several players, for all we know."""


@dataclass(frozen=True)
class Columnwise:
    """Copies of the fitted steps, and the player of each column that they make."""

    steps: list[Any]
    owner: np.ndarray

    def __call__(self, X: Any) -> Any:
        for step in self.steps:
            X = step.transform(X)
        return X


def split_pipeline(model: Any, owner: np.ndarray, X: Any) -> tuple[Columnwise, Any]:
    """Give the columnwise steps and what is left of the model. ``X`` is a few rows to spend."""
    named, steps, owners = _flatten(model), [], owner
    for _, step in named[:-1]:
        try:
            traced = _trace(step, owners)
        except _Mixes:
            break
        steps.append(step)
        if isinstance(traced, int):
            traced = np.full(Columnwise(steps, owner)(copy.deepcopy(X)).shape[1], traced)
        owners = traced
    rest = named[len(steps) :]
    tail = rest[0][1] if len(rest) == 1 else Pipeline(rest)
    return Columnwise(copy.deepcopy(steps), owners), tail


def _flatten(model: Any) -> list[tuple[str, Any]]:
    """List the steps of nested pipelines, each under a name of its own."""
    model = peel(model)
    if own_class(model) != "Pipeline":
        return [("model", model)]
    steps = [step for _, step in model.steps if not _passes_through(step)]
    flat = [inner for step in steps for _, inner in _flatten(step)]
    return [(f"step{k}", step) for k, step in enumerate(flat)]


def _passes_through(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _trace(step: Any, owners: Owners) -> Owners:
    if isinstance(owners, int) or _passes_through(step):
        return owners
    step = peel(step)
    name = own_class(step)
    if name == "FunctionTransformer" and (step.func is None or _is_elementwise(step.func)):
        return owners
    if len(owners) and (owners == owners[0]).all():
        return int(owners[0])
    if name == "Pipeline":
        for _, inner in step.steps:
            owners = _trace(inner, owners)
        return owners
    if name == "ColumnTransformer":
        return _trace_columns(step, owners)
    if name == "FeatureUnion":
        return _trace_union(step, owners)
    if name in _NAME_THEIR_INPUTS:
        return _trace_names(step, owners)
    raise _Mixes


def _is_elementwise(function: Any) -> bool:
    return isinstance(function, np.ufunc) and function.signature is None


def _trace_columns(step: Any, owners: np.ndarray) -> np.ndarray:
    places = step.output_indices_
    traced = np.empty(max(place.stop for place in places.values()), np.intp)
    by_name = pd.Series(owners, getattr(step, "feature_names_in_", None))
    for name, part, columns in step.transformers_:
        if places[name].stop > places[name].start:
            keys = [columns.start, columns.stop] if isinstance(columns, slice) else columns
            named = any(isinstance(key, str) for key in np.array(keys, object, ndmin=1))
            inputs = by_name.loc[columns] if named else owners[columns]
            traced[places[name]] = _trace(part, np.array(inputs, np.intp, ndmin=1))
    return traced


def _trace_union(step: Any, owners: np.ndarray) -> np.ndarray:
    blocks = []
    for _, part in step.transformer_list:
        if isinstance(part, str) and part == "drop":
            continue
        traced = _trace(part, owners)
        if isinstance(traced, int):
            traced = np.full(len(part.get_feature_names_out()), traced)
        blocks.append(traced)
    return np.concatenate(blocks)


def _trace_names(step: Any, owners: np.ndarray) -> np.ndarray:
    """Name each input after its player, and read the players in the names of the outputs."""
    nameless = copy.copy(step)
    vars(nameless).pop("feature_names_in_", None)  # or it would insist on those
    marked = [f"{_MARK}{player}{_MARK}{column}" for column, player in enumerate(owners.tolist())]
    traced = []
    for name in nameless.get_feature_names_out(np.array(marked, object)):
        players = set(map(int, re.findall(f"{_MARK}(-?\\d+){_MARK}", name))) - {CONSTANT}
        if len(players) > 1 or (_MARK not in name and name != "1"):  # "1" is a bias column
            raise _Mixes
        traced.append(players.pop() if players else CONSTANT)
    return np.array(traced, np.intp)
