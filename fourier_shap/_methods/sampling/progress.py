"""A bar that counts evaluations, against a total that is revised as rows show what they need."""

from __future__ import annotations

from threading import Lock
from typing import Any

import numpy as np


class Progress:
    """Chunks report as they go. Those in another process cannot, and count when they end."""

    def __init__(self, bar: Any = None, planned: Any = ()) -> None:
        self.bar, self.lock = bar, Lock()
        self.planned, self.spent = np.array(planned, float), np.zeros(len(planned))

    def __reduce__(self) -> tuple[Any, ...]:
        return Progress, ()

    def spend(self, chunk: int, n_evals: int) -> None:
        if self.bar is not None:
            with self.lock:
                self.spent[chunk] += n_evals
                self.bar.total = int(np.maximum(self.planned, self.spent).sum())
                self.bar.update(n_evals)

    def expect(self, chunk: int, n_more: float) -> None:
        if self.bar is not None:
            self.planned[chunk] = self.spent[chunk] + n_more

    def finish(self, chunk: int, n_evals: int) -> None:
        self.planned[chunk] = 0
        self.spend(chunk, 0 if self.spent[chunk] else n_evals)
