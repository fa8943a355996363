"""Running moments of one row's samples by stratum, and the regression estimate that they give."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._runtime import kernel
from .design import Contributions
from .strata import Strata

MAX_SLOPE = 1.5  # a control that seems to need more is being fitted to noise
_POOLED_VISITS = 0.5  # the weight of the pooled variance in a stratum's own
_SUM_SIGMAS = 3  # a larger error in the sum cannot have come from samples like those seen


class Summary(NamedTuple):
    """Shapes are ``(..., n_terms, n_outputs)``. r is model - slope * control, less its mean."""

    values: np.ndarray
    common: np.ndarray  # Σ (w r)² over the common strata
    sentinel: np.ndarray  # and over the sentinels
    unseen: np.ndarray  # the largest r² of a sentinel, times the weight that it stands for
    within: np.ndarray  # the sum of squares of r within strata
    excess: np.ndarray  # the squared error in the sum that the samples cannot explain
    slope: np.ndarray


class StratifiedMoments:
    """The mean contributions of the model and the control in each stratum, for its terms only."""

    def __init__(self, n_terms: int, n_outputs: int, max_slope: float = MAX_SLOPE) -> None:
        self.max_slope = max_slope
        self.visits = np.zeros(0, np.int64)  # (n_visited,)
        self.own_scatter = np.zeros((0, 3, n_outputs))  # like scatter, by stratum and not by term
        self.starts = np.zeros(1, np.int64)  # (n_visited + 1,) the entries of each stratum
        self.terms = np.zeros(0, np.int32)
        self.means = np.zeros((0, 2, n_outputs))
        self.scatter = np.zeros((3, n_terms, n_outputs))  # Σ yy, yg and gg within strata

    def add(self, batch: Contributions, some: slice, strata: np.ndarray, planned: int) -> None:
        """Count samples. Strata are numbered by first visit, and there will be ``planned``."""
        length = batch.length[some]
        new = length[: max(strata.max() + 1 - len(self.visits), 0)]
        if len(new):
            self.starts = np.concatenate([self.starts, self.starts[-1] + np.cumsum(new)])
            self.visits, self.own_scatter = (
                _longer(a, len(new)) for a in (self.visits, self.own_scatter)
            )
            if (missing := self.starts[-1] - len(self.terms)) > 0:
                missing += (planned - len(self.visits)) * new.max()
                self.terms, self.means = _longer(self.terms, missing), _longer(self.means, missing)
        _update(
            strata, batch.terms[some], length, batch.model[some], batch.control[some], *self._arrays
        )

    def summarise(
        self, strata: Strata, start: int, known: np.ndarray, total: np.ndarray, out: np.ndarray
    ) -> np.ndarray:
        """Fill ``out`` as a ``Summary``, given the control's values and the sum of the model's.

        Gives ``(2, n_outputs)``: Σ w² over the visited strata, and Σ w² v / visits, where v is a
        stratum's variance over that of a sample from any. Also sets ``sizes``, each one's w² v.
        """
        self.sizes = np.empty((len(self.visits), len(total)))
        layout = (strata.weights, strata.stands_for, start, self.max_slope)
        return _summarise(*self._arrays, *layout, known, total, out, self.sizes)  # type: ignore[no-any-return]

    def allocate(self, count: int, importance: np.ndarray) -> np.ndarray:
        """Choose the strata of more samples, by Neyman's rule: visits in proportion to w √v."""
        share = np.sqrt(self.sizes @ importance)
        total = self.visits.sum() + count
        lacking = np.cumsum(np.maximum(total * share / share.sum() - self.visits, 0))
        return np.searchsorted(lacking[:-1], (np.arange(count) + 0.5) / count * lacking[-1])

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.starts, self.terms, self.means, self.scatter, self.own_scatter, self.visits


def _longer(array: np.ndarray, extra: int) -> np.ndarray:
    longer = np.zeros((len(array) + extra, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


@kernel()
def control_slope(cross: float, square: float, most: float) -> float:
    """Regress the model on the control: near zero where the control is of no use."""
    return min(max(cross / square, 0.0), most) if square > 0 else 1.0


@kernel()
def _update(
    strata: np.ndarray,
    sample_terms: np.ndarray,
    count: np.ndarray,
    model: np.ndarray,
    control: np.ndarray,
    starts: np.ndarray,
    terms: np.ndarray,
    means: np.ndarray,
    scatter: np.ndarray,
    own_scatter: np.ndarray,
    visits: np.ndarray,
) -> None:
    """Welford's update."""
    for sample in range(len(count)):
        stratum = strata[sample]
        visits[stratum] += 1
        step = 1 / visits[stratum]
        if count[sample] != starts[stratum + 1] - starts[stratum]:
            raise AssertionError("A pair of rows has changed its terms.")
        for k in range(model.shape[2]):
            yy = yg = gg = 0.0
            for place in range(count[sample]):
                entry, term = (
                    np.uint64(starts[stratum] + place),
                    np.uint64(sample_terms[sample, place]),
                )
                terms[entry] = term
                y = model[sample, place, k] - means[entry, 0, k]
                g = control[sample, place, k] - means[entry, 1, k]
                means[entry, 0, k] += step * y
                means[entry, 1, k] += step * g
                scatter[0, term, k] += (1 - step) * y * y
                scatter[1, term, k] += (1 - step) * y * g
                scatter[2, term, k] += (1 - step) * g * g
                yy, yg, gg = yy + y * y, yg + y * g, gg + g * g
            own_scatter[stratum, 0, k] += (1 - step) * yy
            own_scatter[stratum, 1, k] += (1 - step) * yg
            own_scatter[stratum, 2, k] += (1 - step) * gg


@kernel()
def _summarise(
    starts: np.ndarray,
    terms: np.ndarray,
    means: np.ndarray,
    scatter: np.ndarray,
    own_scatter: np.ndarray,
    visits: np.ndarray,
    all_weights: np.ndarray,
    stands_for: np.ndarray,
    start: int,
    max_slope: float,
    known: np.ndarray,
    total: np.ndarray,
    out: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    n, n_sentinels, n_terms = len(starts) - 1, len(stands_for), scatter.shape[1]
    # Sentinels keep their weights, and the common strata that were visited share the rest.
    w, rest, seen = np.empty(n), 1.0, 0.0
    for s in range(n):
        if s < n_sentinels:
            w[s] = all_weights[s]
            rest -= w[s]
        else:
            w[s] = all_weights[
                n_sentinels + (s - n_sentinels + start) % (len(all_weights) - n_sentinels)
            ]
            seen += w[s]
    squares = np.zeros(2)  # Σ w² of the common strata, and of the sentinels
    n_samples, fewest = 0, visits[0]
    for s in range(n):
        w[s] *= 1.0 if s < n_sentinels else rest / seen
        squares[int(s < n_sentinels)] += w[s] ** 2
        n_samples, fewest = n_samples + visits[s], min(fewest, visits[s])
    sums = np.zeros((2, means.shape[2]))

    for k in range(means.shape[2]):
        mean = np.zeros((2, n_terms))
        cross = square = 0.0
        for s in range(n):
            for e in range(starts[s], starts[s + 1]):
                y, g = means[e, 0, k], means[e, 1, k]
                mean[0, terms[e]] += w[s] * y
                mean[1, terms[e]] += w[s] * g
                cross += w[s] * g * y
                square += w[s] * g * g
        size = square
        for t in range(n_terms):
            cross -= mean[1, t] * mean[0, t]
            square -= mean[1, t] ** 2
        if n_samples > n:  # after a sweep, only the variance within strata is left to remove
            cross = square = 0.0
            for t in range(n_terms):
                cross += scatter[1, t, k]
                square += scatter[2, t, k]
        slope = control_slope(cross, square if square > 1e-14 * size else 0.0, max_slope)
        centre, centre_sum = np.empty(n_terms), 0.0
        for t in range(n_terms):
            centre[t] = mean[0, t] - slope * mean[1, t]
            centre_sum += centre[t]

        # A term that a stratum lacks deviates by -centre there: count all so, then amend.
        with_sum, weighted_sum, sum_square = np.zeros(n_terms), 0.0, 0.0
        for s in range(n):
            summed, sentinel = -centre_sum, int(s < n_sentinels)
            for e in range(starts[s], starts[s + 1]):
                summed += means[e, 0, k] - slope * means[e, 1, k]
            weighted_sum += w[s] ** 2 * summed
            sum_square += (w[s] * summed) ** 2
            for e in range(starts[s], starts[s + 1]):
                t, r = terms[e], means[e, 0, k] - slope * means[e, 1, k]
                out[1 + sentinel, t, k] += w[s] ** 2 * r * (r - 2 * centre[t])
                with_sum[t] += w[s] ** 2 * r * summed
                if sentinel:
                    out[3, t, k] = max(out[3, t, k], stands_for[s] * (r - centre[t]) ** 2)
        gap, size = total[k], 0.0
        for t in range(n_terms):
            out[0, t, k] = centre[t] + slope * known[t, k]
            gap -= out[0, t, k]
            size += abs(out[0, t, k])

        # The sum of the values is known. Its error is shared out by regression as far as the
        # samples explain it, and beyond that in proportion to the values.
        explained = _SUM_SIGMAS**2 * sum_square
        excess = max(gap * gap - explained, 0.0)
        trust = 1.0 if excess == 0 else explained / (gap * gap)
        regress = sum_square > 1e-20 * size**2 / n
        for t in range(n_terms):
            share = abs(out[0, t, k]) / size if size > 0 else 0.0
            if regress:
                share += trust * ((with_sum[t] - centre[t] * weighted_sum) / sum_square - share)
            out[0, t, k] += share * gap
            for part in range(2):
                deviations = out[1 + part, t, k] + squares[part] * centre[t] ** 2
                out[1 + part, t, k] = max(deviations, 0.0) * n / max(n - 1, 1)
            fitted = slope * (2 * scatter[1, t, k] - slope * scatter[2, t, k])
            out[4, t, k] = max(scatter[0, t, k] - fitted, 0.0)
            out[5, t, k] = excess * (abs(share) if size > 0 else 1 / n_terms)
            out[6, t, k] = slope

        # Once each stratum has a variance of its own, it is that, shrunk towards the pooled one.
        pooled = 0.0
        for s in range(n):
            fitted = slope * (2 * own_scatter[s, 1, k] - slope * own_scatter[s, 2, k])
            sizes[s, k] = max(own_scatter[s, 0, k] - fitted, 0.0)
            pooled += sizes[s, k] / max(n_samples - n, 1)
        for s in range(n):
            own = (sizes[s, k] / pooled + _POOLED_VISITS) / (visits[s] - 1 + _POOLED_VISITS)
            sizes[s, k] = w[s] ** 2 * (own if fewest > 1 and pooled > 0 else 1.0)
            sums[0, k] += w[s] ** 2
            sums[1, k] += sizes[s, k] / visits[s]
    return sums
