"""How much a selection depends on the sample."""

import copy
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state, check_scalar

from fourier_shap._runtime import Verbose, map_chunks, progress_bar

from ._base import BaseBlindingSelector
from ._data.exclusions import class_codes, group_codes
from ._data.sample import Sample
from ._features.base import Region, channel_numbers, grid_spans
from ._models.objectives import read_objective

_N_WINDOWS = 40  # the default width of a region goes so many times into the grid


@dataclass(frozen=True)
class Stability:
    """The selections made on resamples, as returned by :func:`selection_stability`.

    Attributes
    ----------
    supports : DataFrame of bool of shape (n_resamples, n_all_candidates)
        The candidates picked on each resample.
    errors : ndarray of shape (n_resamples,)
        The ``error_`` of each selection.
    regions : list of tuple
        The place of each candidate, as in :class:`SelectionDisplay`.
    channels : list of str
        The names of the channels, if there are several.
    """

    supports: pd.DataFrame
    errors: np.ndarray
    regions: list[Region]
    channels: list[str]

    @property
    def frequencies(self) -> pd.Series:
        """The share of resamples that picked each candidate, by name."""
        return self.supports.mean().rename("frequency")

    def by_region(self, width: float | None = None) -> pd.Series:
        """Give the share of resamples with a pick in a window around each candidate, by name.

        Neighbouring points stand in for each other, so a region can be picked every time though
        none of its points is.

        Parameters
        ----------
        width : float, default=None
            The width of the window, in the grid's units. None is a fortieth of the grid.
        """
        centres, channels = grid_spans(self.regions).mean(axis=0), channel_numbers(self.regions)
        placed = centres[np.isfinite(centres)]
        if width is None:
            width = np.ptp(placed) / _N_WINDOWS if len(placed) else 0.0
        reach = check_scalar(width, "width", Real, min_val=0) / 2 * (1 + 1e-9)
        hits = self.supports.to_numpy().copy()
        for row in hits:
            picks = np.flatnonzero(row)[:, None]
            row |= ((abs(centres - centres[picks]) <= reach) & (channels == channels[picks])).any(0)
        return pd.Series(hits.mean(axis=0), self.supports.columns, name="frequency")


def selection_stability(
    selector: BaseBlindingSelector,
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
    unless they need ``y``: those are made anew on each part, and counted by name.

    Parameters
    ----------
    selector : BlindingSelector or BlindingSelectorCV
        It is copied, and left unchanged.
    X : array-like of shape (n_curves, n_points) or (n_curves, n_channels, n_points)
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
    if not isinstance(selector, BaseBlindingSelector):
        raise TypeError(f"selector must be a BlindingSelector; got {selector!r}.")
    check_scalar(n_resamples, "n_resamples", Integral, min_val=1)
    check_scalar(fraction, "fraction", Real, min_val=0, max_val=1, include_boundaries="right")
    sample = Sample.read(X, y, groups, selector.grid)
    template = clone(selector).set_params(verbose=False, n_jobs=None)
    template.objective = selector.objective  # clone drops the fit of a model
    template.features = _laid_out(selector.features, sample)

    n_curves = len(sample.curves)
    units = np.arange(n_curves) if groups is None else group_codes(groups, n_curves)
    strata = np.zeros(units.max() + 1, dtype=int)
    by_class = read_objective(selector.objective)._kind == "labels"
    if by_class and groups is None and y is not None and np.size(y) == n_curves:
        strata = class_codes(y)
    job = _Job(template, sample, units, strata, fraction)
    seeds = check_random_state(random_state).randint(2**31 - 1, size=n_resamples).tolist()

    fits = []
    regions: dict[str, Region] = {}
    with progress_bar(verbose, "Resampling", n_resamples, "fit") as bar:
        for fit in map_chunks(_select, job, seeds, n_jobs):
            regions.update(fit.regions)
            fits.append(fit._replace(regions={}))
            bar.update()
    names = list(regions)
    supports = pd.DataFrame([np.isin(names, fit.picked) for fit in fits], columns=names)
    errors = np.array([fit.error for fit in fits])
    return Stability(supports, errors, list(regions.values()), fits[0].channels)


def _laid_out(features: Any, sample: Sample) -> Any:
    """Fit the candidates once on all curves, if that needs no ``y`` and so can leak none."""
    if features is None:
        return None
    try:
        return FrozenEstimator(sample._replace(y=None).fit_clone(features)[0])
    except Exception:  # any other cause comes up again on the first part
        return features


class _Job(NamedTuple):
    template: BaseBlindingSelector
    sample: Sample
    units: np.ndarray  # of each curve: what is drawn as a whole
    strata: np.ndarray  # of each unit
    fraction: float


class _Fit(NamedTuple):
    picked: np.ndarray
    error: float
    regions: dict[str, Region]
    channels: list[str]


def _select(job: _Job, seed: int) -> _Fit:
    rng = np.random.default_rng(seed)
    drawn = []
    for stratum in np.unique(job.strata):
        members = np.flatnonzero(job.strata == stratum)
        drawn.append(rng.choice(members, int(np.ceil(job.fraction * len(members))), replace=False))
    part = job.sample.take(np.flatnonzero(np.isin(job.units, np.concatenate(drawn))))
    selector = copy.copy(job.template).set_params(random_state=seed)
    selector.fit(part.layout.to_container(part.curves), part.y, part.groups)
    candidates = selector._candidates
    regions = dict(zip(candidates.names, candidates.regions, strict=True))
    return _Fit(selector.get_feature_names_out(), selector.error_, regions, candidates.channels)
