"""Attribute values to JSON and back, with their types and their order."""

import base64
import math
import re
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from tcompress.base.arrays import storable
from tcompress.base.limits import MAX_NESTING
from tcompress.errors import InputError

DTYPE = re.compile(r"[<|]([biufcSU][0-9]{1,9}|[Mm]8(\[[0-9]{0,9}[A-Za-z]{1,2}\])?)")


class Storable(MutableMapping[str, Any]):
    """A view of a dictionary that refuses at once what would otherwise fail the commit, and lose its steps."""

    def __init__(self, items: dict[str, Any], name: str) -> None:
        self._items, self._name = items, name

    def __setitem__(self, key: str, value: Any) -> None:
        to_json({key: value}, self._name)
        self._items[key] = value

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __delitem__(self, key: str) -> None:
        del self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


def to_json(value: Any, where: str = "attrs", depth: int = 0) -> Any:
    """Return plain JSON data. Whatever JSON lacks becomes an object with one key, which names the type."""
    if depth > MAX_NESTING:
        raise InputError(f"{where} is nested more than {MAX_NESTING} deep")
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        value = value.tolist()
    if isinstance(value, np.ndarray | np.number | np.bool_ | np.datetime64):
        array = np.asarray(value, storable(value.dtype).newbyteorder("<"))
        shape = array.shape if isinstance(value, np.ndarray) else None
        return {"array": [array.dtype.str, shape, _text(array.tobytes())]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return {"bytes": _text(value)}
    if isinstance(value, list | tuple):
        return [to_json(item, where, depth + 1) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"map": {key: to_json(item, f"{where}[{key!r}]", depth + 1) for key, item in value.items()}}
    raise InputError(
        f"{where} cannot be stored: it is a {type(value).__name__}, and not text, numbers, "
        "an array, a list or a dictionary with text for keys"
    )


def from_json(data: Any, depth: int = 0) -> Any:
    """Undo `to_json`; raises ValueError or TypeError on anything that it cannot have made."""
    if depth > MAX_NESTING:
        raise ValueError("an attribute is nested too deeply")
    match data:
        case list():
            return [from_json(item, depth + 1) for item in data]
        case {"array": [str(dtype), shape, str(text)]}:
            stored = parse_dtype(dtype)
            array = np.frombuffer(base64.b64decode(text), stored.newbyteorder("<")).astype(stored)
            return array.reshape(())[()] if shape is None else array.reshape(shape)
        case {"float": str(text)}:
            return float(text)
        case {"bytes": str(text)}:
            return base64.b64decode(text)
        case {"map": dict(items)}:
            return {key: from_json(item, depth + 1) for key, item in items.items()}
        case dict():
            raise ValueError("an attribute is of no known type")
    return data


def parse_dtype(text: str) -> np.dtype:
    if not DTYPE.fullmatch(text):
        raise ValueError(f"{text!r} names no dtype")
    return storable(text)


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")
