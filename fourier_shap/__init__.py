"""SHAP values for any fitted model, through a sparse Fourier expansion."""

from . import bounds
from ._explainer import FourierShapExplainer
from ._plot import FidelityDisplay, SpectrumDisplay
from ._spectrum import Spectrum
from ._surrogate import FourierSurrogate

__all__ = [
    "FidelityDisplay",
    "FourierShapExplainer",
    "FourierSurrogate",
    "Spectrum",
    "SpectrumDisplay",
    "bounds",
]
