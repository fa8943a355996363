"""
A whole job on a mixed table
============================

From a pipeline on text, numbers and gaps to one applicant's reasons, the strongest pair of
features, and the features behind the model's errors. The loans are simulated, so the answers can be
checked.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shap
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fourier_shap import FourierShapExplainer

rng, n = np.random.default_rng(0), 6000
X = pd.DataFrame(
    {
        "age": rng.integers(20, 70, n),
        "income": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(10.4, 0.4, n).round(-2)),
        "debt": rng.exponential(8000, n).round(-2),
        "job": rng.choice(["employed", "freelance", "retired"], n, p=[0.6, 0.3, 0.1]),
        "branch": rng.choice(["city", "online", "town"], n),
    }
)
old = np.arange(n) < 5000
# Debt weighs more on freelancers. Online loans used to be risky, and no longer are.
risk = X.debt / 10_000 * (1 + 2 * (X.job == "freelance")) - X.income.fillna(30_000) / 25_000
risk += (45 - X.age) / 20 + np.where(old, 2, -1) * (X.branch == "online") - 1
y = np.where(risk > rng.logistic(size=n), "will default", "repays")

encoder = make_column_transformer((OneHotEncoder(), ["job", "branch"]), remainder="passthrough")
model = make_pipeline(encoder, HistGradientBoostingClassifier(max_depth=3, random_state=0))
model.fit(X[old], y[old])

explainer = FourierShapExplainer(model).fit(X[old])
new = X[~old]
explanation = explainer(new)
print(explainer.method_)

# %%
# Why does the model expect this applicant to default? Values are in log-odds, for the raw columns.
applicant = np.argsort(explanation.values.sum(axis=1))[-60]
shap.plots.waterfall(explanation[applicant], show=False)
plt.tight_layout()

# %%
# The pair of features that interact most is the one that we planted.
strength = np.triu(np.abs(explainer.interaction_values(new)).mean(axis=0), 1)
first, second = X.columns[list(np.unravel_index(strength.argmax(), strength.shape))]
print(first, "and", second)
shap.plots.scatter(explanation[:, first], color=explanation[:, second], show=False)
plt.tight_layout()

# %%
# On new loans, every feature lowers the loss except ``branch``, whose meaning has drifted.
loss = explainer.explain_loss(new, y[~old])
_, ax = plt.subplots(figsize=(7, 3), layout="constrained")
ax.barh(loss.feature_names, loss.values.mean(axis=0))
ax.axvline(0, color="0.2", linewidth=1)
_ = ax.set(xlabel="Mean change in the log loss")
