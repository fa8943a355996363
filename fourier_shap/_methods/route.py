"""The one place that chooses a row's method, and that checks its sum against the user's model.

tol=None, or no model      the surrogate or the grid's table, with no call
a sum of products          its closed form: trees, linear models, RBF machines
a row on a small grid      the grid's table
anything else              the sampler, compiled if the model was read; the surrogate is its
                           control variate where that saves time
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches

from .._data.identity import occur_in
from .._data.tables import Table, first_difference
from .._fourier.basis import STEP
from .._fourier.fit import Settings, takes_grid
from .._fourier.grid import Cells
from .._models.game import Game
from .._models.rows import CAST_ROUNDING, ExplainedRows, admit, align
from .._models.structure import Affine, Rbf, TreeSum
from .._runtime import require_unchanged
from .._shapley import match_sums
from .closed_form import LinearMethod, TreeMethod
from .fitted import Fitted
from .method import Estimate, Method, Request, Tolerance, weighted_median
from .rbf import RbfMethod
from .sampling.calibration import USUAL_TOL, Calibration, calibrate, calibration_size
from .sampling.coalitions import Neighbourhoods
from .sampling.design import Control
from .sampling.permutations import Permutations
from .sampling.sampler import SHORT_SWEEP, Sampler

_BLOCK_CELLS = 2**22  # of the rows that are explained at once, or of their values
_N_TYPICAL = 1024  # background rows that show what is typical
_MATRIX_SHARE = 0.9  # of tol; matching a matrix to its sampled SHAP values takes the rest
# A model that was read is so quick that a control must divide its samples by this much to pay.
_LEAST_SAVING = 3
# None is tried on a background that is soon swept, on more players, or for less work than this:
# a row's samples, times the numbers that an evaluation holds (at least a small network's).
_MAX_CONTROLLED, _LEAST_WORK, _LEAST_WIDTH = 256, 2**16, 64


class _Misread(Exception):
    """Our copy of the model disagrees with the model on a row."""


class Router:
    def __init__(self, game: Game, settings: Settings, fitted: Fitted | None = None) -> None:
        self.game, self.settings, self._fitted = game, settings, fitted
        self.sampler = Sampler(game)
        self.closed_form = self._closed_form()
        self._uses_grid = False
        if not (self.closed_form and self.closed_form.exact) and game.data.has_codes:
            # A model that was read needs a surrogate only for the exact table of a small grid.
            if fitted is None and (self._is_opaque or takes_grid(game, settings)):
                self._fitted = Fitted.of(game, settings, None)
            self._uses_grid = bool(self._fitted and self._fitted.lookup.table)
        self.expected_value = self._expected_value()
        if not np.isfinite(self.expected_value).all():
            game.predict(game.data.table)  # which lets the model say what it cannot take
            raise ValueError("The model's mean output over the background is not finite.")
        if self.closed_form is None:
            game.warn_if_clipped(np.concatenate([game.data_outputs, game.fingerprint.outputs]))
        if self._is_calibrated:
            _ = self._control_and_calibration

    @property
    def name(self) -> str:
        structure = self.game.opened.structure
        if self._uses_grid:
            return "grid, exact"
        if self.closed_form:
            return self.closed_form.name
        if structure:
            return f"{structure.name}, compiled sampling"
        control, _ = self._control_and_calibration
        return f"opaque, sampling with the {control.name}" if control else "opaque, sampling"

    def fitted(self) -> Fitted | None:
        """Give the surrogate. That of a model that was read is fitted to our copy, on demand."""
        if self._fitted is None and not self._is_opaque and self.game.data.has_codes:
            self._fitted = Fitted.of(self.game, self.settings, self.expected_value)
        return self._fitted

    def explain(self, table: Table, request: Request, errors: bool) -> Estimate:
        """Give values to a ``tol``, with their variance if ``errors`` asks for it."""
        try:
            return self._explain(table, request, errors)
        except _Misread:  # opening may change the time, but never the answer
            self.__dict__ = vars(Router(self.game.closed(), self.settings))
            return self._explain(table, request, errors)

    def _explain(self, table: Table, request: Request, errors: bool) -> Estimate:
        game, loss = self.game, request.loss
        n_values = game.n_players**request.order * game.n_outputs
        size = max(_BLOCK_CELLS // max(n_values, game.opened.sample.row_size), 1)
        if self._is_opaque or self._uses_grid:
            game.check_unchanged()
        if len(table) <= size:
            (values, variance), short = self._explain_block(table, request)
        else:
            shape = (len(table), *[game.n_players] * request.order, 1 if loss else game.n_outputs)
            values, variance, short = np.empty(shape), None, np.zeros(0)
            for batch in gen_batches(len(table), size):
                own = request._replace(loss=loss and loss.take(batch))
                block, missed = self._explain_block(table.take(batch), own)
                values[batch], short = block.values, np.append(short, missed)
                if errors and block.variance is not None:
                    variance = np.zeros(shape) if variance is None else variance
                    variance[batch] = block.variance
        if len(short):
            _warn_of_short_rows(short, len(table), request)
        return Estimate(values, variance)

    def starting_values(self, request: Request) -> np.ndarray:
        """Give what the values of each row add up from."""
        if request.loss is None:
            return self.expected_value
        return request.loss.expected(self.game.background_outputs, self.game.background.weights)

    def _explain_block(self, table: Table, request: Request) -> tuple[Estimate, np.ndarray]:
        """Also gives the relative errors of the rows that stopped short."""
        game = self.game
        rows = admit(game, table, request.n_jobs)
        if game.model.clip < np.inf and self.closed_form is None:
            game.warn_if_clipped(rows.outputs)
        if self.closed_form and self.closed_form.exact and self.closed_form.serves(request):
            # Only interactions may still be sampled, each to its own scale.
            rule = Tolerance(request.tol or 0, *np.zeros((2, game.n_outputs)))
            estimate = self.closed_form.explain(rows, request, rule)
            self._check_reading(rows, self._sums(estimate.values))
            return estimate, rule.shortfalls(estimate)
        if not self._uses_grid or request.loss is not None:
            return self._approximate(rows, request)
        values, off = self._look_up(rows, request)
        if not len(off):
            return Estimate(values), np.zeros(0)
        variance = np.zeros(values.shape)
        estimate, short = self._approximate(rows.take(off), request)
        values[off], variance[off] = (
            estimate.values,
            0 if estimate.variance is None else estimate.variance,
        )
        return Estimate(values, variance), short

    def _look_up(self, rows: ExplainedRows, request: Request) -> tuple[np.ndarray, np.ndarray]:
        """Give the table's values, and number the rows for which they do not hold."""
        assert self._fitted is not None
        game, lookup = self.game, self._fitted.lookup
        reading = lookup.read(rows.table, request)
        sums = self._sums(reading.values)
        unbinned = np.where(lookup.axes.kinds[game.schema.owner] == STEP, -1, game.schema.owner)
        exact = reading.exact & occur_in(self._level_rows, rows.table, unbinned, game.n_players)
        wrong = exact & game.fingerprint.differs(sums, rows.outputs, game.opened.rounding)
        if wrong.any() and self._is_opaque and STEP not in lookup.axes.kinds:
            # These rows are cells of the grid, so their dtypes, their index or the model differ.
            again = align(game, rows.take(np.flatnonzero(wrong))).outputs
            require_unchanged(game.fingerprint.agrees(sums[wrong], again))
        return reading.values, np.flatnonzero(~exact | wrong)

    def _approximate(self, rows: ExplainedRows, request: Request) -> tuple[Estimate, np.ndarray]:
        game, method = self.game, self.closed_form
        if self._is_opaque:
            rows = align(game, rows)
        else:
            self._check_reading(rows, game.evaluate_whole(rows.inputs))
        rule = self._tolerance(request)
        if method and method.serves(request) and not self._sampling_is_quicker(rule.tol):
            estimate = method.explain(rows, request, rule)
        elif request.loss is not None:
            design, start = Permutations(game, loss=request.loss), self.starting_values(request)
            estimate = self.sampler.run(design, rows, request, rule, start, Calibration())
        elif request.order == 1:
            control, calibration = self._control_and_calibration
            job = (rows, request, rule, self.expected_value, calibration)
            estimate = self.sampler.run(Permutations(game, control), *job)
        else:
            stricter = replace(rule, tol=_MATRIX_SHARE * rule.tol)
            job = (rows, request, stricter, self.expected_value, Calibration())
            if self._is_opaque:
                control, _ = self._control_and_calibration
            else:  # these samples are dear enough to repay a surrogate on any background
                fitted = self.fitted()
                control = None if fitted is None else fitted.control(game)
            estimate = self.sampler.run(Neighbourhoods(game, control), *job)
        short = rule.shortfalls(estimate)
        if request.order == 2:
            values = self._approximate(rows, request._replace(order=1))[0].values
            match_sums(estimate.values, values)
        return estimate, short

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), -1, values.shape[-1]).sum(axis=1) + self.expected_value

    def _check_reading(self, rows: ExplainedRows, found: np.ndarray) -> None:
        """Raise unless our copy of the model gave what the model gives for the rows."""
        game, agrees = self.game, self.game.fingerprint.agrees
        if agrees(found, rows.outputs, game.opened.rounding):
            return
        cast = first_difference(game.fingerprint.rows, rows.table) is not None
        if cast and agrees(found, rows.outputs, CAST_ROUNDING):
            return
        game.check_unchanged()
        fresh = Game(game.model.estimator, game.data, game.rules)
        if fresh.opened.structure is not None:
            require_unchanged(agrees(fresh.evaluate_whole(fresh.inputs(rows.table)), found))
        raise _Misread

    @property
    def _is_opaque(self) -> bool:
        return self.game.opened.structure is None

    def _closed_form(self) -> Method | None:
        game, structure = self.game, self.game.opened.structure
        if isinstance(structure, Affine):
            return LinearMethod(game, structure)
        if isinstance(structure, TreeSum):
            return TreeMethod(game, structure)
        return RbfMethod(game, structure, self.sampler) if isinstance(structure, Rbf) else None

    def _expected_value(self) -> np.ndarray:
        if self.closed_form:
            return self.closed_form.expected_value
        if self._fitted:
            return self._fitted.lookup.expected_value
        return self.game.background.weights @ self.game.background_outputs

    @cached_property
    def _control_and_calibration(self) -> tuple[Control | None, Calibration]:
        game = self.game
        if self._is_opaque:
            return self._calibrated(self._fitted)
        plain = self._calibrated(None)
        if not self._may_repay_control:
            return plain
        assert game.opened.structure is not None
        n_samples = plain[1].n_samples(game)
        if self.closed_form:  # it visits no background row twice
            n_samples = min(n_samples, len(game.data))
        elif n_samples < 2 * plain[1].n_orders:  # a control helps least with the order of players
            return plain
        if n_samples * max(game.opened.structure.width, _LEAST_WIDTH) < _LEAST_WORK:
            return plain
        controlled = self._calibrated(self.fitted())
        return controlled if _LEAST_SAVING * controlled[1].n_samples(game) < n_samples else plain

    def _calibrated(self, fitted: Fitted | None) -> tuple[Control | None, Calibration]:
        game = self.game
        control = None if fitted is None else fitted.control(game)
        if fitted and fitted.calibration:
            return control, fitted.calibration
        affordable = calibration_size(game.n_players, game.evals_left)[2] <= game.evals_left
        if not (affordable and game.data.has_codes):
            return control, Calibration()
        return control, calibrate(game, control, self.expected_value, game.evals_left)[0]

    @property
    def _is_calibrated(self) -> bool:
        return self.closed_form is None or self._may_repay_control

    @property
    def _may_repay_control(self) -> bool:
        """Tell whether a model that was read has a background for which a control is tried."""
        game, sampled = self.game, isinstance(self.closed_form, RbfMethod | None)
        large = len(game.data) > SHORT_SWEEP and game.n_players <= _MAX_CONTROLLED
        return sampled and large and game.rules.joint and game.data.has_codes

    def _sampling_is_quicker(self, tol: float) -> bool:
        """Compare with a closed form that takes one background row at a time."""
        if not (tol and self._may_repay_control):
            return False
        control, calibration = self._control_and_calibration
        n_samples = calibration.n_samples(self.game, (tol / USUAL_TOL) ** 2)
        return control is not None and _LEAST_SAVING * n_samples < len(self.game.data)

    @cached_property
    def _level_rows(self) -> Table:
        """A few background rows, among which is every level of the grid."""
        assert self._fitted is not None
        examples = Cells.of(self._fitted.lookup.axes, self.game).examples
        return self.game.data.table.take(np.unique(np.concatenate(examples)))

    @cached_property
    def _least_typical(self) -> np.ndarray:
        """A row's values sum to its output less the mean, which bounds their size from below."""
        game, some = self.game, slice(_N_TYPICAL)
        outputs = (
            game.data_outputs[some]
            if self._is_opaque
            else game.evaluate_whole(game.inputs(game.data.table.take(some)))
        )
        return weighted_median(
            ((outputs - self.expected_value) / game.n_players) ** 2, game.data.weights[some]
        )

    def _tolerance(self, request: Request) -> Tolerance:
        assert request.tol is not None
        rounding = self.game.noise**2
        if request.loss is not None:
            return Tolerance(request.tol, np.zeros(1), rounding.max(keepdims=True))
        measured = self._control_and_calibration[1] if self._is_calibrated else self.closed_form
        assert measured is not None
        typical = np.maximum(self._least_typical, measured.typical)
        return Tolerance(
            request.tol, typical / self.game.n_players ** (request.order - 1), rounding
        )


def _warn_of_short_rows(errors: np.ndarray, n_rows: int, request: Request) -> None:
    limit = f"max_evals={request.max_evals:,}" if request.max_evals else "max_evals='auto'"
    warnings.warn(
        f"{len(errors)} of {n_rows} rows stopped short of tol={request.tol} within {limit}. Their "
        f"relative error is {np.sqrt(np.mean(errors**2)):.1%}, and at worst {errors.max():.1%}. "
        "Raise max_evals or tol.",
        ConvergenceWarning,
        stacklevel=5,
    )
