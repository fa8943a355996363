"""The settings of a search, and the sizes that it can reach."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from fourier_shap._runtime import Verbose

from .._blinding.base import Blinder
from .._features.pool import Pool

MAX_EXHAUSTIVE_WORK = 10**10  # subsets times curves
MAX_BEAM_WIDTH = 1000


@dataclass(frozen=True)
class Plan:
    """What to search for, and how widely."""

    max_size: int  # forced picks included
    tol: float | None  # None goes on to max_size
    exhaustive_size: int
    beam_width: int
    n_candidates: int | None
    seed: int
    n_jobs: int | None
    verbose: Verbose

    def sizes(self, pool: Pool) -> range:
        """Give the numbers of free picks to try."""
        return range(0 if pool.n_forced else 1, self.max_size - pool.n_forced + 1)

    def refuse_if_endless(self, pool: Pool, n_curves: int) -> None:
        deepest = min(self.exhaustive_size, self.sizes(pool)[-1])
        count = sum(math.comb(pool.n_free, size) for size in range(1, deepest + 1))
        if deepest > 1 and count * n_curves > MAX_EXHAUSTIVE_WORK:
            raise ValueError(
                f"An exhaustive search of up to {deepest} among {pool.n_free} candidates has "
                f"{Decimal(count):.3g} subsets; the limit for {n_curves} curves is "
                f"{MAX_EXHAUSTIVE_WORK // n_curves:,}. Lower exhaustive_size, or offer fewer "
                "candidates."
            )


def reachable_size(pool: Pool, fixed: int | None, at_most: int) -> int:
    """Give the ``fixed`` size if the pool allows it, or else the most that it allows."""
    n_options, n_spaced = len(pool.members), pool.n_forced + len(pool.packing())
    if fixed is None:
        return min(max(at_most, pool.n_forced), n_spaced)
    if not pool.n_forced <= fixed <= n_options:
        raise ValueError(
            f"n_features_to_select is {fixed}, but include holds {pool.n_forced} candidates and "
            f"only {n_options} feature(s) are neither constant nor excluded."
        )
    if fixed > n_spaced:
        raise ValueError(
            f"n_features_to_select is {fixed}, but with min_spacing={pool.spacing:g} at most "
            f"{n_spaced} picks fit on the grid. Lower one of them."
        )
    return fixed


def supported_size(plan: Plan, pool: Pool, blinders: list[Blinder], fixed: bool) -> Plan:
    """Stop a plan at the size that the curves can support, or refuse a fixed size past it.

    Each pick must be supported by every blinder, and each candidate in a group by one of them.
    """
    limits = [blinder.max_columns for blinder in blinders]
    most_picks = min(limits) if plan.tol is None else np.inf
    sizes = range(max(1, pool.n_forced), plan.max_size + 1)
    supported = [size for size in sizes if size <= most_picks and pool.widest(size) <= max(limits)]
    if not supported or (fixed and supported[-1] < plan.max_size):
        size = plan.max_size if fixed else sizes[0]
        raise ValueError(
            f"{size} pick(s) hold up to {pool.widest(size)} features, but with so few curves "
            f"(n_samples, less each one's copies and group) linear blinding supports at most "
            f"{max(0, min(limits)):g}. Pick fewer, give more curves, or set blinding='neighbors'."
        )
    return replace(plan, max_size=supported[-1])
