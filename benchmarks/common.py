"""Timing and reporting, for every benchmark."""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from os import environ
from typing import Any

import numpy as np


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        cells = (_number(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Counted:
    """A function that counts the rows that it is given, and its time."""

    def __init__(self, function: Callable[[Any], np.ndarray]) -> None:
        self.function, self.n_rows, self.seconds = function, 0, 0.0

    def __call__(self, X: Any) -> np.ndarray:
        outputs, seconds = timed(self.function, X)
        self.n_rows += X.shape[0]
        self.seconds += seconds
        return outputs


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def best_time(function: Callable[..., Any], *arguments: Any, repeats: int = 3) -> float:
    return min(timed(function, *arguments)[1] for _ in range(repeats))


def peak_megabytes(function: Callable[..., Any], *arguments: Any) -> float:
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def relative_error(values: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm(values - truth) / np.linalg.norm(truth))


def cold_and_warm(script: str) -> list[str]:
    """Run a script in two new processes that share an empty kernel cache; give what each prints."""
    with tempfile.TemporaryDirectory() as cache:
        command, env = [sys.executable, "-c", script], {**environ, "NUMBA_CACHE_DIR": cache}
        return [subprocess.check_output(command, env=env, text=True).strip() for _ in range(2)]
