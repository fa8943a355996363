"""Format 2: the name of every entry in a saved file, and where its value lives in the code.

The names are written out here, so that no change to a class can change the format. An entry that
is added later needs a default in ``decode``; one that changes needs a version and a migration.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from .._data.schema import Schema
from .._fourier.basis import EXACT, LINEAR, Axes, Basis
from .._fourier.closed_form import ClosedForm
from .._fourier.expansion import Expansion
from .._fourier.fit import Fit
from .._fourier.grid import MAX_CELLS, ExactTable
from .._methods.fitted import Fitted
from .._methods.lookup import MANY_LEVELS, Lookup
from .._methods.sampling.calibration import Calibration, ControlError
from .._methods.sampling.network import Distilled
from .._methods.sampling.student import Encoder, Link, Student
from .archive import Entries
from .checks import check_tables
from .migrations import migrate

# A setting that a file lacks takes its default.
_SETTINGS = (
    *("output", "target", "measure", "feature_groups", "tol", "max_evals", "max_fit_evals"),
    *("distill", "n_jobs", "random_state", "verbose"),
)
_SURROGATE_SETTINGS = ("bins", "max_order", "max_atoms", "selection", "n_samples")


@dataclass(frozen=True)
class Identity:
    """Enough to recognise the background and the model, and too little to rebuild either."""

    seed: int
    digest: str  # of the distinct rows
    mean_rank: float  # of those rows, under their weights
    probe_index: np.ndarray
    probe_outputs: np.ndarray
    mean_output: np.ndarray


@dataclass(frozen=True)
class Saved:
    settings: dict[str, Any]  # of the explainer; "surrogate" has the surrogate's, or None
    output: str
    output_names: list[str]
    fitted: Fitted
    identity: Identity


def encode(saved: Saved) -> Entries:
    fitted, identity, expert = saved.fitted, saved.identity, saved.settings["surrogate"]
    fit, lookup, calibration = fitted.fit, fitted.lookup, fitted.calibration
    schema, axes = lookup.schema, fit.basis.axes
    knots, mass = _redacted(fit)
    entries = {
        "settings": _only(saved.settings, _SETTINGS),
        "surrogate.settings": expert and _only(expert, _SURROGATE_SETTINGS),
        "output": saved.output,
        "output_names": saved.output_names,
        "expected_value": lookup.expected_value,
        "columns.names": schema.columns,
        "columns.named": schema.named,
        "columns.text_labels": schema.text_labels,
        "columns.kinds": schema.kinds,
        "columns.owner": schema.owner,
        "columns.row_shape": schema.row_shape,
        "players": schema.players,
        "axes.kinds": axes.kinds,
        "axes.starts": axes.starts,
        "axes.knots": knots,
        "axes.mass": mass,
        "axes.direction": axes.direction,
        "axes.centre": axes.centre,
        "axes.discrete": fit.discrete,
        "modes.values": fit.basis.values,
        **_encode_modes("modes", fit.basis),
        **_encode_expansion("surrogate", fit.expansion),
        "surrogate.on_grid": fit.on_grid,
        "surrogate.truncated": fit.truncated,
        "surrogate.residual": fit.residual,
        "surrogate.squared_error": fitted.error.mean_square,
        "surrogate.relative_error": fitted.error.relative,
        **_encode_expansion("control", lookup.expansion),
        "control.means": lookup.closed_form.means,
        "grid.dividends": lookup.table and lookup.table.dividends,
        "identity.seed": identity.seed,
        "identity.digest": identity.digest,
        "identity.mean_rank": identity.mean_rank,
        "identity.probe_index": identity.probe_index,
        "identity.probe_outputs": identity.probe_outputs,
        "identity.mean_output": identity.mean_output,
    }
    if calibration is not None:
        entries |= {
            "calibration.typical": calibration.typical,
            "calibration.difficulty": calibration.difficulty,
            "calibration.within_share": calibration.within_share,
            "calibration.surprise": calibration.surprise,
            "calibration.within_surprise": calibration.within_surprise,
        }
    return entries | (_encode_network(fitted.distilled) if fitted.distilled else {})


def decode(version: int, entries: Entries) -> Saved:
    e = migrate(version, entries)
    schema = Schema(
        columns=e["columns.names"],
        named=e["columns.named"],
        text_labels=e["columns.text_labels"],
        kinds=e["columns.kinds"],
        players=e["players"],
        owner=e["columns.owner"],
        row_shape=e["columns.row_shape"] and tuple(e["columns.row_shape"]),
    )
    axes = Axes(
        kinds=e["axes.kinds"],
        starts=e["axes.starts"],
        knots=e["axes.knots"],
        mass=e["axes.mass"],
        direction=e["axes.direction"],
        centre=e["axes.centre"],
    )
    table = None if e["grid.dividends"] is None else ExactTable(e["grid.dividends"])
    fit = Fit(
        expansion=_decode_expansion(e, "surrogate", axes),
        basis=_decode_modes(e, "modes", axes),
        discrete=e["axes.discrete"],
        on_grid=e["surrogate.on_grid"],
        table=table,
        truncated=e["surrogate.truncated"],
        residual=e["surrogate.residual"],
    )
    control = ClosedForm(_decode_expansion(e, "control", axes), e["control.means"])
    calibration = None
    if "calibration.typical" in e:
        calibration = Calibration(
            typical=e["calibration.typical"],
            difficulty=e["calibration.difficulty"],
            within_share=e["calibration.within_share"],
            surprise=e["calibration.surprise"],
            within_surprise=e["calibration.within_surprise"],
        )
    fitted = Fitted(
        fit=fit,
        lookup=Lookup(schema, control, table, fit.truncated, e["expected_value"]),
        error=ControlError(e["surrogate.squared_error"], e["surrogate.relative_error"]),
        calibration=calibration,
        distilled=_decode_network(e, schema, axes) if "network.share" in e else None,
    )
    check_tables(fitted, len(e["output_names"]))
    identity = Identity(
        seed=e["identity.seed"],
        digest=e["identity.digest"],
        mean_rank=e["identity.mean_rank"],
        probe_index=e["identity.probe_index"],
        probe_outputs=e["identity.probe_outputs"],
        mean_output=e["identity.mean_output"],
    )
    expert = e["surrogate.settings"] and _only(e["surrogate.settings"], _SURROGATE_SETTINGS)
    settings = {**_only(e["settings"], _SETTINGS), "surrogate": expert}
    return Saved(settings, e["output"], e["output_names"], fitted, identity)


def _only(settings: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in names}


def _encode_modes(prefix: str, basis: Basis) -> Entries:
    return {
        f"{prefix}.player": basis.player,
        f"{prefix}.rank": basis.rank,
        f"{prefix}.starts": basis.starts,
    }


def _decode_modes(e: Entries, prefix: str, axes: Axes) -> Basis:
    return Basis(
        axes=axes,
        player=e[f"{prefix}.player"],
        rank=e[f"{prefix}.rank"],
        starts=e[f"{prefix}.starts"],
        values=e["modes.values"],
    )


def _encode_expansion(prefix: str, expansion: Expansion) -> Entries:
    return {
        **_encode_modes(f"{prefix}.modes", expansion.basis),
        f"{prefix}.atoms": expansion.atoms,
        f"{prefix}.coef": expansion.coef,
        f"{prefix}.intercept": expansion.intercept,
    }


def _decode_expansion(e: Entries, prefix: str, axes: Axes) -> Expansion:
    return Expansion(
        basis=_decode_modes(e, f"{prefix}.modes", axes),
        atoms=e[f"{prefix}.atoms"],
        coef=e[f"{prefix}.coef"],
        intercept=e[f"{prefix}.intercept"],
    )


def _encode_network(distilled: Distilled) -> Entries:
    student = distilled.student
    encoder, link = student.encoder, student.link
    return {
        "network.share": distilled.share,
        "network.columns": encoder.columns,
        "network.centre": encoder.centre,
        "network.spread": encoder.spread,
        "network.gaps": encoder.gaps,
        **_encode_modes("network.modes", encoder.modes),
        "network.depth": len(student.layers),
        **{f"network.layer{depth}": layer for depth, layer in enumerate(student.layers)},
        "network.offset": link.offset,
        "network.scale": link.scale,
        "network.bounded": link.bounded,
    }


def _decode_network(e: Entries, schema: Schema, axes: Axes) -> Distilled:
    encoder = Encoder(
        schema=schema,
        columns=e["network.columns"],
        centre=e["network.centre"],
        spread=e["network.spread"],
        gaps=e["network.gaps"],
        modes=_decode_modes(e, "network.modes", axes),
    )
    layers = tuple(e[f"network.layer{depth}"] for depth in range(e["network.depth"]))
    link = Link(offset=e["network.offset"], scale=e["network.scale"], bounded=e["network.bounded"])
    return Distilled(Student(encoder, layers, link), e["network.share"])


def _redacted(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Give the knots and masses, without what they show of the data and no result needs."""
    axes = fit.basis.axes
    knots, sizes = axes.knots.copy(), np.add.reduceat(axes.mass > 0, axes.starts[:-1], dtype=int)
    if fit.discrete.all() and prod(sizes.tolist()) <= MAX_CELLS:
        return axes.knots, axes.mass  # a grid's tables and bounds need it all
    for player in np.setdiff1d(np.flatnonzero(sizes > MANY_LEVELS), fit.basis.player):
        inner = knots[axes.levels(player)][:-2]  # of an identifier that the model ignores
        inner = inner[1:-1] if axes.kinds[player] == LINEAR else inner
        low, high = (0, 1) if axes.kinds[player] == EXACT else (inner[0], inner[-1])
        inner[:] = np.linspace(low, high, len(inner))
    # Distinct sample weights would tell which knots of different columns share a row.
    return knots, (axes.mass > 0).astype(float)
