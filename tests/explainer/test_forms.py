"""Sparse rows, sequences, and the short forms that users of KernelExplainer type."""

import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from explainer.oracle import bumpy, exact_values, normal_rows, on_frames, patients, relative_error
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from fourier_shap import FourierShapExplainer

DENSE = normal_rows(130, 8) * (np.random.default_rng(1).random((130, 8)) < 0.6)


def spread_out(dense, width):
    """Put the columns far apart among empty ones, and say where."""
    places, cells = np.arange(dense.shape[1]) * (width // dense.shape[1]), sparse.coo_array(dense)
    return sparse.csr_matrix(
        (cells.data, (cells.row, places[cells.col])), (len(dense), width)
    ), places


@pytest.mark.parametrize("width", [8, 50_000])
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array])
def test_an_opaque_model_gets_sparse_rows(width, form):
    X, places = spread_out(DENSE, width)

    def model(X):
        assert sparse.issparse(X)
        return bumpy(X[:, places].toarray())

    explanation = FourierShapExplainer(model).fit(form(X[10:]))(form(X[:10]))
    assert (
        relative_error(explanation.values[:, places], exact_values(bumpy, DENSE[10:], DENSE[:10]))
        < 0.025
    )
    assert not np.delete(explanation.values, places, axis=1).any()
    assert_array_equal(explanation.data[:, places], DENSE[:10])


@pytest.mark.parametrize("width", [8, 50_000])
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda X: model.predict(X)])
def test_an_absent_cell_stays_missing_for_xgboost(wrap, width):
    X, places = spread_out(DENSE, width)
    model = xgboost.XGBRegressor(n_estimators=8, max_depth=3, n_jobs=1).fit(
        X, bumpy(DENSE) + 3 * (DENSE[:, 1] == 0)
    )
    assert np.abs(model.predict(X[:20]) - model.predict(X[:20].toarray())).max() > 1
    values = FourierShapExplainer(wrap(model)).fit(X[:50]).shap_values(X[50:54])
    truth = exact_values(lambda Z: model.predict(spread_out(Z, width)[0]), DENSE[:50], DENSE[50:54])
    assert relative_error(values[:, places], truth) < 0.025


def test_sparse_rows_against_a_dense_background_keep_their_meaning():
    X = sparse.csr_matrix(DENSE)
    model = xgboost.XGBRegressor(n_estimators=8, n_jobs=1).fit(X, 3 * (DENSE[:, 1] == 0))
    explanation = FourierShapExplainer(model).fit(DENSE)(X[:9])
    assert_allclose(
        explanation.values.sum(axis=1) + explanation.base_values, model.predict(X[:9]), atol=1e-5
    )
    with pytest.raises(ValueError, match="was array in fit, and is now sparse"):
        FourierShapExplainer(lambda X: model.predict(X), max_fit_evals=0).fit(DENSE)(X[:9])


def test_texts_get_advice_that_leads_to_exact_values():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{k}" for k in rng.integers(9000, size=30)) for _ in range(200)]
    model = make_pipeline(TfidfVectorizer(), MaxAbsScaler(), LogisticRegression()).fit(
        texts, np.arange(200) % 2
    )
    for given in (texts, pd.Series(texts)):
        with pytest.raises(ValueError, match=r"vectorizer.transform\(texts\)"):
            FourierShapExplainer(model).fit(given)
    X = model[0].transform(texts)
    explainer, scaled = FourierShapExplainer(model[1:]).fit(X), model[:2].transform(texts).toarray()
    assert_allclose(
        explainer.shap_values(X[:3]),
        (scaled[:3] - scaled.mean(axis=0)) * model[-1].coef_,
        atol=1e-12,
    )
    assert explainer.method_ == "linear, exact"
    with pytest.raises(ValueError, match="sparse rows of up to 2,000"):
        explainer.set_params(tol=None).shap_values(X[:3])


@pytest.mark.parametrize(
    ("groups", "members", "shape"),
    [
        (None, None, (4, 2)),
        ("steps", [[0, 1], [2, 3], [4, 5], [6, 7]], (4,)),
        ("channels", [[0, 2, 4, 6], [1, 3, 5, 7]], (2,)),
    ],
)
def test_sequences(groups, members, shape, tmp_path):
    def model(X):
        assert X.shape[1:] == (4, 2)
        return bumpy(X.reshape(len(X), 8))

    flat = normal_rows(70, 8)
    X = flat.reshape(70, 4, 2)
    explainer = FourierShapExplainer(model, feature_groups=groups).fit(X[10:])
    values, truth = (
        explainer.shap_values(X[:10]),
        exact_values(bumpy, flat[10:], flat[:10], groups=members),
    )
    assert relative_error(values, truth.reshape(10, *shape)) < 0.025
    assert_array_equal(explainer(X[:10]).values, values)
    assert explainer(X[:10]).data.shape == values.shape
    explainer.save(tmp_path / "file")
    assert_allclose(
        FourierShapExplainer.load(tmp_path / "file", model, X[10:]).shap_values(X[3]),
        values[3],
        atol=1e-12,
    )
    with pytest.raises(ValueError, match=r"shape \(2, 4\).*\(4, 2\)"):
        explainer.shap_values(X.transpose(0, 2, 1))


@pytest.mark.parametrize("opaque", [False, True])
def test_one_row_alone(opaque):
    X, y = patients(80)
    model = on_frames(LogisticRegression()).fit(X, y)
    explainer = FourierShapExplainer(
        (lambda X: model.predict_proba(X)[:, 1]) if opaque else model
    ).fit(X)
    for position in (0, X.bmi.isna().argmax(), X.smoker.isna().argmax()):
        row, expected = X.iloc[position], explainer.shap_values(X.iloc[[position]])[0]
        for given in (row, row.to_dict(), row[::-1]):
            assert_allclose(explainer.shap_values(given), expected, atol=1e-12)
        assert_allclose(explainer(row).values, expected, atol=1e-12)
    assert explainer.interaction_values(row).shape == (7, 7)
    with pytest.raises(ValueError, match="missing:\n- bmi"):
        explainer.shap_values(row.drop("bmi"))


def test_one_row_as_an_array_or_a_list():
    explainer = FourierShapExplainer(bumpy).fit(DENSE)
    for given in (
        DENSE[0],
        DENSE[0].tolist(),
        pd.Series(DENSE[0]),
        dict(list(enumerate(DENSE[0]))[::-1]),
    ):
        assert_array_equal(explainer.shap_values(given), explainer.shap_values(DENSE[:1])[0])


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: pd.DataFrame(X, columns=list("abcdefgh"))])
@pytest.mark.parametrize("summarise", [shap.kmeans, shap.sample])
def test_shaps_summaries_as_background(summarise, wrap):
    X = wrap(DENSE)
    summary = summarise(X, 6)
    theirs = shap.KernelExplainer(bumpy, summary).shap_values(X[:3], l1_reg=0, silent=True)
    assert_allclose(
        FourierShapExplainer(bumpy, tol=0).fit(summary).shap_values(X[:3]), theirs, atol=1e-9
    )
