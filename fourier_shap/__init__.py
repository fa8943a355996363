"""SHAP values for any fitted model, through a sparse Fourier expansion."""

from ._explainer import FourierShapExplainer
from ._surrogate import FourierSurrogate

__all__ = ["FourierShapExplainer", "FourierSurrogate"]
