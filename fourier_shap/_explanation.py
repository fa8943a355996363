"""Our results as a ``shap.Explanation`` that all of shap's plots can draw."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ._base import drop_single_output
from ._data.codes import HUGE
from ._data.schema import Schema
from ._data.tables import Table


def build_explanation(
    values: np.ndarray,
    error_std: np.ndarray,
    expected_value: np.ndarray,
    schema: Schema,
    table: Table,
    output_names: list[str],
) -> Any:
    import shap  # slow, and it loads matplotlib

    data, labels = _shown_values(schema, table)
    return shap.Explanation(
        values=drop_single_output(values),
        base_values=drop_single_output(np.tile(expected_value, (len(values), 1))),
        data=data,
        display_data=labels,
        feature_names=list(schema.players),
        output_names=list(output_names) if len(output_names) > 1 else None,
        error_std=drop_single_output(error_std),
    )


def _shown_values(schema: Schema, table: Table) -> tuple[np.ndarray, np.ndarray | None]:
    """Give numbers for colours and axes, and labels where some players are not numbers."""
    codes = schema.encode(table)
    codes = np.where(np.abs(codes) == HUGE, np.nan, codes)  # shap cannot draw infinity
    data = np.empty((len(table), len(schema.players)))
    texts = {}
    for player, columns in enumerate(schema.members):
        block, kinds = codes[:, columns], {schema.kinds[column] for column in columns}
        if kinds == {"numbers"} and len(columns) > 1 and _is_one_hot(block):
            names = np.array([*(schema.columns[column] for column in columns), "none"], object)
            texts[player] = names[np.where(block.any(axis=1), block.argmax(axis=1), -1)]
        elif kinds == {"numbers"}:  # a band of a curve shows its mean
            data[:, player] = np.ma.masked_invalid(block).mean(axis=1).filled(np.nan)
            continue
        else:
            first, *rest = (_as_text(table.column(column)) for column in columns)
            texts[player] = sum((", " + text for text in rest), first)
        data[:, player] = pd.factorize(texts[player], sort=True)[0]
    if not texts:
        return data, None
    labels = data.astype(object)
    for player, text in texts.items():
        labels[:, player] = text
    return data, labels


def _is_one_hot(block: np.ndarray) -> bool:
    return bool(np.isin(block, (0, 1)).all() and (block.sum(axis=1) <= 1).all())


def _as_text(values: Any) -> np.ndarray:
    levels, distinct = pd.factorize(pd.Series(values))
    return np.array([*map(str, distinct), "missing"], object)[levels]
