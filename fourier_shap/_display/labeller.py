"""A table as the ``data`` and ``display_data`` of an explanation, with a column for each player."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._data.codes import hash_rows
from .._data.schema import Schema
from .._data.tables import ArrayTable, Table
from .cells import Verbatim, as_label, number_text, objects
from .scales import Levels, choose_scale, unseen_place

_GROUP_CELLS = 2**22  # of the background, spread evenly, from which groups take their scales
_FEW_COMBINATIONS = 32  # as many ticks as an axis can show
_SHOWN_COLUMNS = 4  # of a wider group, the label gives the first few


class Labeller:
    """Gives each cell a number, for axes and colours, and a label.

    With ``learn``, scales come from the values of ``table``, which is the background. Otherwise
    they come from its types alone. Either way a row is shown alike in every batch.
    """

    def __init__(self, schema: Schema, table: Table, *, learn: bool) -> None:
        self.schema = schema
        others = [c for c, kind in enumerate(schema.kinds) if kind != "numbers"]
        dtypes = table.dtypes() if others else []
        self.scales = {
            c: choose_scale(table.column(c), dtypes[c], schema.kinds[c], learn) for c in others
        }
        self.firsts = np.unique(schema.owner, return_index=True)[1]
        self.groups: dict[int, Group] = {}
        grouped = np.flatnonzero(np.bincount(schema.owner) > 1).tolist()
        if grouped:
            step = 1 + len(table) * table.shape[1] // _GROUP_CELLS
            places = self._columns(table.take(np.arange(0, len(table), step)))[0] if learn else None
            self.groups = {player: self._group(player, places) for player in grouped}

    def __call__(self, table: Table) -> tuple[np.ndarray, np.ndarray | None]:
        """Give the numbers and, unless every player is a number, the labels."""
        places, cells = self._columns(table)
        data = places.take(self.firsts, axis=1) if self.groups else places
        shown = {int(self.schema.owner[c]): column for c, column in cells.items()}
        for player, group in self.groups.items():
            data[:, player], shown[player] = group(places, cells)
        if not shown:
            return data, None
        labels = data.astype(object)
        for player, column in shown.items():
            labels[:, player] = column
        return data, labels

    def _columns(self, table: Table) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        cells = {}
        if not self.scales and isinstance(table, ArrayTable) and table.dtype.kind in "biuf":
            places = np.array(table.values, float, order="C")
        else:
            places = np.empty(table.shape)
            for c in range(table.shape[1]):
                column = table.column(c)
                if c in self.scales:
                    places[:, c], cells[c] = self.scales[c](column)
                elif isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
                    places[:, c] = column
                else:
                    places[:, c] = pd.Series(column).to_numpy(object, na_value=np.nan)
        places[np.isinf(places)] = np.nan  # shap cannot draw infinity
        return places, cells

    def _group(self, player: int, places: np.ndarray | None) -> Group:
        columns = self.schema.members[player]
        scales = [self.scales.get(c) for c in columns.tolist()]
        labels = all(isinstance(scale, Levels) for scale in scales)
        names = None if any(scales) else [self.schema.columns[c] for c in columns] + ["none"]
        if places is None:
            return Group(columns, names, known={} if labels else None)
        block = places[:, columns]
        if names and _is_one_hot(block).all():
            return Group(columns, names)
        hashes, first = np.unique(hash_rows(block), return_index=True)
        if labels or len(hashes) <= min(_FEW_COMBINATIONS, len(block) / 2):
            ordered = hashes[np.lexsort(block[first].T[::-1])].tolist()
            return Group(columns, known={key: rank for rank, key in enumerate(ordered)})
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty columns
            centre, spread = np.nanmean(block, axis=0), np.nanstd(block, axis=0)
        return Group(columns, standard=(centre, np.where(spread > 0, spread, np.inf)))


@dataclass(frozen=True)
class Group:
    """Several columns, labelled with their cells, or with the one that is set if they are one-hot.

    Its number is the rank of its combination of cells, where those are labels or few. Otherwise it
    is the mean of its standardised columns or, with no background, its first column.
    """

    columns: np.ndarray
    names: list[str] | None = None  # of one-hot columns, and lastly of none of them
    known: dict[int, int] | None = None  # the rank of each combination's hash
    standard: tuple[np.ndarray, np.ndarray] | None = None  # the columns' means and deviations

    def __call__(
        self, places: np.ndarray, cells: dict[int, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        block = places.take(self.columns, axis=1)
        numbers, labels = self._numbers(block), np.empty(len(block), object)
        listed = np.ones(len(block), bool)
        if self.names is not None:
            listed = ~_is_one_hot(block)
            hot = np.where(block.any(axis=1), block.argmax(axis=1), len(self.columns))[~listed]
            numbers[~listed] = hot
            labels[~listed] = objects([as_label(name) for name in self.names])[hot]
        cut = len(self.columns) > _SHOWN_COLUMNS
        texts = [
            map(_plain, cells[c][listed])
            if c in cells
            else map(number_text, places[listed, c].tolist())
            for c in self.columns[: _SHOWN_COLUMNS - cut].tolist()
        ]
        rows = zip(*texts, strict=True)
        labels[listed] = objects([as_label(", ".join(row) + ", …" * cut) for row in rows])
        return numbers, labels

    def _numbers(self, block: np.ndarray) -> np.ndarray:
        if self.known is not None:
            hashes = hash_rows(block)
            ranks = np.array([self.known.get(key, -1) for key in hashes.tolist()])
            return np.where(ranks < 0, unseen_place(hashes, len(self.known)), ranks)
        if self.standard is not None:
            centre, spread = self.standard
            return np.asarray(np.nan_to_num((block - centre) / spread).mean(axis=1))
        return block[:, 0].copy()


def _is_one_hot(block: np.ndarray) -> np.ndarray:
    """Mark the rows of zeros with at most a single one."""
    return np.asarray(((block == 0) | (block == 1)).all(axis=1) & (block.sum(axis=1) <= 1))


def _plain(cell: object) -> str:
    return cell.original if isinstance(cell, Verbatim) else str(cell)
