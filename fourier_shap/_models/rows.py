"""The rows to explain, and the check that mixing them keeps the model's output as it was given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.utils import gen_batches

from .._data.background import content_hashes
from .._data.schema import Schema
from .._data.tables import Table, first_difference
from .._runtime import map_chunks
from .game import READS_INDEX, Game

# A change of dtype may move an output by this share of its size, as single precision does.
CAST_ROUNDING = 1e-5


@dataclass(frozen=True)
class ExplainedRows:
    schema: Schema
    table: Table  # as the user gave them, if the model takes them so
    inputs: Table  # after the columnwise steps
    outputs: np.ndarray  # of the user's own model

    def __len__(self) -> int:
        return len(self.outputs)

    def take(self, rows: np.ndarray | slice) -> ExplainedRows:
        table = self.table.take(rows)
        inputs = table if self.inputs is self.table else self.inputs.take(rows)
        return ExplainedRows(self.schema, table, inputs, self.outputs[rows])

    @cached_property
    def codes(self) -> np.ndarray:
        return self.schema.encode(self.table)

    @property
    def hashes(self) -> np.ndarray:
        return content_hashes(self.schema, self.table)


def admit(game: Game, table: Table, n_jobs: int | None = None) -> ExplainedRows:
    """Call the model on the rows as given or, if it refuses those, in the form of ``fit``."""
    known = game.fingerprint.rows
    if (table.labels is None) == (known.labels is None):
        try:
            return _admit(game, table, n_jobs)
        except ValueError:
            if table.container == known.container and first_difference(known, table) is None:
                raise
    if table.container != "sparse":
        game.schema.encode(table)  # which names a column that holds another kind of value
    return _admit(game, _conform(known, table), n_jobs)


def align(game: Game, rows: ExplainedRows) -> ExplainedRows:
    """Give the rows their outputs as mixed rows have them: in shared dtypes, and with no index."""
    inputs = _conform(game.opened.sample, rows.inputs)
    outputs = game.evaluate_whole(inputs)
    cast = first_difference(inputs, rows.inputs) is not None
    wrong = game.fingerprint.differs(outputs, rows.outputs, CAST_ROUNDING * cast)
    if not wrong.any():
        return replace(rows, outputs=outputs)
    game.check_unchanged()
    row, known = int(wrong.argmax()), game.fingerprint.rows
    problem = (
        f"The model gives {rows.outputs[row].round(6).tolist()} for a row as given, but "
        f"{outputs[row].round(6).tolist()} once it is joined to the background. "
    )
    if rows.table.container != known.container:
        raise ValueError(
            f"{problem}The container was {known.container} in fit, and is now "
            f"{rows.table.container}. Give the background and the rows in the same kind."
        )
    column = _blame(game, rows.table.take(slice(row, row + 1)), rows.outputs[[row]])
    if column is not None:
        raise ValueError(
            problem + other_dtype(game.schema.columns[column], known, rows.table, column)
        )
    if rows.table.index is not None:
        raise ValueError(problem + READS_INDEX)
    raise ValueError(problem + "It must give a row the same output in any batch.")


def other_dtype(name: str, known: Table, given: Table, column: int) -> str:
    before, now = known.dtypes()[column], given.dtypes()[column]
    change = "has other categories" if str(before) == str(now) else f"is {now}"
    return (
        f"Column {name!r} was {before} in fit, and now {change}, which the model reads "
        "differently. Give the background and the rows the same dtypes."
    )


def _conform(known: Table, table: Table) -> Table:
    return known.take(slice(1)).stack(table).take(slice(1, None))


def _blame(game: Game, row: Table, outputs: np.ndarray) -> int | None:
    """Find the column whose dtype the model minds, by trying the row with each converted."""
    known = game.fingerprint.rows
    if row.index is not None:
        frame, converted = row.copy(), _conform(known, row).copy().set_axis(row.index)
        for column in range(row.shape[1]):
            frame.isetitem(column, converted.iloc[:, column])
            if not game.fingerprint.agrees(game.model(frame.copy()), outputs, CAST_ROUNDING):
                return column
        return None
    return first_difference(known, row)


def _admit(game: Game, table: Table, n_jobs: int | None) -> ExplainedRows:
    if len(table) <= game.batch_size:
        outputs = game.predict(table)
    else:
        batches = map(table.take, gen_batches(len(table), game.batch_size))
        outputs = np.concatenate(list(map_chunks(Game.predict, game, batches, n_jobs)))
    return ExplainedRows(game.schema, table, game.inputs(table), outputs)
