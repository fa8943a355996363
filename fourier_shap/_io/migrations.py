"""Bring the entries of an older file up to the current format."""

from __future__ import annotations

from typing import Any

import numpy as np

from .archive import Entries

_OLD_MAX_EVALS = 200_000  # the default of format 1
# Beginnings of names, the first match winning. Format 1 held the axes and the modes three times.
_RENAMED = {
    "fit.expansion.basis.axes.": "axes.",
    "fit.expansion.basis.values": "modes.values",
    "fit.expansion.basis.": "surrogate.modes.",
    "fit.expansion.": "surrogate.",
    "fit.basis.axes.": "axes.",
    "fit.basis.": "modes.",
    "fit.discrete": "axes.discrete",
    "fit.": "surrogate.",
    "reader.closed_form.expansion.basis.axes.": "axes.",
    "reader.closed_form.expansion.basis.values": "modes.values",
    "reader.closed_form.expansion.basis.": "control.modes.",
    "reader.closed_form.expansion.": "control.",
    "reader.closed_form.means": "control.means",
    "reader.schema.columns": "columns.names",
    "reader.schema.players": "players",
    "reader.schema.": "columns.",
    "reader.table.dividends": "grid.dividends",
    "reader.expected_value": "expected_value",
    "calibration.surrogate_mse": "surrogate.squared_error",
    "witness.": "identity.",
    "output": "output",
}


def migrate(version: int, entries: Entries) -> Entries:
    return _from_format_1(entries) if version == 1 else entries


def _from_format_1(old: Entries) -> Entries:
    """Its calibration pooled the outputs, so that is measured again when the model is given."""
    new: Entries = {}
    for name, value in old.items():
        start = next((start for start in _RENAMED if name.startswith(start)), None)
        if start is not None:
            kept: Any = new.setdefault(_RENAMED[start] + name.removeprefix(start), value)
            if kept is not value and not np.array_equal(kept, value, equal_nan=True):
                raise ValueError(f"its copies of {name} differ")
    settings, expert = old["settings"], old["settings"]["surrogate"]
    max_evals = "auto" if settings["max_evals"] == _OLD_MAX_EVALS else settings["max_evals"]
    error = float(new["surrogate.squared_error"].mean())
    return {
        "grid.dividends": None,
        **new,
        "settings": {**expert, "tol": settings["tol"], "max_evals": max_evals},
        "surrogate.settings": expert if settings["own_surrogate"] else None,
        "surrogate.relative_error": error
        and (error / (old["calibration.mean_square"] or error)) ** 0.5,
        "columns.row_shape": None,
    }
