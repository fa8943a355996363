"""SHAP values for any fitted model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_scalar

from ._base import ModelWrapper, drop_single_output
from ._data.forms import as_one_row
from ._data.tables import Table, as_table, select_columns
from ._explanation import build_explanation
from ._fourier.fit import Settings
from ._io.archive import read_archive, write_archive
from ._io.format import Saved, decode, encode
from ._io.identity import identify, reconnect
from ._methods.fitted import Fitted
from ._methods.loss import read_loss
from ._methods.method import Estimate, Request
from ._methods.route import Router
from ._methods.sampling.sampler import least_evaluations
from ._runtime import Verbose, all_or_nothing, check_option
from ._surrogate import NEEDS_MODEL, TOO_WIDE, FourierSurrogate

MAX_VALUES = 2**30  # in one result of interactions, or of sparse rows
_SHARED = ("output", "target", "measure", "feature_groups", "n_jobs", "random_state", "verbose")
_N_ERROR_ROWS, _REFERENCE_TOL = 16, 0.05  # for interaction_error


class FourierShapExplainer(ModelWrapper):
    """SHAP values for any fitted model, to a stated error.

    The values are those that ``shap.KernelExplainer`` estimates, for the columns of ``X``, and they
    add up to the model's output less ``expected_value_``. Trees and linear models, alone or in a
    pipeline, are read and explained exactly. Networks, kernel machines and ensembles of such parts
    are read and sampled by compiled code. Any other model is expanded in a sparse Fourier basis,
    whose SHAP values are then corrected against it. ``method_`` says which it was.

    Parameters
    ----------
    estimator : estimator or callable
        The model: an estimator, a whole pipeline, or a function of rows. A fitted one is used as
        it is, and stays fitted under ``clone``; an unfitted one is cloned and fitted. A function
        is never looked into, unless it is a model's own method.
    output : {"auto", "logit", "probability", "decision", "prediction"}, default="auto"
        The output to explain. ``"auto"`` goes by the final estimator: the logit where its
        probabilities come from a logistic or softmax link, the probability for other
        classifiers, else the decision function, else the prediction. A binary classifier has one
        output, for its positive class. ``"decision"`` is the raw score before any link.
    target : class label or int, default=None
        One class, or one output's number, to explain that output alone.
    measure : {"joint", "product"}, default="joint"
        Absent features come together from one background row, as in Kernel SHAP, or each from
        its own marginal, as in Morales.
    feature_groups : dict, "steps" or "channels", default=None
        ``{name: columns}``. A group gets one value and its columns move together. It stands
        where its first column stood. The two words group the cells of sequences.
    tol : float or None, default=0.02
        The root mean square error allowed in a row, for each output. It is relative to the root
        mean square SHAP value of that row or of a typical background row, whichever is larger.
        Halving it takes about four times the evaluations. ``0`` is exact where ``max_evals``
        allows. ``None`` gives the surrogate's values, with no model call. It may be changed after
        ``fit``.
    max_evals : int or "auto", default="auto"
        The most model evaluations for one row. ``"auto"`` allows 32,768 samples and two passes over
        the background. A ``ConvergenceWarning`` counts the rows that stop short of ``tol``.
    max_fit_evals : int or "auto", default="auto"
        The most rows that ``fit`` gives the model, beyond those of the background. ``0`` fits no
        surrogate, which suits a few rows of a costly model. ``"auto"`` sets no cap.
    distill : bool or "auto", default="auto"
        Whether to train a small network on an opaque model, as control variate. It is kept only
        if it saves evaluations. ``"auto"`` tries one where rows would take very many.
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
    method_ : str
        How the values are found, such as ``"trees, exact"``.
    n_fit_evals_ : int
        The rows that ``fit`` gave the model.
    surrogate_ : FourierSurrogate
        The fitted surrogate. For a model that was read, it is fitted when it is first needed.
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
        target: Any = None,
        measure: str = "joint",
        feature_groups: Mapping[Any, Any] | str | None = None,
        tol: float | None = 0.02,
        max_evals: int | str = "auto",
        max_fit_evals: int | str = "auto",
        distill: bool | str = "auto",
        surrogate: FourierSurrogate | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: Verbose = "auto",
    ) -> None:
        self.estimator = estimator
        self.output = output
        self.target = target
        self.measure = measure
        self.feature_groups = feature_groups
        self.tol = tol
        self.max_evals = max_evals
        self.max_fit_evals = max_fit_evals
        self.distill = distill
        self.surrogate = surrogate
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Read the model or fit its surrogate, with every row of ``X`` as background.

        Parameters
        ----------
        X : array, dataframe or sparse matrix of shape (n_samples, n_features)
            The background, in the form that the model takes. There is no need to subsample it.
            It may also be sequences of shape (n_samples, n_steps, n_channels), or the result of
            ``shap.kmeans``.
        y : array-like, default=None
            Used only to fit an unfitted model.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the background rows. They are not passed to the model.
        """
        self._check_accuracy(1)
        template = self._unfitted_surrogate()
        settings = self._fit_settings(template)
        game = self._start_game(X, y, sample_weight, self._fit_budget())
        self._check_accuracy(game.n_players)
        self._store(template, Router(game, settings), None)
        if self.tol is None:
            self._fitted()
        self.n_fit_evals_ = game.n_evals
        return self

    @property
    def method_(self) -> str:
        self._check_fitted()
        if self._router is not None and self.tol is not None:
            return self._router.name
        return "grid, exact" if self._fitted().is_exact else "surrogate alone"

    @property
    def expected_value_(self) -> Any:
        return drop_single_output(self._expected_value.copy())[()]

    @property
    def expected_value(self) -> Any:
        """``expected_value_``, in shap's spelling."""
        return self.expected_value_

    @property
    def surrogate_(self) -> FourierSurrogate:
        fit, surrogate = self._fitted().fit, self._surrogate
        if getattr(surrogate, "_fit", None) is not fit:
            game = self._router.game if self._router else None
            surrogate._store(fit, self._schema, self.output_, self._output_names, game)
        return surrogate

    @property
    def surrogate_error_(self) -> float:
        fitted = self._fitted()
        return 0.0 if fitted.is_exact else fitted.error.relative

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        text = super().__repr__(N_CHAR_MAX)
        known = self.__sklearn_is_fitted__() and self.tol is not None
        return f"{text} [{self.method_}]" if known else text  # type: ignore[no-any-return]

    def shap_values(self, X: Any) -> np.ndarray:
        """Give SHAP values of shape ``(n, d)``, or ``(n, d, n_outputs)``.

        The result has no column names, so ``X`` must have the columns of ``fit`` in their order.
        One row alone (a 1-D array, a Series or a dict) gives a result without the first axis.
        """
        table, lone = self._read_rows(X)
        values = self._explain(table, self._request()).values
        return drop_single_output(values.reshape(len(values), *self._schema.value_shape, -1))[lone]

    def __call__(self, X: Any) -> Any:
        """Give a ``shap.Explanation``, with standard errors in ``error_std``.

        Columns are matched by name. With ``tol=None``, ``error_std`` is the surrogate's measured
        error, and infinite for rows unlike the background.
        """
        table, lone = self._read_rows(X, by_name=True)
        estimate = self._explain(table, self._request(), errors=True)
        return self._wrap(estimate, self._expected_value, table, lone)

    def explain_loss(self, X: Any, y: Any, loss: Any = "auto") -> Any:
        """Give a ``shap.Explanation`` of each row's loss, with its label held fixed.

        A positive value makes the model more wrong. A row's values add up to its loss less its own
        base value: the mean loss of the background's predictions against its label.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels or targets.
        loss : {"auto", "log_loss", "squared_error"} or callable, default="auto"
            ``"auto"`` is the log loss for a classifier, and otherwise the squared error. A
            function is called as ``loss(y, outputs)``, with the outputs that this explainer
            explains, and gives one number for each row.
        """
        table, lone = self._read_rows(X, by_name=True)
        router = self._require_router()
        if self.tol is None:
            raise ValueError("explain_loss needs a tol: the surrogate follows the outputs alone.")
        labels = np.asarray(y)[None] if lone == 0 else y
        read = read_loss(loss, labels, len(table), router.game.model, router.game.n_outputs)
        request = self._request()._replace(loss=read)
        estimate = self._explain(table, request, errors=True)
        return self._wrap(estimate, router.starting_values(request), table, lone)

    def transform(self, X: Any) -> np.ndarray:
        """Give SHAP values as a table of shape ``(n, d * n_outputs)``, for pipelines."""
        values = self._explain(self._read_input(X), self._request()).values
        return values.reshape(len(values), -1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of ``transform``: ``feature``, or ``feature_output``."""
        players, outputs = self._named_schema(input_features).players, self._output_names
        names = players if len(outputs) == 1 else [f"{p}_{o}" for p in players for o in outputs]
        return np.array(names, object)

    def interaction_values(self, X: Any) -> np.ndarray:
        """Give interaction values of shape ``(n, d, d)``, or ``(n, d, d, n_outputs)``.

        As in ``shap.TreeExplainer``, a cell off the diagonal is half the Shapley interaction
        index, and each row sums to a SHAP value. They are exact where those are, and otherwise
        each row's matrix meets ``tol``. Also spelt ``shap_interaction_values``.
        """
        table, lone = self._read_rows(X)
        return drop_single_output(self._explain(table, self._request(order=2)).values)[lone]

    shap_interaction_values = interaction_values

    def interaction_error(self, X: Any) -> float:
        """Estimate the relative error of :meth:`interaction_values` off the diagonal.

        Those cells are often small beside the diagonal, and so have a larger relative error than
        the whole matrix. Up to 16 rows of ``X`` are explained again, at half the ``tol``, which
        takes about five times as long as their interactions.
        """
        table, _ = self._read_rows(X)
        table = table.take(np.unique(np.linspace(0, len(table) - 1, _N_ERROR_ROWS).astype(int)))
        self._require_router()
        request = self._request(order=2)
        tol = _REFERENCE_TOL if self.tol is None else self.tol / 2
        values, variance = self._explain(table, request._replace(tol=tol), errors=True)
        off = ~np.eye(values.shape[1], dtype=bool)
        noise = 0.0 if variance is None else variance[:, off].sum()
        error = ((self._explain(table, request).values - values)[:, off] ** 2).sum()
        # A sampled result shares the reference's first samples, and so its error.
        error += -noise if self.tol is None else noise
        # An additive model has no interactions to be relative to, only rounding.
        size = max((values[:, off] ** 2).sum() - noise, 1e-4 * (values**2).sum(), error)
        return float(np.sqrt(error / size)) if error > 0 else 0.0

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted tables to one file, with no pickle, model or background rows.

        The file still shows each column's values and frequencies, though not how they pair up.
        """
        fitted, expert = self._fitted(), self._surrogate.get_params(deep=False)
        settings = {**self.get_params(deep=False), **{name: expert[name] for name in _SHARED}}
        settings["surrogate"] = None if self.surrogate is None else expert
        identity = self._saved.identity if self._router is None else identify(self._router.game)
        outputs = (self.output_, self._output_names)
        write_archive(path, encode(Saved(settings, *outputs, fitted, identity)))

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
        saved = read_archive(path, decode)
        expert = saved.settings["surrogate"]
        surrogate = None if expert is None else FourierSurrogate(**expert)
        explainer = cls(estimator, **{**saved.settings, "surrogate": surrogate})
        template, router = explainer._unfitted_surrogate(), None
        if estimator is not None:
            rules = explainer._rules(saved.output, saved.identity.seed, explainer._fit_budget())
            game = reconnect(saved, rules, estimator, background, sample_weight)
            router = Router(game, explainer._fit_settings(template), saved.fitted)
        explainer._store(template, router, saved)
        explainer.n_fit_evals_ = 0 if router is None else router.game.n_evals
        return explainer

    def _store(self, surrogate: FourierSurrogate, router: Router | None, saved: Any) -> None:
        """Keep a router, or what a file holds, or both."""
        self._surrogate, self._router, self._saved = surrogate, router, saved
        if router is None:
            self.estimator_, self.output_, self._output_names = (
                None,
                saved.output,
                saved.output_names,
            )
            self._set_schema(saved.fitted.lookup.schema)
        else:
            game = router.game
            self.estimator_ = self.estimator if saved else game.model.estimator
            self.output_, self._output_names = game.model.output, list(game.model.names)
            self._set_schema(game.schema)

    def _unfitted_surrogate(self) -> FourierSurrogate:
        if not isinstance(self.surrogate, FourierSurrogate | None):
            raise TypeError(f"surrogate must be a FourierSurrogate; got {self.surrogate!r}.")
        surrogate = FourierSurrogate() if self.surrogate is None else clone(self.surrogate)
        for name in ("estimator", *_SHARED):
            setattr(surrogate, name, getattr(self, name))
        return surrogate

    def _fit_settings(self, surrogate: FourierSurrogate) -> Settings:
        check_option(self.distill, "distill", ("auto", True, False))
        needless = self.distill == "auto" and self.tol is None
        return replace(surrogate._settings(), distill=False if needless else self.distill)

    def _fit_budget(self) -> float:
        return _count_or_auto(self.max_fit_evals, "max_fit_evals", 0)

    def _check_accuracy(self, n_players: int) -> None:
        if self.tol is not None and np.isnan(
            check_scalar(self.tol, "tol", Real, min_val=0, max_val=1)
        ):
            raise ValueError("tol is NaN; it must be a number from 0 to 1, or None.")
        _count_or_auto(self.max_evals, "max_evals", least_evaluations(n_players))

    def _request(self, order: int = 1) -> Request:
        if self.tol is not None:
            self._check_accuracy(len(self._schema.players))
        max_evals = None if isinstance(self.max_evals, str) else self.max_evals
        return Request(self.tol, order, max_evals, None, self.n_jobs, self.verbose)

    def _read_rows(self, X: Any, by_name: bool = False) -> tuple[Table, Any]:
        """Also gives what to index the result with: 0 for one row alone."""
        self._check_fitted()
        row = as_one_row(X, self._schema)
        table = as_table(X if row is None else row)
        table = select_columns(table, self._schema.columns) if by_name else table
        self._schema.check(table, type(self).__name__, positional=False)
        return table, ... if row is None else 0

    def _explain(self, table: Table, request: Request, errors: bool = False) -> Estimate:
        d, n_outputs = len(self._schema.players), len(self._output_names)
        larger_than_rows = request.order == 2 or table.container == "sparse"
        if larger_than_rows and len(table) * d**request.order * n_outputs > MAX_VALUES:
            raise ValueError(
                f"The result for {len(table):,} rows of {d:,} features is past the limit of "
                f"{MAX_VALUES:,} values. Pass fewer rows, or join columns with feature_groups."
            )
        if self._router is None or request.tol is None:
            return self._fitted().explain(table, request, errors)
        return self._router.explain(table, request, errors)

    def _wrap(self, estimate: Estimate, base_values: np.ndarray, table: Table, lone: Any) -> Any:
        values, variance = estimate
        error_std = np.zeros(values.shape) if variance is None else np.sqrt(variance)
        background = self._router.game.data.table if self._router else None
        shown = (self._schema, table, self._output_names, background)
        explanation = build_explanation(values, error_std, base_values, *shown)
        return explanation[0] if lone == 0 else explanation

    @property
    def _expected_value(self) -> np.ndarray:
        self._check_fitted()
        return (self._router or self._saved.fitted.lookup).expected_value

    def _fitted(self) -> Fitted:
        self._check_fitted()
        if self._router is None:
            return self._saved.fitted  # type: ignore[no-any-return]
        if (fitted := self._router.fitted()) is None:
            wide = not self._router.game.data.has_codes
            why = (
                TOO_WIDE
                if wide
                else "max_fit_evals was too small for one: raise it, and fit again."
            )
            raise NoSurrogateError(f"tol=None, surrogate_ and save need a surrogate. {why}")
        return fitted

    def _require_router(self) -> Router:
        if self._router is None:
            raise ValueError(NEEDS_MODEL)
        return self._router


class NoSurrogateError(ValueError, AttributeError):
    """As with NotFittedError, ``hasattr`` then says that there is no ``surrogate_``."""


def _count_or_auto(value: Any, name: str, least: int) -> float:
    if isinstance(value, str):
        check_option(value, name, ["auto"])
        return np.inf
    return float(check_scalar(value, name, Integral, min_val=least))
