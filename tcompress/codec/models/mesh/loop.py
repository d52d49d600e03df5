"""The loop that predicts and codes every node of every slice, in both directions."""

from typing import NamedTuple

from numpy import float32, float64, int32

from tcompress.base.arrays import Array
from tcompress.codec.entropy import rans
from tcompress.codec.entropy.rans import Coder
from tcompress.codec.models.base import ABSENT
from tcompress.codec.models.mesh.layout import MeshLayout
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    fma,
    full,
    gather,
    greater,
    lesser,
    load,
    magnitude,
    nearest,
    store,
    where,
)

# Nodes with a position of their own and twins (see `MeshLayout`) each have their own frequency tables.
KINDS = 2
_SMALLEST = 2.0**-10  # expected miss, in steps
_SIZE_TAPS = 8
_OWN_SHARE, _PAST_SHARE = 0.875, 0.625


class MeshState(NamedTuple):
    top: int
    step: int
    weights: Array  # from `kriging.weigh`, for the vectors before the twins
    # How many slices back lie those whose kriging error at the same node is added to the prediction.
    lags: Array
    # The weight of each of those errors.
    gains: Array
    # [slot]: the size of recent misses near the node, divided by the size that kriging expects.
    sizes: Array
    surprises: Array  # [slice, slot]: the decoded value less its kriging
    misses: Array  # one vector each, for the entropy coder
    expected: Array
    kinds: Array


@inline
def _near(array: Array, near: Array, tap: int) -> Vector:
    slots = load(near[tap], 0)
    return gather(array, slots, slots >= 0)


@inline
def _kriged(values: Array, near: Array, weights: Array, base: Vector) -> Vector:
    offset = full(0, float32)
    for tap in range(1, len(near)):
        offset = fma(convert(_near(values, near, tap) - base, float32), load(weights[tap], 0), offset)
    return offset


@inline
def _usual_size(state: MeshState, near: Array, at: int, first_slice: bool) -> Vector:
    """Average over the nearest neighbours, and over the node itself in the slice before."""
    mass, weight = full(0, float32), 0.0
    for tap in range(min(len(near), _SIZE_TAPS)):
        mass = fma(_near(state.sizes, near, tap), 1 / (tap + 2), mass)
        weight += 1 / (tap + 2)
    size = mass * (1 / weight)
    return size if first_slice else fma(load(state.sizes, at) - size, _PAST_SHARE, size)


@inline
def _clamped(value: Vector, top: int) -> Vector:
    return convert(nearest(lesser(greater(value, 0), top)), int32)


@inline
def _code(state: MeshState, coder: Coder, value: Vector, guess: Vector, expected: Vector, twin: bool) -> Vector:
    """Record or decode the misses, in steps; those of ABSENT cells are 0."""
    miss = convert(where(value != ABSENT, value - guess, 0), float64) / state.step
    store(state.misses, 0, convert(nearest(miss), int32))
    store(state.expected, 0, where(value != ABSENT, expected, 0))
    store(state.kinds, 0, twin)
    rans.code(coder, state.misses, state.expected, state.kinds, 0, WIDTH)
    return load(state.misses, 0)


@kernel
def run(layout: MeshLayout, state: MeshState, coder: Coder, slices: Array) -> None:
    """Replace [slice, slot] values by their decoded ones; the decoder's show only which are ABSENT."""
    for number, row in enumerate(slices):
        row[0] = state.top // 2
        for vector in range(1, len(layout.neighbours)):
            at, near, twin = vector * WIDTH, layout.neighbours[vector], vector >= layout.first_twin
            base, kriged, scale = _near(row, near, 0), full(0, float32), full(1, float32)
            if twin:
                size = load(state.sizes, at - WIDTH) if vector > layout.first_twin else scale
            else:
                kriged = _kriged(row, near, state.weights[vector], base)
                scale = load(state.weights[vector, 0], 0)
                size = _usual_size(state, near, at, number == 0)
            offset = kriged
            for lag, gain in zip(state.lags, state.gains):
                if number:
                    offset = fma(load(state.surprises[max(number - lag, 0)], at), gain, offset)
            guess = _clamped(convert(base, float64) + convert(offset, float64), state.top)
            expected = greater(lesser(size * scale, state.top / state.step / 4), _SMALLEST)

            given = load(row, at)
            miss = _code(state, coder, given, guess, expected, twin)

            value = _clamped(convert(guess, float64) + convert(miss, float64) * state.step, state.top)
            seen = where(given != ABSENT, convert(magnitude(miss), float32), expected)
            store(row, at, value)
            store(state.sizes, at, fma(seen - expected, _OWN_SHARE, expected) / scale)
            store(state.surprises[number], at, convert(value - base, float32) - kriged)
