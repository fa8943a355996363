"""Check that loaded tables fit together, since the kernels index them without bounds checks."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data.codes import KINDS
from .._data.schema import Schema
from .._fourier.basis import EXACT, LINEAR, STEP, Basis
from .._fourier.expansion import Expansion
from .._fourier.learn_basis import MAX_LEVELS
from .._methods.fitted import Fitted
from .._methods.sampling.student import Student


def check_tables(fitted: Fitted, n_outputs: int) -> None:
    fit, lookup, calibration = fitted.fit, fitted.lookup, fitted.calibration
    schema = lookup.schema
    d, width = len(schema.players), len(schema.columns)
    _integers(schema.owner, (width,), 0, d)
    _require(len(np.unique(schema.owner)) == d and len(schema.kinds) == width)
    _require(set(schema.kinds) <= set(KINDS))
    _check_basis(fit.basis, schema)
    for expansion in (fit.expansion, lookup.closed_form.expansion):
        _check_expansion(expansion, schema, n_outputs)
    for vector in (fit.residual, lookup.expected_value):
        _floats(vector, (n_outputs,))
    _floats(fitted.error.mean_square, (d, n_outputs))
    if calibration is not None:
        _floats(calibration.typical, (n_outputs,))
        for array in (calibration.within_share, calibration.surprise, calibration.within_surprise):
            _floats(array, (d, n_outputs))
        _require(calibration.difficulty >= 0)
    if lookup.closed_form.means is not None:
        _floats(lookup.closed_form.means, (lookup.closed_form.n_parts,))
    if lookup.table is not None:
        levels = [np.count_nonzero(lookup.axes.mass[lookup.axes.levels(j)]) + 1 for j in range(d)]
        _floats(lookup.table.dividends, (*levels, n_outputs))
    if fitted.distilled is not None:
        _require(calibration is not None and 0 < fitted.distilled.share < 1)
        _check_student(fitted.distilled.student, schema, n_outputs)


def _check_student(student: Student, schema: Schema, n_outputs: int) -> None:
    encoder, link = student.encoder, student.link
    for columns in (encoder.columns, encoder.gaps):
        _integers(columns, (len(columns),), 0, len(schema.columns))
    for vector in (encoder.centre, encoder.spread):
        _floats(vector, encoder.columns.shape)
    _require((encoder.spread > 0).all() and len(student.layers) > 1)
    _check_basis(encoder.modes, schema)
    width = len(encoder.owner)
    for layer in student.layers:
        _floats(layer, (width + 1, layer.shape[-1]))
        _require(width > 0)
        width = layer.shape[-1]
    for vector in (link.offset, link.scale):
        _floats(vector, (n_outputs,))
    _require(width == n_outputs and link.bounded.shape == (width,) and link.bounded.dtype == bool)


def _check_expansion(expansion: Expansion, schema: Schema, n_outputs: int) -> None:
    _check_basis(expansion.basis, schema)
    n_atoms, width = expansion.atoms.shape
    _integers(expansion.atoms, (n_atoms, width), -1, len(expansion.basis))
    _require(((expansion.atoms >= 0) == (np.arange(width) < expansion.orders[:, None])).all())
    _floats(expansion.coef, (n_atoms, n_outputs))
    _floats(expansion.intercept, (n_outputs,))


def _check_basis(basis: Basis, schema: Schema) -> None:
    axes, d = basis.axes, len(schema.players)
    n_levels = len(axes.knots)
    _integers(axes.kinds, (d,), min(LINEAR, EXACT, STEP), max(LINEAR, EXACT, STEP) + 1)
    _integers(axes.starts, (d + 1,), 0, n_levels + 1)
    sizes = np.diff(axes.starts)
    _require(sizes.min() >= 2 and sizes.max() <= MAX_LEVELS + 4)
    _require(axes.knots.dtype == float and axes.knots.ndim == 1)
    _floats(axes.mass, (n_levels,))
    for vector in (axes.direction, axes.centre):
        _floats(vector, (len(schema.columns),))
    _floats(basis.values, (len(basis.values),))
    _integers(basis.player, (len(basis),), 0, d)
    _integers(basis.rank, (len(basis),), 1, MAX_LEVELS + 4)
    _integers(basis.starts, (len(basis),), 0, len(basis.values))
    _require((basis.starts + sizes[basis.player] < len(basis.values)).all())


def _integers(array: np.ndarray, shape: tuple[int, ...], low: int, end: int) -> None:
    _require(array.shape == shape and array.dtype.kind == "i")
    _require(((array >= low) & (array < end)).all())


def _floats(array: Any, shape: tuple[Any, ...]) -> None:
    _require(array.shape == shape and array.dtype == float and np.isfinite(array).all())


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError("its tables do not fit together")
