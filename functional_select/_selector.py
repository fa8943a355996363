"""The selector."""

import copy
import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state, check_scalar, gen_batches
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from fourier_shap._runtime import Verbose, all_or_nothing, check_option

from ._candidates import candidate_table, describe_columns, describe_features, grid_spans, match
from ._composite import share_grid
from ._curves import CurveEstimator
from ._neighbours import Kinship, Neighbours, is_constant
from ._objectives import OBJECTIVES, ModelObjective, Objective
from ._scorer import DECIMALS, Scored, Scorer, outputs
from ._search import MAX_BEAM_WIDTH, Plan, Search, passes

_BLIND_BATCH = 2048
_N_PROBES = 64


class BlindingSelector(SelectorMixin, CurveEstimator):
    """Select the few features of curves that a classifier, a regression or a PCA needs.

    To *blind* a curve is to replace it by the mean of its nearest neighbours in a subset of the
    candidate features. A subset is good if the model says the same of blinded curves as of the
    originals. The model is fitted once, and never again for a subset.

    Parameters
    ----------
    objective : Objective or str
        What to preserve: :class:`MatchingError`, :class:`PCAError`,
        :class:`ScalarRegressionError`, :class:`FunctionalRegressionError` or an
        :class:`Objective` of your own. "matching", "pca", "scalar_regression" and
        "functional_regression" stand for their defaults.
    features : transformer, default=None
        Makes the candidates; it is cloned and fitted. None takes the columns of ``X``.
    grid : array-like of shape (n_points,), default=None
        Where the curves were sampled, in any order. None takes the column labels if they read as
        numbers, as "12" and "age_12" do, else 0, 1, 2, ...
        Features and unfitted models with no grid get this one.
    n_features_to_select : int, default=None
        A fixed size. None takes the smallest subset found whose error is under ``tol``.
    tol : float, default=0.1
        The error allowed: a rate of changed labels, or a share of the output's variance.
    max_features : int, default=10
        Where a search by ``tol`` gives up, with a warning, and keeps the best subset seen.
    n_neighbors : int, default=5
        The number of curves averaged. Curves tied for the last places share them.
    include_self : bool, default=False
        Whether a curve and its copies count among its neighbours, as in the paper's text.
        True makes the error too low.
    standardize : bool, default=True
        Whether to give each candidate unit variance in the distance.
    exhaustive_size : int, default=1
        Every subset of up to this many candidates, besides those in ``include``, is tried.
    beam_width : int, default=6
        The number of subsets carried from one size to the next.
    n_candidates : int, default=None
        The number of random candidates tried as additions to each subset. None tries all of
        them, and the search is then not random.
    include : list, default=None
        Candidates that are always selected: names, positions on the grid, or ``(low, high)``
        tuples that take every candidate inside that range of the grid.
    exclude : list, default=None
        Candidates that are never selected, likewise. A range also takes the intervals that
        overlap it.
    n_jobs : int, default=None
        The number of joblib jobs. It does not change the result.
    random_state : int, RandomState or None, default=0
        Seeds the draws of ``n_candidates``.
    verbose : bool or "auto", default="auto"
        Whether to show progress. "auto" shows it for long steps at a terminal or in a notebook.

    Attributes
    ----------
    support_ : ndarray of bool of shape (n_all_candidates,)
        The selected candidates.
    candidate_names_ : ndarray of str of shape (n_all_candidates,)
        The names of all candidates.
    error_ : float
        The rescaled objective of the selection on the training curves. It is optimistic, as the
        search chose it; use :meth:`score` on other curves.
    threshold_ : float or None
        The error that had to be reached, which a rare class makes lower than ``tol``; None at a
        fixed size.
    converged_ : bool
        Whether it was reached; True at a fixed size.
    path_ : DataFrame
        The best ``features`` found at each ``size``, and their ``error``.
    affine_ : bool
        Whether the model was found to be affine, so that the search never had to call it.
    objective_ : Objective
        The fitted objective.
    features_ : transformer or None
        The fitted transformer.
    grid_ : ndarray of shape (n_points,)
        The grid.

    See Also
    --------
    selection_stability : How often each candidate is picked over resamples.
    SelectionDisplay : The selection, drawn over the curves.

    Notes
    -----
    The method is that of Fraiman, Gimenez and Svarc, *Feature Selection for Functional Data*.
    ``tol``, ``n_neighbors``, ``exhaustive_size``, ``beam_width`` and ``n_candidates`` are its
    ε, r, d₁, N₀ and N₁. A fitted selector keeps a copy of the training curves for :meth:`blind`.

    Examples
    --------
    >>> import numpy as np
    >>> from functional_select import BlindingSelector, LocalAverages
    >>> curves = np.random.default_rng(0).normal(size=(100, 61))
    >>> labels = np.arange(100) % 2
    >>> curves[labels == 1, 21:30] += 2
    >>> selector = BlindingSelector("matching", features=LocalAverages(6)).fit(curves, labels)
    >>> selector.get_feature_names_out().tolist()
    ['mean(20..30)']
    """

    def __init__(
        self,
        objective: Objective | str,
        *,
        features: Any = None,
        grid: ArrayLike | None = None,
        n_features_to_select: int | None = None,
        tol: float = 0.1,
        max_features: int = 10,
        n_neighbors: int = 5,
        include_self: bool = False,
        standardize: bool = True,
        exhaustive_size: int = 1,
        beam_width: int = 6,
        n_candidates: int | None = None,
        include: Any = None,
        exclude: Any = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: Verbose = "auto",
    ) -> None:
        self.objective = objective
        self.features = features
        self.grid = grid
        self.n_features_to_select = n_features_to_select
        self.tol = tol
        self.max_features = max_features
        self.n_neighbors = n_neighbors
        self.include_self = include_self
        self.standardize = standardize
        self.exhaustive_size = exhaustive_size
        self.beam_width = beam_width
        self.n_candidates = n_candidates
        self.include = include
        self.exclude = exclude
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any = None, groups: ArrayLike | None = None) -> Self:
        """Search for the subset.

        Parameters
        ----------
        X : array-like of shape (n_curves, n_points)
            The curves.
        y : array-like, default=None
            Labels or responses, needed only to fit an unfitted supervised model.
        groups : array-like of shape (n_curves,), default=None
            Curves of one group, such as repeated measurements of a specimen, are never each
            other's neighbours.

        Returns
        -------
        self : object
            The fitted selector.
        """
        self._check_parameters()
        objective = self._unfitted_objective()
        curves = self._learn_curves(X).copy()
        check_consistent_length(curves, y)
        kinship = self._relate(curves, groups)
        table = self._fit_features(curves, y)
        pool, plan = self._plan(table)
        plan.refuse_if_endless(len(curves))

        self.objective_ = objective._bind(curves.copy(), y, self._layout, self.grid_)
        neighbours = Neighbours.of(table[:, pool], kinship, self.n_neighbors, self.standardize)
        scorer = Scorer.general(neighbours, self.objective_, curves)
        path, chosen = self._search(scorer, plan)

        subset = np.array(chosen.subset)
        self.support_ = np.isin(np.arange(table.shape[1]), pool[subset])
        self.error_ = chosen.error
        self.path_ = self._tabulate(path, pool)
        self._neighbours = neighbours.restrict(subset[np.argsort(pool[subset])])
        self._curves, self._scale = curves, scorer.scale
        self._probe_outputs = self._probe()
        self.converged_ = self.threshold_ is None or passes(self.error_, self.threshold_)
        if not self.converged_:
            warnings.warn(
                f"No subset of up to {plan.max_size} features has an error under "
                f"{self.threshold_:.3g}; keeping the best, with {len(subset)} and an error of "
                f"{self.error_:.3g}. See path_, then raise tol or max_features, or set "
                "n_features_to_select.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give the selected features of the curves ``X``, of shape (n_curves, n_selected)."""
        return self._selected(self._read_curves(X))

    @available_if(lambda self: self.features is None)
    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Put selected columns back among zeros. Offered only when ``features`` is None."""
        return super().inverse_transform(X)

    def blind(self, X: ArrayLike) -> np.ndarray:
        """Replace each curve by the mean of its training neighbours in the selected features.

        Parameters
        ----------
        X : array-like of shape (n_curves, n_points)
            Curves on the training grid. Unless ``include_self`` is set, their copies among the
            training curves are not used.

        Returns
        -------
        ndarray of shape (n_curves, n_points)
            The blinded curves.
        """
        return self._blind(self._read_curves(X))

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Give 1 minus the rescaled objective on new curves.

        Scores can be compared only under one and the same objective.

        Parameters
        ----------
        X : array-like of shape (n_curves, n_points)
            Curves on the training grid, and of other specimens than those of ``fit``.
        y : None
            Ignored: the target is the model's own output.

        Returns
        -------
        float
            1 if blinding changes nothing. When the outputs do not vary, as for a single curve,
            the training curves give the scale.
        """
        curves = self._read_curves(X)
        then, now = self._probe_outputs, self._probe()
        if now.shape != then.shape or self.objective_.loss(then, now).mean() > 1e-9 * self._scale:
            raise ValueError(
                "The model's outputs have changed since the selector was fitted: it was refitted "
                "or altered, or it is random. Call fit again."
            )
        original = outputs(self.objective_, curves)
        loss = np.mean(
            self.objective_.loss(original, outputs(self.objective_, self._blind(curves)))
        )
        varies = np.any(original != original[0])
        return float(1 - loss / (self.objective_.scale(original) if varies else self._scale))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Give the names of the selected features."""
        columns = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        renamed = self.features_ is None and input_features is not None
        return (columns if renamed else self.candidate_names_)[self.support_]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _check_parameters(self) -> None:
        for name in ("max_features", "n_neighbors", "exhaustive_size"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in ("n_features_to_select", "n_candidates"):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in ("include_self", "standardize"):
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        check_scalar(self.beam_width, "beam_width", Integral, min_val=1, max_val=MAX_BEAM_WIDTH)
        if np.isnan(check_scalar(self.tol, "tol", Real, min_val=0)):
            raise ValueError("tol must be a number; got NaN.")
        check_option(self.verbose, "verbose", [True, False, "auto", 0, 1])

    def _unfitted_objective(self) -> Objective:
        """Copy the objective. ``clone`` would discard the fit of a model inside it."""
        if isinstance(self.objective, str):
            check_option(self.objective, "objective", list(OBJECTIVES))
            return OBJECTIVES[self.objective]()
        if isinstance(self.objective, ModelObjective):
            return copy.copy(self.objective)
        if isinstance(self.objective, Objective):
            return copy.deepcopy(self.objective)
        raise TypeError(
            f"objective must be an Objective or the name of one; got {self.objective!r}. "
            "Wrap a model, as in MatchingError(model) or ScalarRegressionError(model)."
        )

    def _relate(self, curves: np.ndarray, groups: ArrayLike | None) -> Kinship:
        kinship = Kinship.of(curves, groups, self.include_self)
        available = kinship.fewest_strangers()
        if available < self.n_neighbors:
            raise ValueError(
                f"n_neighbors is {self.n_neighbors}, but with n_samples = {len(curves)} a curve "
                f"has only {available} possible neighbours, apart from its copies and its group. "
                "Lower n_neighbors or give more curves."
            )
        return kinship

    def _fit_features(self, curves: np.ndarray, y: Any) -> np.ndarray:
        """Fit and name the candidates, and give their values."""
        self.features_ = None if self.features is None else clone(self.features)
        if self.features_ is not None:
            share_grid(self.features_, self.grid_)
            self.features_.fit(self._layout.dress(curves.copy()), y)
        table = candidate_table(self.features_, curves, self._layout)
        if self.features_ is None:
            names, self._regions = describe_columns(self._layout, self.grid_, self.grid is not None)
        else:
            names, self._regions = describe_features(self.features_, table.shape[1])
        self.candidate_names_ = np.array(names, dtype=object)
        return table

    def _plan(self, table: np.ndarray) -> tuple[np.ndarray, Plan]:
        """Give the candidates that take part, free ones first, and the plan of the search."""
        names, regions = self.candidate_names_.tolist(), self._regions
        forced = match(self.include, "include", names, regions, overlap=False)
        barred = match(self.exclude, "exclude", names, regions, overlap=True)
        if (forced & barred).any():
            both = self.candidate_names_[forced & barred].tolist()
            raise ValueError(f"{both} are in both include and exclude.")
        varies = ~is_constant(table)
        if not (varies & ~barred).any():
            raise ValueError("Every candidate is constant or excluded, so none can be selected.")
        # In the order of the grid, so that its direction affects neither ties nor random draws.
        order = np.argsort(grid_spans(regions)[0], kind="stable")
        free = order[(varies & ~barred & ~forced)[order]]
        pool = np.r_[free, order[forced[order]]]

        n_forced = int(forced.sum())
        size = self.n_features_to_select or min(max(self.max_features, n_forced), len(pool))
        if not n_forced <= size <= len(pool):
            raise ValueError(
                f"n_features_to_select is {size}, but include holds {n_forced} candidates and "
                f"only {len(pool)} feature(s) are neither constant nor excluded."
            )
        seed = check_random_state(self.random_state).randint(2**31 - 1) if self.n_candidates else 0
        settings = (self.exhaustive_size, self.beam_width, self.n_candidates)
        return pool, Plan(len(free), n_forced, size, *settings, seed)

    def _search(self, general: Scorer, plan: Plan) -> tuple[list[Scored], Scored]:
        """Give the best subset of each size and the chosen one, by the short way if it holds."""
        fixed = self.n_features_to_select is not None
        threshold = round(self.objective_.threshold(self.tol, general.route.original), DECIMALS)
        self.threshold_ = None if fixed else threshold
        for scorer in (general.shortened(), general):
            path = Search(scorer, plan, self.n_jobs, self.verbose).run(-1 if fixed else threshold)
            chosen = path[-1] if fixed else min(path, key=lambda found: found.error)
            self.affine_ = scorer is not general
            # A model can pass for affine on the mixtures tried; the winner is the last check.
            if not self.affine_ or np.isclose(general.error(chosen.subset), chosen.error):
                break
        return path, chosen

    def _tabulate(self, path: list[Scored], pool: np.ndarray) -> pd.DataFrame:
        names = [tuple(self.candidate_names_[np.sort(pool[list(found.subset)])]) for found in path]
        errors = [found.error for found in path]
        return pd.DataFrame({"size": list(map(len, names)), "error": errors, "features": names})

    def _probe(self) -> np.ndarray:
        """Call the model on a few training curves. It is the user's, who may refit it."""
        return outputs(self.objective_, self._curves[:: 1 + len(self._curves) // _N_PROBES])

    def _selected(self, curves: np.ndarray) -> np.ndarray:
        return candidate_table(self.features_, curves, self._layout)[:, self.support_]

    def _blind(self, curves: np.ndarray) -> np.ndarray:
        table = self._selected(curves)
        everything = np.arange(table.shape[1])[None]
        blinded = np.empty(curves.shape)
        # Curves that are close in the first feature share most of their search.
        order = np.argsort(table[:, 0])
        for batch in gen_batches(len(curves), _BLIND_BATCH):
            rows = order[batch]
            queries = self._neighbours.place(table[rows], curves[rows])
            slots = np.arange(len(rows))
            blinded[rows] = self._neighbours.average(self._curves, everything, slots, queries)[0]
        return blinded
