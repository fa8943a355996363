"""CatBoost, from its JSON export, for models whose features are all numbers."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .inputs import Encoding
from .table import Trees, build_trees

CLASSES = {"catboost": ("CatBoost", "CatBoostClassifier", "CatBoostRegressor", "CatBoostRanker")}


def takes_missing(model: Any) -> bool:
    return True


def raw_output(model: Any, X: Any) -> np.ndarray:
    if type(model).__name__ == "CatBoostRanker":
        return model.predict(X)
    return model.predict(X, prediction_type="RawFormulaVal")


def read(model: Any, X: Any) -> Trees:
    if (
        model.get_cat_feature_indices()
        or model.get_text_feature_indices()
        or model.get_embedding_feature_indices()
    ):
        raise TypeError("Its splits are on statistics of several columns.")
    with tempfile.TemporaryDirectory() as folder:  # it exports only to a file
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        export = json.loads(path.read_bytes())
    scale, bias = export["scale_and_bias"]
    if "oblivious_trees" in export:
        parts = [_oblivious(tree) for tree in export["oblivious_trees"]]
    else:
        parts = [_nested(tree, len(bias)) for tree in export["trees"]]
    feature, border, left, values = map(np.concatenate, zip(*parts, strict=True))
    features = export["features_info"]["float_features"]
    columns = np.array([f["flat_feature_index"] for f in features])
    names = [str(name) for name in getattr(X, "columns", [])]
    if sorted(names) == sorted(model.feature_names_):  # it finds a frame's columns by name
        columns = np.array([names.index(model.feature_names_[c]) for c in columns])
    return build_trees(
        sizes=[len(part[0]) for part in parts],
        column=columns[feature],
        threshold=border.astype(np.float32),
        left=left,
        right=left + 1,
        missing_left=np.array([f["nan_value_treatment"] != "AsTrue" for f in features])[feature],
        values=scale * values,
        n_columns=X.shape[1],
        encoding=Encoding(single=True),
    )


def _oblivious(tree: dict[str, Any]) -> tuple[np.ndarray, ...]:
    """Lay out a symmetric tree by levels. Its last split is the top bit of a leaf's number."""
    splits = (tree["splits"] or [])[::-1]
    n_leaves, widths = 2 ** len(splits), 2 ** np.arange(len(splits) + 1)
    feature = np.repeat([split["float_feature_index"] for split in splits] + [0], widths)
    border = np.repeat([split["border"] for split in splits] + [0.0], widths)
    left = 2 * np.arange(2 * n_leaves - 1) + 1
    left[n_leaves - 1 :] = -1
    leaves = np.reshape(tree["leaf_values"], (n_leaves, -1))
    return feature, border, left, np.concatenate([np.zeros_like(leaves[1:]), leaves])


def _nested(tree: dict[str, Any], width: int) -> tuple[np.ndarray, ...]:
    queue, rows = [tree], []
    for node in queue:
        if "split" in node:
            split = node["split"]
            rows.append(
                (split["float_feature_index"], split["border"], len(queue), np.zeros(width))
            )
            queue += node["left"], node["right"]
        else:
            rows.append((0, 0.0, -1, np.atleast_1d(node["value"])))
    return tuple(map(np.array, zip(*rows, strict=True)))
