"""Our results as a ``shap.Explanation`` that all of shap's plots can draw."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ._base import drop_single_output
from ._data.schema import Schema
from ._data.tables import ArrayTable, SparseTable, Table
from ._display.labeller import Labeller

# A background is read once, when it is first shown, and forgotten with its explainer.
_labellers: WeakKeyDictionary[Table, Labeller] = WeakKeyDictionary()


def build_explanation(
    values: np.ndarray,
    error_std: np.ndarray,
    base_values: np.ndarray,
    schema: Schema,
    table: Table,
    output_names: list[str],
    background: Table | None = None,
) -> Any:
    """Wrap the values of ``table``. An explainer that was loaded alone has no ``background``."""
    import shap  # slow, and it loads matplotlib

    if isinstance(table, SparseTable):  # no larger than the values, and shap draws only dense data
        table, background = ArrayTable(table.matrix.toarray()), None
    data, labels = _labeller(schema, table, background)(table)
    shape, n_outputs = (len(values), *schema.value_shape), values.shape[-1]
    return shap.Explanation(
        values=drop_single_output(values.reshape(*shape, -1)),
        base_values=drop_single_output(np.zeros((len(values), n_outputs)) + base_values),
        data=data.reshape(shape),
        display_data=None if labels is None else labels.reshape(shape),
        feature_names=list(schema.players) if len(shape) == 2 else None,
        output_names=list(output_names) if n_outputs > 1 else None,
        error_std=drop_single_output(error_std.reshape(*shape, -1)),
    )


def _labeller(schema: Schema, table: Table, background: Table | None) -> Labeller:
    if background is None:
        return Labeller(schema, table, learn=False)
    labeller = _labellers.get(background)
    if labeller is None or labeller.schema is not schema:
        labeller = _labellers[background] = Labeller(schema, background, learn=True)
    return labeller
