"""What every estimator of curves shares."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .containers import Layout, as_curves
from .grid import quadrature_weights
from .sample import OnGrid, Sample


class CurveEstimator(OnGrid, BaseEstimator):
    """An estimator whose rows are curves sampled on ``grid``, in one channel or several."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _learn_curves(self, X: Any) -> np.ndarray:
        return self._learn_sample(X, None, None).curves

    def _learn_sample(self, X: Any, y: Any, groups: Any) -> Sample:
        """Read training data, and set ``grid_`` and scikit-learn's input attributes."""
        curves, _, _, layout, self._grid = sample = Sample.read(X, y, groups, self.grid)
        self._layout = layout
        validate_data(self, curves if layout.labels is None else X, skip_check_array=True)
        self.grid_ = self._grid.points
        return sample

    def _read_curves(self, X: Any, *, complete: bool = True) -> np.ndarray:
        """Read new curves, which must have the training columns."""
        check_is_fitted(self)
        layout = Layout.of(X)
        if layout.labels is not None:
            validate_data(self, X, reset=False, skip_check_array=True)
            # scikit-learn compares labels only when they are text.
            for seen, label in zip(self._layout.labels or (), layout.labels, strict=False):
                if seen != label and _as_number(seen) != _as_number(label):
                    raise ValueError(
                        f"X has the column {label!r} where fit saw {seen!r}. "
                        "Give the same columns in the same order."
                    )
        if layout.n_channels and layout.n_channels != (self._layout.n_channels or 1):
            raise ValueError(
                f"X has {layout.n_channels} channels, but fit saw {self._layout.n_channels or 1}."
            )
        curves = as_curves(X, complete=complete)
        if layout.labels is None:
            validate_data(self, curves, reset=False, skip_check_array=True)
        return curves

    def _quadrature(self) -> np.ndarray:
        """Give the weight of each column in an integral."""
        return np.tile(quadrature_weights(self.grid_), self._layout.n_channels or 1)


def _as_number(label: Any) -> float:
    try:
        return float(label)
    except (TypeError, ValueError):
        return np.nan
