"""How much a selection depends on the sample."""

import copy
from dataclasses import dataclass
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, check_consistent_length, check_random_state, check_scalar

from fourier_shap._runtime import Verbose, map_chunks, progress_bar

from ._neighbours import group_codes
from ._objectives import MatchingError
from ._selector import BlindingSelector


@dataclass(frozen=True)
class Stability:
    """The selections made on resamples, as returned by :func:`selection_stability`.

    Attributes
    ----------
    supports : DataFrame of bool of shape (n_resamples, n_all_candidates)
        The candidates picked on each resample.
    errors : ndarray of shape (n_resamples,)
        The ``error_`` of each selection.
    """

    supports: pd.DataFrame
    errors: np.ndarray

    @property
    def frequencies(self) -> pd.Series:
        """The share of resamples that picked each candidate, by name."""
        return self.supports.mean().rename("frequency")


def selection_stability(
    selector: BlindingSelector,
    X: ArrayLike,
    y: Any = None,
    *,
    groups: ArrayLike | None = None,
    n_resamples: int = 50,
    fraction: float = 0.75,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
    verbose: Verbose = "auto",
) -> Stability:
    """Repeat a selection on random parts of the curves, and count the picks.

    Parts are drawn without replacement: by whole groups if ``groups`` is given, and otherwise
    class by class under :class:`MatchingError`. As in ``fit``, a fitted model is used as it is,
    and an unfitted one is fitted on each part. The candidates are laid out once, on all curves,
    unless they depend on ``y``: those are made anew on each part, and counted by name.

    Parameters
    ----------
    selector : BlindingSelector
        It is copied, and left unchanged.
    X : array-like of shape (n_curves, n_points)
        The curves.
    y : array-like, default=None
        Labels or responses.
    groups : array-like of shape (n_curves,), default=None
        As in :meth:`BlindingSelector.fit`.
    n_resamples : int, default=50
        The number of parts.
    fraction : float, default=0.75
        The share of the curves, or of the groups, in each part. With 1, only the seed of the
        search varies.
    n_jobs : int, default=None
        The number of joblib jobs.
    random_state : int, RandomState or None, default=0
        Seeds the parts and their searches.
    verbose : bool or "auto", default="auto"
        Whether to show progress.

    Returns
    -------
    Stability
        The picks, their ``frequencies`` and their errors.

    Examples
    --------
    >>> import numpy as np
    >>> from functional_select import BlindingSelector, selection_stability
    >>> curves = np.random.default_rng(0).normal(size=(100, 3)) * [1, 9, 1]
    >>> selection_stability(BlindingSelector("pca"), curves, n_resamples=5).frequencies.to_dict()
    {'x0': 0.0, 'x1': 1.0, 'x2': 0.0}
    """
    if not isinstance(selector, BlindingSelector):
        raise TypeError(f"selector must be a BlindingSelector; got {selector!r}.")
    check_scalar(n_resamples, "n_resamples", Integral, min_val=1)
    check_scalar(fraction, "fraction", Real, min_val=0, max_val=1, include_boundaries="right")
    template = clone(selector).set_params(verbose=False, n_jobs=None)
    template.objective = selector.objective  # clone drops the fit of a model
    reader = copy.copy(template)
    curves = reader._learn_curves(X)
    check_consistent_length(curves, y)
    order = np.random.default_rng(0).permutation(len(curves))
    decoy = reader._fit_features(curves, None if y is None else _safe_indexing(y, order))
    # Candidates that a shuffle of y changes would carry every curve's label into each part.
    if np.array_equal(reader._fit_features(curves, y), decoy) and reader.features_ is not None:
        template.features = FrozenEstimator(reader.features_)

    units = np.arange(len(curves)) if groups is None else group_codes(groups, len(curves))
    strata = np.zeros(units.max() + 1, dtype=int)
    by_class = isinstance(template._unfitted_objective(), MatchingError)
    if by_class and groups is None and np.size(y) == len(curves):
        strata = pd.factorize(np.ravel(y))[0]
    job = _Job(template, reader._layout.dress(curves), y, groups, units, strata, fraction)
    seeds = check_random_state(random_state).randint(2**31 - 1, size=n_resamples).tolist()

    picks, errors = [], []
    with progress_bar(verbose, "Resampling", n_resamples, "fit") as bar:
        for picked, error in map_chunks(_select, job, seeds, n_jobs):
            picks.append(picked)
            errors.append(error)
            bar.update()
    names = list(dict.fromkeys(chain(reader.candidate_names_, *picks)))
    supports = pd.DataFrame([np.isin(names, picked) for picked in picks], columns=names)
    return Stability(supports, np.array(errors))


@dataclass(frozen=True)
class _Job:
    template: BlindingSelector
    X: Any
    y: Any
    groups: Any
    units: np.ndarray  # of each curve: what is drawn as a whole
    strata: np.ndarray  # of each unit
    fraction: float


def _select(job: _Job, seed: int) -> tuple[np.ndarray, float]:
    rng = np.random.default_rng(seed)
    drawn = []
    for stratum in np.unique(job.strata):
        members = np.flatnonzero(job.strata == stratum)
        drawn.append(rng.choice(members, int(np.ceil(job.fraction * len(members))), replace=False))
    rows = np.flatnonzero(np.isin(job.units, np.concatenate(drawn)))
    X, y, groups = (
        None if data is None else _safe_indexing(data, rows) for data in (job.X, job.y, job.groups)
    )
    selector = copy.copy(job.template).set_params(random_state=seed).fit(X, y, groups)
    return selector.get_feature_names_out(), selector.error_
