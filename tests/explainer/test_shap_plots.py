"""shap's own plots draw our result."""

import matplotlib.pyplot as plt
import pytest
import shap
from explainer.oracle import on_frames, patients
from sklearn.linear_model import LogisticRegression

from fourier_shap import FourierShapExplainer

PLOTS = {
    "beeswarm": lambda e: shap.plots.beeswarm(e, show=False),
    "bar": lambda e: shap.plots.bar(e, show=False),
    "one bar": lambda e: shap.plots.bar(e[0], show=False),
    "waterfall": lambda e: shap.plots.waterfall(e[0], show=False),
    "scatter": lambda e: shap.plots.scatter(e[:, "smoker"], color=e[:, "bmi"], show=False),
    "heatmap": lambda e: shap.plots.heatmap(e, show=False),
    "force": lambda e: shap.plots.force(
        e[0], matplotlib=True, contribution_threshold=0, show=False
    ),
}


@pytest.fixture(scope="module", params=["binary", "multiclass"])
def explanation(request):
    X, y = patients(200)
    y = y if request.param == "binary" else X.work.astype(str).where(X.age > 40, "young")
    X.loc[0, ["smoker", "bmi"]] = float("nan")
    result = FourierShapExplainer(on_frames(LogisticRegression())).fit(X, y)(X[:60])
    return result if request.param == "binary" else result[:, :, "young"]


@pytest.mark.parametrize("plot", PLOTS)
def test_plot_shows_our_names(plot, explanation):
    PLOTS[plot](explanation)
    plt.gcf().canvas.draw()
    texts = " ".join(text.get_text() for text in plt.gcf().findobj(plt.Text))
    plt.close("all")
    assert "smoker" in texts
    assert "missing" in texts or plot in ("beeswarm", "bar", "heatmap")
