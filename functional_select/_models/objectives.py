"""Preserving numbers: principal component scores, predictions and predicted curves."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fourier_shap._runtime import check_option

from .._data.grid import quadrature_weights, read_grid
from .._data.sample import Sample
from .base import ModelObjective, Objective, ResponseObjective
from .matching import MatchingError
from .pca import FunctionalPCA
from .regression import FunctionalLinearRegression, FunctionOnFunctionRegression


class PCAError(ModelObjective):
    """The squared change in the principal component scores, over their variance.

    Parameters
    ----------
    n_components : int or float, default=3
        The components to preserve, as in :class:`FunctionalPCA`.
    estimator : transformer, default=None
        A reduction to use in place of :class:`FunctionalPCA`, fitted or not; ``n_components`` is
        then ignored.

    Attributes
    ----------
    estimator_ : object
        The fitted reduction.

    Examples
    --------
    >>> import numpy as np
    >>> from functional_select import BlindingSelector, PCAError
    >>> curves = np.random.default_rng(0).normal(size=(100, 5)) * [1, 1, 9, 1, 1]
    >>> BlindingSelector(PCAError(1)).fit(curves).get_support(indices=True)
    array([2])
    """

    def __init__(self, n_components: float = 3, *, estimator: Any = None) -> None:
        self.n_components = n_components
        self.estimator = estimator

    def _model(self, sample: Sample) -> Any:
        return FunctionalPCA(self.n_components) if self.estimator is None else self.estimator

    def output(self, X: np.ndarray) -> np.ndarray:
        """Give the scores of each curve."""
        return self._call("transform", X).astype(np.float64)


class ScalarRegressionError(ResponseObjective):
    """The squared change in a regressor's predictions, over their variance.

    Several responses count alike whatever their units, and the search stops only when the error
    of each is under twice ``tol``.

    Parameters
    ----------
    estimator : regressor or callable, default=None
        A fitted model or a function is used as it is; an unfitted one is cloned and fitted.
        None is :class:`FunctionalLinearRegression`.

    Attributes
    ----------
    estimator_ : object
        The fitted model.

    Examples
    --------
    >>> import numpy as np
    >>> from functional_select import BlindingSelector, ScalarRegressionError
    >>> curves = np.random.default_rng(0).normal(size=(200, 10))
    >>> objective = ScalarRegressionError(lambda X: X[:, 2] - X[:, 7])
    >>> BlindingSelector(objective).fit(curves).get_support(indices=True)
    array([2, 7])
    """

    def _model(self, sample: Sample) -> Any:
        return FunctionalLinearRegression() if self.estimator is None else self.estimator

    def output(self, X: np.ndarray) -> np.ndarray:
        """Give the prediction for each curve; in a selector, several each over its spread."""
        return self._in_units(self._call("predict", X).astype(np.float64))


class FunctionalRegressionError(ResponseObjective):
    """The squared L2 change in a model's predicted curves, over their variance.

    Parameters
    ----------
    estimator : regressor or callable, default=None
        A model that predicts one curve for each curve, fitted or not. None is
        :class:`FunctionOnFunctionRegression`.
    response_grid : array-like of shape (n_response_points,), default=None
        Where the responses were sampled. None takes the model's own, else the positions in the
        column labels of ``y``, else 0, 1, 2, ... Labels with no positions name separate
        responses, which count alike as in :class:`ScalarRegressionError`.

    Attributes
    ----------
    estimator_ : object
        The fitted model.
    response_grid_ : ndarray of shape (n_response_points,)
        The grid of the responses.

    Examples
    --------
    >>> import numpy as np
    >>> from functional_select import BlindingSelector, FunctionalRegressionError
    >>> curves = np.random.default_rng(0).normal(size=(200, 10))
    >>> responses = np.outer(curves[:, 4], np.linspace(0, 1, 30))
    >>> selector = BlindingSelector(FunctionalRegressionError()).fit(curves, responses)
    >>> selector.get_support(indices=True)
    array([4])
    """

    def __init__(self, estimator: Any = None, *, response_grid: ArrayLike | None = None) -> None:
        self.estimator = estimator
        self.response_grid = response_grid

    def _model(self, sample: Sample) -> Any:
        if self.estimator is None:
            return FunctionOnFunctionRegression(response_grid=self.response_grid)
        return self.estimator

    def _bind(self, sample: Sample) -> Self:
        super()._bind(sample)
        given, labels = self.response_grid, self._response_labels
        if given is None and getattr(self.estimator_, "response_grid", None) is not None:
            given = self.estimator_.response_grid_
        width = self._call("predict", sample.curves[:1].copy()).size
        self._response = read_grid(given, labels, width, "response_grid")
        self.response_grid_ = self._response.points
        if not self._response.known:
            self.response_grid_ = getattr(self.estimator_, "response_grid_", self.response_grid_)
        return self

    @property
    def _separate(self) -> bool:
        return self._response_labels is not None and not self._response.known

    def output(self, X: np.ndarray) -> np.ndarray:
        """Give the predicted curves, weighted so that their Euclidean distance is the L2 one."""
        predicted = self._call("predict", X).reshape(len(X), -1)
        if self._separate:
            return self._in_units(predicted.astype(np.float64))
        return predicted * np.sqrt(quadrature_weights(self.response_grid_))


_SHORTHANDS: dict[str, type[Objective]] = {
    "matching": MatchingError,
    "pca": PCAError,
    "scalar_regression": ScalarRegressionError,
    "functional_regression": FunctionalRegressionError,
}


def read_objective(objective: Any) -> Objective:
    """Give the objective that a selector's parameter stands for."""
    if isinstance(objective, str):
        check_option(objective, "objective", list(_SHORTHANDS))
        return _SHORTHANDS[objective]()
    if not isinstance(objective, Objective):
        raise TypeError(
            f"objective must be an Objective or the name of one; got {objective!r}. "
            "Wrap a model, as in MatchingError(model) or ScalarRegressionError(model)."
        )
    return objective
