"""SHAP values and interactions of a sum of trees, against the whole background."""

from .tree_shap import TreeShap

__all__ = ["TreeShap"]
