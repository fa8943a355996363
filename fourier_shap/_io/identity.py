"""Recognise the background and the model of a saved explainer."""

from __future__ import annotations

import hashlib
from functools import partial
from typing import Any

import numpy as np

from .._data.background import Background, content_hashes
from .._data.forms import unpack_summary
from .._data.tables import as_table, select_columns
from .._models.calls import METHODS
from .._models.game import Game, Rules
from .._runtime import is_fitted
from .format import Identity, Saved


def identify(game: Game) -> Identity:
    data, probes = game.data, game.fingerprint
    rows = _digest(content_hashes(data.schema, data.table), data.weights)
    mean_output = data.weights @ game.data_outputs
    return Identity(game.rules.seed, *rows, probes.index, probes.outputs, mean_output)


def reconnect(
    saved: Saved, rules: Rules, estimator: Any, background: Any, sample_weight: Any
) -> Game:
    """Join saved tables to the model and the background, which must be those of the fit."""
    schema, identity = saved.fitted.lookup.schema, saved.identity
    background, sample_weight = unpack_summary(background, sample_weight)
    table = select_columns(as_table(background), schema.columns)
    schema.check(table, "the saved explainer", positional=False)
    data = Background.distinct(schema, table, sample_weight)
    index = _saved_rows(data, identity).take(identity.probe_index, mode="clip")
    if not is_fitted(estimator, table.view()):
        raise ValueError("estimator is not fitted. Pass the model that was explained.")
    probes = as_table(data.table.mix(index.astype(np.int32), schema.owner))

    def matches(game: Game) -> bool:
        agrees = partial(game.fingerprint.agrees, rounding=game.opened.rounding)
        # Under the product measure, format 1 kept the mean of a sample that is drawn afresh.
        return agrees(game.predict(probes), identity.probe_outputs) and (
            not rules.joint
            or agrees((data.weights @ game.data_outputs)[None], identity.mean_output[None])
        )

    if matches(game := Game(estimator, data, rules)):
        return game
    # Format 1 took labels for numbers, and some logits from probabilities, as for a plain function.
    method = getattr(estimator, METHODS[saved.output], estimator)
    if callable(method) and matches(game := Game(partial(method), data, rules)):
        return game
    raise ValueError("estimator is not the model that was explained: its outputs differ.")


def _saved_rows(data: Background, identity: Identity) -> np.ndarray:
    """Number the rows that the file knows. Format 1 merged those whose codes are equal."""
    hashes = content_hashes(data.schema, data.table)
    for rows in (np.arange(len(data)), np.unique(hashes, return_index=True)[1]):
        digest, mean_rank = _digest(hashes[rows], np.add.reduceat(data.weights, rows))
        if digest == identity.digest and np.isclose(
            mean_rank, identity.mean_rank, rtol=1e-11, atol=0
        ):
            return rows
    raise ValueError(
        "background is not the one that the explainer was fitted on: its rows or their "
        "sample_weight differ."
    )


def _digest(hashes: np.ndarray, weights: np.ndarray) -> tuple[str, float]:
    digest = hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()
    return digest, float(weights @ np.sqrt(np.arange(1, len(weights) + 1)))
