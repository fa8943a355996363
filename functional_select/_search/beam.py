"""Beam search, as in the paper's section 6.1: an exhaustive step, then growth and revision."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, combinations, cycle, islice

import numpy as np

from fourier_shap._runtime import map_chunks, progress_bar

from .._data.numerics import batches
from .plan import Plan
from .scorer import Scored, Scorer, Task

Subset = tuple[int, ...]  # options of the pool, ascending, so that the forced ones come last

_N_TRIALS = 16
_SUBSETS_PER_TRIAL = 32
_HOPELESS = 3  # times a rival's error: swaps do not make up so much


class BeamSearch:
    """One search. Its beam holds the best subsets of the current size, best first."""

    def __init__(self, scorer: Scorer, plan: Plan) -> None:
        self.scorer, self.pool, self.plan = scorer, scorer.pool, plan
        self.rng = np.random.default_rng(plan.seed)
        self.beam: list[Scored] = []
        self.parents: list[Subset] = []  # the beam of the size before
        self.width = plan.beam_width
        self.ceiling = np.inf  # no subset with a larger error is of any use
        self.size = 0  # of the subsets in the beam, less the forced picks

    def grow(self, size: int, hints: list[Subset]) -> None:
        """Go on to the next size. ``hints`` are a rival search's beam at that size."""
        self.parents = [member.subset for member in self.beam]
        self.beam, self.size = [], size
        if self._is_exhaustive():
            self._narrow_if_last()
            if size > 1 and self.scorer.drops_early:  # gives a bound that is close to the last
                self._extend(self.parents, None)
            self._score(self._all_subsets(), math.comb(self.pool.n_free, size))
            return
        self._grow(hints)
        if not self.beam:  # min_spacing leaves no room beside any parent
            self._score_list([(*sorted(self.pool.packing()[:size]), *self.pool.forced.tolist())])

    def revise(self, rival: float) -> None:
        """Try to better the beam by swaps. ``rival`` is the error to beat at this size."""
        if not self._is_exhaustive() and self.beam[0].error <= _HOPELESS * rival:
            self._revise(rival)

    def _narrow_if_last(self, rival: float = np.inf) -> None:
        """Keep only the best subset if none will grow further, as a tight bound spares work."""
        if self.size + self.pool.n_forced == self.plan.max_size:
            self.width, self.ceiling, self.beam = 1, rival, self.beam[:1]

    def _is_exhaustive(self) -> bool:
        return self.size <= self.plan.exhaustive_size

    def _grow(self, hints: list[Subset]) -> None:
        self._extend(self.parents, self.plan.n_candidates)

    def _revise(self, rival: float) -> None:
        """Replace each free pick of each subset: by every option, or by one at random."""
        stems = [
            subset[:k] + subset[k + 1 :] for _, _, subset in self.beam for k in range(self.size)
        ]
        self._narrow_if_last(rival)
        if self.plan.n_candidates is None:
            self._extend(sorted(set(stems) - set(self.parents)), None)
        else:
            self._extend(stems, 1)

    def _extend(self, parents: list[Subset], n_draws: int | None) -> None:
        n_others = self.pool.n_free - (self.size - 1)
        n_children = min(n_draws or n_others, n_others)

        def children(parent: Subset) -> np.ndarray:
            others = np.flatnonzero(~self.pool.conflicts(np.array(parent)).any(axis=0))
            if n_children < len(others):
                others = self.rng.choice(others, n_children, replace=False)
            return np.sort(np.column_stack([np.tile(parent, (len(others), 1)), others]), axis=1)

        per_block = max(1, self._task_size // n_children)
        blocks = (
            np.concatenate([children(parent) for parent in parents[first:][:per_block]])
            for first in range(0, len(parents), per_block)
        )
        self._score(blocks, len(parents) * n_children)

    def _all_subsets(self) -> Iterator[np.ndarray]:
        subsets = combinations(range(self.pool.n_free), self.size)
        while block := list(islice(subsets, self._task_size)):
            free = np.fromiter(chain.from_iterable(block), np.intp).reshape(len(block), self.size)
            whole = np.hstack([free, np.tile(self.pool.forced, (len(block), 1))])
            yield whole[self.pool.allows(whole)] if self.pool.spacing else whole

    def _score_list(self, subsets: list[Subset]) -> None:
        """Merge the best of a few subsets into the beam. They are not worth a job or a bar."""
        rows = np.arange(self.scorer.n_curves)
        for first in range(0, len(subsets), self._task_size):
            batch = np.array(subsets[first:][: self._task_size])
            self._merge(self.scorer.best(Task(batch, self.width, self._bound, rows, 1))[1])

    def _merge(self, found: list[Scored]) -> None:
        merged = {member.subset: member for member in found + self.beam}
        self.beam = sorted(merged.values())[: self.width]

    def _score(self, blocks: Iterable[np.ndarray], total: int) -> None:
        """Merge the best of some subsets into the beam."""
        schedule, task_size = self._schedule(total), self._task_size
        # Tasks are made as jobs come free, so each gets the latest bound. A bound only spares
        # work, so the result does not depend on when it was read.
        tasks = (
            Task(block[first:][:task_size], self.width, self._bound, *schedule)
            for block in blocks
            for first in range(0, len(block), task_size)
        )
        description = f"Subsets of {self.size + self.pool.n_forced}"
        with progress_bar(self.plan.verbose, description, total, "subset") as bar:
            for count, found in map_chunks(Scorer.best, self.scorer, tasks, self.plan.n_jobs):
                self._merge(found)
                bar.update(count)

    def _schedule(self, total: int) -> tuple[np.ndarray, int]:
        """Order the curves by their loss in a few trial subsets, so that bad subsets show early.

        Also gives the number of them after which a typical subset has passed the bound.
        """
        n_trials = min(_N_TRIALS, total // _SUBSETS_PER_TRIAL)
        if not n_trials or not self.scorer.drops_early:
            return np.arange(self.scorer.n_curves), 1
        examples = [member.subset for member in self.beam] or self.parents or [()]
        stems = cycle([subset[: self.size - 1] for subset in examples])
        additions = np.linspace(0, self.pool.n_free - 1, n_trials).astype(int)
        trials = np.array([(*next(stems), added, *self.pool.forced) for added in additions])
        parts = batches(n_trials, self._task_size)
        losses = np.vstack([self.scorer.losses(trials[batch]) for batch in parts])
        rows = np.argsort(-losses.sum(axis=0), kind="stable")
        partial = losses[:, rows].cumsum(axis=1)
        bound = min(self._bound, partial[:, -1].min())
        return rows, int(np.median((partial <= bound).sum(axis=1)))

    @property
    def _task_size(self) -> int:
        return self.scorer.task_size(self.size + self.pool.n_forced)

    @property
    def _bound(self) -> float:
        return min(self.beam[-1].error if len(self.beam) == self.width else np.inf, self.ceiling)
