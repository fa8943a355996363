"""What fitting a surrogate gives an explainer: all that a saved file holds of the model."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from .._data.tables import Table
from .._fourier.fit import Fit, Settings, fit_expansion
from .._models.game import Game
from .lookup import Lookup
from .method import Estimate, Request
from .sampling.atoms import AtomControl
from .sampling.calibration import Calibration, ControlError, calibrate, calibration_size
from .sampling.design import Control
from .sampling.distill import distill
from .sampling.network import Distilled, NetworkControl

_CALIBRATION_SHARE = 0.25  # of a limited budget
_NETWORK_SHARE, _LEAST_FOR_BOTH = 0.5, 2**13  # of it, where a network is asked for and it allows


@dataclass(frozen=True)
class Fitted:
    fit: Fit
    lookup: Lookup
    error: ControlError
    calibration: Calibration | None  # of the sampler, with the control
    distilled: Distilled | None = None  # the control, where it beats the surrogate

    @classmethod
    def of(cls, game: Game, settings: Settings, expected: np.ndarray | None) -> Fitted | None:
        """Fit the surrogate and measure it, unless the game's budget is too small for that."""
        _ = game.background_outputs
        asked = bool(settings.distill) and settings.distill != "auto"
        left = game.evals_left
        if asked and left >= _LEAST_FOR_BOTH:
            left *= 1 - _NETWORK_SHARE
        budget = _CALIBRATION_SHARE * left
        reserved = calibration_size(game.n_players, budget)[2]
        fit = fit_expansion(game, settings, left - reserved)
        if fit is None:
            return None
        lookup = Lookup.of(game, fit, expected)
        atoms = AtomControl(lookup)
        calibration, error = calibrate(game, atoms, lookup.expected_value, budget)
        distilled = None
        if settings.distill and game.opened.structure is None and fit.table is None:
            better = distill(game, fit, atoms, calibration, asked, budget)
            distilled, calibration = better or (None, calibration)
        return cls(fit, lookup, error, calibration, distilled)

    def control(self, game: Game) -> Control:
        """Give the control variate to which the calibration belongs."""
        atoms = AtomControl(self.lookup)
        return NetworkControl(game, self.distilled, atoms) if self.distilled else atoms

    @property
    def is_exact(self) -> bool:
        return self.lookup.table is not None and not self.lookup.truncated

    def explain(self, table: Table, request: Request, errors: bool) -> Estimate:
        """Explain without the model. With a ``tol``, only rows on an exact grid can be."""
        lookup, reading = self.lookup, self.lookup.read(table, request)
        if request.tol is not None and not reading.exact.all():
            why = (
                reading.describe_unlike(lookup.schema)
                if lookup.table
                else "These rows are on no grid."
            )
            raise ValueError(
                f"{why} Meeting tol={request.tol} needs the model: pass estimator and background "
                "to load, or take the surrogate's values with set_params(tol=None)."
            )
        if reading.unlike.any():
            warnings.warn(
                f"{reading.describe_unlike(lookup.schema)} With tol=None their values may be far "
                "off; set a tol to correct them.",
                UserWarning,
                stacklevel=5,
            )
        if not errors or request.order == 2 or reading.exact.all():
            return Estimate(reading.values)
        variance = self.error.mean_square * ~reading.exact[:, None, None]
        variance[reading.unlike] = np.inf
        return Estimate(reading.values, variance)
