"""Values add up to the model's output on the user's own row, or the error names the cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from explainer.oracle import exact_values, grid_rows, normal_rows
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fourier_shap import FourierShapExplainer

BIG = 2**61
LOOKALIKES = {
    "zeros": lambda: pd.Series([0.0, -0.0, 3.0]),
    "masked zeros": lambda: pd.Series([0.0, -0.0, None], dtype="Float64"),
    "kinds of missing": lambda: pd.Series([None, np.nan, pd.NA], dtype=object),
    "kinds of one": lambda: pd.Series([1, 1.0, True], dtype=object),
    "long integers": lambda: pd.Series([BIG, BIG + 1, None], dtype=object),
    "decimals": lambda: pd.Series([Decimal("1.0"), Decimal("1.00"), Decimal(2)]),
    "nanoseconds": lambda: pd.Series(pd.date_range("2031", periods=3, freq="ns")),
    "polars gaps": lambda: pl.Series([None, np.nan, 2.0]),
    "polars integers": lambda: pl.Series([BIG, BIG + 1, None]),
    "polars decimals": lambda: pl.Series([Decimal(BIG + k) for k in range(3)]),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_cells_that_a_model_can_tell_apart_are_never_merged(name):
    cells, codes = LOOKALIKES[name](), grid_rows(50, (3, 2, 3)).astype(int)
    rank = {repr(cell): k for k, cell in enumerate(cells.to_list())}
    if isinstance(cells, pl.Series):
        X = pl.DataFrame({"cell": cells[codes[:, 0]], "a": codes[:, 1], "b": codes[:, 2]})
    else:
        column = cells.take(codes[:, 0]).reset_index(drop=True)
        X = pd.DataFrame({"cell": column, "a": codes[:, 1], "b": codes[:, 2]})

    def of_codes(Z):
        return np.array([5, -1, 2])[Z[:, 0]] * (Z[:, 1] + Z[:, 2] ** 2)

    def model(X):
        return of_codes(
            np.column_stack([[rank[repr(c)] for c in X["cell"].to_list()], X["a"], X["b"]])
        )

    values = FourierShapExplainer(model).fit(X).shap_values(X[:20])
    assert_allclose(values, exact_values(of_codes, codes, codes[:20]), atol=1e-12)


def test_a_lookalike_that_the_grid_lacks_is_not_looked_up():
    def model(X):
        return np.signbit(X[:, 0]) * X[:, 1]

    X, row = grid_rows(40, (2, 3)), np.array([[-0.0, 0]])  # where the model hides the difference
    explainer = FourierShapExplainer(model).fit(X)
    assert explainer.method_ == "grid, exact"
    assert_allclose(explainer.shap_values(row), exact_values(model, X, row))


@pytest.mark.parametrize("max_fit_evals", ["auto", 0])
@pytest.mark.parametrize(
    "values", [normal_rows(60, 2), grid_rows(60, (2, 3))], ids=["sampled", "grid"]
)
@pytest.mark.parametrize(
    "model",
    [lambda X: X.a * X.index.month, lambda X: X.a + pd.to_datetime(X.index).month],
    ids=["raises without it", "differs without it"],
)
def test_a_model_that_reads_the_index_is_refused(model, values, max_fit_evals):
    X = pd.DataFrame(values, pd.date_range("2031-05", periods=60), ["a", "b"])
    with pytest.raises(ValueError, match="reads the frame's index"):
        FourierShapExplainer(model, max_fit_evals=max_fit_evals).fit(X).shap_values(X[:3])


@pytest.mark.parametrize("periods", [4, 400], ids=["grid", "sampled"])
def test_a_dtype_that_the_model_reads_differently_is_named(periods):
    when = pd.date_range("2031", periods=periods, freq="h", tz="UTC")
    X = pd.DataFrame({"n": np.arange(periods, dtype="uint8") % 4, "when": when})
    X["size"] = pd.Categorical(np.array(["s", "m"])[X.n % 2], ["s", "m"])
    explainer = FourierShapExplainer(
        lambda X: X.when.dt.hour + 1.0 * (X.n - 1) + X["size"].cat.codes
    ).fit(X)
    for column, changed in [
        ("when", X.when.dt.tz_convert("America/Lima")),
        ("n", X.n.astype(int)),
        ("size", X["size"].cat.reorder_categories(["m", "s"])),
    ]:
        with pytest.raises(ValueError, match=f"Column '{column}' was"):
            explainer.shap_values(X.assign(**{column: changed})[:2])


def test_a_step_of_one_column_sees_the_row_as_given():
    X = pd.DataFrame({"when": pd.date_range("2031", periods=48, freq="h", tz="UTC")})
    hours = FunctionTransformer(lambda X: X.when.dt.hour.to_frame())
    model = make_pipeline(make_column_transformer((hours, ["when"])), Ridge()).fit(
        X, np.arange(48) % 24
    )
    rows = X[:3].assign(when=X.when.dt.tz_convert("America/Lima"))
    explainer = FourierShapExplainer(model).fit(X)
    assert_allclose(
        explainer.shap_values(rows)[:, 0] + explainer.expected_value_, model.predict(rows)
    )


def test_a_model_that_sorts_its_outputs_is_told_so():
    with pytest.raises(ValueError, match="in their order"):
        FourierShapExplainer(lambda X: np.sort(X[:, 0])).fit(normal_rows(50, 3))


@pytest.mark.parametrize("n_rows", [1, 2, 200])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_does_not_make_a_model_random(n_rows, dtype):
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(6, 300)).astype(dtype), 50 * rng.normal(size=300).astype(dtype)

    def model(X):  # its sums cancel, and their order depends on a row's place in the batch
        terms = np.tanh(X.astype(dtype) @ first) * second
        return np.where(
            np.arange(len(X)) % 3, terms.sum(axis=1), terms[:, ::-1].cumsum(axis=1)[:, -1]
        )

    X = normal_rows(n_rows + 2, 6)
    explanation = FourierShapExplainer(model).fit(X[2:])(X[:2])
    assert_allclose(
        explanation.values.sum(axis=1) + explanation.base_values, model(X[:2]), atol=0.01
    )


def test_an_outliers_rounding_hides_neither_values_nor_a_change():
    X, slopes = normal_rows(60, 6), np.float32([1, 0.5, -0.3, 0.2, 0.1, 0.7])
    X[0, 0] = 3e8

    def model(X):
        terms = X.astype(np.float32) * slopes
        return np.where(
            np.arange(len(X)) % 2, terms.sum(axis=1), terms[:, ::-1].cumsum(axis=1)[:, -1]
        )

    explainer = FourierShapExplainer(model, tol=0).fit(X)
    truth = (X[1:4] - X.mean(axis=0)) * slopes
    assert_allclose(explainer.shap_values(X[1:4])[:, 1:], truth[:, 1:], atol=0.3)
    slopes[3] += 0.01
    with pytest.raises(ValueError, match="refitted"):
        explainer.shap_values(X[1:4])
