"""Error and coverage with default settings, on real frames with their strings and gaps.

    python -m benchmarks.accuracy --data FOLDER

The joint measure's truth is enumeration. The product measure's background has up to 100^12
cells, so its truth is the closed form of trees and kernels, and is sampled for the network.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from fourier_shap import FourierShapExplainer

from .cases import N_BACKGROUND, make_model, output_function, read_table
from .common import print_table
from .truth import Truth, enumerated, sampled

N_TRAIN, N_ROWS = 1500, 12


def measure(folder: Path) -> Iterator[list[Any]]:
    for table in ("stroke", "california", "adult"):
        X, y = read_table(table, folder)
        X = X.drop(columns=["fnlwgt", "education"], errors="ignore").sample(frac=1, random_state=0)
        background, rows = X[:N_BACKGROUND], X[-N_ROWS:]
        text = [name for name in X if X[name].dtype.kind not in "iuf"]
        for kind in ("network", "forest", "boosted", "svm"):
            columns = make_column_transformer(
                (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text),
                remainder=make_pipeline(SimpleImputer(), StandardScaler()),
            )
            model = make_pipeline(columns, make_model(kind, table == "california"))
            model.fit(X[:N_TRAIN], y[X.index[:N_TRAIN]])
            output = FourierShapExplainer(model).fit(background).output_
            function, cells = output_function(model, output), []
            for name in ("joint", "product"):
                if name == "joint":
                    truth = enumerated(function, background, rows)
                elif kind == "network":
                    truth = sampled(function, background, rows, name)
                else:
                    exact = FourierShapExplainer(model, measure=name, tol=0).fit(background)
                    truth = Truth(exact.shap_values(rows), np.zeros(N_ROWS))
                for given in (partial(function), model):  # a partial is opaque
                    result = FourierShapExplainer(given, measure=name).fit(background)(rows)
                    covered = np.mean(
                        np.abs(result.values - truth.values) <= 1.96 * result.error_std + 1e-9
                    )
                    sampling = f", {covered:.0%}" if result.error_std.any() else ""
                    cells.append(f"{truth.error_of(result.values):.2%}{sampling}")
            yield [f"{table}/{kind}/{output}", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    header = ["case", "joint: function", "estimator", "product: function", "estimator"]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        print_table("Accuracy on real frames", header, measure(parser.parse_args().data))


if __name__ == "__main__":
    main()
