"""The one way in which we compile a function."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function as a serial kernel that releases the GIL.

    Kernels are serial because numba's thread pools can kill a forked or threaded caller;
    ``map_chunks`` spreads them over cores. Kernels that call each other must share a file, as
    numba's cache does not notice edits elsewhere.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            return numba.njit(cache=True, **settings)(function)
        except RuntimeError:  # a read-only install has no folder for the cache
            return numba.njit(**settings)(function)

    return decorate
