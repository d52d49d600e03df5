"""The calls that read a file: shapes, boxes and attributes."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from tcompress.api.reading import File, Variable
from tcompress.base.arrays import Array, is_numeric
from tcompress.base.boxes import Box, Shape
from tcompress.capi.arguments import Arguments
from tcompress.capi.options import parse_options
from tcompress.errors import InputError

_SLAB_BYTES = 1 << 27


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
    if not box.size:
        return
    for slab in slabs_of_chunks(box, variable.chunk_shape, _SLAB_BYTES // variable.dtype.itemsize):
        values = _converted(np.asarray(variable[slab.key]), target.dtype, repr(variable.name))
        target.part(slab.relative_to(box)).store(values)


def slabs_of_chunks(box: Box, chunk_shape: Shape, cells: int, axis: int = 0) -> Iterator[Box]:
    """Cut a box between chunks into parts of about so many cells, so that the helper holds little of a large one.

    >>> print(*slabs_of_chunks(Box((3, 0), (5, 30)), (4, 10), 80))
    [3:4, 0:30] [4:8, 0:20] [4:8, 20:30]
    """
    if box.size <= cells or axis == len(chunk_shape):
        yield box
        return
    length = chunk_shape[axis]
    first, stop = box.start[axis], box.stop[axis]
    step = length * max(1, cells // (length * box.size // box.shape[axis]))
    for low, high in pairwise([first, *range(first - first % length + step, stop, step), stop]):
        yield from slabs_of_chunks(box.along(axis, low, high), chunk_shape, cells, axis + 1)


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
