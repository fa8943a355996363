"""The compiled nearest-neighbour average.

Queries go through in blocks of ``LANES``, one to a vector lane. Both they and the training points
are sorted along a subset's first candidate, so a block looks only at the strips of ``STRIP``
points around it that could hold a neighbour. That pass is in single precision and only makes a
short list, with room for its own rounding; close calls are settled in double precision.
"""

import numpy as np

from fourier_shap._runtime import kernel

LANES = 64
STRIP = 32  # one bit for each point of a strip
_ROUNDING = 1e-5

# The powers of two below 2**36 leave distinct remainders when divided by 37.
_BIT_OF_REMAINDER = np.zeros(37, np.int32)
_BIT_OF_REMAINDER[2 ** np.arange(STRIP, dtype=np.int64) % 37] = np.arange(STRIP)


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
    n_strips = (n_points + STRIP - 1) // STRIP

    near = np.full((size, n_strips * STRIP), np.inf, np.float32)
    near_keys = np.zeros((2, n_strips * STRIP), np.int32)
    wanted = np.empty(len(slots) + 1, np.int32)
    block = np.empty((size, LANES), np.float32)
    block_keys = np.empty((2, LANES), np.int32)
    slack = np.empty(LANES, np.float32)
    radius = np.empty(LANES, np.float32)
    squares = np.empty((n_strips * STRIP // 4, 4 * LANES), np.float32)
    smallest = np.empty((n_neighbors, LANES), np.float32)
    carry = np.empty(4 * LANES, np.float32)
    masks = np.empty((n_strips, LANES), np.uint32)
    pending = np.empty(n_strips * LANES + 1, np.uint32)
    listed = np.empty((n_strips * STRIP, LANES), np.int32)
    counts = np.empty(LANES, np.uint32)
    weights = np.empty(n_points)
    nearest = np.empty(n_neighbors)

    for s in range(len(subsets)):
        subset = subsets[s]
        order = orders[subset[0]]
        tie = 0.0
        for k in range(size):
            tie += resolution[subset[k]]
            _gather(coords[subset[k]], order, near[k])
        for k in range(2):
            _gather(keys[k], order, near_keys[k])
        n_wanted = 0
        for query in query_orders[subset[0]]:
            wanted[n_wanted] = query
            n_wanted += slots[np.uint32(query)] >= 0

        start = 0
        for first in range(0, n_wanted, LANES):
            n_lanes = min(LANES, n_wanted - first)
            for lane in range(LANES):
                query = np.uint32(wanted[first + min(lane, n_lanes - 1)])
                length = 1e-12  # covers squares that underflow
                for k in range(size):
                    block[k, lane] = query_coords[subset[k], query]
                    length += abs(block[k, lane])
                slack[lane] = tie + _ROUNDING * length
                block_keys[0, lane] = query_keys[0, query]
                block_keys[1, lane] = query_keys[1, query]
            while start + 1 < n_strips and near[0, (start + 1) * STRIP] < block[0, 0]:
                start += 1

            smallest[:] = np.inf
            low = high = start
            while True:
                left, right = _reach(block, smallest, slack, radius)
                if high < n_strips and (high == start or near[0, high * STRIP] <= right):
                    strip, high = high, high + 1
                elif low > 0 and near[0, low * STRIP - 1] >= left:
                    strip = low = low - 1
                else:
                    break
                _scan(strip, near, near_keys, block, block_keys, squares, smallest, carry)
            _short_list(low, high, n_lanes, squares, radius, masks, pending, order, listed, counts)

            for lane in range(n_lanes):
                query, count = wanted[first + lane], counts[lane]
                close_call = count > n_neighbors
                if close_call:
                    for i in range(count):
                        square = 0.0
                        for candidate in subset:
                            gap = (
                                coords[candidate, listed[i, lane]] - query_coords[candidate, query]
                            )
                            square += gap * gap
                        weights[i] = np.sqrt(square)
                    _share_weights(weights, count, nearest, tie)
                slot = np.uint32(slots[query])
                for column in range(values.shape[1]):
                    out[s, slot, column] = 0.0
                for i in range(count):
                    point = np.uint32(listed[i, lane])
                    weight = weights[i] if close_call else 1.0 / n_neighbors
                    for column in range(values.shape[1]):
                        out[s, slot, column] += weight * values[point, column]


@kernel(inline="always")
def _gather(source: np.ndarray, order: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(order)):
        target[i] = source[np.uint32(order[i])]  # unsigned, to skip the test for negative indices


@kernel(inline="always")
def _ordered(a: float, b: float) -> tuple[float, float]:
    return (a if a < b else b), (a if a > b else b)  # the form that becomes vector min and max


@kernel(fastmath={"nnan", "nsz"})
def _reach(
    block: np.ndarray, smallest: np.ndarray, slack: np.ndarray, radius: np.ndarray
) -> tuple[float, float]:
    """Bound each lane's neighbours by ``radius``, and all of them along the first candidate."""
    last = len(smallest) - 1
    left, right = np.float32(np.inf), np.float32(-np.inf)
    for lane in range(LANES):
        radius[lane] = np.sqrt(smallest[last, lane]) * np.float32(1 + _ROUNDING) + slack[lane]
        left = _ordered(left, block[0, lane] - radius[lane])[0]
        right = _ordered(right, block[0, lane] + radius[lane])[1]
    return left, right


@kernel()
def _scan(
    strip: int,
    near: np.ndarray,
    near_keys: np.ndarray,
    block: np.ndarray,
    block_keys: np.ndarray,
    squares: np.ndarray,
    smallest: np.ndarray,
    carry: np.ndarray,
) -> None:
    """Store the squared distances to a strip, and merge them into each lane's ``smallest``.

    Points go four at a time, which spares most loads and stores.
    """
    far, zero = np.float32(np.inf), np.float32(0)
    for quad in range(strip * STRIP // 4, (strip + 1) * STRIP // 4):
        for i in range(4):
            copy, group = near_keys[0, 4 * quad + i], near_keys[1, 4 * quad + i]
            x = near[0, 4 * quad + i]
            for lane in range(LANES):
                barred = (block_keys[0, lane] == copy) | (block_keys[1, lane] == group)
                gap = block[0, lane] - x
                carry[i * LANES + lane] = gap * gap + (far if barred else zero)
        for k in range(1, len(block)):
            a, b = near[k, 4 * quad], near[k, 4 * quad + 1]
            c, d = near[k, 4 * quad + 2], near[k, 4 * quad + 3]
            for lane in range(LANES):
                x = block[k, lane]
                carry[lane] += (x - a) * (x - a)
                carry[LANES + lane] += (x - b) * (x - b)
                carry[2 * LANES + lane] += (x - c) * (x - c)
                carry[3 * LANES + lane] += (x - d) * (x - d)
        for i in range(4 * LANES):
            squares[quad, i] = carry[i]
        for rank in range(len(smallest)):
            for lane in range(LANES):
                best = smallest[rank, lane]
                best, carry[lane] = _ordered(best, carry[lane])
                best, carry[LANES + lane] = _ordered(best, carry[LANES + lane])
                best, carry[2 * LANES + lane] = _ordered(best, carry[2 * LANES + lane])
                best, carry[3 * LANES + lane] = _ordered(best, carry[3 * LANES + lane])
                smallest[rank, lane] = best


@kernel()
def _short_list(
    low: int,
    high: int,
    n_lanes: int,
    squares: np.ndarray,
    radius: np.ndarray,
    masks: np.ndarray,
    pending: np.ndarray,
    order: np.ndarray,
    listed: np.ndarray,
    counts: np.ndarray,
) -> None:
    """List the points within each lane's radius, with no branch that depends on the data."""
    none = np.uint32(0)
    n_pending = 0
    for strip in range(low, high):
        for lane in range(LANES):
            masks[strip, lane] = 0
        for i in range(STRIP // 4):
            quad = strip * (STRIP // 4) + i
            a, b = np.uint32(1 << 4 * i), np.uint32(2 << 4 * i)
            c, d = np.uint32(4 << 4 * i), np.uint32(8 << 4 * i)
            for lane in range(LANES):
                limit = radius[lane] * radius[lane]
                masks[strip, lane] |= (
                    (a if squares[quad, lane] <= limit else none)
                    | (b if squares[quad, LANES + lane] <= limit else none)
                    | (c if squares[quad, 2 * LANES + lane] <= limit else none)
                    | (d if squares[quad, 3 * LANES + lane] <= limit else none)
                )
        for lane in range(n_lanes):
            pending[np.uint32(n_pending)] = strip * LANES + lane
            n_pending += masks[strip, lane] != 0

    counts[:] = 0
    while n_pending:  # each pass takes the lowest bit from every mask that has one
        n_left = 0
        for i in range(n_pending):
            word = pending[i]
            row, column = np.uint32(word // LANES), np.uint32(word % LANES)
            mask = masks[row, column]
            rest = np.uint32(mask & (mask - 1))
            bit = _BIT_OF_REMAINDER[np.uint32(mask ^ rest) % np.uint32(37)]
            listed[counts[column], column] = order[np.uint32(row * STRIP + bit)]
            counts[column] += 1
            masks[row, column] = rest
            pending[np.uint32(n_left)] = word
            n_left += rest != 0
        n_pending = n_left


@kernel()
def _share_weights(distances: np.ndarray, count: int, nearest: np.ndarray, tie: float) -> None:
    """Turn distances into weights: points tied for the last places share them equally."""
    n_neighbors = len(nearest)
    nearest[:] = np.inf
    for i in range(count):
        distance = distances[i]
        for rank in range(n_neighbors):
            nearest[rank], distance = _ordered(nearest[rank], distance)
    inner, outer = nearest[-1] - tie, nearest[-1] + tie
    n_closer = n_within = 0
    for i in range(count):
        n_closer += distances[i] < inner
        n_within += distances[i] <= outer
    share = (n_neighbors - n_closer) / (n_within - n_closer)
    for i in range(count):
        places = 1.0 if distances[i] < inner else share if distances[i] <= outer else 0.0
        distances[i] = places / n_neighbors
