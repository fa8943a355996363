"""A distilled network as control variate. Its own values are sampled too, by compiled code."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._data.tables import ArrayTable
from ..._models.columnwise import Columnwise
from ..._models.game import Game
from ..._models.opening import Opened
from ..._models.paths import Paths, batches_by_cost
from ..._models.rows import ExplainedRows
from ..method import Estimate, Request, Tolerance
from .atoms import AtomControl
from .calibration import Calibration, calibrate
from .coalitions import Neighbourhoods
from .permutations import Permutations, marginal_contributions
from .sampler import Sampler
from .student import Student

_BATCH = 2**11  # rows whose hidden layers stay in the cache
_ROUGH_TOL = 0.1  # of values that only give a calibration its scale
_NARROW_SIZE = 64 * 32  # weights of a second layer, which take four fifths of an evaluation
_ATOMS_PER_EVALUATION = 12  # along a path, they take as long as that


@dataclass(frozen=True)
class Distilled:
    student: Student
    share: float  # of the variance that tol allows: what the network's own values may take


class NetworkControl:
    name = "distilled network"

    def __init__(self, game: Game, distilled: Distilled, atoms: AtomControl) -> None:
        self.student, self.share, self.atoms = distilled.student, distilled.share, atoms
        self.players = np.union1d(self.student.encoder.owner, atoms.players)
        self.game = own = _game_of(self.student, game)
        # Under the product measure the background is a sample, whose mean is off alike for both.
        gap = game.background.weights @ (own.background_outputs - game.background_outputs)
        self.expected = atoms.lookup.expected_value + gap
        self.sampler = Sampler(own)
        designs = [Permutations(own), Permutations(own, atoms)]
        trials = [(d, calibrate(own, d.control, self.expected)[0]) for d in designs]
        works = [self._work(design, calibration, 1.0) for design, calibration in trials]
        self.design, self.calibration = trials[int(np.argmin(works))]

    def work(self, share: float) -> float:
        """Give the time of a typical row's own values, in samples of a narrow network."""
        return self._work(self.design, self.calibration, share)

    def _work(self, design: Permutations, calibration: Calibration, share: float) -> float:
        price = (self.student.layers[1].size + _NARROW_SIZE / 4) / (1.25 * _NARROW_SIZE)
        if design.control:
            price += len(self.atoms.lookup.expansion.atoms) / _ATOMS_PER_EVALUATION / design.cost
        return price * calibration.n_samples(self.game, share)

    def known(self, rows: ExplainedRows, order: int, rule: Tolerance | None = None) -> Estimate:
        if rule is None:
            rule = Tolerance(_ROUGH_TOL, np.asarray(self.calibration.typical), self.game.noise**2)
        rule = replace(rule, tol=rule.tol * self.share**0.5)
        inputs = self.student.encoder.encode(rows.codes)
        own = replace(
            rows, inputs=ArrayTable(inputs), outputs=self.student.structure.scores(inputs)
        )
        job = (own, Request(rule.tol, order, n_jobs=1), rule, self.expected)
        if order == 1:
            return self.sampler.run(self.design, *job, self.calibration)
        return self.sampler.run(Neighbourhoods(self.game, self.atoms), *job, Calibration())

    def on(self, codes: np.ndarray) -> NetworkOnPool:
        return NetworkOnPool(self, codes)


@dataclass(frozen=True)
class NetworkOnPool:
    control: NetworkControl
    codes: np.ndarray

    def at(self, index: np.ndarray) -> np.ndarray:
        return self.control.game.evaluate(ArrayTable(self._inputs), index)

    def contributions(self, paths: Paths, players: np.ndarray) -> np.ndarray:
        student, game = self.control.student, self.control.game
        structure, owner, inputs = student.structure, student.encoder.owner, self._inputs
        along = structure.along(inputs, owner, game.n_players)
        batches = map(paths.take, batches_by_cost(paths.n_inner, _BATCH))
        inner = [along(some) for some in batches if some.n_inner.any()]
        steps = np.pad(paths.order, [(0, 0), (0, game.n_players - paths.order.shape[1])])
        found = marginal_contributions(
            steps,
            paths.length,
            np.concatenate([np.empty((0, game.n_outputs)), *inner]),
            self._outputs[paths.ends.ravel()],
            np.zeros(game.n_outputs),
        )
        found[:, np.setdiff1d(np.arange(game.n_players), owner)] = 0  # they have only rounding
        return found[np.arange(len(players))[:, None], players]

    @cached_property
    def _inputs(self) -> np.ndarray:
        return self.control.student.encoder.encode(self.codes)

    @cached_property
    def _outputs(self) -> np.ndarray:
        return self.control.student.structure.scores(self._inputs)


def _game_of(student: Student, game: Game) -> Game:
    """Give the network's game, against the model's background and with samples of its own."""
    encoder, probes = student.encoder, game.fingerprint
    inputs, steps = encoder.transform(probes.rows.view()), Columnwise([encoder], encoder.owner)
    own = game.read_as(Opened(steps, game.model, ArrayTable(inputs), student.structure))
    own.rules = replace(game.rules, seed=game.rules.seed + 1, n_jobs=1, verbose=False)
    own.fingerprint = replace(probes, outputs=student.structure.scores(inputs))
    return own
