"""Class labels and cluster numbers, which are names: what is explained is membership of each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .calls import as_numbers, xgboost_settings
from .layers import final_estimator, lineage, owner


@dataclass(frozen=True)
class Membership:
    """Turns labels into one indicator for each class; of two classes, for the second alone."""

    classes: list[list[Any] | None]  # for each column of the prediction; None if it holds numbers

    def __call__(self, predictions: np.ndarray) -> np.ndarray:
        blocks = [
            as_numbers(column[:, None]) if classes is None else _indicators(column, classes)
            for column, classes in zip(predictions.T, self.classes, strict=True)
        ]
        return np.hstack(blocks, dtype=float)

    def names(self) -> list[str]:
        if len(self.classes) == 1 and self.classes[0] is not None and len(self.classes[0]) != 2:
            return list(map(str, self.classes[0]))
        return names_by_target([classes or [0, 1] for classes in self.classes])


def find_membership(
    model: Any, predictions: np.ndarray, more: Callable[[], np.ndarray]
) -> Membership | None:
    """Tell labels from quantities. ``more()`` gives the predictions in which to find the names."""
    declared = _declared_classes(model, predictions)
    named = [
        _is_text(column) or (classes is not None and _is_whole(column))
        for column, classes in zip(predictions.T, declared, strict=True)
    ]
    if not any(named):
        return None
    found: list[list[Any] | None] = [None] * len(named)
    wider = None
    for k in np.flatnonzero(named):
        classes = declared[k] or []
        if not classes or not set(predictions[:, k].tolist()) <= set(classes):
            wider = np.concatenate([predictions, more()]) if wider is None else wider
            seen = pd.factorize(wider[:, k], sort=True)[1].tolist()
            classes = classes + [label for label in seen if label not in classes]
        found[k] = classes
    return Membership(found)


def classes_of(model: Any) -> Any:
    """Give a classifier's ``classes_``: an array, a list with one for each target, or None."""
    classes: Any = getattr(owner(model), "classes_", None)
    if isinstance(classes, list | tuple) and len(classes) and np.ndim(classes[0]):
        return list(classes)
    return np.asarray(classes) if np.ndim(classes) == 1 and np.size(classes) else None


def names_by_target(classes: list[Any]) -> list[str]:
    """Name the outputs of several targets: ``y0`` for two classes, else ``y1_a``, ``y1_b``..."""
    return [
        f"y{k}{suffix}"
        for k, labels in enumerate(classes)
        for suffix in ([""] if len(labels) == 2 else [f"_{label}" for label in labels])
    ]


def _declared_classes(model: Any, predictions: np.ndarray) -> list[list[Any] | None]:
    """Give each column's classes: None if it is no label, and empty if they are not declared."""
    width = predictions.shape[1]
    if owner(model) is not model and getattr(model, "__name__", "") != "predict":
        return [None] * width
    classes = classes_of(model)
    if isinstance(classes, list) and len(classes) == width:
        return [np.asarray(labels).tolist() for labels in classes]
    if width > 1:  # several labels at once come as indicators already
        return [None] * width
    return [
        classes.tolist() if isinstance(classes, np.ndarray) else _groups(final_estimator(model))
    ]


def _groups(final: Any) -> list[Any] | None:
    """Give the labels that a model without ``classes_`` can predict."""
    names = lineage(final)
    if "RegressorMixin" in names:
        return None
    if "BaseMixture" in names:
        return list(range(final.n_components))
    if "OutlierMixin" in names:
        return [-1, 1]
    if hasattr(final, "subcluster_labels_"):  # Birch
        return list(np.unique(final.subcluster_labels_).tolist())
    if hasattr(final, "cluster_centers_"):
        return list(range(len(final.cluster_centers_)))
    if isinstance(getattr(final, "n_clusters", None), int | np.integer):
        return list(range(final.n_clusters))
    if "ClusterMixin" in names:
        return list(np.unique(getattr(final, "labels_", [])).tolist())
    settings = xgboost_settings(final)
    if settings and settings["objective"]["name"] == "multi:softmax":
        return list(range(int(settings["learner_model_param"]["num_class"])))
    return [] if "ClassifierMixin" in names else None


def _is_text(column: np.ndarray) -> bool:
    return column.dtype.kind in "OSUT" and any(isinstance(cell, str | bytes) for cell in column)


def _is_whole(column: np.ndarray) -> bool:
    # Some classifiers predict scores, as those with an objective of the user's own do.
    return bool((as_numbers(column) % 1 == 0).all())


def _indicators(labels: np.ndarray, classes: list[Any]) -> np.ndarray:
    member = np.empty((len(labels), len(classes)), bool)
    for k, label in enumerate(classes):
        member[:, k] = labels == label
    known = member.any(axis=1)
    if not known.all():
        raise ValueError(
            f"The model predicted the label {labels[~known].tolist()[0]!r}, which is not among "
            f"those found in fit, {classes[:20]}. Add a row with that label to the background, or "
            "pass a function that returns one indicator or score for each class."
        )
    return member[:, 1:] if len(classes) == 2 else member
