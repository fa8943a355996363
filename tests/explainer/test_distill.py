"""A distilled network as control variate."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from explainer.oracle import (
    bumpy,
    exact_interactions,
    exact_values,
    grid_rows,
    normal_rows,
    patients,
    product_background,
    relative_error,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from fourier_shap import FourierShapExplainer, FourierSurrogate

DISTILLED = "opaque, sampling with the distilled network"
WEIGHTS = np.random.default_rng(0).normal(size=(9, 4))


def ridges(X):
    """Sharp in a few directions, which atoms follow badly. It ignores the last column."""
    return np.tanh(np.asarray(X)[:, :9] @ WEIGHTS) @ [1.0, -0.7, 0.5, 0.4]


class Counted:
    def __init__(self, function):
        self.function, self.n_evals = function, 0

    def __call__(self, X):
        self.n_evals += len(X)
        return self.function(X)


def distilled(function, background, **settings):
    settings = {"surrogate": FourierSurrogate(max_atoms=64), "distill": True, **settings}
    explainer = FourierShapExplainer(function, **settings).fit(background)
    assert explainer.method_ == DISTILLED
    return explainer


@pytest.fixture(scope="module")
def case():
    background, X = normal_rows(120, 10), normal_rows(24, 10, seed=1)
    explainer = distilled(Counted(ridges), background)
    return explainer, background, X, exact_values(ridges, background, X)


@pytest.mark.parametrize("tol", [0.05, 0.01])
def test_values_meet_tol_with_honest_errors(case, tol, monkeypatch):
    explainer, _, X, truth = case
    monkeypatch.setattr(explainer, "tol", tol)
    found = explainer(X)
    assert relative_error(found.values, truth) < 1.1 * tol
    covered = np.abs(found.values - truth) <= 1.96 * found.error_std + 1e-12
    assert 0.9 <= covered[:, :9].mean() <= 0.995
    assert_allclose(found.values.sum(axis=1) + explainer.expected_value_, ridges(X), atol=1e-10)
    assert not found.values[:, 9].any()


def test_it_saves_most_evaluations(case):
    explainer, background, X, _ = case
    plain = FourierShapExplainer(Counted(ridges), distill=False).fit(background)
    for each in (explainer, plain):
        each.estimator.n_evals = 0
        each.shap_values(X)
    assert explainer.estimator.n_evals < plain.estimator.n_evals / 5


def test_results_depend_on_the_seed_alone(case):
    explainer, background, X, _ = case
    values = explainer.shap_values(X)
    again = distilled(ridges, background[::-1], n_jobs=2)
    assert_array_equal(again.shap_values(X), values)
    assert_allclose(explainer.shap_values(X[5:2:-1]), values[5:2:-1], atol=1e-6)


def test_interactions_meet_tol(case):
    explainer, background, X, _ = case
    found = explainer.interaction_values(X[:2])
    assert relative_error(found, exact_interactions(ridges, background, X[:2])) < 0.025
    assert_allclose(found.sum(axis=(1, 2)) + explainer.expected_value_, ridges(X[:2]), atol=1e-10)


def test_a_loaded_explainer_keeps_its_network(case, tmp_path):
    explainer, background, X, _ = case
    explainer.save(tmp_path / "first")
    FourierShapExplainer.load(tmp_path / "first").save(tmp_path / "second")
    again = FourierShapExplainer.load(tmp_path / "second", ridges, background)
    assert again.method_ == DISTILLED
    assert again.n_fit_evals_ < 1000
    assert_array_equal(again(X).values, explainer(X).values)
    assert_array_equal(again(X).error_std, explainer(X).error_std)


@pytest.mark.parametrize("name", ["columns", "centre", "layer0", "layer1", "layer2", "bounded"])
def test_a_network_that_does_not_fit_together_is_refused(case, name, tmp_path):
    case[0].save(tmp_path / "file")
    with zipfile.ZipFile(tmp_path / "file") as old, zipfile.ZipFile(tmp_path / "cut", "w") as new:
        for member in old.namelist():
            with new.open(member, "w") as file:
                if member == f"network.{name}.npy":
                    np.save(file, np.load(io.BytesIO(old.read(member)))[:-1])
                else:
                    file.write(old.read(member))
    with pytest.raises(ValueError, match="damaged"):
        FourierShapExplainer.load(tmp_path / "cut")


def clinic(frame):
    """A probability, a sum of money and a constant, from every kind of column."""
    days = (frame.seen - pd.Timestamp("2020-01-01")).dt.days.fillna(0)
    score = (frame.age - 55) / 15 + (frame.bmi.fillna(35) - 27) / 4 - (frame.glucose - 100) / 30
    score += 2.0 * (frame.smoker == "current") - 2.0 * (frame.work == "manual") + days / 300
    score += frame.married - frame.visits / 2
    return np.column_stack([expit(2 * score), 1e9 * np.abs(score), np.full(len(frame), 0.5)])


def test_frames_groups_and_outputs_in_their_own_units(tmp_path):
    frame = patients(208)[0]
    frame["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(208) * 37 % 700, "D")
    frame.loc[::11, "seen"], frame["name"] = pd.NaT, [f"patient {i}" for i in range(208)]
    background, X = frame[:200], frame[200:]
    explainer = distilled(clinic, background, feature_groups={"body": ["bmi", "glucose"]})
    values = explainer.shap_values(X)
    groups = [[0], [1, 2], *([c] for c in range(3, 9))]
    truth = exact_values(clinic, background, X, groups=groups)
    for output in range(2):
        assert relative_error(values[..., output], truth[..., output]) < 0.025
    assert not values[:, -1].any()
    assert_allclose(values[..., 2], 0, atol=1e-14)
    explainer.save(tmp_path / "file")
    with zipfile.ZipFile(tmp_path / "file") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not any(label in content for label in (b"current", b"manual", b"patient"))
    again = FourierShapExplainer.load(tmp_path / "file", clinic, background)
    assert_array_equal(again.shap_values(X), values)


def test_the_product_measure_within_a_budget():
    def model(X):
        return np.tanh(X @ WEIGHTS[:6, 0])

    background, X = grid_rows(60, (3,) * 6), normal_rows(6, 6) + 1
    surrogate = FourierSurrogate(max_atoms=16, selection="greedy")
    counted = Counted(model)
    explainer = distilled(
        counted, background, measure="product", surrogate=surrogate, max_fit_evals=100_000
    )
    assert explainer.n_fit_evals_ == counted.n_evals <= 100_000 + len(background)
    cells, mass = product_background(background)
    truth = exact_values(model, cells, X, weights=mass)
    assert relative_error(explainer.shap_values(X), truth) < 0.025


@pytest.mark.parametrize("budget", [3000, 20_000])
def test_it_stays_within_max_fit_evals(budget):
    counted = Counted(ridges)
    explainer = FourierShapExplainer(counted, distill=True, max_fit_evals=budget)
    explainer.fit(normal_rows(120, 10))
    assert counted.n_evals <= budget + 120
    assert (explainer.method_ == DISTILLED) == (budget > 3000)


def test_a_network_that_loses_is_dropped():
    def stairs(X):
        """Products of rough functions of one column: atoms, but not what a network learns."""
        rough = np.sin(40 * X)
        return (rough * np.roll(rough, 1, axis=1)).sum(axis=1) + rough[:, :3].prod(axis=1)

    background = normal_rows(100, 6)
    surrogate = FourierSurrogate(max_atoms=12)
    tried, plain = (
        FourierShapExplainer(stairs, distill=distill, surrogate=surrogate).fit(background)
        for distill in (True, False)
    )
    assert tried.n_fit_evals_ > plain.n_fit_evals_
    assert_array_equal(tried.shap_values(background[:3]), plain.shap_values(background[:3]))


def test_auto_trains_only_where_rows_are_dear():
    easy, plain = (
        FourierShapExplainer(bumpy, distill=distill).fit(normal_rows(100, 6))
        for distill in ("auto", False)
    )
    assert easy.n_fit_evals_ == plain.n_fit_evals_
    distilled(ridges, normal_rows(100, 10), distill="auto")


def test_auto_spends_nothing_on_a_model_of_steps():
    tried, plain = (
        FourierShapExplainer(lambda X: ridges(X.round()), distill=distill).fit(normal_rows(100, 10))
        for distill in ("auto", False)
    )
    assert tried.n_fit_evals_ == plain.n_fit_evals_


def test_a_wide_surrogate_finds_a_product_with_no_main_effect():
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(300, 300)), rng.uniform(0.1, 0.2, 300) * (np.arange(300) > 1)

    def model(X):
        return X @ slopes + X[:, 0] * X[:, 1]

    surrogate = FourierSurrogate(model, n_samples=4096).fit(X)
    assert relative_error(surrogate.predict(X), model(X)) < 0.02
