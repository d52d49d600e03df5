"""chunk.md, "Kinds" and "A modelled chunk"."""

import numpy as np

from .arrays import labels, plain
from .coder import skipping_places
from .lattices import cast, lattice
from .models import model
from .notation import Fields, squeezed


def decode(data, shape, dtype, coords=None):
    dtype = np.dtype(dtype)
    values = chunk(Fields(data), shape or (1,), np.dtype("u1") if dtype.kind == "b" else dtype, coords)
    return values.view(dtype).reshape(shape)


def chunk(fields, shape, dtype, coords=None):
    return KINDS[fields.count()](fields, shape, dtype, coords)


def constant(fields, shape, dtype, coords):
    return np.full(shape, fields.items(1, dtype)[0])


def modelled(fields, shape, dtype, coords):
    top, step = fields.counts(2)
    holes, stragglers = fields.sized(), fields.sized()
    absent, fillers = read_holes(holes, shape, dtype) if holes else (np.zeros(shape, bool), 0)
    values_of = lattice(fields, absent, dtype)
    seen = absent.reshape(squeezed(shape)) if coords is None else absent
    numbers = model(fields, seen, top, step, coords).reshape(shape)
    values = cast(values_of(numbers), dtype)
    values[absent] = fillers
    if stragglers:
        n = stragglers.count()
        places = skipping_places(stragglers.sized(), n)
        values.flat[places] = plain(stragglers, n, dtype)
    return values


def read_holes(fields, shape, dtype):
    """Return where the holes are, and their values in flat order."""
    items = fields.items(fields.count(), dtype)
    marks = labels(fields.sized(), shape)
    picks = marks[marks > 0].astype(int) - 1
    values, others = items.take(picks, mode="clip"), picks >= len(items)
    if others.any():
        values[others] = plain(fields, -1, dtype)
    return marks > 0, values


def complex_parts(fields, shape, dtype, coords):
    part = np.finfo(dtype).dtype
    values = np.empty(shape, dtype)
    values.real = chunk(fields.sized(), shape, part, coords)
    values.imag = chunk(fields.sized(), shape, part, coords)
    if fields:
        replaced = labels(fields.sized(), shape) != 0
        values[replaced] = plain(fields, -1, dtype)
    return values


def repeats(fields, shape, dtype, coords):
    n = fields.count()
    places = np.cumsum(plain(fields.sized(), shape, np.int32)).reshape(shape)
    return chunk(fields, (n,), dtype)[places]


def stored(fields, shape, dtype, coords):
    return plain(fields, shape, dtype)


KINDS = [constant, stored, modelled, complex_parts, repeats]
