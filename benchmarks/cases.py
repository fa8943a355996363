"""The tables and models on which explainers are compared."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn import datasets, ensemble, svm
from sklearn.compose import make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from fourier_shap import FourierShapExplainer

from .truth import TRUTH_ERROR, Truth, enumerated, sampled

N_BACKGROUND = 100
N_ROWS = 1000
N_PEER_ROWS = 8
DIGIT = 3  # several peers explain one output only
_FILES = {
    "stroke": ("stroke.csv", "stroke"),
    "adult": ("adult.csv.gz", "income"),
    "german": ("german_credit.csv", "credit_risk"),
    "california": ("california_housing.csv.gz", "median_house_value"),
}
TUNED = [
    "cancer/network/logit",
    "cancer/svm/decision",
    "cancer/network/probability",
    "stroke/network/logit",
    "stroke/forest/probability",
    "adult/boosted/logit",
    "adult/boosted/probability",
    "german/network/logit",
    "german/forest/probability",
    "california/forest/prediction",
    "california/network/prediction",
    "digits/network/logit",
]
# No default for a background of N_BACKGROUND rows was chosen with these in view.
HELD_OUT = ["german/stack/logit", "california/boosted/prediction", "california/process/prediction"]


@dataclass
class Case:
    """One model in two forms: a pipeline on the raw frame, and a function of a float array.

    The peers take no strings or gaps, so they get the function, which spares them the coding.
    """

    name: str
    pipeline: Any
    frame: pd.DataFrame  # the training rows
    frame_rows: pd.DataFrame
    function: Callable[[np.ndarray], np.ndarray]
    train: np.ndarray
    rows: np.ndarray

    @property
    def background(self) -> np.ndarray:
        return self.train[:N_BACKGROUND]

    def explainer(self, **options: Any) -> FourierShapExplainer:
        """Give an unfitted explainer of the pipeline, for the output that the function gives."""
        table, _, output = self.name.split("/")
        target = DIGIT if table == "digits" else None
        return FourierShapExplainer(self.pipeline, output=output, target=target, **options)


def read_table(name: str, folder: Path | None) -> tuple[pd.DataFrame, pd.Series]:
    """Read a table as users hold it, with its strings and missing values."""
    if name in ("cancer", "digits"):
        load = datasets.load_breast_cancer if name == "cancer" else datasets.load_digits
        return load(return_X_y=True, as_frame=True)
    if folder is None:
        raise SystemExit(f"The {name} table needs --data; docs/benchmarks.md names its source.")
    file, target = _FILES[name]
    frame = pd.read_csv(folder / file).drop(columns="id", errors="ignore")
    y = frame.pop(target)
    return frame, y / 1e5 if name == "california" else y


def make_model(kind: str, regression: bool) -> Any:
    def pick(classifier: type, regressor: type, **settings: Any) -> Any:
        return (regressor if regression else classifier)(**settings)

    if kind == "network":
        layers = {"hidden_layer_sizes": (64, 32), "max_iter": 60, "random_state": 0}
        return pick(MLPClassifier, MLPRegressor, **layers)
    if kind == "forest":
        trees = {"min_samples_leaf": 5, "random_state": 0}
        return pick(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, **trees)
    if kind == "boosted":
        boosters = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
        return pick(*boosters, random_state=0)
    if kind == "svm":
        return pick(svm.SVC, svm.SVR)
    if kind == "process":
        return GaussianProcessRegressor(RBF(2.0), alpha=0.3, optimizer=None, normalize_y=True)
    members = [(member, make_model(member, False)) for member in ("network", "boosted")]
    return ensemble.StackingClassifier(members, LogisticRegression(), cv=3)


def load_case(name: str, folder: Path | None) -> Case:
    table, kind, output = name.split("/")
    frame, y = read_table(table, folder)
    text = [c for c, dtype in enumerate(frame.dtypes) if dtype.kind not in "iuf"]
    coding = _coding(frame, text)
    X = np.ascontiguousarray(coding.transform(frame) if coding else frame, float)
    train, test = train_test_split(np.arange(len(X)), random_state=0)
    model = make_model(kind, table == "california")
    if kind not in ("forest", "boosted"):
        one_hot = (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text)
        scaler = StandardScaler()
        model = make_pipeline(
            make_column_transformer(one_hot, remainder=scaler) if text else scaler, model
        )
    seen = train[: 1000 if kind == "process" else 8000]
    with warnings.catch_warnings(action="ignore"):
        model.fit(X[seen], y.iloc[seen])
    # Small tables reach 1,000 rows by repeating some; no explainer here caches rows.
    rows = np.resize(np.concatenate([test, train[N_BACKGROUND:]]), N_ROWS)
    pipeline = make_pipeline(coding or SimpleImputer().fit(frame), model)
    function = output_function(model, output)
    return Case(name, pipeline, frame.iloc[train], frame.iloc[rows], function, X[train], X[rows])


def _coding(frame: pd.DataFrame, text: list[int]) -> Any:
    """Fit the steps that code text and fill gaps, and leave the columns in their order."""
    if not text:
        return None
    codes = (OrdinalEncoder(encoded_missing_value=-1), text)
    columns = make_column_transformer(codes, remainder=SimpleImputer(strategy="median"))
    moved = [*text, *(c for c in range(frame.shape[1]) if c not in text)]
    order = make_column_transformer(("passthrough", np.argsort(moved).tolist()))
    return make_pipeline(columns, order).fit(frame)


def output_function(model: Any, output: str) -> Callable[[np.ndarray], np.ndarray]:
    if output == "prediction":
        return model.predict
    if output == "decision" or (output == "logit" and hasattr(model, "decision_function")):
        return model.decision_function
    column = 1 if len(model.classes_) == 2 else DIGIT
    if output == "probability":
        return lambda X: model.predict_proba(X)[:, column]
    return lambda X: logit(model.predict_proba(X)[:, column].clip(1e-300, 1 - 1e-15))


def references(name: str, data: Path | None, n_rows: int) -> Truth:
    case = load_case(name, data)
    method = enumerated if case.rows.shape[1] <= 10 else sampled
    return method(case.function, case.background, case.rows[:n_rows])


def whole_table_references(name: str, data: Path | None) -> Truth:
    """Only this truth comes from our own explainer: plain sampling would take hours."""
    case = load_case(name, data)
    explainer = case.explainer(tol=TRUTH_ERROR * 0.9, max_evals=10**9, random_state=1)
    explanation = explainer.fit(case.frame)(case.frame_rows[:N_PEER_ROWS])
    return Truth(explanation.values, (explanation.error_std**2).sum(axis=1))
