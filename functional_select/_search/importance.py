"""How much each candidate matters, given the other picks."""

import numpy as np

from .._features.pool import Pool
from .scorer import Scorer


def importances(scorer: Scorer, subset: tuple[int, ...], table: np.ndarray) -> np.ndarray:
    """Give the error that each option removes in the place of the pick that it most resembles.

    A pick stands in its own place, so its figure is the error of doing without it.
    """
    replaced = _most_similar(table, scorer.pool, subset)
    gains = np.zeros(len(replaced))
    for k in range(len(subset)):
        stem = np.array(subset[:k] + subset[k + 1 :], dtype=np.intp)
        options = np.flatnonzero(replaced == k)
        errors = scorer.errors(np.column_stack([np.tile(stem, (len(options), 1)), options]))
        without = scorer.errors(stem[None])[0] if len(stem) else np.inf
        gains[options] = (without if without < np.inf else _error_of_the_mean(scorer)) - errors
    return gains.clip(0)


def _most_similar(table: np.ndarray, pool: Pool, subset: tuple[int, ...]) -> np.ndarray:
    """Give, for each option, the pick with which its sum has the strongest correlation."""
    sums = np.column_stack([table[:, members].sum(axis=1) for members in pool.members])
    sums -= sums.mean(axis=0)
    picks = sums[:, subset]
    lengths = np.linalg.norm(picks, axis=0)
    replaced = np.abs(sums.T @ picks / np.where(lengths > 0, lengths, 1)).argmax(axis=1)
    replaced[list(subset)] = range(len(subset))
    return replaced


def _error_of_the_mean(scorer: Scorer) -> float:
    values, finish, original, _ = scorer.route
    output = np.repeat(finish(values.mean(axis=0, keepdims=True)), len(original), axis=0)
    losses = scorer.target.objective.loss(original, output)
    return float(np.average(losses, weights=scorer.weights) / scorer.target.scale)
