"""What a search may pick: candidates or whole groups of them, some forced, some kept apart."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fourier_shap._runtime import check_option

from .._data.grid import format_numbers
from .base import channel_numbers, grid_spans
from .candidates import Candidates


@dataclass(frozen=True)
class Pool:
    """The options of a search, numbered from 0. The last ``n_forced`` are always picked."""

    columns: np.ndarray  # the candidates that take part
    members: np.ndarray  # (options, widest): indices into columns, padded with len(columns)
    names: list[str]
    n_forced: int
    positions: np.ndarray  # (options,): NaN for one that no spacing concerns
    channels: np.ndarray  # (options,): only those of one channel are kept apart
    spacing: float

    @classmethod
    def of(
        cls,
        candidates: Candidates,
        varies: np.ndarray,
        include: Any,
        exclude: Any,
        feature_groups: Any,
        min_spacing: float | None,
    ) -> "Pool":
        forced = candidates.match(include, "include")
        barred = candidates.match(exclude, "exclude", overlap=True)
        names = np.array(candidates.names, dtype=object)
        if (forced & barred).any():
            raise ValueError(f"{names[forced & barred].tolist()} are in both include and exclude.")
        if not (varies & ~barred).any():
            raise ValueError("Every candidate is constant or excluded, so none can be selected.")
        codes, labels = _group(candidates, feature_groups)
        forced = np.isin(codes, codes[forced])
        usable = ~barred & (forced | np.isin(codes, codes[varies & ~barred]))

        # In the order of the grid, so that its direction affects neither ties nor random draws.
        start, end = grid_spans(candidates.regions)
        columns = np.lexsort([end, start, forced])
        columns = columns[usable[columns]]
        option, firsts = pd.factorize(codes[columns])
        rank = pd.Series(option).groupby(option).cumcount().to_numpy()
        members = np.full((len(firsts), rank.max() + 1), len(columns))
        members[option, rank] = np.arange(len(columns))

        leaders = columns[members[:, 0]]
        centres = (start + end) / 2
        if min_spacing:
            candidates.require_positions("min_spacing is given", counted_will_do=True)
            if not np.array_equal(centres[columns], centres[leaders][option], equal_nan=True):
                raise ValueError("min_spacing needs each of feature_groups to have one position.")
        channels = channel_numbers(candidates.regions)[leaders] * (feature_groups is None)
        n_forced = int(forced[leaders].sum())
        spacing = (min_spacing or 0.0) * (1 - 1e-9)  # picks exactly so far apart are allowed
        pool = cls(
            columns,
            members,
            labels[leaders].tolist(),
            n_forced,
            centres[leaders],
            channels,
            spacing,
        )
        if pool.conflicts(pool.forced)[:, pool.forced].sum() > n_forced:
            raise ValueError(f"include holds candidates closer than min_spacing={min_spacing:g}.")
        return pool

    @property
    def n_free(self) -> int:
        return len(self.members) - self.n_forced

    @property
    def forced(self) -> np.ndarray:
        return np.arange(self.n_free, len(self.members))

    @property
    def grouped(self) -> bool:
        return self.members.shape[1] > 1

    def expand(self, subsets: np.ndarray) -> np.ndarray:
        """Turn rows of options into rows of indices into ``columns``, padded as ``members`` is."""
        if not self.grouped:
            return subsets
        indices = np.sort(self.members[subsets].reshape(len(subsets), -1), axis=1)
        return indices[:, (indices < len(self.columns)).any(axis=0)]

    def candidates_of(self, subset: tuple[int, ...]) -> np.ndarray:
        return np.sort(self.columns[self.expand(np.array([subset]))[0]])

    def widest(self, size: int) -> int:
        """Give the most candidates that ``size`` picks can hold."""
        widths = (self.members < len(self.columns)).sum(axis=1)
        free = np.sort(widths[: self.n_free])[::-1]
        return int(widths[self.n_free :].sum() + free[: size - self.n_forced].sum())

    def conflicts(self, picks: np.ndarray) -> np.ndarray:
        """Tell, along a new last axis, which options cannot be picked beside each of ``picks``."""
        picks = np.asarray(picks, dtype=np.intp)[..., None]
        return self._conflict(picks, np.arange(len(self.members)))

    def allows(self, subsets: np.ndarray) -> np.ndarray:
        """Tell which rows of options are far enough apart."""
        pairs = self._conflict(subsets[:, :, None], subsets[:, None, :])
        return pairs.sum(axis=(1, 2)) == subsets.shape[1]

    def packing(self) -> list[int]:
        """Give as many free options as can be picked together, from the low end of the grid."""
        if not self.spacing:
            return list(range(self.n_free))
        blocked, packed = np.array(self.conflicts(self.forced).any(axis=0)), []
        for option in np.argsort(self.positions[: self.n_free], kind="stable"):
            if not blocked[option]:
                packed.append(int(option))
                blocked |= self.conflicts(option)
        return packed

    def _conflict(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if not self.spacing:
            return a == b
        close = np.abs(self.positions[a] - self.positions[b]) < self.spacing
        return (a == b) | (close & (self.channels[a] == self.channels[b]))


def _group(candidates: Candidates, feature_groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """Give each candidate's group as a number and as a name. One in no group stands alone."""
    codes, labels = np.arange(len(candidates.names)), np.array(candidates.names, dtype=object)
    if feature_groups is None:
        return codes, labels
    taken = np.zeros(len(codes), dtype=bool)
    for name, mask in _group_masks(candidates, feature_groups).items():
        if (mask & taken).any():
            shared = candidates.names[(mask & taken).argmax()]
            raise ValueError(f"{shared!r} is in more than one of feature_groups.")
        taken |= mask
        codes[mask], labels[mask] = mask.argmax(), str(name)
    return codes, labels


def _group_masks(candidates: Candidates, feature_groups: Any) -> dict[Any, np.ndarray]:
    if isinstance(feature_groups, Mapping):
        return {
            name: candidates.match(spec, f"feature_groups[{name!r}]")
            for name, spec in feature_groups.items()
        }
    check_option(feature_groups, "feature_groups, unless a dict,", ["channel", "position"])
    if not candidates.channels or any(region.channel is None for region in candidates.regions):
        raise ValueError(
            f"feature_groups={feature_groups!r} needs X of shape (curves, channels, points), and "
            "candidates that each belong to one channel."
        )
    if feature_groups == "channel":
        channels = channel_numbers(candidates.regions)
        return {name: channels == index for index, name in enumerate(candidates.channels)}
    start, end = spans = grid_spans(candidates.regions)
    places = np.unique(spans[:, np.isfinite(start)], axis=1).T
    ends = np.unique(places)
    text = dict(zip(ends, format_numbers(ends), strict=True))
    return {
        text[low] if low == high else f"{text[low]}..{text[high]}": (start == low) & (end == high)
        for low, high in places
    }
