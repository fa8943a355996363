"""Models that are read, against enumeration of the real pipeline."""

import pickle

import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost
from explainer.oracle import (
    assert_meets_tol,
    exact_interactions,
    exact_values,
    grid_rows,
    normal_rows,
    on_frames,
    patients,
    product_background,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn import ensemble, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from fourier_shap import FourierShapExplainer, FourierSurrogate

pytestmark = pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
X, ILL = patients(240)
RISK = (X.age / 30 + (ILL == "ill") * X.glucose / 90).to_numpy()
LEVEL = np.array(["low", "mid", "high"])[np.digitize(RISK, [1.6, 3])]
BACKGROUND, ROWS = X[:40], patients(12, seed=1)[0]
TEXT, NUMBERS = ["smoker", "work"], ["age", "bmi", "glucose", "visits"]


class Shuffler(StandardScaler):
    def transform(self, X):
        scaled = super().transform(X)
        return scaled * scaled[:, ::-1]


def columns(*numeric, encoder=None, **options):
    encoder = OneHotEncoder(handle_unknown="ignore") if encoder is None else encoder
    parts = [("text", encoder, TEXT), ("numbers", make_pipeline(*numeric), NUMBERS)]
    return ColumnTransformer(parts, **options)


def lengths(texts):
    return np.column_stack([texts.astype(str).str.len().fillna(0), texts.isna()])


STEPS = {
    "sparse": lambda: columns(SimpleImputer(), sparse_threshold=1, remainder="passthrough"),
    "splines": lambda: columns(
        SimpleImputer(add_indicator=True), preprocessing.SplineTransformer()
    ),
    "bins": lambda: columns(
        SimpleImputer(),
        FunctionTransformer(np.log1p),
        preprocessing.KBinsDiscretizer(3, strategy="uniform"),
        encoder=OneHotEncoder(drop="first", min_frequency=50, handle_unknown="infrequent_if_exist"),
    ),
    "selector": lambda: make_pipeline(columns(SimpleImputer()), SelectKBest(f_regression, k=6)),
    "union": lambda: columns(
        SimpleImputer(), make_union("passthrough", preprocessing.PowerTransformer())
    ),
    "frames": lambda: columns(
        SimpleImputer(), preprocessing.RobustScaler(), encoder=preprocessing.TargetEncoder()
    ).set_output(transform="pandas"),
    "own function of one column": lambda: ColumnTransformer(
        [("own", FunctionTransformer(lengths), "smoker"), ("gaps", SimpleImputer(), slice(0, 3))]
    ),
    "components": lambda: make_pipeline(
        columns(SimpleImputer(), sparse_threshold=0), StandardScaler(), PCA(4), StandardScaler()
    ),
}


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("steps", STEPS)
def test_a_linear_pipeline_is_exact_in_its_raw_columns(steps):
    model = make_pipeline(STEPS[steps](), Ridge()).fit(X, RISK)
    rows, weights = ROWS[:3].assign(smoker=["pipe", np.nan, "never"]), np.arange(40.0)
    explainer = FourierShapExplainer(model).fit(BACKGROUND, sample_weight=weights)
    truth = exact_interactions(model.predict, BACKGROUND, rows, weights=weights)
    assert_allclose(explainer.shap_values(rows), truth.sum(axis=2), atol=1e-9, rtol=0)
    assert_allclose(explainer.interaction_values(rows), truth, atol=1e-9, rtol=0)
    assert explainer.method_ == "linear, exact"
    assert explainer.method_ in repr(explainer)


@pytest.mark.parametrize(
    "step",
    [Shuffler(), preprocessing.Normalizer(), preprocessing.PolynomialFeatures(), KNNImputer()],
)
def test_a_step_that_mixes_columns_makes_the_model_opaque(step):
    first = [] if isinstance(step, KNNImputer) else [SimpleImputer()]
    model = make_pipeline(*first, step, Ridge()).fit(X[NUMBERS], RISK)
    explainer = FourierShapExplainer(model).fit(BACKGROUND[NUMBERS])
    truth = exact_values(model.predict, BACKGROUND[NUMBERS], ROWS[NUMBERS])
    assert_allclose(explainer.shap_values(ROWS[NUMBERS]), truth, atol=1e-9)
    assert explainer.method_.startswith("opaque")


@pytest.mark.parametrize("steps", ["sparse", "bins"])
def test_columnwise_steps_run_once_for_an_opaque_estimator(steps):
    seen = []
    model = make_pipeline(STEPS[steps](), KNeighborsRegressor())
    model[0].transformers.append(
        ("count", FunctionTransformer(lambda X: seen.append(len(X)) or X * 1), ["married"])
    )
    explainer = FourierShapExplainer(model.fit(X, RISK)).fit(X[:150])
    explanation = explainer(ROWS)
    assert sum(seen) < 2000 < explainer.n_fit_evals_
    assert explainer.method_.startswith("opaque")
    assert_meets_tol(explanation, exact_values(model.predict, X[:150], ROWS))


def test_groups_polars_searches_and_bound_methods_are_read():
    table = pl.from_pandas(X)
    search = GridSearchCV(on_frames(LogisticRegression()), {}, cv=2).fit(table, ILL)
    groups = {"body": ["bmi", "glucose"]}
    explainer = FourierShapExplainer(search.decision_function, feature_groups=groups).fit(
        table[:40]
    )
    truth = exact_values(
        lambda X: search.decision_function(pl.from_pandas(X)),
        BACKGROUND,
        X[40:43],
        groups=[[0], [1, 2], [3], [4], [5], [6]],
    )
    assert_allclose(explainer.shap_values(table[40:43]), truth, atol=1e-9)
    assert explainer.method_ == "linear, exact"
    function = FourierShapExplainer(lambda X: search.decision_function(X), max_fit_evals=0)
    assert function.fit(table[:40]).method_ == "opaque, sampling"


def network(kind=MLPClassifier, **options):
    return kind(
        hidden_layer_sizes=(12, 6), max_iter=40, learning_rate_init=0.02, random_state=0, **options
    )


def booster(**options):
    return ensemble.HistGradientBoostingClassifier(max_iter=12, min_samples_leaf=8, **options)


def members():
    return [("net", make_pipeline(StandardScaler(), network())), ("trees", booster())]


def probability(model, X):
    p = model.predict_proba(X)
    return p[:, 1] if p.shape[1] == 2 else p


READ = {
    "probability": probability,
    "logit": lambda model, X: logit(probability(model, X)),
    "decision": lambda model, X: model.decision_function(X),
    "prediction": lambda model, X: model.predict(X),
}
TWO = np.column_stack([RISK, 1e4 * X.visits * np.sqrt(RISK)])
PROCESS = 2.0 * kernels.RBF(np.arange(2.0, 15)) + kernels.WhiteKernel(0.1) + 1.0
COMPILED = {
    "network, logit": (network(), ILL, "logit"),
    "network, three logits": (network(activation="tanh"), LEVEL, "logit"),
    "network, probability": (network(activation="logistic"), ILL, "probability"),
    "network, after components": (make_pipeline(PCA(5), network(MLPRegressor)), RISK, "prediction"),
    "network, Poisson": (network(MLPRegressor, loss="poisson"), RISK, "prediction"),
    "linear, probability": (LogisticRegression(), ILL, "probability"),
    "linear, three logits": (LogisticRegression(), LEVEL, "logit"),
    "linear, one against the rest": (SGDClassifier("log_loss", alpha=0.1), LEVEL, "probability"),
    "linear, one model for each class": (
        OneVsRestClassifier(LogisticRegression()),
        LEVEL,
        "probability",
    ),
    "linear, Poisson": (PoissonRegressor(alpha=0.01), RISK**3, "prediction"),
    "linear, log target": (
        TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp),
        RISK,
        "prediction",
    ),
    "trees, probability": (booster(), ILL, "probability"),
    "trees, three logits": (
        lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1),
        LEVEL,
        "logit",
    ),
    "trees, single precision": (
        xgboost.XGBClassifier(n_estimators=8, n_jobs=1),
        ILL == "ill",
        "probability",
    ),
    "RBF kernel, votes": (svm.SVC(), LEVEL, "decision"),
    "calibrated RBF kernel": (CalibratedClassifierCV(svm.SVC(), cv=2), ILL, "probability"),
    "calibrated trees": (
        CalibratedClassifierCV(
            ensemble.RandomForestClassifier(5, random_state=0), method="isotonic", cv=2
        ),
        LEVEL,
        "probability",
    ),
    "vote": (
        ensemble.VotingClassifier(members(), voting="soft", weights=[1, 3]),
        LEVEL,
        "probability",
    ),
    "vote, of regressors": (
        ensemble.VotingRegressor([("a", svm.SVR()), ("b", "drop"), ("c", Ridge())]),
        RISK,
        "prediction",
    ),
    "stack": (ensemble.StackingClassifier(members(), cv=2, passthrough=True), ILL, "logit"),
}


@pytest.mark.parametrize("name", COMPILED)
def test_compiled_sampling_meets_tol(name):
    estimator, y, output = COMPILED[name]
    model = on_frames(estimator).fit(X, y)
    explainer = FourierShapExplainer(model, output=output).fit(X[:90])
    explanation = pickle.loads(pickle.dumps(explainer))(ROWS)
    assert explainer.method_ == f"{name.split(',')[0]}, compiled sampling"
    assert explainer.n_fit_evals_ < 500
    assert explanation.error_std.any()
    truth = exact_values(lambda X: READ[output](model, X), X[:90], ROWS)
    assert_meets_tol(explanation, truth, least_covered=0.85)  # of 84 values
    totals = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(totals, READ[output](model, ROWS), atol=1e-9)


CLOSED = {
    "SVC": (svm.SVC(gamma=0.2), ILL, "decision", "RBF kernel"),
    "pairs of classes": (
        svm.NuSVC(nu=0.2, decision_function_shape="ovo"),
        LEVEL,
        "decision",
        "RBF kernel",
    ),
    "SVR": (
        TransformedTargetRegressor(svm.SVR(), transformer=StandardScaler()),
        RISK,
        "prediction",
        "RBF kernel",
    ),
    "kernel ridge": (KernelRidge(kernel="rbf"), TWO, "prediction", "RBF kernel"),
    "process": (
        GaussianProcessRegressor(PROCESS, optimizer=None, normalize_y=True),
        TWO,
        "prediction",
        "RBF kernel",
    ),
    "linear kernel ridge": (KernelRidge(), TWO, "prediction", "linear, exact"),
    "linear SVC": (svm.SVC(kernel="linear"), ILL, "decision", "linear, exact"),
    "least squares": (PLSRegression(3), TWO, "prediction", "linear, exact"),
    "logistic": (LogisticRegression(), LEVEL, "decision", "linear, exact"),
}


@pytest.mark.parametrize("name", CLOSED)
def test_closed_forms_are_exact_with_tol_zero(name):
    estimator, y, output, method = CLOSED[name]
    model = on_frames(estimator).fit(X, y)
    explainer = FourierShapExplainer(model, output=output, tol=0).fit(BACKGROUND)
    truth = exact_interactions(lambda X: READ[output](model, X), BACKGROUND, ROWS[:3])
    size = np.abs(truth).max(axis=(0, 1, 2))
    assert_allclose(explainer.shap_values(ROWS[:3]) / size, truth.sum(axis=2) / size, atol=1e-9)
    assert_allclose(explainer.interaction_values(ROWS[:3]) / size, truth / size, atol=1e-9)
    assert explainer.method_ == method


def test_a_kernel_machine_samples_a_large_background():
    data, rows = normal_rows(1000, 8), normal_rows(20, 8, seed=1)
    model = svm.SVR(C=5).fit(data[:40], data[:40, 0] * data[:40, 1] + data[:40, 2])
    explainer = FourierShapExplainer(model).fit(data)
    assert not explainer._router._sampling_is_quicker(0.02)
    explanation = explainer(rows)
    exact = explainer.set_params(tol=0).shap_values(rows)
    assert_allclose(exact[:1], exact_values(model.predict, data, rows[:1]), atol=1e-9)
    assert_meets_tol(explanation, exact)


@pytest.mark.parametrize("estimator", [svm.SVR(C=5), network(MLPRegressor)])
def test_the_surrogate_controls_a_model_that_was_read_on_a_large_background(estimator, tmp_path):
    data, rows = normal_rows(4000, 7), normal_rows(15, 7, seed=1)
    all_but_last = ColumnTransformer([("kept", "passthrough", slice(6))])
    model = make_pipeline(all_but_last, estimator)
    model.fit(data[:60], data[:60, 0] * data[:60, 1] + data[:60, 2])
    explainer = FourierShapExplainer(model).fit(data)
    assert explainer._router._sampling_is_quicker(0.02)
    assert not explainer._router._sampling_is_quicker(0)
    assert not explainer.method_.startswith("opaque")
    explanation = explainer(rows)
    truth = exact_values(estimator.predict, data[:, :6], rows[:, :6])
    assert_meets_tol(explanation[:, :6], truth, least_covered=0.88)
    assert not explanation.values[:, 6].any()
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(rows))
    explainer.save(tmp_path / "file")
    again = FourierShapExplainer.load(tmp_path / "file", model, data)
    assert_array_equal(again.shap_values(rows), explanation.values)


@pytest.mark.parametrize("estimator", [svm.SVR(), Ridge(), network(MLPRegressor)])
def test_the_product_measure(estimator):
    data, rows = grid_rows(200, (3, 4, 3, 2, 3, 2, 2)), normal_rows(12, 7) + 1
    model = estimator.fit(data, data[:, 0] * data[:, 1] * data[:, 2] - data[:, 3])
    off_grid = FourierSurrogate(selection="greedy")
    explainer = FourierShapExplainer(model, measure="product", surrogate=off_grid).fit(data)
    background, mass = product_background(data)
    explanation = explainer(rows)
    assert_meets_tol(explanation, exact_values(model.predict, background, rows, weights=mass), 0.85)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(rows))
    assert not explainer.method_.startswith(("opaque", "grid"))


def test_a_network_on_a_small_grid_is_exact():
    data = grid_rows(200)
    model = network(MLPRegressor).fit(data, data[:, 0] * data[:, 1] * data[:, 2])
    explainer = FourierShapExplainer(model).fit(data)
    assert_allclose(
        explainer.shap_values(data[:3]), exact_values(model.predict, data, data[:3]), atol=1e-9
    )
    assert explainer.method_ == "grid, exact"


def test_one_class_alone():
    model = on_frames(network()).fit(X, LEVEL)
    explainer = FourierShapExplainer(model, target="mid").fit(X[:90])
    truth = exact_values(lambda X: logit(model.predict_proba(X)[:, 2]), X[:90], ROWS)
    assert_meets_tol(explainer(ROWS), truth, least_covered=0.85)
    assert explainer.method_ == "network, compiled sampling"


@pytest.mark.parametrize("estimator", [booster(), network(), svm.SVC()])
def test_a_model_that_was_read_still_has_a_surrogate_and_a_file(estimator, tmp_path):
    model = on_frames(estimator).fit(X, ILL)
    explainer = FourierShapExplainer(model, surrogate=FourierSurrogate(max_atoms=100)).fit(
        BACKGROUND
    )
    values = explainer.shap_values(ROWS)
    explainer.save(tmp_path / "file")
    again = FourierShapExplainer.load(tmp_path / "file", model, BACKGROUND)
    assert again.method_ == explainer.method_
    assert_array_equal(again.shap_values(ROWS), values)
    assert explainer.surrogate_.score(BACKGROUND) > 0.9
    rough = explainer.set_params(tol=None).shap_values(BACKGROUND)
    assert_array_equal(
        FourierShapExplainer.load(tmp_path / "file").set_params(tol=None).shap_values(BACKGROUND),
        rough,
    )
    assert explainer.method_ == "surrogate alone"


def test_a_model_that_turns_out_to_be_misread_is_called_instead():
    class Capped(Ridge):
        __module__ = Ridge.__module__  # as a later release of the library might behave

        def predict(self, X):
            return np.minimum(super().predict(X), 50)

    data = normal_rows(60, 4)
    model, rows = Capped().fit(data, data.sum(axis=1)), np.array([[40.0, 30, 1, 0]])
    explainer = FourierShapExplainer(model).fit(data)
    assert explainer.method_ == "linear, exact"
    assert_allclose(explainer.shap_values(rows), exact_values(model.predict, data, rows), atol=1e-9)
    assert explainer.method_.startswith("opaque")


@pytest.mark.parametrize(
    "model", [LogisticRegression(), lightgbm.LGBMClassifier(verbose=-1, n_jobs=1)]
)
def test_a_label_that_no_probe_has_is_not_read_as_zero(model):
    data, rows = normal_rows(1500, 4), np.array([[4.0, 4, -1, -1]])
    model.fit(data, data.sum(axis=1) > 3)
    background = data[data.sum(axis=1) < 0][:40]
    truth = exact_values(model.predict, background, rows)
    assert truth.any()
    assert_allclose(FourierShapExplainer(model.predict).fit(background).shap_values(rows), truth)


class Cautious(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(X).clip(1e-3, 1 - 1e-3)


@pytest.mark.parametrize(
    ("model", "n_classes", "n_rows"),
    [(Cautious(), 2, 30), (SGDClassifier("log_loss", fit_intercept=False, alpha=0.1), 3, 1)],
    ids=["a rule of the user's", "links that agree on the background"],
)
def test_scores_stand_for_logits_only_where_they_agree(model, n_classes, n_rows):
    data, rows = normal_rows(300, 4), np.array([[9.0, 1, 0, -1]])
    model.fit(data, np.digitize(data[:, 0], [0, 0.7][: n_classes - 1]))
    background = np.r_[np.zeros((1, 4)), data / 9][:n_rows]
    truth = exact_values(lambda X: logit(probability(model, X)), background, rows)
    assert_allclose(FourierShapExplainer(model).fit(background).shap_values(rows), truth, atol=1e-6)


@pytest.mark.parametrize("model", [Ridge(), network(MLPRegressor)])
def test_one_gap_that_the_model_refuses_in_a_large_background(model):
    data = normal_rows(70_000, 3)
    model.fit(data[:50], data[:50, 0])
    for row in range(3):  # most are beyond the rows that are probed
        gap = data.copy()
        gap[row, 0] = np.nan
        with pytest.raises(ValueError, match="NaN"):
            FourierShapExplainer(model).fit(gap)
