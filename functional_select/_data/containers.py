"""The one place where what users hold becomes an array of curves, and back."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array


@dataclass(frozen=True)
class Layout:
    """How curves are held. Inside the package they are doubles, with channels side by side."""

    labels: tuple[Any, ...] | None = None  # of a frame's columns
    library: str | None = None  # of a frame
    n_channels: int | None = None  # of an array of shape (curves, channels, points)
    dtype: type = np.float64
    order: tuple[int, ...] | None = None  # which of our columns goes under each label

    @classmethod
    def of(cls, X: Any) -> "Layout":
        if isinstance(X, pd.DataFrame):
            single = set(X.dtypes) == {np.dtype(np.float32)}
            return cls(tuple(X.columns), "pandas", dtype=np.float32 if single else np.float64)
        if nw.dependencies.is_into_dataframe(X):
            frame = nw.from_native(X, eager_only=True)
            single = all(dtype == nw.Float32 for dtype in frame.schema.values())
            dtype = np.float32 if single else np.float64
            return cls(tuple(frame.columns), frame.implementation.value, dtype=dtype)
        single = getattr(X, "dtype", None) == np.float32
        return cls(n_channels=_count_channels(X), dtype=np.float32 if single else np.float64)

    def to_container(self, curves: np.ndarray) -> Any:
        """Put curves in the kind of container that this layout describes."""
        curves = self.split_channels(curves).astype(self.dtype, copy=False)
        if self.labels is None:
            return curves
        if self.order is not None:
            curves = curves[:, self.order]
        if self.library == "pandas":
            return pd.DataFrame(curves, columns=list(self.labels), copy=False)
        return nw.from_numpy(curves, self.labels, backend=self.library).to_native()  # type: ignore[arg-type]

    def split_channels(self, curves: np.ndarray) -> np.ndarray:
        return curves.reshape(len(curves), self.n_channels, -1) if self.n_channels else curves

    def column(self, index: int, n_columns: int) -> str:
        if self.n_channels:
            return "channel {}, point {}".format(*divmod(index, n_columns // self.n_channels))
        return f"column {index if self.labels is None else repr(self.labels[index])}"


def as_curves(X: Any, name: str = "X", *, complete: bool = True) -> np.ndarray:
    """Convert to a (curves, points) array of doubles, or say what stands in the way."""
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype == np.float64
    if is_plain and np.isfinite(X).all():  # check_array would outlast a small model's call
        return np.ascontiguousarray(X)
    _refuse_other_shapes(X, name)
    layout = Layout.of(X)
    if layout.labels is not None:
        X = _frame_values(X, layout, name)
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    if layout.n_channels:
        X = np.reshape(X, (len(X), -1))
    curves = check_array(X, dtype=np.float64, order="C", ensure_all_finite=False, input_name=name)
    if complete:
        refuse_missing(~np.isfinite(curves), layout, name)
    return curves


def refuse_missing(missing: np.ndarray, layout: Layout, name: str = "X") -> None:
    if missing.any():
        row, column = np.unravel_index(missing.argmax(), missing.shape)
        raise ValueError(
            f"{name} has missing (NaN) or infinite values, the first in row {row}, "
            f"{layout.column(int(column), missing.shape[1])}. Interpolate them or drop those "
            "curves."
        )


def take_rows(data: Any, rows: np.ndarray) -> Any:
    """Give some rows of targets or groups, with their column labels."""
    if data is None or isinstance(data, pd.DataFrame | pd.Series):
        return None if data is None else data.iloc[rows]
    labels, taken = Layout.of(data).labels, np.asarray(data)[rows]
    return taken if labels is None else pd.DataFrame(taken, columns=list(labels))


def require_y(y: Any, owner: str, advice: str) -> None:
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None. {advice}")


def _count_channels(X: Any) -> int | None:
    if isinstance(X, list | tuple):
        return len(X[0]) if len(X) and np.ndim(X[0]) == 2 else None
    return X.shape[1] if getattr(X, "ndim", 2) == 3 else None


def _refuse_other_shapes(X: Any, name: str) -> None:
    if hasattr(X, "to_grid"):
        raise TypeError(
            f"{name} is a scikit-fda {type(X).__name__}. Pass its data_matrix[..., 0], "
            "with its grid_points[0] as the grid; call to_grid() first if it has neither."
        )
    if getattr(X, "ndim", 2) > 3:
        raise ValueError(
            f"{name} has shape {X.shape}, but must be (curves, points) or (curves, channels, "
            "points)."
        )
    if isinstance(X, list | tuple | pd.Series) or getattr(X, "ndim", 2) == 1:
        lengths = {np.size(row) for row in X}
        if len(lengths) > 1:
            raise ValueError(
                f"The curves in {name} are ragged: they have from {min(lengths)} to "
                f"{max(lengths)} points. Interpolate them onto one grid first."
            )


def _frame_values(X: Any, layout: Layout, name: str) -> np.ndarray:
    if layout.library != "pandas":
        frame = nw.from_native(X, eager_only=True)
        if all(dtype.is_numeric() for dtype in frame.schema.values()):
            return frame.to_numpy()
        X = pd.DataFrame({column.name: column.to_numpy() for column in frame.iter_columns()})
    if all(dtype.kind in "biuf" for dtype in set(X.dtypes)):
        return X.to_numpy(np.float64, na_value=np.nan)
    values = np.empty(X.shape)
    for index, (_, column) in enumerate(X.items()):
        try:
            values[:, index] = pd.to_numeric(column.astype(object)).to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name} must hold numbers, but {layout.column(index, X.shape[1])} does not. "
                "Drop it if it is an ID or a label."
            ) from error
    return values
