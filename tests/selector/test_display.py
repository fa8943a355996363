import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from selector.plain import walks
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
