"""How one column is shown. A cell's place and label depend on no other cell of its batch."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .cells import MISSING, Position, as_label, as_text, objects

_DAY = 86_400.0
_YEAR = 365.2425 * _DAY
# The least span of the background, and the axis that it gets: the calendar period that it counts
# from, its unit in seconds, and the number of the first unit.
_CALENDAR = (
    (60 * _DAY, "Y", _YEAR, None),
    (2 * _DAY, "M", _DAY, 1),
    (7200, "D", 3600, 0),
    (120, "h", 60, 0),
    (0, "m", 1, 0),
)
_DURATION_UNITS = (_DAY, 3600.0, 60.0)
_FEW_ROWS = 64  # below this, a loop is quicker than pandas' factorize
_UNPLACED_WIDTH = 64  # room on the axis for labels when none is known
_EPOCH, _SECOND = np.datetime64(0, "s"), np.timedelta64(1, "s")


@dataclass(frozen=True)
class Levels:
    """Labels, numbered in order. Missing comes next, and then those that were never seen."""

    places: dict[str, int]

    def __call__(self, column: Any) -> tuple[np.ndarray, np.ndarray]:
        if len(column) < _FEW_ROWS:
            rows, cells = np.arange(len(column)), list(column)
        else:
            rows, distinct = pd.factorize(column)
            cells = [*distinct, None]  # missing is numbered -1
        texts = [as_text(cell) for cell in cells]
        places = np.array([self._place(text) for text in texts], float)
        return places[rows], objects([as_label(text) for text in texts])[rows]

    def _place(self, text: str) -> float:
        if text in self.places:
            return self.places[text]
        if text == MISSING:
            return len(self.places)
        return float(unseen_place(zlib.crc32(text.encode(errors="replace")), len(self.places)))


@dataclass(frozen=True)
class Times:
    """Dates or durations, at ``first + (seconds - origin) / unit``."""

    unit: float
    origin: float = 0.0
    first: float = 0.0
    zone: Any = None  # dates are shown by the clock of this time zone

    def __call__(self, column: Any) -> tuple[np.ndarray, np.ndarray]:
        times = _as_times(column, self.zone)
        places = self.first + (_seconds(times) - self.origin) / self.unit
        cells = [Position(place) for place in places.tolist()]
        for cell, time in zip(cells, times, strict=True):
            cell.time = time
        return places, objects(cells)


def unseen_place(hashes: Any, n_known: int) -> Any:
    """Place labels by their hashes, past the known ones and missing."""
    return n_known + 1 + (hashes % 2**32) / 2**32 * (1 if n_known else _UNPLACED_WIDTH)


def choose_scale(column: Any, dtype: Any, kind: str, learn: bool) -> Levels | Times:
    """Choose the scale of a column that is not numbers; without ``learn``, by its type alone."""
    categories = getattr(dtype, "categories", None)  # pandas' categoricals, and polars' Enum
    if categories is not None and getattr(dtype, "ordered", True):
        return _levels(categories)
    if kind == "times" or (categories is None and _holds_times(column)):
        zone = getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)
        return _times(_as_times(column, zone), zone, learn)
    if not learn:
        return Levels({})
    seen = pd.Series(pd.unique(column)).dropna()
    try:
        return _levels(seen.sort_values())
    except TypeError:  # labels of several types
        return _levels(sorted(seen, key=as_text))


def _levels(ordered: Any) -> Levels:
    return Levels({text: k for k, text in enumerate(dict.fromkeys(map(as_text, ordered)))})


def _holds_times(column: Any) -> bool:
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    kinds = ("date", "datetime", "datetime64", "timedelta", "period")
    return bool(column.dtype == object and pd.api.types.infer_dtype(column) in kinds)


def _times(times: np.ndarray, zone: Any, learn: bool) -> Times:
    known = times[~np.isnat(times)] if learn else times[:0]
    seconds = _seconds(known)
    if times.dtype.kind == "m":
        longest = np.abs(seconds).max() if len(known) else np.inf
        return Times(next((unit for unit in _DURATION_UNITS if longest >= 2 * unit), 1.0))
    span = np.ptp(seconds) if len(known) else 0
    _, period, unit, first = next(axis for axis in _CALENDAR if (span or np.inf) >= axis[0])
    if first is None:
        return Times(unit, 0.0, 1970.0, zone)
    return Times(unit, float(_seconds(known.min().astype(f"M8[{period}]"))), first, zone)


def _as_times(column: Any, zone: Any) -> np.ndarray:
    """Give NumPy's dates or durations, by the clock of ``zone``."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "mM" and zone is None:
        return column
    kind = "m" if column.dtype.kind == "m" else pd.api.types.infer_dtype(np.asarray(column))
    if kind in ("m", "timedelta"):
        return np.asarray(pd.to_timedelta(column))
    if kind == "period":
        return np.asarray(pd.PeriodIndex(column).to_timestamp())
    dates = pd.DatetimeIndex(pd.to_datetime(column, utc=True))
    return np.asarray(dates.tz_convert(zone or "UTC").tz_localize(None))


def _seconds(times: np.ndarray) -> np.ndarray:
    seconds: np.ndarray = (times - _EPOCH if times.dtype.kind == "M" else times) / _SECOND
    return seconds
