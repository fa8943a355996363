"""The one place where what users hold becomes an array of curves, and back."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ._grid import as_number, resolve_grid

_NUMBER = re.compile(r"-?\d+(\.\d*)?")


@dataclass(frozen=True)
class Layout:
    """The column labels and the library of a frame; both are None for an array."""

    labels: tuple[Any, ...] | None = None
    library: str | None = None

    @classmethod
    def of(cls, X: Any) -> "Layout":
        if isinstance(X, pd.DataFrame):
            return cls(tuple(X.columns), "pandas")
        if nw.dependencies.is_into_dataframe(X):
            frame = nw.from_native(X, eager_only=True)
            return cls(tuple(frame.columns), frame.implementation.value)
        return cls()

    def dress(self, curves: np.ndarray) -> Any:
        """Put an array in the kind of container that this layout was read from."""
        if self.labels is None:
            return curves
        if self.library == "pandas":
            return pd.DataFrame(curves, columns=list(self.labels), copy=False)
        return nw.from_numpy(curves, self.labels, backend=self.library).to_native()  # type: ignore[arg-type]

    def column(self, index: int) -> str:
        return f"column {index if self.labels is None else repr(self.labels[index])}"


class CurveEstimator(BaseEstimator):
    """An estimator whose rows are curves sampled on ``grid``."""

    grid: Any

    def _learn_curves(self, X: Any) -> np.ndarray:
        """Read training curves, and set ``grid_`` and scikit-learn's input attributes."""
        self._layout = Layout.of(X)
        curves = as_curves(X)
        if self.grid is None:
            _refuse_leftover_columns(self._layout.labels or ())
            _refuse_renamed_repeats(list(map(str, self._layout.labels or ())))
        validate_data(self, curves if self._layout.labels is None else X, skip_check_array=True)
        self.grid_ = resolve_grid(self.grid, self._layout.labels, curves.shape[1])
        return curves

    def _read_curves(self, X: Any) -> np.ndarray:
        """Read new curves, which must have the training columns."""
        check_is_fitted(self)
        labels = Layout.of(X).labels
        if labels is not None:
            validate_data(self, X, reset=False, skip_check_array=True)
            # scikit-learn compares labels only when they are text.
            for seen, label in zip(self._layout.labels or (), labels, strict=False):
                if seen != label and as_number(seen) != as_number(label):
                    raise ValueError(
                        f"X has the column {label!r} where fit saw {seen!r}. "
                        "Give the same columns in the same order."
                    )
        curves = as_curves(X)
        if labels is None:
            validate_data(self, curves, reset=False, skip_check_array=True)
        return curves


def as_curves(X: Any, name: str = "X") -> np.ndarray:
    """Convert to a finite (curves, points) array of doubles, or say what stands in the way."""
    _refuse_other_shapes(X, name)
    layout = Layout.of(X)
    if layout.labels is not None:
        X = _frame_values(X, layout, name)
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    curves = check_array(X, dtype=np.float64, order="C", ensure_all_finite=False, input_name=name)
    finite = np.isfinite(curves)
    if not finite.all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        raise ValueError(
            f"{name} has missing (NaN) or infinite values, the first in row {row}, "
            f"{layout.column(int(column))}. Interpolate the gaps or drop those curves."
        )
    return curves


def require_y(y: Any, owner: str, advice: str) -> None:
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None. {advice}")


def _refuse_other_shapes(X: Any, name: str) -> None:
    if hasattr(X, "to_grid"):
        raise TypeError(
            f"{name} is a scikit-fda {type(X).__name__}. Pass its data_matrix[..., 0], "
            "with its grid_points[0] as the grid; call to_grid() first if it has neither."
        )
    if getattr(X, "ndim", 2) > 2:
        raise ValueError(
            f"{name} has shape {X.shape}, but must have one row for each curve. Put the channels "
            "side by side, and give each its features with a ColumnTransformer."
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
                f"{name} must hold numbers, but {layout.column(index)} does not. Drop it if it is "
                "an ID or a label."
            ) from error
    return values


def _refuse_leftover_columns(labels: tuple[Any, ...]) -> None:
    """Refuse the few labels that break the pattern of the others, as 'id' does among '850'."""
    stems = [
        _NUMBER.sub("#", str(label)) if np.isnan(as_number(label)) else "#" for label in labels
    ]
    counts = Counter(stems)
    if counts["#"] > len(labels) / 2:
        odd = [label for label, stem in zip(labels, stems, strict=True) if stem != "#"]
    else:
        odd = [label for label, stem in zip(labels, stems, strict=True) if counts[stem] == 1]
        if len(odd) > len(labels) / 5:  # names with no pattern: an ordinary table
            return
    if odd:
        raise ValueError(
            f"The columns of X are labelled as points of a curve, except {odd[:10]}. Drop those if "
            "they are IDs or labels; if they belong to the curve, pass grid."
        )


def _refuse_renamed_repeats(labels: list[str]) -> None:
    """pandas reads the header 0, 1, 0, 1 as '0', '1', '0.1', '1.1', which look like positions."""
    n = labels.index(f"{labels[0]}.1") if labels and f"{labels[0]}.1" in labels else 0
    if n > 1 and labels[n : 2 * n] == [f"{label}.1" for label in labels[:n]]:
        raise ValueError(
            f"The columns of X from {labels[n]!r} on look like a repeat of the header, renamed by "
            "read_csv. If they are channels, give them labels such as 'x_0' and 'y_0'; if they "
            "are positions, pass grid."
        )
