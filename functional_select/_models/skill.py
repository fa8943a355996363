"""The cross-validated skill of a model that we fitted. One with none is not worth preserving."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._data.sample import Sample
from .base import ModelObjective

_N_FOLDS = 5
# In standard errors above chance. Folds are fitted only until the skill is evident.
_SOME_SKILL, _EVIDENT_SKILL = 2.5, 3.5
_EVIDENT_R2 = 0.5
_FEW_REPEATS = 0.85  # specimens for each curve


class Skill:
    """Predictions for held-out specimens, made fold by fold as they are needed."""

    def __init__(self, objective: ModelObjective, sample: Sample, specimens: np.ndarray) -> None:
        self.objective, self.sample = clone(objective), sample
        self.by_class = objective._kind == "labels"
        self.truth = np.array(sample.y).reshape(len(specimens), -1)
        # Specimens are dealt out in the order of y, so that each fold spans its range.
        ranks = pd.factorize(self.truth[:, 0], sort=True)[0]
        dealt = pd.unique(specimens[np.argsort(ranks, kind="stable")])
        folds = np.argsort(dealt)[specimens] % _N_FOLDS
        self.folds = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        self.n_specimens = len(dealt)
        self.predicted: list[np.ndarray] = []

    def is_lacking(self, fitted: ModelObjective) -> bool:
        """Tell whether the model predicts no better than chance. False if that cannot be told."""
        # Our own models have a generalised cross-validation at hand, but repeats would fool it.
        trusted = self.n_specimens >= _FEW_REPEATS * len(self.truth)
        if trusted and fitted._gcv_r2 > max(_EVIDENT_R2, _EVIDENT_SKILL**2 / self.n_specimens):
            return False
        for count in range(1, len(self.folds) + 1):
            if not self._predict(count):
                return False
            if (margin := self._margin(count)) > _EVIDENT_SKILL:
                return False
        return margin < _SOME_SKILL

    def score(self) -> float:
        """Give the accuracy or the mean R² over all folds; NaN if the model fails on one."""
        if not self._predict(len(self.folds)):
            return np.nan
        truth, predicted = self._pairs(len(self.folds))
        if self.by_class:
            return float((truth == predicted).all(axis=1).mean())
        return float(self._r2(truth, predicted).mean())

    def _predict(self, n_folds: int) -> bool:
        while len(self.predicted) < n_folds:
            test = self.folds[len(self.predicted)]
            train = np.delete(np.arange(len(self.truth)), test)
            try:
                fitted = self.objective._fitted_copy(self.sample.take(train))
                predicted = fitted._call("predict", self.sample.curves[test])
                self.predicted = [*self.predicted, predicted.reshape(self.truth[test].shape)]
            except Exception:  # such as too few curves for its components, as in cross_val_score
                return False
        return True

    def _pairs(self, n_folds: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.concatenate(self.folds[:n_folds])
        return self.truth[rows], np.concatenate(self.predicted[:n_folds])

    def _r2(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        variances = self.truth.astype(np.float64).var(axis=0)
        errors = ((predicted - truth.astype(np.float64)) ** 2).mean(axis=0)
        return 1 - errors[variances > 0] / variances[variances > 0]

    def _margin(self, n_folds: int) -> float:
        """Give a correlation of truth and prediction, over its standard error under chance."""
        truth, predicted = self._pairs(n_folds)
        if not self.by_class:
            explained = self._r2(truth, predicted).max(initial=0)
            return float(np.sqrt(explained * len(truth)))
        # Cohen's kappa
        codes = pd.factorize(np.r_[truth.ravel(), predicted.ravel()])[0].reshape(2, -1)
        a, b = (np.bincount(row, minlength=codes.max() + 1) / len(row) for row in codes)
        chance = a @ b
        variance = (chance + chance**2 - (a * b) @ (a + b)) / codes.shape[1]
        excess = (codes[0] == codes[1]).mean() - chance
        return float(excess / np.sqrt(variance)) if variance > 1e-12 else 0.0
