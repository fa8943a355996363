"""Our own copy of a model that can be read: sums and sums of products, under small heads."""

from .kernels import Rbf
from .linear import Affine
from .parts import Structure, TreeSum
from .reading import read_output

__all__ = ["Affine", "Rbf", "Structure", "TreeSum", "read_output"]
