"""Counting bits in kernels. LLVM knows these formulas, and emits one instruction for each.

Kernels in other files call these, so numba's cache must be cleared after an edit here.
"""

import numpy as np

from ..._runtime import kernel

ZERO, ONE, ALL = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1)
_PAIRS, _NIBBLES, _BYTES, _SUM = (ALL // np.uint64(n) for n in (3, 5, 17, 255))


@kernel()
def popcount(x: np.uint64) -> np.int64:
    x = x - ((x >> ONE) & _PAIRS)
    x = (x & _NIBBLES) + ((x >> np.uint64(2)) & _NIBBLES)
    x = (x + (x >> np.uint64(4))) & _BYTES
    return np.int64((x * _SUM) >> np.uint64(56))


@kernel()
def trailing_zeros(x: np.uint64) -> np.uint64:
    word = np.uint64(x)
    return np.uint64(popcount(~word & (word - ONE)))


@kernel()
def first_bits(n: int) -> np.uint64:
    return ALL if n >= 64 else (ONE << np.uint64(n)) - ONE
