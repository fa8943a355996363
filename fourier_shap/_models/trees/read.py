"""Choose a model's reader, and check what it read against the model."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from . import from_catboost, from_lightgbm, from_sklearn, from_xgboost
from .table import Trees

# Each has CLASSES, read(model, X), raw_output(model, X) and takes_missing(model).
_READERS = (from_sklearn, from_xgboost, from_lightgbm, from_catboost)
# The share of a probe's cells that are put on or beside a threshold, and that are missing.
_ON_THRESHOLD, _MISSING = 0.5, 0.1
_N_PROBES = 64
# Rounding errors add up over the trees.
_SLACK = 50


def read_trees(estimator: Any, X: Any) -> Trees | None:
    """Read a fitted tree model, or give None if it is of no known class or cannot be read.

    ``X`` is a few rows in the container that the model takes. The table must give the model's raw
    output on them, and on copies with values that are missing or lie on thresholds.
    """
    for reader in _READERS:
        if _is_exactly(estimator, reader.CLASSES):
            try:
                with warnings.catch_warnings(action="ignore"):  # about our calls, not the user's
                    return _read_and_check(reader, estimator, X)
            except Exception:  # a format that we do not know: the model is then opaque
                return None
    return None


def _is_exactly(model: Any, classes: dict[str, tuple[str, ...]]) -> bool:
    """A subclass may predict otherwise. A library that nobody imported made no model."""
    name = type(model).__name__
    return any(
        name in names and getattr(sys.modules.get(module), name, None) is type(model)
        for module, names in classes.items()
    )


def _read_and_check(reader: Any, model: Any, X: Any) -> Trees | None:
    trees = reader.read(model, X)
    probes = _with_probes(trees, X, reader.takes_missing(model) and not sparse.issparse(X))
    expected = np.asarray(reader.raw_output(model, probes), np.float64)
    leaves = trees.scores(trees.inputs(probes))
    gaps = expected.reshape(leaves.shape) - leaves
    # What the leaves do not explain must be one constant, however the library stores it.
    intercept = np.median(gaps, axis=0)
    tolerance = _SLACK * trees.rounding * max(np.abs(expected).max(), np.abs(leaves).max())
    if not (np.abs(gaps - intercept) <= tolerance).all():
        return None
    is_rounding = np.abs(intercept) <= np.abs(gaps - intercept).max(axis=0)
    return replace(trees, intercept=np.where(is_rounding, 0.0, intercept))


def _with_probes(trees: Trees, X: Any, missing: bool) -> Any:
    """Add copies of the rows, with other values in the columns that hold floats."""
    n_rows = X.shape[0]
    rows = np.arange(n_rows + _N_PROBES) % n_rows
    disturb = _disturber(trees, missing)
    if sparse.issparse(X):
        probes = X.tocsr()[rows]
        if probes.dtype.kind == "f":
            added = slice(probes.indptr[n_rows], None)
            probes.data[added] = disturb(probes.data[added], probes.indices[added])
        return probes
    if isinstance(X, np.ndarray):
        probes = X[rows]
        if probes.dtype.kind == "f":
            probes[n_rows:] = disturb(probes[n_rows:], np.arange(X.shape[1]))
        return probes
    if isinstance(X, pd.DataFrame):
        probes = X.iloc[rows].reset_index(drop=True)
        for c, dtype in enumerate(X.dtypes):
            if isinstance(dtype, np.dtype) and dtype.kind == "f":
                values = probes.iloc[:, c].to_numpy(copy=True)
                values[n_rows:] = disturb(values[n_rows:], np.array(c))
                probes.isetitem(c, values)
        return probes
    frame = nw.from_native(X, eager_only=True)[rows]
    for c, (name, dtype) in enumerate(frame.schema.items()):
        if dtype.is_float():
            values = frame[name].to_numpy().copy()
            values[n_rows:] = disturb(values[n_rows:], np.array(c))
            frame = frame.with_columns(nw.new_series(name, values, backend=frame.implementation))
    return frame.to_native()


def _disturber(trees: Trees, missing: bool) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Make ``function(values, their columns)``, which moves some values to where readers err."""
    rng = np.random.default_rng(0)
    splits = trees.nodes[rng.permutation(np.flatnonzero(trees.is_split)[:4096])]
    splits = splits[(splits["categories"] < 0) & (np.abs(splits["threshold"]) < 1e30)]
    thresholds = np.append(splits["threshold"][np.argsort(splits["column"], kind="stable")], 0.0)
    counts = np.bincount(splits["column"], minlength=trees.n_columns)
    starts = np.cumsum(counts) - counts

    def disturb(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        pick, nudge, choice = rng.random((3, *values.shape))
        near = thresholds[starts[columns] + (pick * counts[columns]).astype(int)]
        # On the threshold, or the next number above it in either precision.
        above = np.nextafter(near, np.inf), np.nextafter(near.astype(np.float32), np.inf)
        near = np.select([nudge < 1 / 3, nudge < 2 / 3], above, near)
        values = np.where((choice < _ON_THRESHOLD) & (counts[columns] > 0), near, values)
        return np.where(missing & (choice > 1 - _MISSING), np.nan, values)

    return disturb
