"""What a structure offers, and the ways in which structures combine."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..columnwise import Columnwise
from ..paths import Paths
from ..trees import Trees

# How far a library's output may be from ours, as a share of its size.
SINGLE, DOUBLE = 2e-5, 1e-8

Along = Callable[[Paths], np.ndarray]
Head = Callable[[np.ndarray], np.ndarray]


class Structure(Protocol):
    """A function of rows that holds no reference to the user's fitted model."""

    @property
    def name(self) -> str: ...

    @property
    def rounding(self) -> float: ...

    @property
    def width(self) -> int:
        """The most numbers that it holds for a row at once, at a guess."""

    @property
    def used(self) -> np.ndarray:
        """Mark the columns that can change the scores."""

    def scores(self, X: Any) -> np.ndarray:
        """Give ``(n_rows, n_scores)`` in double precision."""

    def along(self, X: Any, owner: np.ndarray, n_players: int) -> Along:
        """Prepare to score the inner rows of paths between the rows of ``X``."""


@dataclass(frozen=True)
class TreeSum:
    trees: Trees
    name = "trees"

    @property
    def rounding(self) -> float:
        return SINGLE if self.trees.rounding > DOUBLE else DOUBLE

    @property
    def width(self) -> int:
        return self.trees.n_scores

    @property
    def used(self) -> np.ndarray:
        return self.trees.used

    def scores(self, X: Any) -> np.ndarray:
        return self.trees.scores(self.trees.inputs(X))

    def along(self, X: Any, owner: np.ndarray, n_players: int) -> Along:
        step = self.trees.along(self.trees.inputs(X), owner, n_players)
        return lambda paths: step(*paths)

    def mapped(self, matrix: np.ndarray, offset: np.ndarray) -> TreeSum:
        return TreeSum(self.trees.mapped(matrix, offset))


@dataclass(frozen=True)
class Headed:
    """A function of the scores of some parts, side by side. The head may overwrite them."""

    parts: tuple[Structure, ...]
    head: Head
    name: str

    @property
    def rounding(self) -> float:
        return max(part.rounding for part in self.parts)

    @property
    def width(self) -> int:
        return max(part.width for part in self.parts)

    @property
    def used(self) -> np.ndarray:
        return np.any([part.used for part in self.parts], axis=0)

    def scores(self, X: Any) -> np.ndarray:
        return self._join([part.scores(X) for part in self.parts])

    def along(self, X: Any, owner: np.ndarray, n_players: int) -> Along:
        steps = [part.along(X, owner, n_players) for part in self.parts]
        return lambda paths: self._join([step(paths) for step in steps])

    def _join(self, blocks: list[np.ndarray]) -> np.ndarray:
        return self.head(blocks[0] if len(blocks) == 1 else np.hstack(blocks))


@dataclass(frozen=True)
class Preprocessed:
    """A member of an ensemble, with columnwise steps of its own."""

    steps: Columnwise  # its owners are players
    inner: Structure
    owner: np.ndarray  # of the columns before the steps

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def rounding(self) -> float:
        return self.inner.rounding

    @property
    def width(self) -> int:
        return self.inner.width

    @property
    def used(self) -> np.ndarray:
        return np.isin(self.owner, self.steps.owner[self.inner.used])

    def scores(self, X: Any) -> np.ndarray:
        return self.inner.scores(self.steps(copy.deepcopy(X)))

    def along(self, X: Any, owner: np.ndarray, n_players: int) -> Along:
        return self.inner.along(self.steps(copy.deepcopy(X)), self.steps.owner, n_players)


def under_head(structure: Structure, head: Head, n_scores: int, name: str) -> Structure:
    """Put a head on a structure. An affine head folds into a sum, which keeps its closed form."""
    if hasattr(structure, "mapped") and (affine := as_affine(head, n_scores)) is not None:
        return structure.mapped(*affine)  # type: ignore[no-any-return]
    return Headed((structure,), head, name)


def as_affine(head: Head, width: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Give the matrix and the offset of a head that is affine, near zero and far from it."""
    trials = np.random.default_rng(0).normal(size=(16, width)) * np.logspace(-2, 6, 16)[:, None]
    with np.errstate(all="ignore"):
        try:
            offset, *units = head(np.eye(width + 1, width, -1))
            matrix, found = np.array(units) - offset, head(trials.copy())
        except ValueError:
            return None
        size = np.abs(trials) @ (np.abs(matrix) + np.abs(offset)) + np.abs(offset)
        fits = np.abs(found - (trials @ matrix + offset)) <= 1e-12 * size
    return (matrix, offset) if fits.all() and np.isfinite(size).all() else None
