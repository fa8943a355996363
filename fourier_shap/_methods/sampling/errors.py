"""The variance of the sampler's estimates, and the number of samples that would meet a target."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..method import row_means
from .calibration import Calibration
from .moments import Summary
from .strata import Strata

# A few second visits say little about each player, and may all be quiet. So the first sweep lends
# its proportions, as if from this many visits, and a share of its size as a floor.
_LENT_VISITS, _LENT_FLOOR = 32, 0.1


class Forecast(NamedTuple):
    """Of rows and outputs. With m common strata visited, the variance is about

    per_stratum (1 / m - 1 / n_common) + per_sweep, and after s sweeps per_sweep / s.
    """

    per_stratum: np.ndarray
    per_sweep: np.ndarray


def variance_of(
    summary: Summary,
    n_samples: np.ndarray,
    weights: np.ndarray,
    strata: Strata,
    prior: Calibration,
    finite: bool,
) -> tuple[np.ndarray, Forecast]:
    """``weights`` come from ``summarise``. ``finite``: a sweep is the population."""
    n, (squares, spread) = n_samples[:, None, None], weights.transpose(1, 0, 2)[:, :, None]
    repeats = np.maximum(n - len(strata), 0)
    n_common = n - repeats - strata.n_sentinels
    swept = n_common / strata.n_common * finite
    between = np.maximum(summary.common, summary.unseen / n_common)
    ordering = prior.within_share * (summary.common + summary.sentinel)
    per_sweep = prior.within_share * (swept * summary.common + summary.sentinel)
    surprise = ((1 - swept) * prior.surprise + swept * prior.within_surprise) / n**2
    variance = (1 - swept) * between + per_sweep + surprise + summary.excess
    per_stratum = n_common * (between + (surprise + summary.excess) / np.maximum(1 - swept, 0.25))
    per_sweep = np.where(swept < 1, per_sweep, variance)
    if repeats.any():
        lent, visits = ordering / squares, np.maximum(repeats, 1)
        lent_mean = row_means(lent)[:, None]
        weight = np.where(lent_mean > 0, min(_LENT_VISITS, len(strata) - 1) / visits, 0)
        size = np.maximum(row_means(summary.within)[:, None], _LENT_FLOOR * visits * lent_mean)
        lent = np.divide(lent * size, lent_mean, out=np.zeros(lent.shape), where=lent_mean > 0)
        per_sample = (
            (summary.within + weight * lent) / (1 + weight) + prior.within_surprise
        ) / visits
        variance = np.where(repeats > 0, spread * per_sample + summary.excess, variance)
        per_sweep = np.where(repeats > 0, variance / _per_sweep(n / len(strata)), per_sweep)
    return variance, Forecast(row_means(per_stratum), row_means(per_sweep))


def _per_sweep(sweeps: np.ndarray) -> np.ndarray:
    """Give the mean of 1 / visits: between whole sweeps, some strata have one visit more."""
    whole, extra = np.divmod(np.maximum(sweeps, 1), 1)
    return (1 - extra) / whole + extra / (whole + 1)


def samples_needed(forecast: Forecast, target: np.ndarray, strata: Strata) -> np.ndarray:
    """Solve the forecast for each row, and its most demanding output."""
    per_stratum, per_sweep = forecast
    with np.errstate(all="ignore"):
        common = 1 / ((target - per_sweep) / per_stratum + 1 / strata.n_common)
        sweeps = np.floor(per_sweep / target)
        extra = (1 / sweeps - target / per_sweep) * sweeps * (sweeps + 1)
        count = np.where(sweeps >= 1, (sweeps + extra) * len(strata), strata.n_sentinels + common)
    hopeless = (target == 0) & (per_stratum + per_sweep > 0)
    return np.where(hopeless, np.inf, np.nan_to_num(count, posinf=np.inf)).max(axis=1)
