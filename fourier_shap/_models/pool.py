"""Background rows and explained rows in one table, and the model's outputs where they mix."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._data.identity import player_hashes
from .._data.schema import MAX_PLAYERS
from .._data.tables import SparseTable, first_difference
from .._runtime import kernel, stop_if_abandoned
from .game import Game
from .paths import Paths, batches_by_cost, distinct_inner_rows, sparse_inner_rows
from .rows import ExplainedRows, other_dtype

_COMPILED_CELLS, _COMPILED_ROWS = 2**19, (2**8, 2**14)  # of a batch that stays in the cache
_SPARSE_BATCH_CELLS = 2**20
# A wider dtype changes the model's rounding: by no more than this share of its spread, on average.
_WIDENING = 1e-3


class Pool:
    """The background rows ``sources`` come first, and the explained rows after them.

    ``report`` is told of each batch of evaluations.
    """

    def __init__(
        self, game: Game, sources: np.ndarray, rows: ExplainedRows, report: Callable[[int], None]
    ) -> None:
        self.game, self.sources, self.rows, self.report = game, sources, rows, report
        own, outputs = game.background_inputs(sources), game.background_outputs[sources]
        self.table = own.stack(rows.inputs)
        column = first_difference(own, self.table)
        if column is not None and game.opened.structure is None:
            before, outputs = outputs, game.evaluate_whole(self.table.take(slice(len(sources))))
            spread = np.ptp(game.fingerprint.outputs, axis=0) + game.noise
            if (np.abs(outputs - before).mean(axis=0) > _WIDENING * spread).any():
                name = game.schema.players[game.opened.steps.owner[column]]
                name = name if game.opened.steps.steps else game.schema.columns[column]
                raise ValueError(other_dtype(name, own, self.table, column))
        self.outputs = np.concatenate([outputs, rows.outputs])

    @cached_property
    def codes(self) -> np.ndarray:
        return np.concatenate([self.game.background.codes[self.sources], self.rows.codes])

    @cached_property
    def hashes(self) -> Any:
        """Equal where the model cannot tell two rows' cells apart; sparse if players are many."""
        game = self.game
        hashes = player_hashes(self.table, game.opened.used_owner, game.n_players)
        few = sparse.issparse(hashes) and game.n_players <= MAX_PLAYERS
        return hashes.toarray() if few else hashes

    def at(self, index: np.ndarray) -> np.ndarray:
        """Give the outputs for the rows that take player ``j`` from row ``index[i, j]``."""
        outputs = self.game.evaluate(self.table, index)
        self.report(len(outputs))
        return outputs

    def along(self, paths: Paths) -> np.ndarray:
        """Give the outputs at the inner rows of the paths."""
        game, table = self.game, self.table
        if self._compiled is None and not sparse.issparse(self.hashes):
            number, indices = distinct_inner_rows(paths, self.hashes, game.batch_size)
            return np.concatenate([self.at(index) for index in indices])[number]
        outputs = [np.empty((0, game.n_outputs))]
        if self._compiled is not None:
            assert game.opened.structure is not None
            size = np.clip(_COMPILED_CELLS // game.opened.structure.width, *_COMPILED_ROWS)
            batches = map(paths.take, batches_by_cost(paths.n_inner, size))
            results = (self._compiled(some) for some in batches if some.length.max() > 1)
        else:
            assert isinstance(table, SparseTable)
            matrix, owner = table.matrix, game.opened.used_owner
            laid = sparse_inner_rows(paths, matrix, owner, game.n_players, _SPARSE_BATCH_CELLS)
            rows = (table.build(matrix.data[c], matrix.indices[c], ends) for c, ends in laid)
            results = (game.opened.finish(batch) for batch in rows if batch.shape[0])
        for result in results:
            stop_if_abandoned()
            outputs.append(result)
            self.report(len(result))
        return np.concatenate(outputs)

    @cached_property
    def _compiled(self) -> Callable[[Paths], np.ndarray] | None:
        opened = self.game.opened
        if opened.structure is None or not opened.compiles:
            return None
        return opened.structure.along(self.table.view(), opened.steps.owner, self.game.n_players)


def differing_players(hashes: Any, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the players on which each pair of rows differs, rising and padded, and count them."""
    if not sparse.issparse(hashes):
        players, count = (
            np.zeros((len(ends), hashes.shape[1]), np.int32),
            np.empty(len(ends), np.int64),
        )
        _list_differences(hashes, ends, players, count)
        return np.ascontiguousarray(players[:, : max(count.max(), 1)]), count
    differ = hashes[ends[:, 0]] != hashes[ends[:, 1]]
    differ.sort_indices()
    count = np.diff(differ.indptr).astype(np.int64)
    players = np.zeros((len(ends), max(count.max(), 1)), np.int32)
    players[np.arange(players.shape[1]) < count[:, None]] = differ.indices
    return players, count


@kernel()
def _list_differences(
    hashes: np.ndarray, ends: np.ndarray, players: np.ndarray, count: np.ndarray
) -> None:
    for pair in range(len(ends)):
        first, second, found = hashes[ends[pair, 0]], hashes[ends[pair, 1]], 0
        for player in range(len(first)):
            players[pair, found] = player
            found += first[player] != second[player]
        count[pair] = found
