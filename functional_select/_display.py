"""Plots. Each display keeps its numbers, and imports matplotlib only when it draws."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from fourier_shap._runtime import open_axes

from ._features import Region
from ._selector import BlindingSelector
from ._stability import selection_stability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CURVES = 300
_MAX_CLASSES = 10
_MAX_TICKS = 20
_MARK = "0.15"


class SelectionDisplay:
    """Curves, with the selected points, intervals and level bands marked.

    Make one with :meth:`from_estimator`. Features that have no place on the plot, such as
    moments, are listed in its title.

    Parameters
    ----------
    curves : ndarray of shape (n_curves, n_points)
        The curves. At most 300, evenly spread, are drawn.
    grid : ndarray of shape (n_points,)
        Their grid.
    names : sequence of str
        The selected features.
    regions : sequence of tuple
        For each, its axis and its two ends. Only the axes "grid" and "level" are drawn.
    y : array-like of shape (n_curves,), default=None
        Classes or quantities that colour the curves.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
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
    ) -> None:
        self.curves = curves
        self.grid = grid
        self.names = names
        self.regions = regions
        self.y = y

    @classmethod
    def from_estimator(
        cls,
        selector: BlindingSelector,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw a fitted selector's picks over the curves ``X``, coloured by ``y``."""
        curves = selector._read_curves(X)
        check_consistent_length(curves, y)
        regions = [selector._regions[index] for index in selector.get_support(indices=True)]
        names = selector.get_feature_names_out().tolist()
        return cls(curves, selector.grid_, names, regions, y).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax = open_axes(self, ax)
        self._draw_curves(ax)
        self.marks_: list[Any] = []
        unplaced = []
        for name, (axis, low, high) in zip(self.names, self.regions, strict=True):
            if axis not in ("grid", "level"):
                unplaced.append(name)
            else:
                self.marks_.append(_mark(ax, name, axis, low, high, len(self.marks_) % 2 == 0))
        if unplaced:
            opening = "Also selected: " if self.marks_ else "Selected: "
            ax.set_title(opening + ", ".join(unplaced), parse_math=False, wrap=True)
        return self

    def _draw_curves(self, ax: "Axes") -> None:
        from matplotlib.collections import LineCollection

        rows = np.unique(np.linspace(0, len(self.curves) - 1, _MAX_CURVES).astype(int))
        order = np.argsort(self.grid)
        paths = np.stack(np.broadcast_arrays(self.grid[order], self.curves[rows][:, order]), -1)
        lines = LineCollection(list(paths), linewidths=0.8, alpha=0.5)
        ax.add_collection(lines)
        ax.margins(x=0.01)
        ax.autoscale_view()
        if self.y is None or np.size(self.y) != len(self.curves):
            return
        y = column_or_1d(self.y)
        codes, classes = pd.factorize(y, sort=True, use_na_sentinel=False)
        if len(classes) > _MAX_CLASSES and y.dtype.kind in "iuf":
            lines.set_array(y[rows])
            ax.figure.colorbar(lines, ax=ax)
            return
        lines.set_color([f"C{code}" for code in codes[rows]])
        if len(classes) <= _MAX_CLASSES:
            handles = [ax.plot([], [], color=f"C{code}")[0] for code in range(len(classes))]
            legend = ax.legend(handles, ["class"] * len(classes))
            # Set afterwards, as a legend would hide a label that starts with an underscore.
            for text, label in zip(legend.get_texts(), classes, strict=True):
                text.set(text=str(label), parse_math=False)


class ErrorPathDisplay:
    """The error of the best subset against its size.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    path : DataFrame
        A selector's ``path_``.
    selected_size : int
        The size to circle.
    threshold : float, default=None
        The error that had to be reached.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    line_ : matplotlib Line2D
        The errors.
    """

    def __init__(
        self, path: pd.DataFrame, selected_size: int, threshold: float | None = None
    ) -> None:
        self.path = path
        self.selected_size = selected_size
        self.threshold = threshold

    @classmethod
    def from_estimator(cls, selector: BlindingSelector, *, ax: "Axes | None" = None) -> Self:
        """Draw the path of a fitted selector."""
        check_is_fitted(selector)
        return cls(selector.path_, int(selector.support_.sum()), selector.threshold_).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax = open_axes(self, ax)
        errors = self.path.set_index("size")["error"]
        (self.line_,) = ax.plot(errors.index, errors, marker="o", clip_on=False)
        point = (self.selected_size, errors[self.selected_size])
        ax.plot(*point, "o", ms=13, mfc="none", color=_MARK, label="selected", clip_on=False)
        if self.threshold is not None:
            ax.axhline(self.threshold, color=_MARK, ls="--", lw=1, label="tolerance")
        ax.set(xlabel="Number of features", ylabel="Error on the training curves", ylim=(0, None))
        ax.set_xticks(errors.index[:: 1 + len(errors) // _MAX_TICKS])
        ax.legend()
        return self


class StabilityDisplay:
    """How often each candidate is picked over resamples.

    Make one with :meth:`from_estimator`, or from the result of :func:`selection_stability`.

    Parameters
    ----------
    frequencies : Series
        The share of resamples that picked each candidate, by name.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    bars_ : matplotlib BarContainer
        One bar for each candidate.
    """

    def __init__(self, frequencies: pd.Series) -> None:
        self.frequencies = frequencies

    @classmethod
    def from_estimator(
        cls,
        selector: BlindingSelector,
        X: ArrayLike,
        y: Any = None,
        *,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Run :func:`selection_stability`, with any of its ``options``, and draw the result."""
        return cls(selection_stability(selector, X, y, **options).frequencies).plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax = open_axes(self, ax)
        positions = np.arange(len(self.frequencies))
        self.bars_ = ax.bar(positions, self.frequencies, width=0.9)
        ticks = positions[:: 1 + (len(positions) - 1) // _MAX_TICKS]
        names = self.frequencies.index[ticks]
        ax.set_xticks(ticks, names, rotation=45, ha="right", parse_math=False)
        ax.set(ylabel="Share of resamples", ylim=(0, None))
        return self


def _mark(ax: "Axes", name: str, axis: str, low: float, high: float, far: bool) -> Any:
    """Draw one line or band, and name it at one end. Neighbours take turns, or would overprint."""
    upright = axis == "grid"
    line, band = (ax.axvline, ax.axvspan) if upright else (ax.axhline, ax.axhspan)
    if low == high:
        mark: Any = line(low, color=_MARK, ls="--", lw=1.2)
    else:
        view = ax.get_xlim() if upright else ax.get_ylim()
        low, high = max(low, min(view)), min(high, max(view))
        mark = band(low, high, facecolor=(_MARK, 0.15), edgecolor=(_MARK, 0.4))
    middle, end = (low + high) / 2, 0.98 if far else 0.02
    place: dict[str, Any]
    align: dict[str, Any]
    if upright:
        place = {"xy": (middle, end), "xycoords": ax.get_xaxis_transform(), "rotation": 90}
        align = {"ha": "center", "va": "top" if far else "bottom"}
    else:
        place = {"xy": (end, middle), "xycoords": ax.get_yaxis_transform()}
        align = {"ha": "right" if far else "left", "va": "center"}
    ax.annotate(
        name,
        **place,
        **align,
        fontsize="small",
        bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1.5},
        parse_math=False,
    )
    return mark
