"""Background rows that a small sample would miss: those with a rare level or an extreme value."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

RARE_LEVEL = 0.1  # 32 draws miss a commoner level less than once in 30
TAIL = 0.02  # the share of the weight at each end of a numeric column
MAX_SENTINELS = 512
_FEW_VALUES = 16  # a numeric column with no more is read as levels
_MAX_LEVELS = 256  # of one column; any others count as one level
_OCTAVES = 12
# Beyond this many sentinels, any row of a tail will do for it, as one row is in many tails.
_N_EXTREMES = 64


def find_sentinels(
    columns: Iterable[np.ndarray], ordered: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows that cover every rare group, greedily, from the rarest.

    ``columns`` hold codes, and ``ordered`` marks those that are quantities.
    Gives the rows, and for each the weight of the largest group that it stands for.
    """
    groups: list[tuple[np.ndarray, bool]] = []
    for column, quantity in zip(columns, ordered, strict=True):
        groups += _rare_groups(np.ascontiguousarray(column), quantity, weights)
    memberships = np.zeros(len(weights), np.int64)
    for members, _ in groups:
        memberships[members] += 1
    chosen, count = np.zeros(len(weights), bool), 0
    stands_for = np.zeros(len(weights))
    for members, extreme in sorted(groups, key=lambda group: weights[group[0]].sum()):
        if extreme and count < _N_EXTREMES:
            row = members[0]
        else:
            row = members[np.argmax(np.where(chosen[members], np.inf, memberships[members]))]
        if chosen[row] or count < MAX_SENTINELS:
            count += not chosen[row]
            chosen[row] = True
            stands_for[row] = max(stands_for[row], weights[members].sum() - weights[row])
    return np.flatnonzero(chosen), stands_for[chosen]


def _rare_groups(
    column: np.ndarray, quantity: bool, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield the rows of each rare group, and whether its first is the most extreme."""
    order = np.argsort(column, kind="stable")
    order, missing = np.split(order, [np.count_nonzero(~np.isnan(column))])
    if 0 < weights[missing].sum() < RARE_LEVEL:
        yield missing, False
    if not len(order):
        return
    values, mass = column[order], weights[order]
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    if quantity and len(starts) > _FEW_VALUES:
        median = values[np.searchsorted(np.cumsum(mass), mass.sum() / 2)]
        for inwards in (order, order[::-1]):
            tail = inwards[: np.searchsorted(np.cumsum(weights[inwards]), TAIL) + 1]
            distance = np.abs(column[tail] - median)
            tail, distance = tail[distance > 0], distance[distance > 0]
            # An outlier says nothing of the rest of its tail, so each halving is a new group.
            octave = np.log2(distance[:1] / distance).astype(int).clip(max=_OCTAVES)
            yield from ((tail[octave == k], True) for k in np.unique(octave))
        return
    if 2 * len(starts) > len(order) > _MAX_LEVELS:
        return  # an identifier
    shares, ends = np.add.reduceat(mass, starts), np.append(starts[1:], len(order))
    commonest = np.argsort(-shares, kind="stable")[:_MAX_LEVELS]
    for level in commonest[shares[commonest] < RARE_LEVEL]:
        yield order[starts[level] : ends[level]], False
