"""Eight bytes at any place in a uint8 array, as one little-endian int64. The array has a vector to spare after it."""

from typing import Any

from llvmlite import ir
from numba import types

from tcompress.compiled.emitter import Emitter, register


def _pointer(e: Emitter) -> Any:
    return e.builder.bitcast(e.pointer(), ir.IntType(64).as_pointer())


def _load(e: Emitter) -> Any:
    """load_bits(array, start): array[start : start + 8]."""
    return e.builder.load(_pointer(e), align=1)


def _store(e: Emitter) -> Any:
    """store_bits(array, start, bits): the reverse of `load_bits`."""
    e.builder.store(e.values[2], _pointer(e), align=1)
    return e.context.get_dummy_value()


def _leading_zeros(e: Emitter) -> Any:
    """leading_zeros(bits): how many bits of an int64 lie above the highest that is set."""
    return e.builder.ctlz(e.values[0], ir.IntType(1)(0))


leading_zeros: Any = _leading_zeros
load_bits: Any = _load
store_bits: Any = _store
register(leading_zeros, 1, lambda _: types.int64, _leading_zeros)
register(load_bits, 2, lambda *_: types.int64, _load)
register(store_bits, 3, lambda *_: types.none, _store)
