"""Residual sums of squares of every addition to a subset, and of every swap, all at once.

With z a candidate and T the targets, both less their projections on a subset, adding z lowers the
sum by |z'T|² / z'z. Those products follow from a few rows of the Gram matrix, so a subset costs
nothing that grows with the number of curves. This is the update of stepwise regression (Miller,
*Subset Selection in Regression*).
"""

import numpy as np

from .._data.numerics import leading_axes

_RIDGE = 1e-12  # above the rounding of a Gram matrix of unit vectors
_MAX_TARGETS = 32  # principal components stand for more


class Screen:
    """Ranks subsets by least squares on the training curves."""

    def __init__(self, vectors: np.ndarray, targets: np.ndarray) -> None:
        """Take centred candidates of unit length as rows, and (curves, width) targets."""
        targets = targets - targets.mean(axis=0)
        if targets.shape[1] > _MAX_TARGETS:
            targets = targets @ leading_axes(targets, _MAX_TARGETS, np.inf)[1].T
        self.vectors = vectors
        self.products = vectors @ (targets / (np.linalg.norm(targets) or 1.0))
        self.gram: dict[int, np.ndarray] = {}

    def additions(self, subsets: np.ndarray) -> np.ndarray:
        """Give the share left unexplained with each candidate added: (subsets, candidates)."""
        _, _, _, left, lengths, products = self._project(subsets)
        return left[:, None] - np.einsum("bjw,bjw->bj", products, products) / lengths

    def swaps(self, subsets: np.ndarray) -> np.ndarray:
        """Give it with each member replaced by each candidate: (subsets, members, candidates)."""
        whitener, spanned, explained, left, lengths, products = self._project(subsets)
        # The unit vector that a member alone adds to the span goes back to z and T without it.
        alone = (whitener / np.linalg.norm(whitener, axis=1, keepdims=True)).swapaxes(1, 2)
        along, lost = alone @ spanned, alone @ explained
        loss = np.einsum("biw,biw->bi", lost, lost)[:, :, None]
        gain = along * (2 * lost @ products.swapaxes(1, 2) + along * loss)
        gain += np.einsum("bjw,bjw->bj", products, products)[:, None]
        return left[:, None, None] + loss - gain / (lengths[:, None] + along**2)

    def _project(self, subsets: np.ndarray) -> tuple[np.ndarray, ...]:
        """Split the candidates and the targets into parts inside and outside each subset's span."""
        members = subsets.ravel().tolist()
        if new := sorted(set(members) - set(self.gram)):
            self.gram.update(zip(new, self.vectors[new] @ self.vectors.T, strict=True))
        rows = np.array([self.gram[member] for member in members])
        rows = rows.reshape(*subsets.shape, len(self.vectors))
        own = np.take_along_axis(rows, subsets[:, None], axis=2)
        whitener = np.linalg.inv(np.linalg.cholesky(own + _RIDGE * np.eye(subsets.shape[1])))
        spanned, explained = whitener @ rows, whitener @ self.products[subsets]
        left = 1 - np.einsum("biw,biw->b", explained, explained)
        lengths = np.maximum(1 - np.einsum("bij,bij->bj", spanned, spanned), 0) + _RIDGE
        products = self.products - spanned.swapaxes(1, 2) @ explained
        return whitener, spanned, explained, left, lengths, products
