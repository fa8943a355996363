"""Features of the whole curve: powers of its norm, and its moments."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.grid import format_numbers, quadrature_weights
from .base import CurveFeatures, Description, Region, read_count, read_distinct


class NormPowers(CurveFeatures):
    """Powers of the L2 norm of a curve.

    Parameters
    ----------
    powers : int or array-like, default=2
        Positive exponents, or a number k that stands for 1, ..., k.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.

    Attributes
    ----------
    powers_ : ndarray of shape (n_features,)
        The exponents.
    grid_ : ndarray of shape (n_points,)
        The grid.

    Examples
    --------
    >>> from functional_select import NormPowers
    >>> NormPowers(2, grid=[0, 4]).fit_transform([[3, 3]])
    array([[ 6., 36.]])
    """

    def __init__(self, powers: int | ArrayLike = 2, *, grid: ArrayLike | None = None) -> None:
        self.powers = powers
        self.grid = grid

    def _plan(self, curves: np.ndarray) -> Description:
        self.powers_ = _exponents(self.powers, "powers")
        names = [f"norm^{text}" for text in format_numbers(self.powers_)]
        return names, [Region("whole")] * len(names)

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        return np.sqrt(curves**2 @ quadrature_weights(self.grid_))[:, None] ** self.powers_


class Moments(CurveFeatures):
    """The mean over the grid of each power of a curve.

    Parameters
    ----------
    orders : int or array-like of int, default=4
        Positive exponents, or a number k that stands for 1, ..., k.
    grid : array-like of shape (n_points,), default=None
        As in :class:`PointValues`.

    Attributes
    ----------
    orders_ : ndarray of shape (n_features,)
        The exponents.
    grid_ : ndarray of shape (n_points,)
        The grid.

    Examples
    --------
    >>> from functional_select import Moments
    >>> Moments(2).fit_transform([[1, 3]])
    array([[2., 5.]])
    """

    def __init__(self, orders: int | ArrayLike = 4, *, grid: ArrayLike | None = None) -> None:
        self.orders = orders
        self.grid = grid

    def _plan(self, curves: np.ndarray) -> Description:
        orders = _exponents(self.orders, "orders")
        if (orders % 1).any():
            raise ValueError(f"orders must be whole numbers; got {self.orders!r}.")
        self.orders_ = orders.astype(int)
        return [f"moment({order})" for order in self.orders_], [Region("whole")] * len(orders)

    def _compute(self, curves: np.ndarray) -> np.ndarray:
        weights = quadrature_weights(self.grid_)
        return np.column_stack([curves**order @ weights for order in self.orders_]) / weights.sum()


def _exponents(value: Any, name: str) -> np.ndarray:
    if isinstance(value, Integral):
        return np.arange(1.0, read_count(value, name) + 1)
    exponents = read_distinct(value, name)
    if exponents.min() <= 0:
        raise ValueError(f"{name} must be positive; got {value!r}.")
    return exponents
