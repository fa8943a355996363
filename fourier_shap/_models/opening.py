"""Look inside a model, and keep as much of what is found as agrees with its outputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from inspect import ismethod
from typing import Any

import numpy as np

from .._data.background import Background
from .._data.tables import Table, as_table
from .calls import as_numbers
from .classes import Membership
from .columnwise import Columnwise, split_pipeline
from .fingerprint import Fingerprint
from .layers import owner
from .outputs import Model
from .structure import Structure, read_output

MAX_KEPT_CELLS = 2**25  # of the transformed background
_MAX_COMPILED_COLUMNS = 2**12  # a pool of sparse rows is made dense for the compiled kernels


@dataclass(frozen=True)
class Opened:
    """A model as columnwise steps and a tail, with our own copy of a tail that can be read."""

    steps: Columnwise
    tail: Model
    sample: Table  # a few rows as the tail gets them
    structure: Structure | None = None
    data_inputs: Table | None = None  # the whole background after the steps, if that is small

    @classmethod
    def opaque(cls, model: Model, owner: np.ndarray, fingerprint: Fingerprint) -> Opened:
        return cls(Columnwise([], owner), model, fingerprint.rows)

    def finish(self, inputs: Any) -> np.ndarray:
        """Give the outputs for rows that have been through the steps."""
        return self.tail(inputs) if self.structure is None else self.structure.scores(inputs)

    @cached_property
    def used_owner(self) -> np.ndarray:
        """The player of each input column, and -1 where the tail is known to ignore it."""
        owner = self.steps.owner
        return owner if self.structure is None else np.where(self.structure.used, owner, -1)

    @property
    def rounding(self) -> float:
        """How far ``finish`` may be from the model, as a share of an output's size."""
        return 0.0 if self.structure is None else self.structure.rounding

    @property
    def compiles(self) -> bool:
        return self.sample.container != "sparse" or self.sample.shape[1] <= _MAX_COMPILED_COLUMNS


def open_model(model: Model, data: Background, fingerprint: Fingerprint) -> Opened:
    opened = Opened.opaque(model, data.schema.owner, fingerprint)
    if data.schema.row_shape is not None:
        return opened
    # Whatever a foreign or newer class raises when we read it, it can still be called.
    for attempt in (_split, _read):
        try:
            opened = attempt(opened, data, fingerprint) or opened
        except Exception:
            continue
    return opened


def _split(opened: Opened, data: Background, fingerprint: Fingerprint) -> Opened | None:
    model, estimator = opened.tail, owner(opened.tail.estimator)
    steps, rest = split_pipeline(estimator, data.schema.owner, fingerprint.rows.view())
    if rest is estimator:
        return None
    if ismethod(model.estimator):
        rest = getattr(rest, model.estimator.__name__)
    whole = len(data) * len(steps.owner) <= MAX_KEPT_CELLS
    index, table = fingerprint.index, data.table
    if not whole:
        parents, inverse = np.unique(index, return_inverse=True)
        index, table = inverse.reshape(index.shape).astype(np.int32), table.take(parents)
    inputs = as_table(steps(table.copy()))
    if inputs.shape != (len(table), len(steps.owner)):
        return None
    sample = as_table(inputs.mix(index, steps.owner.clip(0)))
    split = Opened(steps, replace(model, estimator=rest), sample, None, inputs if whole else None)
    return (
        split if fingerprint.agrees(split.tail(split.sample.copy()), fingerprint.outputs) else None
    )


def _read(opened: Opened, _: Background, fingerprint: Fingerprint) -> Opened | None:
    tail, sample = opened.tail, opened.sample

    if isinstance(tail.convert, Membership):  # a rare label may be no link's doing, and not show
        return None
    finish = replace(tail, estimator=None).finish
    structure = read_output(
        owner(tail.estimator), sample, opened.steps.owner, as_numbers(tail.probed), finish
    )
    if structure is None:
        return None
    found = structure.scores(sample.view())
    if not fingerprint.agrees(found, fingerprint.outputs, structure.rounding):
        return None
    return replace(opened, structure=structure)
