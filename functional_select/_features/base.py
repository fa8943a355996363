"""What the families of features share."""

from abc import ABCMeta, abstractmethod
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import check_scalar

from fourier_shap._runtime import all_or_nothing

from .._data.estimator import CurveEstimator
from .._data.numerics import batches

MAX_COUNT = 10_000
_BATCH_CELLS = 2**18


class Region(NamedTuple):
    """Where a feature looks: a stretch of the grid, a band of levels, or the whole curve.

    The axis is None where we cannot tell, as for another library's transformer.
    """

    axis: Literal["grid", "level", "whole"] | None = None
    low: float = np.nan
    high: float = np.nan
    channel: int | None = None
    known: bool = True  # False if the grid only counts the columns


Description = tuple[list[str], list[Region]]  # the name and the region of each feature


class CurveFeatures(TransformerMixin, CurveEstimator, metaclass=ABCMeta):
    """What the families share."""

    @abstractmethod
    def _plan(self, curves: np.ndarray) -> Description:
        """Set the fitted attributes, and give the name and the region of each feature."""

    @abstractmethod
    def _compute(self, curves: np.ndarray) -> np.ndarray:
        """Give the features of a batch of curves."""

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Read the grid and lay out the features.

        Parameters
        ----------
        X : array-like of shape (n_curves, n_points) or (n_curves, n_channels, n_points)
            The curves. Each channel gets its own fitted copy of this transformer, in
            ``channels_``, and its features are named ``ch0__...``, ``ch1__...``.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        curves = self._learn_curves(X)
        self.__dict__.pop("channels_", None)
        if not self._layout.n_channels:
            self._names, regions = self._plan(curves)
            self._regions = [region._replace(known=self._grid.known) for region in regions]
            return self
        channels = self._layout.split_channels(curves).swapaxes(0, 1)
        self.channels_ = [clone(self).fit(channel) for channel in channels]
        self._names, self._regions = join_channels(
            [(part._names, part._regions) for part in self.channels_]
        )
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Compute the features of each curve.

        Parameters
        ----------
        X : array-like of shape (n_curves, n_points)
            Curves on the training grid.

        Returns
        -------
        ndarray of shape (n_curves, n_features)
            The features.
        """
        curves = self._read_curves(X)
        features = np.empty((len(curves), len(self._names)))
        width = max(curves.shape[1], len(self._names))
        for batch in batches(len(curves), 1 + _BATCH_CELLS // width):
            features[batch] = self._compute_channels(curves[batch])
        return features

    def _compute_channels(self, curves: np.ndarray) -> np.ndarray:
        if not self._layout.n_channels:
            return self._compute(curves)
        channels = self._layout.split_channels(curves).swapaxes(0, 1)
        return np.hstack(
            [part._compute(x) for part, x in zip(self.channels_, channels, strict=True)]
        )

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Name the features in the units of the grid and of the curves."""
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks the argument
        return np.array(self._names, dtype=object)


def channel_name(index: int) -> str:
    return f"ch{index}"


def join_channels(descriptions: list[Description]) -> Description:
    """Put the features of several channels one after another."""
    names, regions = [], []
    for index, (own_names, own_regions) in enumerate(descriptions):
        names += [f"{channel_name(index)}__{name}" for name in own_names]
        regions += [region._replace(channel=index) for region in own_regions]
    return names, regions


def grid_spans(regions: list[Region]) -> np.ndarray:
    """Give the (2, features) ends of each feature on the grid, and NaN for those with none."""
    return np.array([r[1:3] if r.axis == "grid" else (np.nan, np.nan) for r in regions]).T


def channel_numbers(regions: list[Region]) -> np.ndarray:
    return np.array([region.channel or 0 for region in regions])


def read_count(value: Any, name: str) -> int:
    return int(check_scalar(value, name, Integral, min_val=1, max_val=MAX_COUNT))


def read_distinct(values: Any, name: str, at_least: int = 1, finite: bool = True) -> np.ndarray:
    numbers = np.array(values, dtype=np.float64)
    invalid = ~np.isfinite(numbers) if finite else np.isnan(numbers)
    if numbers.ndim != 1 or invalid.any() or not at_least <= len(set(numbers)) == len(numbers):
        raise ValueError(
            f"{name} must be a count, or a list of {at_least} or more distinct numbers; "
            f"got {values!r}."
        )
    return numbers


def read_edges(value: Any, name: str, low: float, high: float) -> np.ndarray:
    if isinstance(value, Integral):
        return np.linspace(low, high, read_count(value, name) + 1)
    return np.sort(read_distinct(value, name, at_least=2, finite=False))
