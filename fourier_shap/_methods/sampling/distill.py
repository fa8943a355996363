"""Decide, from counts of evaluations, whether to train a network and whether to keep it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._fourier.basis import LINEAR, Basis
from ..._fourier.fit import Fit
from ..._models.game import Game
from .atoms import AtomControl
from .calibration import Calibration, calibrate, calibration_size
from .network import Distilled, NetworkControl
from .strata import LEAST_SAMPLES
from .student import Encoder, Student

_ROWS_PER_STEP, _LEAST_ROWS, _MAX_CELLS = 32, 2**11, 2**25
_LEAST_ROWS_PER_STEP = 8  # with fewer, more steps would only learn them by heart
_NARROW, _WIDE = (64, 32), (128, 32)  # hidden layers
_SHARES = (0.15, 0.25, 0.4, 0.55, 0.7)  # of the variance, for the network's own values
_FEW_LEVELS = 12  # too few to show whether a response has steps


class _Policy(NamedTuple):
    least_evals: int  # of a row without the network, for one to be tried
    max_width: float  # inputs and outputs
    steps_per_eval: float  # of training, for each of those evaluations
    steps: tuple[int, int]  # the least and the most
    wide_from: float  # steps
    price: float  # of an evaluation of the narrow network, in the model's


# "auto" must repay 1,000 rows of a model as quick as a small network. True takes it to be costly.
_AUTO = _Policy(5000, 256, 0.15, (2000, 8000), np.inf, 0.07)
_ASKED = _Policy(0, np.inf, 0.5, (2000, 12000), 0, 0.003)


def distill(
    game: Game, fit: Fit, atoms: AtomControl, before: Calibration, asked: bool, budget: float
) -> tuple[Distilled, Calibration] | None:
    """Give a network that beats the atoms, with its calibration, which may spend ``budget``."""
    policy, samples = _ASKED if asked else _AUTO, before.n_samples(game)
    evals = samples * 2 * (game.n_players - 1)
    if evals <= policy.least_evals or samples <= LEAST_SAMPLES:
        return None
    if game.n_players > policy.max_width or (not asked and _is_stepped(fit.basis)):
        return None
    encoder = Encoder.of(game, fit)
    width = len(encoder.owner) + game.n_outputs
    n_steps = int(np.clip(policy.steps_per_eval * evals, *policy.steps))
    affordable = game.evals_left - calibration_size(game.n_players, budget)[2]
    n_rows = min(_ROWS_PER_STEP * n_steps, _MAX_CELLS // max(width, game.n_players), affordable)
    if not len(encoder.owner) or width > policy.max_width or n_rows < _LEAST_ROWS:
        return None
    hidden = _WIDE if n_steps >= policy.wide_from else _NARROW
    n_steps = min(n_steps, int(n_rows) // _LEAST_ROWS_PER_STEP)
    student = Student.taught(game, encoder, hidden, int(n_rows), n_steps)
    control = NetworkControl(game, Distilled(student, max(_SHARES)), atoms)
    after = calibrate(game, control, atoms.lookup.expected_value, budget)[0]
    cost, share = min(
        (after.n_samples(game, 1 - share) + policy.price * control.work(share), share)
        for share in _SHARES
    )
    return (Distilled(student, share), after) if cost < samples else None


def _is_stepped(basis: Basis) -> bool:
    """Tell a model of steps, as trees are, by the modes that stay level beyond the background."""
    axes = basis.axes
    lines = (axes.kinds == LINEAR) & (np.diff(axes.starts) > _FEW_LEVELS)
    starts = basis.starts[(basis.rank == 1) & lines[basis.player]]
    return bool(2 * np.sum(basis.values[starts] == basis.values[starts + 1]) > len(starts))
