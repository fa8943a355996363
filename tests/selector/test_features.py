from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from selector.plain import walks

from functional_select import (
    LocalAverages,
    Moments,
    NormPowers,
    OccupationMeasure,
    PointValues,
    UpCrossings,
)

FAMILIES = [PointValues, LocalAverages, OccupationMeasure, UpCrossings, NormPowers, Moments]
UNEVEN = np.linspace(0, 1, 4001) ** 2 * 2 * np.pi


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (PointValues([1, 4]), np.sin([1, 4])),
        (LocalAverages(2), [2 / np.pi, -2 / np.pi]),
        (LocalAverages([1, 2]), [np.cos(1) - np.cos(2)]),
        (OccupationMeasure([-np.inf, 0.5, np.inf]), [4 * np.pi / 3, 2 * np.pi / 3]),
        (UpCrossings([-0.5, 0.5, 2]), [1, 1, 0]),
        (NormPowers([1, 4]), [np.pi**0.5, np.pi**2]),
        (Moments(4), [0, 1 / 2, 0, 3 / 8]),
    ],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_closed_forms_for_a_sine(features, expected, direction):
    grid = UNEVEN[::direction]
    found = features.set_params(grid=grid).fit_transform([np.sin(grid)])
    np.testing.assert_allclose(found[0], expected, atol=2e-3)


def test_averages_are_exact_between_samples():
    grid, curve = np.array([0, 0.3, 2, 2.5, 7]), np.array([1, -2, 4, 0, 3])
    edges = [0.1, 0.2, 2, 6]
    expected = [
        quad(np.interp, low, high, args=(grid, curve), points=grid)[0] / (high - low)
        for low, high in pairwise(edges)
    ]
    np.testing.assert_allclose(LocalAverages(edges, grid=grid).fit_transform([curve])[0], expected)


def test_crossings_and_bands_against_loops():
    curves = walks(20, 50).round()
    levels = [-2, 0, 1]
    expected = [((curves[:, :-1] < c) & (curves[:, 1:] >= c)).sum(axis=1) for c in levels]
    np.testing.assert_array_equal(UpCrossings(levels).fit_transform(curves).T, expected)
    weights = np.r_[0.5, np.ones(48), 0.5]
    expected = [np.histogram(curve, levels, weights=weights)[0] for curve in curves]
    np.testing.assert_array_equal(OccupationMeasure(levels).fit_transform(curves), expected)
    np.testing.assert_allclose(OccupationMeasure(7).fit_transform(curves).sum(axis=1), 49)


@pytest.mark.parametrize("family", [OccupationMeasure, UpCrossings])
def test_values_on_a_level_stay_there_in_other_units(family):
    curves, levels = walks(20, 50).round(1), np.array([-0.7, 0.1, 0.7])
    expected = family(levels).fit_transform(curves)
    np.testing.assert_array_equal(family(levels).fit_transform(curves.astype("f4")), expected)
    np.testing.assert_array_equal(family(levels + 273.15).fit_transform(curves + 273.15), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_column_order_does_not_matter(family):
    frame = pd.DataFrame(walks(), columns=[1, 2, 4, 8, 9, 10, 20, 21.5])
    expected = family().set_output(transform="pandas").fit_transform(frame)
    found = family().set_output(transform="pandas").fit_transform(frame.sample(frac=1, axis=1))
    pd.testing.assert_frame_equal(found, expected, check_like=True)


def test_names_are_in_the_units_of_the_grid():
    frame = pd.DataFrame(walks(5, 3), columns=["900", "875.5", "850"])

    def names(features):
        return features.fit(frame).get_feature_names_out().tolist()

    assert names(PointValues()) == ["X(900)", "X(875.5)", "X(850)"]
    assert names(LocalAverages(2)) == ["mean(850..875)", "mean(875..900)"]
    assert names(OccupationMeasure([-5, 0])) == ["time_in(-5..0)"]
    assert names(PointValues(grid=1e9 + np.arange(3)))[1] == "X(1000000001)"


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (PointValues([99]), "runs from 0 to 7"),
        (LocalAverages([850, 900]), "outside the grid"),
        (LocalAverages([1]), "2 or more distinct"),
        (LocalAverages(grid=[0, 1]), "curves have 8 points"),
        (LocalAverages(grid=[0] * 8), "more than once"),
        (Moments([0.5]), "whole numbers"),
        (NormPowers([-1]), "positive"),
    ],
)
def test_bad_settings(features, message):
    with pytest.raises(ValueError, match=message):
        features.fit(walks())
