"""Moving the arrays of attributes out of a root's JSON, and back.

As plain bytes they compress better than as base64, and cost next to nothing where the root holds a skeleton that
has them too.
"""

import base64
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tcompress.codec import wire
from tcompress.container.format.attributes import DTYPE, parse_dtype


def take_out(values: list[Any], like: bytes) -> tuple[str, bytes]:
    """Put null for each array's base64, and return a byte order and the arrays in it: the one that `like` has."""
    arrays = []
    for form in _array_forms(values):
        arrays.append(np.frombuffer(base64.b64decode(form[2]), form[0]))
        form[2] = None
    longest = max(arrays, key=lambda array: array.nbytes, default=np.empty(0))
    order = ">" if _in_order(longest, "<") not in like and _in_order(longest, ">") in like else "<"
    return order, b"".join(_in_order(array, order) for array in arrays)


def put_back(values: list[Any], order: Any, reader: wire.Reader) -> None:
    """Undo `take_out`; raises ValueError or TypeError on anything that it cannot have made."""
    if order not in ("<", ">"):
        raise ValueError("the arrays have no byte order")
    for form in _array_forms(values):
        dtype, shape = parse_dtype(form[0]).newbyteorder(order), form[1] or ()
        if not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError("an array has no shape")
        array = np.frombuffer(reader.take(math.prod(shape) * dtype.itemsize), dtype)
        form[2] = base64.b64encode(_in_order(array, "<")).decode("ascii")


def _in_order(array: np.ndarray, order: Any) -> bytes:
    return array.astype(array.dtype.newbyteorder(order)).tobytes()


def _array_forms(value: Any) -> Iterator[list[Any]]:
    """Yield the [dtype, shape, base64] of each array in a value's JSON, in the order of the text."""
    match value:
        case {"array": [str(dtype), _, _] as form} if DTYPE.fullmatch(dtype):
            yield form  # type: ignore[misc]
        case {"map": dict(items)}:
            yield from _array_forms(list(items.values()))
        case list():
            for item in value:
                if not isinstance(item, str):
                    yield from _array_forms(item)
