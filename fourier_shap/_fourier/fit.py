"""From a model and its background to an expansion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from .._models.game import Game
from .._runtime import progress_bar
from .basis import STEP, Basis
from .expansion import Expansion
from .grid import Cells, ExactTable, exact_expansion, fits_on_grid, grid_levels
from .learn_basis import Axis, count_curves, lay_axes, learn_basis
from .sparse_fit import HELD_OUT, MOST_PRODUCTS, STAGES, LeastSquares, grow_greedily, grow_in_stages

MAX_ATOMS = 8192
MAX_ORDER = 12
MAX_DESIGN = 2**27  # atoms (or features) times fitting rows
_DEFAULT_ORDER = 8
_INDEPENDENT_SHARE = 0.2
_N_BIN_CHECKS = 2**12
_DRAWN_CELLS = 2**22  # of the fitting rows, at once
# Of a limited budget, the basis may take this share; and a fit needs so many rows for each atom.
_BASIS_SHARE, _LEAST_ROWS_PER_ATOM, _LEAST_ROWS = 0.4, 8, 256


@dataclass(frozen=True)
class Settings:
    bins: Mapping[Any, Any] | None
    max_order: int | None
    max_atoms: int | None
    selection: str
    n_samples: int | None
    distill: bool | str = False


@dataclass(frozen=True)
class Fit:
    expansion: Expansion
    basis: Basis  # with the modes that no atom uses
    discrete: np.ndarray  # (n_players,) whether the levels list every value of the background
    on_grid: bool  # the coefficients are exact for the model at the grid's cells
    table: ExactTable | None  # where the grid is the model
    truncated: bool  # the expansion leaves out some of the grid's atoms
    residual: np.ndarray  # (n_outputs,) mean square of model - expansion


def takes_grid(game: Game, settings: Settings) -> bool:
    """Tell whether the surrogate would be exact on a grid."""
    return _on_grid(game, settings, lay_axes(game, settings.bins), np.inf)


def _on_grid(game: Game, settings: Settings, axes: list[Axis], budget: float) -> bool:
    if settings.selection != "auto" or not fits_on_grid(axes, game.n_outputs):
        return False
    binned = np.array([axis.kind == STEP for axis in axes])
    affordable = prod(len(axis.used) for axis in axes) + _N_BIN_CHECKS * binned.any() <= budget
    return bool(affordable) and game.data.codes_suffice(np.flatnonzero(~binned))


def fit_expansion(game: Game, settings: Settings, budget: float = np.inf) -> Fit | None:
    """Fit within a ``budget`` of evaluations; give None if that is too small for any fit."""
    if budget < _LEAST_ROWS:
        return None
    rng, axes = game.rng("fit"), lay_axes(game, settings.bins)
    n_curves, spent = count_curves(game, axes, _BASIS_SHARE * budget)
    on_grid = _on_grid(game, settings, axes, budget - spent)
    n_atoms, n_samples = (
        (0, 0) if on_grid else _count_atoms_and_rows(game, settings, budget - spent)
    )
    if not n_curves:
        return None
    basis, strength, axes = learn_basis(game, axes, n_curves, on_grid, rng)
    examples, discrete = [a.examples for a in axes], np.array([a.discrete for a in axes])
    if on_grid:
        cells = Cells(examples)
        values = game.evaluate_data(cells, "Evaluating the grid").reshape(*cells.shape, -1)
        whole = exact_expansion(values, basis, game.noise)
        kept = whole.strongest(settings.max_atoms, settings.max_order)
        dropped = np.delete(whole.coef, kept, axis=0)
        exact = STEP not in basis.axes.kinds or constant_in_bins(game, basis, values)
        table = ExactTable.from_values(values, basis.axes, game) if exact else None
        residual = (dropped**2).sum(axis=0)
        return Fit(whole.subset(kept), basis, discrete, True, table, len(dropped) > 0, residual)

    # The weakest modes of a wide table could never be chosen, and would take gigabytes.
    priority = np.where(basis.rank == 1, np.inf, strength)
    usable = np.sort(np.argsort(-priority, kind="stable")[: max(512, game.n_players)])
    candidates = basis.select(usable)
    index = np.empty((n_samples, game.n_players), np.int32)
    for batch in gen_batches(n_samples, max(_DRAWN_CELLS // game.n_players, 1)):
        index[batch] = _fitting_rows(game, examples, batch.stop - batch.start, rng)
    outputs = game.evaluate_data(index, "Sampling the model")
    modes = [_modes_at(game, candidates, rows) for rows in np.split(index, [n_samples // HELD_OUT])]
    del index  # as large as the modes
    order = min(settings.max_order or _DEFAULT_ORDER, game.n_players)
    fit = LeastSquares(candidates, modes, outputs, n_atoms, order)
    grow = grow_in_stages if settings.selection == "staged" else grow_greedily
    with progress_bar(game.rules.verbose, "Choosing atoms", n_atoms, "atom") as bar:
        for _ in grow(fit, strength[usable]):
            bar.update(len(fit.atoms) - 1 - bar.n)
    return Fit(fit.expansion(), basis, discrete, False, None, False, fit.held_mse)


def _count_atoms_and_rows(game: Game, settings: Settings, budget: float) -> tuple[int, int]:
    """Count the atoms and the fitting rows, and refuse a fit that would not fit in memory."""
    wide = game.n_players + min(game.n_players, MOST_PRODUCTS)
    # A small background is swept whole for each row, which leaves less for atoms to save.
    greedy = max(640 if len(game.background) <= 256 else 1024, wide)
    n_atoms = settings.max_atoms or (sum(STAGES) if settings.selection == "staged" else greedy)
    most = MAX_DESIGN // max(n_atoms, 4 * game.n_players, 1024)
    n_samples = settings.n_samples or min(int(np.clip(32 * n_atoms, 2**13, 2**15)), most)
    if n_atoms > MAX_ATOMS or n_samples > most or (settings.max_order or 0) > MAX_ORDER:
        raise ValueError(
            f"A sparse fit of {n_atoms:,} atoms to {n_samples:,} rows is past the limits: "
            f"max_atoms <= {MAX_ATOMS:,}, max_order <= {MAX_ORDER}, and, for this many atoms and "
            f"features, n_samples <= {most:,}."
        )
    if n_samples > budget:
        return min(n_atoms, int(budget) // _LEAST_ROWS_PER_ATOM), int(budget)
    return n_atoms, n_samples


def _fitting_rows(
    game: Game, examples: list[np.ndarray], n: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw the rows that the game visits. The data rows alone would leave atoms undetermined."""
    index = game.data.draw(rng, (n, game.n_players))
    if game.rules.joint:
        # Some cells stay independent, or the fit would learn the background's rows by heart.
        mixed = rng.random(index.shape, np.float32) > _INDEPENDENT_SHARE
        index[mixed] = game.data.mixtures(n, rng)[mixed]
    # Some rows take one player at a level drawn uniformly, or rare levels would go unseen.
    rows = np.arange(0, n, 10)
    players = rng.integers(game.n_players, size=len(rows))
    counts = np.array([len(levels) for levels in examples])
    chosen = (np.cumsum(counts) - counts)[players] + rng.integers(counts[players])
    index[rows, players] = np.concatenate(examples)[chosen]
    return index


def _modes_at(game: Game, basis: Basis, index: np.ndarray) -> np.ndarray:
    modes = np.empty((len(basis), len(index)), np.float32)
    for start in range(0, len(index), game.batch_size):
        batch = slice(start, start + game.batch_size)
        places = basis.axes.locate(game.schema, game.data.codes_of(index[batch]))
        modes[:, batch] = basis.evaluate(places, np.float32)
    return modes


def constant_in_bins(game: Game, basis: Basis, values: np.ndarray) -> bool:
    """Tell whether the model, at the background's own values, agrees with their cells."""
    schema, data = game.schema, game.data
    index = game.rng("bins").integers(
        len(data), size=(_N_BIN_CHECKS, game.n_players), dtype=np.int32
    )
    places = basis.axes.locate(schema, game.data.codes_of(index))
    cells = values[tuple(grid_levels(basis.axes, places))]
    return game.fingerprint.agrees(game.evaluate_data(index), cells)
