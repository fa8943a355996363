"""SHAP values and interactions of an expansion, as fixed sparse matrices.

An atom with players S is worth v(U) = (its modes in U at the row) × (the background mean of its
other modes) to the coalition U ⊆ S. Every Shapley index is a fixed combination of those worths.
Under the product measure the means vanish, which leaves equation 3.1 of Morales.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from .._models.game import Game
from .._shapley import index_weights
from .expansion import Expansion, Readout, atom_values, distinct_rows, tidy

# An atom of order s has 2^s parts under the joint measure.
MAX_PARTS = 2**22


@dataclass(frozen=True)
class ClosedForm:
    """An expansion with the background means of the parts of its atoms."""

    expansion: Expansion
    means: np.ndarray | None  # one for each distinct part; None under the product measure

    @classmethod
    def from_game(cls, expansion: Expansion, game: Game) -> ClosedForm:
        if not game.rules.joint:
            return cls(expansion, None)
        terms, _ = _parts(expansion)
        means = np.zeros(len(terms))
        for batch, modes in expansion.modes_by_batch(game.schema, game.data.codes, 8 * len(terms)):
            means += atom_values(modes, terms) @ game.data.weights[batch]
        return cls(expansion, means)

    @property
    def n_parts(self) -> int:
        return len(_parts(self.expansion)[0])

    def readout(self, size: int) -> Readout:
        """Read the Shapley index of every set of ``size`` players.

        Targets are numbered in base n_players.
        """
        expansion, n_players = self.expansion, len(self.expansion.basis.axes.kinds)
        terms, blocks = _parts(expansion, whole_only=self.means is None)
        supports, n_targets = expansion.supports, n_players**size
        empty = np.zeros(0, np.intp)
        cells, atoms, shares = [empty], [empty], [np.zeros(0)]
        for order, members, masks, parts in blocks:
            # Masks run from empty to full, so the reversed parts are the complements.
            rest = np.ones(parts.shape) if self.means is None else self.means[parts[:, ::-1]]
            for chosen in map(list, combinations(range(order), size)):
                target = supports[members][:, chosen] @ n_players ** np.arange(size)[::-1]
                cells.append((parts * n_targets + target[:, None]).ravel())
                atoms.append(np.repeat(members, len(masks)))
                shares.append((rest * index_weights(masks, np.array([chosen])).T).ravel())
        distinct, entry = np.unique(np.concatenate(cells), return_inverse=True)
        shape = (len(distinct), len(expansion.atoms))
        matrix = sparse.coo_array((np.concatenate(shares), (entry, np.concatenate(atoms))), shape)
        term, target = np.divmod(distinct, n_targets)
        starts = np.searchsorted(term, np.arange(len(terms) + 1))
        weights = np.ascontiguousarray(matrix.tocsr() @ expansion.coef)
        return Readout(terms, starts, target.astype(np.int32), weights, n_targets)


def _parts(
    expansion: Expansion, whole_only: bool = False
) -> tuple[np.ndarray, list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]]:
    """List the distinct parts of all atoms.

    Also gives, for each order: its atoms, the masks of their coalitions, and the part that each
    atom and mask leaves.
    """
    atoms, orders = expansion.atoms, expansion.orders
    if not whole_only and (2.0**orders).sum() > MAX_PARTS:
        raise ValueError(
            f"The surrogate's atoms have {(2.0**orders).sum():,.0f} parts, and the limit under "
            f"measure='joint' is {MAX_PARTS:,}. Lower max_order or max_atoms."
        )
    groups, pieces = [], [atoms[:0]]
    for order in np.unique(orders).tolist():
        members = np.flatnonzero(orders == order)
        bits = np.array([2**order - 1]) if whole_only else np.arange(2**order)
        masks = (bits[:, None] >> np.arange(atoms.shape[1])) & 1 == 1
        pieces.append(np.where(masks, atoms[members, None], -1).reshape(-1, atoms.shape[1]))
        groups.append((order, members, masks[:, :order]))
    terms, inverse = distinct_rows(tidy(np.concatenate(pieces)))
    places = np.split(inverse, np.cumsum([len(piece) for piece in pieces]))[1:-1]
    return terms, [
        (order, members, masks, place.reshape(len(members), -1))
        for (order, members, masks), place in zip(groups, places, strict=True)
    ]
