from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from selector.plain import noise, walks
from sklearn.pipeline import make_union

import functional_select as fs


@pytest.fixture
def ax():
    return Figure().subplots()


def test_points_intervals_and_bands_are_marked_where_they_are(ax):
    curves = walks()
    families = [fs.PointValues([20]), fs.LocalAverages([30, 50]), fs.OccupationMeasure([0, 2])]
    features = make_union(*families, fs.Moments(1), verbose_feature_names_out=False)
    selector = fs.BlindingSelector(
        "pca", features=features, grid=np.arange(70, -1, -10), n_features_to_select=4
    ).fit(curves)
    point, interval, band = fs.SelectionDisplay.from_estimator(
        selector, curves, curves[:, 0], ax=ax
    ).marks_
    assert point.get_xdata()[0] == 20
    assert (interval.get_x(), interval.get_width()) == (30, 20)
    assert (band.get_y(), band.get_height()) == (0, 2)
    assert ax.get_title() == "Also selected: moment(1)"
    np.testing.assert_array_equal(ax.collections[0].get_segments()[0][:, 1], curves[0, ::-1])


def test_error_path(ax):
    selector = fs.BlindingSelector("pca", tol=0.2).fit(walks())
    display = fs.ErrorPathDisplay.from_estimator(selector, ax=ax)
    np.testing.assert_array_equal(display.line_.get_xydata(), selector.path_[["size", "error"]])
    assert ax.lines[-1].get_ydata()[0] == 0.2


def test_users_text_stays_text():
    frame = pd.DataFrame(walks(60, 3), columns=[rf"$\nope{index}$" for index in range(3)])
    labels = np.where(frame.iloc[:, 0] > 0, r"$\bad$", "_hidden")
    selector = fs.BlindingSelector("matching", n_features_to_select=1).fit(frame, labels)
    left, right = Figure().subplots(1, 2)
    fs.SelectionDisplay.from_estimator(selector, frame, labels, ax=left)
    display = fs.StabilityDisplay.from_estimator(selector, frame, labels, n_resamples=3, ax=right)
    left.figure.draw_without_rendering()
    assert [text.get_text() for text in left.get_legend().get_texts()] == [r"$\bad$", "_hidden"]
    assert [bar.get_height() for bar in display.bars_] == [1, 0, 0]


def test_no_line_crosses_a_gap(ax):
    grid = np.r_[0:10, 50:60]
    selector = fs.BlindingSelector("pca", grid=grid, n_features_to_select=2).fit(walks(60, 20))
    display = fs.ImportanceDisplay.from_estimator(selector, walks(60, 20), ax=ax)
    x, scores = display.lines_[0].get_data()
    np.testing.assert_array_equal(x, np.insert(1.0 * grid, 10, np.nan))
    np.testing.assert_array_equal(np.delete(scores, 10), selector.scores_)
    assert np.isnan(ax.collections[0].get_paths()[0].vertices[10]).all()


@pytest.mark.parametrize("size", [2, 12])
def test_names_hide_neither_the_curves_nor_each_other(size):
    ax = Figure(layout="constrained").subplots()
    selector = fs.BlindingSelector(
        "pca", grid=1000 + np.arange(99), include=(1001, 1000 + size), n_features_to_select=size
    )
    fs.SelectionDisplay.from_estimator(selector.fit(walks(60, 99)), walks(60, 99), ax=ax)
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) == size
    assert not any(a.overlaps(b) for a, b in combinations([ax.bbox, *boxes], 2))


def test_each_channel_gets_a_panel(ax):
    curves = noise(80, 2, 9)
    objective = fs.ScalarRegressionError(lambda X: X[:, 1, 4])
    selector = fs.BlindingSelector(objective, channel_names=["u", "v"]).fit(curves)
    display = fs.SelectionDisplay.from_estimator(selector, curves, ax=ax)
    assert [panel.get_ylabel() for panel in display.axes_] == ["u", "v"]
    assert display.marks_[0].axes is display.axes_[1]
    panels = Figure().subplots(2)
    fs.StabilityDisplay.from_estimator(selector, curves, n_resamples=2, ax=panels)
    assert [max(bar.get_height() for bar in panel.patches) for panel in panels] == [0, 1]


def test_stability_by_region_on_the_grid(ax):
    curves = noise(100, 30)
    curves[:, 11:14] = curves[:, [12]] + noise(100, 3, seed=1) / 50
    objective = fs.ScalarRegressionError(lambda X: X[:, 11:14].sum(axis=1))
    selector = fs.BlindingSelector(objective, grid=900 + 2 * np.arange(30))
    stability = fs.selection_stability(selector, curves, n_resamples=20, fraction=0.3)
    assert stability.frequencies.max() < 1
    nearby = stability.by_region(4)
    assert nearby[["X(918)", "X(924)", "X(930)"]].tolist() == [0, 1, 0]
    bars = fs.StabilityDisplay.from_stability(stability, width=4, ax=ax).bars_
    np.testing.assert_allclose([bar.get_center()[0] for bar in bars], selector.grid)


def test_cross_validated_error_with_its_spread(ax):
    curves = walks()
    selector = fs.BlindingSelectorCV("pca", scoring="neg_mean_absolute_error", max_features=3)
    results = selector.fit(curves, curves.sum(axis=1)).cv_results_
    display = fs.ErrorPathDisplay.from_estimator(selector, ax=ax)
    np.testing.assert_array_equal(display.line_.get_ydata(), -results["mean_test_score"])
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == (results["std_test_score"] - results["mean_test_score"]).max()
    assert ax.get_ylabel() == "Cross-validated mean absolute error"
