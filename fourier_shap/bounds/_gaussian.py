"""A surrogate's grid, and the error of its truncation under a Gaussian process."""

from __future__ import annotations

from copy import copy
from functools import reduce
from math import prod
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_scalar

from .._fourier.grid import MAX_TABLE
from .._surrogate import FourierSurrogate
from ._checks import check_kernel_size, check_not_negative

_ROUNDING = 1e-6  # allows for a kernel computed in single precision


class Grid:
    """The cells of a fitted surrogate's grid, and the atoms of its complete basis.

    There are as many atoms as cells. Both are numbered in C order: cells by each feature's
    level, and atoms by each feature's mode, with 0 for the constant.

    Parameters
    ----------
    surrogate : FourierSurrogate
        Fitted with ``measure="product"`` on a grid, so that its ``exact_`` is true. Its
        ``max_atoms`` and ``max_order`` choose the atoms that are kept.

    Attributes
    ----------
    shape : tuple of int
        The number of levels of each feature.

    Examples
    --------
    >>> import numpy as np
    >>> from fourier_shap import FourierSurrogate
    >>> from fourier_shap.bounds import Grid
    >>> X = np.array([[-1, -1], [1, 1]])
    >>> grid = Grid(FourierSurrogate(lambda X: X[:, 0], measure="product").fit(X))
    >>> grid.rows.tolist()
    [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    >>> grid.orders.tolist(), grid.kept.tolist()
    ([0, 1, 1, 2], [True, False, True, False])
    >>> grid.spectrum((1 + grid.rows @ grid.rows.T) ** 2).round(6).tolist()
    [3.0, 2.0, 2.0, 2.0]
    """

    def __init__(self, surrogate: FourierSurrogate) -> None:
        if not isinstance(surrogate, FourierSurrogate):
            raise TypeError(
                f"surrogate must be a fitted FourierSurrogate, such as an explainer's surrogate_; "
                f"got {type(surrogate).__name__}."
            )
        self._domain = surrogate._domain()
        if not surrogate.exact_:
            raise ValueError(
                "These bounds are for a truncation of exact coefficients, and this surrogate was "
                "fitted by least squares. Use selection='auto' on a small grid."
            )
        self._surrogate = copy(surrogate)  # a refit must not change this grid
        self.shape = self._domain.shape

    def __len__(self) -> int:
        return prod(self.shape)

    @property
    def rows(self) -> Any:
        """One row for each cell, in the container and dtypes of ``fit``."""
        game = self._surrogate._require_game()
        if len(self) * len(game.schema.columns) > MAX_TABLE:
            raise ValueError(
                f"{len(self):,} rows of {len(game.schema.columns):,} columns are past the limit "
                f"of {MAX_TABLE:,} values."
            )
        return game.data.table.mix(self._domain.cells(game)[0 : len(self)], game.schema.owner)

    @property
    def weights(self) -> np.ndarray:
        """The probability of each cell."""
        return self._domain.weights

    @property
    def orders(self) -> np.ndarray:
        """The number of features in each atom."""
        return reduce(np.add.outer, [np.arange(n).clip(max=1) for n in self.shape]).ravel()

    @property
    def kept(self) -> np.ndarray:
        """Whether the surrogate keeps each atom. It always keeps the constant."""
        expansion = self._domain.fit.expansion
        strides = len(self) // np.cumprod(self.shape)
        steps = np.append(expansion.basis.rank * strides[expansion.basis.player], 0)
        kept = np.zeros(len(self), bool)
        kept[0] = kept[steps[expansion.atoms].sum(axis=1)] = True
        return kept

    def spectrum(self, kernel: Any) -> np.ndarray:
        """Give the variance of each atom's coefficient under a Gaussian process.

        These are the kernel's eigenvalues where it is diagonal in the basis.

        Parameters
        ----------
        kernel : array-like of shape (n_cells, n_cells)
            The covariance of the process at ``rows``.
        """
        return self._covariance(kernel).diagonal().clip(0)

    def _covariance(self, kernel: Any) -> np.ndarray:
        """Turn the covariance of the values into that of the coefficients, axis by axis."""
        n = len(self)
        check_kernel_size(n)
        kernel = check_array(kernel, dtype=float, input_name="kernel")
        if kernel.shape != (n, n):
            raise ValueError(f"kernel has shape {kernel.shape}, but the grid has {n} cells.")
        slack = _ROUNDING * np.abs(kernel.diagonal()).max()
        if (kernel - kernel.T).max() > slack or kernel.diagonal().min() < -slack:
            raise ValueError("kernel must be symmetric and positive semi-definite.")
        basis = self._domain.fit.basis
        analyses = [
            basis.matrix(j) * mass[:, None] for j, mass in enumerate(self._domain.marginals)
        ]
        for analysis in 2 * analyses:
            kernel = kernel.reshape(len(analysis), -1).T @ analysis  # moves the axis to the end
        return kernel.reshape(n, n)


class GaussianProcessBounds:
    """How far a truncation moves the SHAP values of a model drawn from a Gaussian process.

    The truncation keeps the atoms in ``grid.kept``, and that set is taken as fixed before the
    draw. The surrogate's own model plays no other part. Each bound has shape
    ``(n_samples, n_features)``, and takes rows that lie on the grid.

    Parameters
    ----------
    grid : Grid
        The cells, and the atoms that are kept.
    kernel : array-like of shape (n_cells, n_cells) or (n_cells,)
        The covariance of a centred process at ``grid.rows``, for up to 4,096 cells. Or, for a
        kernel that is diagonal in the basis, the variance of each atom, for any grid.

    Attributes
    ----------
    eigenvalues : ndarray of shape (n_dropped_atoms,)
        The eigenvalues of the covariance of what the truncation drops. Their sum is the mean of
        its squared norm.

    Notes
    -----
    The bounds are (3.3), (3.4) and (3.8) of Morales. For a kernel that is not diagonal, the
    eigenvalues of (I - P) K (I - P) stand where the paper has s_k.

    Examples
    --------
    >>> import numpy as np
    >>> from fourier_shap import FourierSurrogate
    >>> from fourier_shap.bounds import GaussianProcessBounds, Grid
    >>> X = np.array([[-1, -1], [1, 1]])
    >>> grid = Grid(FourierSurrogate(lambda X: X.sum(axis=1), measure="product").fit(X))
    >>> GaussianProcessBounds(grid, 0.1**grid.orders).expected(X[:1]).round(6).tolist()
    [[0.05, 0.05]]
    """

    def __init__(self, grid: Grid, kernel: Any) -> None:
        if not isinstance(grid, Grid):
            raise TypeError(f"grid must be a Grid(surrogate); got {type(grid).__name__}.")
        self.grid = grid
        dropped = ~grid.kept
        if np.ndim(kernel) == 1:
            variances = check_array(kernel, dtype=float, ensure_2d=False, input_name="kernel")
            if len(variances) != len(grid):
                raise ValueError(
                    f"kernel has {len(variances)} variances, but the grid has {len(grid)} atoms."
                )
            eigenvalues, scale = variances[dropped], variances.max()
        else:
            covariance = grid._covariance(kernel)
            eigenvalues = np.linalg.eigvalsh(covariance[np.ix_(dropped, dropped)])
            scale = covariance.trace()
        if eigenvalues.min(initial=0) < -_ROUNDING * abs(scale):
            raise ValueError(
                f"kernel must be positive semi-definite; it gives a variance of "
                f"{eigenvalues.min():.3g}."
            )
        self.eigenvalues = eigenvalues.clip(0)

    def expected(self, X: Any) -> np.ndarray:
        """Bound the mean absolute error of each SHAP value."""
        return self.finite_width(X, 0.0)

    def high_probability(self, X: Any, delta: float = 0.05) -> np.ndarray:
        """Bound the absolute errors, all at once, with probability at least ``1 - delta``."""
        check_scalar(delta, "delta", Real, min_val=0, max_val=1, include_boundaries="neither")
        check_not_negative(delta, "delta")
        s, t = self.eigenvalues, np.log(2 / delta)
        # The tail of a weighted sum of chi-squares, from Laurent and Massart.
        energy = s.sum() + 2 * np.sqrt(t * (s @ s)) + 2 * t * s.max(initial=0)
        return self._weight_norms(X) * np.sqrt(energy)

    def finite_width(self, X: Any, epsilon: float) -> np.ndarray:
        """Bound the mean absolute error for a random network whose limit is this process.

        ``epsilon`` is the Wasserstein distance between the two, or a bound on it such as
        :meth:`RandomNetwork.distance_to_limit` estimates.
        """
        check_not_negative(epsilon, "epsilon")
        return self._weight_norms(X) * (np.sqrt(self.eigenvalues.sum()) + epsilon)

    def _weight_norms(self, X: Any) -> np.ndarray:
        domain = self.grid._domain
        return domain.weight_norms(domain.locate(self.grid._surrogate._read_input(X)))
