"""The cells of ``display_data``, made so that shap's plots print them as they are."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

MISSING = "missing"


class Verbatim(str):
    """Text that plots would garble, in a form that they leave alone. It equals the original.

    shap's bar plot strips final zeros, even from text, and matplotlib reads ``$...$`` as a formula.
    """

    original: str

    def __new__(cls, original: str) -> Verbatim:
        self = super().__new__(cls, _escape(original) + " ")
        self.original = original
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Verbatim, (self.original,)

    def __str__(self) -> str:
        return _escape(self.original)

    def __eq__(self, other: object) -> bool:
        return self.original == other

    def __ne__(self, other: object) -> bool:
        return self.original != other

    def __hash__(self) -> int:
        return hash(self.original)


class Position(float):
    """A number on an axis that prints as the time that it stands for.

    shap's scatter plot gives a tick to each distinct text, but an ordinary axis to numbers.
    """

    __slots__ = ("time",)
    time: np.datetime64 | np.timedelta64

    def __str__(self) -> str:
        if np.isnat(self.time):
            return MISSING
        kind = pd.Timestamp if isinstance(self.time, np.datetime64) else pd.Timedelta
        return str(kind(self.time)).removesuffix(" 00:00:00").removeprefix("0 days ")

    __repr__ = __str__


def as_label(text: str) -> str:
    return Verbatim(text) if text.endswith("0") or text.count("$") > 1 else text


def as_text(cell: Any) -> str:
    """Write a cell alike whatever its dtype: 3.0 as 3, and every kind of null as missing."""
    if isinstance(cell, str):
        return str(cell)
    if pd.isna(cell):
        return MISSING
    whole = isinstance(cell, float | np.floating) and cell.is_integer()
    return str(int(cell) if whole else cell)


def number_text(number: float) -> str:
    """Write a number briefly, as one of several in a group's label."""
    if number != number:
        return MISSING
    return f"{number:.0f}" if 1e3 <= abs(number) < 1e16 else f"{number:.4g}"


def objects(cells: list[Any]) -> np.ndarray:
    return np.fromiter(cells, object, len(cells))


def _escape(text: str) -> str:
    return text.replace("$", r"\$") if text.count("$") > 1 else text
