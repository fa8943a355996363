"""The selector of a fixed size, or of the smallest size that is good enough."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from fourier_shap._runtime import Verbose, all_or_nothing

from ._base import BaseBlindingSelector, check_number
from ._models.base import Objective
from ._models.objectives import read_objective
from ._search.race import part_limit, passes


class BlindingSelector(BaseBlindingSelector):
    """Select the few features of curves that a classifier, a regression or a PCA needs.

    To *blind* a curve is to replace it by its conditional mean, given a subset of the candidate
    features. A subset is good if the model says the same of blinded curves as of the originals.
    The model is never refitted for a subset.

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
        Where the curves were sampled, in any order. None takes the positions in the column
        labels (numbers, dates, durations, or the same text around one number), else 0, 1, 2, ...
        Features and unfitted models with no grid get this one.
    channel_names : list of str, default=None
        For ``X`` of three dimensions. None is "ch0", "ch1", ...
    feature_groups : {"channel", "position"} or dict, default=None
        Candidates that are picked as one: those of a channel, those at one place in all channels,
        or for each name a list as in ``include``. Sizes then count groups.
    blinding : {"auto", "linear", "neighbors", "outputs"}, default="auto"
        How the conditional mean is estimated: by least squares, or as in the paper by the mean of
        the nearest curves. "auto" searches with both, and keeps the lower leave-one-out error.
        "outputs" averages the neighbours' outputs, for a model that averaged curves mislead.
    n_features_to_select : int, default=None
        A fixed size. None takes the smallest subset found whose error is under ``tol``.
    tol : float, default=0.1
        The error allowed: a rate of changed labels, or a share of the output's variance.
    max_features : int, default=10
        Where a search by ``tol`` gives up, with a warning, and keeps the best subset seen.
    min_spacing : float, default=None
        The least distance between picks of one channel, in the grid's units. Bands count by their
        centres.
    n_neighbors : int, default=5
        The number of curves averaged. Curves tied for the last places share them.
    include_self : bool, default=False
        Whether a curve and its copies take part in its own blinding, as in the paper's text.
        True makes the error too low.
    standardize : bool, default=True
        Whether to give each candidate unit variance in the distance between neighbours.
    exhaustive_size : int, default=1
        Every subset of up to this many candidates, besides those in ``include``, is tried. Under
        "auto" with a model that is not affine, only the neighbours try them all.
    beam_width : int, default=6
        The number of subsets carried from one size to the next.
    n_candidates : int, default=None
        The number of random candidates tried as additions to each subset. None tries all of
        them, and the search is then not random.
    include : list, default=None
        Candidates that are always selected: names, positions on the grid, or ``(low, high)``
        tuples that take every candidate inside that range of the grid. A channel's name takes all
        of it, and ``(channel, low, high)`` a range of it.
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
    picks_ : list of str
        The names of the selected candidates, or of their ``feature_groups``.
    scores_ : ndarray of shape (n_all_candidates,)
        An importance curve: the error that each candidate removes in the place of the pick that it
        most resembles. It is computed when first read, and is 0 for excluded candidates.
    blinding_ : str
        The blinding that chose the picks, and that :meth:`blind` and :meth:`score` use.
    error_ : float
        The rescaled objective of the selection on the training curves. It is optimistic, as the
        search chose it; use :meth:`score` on other curves.
    agreement_ : Series
        1 minus that error, for each class, cluster or separate response.
    model_score_ : float or None
        The accuracy or R² over 5 folds of a model that was fitted here on ``y``, and otherwise
        None. It is computed when first read, and is NaN if the model fails on a fold.
    threshold_ : float or None
        The error that had to be reached, which a rare class makes lower than ``tol``; None at a
        fixed size.
    converged_ : bool
        Whether it was reached, with every class and response preserved; True at a fixed size.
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
    BlindingSelectorCV : The size chosen by the cross-validated error against ``y``.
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
        channel_names: Any = None,
        feature_groups: Any = None,
        blinding: str = "auto",
        n_features_to_select: int | None = None,
        tol: float = 0.1,
        max_features: int = 10,
        min_spacing: float | None = None,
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
        self.channel_names = channel_names
        self.feature_groups = feature_groups
        self.blinding = blinding
        self.n_features_to_select = n_features_to_select
        self.tol = tol
        self.max_features = max_features
        self.min_spacing = min_spacing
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
        X : array-like of shape (n_curves, n_points) or (n_curves, n_channels, n_points)
            The curves.
        y : array-like, default=None
            Labels or responses, needed only to fit an unfitted supervised model.
        groups : array-like of shape (n_curves,), default=None
            Curves of one group, such as repeated measurements of a specimen, take no part in
            each other's blinding. Without it, copies and near-copies are found and kept apart.

        Returns
        -------
        self : object
            The fitted selector.
        """
        objective, size = read_objective(self.objective), self.n_features_to_select
        if size is not None:
            check_scalar(size, "n_features_to_select", Integral, min_val=1)
        check_number(self.tol, "tol")
        sample = self._read_sample(X, y, groups)
        selection = self._select(sample, objective, size, self.tol if size is None else None)
        self._store(selection)
        self.threshold_ = selection.race.threshold
        self.converged_ = self.threshold_ is None or not selection.outcome.chosen.fails
        if not self.converged_:
            warnings.warn(self._failure(), ConvergenceWarning, stacklevel=3)
        return self

    def _failure(self) -> str:
        goal = f"has an error under {self.threshold_:.3g}"
        if passes(self.error_, self.threshold_ or 0):
            goal = (
                f"preserves every class or response: {self.agreement_.idxmin()} has an agreement "
                f"of {self.agreement_.min():.3g}, and needs over {1 - part_limit(self.tol):.3g}"
            )
        advice = " If averaging curves destroys what the model uses, set blinding='outputs'."
        return (
            f"No subset of up to {self.path_['size'].max()} features {goal}; keeping the best, "
            f"with {len(self.picks_)} and an error of {self.error_:.3g}. See path_ and "
            "agreement_, then raise tol or max_features, or set n_features_to_select."
            + advice
            * (self.blinding != "outputs")
        )
