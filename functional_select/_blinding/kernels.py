"""The compiled nearest-neighbour average.

Queries go through in blocks of ``LANES``, one to a vector lane. Both they and the training points
are sorted along a subset's first candidate, so a block looks only at the strips of points around
it that could hold a neighbour. That pass is in single precision and only makes a short list, with
room for its own rounding; close calls are settled in double precision.

Indices are cast to unsigned where that spares numba's test for negative ones in a hot loop.
"""

from typing import Any

import numpy as np
from numpy import uint32 as index

from fourier_shap._runtime import kernel

from .lanes import (
    LANES,
    add,
    at_most,
    bar,
    load,
    lowest_bit,
    ordered,
    root,
    square_gap,
    store,
    times,
)

_STRIP = 16  # training points, between two tests of whether to go on
_ROUNDING = 1e-5  # a generous bound on that of single precision


@kernel()
def average_neighbours(
    points: tuple[np.ndarray, np.ndarray, np.ndarray],
    queries: tuple[np.ndarray, np.ndarray, np.ndarray],
    slots: np.ndarray,
    subsets: np.ndarray,
    resolution: np.ndarray,
    n_neighbors: int,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set ``out[s, slots[q]]`` to the mean of ``values`` over query q's neighbours in subset s.

    ``points`` and ``queries`` each hold coordinates (candidates, n), the order that sorts each
    row of them, and keys (2, n): a point that shares either key with a query is no neighbour.
    Queries with a negative slot are skipped. Distances that differ by less than the summed
    ``resolution`` of the subset are tied.
    """
    coords, orders, keys = points
    query_coords, query_orders, query_keys = queries
    n_points, size = coords.shape[1], subsets.shape[1]
    padded = (n_points + _STRIP - 1) // _STRIP * _STRIP

    near = np.full((size, padded), np.inf, np.float32)
    near_keys = np.zeros((2, padded), np.int32)
    wanted = np.empty(len(slots) + 1, np.int32)
    block = np.empty((size, LANES), np.float32)
    block_keys = np.empty((2, LANES), np.int32)
    slack = np.empty((1, LANES), np.float32)
    smallest = np.empty((n_neighbors, LANES), np.float32)
    squares = np.empty((padded, LANES), np.float32)
    listed = np.empty((padded, LANES), np.int32)
    counts = np.empty(LANES, np.uint32)
    weights = np.empty(n_points)
    nearest = np.empty(n_neighbors)

    lead, n_wanted = -1, 0
    for s in range(len(subsets)):
        subset = subsets[s]
        order = orders[subset[0]]
        if subset[0] != lead:  # runs of subsets share their first candidate
            lead, n_wanted = subset[0], 0
            _gather(coords[lead], order, near[0])
            _gather(keys[0], order, near_keys[0])
            _gather(keys[1], order, near_keys[1])
            for query in query_orders[lead]:
                wanted[n_wanted] = query
                n_wanted += slots[index(query)] >= 0
        tie = resolution[lead]
        for k in range(1, size):
            tie += resolution[subset[k]]
            _gather(coords[subset[k]], order, near[k])

        start = 0
        for first in range(0, n_wanted, LANES):
            n_lanes = min(LANES, n_wanted - first)
            for lane in range(LANES):
                query = index(wanted[first + min(lane, n_lanes - 1)])
                length = 1e-12  # covers squares that underflow
                for k in range(size):
                    block[k, lane] = query_coords[index(subset[k]), query]
                    length += abs(block[k, lane])
                slack[0, lane] = tie + _ROUNDING * length
                block_keys[0, lane] = query_keys[0, query]
                block_keys[1, lane] = query_keys[1, query]
            while start + _STRIP < padded and near[0, start + _STRIP] < block[0, 0]:
                start += _STRIP

            low, high, limit = _scan(
                start, near, near_keys, block, block_keys, slack, squares, smallest
            )
            counts[:] = 0
            for i in range(low, high, 4):
                bits = 0
                for j in range(4):
                    bits |= at_most(load(squares, i + j), limit) << (j * LANES)
                while bits:
                    position = index(lowest_bit(bits))
                    row, column = index(position // LANES), index(position % LANES)
                    listed[counts[column], column] = order[index(i + row)]
                    counts[column] += 1
                    bits &= bits - 1

            for lane in range(n_lanes):
                query, count = index(wanted[first + lane]), counts[lane]
                close_call = count > n_neighbors
                if close_call:
                    for i in range(count):
                        square = 0.0
                        for k in range(size):
                            here = query_coords[subset[k], query]
                            square += (coords[subset[k], listed[i, lane]] - here) ** 2
                        weights[i] = np.sqrt(square)
                    _share_weights(weights, count, nearest, tie)
                else:
                    for i in range(count):
                        weights[i] = 1.0 / n_neighbors
                _combine(values, listed, lane, weights, count, out, s, index(slots[query]))


@kernel(inline="always")
def _gather(source: np.ndarray, order: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(order)):
        target[i] = source[index(order[i])]


@kernel(forceinline=True)
def _scan(
    start: int,
    near: np.ndarray,
    near_keys: np.ndarray,
    block: np.ndarray,
    block_keys: np.ndarray,
    slack: np.ndarray,
    squares: np.ndarray,
    smallest: np.ndarray,
) -> tuple[int, int, Any]:
    """Fill ``squares`` with squared distances, outwards from ``start``, as far as need be.

    Gives the range of points reached, and for each lane a square that no neighbour exceeds.
    """
    smallest[:] = np.inf
    lead, copies, groups = load(block, 0), load(block_keys, 0), load(block_keys, 1)
    last = block[0, LANES - 1]
    low = high = start
    while True:
        radius = times(root(load(smallest, len(smallest) - 1)), 1 + _ROUNDING)
        limit = square_gap(add(radius, load(slack, 0)), 0)
        if high < near.shape[1] and (
            near[0, high] <= last or at_most(square_gap(lead, near[0, high]), limit)
        ):
            strip, high = high, high + _STRIP
        elif low > 0 and at_most(square_gap(lead, near[0, low - 1]), limit):
            strip = low = low - _STRIP
        else:
            return low, high, limit

        for first in range(strip, strip + _STRIP, 2):  # two points fill the vector registers
            i, j = index(first), index(first + 1)
            a, b = square_gap(lead, near[0, i]), square_gap(lead, near[0, j])
            for k in range(1, len(block)):
                lanes = load(block, k)
                a = add(a, square_gap(lanes, near[index(k), i]))
                b = add(b, square_gap(lanes, near[index(k), j]))
            a = bar(bar(a, copies, near_keys[0, i]), groups, near_keys[1, i])
            b = bar(bar(b, copies, near_keys[0, j]), groups, near_keys[1, j])
            store(squares, i, a)
            store(squares, j, b)
            for rank in range(len(smallest)):  # an insertion sort with no branches
                best, a = ordered(load(smallest, rank), a)
                best, b = ordered(best, b)
                store(smallest, rank, best)


@kernel(forceinline=True)
def _combine(
    values: np.ndarray,
    listed: np.ndarray,
    lane: int,
    weights: np.ndarray,
    count: int,
    out: np.ndarray,
    s: int,
    slot: int,
) -> None:
    """Set ``out[s, slot]`` to the weighted sum of the rows of ``values`` that a lane lists."""
    width, target = values.shape[1], index(s)
    if width < 2 * LANES:  # too short for a vector loop to pay, so go four columns at a time
        last = width - 1
        for first in range(0, width, 4):
            i, j, k, m = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
            a = b = c = d = 0.0
            for rank in range(count):
                weight, point = weights[rank], index(listed[rank, lane])
                a += weight * values[point, index(i)]
                b += weight * values[point, index(j)]
                c += weight * values[point, index(k)]
                d += weight * values[point, index(m)]
            out[target, slot, index(i)], out[target, slot, index(j)] = a, b
            out[target, slot, index(k)], out[target, slot, index(m)] = c, d
        return
    weight, point = weights[0], index(listed[0, lane])
    for column in range(width):
        out[target, slot, column] = weight * values[point, column]
    for rank in range(1, count, 2):  # two rows to a pass halve the loads and stores of the sum
        other = min(rank + 1, count - 1)
        a, b = weights[rank], weights[other] * (other > rank)
        point, partner = index(listed[rank, lane]), index(listed[other, lane])
        for column in range(width):
            out[target, slot, column] += a * values[point, column] + b * values[partner, column]


@kernel()
def _share_weights(distances: np.ndarray, count: int, nearest: np.ndarray, tie: float) -> None:
    """Turn distances into weights: points tied for the last places share them equally."""
    n_neighbors = len(nearest)
    nearest[:] = np.inf
    for i in range(count):
        distance = distances[i]
        for rank in range(n_neighbors):
            nearest[rank], distance = min(nearest[rank], distance), max(nearest[rank], distance)
    inner, outer = nearest[-1] - tie, nearest[-1] + tie
    n_closer = n_within = 0
    for i in range(count):
        n_closer += distances[i] < inner
        n_within += distances[i] <= outer
    share = (n_neighbors - n_closer) / (n_within - n_closer)
    for i in range(count):
        places = 1.0 if distances[i] < inner else share if distances[i] <= outer else 0.0
        distances[i] = places / n_neighbors
