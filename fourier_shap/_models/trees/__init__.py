"""Tree ensembles of every library, read into one table of nodes."""

from .read import read_trees
from .table import Trees

__all__ = ["Trees", "read_trees"]
