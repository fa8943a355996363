"""The short forms that users of shap type: one row alone, and a summarised background."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .schema import Schema, numbered


def as_one_row(X: Any, schema: Schema) -> Any:
    """Turn a lone row into a table of one row. Give None for anything else."""
    if isinstance(X, Mapping):
        if not all(map(pd.api.types.is_scalar, X.values())):
            raise ValueError(
                "A dict is one row, with one value for each column. For several rows, pass "
                "pandas.DataFrame(X)."
            )
        X = pd.Series(X, dtype=object)
    if isinstance(X, pd.Series):
        frame = pd.DataFrame([[np.nan if cell is None else cell for cell in X]], columns=X.index)
        frame = frame if X.name is None else frame.set_axis([X.name])
        known = {str(label): label for label in frame}  # its cells are matched by name
        names = schema.columns if schema.named else numbered(len(schema.columns))
        same = known.keys() == set(names) and len(known) == len(X)
        return frame[[known[name] for name in names]] if same else frame
    if sparse.issparse(X):
        return X.reshape(1, -1) if X.ndim == 1 else None
    if isinstance(X, list | tuple) and X and pd.api.types.is_scalar(X[0]):
        return [X] if len(X) == len(schema.columns) else None
    if isinstance(X, np.ndarray) and X.shape == (schema.row_shape or (len(schema.columns),)):
        return X[None]
    return None


def unpack_summary(X: Any, sample_weight: Any) -> tuple[Any, Any]:
    """Give the rows and weights of what ``shap.kmeans`` returns; other input passes through."""
    if type(X).__name__ != "DenseData":  # by name, as importing shap is slow
        return X, sample_weight
    if sample_weight is not None:
        raise ValueError("The result of shap.kmeans has its own weights; leave out sample_weight.")
    rows, names = (X.data.T if X.transposed else X.data), list(X.group_names)
    unnamed = names == [str(column) for column in range(len(names))]
    return rows if unnamed else pd.DataFrame(rows, columns=names), X.weights
