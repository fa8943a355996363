"""The user's containers: the one place that knows arrays from pandas from polars.

The model only ever sees values that the user gave us. A mixed row is a list of row numbers, one
for each column, so no dtype has to be decoded or rebuilt.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .._runtime import kernel

# Whole numbers beyond this lose digits as floats.
LARGEST_EXACT = 2**53


class Table(ABC):
    """Rows in the container, and with the labels and dtypes, that they came in."""

    labels: Any  # column labels; None for an array
    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def names(self) -> list[str]:
        """Give the labels of a frame as text."""
        return list(map(str, self.labels.tolist()))

    def dtypes(self) -> list[Any]:
        return [self.column(c).dtype for c in range(self.shape[1])]

    @abstractmethod
    def column(self, position: int) -> Any:
        """Return one column as a NumPy or pandas array, for reading only."""

    @abstractmethod
    def take(self, rows: np.ndarray | slice) -> Table:
        """Select rows."""

    @abstractmethod
    def stack(self, other: Table) -> Table:
        """Append the rows of ``other``, in our dtypes unless that would change a value."""

    @abstractmethod
    def mix(self, index: np.ndarray, owner: np.ndarray) -> Any:
        """Build a new container whose cell ``(i, c)`` comes from row ``index[i, owner[c]]``."""

    def copy(self) -> Any:
        """Return all rows in a new container, which its receiver may change."""
        index = np.arange(len(self), dtype=np.int32)[:, None]
        return self.mix(index, np.zeros(self.shape[1], np.intp))


class ArrayTable(Table):
    """A NumPy array, or a pandas frame that holds one."""

    def __init__(self, values: np.ndarray, labels: Any = None) -> None:
        self.values, self.labels = values, labels
        self.shape = (values.shape[0], values.shape[1])

    def column(self, position: int) -> np.ndarray:
        return self.values[:, position]

    def take(self, rows: np.ndarray | slice) -> Table:
        return ArrayTable(self.values[rows], self.labels)

    def stack(self, other: Table) -> Table:
        if self.labels is not None and getattr(other, "dtype", None) is not self.dtype:
            # A frame widens one column at a time.
            columns = [self.column(c) for c in range(self.shape[1])]
            return PandasTable(columns, self.labels).stack(other)
        if isinstance(other, ArrayTable):
            theirs = other.values
        else:
            cells = [np.asarray(other.column(c), object) for c in range(other.shape[1])]
            theirs = np.column_stack(cells)
        return ArrayTable(_join_arrays(self.values, theirs), self.labels)

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def mix(self, index: np.ndarray, owner: np.ndarray) -> Any:
        if self.dtype.kind in "iuf" and self.dtype.itemsize in (4, 8):
            mixed = np.empty((len(index), len(owner)), self.dtype)
            bits = f"u{self.dtype.itemsize}"  # one compiled kernel serves every dtype of a size
            _gather(np.ascontiguousarray(self.values).view(bits), index, owner, mixed.view(bits))
        else:
            mixed = np.take_along_axis(self.values, index[:, owner], axis=0)
        if self.labels is None:
            return mixed
        return pd.DataFrame(mixed, columns=self.labels, copy=False)


class PandasTable(Table):
    """A pandas frame of several dtypes, as a list of arrays."""

    def __init__(self, columns: list[Any], labels: Any) -> None:
        self.columns, self.labels = columns, labels
        self.shape = (len(columns[0]), len(columns))

    def column(self, position: int) -> Any:
        return self.columns[position]

    def take(self, rows: np.ndarray | slice) -> Table:
        return PandasTable([column[rows] for column in self.columns], self.labels)

    def stack(self, other: Table) -> Table:
        joined = [_join_pandas(ours, other.column(c)) for c, ours in enumerate(self.columns)]
        return PandasTable(joined, self.labels)

    def mix(self, index: np.ndarray, owner: np.ndarray) -> pd.DataFrame:
        rows = np.ascontiguousarray(index.T, np.intp)
        mixed = {c: _series(column.take(rows[owner[c]])) for c, column in enumerate(self.columns)}
        frame = pd.DataFrame(mixed, copy=False)
        frame.columns = self.labels
        return frame


class PandasRow(PandasTable):
    """One row of a frame. Splitting it into columns would take longer than explaining it."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.labels, self.shape = frame, frame.columns, frame.shape

    @cached_property
    def columns(self) -> list[Any]:  # type: ignore[override]
        return [_values(column) for _, column in self.frame.items()]

    def cells(self) -> list[Any]:
        return self.frame.iloc[0].tolist()


class NarwhalsTable(Table):
    """A polars frame, or any other that narwhals reads."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.frame, self.labels, self.shape = frame, frame.columns, frame.shape

    def names(self) -> list[str]:
        return list(self.labels)

    def dtypes(self) -> list[Any]:
        return list(self.frame.schema.dtypes())

    def column(self, position: int) -> np.ndarray:
        series = self.frame.get_column(self.labels[position])
        if series.dtype.is_numeric() or series.dtype in (nw.Datetime, nw.Date, nw.Duration):
            return series.to_numpy()
        values = np.array(series.to_numpy(), object)
        values[series.is_null().to_numpy()] = np.nan
        return values

    def take(self, rows: np.ndarray | slice) -> Table:
        return NarwhalsTable(self.frame[rows, :])

    def stack(self, other: Table) -> Table:
        ours, theirs = {}, {}
        for position, label in enumerate(self.labels):
            if isinstance(other, NarwhalsTable):
                new = other.frame.get_column(other.labels[position])
            else:
                values = pd.Series(other.column(position)).astype(object)
                cells = values.where(values.notna(), None).tolist()
                new = nw.new_series(label, cells, backend=self.frame.implementation)
            old = self.frame.get_column(label)
            dtype = _common_dtype(old, new)
            ours[label], theirs[label] = old.cast(dtype), new.cast(dtype)
        return NarwhalsTable(nw.concat([_assemble(ours), _assemble(theirs)]))

    def mix(self, index: np.ndarray, owner: np.ndarray) -> Any:
        rows = np.ascontiguousarray(index.T)
        pairs = zip(self.labels, owner, strict=True)
        mixed = {label: self.frame.get_column(label)[rows[player]] for label, player in pairs}
        return _assemble(mixed).to_native()


def _assemble(columns: dict[str, Any]) -> Any:
    # Not from_dict, which turns an Enum into a Categorical.
    frames = [column.alias(label).to_frame() for label, column in columns.items()]
    return nw.concat(frames, how="horizontal")


def as_table(X: Any) -> Table:
    """Wrap the user's rows, without copying them where possible."""
    if isinstance(X, pd.DataFrame):
        _check_shape(X.shape)
        if len(X) == 1:
            return PandasRow(X)
        dtype, *others = set(X.dtypes.to_numpy())
        if not others and isinstance(dtype, np.dtype) and dtype.kind in "iuf":
            return ArrayTable(X.to_numpy(), X.columns)
        return PandasTable([_values(column) for _, column in X.items()], X.columns)
    if not isinstance(X, np.ndarray):
        if sparse.issparse(X):
            raise TypeError(
                "Sparse input is not supported. Pass X.toarray(), or explain the whole pipeline "
                "on the columns from before it made them sparse."
            )
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Pass its rows, with X.collect() or X.compute().")
        if isinstance(frame, nw.DataFrame):
            _check_shape(frame.shape)
            return NarwhalsTable(frame)
        if np.asarray(X).dtype.kind == "U":  # NumPy would turn a list's numbers into text
            X = np.asarray(X, object)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    values = np.asarray(X)
    _check_shape(values.shape)
    return ArrayTable(values)


def select_columns(table: Table, names: list[str]) -> Table:
    """Put a frame's columns in the order of ``names``, if they are the same ones."""
    given = names if table.labels is None else table.names()
    if given == names or sorted(given) != sorted(names):
        return table
    if isinstance(table, NarwhalsTable):
        return NarwhalsTable(table.frame[:, names])
    position = {name: c for c, name in enumerate(given)}
    return as_table(table.copy().iloc[:, [position[name] for name in names]])


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns; got shape {shape}. Reshape your data: one "
            "row is X[[i]] or X.iloc[[i]], and one column is X.reshape(-1, 1)."
        )
    if 0 in shape:
        what = "no rows: 0 sample(s)" if shape[0] == 0 else "no columns: 0 feature(s)"
        raise ValueError(f"X has {what} (shape={shape}) while a minimum of 1 is required.")


def _values(series: pd.Series) -> Any:
    plain = isinstance(series.dtype, np.dtype)
    return series.to_numpy() if plain else series.array


def _series(values: Any) -> pd.Series:
    # Without the dtype, pandas would turn an object column into strings.
    return pd.Series(values, dtype=values.dtype, copy=False)


def _join_arrays(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    if ours.dtype.kind in "biuf" and theirs.dtype != ours.dtype:
        if theirs.dtype.kind not in "biuf":
            theirs = np.where(pd.isna(theirs), np.nan, theirs).astype(float)
        with np.errstate(invalid="ignore", over="ignore"):
            cast = theirs.astype(ours.dtype)
        if np.array_equal(cast, theirs, equal_nan=True):
            theirs = cast
    return np.concatenate([ours, theirs])


def _join_pandas(ours: Any, theirs: Any) -> Any:
    if isinstance(ours, np.ndarray) and ours.dtype.kind in "biuf":
        joined = _join_arrays(ours, np.asarray(theirs))
        # Whole numbers with gaps stay whole if they came in a dtype that allows it.
        if joined.dtype == ours.dtype or not pd.api.types.is_extension_array_dtype(theirs):
            return joined
    old, new = _series(ours), _series(theirs)
    if isinstance(ours, pd.Categorical):
        # Some models read the codes, so known categories keep theirs.
        new = new.astype(object)
        unseen = new[new.notna() & ~new.isin(ours.categories)].unique().tolist()
        old = old.cat.add_categories(unseen) if unseen else old
        new = new.astype(old.dtype)
    elif old.dtype != new.dtype:
        try:
            cast = new.astype(old.dtype)
            if cast.dropna().tolist() == new.dropna().tolist():
                new = cast
        except (TypeError, ValueError):
            pass  # pandas widens the column when it joins the two
    return _values(pd.concat([old, new], ignore_index=True))


def _common_dtype(old: nw.Series[Any], new: nw.Series[Any]) -> Any:
    if old.dtype == new.dtype or new.null_count() == len(new):
        return old.dtype
    if isinstance(old.dtype, nw.Enum):
        known = list(old.dtype.categories)
        return nw.Enum(known + sorted(set(new.drop_nulls().to_list()) - set(known)))
    if old.dtype.is_numeric() and new.dtype.is_numeric():
        values = new.drop_nulls().to_numpy()
        sample = old.drop_nulls().to_numpy()[:0]
        return old.dtype if _join_arrays(sample, values).dtype == sample.dtype else nw.Float64
    if isinstance(old.dtype, nw.Datetime) and isinstance(new.dtype, nw.Datetime):
        lossless = (new.cast(old.dtype).cast(new.dtype) == new).all()
        return old.dtype if lossless else new.dtype
    return old.dtype


@kernel()
def _gather(values: np.ndarray, index: np.ndarray, owner: np.ndarray, out: np.ndarray) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            source = np.uint64(index[row, np.uint64(owner[column])])  # unsigned: no wrap-around
            out[row, column] = values[source, column]
