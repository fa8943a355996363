"""A small network that is taught to follow an opaque model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.utils import gen_batches

from ..._data.schema import Schema
from ..._data.tables import as_table
from ..._fourier.basis import LINEAR, Basis
from ..._fourier.fit import Fit
from ..._models.game import Game
from ..._models.network import sigmoid
from ..._models.structure import Affine
from ..._models.structure.parts import DOUBLE, Headed
from ..._runtime import progress_bar
from .training import Trainee, bend

_MAX_MODES = 32  # of one player
# A numeric column is taken for numbered labels if it has very few values, or if it has few and the
# model's response correlates less than this with them.
_VERY_FEW, _FEW, _STRAIGHT = 5, 32, 0.9
_FARTHEST = 32  # standard deviations
_SATURATED = 1e-3  # of a probability's mean: smaller ones say nothing about the scale of its logit


@dataclass(frozen=True)
class Encoder:
    """The network's inputs: standardised quantities, marks for their gaps, and modes of labels."""

    schema: Schema
    columns: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    gaps: np.ndarray  # the columns that get a mark
    modes: Basis

    @classmethod
    def of(cls, game: Game, fit: Fit) -> Encoder:
        """Read only the players to which the model was seen to respond."""
        schema, basis = game.schema, fit.basis
        players = np.unique((fit.expansion.basis if fit.on_grid else basis).player)
        coded = [j for j in players if len(schema.members[j]) == 1 and _is_coded(basis, j)]
        quantity = np.array(schema.kinds) != "labels"
        labelled = np.intersect1d(np.union1d(schema.owner[~quantity], coded), players)
        modes = np.flatnonzero(np.isin(basis.player, labelled) & (basis.rank <= _MAX_MODES))
        columns = np.flatnonzero(quantity & np.isin(schema.owner, np.setdiff1d(players, coded)))
        centre, spread, has_gaps = np.zeros((3, len(columns)))
        for place, column in enumerate(columns):
            codes = game.data.codes[:, column]
            known = codes[~np.isnan(codes)]
            has_gaps[place] = len(known) < len(codes)
            if len(known) and np.ptp(known) > 0:
                centre[place], spread[place] = known.mean(), known.std()
        kept, gaps = spread > 0, columns[has_gaps > 0]
        return cls(schema, columns[kept], centre[kept], spread[kept], gaps, basis.select(modes))

    @cached_property
    def owner(self) -> np.ndarray:
        """The player of each input."""
        return np.append(self.schema.owner[np.append(self.columns, self.gaps)], self.modes.player)

    def encode(self, codes: np.ndarray) -> np.ndarray:
        standard = ((codes[:, self.columns] - self.centre) / self.spread).clip(
            -_FARTHEST, _FARTHEST
        )
        blocks = [np.where(np.isnan(standard), 0, standard), np.isnan(codes[:, self.gaps])]
        if len(self.modes):
            modes = self.modes.evaluate(self.modes.axes.locate(self.schema, codes))
            blocks.append(modes.T.clip(-_FARTHEST, _FARTHEST))
        return np.ascontiguousarray(np.hstack(blocks))

    def transform(self, X: Any) -> np.ndarray:
        """Serve as a columnwise step."""
        return self.encode(self.schema.encode(as_table(X)))


@dataclass(frozen=True)
class Link:
    """From the last layer to each output's own units, and through a sigmoid for a probability."""

    offset: np.ndarray
    scale: np.ndarray
    bounded: np.ndarray

    @classmethod
    def of(cls, outputs: np.ndarray) -> Link:
        low, high = outputs.min(axis=0), outputs.max(axis=0)
        bounded, scores = (low >= 0) & (high <= 1) & (low < high), outputs.copy()
        mean = outputs[:, bounded].mean(axis=0)
        least, most = _SATURATED * mean, 1 - np.maximum(_SATURATED * (1 - mean), 1e-15)
        scores[:, bounded] = logit(outputs[:, bounded].clip(least, most))
        return cls(scores.mean(axis=0), scores.std(axis=0) * (low < high), bounded)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        outputs = scores * self.scale + self.offset
        return np.where(self.bounded, sigmoid(outputs), outputs) if self.bounded.any() else outputs


@dataclass(frozen=True)
class Student:
    encoder: Encoder
    layers: tuple[np.ndarray, ...]  # weights, with the offsets as their last row
    link: Link

    @classmethod
    def taught(
        cls, game: Game, encoder: Encoder, hidden: tuple[int, ...], n_rows: int, n_steps: int
    ) -> Student:
        rng, data = game.rng("distill"), game.data
        index = data.mixtures(n_rows, rng)
        # Mixtures alone would be learnt by heart, and independent cells are far from the data.
        free = rng.random(index.shape, np.float32) < rng.random((n_rows, 1), np.float32)
        np.copyto(index, data.draw(rng, index.shape), where=free)
        outputs = game.evaluate_data(index, "Sampling the model")
        inputs = np.ones((n_rows, len(encoder.owner) + 1), np.float32)
        for batch in gen_batches(n_rows, game.batch_size):
            inputs[batch, :-1] = encoder.encode(data.codes_of(index[batch]))
        link, spread = Link.of(outputs), outputs.std(axis=0)
        weight = np.divide(1, spread, out=np.zeros(len(spread)), where=link.scale * spread > 0)

        def slope(scores: np.ndarray, rows: slice) -> np.ndarray:
            """Of the squared error or, for a probability, of the cross-entropy."""
            return (link(scores) - outputs[rows]) * weight

        trainee = Trainee([inputs.shape[1], *hidden, game.n_outputs], rng)
        with progress_bar(game.rules.verbose, "Training a network", n_steps, "step") as bar:
            for _ in trainee.train(inputs, slope, n_steps):
                bar.update()
        return cls(encoder, trainee.finished(), link)

    @cached_property
    def structure(self) -> Headed:
        first = Affine(self.layers[0][:-1], self.layers[0][-1], DOUBLE, np.float32)
        return Headed((first,), _Head(self.layers[1:], self.link), "network")


@dataclass(frozen=True)
class _Head:
    """All layers but the first, in the precision of what they are given."""

    layers: tuple[np.ndarray, ...]
    link: Link

    def __call__(self, sums: np.ndarray) -> np.ndarray:
        offset = np.zeros(sums.shape[1], sums.dtype)
        for layer in self._single if sums.dtype == np.float32 else self.layers:
            bend(sums, offset, sums.dtype.type(1))
            sums, offset = sums @ layer[:-1], layer[-1]
        return self.link(sums + offset)

    @cached_property
    def _single(self) -> tuple[np.ndarray, ...]:
        return tuple(layer.astype(np.float32) for layer in self.layers)


def _is_coded(basis: Basis, player: int) -> bool:
    axes, levels = basis.axes, basis.axes.levels(player)
    if axes.kinds[player] != LINEAR:
        return False
    knots = axes.knots[levels][axes.mass[levels] > 0]
    present = ~np.isnan(knots)
    if not 2 < present.sum() <= _FEW:
        return False
    response = basis.matrix(player)[present, 1]
    if present.sum() <= _VERY_FEW or not np.ptp(response):
        return True
    return bool(abs(np.corrcoef(knots[present], response)[0, 1]) < _STRAIGHT)
