"""The sampler's error: for each output, on ordinary rows, and where the background is rare."""

import re

import numpy as np
import pandas as pd
import pytest
from explainer.oracle import (
    assert_meets_tol,
    bumpy,
    coverage,
    exact_values,
    normal_rows,
    relative_error,
)
from scipy.special import expit

from fourier_shap import FourierShapExplainer, FourierSurrogate

CAPS = pytest.mark.parametrize("max_fit_evals", ["auto", 0], ids=["surrogate", "no control"])
RNG = np.random.default_rng


@CAPS
@pytest.mark.parametrize(("n_background", "tol"), [(60, 0.02), (40, 0.006), (1000, 0.02)])
def test_intervals_are_neither_too_narrow_nor_too_wide(n_background, tol, max_fit_evals):
    """Within one sweep of the background, just past it, and with Neyman's allocation."""
    X, rows = normal_rows(n_background, 20), normal_rows(40, 20, seed=1)
    options = {
        "tol": tol,
        "max_fit_evals": max_fit_evals,
        "surrogate": FourierSurrogate(max_atoms=60),
    }
    # The ignored columns rule out enumeration.
    explanation = FourierShapExplainer(lambda X: bumpy(X[:, :8]), **options).fit(X)(rows)[:, :8]
    truth = exact_values(bumpy, X[:, :8], rows[:, :8])
    assert explanation.error_std.all()
    assert tol / 3 < relative_error(explanation.values, truth) < 1.1 * tol
    assert 0.9 <= coverage(explanation, truth) <= 0.99


@CAPS
def test_each_output_meets_tol_on_its_own_scale(max_fit_evals):
    def model(X):
        return np.column_stack(
            [1e6 * X.sum(axis=1), 1e-3 * bumpy(X), expit(2 * X[:, :3].prod(axis=1) - 5)]
        )

    X, rows = normal_rows(500, 8), normal_rows(12, 8, seed=1)
    explanation = FourierShapExplainer(model, max_fit_evals=max_fit_evals).fit(X)(rows)
    assert_meets_tol(explanation, exact_values(model, X, rows))


@CAPS
@pytest.mark.parametrize("outliers", [[-1e5], [1e4, 3e3, -500]])
def test_outliers_do_not_loosen_tol_for_ordinary_rows(outliers, max_fit_evals):
    def model(X):
        return X[:, 5] + bumpy(X[:, :5])

    X, rows = normal_rows(5000, 6), normal_rows(8, 6, seed=1)
    X[: len(outliers), 5] = outliers
    values = FourierShapExplainer(model, max_fit_evals=max_fit_evals).fit(X).shap_values(rows)
    assert relative_error(values, exact_values(model, X, rows)) < 0.025


@CAPS
@pytest.mark.parametrize("trigger", ["label", "missing", "low tail", "count"])
def test_rare_background_rows_are_reached(trigger, max_fit_evals):
    """They matter only to explained rows that are rare themselves, which no fit would show."""
    X = pd.DataFrame(RNG(2).normal(size=(4000, 4)), columns=["a", "b", "c", "key"])
    X["label"], X["count"] = RNG(3).choice(list("pqr"), 4000), RNG(4).integers(3, size=4000)
    X.loc[:7, "label"], X.loc[10:17, "b"], X.loc[20:27, "count"] = "z", np.nan, 9
    rare = {
        "label": lambda X: X.label == "z",
        "missing": lambda X: X.b.isna(),
        "low tail": lambda X: X.c < -2.9,
        "count": lambda X: X["count"] == 9,
    }[trigger]

    def model(X):
        return X.a + 200.0 * (rare(X) & (X.key > 7))

    rows = X[100:104].assign(key=8.0)
    values = FourierShapExplainer(model, max_fit_evals=max_fit_evals).fit(X).shap_values(rows)
    assert relative_error(values, exact_values(model, X, rows)) < 0.03


@pytest.mark.filterwarnings("error")
def test_the_default_budget_grows_with_the_table():
    counts, slopes = [], np.cos(np.arange(120))
    X = normal_rows(200, 120)

    def model(X):
        counts.append(len(X))
        return np.sin(X @ slopes / 5)

    explainer = FourierShapExplainer(model, max_fit_evals=0).fit(X)
    explanation = explainer(X[:1])
    assert sum(counts) > 200_000
    assert np.linalg.norm(explanation.error_std) < 0.02 * np.linalg.norm(explanation.values)


@pytest.mark.parametrize("cap", [0, 100, 1500, 6000, 20_000])
@pytest.mark.parametrize("discrete", [False, True])
def test_fit_keeps_to_its_budget(cap, discrete):
    counts = []
    X = normal_rows(120, 7)
    X = np.sign(X) + (X > 1) if discrete else X
    explainer = FourierShapExplainer(lambda X: counts.append(len(X)) or bumpy(X), max_fit_evals=cap)
    explainer.fit(X)
    assert explainer.n_fit_evals_ == sum(counts) <= cap + len(X)
    assert hasattr(explainer, "surrogate_") or cap < 6000
    assert relative_error(explainer.shap_values(X[:15]), exact_values(bumpy, X, X[:15])) < 0.025


def test_without_a_surrogate_the_error_says_what_to_do():
    X = normal_rows(50, 4)
    with pytest.raises(ValueError, match="max_fit_evals was too small"):
        FourierShapExplainer(bumpy, max_fit_evals=0, tol=None).fit(X)


def test_the_bar_counts_evaluations_against_a_total(capsys):
    X = normal_rows(100, 10)
    FourierShapExplainer(bumpy, max_fit_evals=0, verbose=True).fit(X).shap_values(X[:3])
    assert re.search(r"Explaining: .*\d+/\d+ \[00:00<.* evaluations/s", capsys.readouterr().err)
