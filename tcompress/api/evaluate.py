"""Values between a mesh's nodes, from the functional model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tcompress.api.reading import Variable, stored
from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.container.format import blob
from tcompress.container.read.selection import Indexer
from tcompress.errors import InputError
from tcompress.tensors.checks import real_array

Chunks = list[tuple[Box, Callable[[], Any]]]  # each chunk's place, and how to parse it


def evaluate(source: Variable | bytes, points: ArrayLike, *, index: Any = (), coords: ArrayLike | None = None) -> Array:
    """Evaluate values that were encoded with `coords` and `method="functional"` at other points.

    No error bound applies: the corrections that keep it exist only at the nodes. A point outside the
    nodes' bounding box gets the value at the nearest point of the box, and one with a NaN gets NaN.

    Args:
        source: a variable of an open file, or the bytes from `encode`, which need their `coords`.
        points: of shape (..., d).
        coords: the points of the mesh, for bytes.
        index: selects along the axes before the mesh's, as in NumPy.

    Returns:
        float64 values, with the selected leading axes and then those of the points.
    """
    shape, nodes, chunks = _contents(source, coords)
    if nodes is None:
        raise InputError("only values that were encoded with coords can be evaluated at other points")
    places, leading = real_array(points, "points"), shape[: 1 - nodes.ndim]
    if places.shape[-1:] != nodes.shape[-1:]:
        raise InputError(f"points must have shape (..., {nodes.shape[-1]}), not {places.shape}")
    flat = places.reshape(-1, nodes.shape[-1])
    key = index if isinstance(index, tuple) else (index,)
    key += () if any(part is ... for part in key) else (...,)
    indexer = Indexer((*key, slice(None)), (*leading, len(flat)))
    out = np.full(indexer.shape, np.nan)
    for box, parse in chunks:
        if box.shape[len(leading) :] != nodes.shape[:-1]:
            raise InputError("this mesh was too large for one chunk, so no one function covers it")
        part = Box((*box.start[: len(leading)], 0), (*box.shape[: len(leading)], len(flat)))
        if indexer.touches(part):
            within = [np.arange(length)[side] for length, side in zip(part.shape, indexer.within(part)[:-1])]
            out[indexer.place(part).key] = _chunk_at(parse(), tuple(within), flat)
    out[..., np.isnan(flat).any(axis=1)] = np.nan
    values = indexer.arrange(out)
    return values.reshape((*values.shape[:-1], *places.shape[:-1]))


def _contents(source: Variable | bytes, coords: ArrayLike | None) -> tuple[Shape, Array | None, Chunks]:
    if isinstance(source, Variable):
        own = stored(source)
        return own.shape, own.points, [(entry.box, partial(own.chunk, entry)) for entry in own.entries()]
    if not isinstance(source, bytes | bytearray | memoryview):
        raise InputError(f"source must be a variable or the bytes that encode gave, not a {type(source).__name__}")
    held = blob.parse(memoryview(source).cast("B"), coords)
    return held.shape, held.points, [(box, partial(held.chunk, box)) for box in held.chunks]


def _chunk_at(chunk: Any, indices: tuple[Array, ...], points: Array) -> Array:
    from tcompress.codec.components import Stack
    from tcompress.codec.lattices.even import Even
    from tcompress.codec.models.correction import rounded
    from tcompress.codec.models.functional.model import FunctionalDecoder

    content = chunk.content
    if isinstance(content, Stack):
        raise InputError(
            "these values are stored as separate components: write each as a variable of its own to evaluate it"
        )
    # Like corrections, shifts belong to the nodes, and so are left out.
    if isinstance(getattr(content, "model", None), FunctionalDecoder) and isinstance(content.lattice, Even):
        numbers = rounded(content.model.at(indices, points), content.frame.top)
        content.lattice.restore(numbers, (), values := np.empty(numbers.shape))
        return values
    decoded = chunk.read()
    distinct = np.unique(decoded[np.isfinite(decoded)])
    if len(distinct) > 1 or decoded.dtype.kind == "c":
        raise InputError(
            'these values hold no spline or functional train: encode real values with method="functional", '
            "on enough nodes, under abs_error, range_error, rms_error, psnr or l2_error"
        )
    return np.asarray(distinct[0] if len(distinct) else np.nan)
