"""Small functions of raw scores: links, votes and calibration. They are classes, to be pickled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import softmax

from ..layers import final_estimator
from ..links import find_links
from ..network import sigmoid
from .parts import Head, Structure


@dataclass(frozen=True)
class Chain:
    heads: tuple[Head, ...]

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        for head in self.heads:
            scores = head(scores)
        return scores


@dataclass(frozen=True)
class Product:
    matrix: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self.matrix


@dataclass(frozen=True)
class Calibrated:
    """The calibrators of one fold: one for each class, or one for all."""

    calibrators: list[Any]
    n_classes: int

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        first = self.calibrators[0]
        if type(first).__name__ == "_TemperatureScaling":
            return np.asarray(first.predict(scores))
        if self.n_classes == 2:
            return both_classes(first.predict(scores[:, -1])[:, None])
        p = np.column_stack([c.predict(s) for c, s in zip(self.calibrators, scores.T, strict=True)])
        total = p.sum(axis=1, keepdims=True)
        return np.divide(p, total, out=np.full(p.shape, 1 / self.n_classes), where=total > 0)


@dataclass(frozen=True)
class InverseTransform:
    transformer: Any

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(self.transformer.inverse_transform(scores), float).reshape(
            len(scores), -1
        )


@dataclass(frozen=True)
class Scored:
    """A structure as the head of another."""

    structure: Structure

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.structure.scores(scores)


def both_classes(p: np.ndarray) -> np.ndarray:
    pair = np.empty((len(p), 2))
    pair[:, 0], pair[:, 1] = 1 - p[:, 0], p[:, 0]
    return pair


def candidate_links(model: Any, scores: np.ndarray, wanted: np.ndarray) -> Iterator[Head]:
    """Yield the functions that may take a model's raw scores to what one of its methods returns."""
    yield from (Chain(()), np.exp, sigmoid, _softmax, _two_sided_sigmoid, _votes_of_pairs)
    # A mean of trees, where their library reports the sum.
    if scores.shape == wanted.shape and np.ptp(wanted) > 0 and scores.any():
        yield Product(np.eye(scores.shape[1]) * np.vdot(scores, wanted) / np.vdot(scores, scores))
    if wanted.min() >= 0 and wanted.max() <= 1:  # through a scale, or one against the rest
        pair = wanted.shape[1] == 2 and scores.shape[1] == 1
        single = (wanted == wanted.astype(np.float32)).all()
        precision: Any = np.finfo(np.float32 if single else np.float64)
        for logits in find_links(final_estimator(model), scores, wanted[:, pair:], precision):
            yield Chain((logits, _two_sided_sigmoid if pair else sigmoid))


def _softmax(scores: np.ndarray) -> np.ndarray:
    return softmax(scores, axis=1)


def _two_sided_sigmoid(scores: np.ndarray) -> np.ndarray:
    return scores if scores.shape[1] > 1 else both_classes(sigmoid(scores))


def _votes_of_pairs(scores: np.ndarray) -> np.ndarray:
    """Give an SVC's score for each class: its votes, and its summed margins squashed into ±1/3."""
    n_classes = round((1 + np.sqrt(1 + 8 * scores.shape[1])) / 2)
    sides = np.eye(n_classes)[np.array(list(combinations(range(n_classes), 2))).T]
    if sides.shape[1] != scores.shape[1]:
        return scores
    margins = scores @ (sides[0] - sides[1])
    votes = (scores >= 0) @ sides[0] + (scores < 0) @ sides[1]
    return votes + margins / (3 * (np.abs(margins) + 1))
