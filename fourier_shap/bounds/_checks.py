"""Limits and checks of arguments that the bounds share."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

MAX_KERNEL_ROWS = 2**12  # 134 MB for one matrix, of which a few are alive at once


def check_kernel_size(n_rows: int) -> None:
    if n_rows > MAX_KERNEL_ROWS:
        raise ValueError(
            f"A kernel matrix on {n_rows:,} rows is past the limit of {MAX_KERNEL_ROWS:,}. Use a "
            "grid of fewer features or coarser bins."
        )


def check_not_negative(value: Any, name: str) -> None:
    if not np.isfinite(check_scalar(value, name, Real, min_val=0)):
        raise ValueError(f"{name} must be finite; got {value}.")
