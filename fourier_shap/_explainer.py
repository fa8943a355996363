"""SHAP values for any fitted model."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from ._base import ModelWrapper, drop_single_output
from ._data.tables import Table, as_table, select_columns
from ._explanation import build_explanation
from ._io.archive import Saved, read_file, reconnect, witness_of, write_file
from ._methods.interactions import lay_out, measure_error
from ._methods.lookup import Reader
from ._methods.route import Reading, correct_rows, prepare, read_rows, rows_to_correct
from ._methods.sampling.calibration import Calibration
from ._methods.sampling.permutations import Walker
from ._methods.sampling.sampler import Corrector, least_evaluations
from ._runtime import Verbose, all_or_nothing
from ._surrogate import FourierSurrogate

MAX_INTERACTIONS = 2**30  # values in one result
_SHARED = ("output", "measure", "feature_groups", "n_jobs", "random_state", "verbose")


class FourierShapExplainer(ModelWrapper):
    """SHAP values for any fitted model, to a stated error.

    ``fit`` expands the model in a sparse Fourier basis, whose SHAP values have a closed form.
    Each row's values are then corrected against the model until their standard error meets
    ``tol``. They are the values that ``shap.KernelExplainer`` estimates, and they add up to the
    model's output less ``expected_value_``. On a small grid of discrete features they are exact,
    and are looked up.

    Parameters
    ----------
    estimator : estimator or callable
        The model: an estimator, a whole pipeline, or a function of rows. A fitted one is used as
        it is, and stays fitted under ``clone``; an unfitted one is cloned and fitted.
    output : {"auto", "logit", "probability", "decision", "prediction"}, default="auto"
        The output to explain. ``"auto"`` goes by the final estimator: the logit where its
        probabilities come from a logistic or softmax link, the probability for other
        classifiers, else the decision function, else the prediction. A binary classifier has one
        output, for its positive class.
    measure : {"joint", "product"}, default="joint"
        Absent features come together from one background row, as in Kernel SHAP, or each from
        its own marginal, as in Morales.
    feature_groups : dict, default=None
        ``{name: columns}``. A group gets one value and its columns move together. It stands
        where its first column stood.
    tol : float or None, default=0.02
        The root mean square error allowed in a row, relative to the root mean square SHAP value
        of the background or of that row, whichever is larger. Halving it takes about four times
        the model calls. ``0`` enumerates where ``max_evals`` allows. ``None`` gives the
        surrogate's values, with no model call. It may be changed after ``fit``.
    max_evals : int, default=200_000
        The most model evaluations for one row. A ``ConvergenceWarning`` counts the rows that it
        stops short of ``tol``.
    surrogate : FourierSurrogate, default=None
        Carries expert settings: ``bins``, ``max_order``, ``max_atoms``, ``selection`` and
        ``n_samples``. Its other parameters are replaced by the explainer's.
    n_jobs : int, default=None
        Chunks of rows explained at once, through joblib. Results do not depend on it.
    random_state : int, RandomState or None, default=0
        Seeds the fit and, with a row's content, that row's correction.
    verbose : bool or "auto", default="auto"
        Show progress: always, never, or for long work at a terminal or in a notebook.

    Attributes
    ----------
    surrogate_ : FourierSurrogate
        The fitted surrogate.
    expected_value_ : float or ndarray of shape (n_outputs,)
        The model's mean output over the background. Also spelt ``expected_value``.
    surrogate_error_ : float
        Relative error of the ``tol=None`` values, measured against the model on a few background
        rows. New rows fare somewhat worse when the background is small.
    estimator_ : estimator or callable
        The fitted model.
    output_ : str
        What ``output`` resolved to.
    n_features_in_ : int
        Number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, where they are all strings.

    See Also
    --------
    FourierSurrogate : The expansion on its own, with its spectrum.

    References
    ----------
    R. Morales, "SHAP values through General Fourier Representations", 2025.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.svm import SVR
    >>> from fourier_shap import FourierShapExplainer
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = SVR(C=100).fit(X[:100], y[:100])
    >>> explainer = FourierShapExplainer(model).fit(X[:100])
    >>> values = explainer.shap_values(X[100:103])
    >>> np.allclose(values.sum(axis=1) + explainer.expected_value_, model.predict(X[100:103]))
    True
    """

    def __init__(
        self,
        estimator: Any,
        *,
        output: str = "auto",
        measure: str = "joint",
        feature_groups: Mapping[Any, Any] | None = None,
        tol: float | None = 0.02,
        max_evals: int = 200_000,
        surrogate: FourierSurrogate | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: Verbose = "auto",
    ) -> None:
        self.estimator = estimator
        self.output = output
        self.measure = measure
        self.feature_groups = feature_groups
        self.tol = tol
        self.max_evals = max_evals
        self.surrogate = surrogate
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the surrogate, with every row of ``X`` as background.

        Parameters
        ----------
        X : array or dataframe of shape (n_samples, n_features)
            The background, in the form that the model takes. There is no need to subsample it.
        y : array-like, default=None
            Used only to fit an unfitted model.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the background rows. They are not passed to the model.
        """
        self._check_budget(1)
        if not isinstance(self.surrogate, FourierSurrogate | None):
            raise TypeError(f"surrogate must be a FourierSurrogate; got {self.surrogate!r}.")
        surrogate = FourierSurrogate() if self.surrogate is None else clone(self.surrogate)
        surrogate.set_params(**{name: getattr(self, name) for name in ("estimator", *_SHARED)})
        game = surrogate.fit(X, y, sample_weight)._require_game()
        self._check_budget(game.n_players)
        return self._store(surrogate, *prepare(game, surrogate._fit, self.n_jobs, self.verbose))

    @property
    def expected_value(self) -> Any:
        """``expected_value_``, in shap's spelling."""
        return self.expected_value_

    def shap_values(self, X: Any) -> np.ndarray:
        """Give SHAP values of shape ``(n, d)``, or ``(n, d, n_outputs)``.

        The result has no column names, so ``X`` must have the columns of ``fit`` in their order.
        """
        return drop_single_output(self._explain(self._read_input(X, positional=False), False)[0])

    def __call__(self, X: Any) -> Any:
        """Give a ``shap.Explanation``, with standard errors in ``error_std``.

        Columns are matched by name. With ``tol=None``, ``error_std`` is the surrogate's measured
        error, and infinite for rows unlike the background.
        """
        self._check_fitted()
        table = select_columns(as_table(X), self._schema.columns)
        self._schema.check(table, type(self).__name__, positional=False)
        values, error_std = self._explain(table, True)
        assert error_std is not None
        names, expected = self.surrogate_.output_names_, self._reader.expected_value
        known = None if self._walker is None else self._walker.game.data.table
        return build_explanation(values, error_std, expected, self._schema, table, names, known)

    def transform(self, X: Any) -> np.ndarray:
        """Give SHAP values as a table of shape ``(n, d * n_outputs)``, for pipelines."""
        values = self._explain(self._read_input(X), False)[0]
        return values.reshape(len(values), -1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of ``transform``: ``feature``, or ``feature_output``."""
        players = self._named_schema(input_features).players
        outputs = self.surrogate_.output_names_
        names = players if len(outputs) == 1 else [f"{p}_{o}" for p in players for o in outputs]
        return np.array(names, object)

    def interaction_values(self, X: Any) -> np.ndarray:
        """Give interaction values of shape ``(n, d, d)``, or ``(n, d, d, n_outputs)``.

        As in ``shap.TreeExplainer``, a cell off the diagonal is half the Shapley interaction
        index, and each row sums to a SHAP value. They are exact on a grid. Elsewhere the cells
        off the diagonal come from the surrogate, uncorrected: unless ``tol`` is ``None``, their
        :meth:`interaction_error` is measured, and a warning reports one above ``tol``.
        """
        table = self._read_input(X, positional=False)
        d, n_outputs = len(self._schema.players), len(self._reader.expected_value)
        if len(table) * d * d * n_outputs > MAX_INTERACTIONS:
            raise ValueError(
                f"The interactions of {len(table):,} rows of {d:,} features are past the limit of "
                f"{MAX_INTERACTIONS:,} values. Pass fewer rows."
            )
        pairs = read_rows(self._reader, table, self.tol, True, self.n_jobs, self.verbose)
        values = self._explain(table, False)[0]
        if self.tol is not None and not pairs.exact.all():
            error = self.interaction_error(X)
            if error > self.tol:
                warnings.warn(
                    f"The interactions come from the surrogate, and were measured to be "
                    f"{error:.0%} off the model's. FourierSurrogate(max_atoms=...) can lower that.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        return drop_single_output(lay_out(pairs.values, values))

    def interaction_error(self, X: Any) -> float:
        """Estimate the relative error of :meth:`interaction_values` off the diagonal.

        It takes about 50,000 model evaluations, on up to 16 rows of ``X``.
        """
        table = self._read_input(X, positional=False)
        game = self.surrogate_._require_game()
        game.check_unchanged(call=True)
        return measure_error(self._reader, game, table, self.tol)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted tables to one file, with no pickle, model or background rows.

        The file still shows each column's values and frequencies, though not how they pair up.
        """
        self._check_fitted()
        surrogate = self.surrogate_
        settings = {
            "tol": self.tol,
            "max_evals": self.max_evals,
            "own_surrogate": self.surrogate is not None,
            "surrogate": {**surrogate.get_params(deep=False), "estimator": None},
        }
        witness = self._witness if self._walker is None else witness_of(self._walker)
        tables = (surrogate._fit, self._reader, self._calibration)
        write_file(path, Saved(settings, self.output_, surrogate.output_names_, *tables, witness))

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        estimator: Any = None,
        background: Any = None,
        *,
        sample_weight: Any = None,
    ) -> Self:
        """Read a file that :meth:`save` wrote.

        With the ``estimator``, ``background`` and ``sample_weight`` of ``fit``, which are
        checked, it explains as before. Without them it serves the values that need no model
        call: those on an exact grid, and those of ``tol=None``.
        """
        if (estimator is None) != (background is None):
            raise ValueError("Pass both estimator and background to load, or neither.")
        saved = read_file(path)
        walker = (
            None if estimator is None else reconnect(saved, estimator, background, sample_weight)
        )
        settings, params = saved.settings, saved.settings["surrogate"]
        game = None if walker is None else walker.game
        surrogate = FourierSurrogate(**{**params, "estimator": estimator})
        surrogate._store(saved.fit, saved.reader.schema, saved.output, saved.output_names, game)
        expert = {name: value for name, value in params.items() if name not in _SHARED}
        explainer = cls(
            estimator,
            tol=settings["tol"],
            max_evals=settings["max_evals"],
            surrogate=FourierSurrogate(**expert) if settings["own_surrogate"] else None,
            **{name: params[name] for name in _SHARED},
        )
        explainer._witness = saved.witness
        return explainer._store(surrogate, saved.reader, walker, saved.calibration)

    def _store(
        self,
        surrogate: FourierSurrogate,
        reader: Reader,
        walker: Walker | None,
        calibration: Calibration,
    ) -> Self:
        self._reader, self._walker, self._calibration = reader, walker, calibration
        self.surrogate_, self.estimator_, self.output_ = (
            surrogate,
            surrogate.estimator_,
            surrogate.output_,
        )
        self.expected_value_ = drop_single_output(reader.expected_value.copy())[()]
        exact = reader.table is not None and not reader.truncated
        self.surrogate_error_ = 0.0 if exact else calibration.surrogate_error
        self._set_schema(reader.schema)
        return self

    def _check_budget(self, n_players: int) -> None:
        if self.tol is not None and np.isnan(
            check_scalar(self.tol, "tol", Real, min_val=0, max_val=1)
        ):
            raise ValueError("tol is NaN; it must be a number from 0 to 1, or None.")
        check_scalar(self.max_evals, "max_evals", Integral, min_val=least_evaluations(n_players))

    def _explain(self, table: Table, errors: bool) -> tuple[np.ndarray, np.ndarray | None]:
        reader, walker = self._reader, self._walker
        if walker is not None:
            walker.game.check_unchanged(call=self.tol is not None)
        reading = read_rows(reader, table, self.tol, False, self.n_jobs, self.verbose)
        values, error_std = reading.values, np.zeros(reading.values.shape) if errors else None
        if self.tol is None:
            if reading.unlike.any():
                message = f"{self._unlike(reading)} With tol=None their values may be far off"
                warnings.warn(f"{message}; set a tol to correct them.", UserWarning, stacklevel=3)
            if error_std is not None:
                error_std[~reading.exact] = np.sqrt(self._calibration.surrogate_mse)
                error_std[reading.unlike] = np.inf
            return values, error_std
        self._check_budget(len(self._schema.players))
        if walker is None:
            if not reading.exact.all():
                raise ValueError(
                    f"{self._unlike(reading) if reader.table else 'These rows are on no grid.'} "
                    f"Meeting tol={self.tol} needs the model: pass estimator and background to "
                    "load, or take the surrogate's values with set_params(tol=None)."
                )
            return values, error_std
        rows = rows_to_correct(reader, walker.game, table, reading)
        if len(rows):
            expected = reader.expected_value
            corrector = Corrector(walker, self._calibration, expected, self.tol, self.max_evals)
            job = (reader, corrector, table, rows, values, error_std)
            self._warn_if_short(correct_rows(*job, self.n_jobs, self.verbose), len(table))
        return values, error_std

    def _unlike(self, reading: Reading) -> str:
        names = [self._schema.players[player] for player in np.flatnonzero(reading.culprits)]
        return (
            f"{reading.unlike.sum()} of {len(reading.unlike)} rows have values unlike the "
            f"background's (new, missing, far out of range or off its grid) in {names[:10]}."
        )

    def _warn_if_short(self, relative_error: np.ndarray, n_rows: int) -> None:
        short = relative_error[relative_error > (self.tol or 0) + 1e-9]
        if len(short):
            warnings.warn(
                f"{len(short)} of {n_rows} rows stopped short of tol={self.tol} within "
                f"max_evals={self.max_evals:,}. Their relative error is "
                f"{np.sqrt(np.mean(short**2)):.1%}, and at worst {short.max():.1%}. Raise "
                "max_evals or tol.",
                ConvergenceWarning,
                stacklevel=4,
            )
