"""Each library's way of reading a table, and the models that must stay closed."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from explainer.oracle import normal_rows, patients
from explainer.tree_models import MODELS, fitted, make, raw_scores
from scipy import sparse
from sklearn import ensemble
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from fourier_shap._models.trees import from_sklearn, read_trees

NATIVE = {
    "histogram": {},
    "xgboost": {"enable_categorical": True},
    "lightgbm": {"min_data_per_group": 2, "cat_smooth": 1},
}


def assert_reads(model, X, rows=None, function=None):
    trees = read_trees(model, X[:20])
    rows = X if rows is None else rows
    expected = np.reshape((function or raw_scores(model))(rows), (rows.shape[0], -1))
    tolerance = 10 * trees.rounding * np.abs(expected).max()
    np.testing.assert_allclose(trees.scores(trees.inputs(rows)), expected, rtol=0, atol=tolerance)


def categorical_patients():
    frame, y = patients(500)
    frame["smoker"] = frame.smoker.astype("category")
    frame["visits"] = pd.Categorical(10 * frame.visits, ordered=True)
    return frame, (y == "ill").astype(int)


@pytest.mark.parametrize("name", MODELS)
def test_values_on_and_beside_every_threshold(name):
    model, X = fitted(name)
    trees = read_trees(model, X[:20])
    splits = trees.nodes[trees.is_split & (np.abs(trees.nodes["threshold"]) < 1e30)]
    splits = splits[splits["categories"] < 0]
    rows = X[np.arange(len(splits)) % len(X)]
    for dtype in (np.float32, np.float64):
        at = splits["threshold"].astype(dtype)
        for values in (np.nextafter(at, -np.inf), at, np.nextafter(at, np.inf)):
            rows[np.arange(len(rows)), splits["column"]] = values
            assert_reads(model, X, rows)


@pytest.mark.parametrize("name", NATIVE)
def test_categories_are_read_by_label(name):
    frame, y = categorical_patients()
    model = make(name, **NATIVE[name]).fit(frame, y)
    assert read_trees(model, frame[:20]).categories.size
    rows = frame[frame.work != "farm"].copy()
    rows["work"] = rows.work.cat.set_categories(["office", "none", "manual"])
    if name != "xgboost":  # which refuses a new label
        rows["smoker"] = rows.smoker.cat.rename_categories({"former": "unheard of"})
    assert_reads(model, frame, rows)
    assert_reads(model, rows, frame[:1])


@pytest.mark.parametrize("name", NATIVE)
@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["office", "manual", "none", "farm"])])
def test_polars_frames(name, dtype):
    if name == "lightgbm":
        pytest.importorskip("lightgbm", "4.7", reason="it cannot fit on polars")
    frame, y = patients(500)
    frame = pl.from_pandas(frame.drop(columns="smoker").astype({"work": object}))
    if name == "lightgbm" or (name, dtype) == ("xgboost", pl.Categorical):  # they refuse these
        frame = frame.drop("work")
    else:
        frame = frame.with_columns(pl.col("work").cast(dtype))
    assert_reads(make(name, **NATIVE[name]).fit(frame, y == "ill"), frame)


def test_text_as_categories():
    frame, y = patients(500)
    model = make("histogram", categorical_features=["smoker", "work"]).fit(frame, y == "ill")
    assert_reads(model, frame, frame.replace({"smoker": {"never": "unheard of"}}))


@pytest.mark.parametrize("name", ["forest", "histogram", "xgboost", "lightgbm", "catboost"])
def test_large_integers_and_nullable_types(name):
    rng = np.random.default_rng(0)
    X = 2**25 + rng.integers(40, size=(300, 3))
    y = (X[:, 0] % 8 < 3) ^ (X[:, 1] % 16 < 5)
    model = make(name).fit(X.astype(float), y)
    assert_reads(model, X)
    frame = pd.DataFrame(X, columns=list("abc")).astype({"b": "Int64", "c": "Float64"})
    if name != "catboost":
        frame.iloc[::7, 1:] = pd.NA
    assert_reads(make(name).fit(frame, y), frame)


@pytest.mark.parametrize("name", ["forest", "gradient, classes", "xgboost", "lightgbm", "catboost"])
def test_sparse_rows(name):
    X = normal_rows(300, 5)
    y = X[:, 0] + X[:, 1] > 0
    X = sparse.csr_matrix(X * (np.abs(X) > 0.5))
    X.data[::9] = 0  # XGBoost tells a stored zero from an absent cell
    assert_reads(make(name).fit(X, y), X)


def test_native_boosters():
    frame, y = categorical_patients()
    data = xgboost.DMatrix(frame, y, enable_categorical=True)
    noise = xgboost.DMatrix(frame, 1 - y, enable_categorical=True)
    options = {"evals": [(noise, "noise")], "early_stopping_rounds": 3, "verbose_eval": False}
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, data, **options)
    assert_reads(booster, frame, function=lambda _: booster.predict(data, output_margin=True))
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    assert_reads(lightgbm.train(settings, lightgbm.Dataset(frame, y), 5), frame)
    numbers = frame[["age", "bmi", "glucose"]]
    model = pytest.importorskip("catboost").CatBoost(make("catboost").get_params()).fit(numbers, y)
    model.set_scale_and_bias(2.0, 0.5)
    assert_reads(model, numbers)
    assert_reads(model, numbers[["glucose", "age", "bmi"]])


@pytest.mark.parametrize("name", ["histogram", "xgboost, forest", "lightgbm, dart"])
def test_models_with_no_split(name):
    X = np.zeros((50, 2))
    assert_reads(make(name).fit(X, np.arange(50.0)), X)


def test_a_log_link_is_left_out():
    X = normal_rows(200, 3)
    model = make("histogram", loss="poisson").fit(X, np.exp(X[:, 0]))
    assert_reads(model, X, function=lambda X: np.log(model.predict(X)))


class Doubled(DecisionTreeRegressor):
    def predict(self, X, check_input=True):
        return 2 * super().predict(X, check_input)


@pytest.mark.parametrize(
    "model",
    [
        Doubled(),
        LinearRegression(),
        ensemble.BaggingRegressor(Doubled()),
        ensemble.BaggingRegressor(LinearRegression()),
        ensemble.AdaBoostRegressor(n_estimators=3),
        ensemble.GradientBoostingRegressor(n_estimators=3, init=LinearRegression()),
        xgboost.XGBRegressor(booster="gblinear", n_estimators=3),
        lightgbm.LGBMRegressor(linear_tree=True, n_estimators=3, verbose=-1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_what_is_no_sum_of_known_trees_stays_closed(model):
    X = normal_rows(200, 3)
    assert read_trees(model, X) is None
    assert read_trees(model.fit(X, X[:, 0]), X) is None


def test_catboost_with_categories_stays_closed():
    frame, y = patients(200)
    frame = frame.drop(columns="smoker")
    assert read_trees(make("catboost", cat_features=["work"]).fit(frame, y), frame) is None


def test_a_reader_that_errs_only_on_thresholds_is_caught(monkeypatch):
    model, X = fitted("forest")
    monkeypatch.setattr(from_sklearn, "Encoding", lambda single, cls=from_sklearn.Encoding: cls())
    assert read_trees(model, X[:20]) is None
