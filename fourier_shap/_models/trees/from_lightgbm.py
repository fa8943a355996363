"""LightGBM, from its text format, which it writes far quicker than JSON."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .inputs import TINY, Encoding, categorical_columns
from .table import Trees, build_trees

CLASSES = {"lightgbm": ("Booster", "LGBMModel", "LGBMClassifier", "LGBMRegressor", "LGBMRanker")}
# A node's decision_type: two flags, then two bits for what counts as missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NONE, _ZERO = 0, 1


def takes_missing(model: Any) -> bool:
    return True


def raw_output(model: Any, X: Any) -> np.ndarray:
    return model.predict(X, raw_score=True)


def read(model: Any, X: Any) -> Trees:
    booster = getattr(model, "booster_", model)
    text = booster.model_to_string()  # stops at the best iteration, as predict does
    text = text[text.index("\nTree=") : text.index("\nend of trees")]
    if "\nis_linear=1" in text:
        raise TypeError("The leaves are not constant.")

    def field(name: str, dtype: type = np.int64) -> np.ndarray:
        return np.fromstring(" ".join(re.findall(f"\n{name}=(.*)", text)).strip(), dtype, sep=" ")

    # Splits and leaves are numbered apart, leaf i as ~i. We put a tree's leaves after its splits.
    n_splits = field("num_leaves") - 1
    sizes = 2 * n_splits + 1
    is_split = np.repeat(np.tile([True, False], len(sizes)), np.c_[n_splits, n_splits + 1].ravel())
    first_leaf = np.repeat(n_splits, n_splits)

    def spread(values: np.ndarray, where: np.ndarray = is_split, fill: int = 0) -> np.ndarray:
        result = np.full(len(where), fill, values.dtype)
        result[where] = values
        return result

    def children(name: str) -> np.ndarray:
        child = field(name)
        return spread(np.where(child < 0, first_leaf + ~child, child), fill=-1)

    column, kind = spread(field("split_feature")), spread(field("decision_type"))
    threshold, missing = spread(field("threshold", np.float64)), kind >> 2
    if not sparse.issparse(X):  # a dense table's -TINY is read as zero, and so goes right
        threshold[threshold == -TINY] = np.nextafter(-TINY, -1)
    is_categorical = kind & _CATEGORICAL > 0
    missing_left = np.where(missing == _NONE, threshold >= 0, kind & _DEFAULT_LEFT > 0)
    # A categorical split's threshold is the number of its set within the tree.
    n_sets, words = field("num_cat"), field("cat_threshold")
    lengths = np.diff(field("cat_boundaries"))
    bounds = np.append(0, np.cumsum(lengths[lengths > 0])).tolist()
    first_set = np.repeat(np.cumsum(n_sets) - n_sets, sizes)
    nodes = np.flatnonzero(is_categorical).tolist()
    numbers = first_set[nodes] + threshold[nodes].astype(int)
    labels = map(pd.Index, booster.pandas_categorical or [])
    recoded = categorical_columns(X)
    encoding = Encoding(
        single_unless_float=True,
        categories=dict(zip(recoded, labels, strict=True)) if recoded else {},
        zero_is_missing=tuple(np.unique(column[(missing == _ZERO) & ~is_categorical]).tolist()),
    )
    return build_trees(
        sizes=sizes,
        column=column,
        threshold=threshold,
        left=children("left_child"),
        right=children("right_child"),
        missing_left=missing_left & ~is_categorical,
        values=spread(field("leaf_value", np.float64), ~is_split),
        n_columns=booster.num_feature(),
        encoding=encoding,
        first_score=np.arange(len(sizes)) % booster.num_model_per_iteration(),
        n_scores=booster.num_model_per_iteration(),
        sets={n: words[bounds[i] : bounds[i + 1]] for n, i in zip(nodes, numbers, strict=True)},
    )
