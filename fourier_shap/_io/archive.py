"""The saved file: a zip of ``.npy`` arrays and one JSON header.

Format 1 stores each dataclass below ``Saved`` field by field, under its dotted path. Renaming a
field therefore needs a new version and a migration.
"""

from __future__ import annotations

import hashlib
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Any, get_args, get_type_hints

import numpy as np

from .._data.codes import hash_rows
from .._data.tables import as_table, select_columns
from .._fourier.basis import EXACT, LINEAR
from .._fourier.fit import Fit
from .._fourier.grid import MAX_CELLS
from .._methods.lookup import MANY_LEVELS, Reader
from .._methods.sampling.calibration import Calibration
from .._methods.sampling.permutations import Walker
from .._models.game import Game, Rows
from .._runtime import is_fitted
from .checks import check_tables

FORMAT, VERSION = "fourier-shap explainer", 1
MAX_BYTES = 2**30  # of the arrays, unpacked
_MAX_HEADER = 2**26
_HEADER = "header.json"


@dataclass(frozen=True)
class Witness:
    """Enough to recognise the background and the model, and too little to rebuild either."""

    seed: int
    digest: str  # of the distinct rows
    mean_rank: float  # of those rows, under their weights
    probe_index: np.ndarray
    probe_outputs: np.ndarray
    mean_output: np.ndarray


@dataclass(frozen=True)
class Saved:
    settings: dict[str, Any]
    output: str
    output_names: list[str]
    fit: Fit
    reader: Reader
    calibration: Calibration
    witness: Witness


def witness_of(walker: Walker) -> Witness:
    game = walker.game
    mean_output = game.background.weights @ walker.background_outputs
    return Witness(
        game.seed, *_identify(game.data), game.probe_index, game.probe_outputs, mean_output
    )


def reconnect(saved: Saved, estimator: Any, background: Any, sample_weight: Any) -> Walker:
    """Join saved tables to the model and the background, which must be those of the fit."""
    schema, witness, params = saved.reader.schema, saved.witness, saved.settings["surrogate"]
    table = select_columns(as_table(background), schema.columns)
    schema.check(table, "the saved explainer", positional=False)
    data = Rows.distinct(table, schema, sample_weight)
    digest, mean_rank = _identify(data)
    if digest != witness.digest or not np.isclose(mean_rank, witness.mean_rank, rtol=1e-11, atol=0):
        raise ValueError(
            "background is not the one that the explainer was fitted on: its rows or their "
            "sample_weight differ."
        )
    if not is_fitted(estimator):
        raise ValueError("estimator is not fitted. Pass the model that was explained.")
    game = Game(estimator, saved.output, params["measure"], schema, data, witness.seed)
    outputs, _ = game.all_outputs(params["n_jobs"], params["verbose"])
    probed = game.evaluate(data.table, witness.probe_index.clip(0, len(data) - 1))
    same = game.agrees(probed, witness.probe_outputs)
    # The product measure's background is drawn afresh, and NumPy may change how.
    if same and game.measure == "joint":
        same = game.agrees((data.weights @ outputs)[None], witness.mean_output[None])
    if not same:
        raise ValueError("estimator is not the model that was explained: its outputs differ.")
    return Walker(game, saved.reader.closed_form.expansion, outputs)


def write_file(path: str | os.PathLike[str], saved: Saved) -> None:
    """Write beside the target and then rename, so that a failure leaves the old file whole."""
    # The reader has the table, which need not be there twice.
    entries = dict(_flatten(replace(saved, fit=replace(saved.fit, table=None)), ""))
    for name, value in _redacted(saved.fit).items():
        entries.update({key: value for key in entries if key.endswith(f".axes.{name}")})
    arrays = {name: value for name, value in entries.items() if isinstance(value, np.ndarray)}
    _check_size(sum(array.nbytes + 128 for array in arrays.values()), "The explainer")
    plain = {name: value for name, value in entries.items() if name not in arrays}
    header = json.dumps({"format": FORMAT, "version": VERSION, "fields": _to_json(plain)})
    target = Path(path).resolve()
    partial = target.with_name(f"{target.name[:100]}.{uuid.uuid4().hex[:12]}.part")
    try:
        with partial.open("xb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(_HEADER, header)
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w") as member:
                        np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _redacted(fit: Fit) -> dict[str, np.ndarray]:
    """Leave out what the axes show of the data and no result needs."""
    axes = fit.basis.axes
    knots, sizes = axes.knots.copy(), np.add.reduceat(axes.mass > 0, axes.starts[:-1], dtype=int)
    if fit.discrete.all() and prod(sizes.tolist()) <= MAX_CELLS:
        return {}  # a grid's tables and bounds need it all
    for player in np.setdiff1d(np.flatnonzero(sizes > MANY_LEVELS), fit.basis.player):
        inner = knots[axes.levels(player)][:-2]  # of an identifier that the model ignores
        inner = inner[1:-1] if axes.kinds[player] == LINEAR else inner
        low, high = (0, 1) if axes.kinds[player] == EXACT else (inner[0], inner[-1])
        inner[:] = np.linspace(low, high, len(inner))
    # Distinct sample weights would tell which knots of different columns share a row.
    return {"knots": knots, "mass": (axes.mass > 0).astype(float)}


class _Refused(ValueError):
    """A file that is whole, but that we will not read."""


def read_file(path: str | os.PathLike[str]) -> Saved:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_size(sum(info.file_size for info in archive.infolist()), str(path))
                entries = _read_header(archive, path)
                for info in archive.infolist():
                    if info.filename != _HEADER:
                        entries[info.filename.removesuffix(".npy")] = _read_array(archive, info)
            saved: Saved = _rebuild(Saved, entries, "")
            check_tables(saved.fit, saved.reader, saved.calibration, len(saved.output_names))
            _check_settings(saved.settings)
        except _Refused as error:
            raise ValueError(str(error)) from None
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is damaged, or is not a file that FourierShapExplainer.save wrote "
                f"({type(error).__name__}: {error})."
            ) from error
    return replace(saved, fit=replace(saved.fit, table=saved.reader.table))


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, TokenError, SyntaxError),
    *(ValueError, LookupError, TypeError, AttributeError),
)


def _identify(data: Rows) -> tuple[str, float]:
    digest = hashlib.sha256(hash_rows(data.codes).astype("<u8").tobytes()).hexdigest()
    return digest, float(data.weights @ np.sqrt(np.arange(1, len(data) + 1)))


def _check_size(size: int, subject: str) -> None:
    if size > MAX_BYTES:
        raise _Refused(f"{subject} holds {size:,} bytes, and the limit of a file is {MAX_BYTES:,}.")


def _check_settings(settings: dict[str, Any]) -> None:
    expected = {
        *("estimator", "output", "measure", "feature_groups", "bins", "max_order", "max_atoms"),
        *("selection", "n_samples", "n_jobs", "random_state", "verbose"),
    }
    if (
        settings.keys() != {"tol", "max_evals", "own_surrogate", "surrogate"}
        or settings["surrogate"].keys() != expected
    ):
        raise ValueError("its settings are not those of an explainer")


def _read_header(archive: zipfile.ZipFile, path: Any) -> dict[str, Any]:
    with archive.open(_HEADER) as member:
        header = json.loads(member.read(_MAX_HEADER), object_hook=_from_json)
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > VERSION:
        raise _Refused(
            f"{path} has format version {header['version']}, and this release reads up to "
            f"{VERSION}. Upgrade fourier-select."
        )
    return dict(header["fields"])


def _read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(info) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError(f"{info.filename} is not of the size that it states")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    return np.require(array, array.dtype.newbyteorder("="), "C")


def _flatten(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if is_dataclass(value):
        for field in fields(value):
            yield from _flatten(getattr(value, field.name), f"{prefix}{field.name}.")
    else:
        yield prefix[:-1], value


def _rebuild(hint: Any, entries: dict[str, Any], prefix: str) -> Any:
    kind = next(
        (k for k in (hint, *get_args(hint)) if isinstance(k, type) and is_dataclass(k)), None
    )
    if kind is None or prefix[:-1] in entries:
        return entries[prefix[:-1]]
    hints = get_type_hints(kind)
    return kind(*(_rebuild(hints[f.name], entries, f"{prefix}{f.name}.") for f in fields(kind)))


def _to_json(value: Any) -> Any:
    """Write dicts as pairs, so that keys that are numbers stay numbers."""
    if isinstance(value, Mapping):
        return {"pairs": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    if isinstance(value, np.generic):
        return _to_json(value.item())
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, np.random.RandomState):
        return None  # its draw is kept as the witness's seed
    return [_to_json(item) for item in value] if np.iterable(value) else str(value)


def _from_json(value: dict[str, Any]) -> Any:
    if value.keys() != {"pairs"}:
        return value
    return {tuple(key) if isinstance(key, list) else key: item for key, item in value["pairs"]}
