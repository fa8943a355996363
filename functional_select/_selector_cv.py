"""The selector that chooses its size by cross-validation."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target

from fourier_shap._runtime import Verbose, all_or_nothing, map_chunks, progress_bar

from ._base import BaseBlindingSelector
from ._data.containers import require_y, take_rows
from ._data.exclusions import Exclusions, class_codes
from ._data.sample import Sample
from ._models.base import Objective
from ._models.objectives import read_objective
from ._search.scorer import DECIMALS

Split = tuple[np.ndarray, np.ndarray]


class BlindingSelectorCV(BaseBlindingSelector):
    """Select features of curves by blinding, with their number chosen by cross-validation.

    One search in each fold gives a subset of every size. ``estimator`` is refitted on each subset
    and scored against ``y`` on the held-out curves. The size with the best mean score is then
    searched for on all curves.

    Parameters
    ----------
    objective : Objective or str
        As in :class:`BlindingSelector`. Its model is refitted in each fold, as a fitted one has
        seen the held-out curves, unless it is a function or wrapped in ``FrozenEstimator``.
    estimator : estimator, default=None
        The model of the picks. None is linear discriminant analysis for classes, and least
        squares for quantities.
    cv : int, splitter or iterable, default=5
        The folds. A number of them keeps groups, copies and near-copies on one side.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is the estimator's ``score``.
    max_features : int, default=10
        The largest size tried.
    **others
        ``features``, ``grid``, ``channel_names``, ``feature_groups``, ``blinding``,
        ``min_spacing``, ``n_neighbors``, ``include_self``, ``standardize``, ``exhaustive_size``,
        ``beam_width``, ``n_candidates``, ``include``, ``exclude``, ``n_jobs``, ``random_state``
        and ``verbose`` are as in :class:`BlindingSelector`.

    Attributes
    ----------
    n_features_ : int
        The size chosen: the smallest with the best mean score.
    cv_results_ : dict of ndarray
        For each of ``n_features``, the ``mean_test_score``, the ``std_test_score`` and each
        ``split{k}_test_score``.
    estimator_ : estimator
        ``estimator``, fitted on the picks of all curves.

    See Also
    --------
    BlindingSelector : The other attributes, except ``threshold_`` and ``converged_``.
    ErrorPathDisplay : The cross-validated error and its spread.

    Examples
    --------
    >>> import numpy as np
    >>> from functional_select import BlindingSelectorCV
    >>> curves = np.random.default_rng(0).normal(size=(100, 20))
    >>> selector = BlindingSelectorCV("scalar_regression", max_features=4)
    >>> selector.fit(curves, curves[:, 3] - curves[:, 12]).get_support(indices=True)
    array([ 3, 12])
    """

    def __init__(
        self,
        objective: Objective | str,
        *,
        estimator: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        max_features: int = 10,
        features: Any = None,
        grid: ArrayLike | None = None,
        channel_names: Any = None,
        feature_groups: Any = None,
        blinding: str = "auto",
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
        self.estimator = estimator
        self.cv = cv
        self.scoring = scoring
        self.objective = objective
        self.max_features = max_features
        self.features = features
        self.grid = grid
        self.channel_names = channel_names
        self.feature_groups = feature_groups
        self.blinding = blinding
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @all_or_nothing
    def fit(self, X: ArrayLike, y: Any, groups: ArrayLike | None = None) -> Self:
        """Choose the size, and search for the subset.

        Parameters
        ----------
        X : array-like of shape (n_curves, n_points) or (n_curves, n_channels, n_points)
            The curves.
        y : array-like
            Labels or responses.
        groups : array-like of shape (n_curves,), default=None
            As in :meth:`BlindingSelector.fit`. They also go to the splitter.

        Returns
        -------
        self : object
            The fitted selector.
        """
        objective = read_objective(self.objective)
        require_y(y, type(self).__name__, "The size is chosen by how well the picks predict it.")
        sample = self._read_sample(X, y, groups)
        searcher = copy.copy(self)
        searcher.estimator = estimator = self._estimator(objective, y)
        searcher.n_jobs, searcher.verbose = None, False
        splits = self._splits(sample, is_classifier(estimator))
        folds = []
        with progress_bar(self.verbose, "Folds", len(splits), "fold") as bar:
            for fold in map_chunks(_score_fold, (searcher, sample), splits, self.n_jobs):
                folds.append(fold)
                bar.update()

        sizes = [size for size in folds[0] if all(size in fold for fold in folds)]
        scores = np.array([[fold[size] for size in sizes] for fold in folds])
        means = scores.mean(axis=0)
        if np.isnan(means).all():
            raise ValueError(
                "Every size has a score of NaN. R² needs two curves in each fold; for smaller "
                "folds, use scoring='neg_mean_squared_error'."
            )
        self.cv_results_ = {
            "n_features": np.array(sizes),
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
            **{f"split{k}_test_score": row for k, row in enumerate(scores)},
        }
        relative = means / (np.nanmax(np.abs(means)) or 1)  # so that rounding adds no feature
        self.n_features_ = sizes[np.nanargmax(relative.round(DECIMALS))]
        self._store(self._select(sample, objective, self.n_features_, None))
        self.estimator_ = clone(estimator).fit(self._selected(sample.curves), y)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict with ``estimator_`` from the selected features of the curves ``X``."""
        table = np.asarray(self.transform(X))
        return self.estimator_.predict(table)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Give the score of ``estimator_`` against ``y``, or without ``y`` that of the blinding."""
        if y is None:
            return super().score(X)
        table = np.asarray(self.transform(X))
        return float(self.estimator_.score(table, y))

    def _estimator(self, objective: Objective, y: Any) -> Any:
        if self.estimator is not None:
            return self.estimator
        labels = type_of_target(y, raise_unknown=True) in ("binary", "multiclass")
        if labels and objective._kind is None:  # whole numbers that seldom repeat are quantities
            labels = len(np.unique(y)) <= len(np.asarray(y)) / 4
        labels &= objective._kind != "quantities"
        return LinearDiscriminantAnalysis() if labels else LinearRegression()

    def _splits(self, sample: Sample, by_class: bool) -> list[Split]:
        curves, y, groups = sample[:3]
        if not isinstance(self.cv, int | np.integer | None):
            return list(check_cv(self.cv).split(curves, y, groups))
        cv = check_cv(self.cv, y, classifier=by_class)
        exclusions = Exclusions.of(curves, groups)
        if groups is None:
            exclusions = exclusions.with_near_copies(curves, class_codes(y) if by_class else None)
        specimens = exclusions.specimens()
        if specimens.max() + 1 == len(curves):
            return list(cv.split(curves, y))
        splitter = StratifiedGroupKFold if by_class and np.ndim(y) == 1 else GroupKFold
        return list(splitter(cv.n_splits).split(curves, y, specimens))


def _score_fold(job: tuple[BlindingSelectorCV, Sample], split: Split) -> dict[int, float]:
    """Search on the training part, and score each size on the other."""
    (searcher, sample), (train, test) = job, split
    part = sample.take(train)
    objective = clone(read_objective(searcher.objective))
    _, candidates, _, race, outcome = searcher._select(part, objective, None, None)
    table, held_out = candidates.table(part.curves), candidates.table(sample.curves[test])
    scorer, y = check_scoring(searcher.estimator, searcher.scoring), take_rows(sample.y, test)
    scores = {}
    for step in outcome.path:
        columns = race.pool.candidates_of(step.found.subset)
        fitted = clone(searcher.estimator).fit(table[:, columns], part.y)
        scores[len(step.found.subset)] = float(scorer(fitted, held_out[:, columns], y))
    return scores
