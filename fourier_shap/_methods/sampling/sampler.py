"""The sampler: each row draws from a design in rounds, until its standard error meets tol.

SHAP values are linear in the model, so φ(model) = φ(control) + φ(model - control). The first term
is known and the second is sampled. A row is enumerated instead where that is about as cheap.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from math import ceil

import numpy as np

from ..._data.identity import scramble
from ..._models.game import Game
from ..._models.pool import Pool
from ..._models.rows import ExplainedRows
from ..._runtime import map_chunks, progress_bar
from ..method import Estimate, Request, Tolerance, row_means
from .calibration import Calibration
from .coalitions import enumerate_rows, enumeration_cost
from .design import Design, ModelDesign
from .errors import samples_needed, variance_of
from .moments import MAX_SLOPE, StratifiedMoments, Summary
from .progress import Progress
from .strata import LEAST_COMMON, LEAST_SAMPLES, Strata

# By default a row stops at these samples and two sweeps: ten times the hardest benchmark's need.
_HOPELESS = 2**15
_ROW_BYTES, _ROUND_BYTES = 2**29, 2**26  # of moments: for one row, and before later rows wait
_CHUNK_EVALUATIONS, _CHUNK_ROWS, _CHUNK_VALUES = 2**19, 512, 2**18
_COMPILED_SPEED = 8  # how much cheaper an evaluation along a path is, where it is compiled
_ALWAYS_EXACT = 1024  # evaluations for which enumeration is not worth avoiding
_EXACT_PREMIUM = 1.5  # and what we pay for exactness beyond that, as a ratio
_SMALL_POOL = 2**12  # a background that is pooled whole, and once
_MAX_POOL_CELLS = 2**24
_EVEN_SWEEPS = 2
SHORT_SWEEP = 256  # strata that are swept at once, if each gives exact values
# Estimates from few samples are rough, and samples cannot be taken back.
_MAX_PILOT, _MAX_GROWTH, _LEAST_GROWTH, _FAR, _SHORT_OF_FAR = 256, 4, 1.08, 1.4, 0.8


def least_evaluations(n_players: int) -> int:
    """The row itself and four samples, without which there is no standard error to speak of."""
    return 1 + 8 * (n_players - 1)


@dataclass(frozen=True)
class Sampler:
    game: Game

    @cached_property
    def strata(self) -> Strata:
        return Strata.of(self.game, with_sentinels=True)

    def run(
        self,
        design: Design,
        rows: ExplainedRows,
        request: Request,
        rule: Tolerance,
        expected: np.ndarray,
        prior: Calibration,
    ) -> Estimate:
        """``expected`` is what each row's values start from."""
        plan = self._plan(design, request, rule, prior)
        worth = (
            rows.outputs
            if request.loss is None
            else request.loss(np.arange(len(rows)), rows.outputs)
        )
        totals = worth - expected
        cuts = np.linspace(0, len(rows), plan.count_chunks(len(rows)) + 1).astype(int)
        batches = [slice(*ends) for ends in pairwise(cuts.tolist())]
        shape = (len(rows), *[self.game.n_players] * design.order, totals.shape[1])
        values, variance = np.empty(shape), np.empty(shape)
        planned = np.diff(cuts) * 2 * plan.pilot * design.cost
        with progress_bar(request.verbose, "Explaining", int(planned.sum()), " evaluations") as bar:
            progress = Progress(bar, planned)
            chunks = (
                (number, batch, rows.take(batch), totals[batch])
                for number, batch in enumerate(batches)
            )
            results = map_chunks(_explain_chunk, (plan, design, progress), chunks, request.n_jobs)
            for number, (batch, chunk) in enumerate(zip(batches, results, strict=True)):
                values[batch], variance[batch] = chunk[0].reshape(2, -1, *shape[1:])
                progress.finish(number, chunk[1])
        return Estimate(values, variance)

    def _plan(self, design: Design, request: Request, rule: Tolerance, prior: Calibration) -> Plan:
        game, strata, cost = self.game, self.strata, design.cost
        _ = game.background_outputs, game.noise  # once, and not in each job
        max_evals = request.max_evals or cost * (_HOPELESS + 2 * len(strata))
        if design.exact_pairs:  # it evaluates nothing
            max_evals = 2 * len(strata) + 2
        # The product measure's strata are only a sample, and a second sweep would hide that.
        most = len(strata) if design.exact_pairs or not game.rules.joint else max_evals
        width = min(game.n_players, 2 * game.data.table.row_size) ** design.order
        stratum_bytes = width * (16 * game.n_outputs + 4)
        if stratum_bytes * len(strata) > _ROW_BYTES:
            most = min(most, _ROW_BYTES // stratum_bytes)
        affordable = min(most, (max_evals - 1) // cost)
        if affordable < 4 and design.order == 2:
            raise ValueError(
                f"One sample of the interactions of {game.n_players:,} features takes {cost:,} "
                "evaluations. Raise max_evals, join columns with feature_groups, or set tol=None."
            )
        if affordable < strata.least and strata.n_sentinels:
            strata = Strata.of(game, with_sentinels=False)
        pilot = prior.difficulty / 2 / max(rule.tol, 1e-9) ** 2  # half of a typical row's need
        if design.exact_pairs and (len(strata) <= SHORT_SWEEP or not rule.tol):
            pilot = len(strata)
        else:
            pilot = min(pilot / (1 + pilot / len(strata)), _MAX_PILOT)
        pilot = max(min(max(int(pilot), strata.least), affordable), 1)
        return Plan(
            game, strata, rule, prior, max_evals, most, pilot, cost, design.order, stratum_bytes
        )


@dataclass(frozen=True)
class Plan:
    """What all rows of one call share."""

    game: Game
    strata: Strata
    rule: Tolerance
    prior: Calibration
    max_evals: int
    most: int  # samples
    pilot: int
    cost: int  # of a sample
    order: int
    stratum_bytes: int

    @property
    def speed(self) -> int:
        return _COMPILED_SPEED if self.game.opened.structure and self.order == 1 else 1

    def count_chunks(self, n_rows: int) -> int:
        """Split rows into chunks that fill the model's batches and keep several workers busy.

        The count does not depend on ``n_jobs``, so that not even rounding does.
        """
        game = self.game
        work = (
            n_rows * self.pilot * 2 * game.n_players**self.order / _CHUNK_EVALUATIONS / self.speed
        )
        size = min(_CHUNK_VALUES / (game.n_players**self.order * game.n_outputs), _CHUNK_ROWS)
        count = ceil(max(work, min(8 * work, 8), n_rows / size))
        return min(count + count % 2 * (count > 1), n_rows)


def _explain_chunk(
    shared: tuple[Plan, Design, Progress], chunk: tuple[int, slice, ExplainedRows, np.ndarray]
) -> tuple[np.ndarray, int]:
    (plan, design, progress), (number, batch, rows, totals) = shared, chunk
    state = _Rounds(plan, design.take(batch), rows, totals, partial(progress.spend, number))
    while True:
        state.enumerate_cheap_rows()
        more = state.next_round()
        if not more.any():
            return state.result, int(state.spent.sum())
        progress.expect(number, state.evaluations_ahead())
        state.draw(more)
        state.update(np.flatnonzero(more))


class _Rounds:
    """The state of one chunk of rows."""

    def __init__(
        self,
        plan: Plan,
        design: Design,
        rows: ExplainedRows,
        totals: np.ndarray,
        report: Callable[[int], None],
    ) -> None:
        self.plan, self.design, self.rows, self.totals, self.report = (
            plan,
            design,
            rows,
            totals,
            report,
        )
        n, self.shape = len(rows), (plan.game.n_players**design.order, totals.shape[1])
        self.result = np.zeros((2, n, *self.shape))  # values and variance
        self.moments: dict[int, StratifiedMoments] = {}
        # Seeds come from a row's content, so that its values do not depend on its batch.
        self.seeds = scramble(rows.hashes, np.array([plan.game.rules.seed]))
        self.starts = (self.seeds % np.uint64(plan.strata.n_common)).astype(np.int64)
        self.done, self.spent = np.zeros(n, np.int64), np.ones(n, np.int64)
        self.needed = np.full(n, float(plan.pilot))
        self.urgency = np.ones((n, self.shape[1]))  # the outputs' weights in the allocation
        self.exact_cost = np.full(n, np.nan)

    def evaluations_ahead(self) -> float:
        ahead = np.minimum(np.where(self.done, self.needed, 2 * self.needed), self.plan.most)
        return float((ahead - self.done).clip(0) @ self._sample_cost)

    def enumerate_cheap_rows(self) -> None:
        plan, design, game = self.plan, self.design, self.plan.game
        n_sources = len(game.background)
        if not (isinstance(design, ModelDesign) and game.rules.joint and game.data.has_codes):
            return
        if n_sources * game.opened.sample.row_size > _MAX_POOL_CELLS:
            return
        premium = _EXACT_PREMIUM if plan.order == 1 else 1  # a matrix must match sampled values
        ahead = premium * (self.needed - self.done) * self._sample_cost
        worth = np.maximum(ahead, _ALWAYS_EXACT) / plan.speed if plan.rule.tol else np.inf
        worth = np.minimum(worth, plan.max_evals - self.spent) * (self.needed > self.done)
        # Counting takes a pass over the background, which a row with little ahead cannot repay.
        unknown = np.isnan(self.exact_cost) & (
            (worth >= n_sources / 2) | (n_sources <= _SMALL_POOL)
        )
        if unknown.any():
            self.exact_cost[unknown] = enumeration_cost(self._whole_pool, np.flatnonzero(unknown))
        cheap = np.flatnonzero((self.exact_cost <= worth) & (self.needed > self.done))
        if len(cheap):
            self.result[0, cheap] = enumerate_rows(design, self._whole_pool, cheap)
            self.result[1, cheap], self.needed[cheap] = 0, 0

    def next_round(self) -> np.ndarray:
        """Count each row's next samples."""
        plan, done, n_strata = self.plan, self.done, len(self.plan.strata)
        settled = np.where(done > n_strata, n_strata, 0)
        most = np.where(done > 0, settled + _MAX_GROWTH * (done - settled), plan.pilot)
        goal = np.minimum(self.needed, most).astype(np.int64)
        # The first second visits often show that a sweep has removed most of the variance.
        revisit = max(n_strata + max(LEAST_COMMON, n_strata // 8), LEAST_SAMPLES)
        sweep_first = (goal < revisit) & (done < n_strata) & (n_strata >= LEAST_SAMPLES)
        goal = np.where(
            (goal > n_strata) & (done <= n_strata), np.where(sweep_first, n_strata, revisit), goal
        )
        even = _EVEN_SWEEPS * n_strata  # from which on the strata's own variances guide the visits
        if n_strata >= LEAST_SAMPLES:
            goal[(done < even) & (goal > even)] = even
        affordable = done + (plan.max_evals - self.spent) // plan.cost
        goal = np.minimum(goal, np.minimum(affordable, plan.most))
        goal[(goal == n_strata + 1) & (n_strata > 1)] = (
            n_strata  # one second visit gives no variance
        )
        # A last sliver of the budget is not worth a model call.
        more = np.where(
            (self.needed > done) & (20 * (affordable - done) >= done), goal - done, 0
        ).clip(0)
        for row in self.moments.keys() - set(np.flatnonzero(more).tolist()):
            del self.moments[row]
        # Later rows wait when memory is short, which changes none of their samples.
        size = (np.minimum(done + more, n_strata) * plan.stratum_bytes + more * 64) * (more > 0)
        more[np.cumsum(size) - size > _ROUND_BYTES] = 0
        return more

    def draw(self, more: np.ndarray) -> None:
        strata = self.plan.strata
        rows, last = np.repeat(np.arange(len(more)), more), np.cumsum(more)
        number = np.arange(len(rows)) - (last - more - self.done)[rows]
        local = number % len(strata)
        for row in np.flatnonzero(more * (self.done >= _EVEN_SWEEPS * len(strata))).tolist():
            local[last[row] - more[row] : last[row]] = self.moments[row].allocate(
                more[row], self.urgency[row]
            )
        sources = strata.rows[strata.visited(self.starts[rows], local)]
        if len(self.plan.game.background) <= _SMALL_POOL:
            pool = self._whole_pool
        else:
            used, sources = np.unique(sources, return_inverse=True)
            pool = Pool(self.plan.game, used, self.rows, self.report)
        ends = np.column_stack([sources, len(pool.sources) + rows]).astype(np.int32)
        # A slope above 1 would magnify the error of a control whose own values are sampled.
        first, max_slope = 0, MAX_SLOPE if self._known.variance is None else 1.0
        for batch in self.design.sample(pool, ends, scramble(self.seeds[rows], number)):
            own = rows[first : first + len(batch.length)]
            self.spent += np.bincount(own, batch.evaluations, len(more)).astype(np.int64)
            for row in np.unique(own).tolist():
                if row not in self.moments:
                    self.moments[row] = StratifiedMoments(*self.shape, max_slope)
                some = slice(max(last[row] - more[row] - first, 0), last[row] - first)
                planned = min(self.done[row] + more[row], len(strata))
                self.moments[row].add(batch, some, local[first:][: len(own)][some], planned)
            first += len(own)
        self.done += more

    def update(self, active: np.ndarray) -> None:
        plan, (known, known_variance), done = self.plan, self._known, self.done[active]
        out = np.zeros((len(active), len(Summary._fields), *self.shape))
        weights = [
            self.moments[row].summarise(
                plan.strata, self.starts[row], known[row], self.totals[row], own
            )
            for row, own in zip(active.tolist(), out, strict=True)
        ]
        summary = Summary(*out.transpose(1, 0, 2, 3))
        variance, forecast = variance_of(
            summary, done, np.array(weights), plan.strata, plan.prior, plan.game.rules.joint
        )
        target = plan.rule.allowed(summary.values)
        self.result[:, active] = summary.values, variance
        if known_variance is not None:  # more samples cannot lower the control's own error
            fixed = summary.slope**2 * known_variance[active]
            self.result[1, active] += fixed
            target = np.maximum(target - row_means(fixed), target / 4)
        error = row_means(variance)
        self.urgency[active] = (error > target) + 0.01
        needed = np.maximum(samples_needed(forecast, target, plan.strata), _LEAST_GROWTH * done + 1)
        needed = np.where(needed > _FAR * done, _SHORT_OF_FAR * needed, needed)
        self.needed[active] = np.where((error <= target).all(axis=1), 0, np.ceil(needed))

    @property
    def _sample_cost(self) -> np.ndarray:
        return np.where(self.done > 0, self.spent / np.maximum(self.done, 1), self.plan.cost)

    @cached_property
    def _known(self) -> Estimate:
        values, variance = self.design.known_control(self.rows, self.plan.rule) or Estimate(
            np.zeros(self.result.shape[1:])
        )
        shape = self.result.shape[1:]
        return Estimate(
            values.reshape(shape), None if variance is None else variance.reshape(shape)
        )

    @cached_property
    def _whole_pool(self) -> Pool:
        game = self.plan.game
        return Pool(game, np.arange(len(game.background)), self.rows, self.report)
