"""The game that SHAP values share out: a model, and the rows that stand in for absent features."""

from __future__ import annotations

import inspect
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from .._data.codes import hash_rows
from .._data.schema import Schema
from .._data.tables import ArrayTable, Table, as_table
from .._runtime import Verbose, map_chunks, progress_bar, stop_if_abandoned
from .layers import unwrap
from .outputs import Model

MAX_VALUES = 2**15  # players times outputs
MAX_BACKGROUND_OUTPUTS = 2**25  # rows times outputs
_N_PROBES = 48
_N_PRODUCT_ROWS = 2**16
# Repeated calls may differ by this share of the output's size before the model counts as random.
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Rows:
    """Weighted rows, as the user gave them and as codes."""

    table: Table
    codes: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def distinct(cls, table: Table, schema: Schema, sample_weight: Any) -> Rows:
        """Copy the distinct rows, in an order that looks random but depends on their content only.

        Row order then cannot change a result, and a weight of two equals a repeated row.
        """
        weights = check_weights(sample_weight, len(table))
        used = np.flatnonzero(weights)
        hashes = hash_rows(schema.encode(table))[used]
        _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        weights = np.bincount(inverse, weights[used])
        table = table.take(used[first])
        if isinstance(table, ArrayTable):
            table = ArrayTable(np.ascontiguousarray(table.values), table.labels)
        return cls(table, schema.encode(table), weights / weights.sum())

    def draw(self, rng: np.random.Generator, size: Any) -> np.ndarray:
        """Draw row numbers by weight."""
        if np.ptp(self.weights) == 0:  # ten times as fast
            return rng.integers(len(self), size=size, dtype=np.int32)
        return rng.choice(len(self), size, p=self.weights).astype(np.int32)


class Game:
    """Calls the model on mixed rows, and checks that it is still the model that was fitted.

    ``data`` holds the user's rows. ``background`` is where absent features come from: the same
    rows under the joint measure, and a large sample of independent columns under the product.
    """

    def __init__(
        self, estimator: Any, output: str, measure: str, schema: Schema, data: Rows, seed: int
    ) -> None:
        self.schema, self.data, self.measure, self.seed = schema, data, measure, seed
        self.n_players = len(schema.players)
        rng = np.random.default_rng(seed)
        self.background = data if measure == "joint" else _independent_columns(data, schema, rng)
        self.probe_index = mixtures(data, _N_PROBES, self.n_players, rng)
        self._probes = as_table(data.table.mix(self.probe_index, schema.owner))
        self.model = Model.probe(estimator, output, self._probes.copy)
        self.probe_outputs = self.model(self._probes.copy())
        self.n_outputs = self.probe_outputs.shape[1]
        if self.n_outputs * self.n_players > MAX_VALUES:
            raise ValueError(
                f"{self.n_players:,} features times {self.n_outputs:,} outputs is past the limit "
                f"of {MAX_VALUES:,}. Wrap the model in a function that returns those you need."
            )
        if self.n_outputs * max(len(data), len(self.background)) > MAX_BACKGROUND_OUTPUTS:
            raise ValueError(
                f"{len(self.background):,} background rows times {self.n_outputs:,} outputs is "
                f"past the limit of {MAX_BACKGROUND_OUTPUTS:,}. Use fewer of either."
            )
        width = max(len(schema.columns), self.n_outputs)
        # Networks are quickest on a batch that stays in the cache, while forests pay for each call.
        self.batch_size = int(np.clip(2**19 // width, np.clip(2**21 // width, 256, 2**13), 2**15))
        self.noise = self._rounding_noise()
        self._data_outputs: np.ndarray | None = None
        self._parts: list[tuple[Any, str, Any]] | None = _fitted_parts(estimator)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_parts": None}  # identities do not survive a copy

    def evaluate(self, table: Table, index: np.ndarray) -> np.ndarray:
        """Call the model on the rows that take player ``j`` from row ``index[i, j]``."""
        outputs = np.empty((len(index), self.n_outputs))
        for batch in gen_batches(len(index), self.batch_size) if len(index) else ():
            stop_if_abandoned()
            outputs[batch] = self.model(
                table.mix(np.require(index[batch], np.int32, ["C", "W"]), self.schema.owner)
            )
        return outputs

    def evaluate_many(
        self, table: Table, index: Any, n_jobs: int | None, verbose: Verbose, description: str
    ) -> np.ndarray:
        """Like ``evaluate``, in parallel and with progress. ``index`` is sliced as it is needed."""
        outputs = np.empty((len(index), self.n_outputs))
        batches = list(gen_batches(len(index), self.batch_size))
        results = map_chunks(_evaluate, (self, table), (index[b] for b in batches), n_jobs)
        with progress_bar(verbose, description, len(index), "row") as bar:
            for batch, result in zip(batches, results, strict=True):
                outputs[batch] = result
                bar.update(len(result))
        return outputs

    def outputs_of(self, rows: Rows, n_jobs: int | None, verbose: Verbose) -> np.ndarray:
        """Call the model on rows as they are."""
        numbers = np.arange(len(rows), dtype=np.int32)[:, None]
        index = np.broadcast_to(numbers, (len(rows), self.n_players))
        return self.evaluate_many(rows.table, index, n_jobs, verbose, "Evaluating the background")

    def codes_of(self, index: np.ndarray) -> np.ndarray:
        """Give the codes of the mixed rows that ``index`` takes from the data."""
        return np.take_along_axis(self.data.codes, index.take(self.schema.owner, axis=1), axis=0)

    def predict(self, table: Table) -> np.ndarray:
        """Call the model on the user's rows, in the container and dtypes of ``fit``."""
        outputs = np.empty((len(table), self.n_outputs))
        for batch in gen_batches(len(table), self.batch_size):
            pool = self.data.table.take(slice(1)).stack(table.take(batch))
            outputs[batch] = self.model(pool.take(slice(1, None)).copy())
        return outputs

    def all_outputs(self, n_jobs: int | None, verbose: Verbose) -> tuple[np.ndarray, np.ndarray]:
        """Give the outputs on the background and on the data, whose extremes join the probes."""
        self._data_outputs = outputs = self.outputs_of(self.data, n_jobs, verbose)
        rows = np.union1d(outputs[:, :8].argmin(axis=0), outputs[:, :8].argmax(axis=0))
        index = np.repeat(rows[:, None].astype(np.int32), self.n_players, axis=1)
        self.probe_index = np.concatenate([self.probe_index, index])
        self._probes = as_table(self.data.table.mix(self.probe_index, self.schema.owner))
        self.probe_outputs = np.concatenate([self.probe_outputs, outputs[rows]])
        if self.background is self.data:
            return outputs, outputs
        return self.outputs_of(self.background, n_jobs, verbose), outputs

    def check_unchanged(self, *, call: bool) -> None:
        """Raise if the model has changed. Without ``call``, it is called only on suspicion."""
        parts = self._parts
        refitted = parts is not None and any(vars(o).get(k) is not v for o, k, v in parts)
        if not (call or refitted or parts is None):
            return
        same = self.agrees(self.model(self._probes.copy()), self.probe_outputs)
        if same and refitted and self._data_outputs is not None:
            same = self.agrees(self.outputs_of(self.data, None, False), self._data_outputs)
        if not same:
            raise ValueError(
                "The model's outputs have changed since the explainer was fitted: it was refitted "
                "or altered. Call fit again."
            )
        if refitted or parts is None:
            self._parts = _fitted_parts(self.model.estimator)

    def agrees(self, first: np.ndarray, second: np.ndarray) -> bool:
        """Tell whether two sets of outputs differ by no more than rounding."""
        return first.shape == second.shape and not self.differs(first, second).any()

    def differs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Mark the rows whose outputs differ by more than rounding."""
        slack = self.noise + 1e-6 * np.ptp(self.probe_outputs, axis=0) + 1e-12 * np.abs(second)
        return (np.abs(first - second) > slack).any(axis=1)

    def warn_if_clipped(self, outputs: np.ndarray) -> None:
        """Warn where logits are those of the clip, and not of the model."""
        clip = self.model.clip
        share = ((outputs == clip) | (outputs == -clip)).any(axis=1).mean()
        if share:
            warnings.warn(
                f"The model gives a probability of 0 or 1 for {share:.1%} of the rows. Their logit "
                f"is clipped to ±{self.model.clip:.1f}, and that clip drives the SHAP values. Use "
                "output='probability'.",
                UserWarning,
                stacklevel=2,
            )

    def _rounding_noise(self) -> np.ndarray:
        """Bound how far a row's output moves with its place in a batch, as it does in BLAS."""
        parts = [self._probes.take(part) for part in (slice(3), slice(3, 10), slice(10, None))]
        again = np.concatenate([self.model(part.copy()) for part in parts])
        moved = np.abs(again - self.probe_outputs).max(axis=0)
        size = np.abs(self.probe_outputs).max(axis=0)
        single = (again == again.clip(-1e38, 1e38).astype(np.float32)).all()
        digits = 64 * np.finfo(np.float32 if single else float).eps * size.max()
        # A large offset must not pass noise off as rounding.
        limit = min(_ROUNDING * size.max(), max(np.ptp(again, axis=0).max() / 100, digits))
        if moved.max() > limit:
            raise ValueError(
                f"The model is random, or depends on the other rows of a batch: the same row gave "
                f"outputs {moved.max():.3g} apart. Fix its seed, or put it in evaluation mode."
            )
        return 8 * moved + 16 * np.finfo(float).eps * size


def mixtures(rows: Rows, n: int, n_players: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the rows that the game visits: two rows mixed by a mask of uniform density."""
    ends = rows.draw(rng, (2, n, 1))
    mask: np.ndarray = rng.random((n, n_players), np.float32) < rng.random((n, 1))
    return np.where(mask, ends[0], ends[1])


def _evaluate(shared: tuple[Game, Table], index: np.ndarray) -> np.ndarray:
    game, table = shared
    return game.evaluate(table, index)


def _independent_columns(data: Rows, schema: Schema, rng: np.random.Generator) -> Rows:
    n = min(_N_PRODUCT_ROWS, max(2**24 // len(schema.columns), 1024))
    # Each column follows its marginal as closely as n rows can, as in a Latin hypercube.
    marginal = np.searchsorted(np.cumsum(data.weights)[:-1], (np.arange(n) + rng.random()) / n)
    index = rng.permuted(np.tile(marginal.astype(np.int32), (len(schema.players), 1)), axis=1)
    table = as_table(data.table.mix(np.ascontiguousarray(index.T), schema.owner))
    return Rows(table, schema.encode(table), np.full(n, 1 / n))


def _models_behind(function: Any) -> list[Any]:
    """Find the models that a method, partial or plain function refers to."""
    if isinstance(function, partial):
        held = [*_models_behind(function.func), *function.args, *function.keywords.values()]
    elif inspect.isfunction(function):
        names = inspect.getclosurevars(function)
        held = [*names.nonlocals.values(), *names.globals.values(), *(function.__defaults__ or ())]
    else:
        return [getattr(function, "__self__", function)]
    return [value for value in held if hasattr(value, "get_params") and not inspect.isclass(value)]


def _fitted_parts(estimator: Any) -> list[tuple[Any, str, Any]]:
    """List the fitted attributes, which a refit replaces."""
    layers = [layer for model in _models_behind(estimator) for layer, _ in unwrap(model)]
    return [
        (layer, name, value)
        for layer in layers
        for name, value in getattr(layer, "__dict__", {}).items()
        if name.endswith("_") or name.startswith("_")
    ]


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
