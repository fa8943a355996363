"""Beam search over short lists, for a blinder that can rank many subsets at once."""

import math
from itertools import combinations

import numpy as np

from .._blinding.screen import Screen
from .beam import BeamSearch, Subset
from .plan import Plan
from .scorer import DECIMALS, Scorer

# A good pair need hold no good point, nor a good triple a good pair. So subsets up to this size
# also grow from seeds that are spread over the grid, as many as fit in so many products.
_SEEDED_SIZE = 3
_SEED_PRODUCTS = 2**17
_MIN_SEEDS = 16
_SHORT_LIST = 2  # times the width of the beam
_MAX_SWAPS = 8  # in one descent
_N_REVISIONS = 3


class ScreenedSearch(BeamSearch):
    """Scores only a short list of the subsets, those that a screen ranks best.

    The screen sees only the linear part of the model. So with a model that must be called, every
    addition is scored all the same, unless a rival search does that and hands over its beam.
    """

    def __init__(self, scorer: Scorer, plan: Plan, screen: Screen, has_rival: bool) -> None:
        super().__init__(scorer, plan)
        self.screen = screen
        self.takes_hints = scorer.route.calls_model and has_rival
        self.length = _SHORT_LIST * plan.beam_width
        self.listed: set[Subset] = set()

    def _is_exhaustive(self) -> bool:
        return self.size == 0 if self.takes_hints else super()._is_exhaustive()

    def _grow(self, hints: list[Subset]) -> None:
        stems = np.array(self.parents) if self.parents else self.pool.forced[None]
        found = self._best_additions(stems.astype(np.intp))
        if 1 < self.size <= _SEEDED_SIZE:
            found |= self._descend(self._best_additions(self._seeds()))
        self._score_new(found, hints if self.takes_hints else [])
        if self.scorer.route.calls_model and not self.takes_hints:
            self._extend(self.parents, None)

    def _revise(self, rival: float) -> None:
        revised: set[Subset] = set()
        for _ in range(_N_REVISIONS):
            best = self.beam[0]
            fresh = [member.subset for member in self.beam if member.subset not in revised]
            revised.update(fresh)
            subsets = np.array(fresh)
            self._score_new(self._least(subsets, self._swaps(subsets)), [])
            if self.beam[0] == best:
                break

    def _seeds(self) -> np.ndarray:
        count, n_free = _MIN_SEEDS, self.pool.n_free
        most = _SEED_PRODUCTS // self.screen.products.size
        while count < n_free and math.comb(count + 1, self.size - 1) <= most:
            count += 1
        spread = np.unique(np.linspace(0, n_free - 1, count).round().astype(np.intp))
        free = np.array(list(combinations(spread.tolist(), self.size - 1)), dtype=np.intp)
        seeds = np.hstack([free, np.tile(self.pool.forced, (len(free), 1))])
        return seeds[self.pool.allows(seeds)]

    def _best_additions(self, stems: np.ndarray) -> dict[Subset, float]:
        if not len(stems):
            return {}
        residuals = self.screen.additions(stems).round(DECIMALS)
        residuals[self.pool.conflicts(stems).any(axis=1)] = np.inf
        return self._least(stems, residuals[:, None])

    def _swaps(self, subsets: np.ndarray) -> np.ndarray:
        """Give the residual with each free pick replaced by each option, or inf if not allowed."""
        residuals = self.screen.swaps(subsets)[:, : self.size].round(DECIMALS)
        conflicts = self.pool.conflicts(subsets)
        # An option may conflict only with the pick that it replaces, and not be that pick.
        residuals[conflicts.sum(axis=1, keepdims=True) > conflicts[:, : self.size]] = np.inf
        np.put_along_axis(residuals, subsets[:, : self.size, None], np.inf, axis=2)
        return residuals

    def _descend(self, starts: dict[Subset, float]) -> dict[Subset, float]:
        """Take each start's best swap for as long as that lowers its residual."""
        seen = dict(starts)
        for _ in range(_MAX_SWAPS):
            if not starts:
                break
            swaps = self._swaps(np.array(list(starts)))
            moved = {}
            for (subset, residual), table in zip(starts.items(), swaps, strict=True):
                k, option = divmod(int(table.argmin()), table.shape[1])
                better = _replace(subset, k, option)
                if table[k, option] < residual and better not in seen:
                    moved[better] = table[k, option]
            seen |= moved
            starts = moved
        return seen

    def _least(self, subsets: np.ndarray, residuals: np.ndarray) -> dict[Subset, float]:
        """List the best of (subsets, picks replaced, options); a short subset loses no pick."""
        flat = residuals.ravel()
        depth = min(len(flat), self.length * self.plan.beam_width)  # many lead to the same subset
        least = np.flatnonzero(flat <= np.partition(flat, depth - 1)[depth - 1])
        least = least[np.argsort(flat[least], kind="stable")[:depth]]
        grows = subsets.shape[1] < self.size + self.pool.n_forced
        found: dict[Subset, float] = {}
        places = np.transpose(np.unravel_index(least, residuals.shape)).tolist()
        for (number, k, option), residual in zip(places, flat[least].tolist(), strict=True):
            if len(found) == self.length or residual == np.inf:
                break
            subset = tuple(subsets[number].tolist())
            found.setdefault(_replace(subset, len(subset) if grows else k, option), residual)
        return found

    def _score_new(self, found: dict[Subset, float], hints: list[Subset]) -> None:
        new = {*sorted(found, key=found.__getitem__)[: self.length], *hints} - self.listed
        self.listed |= new
        self._score_list(sorted(new))


def _replace(subset: Subset, k: int, option: int) -> Subset:
    return tuple(sorted((*subset[:k], option, *subset[k + 1 :])))
