"""A zip of ``.npy`` arrays and one JSON header, which together hold named entries."""

from __future__ import annotations

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeVar

import numpy as np

FORMAT, VERSION = "fourier-shap explainer", 2
MAX_BYTES = 2**30  # of the arrays, unpacked
_MAX_HEADER = 2**26
_HEADER = "header.json"

Entries = dict[str, Any]
Decoded = TypeVar("Decoded")


def write_archive(path: str | os.PathLike[str], entries: Entries) -> None:
    """Write beside the target and then rename, so that a failure leaves the old file whole."""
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


class _Refused(ValueError):
    """A file that is whole, but that we will not read."""


def read_archive(
    path: str | os.PathLike[str], decode: Callable[[int, Entries], Decoded]
) -> Decoded:
    """Give ``decode(version, entries)``. Whatever goes wrong in either means a damaged file."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_size(sum(info.file_size for info in archive.infolist()), str(path))
                version, entries = _read_header(archive, path)
                for info in archive.infolist():
                    if info.filename != _HEADER:
                        entries[info.filename.removesuffix(".npy")] = _read_array(archive, info)
            return decode(version, entries)
        except _Refused as error:
            raise ValueError(str(error)) from None
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is damaged, or is not a file that FourierShapExplainer.save wrote "
                f"({type(error).__name__}: {error})."
            ) from error


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, TokenError, SyntaxError),
    *(ValueError, LookupError, TypeError, AttributeError),
)


def _check_size(size: int, subject: str) -> None:
    if size > MAX_BYTES:
        raise _Refused(f"{subject} holds {size:,} bytes, and the limit of a file is {MAX_BYTES:,}.")


def _read_header(archive: zipfile.ZipFile, path: Any) -> tuple[int, Entries]:
    with archive.open(_HEADER) as member:
        header = json.loads(member.read(_MAX_HEADER), object_hook=_from_json)
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > VERSION:
        raise _Refused(
            f"{path} has format version {header['version']}, and this release reads up to "
            f"{VERSION}. Upgrade fourier-select."
        )
    return header["version"], dict(header["fields"])


def _read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(info) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError(f"{info.filename} is not of the size that it states")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    return np.require(array, array.dtype.newbyteorder("="), "C")


def _to_json(value: Any) -> Any:
    """Write dicts as pairs, so that keys that are numbers stay numbers."""
    if isinstance(value, Mapping):
        return {"pairs": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    if isinstance(value, np.generic):
        return _to_json(value.item())
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, np.random.RandomState):
        return None  # its draw is kept as the seed of the identity
    return [_to_json(item) for item in value] if np.iterable(value) else str(value)


def _from_json(value: dict[str, Any]) -> Any:
    if value.keys() != {"pairs"}:
        return value
    return {tuple(key) if isinstance(key, list) else key: item for key, item in value["pairs"]}
