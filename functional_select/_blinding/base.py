"""The seam: what the search and the selector need of a way to blind."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np

from .screen import Screen

# From some of the subsets and some training curves, by number, to (subsets, curves, width).
Estimates = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Blinder(ABC):
    """Estimates E[values | a subset of the candidates] from the training curves.

    ``values`` has a row for each training curve, and a subset is a row of column numbers in the
    table of candidates. An estimate is an affine combination of those rows, and a constant
    candidate changes nothing. A blinder never changes, so jobs share it.
    """

    extrapolates: ClassVar[bool]  # whether its weights can be negative
    by_rows: ClassVar[bool]  # whether estimates for fewer curves take less work

    @abstractmethod
    def leave_out(self, values: np.ndarray, subsets: np.ndarray) -> Estimates:
        """Estimate the values of training curves, each without the curves that it excludes."""

    @abstractmethod
    def predict(self, values: np.ndarray, table: np.ndarray, twins: np.ndarray) -> np.ndarray:
        """Estimate the values of new curves from all candidates.

        A curve that copies the training curve ``twins[i]``, if that is not -1, has its exclusions.
        """

    @abstractmethod
    def restrict(self, candidates: np.ndarray) -> Self:
        """Give a blinder of these candidates alone."""

    @abstractmethod
    def batch_size(self, n_columns: int, width: int) -> int:
        """Give the number of subsets that take a fraction of a second, and little memory."""

    @property
    def max_columns(self) -> float:
        """Give the most candidates in a subset that the curves can support."""
        return np.inf

    def screen(self, values: np.ndarray) -> Screen | None:
        """Give a quick ranking of many subsets by how well they predict ``values``, if any."""
        return None
