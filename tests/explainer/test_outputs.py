"""What a model returns, as the numbers that are explained."""

import pickle
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, log_expit, logit, logsumexp, softmax
from sklearn.cluster import Birch, KMeans, MeanShift
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    SGDClassifier,
    TweedieRegressor,
)
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder
from sklearn.svm import SVC

from fourier_shap import FourierShapExplainer
from fourier_shap._models.outputs import Model

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = np.random.default_rng(3).normal(size=(200, 3))
SIGN = (X[:, 0] > 0).astype(int)
THREE = np.digitize(X[:, 1], [-0.4, 0.4])
WORDS = np.array(["low", "mid", "top"])[THREE]
COUNTS = np.exp(X[:, 0] / 2).round() + 1
LGBM = {"n_estimators": 8, "verbose": -1, "n_jobs": 1}


def probe(estimator, output="auto", rows=X[:40], **options):
    return Model.probe(estimator, output, rows.copy, **options)


def against_the_rest(logs):
    rivals = [logsumexp(np.delete(logs, k, axis=1), axis=1) for k in range(logs.shape[1])]
    return logs - np.transpose(rivals)


def name_of(value):
    return type(value).__name__ if hasattr(value, "fit") else ""


class Tempered:
    """A classifier whose scale is written nowhere that we know of."""

    def __init__(self, weights, shift=0.0):
        self.weights, self.shift = weights, shift

    def decision_function(self, X):
        return X @ self.weights

    def predict_proba(self, X):
        scores = 3.7 * self.decision_function(X) + self.shift
        return softmax(scores if scores.ndim == 2 else np.c_[0 * scores, scores], axis=1)


@pytest.mark.parametrize("rows", [X[:40], X[SIGN == 1][:1]], ids=["both classes", "saturated"])
def test_exponential_loss_doubles_the_score(rows):
    booster = GradientBoostingClassifier(loss="exponential", learning_rate=1, n_estimators=40)
    booster.fit(X, SIGN)
    assert_allclose(probe(booster, rows=rows)(X)[:, 0], 2 * booster.decision_function(X))


@pytest.mark.parametrize(
    ("options", "y"),
    [
        ({"sigmoid": 0.3}, SIGN),
        ({"sigmoid": 2.5, "objective": "multiclassova"}, THREE),
        ({"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}, THREE),
    ],
)
def test_lightgbm_logits_come_from_its_scaled_scores(options, y):
    booster = lightgbm.LGBMClassifier(**LGBM, **options).fit(X, y)
    expected = logit(booster.predict_proba(X))[:, 1 if y is SIGN else 0 :]
    for model in probe(booster), probe(booster.booster_, "logit"):
        assert_allclose(model(X), expected, atol=1e-9)
        assert model.convert.scale != 1


def test_a_scale_is_found_from_the_probabilities():
    far = 100 * X
    assert_allclose(probe(Tempered(np.ones(3)), "logit")(far)[:, 0], 3.7 * far.sum(axis=1))
    assert_allclose(probe(Tempered(np.eye(3)), "logit")(far), against_the_rest(3.7 * far))


@pytest.mark.parametrize("n_rows", [1, 40])
def test_scores_that_do_not_give_the_probabilities_are_not_used(n_rows):
    model = probe(Tempered(np.ones(3), shift=0.5), "logit", X[:n_rows])
    assert_allclose(model(X / 2)[:, 0], 3.7 * X.sum(axis=1) / 2 + 0.5, atol=1e-9)


@pytest.mark.parametrize(
    "classifier",
    [SGDClassifier("log_loss", random_state=0), OneVsRestClassifier(LogisticRegression())],
    ids=name_of,
)
def test_one_against_the_rest_is_not_clipped(classifier):
    classifier.fit(X, THREE)
    expected = against_the_rest(log_expit(classifier.decision_function(50 * X)))
    assert np.abs(expected).max() > 100
    for given in classifier, classifier.predict_proba:
        assert_allclose(probe(given, "logit")(50 * X), expected, atol=1e-9)


@pytest.mark.parametrize("activation", ["identity", "logistic", "relu", "tanh"])
@pytest.mark.parametrize("y", [SIGN, THREE, X[:, :2] > 0, X > 0], ids=["2", "3", "2x2", "3x2"])
def test_a_networks_scores_give_its_probabilities(activation, y):
    network = MLPClassifier((5, 4), activation, max_iter=5, random_state=0).fit(X, y)
    p = network.predict_proba(X)[:, 1 if y is SIGN else 0 :]
    scores, logits = probe(network, "decision"), probe(network)
    assert_allclose(softmax(scores(X), axis=1) if y is THREE else expit(scores(X)), p)
    assert_allclose(expit(logits(X)), p)
    if y is not THREE:
        assert_array_equal(logits(1e4 * X), scores(1e4 * X))


def test_a_network_still_checks_its_column_names():
    frame = pd.DataFrame(X, columns=list("abc"))
    network = MLPRegressor(hidden_layer_sizes=3, max_iter=2).fit(frame, COUNTS)
    with pytest.raises(ValueError, match="same order"):
        probe(network, "decision", frame[list("cba")])


@pytest.mark.parametrize(
    ("regressor", "inverse_link"),
    [
        (PoissonRegressor(), np.exp),
        (GammaRegressor(), np.exp),
        (TweedieRegressor(power=1.5), np.exp),
        (TweedieRegressor(power=0), np.positive),
        (HistGradientBoostingRegressor(loss="poisson", max_iter=5), np.exp),
        (GradientBoostingRegressor(n_estimators=5), np.positive),
        (MLPRegressor(loss="poisson", hidden_layer_sizes=4, max_iter=5), np.exp),
        (lightgbm.LGBMRegressor(objective="tweedie", **LGBM), np.exp),
        (xgboost.XGBRegressor(objective="count:poisson", n_estimators=5, n_jobs=1), np.exp),
        (TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp), np.exp),
    ],
    ids=name_of,
)
def test_decision_is_the_score_before_the_link(regressor, inverse_link):
    pipeline = make_pipeline(MaxAbsScaler(), regressor).fit(X, COUNTS)
    scores = probe(pipeline, "decision")(X)[:, 0]
    assert_allclose(inverse_link(scores), pipeline.predict(X), rtol=1e-5)


def test_catboost_scores():
    catboost = pytest.importorskip("catboost")
    options = {"iterations": 5, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    counts = catboost.CatBoostRegressor(loss_function="Poisson", **options).fit(X, COUNTS)
    assert_allclose(np.exp(probe(counts, "decision")(X)), probe(counts)(X), rtol=1e-6)
    words = catboost.CatBoostClassifier(**options).fit(X, WORDS)
    scores = probe(words, "decision")(1e3 * X)
    assert_allclose(softmax(scores, axis=1), words.predict_proba(1e3 * X), rtol=1e-6)
    assert_allclose(probe(words)(1e3 * X), against_the_rest(scores))
    assert_array_equal(probe(words, "prediction")(X), words.predict(X) == words.classes_)


@pytest.mark.parametrize("kind", ["gbtree", "gblinear", "lightgbm"])
def test_native_boosters(kind):
    if kind == "lightgbm":
        booster = lightgbm.LGBMClassifier(**LGBM).fit(X, SIGN).booster_
        p = booster.predict(X)
    else:
        settings = {"booster": kind, "objective": "binary:logistic", "nthread": 1}
        booster = xgboost.train(settings, xgboost.DMatrix(X, SIGN), 5)
        p = booster.predict(xgboost.DMatrix(X))
    assert_allclose(probe(booster)(X)[:, 0], p)
    assert_allclose(expit(probe(booster, "decision")(X)[:, 0]), p, rtol=1e-5)
    assert_array_equal(probe(booster, "logit")(X), probe(booster, "decision")(X))


@pytest.mark.parametrize("objective", ["binary:logitraw", "binary:hinge"])
def test_a_booster_without_probabilities_is_explained_by_its_scores(objective):
    booster = xgboost.XGBClassifier(objective=objective, n_estimators=1, n_jobs=1).fit(X, SIGN)
    for rows in X[:40], X[SIGN == 1][:5]:  # the scores of the second could pass for probabilities
        model = probe(booster, rows=rows)
        assert model.output == "decision"
        assert_allclose(model(X)[:, 0], booster.predict(X, output_margin=True))


def test_two_scores_of_a_binary_classifier_are_one_output():
    bayes = GaussianNB().fit(X, SIGN)
    assert_allclose(expit(probe(bayes, "decision")(X)), bayes.predict_proba(X)[:, 1:])


def test_a_forest_has_no_raw_scores():
    with pytest.raises(TypeError, match="decision_function"):
        probe(RandomForestClassifier(2).fit(X, SIGN), "decision")


def test_each_target_has_its_own_number_of_classes():
    several = MultiOutputClassifier(LogisticRegression()).fit(X, np.c_[THREE + 5, SIGN])
    three, two = several.predict_proba(X)
    for given, output in (several, "auto"), (several.predict_proba, "auto"):
        assert_allclose(probe(given, output)(X), np.c_[three, two[:, 1]])
    three, two = (member.decision_function(99 * X) for member in several.estimators_)
    assert_allclose(probe(several, "decision")(99 * X), np.c_[three, two])
    assert_allclose(probe(several, "logit")(99 * X), np.c_[against_the_rest(three), two])
    three, two = several.predict(X).T
    assert_array_equal(probe(several, "prediction")(X), np.c_[three[:, None] == [5, 6, 7], two])
    for output in "probability", "logit", "decision", "prediction":
        assert probe(several, output).output_names(4) == ["y0_5", "y0_6", "y0_7", "y1"]


@pytest.mark.parametrize(
    ("estimator", "y", "labels"),
    [
        (KMeans(4, random_state=0), None, range(4)),
        (make_pipeline(MaxAbsScaler(), Birch(threshold=0.2, n_clusters=3)), None, range(3)),
        (GaussianMixture(3, random_state=0), None, range(3)),
        (SVC(), 10 * THREE, [0, 10, 20]),
        (GridSearchCV(SVC(), {}, cv=2), WORDS, ["low", "mid", "top"]),
        (SVC(), SIGN + 1, [2]),
        (IsolationForest(n_estimators=5, random_state=0), None, [1]),
    ],
    ids=name_of,
)
def test_labels_are_names_whichever_the_probes_show(estimator, y, labels):
    estimator.fit(X, y)
    for given in estimator, estimator.predict:
        model = probe(given, "prediction", X[:1])
        assert_array_equal(model(X), estimator.predict(X)[:, None] == np.array(labels))
        assert len(labels) == 1 or model.output_names(len(labels)) == list(map(str, labels))


def test_other_models_of_labels_and_of_quantities():
    shift = MeanShift(bandwidth=1, bin_seeding=True).fit(X)
    assert_array_equal(probe(shift)(X).argmax(axis=1), shift.predict(X))
    settings = {"objective": "multi:softmax", "num_class": 3, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(X, THREE), 2)
    assert_array_equal(probe(booster, rows=X[:1])(X), np.eye(3)[THREE])
    components = PLSRegression(2).fit(X, np.zeros(200) + THREE)
    assert_allclose(probe(components)(X)[:, 0], components.predict(X))
    assert_array_equal(probe(lambda Z: Z[:, 0].round().astype(int))(X), X[:, :1].round())
    assert_array_equal(probe(lambda Z: Z[:, 0] > 0)(X)[:, 0], SIGN)


@pytest.mark.parametrize("container", [np.array, list, pd.Series, pd.Categorical])
def test_a_function_that_returns_text(container):
    def grade(Z):
        return container(np.array(["a", "b", "c", "d"])[np.digitize(Z[:, 1], [-0.4, 0.4, 9])])

    model = probe(grade, rows=X[:1], background=X.copy)
    assert model.output_names(3) == ["a", "b", "c"]
    assert_array_equal(model(X), np.eye(3)[THREE])
    with pytest.raises(ValueError, match=r"label 'd'.*\['a', 'b', 'c'\]"):
        model(X + 20)


def test_renumbering_clusters_only_reorders_the_values():
    centres = np.array([[2.0, 0, 0], [0, 2, 0], [0, 0, 2]])
    found = []
    for order in [0, 1, 2], [1, 2, 0]:
        clusters = KMeans(3, init=centres[order], n_init=1).fit(X)
        values = FourierShapExplainer(clusters, tol=0).fit(X[:30]).shap_values(X[:4])
        found.append(values[..., np.argsort(order)])
    assert np.abs(found[0]).max() > 0.1
    assert_allclose(*found, atol=1e-9)


@pytest.mark.parametrize("n_rows", [1, 2, 7])
@pytest.mark.parametrize(
    "form",
    [np.squeeze, lambda y: y[..., None], lambda y: y[None], np.ndarray.tolist, sparse.csr_array],
)
@pytest.mark.parametrize("width", [1, 2])
def test_axes_of_length_one_come_and_go(form, width, n_rows):
    values = probe(lambda Z: form(Z[:, :width]))(X[:n_rows])
    assert_array_equal(values, X[:n_rows, :width])
    assert values.flags.c_contiguous
    assert not np.shares_memory(values, X)


def test_a_varying_number_of_outputs_is_refused():
    with pytest.raises(ValueError, match="must not vary"):
        probe(lambda Z: Z[:, : len(Z)])(X[:1])


@pytest.mark.parametrize("output", ["logit", "probability", "decision", "prediction"])
def test_target_is_one_class(output):
    three = LogisticRegression().fit(X, WORDS)
    for target in "mid", 1:
        model = probe(three, output, target=target)
        assert_allclose(model(X), probe(three, output)(X)[:, 1:2], rtol=0, atol=1e-13)
        assert model.output_names(1) == ["mid"]
    two, swapped = (
        LogisticRegression().fit(X, np.array(p)[SIGN]) for p in (["a", "b"], ["b", "a"])
    )
    assert_array_equal(probe(two, output, target="b")(X), probe(two, output)(X))
    assert_allclose(probe(two, output, target="a")(X), probe(swapped, output)(X), atol=1e-9)


def test_target_of_numbered_classes_and_of_functions():
    numbered = LogisticRegression().fit(X, THREE + 1)
    assert_allclose(probe(numbered, "probability", target=1)(X), numbered.predict_proba(X)[:, :1])
    for target in 2, np.int64(2), "y2":
        assert_array_equal(probe(np.sin, target=target)(X), np.sin(X[:, 2:]))


@pytest.mark.parametrize(
    ("y", "target", "choices"),
    [
        (WORDS, "high", "'low', 'mid', 'top', or an output's number from 0 to 2"),
        (WORDS, 3, "'low', 'mid', 'top'"),
        (WORDS, ["low"], "'low', 'mid', 'top'"),
        (THREE + 1, 0, "1, 2, 3;"),
        (np.array(["no", "yes"])[SIGN], 0, "'no', 'yes';"),  # the first class, or the one output?
    ],
)
def test_an_unknown_target_gets_the_choices(y, target, choices):
    with pytest.raises(ValueError, match=f"target must be one of {choices}"):
        probe(LogisticRegression().fit(X, y), target=target)


@pytest.mark.parametrize("output", ["logit", "probability", "decision", "prediction"])
@pytest.mark.parametrize(
    "final", [LogisticRegression(), MLPClassifier(4, max_iter=5, random_state=0)], ids=name_of
)
def test_the_tail_of_a_pipeline_stands_in_for_it(final, output):
    rows = X.round()
    pipeline = make_pipeline(OneHotEncoder(), MaxAbsScaler(), final).fit(rows, WORDS)
    model = pickle.loads(pickle.dumps(probe(FrozenEstimator(pipeline), output, rows, target="top")))
    for rest, done in (pipeline[1:], pipeline[:1]), (final, pipeline[:2]):
        assert sparse.issparse(done.transform(rows))
        assert_allclose(replace(model, estimator=rest)(done.transform(rows)), model(rows))
