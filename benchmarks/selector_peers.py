"""The usual ways to pick wavelengths. Each gives ``size`` column numbers."""

import numpy as np
from sklearn.cross_decomposition import PLSRegression

CARS_RUNS = 50  # as in the paper
CARS_RESTARTS = 3
CARS_SHARE = 0.8  # of the spectra, in each run


def press(X: np.ndarray, y: np.ndarray) -> float:
    """Give the leave-one-out sum of squares of least squares."""
    basis = np.linalg.qr(np.c_[np.ones(len(X)), X])[0]
    residuals = y - basis @ (basis.T @ y)
    return float(((residuals.T / (1 - (basis**2).sum(axis=1))) ** 2).sum())


def forward(X: np.ndarray, y: np.ndarray, size: int) -> list[int]:
    """Add, one at a time, the column that most lowers the leave-one-out error."""
    picks: list[int] = []
    for _ in range(size):
        others = [column for column in range(X.shape[1]) if column not in picks]
        picks.append(min(others, key=lambda column: press(X[:, [*picks, column]], y)))
    return picks


def spa(X: np.ndarray, y: np.ndarray, size: int) -> list[int]:
    """Follow Araújo et al., *The successive projections algorithm for variable selection*.

    A chain starts at each column, and the one with the least leave-one-out error wins.
    """
    centred = X - X.mean(axis=0)
    gram = centred.T @ centred

    def chain(first: int) -> list[int]:
        picks, left, factor = [first], gram.diagonal().copy(), np.zeros((size, len(gram)))
        for step in range(size - 1):  # a pivoted Cholesky factorisation makes the projections
            last = picks[-1]
            factor[step] = (gram[last] - factor[:, last] @ factor) / np.sqrt(left[last])
            left -= factor[step] ** 2
            picks.append(int(left.argmax()))
        return picks

    return min(map(chain, np.flatnonzero(gram.diagonal())), key=lambda c: press(X[:, c], y))


def cars(X: np.ndarray, y: np.ndarray, size: int, n_components: int) -> list[int]:
    """Follow Li et al., *Key wavelengths screening using competitive adaptive reweighted sampling*.

    The exponential schedule ends at ``size``. The subset of that size with the least
    leave-one-out error over a few restarts wins.
    """
    rng = np.random.default_rng(0)
    n_spectra, n_points = X.shape
    found = []
    for _ in range(CARS_RESTARTS):
        kept = np.arange(n_points)
        for count in np.geomspace(n_points, size, CARS_RUNS).round().astype(int):
            rows = rng.choice(n_spectra, int(CARS_SHARE * n_spectra), replace=False)
            pls = PLSRegression(min(n_components, len(kept)), scale=False)
            weights = np.linalg.norm(pls.fit(X[np.ix_(rows, kept)], y[rows]).coef_, axis=0)
            best = np.argsort(-weights)[:count]
            drawn = rng.choice(best, n_points, p=weights[best] / weights[best].sum())
            kept = kept[np.union1d(drawn, best[:size])]
            if len(kept) == size:
                break
        found.append(kept.tolist())
    return min(found, key=lambda columns: press(X[:, columns], y))


def scikit_fda(name: str, X: np.ndarray, y: np.ndarray, size: int) -> list[int]:
    """Run one of scikit-fda's selectors. Maxima hunting may find fewer than ``size``."""
    from skfda import FDataGrid
    from skfda.preprocessing.dim_reduction import variable_selection as fda

    maxima = fda.maxima_hunting.RelativeLocalMaximaSelector(max_points=size)
    selector = {
        "mRMR": fda.MinimumRedundancyMaximumRelevance(n_features_to_select=size),
        "maxima hunting": fda.MaximaHunting(local_maxima_selector=maxima),
        "recursive MH": fda.RecursiveMaximaHunting(max_features=size),
        "RKHS": fda.RKHSVariableSelection(n_features_to_select=size),
    }[name]
    grid = np.linspace(0, 1, X.shape[1])
    # Transforming a curve whose values are the column numbers reveals the picks.
    ruler = FDataGrid([np.arange(float(len(grid)))], grid)
    picks = selector.fit(FDataGrid(X, grid), y).transform(ruler)
    return np.ravel(picks).round().astype(int).tolist()
