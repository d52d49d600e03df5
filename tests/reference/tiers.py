"""tiers.md: a chunk that refines another, its guides, and the refined Tucker model."""

from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np

from .chunk import chunk, complex_parts, components, modelled, read_holes
from .coder import integer_array, short_list
from .lattices import LN2
from .models import blocks, model
from .notation import Fields, clamp, f32, f64
from .refined import Refiner
from .tucker import corrected, directions_by_axis, factors_of, read_core, synthesis

SPLIT, TUCKER, REFINED, REFINED_TUCKER = 1, 4, 10, 11


def decode_tiers(chunks, shape, dtype, coords=None):
    """Yield the values of each tier."""
    tier = None
    for data in chunks:
        tier = Tier(tier)
        yield tier.read(Fields(data), shape, np.dtype(dtype), coords)


class Tucker(NamedTuple):
    axes: list  # the basis, span and rank of each
    directions: list
    core: np.ndarray


class Tier:
    """Reads a chunk, and keeps what the next tier may need of it. Tucker models are kept by their blocks."""

    def __init__(self, coarser):
        self.coarser, self.parts, self.tuckers = coarser, {}, {}

    def read(self, fields, shape, dtype, coords):
        if not fields:
            vars(self).update(vars(self.coarser))
            return self.values
        own = {2: partial(modelled, tier=self), 5: partial(modelled, has_shifts=True, tier=self)}
        own |= {3: partial(complex_parts, read_part=self.part), 6: partial(components, read_part=self.part)}
        reader = own[fields.count()] if copy(fields).count() in own else chunk
        self.values = reader(fields, shape, dtype, coords)
        return self.values

    def part(self, number):
        self.parts[number] = Tier(self.coarser and self.coarser.parts.get(number))
        return self.parts[number].read

    def read_holes(self, fields, shape, dtype):
        self.holes = self.coarser.holes if fields.data == b"\0" else read_holes(fields, shape, dtype)
        return self.holes

    def on_lattice(self, lattice):
        """Return the model's reader. Labels that the `lattice` leaves out are put in its fields."""
        ahead = copy(lattice)
        if ahead.count() == 2 and ahead.reals(6)[0] == 0:
            self.signs = copy(ahead).sized().data or self.coarser.signs
            if not (rest := copy(ahead)).sized():
                lattice.data = lattice.data[: ahead.at] + leb128(len(self.signs)) + self.signs + rest.rest()
        lattice = copy(lattice)

        def read_model(fields, absent, top, step, coords):
            guides = self.coarser and guides_of(lattice, self.coarser.values, top)
            return self.model(fields, absent, top, step, coords, guides is not None and guides.reshape(absent.shape))

        return read_model

    def model(self, fields, absent, top, step, coords, guides, within=""):
        if (number := copy(fields).count()) not in (SPLIT, TUCKER, REFINED, REFINED_TUCKER):
            return model(fields, absent, top, step, coords)
        if fields.count() == REFINED:
            return Refiner(fields, absent, top, guides.ravel()).decode().reshape(absent.shape)
        if number == SPLIT:
            numbers = np.zeros(absent.shape, np.int64)
            for block in blocks(fields, absent.shape):
                own = guides is not False and guides[block]
                numbers[block] = self.model(fields.sized(), absent[block], top, step, None, own, within + str(block))
            return numbers
        middle, precision = fields.count(), (f32, f64)[fields.count()]
        if number == TUCKER:
            axes = [fields.counts(3) for _ in absent.shape]
            own = Tucker(axes, directions_by_axis(fields, axes), read_core(fields, [a[2] for a in axes], precision))
        else:
            own = refined_tucker(fields, self.coarser.tuckers[within], precision)
        self.tuckers[within] = own
        approximation = synthesis(own.core, factors_of(own.axes, own.directions, absent.shape), middle)
        return corrected(fields, approximation, absent, top, step)


def leb128(n):
    return bytes([n]) if n < 128 else bytes([n % 128 + 128]) + leb128(n // 128)


def refined_tucker(fields, coarser, precision):
    (scale,), axes, directions = fields.reals(1), [], []
    for (basis, span, _), earlier in zip(coarser.axes, coarser.directions):
        axes.append((basis, span, rank := fields.count()))
        directions.append(refined_directions(fields, earlier, rank, span) if span else [])
    added = read_core(fields, fields.counts(len(axes)), precision)
    core = np.zeros([rank for _, _, rank in axes], precision)
    core[tuple(map(slice, coarser.core.shape))] = coarser.core.astype(precision) * precision(scale)
    core[tuple(map(slice, added.shape))] += added
    return Tucker(axes, directions, core)


def refined_directions(fields, earlier, rank, span):
    doublings = np.cumsum(short_list(fields.sized(), len(earlier)))
    rest = integer_array(fields.sized(), (rank, span), skipped=np.tri(rank, span, -1, bool)).astype(f64)
    return [row[j:] + (earlier[j] * 2.0 ** doublings[j] if j < len(earlier) else 0) for j, row in enumerate(rest)]


def log2(size):
    m, e = np.frexp(size)
    t, s = (m - 0.7071067811865476) / (m + 0.7071067811865476), 0.0
    for k in range(19, 0, -2):
        s = s * (t * t) + 1 / k
    return s * t * (2 / LN2) + (e - 0.5)


@np.errstate(all="ignore")
def guides_of(fields, values, top):
    """Return the guides on a lattice, or None if it has none."""
    y, kind = values.astype(f64), fields.count()
    if kind == 1:
        axis = fields.count()
        along = [length if other == axis else 1 for other, length in enumerate(y.shape)]
        low, _, limit = fields.items(3 * along[axis], f64).reshape(3, *along)
        y, kind = (y - low) / np.where(limit > 0, limit, np.inf), fields.count()
    elif kind == 2:
        floor, ceiling, log_floor, _, low, high = fields.reals(6)
        size = np.abs(y)
        g = log2(clamp(size, floor, ceiling))
        if max(-low, high) > ceiling:
            g = g + np.maximum(size / ceiling - 1, 0) / LN2
        if not floor:
            fields.sized()
        y, kind = np.copysign(g - log_floor + np.minimum(size / floor, 1) / LN2, y) if floor else g, fields.count()
    if kind != 0:
        return None
    base, unit, _, _ = fields.reals(4)
    return clamp(np.nan_to_num(np.rint(y / unit - base)), 0, top).astype(np.int64)
