"""Where a display draws. Matplotlib is imported only then."""

from typing import Any


def open_axes(display: Any, ax: Any) -> Any:
    """Give ``ax`` or a new figure's axes, and set them as the display's ``ax_`` and ``figure_``."""
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("Plots need matplotlib: pip install matplotlib") from error
        ax = pyplot.subplots(layout="constrained")[1]
    display.ax_, display.figure_ = ax, ax.figure
    return ax
