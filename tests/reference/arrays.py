"""chunk.md: plain arrays and labels."""

from math import prod

import numpy as np
import zstandard

from .coder import skipping_places
from .masks import masked_labels
from .models import model
from .recast import pco


def plain(fields, shape, dtype):
    dtype = np.dtype(dtype)
    if (storage := fields.count()) == 3:
        return pco(fields, shape, dtype)
    data = zstandard.decompress(fields.rest()) if storage else fields.rest()
    items = data if storage == 2 else np.frombuffer(data, "u1").reshape(dtype.itemsize, -1).T.tobytes()
    return np.frombuffer(items, dtype.newbyteorder("<")).astype(dtype).reshape(shape)


def labels(fields, shape):
    varying, top, style = fields.counts(3)
    stored = [length if varying >> axis & 1 else 1 for axis, length in enumerate(shape)]
    if style == 2:
        values = masked_labels(fields, stored, top)
    elif style == 1:
        values = model(fields, np.zeros(stored, bool), top, 1)
    elif top >= 2:
        values = plain(fields, stored, "u1")
    else:
        values = np.unpackbits(plain(fields, -1, "u1"))[: prod(stored)]
    return np.broadcast_to(values.reshape(stored), shape)


def put_stragglers(fields, values):
    if n := fields.count():
        places = skipping_places(fields.sized(), n)
        values.flat[places] = plain(fields, n, values.dtype)
    else:
        places = list(fields.counts(fields.count()))
        values.flat[places] = fields.items(len(places), values.dtype)
