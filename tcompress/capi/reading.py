"""The calls that read a file: shapes, boxes and attributes."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from tcompress.api.reading import File, Variable
from tcompress.base.arrays import Array, is_numeric
from tcompress.base.boxes import Box
from tcompress.capi.arguments import Arguments
from tcompress.capi.options import parse_options
from tcompress.errors import InputError

_SLAB_BYTES = 1 << 26


def shape(file: File, arguments: Arguments) -> int:
    name, room = arguments.request.name, arguments.request.number
    lengths = arguments.turned(_variable(file, name).shape)
    if len(lengths) > room:
        raise InputError(f"{name!r} has {len(lengths)} axes, but there is room for only {room}")
    _store(arguments, np.array(lengths, arguments.dtype))
    return len(lengths)


def read(file: File, arguments: Arguments) -> None:
    variable, options = _variable(file, arguments.request.name), parse_options(arguments.request.text)
    count, extents = arguments.axes("count"), arguments.axes("extents")
    # A Fortran array may lack the variable's last axes, as one step of a stream does.
    absent = 0 if extents is None else max(variable.ndim - len(extents), 0)
    ghosts = arguments.ghosts(options, variable.ndim if extents is None else len(extents))
    if options:
        raise InputError(f"unknown argument {next(iter(options))}; the only option of reading is ghosts")
    if count is None and (interior := arguments.interior(ghosts)) is not None:
        count = (1,) * absent + interior
    if count is None:
        raise InputError("count is NULL")
    box = arguments.box(variable.shape, count)
    target = arguments.array(arguments.dtype, box.shape, ((0, 0),) * absent + ghosts)
    for slab in _slabs(variable, box):
        values = _converted(np.asarray(variable[slab.key]), target.dtype, repr(variable.name))
        target.part(slab.relative_to(box)).store(values)


def _slabs(variable: Variable, box: Box) -> list[Box]:
    """Cut a box between its chunks along the first axis, so that the helper holds only a part of a large one."""
    if not box.size or not box.shape:
        return [box] * box.size
    length = variable.chunk_shape[0]
    length *= max(1, _SLAB_BYTES // (length * box.size // box.shape[0] * variable.dtype.itemsize))
    first, stop = box.start[0], box.stop[0]
    cuts = [first, *range(first - first % length + length, stop, length), stop]
    return [box.along(0, low, high) for low, high in pairwise(cuts)]


def attrs_of(file: File, variable: str) -> Mapping[str, Any]:
    return _variable(file, variable).attrs if variable else file.attrs


def get_attr(attrs: Mapping[str, Any], arguments: Arguments) -> None:
    name, count = arguments.request.name, arguments.request.number
    values = _converted(np.ravel(_attribute(attrs, name)), arguments.dtype, f"the attribute {name!r}")
    if values.size != count:
        raise InputError(f"the attribute {name!r} has {values.size} values, not {count}")
    _store(arguments, values)


def get_attr_text(attrs: Mapping[str, Any], arguments: Arguments) -> None:
    name, room = arguments.request.name, arguments.request.number
    if not isinstance(text := _attribute(attrs, name), str | bytes):
        raise InputError(f"the attribute {name!r} is not text")
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    data = data.ljust(room) if arguments.request.is_fortran else data + b"\0"
    if len(data) > room:
        raise InputError(f"the attribute {name!r} needs room for {len(data)} bytes, not {room}")
    _store(arguments, np.frombuffer(data, "u1"))


def _variable(file: File, name: str) -> Variable:
    if name not in file:
        raise InputError(f"the file had no variable {name!r} at its last flush")
    return file[name]


def _attribute(attrs: Mapping[str, Any], name: str) -> Any:
    if name not in attrs:
        raise InputError(f"there is no attribute {name!r}")
    return attrs[name]


def _store(arguments: Arguments, values: Array) -> None:
    arguments.array(values.dtype, values.shape).store(values)


def _converted(values: Array, dtype: np.dtype, what: str) -> Array:
    """Return values in the caller's type. Only floats may round, and only to floats."""
    if values.dtype == dtype:
        return values
    if is_numeric(values.dtype) and (values.dtype.kind != "c" or dtype.kind == "c"):
        with np.errstate(all="ignore"):
            converted = values.astype(dtype)
            if values.dtype.kind in "fc" and dtype.kind in "fc":
                fits = np.array_equal(np.isinf(converted), np.isinf(values))
            else:  # both ways, since a comparison of two types may itself round
                fits = np.array_equal(converted, values) and np.array_equal(converted.real.astype(values.dtype), values)
        if fits:
            return converted
    raise InputError(f"{what} has values of {values.dtype} that {dtype} cannot hold")
