"""Small facts about tables of numbers that several parts need."""

import numpy as np

_NEGLIGIBLE_VARIANCE = 1e-12  # of the largest: what rounding leaves in a Gram matrix
_FEW_AXES = 400  # up to so many, the whole decomposition is as quick as a part of it
_BLOCK = 8
_BLOCKS_PER_TEST = 4  # of convergence, which costs as much as a block
_RESIDUAL = 1e-7  # of an eigenvalue, at which its vector has converged


def batches(count: int, size: int) -> list[slice]:
    """Split a range. ``gen_batches`` checks its arguments, which outlasts a small step's work."""
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def is_constant(table: np.ndarray) -> np.ndarray:
    """Tell which columns vary by no more than rounding."""
    low, high = table.min(axis=0), table.max(axis=0)
    return high - low <= 32 * np.spacing(np.maximum(np.abs(low), np.abs(high)))


def principal_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the sums of squares along the axes that have any, largest first, and the axes as rows.

    The smaller Gram matrix is several times quicker than an SVD, and needs no copy of the data.
    """
    wide = len(centred) < centred.shape[1]
    squares, axes = _eigen(centred @ centred.T if wide else centred.T @ centred)
    return squares, axes @ centred / np.sqrt(squares)[:, None] if wide else axes


def leading_axes(centred: np.ndarray, count: int, total: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the first ``count`` principal axes, or fewer once their squares reach ``total``."""

    def needed(squares: np.ndarray) -> int:
        return min(count, int(np.searchsorted(squares.cumsum(), total)) + 1)

    # Block Lanczos with full reorthogonalisation, which is linear in both sides of the table.
    most = min(centred.shape) // 4 if min(centred.shape) > _FEW_AXES else 0
    room = np.empty((2, most + _BLOCK * _BLOCKS_PER_TEST, centred.shape[1]))
    basis = room[0, :0]
    block = np.random.default_rng(0).normal(size=(_BLOCK, len(centred))) @ centred
    while len(basis) < most:
        for _ in range(_BLOCKS_PER_TEST):
            for _ in range(2):
                block = np.linalg.qr((block - block @ basis.T @ basis).T)[0].T
            basis, images = room[:, : len(basis) + _BLOCK]
            basis[-_BLOCK:] = block
            images[-_BLOCK:] = block = (centred.T @ (centred @ block.T)).T
        squares, vectors = _eigen(basis @ images.T)
        kept = needed(squares)
        if kept <= len(squares) or len(squares) < len(basis):
            squares, vectors = squares[:kept], vectors[:kept]
            axes = vectors @ basis
            residuals = np.linalg.norm(vectors @ images - squares[:, None] * axes, axis=1)
            if (residuals <= _RESIDUAL * squares + 1e-15 * squares[0]).all():
                return squares, axes
    squares, axes = principal_axes(centred)
    return squares[: needed(squares)], axes[: needed(squares)]


def _eigen(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    squares, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(squares > _NEGLIGIBLE_VARIANCE * squares[-1])[::-1]
    return squares[kept], vectors[:, kept].T
