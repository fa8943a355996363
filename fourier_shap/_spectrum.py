"""How a model's variance divides among sets of features."""

from __future__ import annotations

import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations
from numbers import Integral

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from ._fourier.expansion import Expansion, distinct_rows
from ._models.game import Game

_N_RESIDUAL_ROWS = 2**13
_ROUNDING = 1e-26  # of the total energy
_POOR = 0.1  # a larger share of unexplained variance draws a warning


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The energy of each set of features, as :meth:`FourierSurrogate.spectrum` gives it.

    A set's *energy* is the sum of the squared coefficients of the atoms on exactly those
    features. It is the variance of their term in the functional ANOVA, with each feature drawn
    independently from its marginal. Shares are of ``variance``, so they add up to one less
    ``unexplained``.

    Attributes
    ----------
    feature_names : list of str
        The features, or their groups.
    sets : list of tuple of str
        The sets that have an atom, strongest first.
    energy : ndarray of shape (n_sets,)
        The energy of each set.
    residual : float
        The variance of model minus surrogate, which belongs to no set.
    exact : bool
        Whether the atoms are exact. Each share is then at most ``unexplained`` below the
        model's own. Otherwise it is an estimate, and may err either way.
    """

    feature_names: list[str] = field(repr=False)
    sets: list[tuple[str, ...]] = field(repr=False)
    energy: np.ndarray = field(repr=False)
    residual: float
    exact: bool

    @property
    def variance(self) -> float:
        """The energy of all sets, plus the residual."""
        return float(self.energy.sum() + self.residual)

    @property
    def unexplained(self) -> float:
        """The residual's share of the variance."""
        return self.residual / (self.variance or 1)

    def to_frame(self) -> pd.DataFrame:
        """Give the ``features``, ``order``, ``energy`` and ``share`` of each set."""
        return pd.DataFrame(
            {
                "features": pd.Series(self.sets, dtype=object),
                "order": np.array([len(names) for names in self.sets], int),
                "energy": self.energy,
                "share": self._shares,
            }
        )

    def by_order(self) -> pd.DataFrame:
        """Give the ``energy`` and ``share`` of single features, of pairs, and so on."""
        sums = self.to_frame().groupby("order")[["energy", "share"]].sum()
        orders = pd.RangeIndex(1, max(sums.index, default=1) + 1, name="order")
        return sums.reindex(orders, fill_value=0.0)

    def sobol_indices(self) -> pd.DataFrame:
        """Give each feature's share alone (``first_order``) and in any set (``total``)."""
        alone, total = self._shares_of_subsets(1)
        return pd.DataFrame(
            [(alone.get((name,), 0.0), total[name,]) for name in self.feature_names],
            index=pd.Index(self.feature_names, name="feature"),
            columns=["first_order", "total"],
        )

    def strongest_pairs(self, n: int = 10) -> pd.DataFrame:
        """Give the ``n`` pairs that interact most.

        They are ranked by ``total``, the share of all sets that hold both features.
        ``second_order`` is the share of the pair alone.
        """
        check_scalar(n, "n", Integral, min_val=1)
        alone, total = self._shares_of_subsets(2)
        pairs = sorted(total, key=total.__getitem__, reverse=True)[:n]
        return pd.DataFrame(
            [(*pair, alone.get(pair, 0.0), total[pair]) for pair in pairs],
            columns=["first", "second", "second_order", "total"],
        )

    @property
    def _shares(self) -> np.ndarray:
        return self.energy / (self.variance or 1)

    def _shares_of_subsets(
        self, size: int
    ) -> tuple[dict[tuple[str, ...], float], dict[tuple[str, ...], float]]:
        """Give each set's own share, and for subsets of ``size`` that of all sets around them."""
        own = dict(zip(self.sets, self._shares.tolist(), strict=True))
        total: dict[tuple[str, ...], float] = defaultdict(float)
        for names, share in own.items():
            for subset in combinations(names, size):
                total[subset] += share
        return own, total


def build_spectrum(
    expansion: Expansion, names: list[str], residual: np.ndarray, exact: bool, outputs: list[int]
) -> Spectrum:
    """Sum the atoms' energy by their players, over some outputs."""
    # NumPy sorts 16-bit keys by radix, several times as fast.
    supports, inverse = distinct_rows(expansion.supports.astype(np.int16))
    energy = np.bincount(inverse, (expansion.coef[:, outputs] ** 2).sum(axis=1)).astype(float)
    order = np.argsort(-energy, kind="stable")
    # A set that only other outputs use has rounding for its energy.
    order = order[energy[order] > _ROUNDING * energy.sum()]
    sets = [tuple(names[p] for p in players if p >= 0) for players in supports[order].tolist()]
    spectrum = Spectrum(list(names), sets, energy[order], float(residual[outputs].sum()), exact)
    if not exact and spectrum.unexplained > _POOR:
        warnings.warn(
            f"With features drawn independently, the surrogate misses {spectrum.unexplained:.0%} "
            "of the variance, so its spectrum is a rough guide to the model's. Fit it with "
            "measure='product', more atoms or finer bins.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return spectrum


def sample_residual(game: Game, expansion: Expansion) -> np.ndarray:
    """Estimate the variance of model minus surrogate under the product measure.

    The fit's own residual will not do: under the joint measure it is taken near the data, and
    most of the product's mass may lie far from them.
    """
    game.check_unchanged()
    index = game.data.draw(game.rng("spectrum"), (_N_RESIDUAL_ROWS, game.n_players))
    predicted = expansion.predict(game.schema, game.data.codes_of(index))
    return (game.evaluate_data(index) - predicted).var(axis=0)
