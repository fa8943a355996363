"""Small classes, small responses, near-copies, quiet components and models with no skill."""

import numpy as np
import pandas as pd
import pytest
from selector.plain import noise, picks, spectra, walks
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

import functional_select as fs
from functional_select import BlindingSelector, MatchingError, ScalarRegressionError
from functional_select._data.exclusions import Exclusions


def three_classes(n_rare):
    labels = np.repeat(["a", "b", "rare"], [400, 400, n_rare])
    curves = noise(len(labels), 15)
    curves[labels == "b", 4] += 4
    curves[labels == "rare", 11] += 25
    return curves, labels


@pytest.mark.parametrize("blinding", ["auto", "neighbors", "outputs"])
@pytest.mark.parametrize(
    "objective", ["matching", MatchingError(KMeans(3, n_init=5, random_state=0))]
)
def test_a_class_of_one_in_a_hundred(objective, blinding):
    curves, labels = three_classes(8)
    selector = BlindingSelector(objective, blinding=blinding).fit(curves, labels)
    assert picks(selector) == [4, 11]
    assert len(selector.agreement_) == 3
    assert selector.agreement_.min() > 0.9


def test_a_lost_class_is_named_and_agreement_is_reported():
    curves, labels = three_classes(8)
    with pytest.warns(ConvergenceWarning, match="rare has an agreement of 0"):
        selector = BlindingSelector("matching", exclude="x11", max_features=2).fit(curves, labels)
    assert not selector.converged_
    before, after = (selector.objective_.output(X) for X in (curves, selector.blind(curves)))
    assert selector.agreement_.to_dict() == pytest.approx(
        pd.Series(before == after).groupby(before).mean().to_dict()
    )
    assert selector.error_ == pytest.approx(np.mean(before != after))


@pytest.mark.parametrize("objective", [ScalarRegressionError(Ridge()), "functional_regression"])
def test_each_response_counts_whatever_its_units(objective):
    curves = noise(200, 10)
    responses = pd.DataFrame(1e4 * curves[:, [1] * 15], columns=list("abcdefghijklmno"))
    responses["trace"] = 1e-4 * curves[:, 8]
    selector = BlindingSelector(objective).fit(curves, responses)
    assert selector.path_["error"][0] < selector.tol
    assert picks(selector) == [1, 8]
    assert selector.agreement_["trace"] > 0.99


@pytest.mark.parametrize(("n_scans", "jitter"), [(2, 1e-9), (3, 0.1), (12, 0.02), (60, 1e-3)])
def test_near_copies_are_the_specimens(n_scans, jitter):
    specimens = np.random.default_rng(0).permutation(np.arange(30).repeat(n_scans))
    scans = noise(30, 25)[specimens] + jitter * noise(len(specimens), 25, seed=1)
    found = Exclusions.of(scans, None).with_near_copies(scans, None).specimens()
    np.testing.assert_array_equal(found, pd.factorize(specimens)[0])


@pytest.mark.parametrize(
    "curves",
    [noise(500, 1), noise(500, 2), walks(300, 5).round(), spectra(), three_classes(8)[0]],
)
def test_independent_curves_are_no_near_copies(curves):
    exclusions = Exclusions.of(curves, None)
    np.testing.assert_array_equal(exclusions.with_near_copies(curves, None).keys, exclusions.keys)


def test_tight_classes_are_no_specimens():
    labels = np.arange(120) % 12
    curves = noise(12, 6)[labels] + 1e-3 * noise(120, 6, seed=1)
    selector = BlindingSelector(MatchingError(KMeans(12, random_state=0)), blinding="neighbors")
    assert selector.fit(curves).error_ == 0


def test_a_new_scan_of_a_training_specimen_does_not_vouch_for_noise():
    def scans(seed):
        return noise(30, 10).repeat(6, axis=0) + 1e-4 * noise(180, 10, seed=seed)

    objective = ScalarRegressionError(lambda X: X[:, 0])
    selector = BlindingSelector(objective, blinding="neighbors", n_features_to_select=1)
    assert selector.set_params(exclude="x0").fit(scans(1)).score(scans(2)) < 0.5


def test_default_models_keep_quiet_components_that_predict():
    curves = noise(600, 30) * np.where(np.arange(30) == 17, 0.01, 1)
    y = curves[:, 17]
    model = fs.FunctionOnFunctionRegression().fit(curves[:400], np.c_[y, curves[:, 0]][:400])
    assert model.score(curves[400:], np.c_[y, curves[:, 0]][400:]) > 0.99
    assert picks(BlindingSelector("matching").fit(curves, y > 0)) == [17]
    wide = noise(400, 120)
    assert picks(BlindingSelector("scalar_regression").fit(wide, wide[:, 57])) == [57]


@pytest.mark.parametrize(
    ("objective", "y"),
    [
        ("matching", np.arange(120) % 3),
        (MatchingError(LogisticRegression()), np.arange(120) % 4 == 0),
        (ScalarRegressionError(LinearRegression()), noise(120, seed=1)),
        ("functional_regression", noise(120, 3, seed=1)),
    ],
)
def test_a_model_with_no_skill_says_so(objective, y):
    with pytest.warns(UserWarning, match="no skill"):
        BlindingSelector(objective, n_features_to_select=1).fit(noise(120, 30), y)


def test_repeat_scans_lend_a_model_no_skill():
    scans = noise(30, 40).repeat(5, axis=0) + 1e-3 * noise(150, 40, seed=1)
    for objective in ("scalar_regression", ScalarRegressionError(KNeighborsRegressor(1))):
        with pytest.warns(UserWarning, match="no skill"):
            BlindingSelector(objective, n_features_to_select=1).fit(
                scans, noise(30, seed=2).repeat(5)
            )


@pytest.mark.filterwarnings("error")
def test_the_score_of_a_model_that_was_fitted_here():
    curves = noise(2000, 5)
    y = curves[:, 0] + noise(2000, seed=1)
    selector = BlindingSelector("scalar_regression")
    assert selector.fit(curves, y).model_score_ == pytest.approx(0.5, abs=0.04)
    selector.set_params(objective="matching")
    assert selector.fit(curves, y > 0).model_score_ == pytest.approx(0.75, abs=0.03)
    selector.set_params(objective=ScalarRegressionError(Ridge().fit(curves, y)))
    assert selector.fit(curves, y).model_score_ is None
