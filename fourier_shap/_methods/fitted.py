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

_CALIBRATION_SHARE = 0.25  # of a limited budget


@dataclass(frozen=True)
class Fitted:
    fit: Fit
    lookup: Lookup
    error: ControlError
    calibration: Calibration | None  # of the sampler, with the surrogate as control

    @classmethod
    def of(cls, game: Game, settings: Settings, expected: np.ndarray | None) -> Fitted | None:
        """Fit the surrogate and measure it, unless the game's budget is too small for that."""
        _ = game.background_outputs
        budget = _CALIBRATION_SHARE * game.evals_left
        reserved = calibration_size(game.n_players, budget)[2]
        fit = fit_expansion(game, settings, game.evals_left - reserved)
        if fit is None:
            return None
        lookup = Lookup.of(game, fit, expected)
        calibration, error = calibrate(game, AtomControl(lookup), lookup.expected_value, budget)
        return cls(fit, lookup, error, calibration)

    def control(self, game: Game) -> Control:
        """Give the control variate to which the calibration belongs."""
        return AtomControl(self.lookup)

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
