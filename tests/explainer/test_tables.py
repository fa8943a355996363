"""Tables as people hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from explainer.oracle import (
    bumpy,
    exact_interactions,
    exact_values,
    grid_rows,
    normal_rows,
    patients,
    relative_error,
)
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from xgboost import XGBClassifier

from fourier_shap import FourierShapExplainer, FourierSurrogate

SMALL = FourierSurrogate(max_atoms=48)


def explainer_of(model, X, **options):
    return FourierShapExplainer(model, surrogate=SMALL, **options).fit(X)


def risk(X):
    X = X.to_pandas() if isinstance(X, pl.DataFrame) else X
    age, bmi, married = (X[c].to_numpy(float, na_value=30) for c in ("age", "bmi", "married"))
    smokes, manual = X.smoker.isin(["current", "pipe"]), X.work.isin(["manual", "mine"])
    return np.tanh(age / 50 + smokes.to_numpy() * bmi / 20 - married) + manual.to_numpy() * age / 90


@pytest.fixture(scope="module")
def clean():
    X = patients(130)[0]
    explainer = explainer_of(risk, X[:120])
    return X, explainer, explainer.shap_values(X[120:])


FORMS = {
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda X: X.astype(object),
    "categories": lambda X: X.astype({"smoker": "category", "work": "str", "age": "int16"}),
    "reordered categories": lambda X: X.assign(
        work=X.work.cat.reorder_categories(X.work.cat.categories[::-1])
    ),
    "odd index": lambda X: X.set_axis(["same"] * len(X)),
    "floats": lambda X: X.astype({"age": float, "visits": "float32"}),
    "polars": pl.from_pandas,
    "polars enum": lambda X: pl.from_pandas(X).cast(
        {"smoker": pl.Enum(["never", "former", "current"])}
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_values(form, clean):
    X, reference, expected = clean
    other = FORMS[form](X)

    def strict(X):
        assert type(X) is type(other)
        assert list(X.columns) == list(other.columns)
        assert list(X.dtypes) == list(other.dtypes)
        return risk(X)

    explainer = explainer_of(strict, other[:120])
    assert_allclose(explainer.shap_values(other[120:]), expected, atol=1e-9)
    assert_allclose(explainer.shap_values(X[120:]), expected, atol=1e-9)
    assert_allclose(reference.shap_values(other[120:]), expected, atol=1e-9)
    assert_allclose(explainer.shap_values(other[125:126]), expected[5:6], atol=1e-9)


def test_an_object_array_works(clean):
    X, _, expected = clean
    explainer = explainer_of(lambda A: risk(pd.DataFrame(A, columns=X.columns)), X[:120].to_numpy())
    assert_allclose(explainer.shap_values(X[120:].to_numpy().tolist()), expected, atol=1e-9)


STRANGERS = [
    ("smoker", "pipe"),
    ("work", "mine"),
    ("age", np.nan),
    ("married", np.nan),
    ("bmi", 70.0),
    ("bmi", 4000.0),
]


@pytest.mark.parametrize("form", ["floats", "nullable", "polars", "polars enum"])
@pytest.mark.parametrize(("column", "value"), STRANGERS)
def test_rows_unlike_the_background(form, column, value, clean):
    X = clean[0]
    rows = X[120:].assign(**{column: value})
    explainer = explainer_of(risk, FORMS[form](X[:120]))
    given = pl.from_pandas(rows) if "polars" in form else rows
    assert relative_error(explainer.shap_values(given), exact_values(risk, X[:120], rows)) < 0.03
    with pytest.warns(UserWarning, match=f"10 of 10 rows .*'{column}'"):
        assert np.isinf(explainer.set_params(tol=None)(given).error_std).all()


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_fractional_rows_off_an_integer_grid(wrap):
    X = grid_rows(100).astype(int)
    rows = np.r_[X[:3], X[:3] + 0.4]
    explainer = FourierShapExplainer(bumpy).fit(wrap(X))
    values, truth = explainer.shap_values(wrap(rows)), exact_values(bumpy, X, rows)
    assert_allclose(values[:3], truth[:3], atol=1e-9)
    assert relative_error(values[3:], truth[3:]) < 0.025
    with pytest.warns(UserWarning, match="3 of 6 rows"):
        explainer.set_params(tol=None).shap_values(wrap(rows))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_integer_categories_with_boosting_libraries(library):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(normal_rows(400, 4), columns=list("abcd"))
    X["shop"] = pd.Categorical(rng.choice([70, 3, 12, 41], 400), categories=[70, 3, 12, 41])
    y = (X.a * X.shop.isin([3, 41]) + X.b > 0).astype(int)
    if library == "lightgbm":
        model, raw = LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1), {"raw_score": True}
    elif library == "xgboost":
        model = XGBClassifier(n_estimators=20, enable_categorical=True, n_jobs=1)
        raw = {"output_margin": True}
    else:
        model = pytest.importorskip("catboost").CatBoostClassifier(
            20, cat_features=["shop"], verbose=0, allow_writing_files=False, thread_count=1
        )
        raw = {"prediction_type": "RawFormulaVal"}
    explainer = explainer_of(model.fit(X, y), X[:100])
    truth = exact_values(lambda X: model.predict(X, **raw), X[:100], X[100:120])
    resorted = X[100:120].astype({"shop": int}).astype({"shop": "category"})
    assert explainer.output_ == "logit"
    assert relative_error(explainer.shap_values(resorted), truth) < 0.025


@pytest.mark.parametrize("polars", [False, True])
def test_times_identifiers_constants_and_gaps(polars):
    n, rng = 420, np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "when": pd.Timestamp("2020-01-01", tz="Europe/Paris")
            + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "wait": pd.to_timedelta(rng.integers(90, size=n), "min"),
            "note": [f"text {'!' * (i % 3)} {i}" for i in range(n)],
            "key": 2**62 + np.arange(n),
            "id": [f"id{i}" for i in range(n)],
            "constant": np.r_[np.ones(400), np.full(20, 2.0)],
            "empty": np.nan,
        }
    )
    X.loc[::11, "when"] = pd.NaT

    def model(X):
        X = X.to_pandas() if isinstance(X, pl.DataFrame) else X
        month, wait = X.when.dt.month.fillna(0), X.wait.dt.total_seconds()
        return month / 6 * X.constant + wait / 2000 * X.note.str.contains("!") + X.key % 2

    given = pl.from_pandas(X) if polars else X
    explanation = explainer_of(model, given[:400])(given[400:406])
    assert relative_error(explanation.values, exact_values(model, X[:400], X[400:406])) < 0.03
    assert not explanation.values[:, [4, 6]].any()


def test_one_feature():
    X = normal_rows(500, 1)
    values = FourierShapExplainer(bumpy).fit(X[9:]).shap_values(X[:9])
    assert_allclose(values[:, 0], bumpy(X[:9]) - bumpy(X[9:]).mean())


def test_columns_are_matched_by_name_or_refused(clean):
    X, explainer, expected = clean
    rows = X[120:]
    assert_array_equal(explainer(rows.iloc[:, ::-1]).values, expected)
    assert_array_equal(explainer(pl.from_pandas(rows.iloc[:, ::-1])).values, expected)
    for bad, message in [
        (rows.iloc[:, ::-1], "same order"),
        (rows.drop(columns="bmi"), "missing:\n- bmi"),
        (rows.assign(target=1), "unseen at fit time:\n- target"),
        (pd.concat([rows, rows.age], axis=1), "repeated:\n- age"),
        (rows.to_numpy(), "Pass a frame"),
        (rows.assign(bmi="high"), "'bmi' held numbers.*'high'"),
        (rows[:0], "no rows"),
        (rows.age.to_numpy(), "Reshape"),
    ]:
        with pytest.raises(ValueError, match=message):
            explainer.shap_values(bad)
    with pytest.raises(TypeError, match="collect"):
        explainer.shap_values(pl.from_pandas(rows).lazy())


def test_labels_that_are_numbers_are_names_too():
    X = pd.DataFrame(grid_rows(50, (2, 3, 4)), columns=[2, 0.5, 1])
    explainer = FourierShapExplainer(bumpy, feature_groups={"pair": [2, 1]}).fit(X)
    assert explainer(X).feature_names == ["pair", "0.5"]
    assert_array_equal(explainer(X[[1, 2, 0.5]]).values, explainer.shap_values(X))
    with pytest.raises(ValueError, match="same order"):
        explainer.transform(X[[1, 2, 0.5]])


def test_repeated_names_are_refused():
    with pytest.raises(ValueError, match="several columns named 'a'"):
        FourierShapExplainer(bumpy).fit(pd.DataFrame(np.eye(3), columns=list("aba")))


@pytest.mark.parametrize(
    "wrap", [np.array, pd.DataFrame, lambda X: pd.DataFrame(X).astype({0: "f4"})]
)
def test_neither_side_can_change_the_others_data(wrap):
    def vandal(X):
        result = bumpy(X)
        X *= 0
        return result

    X = wrap(normal_rows(40, 5))
    before = X.copy()
    explainer = explainer_of(vandal, X)
    values = explainer.shap_values(X[:5])
    assert_array_equal(X, before)
    assert_array_equal(values, explainer_of(bumpy, X).shap_values(X[:5]))
    X += 1
    assert_array_equal(explainer.shap_values(before[:5]), values)


def test_a_frame_after_an_array_is_refused():
    X = grid_rows(50)
    with pytest.raises(ValueError, match="cannot be matched"):
        FourierShapExplainer(bumpy).fit(X).shap_values(pd.DataFrame(X, columns=list("abcde")))


def test_infinity_reaches_the_model():
    def capped(X):
        return bumpy(X.clip(-3, 3)) + np.isinf(X[:, 0])

    X = normal_rows(120, 7)
    X[::5, 0], X[::9, 2] = np.inf, -np.inf
    values = explainer_of(capped, X[20:]).shap_values(X[:20])
    assert relative_error(values, exact_values(capped, X[20:], X[:20])) < 0.025


def test_a_new_label_among_hundreds_is_flagged_unless_the_model_ignores_them():
    X = pd.DataFrame({"zip": [f"z{i % 300}" for i in range(900)], "x": np.arange(900.0)})
    rows = X[:2].assign(zip="new")
    with pytest.warns(UserWarning, match="'zip'"):
        explainer_of(lambda X: X.zip.str.len() + X.x, X, tol=None).shap_values(rows)
    assert np.isfinite(explainer_of(lambda X: X.x, X, tol=None)(rows).error_std).all()


def test_a_column_is_not_widened_behind_the_back_of_a_model_that_reads_its_text():
    def model(X):
        return (X.zip.astype(str) == "4").to_numpy(float, na_value=0) * 5 + X.x

    X = pd.DataFrame({"zip": np.arange(60) % 5, "x": normal_rows(60, 1)[:, 0]})
    rows, explainer = X[4:7].astype({"zip": "Int64"}), explainer_of(model, X)
    rows.loc[6, "zip"] = pd.NA
    assert_allclose(explainer.shap_values(rows)[:, 0], [4, -1, -1])
    with pytest.raises(ValueError, match="'zip' was int64 in fit"):
        explainer.shap_values(rows.astype(float))


def test_double_rows_against_a_single_precision_background():
    X = normal_rows(100, 8)
    explainer = explainer_of(lambda X: np.tanh(X[:, :7].sum(axis=1) / 3), X.astype(np.float32))
    assert not explainer.shap_values(X[:10])[:, 7].any()


def test_interactions_of_a_polars_frame(clean):
    X = clean[0]
    table = pl.from_pandas(X)
    found = explainer_of(risk, table[:120]).interaction_values(table[120:124])
    assert relative_error(found, exact_interactions(risk, X[:120], X[120:124])) < 0.025
