"""Moving values between lanes, in narrower ways than `lanes` does, which take much less time on AVX2."""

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
_MASKS = np.arange(1 << HALF)[:, None] >> np.arange(HALF) & 1


def _half(e: Emitter, vector: Any, start: int) -> Any:
    return e.builder.shuffle_vector(vector, vector, _EIGHT(list(range(start, start + HALF))))


def _look_up_low(e: Emitter) -> Any:
    """look_up_low(array, start, indices): like `look_up`, for indices below HALF."""
    if not e.takes_halves(e.result):
        return look_up(e)
    table = _half(e, e.builder.load(e.pointer(), align=1), 0)
    low, high = (e.call("llvm.x86.avx2.permps", table.type, table, _half(e, e.values[2], at)) for at in (0, HALF))
    return e.builder.shuffle_vector(low, high, ir.VectorType(I32, WIDTH)(list(range(WIDTH))))


def _shifted(e: Emitter) -> Any:
    """shifted(a, first): the scalar `first`, and then all lanes of `a` but the last."""
    return e.builder.shuffle_vector(e.vector(0), e.vector(1), ir.VectorType(I32, WIDTH)([WIDTH, *range(WIDTH - 1)]))


def _pack_halves(e: Emitter, backwards: bool) -> Any:
    """Store each half whole, with the lanes that are set at one end. The second store covers the first's rest."""
    if not e.takes_halves(e.types[2]):
        return compress(e)
    builder, name, (values, mask) = e.builder, f"tcompress.orders.{backwards}", e.values[2:]
    table = np.argsort(_MASKS if backwards else 1 - _MASKS, axis=1, stable=True).astype(np.uint8).tobytes()
    orders = builder.module.globals.get(name) or cgutils.global_constant(builder, name, cgutils.make_bytearray(table))
    orders = builder.bitcast(orders, ir.VectorType(ir.IntType(8), HALF).as_pointer())
    bits = builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), I32)
    low, high = builder.and_(bits, I32((1 << HALF) - 1)), builder.lshr(bits, I32(HALF))
    first = builder.gep(builder.bitcast(e.pointer(), I32.as_pointer()), [I32(-HALF if backwards else 0)])
    # For each half: its first lane, its mask, and a mask of as many lanes as it lies beyond `first`.
    stores = [(HALF, high, bits), (0, low, low)] if backwards else [(0, low, I32(0)), (HALF, high, low)]
    for start, own, passed in stores:
        order = builder.zext(builder.load(builder.gep(orders, [own]), align=1), _EIGHT)
        target = builder.bitcast(builder.gep(first, [builder.ctpop(passed)]), _EIGHT.as_pointer())
        builder.store(e.call("llvm.x86.avx2.permd", _EIGHT, _half(e, values, start), order), target, align=1)
    return e.context.get_dummy_value()


def _append(e: Emitter) -> Any:
    """append(array, start, values, mask): like `compress` for int32, but it may spoil WIDTH items from `start` on."""
    return _pack_halves(e, backwards=False)


def _prepend(e: Emitter) -> Any:
    """prepend(array, start, values, mask): like `compress` for int32, but it may spoil HALF items before `start`."""
    return _pack_halves(e, backwards=True)


def _defined(emit: Any, arity: int, typer: Callable[..., Any]) -> Callable[..., Any]:
    register(emit, arity, typer, emit)
    return emit


look_up_low = _defined(_look_up_low, 3, lambda array, *_: Lanes(array.dtype))
shifted = _defined(_shifted, 2, lambda vector, first: vector)
append = _defined(_append, 4, lambda *_: types.none)
prepend = _defined(_prepend, 4, lambda *_: types.none)
