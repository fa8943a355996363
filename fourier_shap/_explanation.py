"""Our results as a ``shap.Explanation`` that all of shap's plots can draw."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ._base import drop_single_output
from ._data.schema import Schema
from ._data.tables import Table
from ._display.labeller import Labeller

# A background is read once, when it is first shown, and forgotten with its explainer.
_labellers: WeakKeyDictionary[Table, Labeller] = WeakKeyDictionary()


def build_explanation(
    values: np.ndarray,
    error_std: np.ndarray,
    expected_value: np.ndarray,
    schema: Schema,
    table: Table,
    output_names: list[str],
    background: Table | None = None,
) -> Any:
    """Wrap the values of ``table``. An explainer that was loaded alone has no ``background``."""
    import shap  # slow, and it loads matplotlib

    data, labels = _labeller(schema, table, background)(table)
    return shap.Explanation(
        values=drop_single_output(values),
        base_values=drop_single_output(np.tile(expected_value, (len(values), 1))),
        data=data,
        display_data=labels,
        feature_names=list(schema.players),
        output_names=list(output_names) if len(output_names) > 1 else None,
        error_std=drop_single_output(error_std),
    )


def _labeller(schema: Schema, table: Table, background: Table | None) -> Labeller:
    if background is None:
        return Labeller(schema, table, learn=False)
    labeller = _labellers.get(background)
    if labeller is None or labeller.schema is not schema:
        labeller = _labellers[background] = Labeller(schema, background, learn=True)
    return labeller
