"""Positions from labels, gaps in the grid, bands, and the spacing of picks."""

import datetime
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from selector.plain import noise, picks, spectra, walks

import functional_select as fs
from functional_select import BlindingSelector, LocalAverages

GAPPED = np.r_[0:11, 50:71].astype(float)


def frame(labels):
    return pd.DataFrame(noise(40, len(labels)), columns=labels)


@pytest.mark.parametrize(
    ("labels", "grid"),
    [
        (["age_1", "age_1.5", "age_12"], [1, 1.5, 12]),
        (["900nm", "850nm", "800nm"], [900, 850, 800]),
        (["t-1", "t-2", "t-5"], [1, 2, 5]),
        (["t-2", "t0", "t5"], [-2, 0, 5]),
        (["lag_-9", "lag_-3", "lag_-1"], [-9, -3, -1]),
        (["−0,5 V", "0,25 V", "3 V"], [-0.5, 0.25, 3]),
        (["B2 (7 m2)", "B2 (9 m2)", "B2 (30 m2)"], [7, 9, 30]),
        (["x400", "x410", "x900"], [400, 410, 900]),
        (["0", "0.1", "1", "1.1"], [0, 0.1, 1, 1.1]),
        ([1e-5, 0.01, 1000], [1e-5, 0.01, 1000]),
        (["ndvi_2023-12-31", "ndvi_2024-01-01", "ndvi_2024-03-01"], [0, 1, 61]),
        (["2023-12", "2024-01", "2024-03"], [0, 31, 91]),
        (pd.period_range("2024-01", periods=3, freq="M"), [0, 31, 60]),
        (pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"), [0, 1, 47 / 24]),
        ([datetime.date(2024, 1, day) for day in (9, 2, 1)], [8, 1, 0]),
        (["09:30", "10:00", "12:00"], [34200, 36000, 43200]),
        (["30min", "1h", "2d"], [1800, 3600, 172800]),
        (pd.to_timedelta([1, 2, 90], "min"), [60, 120, 5400]),
    ],
)
def test_positions(labels, grid):
    np.testing.assert_allclose(LocalAverages(1).fit(frame(labels)).grid_, grid)


@pytest.mark.parametrize(
    "labels",
    [
        ["400-410", "410-420", "420-500"],
        ["31/12/2023", "01/01/2024", "02/01/2024"],
        ["950", "1,000", "1,050"],
        [202311, 202312, 202401],
        ["0900", "0930", "1000"],
        ["2023.9", "2023.10", "2023.11"],
        pd.read_csv(StringIO("0,1,2,0,1,2\n")).columns,
        ["id", *(f"2024-01-{day}" for day in range(10, 20))],
    ],
)
def test_labels_that_could_mean_two_things(labels):
    with pytest.raises(ValueError, match=r"two things.*Pass grid"):
        LocalAverages(1).fit(frame(labels))
    LocalAverages(1, grid=np.arange(len(labels))).fit(frame(labels))


@pytest.mark.parametrize(
    "labels",
    [
        ["x0", "x1", "x2", "x3"],
        ["scale__x0", "scale__x2", "scale__x7"],
        ["x_3", "x_4", "y_3", "y_4"],
        ["s1_3", "s1_4", "s2_3", "s2_4"],
        ["Jan", "Feb", "Mar"],
        [*(f"hr__lag_{k}" for k in range(12)), "hr__mean"],
    ],
)
def test_plain_features_have_no_positions(labels):
    selector = BlindingSelector("pca", n_features_to_select=1, include=labels[-1])
    assert selector.fit(frame(labels)).picks_ == [labels[-1]]
    for settings in ({"exclude": [(0, 1)]}, {"exclude": [1]}, {"min_spacing": 2}):
        with pytest.raises(ValueError, match=r"no positions.*Pass grid"):
            BlindingSelector("pca", **settings).fit(frame(labels))


def test_a_range_of_a_bare_array_needs_a_grid():
    selector = BlindingSelector("pca", n_features_to_select=2, include=(2, 3))
    with pytest.raises(ValueError, match="Pass grid"):
        selector.fit(walks())
    assert picks(selector.set_params(grid=np.arange(8)).fit(walks())) == [2, 3]


def test_ranges_of_dates():
    days = pd.date_range("2024-02-27", periods=8)
    week = (pd.Timestamp("2024-02-29"), datetime.date(2024, 3, 1))
    selector = BlindingSelector("pca", n_features_to_select=2, include=[week])
    assert picks(selector.fit(frame(days))) == [2, 3]
    assert picks(selector.set_params(grid=days).fit(walks())) == [2, 3]


@pytest.mark.parametrize(
    ("features", "bands"),
    [
        (LocalAverages(3), [(0, 10), (50, 60), (60, 70)]),
        (LocalAverages([-9, 5, 20, 40, 55]), [(0, 5), (5, 10), (50, 55)]),
        (LocalAverages([(52.5, 60), (55, 51), (3, 3)]), [(52.5, 60), (51, 55), (3, 3)]),
        (LocalAverages(width=10), [(0, 10), (50, 60), (55, 65), (60, 70)]),
        (LocalAverages(width=12, step=7), [(50, 62), (57, 69)]),
    ],
)
def test_bands_stay_inside_what_was_measured(features, bands):
    means = features.set_params(grid=GAPPED[::-1]).fit_transform([GAPPED[::-1]])[0]
    np.testing.assert_array_equal(features.bands_, bands)
    np.testing.assert_allclose(means, np.mean(bands, axis=1))


def test_no_integral_or_crossing_spans_a_gap():
    step = [(GAPPED > 30) * 1.0]
    assert fs.OccupationMeasure([-1, 0.5, 2], grid=GAPPED).fit_transform(step).tolist() == [
        [10, 20]
    ]
    assert fs.UpCrossings([0.5], grid=GAPPED).fit_transform(step) == 0
    assert fs.Moments(1, grid=GAPPED).fit_transform(step) == pytest.approx(2 / 3)
    assert fs.PointValues(5, grid=GAPPED).fit(step).points_.tolist() == [0, 10, 50, 60, 70]


@pytest.mark.parametrize(
    "grid",
    [
        np.sort(np.random.default_rng(0).random(300)),
        np.geomspace(1, 1e6, 40),
        np.r_[0:1:0.01, 1:30:2],
        np.flatnonzero(np.arange(60) % 7 < 5),
    ],
)
def test_an_uneven_grid_has_no_gaps(grid):
    assert fs.NormPowers([2], grid=grid).fit_transform([grid * 0 + 1]) == pytest.approx(
        np.ptp(grid)
    )


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (LocalAverages([(60, 75)]), r"band 60\.\.75 reaches outside the grid"),
        (LocalAverages([(5, 55)]), "from 0 to 10 and from 50 to 70, with a gap"),
        (LocalAverages([20, 30]), "in a gap"),
        (LocalAverages([(1, 2), (2, 1)]), "distinct"),
        (fs.PointValues([30]), "point 30 .* gap"),
        (LocalAverages(width=21), "does not fit"),
        (LocalAverages(width=1, step=1e-9), "more than 10,000 windows"),
        (LocalAverages(step=1), "a width"),
        (LocalAverages(3, width=1), "either"),
    ],
)
def test_bad_bands(features, message):
    with pytest.raises(ValueError, match=message):
        features.set_params(grid=GAPPED).fit([GAPPED])


def test_names_are_rounded_to_the_spacing():
    def second(features, grid):
        return features.set_params(grid=grid).fit([grid]).get_feature_names_out()[1]

    assert second(LocalAverages(10), np.arange(1100, 2500, 2)) == "mean(1240..1380)"
    assert second(fs.PointValues(), np.linspace(850, 1050, 100)) == "X(852)"
    assert second(fs.PointValues(), np.linspace(0, 5, 150)) == "X(0.03)"
    assert second(LocalAverages(width=0.3, step=0.1), np.linspace(0, 1, 11)) == "mean(0.1..0.4)"
    assert second(LocalAverages(7), np.arange(3)) == "mean(0.3..0.6)"


@pytest.mark.parametrize("blinding", ["linear", "neighbors"])
@pytest.mark.parametrize("settings", [{}, {"exhaustive_size": 2}, {"include": [830]}])
@pytest.mark.parametrize("size", [3, 5])
def test_min_spacing(blinding, settings, size):
    grid = 800 + 2.0 * np.arange(33)  # five picks fit, though barely
    objective = fs.ScalarRegressionError(lambda X: X[:, 10] - X[:, 12])
    selector = BlindingSelector(
        objective, grid=grid, blinding=blinding, n_features_to_select=size, min_spacing=14
    )
    chosen = grid[selector.set_params(**settings).fit(spectra(60, 33)).support_]
    assert len(chosen) == size
    assert np.diff(chosen).min() >= 14


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"n_features_to_select": 4}, "at most 3 picks"), ({"include": [1, 2]}, "closer than")],
)
def test_a_spacing_that_cannot_be_met(settings, message):
    with pytest.raises(ValueError, match=message):
        BlindingSelector("pca", min_spacing=3, **settings).fit(walks())
