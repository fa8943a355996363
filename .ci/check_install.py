"""Run both main jobs from an installed copy that has no optional dependency."""

from importlib.resources import files

import numpy as np

from fourier_shap import FourierShapExplainer
from functional_select import BlindingSelector, ScalarRegressionError

for package in ("fourier_shap", "functional_select"):
    assert "site-packages" in str(files(package)), f"{package} comes from the checkout"
    assert files(package).joinpath("py.typed").is_file(), f"{package} has no py.typed"

X = np.random.default_rng(0).normal(size=(200, 8))
weights = np.array([0, 0, 3, 0, 0, -2, 0, 0])
explanation = FourierShapExplainer(lambda X: X @ weights).fit(X)(X[:5])
np.testing.assert_allclose(explanation.values, (X[:5] - X.mean(axis=0)) * weights, atol=0.01)

selector = BlindingSelector(ScalarRegressionError(lambda X: X @ weights)).fit(X)
assert selector.get_support(indices=True).tolist() == [2, 5]
print("Both packages work.")
