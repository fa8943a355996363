"""scikit-learn's trees, forests, bagging and boosters."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import get_tags

from .inputs import Encoding
from .table import Trees, build_trees


def _both(*stems: str) -> tuple[str, ...]:
    return tuple(stem + kind for stem in stems for kind in ("Classifier", "Regressor"))


_SINGLE = _both("DecisionTree", "ExtraTree")
CLASSES = {
    "sklearn.tree": _SINGLE,
    "sklearn.ensemble": (
        *_both("RandomForest", "ExtraTrees", "Bagging", "GradientBoosting", "HistGradientBoosting"),
        "AdaBoostClassifier",  # the regressor takes a median, which is no sum
    ),
}


def takes_missing(model: Any) -> bool:
    return get_tags(model).input_tags.allow_nan


def raw_output(model: Any, X: Any) -> np.ndarray:
    if not is_classifier(model):
        has_log_link = getattr(model, "loss", None) in ("poisson", "gamma")
        return np.log(model.predict(X)) if has_log_link else model.predict(X)
    if "Boost" in type(model).__name__:
        return model.decision_function(X)
    probabilities = model.predict_proba(X)
    return np.hstack(probabilities) if isinstance(probabilities, list) else probabilities


def read(model: Any, X: Any) -> Trees:
    name = type(model).__name__
    if name.startswith("Hist"):
        return _histogram_booster(model)
    if name.startswith("Gradient"):
        return _gradient_booster(model)
    members = [model] if name in _SINGLE else model.estimators_
    if any(
        type(m).__name__ not in _SINGLE or not type(m).__module__.startswith("sklearn.tree.")
        for m in members
    ):
        raise TypeError("The members are not plain trees.")
    if name.startswith("Ada"):
        return _join(model, members, _votes(model))
    values = [_predictions(member) / len(members) for member in members]
    if name == "BaggingClassifier":  # a member may have seen only some of the classes
        classes = np.eye(model.n_classes_)
        values = [v @ classes[m.classes_.astype(int)] for v, m in zip(values, members, strict=True)]
    return _join(model, members, values)


def _predictions(member: Any) -> np.ndarray:
    """Each node's output: a column for each target, or for each class of each target."""
    value = member.tree_.value
    if member.n_outputs_ == 1:
        return value[:, 0]
    return np.hstack([value[:, k, :n] for k, n in enumerate(member.tree_.n_classes)])


def _votes(model: Any) -> list[np.ndarray]:
    n = model.n_classes_
    votes = np.array([[-2.0], [2.0]]) if n == 2 else np.where(np.eye(n), 1.0, -1 / (n - 1))
    weights = model.estimator_weights_ / model.estimator_weights_.sum()
    return [
        weight * votes[np.searchsorted(model.classes_, m.classes_)[_predictions(m).argmax(axis=1)]]
        for m, weight in zip(model.estimators_, weights, strict=False)  # it may stop early
    ]


def _gradient_booster(model: Any) -> Trees:
    if type(model.init_) not in (str, DummyClassifier, DummyRegressor):
        raise TypeError("The initial estimator is not constant.")
    members, n_scores = model.estimators_.ravel(), model.estimators_.shape[1]
    values = [model.learning_rate * _predictions(member) for member in members]
    first_score = np.arange(len(members)) % n_scores
    return _join(model, members, values, first_score=first_score, n_scores=n_scores)


def _join(model: Any, members: Any, values: list[np.ndarray], **scores: Any) -> Trees:
    trees = [member.tree_ for member in members]
    columns = [tree.feature for tree in trees]
    if hasattr(model, "estimators_features_"):
        pairs = zip(model.estimators_features_, columns, strict=True)
        columns = [seen[np.maximum(column, 0)] for seen, column in pairs]
    return build_trees(
        sizes=[tree.node_count for tree in trees],
        column=np.concatenate(columns),
        threshold=np.concatenate([tree.threshold for tree in trees]),
        left=np.concatenate([tree.children_left for tree in trees]),
        right=np.concatenate([tree.children_right for tree in trees]),
        missing_left=np.concatenate([tree.missing_go_to_left for tree in trees]),
        values=np.concatenate(values),
        n_columns=model.n_features_in_,
        encoding=Encoding(single=True),
        **scores,
    )


def _histogram_booster(model: Any) -> Trees:
    """This class has no public view of its trees."""
    predictors = [predictor for round_ in model._predictors for predictor in round_]
    sizes = [len(predictor.nodes) for predictor in predictors]
    nodes = np.frombuffer(
        b"".join(p.nodes.tobytes() for p in predictors), predictors[0].nodes.dtype
    )
    columns, categories = np.arange(model.n_features_in_), {}
    if model.is_categorical_ is not None:
        # Its preprocessor recodes the categorical columns and moves them to the front.
        columns = np.argsort(~model.is_categorical_, kind="stable")
        labels = model._preprocessor.named_transformers_["encoder"].categories_
        categories = {int(c): pd.Index(x).dropna() for c, x in zip(columns, labels, strict=False)}
    tree = np.repeat(np.arange(len(sizes)), sizes)
    categorical = np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"])
    places = zip(categorical, tree[categorical], nodes["bitset_idx"][categorical], strict=True)
    return build_trees(
        sizes=sizes,
        column=columns[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        right=nodes["right"],
        missing_left=nodes["missing_go_to_left"],
        values=nodes["value"],
        n_columns=model.n_features_in_,
        encoding=Encoding(categories=categories),
        first_score=np.arange(len(sizes)) % model.n_trees_per_iteration_,
        n_scores=model.n_trees_per_iteration_,
        sets={int(node): predictors[t].raw_left_cat_bitsets[i] for node, t, i in places},
    )
