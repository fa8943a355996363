"""How often each candidate, and each region of the grid, is picked."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base import BaseBlindingSelector
from .._features.base import Region, channel_numbers, grid_spans
from .._stability import Stability, selection_stability
from .axes import MAX_TICKS, along_grid, open_panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_THINNEST_BAR = 1 / 250  # of the axis, so that one of many points stays visible


class StabilityDisplay:
    """How often each candidate is picked over resamples.

    Make one with :meth:`from_estimator` or :meth:`from_stability`. Points and bands stand at their
    places on the grid, under the share of resamples with a pick nearby. Other candidates, and the
    columns of a table with no positions, stand in a row by name.

    Parameters
    ----------
    frequencies : Series
        The share of resamples that picked each candidate, by name.
    regions : sequence of tuple, default=None
        The place of each candidate, as in :class:`SelectionDisplay`.
    nearby : Series, default=None
        The result of :meth:`Stability.by_region`.
    channels : sequence of str, default=()
        The names of the channels, each of which gets a panel.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes, or the first panel.
    axes_ : list of matplotlib Axes
        All panels.
    figure_ : matplotlib Figure
        Their figure.
    bars_ : list of matplotlib Rectangle
        One bar for each candidate, channel by channel.
    """

    def __init__(
        self,
        frequencies: pd.Series,
        regions: Sequence[Region] | None = None,
        nearby: pd.Series | None = None,
        channels: Sequence[str] = (),
    ) -> None:
        self.frequencies = frequencies
        self.regions = regions
        self.nearby = nearby
        self.channels = channels

    @classmethod
    def from_estimator(
        cls,
        selector: BaseBlindingSelector,
        X: ArrayLike,
        y: Any = None,
        *,
        width: float | None = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Run :func:`selection_stability`, with any of its ``options``, and draw the result."""
        stability = selection_stability(selector, X, y, **options)
        return cls.from_stability(stability, width=width, ax=ax)

    @classmethod
    def from_stability(
        cls, stability: Stability, *, width: float | None = None, ax: Any = None
    ) -> Self:
        """Draw a result of :func:`selection_stability`, with regions of the given ``width``."""
        nearby = stability.by_region(width)
        return cls(stability.frequencies, stability.regions, nearby, stability.channels).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, which may be a list with axes for each channel, or on a new figure."""
        regions = [Region(*region) for region in self.regions or ()]
        placed = bool(regions) and all(region.axis == "grid" for region in regions)
        if not (placed and (regions[0].known or len(regions) > MAX_TICKS or self.channels)):
            self._draw_by_name(open_panels(self, ax, ())[0])
            return self
        panels = open_panels(self, ax, self.channels)
        centres, channels = grid_spans(regions).mean(axis=0), channel_numbers(regions)
        self.bars_: Any = []
        for index, panel in enumerate(panels):
            self._draw_on_grid(panel, centres, channels == index)
        panels[0].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        if not self.channels:
            panels[0].set_ylabel("Share of resamples")
        return self

    def _draw_by_name(self, ax: "Axes") -> None:
        positions = np.arange(len(self.frequencies))
        self.bars_ = ax.bar(positions, self.frequencies, width=0.9)
        ticks = positions[:: 1 + (len(positions) - 1) // MAX_TICKS]
        names = self.frequencies.index[ticks]
        ax.set_xticks(ticks, names, rotation=45, ha="right", parse_math=False)
        ax.set(ylabel="Share of resamples", ylim=(0, None))

    def _draw_on_grid(self, ax: "Axes", centres: np.ndarray, own: np.ndarray) -> None:
        frequencies = self.frequencies.to_numpy()[own]
        places, first = np.unique(centres[own], return_index=True)
        step = np.diff(places).min() if len(places) > 1 else 1.0
        width = max(0.9 * step, _THINNEST_BAR * np.ptp(centres))
        self.bars_ += ax.bar(centres[own], frequencies, width, label="picked", zorder=2)
        if self.nearby is not None and (self.nearby != self.frequencies).any():
            x, y = along_grid(places, self.nearby.to_numpy()[own][first])
            label = "a pick nearby"
            ax.fill_between(x, y, step="mid", color="C1", alpha=0.35, lw=0, label=label)
        ax.set_ylim(0, 1.02)
        ax.margins(x=0.01)
