"""What the displays share: a panel for each channel, lines that stop at gaps, and named marks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import isotonic_regression

from fourier_shap._runtime import open_axes

from .._data.grid import find_gaps
from .._features.base import Region

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARK = "0.15"
MAX_TICKS = 20
_PANEL_INCHES = 1.9
# In points, for the names, which are set in a small font.
_LETTER_WIDTH, _LINE_HEIGHT, _LEADER = 5.4, 11, 9


def open_panels(display: Any, ax: Any, channels: Sequence[str]) -> "list[Axes]":
    """Give axes for each channel: the user's list of them, or parts of one. Set ``axes_``."""
    count = max(1, len(channels))
    if np.ndim(ax):
        panels = list(np.ravel(ax))
        if len(panels) != count:
            raise ValueError(f"ax holds {len(panels)} axes, but there are {count} channel(s).")
    else:
        panels = [whole := open_axes(display, ax)]
        if count > 1:
            figure, place = whole.figure, whole.get_subplotspec()
            if ax is None:
                figure.set_figheight(max(figure.get_figheight(), _PANEL_INCHES * count))
            panels = list(place.subgridspec(count, 1).subplots(sharex=True))
            whole.remove()
    for panel, name in zip(panels, channels, strict=False):
        panel.set_ylabel(name, parse_math=False)
    open_axes(display, panels[0])
    display.axes_ = panels
    return panels


def along_grid(grid: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort rows of values along the grid, with a NaN in each gap so that no line crosses it."""
    order = np.argsort(grid)
    breaks = np.flatnonzero(find_gaps(grid[order])) + 1
    x, y = grid[order], np.asarray(values, dtype=np.float64)[..., order]
    return np.insert(x, breaks, np.nan), np.insert(y, breaks, np.nan, axis=-1)


def mark(ax: "Axes", region: Region) -> Any:
    """Draw one line or band."""
    upright, low, high = region.axis == "grid", region.low, region.high
    if low == high:
        return (ax.axvline if upright else ax.axhline)(low, color=MARK, ls="--", lw=1)
    view = ax.get_xlim() if upright else ax.get_ylim()
    low, high = max(low, min(view)), min(high, max(view))
    band = ax.axvspan if upright else ax.axhspan
    return band(low, high, facecolor=(MARK, 0.12), edgecolor=(MARK, 0.4), lw=0.6)


def name_marks(ax: "Axes", names: list[str], regions: list[Region], upright: bool) -> float:
    """Write names outside the axes, above or to the right, moved apart and tied to their marks.

    Gives the room that they take above the axes, in points.
    """
    if not names:
        return 0.0
    low, high = ax.get_xlim() if upright else ax.get_ylim()
    ends = np.array([region[1:3] for region in regions]).clip(min(low, high), max(low, high))
    places = ends.mean(axis=1)
    length = 72 * (ax.bbox.width if upright else ax.bbox.height) / ax.figure.dpi
    longest = _LETTER_WIDTH * max(map(len, names))
    rotated = upright and len(names) * (longest + _LETTER_WIDTH) > length
    room = longest + _LETTER_WIDTH if upright and not rotated else _LINE_HEIGHT

    # The nearest places that are ``room`` apart are an isotonic regression.
    wanted = (places - low) / (high - low) * length
    order = np.argsort(wanted)
    offsets = min(room, length / len(names)) * (np.arange(len(names)) + 0.5)
    slack = isotonic_regression(wanted[order] - offsets).x.clip(
        0, length - offsets[-1] - offsets[0]
    )
    for index, shift in zip(order, slack + offsets - wanted[order], strict=True):
        place = places[index]
        ax.annotate(
            names[index],
            (place, 1) if upright else (1, place),
            (shift, _LEADER) if upright else (_LEADER, shift),
            xycoords=ax.get_xaxis_transform() if upright else ax.get_yaxis_transform(),
            textcoords="offset points",
            ha="center" if upright else "left",
            va="bottom" if upright else "center",
            rotation=90 * rotated,
            fontsize="small",
            arrowprops={
                "arrowstyle": "-",
                "color": MARK,
                "lw": 0.6,
                "relpos": (0.5, 0) if upright else (0, 0.5),
                "shrinkA": 0,
                "shrinkB": 0,
                "patchA": None,
            },
            annotation_clip=False,
            parse_math=False,
        )
    return _LEADER + (longest if rotated else _LINE_HEIGHT) if upright else 0.0
