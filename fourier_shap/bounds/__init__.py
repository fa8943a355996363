"""Bounds on the SHAP error of a truncation, for a model drawn at random.

They follow section 3.2 of R. Morales, "SHAP values through General Fourier Representations".
For the bound on one given model, see :meth:`fourier_shap.FourierSurrogate.truncation_bound`.
"""

from ._gaussian import GaussianProcessBounds, Grid
from ._network import RandomNetwork

__all__ = ["GaussianProcessBounds", "Grid", "RandomNetwork"]
