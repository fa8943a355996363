"""Feature selection for curves, by blinding."""

from ._display.error_path import ErrorPathDisplay
from ._display.selection import ImportanceDisplay, SelectionDisplay
from ._display.stability import StabilityDisplay
from ._features.levels import OccupationMeasure, UpCrossings
from ._features.positions import LocalAverages, PointValues
from ._features.whole import Moments, NormPowers
from ._models.base import Objective
from ._models.matching import MatchingError
from ._models.objectives import FunctionalRegressionError, PCAError, ScalarRegressionError
from ._models.pca import FunctionalPCA
from ._models.regression import FunctionalLinearRegression, FunctionOnFunctionRegression
from ._selector import BlindingSelector
from ._selector_cv import BlindingSelectorCV
from ._stability import Stability, selection_stability

__all__ = [
    "BlindingSelector",
    "BlindingSelectorCV",
    "ErrorPathDisplay",
    "FunctionOnFunctionRegression",
    "FunctionalLinearRegression",
    "FunctionalPCA",
    "FunctionalRegressionError",
    "ImportanceDisplay",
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
