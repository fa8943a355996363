"""Prepare an explainer's tables from a fit, and route each row to the table or the correction."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from .._data.tables import Table
from .._fourier.basis import STEP
from .._fourier.closed_form import ClosedForm
from .._fourier.fit import Fit
from .._models.game import Game
from .._runtime import Verbose, map_chunks, progress_bar
from .lookup import Reader
from .sampling.calibration import Calibration, calibrate, choose_rows
from .sampling.permutations import Subjects, Walker
from .sampling.sampler import Corrected, Corrector

# The atoms of a complete grid that serve the rows off it.
_CONTROL_ATOMS, _CONTROL_ORDER = 1024, 6


class Reading(NamedTuple):
    """Values that took no model call."""

    values: np.ndarray  # (n_rows, n_players, n_outputs)
    exact: np.ndarray  # (n_rows,) from the grid's table
    unlike: np.ndarray  # (n_rows,) unlike the background
    culprits: np.ndarray  # (n_players,) made some row so


def prepare(
    game: Game, fit: Fit, n_jobs: int | None, verbose: Verbose
) -> tuple[Reader, Walker, Calibration]:
    expansion, schema, data = fit.expansion, game.schema, game.data
    if fit.on_grid and not fit.truncated:
        expansion = expansion.subset(expansion.strongest(_CONTROL_ATOMS, _CONTROL_ORDER))
    outputs, own = game.all_outputs(n_jobs, verbose)
    expected = game.background.weights @ outputs
    if game.measure == "product":  # the background is only a sample, but the intercept is exact
        fitted = expansion.predict(schema, game.background.codes).mean(axis=0)
        expected = expected + expansion.intercept - fitted
    if fit.table is not None:
        expected = fit.table.expected_value
    game.warn_if_clipped(own if len(own) > 1000 else np.concatenate([own, game.probe_outputs]))
    reader = Reader(
        schema, ClosedForm.from_game(expansion, game), fit.table, fit.truncated, expected
    )
    walker = Walker(game, expansion, outputs)

    def surrogate_values(codes: np.ndarray) -> np.ndarray:
        return reader.surrogate_values(reader.axes.locate(schema, codes))

    blocks = (surrogate_values(data.codes[b]) for b in gen_batches(len(data), _block_size(reader)))
    sizes = [((own - expected) ** 2).sum(axis=1)]
    sizes.append(np.concatenate([(block**2).sum(axis=(1, 2)) for block in blocks]))
    rng = np.random.default_rng([game.seed, 2])
    rows, weights = choose_rows(data.weights, sizes, game.n_players, rng)
    subjects = Subjects(data.table.take(rows), data.codes[rows], own[rows])
    calibration = calibrate(walker, subjects, surrogate_values(subjects.codes), weights, rng)
    return reader, walker, calibration


def read_rows(
    reader: Reader,
    table: Table,
    tol: float | None,
    pairs: bool,
    n_jobs: int | None,
    verbose: Verbose,
) -> Reading:
    """Read SHAP values or, with ``pairs``, interaction indices."""
    size = _block_size(reader) // (len(reader.schema.players) if pairs else 1) or 1
    if len(table) <= size:  # joblib alone would take longer than one row does
        return _read_block((reader, tol, pairs), table)
    batches = list(gen_batches(len(table), size * (1 if pairs else 4)))
    blocks = map_chunks(_read_block, (reader, tol, pairs), map(table.take, batches), n_jobs)
    n, d = len(table), len(reader.schema.players)
    values = np.empty((n, *[d] * (1 + pairs), len(reader.expected_value)))
    whole = Reading(values, np.empty(n, bool), np.empty(n, bool), np.zeros(d, bool))
    with progress_bar(verbose, "Reading", n, "row") as bar:
        for batch, block in zip(batches, blocks, strict=True):
            values[batch], whole.exact[batch], whole.unlike[batch] = block[:3]
            whole.culprits[block.culprits] = True
            bar.update(len(block.values))
    return whole


def rows_to_correct(reader: Reader, game: Game, table: Table, reading: Reading) -> np.ndarray:
    """Number the rows that the table does not answer for."""
    wrong = ~reading.exact
    if STEP in reader.axes.kinds and reading.exact.any():
        # The model was constant within the bins on the background, which proves nothing here.
        total = reading.values.sum(axis=1) + reader.expected_value
        wrong |= game.differs(game.predict(table), total)
    return np.flatnonzero(wrong)


def correct_rows(
    reader: Reader,
    corrector: Corrector,
    table: Table,
    rows: np.ndarray,
    values: np.ndarray,
    error_std: np.ndarray | None,
    n_jobs: int | None,
    verbose: Verbose,
) -> np.ndarray:
    """Overwrite ``rows`` of the values and their errors; give the relative error of each."""
    batches = np.array_split(rows, corrector.count_chunks(len(rows)))
    chunks = map_chunks(_correct_chunk, (reader, corrector), map(table.take, batches), n_jobs)
    relative, outputs = [], []
    with progress_bar(verbose, "Explaining", len(rows), "row") as bar:
        for batch, (chunk, output) in zip(batches, chunks, strict=True):
            values[batch] = chunk.values
            if error_std is not None:
                error_std[batch] = chunk.error_std
            relative.append(chunk.relative_error)
            outputs.append(output)
            bar.update(len(batch))
    corrector.walker.game.warn_if_clipped(np.concatenate(outputs))
    return np.concatenate(relative)


def _block_size(reader: Reader) -> int:
    width = max(
        len(reader.schema.columns) * len(reader.expected_value),
        len(reader.closed_form.expansion.basis) // 2,
    )
    return max(1, min(2**19 // width, 4096))


def _read_block(shared: tuple[Reader, float | None, bool], table: Table) -> Reading:
    reader, tol, pairs = shared
    places = reader.axes.locate(reader.schema, reader.schema.encode(table))
    exact = reader.on_grid(places, tol)
    unlike: Any = reader.unlike_background(places)
    return Reading(reader.read(places, exact, pairs), exact, unlike.any(axis=0), unlike.any(axis=1))


def _correct_chunk(shared: tuple[Reader, Corrector], table: Table) -> tuple[Corrected, np.ndarray]:
    reader, corrector = shared
    codes = reader.schema.encode(table)
    subjects = Subjects(table, codes, corrector.walker.game.predict(table))
    surrogate_values = reader.surrogate_values(reader.axes.locate(reader.schema, codes))
    return corrector.correct(subjects, surrogate_values), subjects.outputs
