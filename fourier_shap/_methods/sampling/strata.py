"""The order in which a row visits the background, of which each row is a stratum.

The *sentinels* come first: rows with a rare level or an extreme value, which every explained row
visits. The common rows follow in random order, from a start of each explained row's own. A full
sweep leaves no error from the choice of background rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._data.rare import TAIL, find_sentinels
from ..._models.game import Game

LEAST_SAMPLES = 32  # fewer give standard errors that cannot be trusted
LEAST_COMMON = 24  # likewise of common rows, and of second visits


@dataclass(frozen=True)
class Strata:
    rows: np.ndarray  # of the background; a heavy row is several strata, so that all weigh alike
    weights: np.ndarray
    stands_for: np.ndarray  # for each sentinel, the weight of the common rows that are like it
    least: int  # samples before a row may stop

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(cls, game: Game, with_sentinels: bool) -> Strata:
        background, weights = game.background, game.background.weights
        copies = np.maximum(np.round(weights * len(weights)), 1).astype(np.int64)
        sentinels, stands_for = np.zeros(0, np.intp), np.zeros(0)
        if with_sentinels and background.has_codes:
            used = np.flatnonzero(np.isin(game.schema.owner, game.opened.used_owner))
            quantity = np.array(game.schema.kinds)[used] != "labels"
            columns = (background.codes[:, column] for column in used)
            sentinels, stands_for = find_sentinels(columns, quantity, weights)
        least = max(len(sentinels) + LEAST_COMMON, LEAST_SAMPLES)
        if least >= copies.sum():  # the first sweep reaches them all
            sentinels, stands_for, least = (
                sentinels[:0],
                stands_for[:0],
                max(copies.sum(), LEAST_SAMPLES),
            )
        common = copies - np.isin(np.arange(len(weights)), sentinels)
        shuffled = game.rng("strata").permutation(np.repeat(np.arange(len(weights)), common))
        rows = np.concatenate([sentinels, shuffled])
        return cls(rows, (weights / copies)[rows], stands_for.clip(max=TAIL), int(least))

    @property
    def n_sentinels(self) -> int:
        return len(self.stands_for)

    @property
    def n_common(self) -> int:
        return len(self) - self.n_sentinels

    def visited(self, start: np.ndarray | int, place: np.ndarray) -> np.ndarray:
        """Give the stratum that a row reaches at this place in a sweep."""
        first = self.n_sentinels
        return np.where(place < first, place, first + (place - first + start) % self.n_common)
