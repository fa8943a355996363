"""Lay knots on each player's values, and order its modes by the model's use of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from .._data.schema import column_position
from .._models.game import Game
from .basis import EXACT, LINEAR, STEP, Axes, Basis, locate, project

MAX_LEVELS = 256
MAX_CURVES, LEAST_CURVES = 12, 4  # response curves along each player
_MAX_MODES = 48
_ALL_KNOTS = 2**15  # a wide table's numeric axes share this many, as each knot costs evaluations
_LEAST_KNOTS = 16
_ALWAYS_COMPLETE = 32  # an axis with so few levels keeps every mode


@dataclass
class Axis:
    """One player's knots, and how the background falls on them."""

    kind: int
    knots: np.ndarray
    positions: np.ndarray  # of the background rows
    weights: np.ndarray
    discrete: bool  # the levels list every value of the background

    def __post_init__(self) -> None:
        n = len(self.knots) + 2
        knots = np.append(self.knots, [np.nan, np.nan])
        column = np.ascontiguousarray(self.positions[:, None])
        places = locate(column, np.array([self.kind]), np.array([0, n]), knots, np.ones(n))
        level, right = places.level[0].astype(np.intp), places.fraction[0]
        w, left = self.weights, 1 - right

        def tally(on_left: Any, on_right: Any) -> np.ndarray:
            return (
                np.bincount(level, w * on_left, n) + np.bincount(level + 1, w * on_right, n + 1)[:n]
            )

        self.mass = tally(left, right)
        self.used = np.flatnonzero(self.mass)
        self._square, self._cross = tally(left**2, right**2), tally(left * right, 0)[:-1]
        example = np.zeros(n, np.int32)
        on_level = np.flatnonzero(right == 0)
        example[level[on_level]] = on_level
        self.examples = example[self.used]  # a background row at each level that occurs
        # Good and Turing's estimate of the chance that a new value is at no level.
        lone = (np.bincount(level, minlength=n) == 1)[level] & (w < 1.5 * w.min())
        self.novelty = float(w[lone].sum())
        del self.positions  # a million rows of every column would be a second table

    @cached_property
    def _root(self) -> np.ndarray:
        """Upper Cholesky factor of the inner products of the levels' hat functions."""
        gram = np.diag(self._square) + np.diag(self._cross, 1) + np.diag(self._cross, -1)
        return linalg.cholesky(gram[np.ix_(self.used, self.used)], check_finite=False)

    def modes(self, curves: np.ndarray, complete: bool) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormalise response curves ``(n_used, n_curves)``; give modes and their strengths."""
        n, root = len(self.used), self._root
        centred = curves - self.mass[self.used] @ curves
        weighted = root @ centred
        if weighted.shape[1] > n:  # many outputs: a square factor has the same left vectors
            weighted = linalg.qr(weighted.T, mode="r", check_finite=False)[0][:n].T
        vectors, strength, _ = linalg.svd(weighted, full_matrices=False, lapack_driver="gesvd")
        strength = strength[: n - 1]
        if not complete:
            strength = strength[strength > 1e-6 * strength[:1].sum()][:_MAX_MODES]
        leading = np.column_stack([root.sum(axis=1), vectors[:, : len(strength)]])
        q = linalg.qr(leading, mode="full" if complete else "economic", check_finite=False)[0]
        modes = np.zeros((len(self.mass), q.shape[1] - 1))
        if modes.size:
            modes[self.used] = linalg.solve_triangular(root, q[:, 1:], check_finite=False)
        # Rising modes, so that the sign of a coefficient can be read.
        trend = (self.mass * np.arange(len(self.mass))) @ modes
        modes *= np.where(trend < -1e-12, -1, 1)
        return modes, np.pad(strength, (0, modes.shape[1] - len(strength)))


def lay_axes(game: Game, bins: Mapping[Any, Any] | None) -> list[Axis]:
    """Choose each player's knots from the background alone."""
    schema, data = game.schema, game.data
    edges = _read_bins(bins, game)
    keys = schema.keys(data.codes)
    axes, most = [], int(np.clip(_ALL_KNOTS // game.n_players, _LEAST_KNOTS, MAX_LEVELS))
    for player, columns in enumerate(schema.members):
        positions = np.ascontiguousarray(keys[:, player])
        if player in edges:
            axes.append(_binned_axis(positions, data.weights, edges[player]))
        elif len(columns) == 1 and schema.kinds[columns[0]] != "labels":
            axes.append(_numeric_axis(positions, data.weights, most))
        else:
            axes.append(_label_axis(positions, data.weights))
    return axes


def count_curves(game: Game, axes: list[Axis], budget: float) -> tuple[int, int]:
    """Count the response curves that a budget of evaluations allows, and what they take."""
    n_levels = sum(len(axis.used) for axis in axes)
    wanted = np.clip(2**13 // game.n_players, LEAST_CURVES, MAX_CURVES)
    count = int(
        min(
            wanted, max(2**17 // (game.n_players * game.n_outputs), LEAST_CURVES), budget / n_levels
        )
    )
    return count, count * n_levels


def learn_basis(
    game: Game,
    axes: list[Axis],
    n_curves: int,
    complete: bool,
    rng: np.random.Generator,
) -> tuple[Basis, np.ndarray, list[Axis]]:
    """Give the basis, the strength of each mode, and the axes with wide groups put on lines."""
    schema, axes = game.schema, list(axes)
    direction, centre = np.zeros((2, len(schema.columns)))
    anchors = game.data.mixtures(n_curves, rng)
    sweeps = _Sweeps(anchors, [axis.examples for axis in axes])
    responses = np.split(game.evaluate_data(sweeps, "Learning the basis"), sweeps.starts[1:-1])
    blocks, strengths = [], []
    for player, (columns, response) in enumerate(zip(schema.members, responses, strict=True)):
        axis = axes[player]
        curves = response.reshape(len(axis.used), -1)
        moves = np.ptp(curves, axis=0) > np.tile(game.noise, n_curves)
        curves = (curves - curves[0]) * moves
        numeric = columns[[schema.kinds[column] != "labels" for column in columns]]
        if len(columns) > 1 and len(numeric) and not complete and axis.novelty > 0.25:
            codes = game.data.codes[:, numeric]
            centre[numeric], direction[numeric] = _steepest_line(codes, axis.examples, curves)
            line = project(codes, centre[numeric], direction[numeric])
            axes[player] = _numeric_axis(line, game.data.weights)
            axes[player].discrete = False
            curves = _smooth(line[axis.examples], curves, line[axes[player].examples])
            axis = axes[player]
        # A player without a mode can be given no value by the surrogate.
        whole = complete or (moves.any() and axis.discrete and len(axis.used) <= _ALWAYS_COMPLETE)
        modes, strength = axis.modes(curves, whole)
        if axis.kind == LINEAR and len(axis.knots) > 3:
            _extend(
                modes,
                axis.knots,
                flat=(np.diff(curves[:, moves], axis=0) == 0).sum() > 0.2 * curves[:, moves].size,
            )
        blocks.append(modes.T)
        strengths.append(strength)
    sizes = np.array([len(axis.mass) for axis in axes])
    counts = [len(block) for block in blocks]
    player_of = np.repeat(np.arange(len(axes)), counts)
    basis = Basis(
        Axes(
            kinds=np.array([axis.kind for axis in axes]),
            starts=np.concatenate([[0], np.cumsum(sizes)]),
            knots=np.concatenate([np.append(axis.knots, [np.nan, np.nan]) for axis in axes]),
            mass=np.concatenate([axis.mass for axis in axes]),
            direction=direction,
            centre=centre,
        ),
        player=player_of,
        rank=np.concatenate([np.arange(1, count + 1) for count in counts]),
        starts=np.cumsum(sizes[player_of]) - sizes[player_of],
        values=np.concatenate([*(block.ravel() for block in blocks), [0.0]]),
    )
    return basis, np.concatenate(strengths), axes


class _Sweeps:
    """The rows of all response curves, built a slice at a time: by player, level, then anchor."""

    def __init__(self, anchors: np.ndarray, examples: list[np.ndarray]) -> None:
        sizes = [len(rows) for rows in examples]
        self.anchors, self.examples = anchors, np.concatenate(examples)
        self.player = np.repeat(np.arange(len(sizes)), sizes)
        self.starts = np.concatenate([[0], np.cumsum(sizes)]) * len(anchors)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, rows: slice) -> np.ndarray:
        level, anchor = np.divmod(np.arange(rows.start, rows.stop), len(self.anchors))
        index = self.anchors[anchor]
        index[np.arange(len(index)), self.player[level]] = self.examples[level]
        return index


def _distinct(positions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    present = ~np.isnan(positions)
    values, inverse = np.unique(positions[present], return_inverse=True)
    return values, np.bincount(inverse, weights[present], len(values))


def _numeric_axis(positions: np.ndarray, weights: np.ndarray, most: int = MAX_LEVELS) -> Axis:
    values, mass = _distinct(positions, weights)
    discrete = len(values) <= most
    if not discrete:
        # Half follow the rows, and half the distinct values, which covers a thin tail.
        steps = np.linspace(0, 1, most // 2)
        by_mass = np.searchsorted(np.cumsum(mass)[:-1], (steps[:-1] + steps[1] / 2) * mass.sum())
        # Few knots must crowd towards the ends, or one straight piece would span each tail.
        ranks = steps if most == MAX_LEVELS else np.sin(np.pi / 2 * steps) ** 2
        by_rank = np.round(ranks * (len(values) - 1)).astype(int)
        values = values[np.union1d(by_mass, by_rank)]
    if len(values) > 1:  # outer knots let the modes go on beyond the background
        width = values[-1] - values[0]
        values = np.concatenate([[values[0] - width], values, [values[-1] + width]])
    return Axis(LINEAR, values, positions, weights, discrete)


def _label_axis(positions: np.ndarray, weights: np.ndarray) -> Axis:
    values, mass = _distinct(positions, weights)
    commonest = np.sort(np.argsort(-mass, kind="stable")[:MAX_LEVELS])
    return Axis(EXACT, values[commonest], positions, weights, len(values) <= MAX_LEVELS)


def _binned_axis(positions: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> Axis:
    present = np.append(positions[~np.isnan(positions)], edges[0])
    ends = [present.min(), max(np.nextafter(present.max(), np.inf), edges[-1])]
    return Axis(STEP, np.union1d(edges, ends), positions, weights, True)


def _read_bins(bins: Mapping[Any, Any] | None, game: Game) -> dict[int, np.ndarray]:
    if not isinstance(bins, Mapping | None):
        raise TypeError(f"bins must be a dict of column: edges; got {bins!r}.")
    schema, result = game.schema, {}
    for label, given in (bins or {}).items():
        column = column_position(label, game.data.table, "bins")
        player, edges = int(schema.owner[column]), np.asarray(given, float)
        if schema.kinds[column] != "numbers" or len(schema.members[player]) > 1:
            raise ValueError(f"bins[{label!r}] needs a numeric column that is in no group.")
        if edges.ndim != 1 or not 0 < len(edges) <= MAX_LEVELS or not (np.diff(edges) > 0).all():
            raise ValueError(
                f"bins[{label!r}] must be 1 to {MAX_LEVELS} increasing edges; got {given!r}."
            )
        result[player] = edges
    return result


def _extend(modes: np.ndarray, knots: np.ndarray, flat: bool) -> None:
    """Set the modes at the outer knots: level for a model of steps, and straight on otherwise."""
    last, reach = len(knots) - 2, max(1, (len(knots) - 2) // 4)
    for outer, end, inner in ((0, 1, 1 + reach), (last + 1, last, last - reach)):
        slope = 0 if flat else (modes[end] - modes[inner]) / (knots[end] - knots[inner])
        modes[outer] = modes[end] + slope * (knots[outer] - knots[end])


def _steepest_line(
    codes: np.ndarray, examples: np.ndarray, curves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the direction in a group's columns that best predicts the model's response."""
    sample = np.ma.masked_invalid(codes[examples])
    centre, spread = sample.mean(axis=0).filled(0), sample.std(axis=0).filled(0)
    spread[spread == 0] = np.inf
    standard = (sample.filled(centre) - centre) / spread
    response = linalg.svd(curves - curves.mean(axis=0), full_matrices=False)[0][:, 0]
    u, s, vt = linalg.svd(standard, full_matrices=False)
    # Ridge regression, with the penalty that generalised cross-validation prefers.
    shrink = s**2 / (s**2 + np.logspace(-12, 1, 27)[:, None] * (s[0] ** 2 or 1))
    misfit = ((response - (shrink * (u.T @ response)) @ u.T) ** 2).sum(axis=1)
    best = shrink[np.argmin(misfit / np.maximum(len(u) - 1 - shrink.sum(axis=1), 1e-3) ** 2)]
    return centre, vt.T @ (best / np.where(s > 0, s, 1) * (u.T @ response)) / spread


def _smooth(x: np.ndarray, curves: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Fit cubics, since a group's other directions make its curves look like noise on the line."""
    old_powers, new_powers = (np.vander((t - x.mean()) / (x.std() or 1), 4) for t in (x, new))
    return new_powers @ linalg.lstsq(old_powers, curves)[0]
