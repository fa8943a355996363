"""Feature selection for curves, by blinding."""

from ._display import ErrorPathDisplay, SelectionDisplay, StabilityDisplay
from ._features import (
    LocalAverages,
    Moments,
    NormPowers,
    OccupationMeasure,
    PointValues,
    UpCrossings,
)
from ._objectives import (
    FunctionalRegressionError,
    MatchingError,
    Objective,
    PCAError,
    ScalarRegressionError,
)
from ._pca import FunctionalPCA
from ._regression import FunctionalLinearRegression, FunctionOnFunctionRegression
from ._selector import BlindingSelector
from ._stability import Stability, selection_stability

__all__ = [
    "BlindingSelector",
    "ErrorPathDisplay",
    "FunctionOnFunctionRegression",
    "FunctionalLinearRegression",
    "FunctionalPCA",
    "FunctionalRegressionError",
    "LocalAverages",
    "MatchingError",
    "Moments",
    "NormPowers",
    "Objective",
    "OccupationMeasure",
    "PCAError",
    "PointValues",
    "ScalarRegressionError",
    "SelectionDisplay",
    "Stability",
    "StabilityDisplay",
    "UpCrossings",
    "selection_stability",
]
