"""A fitted objective, with what it says of the training curves."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fourier_shap._runtime import require_unchanged, same_outputs

from .._data.containers import Layout
from .._data.exclusions import class_codes
from .._data.numerics import batches, is_constant
from .base import Objective

_CALL_CELLS = 2**20
_N_PROBES = 64
_FAIR_SHARE = 0.5  # of an equal share: the least that a class weighs when subsets are ranked


@dataclass(frozen=True)
class Target:
    """The outputs that blinding must reproduce."""

    objective: Objective
    layout: Layout
    curves: np.ndarray
    original: np.ndarray
    scale: float
    classes: np.ndarray | None  # the outputs as numbers from 0, if they are labels

    @classmethod
    def of(cls, objective: Objective, curves: np.ndarray, layout: Layout) -> "Target":
        target = cls(objective, layout, curves, np.empty(0), 1.0, None)
        original = target.outputs(curves)
        _refuse_constant(objective, original)
        original = objective._calibrate(original)
        scale = objective.scale(original)
        if not 0 < scale < np.inf:
            raise ValueError(f"The objective's scale must be positive and finite; got {scale}.")
        classes = class_codes(original) if objective._kind == "labels" else None
        return replace(target, original=original, scale=scale, classes=classes)

    def call(self, curves: np.ndarray) -> np.ndarray:
        """Give the output for each of some curves, which the model may overwrite."""
        return np.asarray(self.objective.output(self.layout.split_channels(curves)))

    def outputs(self, curves: np.ndarray) -> np.ndarray:
        """Give the output for each of any number of curves, which are left as they are."""
        result = _in_batches(self.call, curves)
        if len(result) != len(curves):
            raise ValueError(
                f"The model gave {len(result)} outputs for {len(curves)} curves; it must give one "
                "each."
            )
        return result.astype(np.float64) if result.dtype.kind == "f" else result

    def indicators(self) -> np.ndarray:
        """Give a column of zeros and ones for each class."""
        return np.ascontiguousarray(pd.get_dummies(self.classes), dtype=np.float64)

    def scores(self) -> np.ndarray | None:
        """Give the scores behind each label, or else its indicators; None for other outputs."""
        if self.classes is None:
            return None
        if self.objective._score_method is not None and self.original.ndim == 1:
            scores = _in_batches(self.objective._scores, self.curves)
            if np.isfinite(scores).all():
                return np.ascontiguousarray(scores)
        return self.indicators()

    def weights(self) -> np.ndarray | None:
        """Give weights of mean 1 that lift rare classes, or None if no class is rare."""
        if self.classes is None:
            return None
        counts = np.bincount(self.classes)
        lifts = np.maximum(1, _FAIR_SHARE * counts.mean() / counts)
        return None if lifts.max() == 1 else lifts[self.classes] / lifts[self.classes].mean()

    def check_unchanged(self) -> None:
        """Call the model on a few training curves. It is the user's, who may refit it."""
        probes = slice(None, None, 1 + len(self.curves) // _N_PROBES)
        if not same_outputs(self.original[probes], self.outputs(self.curves[probes])):
            # Single precision can round otherwise in another batch, so repeat the first call.
            require_unchanged(same_outputs(self.original, self.outputs(self.curves)))


def _in_batches(function: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> np.ndarray:
    """Call a function on copies, as a model may write to its input."""
    parts = batches(len(X), 1 + _CALL_CELLS // X.shape[1])
    return np.concatenate([np.atleast_1d(function(X[rows].copy())) for rows in parts])


def _refuse_constant(objective: Objective, original: np.ndarray) -> None:
    if original.dtype.kind == "f" and not np.isfinite(original).all():
        raise ValueError("The model gives NaN or infinity for some training curves.")
    same = is_constant(original) if original.dtype.kind == "f" else original == original[0]
    if np.all(same):
        raise ValueError(
            f"The model of {type(objective).__name__} gives the same output for every curve, so "
            "any subset would preserve it. Use a model that tells the curves apart; for a rare "
            "class, try class weights."
        )
