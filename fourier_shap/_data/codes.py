"""Cells as floats: numbers are themselves, labels are hashes, and missing is NaN.

Codes place a cell on its feature's axis. They are the same for every container and dtype, and
saved files depend on them. Unequal cells may share one: ``identity`` tells those apart.
"""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from .._runtime import kernel
from .tables import LARGEST_EXACT

KINDS = ("numbers", "times", "labels")
_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_PLAIN = (float, int, np.floating, np.int64, np.int32, np.bool_)
# Stands for infinity, which some models accept, and leaves room for arithmetic.
HUGE = 1e150


def kind_of(values: Any) -> str:
    """Say whether a column holds numbers, times or labels."""
    letter = values.dtype.kind
    if letter == "c":
        raise ValueError("Complex data not supported.")
    if letter in "mM":
        return "times"
    if letter in "iu" and (np.abs(pd.Series(values).dropna().astype(float)) >= LARGEST_EXACT).any():
        return "labels"  # identifiers, which floats would confuse
    return "numbers" if _holds_numbers(values) else "labels"


def _holds_numbers(values: Any) -> bool:
    if values.dtype.kind in "biuf":
        return True
    return not isinstance(values, pd.Categorical) and pd.api.types.infer_dtype(values) in _NUMERIC


def encode_column(values: Any, kind: str, name: str) -> np.ndarray:
    """Turn a column into codes, as the ``kind`` of column that it was in ``fit``."""
    if kind == "labels":
        levels, distinct = _factorize(values, name)
        return np.array([*map(_hash_label, distinct), np.nan])[levels]
    if kind == "numbers" and isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values
    if isinstance(values, pd.Categorical):
        values = np.asarray(values)
    series = pd.Series(values)
    if kind == "numbers" and _holds_numbers(values):
        return series.to_numpy(float, na_value=np.nan)
    if kind == "times" and series.dtype.kind == "m":
        return (series / pd.Timedelta(seconds=1)).to_numpy(float, na_value=np.nan)
    if kind == "times" and series.dtype.kind == "M":
        elapsed = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
        return encode_column(elapsed.array, kind, name)
    if series.isna().all():
        return np.full(len(series), np.nan)
    raise ValueError(
        f"Column {name!r} held {kind} in fit, but now has dtype {values.dtype}, with values such "
        f"as {series.dropna().iloc[0]!r}. Convert it first."
    )


def encode_plain_row(cells: list[Any], kinds: list[str]) -> list[float] | None:
    """Encode a row of ordinary numbers and strings quickly; give None for any other."""
    codes = []
    for cell, kind in zip(cells, kinds, strict=True):
        if kind == "labels" and type(cell) is str:
            codes.append(_hash_label(cell))
        elif isinstance(cell, _PLAIN) and (kind == "numbers" or cell != cell):
            codes.append(float(cell))
        else:
            return None
    return codes


def _factorize(values: Any, name: str) -> tuple[np.ndarray, list[Any]]:
    """Number a column's distinct values; missing is -1."""
    if isinstance(values, pd.Categorical) and len(values.categories) <= max(len(values), 64):
        return values.codes, values.categories.tolist()
    try:
        levels, distinct = pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} has a cell that is no single value ({error}): each argument must "
            "be a string, a number or a time."
        ) from error
    labels = distinct.tolist()
    if isinstance(values, np.ndarray) and values.dtype == object:
        # scikit-learn's encoders and imputers tell None from NaN.
        missing = np.flatnonzero(levels < 0)
        levels[missing[[values[row] is None for row in missing]]] = len(labels)
        labels.append(None)
    return levels, labels


def _hash_label(label: Any) -> float:
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    text = ("s" + label if isinstance(label, str) else f"o{label}").encode(errors="surrogatepass")
    return float(int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little") >> 12)


def hash_rows(codes: np.ndarray) -> np.ndarray:
    """Hash each row of codes to an unsigned 64-bit integer."""
    hashes = np.empty(len(codes), np.uint64)
    step = max(1, 2**20 // codes.shape[1])
    for start in range(0, len(codes), step):
        block = np.add(codes[start : start + step], 0.0, order="C")  # -0.0 becomes 0.0
        block[np.isnan(block)] = np.nan  # one bit pattern for every NaN
        _fold(block.view(np.uint64), hashes[start : start + step])
    return hashes


@kernel()
def _fold(bits: np.ndarray, out: np.ndarray) -> None:
    for row in range(bits.shape[0]):
        state = np.uint64(0x243F6A8885A308D3)
        for cell in bits[row]:
            state ^= cell
            for _ in range(2):
                state = (state ^ (state >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
            state ^= state >> np.uint64(32)
        out[row] = state
