"""What blinding must preserve: the output of a statistical procedure, and a loss on it."""

import copy
from abc import ABCMeta, abstractmethod
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from fourier_shap._runtime import is_fitted

from .._data.caller import Caller, fitted_layout
from .._data.containers import Layout, require_y
from .._data.numerics import is_constant
from .._data.sample import Sample

_FITTED_ADVICE = (
    "Give y, or a fitted model; wrap that in FrozenEstimator to keep its fit through "
    "cross-validation."
)


class Objective(BaseEstimator, metaclass=ABCMeta):
    """Base class for an objective of your own.

    Write :meth:`output`. The objective is then the mean of :meth:`loss` over the curves, divided
    by :meth:`scale`. Every method is given NumPy arrays, and curves of several channels have the
    shape (n_curves, n_channels, n_points).

    Examples
    --------
    >>> import numpy as np
    >>> from functional_select import BlindingSelector, Objective
    >>> class PeakHeight(Objective):
    ...     def output(self, X):
    ...         return X.max(axis=1)
    >>> curves = np.random.default_rng(0).normal(size=(100, 6)) + [0, 0, 0, 9, 0, 0]
    >>> BlindingSelector(PeakHeight()).fit(curves).get_support(indices=True)
    array([3])
    """

    # What the output stands for. Labels are preserved class by class.
    _kind: ClassVar[Literal["labels", "quantities"] | None] = None

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        """Learn whatever :meth:`output` needs from the training curves; by default nothing."""
        return self

    @abstractmethod
    def output(self, X: np.ndarray) -> np.ndarray:
        """Give what the procedure says of each curve: shape (n_curves,) or (n_curves, k)."""

    def loss(self, original: np.ndarray, blinded: np.ndarray) -> np.ndarray:
        """Give a non-negative loss for each pair of outputs; by default the squared distance."""
        gaps = np.subtract(blinded, original, dtype=np.float64).reshape(len(original), -1)
        return np.einsum("ij,ij->i", gaps, gaps)

    def scale(self, original: np.ndarray) -> float:
        """Give the divisor of the mean loss; by default the loss of always giving the mean."""
        mean = np.broadcast_to(original.mean(axis=0), original.shape)
        return float(self.loss(original, mean).mean())

    def threshold(self, tol: float, original: np.ndarray) -> float:
        """Give the error under which the search may stop; by default ``tol``."""
        return tol

    def _fitted_copy(self, sample: Sample) -> Self:
        """Fit a copy, knowing how the user holds the curves."""
        twin = copy.deepcopy(self)
        y = None if sample.y is None else np.asarray(sample.y)
        twin.fit(sample.layout.split_channels(sample.curves.copy()), y)
        return twin

    def _calibrate(self, original: np.ndarray) -> np.ndarray:
        """Learn from the training outputs, and give them as :meth:`output` will from now on."""
        return original

    def _errors_by_part(self, original: np.ndarray, blinded: np.ndarray) -> pd.Series | None:
        """Give the error of each class or response that must be preserved by itself, if any."""
        return None

    @property
    def _precision(self) -> float:
        """Give the relative rounding error of the curves that the procedure sees."""
        return float(np.finfo(np.float64).eps)

    @property
    def _score_method(self) -> str | None:
        """Name the method that gives the scores by which a model is likely to choose a label."""
        return None

    def _scores(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @property
    def _learnt_from_y(self) -> bool:
        """Tell whether we fitted a model that predicts ``y``."""
        return False


class ModelObjective(Objective):
    """An objective around a model, which is given curves in the form that it was fitted on."""

    estimator: Any

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a clone of the model on ``X, y``, unless the model is already fitted."""
        return self._bind(Sample.read(X, y, None, None))

    def _fitted_copy(self, sample: Sample) -> Self:
        return copy.copy(self)._bind(sample)  # clone would discard the fit of the model

    def _bind(self, sample: Sample) -> Self:
        self._supervised, self._gcv_r2 = False, 0.0
        model = self._model(sample)
        if self.estimator is not None and is_fitted(
            model, sample.layout.to_container(sample.curves)
        ):
            layout = fitted_layout(model, sample.layout, sample.curves.shape[1])
        else:
            self._supervised = _needs_y(model)
            if self._supervised:
                require_y(sample.y, type(self).__name__, _FITTED_ADVICE)
            model, layout = self._fit_model(model, sample)
        self._gcv_r2 = getattr(model, "_gcv_r2", self._gcv_r2)
        self.estimator_, self._caller = model, Caller(model, layout)
        return self

    @abstractmethod
    def _model(self, sample: Sample) -> Any:
        """Give the user's model or the default."""

    def _fit_model(self, model: Any, sample: Sample) -> tuple[Any, Layout]:
        return sample.fit_clone(model)

    def _call(self, method: str, X: np.ndarray) -> np.ndarray:
        return np.asarray(self._caller(method, X))

    @property
    def _precision(self) -> float:
        return self._caller.precision

    @property
    def _learnt_from_y(self) -> bool:
        return self._supervised and self._kind is not None


class ResponseObjective(ModelObjective):
    """An objective around a regressor. Separate responses are each divided by their spread."""

    _kind = "quantities"

    def _bind(self, sample: Sample) -> Self:
        self._response_labels = Layout.of(sample.y).labels
        self._units: np.ndarray | None = None
        return super()._bind(sample)

    @property
    def _separate(self) -> bool:
        return True

    def _calibrate(self, original: np.ndarray) -> np.ndarray:
        if self._separate and original.ndim == 2 and original.shape[1] > 1:
            self._units = np.where(is_constant(original), np.inf, original.std(axis=0))
        return self._in_units(original)

    def _in_units(self, predicted: np.ndarray) -> np.ndarray:
        return predicted if self._units is None else predicted / self._units

    def _errors_by_part(self, original: np.ndarray, blinded: np.ndarray) -> pd.Series | None:
        if self._units is None:
            return None
        labels = self._response_labels or ()
        index = list(labels) if len(labels) == len(self._units) else None
        return pd.Series(((blinded - original) ** 2).mean(axis=0), index)


def _needs_y(model: Any) -> bool:
    if not hasattr(model, "__sklearn_tags__"):
        return False
    tags = get_tags(model)
    return tags.target_tags.required or tags.estimator_type in ("classifier", "regressor")
