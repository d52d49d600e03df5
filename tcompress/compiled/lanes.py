"""Vectors of sixteen lanes for numba kernels.

LLVM cannot vectorise an entropy coder or a recursive predictor on its own, so those kernels are
written on this type. Arithmetic and comparison work lane by lane, a scalar operand is cast to the
lanes' type, and every operation is exact or correctly rounded: results are the same on any CPU.
Arrays are one-dimensional and contiguous. Accesses are checked when numba's bounds checks are on.
"""

import ctypes
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from tcompress.compiled import halves

WIDTH = 16
Vector = Any  # a value of type `Lanes`, which exists only inside kernels

_CACHE_LINE, _BYTES_AHEAD = 64, 2048
_I32 = ir.IntType(32)


class Lanes(types.Type):
    """The numba type of WIDTH numbers, or of a mask of WIDTH booleans."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


MASK = Lanes(types.boolean)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


class _Emitter:
    """Writes the LLVM instructions of one operation."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def vector(self, position: int, lanes: Lanes | None = None) -> Any:
        """Return an argument, with a scalar spread over the lanes."""
        kind, value, lanes = self.types[position], self.values[position], lanes or self.result
        if isinstance(kind, Lanes):
            return value
        return self.spread(self.context.cast(self.builder, value, kind, lanes.dtype))

    def spread(self, scalar: Any) -> Any:
        one = self.builder.insert_element(ir.VectorType(scalar.type, WIDTH)(ir.Undefined), scalar, _I32(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(_I32, WIDTH)(None))

    def zeros(self) -> Any:
        return self.context.get_value_type(self.result)(None)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        return halves.call(self.builder, name, result, *arguments)

    def count(self, mask: Any) -> Any:
        bits = self.builder.bitcast(mask, ir.IntType(WIDTH))
        return self.builder.ctpop(self.builder.zext(bits, ir.IntType(64)))

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.context.codegen().magic_tuple()[2].split(",")

    def takes_halves(self, lanes: Lanes) -> bool:
        """Tell whether to move lanes as `halves` does."""
        return lanes.dtype.bitwidth == 32 and self.has("avx2") and not self.has("avx512f")

    def _checked_array(self, indices: Callable[[], Any], mask: Any) -> Any:
        array = self.context.make_array(self.types[0])(self.context, self.builder, self.values[0])
        if config.BOUNDSCHECK:  # type: ignore[attr-defined]
            outside = self.builder.icmp_unsigned(">=", indices(), self.spread(array.nitems))
            outside = outside if mask is None else self.builder.and_(outside, mask)
            with cgutils.if_unlikely(self.builder, cgutils.is_not_null(self.builder, self.count(outside))):
                self.context.call_conv.return_user_exc(self.builder, IndexError, ("lane out of bounds",))
        return array

    def pointer(self, mask: Any = None) -> Any:
        """Return the address of array[start], the first two arguments, as that of a vector."""
        start = self.context.cast(self.builder, self.values[1], self.types[1], types.int64)
        steps = ir.VectorType(start.type, WIDTH)(list(range(WIDTH)))
        array = self._checked_array(lambda: self.builder.add(self.spread(start), steps), mask)
        vector = self.context.get_value_type(Lanes(self.types[0].dtype))
        return self.builder.bitcast(self.builder.gep(array.data, [start]), vector.as_pointer())

    def masked_pointer(self, mask: Any) -> Any:
        """Like `pointer`. Some CPUs do not prefetch behind a run of masked accesses, so ask them to."""
        pointer = self.pointer(mask)
        first = self.builder.bitcast(pointer, cgutils.voidptr_t)
        for line in range(0, WIDTH * self.types[0].dtype.bitwidth // 8, _CACHE_LINE):
            ahead = self.builder.gep(first, [_I32(_BYTES_AHEAD + line)])
            self.call("llvm.prefetch.p0", ir.VoidType(), ahead, _I32(0), _I32(3), _I32(1))
        return pointer

    def items(self, indices: Any) -> Any:
        """Return array[indices], the array being the first argument, by one plain load for each lane.

        On many CPUs that beats the gather instruction. The indices pass through memory, behind an
        empty piece of assembly, because LLVM would otherwise extract them from their register, which is slower.
        """
        builder, wide = self.builder, ir.VectorType(ir.IntType(64), WIDTH)
        data = self._checked_array(lambda: builder.zext(indices, wide), None).data
        slot = cgutils.alloca_once(builder, indices.type)
        builder.store(indices, slot)
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r,~{memory}", [slot], side_effect=True)
        first, values = builder.bitcast(slot, _I32.as_pointer()), self.zeros()
        for lane in map(_I32, range(WIDTH)):
            index = builder.load(builder.gep(first, [lane]))
            item = builder.load(builder.gep(data, [builder.zext(index, wide.element)]))
            values = builder.insert_element(values, item, lane)
        return values


def _suffix(lanes: Lanes) -> str:
    return f"v{WIDTH}{'f' if isinstance(lanes.dtype, types.Float) else 'i'}{lanes.dtype.bitwidth}"


def _register(function: Any, arity: int, typer: Callable[..., Any], emit: Any, *patterns: Any) -> None:
    # numba reads the typer's parameter list, which therefore cannot be *args.
    fixed: Any = [
        lambda: typer(),
        lambda a: typer(a),
        lambda a, b: typer(a, b),
        lambda a, b, c: typer(a, b, c),
        lambda a, b, c, d: typer(a, b, c, d),
    ][arity]
    type_callable(function)(lambda context: fixed)
    for pattern in patterns or [(types.Any,) * arity]:
        lower_builtin(function, *pattern)(lambda *arguments: emit(_Emitter(*arguments)))


def _operation(arity: int, typer: Callable[..., Any]) -> Callable[[Any], Callable[..., Any]]:
    """Turn an emitter into a function that kernels call; `typer` gives its result type."""

    def define(emit: Any) -> Callable[..., Any]:
        _register(emit, arity, typer, emit)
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


def _compare(e: _Emitter, symbol: str, first: Any, second: Any, lanes: Lanes) -> Any:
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

        def calculate(e: _Emitter, instructions: Any = instructions) -> Any:
            return getattr(e.builder, _by_kind(e.result, *instructions))(e.vector(0), e.vector(1))

        for prefix in ("", "i"):
            _register(getattr(operator, f"__{prefix}{name}__"), 2, _common, calculate, *pairs)

    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():

        def compare(e: _Emitter, symbol: str = symbol) -> Any:
            lanes: Any = _common(*e.types)
            return _compare(e, symbol, e.vector(0, lanes), e.vector(1, lanes), lanes)

        _register(getattr(operator, name), 2, lambda a, b: _common(a, b) and MASK, compare, *pairs)

    _register(operator.invert, 1, _common, lambda e: e.builder.not_(e.values[0]), (Lanes,))


_define_operators()


@_operation(2, lambda value, dtype: Lanes(dtype.dtype))
def full(e: _Emitter) -> Any:
    """full(value, dtype): the value in every lane."""
    return e.vector(0)


@_operation(0, lambda: Lanes(types.int32))
def lane_numbers(e: _Emitter) -> Any:
    """lane_numbers(): 0 to WIDTH - 1."""
    return ir.VectorType(_I32, WIDTH)(list(range(WIDTH)))


@_operation(0, lambda: types.boolean)
def has_wide_registers(e: _Emitter) -> Any:
    """has_wide_registers(): whether sixteen 32-bit lanes fit in one."""
    return ir.IntType(1)(e.has("avx512f"))


@_operation(3, lambda mask, a, b: _common(a, b))
def where(e: _Emitter) -> Any:
    """where(mask, a, b), as in NumPy."""
    return e.builder.select(e.values[0], e.vector(1), e.vector(2))


def _choose(e: _Emitter, symbol: str) -> Any:
    first, second = e.vector(0), e.vector(1)
    return e.builder.select(_compare(e, symbol, first, second, e.result), first, second)


@_operation(2, _common)
def lesser(e: _Emitter) -> Any:
    """lesser(a, b): a if a < b else b, so a NaN in `a` gives b."""
    return _choose(e, "<")


@_operation(2, _common)
def greater(e: _Emitter) -> Any:
    """greater(a, b): a if a > b else b, so a NaN in `a` gives b."""
    return _choose(e, ">")


@_operation(1, _common)
def magnitude(e: _Emitter) -> Any:
    """magnitude(a): the absolute value."""
    value = e.values[0]
    if isinstance(e.result.dtype, types.Float):
        return e.call(f"llvm.fabs.{_suffix(e.result)}", value.type, value)
    return e.call(f"llvm.abs.{_suffix(e.result)}", value.type, value, cgutils.false_bit)


@_operation(1, _common)
def nearest(e: _Emitter) -> Any:
    """nearest(a): the nearest whole number, ties to even."""
    return e.call(f"llvm.rint.{_suffix(e.result)}", e.values[0].type, e.values[0])


@_operation(1, _common)
def root(e: _Emitter) -> Any:
    """root(a): the square root."""
    return e.call(f"llvm.sqrt.{_suffix(e.result)}", e.values[0].type, e.values[0])


@_operation(3, _common)
def fma(e: _Emitter) -> Any:
    """fma(a, b, c): a * b + c, rounded once."""
    return e.call(f"llvm.fma.{_suffix(e.result)}", e.zeros().type, e.vector(0), e.vector(1), e.vector(2))


@_operation(2, lambda value, dtype: Lanes(dtype.dtype))
def convert(e: _Emitter) -> Any:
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
def reinterpret(e: _Emitter) -> Any:
    """reinterpret(a, dtype): the same bits as another type of the same size."""
    return e.builder.bitcast(e.values[0], e.zeros().type)


@_operation(1, lambda mask: types.int64)
def count(e: _Emitter) -> Any:
    """count(mask): the number of lanes set."""
    return e.count(e.values[0])


def _by_halves(e: _Emitter, combine: Callable[[Any, Any], Any]) -> Any:
    value = e.values[0]
    for distance in (8, 4, 2, 1):
        partners = ir.VectorType(_I32, WIDTH)([lane ^ distance for lane in range(WIDTH)])
        value = combine(value, e.builder.shuffle_vector(value, value, partners))
    return e.builder.extract_element(value, _I32(0))


@_operation(1, lambda value: value.dtype)
def total(e: _Emitter) -> Any:
    """total(a): the sum of the lanes, by halves."""
    return _by_halves(e, _by_kind(e.types[0], e.builder.fadd, e.builder.add, e.builder.add))


@_operation(1, lambda value: value.dtype)
def highest(e: _Emitter) -> Any:
    """highest(a): the greatest of the lanes."""
    return _by_halves(e, lambda a, b: e.builder.select(_compare(e, ">", a, b, e.types[0]), a, b))


@_operation(2, _of_array)
def load(e: _Emitter) -> Any:
    """load(array, start): array[start : start + WIDTH]."""
    return e.builder.load(e.pointer(), align=1)


@_operation(3, _nothing)
def store(e: _Emitter) -> Any:
    """store(array, start, values): the reverse of `load`."""
    e.builder.store(e.vector(2, _of_array(*e.types)), e.pointer(), align=1)
    return e.context.get_dummy_value()


@_operation(3, _of_array)
def load_where(e: _Emitter) -> Any:
    """load_where(array, start, mask): like `load`; other lanes touch no memory, and give 0."""
    name, mask = f"llvm.masked.load.{_suffix(e.result)}.p0", e.values[2]
    return e.call(name, e.zeros().type, e.masked_pointer(mask), _I32(1), mask, e.zeros())


@_operation(4, _nothing)
def store_where(e: _Emitter) -> Any:
    """store_where(array, start, values, mask): the reverse of `load_where`."""
    lanes, mask = _of_array(*e.types), e.values[3]
    e.call(
        f"llvm.masked.store.{_suffix(lanes)}.p0",
        ir.VoidType(),
        e.vector(2, lanes),
        e.masked_pointer(mask),
        _I32(1),
        mask,
    )
    return e.context.get_dummy_value()


@_operation(3, _of_array)
def gather(e: _Emitter) -> Any:
    """gather(array, indices, mask): array[indices] in the lanes set, and array[0] in the others."""
    return e.items(e.builder.select(e.values[2], e.values[1], e.values[1].type(None)))


def _element_pointer(e: _Emitter) -> Any:
    return e.builder.bitcast(e.pointer(), e.context.get_value_type(e.types[0].dtype).as_pointer())


@_operation(3, _of_array)
def expand(e: _Emitter) -> Any:
    """expand(array, start, mask): consecutive items, into the lanes set; 0 in the others."""
    if e.takes_halves(e.result):
        return halves.expand(e.builder, _element_pointer(e), e.values[2])
    name = f"llvm.masked.expandload.{_suffix(e.result)}"
    return e.call(name, e.zeros().type, _element_pointer(e), e.values[2], e.zeros())


@_operation(4, _nothing)
def compress(e: _Emitter) -> Any:
    """compress(array, start, values, mask): the reverse of `expand`."""
    lanes, (values, mask) = e.types[2], e.values[2:]
    if e.takes_halves(lanes):
        halves.compress(e.builder, _element_pointer(e), values, mask)
    elif e.has("avx512f") and lanes.dtype.bitwidth == 32:
        # Compressing straight into memory takes hundreds of cycles on AMD's Zen 4.
        packed = e.call(f"llvm.x86.avx512.mask.compress.{_suffix(lanes)}", values.type, values, values, mask)
        size = e.spread(e.builder.trunc(e.count(mask), _I32))
        first = e.builder.icmp_signed("<", size.type(list(range(WIDTH))), size)
        e.call(f"llvm.masked.store.{_suffix(lanes)}.p0", ir.VoidType(), packed, e.pointer(first), _I32(1), first)
    else:
        e.call(f"llvm.masked.compressstore.{_suffix(lanes)}", ir.VoidType(), values, _element_pointer(e), mask)
    return e.context.get_dummy_value()


@_operation(3, _of_array)
def look_up(e: _Emitter) -> Any:
    """look_up(array, start, indices): array[start + indices], for float32 and indices below WIDTH."""
    table, indices = e.builder.load(e.pointer(), align=1), e.values[2]
    if e.has("avx512f"):
        return e.call("llvm.x86.avx512.permvar.sf.512", table.type, table, indices)
    if e.takes_halves(e.result):
        return halves.look_up(e.builder, table, indices)
    values = e.zeros()
    for lane in map(_I32, range(WIDTH)):
        item = e.builder.extract_element(table, e.builder.extract_element(indices, lane))
        values = e.builder.insert_element(values, item, lane)
    return values


def padded(size: int) -> int:
    """Round up to whole vectors."""
    return -(-size // WIDTH) * WIDTH


# Freeing one large block makes glibc keep later ones up to this size for reuse. Fresh pages cost as
# much as a pass over them.
np.empty(31 << 20, np.uint8)


def aligned(size: int, dtype: Any) -> Any:
    """Return an empty array that starts on a cache line."""
    itemsize = np.dtype(dtype).itemsize
    memory = np.empty(size * itemsize + _CACHE_LINE, np.uint8)
    return np.frombuffer(memory, dtype, size, -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % _CACHE_LINE)
