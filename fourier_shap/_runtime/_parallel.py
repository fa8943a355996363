"""Work in chunks, over joblib, with a progress bar."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, Literal, TypeVar

from joblib import effective_n_jobs, wrap_non_picklable_objects
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from tqdm import TqdmWarning

# In a notebook without ipywidgets it warns, and then draws its bars as text, which will do.
with warnings.catch_warnings(action="ignore", category=TqdmWarning):
    from tqdm.auto import tqdm

Verbose = bool | Literal["auto"]
Shared = TypeVar("Shared")
Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

_QUIET_SECONDS = 2.0
# Chunks for each job in one call of a backend that cannot stream: few to hold, and little idling.
_WAVE = 4


def progress_bar(verbose: Verbose, description: str, total: int | None, unit: str) -> tqdm:
    """Make a bar. With ``"auto"`` it shows after two seconds, at a terminal or in a notebook."""
    auto = verbose == "auto"
    disable: bool | None = not verbose
    if sys.stderr is None or getattr(sys.stderr, "closed", False):  # pythonw, and some services
        disable = True
    elif auto and "ipykernel.zmqshell" not in sys.modules:
        disable = None  # tqdm asks whether the stream is a terminal, which a notebook's is not
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        disable=disable,
        delay=_QUIET_SECONDS if auto else 0,
        leave=False,
    )


class _Job:
    """What all chunks need, and whether anybody still waits for them."""

    def __init__(self, function: Callable[[Any, Any], Any], shared: Any) -> None:
        self.function, self.shared, self.abandoned = function, shared, False


class _CloudpickledJob(_Job):
    """A job for the multiprocessing backend, whose plain pickle refuses lambdas."""

    def __reduce__(self) -> tuple[Any, ...]:
        parts = (self.function, self.shared)
        return _Job, tuple(wrap_non_picklable_objects(part, keep_wrapper=False) for part in parts)


_current: ContextVar[_Job] = ContextVar("job")


def _run(job: _Job, chunk: Any) -> Any:
    token = _current.set(job)
    try:
        return job.function(job.shared, chunk)
    finally:
        _current.reset(token)


def stop_if_abandoned() -> None:
    """End a long chunk that nobody waits for. Ctrl-C reaches only the main thread."""
    job = _current.get(None)
    if job is not None and job.abandoned:
        raise CancelledError


def map_chunks(
    function: Callable[[Shared, Chunk], Result],
    shared: Shared,
    chunks: Iterable[Chunk],
    n_jobs: int | None,
) -> Iterator[Result]:
    """Yield ``function(shared, chunk)`` for each chunk, in order, taking chunks as they are needed.

    Threads are the default and ``joblib.parallel_config`` overrides them, so ``function`` must
    return its result and leave ``shared`` unchanged. A single chunk or job runs in the caller.
    """
    chunks = iter(chunks)
    # Without n_jobs, parallel_config decides.
    if n_jobs != 1 and (n_jobs is not None or effective_n_jobs(None) > 1):
        first = list(islice(chunks, 2))
        chunks = chain(first, chunks)
        if len(first) > 1:
            yield from _in_parallel(function, shared, chunks, n_jobs)
            return
    for chunk in chunks:
        yield function(shared, chunk)


def _in_parallel(
    function: Callable[[Any, Any], Result], shared: Any, chunks: Iterator[Any], n_jobs: int | None
) -> Iterator[Result]:
    backend = get_active_backend(prefer="threads")[0]
    streams = backend.supports_return_generator
    job = (_Job if streams else _CloudpickledJob)(function, shared)
    # Dask's tasks refer to one scattered copy, so that each worker receives the model once.
    sent = backend.client.scatter(job, hash=False) if hasattr(backend, "client") else job
    tasks = (delayed(_run)(sent, chunk) for chunk in chunks)
    try:
        if streams:
            yield from Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")(tasks)
        else:
            with Parallel(n_jobs=n_jobs) as parallel:
                while wave := list(islice(tasks, _WAVE * effective_n_jobs(n_jobs))):
                    yield from parallel(wave)
    finally:
        job.abandoned = True
