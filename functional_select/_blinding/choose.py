"""The blinders that each value of ``blinding`` stands for."""

import numpy as np

from .._data.exclusions import Exclusions
from .base import Blinder
from .linear import Linear
from .neighbours import Neighbours

# Neighbours come first: they win a tie, and accept any model that accepts averages of curves.
BLINDINGS = {
    "auto": ("neighbors", "linear"),
    "neighbors": ("neighbors",),
    "linear": ("linear",),
    "outputs": ("outputs",),
}


def make_blinders(
    blinding: str, table: np.ndarray, exclusions: Exclusions, n_neighbors: int, standardize: bool
) -> dict[str, Blinder]:
    """Give a blinder of the (curves, candidates) table for each search that is to run."""
    return {
        name: Linear.of(table, exclusions)
        if name == "linear"
        else Neighbours.of(table, exclusions, n_neighbors, standardize)
        for name in BLINDINGS[blinding]
    }
