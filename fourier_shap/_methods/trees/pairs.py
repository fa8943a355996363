"""The joint measure for terms that are too deep for tables: rows against background rows.

Against the whole background this is exact. Otherwise each group of trees draws its own background
rows, in pairs of independent samples whose differences give the variance.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import beta

from ..._runtime import stop_if_abandoned
from . import kernels
from .background import Background
from .rows import Rows, by_order
from .terms import Terms

_WORD = 64
# Groups of trees that draw their own rows, at most; and pairs of samples in a round, at least.
_MAX_GROUPS, _MIN_PAIRS = 128, 32
# A sample is every so many of a larger one that is sorted by the group's score.
_OVERSAMPLING = 8
# Each round adds this share of the samples so far.
_GROWTH = 0.5
# A value that only rare background rows move may not vary at all in the samples. So this share of
# a row's variance is added, spread over the values that deep terms reach.
_UNSEEN = 0.1


class Pairs:
    def __init__(
        self, terms: Terms, background: Background, order: int, n_players: int, seed: int
    ) -> None:
        self.background, self.seed = background, seed
        self.groups = list(terms.parts(-(-len(terms) // _MAX_GROUPS)))
        self.extents = [group.extent() for group in self.groups]
        self.factors = _factors(terms.extent()[1], order)
        self.n_first = -(-_MIN_PAIRS // len(self.groups))
        self.cumulative = np.cumsum(background.weights)
        # Rows of different weights cannot be counted together, and cost about a quarter word each.
        n_weights = len(np.unique(background.weights))
        self.n_words = -(-len(background.weights) // _WORD) + (n_weights - 1) // 16
        self.shares = _shares(terms, background.trees.n_scores, n_players, order)
        self._first: dict[tuple[int, int], np.ndarray] = {}

    def add_exact(self, rows: Rows, out: np.ndarray) -> None:
        for i, others_left, weights in self.background.scan(self.groups):
            left = rows.left(self.groups[i])
            for w, word in enumerate(others_left.T):
                self._add(i, left, word.copy(), weights[w * _WORD : (w + 1) * _WORD], out)

    def add_sampled(
        self,
        rows: Rows,
        out: np.ndarray,
        totals: np.ndarray | None,
        allowed: Callable[[np.ndarray], np.ndarray],
        n_players: int,
    ) -> np.ndarray:
        """Sample until each row's variance is ``allowed``, add to ``out``, and give the variance.

        Values are made to add up to ``totals`` (n_scores, n_rows).
        """
        variance, active = np.zeros_like(out), np.arange(len(rows))
        sums, squares = np.zeros_like(out), np.zeros_like(out)
        players, n_done, n_pairs = tuple(range(1, out.ndim - 1)), 0, self.n_first
        while len(active) and 2 * n_pairs < self.n_words:
            self._sample(rows.take(active), range(n_done, n_pairs), sums, squares)
            values, spread = out[..., active] + sums / (2 * n_pairs), squares / (2 * n_pairs) ** 2
            spread += _UNSEEN * self.shares * spread.sum(axis=players, keepdims=True)
            if totals is not None:
                values += self.shares * (totals[:, active] - values.sum(axis=1))[:, None]
            mean = spread.sum(axis=players) / n_players ** len(players)
            done = (mean <= allowed(values)).all(axis=0)
            out[..., active[done]], variance[..., active[done]] = (
                values[..., done],
                spread[..., done],
            )
            active, sums, squares = (a.compress(~done, axis=-1) for a in (active, sums, squares))
            n_done, n_pairs = n_pairs, n_pairs + max(1, int(_GROWTH * n_pairs))
        if len(active):  # more samples would cost as much as the whole background
            sums[:] = 0
            self.add_exact(rows.take(active), sums)
            out[..., active] += sums
        return variance

    def _sample(self, rows: Rows, pairs: range, sums: np.ndarray, squares: np.ndarray) -> None:
        weights, halves = np.full(_WORD, 1 / _WORD), np.empty((2, *sums.shape))
        for i, group in enumerate(self.groups):
            left = rows.left(group)
            for pair in pairs:
                halves[:] = 0
                for word, half in zip(self._draw(i, pair), halves, strict=True):
                    self._add(i, left, word, weights, half)
                sums += halves[0] + halves[1]
                difference = halves[0] - halves[1]
                if sums.ndim == 3:  # the sum's own error is taken out
                    difference -= self.shares * difference.sum(axis=1, keepdims=True)
                squares += difference**2

    def _draw(self, i: int, pair: int) -> np.ndarray:
        """Which rows of two samples go left at each step of group ``i``, (2, n_steps)."""
        if (i, pair) in self._first:
            return self._first[i, pair]
        rng, n = np.random.default_rng([self.seed, i, pair]), _WORD * _OVERSAMPLING
        trees, group = self.background.trees, self.groups[i]
        # One row from each stratum of the weights, so that a small background is drawn evenly.
        points = (np.arange(n) + rng.random((2, n))) / n * self.cumulative[-1]
        drawn = np.searchsorted(self.cumulative[:-1], points, side="right")
        children = group.splits["children"][group.steps["depth"] == 0, 0]
        own = np.searchsorted(trees.roots, children, side="right") - 1
        scores = trees.partial_scores(self.background.rows[drawn.ravel()], own)
        key = (scores @ rng.normal(size=trees.n_scores)).reshape(2, n)
        drawn = np.take_along_axis(drawn, np.argsort(key, axis=1, kind="stable"), axis=1)
        picks = np.arange(0, n, _OVERSAMPLING) + rng.integers(_OVERSAMPLING, size=(2, _WORD))
        columns = self.background.columns(np.take_along_axis(drawn, picks, axis=1).ravel())
        words = np.ascontiguousarray(trees.goes_left(group.splits, columns).T)
        if pair < self.n_first:  # every row needs these
            self._first[i, pair] = words
        return words

    def _add(
        self, i: int, left: np.ndarray, word: np.ndarray, weights: np.ndarray, out: np.ndarray
    ) -> None:
        stop_if_abandoned()
        group = self.groups[i]
        arguments = *self.extents[i], left, word, weights, self.factors, *by_order(out)
        kernels.add_pairs(group.steps, group.values, *arguments)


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
