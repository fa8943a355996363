"""Curves as users hold them, and what goes wrong with them."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from selector.plain import target, walks
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from functional_select import (
    BlindingSelector,
    LocalAverages,
    MatchingError,
    ScalarRegressionError,
)

pytestmark = pytest.mark.filterwarnings("error")

WAVELENGTHS = [850.0, 851.5, 855.0, 860.0, 870.0, 871.0, 890.0, 900.0]
CURVES = (10 * walks()).round()
LABELS = target("matching", CURVES)
FRAME = pd.DataFrame(CURVES, columns=WAVELENGTHS)
TEXT = FRAME.rename(columns=str)


def selector(objective="matching", **settings):
    return BlindingSelector(objective, n_features_to_select=2).set_params(**settings)


@pytest.mark.parametrize(
    "X",
    [
        FRAME,
        TEXT,
        FRAME.iloc[:, [3, 0, 7, 1, 2, 6, 5, 4]],
        FRAME.set_axis(range(60, 0, -1)),
        TEXT.astype("int16"),
        TEXT.astype("Float32"),
        TEXT.astype("int64[pyarrow]"),
        TEXT.astype(object),
        pl.from_pandas(TEXT),
        pl.from_pandas(TEXT).cast(pl.Int32),
        pl.from_pandas(TEXT).to_arrow(),
    ],
)
@pytest.mark.parametrize("features", [None, LocalAverages(5)])
def test_frames_give_what_arrays_do(X, features):
    expected = selector(features=features, grid=WAVELENGTHS).fit(CURVES, LABELS)
    found = selector(features=features).fit(X, pd.Series(LABELS, dtype="category"))
    assert found.error_ == expected.error_
    assert found.score(X) == expected.score(CURVES)
    np.testing.assert_allclose(np.sort(found.transform(X)), np.sort(expected.transform(CURVES)))


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pl.Series,
        lambda y: y == "rise",
        pd.DataFrame,
        lambda y: (1 * (y > "g")).astype(object),
    ],
)
def test_labels_in_any_form(convert):
    expected = selector().fit(CURVES, LABELS).support_
    np.testing.assert_array_equal(selector().fit(CURVES, convert(LABELS)).support_, expected)


def test_integer_targets_and_predictions_are_quantities():
    y = target("scalar_regression", CURVES)
    for objective in ["scalar_regression", ScalarRegressionError(lambda X: X[:, 2].astype("u1"))]:
        X = CURVES - CURVES.min()
        found = selector(objective).fit(X, y.astype(int))
        assert found.error_ == selector(objective).fit(X, y).error_ < 0.5


@pytest.mark.parametrize("X", [FRAME, TEXT])
def test_other_columns_are_refused_after_fit(X):
    fitted = selector().fit(X, LABELS)
    for method in (fitted.transform, fitted.blind, fitted.score):
        with pytest.raises(ValueError, match="same order"):
            method(X.iloc[:, ::-1])


@pytest.mark.parametrize("fitted_on", [CURVES, FRAME, TEXT])
def test_a_fitted_model_is_used_as_it_is(fitted_on):
    model = LinearRegression().fit(fitted_on, CURVES[:, 1] - CURVES[:, 6])
    coef = model.coef_.copy()
    X = TEXT if fitted_on is CURVES else fitted_on
    found = selector(ScalarRegressionError(model), exhaustive_size=2).fit(X, CURVES[:, 0])
    assert found.get_feature_names_out().tolist() == ["851.5", "890.0"]
    assert found.objective_.estimator_ is model
    np.testing.assert_array_equal(model.coef_, coef)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_channels_through_a_column_transformer(library):
    names = {channel: [f"{channel}_{t}" for t in range(9)] for channel in "xy"}
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 18)))
    frame.columns = names["x"] + names["y"]
    labels = np.arange(100) % 2
    frame.loc[labels == 1, ["y_6", "y_7", "y_8"]] += 4
    channels = ColumnTransformer([(name, LocalAverages(2), names[name]) for name in names])
    objective = MatchingError(make_pipeline(channels, LogisticRegression()))
    found = BlindingSelector(objective, features=channels).fit(library(frame), labels)
    assert found.get_feature_names_out().tolist() == ["y__mean(4..8)"]


def test_a_model_that_writes_to_its_input_harms_nothing():
    def vandal(X):
        result = X[:, 2] ** 2
        X[:] = 0
        return result

    X = CURVES.copy()
    found = selector(ScalarRegressionError(vandal)).fit(X)
    assert found.error_ == selector(ScalarRegressionError(lambda X: X[:, 2] ** 2)).fit(X).error_
    np.testing.assert_array_equal(X, CURVES)
    X[:] = 0
    assert found.score(CURVES) == pytest.approx(1 - found.error_)


def with_gap(frame):
    frame = frame.copy()
    frame.iloc[7, 2] = None
    return frame


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (with_gap(FRAME), r"missing.*row 7, column 855.0\. Interpolate"),
        (with_gap(TEXT.astype("Int64")), "row 7, column '855.0'"),
        (pl.from_pandas(with_gap(TEXT)), "row 7, column '855.0'"),
        (np.ma.masked_greater(CURVES, 20), "missing"),
        ([[1.0, 2.0], [1.0]] * 30, "ragged.*from 1 to 2"),
        (pd.Series([np.ones(2), np.ones(3)] * 30), "ragged"),
        (TEXT.assign(label=LABELS), "column 'label' does not"),
        (pl.from_pandas(TEXT.assign(label=LABELS)), "column 'label' does not"),
        (TEXT.assign(day=pd.Timestamp("2020-01-01")), "column 'day' does not"),
        (FRAME.assign(id=range(60)), r"except \['id'\]"),
        (TEXT.assign(**{"Unnamed: 0": range(60)}), r"except \['Unnamed: 0'\]"),
        (TEXT.add_prefix("nm_").assign(id=range(60)), r"except \['id'\]"),
        (CURVES.reshape(60, 2, 2, 2), r"\(curves, channels, points\)"),
        (SimpleNamespace(data_matrix=CURVES[..., None], to_grid=None), r"data_matrix\[..., 0\]"),
        (sparse.csr_array(CURVES), "toarray"),
        (np.repeat(CURVES[:2], [57, 3], axis=0), "only 3 possible neighbours"),
        (CURVES[:50], "inconsistent numbers of samples"),
    ],
)
def test_bad_curves(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        selector().fit(X, LABELS)


@pytest.mark.parametrize(
    ("objective", "y", "message"),
    [
        ("matching", None, "y is None. Give the class labels"),
        ("scalar_regression", None, "y is None"),
        ("functional_regression", None, "y is None"),
        (MatchingError(LogisticRegression()), None, "FrozenEstimator"),
        ("matching", [None, *LABELS[1:]], "missing label"),
        ("matching", np.arange(60), "scalar_regression"),
        (MatchingError(DummyClassifier()), LABELS, "same output for every curve"),
        (ScalarRegressionError(DummyRegressor()), CURVES[:, 0], "same output for every curve"),
        ("scalar_regression", np.full(60, 0.1), "same output for every curve"),
        (MatchingError(LinearRegression()), CURVES[:, 0] / 7, "ScalarRegressionError"),
        (ScalarRegressionError(lambda X: X.mean()), None, "one each"),
        (LogisticRegression(), LABELS, r"MatchingError\(model\)"),
        ("classify", LABELS, "one of 'matching'"),
    ],
)
def test_bad_objectives(objective, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        selector(objective).fit(CURVES, y)


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({"grid": [1, 2]}, None, "curves have 8 points"),
        ({"n_neighbors": 60}, None, "Lower n_neighbors"),
        ({"n_features_to_select": 9}, None, "only 8 feature"),
        ({}, [1, 2], "one label for each curve"),
        ({}, [None] + [1] * 59, "missing label in row 0"),
        ({}, [0] * 58 + [1, 2], "only 2 possible neighbours"),
        ({"include_self": True}, np.arange(60), "include_self"),
    ],
)
def test_bad_settings(settings, groups, message):
    with pytest.raises(ValueError, match=message):
        selector(**settings).fit(CURVES, LABELS, groups)


def test_a_range_is_refused_where_a_candidate_has_no_known_place():
    features = make_union(LocalAverages(2), StandardScaler())
    with pytest.raises(ValueError, match="place of 'standardscaler__x0'"):
        selector(features=features, exclude=[(0, 3)]).fit(CURVES, LABELS)


@pytest.mark.parametrize(
    ("kind", "model"),
    [(ScalarRegressionError, LinearRegression), (MatchingError, LogisticRegression)],
)
def test_score_notices_that_the_model_was_refitted(kind, model):
    model = model().fit(CURVES / 10, CURVES[:, 5] > 0)
    fitted = selector(kind(model)).fit(CURVES / 10)
    model.fit(CURVES / 10, CURVES[:, 0] > 0)
    with pytest.raises(ValueError, match="outputs have changed"):
        fitted.score(CURVES / 10)
