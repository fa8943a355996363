"""Nodes for Owen's integral, which gives Shapley values from a multilinear extension."""

from functools import cache

import numpy as np


@cache
def gauss_legendre(n_players: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes in (0, 1) and their weights, exact for polynomials of degree below ``n_players``."""
    nodes, weights = np.polynomial.legendre.leggauss((n_players + 1) // 2)
    return (nodes + 1) / 2, weights / 2
