"""Tell cells apart exactly, as a model could: null from NaN, -0.0 from 0.0, 2**60 from 2**60 + 1.

Hashes compare the cells of one table, and do not depend on the order of its rows.
"""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .tables import ArrayTable, NarwhalsTable, SparseTable, Table

_NULL = np.uint64(0xFFF8_DEAD_0000_0001)  # the bits of no float that a table holds
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def player_hashes(table: Table, owner: np.ndarray, n_players: int) -> Any:
    """Hash the cells of each player: ``(n_rows, n_players)``, sparse if the table is.

    Columns whose ``owner`` is -1 are left out.
    """
    used = np.flatnonzero(owner >= 0)
    if isinstance(table, SparseTable):
        matrix = table.matrix
        cells = scramble(_bits(matrix.data), matrix.indices)
        hashes = sparse.csr_array((cells, matrix.indices, matrix.indptr), matrix.shape)
    elif isinstance(table, ArrayTable) and table.dtype.kind in "biuf":
        hashes = scramble(_bits(table.values), np.arange(len(owner)))
    else:
        hashes = np.zeros(table.shape, np.uint64)
        for column in used.tolist():
            hashes[:, column] = _column_identities(table, column)
        hashes = scramble(hashes, np.arange(len(owner)))
    if not np.array_equal(owner, np.arange(n_players)):  # sums wrap around
        ones = np.ones(len(used), np.uint64)
        hashes = hashes @ sparse.csr_array((ones, (used, owner[used])), (len(owner), n_players))
    return hashes if sparse.issparse(hashes) else np.ascontiguousarray(hashes)


def row_hashes(table: Table) -> np.ndarray:
    hashes = player_hashes(table, np.zeros(table.shape[1], np.intp), 1)
    return (hashes.toarray() if sparse.issparse(hashes) else hashes)[:, 0]


def occur_in(known: Table, table: Table, owner: np.ndarray, n_players: int) -> np.ndarray:
    """Mark the rows of ``table`` in which each player has cells that it has in ``known``."""
    hashes = player_hashes(known.stack(table), owner, n_players)
    old, new = np.split(hashes.toarray() if sparse.issparse(hashes) else hashes, [len(known)])
    return np.all([np.isin(b, a, kind="sort") for a, b in zip(old.T, new.T, strict=True)], axis=0)


def uniforms(seeds: np.ndarray, count: int) -> np.ndarray:
    """Draw ``count`` numbers in [0, 1) from each seed."""
    return scramble(np.repeat(seeds[:, None], count, axis=1), np.arange(count)) / 2.0**64


def scramble(identities: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Mix 64-bit words with small numbers, such as their columns', as SplitMix64 does."""
    z = identities ^ (identities >> np.uint64(29))
    z *= np.uint64(0xD6E8FEB86659FD93)
    z += (columns.astype(np.uint64) + np.uint64(1)) * _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z ^= z >> np.uint64(shift)
        z *= np.uint64(factor)
    return z ^ (z >> np.uint64(31))


def _column_identities(table: Table, column: int) -> np.ndarray:
    if isinstance(table, NarwhalsTable):
        series = table.frame.get_column(table.labels[column])
        if series.dtype.is_integer() or series.dtype.is_float():
            bits = _bits(series.fill_null(0).to_numpy())
            return np.where(series.is_null().to_numpy(), _NULL, bits)
        if series.dtype == nw.Decimal:
            return _ranks(np.array(series.to_list(), object))
    values = table.column(column)
    if isinstance(values, pd.Categorical):
        return _bits(values.codes)
    if isinstance(values, np.ndarray):
        return _bits(values) if values.dtype.kind in "biufmM" else _ranks(values)
    if values.dtype.kind == "f":
        return np.where(values.isna(), _NULL, _bits(values.to_numpy(float, na_value=0)))
    return _ranks(values)


def _bits(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return values.astype(np.int64).view(np.uint64)
    if values.dtype.itemsize > 8:
        return _ranks(values.astype(str).ravel()).reshape(values.shape)
    return np.where(np.isnan(values), np.nan, values.astype(float, copy=False)).view(np.uint64)


def _ranks(values: Any) -> np.ndarray:
    if values.dtype == object and pd.api.types.infer_dtype(values, skipna=False) != "string":
        values = np.array([f"{type(cell).__name__} {cell!r}" for cell in values], object)
    return _bits(pd.factorize(values, sort=True)[0])
