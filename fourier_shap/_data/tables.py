"""The user's containers: the one place that knows arrays from frames from sparse matrices.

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
from .dtypes import as_series, common_dtype, join_arrays, join_pandas, values_of

# Whole numbers beyond this lose digits as floats.
LARGEST_EXACT = 2**53


class Table(ABC):
    """Rows in the container, and with the labels and dtypes, that they came in."""

    labels: Any  # column labels; None for an array
    shape: tuple[int, int]
    index: Any = None  # of a pandas frame; ``copy`` restores it, and mixed rows have none
    row_shape: tuple[int, ...] | None = None  # (steps, channels), where a row is a sequence

    def __len__(self) -> int:
        return self.shape[0]

    def names(self) -> list[str]:
        """Give the labels of a frame as text."""
        return list(map(str, self.labels.tolist()))

    def dtypes(self) -> list[Any]:
        return [self.column(c).dtype for c in range(self.shape[1])]

    @property
    def container(self) -> Any:
        """What kind of object holds the rows."""
        return "array" if self.labels is None else "pandas"

    @property
    def row_size(self) -> int:
        """How many numbers a row takes to store."""
        return self.shape[1]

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

    def view(self) -> Any:
        """Return all rows in a container that may share their memory, for reading only."""
        return self.copy()


class ArrayTable(Table):
    """A NumPy array, or a pandas frame that holds one."""

    def __init__(self, values: np.ndarray, labels: Any = None, index: Any = None) -> None:
        if values.ndim > 2:
            self.row_shape, values = values.shape[1:], values.reshape(len(values), -1)
        self.values, self.labels, self.index = values, labels, index
        self.shape = (values.shape[0], values.shape[1])

    def dtypes(self) -> list[Any]:
        return [self.dtype] * self.shape[1]

    def column(self, position: int) -> np.ndarray:
        return self.values[:, position]

    def take(self, rows: np.ndarray | slice) -> Table:
        index = None if self.index is None else self.index[rows]
        return ArrayTable(self._unfold(self.values[rows]), self.labels, index)

    def stack(self, other: Table) -> Table:
        if isinstance(other, SparseTable):
            other = ArrayTable(other.matrix.toarray())
        if self.labels is not None and getattr(other, "dtype", None) is not self.dtype:
            # A frame widens one column at a time.
            columns = [self.column(c) for c in range(self.shape[1])]
            return PandasTable(columns, self.labels).stack(other)
        if isinstance(other, ArrayTable):
            theirs = other.values
        else:
            cells = [np.asarray(other.column(c), object) for c in range(other.shape[1])]
            theirs = np.column_stack(cells)
        return ArrayTable(self._unfold(join_arrays(self.values, theirs)), self.labels)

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
        return self._wrap(mixed, None)

    def copy(self) -> Any:
        return self._wrap(self.values.copy(), self.index)

    def view(self) -> Any:
        return self._wrap(self.values, self.index)

    def _wrap(self, values: np.ndarray, index: Any) -> Any:
        if self.labels is None:
            return self._unfold(values)
        return pd.DataFrame(values, index, self.labels, copy=False)

    def _unfold(self, values: np.ndarray) -> np.ndarray:
        return values if self.row_shape is None else values.reshape(len(values), *self.row_shape)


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
        joined = [join_pandas(ours, other.column(c)) for c, ours in enumerate(self.columns)]
        return PandasTable(joined, self.labels)

    def mix(self, index: np.ndarray, owner: np.ndarray) -> pd.DataFrame:
        rows = np.ascontiguousarray(index.T, np.intp)
        mixed = {c: as_series(column.take(rows[owner[c]])) for c, column in enumerate(self.columns)}
        frame = pd.DataFrame(mixed, copy=False)
        frame.columns = self.labels
        return frame


class PandasFrame(PandasTable):
    """Such a frame as the user gave it. Splitting it can take longer than explaining a row."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.labels, self.shape = frame, frame.columns, frame.shape
        self.index = frame.index

    @cached_property
    def columns(self) -> list[Any]:  # type: ignore[override]
        return [values_of(column) for _, column in self.frame.items()]

    def first_row(self) -> list[Any]:
        return self.frame.iloc[0].tolist()

    def dtypes(self) -> list[Any]:
        return self.frame.dtypes.tolist()

    def take(self, rows: np.ndarray | slice) -> Table:
        return PandasFrame(self.frame.iloc[rows])

    def copy(self) -> pd.DataFrame:
        return self.frame.copy()

    def view(self) -> pd.DataFrame:
        return self.frame


class SparseTable(Table):
    """A CSR matrix. An absent cell stays absent, since XGBoost reads it as missing."""

    labels = None

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape = matrix, matrix.shape

    @property
    def container(self) -> Any:
        return "sparse"

    @property
    def row_size(self) -> int:
        return 1 + 2 * int(self.matrix.nnz) // len(self)

    def dtypes(self) -> list[Any]:
        return [self.matrix.dtype] * self.shape[1]

    def column(self, position: int) -> np.ndarray:
        return self.matrix[:, [position]].toarray()[:, 0]

    def take(self, rows: np.ndarray | slice) -> Table:
        return SparseTable(self.matrix[rows])

    def stack(self, other: Table) -> Table:
        ours = self.matrix
        theirs = other.matrix if isinstance(other, SparseTable) else type(ours)(other.view())
        data = join_arrays(ours.data, theirs.data)
        ends = np.concatenate([ours.indptr, ours.nnz + theirs.indptr[1:]])
        return SparseTable(self.build(data, np.concatenate([ours.indices, theirs.indices]), ends))

    def mix(self, index: np.ndarray, owner: np.ndarray) -> Any:
        matrix = self.matrix
        cells, ends = _gather_sparse(matrix.indptr, matrix.indices, index, owner)
        mixed = self.build(matrix.data[cells], matrix.indices[cells], ends)
        mixed.sort_indices()
        return mixed

    def build(self, data: np.ndarray, columns: np.ndarray, ends: np.ndarray) -> Any:
        """Make a matrix of our class and width, with the 32-bit indices that models ask for."""
        parts = (data, columns.astype(np.int32, copy=False), ends.astype(np.int32, copy=False))
        return type(self.matrix)(parts, (len(ends) - 1, self.shape[1]))

    def copy(self) -> Any:
        return self.matrix.copy()

    def view(self) -> Any:
        return self.matrix


class NarwhalsTable(Table):
    """A polars frame, or any other that narwhals reads."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.frame, self.labels, self.shape = frame, frame.columns, frame.shape

    def names(self) -> list[str]:
        return list(self.labels)

    def dtypes(self) -> list[Any]:
        return list(self.frame.schema.dtypes())

    @property
    def container(self) -> Any:
        return self.frame.implementation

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
            dtype = common_dtype(old, new)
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
        if len(X) > 1:
            dtype, *others = set(X.dtypes.to_numpy())
            if not others and isinstance(dtype, np.dtype) and dtype.kind in "iuf":
                return ArrayTable(X.to_numpy(), X.columns, X.index)
        return PandasFrame(X)
    if sparse.issparse(X):
        _check_shape(X.shape)
        matrix = X.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return SparseTable(matrix)
    if not isinstance(X, np.ndarray):
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Pass its rows, with X.collect() or X.compute().")
        if isinstance(frame, nw.DataFrame):
            _check_shape(frame.shape)
            return NarwhalsTable(frame)
        # NumPy would turn a list's numbers into text, and pad its texts to the longest.
        cells = np.asarray(X, object)
        X = cells if any(isinstance(cell, str) for cell in cells.flat) else X
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    values = np.asarray(X)
    if values.ndim == 1 and pd.api.types.infer_dtype(values) == "string":
        raise ValueError(
            "X is a list of texts, which has no columns. To explain each term, pass the model that "
            "follows the vectorizer, with vectorizer.transform(texts) as X. Those rows may be "
            "sparse, and vectorizer.get_feature_names_out() names their columns."
        )
    _check_shape((len(values), values[:1].size) if values.ndim == 3 else values.shape)
    return ArrayTable(values)


def select_columns(table: Table, names: list[str]) -> Table:
    """Put a frame's columns in the order of ``names``, if they are the same ones."""
    given = names if table.labels is None else table.names()
    if given == names or sorted(given) != sorted(names):
        return table
    if isinstance(table, NarwhalsTable):
        return NarwhalsTable(table.frame[:, names])
    position = {name: c for c, name in enumerate(given)}
    return as_table(table.view().iloc[:, [position[name] for name in names]])


def first_difference(first: Table, second: Table) -> int | None:
    """Find a column whose dtype differs, if only in the order of its categories."""
    for column, (a, b) in enumerate(zip(first.dtypes(), second.dtypes(), strict=True)):
        if a is b:
            continue
        if type(a) is not type(b) or a != b:
            return column
        if isinstance(a, pd.CategoricalDtype) and not a.categories.equals(b.categories):
            return column
    return None


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns; got shape {shape}. Reshape your data: one "
            "row is X[[i]] or X.iloc[[i]], and one column is X.reshape(-1, 1)."
        )
    if 0 in shape:
        what = "no rows: 0 sample(s)" if shape[0] == 0 else "no columns: 0 feature(s)"
        raise ValueError(f"X has {what} (shape={shape}) while a minimum of 1 is required.")


@kernel()
def _gather(values: np.ndarray, index: np.ndarray, owner: np.ndarray, out: np.ndarray) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            source = np.uint64(index[row, np.uint64(owner[column])])  # unsigned: no wrap-around
            out[row, column] = values[source, column]


@kernel()
def _gather_sparse(
    starts: np.ndarray, columns: np.ndarray, index: np.ndarray, owner: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Number the stored cells that each mixed row takes, and give where each row's cells end."""
    cells, ends = np.empty(0, np.int64), np.zeros(len(index) + 1, np.int64)
    for writing in (False, True):  # count, then write
        seen_in, count = np.full(len(starts), -1), 0
        for row in range(len(index)):
            for source in index[row]:
                if seen_in[source] != row:
                    seen_in[source] = row
                    for cell in range(starts[source], starts[source + 1]):
                        if index[row, owner[columns[cell]]] == source:
                            if writing:
                                cells[count] = cell
                            count += 1
            ends[row + 1] = count
        if not writing:
            cells = np.empty(count, np.int64)
    return cells, ends
