"""Work in chunks, over joblib, with a progress bar."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar
from typing import Any, Literal, TypeVar

from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

Verbose = bool | Literal["auto"]
Shared = TypeVar("Shared")
Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

_QUIET_SECONDS = 2.0


def progress_bar(verbose: Verbose, description: str, total: int | None, unit: str) -> tqdm:
    """Make a bar. With ``"auto"`` it shows after two seconds, at a terminal or in a notebook."""
    auto = verbose == "auto"
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        disable=None if auto else not verbose,
        delay=_QUIET_SECONDS if auto else 0,
        leave=False,
    )


class _Parcel:
    """Holds what all chunks need. joblib sends it to each Dask worker once, as it looks large."""

    def __init__(self, content: Any) -> None:
        self.content, self.abandoned = content, False

    def __sizeof__(self) -> int:
        return sys.getsizeof(self.content) + 2**20


_current: ContextVar[_Parcel] = ContextVar("parcel")


def _run(function: Callable[[Any, Any], Result], parcel: _Parcel, chunk: Any) -> Result:
    token = _current.set(parcel)
    try:
        return function(parcel.content, chunk)
    finally:
        _current.reset(token)


def stop_if_abandoned() -> None:
    """End a long chunk that nobody waits for. Ctrl-C reaches only the main thread."""
    parcel = _current.get(None)
    if parcel is not None and parcel.abandoned:
        raise CancelledError


def map_chunks(
    function: Callable[[Shared, Chunk], Result],
    shared: Shared,
    chunks: Iterable[Chunk],
    n_jobs: int | None,
) -> Iterator[Result]:
    """Yield ``function(shared, chunk)`` for each chunk, in order.

    Threads are the default and ``joblib.parallel_config`` overrides them, so ``function`` must
    return its result and leave ``shared`` unchanged.
    """
    parcel = _Parcel(shared)
    parallel = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
    try:
        yield from parallel(delayed(_run)(function, parcel, chunk) for chunk in chunks)
    finally:
        parcel.abandoned = True
