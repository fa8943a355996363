"""The product measure, under which a term needs only the weight that meets each of its slots."""

import numpy as np

from . import kernels
from .background import Background
from .quadrature import gauss_legendre
from .rows import Rows, by_order
from .tables import Tables
from .terms import Terms

_NO_TABLES = np.zeros(0, np.uint64), np.zeros(0)


def _masses(parts: list[Terms], background: Background) -> list[np.ndarray]:
    masses = [np.zeros((len(part), 2)) for part in parts]
    for i, left, weights in background.scan(parts):
        kernels.weigh_slots(parts[i].steps, parts[i].extent()[0], left, weights, masses[i])
    return masses


def _multiply(terms: Terms, masses: np.ndarray, *tables: np.ndarray) -> np.ndarray:
    reach = np.zeros(len(terms))
    kernels.multiply_slots(terms.steps, masses, *terms.extent(), reach, *tables)
    return reach


def count_products(tables: list[Tables], background: Background) -> None:
    """Fill the tables with the weight of each pattern."""
    for table, masses in zip(tables, _masses([t.terms for t in tables], background), strict=True):
        _multiply(table.terms, masses, table.starts, table.entries[0])


class Products:
    """Exact values for the terms that are too deep for tables."""

    def __init__(self, parts: list[Terms], background: Background) -> None:
        self.parts, self.masses = parts, _masses(parts, background)
        self.extents = [part.extent() for part in parts]
        self.rules = gauss_legendre(max(extent[1] for extent in self.extents))

    def reaches(self) -> list[np.ndarray]:
        """The weight that reaches each term of each part."""
        return [_multiply(*pair, *_NO_TABLES) for pair in zip(self.parts, self.masses, strict=True)]

    def add(self, rows: Rows, out: np.ndarray) -> None:
        for part, masses, extent in zip(self.parts, self.masses, self.extents, strict=True):
            kernels.add_products(
                part.steps,
                part.values,
                *extent,
                rows.left(part),
                masses,
                self.rules,
                *by_order(out),
            )
