"""The rows that stand in for absent features, under the joint and the product measure."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from .codes import hash_rows
from .identity import player_hashes, row_hashes
from .schema import MAX_PLAYERS, Schema
from .tables import ArrayTable, SparseTable, Table, as_table

MEASURES = ("joint", "product")
_N_PRODUCT_ROWS = 2**16  # the mean output of so many is off by under 0.4% of its spread
_LEAST_PRODUCT_ROWS = 1024
_BLOCK_CELLS = 2**24


@dataclass(frozen=True)
class Background:
    """Weighted rows, in the user's container. The weights sum to one."""

    schema: Schema
    table: Table
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def distinct(cls, schema: Schema, table: Table, sample_weight: Any) -> Background:
        """Copy the distinct rows, in an order that looks random but depends on their content only.

        Row order then cannot change a result, and a weight of two equals a repeated row.
        """
        weights = check_weights(sample_weight, len(table))
        rows = np.flatnonzero(weights)
        small = not isinstance(table, SparseTable) and prod(table.shape) <= _BLOCK_CELLS
        codes = schema.encode(table) if small else None
        hashes = (content_hashes(schema, table) if codes is None else hash_rows(codes))[rows]
        order = np.argsort(hashes)
        rows, new = rows[order], np.append(True, np.diff(hashes[order]) != 0)
        tied = np.flatnonzero(~(new & np.append(new[1:], True)))
        if len(tied):  # equal codes, which may yet be different cells
            exact = row_hashes(table.take(rows[tied]))
            order = np.lexsort([exact, np.cumsum(new)[tied]])
            rows[tied] = rows[tied[order]]
            new[tied[1:]] |= np.diff(exact[order]) != 0
        weights = np.bincount(np.cumsum(new) - 1, weights[rows])
        table = table.take(rows[new])
        if isinstance(table, ArrayTable):
            table.values = np.ascontiguousarray(table.values)
        background = cls(schema, table, weights / weights.sum())
        if codes is not None:
            vars(background)["codes"] = codes[rows[new]]
        return background

    @cached_property
    def codes(self) -> np.ndarray:
        return self.schema.encode(self.table)

    def first_codes(self, n_rows: int) -> np.ndarray:
        """Give the codes of the first rows, without encoding a large table for them."""
        known = "codes" in vars(self)
        return self.codes[:n_rows] if known else self.schema.encode(self.table.take(slice(n_rows)))

    @property
    def has_codes(self) -> bool:
        """Whether codes, which are dense, are in proportion to the table."""
        return not isinstance(self.table, SparseTable) or self.table.shape[1] <= MAX_PLAYERS

    def codes_of(self, index: np.ndarray) -> np.ndarray:
        """Give the codes of the rows that take player ``j`` from row ``index[i, j]``."""
        return np.take_along_axis(self.codes, index.take(self.schema.owner, axis=1), axis=0)

    def codes_suffice(self, players: np.ndarray) -> bool:
        """Tell whether, for these players, cells with the same code are the same cell."""
        schema = self.schema
        exact = player_hashes(self.table, schema.owner, len(schema.players))
        exact = exact.toarray() if isinstance(self.table, SparseTable) else exact
        keys = schema.keys(self.codes)
        return all(len(np.unique(exact[:, j])) <= len(np.unique(keys[:, j])) for j in players)

    def draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        """Draw row numbers by weight."""
        if np.ptp(self.weights) == 0:  # ten times as fast
            return rng.integers(len(self), size=size, dtype=np.int32)
        return rng.choice(len(self), size, p=self.weights).astype(np.int32)

    def mixtures(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the rows that the game visits: two rows mixed by a mask of uniform density."""
        ends = self.draw(rng, (2, n, 1))
        mask = rng.random((n, len(self.schema.players)), np.float32) < rng.random((n, 1))
        return np.where(mask, ends[0], ends[1])

    def independent(self, rng: np.random.Generator, budget: float) -> Background:
        """Sample the product measure, as a Latin hypercube: each player follows its marginal."""
        schema = self.schema
        if not self.has_codes:
            raise ValueError(
                f"measure='product' takes sparse rows of up to {MAX_PLAYERS:,} columns, and X has "
                f"{len(schema.columns):,}. Use measure='joint'."
            )
        n = min(_N_PRODUCT_ROWS, max(_BLOCK_CELLS // len(schema.columns), _LEAST_PRODUCT_ROWS))
        n = int(min(n, budget / 2))  # the rest is for the surrogate
        if n < _LEAST_PRODUCT_ROWS:
            raise ValueError(
                "measure='product' evaluates the model on a sample of independent columns in fit. "
                f"Raise max_fit_evals to {3 * _LEAST_PRODUCT_ROWS:,} or more."
            )
        marginal = np.searchsorted(np.cumsum(self.weights)[:-1], (np.arange(n) + rng.random()) / n)
        index = rng.permuted(np.tile(marginal.astype(np.int32), (len(schema.players), 1)), axis=1)
        table = as_table(self.table.mix(np.ascontiguousarray(index.T), schema.owner))
        return Background(schema, table, np.full(n, 1 / n))


def content_hashes(schema: Schema, table: Table) -> np.ndarray:
    """Hash rows by their values, whatever their container, dtypes and batch."""
    if isinstance(table, SparseTable):
        return row_hashes(SparseTable(table.matrix.astype(float)))
    size = max(_BLOCK_CELLS // table.shape[1], 1)
    blocks = [table] if len(table) <= size else map(table.take, gen_batches(len(table), size))
    return np.concatenate([hash_rows(schema.encode(block)) for block in blocks])


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, float)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one weight must be above zero.")
    return weights
