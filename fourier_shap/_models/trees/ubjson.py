"""A reader for Universal Binary JSON (ubjson.org), as far as XGBoost writes it."""

import struct
from typing import Any

import numpy as np

_CODES = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_NUMBERS = {ord(marker): struct.Struct(">" + code) for marker, code in _CODES.items()}
_DTYPES = {ord(marker): np.dtype(">" + code) for marker, code in _CODES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_STRING, _ARRAY, _OBJECT, _END, _TYPE, _COUNT = b"S[{}$#"


def loads(data: bytes) -> Any:
    """Decode a document. Arrays of one type come as views of ``data``."""
    return _value(data, 0)[0]


def _number(data: bytes, at: int) -> tuple[Any, int]:
    layout = _NUMBERS[data[at]]
    return layout.unpack_from(data, at + 1)[0], at + 1 + layout.size


def _string(data: bytes, at: int) -> tuple[str, int]:
    size, at = _number(data, at)
    return data[at : at + size].decode(), at + size


def _value(data: bytes, at: int) -> tuple[Any, int]:
    marker = data[at]
    if marker == _ARRAY and data[at + 1] == _TYPE:
        dtype = _DTYPES[data[at + 2]]
        size, at = _number(data, at + 4)
        return np.frombuffer(data, dtype, size, at), at + size * dtype.itemsize
    if marker == _ARRAY and data[at + 1] == _COUNT:
        size, at = _number(data, at + 2)
        items = [None] * size
        for i in range(size):
            items[i], at = _value(data, at)
        return items, at
    if marker == _OBJECT:
        fields, at = {}, at + 1
        while data[at] != _END:
            key, at = _string(data, at)
            fields[key], at = _value(data, at)
        return fields, at + 1
    if marker == _STRING:
        return _string(data, at + 1)
    return (_CONSTANTS[marker], at + 1) if marker in _CONSTANTS else _number(data, at)
