"""What blinding must preserve: the output of a statistical procedure, and a loss on it."""

from abc import ABCMeta, abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from fourier_shap._runtime import fitted_model, is_fitted

from ._composite import share_grid
from ._curves import Layout, require_y
from ._grid import quadrature_weights, resolve_grid
from ._pca import FunctionalPCA
from ._regression import FunctionalLinearRegression, FunctionOnFunctionRegression

_DISCRIMINANT_COMPONENTS = 10


class Objective(BaseEstimator, metaclass=ABCMeta):
    """Base class for an objective of your own.

    Write :meth:`output`. The objective is then the mean of :meth:`loss` over the curves, divided
    by :meth:`scale`. Every method is given NumPy arrays.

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

    def _bind(self, curves: np.ndarray, y: Any, layout: Layout, grid: np.ndarray) -> Self:
        """Fit, knowing how the user holds the curves."""
        self.fit(curves, None if y is None else np.asarray(y))
        return self


class ModelObjective(Objective):
    """An objective around a model, which is given curves in the container it was fitted on."""

    estimator: Any

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a clone of the model on ``X, y``, unless the model is already fitted."""
        curves, layout = np.array(X, dtype=np.float64), Layout.of(X)
        return self._bind(curves, y, layout, resolve_grid(None, layout.labels, curves.shape[1]))

    def _bind(self, curves: np.ndarray, y: Any, layout: Layout, grid: np.ndarray) -> Self:
        model = self._model(curves, y)
        if is_fitted(model, layout.dress(curves)):
            self._layout = _layout_for(model, layout)
            self.estimator_ = model
            return self
        if hasattr(model, "__sklearn_tags__") and _needs_y(model):
            require_y(y, type(self).__name__, _FITTED_ADVICE)
        model = clone(model)
        share_grid(model, grid)
        self._layout = layout
        self.estimator_ = self._fit_model(model, layout.dress(curves), y)
        return self

    @abstractmethod
    def _model(self, curves: np.ndarray, y: Any) -> Any:
        """Give the user's model or the default."""

    def _fit_model(self, model: Any, X: Any, y: Any) -> Any:
        return fitted_model(model, X, y)

    def _call(self, method: str, X: np.ndarray) -> np.ndarray:
        function = getattr(self.estimator_, method, self.estimator_)
        if not callable(function):
            raise TypeError(
                f"{type(self).__name__} needs a function or a model with {method}; "
                f"got {self.estimator_!r}."
            )
        return np.asarray(function(self._layout.dress(X)))


class MatchingError(ModelObjective):
    """The share of curves whose class or cluster changes when they are blinded.

    The search stops only when that share is under both ``tol`` and half of what always answering
    the largest class would score, so that a rare class cannot be ignored.

    Parameters
    ----------
    estimator : classifier, clusterer or callable, default=None
        A fitted model or a function is used as it is; an unfitted one is cloned and fitted.
        A clusterer with no ``predict`` must be unfitted, and a curve then takes the cluster of
        the nearest training curve. None is up to ten functional principal components followed by
        linear discriminant analysis.

    Attributes
    ----------
    estimator_ : object
        The fitted model.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.cluster import KMeans
    >>> from functional_select import BlindingSelector, MatchingError
    >>> curves = np.random.default_rng(0).normal(size=(60, 8))
    >>> curves[:30, 5] += 10
    >>> selector = BlindingSelector(MatchingError(KMeans(2, random_state=0))).fit(curves)
    >>> selector.get_support(indices=True), selector.error_
    (array([5]), 0.0)
    """

    def _model(self, curves: np.ndarray, y: Any) -> Any:
        if self.estimator is not None:
            if _only_clusters(self.estimator) and is_fitted(self.estimator):
                raise ValueError(
                    f"{type(self.estimator).__name__} has no predict, and its fitted labels cannot "
                    "be matched to these curves. Pass it unfitted."
                )
            return self.estimator
        require_y(y, type(self).__name__, "Give the class labels, or a clusterer as estimator.")
        labels = _as_labels(y)
        n_classes = len(pd.unique(labels))
        if not 1 < n_classes < len(labels):
            raise ValueError(
                f"y has {n_classes} class(es) among {len(labels)} curves. Give at least two "
                "classes with repeats, or use 'scalar_regression' if y is a quantity."
            )
        check_classification_targets(labels)
        # Discriminants need several curves for each component to estimate their covariance.
        count = np.clip((len(curves) - n_classes) // 3, 1, _DISCRIMINANT_COMPONENTS)
        return make_pipeline(FunctionalPCA(int(count)), LinearDiscriminantAnalysis())

    def _fit_model(self, model: Any, X: Any, y: Any) -> Any:
        if _only_clusters(model):
            return KNeighborsClassifier(1).fit(X, model.fit_predict(X))
        return fitted_model(model, X, _as_labels(y) if self.estimator is None else y)

    def output(self, X: np.ndarray) -> np.ndarray:
        """Give the label of each curve."""
        labels = self._call("predict", X)
        if labels.dtype.kind == "f" and (labels % 1).any():
            raise ValueError(
                "MatchingError needs labels, but the model predicts continuous values. "
                "Use ScalarRegressionError for a regressor or a probability."
            )
        return labels[:, 0] if labels.shape[1:] == (1,) else labels

    def loss(self, original: np.ndarray, blinded: np.ndarray) -> np.ndarray:
        """Give 1 for each label that changed, and 0 for the others."""
        changed = original != blinded
        return (changed if changed.ndim == 1 else changed.any(axis=1)).astype(np.float64)

    def scale(self, original: np.ndarray) -> float:
        """Give 1, as a rate needs no rescaling."""
        return 1.0

    def threshold(self, tol: float, original: np.ndarray) -> float:
        """Give ``tol``, or half the share of curves outside the largest class if that is less."""
        largest = pd.DataFrame(original).value_counts().max()
        return min(tol, float(1 - largest / len(original)) / 2)

    @property
    def _score_method(self) -> str | None:
        """Name the method that gives the scores by which the model is likely to decide."""
        methods = ["decision_function", "predict_proba"]
        if hasattr(self.estimator_, "fit_predict"):
            methods.append("transform")  # a clusterer's distances to its centres
        return next((name for name in methods if hasattr(self.estimator_, name)), None)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        method = str(self._score_method)
        scores = self._call(method, X).astype(np.float64).reshape(len(X), -1)
        if method == "transform":
            scores = -(scores**2)
        # Removing what all classes share makes squared distances to centres affine.
        return scores if scores.shape[1] == 1 else scores - scores.mean(axis=1, keepdims=True)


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

    def _model(self, curves: np.ndarray, y: Any) -> Any:
        return FunctionalPCA(self.n_components) if self.estimator is None else self.estimator

    def output(self, X: np.ndarray) -> np.ndarray:
        """Give the scores of each curve."""
        return self._call("transform", X).astype(np.float64)


class ScalarRegressionError(ModelObjective):
    """The squared change in a regressor's predictions, over their variance.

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

    def _model(self, curves: np.ndarray, y: Any) -> Any:
        return FunctionalLinearRegression() if self.estimator is None else self.estimator

    def output(self, X: np.ndarray) -> np.ndarray:
        """Give the prediction for each curve."""
        return self._call("predict", X).astype(np.float64)


class FunctionalRegressionError(ModelObjective):
    """The squared L2 change in a model's predicted curves, over their variance.

    Parameters
    ----------
    estimator : regressor or callable, default=None
        A model that predicts one curve for each curve, fitted or not. None is
        :class:`FunctionOnFunctionRegression`.
    response_grid : array-like of shape (n_response_points,), default=None
        Where the responses were sampled. None takes the model's own, else the column labels of
        ``y`` if they read as numbers, else 0, 1, 2, ...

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

    def _model(self, curves: np.ndarray, y: Any) -> Any:
        if self.estimator is None:
            return FunctionOnFunctionRegression(response_grid=self.response_grid)
        return self.estimator

    def _bind(self, curves: np.ndarray, y: Any, layout: Layout, grid: np.ndarray) -> Self:
        sample = curves[:1].copy()
        super()._bind(curves, y, layout, grid)
        given = self.response_grid
        if given is None:
            given = getattr(self.estimator_, "response_grid_", None)
        width = self._call("predict", sample).size
        self.response_grid_ = resolve_grid(given, Layout.of(y).labels, width, "response_grid")
        return self

    def output(self, X: np.ndarray) -> np.ndarray:
        """Give the predicted curves, weighted so that their Euclidean distance is the L2 one."""
        predicted = self._call("predict", X).reshape(len(X), -1)
        return predicted * np.sqrt(quadrature_weights(self.response_grid_))


OBJECTIVES: dict[str, type[Objective]] = {
    "matching": MatchingError,
    "pca": PCAError,
    "scalar_regression": ScalarRegressionError,
    "functional_regression": FunctionalRegressionError,
}

_FITTED_ADVICE = (
    "Give y, or a fitted model; wrap that in FrozenEstimator to keep its fit through "
    "cross-validation."
)


def _as_labels(y: Any) -> np.ndarray:
    labels = column_or_1d(y)
    if pd.isna(labels).any():
        raise ValueError(f"y has a missing label (NaN) in row {pd.isna(labels).argmax()}.")
    return np.array(labels.tolist())  # numbers held as objects become numbers


def _needs_y(model: Any) -> bool:
    tags = get_tags(model)
    return tags.target_tags.required or tags.estimator_type in ("classifier", "regressor")


def _only_clusters(model: Any) -> bool:
    return hasattr(model, "fit_predict") and not hasattr(model, "predict")


def _layout_for(model: Any, layout: Layout) -> Layout:
    """Choose the container for a fitted model: one that was fitted on arrays warns of names."""
    named = all(isinstance(label, str) for label in layout.labels or ())
    if named and hasattr(model, "n_features_in_") and not hasattr(model, "feature_names_in_"):
        return Layout()
    return layout
