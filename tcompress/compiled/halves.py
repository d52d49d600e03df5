"""Moving sixteen 32-bit lanes on AVX2, eight at a time. LLVM would move them one by one, with a branch for each."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

_HALF = 8
_I8, _I32 = ir.IntType(8), ir.IntType(32)
_EIGHT = ir.VectorType(_I32, _HALF)

# For each mask of eight lanes, the place that each lane takes its value from.
_MASKS = np.arange(1 << _HALF)[:, None] >> np.arange(_HALF) & 1
_SOURCES = {"expand": np.cumsum(_MASKS, axis=1) - _MASKS, "compress": np.argsort(1 - _MASKS, axis=1, stable=True)}


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _lanes(builder: Any, first: Any, second: Any, start: int, size: int) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, size)(list(range(start, start + size))))


def _split(builder: Any, vector: Any) -> list[Any]:
    return [_lanes(builder, vector, vector, start, _HALF) for start in (0, _HALF)]


def _permute(builder: Any, half: Any, sources: Any) -> Any:
    moved = call(builder, "llvm.x86.avx2.permd", _EIGHT, builder.bitcast(half, _EIGHT), sources)
    return builder.bitcast(moved, half.type)


def _plans(builder: Any, operation: str, mask: Any) -> Any:
    """Yield, for each half of a mask, the sources of its lanes, and the number that are set."""
    name, table = f"tcompress.{operation}", bytearray(_SOURCES[operation].astype(np.uint8).tobytes())
    rows = builder.module.globals.get(name) or cgutils.global_constant(builder, name, cgutils.make_bytearray(table))
    rows = builder.bitcast(rows, ir.VectorType(_I8, _HALF).as_pointer())
    bits = builder.zext(builder.bitcast(mask, ir.IntType(2 * _HALF)), _I32)
    for own in builder.and_(bits, _I32(255)), builder.lshr(bits, _I32(_HALF)):
        yield builder.zext(builder.load(builder.gep(rows, [own]), align=1), _EIGHT), builder.ctpop(own)


def expand(builder: Any, pointer: Any, mask: Any) -> Any:
    """All sixteen items at the pointer must be readable."""
    parts, half = [], ir.VectorType(pointer.type.pointee, _HALF)
    for sources, taken in _plans(builder, "expand", mask):
        parts.append(_permute(builder, builder.load(builder.bitcast(pointer, half.as_pointer()), align=1), sources))
        pointer = builder.gep(pointer, [taken])
    whole = _lanes(builder, parts[0], parts[1], 0, 2 * _HALF)
    return builder.select(mask, whole, whole.type(None))


def compress(builder: Any, pointer: Any, values: Any, mask: Any) -> None:
    for half, (sources, given) in zip(_split(builder, values), _plans(builder, "compress", mask)):
        limit = builder.insert_element(_EIGHT(None), given, _I32(0))
        wanted = builder.icmp_signed(
            "<", _EIGHT(list(range(_HALF))), builder.shuffle_vector(limit, limit, _EIGHT(None))
        )
        packed = _permute(builder, builder.bitcast(half, _EIGHT), sources)
        target = builder.bitcast(pointer, _EIGHT.as_pointer())
        call(builder, "llvm.masked.store.v8i32.p0", ir.VoidType(), packed, target, _I32(1), wanted)
        pointer = builder.gep(pointer, [given])


def look_up(builder: Any, table: Any, indices: Any) -> Any:
    low, high = _split(builder, table)
    first, second = (
        builder.select(
            builder.icmp_signed("<", half, _EIGHT([_HALF] * _HALF)),
            _permute(builder, low, half),
            _permute(builder, high, half),
        )
        for half in _split(builder, indices)
    )
    return _lanes(builder, first, second, 0, 2 * _HALF)
