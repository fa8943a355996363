"""Pictures of a surrogate. Matplotlib is imported only to draw."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils import check_scalar

from ._explainer import FourierShapExplainer
from ._runtime import check_option, open_axes
from ._spectrum import Spectrum
from ._surrogate import FourierSurrogate

_MAX_LEGEND = 10  # the colours of matplotlib's cycle


class SpectrumDisplay:
    """Bars of a model's variance: by set of features, by order, or as Sobol indices.

    Parameters
    ----------
    spectrum : Spectrum
        What :meth:`FourierSurrogate.spectrum` returns.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    bars_ : list of BarContainer
        The model's bars (total, then first-order, for Sobol indices), then the grey bar of the
        variance that the surrogate leaves unexplained, if there is any.

    Examples
    --------
    >>> import numpy as np
    >>> from fourier_shap import FourierSurrogate, SpectrumDisplay
    >>> X = np.array([[a, b] for a in (-1, 1) for b in (-1, 1)])
    >>> surrogate = FourierSurrogate(lambda X: 3 * X[:, 0] + X[:, 0] * X[:, 1]).fit(X)
    >>> SpectrumDisplay.from_estimator(surrogate).bars_[0].datavalues.round(2).tolist()
    [0.9, 0.1]
    """

    def __init__(self, spectrum: Spectrum) -> None:
        self.spectrum = spectrum

    @classmethod
    def from_estimator(
        cls,
        estimator: FourierSurrogate | FourierShapExplainer,
        *,
        output: Any = None,
        kind: str = "sets",
        max_bars: int = 12,
        ax: Any = None,
    ) -> Self:
        """Draw the spectrum of a fitted surrogate or explainer.

        ``output`` is as in :meth:`FourierSurrogate.spectrum`, and the rest as in :meth:`plot`.
        """
        return cls(_surrogate_of(estimator).spectrum(output)).plot(ax, kind=kind, max_bars=max_bars)

    def plot(self, ax: Any = None, *, kind: str = "sets", max_bars: int = 12) -> Self:
        """Draw the bars.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. ``None`` makes a new figure.
        kind : {"sets", "order", "sobol"}, default="sets"
            One bar for each set of features, for each size of set, or for each feature.
        max_bars : int, default=12
            The most sets, orders or features to show. Further sets or orders share one bar.
        """
        check_option(kind, "kind", ("sets", "order", "sobol"))
        check_scalar(max_bars, "max_bars", Integral, min_val=1)
        labels, layers = self._layers(kind, max_bars)
        ax = open_axes(self, ax)
        self.bars_ = [
            ax.barh(range(len(labels)), shares, color=f"C{layer}", label=name)
            for layer, (name, shares) in enumerate(layers.items())
        ]
        if self.spectrum.residual > 0:
            self.bars_.append(ax.barh(len(labels), self.spectrum.unexplained, color="0.6"))
            labels = [*labels, "unexplained"]
        ax.set_yticks(range(len(labels)), labels, parse_math=False)
        ax.yaxis.set_inverted(True)
        ax.set_xlabel("Share of variance")
        if len(layers) > 1:
            ax.legend()
        return self

    def _layers(self, kind: str, max_bars: int) -> tuple[list[str], dict[str, list[float]]]:
        """Give the labels of the bars, and their lengths in each layer from back to front."""
        if kind == "sobol":
            top = self.spectrum.sobol_indices().nlargest(max_bars, "total")
            return list(top.index), {"total": list(top.total), "first order": list(top.first_order)}
        if kind == "order":
            shares = list(self.spectrum.by_order()["share"])
            labels, rest = [f"order {s + 1}" for s in range(len(shares))], "higher orders"
        else:
            shares = list(self.spectrum.to_frame()["share"])
            labels, rest = [" × ".join(s) for s in self.spectrum.sets[:max_bars]], "other sets"
        if len(shares) > max_bars:
            labels = [*labels[:max_bars], rest]
            shares = [*shares[:max_bars], sum(shares[max_bars:])]
        return labels, {"share": shares}


class FidelityDisplay:
    """The surrogate's output against the model's, with their R².

    A close fit on data rows does not by itself make the ``tol=None`` SHAP values close, since
    they rest on mixed rows. ``FourierShapExplainer.surrogate_error_`` measures those.

    Parameters
    ----------
    model_output, surrogate_output : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The two outputs at the same rows.
    output : str, default="output"
        What they are, such as ``"logit"``.
    output_names : list of str, default=None
        Names for the legend, where there are several outputs.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    scatter_ : list of PathCollection
        The points of each output.
    line_ : Line2D
        The diagonal.

    Examples
    --------
    >>> import numpy as np
    >>> from fourier_shap import FidelityDisplay, FourierSurrogate
    >>> X = np.array([[a, b] for a in (-1, 1) for b in (-1, 1)])
    >>> surrogate = FourierSurrogate(lambda X: 3 * X[:, 0] + X[:, 0] * X[:, 1], max_atoms=1)
    >>> FidelityDisplay.from_estimator(surrogate.fit(X), X).ax_.get_title()
    'R² = 0.9000'
    """

    def __init__(
        self,
        model_output: np.ndarray,
        surrogate_output: np.ndarray,
        *,
        output: str = "output",
        output_names: Sequence[str] | None = None,
    ) -> None:
        self.model_output = model_output
        self.surrogate_output = surrogate_output
        self.output = output
        self.output_names = output_names

    @classmethod
    def from_estimator(
        cls, estimator: FourierSurrogate | FourierShapExplainer, X: Any, *, ax: Any = None
    ) -> Self:
        """Compare a fitted surrogate, or an explainer's, with its model at the rows of ``X``."""
        surrogate = _surrogate_of(estimator)
        predicted = surrogate.predict(X)
        actual, names = surrogate._model_outputs(X), surrogate.output_names_
        return cls(actual, predicted, output=surrogate.output_, output_names=names).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the points on ``ax``, or on a new figure."""
        r2 = r2_score(self.model_output, self.surrogate_output, multioutput="variance_weighted")
        actual, predicted = (
            np.reshape(values, (len(values), -1)).T
            for values in (self.model_output, self.surrogate_output)
        )
        ax = open_axes(self, ax)
        self.scatter_ = [
            ax.scatter(x, y, s=10, alpha=0.6, linewidths=0)
            for x, y in zip(actual, predicted, strict=True)
        ]
        ends = [actual.min(), actual.max()]
        (self.line_,) = ax.plot(ends, ends, color="0.3", linestyle="--", linewidth=1)
        ax.set_xlabel(f"Model {self.output}", parse_math=False)
        ax.set_ylabel(f"Surrogate {self.output}", parse_math=False)
        ax.set_title(f"R² = {r2:.4f}")
        if self.output_names is not None and 1 < len(actual) <= _MAX_LEGEND:
            # Named afterwards, since a legend drops labels that start with an underscore.
            legend = ax.legend(self.scatter_, ["name"] * len(actual), loc="upper left")
            for text, name in zip(legend.get_texts(), self.output_names, strict=True):
                text.set(text=name, parse_math=False)
        return self


def _surrogate_of(estimator: Any) -> FourierSurrogate:
    if not isinstance(estimator, FourierSurrogate | FourierShapExplainer):
        raise TypeError(
            "estimator must be a fitted FourierSurrogate or FourierShapExplainer; got "
            f"{type(estimator).__name__}."
        )
    estimator._check_fitted()
    return estimator if isinstance(estimator, FourierSurrogate) else estimator.surrogate_
