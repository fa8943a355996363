"""The game that SHAP values share out: a model, and the rows that stand in for absent features."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from .._data.background import Background
from .._data.schema import MAX_PLAYERS
from .._data.tables import Table, as_table
from .._runtime import Verbose, map_chunks, progress_bar, require_unchanged, stop_if_abandoned
from .fingerprint import N_PLAIN, Fingerprint, choose_probes
from .opening import MAX_KEPT_CELLS, Opened, open_model
from .outputs import Model

MAX_VALUES = 2**15  # players times outputs; a sparse table's players count as 2,000 at most
MAX_BACKGROUND_OUTPUTS = 2**25  # rows times outputs
_CHECKS = 1000  # evaluations that cover the checks of a model in fit
# Each use of randomness has a stream of its own.
_STREAMS = ("probes", "fit", "calibration", "strata", "spectrum", "bins", "product", "distill")
READS_INDEX = (
    "The model reads the frame's index, which a row that mixes two rows does not have. Move the "
    "index into a column, with X.reset_index(), and let the model read that."
)


@dataclass(frozen=True)
class Rules:
    """What is explained, beyond the model and the rows."""

    output: str
    joint: bool  # absent features come from one row, and not each from its marginal
    seed: int
    target: Any = None
    max_evals: float = np.inf  # in fit, beyond the background's own rows
    n_jobs: int | None = None
    verbose: Verbose = False


class Game:
    """Gives the model's outputs for mixed rows, by the quickest way that agrees with it.

    ``data`` holds the user's rows, and ``background`` is where absent features come from: the same
    rows under the joint measure, and a large sample of independent columns under the product.
    Rows are mixed as *inputs*, which is after the pipeline's columnwise steps.
    """

    def __init__(self, estimator: Any, data: Background, rules: Rules) -> None:
        self.data, self.rules, self.schema = data, rules, data.schema
        self.n_players, self.n_evals = len(data.schema.players), 0
        self._checks_at_fit = rules.max_evals >= _CHECKS
        index = choose_probes(data, self._checks_at_fit, self.rng("probes"))
        probes = as_table(data.table.mix(index, data.schema.owner))
        self.model = self._probe(estimator, probes)
        outputs = self.model.finite(self.model.finish(self.model.probed), probes.view())
        self.n_outputs, self.fingerprint = outputs.shape[1], Fingerprint(index, probes, outputs)
        self._refuse_past_limits(len(data))
        self.opened = open_model(self.model, data, self.fingerprint)
        self.n_evals += len(probes) * (self.opened.tail is not self.model)  # its own check
        if self._checks_at_fit and self.opened.structure is None:
            _ = self.noise  # which refuses a random model

    def closed(self) -> Game:
        """Give the same game with the model treated as opaque."""
        return self.read_as(Opened.opaque(self.model, self.schema.owner, self.fingerprint))

    def read_as(self, opened: Opened) -> Game:
        """Give the game, against the same background, of another reading of the model."""
        twin = copy.copy(self)
        for name, value in vars(Game).items():
            if isinstance(value, cached_property) and name != "background":
                vars(twin).pop(name, None)
        twin.n_evals, twin.opened = 0, opened
        return twin

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.rules.seed, _STREAMS.index(purpose)])

    def spend(self, n_evals: int) -> None:
        """Count rows that went to the user's model, and not to our copy of it."""
        self.n_evals += n_evals if self.opened.structure is None else 0

    @property
    def evals_left(self) -> float:
        """What ``fit`` may still spend, once the background has been evaluated."""
        if self.opened.structure is not None:
            return np.inf
        _ = self.data_outputs
        return self.rules.max_evals + len(self.data) - self.n_evals

    @cached_property
    def background(self) -> Background:
        if self.rules.joint:
            return self.data
        sample = self.data.independent(self.rng("product"), self.evals_left)
        self._refuse_past_limits(len(sample))
        return sample

    @cached_property
    def data_outputs(self) -> np.ndarray:
        known = self.fingerprint.outputs[: 0 if self._checks_at_fit else None]
        if self._checks_at_fit and self.opened.structure is None:
            self._check_index()
        return np.concatenate([known, self._outputs_of(self.data, len(known))])

    @cached_property
    def background_outputs(self) -> np.ndarray:
        return self.data_outputs if self.rules.joint else self._outputs_of(self.background, 0)

    @cached_property
    def noise(self) -> np.ndarray:
        """How far rounding moves each output of ``evaluate``."""
        fingerprint = self.fingerprint
        if self.opened.structure is None:
            return fingerprint.measure_noise(self.predict, fingerprint.outputs)
        return fingerprint.measure_noise(self._read, self._read(fingerprint.rows))

    @cached_property
    def batch_size(self) -> int:
        width = max(self.opened.sample.row_size, self.n_outputs)
        # Networks are quickest on a batch that stays in the cache, while forests pay for each call.
        return int(np.clip(2**19 // width, np.clip(2**21 // width, 256, 2**13), 2**15))

    def inputs(self, table: Table) -> Table:
        steps = self.opened.steps
        return as_table(steps(table.copy())) if steps.steps else table

    def background_inputs(self, rows: np.ndarray) -> Table:
        kept = self._data_inputs if self.rules.joint else None
        return self.inputs(self.background.table.take(rows)) if kept is None else kept.take(rows)

    def data_inputs_by_batch(self) -> Iterator[tuple[slice, Table]]:
        if self._data_inputs is not None:
            yield slice(None), self._data_inputs
            return
        size = max(MAX_KEPT_CELLS // 4 // self.opened.sample.row_size, 256)
        for batch in gen_batches(len(self.data), size):
            yield batch, self.inputs(self.data.table.take(batch))

    def evaluate(self, inputs: Table, index: np.ndarray) -> np.ndarray:
        """Give the outputs for the rows that take player ``j`` from row ``index[i, j]``."""
        outputs, owner = np.empty((len(index), self.n_outputs)), self.opened.steps.owner.clip(0)
        for batch in gen_batches(len(index), self.batch_size) if len(index) else ():
            stop_if_abandoned()
            mixed = inputs.mix(np.require(index[batch], np.int32, ["C", "W"]), owner)
            outputs[batch] = self.opened.finish(mixed)
        return outputs

    def evaluate_whole(self, inputs: Table) -> np.ndarray:
        """Give the outputs for rows that are not mixed."""
        batches = map(inputs.take, gen_batches(len(inputs), self.batch_size))
        return np.concatenate([self.opened.finish(_without_index(batch)) for batch in batches])

    def evaluate_data(self, index: Any, description: str = "Evaluating the model") -> np.ndarray:
        """Likewise for mixtures of the user's rows, with progress. ``index`` is read in slices."""
        _ = self._data_inputs  # once, and not in each job
        batches = list(gen_batches(len(index), self.batch_size))
        return self._gather(Game._mix_data, batches, (index[b] for b in batches), description)

    def predict(self, table: Table) -> np.ndarray:
        """Call the user's whole model on rows as they are."""
        self.n_evals += len(table)
        if len(table) <= self.batch_size:
            return self.model(table.copy())
        batches = gen_batches(len(table), self.batch_size)
        return np.concatenate([self.model(table.take(batch).copy()) for batch in batches])

    def check_unchanged(self) -> None:
        fingerprint, _ = self.fingerprint, self.noise
        require_unchanged(fingerprint.agrees(self.predict(fingerprint.rows), fingerprint.outputs))

    def warn_if_clipped(self, outputs: np.ndarray) -> None:
        """Warn where logits are those of the clip, and not of the model."""
        clip = self.model.clip
        if share := (np.abs(outputs) == clip).any(axis=1).mean():
            warnings.warn(
                f"The model gives a probability of 0 or 1 for {share:.1%} of the rows. Their logit "
                f"is clipped to ±{clip:.1f}, and that clip drives the SHAP values. Use "
                "output='probability'.",
                UserWarning,
                stacklevel=2,
            )

    def _probe(self, estimator: Any, probes: Table) -> Model:
        def counted(table: Table) -> Any:
            self.n_evals += len(table)
            return table.copy()

        def probe(rows: Table) -> Model:
            rules, everything = self.rules, self.data.table
            return Model.probe(
                estimator,
                rules.output,
                lambda: counted(rows),
                rules.target,
                lambda: counted(everything),
            )

        try:
            return probe(probes)
        except ValueError as error:
            if not self._has_own_index:
                raise
            first = self.data.table.take(slice(len(probes)))
            try:
                probe(as_table(_without_index(first)))
            except ValueError:
                probe(first)  # raises if the index is not the cause
                raise ValueError(READS_INDEX) from error
            raise

    @property
    def _has_own_index(self) -> bool:
        index = self.data.table.index
        return index is not None and not isinstance(index, pd.RangeIndex)

    def _check_index(self) -> None:
        if self._has_own_index:
            first = self.data.table.take(slice(N_PLAIN))
            outputs = self.fingerprint.outputs[: len(first)]
            if not self.fingerprint.agrees(self.predict(first), outputs):
                raise ValueError(READS_INDEX)

    @cached_property
    def _data_inputs(self) -> Table | None:
        """The user's rows after the columnwise steps, unless that would take too much memory."""
        if self.opened.data_inputs is not None:
            return self.opened.data_inputs
        sample = self.opened.sample
        large = len(self.data) * sample.row_size > MAX_KEPT_CELLS
        return None if self.opened.steps.steps and large else self.inputs(self.data.table)

    def _mix_data(self, index: np.ndarray) -> np.ndarray:
        if self._data_inputs is not None:
            return self.evaluate(self._data_inputs, index)
        index = np.require(index, np.int32, ["C", "W"])
        return self._read(as_table(self.data.table.mix(index, self.schema.owner)))

    def _read(self, table: Table) -> np.ndarray:
        """Like ``predict``, by our own way. The rows lose their index, as mixed rows do."""
        return self.opened.finish(self.opened.steps(_without_index(table)))

    def _outputs_of(self, rows: Background, start: int) -> np.ndarray:
        kept = self._data_inputs if rows is self.data else None
        table, work = (rows.table, Game._read) if kept is None else (kept, Game.evaluate_whole)
        batches = list(gen_batches(len(rows) - start, self.batch_size)) if start < len(rows) else []
        tables = (table.take(slice(start + b.start, start + b.stop)) for b in batches)
        return self._gather(work, batches, tables, "Evaluating the background")

    def _gather(self, work: Any, batches: list[slice], chunks: Any, description: str) -> np.ndarray:
        outputs = np.empty((batches[-1].stop if batches else 0, self.n_outputs))
        results = map_chunks(work, self, chunks, self.rules.n_jobs)
        with progress_bar(self.rules.verbose, description, len(outputs), " evaluations") as bar:
            for batch, result in zip(batches, results, strict=True):
                outputs[batch] = result
                bar.update(len(result))
        self.spend(len(outputs))
        return outputs

    def _refuse_past_limits(self, n_rows: int) -> None:
        if self.n_outputs * min(self.n_players, MAX_PLAYERS) > MAX_VALUES:
            raise ValueError(
                f"{self.n_players:,} features times {self.n_outputs:,} outputs is past the limit "
                f"of {MAX_VALUES:,}. Explain one output at a time, with target."
            )
        if self.n_outputs * n_rows > MAX_BACKGROUND_OUTPUTS:
            raise ValueError(
                f"{n_rows:,} background rows times {self.n_outputs:,} outputs is past the limit "
                f"of {MAX_BACKGROUND_OUTPUTS:,}. Use fewer of either."
            )


def _without_index(table: Table) -> Any:
    rows = table.copy()
    return rows if table.index is None else rows.reset_index(drop=True)
