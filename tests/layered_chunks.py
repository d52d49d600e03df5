"""Shifted chunks and stacks of components, put together from frozen chunks so that no model has to be encoded."""

import frozen
import numpy as np

from tcompress.codec import components, wire
from tcompress.codec.bias.shifts import Layer, Shifts, grid_shape
from tcompress.codec.reading import COMPLEX, COMPONENTS, SHIFTED, Chunk, Modelled


def shifted(case):
    """Add a floor and three layers to a modelled chunk. The last layer's shifts reach past both ends of its numbers."""
    reader, random, rank = wire.Reader(case.data), np.random.default_rng(0), len(case.shape)
    _, top, step = (reader.count(1 << 30) for _ in range(3))
    grids = [((27,) * rank, 1), ((0,) * (rank - 1) + (1,), max(top // 50, 1)), ((3,) * rank, max(top // 2, 1))]
    layers = [Layer(sides, quantum, random.integers(-3, 4, grid_shape(case.shape, sides))) for sides, quantum in grids]
    shifts = Shifts(case.shape, top, top // 5, tuple(layers))
    return case._replace(data=wire.counts(SHIFTED, top, step) + shifts.to_bytes() + bytes(reader.rest()))


def stacked(parts, axis):
    """Shuffle the slices of chunks of one shape together along an axis."""
    shape = list(parts[0].shape)
    labels = np.repeat(np.arange(len(parts), dtype="u1") * 7, shape[axis])
    shape[axis] = len(labels)
    data = components.to_bytes(axis, np.random.default_rng(0).permutation(labels), [p.data for p in parts], "fast")
    return parts[0]._replace(data=wire.counts(COMPONENTS) + data, shape=tuple(shape))


def cases():
    """Return chunks of kinds 5 and 6 by name: one for each lattice, rank and kind of inner chunk, and for a mesh."""
    found, seen = {}, set()
    of_format_1 = (name for name in frozen.names(".chunk") if name in frozen.manifest(1))
    for name in sorted(of_format_1, key=lambda name: np.prod(frozen.chunk(name).shape)):
        case = frozen.chunk(name)
        kind, rank, is_on_mesh = case.data[0], len(case.shape), case.coords is not None
        content = Chunk(*case).content
        lattice = type(getattr(content, "lattice", None))
        traits = {(kind, lattice), (kind, rank, is_on_mesh)}
        if traits <= seen or not rank:
            continue
        seen |= traits
        parts = [case, case]
        # Numbers on the lattice of mantissas also count its stored bits, so other numbers would not fit.
        can_shift = isinstance(content, Modelled)
        if can_shift:
            found[f"shifted {name}"] = parts[1] = shifted(case)
        if not is_on_mesh or rank >= case.coords.ndim:
            found[f"stacked {name}"] = stacked(parts, 0 if is_on_mesh else len(found) % rank)
        if can_shift and case.dtype == np.float64 and "complex" not in found:
            data = wire.counts(COMPLEX) + b"".join(wire.sized(part.data) for part in parts)
            found["complex"] = case._replace(data=data, dtype=np.dtype(complex))
    return found
