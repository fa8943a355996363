"""The error against the number of features."""

from typing import TYPE_CHECKING, Self

import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fourier_shap._runtime import open_axes

from .._selector import BlindingSelector
from .._selector_cv import BlindingSelectorCV
from .axes import MARK, MAX_TICKS

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ErrorPathDisplay:
    """The error of the best subset against its size.

    Make one with :meth:`from_estimator`. For a :class:`BlindingSelectorCV` it is the
    cross-validated error, in a band of one standard deviation over the folds.

    Parameters
    ----------
    path : DataFrame
        The ``size`` and the ``error``, as in a selector's ``path_``, and optionally its ``spread``.
    selected_size : int
        The size to circle.
    threshold : float, default=None
        The error that had to be reached.
    ylabel : str, default="Error on the training curves"
        What the error is.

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
        self,
        path: pd.DataFrame,
        selected_size: int,
        threshold: float | None = None,
        ylabel: str = "Error on the training curves",
    ) -> None:
        self.path = path
        self.selected_size = selected_size
        self.threshold = threshold
        self.ylabel = ylabel

    @classmethod
    def from_estimator(
        cls, selector: BlindingSelector | BlindingSelectorCV, *, ax: "Axes | None" = None
    ) -> Self:
        """Draw the path of a fitted selector."""
        check_is_fitted(selector)
        if isinstance(selector, BlindingSelector):
            return cls(selector.path_, len(selector.picks_), selector.threshold_).plot(ax)
        results, scoring = selector.cv_results_, selector.scoring
        if scoring is None:
            scoring = "accuracy" if is_classifier(selector.estimator_) else "r2"
        name = scoring if isinstance(scoring, str) else "score"
        name = "R²" if name == "r2" else name.replace("_", " ")
        scores = results["mean_test_score"]
        # Scorers negate an error, and other scores are at best 1.
        negated = name.startswith("neg ") or (name == "score" and (scores <= 0).all())
        errors = {"error": -scores if negated else 1 - scores, "spread": results["std_test_score"]}
        label = name.removeprefix("neg ").replace("score", "error") if negated else f"1 − {name}"
        path = pd.DataFrame({"size": results["n_features"], **errors})
        return cls(path, selector.n_features_, ylabel=f"Cross-validated {label}").plot(ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on ``ax``, or on a new figure."""
        ax = open_axes(self, ax)
        errors = self.path.set_index("size")["error"]
        (self.line_,) = ax.plot(errors.index, errors, marker="o", clip_on=False)
        if "spread" in self.path:
            spread = self.path["spread"].to_numpy()
            colour = self.line_.get_color()
            ax.fill_between(errors.index, errors - spread, errors + spread, color=colour, alpha=0.2)
        point = (self.selected_size, errors[self.selected_size])
        ax.plot(*point, "o", ms=13, mfc="none", color=MARK, label="selected", clip_on=False)
        if self.threshold is not None:
            ax.axhline(self.threshold, color=MARK, ls="--", lw=1, label="tolerance")
        ax.set(xlabel="Number of features", ylabel=self.ylabel, ylim=(0, None))
        ax.set_xticks(errors.index[:: 1 + len(errors) // MAX_TICKS])
        ax.legend()
        return self
