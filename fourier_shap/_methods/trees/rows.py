"""The explained rows, as the kernels read and write them: with the rows on the last axis."""

from dataclasses import dataclass

import numpy as np

from ..._models.trees import Trees
from ..._runtime import stop_if_abandoned
from .terms import Terms


@dataclass(frozen=True)
class Rows:
    trees: Trees
    columns: np.ndarray  # (n_columns, n_rows) inputs

    def __len__(self) -> int:
        return self.columns.shape[1]

    def take(self, index: np.ndarray) -> "Rows":
        return Rows(self.trees, self.columns.take(index, axis=1))

    def left(self, terms: Terms) -> np.ndarray:
        """Whether each row goes left at each step, (n_steps, n_rows) of uint8."""
        stop_if_abandoned()
        bits = self.trees.goes_left(terms.splits, self.columns)
        return np.unpackbits(bits.view(np.uint8), axis=1, count=len(self), bitorder="little")


def by_order(out: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A kernel's arguments for values and for interactions. It compiles only the one it gets."""
    return (out, None) if out.ndim == 3 else (None, out)
