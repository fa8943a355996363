"""Which output is explained, and models that misbehave."""

import lightgbm
import numpy as np
import pytest
import xgboost
from explainer.oracle import bumpy, grid_rows, normal_rows, relative_error
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fourier_shap import FourierShapExplainer, FourierSurrogate

pytestmark = pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
SMALL = FourierSurrogate(max_atoms=16)
IRIS = load_iris()
X, NAMES = IRIS.data, IRIS.target_names[IRIS.target]
BINARY = NAMES == "versicolor"


def totals(explanation):
    return explanation.values.sum(axis=1) + explanation.base_values


@pytest.mark.parametrize("y", [BINARY, NAMES], ids=["binary", "multiclass"])
@pytest.mark.parametrize(
    ("model", "output"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), "logit"),
        (GridSearchCV(make_pipeline(LinearDiscriminantAnalysis()), {}, cv=2), "logit"),
        (GradientBoostingClassifier(n_estimators=5), "logit"),
        (MLPClassifier(5, max_iter=20, random_state=0), "logit"),
        (GaussianNB(var_smoothing=0.1), "logit"),
        (make_pipeline(StandardScaler(), SGDClassifier("log_loss", alpha=1)), "logit"),
        (StackingClassifier([("tree", DecisionTreeClassifier())], cv=2), "logit"),
        (RandomForestClassifier(5), "probability"),
        (KNeighborsClassifier(), "probability"),
        (CalibratedClassifierCV(LinearSVC(), cv=2), "probability"),
        (LinearSVC(), "decision"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_auto_output(model, output, y):
    model.fit(X, y)
    explainer = FourierShapExplainer(FrozenEstimator(model), surrogate=SMALL).fit(X[::15])
    explanation, rows = explainer(X[1::50]), X[1::50]
    assert explainer.output_ == output
    if output == "decision":
        expected = model.decision_function(rows)
    else:
        expected = model.predict_proba(rows)[:, 1 if y is BINARY else slice(None)]
    found = totals(explanation)
    assert_allclose(expit(found) if output == "logit" else found, expected, atol=1e-9)
    if y is NAMES:
        assert list(explanation.output_names) == ["setosa", "versicolor", "virginica"]
        assert explainer.get_feature_names_out()[4] == "x1_versicolor"
        assert_allclose(explainer.transform(rows)[:, 4], explanation.values[:, 1, 1])


def test_explicit_outputs_and_functions():
    model = LogisticRegression(max_iter=999).fit(X, BINARY)
    p = model.predict_proba(X[:3])
    for given, output, expected in [
        (model, "probability", p[:, 1]),
        (model, "decision", logit(p[:, 1])),
        (model, "prediction", model.predict(X[:3])),
        (model.predict_proba, "auto", p),
        (model.predict_proba, "logit", logit(p[:, 1])),
    ]:
        explainer = FourierShapExplainer(given, output=output, surrogate=SMALL).fit(X[::9])
        assert_allclose(totals(explainer(X[:3])), expected, atol=1e-9)


def test_an_unfitted_multi_output_regressor_is_cloned_and_fitted():
    slopes, model = np.arange(12.0).reshape(4, 3), LinearRegression(copy_X=False)
    given = X.copy()
    values = FourierShapExplainer(model).fit(given, X @ slopes).shap_values(X[:5])
    assert relative_error(values, (X[:5] - X.mean(axis=0))[:, :, None] * slopes) < 1e-4
    assert not hasattr(model, "coef_")
    assert (given == X).all()


def test_logits_survive_probabilities_that_round_to_one():
    data, y = load_breast_cancer(return_X_y=True)
    bayes = GaussianNB().fit(data, y)
    network = MLPClassifier(5, max_iter=5, random_state=0).fit(data, y)
    hidden = np.maximum(data @ network.coefs_[0] + network.intercepts_[0], 0)
    for model, expected in [
        (bayes, np.diff(bayes.predict_joint_log_proba(data))[:, 0]),
        (network, (hidden @ network.coefs_[1] + network.intercepts_[1])[:, 0]),
    ]:
        rows = np.argsort(-np.abs(expected))[:3]
        assert (model.predict_proba(data[rows]).max(axis=1) == 1).all()
        explainer = FourierShapExplainer(model, surrogate=SMALL).fit(data[::20])
        assert_allclose(totals(explainer(data[rows])), expected[rows])


def test_a_clipped_logit_is_finite_and_warns():
    tree = DecisionTreeClassifier(random_state=0).fit(X, BINARY)
    with pytest.warns(UserWarning, match="clipped to ±36.0"):
        explanation = FourierShapExplainer(tree, output="logit", surrogate=SMALL).fit(X[::9])(
            X[::50]
        )
    assert_allclose(totals(explanation), np.log(2.0**52) * np.array([-1, 1, -1]))


@pytest.mark.parametrize("rows", [X, X.round()], ids=["sparse", "grid"])
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda X: model.predict(X)])
def test_a_refitted_model_is_caught_and_tol_none_describes_the_old_one(rows, wrap):
    model = make_pipeline(StandardScaler(), LinearRegression()).fit(rows, rows[:, 0])
    explainer = FourierShapExplainer(wrap(model)).fit(rows)
    before = explainer.shap_values(rows[:2])
    model.fit(rows, rows[:, 0])
    assert_allclose(explainer.shap_values(rows[:2]), before)
    model.fit(2 * rows, rows[:, 1])
    with pytest.raises(ValueError, match="refitted"):
        explainer.shap_values(rows[:2])
    assert_allclose(explainer.set_params(tol=None).shap_values(rows[:2]), before, atol=1e-3)


def test_tol_none_never_calls_the_model():
    calls = []
    explainer = FourierShapExplainer(
        lambda X: calls.append(1) or bumpy(X), tol=None, surrogate=SMALL
    )
    explainer.fit(X)
    calls.clear()
    explainer(X)
    explainer.interaction_values(X)
    assert not calls


@pytest.mark.filterwarnings("error")
def test_a_constant_model_has_zero_values():
    explanation = FourierShapExplainer(lambda X: np.full(len(X), 0.1)).fit(normal_rows(300, 9))(
        normal_rows(4, 9)
    )
    assert not explanation.values.any()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda X: X[:, 0] + np.random.default_rng().normal(size=len(X)), {}, "is random"),
        (lambda X: 1e6 + X[:, 0] + np.random.default_rng().random(len(X)), {}, "is random"),
        (lambda X: X[:, 0] - X[:, 0].mean(), {}, "other rows of a batch"),
        (lambda X: np.where(X[:, 0] > 7.8, np.nan, X[:, 1]), {}, "returned NaN"),
        (lambda X: X["age"], {}, "The model raised IndexError"),
        (lambda X: X[1:, 0], {}, "returned shape"),
        (lambda X: X[:, 0] * 1j, {}, "must be numbers"),
        (lambda X: np.zeros((len(X), 10_000)), {}, "past the limit"),
        (lambda X: X[:, 0], {"output": "logit"}, "needs probabilities"),
        (LinearSVC().fit(X, BINARY), {"output": "probability"}, "needs a model with predict_proba"),
        ("model.pkl", {}, "or a function; got str"),
        (bumpy, {"output": "odds"}, "output must be one of"),
        (bumpy, {"measure": "conditional"}, "measure must be one of"),
        (bumpy, {"tol": -1}, "tol"),
        (bumpy, {"tol": np.nan}, "tol"),
        (bumpy, {"max_evals": 5}, "max_evals"),
        (bumpy, {"surrogate": "greedy"}, "surrogate must be"),
        (bumpy, {"feature_groups": {"a": [0, 1], "b": [1]}}, "in both 'a' and 'b'"),
        (bumpy, {"feature_groups": {"a": [9]}}, "column 9"),
        (bumpy, {"feature_groups": {"x3": [0, 1]}}, "both named 'x3'"),
        (bumpy, {"surrogate": FourierSurrogate(bins={0: [2, 1]})}, "increasing edges"),
        (
            bumpy,
            {"surrogate": FourierSurrogate(selection="greedy", max_atoms=10**6)},
            "past the limits",
        ),
        (
            bumpy,
            {"surrogate": FourierSurrogate(selection="greedy", n_samples=10**9)},
            "past the limits",
        ),
    ],
)
def test_errors_name_their_cause_and_leave_nothing_fitted(model, options, message):
    explainer = FourierShapExplainer(model, **options)
    with pytest.raises((ValueError, TypeError), match=message):
        explainer.fit(X)
    assert vars(explainer).keys() == explainer.get_params(deep=False).keys()


@pytest.mark.parametrize("weights", [[1, 2], -np.ones(150), np.zeros(150), np.full(150, np.nan)])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        FourierShapExplainer(bumpy).fit(X, sample_weight=weights)


def test_multilabel_classifiers_and_native_boosters():
    forest = RandomForestClassifier(5, random_state=0).fit(X, np.c_[BINARY, ~BINARY])
    xgb = xgboost.train({"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(X, BINARY))
    lgb = lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, BINARY), 5
    )
    rows = X[::50]
    for model, output, expected in [
        (forest, "auto", np.array(forest.predict_proba(rows))[:, :, 1].T),
        (xgb, "auto", xgb.inplace_predict(rows)),
        (lgb, "logit", lgb.predict(rows, raw_score=True)),
    ]:
        explainer = FourierShapExplainer(model, output=output, surrogate=SMALL).fit(X[::9])
        assert_allclose(totals(explainer(rows)), expected, atol=1e-9)


class HomeMade(BaseEstimator):
    def fit(self, X, y):
        self.inner = LinearRegression().fit(X, y)
        return self

    def predict(self, X):
        return self.inner.predict(X)


def test_a_home_made_estimator_is_not_refitted():
    model, explainer = HomeMade().fit(X, X[:, 0]), FourierShapExplainer(None, surrogate=SMALL)
    assert explainer.set_params(estimator=model).fit(X[::9], X[::9, 1]).estimator_ is model
    unfitted = explainer.set_params(estimator=HomeMade()).fit(X[::9], X[::9, 1])
    assert_allclose(totals(unfitted(X[:2])), X[:2, 1])


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda X: model.predict(X)])
def test_a_refit_that_changes_one_cell_of_a_grid_is_caught_there(wrap):
    rows, cell = grid_rows(3000), [1, 0, 3, 0, 2]
    tree = DecisionTreeRegressor(random_state=0).fit(rows, y := bumpy(rows))
    explainer = FourierShapExplainer(wrap(tree)).fit(rows)
    tree.fit(rows, y + 0.1 * (rows == cell).all(axis=1))
    with pytest.raises(ValueError, match="refitted"):
        explainer.shap_values(np.array([cell], float))
