"""XGBoost, from its Universal Binary JSON, whose arrays need no parsing."""

import sys
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .inputs import Encoding, categorical_columns
from .table import SINGLE, Trees, build_trees
from .ubjson import loads

CLASSES = {
    "xgboost": (
        "Booster",
        "XGBModel",
        "XGBClassifier",
        "XGBRegressor",
        "XGBRanker",
        "XGBRFClassifier",
        "XGBRFRegressor",
    )
}


def takes_missing(model: Any) -> bool:
    return True


def raw_output(model: Any, X: Any) -> np.ndarray:
    if not hasattr(model, "get_booster"):
        X = sys.modules["xgboost"].DMatrix(X, enable_categorical=True)
    return model.predict(X, output_margin=True)


def read(model: Any, X: Any) -> Trees:
    is_wrapper = hasattr(model, "get_booster")
    booster = model.get_booster() if is_wrapper else model
    learner = loads(bytes(booster.save_raw("ubj")))["learner"]
    outer, sizes = learner["gradient_booster"], learner["learner_model_param"]
    forest = outer.get("gbtree", outer)["model"]
    trees = forest["trees"]
    if is_wrapper and "best_iteration" in learner["attributes"]:  # a Booster uses every tree
        trees = trees[: forest["iteration_indptr"][booster.best_iteration + 1]]
    n_nodes = [len(tree["left_children"]) for tree in trees]

    def field(name: str) -> np.ndarray:
        return np.concatenate([tree[name] for tree in trees])

    values = np.concatenate([_leaves(tree) for tree in trees]).astype(np.float64)
    dart_weights = outer.get("weight_drop", forest.get("weight_drop", []))
    if len(dart_weights):
        values *= np.repeat(dart_weights[: len(trees)], n_nodes)[:, None]
    # The listed categories go right, so those nodes' children change places.
    left, right, swap = field("left_children"), field("right_children"), field("split_type") == 1
    swap &= left >= 0
    missing = model.missing if is_wrapper and model.missing is not None else np.nan
    return build_trees(
        sizes=n_nodes,
        column=np.where(field("split_indices") < booster.num_features(), field("split_indices"), 0),
        # x < t, in single precision, is x <= the number before t.
        threshold=np.nextafter(field("split_conditions").astype(np.float32), -np.inf),
        left=np.where(swap, right, left),
        right=np.where(swap, left, right),
        missing_left=(field("default_left") == 1) != swap,
        values=values,
        n_columns=booster.num_features(),
        encoding=Encoding(True, categories=_labels(forest, X), missing=missing, absent=np.nan),
        first_score=forest["tree_info"][: len(trees)],
        n_scores=max(int(sizes["num_class"]), int(sizes["num_target"])),
        sets=_sets(trees),
        rounding=SINGLE,
    )


def _leaves(tree: dict[str, Any]) -> np.ndarray:
    width = int(tree["tree_param"]["size_leaf_vector"])
    if width <= 1:
        return tree["split_conditions"][:, None]
    if "leaf_weights" not in tree:  # before XGBoost 3.2
        return tree["base_weights"].reshape(-1, width)
    leaf = np.where(tree["left_children"] < 0, tree["right_children"], 0)
    return tree["leaf_weights"].reshape(-1, width)[leaf]


def _sets(trees: list[dict[str, Any]]) -> dict[int, np.ndarray]:
    roots = np.cumsum([0] + [len(tree["left_children"]) for tree in trees])
    nodes = np.concatenate([t["categories_nodes"] + r for t, r in zip(trees, roots, strict=False)])
    if len(nodes) == 0:
        return {}
    codes = np.concatenate([tree["categories"] for tree in trees]).astype(np.int64)
    sizes = np.concatenate([tree["categories_sizes"] for tree in trees])
    number = np.repeat(np.arange(len(nodes)), sizes)
    n_words = np.zeros(len(nodes), np.int64)
    np.maximum.at(n_words, number, codes // 32 + 1)
    bounds = np.append(0, np.cumsum(n_words))
    words = np.bincount(bounds[number] + codes // 32, 1 << codes % 32).astype(np.uint32)
    return {n: words[a:b] for n, (a, b) in zip(nodes, pairwise(bounds.tolist()), strict=True)}


def _labels(forest: dict[str, Any], X: Any) -> dict[int, pd.Index]:
    """The training categories, or those of the frame if the model recorded none."""
    stored, labels = forest.get("cats", {}).get("enc", []), {}
    for c in categorical_columns(X):
        if len(stored) == 0:
            labels[c] = X.dtypes.iloc[c].categories
        elif "offsets" in stored[c]:
            text = stored[c]["values"].astype(np.uint8).tobytes()
            labels[c] = pd.Index([text[a:b].decode() for a, b in pairwise(stored[c]["offsets"])])
        else:
            labels[c] = pd.Index(stored[c]["values"].tolist())
    return labels
