"""The numba type of a vector, and the means to give it operations in LLVM's instructions. `lanes` defines them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from tcompress.compiled import halves

WIDTH = 16
CACHE_LINE, _BYTES_AHEAD = 64, 2048
I32 = ir.IntType(32)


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


class Emitter:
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
        one = self.builder.insert_element(ir.VectorType(scalar.type, WIDTH)(ir.Undefined), scalar, I32(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(I32, WIDTH)(None))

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
        for line in range(0, WIDTH * self.types[0].dtype.bitwidth // 8, CACHE_LINE):
            ahead = self.builder.gep(first, [I32(_BYTES_AHEAD + line)])
            self.call("llvm.prefetch.p0", ir.VoidType(), ahead, I32(0), I32(3), I32(1))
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
        first, values = builder.bitcast(slot, I32.as_pointer()), self.zeros()
        for lane in map(I32, range(WIDTH)):
            index = builder.load(builder.gep(first, [lane]))
            item = builder.load(builder.gep(data, [builder.zext(index, wide.element)]))
            values = builder.insert_element(values, item, lane)
        return values


def suffix(lanes: Lanes) -> str:
    return f"v{WIDTH}{'f' if isinstance(lanes.dtype, types.Float) else 'i'}{lanes.dtype.bitwidth}"


def register(function: Any, arity: int, typer: Callable[..., Any], emit: Any, *patterns: Any) -> None:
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
        lower_builtin(function, *pattern)(lambda *arguments: emit(Emitter(*arguments)))
