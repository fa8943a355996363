"""Preserving the class or the cluster of each curve."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from fourier_shap._runtime import is_fitted

from .._data.containers import Layout, require_y
from .._data.grid import quadrature_weights
from .._data.sample import Sample
from .base import ModelObjective
from .pca import ComponentRegression, FunctionalPCA, weigh

_USUAL_COMPONENTS = 10
_CURVES_PER_COMPONENT = 3  # with fewer, discriminants cannot estimate their covariance
_NEAR_BEST = 0.01  # of an indicator's variance: further components must gain more than this


class MatchingError(ModelObjective):
    """The share of curves whose class or cluster changes when they are blinded.

    The search stops only when that share is under both ``tol`` and half of what always answering
    the largest class would score, and no class or cluster, however small, loses twice ``tol`` of
    its curves.

    Parameters
    ----------
    estimator : classifier, clusterer or callable, default=None
        A fitted model or a function is used as it is; an unfitted one is cloned and fitted.
        A clusterer with no ``predict`` must be unfitted, and a curve then takes the cluster of
        the nearest training curve. None is linear discriminant analysis on up to ten functional
        principal components, or on more if they predict some class better.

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

    _kind = "labels"

    def _model(self, sample: Sample) -> Any:
        if self.estimator is not None:
            if _only_clusters(self.estimator) and is_fitted(self.estimator):
                raise ValueError(
                    f"{type(self.estimator).__name__} has no predict, and its fitted labels cannot "
                    "be matched to these curves. Pass it unfitted."
                )
            return self.estimator
        y = sample.y
        require_y(y, type(self).__name__, "Give the class labels, or a clusterer as estimator.")
        labels = _as_labels(y)
        n_classes = len(pd.unique(labels))
        if not 1 < n_classes < len(labels):
            raise ValueError(
                f"y has {n_classes} class(es) among {len(labels)} curves. Give at least two "
                "classes with repeats, or use 'scalar_regression' if y is a quantity."
            )
        check_classification_targets(labels)
        count, self._gcv_r2 = _count_components(sample, labels)
        return make_pipeline(FunctionalPCA(count), LinearDiscriminantAnalysis())

    def _fit_model(self, model: Any, sample: Sample) -> tuple[Any, Layout]:
        if _only_clusters(model):
            clusters = sample.fit_clone(model, "fit_predict")[0]
            return sample._replace(y=clusters).fit_clone(KNeighborsClassifier(1))
        if self.estimator is None:
            sample = sample._replace(y=_as_labels(sample.y))
        return sample.fit_clone(model)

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

    def _errors_by_part(self, original: np.ndarray, blinded: np.ndarray) -> pd.Series:
        if original.ndim > 1:
            return pd.concat(dict(enumerate(map(self._errors_by_part, original.T, blinded.T))))
        codes, classes = pd.factorize(original, sort=True, use_na_sentinel=False)
        return pd.Series(np.bincount(codes, original != blinded) / np.bincount(codes), classes)

    @property
    def _score_method(self) -> str | None:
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


def _count_components(sample: Sample, labels: np.ndarray) -> tuple[int, float]:
    """Give the usual count, or as many as some class's indicator needs, and the best one's R²."""
    indicators = pd.get_dummies(labels).to_numpy(np.float64)
    spare = len(labels) - indicators.shape[1]
    usual = int(np.clip(spare // _CURVES_PER_COMPONENT, 1, _USUAL_COMPONENTS))
    n_channels = sample.layout.n_channels
    quadrature = np.tile(quadrature_weights(sample.grid.points), n_channels or 1)
    centred = weigh(sample.curves, quadrature, n_channels)[0]
    errors = ComponentRegression(centred, indicators).errors()[usual - 1 :]
    if not len(errors):
        return usual, 0.0
    enough = errors <= errors.min(axis=0) + _NEAR_BEST
    extra = int(enough.argmax(axis=0).max())
    return usual + extra, float(1 - errors[extra].min())


def _as_labels(y: Any) -> np.ndarray:
    labels = column_or_1d(y)
    if pd.isna(labels).any():
        raise ValueError(f"y has a missing label (NaN) in row {pd.isna(labels).argmax()}.")
    return np.array(labels.tolist())  # numbers held as objects become numbers


def _only_clusters(model: Any) -> bool:
    return hasattr(model, "fit_predict") and not hasattr(model, "predict")
