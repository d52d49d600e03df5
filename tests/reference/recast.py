"""recast.md. Each kind is given the functions that decode a chunk and a plain array within it."""

from math import comb, isfinite, prod

import numpy as np
from pcodec import wrapped

from .notation import squeezed


def pco(fields, shape, dtype):
    decompressor, size = wrapped.FileDecompressor.new(fields.data[fields.at :])
    fields.take(size)
    values = np.empty(shape, dtype)
    for start in range(0, values.size, 2**18):
        data, page = fields.sized().rest(), values.reshape(-1)[start : start + 2**18]
        chunk, size = decompressor.chunk_decompressor(data, f"{dtype.kind}{8 * dtype.itemsize}")
        chunk.read_page_into(data[size:], page.size, page)
    return values


def corrected(chunk, fields, values):
    signed = np.dtype(f"i{values.itemsize}")
    return (values.view(signed) + chunk(fields, values.shape, signed)).view(values.dtype)


def rows(chunk, plain, fields, shape, dtype, coords):
    lengths = fields.counts(fields.count())
    count, left = divmod(shape[-1], prod(lengths))
    values = chunk(fields.sized(), (*shape[:-1], count, *lengths), dtype).reshape(*shape[:-1], -1)
    return np.concatenate([values, chunk(fields.sized(), (*shape[:-1], left), dtype)], -1) if left else values


def broadcast(chunk, plain, fields, shape, dtype, coords):
    varying = fields.count()
    stored = tuple(length if varying >> axis & 1 else 1 for axis, length in enumerate(shape))
    return np.broadcast_to(chunk(fields, stored, dtype), shape).copy()


def narrowed(chunk, plain, fields, shape, dtype, coords):
    with np.errstate(invalid="ignore"):
        values = chunk(fields, shape, np.dtype("f4")).astype("f8")
    values.view("u8")[np.isnan(values)] = 0x7FF8000000000000
    return values


def corners(chunk, plain, fields, shape, dtype, coords):
    offsets, cells = fields.counts(shape[-1]), np.indices(shape[:-1])
    vertices = chunk(fields.sized(), tuple(length + 1 for length in shape[:-1]), dtype)
    values = np.empty(shape, dtype)
    for k, o in enumerate(offsets):
        values[..., k] = vertices[cells[0] + o] if len(shape) == 2 else vertices[cells[0] + o // 2, cells[1] + o % 2]
    return corrected(chunk, fields, values)


def packed(chunk, plain, fields, shape, dtype, coords):
    n = fields.count()
    filler, low, high = fields.items(3, dtype)
    base, unit, divisor, shift = plain(fields.sized(), (4, n, 1), "f8")
    codes = chunk(fields.sized(), shape, np.dtype("i4")).reshape(n, -1)
    with np.errstate(over="ignore"):
        values = ((base + (codes + shift) * unit) / divisor).astype(dtype)
    values = np.where(values < low, low, np.where(values > high, high, values))
    values[codes == 0] = filler
    return corrected(chunk, fields, values.reshape(shape))


def distinct(chunk, plain, fields, shape, dtype, coords):
    n, style = fields.counts(2)
    listed = chunk(fields.sized(), (n,), dtype)
    places = chunk(fields.sized(), shape, np.dtype("i4")).ravel().tolist()
    if style == 1:
        unused = iter(range(n))
        for cell, distance in enumerate(places):
            places[cell] = places[cell - distance] if distance else next(unused)
    signs = chunk(fields.sized(), shape, np.dtype("u1"))
    values = corrected(chunk, fields, listed[places].reshape(shape))
    values.view(f"u{dtype.itemsize}")[signs % 2 == 1] ^= 1 << 8 * dtype.itemsize - 1
    return values


def extrapolated(chunk, plain, fields, shape, dtype, coords):
    (down, along), (low, period) = fields.counts(2), fields.reals(2)
    width = squeezed(shape)[-1]
    plane = prod(shape) // width, width
    residuals = chunk(fields, plane, np.dtype(f"i{dtype.itemsize}"))
    values = np.zeros(plane, dtype)
    for i, j in np.ndindex(plane):
        m, n = min(i, down), min(j, along)
        if m < down:
            n = min(j, max(along, 2))
        if n < along:
            m = min(i, max(down, 2))
        g = 0.0
        for p, q in list(np.ndindex(m + 1, n + 1))[1:]:
            g -= (-1) ** (p + q) * comb(m, p) * comb(n, q) * float(values[i - p, j - q])
        if period > 0:
            g -= float(np.floor((g - low) / period)) * period
        with np.errstate(over="ignore"):
            values[i, j] = g if isfinite(g) else 0
            values.view(residuals.dtype)[i, j] += residuals[i, j]
    return values.reshape(shape)


def steps(chunk, plain, fields, shape, dtype, coords):
    (stride, limit), sign, values = fields.counts(2), 1, []
    for cell, stored in enumerate(chunk(fields, shape, dtype).ravel().tolist()):
        values.append(stored * sign + (values[cell - stride] if cell >= stride else 0))
        if abs(stored) > limit and stored < 0:
            sign = -sign
    return np.array(values, "i8").astype("i4").reshape(shape)


KINDS = [rows, broadcast, narrowed, corners, packed, distinct, extrapolated, steps]
