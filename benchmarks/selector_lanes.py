"""What the hand-written vectors gain in the neighbour kernel (``--data`` is not read).

The rival is the same kernel, with loops over the 16 lanes that numba is left to vectorise.
"""

from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numba
import numpy as np

from functional_select._blinding import kernels
from functional_select._blinding.kernels import _ROUNDING, _STRIP
from functional_select._blinding.lanes import LANES
from functional_select._blinding.neighbours import Neighbours
from functional_select._data.exclusions import Exclusions

from .common import best_time, print_table
from .selector_common import start

# Without "nnan" the compiler does not vectorise a minimum.
compiled: Any = numba.njit(error_model="numpy", fastmath={"contract", "nnan", "nsz"})


@compiled
def reaches(block: np.ndarray, x: float, limit: np.ndarray) -> bool:
    count = 0
    for lane in range(LANES):
        count += (block[0, lane] - x) ** 2 <= limit[lane]
    return count > 0


@compiled
def scan(start: int, near: Any, near_keys: Any, block: Any, block_keys: Any, *rest: Any) -> Any:
    slack, squares, smallest = rest
    lanes = block.shape[1]  # a constant would be unrolled, and then not vectorised
    smallest[:] = np.inf
    limit, carried = np.empty(LANES, np.float32), np.empty(LANES, np.float32)
    growth, barred = np.float32(1 + _ROUNDING), np.float32(np.inf)
    low = high = start
    while True:
        for lane in range(lanes):
            radius = np.sqrt(smallest[-1, lane]) * growth + slack[0, lane]
            limit[lane] = radius * radius
        if high < near.shape[1] and (
            near[0, high] <= block[0, -1] or reaches(block, near[0, high], limit)
        ):
            strip, high = high, high + _STRIP
        elif low > 0 and reaches(block, near[0, low - 1], limit):
            strip = low = low - _STRIP
        else:
            return low, high, limit
        for point in range(strip, strip + _STRIP):
            i = np.uint32(point)
            family, group = near_keys[0, i], near_keys[1, i]
            for lane in range(lanes):
                excluded = (block_keys[0, lane] == family) | (block_keys[1, lane] == group)
                carried[lane] = barred if excluded else np.float32(0)
            for k in range(len(block)):
                x = near[k, i]
                for lane in range(lanes):
                    gap = block[k, lane] - x
                    carried[lane] += gap * gap
            for lane in range(lanes):
                squares[i, lane] = carried[lane]
            for rank in range(len(smallest)):
                for lane in range(lanes):
                    a, b = smallest[rank, lane], carried[lane]
                    smallest[rank, lane], carried[lane] = min(a, b), max(a, b)


@numba.njit(inline="always")
def row(array: np.ndarray, index: int) -> np.ndarray:
    return array[index]


@compiled
def at_most(a: np.ndarray, b: np.ndarray) -> int:
    bits = 0
    for lane in range(LANES):
        bits |= (a[lane] <= b[lane]) << lane
    return bits


def rows(quick: bool) -> Iterator[list[Any]]:
    names = {**vars(kernels), "_scan": scan, "load": row, "at_most": at_most}
    source = FunctionType(kernels.average_neighbours.py_func.__code__, names)
    plain = numba.njit(error_model="numpy")(source)
    rng = np.random.default_rng(0)
    for n_curves, size in [(250, 2), (250, 5), (2000, 2), (2000, 5)][: 1 if quick else None]:
        curves = rng.normal(size=(n_curves, 100)).cumsum(axis=1)
        neighbours = Neighbours.of(curves, Exclusions.of(curves, None), 5, True)
        subsets = np.sort([rng.choice(100, size, replace=False) for _ in range(10**5 // n_curves)])
        points, slots = tuple(neighbours.points), np.arange(n_curves, dtype=np.int32)
        job = (points, points, slots, subsets, neighbours.resolution, 5, curves[:, :1].copy())
        outs = np.empty((2, len(subsets), n_curves, 1))
        ours, loops = (
            1e6 * best_time(kernel, *job, out, repeats=4) / len(subsets)
            for kernel, out in zip((kernels.average_neighbours, plain), outs, strict=True)
        )
        np.testing.assert_allclose(*outs, atol=1e-9)
        yield [n_curves, size, loops, ours, f"{loops / ours:.1f}×"]


def main() -> None:
    print_table(
        "The neighbour kernel: µs a subset",
        ["curves", "size", "loops", "hand-written vectors", "gain"],
        rows(start(__doc__).quick),
    )


if __name__ == "__main__":
    main()
