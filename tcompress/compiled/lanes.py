"""Vectors of sixteen lanes for numba kernels.

LLVM cannot vectorise an entropy coder or a recursive predictor on its own, so those kernels are
written on this type. Arithmetic and comparison work lane by lane, a scalar operand is cast to the
lanes' type, and every operation is exact or correctly rounded: results are the same on any CPU.
Arrays are one-dimensional and contiguous. Accesses are checked when numba's bounds checks are on.
"""

import ctypes
import mmap
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tcompress.compiled import halves
from tcompress.compiled.emitter import CACHE_LINE, I32, MASK, Emitter, Lanes, register, suffix
from tcompress.compiled.emitter import WIDTH as WIDTH

Vector = Any  # a value of type `Lanes`, which exists only inside kernels


def _operation(arity: int, typer: Callable[..., Any]) -> Callable[[Any], Callable[..., Any]]:
    """Turn an emitter into a function that kernels call; `typer` gives its result type."""

    def define(emit: Any) -> Callable[..., Any]:
        register(emit, arity, typer, emit)
        return emit

    return define


def _common(*kinds: Any) -> Lanes | None:
    """The one vector type among the operands."""
    vectors = {kind for kind in kinds if isinstance(kind, Lanes)}
    return vectors.pop() if len(vectors) == 1 else None


def _of_array(array: Any, *_: Any) -> Lanes:
    return Lanes(array.dtype)


def _nothing(*_: Any) -> Any:
    return types.none


def _by_kind(lanes: Lanes, floating: Any, signed: Any, unsigned: Any) -> Any:
    if isinstance(lanes.dtype, types.Float):
        return floating
    return signed if getattr(lanes.dtype, "signed", False) else unsigned


def _compare(e: Emitter, symbol: str, first: Any, second: Any, lanes: Lanes) -> Any:
    floating = e.builder.fcmp_unordered if symbol == "!=" else e.builder.fcmp_ordered
    return _by_kind(lanes, floating, e.builder.icmp_signed, e.builder.icmp_unsigned)(symbol, first, second)


def _define_operators() -> None:
    pairs = (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)
    arithmetic = {
        "add": ("fadd", "add", "add"),
        "sub": ("fsub", "sub", "sub"),
        "mul": ("fmul", "mul", "mul"),
        "truediv": ("fdiv", None, None),
        "and": (None, "and_", "and_"),
        "or": (None, "or_", "or_"),
        "xor": (None, "xor", "xor"),
        "lshift": (None, "shl", "shl"),
        "rshift": (None, "ashr", "lshr"),
    }
    for name, instructions in arithmetic.items():

        def calculate(e: Emitter, instructions: Any = instructions) -> Any:
            return getattr(e.builder, _by_kind(e.result, *instructions))(e.vector(0), e.vector(1))

        for prefix in ("", "i"):
            register(getattr(operator, f"__{prefix}{name}__"), 2, _common, calculate, *pairs)

    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():

        def compare(e: Emitter, symbol: str = symbol) -> Any:
            lanes: Any = _common(*e.types)
            return _compare(e, symbol, e.vector(0, lanes), e.vector(1, lanes), lanes)

        register(getattr(operator, name), 2, lambda a, b: _common(a, b) and MASK, compare, *pairs)

    register(operator.invert, 1, _common, lambda e: e.builder.not_(e.values[0]), (Lanes,))


_define_operators()


@_operation(2, lambda value, dtype: Lanes(dtype.dtype))
def full(e: Emitter) -> Any:
    """full(value, dtype): the value in every lane."""
    return e.vector(0)


@_operation(0, lambda: Lanes(types.int32))
def lane_numbers(e: Emitter) -> Any:
    """lane_numbers(): 0 to WIDTH - 1."""
    return ir.VectorType(I32, WIDTH)(list(range(WIDTH)))


@_operation(0, lambda: types.boolean)
def has_wide_registers(e: Emitter) -> Any:
    """has_wide_registers(): whether sixteen 32-bit lanes fit in one."""
    return ir.IntType(1)(e.has("avx512f"))


@_operation(3, lambda mask, a, b: _common(a, b))
def where(e: Emitter) -> Any:
    """where(mask, a, b), as in NumPy."""
    return e.builder.select(e.values[0], e.vector(1), e.vector(2))


def _choose(e: Emitter, symbol: str) -> Any:
    first, second = e.vector(0), e.vector(1)
    return e.builder.select(_compare(e, symbol, first, second, e.result), first, second)


@_operation(2, _common)
def lesser(e: Emitter) -> Any:
    """lesser(a, b): a if a < b else b, so a NaN in `a` gives b."""
    return _choose(e, "<")


@_operation(2, _common)
def greater(e: Emitter) -> Any:
    """greater(a, b): a if a > b else b, so a NaN in `a` gives b."""
    return _choose(e, ">")


@_operation(1, _common)
def magnitude(e: Emitter) -> Any:
    """magnitude(a): the absolute value."""
    value = e.values[0]
    if isinstance(e.result.dtype, types.Float):
        return e.call(f"llvm.fabs.{suffix(e.result)}", value.type, value)
    return e.call(f"llvm.abs.{suffix(e.result)}", value.type, value, cgutils.false_bit)


@_operation(1, _common)
def nearest(e: Emitter) -> Any:
    """nearest(a): the nearest whole number, ties to even."""
    return e.call(f"llvm.rint.{suffix(e.result)}", e.values[0].type, e.values[0])


@_operation(1, _common)
def root(e: Emitter) -> Any:
    """root(a): the square root."""
    return e.call(f"llvm.sqrt.{suffix(e.result)}", e.values[0].type, e.values[0])


@_operation(3, _common)
def fma(e: Emitter) -> Any:
    """fma(a, b, c): a * b + c, rounded once."""
    return e.call(f"llvm.fma.{suffix(e.result)}", e.zeros().type, e.vector(0), e.vector(1), e.vector(2))


@_operation(2, lambda value, dtype: Lanes(dtype.dtype))
def convert(e: Emitter) -> Any:
    """convert(a, dtype), as a C cast. A float must fit the integer type that it becomes."""
    source, target = e.types[0], e.result
    growth = target.dtype.bitwidth - getattr(source.dtype, "bitwidth", 1)
    from_float, to_float = (isinstance(lanes.dtype, types.Float) for lanes in (source, target))
    if from_float != to_float:
        name = "fptosi" if from_float else _by_kind(source, None, "sitofp", "uitofp")
    elif growth > 0:
        name = _by_kind(source, "fpext", "sext", "zext")
    elif growth < 0:
        name = _by_kind(source, "fptrunc", "trunc", "trunc")
    else:
        return e.values[0]
    return getattr(e.builder, name)(e.values[0], e.zeros().type)


@_operation(2, lambda value, dtype: Lanes(dtype.dtype))
def reinterpret(e: Emitter) -> Any:
    """reinterpret(a, dtype): the same bits as another type of the same size."""
    return e.builder.bitcast(e.values[0], e.zeros().type)


@_operation(1, lambda mask: types.int64)
def count(e: Emitter) -> Any:
    """count(mask): the number of lanes set."""
    return e.count(e.values[0])


def _by_halves(e: Emitter, combine: Callable[[Any, Any], Any]) -> Any:
    value = e.values[0]
    for distance in (8, 4, 2, 1):
        partners = ir.VectorType(I32, WIDTH)([lane ^ distance for lane in range(WIDTH)])
        value = combine(value, e.builder.shuffle_vector(value, value, partners))
    return e.builder.extract_element(value, I32(0))


@_operation(1, lambda value: value.dtype)
def total(e: Emitter) -> Any:
    """total(a): the sum of the lanes, by halves."""
    return _by_halves(e, _by_kind(e.types[0], e.builder.fadd, e.builder.add, e.builder.add))


@_operation(1, lambda value: value.dtype)
def lowest(e: Emitter) -> Any:
    """lowest(a): the least of the lanes."""
    return _by_halves(e, lambda a, b: e.builder.select(_compare(e, "<", a, b, e.types[0]), a, b))


@_operation(1, lambda value: value.dtype)
def highest(e: Emitter) -> Any:
    """highest(a): the greatest of the lanes."""
    return _by_halves(e, lambda a, b: e.builder.select(_compare(e, ">", a, b, e.types[0]), a, b))


def _shuffled(e: Emitter, lanes: list[int]) -> Any:
    orders = (ir.VectorType(I32, WIDTH)(lanes[start : start + WIDTH]) for start in (0, WIDTH))
    return e.context.make_tuple(e.builder, e.result, [e.builder.shuffle_vector(*e.values, order) for order in orders])


def _two_vectors(a: Any, b: Any) -> Any:
    return types.UniTuple(_common(a, b), 2)


@_operation(2, _two_vectors)
def interleave(e: Emitter) -> Any:
    """interleave(a, b): a[0], b[0], a[1], b[1] and so on, as two vectors."""
    return _shuffled(e, [lane // 2 + lane % 2 * WIDTH for lane in range(2 * WIDTH)])


@_operation(2, _two_vectors)
def deinterleave(e: Emitter) -> Any:
    """deinterleave(a, b): the reverse of `interleave`, so the even lanes of both, and their odd lanes."""
    return _shuffled(e, [*range(0, 2 * WIDTH, 2), *range(1, 2 * WIDTH, 2)])


@_operation(2, _of_array)
def load(e: Emitter) -> Any:
    """load(array, start): array[start : start + WIDTH]."""
    return e.builder.load(e.pointer(), align=1)


@_operation(3, _nothing)
def store(e: Emitter) -> Any:
    """store(array, start, values): the reverse of `load`."""
    e.builder.store(e.vector(2, _of_array(*e.types)), e.pointer(), align=1)
    return e.context.get_dummy_value()


@_operation(3, _of_array)
def load_where(e: Emitter) -> Any:
    """load_where(array, start, mask): like `load`; other lanes touch no memory, and give 0."""
    name, mask = f"llvm.masked.load.{suffix(e.result)}.p0", e.values[2]
    return e.call(name, e.zeros().type, e.masked_pointer(mask), I32(1), mask, e.zeros())


@_operation(4, _nothing)
def store_where(e: Emitter) -> Any:
    """store_where(array, start, values, mask): the reverse of `load_where`."""
    lanes, mask = _of_array(*e.types), e.values[3]
    name, values = f"llvm.masked.store.{suffix(lanes)}.p0", e.vector(2, lanes)
    if e.has("avx512f"):
        e.call(name, ir.VoidType(), values, e.masked_pointer(mask), I32(1), mask)
        return e.context.get_dummy_value()
    # Without AVX-512 a masked store takes many times as long as a plain one, above all on AMD's processors.
    pointer, is_full = e.pointer(mask), e.builder.icmp_signed("==", e.count(mask), ir.IntType(64)(WIDTH))
    with e.builder.if_else(is_full, likely=True) as (every_lane, some_lanes):
        with every_lane:
            e.builder.store(values, pointer, align=1)
        with some_lanes:
            e.call(name, ir.VoidType(), values, pointer, I32(1), mask)
    return e.context.get_dummy_value()


@_operation(3, _of_array)
def gather(e: Emitter) -> Any:
    """gather(array, indices, mask): array[indices] in the lanes set, and array[0] in the others."""
    return e.items(e.builder.select(e.values[2], e.values[1], e.values[1].type(None)))


def _element_pointer(e: Emitter) -> Any:
    return e.builder.bitcast(e.pointer(), e.context.get_value_type(e.types[0].dtype).as_pointer())


@_operation(3, _of_array)
def expand(e: Emitter) -> Any:
    """expand(array, start, mask): consecutive items, into the lanes set; 0 in the others."""
    if e.takes_halves(e.result):
        return halves.expand(e.builder, _element_pointer(e), e.values[2])
    name = f"llvm.masked.expandload.{suffix(e.result)}"
    return e.call(name, e.zeros().type, _element_pointer(e), e.values[2], e.zeros())


@_operation(4, _nothing)
def compress(e: Emitter) -> Any:
    """compress(array, start, values, mask): the reverse of `expand`."""
    lanes, (values, mask) = e.types[2], e.values[2:]
    if e.takes_halves(lanes):
        halves.compress(e.builder, _element_pointer(e), values, mask)
    elif e.has("avx512f") and lanes.dtype.bitwidth == 32:
        # Compressing straight into memory takes hundreds of cycles on AMD's Zen 4.
        packed = e.call(f"llvm.x86.avx512.mask.compress.{suffix(lanes)}", values.type, values, values, mask)
        size = e.spread(e.builder.trunc(e.count(mask), I32))
        first = e.builder.icmp_signed("<", size.type(list(range(WIDTH))), size)
        e.call(f"llvm.masked.store.{suffix(lanes)}.p0", ir.VoidType(), packed, e.pointer(first), I32(1), first)
    else:
        e.call(f"llvm.masked.compressstore.{suffix(lanes)}", ir.VoidType(), values, _element_pointer(e), mask)
    return e.context.get_dummy_value()


@_operation(3, _of_array)
def look_up(e: Emitter) -> Any:
    """look_up(array, start, indices): array[start + indices], for float32 and indices below WIDTH."""
    table, indices = e.builder.load(e.pointer(), align=1), e.values[2]
    if e.has("avx512f"):
        return e.call("llvm.x86.avx512.permvar.sf.512", table.type, table, indices)
    if e.takes_halves(e.result):
        return halves.look_up(e.builder, table, indices)
    values = e.zeros()
    for lane in map(I32, range(WIDTH)):
        item = e.builder.extract_element(table, e.builder.extract_element(indices, lane))
        values = e.builder.insert_element(values, item, lane)
    return values


def padded(size: int) -> int:
    """Round up to whole vectors."""
    return -(-size // WIDTH) * WIDTH


# Freeing one large block makes glibc keep later ones up to this size for reuse. Fresh pages cost as
# much as a pass over them.
np.empty(31 << 20, np.uint8)
_LARGE_BYTES = 1 << 23


def aligned(size: int, dtype: Any) -> Any:
    """Return an empty array that starts on a cache line."""
    itemsize = np.dtype(dtype).itemsize
    memory = np.empty(size * itemsize + CACHE_LINE, np.uint8)
    return np.frombuffer(memory, dtype, size, -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % CACHE_LINE)


def reserved(size: int, dtype: Any) -> Any:
    """Return an empty array for the worst case, of which little is likely to be used.

    A large one is kept off glibc's heap. It would make that grow so far that it is handed back to the system after each
    chunk, and has to be fetched again page by page.
    """
    if (nbytes := size * np.dtype(dtype).itemsize) < _LARGE_BYTES:
        return np.empty(size, dtype)
    return np.frombuffer(mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY), dtype)
