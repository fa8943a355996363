"""The tree models on which explainers are compared: pipelines on raw frames."""

import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from xgboost import XGBClassifier, XGBRegressor

from .cases import N_ROWS, read_table

_ONE_HOT = partial(OneHotEncoder, handle_unknown="ignore", sparse_output=False)
_ORDINAL = partial(
    OrdinalEncoder, handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
)
_ONE_THREAD = {"n_jobs": 1, "random_state": 0}
_CATBOOST = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
# For each: how text is encoded, and the model. Settings that are not given are the defaults.
TUNED = {
    "adult/lightgbm": (_ORDINAL, partial(LGBMClassifier, verbose=-1, **_ONE_THREAD)),
    "adult/xgboost": (_ONE_HOT, partial(XGBClassifier, **_ONE_THREAD)),
    "california/lightgbm-500": (
        _ORDINAL,
        partial(LGBMRegressor, n_estimators=500, num_leaves=63, verbose=-1, **_ONE_THREAD),
    ),
    "cancer/histogram": (
        _ORDINAL,
        partial(ensemble.HistGradientBoostingClassifier, random_state=0),
    ),
    "stroke/catboost": (_ONE_HOT, partial(CatBoostClassifier, **_CATBOOST)),
    "german/forest": (_ONE_HOT, partial(ensemble.RandomForestClassifier, **_ONE_THREAD)),
    "california/forest-5": (
        _ORDINAL,
        partial(ensemble.RandomForestRegressor, min_samples_leaf=5, **_ONE_THREAD),
    ),
    "adult/forest": (_ORDINAL, partial(ensemble.RandomForestClassifier, **_ONE_THREAD)),
}
# No choice in the code was made with these in view.
HELD_OUT = {
    "california/xgboost-300": (
        _ONE_HOT,
        partial(XGBRegressor, n_estimators=300, max_depth=8, learning_rate=0.05, **_ONE_THREAD),
    ),
    "stroke/extra-trees": (_ONE_HOT, partial(ensemble.ExtraTreesClassifier, **_ONE_THREAD)),
}


@dataclass
class TreeCase:
    name: str
    pipeline: Pipeline
    train: pd.DataFrame
    rows: pd.DataFrame


def load_tree_case(name: str, folder: Path | None) -> TreeCase:
    frame, y = read_table(name.split("/")[0], folder)
    if y.dtype.kind not in "iuf":
        y = pd.factorize(y, sort=True)[0]
    train, test, y_train, _ = train_test_split(frame, y, random_state=0)
    encoder, model = (TUNED | HELD_OUT)[name]
    text = [c for c, dtype in frame.dtypes.items() if dtype.kind not in "iuf"]
    columns = make_column_transformer((encoder(), text), remainder=SimpleImputer())
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(columns, model()).fit(train, y_train)
    # Small tables reach 1,000 rows by repeating some; no explainer here caches rows.
    both = pd.concat([test, train])
    return TreeCase(name, pipeline, train, both.iloc[np.arange(N_ROWS) % len(both)])
