"""Small tree models of every library and setting that we open."""

import warnings
from functools import cache
from importlib import import_module

import numpy as np
import pytest
from explainer.oracle import normal_rows

_SETTINGS = {
    "sklearn.tree": {"random_state": 0},
    "sklearn.ensemble": {"random_state": 0},
    "xgboost": {"n_estimators": 8, "n_jobs": 1},
    "lightgbm": {"n_estimators": 8, "n_jobs": 1, "verbose": -1, "min_child_samples": 4},
    "catboost": {"iterations": 8, "thread_count": 1, "verbose": 0, "allow_writing_files": False},
}
_FEW = {"n_estimators": 5}
_STOPS = {"n_estimators": 60, "learning_rate": 0.9, "n_iter_no_change": 1}
_BAGGED = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}
_VECTORS = {"multi_strategy": "multi_output_tree"}
# The class, the kind of target, and the settings.
MODELS = {
    "tree": ("sklearn.tree.DecisionTreeRegressor", "number", {}),
    "stump": ("sklearn.tree.DecisionTreeClassifier", "binary", {"max_depth": 1}),
    "extra tree": ("sklearn.tree.ExtraTreeClassifier", "classes", {}),
    "forest": ("sklearn.ensemble.RandomForestClassifier", "binary", _FEW),
    "forest, targets": ("sklearn.ensemble.RandomForestRegressor", "numbers", _FEW),
    "forest, labels": ("sklearn.ensemble.RandomForestClassifier", "labels", _FEW),
    "extra trees": ("sklearn.ensemble.ExtraTreesClassifier", "classes", _FEW),
    "bagging": ("sklearn.ensemble.BaggingRegressor", "number", {"max_features": 4}),
    "bagging, classes": (
        "sklearn.ensemble.BaggingClassifier",
        "classes",
        {"max_samples": 12, "bootstrap_features": True},
    ),
    "adaboost": ("sklearn.ensemble.AdaBoostClassifier", "binary", _FEW),
    "adaboost, classes": ("sklearn.ensemble.AdaBoostClassifier", "classes", _FEW),
    "gradient, stopped": ("sklearn.ensemble.GradientBoostingRegressor", "number", _STOPS),
    "gradient, classes": ("sklearn.ensemble.GradientBoostingClassifier", "classes", _FEW),
    "gradient, exponential": (
        "sklearn.ensemble.GradientBoostingClassifier",
        "binary",
        {"loss": "exponential", **_FEW},
    ),
    "histogram": ("sklearn.ensemble.HistGradientBoostingRegressor", "number", {"max_iter": 8}),
    "histogram, categories": (
        "sklearn.ensemble.HistGradientBoostingClassifier",
        "classes",
        {"max_iter": 5, "categorical_features": [3]},
    ),
    "xgboost": ("xgboost.XGBClassifier", "binary", {}),
    "xgboost, classes": ("xgboost.XGBClassifier", "classes", {"num_parallel_tree": 2}),
    "xgboost, dart": ("xgboost.XGBRegressor", "number", {"booster": "dart", "rate_drop": 0.5}),
    "xgboost, missing": ("xgboost.XGBRegressor", "numbers", {"missing": 0.0}),
    "xgboost, pruned": ("xgboost.XGBRegressor", "number", {"tree_method": "exact", "gamma": 2}),
    "xgboost, vectors": ("xgboost.XGBRegressor", "numbers", _VECTORS),
    "xgboost, forest": ("xgboost.XGBRFRegressor", "number", {}),
    "xgboost, poisson": ("xgboost.XGBRegressor", "binary", {"objective": "count:poisson"}),
    "xgboost, stopped": ("xgboost.XGBRegressor", "number", {"early_stopping_rounds": 1}),
    "xgboost, categories": (
        "xgboost.XGBRegressor",
        "number",
        {"feature_types": list("qqqcqq"), "enable_categorical": True},
    ),
    "lightgbm": ("lightgbm.LGBMClassifier", "binary", {"num_leaves": 50}),
    "lightgbm, classes": ("lightgbm.LGBMClassifier", "classes", {}),
    "lightgbm, dart": ("lightgbm.LGBMRegressor", "number", {"boosting_type": "dart"}),
    "lightgbm, forest": ("lightgbm.LGBMRegressor", "number", _BAGGED),
    "lightgbm, zeros": ("lightgbm.LGBMRegressor", "number", {"zero_as_missing": True}),
    "lightgbm, stopped": ("lightgbm.LGBMRegressor", "number", {"early_stopping_round": 1}),
    "lightgbm, categories": (
        "lightgbm.LGBMRegressor",
        "number",
        {"categorical_column": [3], "min_data_per_group": 2, "cat_smooth": 1},
    ),
    "catboost": ("catboost.CatBoostClassifier", "binary", {"nan_mode": "Max"}),
    "catboost, classes": ("catboost.CatBoostClassifier", "classes", {}),
    "catboost, targets": ("catboost.CatBoostRegressor", "numbers", {"loss_function": "MultiRMSE"}),
    "catboost, depthwise": ("catboost.CatBoostRegressor", "number", {"grow_policy": "Depthwise"}),
    "catboost, lossguide": ("catboost.CatBoostClassifier", "classes", {"grow_policy": "Lossguide"}),
}


def make(name, **changes):
    path, _, settings = MODELS[name]
    module, kind = path.rsplit(".", 1)
    pytest.importorskip(module)
    return getattr(import_module(module), kind)(**_SETTINGS[module] | settings | changes)


def target(name, signal):
    classes = np.digitize(signal, np.quantile(signal, [0.3, 0.6]))
    binary = (signal > np.median(signal)).astype(int)
    return {
        "number": signal,
        "numbers": np.c_[signal, np.cos(signal)],
        "binary": binary,
        "classes": classes,
        "labels": np.c_[binary, classes],
    }[MODELS[name][1]]


@cache
def fitted(name):
    """The model, and its rows: six columns with ties, zeros, codes up to 70 and perhaps gaps."""
    rng, X = np.random.default_rng(list(MODELS).index(name)), normal_rows(300, 6)
    X[:, 2], X[:, 3] = X[:, 2].round(), rng.choice([0, 1, 2, 5, 33, 70], len(X))
    signal = X[:, 0] * X[:, 1] + np.sin(X[:, 3]) * (X[:, 2] + 1) + X[:, 4] + rng.normal(size=len(X))
    if not name.startswith(("gradient", "adaboost")):
        X[:, :4][rng.random((len(X), 4)) < 0.08] = np.nan
    y, options = target(name, signal), {}
    if name in ("xgboost, stopped", "lightgbm, stopped"):
        options = {"eval_set": [(X, np.full(len(y), y.mean()))]}
    with warnings.catch_warnings(action="ignore"):
        return make(name).fit(X, y, **options), X


def raw_scores(model):
    """The library's own additive output, as (n_rows, n_scores)."""
    library = type(model).__module__.split(".")[0]
    options = {
        "xgboost": {"output_margin": True},
        "lightgbm": {"raw_score": True},
        "catboost": {"prediction_type": "RawFormulaVal"},
    }

    def function(X):
        if library in options:
            scores = model.predict(X, **options[library])
        elif "Boost" in type(model).__name__ and hasattr(model, "classes_"):
            scores = model.decision_function(X)
        else:
            scores = getattr(model, "predict_proba", model.predict)(X)
        scores = np.hstack(scores) if isinstance(scores, list) else scores
        return np.asarray(scores, float).reshape(X.shape[0], -1)

    return function
