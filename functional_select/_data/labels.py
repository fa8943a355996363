"""Positions from column labels: numbers, dates, durations, or the same text around one number.

Labels that could mean two things are refused. Any others are plain features, with no positions.
"""

import datetime
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

DATE_TYPES = (datetime.date, np.datetime64, pd.Period)
DURATION_TYPES = (datetime.timedelta, np.timedelta64)

_DIGITS = r"(?:\d+(?:[.,]\d+|\.$)?|(?<!\w)\.\d+)(?:[eE][-+]\d+)?"
# A dash after a letter separates, as in 't-1', unless only some labels have it.
_NUMBER = re.compile(rf"((?:(?<![^\W_])[-+−])?{_DIGITS})")
_SIGNED_NUMBER = re.compile(rf"([-+−]?{_DIGITS})")
_DATE = re.compile(
    r"(?<!\d)(\d{4}-\d\d(?:-\d\d(?:[T ]\d\d:\d\d(?::[\d.]+)?(?:Z|[-+]\d\d:?\d\d)?)?)?)(?!\d)"
)
_DURATION = re.compile(
    r"((?:-?\d+ days?,? \+?)?\d+:\d\d(?::[\d.]+)?|-?\d+(?:\.\d+)? ?(?:[num]?s|min|h|d|days?)\b)"
)
_COUNTER = re.compile(r"(?:.*__)?x(\d+)")  # scikit-learn's names for columns that have none
_TIME_CODES = {8: "%Y%m%d", 6: "%Y%m", 4: "%H%M"}
_USUAL_SHARE = 0.8  # of the labels: so many with one pattern make the others look like strays


class Positions(NamedTuple):
    """Dates count in days from the earliest, which is the ``origin``, and durations in seconds."""

    values: np.ndarray
    origin: pd.Timestamp | None = None


class AmbiguousLabelsError(ValueError):
    """The labels could be read in two ways."""


def read_positions(labels: Sequence[Any]) -> Positions | None:
    """Read the labels' positions, or give None if they name plain features."""
    if all(isinstance(label, DURATION_TYPES) for label in labels):
        return _durations(labels)
    if all(isinstance(label, DATE_TYPES) for label in labels):
        return _dates(labels)
    texts = [str(label).strip() for label in labels]
    counters = [_COUNTER.fullmatch(text) for text in texts]
    if all(counters) and min(int(match[1]) for match in counters if match) < len(texts):
        return None

    numbers = _varying(_NUMBER, texts) or _varying(_SIGNED_NUMBER, texts)
    for pattern, read in [(_DATE, _dates), (_DURATION, _durations)]:
        # '20ms' counts in its own unit; times are for labels that one number cannot describe.
        if pattern is _DATE or len(numbers) != 1 or ":" in texts[0]:
            fields = _varying(pattern, texts)
            try:
                if len(fields) == 1:
                    return read(fields[0])
            except ValueError:  # only the shape of a date, as in '1990-95'
                continue
    if len(numbers) == 1:
        return Positions(_numbers(numbers[0], isinstance(labels[0], str)))
    if not numbers:
        _refuse_strays(labels, texts)
    elif math.prod(len(set(field)) for field in numbers) != len(texts):
        # Every combination, as of a sensor's number and a time, would make a plain table.
        raise AmbiguousLabelsError(f"several numbers vary in labels such as {labels[0]!r}")
    return None


def as_days(dates: Sequence[Any], origin: pd.Timestamp) -> np.ndarray:
    return np.array((_timestamps(dates) - origin) / pd.Timedelta(days=1))


def as_seconds(durations: Sequence[Any]) -> np.ndarray:
    return np.array(pd.to_timedelta(list(durations)).total_seconds())


def _timestamps(dates: Sequence[Any]) -> pd.DatetimeIndex:
    starts = [date.start_time if isinstance(date, pd.Period) else date for date in dates]
    return pd.to_datetime(starts, format="ISO8601", utc=True)


def _dates(dates: Sequence[Any]) -> Positions:
    origin = _timestamps(dates).min()
    return Positions(as_days(dates, origin), origin)


def _durations(durations: Sequence[Any]) -> Positions:
    clock = [f"{d}:00" if isinstance(d, str) and d.count(":") == 1 else d for d in durations]
    return Positions(as_seconds(clock))


def _varying(pattern: re.Pattern[str], texts: list[str]) -> list[tuple[str, ...]]:
    """Give the matches that differ between labels, if the text around them is the same in all."""
    first = pattern.split(texts[0])
    if len(first) == 1:
        return []
    pieces = [pattern.split(text) for text in texts]
    if any(piece[::2] != first[::2] for piece in pieces):
        return []
    fields = list(zip(*(piece[1::2] for piece in pieces), strict=True))
    return [field for field in fields if len(set(field)) > 1] or fields[:1]


def _numbers(field: tuple[str, ...], from_text: bool) -> np.ndarray:
    commas = [text for text in field if "," in text]
    if commas and all(re.fullmatch(r"\D?[1-9]\d{0,2},\d{3}", text) for text in commas):
        raise AmbiguousLabelsError(f"the comma in {commas[0]!r} may mark decimals or thousands")
    numbers = np.array([text.replace(",", ".").replace("−", "-") for text in field], dtype=float)
    if from_text and not _is_monotonic(numbers) and _is_ordered_as_pairs(field):
        raise AmbiguousLabelsError(
            "the point in them may mark decimals, or join two numbers as in a repeated header"
        )
    if _is_time_code(field, numbers):
        raise AmbiguousLabelsError(f"{field[0]!r} may be a number, or a date or time")
    return numbers


def _is_monotonic(numbers: np.ndarray) -> bool:
    steps = np.diff(numbers)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_ordered_as_pairs(field: tuple[str, ...]) -> bool:
    """Tell whether '2023.9', '2023.10' or '0', '1', '0.1', '1.1' ascend as two numbers each."""
    pairs = [tuple(map(float, f"{text}.0".split(".")[:2])) for text in field if text[-1].isdigit()]
    return any(order == sorted(set(order)) for order in (pairs, [pair[::-1] for pair in pairs]))


def _is_time_code(field: tuple[str, ...], numbers: np.ndarray) -> bool:
    """Tell whether digits such as '20221231' or '0930' are times too, and then spaced otherwise."""
    width = len(field[0])
    if width not in _TIME_CODES or any(len(text) != width or not text.isdigit() for text in field):
        return False
    plausible = numbers.min() < 1000 if width == 4 else field[0].startswith(("19", "20"))
    if not plausible or len(field) < 3 or np.ptp(numbers // 100) == 0:
        return False
    return bool(pd.to_datetime(field, format=_TIME_CODES[width], errors="coerce").notna().all())


def _refuse_strays(labels: Sequence[Any], texts: list[str]) -> None:
    """Refuse a few labels among positions, as 'id' among '850', that share no word with them."""
    patterns = [_SIGNED_NUMBER.sub("#", text) for text in texts]
    usual, count = Counter(patterns).most_common(1)[0]
    share = count / len(labels)
    if share == 1 or not (share > 0.5 if usual == "#" else share >= _USUAL_SHARE):
        return
    words = set(re.findall(r"[^\W\d_]+", usual))
    points, strays = [], []
    for label, pattern in zip(labels, patterns, strict=True):
        if pattern == usual:
            points.append(label)
        elif not words & set(re.findall(r"[^\W\d_]+", pattern)):
            strays.append(label)
    if strays and read_positions(points) is not None:
        raise AmbiguousLabelsError(
            f"they are points of a curve, except {strays[:10]}, which must be dropped if they are "
            "IDs or labels"
        )
