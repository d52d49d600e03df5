"""Two narrower forms of operations in `lanes`, which take much less time on AVX2."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tcompress.compiled.emitter import I32, WIDTH, Emitter, Lanes, register
from tcompress.compiled.lanes import compress, look_up

HALF = WIDTH // 2
_EIGHT = ir.VectorType(I32, HALF)
# For each mask of eight lanes, the order that puts the lanes that are set last.
_SET_LANES_LAST = np.argsort(np.arange(1 << HALF)[:, None] >> np.arange(HALF) & 1, axis=1, stable=True)


def _half(e: Emitter, vector: Any, start: int) -> Any:
    return e.builder.shuffle_vector(vector, vector, _EIGHT(list(range(start, start + HALF))))


def _look_up_low(e: Emitter) -> Any:
    """look_up_low(array, start, indices): like `look_up`, for indices below HALF."""
    if not e.takes_halves(e.result):
        return look_up(e)
    table = _half(e, e.builder.load(e.pointer(), align=1), 0)
    low, high = (e.call("llvm.x86.avx2.permps", table.type, table, _half(e, e.values[2], at)) for at in (0, HALF))
    return e.builder.shuffle_vector(low, high, ir.VectorType(I32, WIDTH)(list(range(WIDTH))))


def _prepend(e: Emitter) -> Any:
    """prepend(array, start, values, mask): like `compress` for int32, but it may spoil HALF items before `start`."""
    if not e.takes_halves(e.types[2]):
        return compress(e)
    builder, name, (values, mask) = e.builder, "tcompress.prepend", e.values[2:]
    table = cgutils.make_bytearray(_SET_LANES_LAST.astype(np.uint8).tobytes())
    orders = builder.module.globals.get(name) or cgutils.global_constant(builder, name, table)
    orders = builder.bitcast(orders, ir.VectorType(ir.IntType(8), HALF).as_pointer())
    bits = builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), I32)
    first = builder.gep(builder.bitcast(e.pointer(), I32.as_pointer()), [I32(-HALF)])
    low = builder.and_(bits, I32((1 << HALF) - 1))
    for start, own, written in (HALF, builder.lshr(bits, I32(HALF)), bits), (0, low, low):
        order = builder.zext(builder.load(builder.gep(orders, [own]), align=1), _EIGHT)
        target = builder.bitcast(builder.gep(first, [builder.ctpop(written)]), _EIGHT.as_pointer())
        builder.store(e.call("llvm.x86.avx2.permd", _EIGHT, _half(e, values, start), order), target, align=1)
    return e.context.get_dummy_value()


register(_look_up_low, 3, lambda array, *_: Lanes(array.dtype), _look_up_low)
register(_prepend, 4, lambda *_: types.none, _prepend)
look_up_low: Callable[..., Any] = _look_up_low
prepend: Callable[..., Any] = _prepend
