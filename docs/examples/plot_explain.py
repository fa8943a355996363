"""
Explain a model
===============

SHAP values of a support vector regression on the diabetes data, drawn by shap's own plots.
"""

import matplotlib.pyplot as plt
import shap
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.svm import SVR

from fourier_shap import FourierShapExplainer

X, y = load_diabetes(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = SVR(C=100).fit(X_train, y_train)

explanation = FourierShapExplainer(model).fit(X_train)(X_test)
shap.plots.beeswarm(explanation, show=False)
plt.tight_layout()

# %%
# Each value comes with its standard error. Here is one patient, with 95% intervals.
row = explanation[0]
_, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
ax.barh(row.feature_names, row.values, xerr=1.96 * explanation.error_std[0])
_ = ax.set(xlabel="Change in the predicted progression")
