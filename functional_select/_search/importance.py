"""How much each candidate matters, given the other picks."""

import numpy as np

from .scorer import Scorer


def importances(scorer: Scorer, subset: tuple[int, ...]) -> np.ndarray:
    """Give, for each option, the most error that it removes in the place of one of the picks."""
    pool = scorer.pool
    gains = np.zeros(len(pool.members))
    for k in range(len(subset)):
        stem = np.array(subset[:k] + subset[k + 1 :], dtype=np.intp)
        others = np.delete(np.arange(len(gains)), stem)
        errors = scorer.errors(np.column_stack([np.tile(stem, (len(others), 1)), others]))
        without = scorer.errors(stem[None])[0] if len(stem) else _error_of_the_mean(scorer)
        finite = errors[np.isfinite(errors)]
        without = without if np.isfinite(without) else finite.max()
        gains[others] = np.maximum(gains[others], without - errors)
    return gains


def _error_of_the_mean(scorer: Scorer) -> float:
    values, finish, original, _ = scorer.route
    output = np.repeat(finish(values.mean(axis=0, keepdims=True)), len(original), axis=0)
    losses = scorer.target.objective.loss(original, output)
    return float(np.average(losses, weights=scorer.weights) / scorer.target.scale)
