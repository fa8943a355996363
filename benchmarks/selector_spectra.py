"""Pick wavelengths of real spectra, refit least squares on them, and measure the held-out RMSE.

Our selector and CARS are given a PLS model whose size is cross-validated on the training part.
Classes are regressed as indicators. Mayonnaise and Coffee took no part in tuning. Needs scikit-fda.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Memory
from scipy.signal import savgol_filter
from scipy.stats import gmean
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, GroupShuffleSplit

from functional_select import BlindingSelector, ScalarRegressionError

from . import selector_peers as peers
from .common import print_table
from .selector_common import load, start

SIZES = {"tecator": 5, "protein": 5, "gasoline": 5, "soil": 8, "mayonnaise": 8, "Coffee": 5}
UNTUNED = ["mayonnaise", "Coffee"]
OURS = ["auto", "linear", "neighbors"]
PEERS = ["forward", "SPA", "CARS", "mRMR", "maxima hunting", "recursive MH"]
MAX_COMPONENTS = 20


class Sample(NamedTuple):
    X: np.ndarray
    y: np.ndarray  # a quantity, or the indicators of classes
    target: np.ndarray  # the quantity, or the numbers of the classes
    specimens: np.ndarray

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(*(part[rows] for part in self))


def splits(folder: Path, name: str, derivative: bool, count: int) -> list[tuple[Sample, Sample]]:
    """Hold out 30% of the specimens. Copies and repeat scans stay on one side."""
    X, y, _ = load(folder, name)
    specimens = np.unique(X, axis=0, return_inverse=True)[1]
    if name == "mayonnaise":
        specimens = np.arange(len(X)) // 3
    if derivative:
        X = savgol_filter(X, 11, 2, deriv=1)
    target = y
    if name in UNTUNED:
        target = np.unique(y, return_inverse=True)[1]
        y = np.eye(target.max() + 1)[target] if target.max() > 1 else target.astype(float)
    sample = Sample(X, y, target, specimens)
    parts = GroupShuffleSplit(count, test_size=0.3, random_state=0).split(X, y, specimens)
    return [(sample.take(train), sample.take(test)) for train, test in parts]


def pls_size(X: np.ndarray, y: np.ndarray, specimens: np.ndarray) -> int:
    errors = np.zeros(MAX_COMPONENTS)
    for train, test in GroupKFold(5).split(X, y, specimens):
        pls = PLSRegression(MAX_COMPONENTS, scale=False).fit(X[train], y[train])
        terms = pls.transform(X[test])[:, :, None] * pls.y_loadings_.T
        gaps = terms.cumsum(axis=1) - (y[test] - y[train].mean(axis=0)).reshape(len(test), 1, -1)
        errors += (gaps**2).sum(axis=(0, 2))
    return int(errors.argmin()) + 1


def pick(method: str, train: Sample, size: int, n_components: int) -> Any:
    X, y, target, specimens = train
    if method in OURS:
        objective = ScalarRegressionError(PLSRegression(n_components, scale=False).fit(X, y))
        selector = BlindingSelector(objective, blinding=method, n_features_to_select=size)
        return selector.fit(X, groups=specimens).get_support(indices=True)
    if method == "CARS":
        return peers.cars(X, y, size, n_components)
    if method in ("forward", "SPA"):
        return getattr(peers, method.lower())(X, y, size)
    return peers.scikit_fda(method, X, target, size)


def rmse(train: Sample, test: Sample, columns: Any) -> float:
    model = LinearRegression().fit(train.X[:, columns], train.y)
    return float(np.sqrt(np.mean((model.predict(test.X[:, columns]) - test.y) ** 2)))


def rows(folder: Path, names: list[str], count: int, memory: Memory) -> Iterator[list[Any]]:
    table = {}
    for name in names:
        for derivative in (False, True):
            errors = []
            for train, test in splits(folder, name, derivative, count):
                job = (train, SIZES[name], memory.cache(pls_size)(*train[:2], train.specimens))
                picks = [memory.cache(pick)(method, *job) for method in OURS + PEERS]
                errors.append([rmse(train, test, columns) for columns in picks])
            table[name, derivative] = means = np.mean(errors, axis=0)
            yield [name, "derivative" if derivative else "raw", SIZES[name], *means]
    for label, chosen in [("all", names), ("not tuned on", set(names) & set(UNTUNED))]:
        if chosen:
            means = gmean([row for (name, _), row in table.items() if name in chosen])
            yield [f"**auto / each**, {label}", "", "", *(f"{r:.3f}" for r in means[0] / means)]


def main() -> None:
    args = start(__doc__, cache={"type": Path, "help": "a folder that keeps picks, to resume"})
    warnings.filterwarnings("ignore", module="skfda|dcor")
    names, count = (["tecator"], 2) if args.quick else (list(SIZES), 10)
    print_table(
        f"Held-out RMSE of least squares on the picks, mean of {count} splits",
        ["spectra", "form", "picks", *OURS, *PEERS],
        rows(args.data, names, count, Memory(args.cache, verbose=0)),
    )


if __name__ == "__main__":
    main()
