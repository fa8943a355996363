"""What the two selectors share: one search from start to end, and the use of its result."""

import copy
import warnings
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fourier_shap._runtime import Verbose, check_option

from ._blinding.choose import BLINDINGS, make_blinders
from ._blinding.neighbours import check_eligible
from ._data.containers import Layout, as_curves, refuse_missing
from ._data.estimator import CurveEstimator
from ._data.exclusions import Exclusions
from ._data.numerics import is_constant
from ._data.sample import Sample
from ._features.candidates import Candidates
from ._features.pool import Pool
from ._models.base import ModelObjective, Objective
from ._models.skill import Skill
from ._models.target import Target
from ._search.importance import importances
from ._search.plan import MAX_BEAM_WIDTH, Plan, reachable_size, supported_size
from ._search.race import Outcome, Race


class Selection(NamedTuple):
    """One finished search."""

    sample: Sample
    candidates: Candidates
    exclusions: Exclusions
    race: Race
    outcome: Outcome


class BaseBlindingSelector(SelectorMixin, CurveEstimator):
    """A selector whose subclass decides how many features to pick."""

    objective: Objective | str
    features: Any
    channel_names: Any
    feature_groups: Any
    blinding: str
    max_features: int
    min_spacing: float | None
    n_neighbors: int
    include_self: bool
    standardize: bool
    exhaustive_size: int
    beam_width: int
    n_candidates: int | None
    include: Any
    exclude: Any
    n_jobs: int | None
    random_state: int | np.random.RandomState | None
    verbose: Verbose

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give the selected features of the curves ``X``, of shape (n_curves, n_selected).

        Points that those features do not use may be missing. A frame of only the selected
        columns is accepted too.
        """
        check_is_fitted(self)
        labels = self._layout.labels
        if labels and self.features_ is None:
            chosen = tuple(labels[index] for index in np.flatnonzero(self.support_))
            if Layout.of(X).labels == chosen:
                return as_curves(X).copy()
        return self._selected(self._read_curves(X, complete=False))

    @available_if(lambda self: self.features is None)
    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Put selected columns back among zeros. Offered only when ``features`` is None."""
        columns = super().inverse_transform(X)
        return self._layout.split_channels(columns)

    def blind(self, X: ArrayLike) -> np.ndarray:
        """Replace each curve by its conditional mean, given the selected features.

        Parameters
        ----------
        X : array-like of shape (n_curves, n_points) or (n_curves, n_channels, n_points)
            Curves on the training grid. Unless ``include_self`` is set, one that copies a
            training curve is blinded without that curve's copies and group.

        Returns
        -------
        ndarray of the shape of ``X``
            The blinded curves. Under ``blinding="outputs"`` they are the neighbours' means.
        """
        curves = self._read_curves(X, complete=False)
        return Layout.of(X).split_channels(self._estimate(self._scorer.target.curves, curves))

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Give 1 minus the rescaled objective on new curves.

        Scores can be compared only under one and the same objective.

        Parameters
        ----------
        X : array-like of shape (n_curves, n_points) or (n_curves, n_channels, n_points)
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
        target, route = self._scorer.target, self._scorer.route
        target.check_unchanged()
        original = target.outputs(curves)
        if self.blinding_ == "outputs":
            blinded = route.finish(self._estimate(route.values, curves))
        else:
            blinded = target.outputs(self._estimate(target.curves, curves))
        loss = np.mean(self.objective_.loss(original, blinded))
        varies = np.any(original != original[0])
        return float(1 - loss / (self.objective_.scale(original) if varies else target.scale))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Give the names of the selected features."""
        columns = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        renamed = self.features_ is None and input_features is not None
        return (columns if renamed else self.candidate_names_)[self.support_]

    @cached_property
    def scores_(self) -> np.ndarray:
        """The error that each candidate removes in the place of the pick it most resembles."""
        check_is_fitted(self)
        pool, target = self._scorer.pool, self._scorer.target
        target.check_unchanged()
        table = _pooled(self._candidates.table(target.curves), pool)
        blinder = self._make_blinders(table)[self.blinding_]
        gains = importances(replace(self._scorer, blinder=blinder), self._subset, table)
        scores = np.zeros(len(self.support_))
        is_member = pool.members < len(pool.columns)
        scores[pool.columns[pool.members[is_member]]] = gains.repeat(is_member.sum(axis=1))
        return scores

    @cached_property
    def model_score_(self) -> float | None:
        """The cross-validated accuracy or R² of the model, if it was fitted here on ``y``."""
        check_is_fitted(self)
        return None if self._skill is None else self._skill.score()

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _read_sample(self, X: Any, y: Any, groups: Any) -> Sample:
        """Check the settings, and copy the training data."""
        for name in ("max_features", "n_neighbors", "exhaustive_size"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        if self.n_candidates is not None:
            check_scalar(self.n_candidates, "n_candidates", Integral, min_val=1)
        if self.min_spacing is not None:
            check_number(self.min_spacing, "min_spacing")
        for name in ("include_self", "standardize"):
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        check_scalar(self.beam_width, "beam_width", Integral, min_val=1, max_val=MAX_BEAM_WIDTH)
        check_option(self.blinding, "blinding", list(BLINDINGS))
        check_option(self.verbose, "verbose", [True, False, "auto", 0, 1])
        sample = self._learn_sample(X, y, groups)
        return sample._replace(curves=sample.curves.copy(), y=copy.deepcopy(y))

    def _select(
        self, sample: Sample, objective: Objective, size: int | None, tol: float | None
    ) -> Selection:
        """Search up to a fixed ``size``, or else up to ``tol`` or ``max_features``."""
        curves = sample.curves
        exclusions = Exclusions.of(curves, sample.groups, self.include_self)
        if self.blinding != "linear":
            check_eligible(exclusions, self.n_neighbors)
        candidates, table = Candidates.fit(self.features, sample, self.channel_names)
        choices = (self.include, self.exclude, self.feature_groups, self.min_spacing)
        pool = Pool.of(candidates, ~is_constant(table), *choices)
        seed = check_random_state(self.random_state).randint(2**31 - 1) if self.n_candidates else 0
        widths = (self.exhaustive_size, self.beam_width, self.n_candidates)
        largest = reachable_size(pool, size, self.max_features)
        plan = Plan(largest, tol, *widths, seed, self.n_jobs, self.verbose)
        plan.refuse_if_endless(pool, len(curves))

        target = Target.of(objective._fitted_copy(sample), curves, sample.layout)
        if sample.groups is None:
            exclusions = exclusions.with_near_copies(curves, target.classes)
        blinders = make_blinders(
            self.blinding, _pooled(table, pool), exclusions, self.n_neighbors, self.standardize
        )
        plan = supported_size(plan, pool, list(blinders.values()), fixed=size is not None)
        race = Race(pool, blinders, target, plan)
        return Selection(sample, candidates, exclusions, race, race.run())

    def _store(self, selection: Selection) -> None:
        sample, candidates, exclusions, race, (path, chosen, scorer, parts) = selection
        pool, subset = race.pool, chosen.found.subset
        for name in ("scores_", "model_score_"):
            self.__dict__.pop(name, None)
        self.objective_ = race.target.objective
        self.features_ = None if candidates.transformer is None else candidates.transformer.model
        self.candidate_names_ = np.array(candidates.names, dtype=object)
        self.support_ = np.isin(np.arange(len(candidates.names)), pool.candidates_of(subset))
        self.picks_ = [pool.names[option] for option in subset]
        self.blinding_, self.error_ = chosen.blinding, chosen.error
        self.affine_ = not scorer.route.calls_model and chosen.blinding != "outputs"
        parts = pd.Series({"all": chosen.error}) if parts is None else parts
        self.agreement_ = (1 - parts).rename("agreement")
        subsets = [step.found.subset for step in path]
        self.path_ = pd.DataFrame(
            {
                "size": list(map(len, subsets)),
                "error": [step.error for step in path],
                "features": [tuple(self.candidate_names_[pool.candidates_of(s)]) for s in subsets],
            }
        )

        self._candidates, self._exclusions, self._subset = candidates, exclusions, subset
        columns = pool.expand(np.array([subset]))[0]
        blinder = scorer.blinder.restrict(columns[np.argsort(pool.columns[columns])])
        self._scorer = replace(scorer, blinder=blinder)
        self._make_blinders = partial(
            make_blinders,
            chosen.blinding,
            exclusions=exclusions,
            n_neighbors=self.n_neighbors,
            standardize=self.standardize,
        )
        self._skill, fitted = None, self.objective_
        if not (isinstance(fitted, ModelObjective) and fitted._learnt_from_y):
            return
        self._skill = Skill(fitted, sample, exclusions.specimens())
        if self._skill.is_lacking(fitted):
            warnings.warn(
                "The model has no skill: it predicts y no better than chance, with a "
                f"cross-validated score of {self.model_score_:.2g}. The picks preserve that "
                "model, so they say nothing of y. Give a better model or more curves.",
                stacklevel=4,
            )

    def _selected(self, curves: np.ndarray) -> np.ndarray:
        """Give the selected features, and refuse missing values that they depend on."""
        missing = ~np.isfinite(curves)
        if not missing.any():
            return self._candidates.table(curves)[:, self.support_]
        training = self._scorer.target.curves
        table, needed = self._candidates.bridge(curves, missing, self.support_, training)
        refuse_missing(needed, self._layout)
        return table

    def _estimate(self, values: np.ndarray, curves: np.ndarray) -> np.ndarray:
        twins = self._exclusions.twins_of(curves)
        return self._scorer.blinder.predict(values, self._selected(curves), twins)


def check_number(value: Any, name: str) -> None:
    if np.isnan(check_scalar(value, name, Real, min_val=0)):
        raise ValueError(f"{name} must be a number; got NaN.")


def _pooled(table: np.ndarray, pool: Pool) -> np.ndarray:
    """Give the pool's columns, and after them the constant that pads its groups."""
    pooled = table.take(pool.columns, axis=1)
    return np.c_[pooled, np.zeros(len(table))] if pool.grouped else pooled
