"""Join two columns in the dtype of the first, unless that would change a value."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd


def values_of(series: pd.Series) -> Any:
    plain = isinstance(series.dtype, np.dtype)
    return series.to_numpy() if plain else series.array


def as_series(values: Any) -> pd.Series:
    # Without the dtype, pandas would turn an object column into strings.
    return pd.Series(values, dtype=values.dtype, copy=False)


def join_arrays(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    if ours.dtype.kind in "biuf" and theirs.dtype != ours.dtype:
        if theirs.dtype.kind not in "biuf":
            theirs = np.where(pd.isna(theirs), np.nan, theirs).astype(float)
        with np.errstate(invalid="ignore", over="ignore"):
            cast = theirs.astype(ours.dtype)
        if np.array_equal(cast, theirs, equal_nan=True):
            theirs = cast
    return np.concatenate([ours, theirs])


def join_pandas(ours: Any, theirs: Any) -> Any:
    if isinstance(ours, np.ndarray) and ours.dtype.kind in "biuf":
        joined = join_arrays(ours, np.asarray(theirs))
        # Whole numbers with gaps stay whole if they came in a dtype that allows it.
        if joined.dtype == ours.dtype or not pd.api.types.is_extension_array_dtype(theirs):
            return joined
    old, new = as_series(ours), as_series(theirs)
    if isinstance(ours, pd.Categorical):
        # Some models read the codes, so known categories keep theirs.
        new = new.astype(object)
        unseen = new[new.notna() & ~new.isin(ours.categories)].unique().tolist()
        old = old.cat.add_categories(unseen) if unseen else old
        new = new.astype(old.dtype)
    elif old.dtype == object and isinstance(new.dtype, pd.api.extensions.ExtensionDtype):
        new = as_series(new.to_numpy(object, na_value=np.nan))  # as gaps are in plain columns
    elif old.dtype != new.dtype:
        try:
            cast = new.astype(old.dtype)
            if cast.dropna().tolist() == new.dropna().tolist():
                new = cast
        except (TypeError, ValueError):
            pass  # pandas widens the column when it joins the two
    return values_of(pd.concat([old, new], ignore_index=True))


def common_dtype(old: nw.Series[Any], new: nw.Series[Any]) -> Any:
    if old.dtype == new.dtype or new.null_count() == len(new):
        return old.dtype
    if isinstance(old.dtype, nw.Enum):
        known = list(old.dtype.categories)
        return nw.Enum(known + sorted(set(new.drop_nulls().to_list()) - set(known)))
    if old.dtype.is_numeric() and new.dtype.is_numeric():
        values = new.drop_nulls().to_numpy()
        sample = old.drop_nulls().to_numpy()[:0]
        return old.dtype if join_arrays(sample, values).dtype == sample.dtype else nw.Float64
    if isinstance(old.dtype, nw.Datetime) and isinstance(new.dtype, nw.Datetime):
        lossless = (new.cast(old.dtype).cast(new.dtype) == new).all()
        return old.dtype if lossless else new.dtype
    return old.dtype
