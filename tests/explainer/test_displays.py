from io import BytesIO
from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from fourier_shap import FidelityDisplay, FourierShapExplainer, FourierSurrogate, SpectrumDisplay

AWKWARD = r"$\nonsense$"  # raises if matplotlib reads it as mathematics
X = pd.DataFrame(product([-1.0, 1.0], repeat=3), columns=[AWKWARD, "b", "c"])


def model(X):
    return 4 * X[AWKWARD] + 3 * X["b"] + 2 * X[AWKWARD] * X["b"] + X.prod(axis=1)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize(
    ("settings", "labels", "energies"),
    [
        ({}, [AWKWARD, "b", f"{AWKWARD} × b"], [[16, 9, 4]]),
        ({"max_bars": 1}, [AWKWARD, "other sets"], [[16, 13]]),
        ({"kind": "order"}, ["order 1", "order 2"], [[25, 4]]),
        ({"kind": "sobol"}, [AWKWARD, "b", "c"], [[20, 13, 0], [16, 9, 0]]),
    ],
)
def test_spectrum_bars(ax, settings, labels, energies):
    surrogate = FourierSurrogate(model, max_order=2).fit(X)
    display = SpectrumDisplay.from_estimator(surrogate, ax=ax, **settings)
    display.figure_.savefig(BytesIO())
    assert display.ax_ is ax
    assert [text.get_text() for text in ax.get_yticklabels()] == [*labels, "unexplained"]
    for bars, expected in zip(display.bars_, [*energies, [1]], strict=True):
        assert_allclose(30 * bars.datavalues, expected)


@pytest.mark.parametrize("kind", ["sets", "order", "sobol"])
def test_spectrum_of_a_constant_model(ax, kind):
    surrogate = FourierSurrogate(lambda X: np.ones(len(X))).fit(X)
    display = SpectrumDisplay.from_estimator(surrogate, kind=kind, ax=ax)
    assert not display.bars_[0].datavalues.any()


def test_fidelity_of_an_explainer_on_a_new_figure():
    explainer = FourierShapExplainer(model, surrogate=FourierSurrogate(max_order=2)).fit(X)
    display = FidelityDisplay.from_estimator(explainer, X)
    pyplot.close(display.figure_)
    points = np.column_stack([model(X), model(X) - X.prod(axis=1)])
    assert_allclose(display.scatter_[0].get_offsets(), points)
    assert display.ax_.get_title() == f"R² = {29 / 30:.4f}"


def test_fidelity_names_each_class(ax):
    classifier = LogisticRegression().fit(X, np.resize([AWKWARD, "_hidden", "plain"], len(X)))
    display = FidelityDisplay.from_estimator(FourierSurrogate(classifier).fit(X), X, ax=ax)
    display.figure_.savefig(BytesIO())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(classifier.classes_)


def test_bad_arguments(ax):
    with pytest.raises(TypeError, match="got LogisticRegression"):
        SpectrumDisplay.from_estimator(LogisticRegression(), ax=ax)
    with pytest.raises(NotFittedError):
        FidelityDisplay.from_estimator(FourierShapExplainer(model), X, ax=ax)
    with pytest.raises(ValueError, match="kind"):
        SpectrumDisplay.from_estimator(FourierSurrogate(model).fit(X), kind="pie", ax=ax)
