"""Tree models through the explainer, against enumeration on the real pipeline."""

import warnings
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from distributed import Client
from explainer.oracle import exact_interactions, exact_values, normal_rows, patients, relative_error
from explainer.tree_models import MODELS, make, raw_scores, target
from joblib import parallel_config
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from fourier_shap import FourierShapExplainer
from fourier_shap._methods.trees import tree_shap

COLUMNS = ["age", "bmi", "smoker", "work", "visits"]
# These need settings for an array's own columns, or rows to stop on.
NEED_ARRAYS = ("categories", "xgboost, stopped", "lightgbm, stopped")


def table(n, seed=0):
    frame = patients(n, seed)[0][COLUMNS]
    signal = (frame.age - 50) / 20 * (frame.smoker == "never") + np.sin(frame.visits)
    signal += (frame.work == "farm") * frame.bmi.fillna(20) / 10
    return frame, signal.to_numpy() + np.random.default_rng(seed).normal(size=n) / 3


def encoder(kind, numbers):
    text = {
        "one-hot": OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        "sparse": OneHotEncoder(handle_unknown="ignore"),
        "ordinal": OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
        ),
    }[kind]
    threshold = float(kind == "sparse")
    return make_column_transformer(
        (text, ["smoker", "work"]), remainder=numbers, sparse_threshold=threshold
    )


def independent(background, weights, groups):
    """Every combination of the players' values, and its weight."""
    picks = np.array(list(product(range(len(background)), repeat=len(groups))))
    parts = [background.iloc[i, own] for i, own in zip(picks.T, groups, strict=True)]
    mixed = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    return mixed[background.columns], weights[picks].prod(axis=1)


def assert_close(values, truth, model):
    tolerance = 1e-5 if type(model).__module__.startswith("xgboost") else 1e-9
    assert relative_error(values, truth.reshape(values.shape)) < tolerance


@pytest.mark.parametrize("name", [n for n in MODELS if not n.endswith(NEED_ARRAYS)])
def test_pipelines_match_enumeration(name):
    seed = list(MODELS).index(name)
    rng, (frame, signal) = np.random.default_rng(seed), table(300, seed)
    kind = rng.choice(["one-hot", "ordinal"] + ["sparse"] * (not name.startswith("histogram")))
    takes_gaps = kind != "sparse" and not name.startswith(("gradient", "adaboost"))
    imputer = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    steps = encoder(kind, "passthrough" if takes_gaps and seed % 3 else imputer)
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(steps, make(name)).fit(frame, target(name, signal))
    model = pipeline[-1]
    has_margins = "Boost" in type(model).__name__ or not type(model).__module__.startswith(
        "sklearn"
    )
    is_margin = has_margins and (hasattr(model, "classes_") or name.endswith(("poisson", "forest")))
    output = "decision" if is_margin else "probability" if hasattr(model, "classes_") else "auto"

    def function(X):
        scores = raw_scores(model)(pipeline[0].transform(X))
        starts_binary = output == "probability" and MODELS[name][1] in ("binary", "labels")
        return scores[:, 1:] if starts_binary else scores

    # Whole numbers and their midpoints are where the libraries put thresholds.
    rows = frame[-3:].assign(age=frame.age[-3:] + np.array([0.5, 0, 1]), visits=[0.5, 1.5, 2])
    rows.iloc[0, 2], rows.iloc[1, 1] = "unheard of", np.nan
    measure = rng.choice(["joint", "product"])
    background = frame[: 40 if measure == "joint" else 3].astype({"age": float, "visits": float})
    weights = (
        rng.integers(1, 4, len(background)) if rng.random() < 0.5 else np.ones(len(background))
    )
    groups = [[0, 3], [1], [2], [4]] if rng.random() < 0.5 else [[c] for c in range(5)]
    named = {f"group {i}": [COLUMNS[c] for c in own] for i, own in enumerate(groups)}
    explainer = FourierShapExplainer(pipeline, output=output, measure=measure, feature_groups=named)
    explainer.fit(background, sample_weight=weights)
    if measure == "product":
        background, weights = independent(background, weights, groups)
    options = {"groups": groups, "weights": weights}
    values, interactions = explainer.shap_values(rows), explainer.interaction_values(rows)
    assert explainer.method_ == "trees, exact"
    assert_close(values, exact_values(function, background, rows, **options), model)
    assert_close(interactions, exact_interactions(function, background, rows, **options), model)


@pytest.mark.parametrize("name", ["histogram", "xgboost", "lightgbm", "native x", "native l"])
def test_native_categories_and_boosters(name):
    frame, y = table(400)
    frame["smoker"] = frame.smoker.astype("category")
    small = {"min_data_per_group": 2, "cat_smooth": 1, "verbose": -1}
    if name == "native x":
        model = xgboost.train({"nthread": 1}, xgboost.DMatrix(frame, y, enable_categorical=True))
        function = model.inplace_predict
    elif name == "native l":
        model = lightgbm.train(small | {"num_threads": 1}, lightgbm.Dataset(frame, y), 8)
        function = model.predict
    else:
        settings = {"histogram": {}, "xgboost": {"enable_categorical": True}, "lightgbm": small}
        model = make(name, **settings[name]).fit(frame, y > 0.5 if name != "histogram" else y)
        function = raw_scores(model)
    explainer = FourierShapExplainer(model).fit(frame[:40])
    values = explainer.shap_values(frame[-4:])
    assert explainer.method_ == "trees, exact"
    assert_close(values, exact_values(function, frame[:40], frame[-4:]), model)


class Shifted(StandardScaler):
    def transform(self, X, copy=None):
        scaled = super().transform(X, copy)
        return scaled + scaled[:, :1]


@pytest.mark.parametrize("step", [Shifted(), PCA(3)], ids=["subclassed", "mixing"])
def test_steps_that_mix_columns_are_not_taken_for_columnwise(step):
    X = normal_rows(200, 4)
    pipeline = make_pipeline(step, make("histogram")).fit(X, X[:, 0] * X[:, 1] + X[:, 2])
    explainer = FourierShapExplainer(pipeline, tol=0).fit(X[:30])
    values = explainer.shap_values(X[-3:])
    assert explainer.method_ != "trees, exact"
    assert_close(values, exact_values(pipeline.predict, X[:30], X[-3:]), pipeline)


@pytest.fixture
def deep(monkeypatch):
    monkeypatch.setattr(tree_shap, "_most_slots", lambda *_: 2)
    X = normal_rows(3000, 6)
    y = X[:, 0] * X[:, 1] + X[:, 2] + np.random.default_rng(1).normal(size=len(X)) > 0
    return RandomForestClassifier(20, random_state=0).fit(X[:400], y[:400]), X


def test_deep_trees_are_sampled_to_tol_and_exact_at_zero(deep):
    model, X = deep
    explainer = FourierShapExplainer(model, output="probability", random_state=0).fit(X)
    truth = exact_values(lambda X: model.predict_proba(X)[:, 1], X, X[-4:])
    explanation = explainer(X[-4:])
    assert explainer.method_ == "trees, sampled"
    assert 0 < relative_error(explanation.values, truth) < 0.03
    assert (np.abs(explanation.values - truth) < 4 * explanation.error_std + 1e-12).all()
    totals = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(totals, model.predict_proba(X[-4:])[:, 1], atol=1e-12)
    assert_close(explainer.set_params(tol=0).shap_values(X[-4:]), truth, model)


def test_dask_gives_the_same_values(deep):
    model, X = deep
    explainer = FourierShapExplainer(model, output="probability", random_state=0).fit(X)
    alone = explainer.shap_values(X[:80])
    cluster = {"processes": False, "n_workers": 2, "dashboard_address": None}
    with Client(**cluster), parallel_config("dask"):
        shared = explainer.set_params(n_jobs=2).shap_values(X[:80])
    np.testing.assert_allclose(shared, alone, rtol=0, atol=1e-12)
