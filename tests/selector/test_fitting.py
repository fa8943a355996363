"""Telling fitted models from unfitted ones, and outputs that changed from ones that did not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from fourier_shap._runtime import fitted_model, is_fitted, same_outputs

X = np.random.default_rng(0).normal(size=(20, 3))


class Silent(BaseEstimator):
    def fit(self, X, y):
        self.weights = np.linalg.lstsq(X, y)[0]
        return self

    def predict(self, X):
        return np.asarray(X) @ self.weights


class SilentStep(Silent):
    def transform(self, X):
        return self.predict(X)[:, None]


class StartsAtZero(Silent):
    weights = np.zeros(3)


class Flagged(Silent):
    is_fitted = False

    def fit(self, X, y):
        self.is_fitted = True
        return super().fit(X, y)


@pytest.mark.parametrize("rows", [X, pd.DataFrame(X), X.tolist()])
@pytest.mark.parametrize(
    "make",
    [
        Ridge,
        Silent,
        StartsAtZero,
        Flagged,
        lambda: make_pipeline(SilentStep(), Ridge()),
        lambda: make_pipeline(PCA(2), Normalizer()),
    ],
)
def test_a_model_is_fitted_only_after_fit(make, rows):
    model = make()
    assert not is_fitted(model)
    assert not is_fitted(model, rows)
    assert is_fitted(model.fit(rows, X[:, 0]), rows)
    assert fitted_model(model, rows, X[:, 1]) is model


def test_a_fitted_model_that_refuses_the_rows_is_still_fitted():
    assert is_fitted(Silent().fit(X, X[:, 0]), X[:, :2])


def test_each_output_is_compared_on_its_own_scale():
    outputs = X * [1e6, 1, 1e-6]
    assert same_outputs(outputs, outputs.astype(np.float32))
    assert not same_outputs(outputs, outputs * [1, 1, 1.01])
    assert not same_outputs(np.array(["a", "b"]), np.array(["a", "c"]))
