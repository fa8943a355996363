"""How a library turns a table into the floats that its trees compare."""

from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

# LightGBM's kZeroThreshold: anything closer to zero is zero.
TINY = float(np.float32(1e-35))


@dataclass(frozen=True)
class Encoding:
    """A library's way of reading a table, column by column."""

    single: bool = False
    """Whether every number is rounded to float32."""
    single_unless_float: bool = False
    """Whether arrays of other types than float are."""
    categories: dict[int, pd.Index] = field(default_factory=dict)
    """The labels of the columns that are recoded. Any other label is missing."""
    missing: float = np.nan
    """A number that stands for a missing value."""
    absent: float = 0.0
    """The value of a cell that a sparse matrix does not store."""
    zero_is_missing: tuple[int, ...] = ()
    """The columns in which zero counts as missing."""

    def __call__(self, X: Any) -> np.ndarray:
        """Give a new array, of float32 if the library rounds to that."""
        if sparse.issparse(X):
            X = self._densify(X)
        is_other = isinstance(X, np.ndarray) and X.dtype.kind != "f"
        dtype = np.float32 if self.single or (self.single_unless_float and is_other) else np.float64
        with np.errstate(over="ignore"):
            inputs = self._recode(X, dtype) if self.categories else _floats(X, dtype)
        if not np.isnan(self.missing):
            inputs[inputs == np.float32(self.missing)] = np.nan
        if self.zero_is_missing:
            part = inputs[:, self.zero_is_missing]
            inputs[:, self.zero_is_missing] = np.where(np.abs(part) <= TINY, np.nan, part)
        return inputs

    def _densify(self, X: Any) -> np.ndarray:
        if self.absent == 0:
            return X.toarray()
        cells, dense = X.tocoo(), np.full(X.shape, self.absent)
        dense[cells.row, cells.col] = cells.data
        return dense

    def _recode(self, X: Any, dtype: type) -> np.ndarray:
        inputs = np.empty(X.shape, dtype)
        for c, column in enumerate(columns_of(X)):
            labels = self.categories.get(c)
            inputs[:, c] = _floats(column, dtype) if labels is None else _codes(column, labels)
        return inputs


def columns_of(X: Any) -> list[Any]:
    """Split an array or a frame into its columns."""
    if isinstance(X, np.ndarray):
        return list(X.T)
    if isinstance(X, pd.DataFrame):
        return [column for _, column in X.items()]
    return [column.to_native() for column in nw.from_native(X, eager_only=True).iter_columns()]


def categorical_columns(X: Any) -> list[int]:
    """The positions of a frame's columns that have a categorical type."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return []
    if isinstance(X, pd.DataFrame):
        return [c for c, dtype in enumerate(X.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    dtypes = nw.from_native(X, eager_only=True).schema.dtypes()
    return [c for c, dtype in enumerate(dtypes) if dtype in (nw.Categorical, nw.Enum)]


def _floats(X: Any, dtype: type) -> np.ndarray:
    """Copy a table or a column to floats, with NaN for every kind of gap."""
    values = X if isinstance(X, np.ndarray) else X.to_numpy()
    if values.dtype == object:
        values = np.where(pd.isna(values), np.nan, values)
    return np.array(values, dtype, order="C")


def _codes(column: Any, labels: pd.Index) -> np.ndarray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        own = column.array
        codes = np.append(labels.get_indexer(own.categories), -1)[own.codes]
    else:
        codes = labels.get_indexer(column if isinstance(column, np.ndarray) else column.to_numpy())
    return np.where(codes < 0, np.nan, codes)
