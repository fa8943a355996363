"""Which training curves may not vouch for each other: copies, near-copies and groups."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .near_copies import MIN_SPECIMENS, NearCopies


@dataclass(frozen=True)
class Exclusions:
    """A curve is blinded without the curves that share either of its two keys."""

    keys: np.ndarray  # (2, curves): the family of copies, and the group
    fingerprints: pd.Index | None  # of the distinct curves; None if nothing is left out
    first_rows: np.ndarray  # where each distinct curve first stands
    near_copies: NearCopies | None = None

    @classmethod
    def of(cls, curves: np.ndarray, groups: Any, include_self: bool = False) -> "Exclusions":
        if include_self:
            if groups is not None:
                raise ValueError("groups cannot be used with include_self=True; drop one of them.")
            own = np.arange(len(curves), dtype=np.int32)
            return cls(np.array([own, own]), None, own)
        copies, fingerprints = pd.factorize(_fingerprints(curves))
        codes = copies if groups is None else group_codes(groups, len(curves))
        keys = np.array([copies, codes], dtype=np.int32)
        return cls(keys, pd.Index(fingerprints), np.unique(copies, return_index=True)[1])

    def with_near_copies(self, curves: np.ndarray, classes: np.ndarray | None) -> "Exclusions":
        """Join near-copies into families, where no groups were given.

        A tight cluster that makes up most of a class is that class, and is left alone.
        """
        if self.fingerprints is None:
            return self
        first = self.first_rows
        distinct = curves if len(first) == len(curves) else curves[first]
        near_copies = NearCopies.find(distinct)
        if near_copies is None:
            return self
        rows, others = near_copies.links(distinct)
        families = _components(rows, others, len(first))
        sizes = np.bincount(families)[families]
        too_large = sizes > len(first) / MIN_SPECIMENS
        if classes is not None:
            too_large |= sizes > np.bincount(classes[first])[classes[first]] / 2
        families = pd.factorize(np.where(too_large, -1 - np.arange(len(first)), families))[0]
        keys = np.tile(families[self.keys[0]].astype(np.int32), (2, 1))
        return replace(self, keys=keys, near_copies=near_copies)

    @property
    def leaves_out(self) -> bool:
        return self.fingerprints is not None

    def fewest_eligible(self) -> int:
        """Give the smallest number of curves from which any curve is blinded."""
        n_curves = self.keys.shape[1]
        if not self.leaves_out:
            return n_curves
        sizes = [np.bincount(codes)[codes] for codes in (*self.keys, refine(*self.keys))]
        return n_curves - int((sizes[0] + sizes[1] - sizes[2]).max())

    def specimens(self) -> np.ndarray:
        """Number the curves so that any two which share a key share a number."""
        families, groups = self.keys
        n_curves = len(families)
        return pd.factorize(_components(families, n_curves + groups, 2 * n_curves)[families])[0]

    def twins_of(self, curves: np.ndarray) -> np.ndarray:
        """Give the training curve that each new curve copies or nearly copies, or -1."""
        if self.fingerprints is None:
            return np.full(len(curves), -1)
        copied = self.fingerprints.get_indexer(_fingerprints(curves))
        unknown = np.flatnonzero((copied < 0) & np.isfinite(curves).all(axis=1))
        if self.near_copies is not None and len(unknown):
            rows, others = self.near_copies.links(curves[unknown])[:, ::-1]  # the nearest last
            copied[unknown[rows]] = others
        return np.where(copied < 0, -1, self.first_rows[copied])


def refine(labels: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of two labellings."""
    return pd.factorize(labels.astype(np.int64) * 2**32 + more)[0]


def class_codes(labels: Any) -> np.ndarray:
    """Number the distinct labels, or rows of labels, in their order."""
    frame = pd.DataFrame(np.asarray(labels))
    return frame.groupby(list(frame), dropna=False).ngroup().to_numpy()


def group_codes(groups: Any, n_curves: int) -> np.ndarray:
    labels = np.asarray(groups, dtype=object)
    if labels.shape != (n_curves,):
        raise ValueError(
            f"groups has shape {labels.shape}, but there are {n_curves} curves. "
            "Give one label for each curve."
        )
    codes = pd.factorize(labels)[0]
    if codes.min() < 0:
        raise ValueError(
            f"groups has a missing label in row {codes.argmin()}. Give that curve its own group."
        )
    return codes


def _components(starts: np.ndarray, ends: np.ndarray, n_nodes: int) -> np.ndarray:
    graph = sparse.coo_matrix((np.ones(len(starts)), (starts, ends)), (n_nodes, n_nodes))
    return connected_components(graph, directed=False)[1]


def _fingerprints(curves: np.ndarray) -> np.ndarray:
    # Adding zero turns -0.0 into 0.0.
    return np.array([hashlib.sha256(curve + 0.0).digest() for curve in curves], dtype=object)
