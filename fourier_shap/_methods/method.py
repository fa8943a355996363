"""What every method is asked and what it gives, with the stopping rule that they share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .._models.rows import ExplainedRows
from .._runtime import Verbose
from .loss import Loss

# Rows tend to stop when their variance happens to look small, so they aim a little under tol.
_MARGIN = 0.88
# A row with small values is held to this mix of a typical row's scale and its own. With the typical
# one alone, a batch of such rows would be far above tol.
_TYPICAL_SHARE = 0.4


class Request(NamedTuple):
    tol: float | None
    order: int = 1  # 1 for SHAP values, 2 for interaction values
    max_evals: int | None = None  # for a row; None lets it grow with the table
    loss: Loss | None = None  # explained in place of the outputs
    n_jobs: int | None = None
    verbose: Verbose = False


class Estimate(NamedTuple):
    """Shapes are ``(n_rows, n_players, n_outputs)``, with the players twice for interactions."""

    values: np.ndarray
    variance: np.ndarray | None = None  # None if they are exact


class Method(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def exact(self) -> bool: ...

    @property
    def expected_value(self) -> np.ndarray: ...

    @property
    def typical(self) -> np.ndarray | float:
        """The mean square of the median background row's values, or 0 if it is not measured."""

    def serves(self, request: Request) -> bool: ...

    def explain(self, rows: ExplainedRows, request: Request, rule: Tolerance) -> Estimate: ...


@dataclass(frozen=True)
class Tolerance:
    """The error allowed in a row, for each output on its own scale."""

    tol: float
    typical: np.ndarray  # (n_outputs,) the mean square of the median background row's values
    rounding: np.ndarray  # (n_outputs,) a variance that is only the model's rounding

    def allowed(self, values: np.ndarray) -> np.ndarray:
        """Give the mean variance at which each row and output may stop."""
        own = row_means(values**2)
        scale = own + _TYPICAL_SHARE * np.maximum(self.typical - own, 0)
        return np.maximum(_MARGIN * self.tol**2 * scale, self.rounding * (self.tol > 0))

    def shortfalls(self, estimate: Estimate) -> np.ndarray:
        """Give the relative errors of the rows that miss ``tol``, each for its worst output."""
        values, variance = estimate
        if variance is None:
            return np.zeros(0)
        error, scale = row_means(variance), np.maximum(row_means(values**2), self.typical)
        significant = (error > self.rounding) & (scale > 0)
        ratio = np.divide(error, scale, out=np.zeros(error.shape), where=significant)
        worst = np.sqrt(ratio.max(axis=1))
        return worst[worst > self.tol + 1e-9]


def row_means(cells: np.ndarray) -> np.ndarray:
    """Average over the players: ``(n_rows, n_outputs)``."""
    return cells.reshape(len(cells), -1, cells.shape[-1]).mean(axis=1)


def weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the median of each column."""
    return np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")
