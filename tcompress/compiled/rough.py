"""Logarithms and powers read from the bits of a float32: rough, quick, and the same everywhere."""

from numpy import float32, int32

from tcompress.compiled.jit import inline
from tcompress.compiled.lanes import Vector, convert, greater, lesser, reinterpret

_OCTAVE = 1 << 23


@inline
def rough_log2(value: Vector) -> Vector:
    """Exact at the powers of two, and linear between them."""
    return convert(reinterpret(value, int32) - 127 * _OCTAVE, float32) * (1 / _OCTAVE)


@inline
def rough_exp2(value: Vector) -> Vector:
    """The inverse of `rough_log2`, from -24 to 24."""
    return reinterpret(convert(lesser(greater(value, -24), 24) * _OCTAVE, int32) + 127 * _OCTAVE, float32)
