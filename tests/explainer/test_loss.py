"""Explaining the loss."""

import lightgbm
import numpy as np
import pytest
import shap
import xgboost
from explainer.oracle import bumpy, exact_values, normal_rows, on_frames, patients, relative_error
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from fourier_shap import FourierShapExplainer

X, ILL = patients(200)
THREE = np.where(X.age > 65, "old", ILL)


def truth_of(loss, background, rows, y):
    games = [(lambda Z, label=label: loss(label, Z)) for label in y]
    values = [exact_values(game, background, rows[i : i + 1])[0] for i, game in enumerate(games)]
    return np.array(values), [game(background).mean() for game in games]


@pytest.mark.parametrize("y", [ILL, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        GaussianNB(var_smoothing=0.1),
        RandomForestClassifier(8, min_samples_leaf=20, random_state=0),
    ],
    ids=["read", "opaque", "probabilities"],
)
def test_log_loss_against_enumeration(estimator, y):
    model = on_frames(estimator).fit(X, y)

    def loss(label, Z):
        return -np.log(model.predict_proba(Z)[:, list(model.classes_).index(label)].clip(2.0**-52))

    found = FourierShapExplainer(model).fit(X[:120]).explain_loss(X[150:162], y[150:162])
    values, base = truth_of(loss, X[:120], X[150:162], y[150:162])
    assert relative_error(found.values, values) < 0.025
    assert_allclose(found.base_values, base)
    assert_allclose(found.values.sum(axis=1), values.sum(axis=1), atol=1e-9)


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("opaque", [False, True])
def test_squared_error_and_a_loss_of_ones_own(own, opaque):
    data = normal_rows(300, 9)
    y, ridge = bumpy(data), Ridge().fit(data, bumpy(data))
    ridge.coef_[4] = 0
    function = (lambda y, p: np.abs(y - p)) if own else (lambda y, p: (y - p) ** 2)
    explainer = FourierShapExplainer((lambda X: ridge.predict(X)) if opaque else ridge).fit(data)
    found = explainer.explain_loss(data[:8], y[:8], function if own else "auto")
    values, base = truth_of(
        lambda label, Z: function(label, ridge.predict(Z)), data, data[:8], y[:8]
    )
    assert relative_error(found.values, values) < 0.025
    assert_allclose(found.base_values, base)
    assert not found.values[:, 4].any()


def test_it_is_the_game_of_tree_explainers_log_loss():
    """That rescales the margins of a pair of rows, which is exact if one feature differs."""
    data = np.tile(normal_rows(1, 4), (40, 1))
    data[:, 2], train = np.linspace(-2, 2, 40), normal_rows(300, 4)
    model = lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1).fit(
        train, bumpy(train) > 0
    )
    rows, y = data[::9], np.array([0, 1, 1, 0, 1])
    theirs = shap.TreeExplainer(model, data, model_output="log_loss").shap_values(rows, y)
    assert_allclose(
        FourierShapExplainer(model).fit(data).explain_loss(rows, y).values, theirs, atol=1e-5
    )


def test_native_boosters_and_functions_of_probabilities_get_the_log_loss():
    data = normal_rows(60, 4)
    y = (bumpy(data) > 0) * 1
    booster = xgboost.train(
        {"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(data, y), 3
    )
    p = booster.inplace_predict(data[:5])
    for model, loss in [(booster, "auto"), (lambda X: booster.inplace_predict(X), "log_loss")]:
        found = FourierShapExplainer(model).fit(data).explain_loss(data[:5], y[:5], loss)
        assert_allclose(
            found.values.sum(axis=1) + found.base_values,
            -np.log(np.where(y[:5], p, 1 - p)),
            atol=1e-6,
        )


def test_errors_name_their_cause():
    explainer = FourierShapExplainer(on_frames(LogisticRegression())).fit(X, THREE)
    for given, y, loss, message in [
        (explainer, ["ill", "dead"], "auto", "label 'dead'"),
        (explainer, ["ill"], "auto", "2 rows"),
        (
            FourierShapExplainer(on_frames(PoissonRegressor()), output="decision").fit(X, X.age),
            [1, 2],
            "auto",
            "output='prediction'",
        ),
        (explainer, ["ill", None], "auto", "missing value in row 1"),
        (explainer, ["ill", "old"], "hinge", "loss must be one of"),
        (explainer, ["ill", "old"], lambda y, p: 0.0, "one finite number for each row"),
        (
            FourierShapExplainer(on_frames(SVC())).fit(X, ILL),
            ILL[:2],
            "auto",
            "needs probabilities",
        ),
        (
            FourierShapExplainer(explainer.estimator_, target="old").fit(X),
            ILL[:2],
            "auto",
            "without target",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            given.explain_loss(X[:2], y, loss)
