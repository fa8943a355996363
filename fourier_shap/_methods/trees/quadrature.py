"""Nodes for Owen's integral, which gives Shapley values from a multilinear extension."""

from functools import lru_cache

import numpy as np
from scipy.special import roots_sh_legendre


@lru_cache(maxsize=32)
def gauss_legendre(most: int) -> np.ndarray:
    """For each d up to ``most``: ⌈d/2⌉ nodes in (0, 1), and weights, exact below degree d."""
    rules = np.zeros((most + 1, 2, (most + 1) // 2))
    for n in range(1, rules.shape[2] + 1):
        rules[2 * n - 1 : 2 * n + 1, :, :n] = roots_sh_legendre(n)
    return rules
