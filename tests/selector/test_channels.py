"""Arrays of shape (curves, channels, points), and candidates that are picked as one."""

import numpy as np
import pytest
from selector.plain import KINDS, error, linear_blinding, neighbour_weights, noise, target
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import functional_select as fs

CURVES = noise(200, 3, 8)
FLAT = CURVES.reshape(200, -1)
Y = CURVES[:, 0, 2] - CURVES[:, 2, 5]
SETTINGS = {"grid": 10 * np.arange(8), "channel_names": ["x", "y", "z"]}


def select(objective="scalar_regression", y=Y, **settings):
    return fs.BlindingSelector(objective, **SETTINGS, **settings).fit(CURVES, y)


class Difference(fs.Objective):
    def output(self, X):
        return X[:, 0, 2] - X[:, 2, 5]


@pytest.mark.parametrize(
    "objective",
    [
        "scalar_regression",
        Difference(),
        fs.ScalarRegressionError(Difference().output),
        fs.ScalarRegressionError(Ridge()),
        fs.ScalarRegressionError(Ridge().fit(FLAT, Y)),
        fs.ScalarRegressionError(fs.FunctionalLinearRegression().fit(CURVES, Y)),
    ],
)
def test_any_model_gets_the_shape_that_it_takes(objective):
    selector = select(objective)
    assert selector.picks_ == ["x__X(20)", "z__X(50)"]
    np.testing.assert_array_equal(selector.transform(CURVES), FLAT[:, [2, 21]])
    assert selector.blind(CURVES).shape == CURVES.shape
    assert selector.score(noise(30, 3, 8, seed=1)) > 0.99
    with pytest.raises(ValueError, match="4 channels"):
        selector.transform(CURVES.reshape(200, 4, 6))


@pytest.mark.parametrize("kind", KINDS)
def test_the_units_of_a_channel_do_not_matter(kind):
    selector = fs.BlindingSelector(kind, n_features_to_select=2)
    y = target(kind, FLAT, (2, 21))
    expected = selector.fit(CURVES, y).path_
    found = selector.fit(CURVES * [[1e4], [1], [1e-4]], y).path_
    assert found["features"].tolist() == expected["features"].tolist()


def test_each_channel_has_its_own_features():
    curves = CURVES * [[1], [100], [1]]
    expected = [fs.OccupationMeasure(3).fit_transform(curves[:, c]) for c in range(3)]
    np.testing.assert_array_equal(
        fs.OccupationMeasure(3).fit_transform(curves), np.hstack(expected)
    )
    selector = select(features=fs.LocalAverages([(15, 25), (45, 55)]), n_features_to_select=2)
    assert selector.picks_ == ["x__mean(15..25)", "z__mean(45..55)"]
    assert select(features=StandardScaler()).get_support(indices=True).tolist() == [2, 21]


def test_ranges_of_one_channel_or_of_all():
    def names(**settings):
        return set(select(n_features_to_select=3, **settings).picks_)

    assert names(include=[("y", 60, 70), ("z", 0)]) == {"y__X(60)", "y__X(70)", "z__X(0)"}
    assert names(include=[70]) == {"x__X(70)", "y__X(70)", "z__X(70)"}
    assert {name[0] for name in names(exclude=["x", ("z", (0, 70))])} == {"y"}
    assert {"x__X(20)", "z__X(50)"} < names(min_spacing=100)
    with pytest.raises(ValueError, match=r"The channels are \['x', 'y', 'z'\]"):
        names(exclude=[("w", 0, 10)])


@pytest.mark.parametrize(
    ("groups", "expected", "columns"),
    [
        ("channel", ["x", "z"], [*range(8), *range(16, 24)]),
        ("position", ["20", "50"], [2, 5, 10, 13, 18, 21]),
        ({"early": [("x", 0, 20)]}, ["early", "z__X(50)"], [0, 1, 2, 21]),
    ],
)
@pytest.mark.parametrize("blinding", ["linear", "neighbors"])
def test_groups_are_picked_whole(groups, expected, columns, blinding):
    selector = select(feature_groups=groups, blinding=blinding, n_features_to_select=2)
    assert selector.picks_ == expected
    assert selector.get_support(indices=True).tolist() == columns
    assert selector.path_["size"].tolist() == [1, 2]
    table = FLAT[:, columns]
    blinded = linear_blinding(table, FLAT)
    if blinding == "neighbors":
        blinded = neighbour_weights(table, FLAT, 5) @ FLAT
    np.testing.assert_allclose(selector.blind(FLAT), blinded, atol=1e-8)
    plain = error("scalar_regression", selector.objective_.estimator_, FLAT, blinded)
    assert selector.error_ == pytest.approx(plain, abs=1e-9)
    assert selector.scores_[columns].min() > np.delete(selector.scores_, columns).max()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"feature_groups": {"a": "x", "b": [20]}}, "more than one of feature_groups"),
        ({"feature_groups": "channel", "min_spacing": 5}, "one position"),
        ({"feature_groups": "sensor"}, "one of 'channel', 'position'"),
    ],
)
def test_bad_groups(settings, message):
    with pytest.raises(ValueError, match=message):
        select(**settings)
