"""Shapley's weights, and the layout of interaction values."""

from __future__ import annotations

import numpy as np
from scipy.special import comb


def index_weights(masks: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Weigh coalitions ``(n, m)`` in the Shapley interaction index of each set ``(n_sets, r)``.

    A coalition with a members in the set and s outside it weighs
    (-1)^(r - a) / ((m - r + 1) C(m - r, s)). For r = 1 the index is the Shapley value.
    """
    n_others = masks.shape[1] - sets.shape[1]
    inside = masks[:, sets].sum(axis=2)
    by_size = 1 / ((n_others + 1) * comb(n_others, np.arange(n_others + 1)))
    sign = 1 - 2 * ((sets.shape[1] - inside) & 1)
    return sign * by_size[masks.sum(axis=1)[:, None] - inside]


def lay_out(pairs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Turn indices above the diagonal into shap's matrices ``(n, d, d, n_outputs)``, in place.

    Each index is halved and mirrored, and the diagonal makes each row sum to its SHAP value.
    """
    for player in range(values.shape[1]):
        pairs[:, player, player + 1 :] /= 2
        pairs[:, player + 1 :, player] = pairs[:, player, player + 1 :]
        pairs[:, player, player] = values[:, player] - pairs[:, player].sum(axis=1)
    return pairs


def match_sums(matrices: np.ndarray, values: np.ndarray) -> None:
    """Make the rows of matrices sum to SHAP values that were sampled apart from them, in place.

    M_ij moves by |M_ij| (a_i + a_j). That keeps zeros and symmetry, and spreads the values'
    sampling error thinner than the diagonal alone would.
    """
    diagonal = np.arange(values.shape[1])
    for matrix, wanted in zip(np.moveaxis(matrices, 3, 1), np.moveaxis(values, 2, 1), strict=True):
        size = np.abs(matrix)
        unit = size.max(axis=(1, 2), keepdims=True)
        size = np.divide(size, unit, out=size, where=unit > 0)
        system = size.copy()
        system[:, diagonal, diagonal] += size.sum(axis=2) + 1e-6  # the ridge is for empty rows
        a = np.linalg.solve(system, (wanted - matrix.sum(axis=2))[..., None])
        matrix += size * (a + a.transpose(0, 2, 1))
        matrix[:, diagonal, diagonal] += wanted - matrix.sum(axis=2)
