"""The candidate features: their values, their names, and which of them the user means."""

from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from .._data.caller import Caller
from .._data.containers import as_curves
from .._data.labels import DATE_TYPES, DURATION_TYPES, as_days, as_seconds
from .._data.sample import Sample
from .base import Description, Region, channel_name, channel_numbers, grid_spans, join_channels
from .describe import describe
from .positions import describe_points


@dataclass(frozen=True)
class Candidates:
    """A fitted transformer, or None for the columns themselves, and what its outputs are."""

    transformer: Caller | None
    names: list[str]
    regions: list[Region]
    channels: list[str]  # empty for curves of one channel
    labelled: bool  # whether the curves came with column labels
    origin: Any  # the date at position 0, if the positions are dates

    @classmethod
    def fit(
        cls, features: Any, sample: Sample, channel_names: Any
    ) -> "tuple[Candidates, np.ndarray]":
        """Fit a clone of ``features``. Also give the (curves, candidates) table."""
        channels = _read_channel_names(channel_names, sample.layout.n_channels)
        if features is None:
            transformer, table = None, sample.curves
            names, regions = _describe_columns(sample)
        else:
            transformer = Caller(*sample.fit_clone(features))
            table = _transform(transformer, sample.curves)
            try:
                names, regions = describe(transformer.model)
            except AttributeError:  # scikit-learn's sign that a transformer has no names
                names = [f"feature{index}" for index in range(table.shape[1])]
                regions = [Region()] * len(names)
        if channels:
            names = [
                name.replace(f"{channel_name(c)}__", f"{channels[c]}__", 1)
                for name, c in zip(names, channel_numbers(regions), strict=True)
            ]
        labelled = sample.layout.labels is not None
        return cls(transformer, names, regions, channels, labelled, sample.grid.origin), table

    def table(self, curves: np.ndarray) -> np.ndarray:
        return curves if self.transformer is None else _transform(self.transformer, curves)

    def bridge(
        self, curves: np.ndarray, missing: np.ndarray, chosen: np.ndarray, training: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute some candidates of incomplete curves. Also mask the missing cells they need."""
        if self.transformer is None:
            return curves[:, chosen], missing & chosen
        fills = (training.mean(axis=0), training.min(axis=0), training.max(axis=0))
        table, *others = (self.table(np.where(missing, fill, curves))[:, chosen] for fill in fills)
        changed = ~np.isclose(others, table, rtol=1e-12, atol=0).all(axis=0).all(-1, keepdims=True)
        # A count of levels can survive three fills by chance, and depends on its whole channel.
        regions = [self.regions[index] for index in np.flatnonzero(chosen)]
        whole = [region.channel or 0 for region in regions if region.axis in ("level", "whole")]
        channels = np.arange(curves.shape[1]) * (len(self.channels) or 1) // curves.shape[1]
        return table, missing & (changed | np.isin(channels, whole))

    def match(self, spec: Any, name: str, overlap: bool = False) -> np.ndarray:
        """Mask the candidates that ``include``, ``exclude`` or the like stands for.

        A range takes the candidates inside it and, with ``overlap``, those that reach into it.
        """
        mask = np.zeros(len(self.names), dtype=bool)
        if spec is None:
            return mask
        for item in [spec] if isinstance(spec, str) or self._place(spec) else spec:
            if isinstance(item, str):
                found = (np.array(self.names) == item) | self._in_channel(item)
                similar = [] if found.any() else get_close_matches(item, self.names, cutoff=0)
                hint = f"Similar: {similar}."
            elif place := self._place(item):
                channel, ends = place
                self.require_positions(f"{name} has {item!r}", counted_will_do=len(ends) == 1)
                found = self._within(min(ends), max(ends), overlap)
                if channel is not None:
                    found &= self._in_channel(channel)
                hint = "Positions are in the grid's units, and find only points and intervals."
            else:
                raise TypeError(
                    f"{name} takes names, positions on the grid, and tuples (low, high) or "
                    f"(channel, low, high); got {item!r}."
                )
            if not found.any():
                channels = f" The channels are {self.channels}." if self.channels else ""
                raise ValueError(
                    f"{name} has {item!r}, which matches no candidate. {hint}{channels}"
                )
            mask |= found
        return mask

    def require_positions(self, need: str, counted_will_do: bool) -> None:
        """Raise unless each candidate has a place. Column numbers may do for a bare array."""
        for name, region in zip(self.names, self.regions, strict=True):
            if not region.axis:
                raise ValueError(
                    f"{need}, but the place of {name!r} on the grid is not known. Give names, or "
                    "make the candidates with PointValues or LocalAverages."
                )
        counted = any(region.axis == "grid" and not region.known for region in self.regions)
        if counted and (self.labelled or not counted_will_do):
            raise ValueError(
                f"{need}, but the columns of X have no positions; an earlier step of a pipeline "
                "may have dropped their labels. Pass grid, as np.arange(n_points) to count columns."
            )

    def _place(self, item: Any) -> tuple[str | None, list[float]] | None:
        """Read a position or a (low, high), either of them after a channel's name or alone."""
        ends = list(item) if isinstance(item, tuple) else [item]
        channel = ends.pop(0) if self.channels and ends and isinstance(ends[0], str) else None
        if channel is not None and len(ends) == 1 and isinstance(ends[0], tuple):
            ends = list(ends[0])
        if not 1 <= len(ends) <= 2:
            return None
        if all(isinstance(end, DURATION_TYPES) for end in ends):
            return channel, as_seconds(ends).tolist()
        if self.origin is not None and all(isinstance(end, DATE_TYPES) for end in ends):
            return channel, as_days(ends, self.origin).tolist()
        numeric = all(isinstance(end, Real) and not isinstance(end, bool) for end in ends)
        return (channel, ends) if numeric else None

    def _within(self, low: float, high: float, overlap: bool) -> np.ndarray:
        start, end = spans = grid_spans(self.regions)
        slack = 1e-9 * np.ptp(spans[np.isfinite(spans)]) if np.isfinite(spans).any() else 0.0
        found = (start >= low - slack) & (end <= high + slack)
        if overlap or low == high:
            found |= (start < high - slack) & (end > low + slack)
        return found

    def _in_channel(self, name: str) -> np.ndarray:
        index = self.channels.index(name) if name in self.channels else -1
        return np.array([region.channel == index for region in self.regions])


def _transform(transformer: Caller, curves: np.ndarray) -> np.ndarray:
    table = transformer("transform", curves.copy())
    return as_curves(table.toarray() if sparse.issparse(table) else table, "The output of features")


def _describe_columns(sample: Sample) -> Description:
    """Name the columns of X by their labels, else by the user's grid, else as scikit-learn does."""
    points, known, _ = sample.grid
    regions = [Region("grid", point, point, None, known) for point in points.tolist()]
    if sample.layout.labels is not None:
        names = [str(label) for label in sample.layout.labels]
    elif known:
        names = describe_points(points, points, given=True)[0]
    else:
        names = [f"x{index}" for index in range(len(points))]
    n_channels = sample.layout.n_channels
    return join_channels([(names, regions)] * n_channels) if n_channels else (names, regions)


def _read_channel_names(given: Any, n_channels: int | None) -> list[str]:
    if given is None:
        return [channel_name(index) for index in range(n_channels or 0)]
    names = list(map(str, given))
    if not len(names) == len(set(names)) == n_channels:
        raise ValueError(
            f"channel_names is {given!r}, but X has {n_channels or 'no'} channels. Give one "
            "distinct name for each channel of an array of shape (curves, channels, points)."
        )
    return names
