"""chunk.md, "Kinds", "A modelled chunk", "Shifts" and "Components"."""

from functools import partial

import numpy as np

from . import recast
from .arrays import labels, plain, put_stragglers
from .coder import integer_array
from .lattices import cast, lattice
from .mended import mended
from .models import model
from .notation import Fields, clamp, squeezed


def decode(data, shape, dtype, coords=None):
    dtype = np.dtype(dtype)
    values = chunk(Fields(data), shape or (1,), np.dtype("u1") if dtype.kind == "b" else dtype, coords)
    return values.view(dtype).reshape(shape)


def chunk(fields, shape, dtype, coords=None):
    return KINDS[fields.count()](fields, shape, dtype, coords)


def constant(fields, shape, dtype, coords):
    return np.full(shape, fields.items(1, dtype)[0])


def modelled(fields, shape, dtype, coords, has_shifts=False, tier=None):
    """A `tier` reads the holes and the model of a chunk in tiers."""
    top, step = fields.counts(2)
    shifted = read_shifts(fields, shape, top) if has_shifts else lambda numbers: numbers
    holes, stragglers = fields.sized(), fields.sized()
    absent, fillers = (
        (tier.read_holes if tier else read_holes)(holes, shape, dtype) if holes else (np.zeros(shape, bool), 0)
    )
    read_model = tier.on_lattice(fields) if tier else model
    values_of = lattice(fields, absent, dtype)
    seen = absent.reshape(squeezed(shape)) if coords is None else absent
    numbers = read_model(fields, seen, top, step, coords).reshape(shape)
    values = cast(values_of(shifted(numbers)), dtype)
    values[absent] = fillers
    if stragglers:
        put_stragglers(stragglers, values)
    return values


def read_shifts(fields, shape, top):
    """Return the function that shifts the model's numbers."""
    floor, layers = fields.counts(2)
    total = np.zeros(shape, np.int64)
    for _ in range(layers):
        sides, quantum = fields.counts(len(shape)), fields.count()
        blocks = integer_array(fields.sized(), tuple((n + 2**side - 1) // 2**side for n, side in zip(shape, sides)))
        of_cells = blocks[tuple(index >> side for index, side in zip(np.indices(shape), sides))]
        total += clamp(of_cells.astype(np.int64) * quantum, -top, top)
    return lambda numbers: clamp(np.maximum(numbers, floor) + total, 0, top)


def read_holes(fields, shape, dtype):
    """Return where the holes are, and their values in flat order."""
    items = fields.items(fields.count(), dtype)
    marks = labels(fields.sized(), shape)
    picks = marks[marks > 0].astype(int) - 1
    values, others = items.take(picks, mode="clip"), picks >= len(items)
    if others.any():
        values[others] = plain(fields, -1, dtype)
    return marks > 0, values


def complex_parts(fields, shape, dtype, coords, read_part=lambda _: chunk):
    part = np.finfo(dtype).dtype
    values = np.empty(shape, dtype)
    values.real = read_part(0)(fields.sized(), shape, part, coords)
    values.imag = read_part(1)(fields.sized(), shape, part, coords)
    if fields:
        replaced = labels(fields.sized(), shape) != 0
        values[replaced] = plain(fields, -1, dtype)
    return values


def repeats(fields, shape, dtype, coords):
    n = fields.count()
    places = np.cumsum(plain(fields.sized(), shape, np.int32)).reshape(shape)
    return chunk(fields, (n,), dtype)[places]


def components(fields, shape, dtype, coords, read_part=lambda _: chunk):
    axis, values = fields.count(), np.empty(shape, dtype)
    marks = labels(fields.sized(), (shape[axis],))
    for label in sorted(set(marks.tolist())):
        place = (*[slice(None)] * axis, marks == label)
        own = values[place].shape
        is_on_mesh = coords is not None and own[len(own) - coords.ndim + 1 :] == coords.shape[:-1]
        values[place] = read_part(label)(fields.sized(), own, dtype, coords if is_on_mesh else None)
    return values


def stored(fields, shape, dtype, coords):
    return plain(fields, shape, dtype)


KINDS = [constant, stored, modelled, complex_parts, repeats, partial(modelled, has_shifts=True), components]
KINDS += [partial(kind, chunk, plain) for kind in recast.KINDS]
KINDS += [partial(mended, chunk)]
