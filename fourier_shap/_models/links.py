"""Logits, log(p / (1 - p)), from raw scores where a link reproduces p, and otherwise from p."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit

from .calls import as_numbers

# Logits agree within this share of 1 + |logit|, which allows for single precision.
_AGREEMENT = 2e-5
# A probability near 1 may be off by this many units in its last place.
_ULPS = 16
# A scale fitted to fewer distinct scores would fit a wrong link too.
_LEAST_DISTINCT = 4


def _softmax_logits(scores: np.ndarray) -> np.ndarray:
    """Give s_k - log sum_{j != k} exp(s_j); of two classes, for the second alone."""
    if scores.shape[1] == 2:
        return scores[:, 1:] - scores[:, :1]
    by_class = np.ascontiguousarray(scores.T)  # NumPy reduces a short last axis slowly
    shifted = by_class - by_class.max(axis=0)
    odds, best = np.exp(shifted), shifted == 0
    lesser = np.where(best, 0, odds).sum(axis=0)
    # The total less the class's own odds, in an order that does not cancel for the best class.
    rivals = (best.sum(axis=0) - odds) + lesser
    with np.errstate(divide="ignore"):
        logits = np.ascontiguousarray((shifted - np.log(rivals)).T)
    far = np.flatnonzero(lesser < np.finfo(float).tiny ** 0.5)  # whose odds may have underflowed
    winner = scores[far].argmax(axis=1)
    logits[far, winner] = _softmax_logit(scores[far], winner)
    return logits


def _softmax_logit(scores: np.ndarray, column: np.ndarray | int) -> np.ndarray:
    """Give that of one class in each row."""
    rivals, own = np.array(scores.T, order="C"), (column, np.arange(len(scores)))
    score, rivals[own] = rivals[own], -np.inf
    top = rivals.max(axis=0).clip(np.finfo(float).min)
    rivals -= top
    with np.errstate(divide="ignore"):
        return score - top - np.log(np.exp(rivals, out=rivals).sum(axis=0))


_LINKS = {
    "logistic": lambda scores: scores,  # p_k = expit(s_k), for each output by itself
    "softmax": _softmax_logits,  # p_k is proportional to exp(s_k)
    "one-vs-rest": lambda scores: _softmax_logits(log_expit(scores)),  # and here to expit(s_k)
}


@dataclass(frozen=True)
class ScoreLogits:
    """Turns raw scores into the logits of ``p = link(scale * scores)``, without forming p."""

    link: str
    scale: float = 1.0
    clip: float = np.inf  # stands for an infinite logit

    def __call__(self, scores: np.ndarray, column: int | None = None) -> np.ndarray:
        """Give the logits of every output, or of one ``column``."""
        scores = self.scale * as_numbers(scores)
        if column is not None and self.link == "softmax" and scores.shape[1] > 2:
            logits = _softmax_logit(scores, column)[:, None]
        else:
            logits = _LINKS[self.link](scores)
            logits = logits if column is None else logits[:, [column]]
        infinite = np.isinf(logits)
        return (
            np.where(infinite, np.copysign(self.clip, logits), logits) if infinite.any() else logits
        )


@dataclass(frozen=True)
class Probabilities:
    """Keeps each class's probability; of a target with two classes, the second's alone."""

    kept: np.ndarray  # columns of the model's output
    paired: np.ndarray  # whether each is the second of two classes

    @classmethod
    def of(cls, blocks: list[np.ndarray], one_per_label: bool = False) -> Probabilities:
        """Find the pairs among the blocks, each of which is the output for one target."""
        kept: list[int] = []
        paired, start = [], 0
        for block in blocks:
            width = block.shape[1]
            pair = width == 2 and np.allclose(as_numbers(block).sum(axis=1), 1, atol=1e-5)
            pair = pair and not one_per_label
            kept += range(start + pair, start + width)
            paired += [pair] * (width - pair)
            start += width
        return cls(np.array(kept), np.array(paired))

    def __call__(self, p: np.ndarray) -> np.ndarray:
        return as_numbers(p.take(self.kept, axis=1))


@dataclass(frozen=True)
class ProbabilityLogits:
    """Turns probabilities into logits, which are clipped where p has rounded to 0 or 1."""

    probabilities: Probabilities
    clip: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        p, columns = self.probabilities(values), self.probabilities
        rest = np.where(columns.paired, as_numbers(values.take(columns.kept - 1, axis=1)), 1 - p)
        with np.errstate(divide="ignore"):
            logits: np.ndarray = np.log(np.maximum(p, 0)) - np.log(np.maximum(rest, 0))
        return logits.clip(-self.clip, self.clip)


def logit_of_certainty(precision: np.finfo[Any]) -> float:
    """Give the logit past which a probability rounds to 1."""
    return float(-np.log(float(precision.eps)))


@dataclass(frozen=True)
class CheckedLogits:
    """Takes probabilities and scores side by side, and uses the scores only where they agree."""

    of_probabilities: ProbabilityLogits
    of_scores: ScoreLogits
    n_probabilities: int
    rounding: float

    def __call__(self, returned: np.ndarray) -> np.ndarray:
        given, scores = np.hsplit(returned, [self.n_probabilities])
        logits, p = self.of_scores(scores), self.of_probabilities.probabilities(given)
        agree = _agree(logits, p, self.rounding, self.rounding)
        return np.where(agree, logits, self.of_probabilities(given))


def rounding_of_probability(precision: np.finfo[Any]) -> float:
    return _ULPS * float(precision.eps)


def all_alike(functions: Sequence[Callable[[np.ndarray], np.ndarray]], width: int) -> bool:
    """Tell whether functions of scores that agree on a few rows also agree elsewhere."""
    trials = np.random.default_rng(0).normal(size=(16, width))
    with np.errstate(all="ignore"):
        first, *others = (function(trials.copy()) for function in functions)
    return all(np.allclose(other, first, rtol=1e-3, atol=1e-3) for other in others)


def find_links(
    final: Any, scores: np.ndarray, p: np.ndarray, precision: np.finfo[Any]
) -> list[ScoreLogits]:
    """Find the links and scales that take a model's scores to probabilities, likeliest first."""
    links = ["logistic"] if scores.shape[1] == p.shape[1] else []
    if scores.shape[1] == p.shape[1] > 2 or (scores.shape[1], p.shape[1]) == (2, 1):
        links += ["softmax", "one-vs-rest"]
    scales = [_stated_scale(final), 1.0]
    clip = logit_of_certainty(precision)
    candidates = [ScoreLogits(link, scale, clip) for scale in scales for link in links]
    for link in links:
        if (scale := _fitted_scale(link, scores, p, float(precision.tiny))) is not None:
            candidates.append(ScoreLogits(link, scale, clip))
    # A tiny probability keeps its digits, and tells links apart, unless it was computed as 1 - q.
    rounding = rounding_of_probability(precision)
    for floor in (float(precision.tiny), rounding):
        if found := [link for link in candidates if _agree(link(scores), p, floor, rounding).all()]:
            return found
    return []


def _agree(logits: np.ndarray, p: np.ndarray, near_zero: float, near_one: float) -> np.ndarray:
    slack = _AGREEMENT * (1 + np.abs(logits)) * np.minimum(p, 1 - p)
    return np.abs(expit(logits) - p) <= slack + np.where(p < 0.5, near_zero, near_one)


def _stated_scale(final: Any) -> float:
    """Read the scale from the model's settings, as saturated probabilities cannot show it."""
    if getattr(final, "loss", None) == "exponential":  # whose minimiser is half the logit
        return 2.0
    settings = getattr(getattr(final, "booster_", final), "params", None)  # LightGBM's
    return float(settings.get("sigmoid", 1)) if isinstance(settings, dict) else 1.0


def _fitted_scale(link: str, scores: np.ndarray, p: np.ndarray, tiny: float) -> float | None:
    """Estimate the scale as the ratio of log odds to scores, where both are well resolved."""
    if link == "one-vs-rest":
        return None
    if link == "logistic" or p.shape[1] == 1:
        gaps, rival = _LINKS[link](scores), 1 - p
    else:
        gaps, rival = scores - scores.max(axis=1, keepdims=True), p.max(axis=1, keepdims=True)
    usable = (p > tiny) & (rival > 1e-3) & (gaps != 0) & np.isfinite(gaps)
    if len(np.unique(gaps[usable])) < _LEAST_DISTINCT:
        return None
    log_odds = np.log(p[usable] / np.broadcast_to(rival, p.shape)[usable])
    return float(log_odds @ gaps[usable] / (gaps[usable] @ gaps[usable]))
