"""The Fourier surrogate of a model."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils import check_scalar

from ._base import ModelWrapper, drop_single_output
from ._data.schema import MAX_PLAYERS, Schema
from ._data.tables import as_table
from ._fourier.domain import Domain
from ._fourier.expansion import atom_values
from ._fourier.fit import Fit, Settings, fit_expansion
from ._models.game import Game
from ._models.rows import admit
from ._runtime import Verbose, all_or_nothing, check_option
from ._spectrum import Spectrum, build_spectrum, sample_residual

MAX_TRANSFORM = 2**30  # rows times atoms
NEEDS_MODEL = (
    "This needs the model, which a saved file does not hold. Pass estimator and background to "
    "FourierShapExplainer.load."
)
TOO_WIDE = f"A surrogate takes sparse rows of up to {MAX_PLAYERS:,} columns, and X has more."


class FourierSurrogate(ModelWrapper):
    """A sparse Fourier expansion of a fitted model.

    Each feature gets *modes*: functions that are orthonormal under its distribution in ``X``,
    ordered by how much the model uses them. An *atom* is a product of modes of different
    features, and the surrogate is a weighted sum of atoms. Where the features form a small grid,
    the coefficients are exact. Elsewhere atoms are chosen and fitted by least squares, on rows
    that mix those of ``X``.

    Parameters
    ----------
    estimator : estimator or callable, default=None
        The model. A fitted one, or a function, is used as it is; an unfitted one is cloned and
        fitted. Leave it out when the surrogate is given to an explainer.
    output : {"auto", "logit", "probability", "decision", "prediction"}, default="auto"
        The output to expand, as in :class:`FourierShapExplainer`.
    target : class label or int, default=None
        One output to expand alone, likewise.
    measure : {"joint", "product"}, default="joint"
        The rows on which to fit: mixtures of two rows of ``X``, or independent columns.
    feature_groups : dict, default=None
        ``{name: columns}``. A group acts as one feature.
    bins : dict, default=None
        ``{column: edges}``. The column becomes discrete, with each bin closed on the left.
    max_order : int, default=None
        The most features in one atom. ``None`` is no limit on a grid, and 8 elsewhere.
    max_atoms : int, default=None
        The most atoms to keep. ``None`` is all of a grid's, and otherwise 640, or 1,024 for
        a background of over 256 rows, or, if that is more, one for each feature and as many
        again, up to 1,024 more.
        More atoms take longer to fit, and then need fewer model calls.
    selection : {"auto", "greedy", "staged"}, default="auto"
        ``"greedy"`` adds the atoms that best fit the residual. ``"staged"`` takes the 300 modes,
        4,000 pairs and 2,000 triples that correlate best with the model. ``"auto"`` is exact on
        a small grid and greedy elsewhere.
    n_samples : int, default=None
        Rows for the least-squares fit, each one model evaluation. ``None`` is 32 for each atom,
        between 8,192 and 32,768.
    n_jobs : int, default=None
        Parallel calls of the model, through joblib. Results do not depend on it.
    random_state : int, RandomState or None, default=0
        Seeds the rows that are drawn.
    verbose : bool or "auto", default="auto"
        Show progress: always, never, or for long work at a terminal or in a notebook.

    Attributes
    ----------
    coef_ : ndarray of shape (n_atoms,) or (n_outputs, n_atoms)
        Coefficients, strongest atom first.
    intercept_ : float or ndarray of shape (n_outputs,)
        The surrogate's mean under the product measure.
    exact_ : bool
        Whether the coefficients come from the whole grid.
    residual_std_ : float or ndarray of shape (n_outputs,)
        Root mean square of model minus surrogate, on the grid or on held-out mixed rows.
    estimator_ : estimator or callable
        The fitted model.
    output_ : str
        What ``output`` resolved to.
    output_names_ : list of str
        Class labels, or ``y0``, ``y1``, ...
    n_features_in_ : int
        Number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, where they are all strings.

    See Also
    --------
    FourierShapExplainer : SHAP values from the surrogate, corrected against the model.

    References
    ----------
    R. Morales, "SHAP values through General Fourier Representations", 2025.

    Examples
    --------
    >>> import numpy as np
    >>> from fourier_shap import FourierSurrogate
    >>> X = np.array([[a, b] for a in (-1, 1) for b in (-1, 1)])
    >>> surrogate = FourierSurrogate(lambda X: 3 * X[:, 0] + X[:, 0] * X[:, 1]).fit(X)
    >>> surrogate.get_feature_names_out().tolist()
    ['x0[1]', 'x0[1] * x1[1]']
    >>> surrogate.coef_.round(6).tolist()
    [3.0, 1.0]
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        output: str = "auto",
        target: Any = None,
        measure: str = "joint",
        feature_groups: Mapping[Any, Any] | str | None = None,
        bins: Mapping[Any, Any] | None = None,
        max_order: int | None = None,
        max_atoms: int | None = None,
        selection: str = "auto",
        n_samples: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: Verbose = "auto",
    ) -> None:
        self.estimator = estimator
        self.output = output
        self.target = target
        self.measure = measure
        self.feature_groups = feature_groups
        self.bins = bins
        self.max_order = max_order
        self.max_atoms = max_atoms
        self.selection = selection
        self.n_samples = n_samples
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Expand the model over the distribution of ``X``.

        Parameters
        ----------
        X : array or dataframe of shape (n_samples, n_features)
            The background, in the form that the model takes.
        y : array-like, default=None
            Used only to fit an unfitted model.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the background rows. They are not passed to the model.
        """
        settings = self._settings()
        game = self._start_game(X, y, sample_weight)
        fit = fit_expansion(game, settings) if game.data.has_codes else None
        if fit is None:
            raise ValueError(TOO_WIDE)
        return self._store(fit, game.schema, game.model.output, list(game.model.names), game)

    def transform(self, X: Any) -> np.ndarray:
        """Give the atoms at each row, of shape ``(n_samples, n_atoms)``."""
        table = self._read_input(X)
        expansion = self._fit.expansion
        n_atoms = len(expansion.atoms)
        if len(table) * n_atoms > MAX_TRANSFORM:
            raise ValueError(
                f"{len(table):,} rows of {n_atoms:,} atoms are past the limit of "
                f"{MAX_TRANSFORM:,} values. Pass fewer rows, or set max_atoms."
            )
        codes, out = self._schema.encode(table), np.empty((len(table), n_atoms))
        for batch, modes in expansion.modes_by_batch(self._schema, codes, n_atoms):
            out[batch] = atom_values(modes, expansion.atoms).T
        return out

    def predict(self, X: Any) -> np.ndarray:
        """Give the surrogate's output, ``transform(X) @ coef_.T + intercept_``."""
        table = self._read_input(X)
        codes = self._schema.encode(table)
        return drop_single_output(self._fit.expansion.predict(self._schema, codes))

    def score(self, X: Any, y: Any = None) -> float:
        """Give the R² of the surrogate against the model, outputs pooled. ``y`` is ignored."""
        predicted = self.predict(X)
        actual = self._model_outputs(X)
        return float(r2_score(actual, predicted, multioutput="variance_weighted"))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the atoms: ``"age[1] * bmi[2]"`` is age's first mode times bmi's second."""
        schema = self._named_schema(input_features)
        return np.array(self._fit.expansion.names(schema), object)

    def spectrum(self, output: Any = None) -> Spectrum:
        """Give the energy of each set of features, and with it Sobol indices.

        Whatever the ``measure``, energy is variance with the features drawn independently. Off
        an exact grid, 8,192 model evaluations measure how much of it the surrogate misses.

        Parameters
        ----------
        output : str or class label, default=None
            One of ``output_names_``. ``None`` adds up the energy of all outputs.
        """
        self._check_fitted()
        fit, names = self._fit, self.output_names_
        if output is not None:
            check_option(str(output), "output", tuple(names))
        outputs = [k for k, name in enumerate(names) if output is None or name == str(output)]
        exact = fit.table is not None
        residual = fit.residual if exact else sample_residual(self._require_game(), fit.expansion)
        return build_spectrum(fit.expansion, self._schema.players, residual, exact, outputs)

    def truncation_bound(self, X: Any) -> np.ndarray:
        """Bound the distance between the surrogate's SHAP values and the model's.

        This is Theorem 3.1 of Morales, and holds up to the model's rounding. It needs
        ``measure="product"``, discrete features, and a grid of at most 4,194,304 cells. After a
        least-squares fit, each call evaluates the model on the whole grid.

        Parameters
        ----------
        X : array or dataframe of shape (n_samples, n_columns)
            Rows on the grid: each value, or its bin, occurs in the background.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
            The most that each value of ``tol=None`` can be off.
        """
        domain, table = self._domain(), self._read_input(X, positional=False)
        places, energy = domain.locate(table), self._fit.residual
        if self._game is not None:
            self._game.check_unchanged()
            domain.check_bins(self._game, table, places)
        if not self.exact_:
            energy = domain.residual_energy(self._require_game())
        return drop_single_output(domain.weight_norms(places)[..., None] * np.sqrt(energy))

    def _domain(self) -> Domain:
        self._check_fitted()
        return Domain(self._fit, self._schema, self._joint)

    def _model_outputs(self, X: Any) -> np.ndarray:
        game = self._require_game()
        game.check_unchanged()
        return drop_single_output(admit(game, as_table(X)).outputs)

    def _require_game(self) -> Game:
        if self._game is None:
            raise ValueError(NEEDS_MODEL)
        return self._game

    def _settings(self) -> Settings:
        check_option(self.selection, "selection", ("auto", "greedy", "staged"))
        for name, least in (("max_order", 1), ("max_atoms", 1), ("n_samples", 16)):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=least)
        return Settings(self.bins, self.max_order, self.max_atoms, self.selection, self.n_samples)

    def _store(
        self, fit: Fit, schema: Schema, output: str, output_names: list[str], game: Game | None
    ) -> Self:
        self._fit, self._game, self._joint = fit, game, self.measure == "joint"
        self.estimator_ = None if game is None else game.model.estimator
        self.output_, self.output_names_, self.exact_ = output, output_names, fit.on_grid
        self.coef_ = drop_single_output(fit.expansion.coef).T.copy()
        self.intercept_ = drop_single_output(fit.expansion.intercept.copy())[()]
        self.residual_std_ = drop_single_output(np.sqrt(fit.residual))[()]
        self._set_schema(schema)
        return self
