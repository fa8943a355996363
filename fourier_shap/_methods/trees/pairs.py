"""The joint measure for terms that are too deep for tables: rows against background rows.

Against the whole background this is exact. Otherwise each group of trees draws its own background
rows, in pairs of independent samples whose differences give the variance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import beta

from ..._models.trees import Trees
from ..._runtime import stop_if_abandoned
from . import kernels
from .background import Background
from .rows import Rows, by_order
from .terms import Terms

_WORD = 64
# Groups of trees that draw their own rows, at most; and pairs of samples in a round, at least.
_MAX_GROUPS, _MIN_PAIRS = 128, 32
# A sample is every so many of a larger one that is sorted by leaf, which stratifies it.
_OVERSAMPLING = 8
# Each round adds this share of the samples so far.
_GROWTH = 0.5
# A value that only rare background rows move may not vary at all in the samples. So this share of
# a row's variance is added, spread over the values that deep terms reach.
_UNSEEN = 0.1
# Standard errors within which a gap in the sum is put down to chance.
_BEYOND_CHANCE = 2.5
# Rows of different weights cannot be counted together: this many cost about as much as a word.
_WEIGHTS_PER_WORD = 16
# Every row needs the first round's draws, which are kept up to 128 MB.
_KEPT_STEPS = 2**23


@dataclass(frozen=True)
class _Group:
    """Trees that share their draws. Their players are numbered afresh, as they may be few."""

    terms: Terms
    extent: tuple[int, int]
    first_tree: int
    shape: tuple[int, ...]  # of its values, less the rows
    index: tuple[Any, ...]  # of its values among all

    @classmethod
    def of(cls, terms: Terms, trees: Trees, order: int) -> "_Group":
        steps = terms.steps.copy()
        players, steps["player"] = np.unique(steps["player"], return_inverse=True)
        first_tree = int(np.searchsorted(trees.roots, terms.splits["children"][0, 0])) - 1
        shape = (trees.n_scores, *[len(players)] * order)
        index = (slice(None), *np.ix_(*[players] * order))
        return cls(replace(terms, steps=steps), terms.extent(), first_tree, shape, index)


@dataclass(frozen=True)
class _Moments:
    """Sums over pairs of samples A and B, with the rows on the last axis."""

    sums: np.ndarray  # of A + B
    squares: np.ndarray  # of (A − B)²
    cross: np.ndarray  # of A − B times its sum over the players

    def take(self, rows: np.ndarray) -> "_Moments":
        return _Moments(*(a.compress(rows, axis=-1) for a in (self.sums, self.squares, self.cross)))


class Pairs:
    """The deep terms. ``n_players`` includes the null player, which is the last."""

    def __init__(
        self, terms: Terms, background: Background, order: int, n_players: int, seed: int
    ) -> None:
        self.background, self.order, self.seed = background, order, seed
        parts = terms.parts(-(-len(terms) // _MAX_GROUPS))
        self.groups = [_Group.of(part, background.trees, order) for part in parts]
        self.factors = _factors(terms.extent()[1], order)
        self.shares = _shares(terms, background.trees.n_scores, n_players, order)
        self.cumulative = np.cumsum(background.weights)
        # The pairs of samples in a first round, and the whole background's cost in samples.
        self.n_first = -(-_MIN_PAIRS // len(self.groups))
        n_weights = len(np.unique(background.weights))
        self.n_words = -(-len(background.weights) // _WORD) + n_weights // _WEIGHTS_PER_WORD
        self._n_kept = min(self.n_first, _KEPT_STEPS // len(terms))
        self._kept: dict[tuple[int, int], np.ndarray] = {}

    @property
    def parts(self) -> list[Terms]:
        return [group.terms for group in self.groups]

    def add_exact(self, rows: Rows, out: np.ndarray) -> None:
        for i, others_left, weights in self.background.scan(self.parts):
            group = self.groups[i]
            left, own = rows.left(group.terms), np.zeros((*group.shape, len(rows)))
            for w, word in enumerate(others_left.T):
                self._add(group, left, word.copy(), weights[w * _WORD : (w + 1) * _WORD], own)
            out[group.index] += own

    def add_sampled(
        self,
        rows: Rows,
        out: np.ndarray,
        totals: np.ndarray | None,
        is_enough: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Add to ``out``, until ``is_enough(row numbers, values, variance)``; give the variance.

        Values of order 1 are made to add up to ``totals`` (n_scores, n_rows).
        """
        result, active = np.zeros_like(out), np.arange(len(rows))
        moments, n_done, n_pairs = _Moments(*np.zeros((3, *out.shape))), 0, self.n_first
        players = tuple(range(1, self.order + 1))
        while len(active) and 2 * n_pairs < self.n_words:
            self._sample(rows.take(active), range(n_done, n_pairs), moments)
            values = out[..., active] + moments.sums / (2 * n_pairs)
            variance = moments.squares / (2 * n_pairs) ** 2
            if totals is not None:
                gap = (totals[:, active] - values.sum(axis=1))[:, None]
                values += self.shares * gap
                variance = self._closed(variance, moments.cross / (2 * n_pairs) ** 2, gap)
            variance += _UNSEEN * self.shares * variance.sum(axis=players, keepdims=True)
            done = is_enough(active, values, variance)
            out[..., active[done]] = values[..., done]
            result[..., active[done]] = variance[..., done]
            active, moments = active[~done], moments.take(~done)
            n_done, n_pairs = n_pairs, n_pairs + max(1, int(_GROWTH * n_pairs))
        if len(active):  # more samples would cost as much as the whole background
            rest = np.zeros_like(moments.sums)
            self.add_exact(rows.take(active), rest)
            out[..., active] += rest
        return result

    def _closed(self, variance: np.ndarray, covariance: np.ndarray, gap: np.ndarray) -> np.ndarray:
        """The variance once the ``gap`` is spread, from each value's covariance with the sum."""
        of_sum = covariance.sum(axis=1, keepdims=True)
        variance = np.maximum(variance - self.shares * (2 * covariance - self.shares * of_sum), 0)
        # A gap beyond chance comes from background rows that the samples missed.
        return variance + self.shares * np.maximum(gap**2 - _BEYOND_CHANCE**2 * of_sum, 0)

    def _sample(self, rows: Rows, pairs: range, moments: _Moments) -> None:
        weights = np.full(_WORD, 1 / _WORD)
        for i, group in enumerate(self.groups):
            left = rows.left(group.terms)
            for pair in pairs:
                first, second = halves = np.zeros((2, *group.shape, len(rows)))
                for word, half in zip(self._draw(i, pair), halves, strict=True):
                    self._add(group, left, word, weights, half)
                difference = first - second
                moments.sums[group.index] += first + second
                moments.squares[group.index] += difference**2
                if self.order == 1:
                    moments.cross[group.index] += difference * difference.sum(1, keepdims=True)

    def _draw(self, i: int, pair: int) -> np.ndarray:
        """Which rows of two samples go left at each step of group ``i``, (2, n_steps)."""
        if (i, pair) in self._kept:
            return self._kept[i, pair]
        rng, n = np.random.default_rng([self.seed, i, pair]), _WORD * _OVERSAMPLING
        trees, group = self.background.trees, self.groups[i]
        # One row from each stratum of the weights, so that a small background is drawn evenly.
        points = (np.arange(n) + rng.random((2, n))) / n * self.cumulative[-1]
        drawn = np.searchsorted(self.cumulative[:-1], points, side="right")
        key = trees.leaves(self.background.rows[drawn.ravel()], group.first_tree).reshape(2, n)
        drawn = np.take_along_axis(drawn, np.argsort(key, axis=1, kind="stable"), axis=1)
        picks = np.arange(0, n, _OVERSAMPLING) + rng.integers(_OVERSAMPLING, size=(2, _WORD))
        columns = self.background.columns(np.take_along_axis(drawn, picks, axis=1).ravel())
        words = np.ascontiguousarray(trees.goes_left(group.terms.splits, columns).T)
        if pair < self._n_kept:
            self._kept[i, pair] = words
        return words

    def _add(
        self,
        group: _Group,
        left: np.ndarray,
        word: np.ndarray,
        weights: np.ndarray,
        out: np.ndarray,
    ) -> None:
        stop_if_abandoned()
        arguments = *group.extent, left, word, weights, self.factors, *by_order(out)
        kernels.add_pairs(group.terms.steps, group.terms.values, *arguments)


def _factors(n_slots: int, order: int) -> np.ndarray:
    """What a live pair gives, by the numbers of slots that its two rows fail, (n_kinds, g, f).

    For values: to a slot that the background row fails. For interactions: to a pair of slots of
    which the row fails one, both, or none.
    """
    g, f = np.ogrid[: n_slots + 1, : n_slots + 1]
    kinds = [(g - 1, f)] if order == 1 else [(g - 1, f - 1), (g, f - 2), (g - 2, f)]
    return np.array([np.where((a >= 0) & (b >= 0), beta(a + 1, b + 1), 0) for a, b in kinds])


def _shares(terms: Terms, n_scores: int, n_players: int, order: int) -> np.ndarray:
    """Each value's share of the terms below its players, (n_scores, n_players, ..., 1)."""
    steps, shares = terms.steps, np.zeros((n_scores, n_players))
    first = np.flatnonzero(steps["previous"] == 0)
    for k, values in enumerate(terms.values.T):
        below = terms.sum_below(np.abs(values))[first]
        np.add.at(shares, (steps["score"][first] + k, steps["player"][first]), below)
    shares[:, -1] = 0  # the columns of no player
    if order == 2:
        shares = np.triu(shares[:, :, None] * shares[:, None], 1)
    totals = shares.sum(axis=tuple(range(1, order + 1)), keepdims=True)
    return np.divide(shares, totals, out=shares, where=totals > 0)[..., None]
