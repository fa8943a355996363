"""The picks, and the importance of every candidate, over the curves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_consistent_length, column_or_1d

from .._base import BaseBlindingSelector
from .._features.base import Region, channel_numbers, grid_spans
from .axes import along_grid, mark, name_marks, open_panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CURVES = 300
_MAX_CLASSES = 10
_MAX_NAMES = 30  # in one panel; more could not be read
_LEGEND_COLUMNS = 5
_BELOW_THE_AXIS = 3.2  # in font sizes: clear of its ticks and its label


class SelectionDisplay:
    """Curves, with the selected points, intervals and level bands marked.

    Make one with :meth:`from_estimator`. Names stand outside the axes. Features that have no place
    on the plot, such as moments, are listed in its title. Each channel gets a panel.

    Parameters
    ----------
    curves : ndarray of shape (n_curves, n_points) or (n_curves, n_channels, n_points)
        The curves. At most 300, evenly spread, are drawn.
    grid : ndarray of shape (n_points,)
        Their grid.
    names : sequence of str
        The selected features.
    regions : sequence of tuple
        For each, its axis, its two ends and optionally its channel's number. Only the axes "grid"
        and "level" are drawn.
    y : array-like of shape (n_curves,), default=None
        Classes or quantities that colour the curves.
    channels : sequence of str, default=()
        The names of the channels.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes, or the first panel.
    axes_ : list of matplotlib Axes
        All panels.
    figure_ : matplotlib Figure
        Their figure.
    marks_ : list of matplotlib Artist
        One line or band for each feature that has a place.
    """

    def __init__(
        self,
        curves: np.ndarray,
        grid: np.ndarray,
        names: Sequence[str],
        regions: Sequence[Region],
        y: ArrayLike | None = None,
        channels: Sequence[str] = (),
    ) -> None:
        self.curves = curves
        self.grid = grid
        self.names = names
        self.regions = regions
        self.y = y
        self.channels = channels

    @classmethod
    def from_estimator(
        cls,
        selector: BaseBlindingSelector,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted selector's picks over the curves ``X``, coloured by ``y``."""
        return cls(*_describe(selector, X, y)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, which may be a list with axes for each channel, or on a new figure."""
        panels = open_panels(self, ax, self.channels)
        rows = np.unique(np.linspace(0, len(self.curves) - 1, _MAX_CURVES).astype(int))
        curves = np.asarray(self.curves)[rows].reshape(len(rows), len(panels), -1)
        lines = [_draw_curves(panel, self.grid, curves[:, c]) for c, panel in enumerate(panels)]
        self._colour(lines, rows, panels)

        picks = [(n, Region(*region)) for n, region in zip(self.names, self.regions, strict=True)]
        self.marks_ = [
            mark(panels[region.channel or 0], region)
            for _, region in picks
            if region.axis in ("grid", "level")
        ]
        for index, panel in enumerate(panels):
            prefix = f"{self.channels[index]}__" if self.channels else ""
            own = [(n.removeprefix(prefix), r) for n, r in picks if (r.channel or 0) == index]
            _name_picks(panel, own)
        return self

    def _colour(self, lines: list[Any], rows: np.ndarray, panels: "list[Axes]") -> None:
        if self.y is None or np.size(self.y) != len(self.curves):
            return
        y = column_or_1d(self.y)
        codes, classes = pd.factorize(y, sort=True, use_na_sentinel=False)
        if len(classes) > _MAX_CLASSES and y.dtype.kind in "iuf":
            for collection in lines:
                collection.set_array(y[rows])
            panels[0].figure.colorbar(lines[0], ax=panels).solids.set_alpha(1)  # type: ignore[union-attr]
            return
        for collection in lines:
            collection.set_color([f"C{code}" for code in codes[rows]])
        if len(classes) <= _MAX_CLASSES:
            handles = [panels[0].plot([], [], color=f"C{code}")[0] for code in range(len(classes))]
            legend = panels[-1].legend(
                handles,
                ["class"] * len(classes),
                loc="upper center",
                bbox_to_anchor=(0.5, 0),
                borderaxespad=_BELOW_THE_AXIS,
                ncols=min(len(classes), _LEGEND_COLUMNS),
                frameon=False,
            )
            # Set afterwards, as a legend would hide a label that starts with an underscore.
            for text, label in zip(legend.get_texts(), classes, strict=True):
                text.set(text=str(label), parse_math=False)


class ImportanceDisplay:
    """A selector's ``scores_`` along the grid, over faint curves and with the picks marked.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    selection : SelectionDisplay
        The curves and the picks.
    scores : ndarray of shape (n_candidates,)
        The importance of each candidate.
    regions : sequence of tuple
        The place of each candidate. Those that have none on the grid are not drawn.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes of the curves, or the first panel.
    axes_ : list of matplotlib Axes
        All panels.
    figure_ : matplotlib Figure
        Their figure.
    lines_ : list of matplotlib Line2D
        The importance in each panel, on axes of its own.
    """

    def __init__(
        self, selection: SelectionDisplay, scores: np.ndarray, regions: Sequence[Region]
    ) -> None:
        self.selection = selection
        self.scores = scores
        self.regions = regions

    @classmethod
    def from_estimator(
        cls, selector: BaseBlindingSelector, X: ArrayLike, *, ax: Any = None
    ) -> Self:
        """Draw a fitted selector's importance curve over the curves ``X``."""
        selection = SelectionDisplay(*_describe(selector, X, None))
        return cls(selection, selector.scores_, selector._candidates.regions).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, which may be a list with axes for each channel, or on a new figure."""
        regions = [Region(*region) for region in self.regions]
        centres, channels = grid_spans(regions).mean(axis=0), channel_numbers(regions)
        if np.isnan(centres).all():
            raise ValueError("No candidate has a place on the grid. Plot scores_ by name instead.")
        panels = open_panels(self, ax, self.selection.channels)
        self.selection.plot(panels)
        self.lines_ = []
        for index, panel in enumerate(panels):
            panel.collections[0].set(color="0.8")
            own = (channels == index) & np.isfinite(centres)
            best = pd.Series(self.scores[own]).groupby(centres[own]).max()
            limits, twin = panel.get_xlim(), panel.twinx()
            self.lines_ += twin.plot(*along_grid(best.index.to_numpy(), best.to_numpy()), "C3")
            twin.set_xlim(limits)
            twin.set_ylim(0, 1.05 * self.scores.max() or 1)
            twin.set_ylabel("Error removed", color="C3")
        return self


def _describe(selector: BaseBlindingSelector, X: Any, y: Any) -> tuple[Any, ...]:
    """Give the parameters of a :class:`SelectionDisplay`."""
    curves = selector._read_curves(X, complete=False)
    check_consistent_length(curves, y)
    candidates = selector._candidates
    regions = [candidates.regions[index] for index in selector.get_support(indices=True)]
    names = selector.get_feature_names_out().tolist()
    curves = selector._layout.split_channels(curves)
    return curves, selector.grid_, names, regions, y, candidates.channels


def _draw_curves(ax: "Axes", grid: np.ndarray, curves: np.ndarray) -> Any:
    from matplotlib.collections import LineCollection

    paths = np.stack(np.broadcast_arrays(*along_grid(grid, curves)), -1)
    lines = LineCollection(list(paths), linewidths=0.8, alpha=0.5)
    ax.add_collection(lines)
    ax.margins(x=0.01)
    ax.autoscale_view()
    return lines


def _name_picks(ax: "Axes", picks: list[tuple[str, Region]]) -> None:
    room = 0.0
    for axis in ("grid", "level"):
        names = [name for name, region in picks if region.axis == axis]
        regions = [region for _, region in picks if region.axis == axis]
        if len(names) <= _MAX_NAMES:
            room += name_marks(ax, names, regions, upright=axis == "grid")
    unplaced = [name for name, region in picks if region.axis not in ("grid", "level")]
    if unplaced:
        opening = "Also selected: " if len(unplaced) < len(picks) else "Selected: "
        ax.set_title(opening + ", ".join(unplaced), parse_math=False, wrap=True, pad=6 + room, y=1)
