"""
Where a model's variance lies
=============================

One fit of a surrogate shows which features a model uses, and which of them interact. The data
come from Friedman's first benchmark, in which only ``x0`` and ``x1`` interact and ``x5`` is noise.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from fourier_shap import FidelityDisplay, FourierSurrogate, SpectrumDisplay

X, y = make_friedman1(n_samples=3000, n_features=6, noise=0.5, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = HistGradientBoostingRegressor(random_state=0).fit(X_train, y_train)
surrogate = FourierSurrogate(model, measure="product").fit(X_train)

# %%
# The spectrum is the surrogate's, so first check that the surrogate follows the model.
FidelityDisplay.from_estimator(surrogate, X_test)
plt.show()

# %%
# Each set of features has a share of the variance. A feature's total Sobol index exceeds its
# first-order index by the share of its interactions.
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
display = SpectrumDisplay.from_estimator(surrogate, max_bars=7, ax=left)
display.plot(right, kind="sobol")
plt.show()

# %%
# The strongest pair is the one in the formula.
display.spectrum.strongest_pairs(3)
