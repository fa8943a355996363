"""One search for each way of blinding, side by side, size by size."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._blinding.base import Blinder
from .._features.pool import Pool
from .._models.routes import Route, affine_route, direct_route, output_route, tolerance
from .._models.target import Target
from .beam import BeamSearch, Subset
from .plan import Plan
from .scorer import DECIMALS, UNFIT_MODEL, Scored, Scorer
from .screened import ScreenedSearch

_PART_ALLOWANCE = 2  # times tol: what an error of tol allows one of two equal classes
_MAX_PART_ERROR = 0.5  # a class that loses half of its curves is lost, whatever tol
_EXACT, _APART = 1e-6, 100  # an error that is none, and how many times the next must be


class Step(NamedTuple):
    """The best subset of one size; tuples of this kind sort best first."""

    fails: bool
    found: Scored
    blinding: str
    error: float  # with all curves weighing alike


class Outcome(NamedTuple):
    """The best subset of each size, and the one chosen."""

    path: list[Step]
    chosen: Step
    scorer: Scorer  # that chose it
    parts: pd.Series | None  # its error in each class or response


@dataclass(frozen=True)
class Race:
    """Keeps, at each size, the subset with the least error under any of the blinders."""

    pool: Pool
    blinders: dict[str, Blinder]
    target: Target
    plan: Plan

    @cached_property
    def threshold(self) -> float | None:
        """Give the error under which the search may stop."""
        if self.plan.tol is None:
            return None
        return round(self.target.objective.threshold(self.plan.tol, self.target.original), DECIMALS)

    def run(self) -> Outcome:
        """Search, without calling the model if it is affine."""
        scorers = self._scorers()
        outcome = self._search(scorers)
        scorer, subset = outcome.scorer, outcome.chosen.found.subset
        if scorer.route.calls_model or outcome.chosen.blinding == "outputs":
            return outcome._replace(parts=_measure(scorer, subset)[1])
        # A model can pass for affine on the mixtures tried; the winner is the last check.
        direct = direct_route(self.target)
        with np.errstate(all="ignore"):
            error, parts = _measure(replace(scorer, route=direct), subset)
        slack = tolerance(self.target.objective)
        if np.isclose(error, outcome.chosen.error, rtol=10 * slack, atol=slack / 100):
            return outcome._replace(parts=parts)
        outcome = self._search({name: replace(s, route=direct) for name, s in scorers.items()})
        return outcome._replace(parts=_measure(outcome.scorer, outcome.chosen.found.subset)[1])

    def _scorers(self) -> dict[str, Scorer]:
        target, routes = self.target, {}
        if "outputs" in self.blinders:
            routes["outputs"] = output_route(target)
            scores = None if target.classes is None else routes["outputs"].values
        else:
            scores = target.scores()
            everywhere = self._affine_everywhere(scores)
            for name, blinder in self.blinders.items():
                route = everywhere
                if route is None and not blinder.extrapolates:
                    route = affine_route(target, scores, extrapolate=False)
                routes[name] = route or direct_route(target)
        weights = target.weights()
        return {
            name: Scorer(self.pool, self.blinders[name], route, target, scores, weights)
            for name, route in routes.items()
        }

    def _affine_everywhere(self, scores: np.ndarray | None) -> Route | None:
        if not any(blinder.extrapolates for blinder in self.blinders.values()):
            return None
        try:
            with np.errstate(all="ignore"):
                return affine_route(self.target, scores, extrapolate=True)
        except Exception:  # the model refuses curves outside the range of its own
            return None

    def _start(self, scorer: Scorer) -> BeamSearch:
        values = _screened_values(scorer)
        if values is not None and not self.pool.grouped and self.plan.n_candidates is None:
            screen = scorer.blinder.screen(values)
            if screen is not None:
                return ScreenedSearch(scorer, self.plan, screen, has_rival=len(self.blinders) > 1)
        return BeamSearch(scorer, self.plan)

    def _search(self, scorers: dict[str, Scorer]) -> Outcome:
        searches = {name: self._start(scorer) for name, scorer in scorers.items()}
        path: list[Step] = []
        for size in self.plan.sizes(self.pool):
            if path and not path[-1].fails:
                path += self._exact_step(searches, size, path[-1])
                break
            steps = self._advance(searches, size)
            if not steps:
                break
            path.append(min(steps, key=lambda step: (step.fails, *step.found[:2])))
        settled = self.threshold is None or not path[-1].fails
        chosen = path[-1] if settled else min(path, key=lambda step: step.found.error)
        return Outcome(path, chosen, scorers[chosen.blinding], None)

    def _advance(self, searches: dict[str, BeamSearch], size: int) -> list[Step]:
        """Take each search to the next size. One that cannot go on is removed."""
        steps: dict[str, Step] = {}
        hints: list[Subset] = []
        to_beat = np.inf
        # A quick search goes first, and gives the others an error to beat.
        for name in sorted(searches, key=lambda name: not _is_quick(searches[name])):
            search, scorer = searches[name], searches[name].scorer
            if self.pool.widest(size + self.pool.n_forced) > scorer.blinder.max_columns:
                del searches[name]
                continue
            judge = cache(partial(self._judge, name, scorer))
            try:
                search.grow(size, hints)
                if judge(search.beam[0]).fails:
                    search.revise(to_beat)
                if search.beam[0].error == np.inf:
                    raise ValueError(UNFIT_MODEL)
            except Exception:
                if not (steps and scorer.blinder.extrapolates and scorer.route.calls_model):
                    raise
                del searches[name]  # the model refuses curves outside the range of its own
            else:
                steps[name] = judge(search.beam[0])
                hints = [member.subset for member in search.beam]
                to_beat = search.beam[0].error if _is_quick(search) else to_beat
        return [steps[name] for name in searches]

    def _exact_step(self, searches: dict[str, BeamSearch], size: int, passed: Step) -> list[Step]:
        """Give the one subset of the next size that is the model, if ``passed`` only mimics it.

        On collinear curves, two wrong points can pass ``tol`` in place of a model's own three.
        """
        for name, search in searches.items():
            scorer = search.scorer
            is_cheap = _is_quick(search) and self.plan.exhaustive_size < size
            fits = size + self.pool.n_forced <= scorer.blinder.max_columns
            if is_cheap and fits and self.target.classes is None and passed.error > _EXACT:
                search.grow(size, [])
                best, second = search.beam[0], search.beam[:2][-1]
                stands_alone = second.error > _APART * max(best.error, 10.0**-DECIMALS)
                mimics = not set(passed.found.subset) <= set(best.subset)
                if best.error <= _EXACT and stands_alone and mimics:
                    return [self._judge(name, scorer, best)]
        return []

    def _judge(self, name: str, scorer: Scorer, found: Scored) -> Step:
        """Tell whether a subset preserves the whole, and each class or response."""
        threshold = self.threshold
        if scorer.weights is None and (threshold is None or not passes(found.error, threshold)):
            return Step(True, found, name, found.error)
        error, parts = _measure(scorer, found.subset)
        if threshold is None or self.plan.tol is None or not passes(error, threshold):
            return Step(True, found, name, error)
        worst = 0.0 if parts is None else round(float(parts.max()), DECIMALS)
        return Step(not passes(worst, part_limit(self.plan.tol)), found, name, error)


def part_limit(tol: float) -> float:
    """Give the error that each class or response must stay under."""
    return min(_PART_ALLOWANCE * tol, max(tol, _MAX_PART_ERROR))


def passes(error: float, threshold: float) -> bool:
    """Tell whether an error is small enough. Zero passes ``tol=0``."""
    return error < threshold or error == threshold == 0


def _measure(scorer: Scorer, subset: Subset) -> tuple[float, pd.Series | None]:
    """Give a subset's error with all curves weighing alike, and that of each part."""
    objective, original = scorer.target.objective, scorer.route.original
    blinded = scorer.outputs(subset)
    error = np.mean(objective.loss(original, blinded)) / scorer.target.scale
    return round(float(error), DECIMALS), objective._errors_by_part(original, blinded)


def _screened_values(scorer: Scorer) -> np.ndarray | None:
    """Give numbers that a good subset predicts well, if the outputs allow any."""
    classes, original = scorer.target.classes, scorer.route.original
    if classes is None:
        return original.reshape(len(original), -1) if original.dtype.kind in "biuf" else None
    if classes.max() == 1:
        return scorer.scores
    # Scores vary most between the classes that are easiest to tell apart, so use indicators.
    indicators = scorer.target.indicators()
    return indicators / indicators.std(axis=0)


def _is_quick(search: BeamSearch) -> bool:
    return isinstance(search, ScreenedSearch) and not search.scorer.route.calls_model
