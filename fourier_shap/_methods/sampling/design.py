"""What the sampler draws from one background row, and the control variates that go with it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from ..._data.identity import player_hashes
from ..._data.tables import ArrayTable
from ..._models.game import Game
from ..._models.paths import Paths
from ..._models.pool import Pool
from ..._models.rows import ExplainedRows
from ..loss import Loss
from ..method import Estimate, Tolerance


class Contributions(NamedTuple):
    """Unbiased samples of the values between pairs of rows, for the model and for the control.

    A *term* is a player, or the cell ``i * n_players + j`` of an interaction matrix. A pair of
    rows always has the same terms, in the same order; any others get zero.
    """

    terms: np.ndarray  # (n_samples, width), padded
    length: np.ndarray  # (n_samples,) of terms
    model: np.ndarray  # (n_samples, width, n_outputs)
    control: np.ndarray
    evaluations: np.ndarray  # (n_samples,)


class ControlOnPool(Protocol):
    def at(self, index: np.ndarray) -> np.ndarray:
        """Give the outputs for the rows that take player ``j`` from row ``index[i, j]``."""

    def contributions(self, paths: Paths, players: np.ndarray) -> np.ndarray:
        """Give the marginal contributions of ``players`` along antithetic pairs of paths."""


class Control(Protocol):
    """A function that follows the model, and whose own values are cheap to know."""

    @property
    def name(self) -> str: ...

    @property
    def players(self) -> np.ndarray:
        """Number the players that it reads."""

    def known(self, rows: ExplainedRows, order: int, rule: Tolerance | None = None) -> Estimate: ...

    def on(self, codes: np.ndarray) -> ControlOnPool: ...


class Design(Protocol):
    @property
    def order(self) -> int: ...

    @property
    def cost(self) -> int:
        """The most evaluations that one sample takes."""

    @property
    def exact_pairs(self) -> bool:
        """Whether a second sample from the same background row would only repeat the first."""

    def take(self, rows: slice) -> Self: ...

    def known_control(self, rows: ExplainedRows, rule: Tolerance) -> Estimate | None: ...

    def sample(self, pool: Pool, ends: np.ndarray, seeds: np.ndarray) -> Iterator[Contributions]:
        """Yield one sample for each pair of pool rows (background, explained), in their order."""


@dataclass(frozen=True)
class ModelDesign:
    """What the designs that evaluate the model share."""

    game: Game
    control: Control | None = None
    loss: Loss | None = None
    order: ClassVar[int]
    exact_pairs = False

    def take(self, rows: slice) -> Self:
        return self if self.loss is None else replace(self, loss=self.loss.take(rows))

    def known_control(self, rows: ExplainedRows, rule: Tolerance) -> Estimate | None:
        return None if self.control is None else self.control.known(rows, self.order, rule)

    def hashes(self, pool: Pool) -> Any:
        """Tell rows apart wherever the model or the control can."""
        opened = self.game.opened
        if self.control is None or not (opened.steps.steps or opened.structure):
            return pool.hashes
        owner = self.game.schema.owner
        owner = np.where(np.isin(owner, self.control.players), owner, -1)
        return pool.hashes * 3 + player_hashes(ArrayTable(pool.codes), owner, self.game.n_players)

    def worth(self, pool: Pool, goals: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Give what outputs are worth in the games of the explained rows ``goals`` of the pool."""
        return outputs if self.loss is None else self.loss(goals - len(pool.sources), outputs)

    def noise(self, pool: Pool, ends: np.ndarray) -> np.ndarray:
        """Bound how far rounding moves a worth."""
        noise, goals = self.game.noise, np.repeat(ends[:, 1], 2)
        if self.loss is None:
            return noise
        outputs = pool.outputs[ends.ravel()]
        worth = self.worth(pool, goals, outputs)
        moved = np.abs(self.worth(pool, goals, outputs + noise) - worth)
        return np.quantile(moved, 0.9, axis=0) + 16 * np.finfo(float).eps * np.abs(worth).max()
