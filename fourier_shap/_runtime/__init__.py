"""What both packages need: compiled kernels, chunked work, axes, and the rules for fitting."""

from ._drawing import open_axes
from ._fitting import (
    all_or_nothing,
    check_option,
    fitted_model,
    is_fitted,
    require_unchanged,
    same_outputs,
)
from ._kernel import kernel
from ._parallel import Verbose, map_chunks, progress_bar, stop_if_abandoned

__all__ = [
    "Verbose",
    "all_or_nothing",
    "check_option",
    "fitted_model",
    "is_fitted",
    "kernel",
    "map_chunks",
    "open_axes",
    "progress_bar",
    "require_unchanged",
    "same_outputs",
    "stop_if_abandoned",
]
