"""The search of the paper's section 6.1: an exhaustive step, then growth and revision in turn."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, combinations, cycle, islice

import numpy as np
from sklearn.utils import gen_batches

from fourier_shap._runtime import Verbose, map_chunks, progress_bar

from ._scorer import Scored, Scorer, Task

MAX_EXHAUSTIVE_WORK = 10**10  # subsets times curves
MAX_BEAM_WIDTH = 1000
_N_TRIALS = 16
_SUBSETS_PER_TRIAL = 32


@dataclass(frozen=True)
class Plan:
    """What to search. Candidates are numbered from 0, and the ``n_forced`` last are always in."""

    n_free: int
    n_forced: int
    max_size: int
    exhaustive_size: int
    beam_width: int
    n_candidates: int | None
    seed: int

    @property
    def sizes(self) -> range:
        """Give the numbers of free candidates to try."""
        return range(0 if self.n_forced else 1, self.max_size - self.n_forced + 1)

    def refuse_if_endless(self, n_curves: int) -> None:
        deepest = min(self.exhaustive_size, self.sizes[-1])
        count = sum(math.comb(self.n_free, size) for size in range(1, deepest + 1))
        if deepest > 1 and count * n_curves > MAX_EXHAUSTIVE_WORK:
            raise ValueError(
                f"An exhaustive search of up to {deepest} among {self.n_free} candidates has "
                f"{Decimal(count):.3g} subsets; the limit for {n_curves} curves is "
                f"{MAX_EXHAUSTIVE_WORK // n_curves:,}. Lower exhaustive_size, or offer fewer "
                "candidates."
            )


class Search:
    """One run of the search. Its beam holds the best subsets of the current size, best first."""

    def __init__(self, scorer: Scorer, plan: Plan, n_jobs: int | None, verbose: Verbose) -> None:
        self.scorer = scorer
        self.plan = plan
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.rng = np.random.default_rng(plan.seed)
        self.beam: list[Scored] = []

    def run(self, threshold: float) -> list[Scored]:
        """Give the best subset found at each size, up to the first that passes ``threshold``."""
        path = []
        for size in self.plan.sizes:
            parents = [member.subset for member in self.beam]
            if size > self.plan.exhaustive_size:
                self._extend(parents, self.plan.n_candidates, size, afresh=True)
                if not passes(self.beam[0].error, threshold):
                    self._revise(parents, size)
            else:
                if size > 1:  # growing the beam first gives a bound that is close to the last
                    self._extend(parents, None, size, afresh=True)
                total = math.comb(self.plan.n_free, size)
                self._step(self._all_subsets(size), total, size, afresh=size <= 1)
            path.append(self.beam[0])
            if passes(self.beam[0].error, threshold):
                break
        return path

    def _revise(self, extended: list[tuple[int, ...]], size: int) -> None:
        """Replace each free element of each subset: by every candidate, or by one at random."""
        stems = [
            member.subset[:k] + member.subset[k + 1 :] for member in self.beam for k in range(size)
        ]
        if self.plan.n_candidates is None:
            self._extend(sorted(set(stems) - set(extended)), None, size, afresh=False)
        else:
            self._extend(stems, 1, size, afresh=False)

    def _extend(
        self, parents: list[tuple[int, ...]], n_draws: int | None, size: int, afresh: bool
    ) -> None:
        n_others = self.plan.n_free - (size - 1)
        n_children = min(n_draws or n_others, n_others)

        def children(parent: tuple[int, ...]) -> np.ndarray:
            others = np.delete(np.arange(self.plan.n_free), list(parent[: size - 1]))
            if n_children < n_others:
                others = self.rng.choice(others, n_children, replace=False)
            return np.sort(np.c_[np.tile(parent, (n_children, 1)), others], axis=1)

        per_block = max(1, self.scorer.task_size // n_children)
        blocks = (
            np.concatenate([children(parent) for parent in parents[first:][:per_block]])
            for first in range(0, len(parents), per_block)
        )
        self._step(blocks, len(parents) * n_children, size, afresh)

    def _all_subsets(self, size: int) -> Iterator[np.ndarray]:
        n_free = self.plan.n_free
        forced = np.arange(n_free, n_free + self.plan.n_forced)
        subsets = combinations(range(n_free), size)
        while block := list(islice(subsets, self.scorer.task_size)):
            free = np.fromiter(chain.from_iterable(block), np.intp).reshape(len(block), size)
            yield np.c_[free, np.tile(forced, (len(block), 1))]

    def _step(self, blocks: Iterable[np.ndarray], total: int, size: int, afresh: bool) -> None:
        """Merge the best of some subsets into the beam, or with ``afresh`` into an empty one."""
        schedule = self._schedule(size, total, np.inf if afresh else self._bound)
        width = self.plan.beam_width
        if afresh:
            self.beam = []

        def tasks() -> Iterator[Task]:
            # Tasks are made as jobs come free, so each gets the latest bound. A bound only
            # spares work, so the result does not depend on when it was read.
            for block in blocks:
                for batch in gen_batches(len(block), self.scorer.task_size):
                    yield Task(block[batch], width, self._bound, *schedule)

        description = f"Subsets of {size + self.plan.n_forced}"
        with progress_bar(self.verbose, description, total, "subset") as bar:
            for count, found in map_chunks(_run, self.scorer, tasks(), self.n_jobs):
                merged = {member.subset: member for member in found + self.beam}
                self.beam = sorted(merged.values())[:width]
                bar.update(count)

    def _schedule(self, size: int, total: int, bound: float) -> tuple[np.ndarray, int]:
        """Order the curves by their loss in a few trial subsets, so that bad subsets show early.

        Also gives the number of them after which a typical subset has passed the bound.
        """
        rows = np.arange(self.scorer.n_curves)
        n_trials = min(_N_TRIALS, total // _SUBSETS_PER_TRIAL)
        if not n_trials:
            return rows, 1
        forced = tuple(range(self.plan.n_free, self.plan.n_free + self.plan.n_forced))
        stems = cycle([member.subset[: size - 1] for member in self.beam] or [()])
        additions = np.linspace(0, self.plan.n_free - 1, n_trials).astype(int)
        trials = [(*stem, added, *forced) for stem, added in zip(stems, additions, strict=False)]
        losses = self.scorer.losses(np.array(trials), rows)
        rows = np.argsort(-losses.sum(axis=0), kind="stable")
        partial = losses[:, rows].cumsum(axis=1)
        return rows, int(np.median((partial <= min(bound, partial[:, -1].min())).sum(axis=1)))

    @property
    def _bound(self) -> float:
        beam = self.beam
        return beam[-1].error if len(beam) == self.plan.beam_width else np.inf


def passes(error: float, threshold: float) -> bool:
    """Tell whether an error is small enough. Zero passes ``tol=0``."""
    return error < threshold or error == threshold == 0


def _run(scorer: Scorer, task: Task) -> tuple[int, list[Scored]]:
    return len(task.subsets), scorer.best(task)
