"""Linear blinding equals plain refits, and each blinding finds what it should."""

from itertools import combinations

import numpy as np
import pytest
from selector.plain import (
    KINDS,
    error,
    linear_blinding,
    neighbour_weights,
    noise,
    picks,
    spectra,
    target,
    walks,
)
from sklearn.decomposition import KernelPCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVC

import functional_select as fs
from functional_select import BlindingSelector, MatchingError, ScalarRegressionError
from functional_select._blinding.linear import Linear
from functional_select._data.exclusions import Exclusions

NOT_AFFINE = {
    "matching": MatchingError(SVC()),
    "pca": fs.PCAError(estimator=KernelPCA(2, kernel="rbf", gamma=0.02)),
    "scalar_regression": ScalarRegressionError(KernelRidge(kernel="rbf", gamma=0.02)),
    "functional_regression": fs.FunctionalRegressionError(KernelRidge(kernel="rbf", gamma=0.02)),
}
GROUPS = {
    "none": None,
    "pairs": np.arange(50) // 2,
    "uneven": np.repeat(np.arange(8), [1, 1, 2, 3, 5, 8, 13, 17]),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("groups", GROUPS)
def test_best_subsets_and_errors(kind, affine, groups):
    curves, groups = walks(50, 6), GROUPS[groups]
    curves[45:] = curves[:5]  # copies, in other groups
    selector = BlindingSelector(
        kind if affine else NOT_AFFINE[kind],
        blinding="linear",
        n_features_to_select=2,
        exhaustive_size=2,
    ).fit(curves, target(kind, curves, (1, 4)) if kind != "pca" else None, groups)
    assert selector.affine_ is affine
    model = selector.objective_.estimator_
    for size, found, _ in selector.path_.itertuples(index=False):
        blinded = [
            linear_blinding(curves[:, subset], curves, groups=groups)
            for subset in combinations(range(6), size)
        ]
        assert found == pytest.approx(min(error(kind, model, curves, b) for b in blinded), abs=1e-9)
    expected = linear_blinding(curves[:, selector.support_], curves, groups=groups)
    np.testing.assert_allclose(selector.blind(curves)[:45], expected[:45], atol=1e-8)


@pytest.mark.parametrize("include_self", [False, True])
def test_new_curves_and_score(include_self):
    train, test = walks(80, 12), 3 * walks(30, 12, seed=1)
    options = {"features": fs.LocalAverages(5), "include_self": include_self}
    selector = BlindingSelector("pca", blinding="linear", n_features_to_select=2, **options)
    table = selector.fit_transform(train)
    blinded = LinearRegression().fit(table, train).predict(selector.transform(test))
    np.testing.assert_allclose(selector.blind(test), blinded)
    model = selector.objective_.estimator_
    assert selector.score(test) == pytest.approx(1 - error("pca", model, test, blinded))
    own = linear_blinding(table, train, include_self=include_self)
    assert selector.error_ == pytest.approx(error("pca", model, train, own))
    assert selector.score(train) == pytest.approx(1 - selector.error_)


def test_dependent_candidates_add_nothing_and_a_lone_curve_does_not_predict_itself():
    curves = walks(40)
    table = np.c_[curves[:, :2], curves[:, 0] - curves[:, 1], np.arange(40) == 7]
    blinder = Linear.of(table, Exclusions.of(curves, None))
    estimates = blinder.leave_out(curves, np.array([[0, 1, 2], [0, 1, 3]]))
    dependent, lone = estimates(np.arange(2), np.arange(40))
    np.testing.assert_allclose(dependent, linear_blinding(table[:, :2], curves), atol=1e-8)
    np.testing.assert_allclose(lone[7], curves.mean(axis=0), atol=1e-2)


def test_the_screen_gives_residual_sums_of_squares():
    table, values = walks(40, 7), noise(40, 2, seed=1)
    screen = Linear.of(table, Exclusions.of(table, None)).screen(values)

    def left(columns):
        fitted = LinearRegression().fit(table[:, columns], values).predict(table[:, columns])
        return ((values - fitted) ** 2).sum() / (40 * values.var(axis=0).sum())

    subset, others = [1, 4, 5], [0, 2, 3, 6]
    expected = [left([*subset, j]) for j in others]
    np.testing.assert_allclose(screen.additions(np.array([subset]))[0, others], expected)
    expected = [[left([*set(subset) - {i}, j]) for j in others] for i in subset]
    np.testing.assert_allclose(screen.swaps(np.array([subset]))[0][:, others], expected)


@pytest.mark.parametrize(("points", "weights"), [([20, 40], [-1, 1]), ([35, 40, 45], [1, -2, 1])])
def test_small_differences_on_a_large_baseline(points, weights):
    objective = ScalarRegressionError(lambda X: X[:, points] @ weights)
    selector = BlindingSelector(objective).fit(spectra())
    assert (picks(selector), selector.blinding_, selector.error_) == (points, "linear", 0)
    assert selector.scores_.argmax() in points


def test_tol_still_drops_a_minor_term():
    objective = ScalarRegressionError(lambda X: X[:, 3] + X[:, 7] / 10)
    assert picks(BlindingSelector(objective).fit(noise(100, 10))) == [3]


def test_auto_keeps_neighbours_for_a_relation_that_is_not_linear():
    curves = noise(400, 12)
    curves[:, 0] = np.cos(2 * curves[:, 8]) + curves[:, 0] / 20
    objective = ScalarRegressionError(lambda X: X[:, 0])
    selector = BlindingSelector(objective, exclude="x0").fit(curves)
    assert (picks(selector), selector.blinding_) == ([8], "neighbors")


@pytest.mark.parametrize("blinding", ["auto", "linear"])
def test_a_model_that_is_not_linear(blinding):
    objective = ScalarRegressionError(lambda X: X[:, 4] ** 2 + np.cos(2 * X[:, 31]))
    selector = BlindingSelector(objective, blinding=blinding).fit(noise(300, 40))
    assert (picks(selector), selector.blinding_, selector.affine_) == ([4, 31], "linear", False)


@pytest.mark.parametrize("kind", KINDS)
def test_auto_has_the_lower_error(kind):
    curves = walks(90, 30)
    y = target(kind, curves + noise(90, 30, seed=1))
    errors = {
        blinding: BlindingSelector(kind, blinding=blinding, n_features_to_select=3)
        .fit(curves, y)
        .path_["error"]
        for blinding in ("auto", "linear", "neighbors")
    }
    np.testing.assert_array_equal(errors["auto"], np.minimum(errors["linear"], errors["neighbors"]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("refuses", [False, True])
def test_auto_survives_a_model_of_positive_curves(refuses):
    def model(X):
        if refuses and (X <= 0).any():
            raise ValueError("negative")
        return np.log(X).sum(axis=1)

    curves = np.exp(2 * noise(200, 1) + noise(200, 6, seed=1) / 3)
    assert BlindingSelector(ScalarRegressionError(model)).fit(curves).error_ < 0.1


def test_a_model_that_is_affine_only_between_curves_is_called():
    curves = walks(100)
    ends = curves[:, 5].min(), curves[:, 5].max()
    objective = ScalarRegressionError(lambda X: X[:, 5].clip(*ends))
    assert BlindingSelector(objective, blinding="neighbors").fit(curves).affine_
    assert not BlindingSelector(objective, blinding="linear").fit(curves).affine_


@pytest.mark.parametrize("labels", [False, True])
def test_outputs_serve_a_model_that_averaging_destroys(labels):
    rng, calls = np.random.default_rng(0), []
    amplitude = rng.uniform(1, 3, (300, 1))
    waves = amplitude * np.sin(np.arange(40) * rng.uniform(1, 3, (300, 1)) + 9 * noise(300, 1))
    curves = np.c_[amplitude, waves]

    def model(X):
        calls.append(len(X))
        return np.where(X[:, 1:].std(axis=1) > 1.4, "loud", "soft") if labels else X[:, 1:].std(1)

    objective = (MatchingError if labels else ScalarRegressionError)(model)
    with pytest.warns(ConvergenceWarning, match="blinding='outputs'"):
        BlindingSelector(objective, max_features=1).fit(curves)
    calls.clear()
    selector = BlindingSelector(objective, blinding="outputs").fit(curves)
    assert (picks(selector), calls) == ([0], [300])
    weights, original = neighbour_weights(amplitude, curves, 5), model(curves)
    if labels:
        expected = np.mean((weights @ (original == "loud") > 0.5) != (original == "loud"))
    else:
        expected = np.mean((weights @ original - original) ** 2) / original.var()
    assert selector.error_ == pytest.approx(expected, abs=1e-9)
    assert selector.score(curves) == pytest.approx(1 - expected)


@pytest.mark.parametrize("blinding", ["auto", "linear"])
def test_more_picks_than_the_curves_support(blinding):
    selector = BlindingSelector("pca", blinding=blinding, n_features_to_select=10)
    with pytest.raises(ValueError, match=r"so few curves.*at most 9"):
        selector.fit(noise(12, 30))
    assert len(picks(selector.set_params(blinding="neighbors").fit(noise(12, 30)))) == 10


def test_scores_are_the_error_that_a_candidate_removes():
    curves = noise(2000, 6)
    objective = ScalarRegressionError(lambda X: 2 * X[:, 1] + X[:, 4])
    selector = BlindingSelector(objective, exclude="x0").fit(curves)
    np.testing.assert_allclose(selector.scores_, [0, 0.8, 0, 0, 0.2, 0], atol=0.02)
    selector.set_params(n_features_to_select=1, exclude="x1").fit(curves)
    np.testing.assert_allclose(selector.scores_, [0, 0, 0, 0, 0.2, 0], atol=0.03)
