"""What is asked of a variable beside its bounds: a limit for each cell, and limits on expressions."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import zstandard

from tcompress.base.arguments import is_array
from tcompress.base.arrays import Array, as_array, is_masked
from tcompress.base.boxes import Box, Shape
from tcompress.errors import CorruptError, InputError
from tcompress.spec.bounds import checked_expressions
from tcompress.spec.derived.binding import Find, bind
from tcompress.spec.derived.nodes import Node, Variable, View
from tcompress.spec.derived.operands import Operand
from tcompress.spec.derived.pointwise import within
from tcompress.spec.derived.syntax import BARE
from tcompress.spec.derived.tracing import Conditions, Tracer

ARRAY = "array"  # what a file records as the source of limits that are in none of its variables
LIMITS_NOTE = "limits"  # a variable's note that holds such limits
# They are recorded if they compress to so many bytes, or to this share of the variable's own.
_FEW_BYTES, _SMALL_SHARE = 8192, 1e-3
_MOST_RECORDED_BYTES, _MOST_RECORDED_CELLS = 1 << 20, 1 << 24
_MANY_STEPS = 1_000_003  # a length that no axis of a step has


@dataclass(frozen=True, eq=False)
class Request:
    name: str  # the variable's own
    dims: tuple[str, ...] | None = None
    expressions: tuple[tuple[str, float], ...] = ()
    limits: Operand | None = None
    # What the names in the expressions mean, in a whole file. Elsewhere, they are the variable's own name or x.
    operands: Mapping[str, Operand] | None = None
    is_stream: bool = False

    def check(self, shape: Shape, dtype: np.dtype) -> None:
        """Refuse what does not suit the variable. None of its values is read."""
        shape = (_MANY_STEPS, *shape[1:]) if self.is_stream else shape
        own = Operand(self.name, np.broadcast_to(np.zeros((), dtype), shape), self.dims, is_lossy=True)
        self.laid_over(own)
        for text, _ in self.expressions:
            if not bind(text, self._finder(own), self.is_stream).uses:
                raise InputError(f"derived: {text!r} does not use the values, which are called {BARE}")

    def _finder(self, own: Operand) -> Find:
        operands = self.operands or dict.fromkeys([self.name, BARE], own)

        def find(word: str) -> Operand:
            if word not in operands:
                hint = "an expression of several variables needs encode_file"
                raise InputError(
                    f"there is no variable {word}: the values are called {' or '.join(operands)}, and {hint}"
                )
            return operands[word]

        return find

    def laid_over(self, own: Operand) -> Node | None:
        """Return the array of limits with the variable's axes: by their names if both have those, or as NumPy does."""
        if not self.limits:
            return None
        node, shape = Variable(self.limits), tuple(own.source.shape)
        axes = (None,) * (len(shape) - len(node.shape)) + (*range(len(node.shape)),)
        if own.dims and len(set(node.dims)) == len(node.dims) and set(node.dims) <= set(own.dims):
            axes = tuple(node.dims.index(name) if name in node.dims else None for name in own.dims)
        laid = View(node, axes)
        if len(axes) > len(shape) or any(length not in (1, whole) for length, whole in zip(laid.shape, shape)):
            target = f"a step's shape {shape[1:]}" if self.is_stream else f"the shape {shape}"
            source = "" if self.limits.name == ARRAY else f" in {self.limits.name[1:]}"
            raise InputError(f"abs_error: the limits of shape {node.shape}{source} do not broadcast to {target}")
        return laid

    def tracer(self, own: Operand) -> tuple[Callable[[Array, Box], Conditions], tuple[float, ...]]:
        """Return what gives the conditions on a box of the variable from its values there, and further thresholds."""
        tracer, limits = Tracer(own, dict(self.expressions), self._finder(own), self.is_stream), self.laid_over(own)

        def conditions(values: Array, box: Box) -> Conditions:
            found = tracer.conditions(values, box)
            return found._replace(limits=self._limits_in(limits, own, values, box)) if limits else found

        return conditions, tuple(tracer.thresholds)

    def _limits_in(self, node: Node, own: Operand, values: Array, box: Box) -> Array:
        """Return the limits of a box, in stored units. Where a variable of limits has a hole, the value stays exact."""
        limits = node.values(within(box, node.shape), {})
        if (lacking := np.isnan(limits)).any():
            is_unexplained = lacking & ~own.missing.mask(values)
            if self.limits and self.limits.name == ARRAY and is_unexplained.any():
                place = np.add(np.unravel_index(is_unexplained.argmax(), box.shape), box.start).tolist()
                raise InputError(f"abs_error is NaN or masked at {place}, where the value is not missing")
            # A cell that is missing anyway takes a limit that stands out from no other.
            limits = np.where(lacking, 0 if is_unexplained.any() else np.fmax.reduce(limits, None, initial=0), limits)
        if not own.packing:
            return limits
        largest = abs(own.packing.origin) + max(map(abs, own.ends))
        return np.fmax(limits / own.packing.unit - 2 * own.packing.epsilon * largest, 0)

    def notes(self, raw_bytes: int) -> dict[str, Any]:
        """Return what a variable of so many bytes records of its array of limits."""
        if not self.limits or self.limits.name != ARRAY or math.prod(self.limits.source.shape) > _MOST_RECORDED_CELLS:
            return {}
        values = np.ascontiguousarray(self.limits.source, "<f8")
        if len(data := zstandard.compress(values.tobytes())) > np.clip(
            _SMALL_SHARE * raw_bytes, _FEW_BYTES, _MOST_RECORDED_BYTES
        ):
            return {}
        return {LIMITS_NOTE: {"shape": values.shape, "dims": self.limits.dims, "data": np.frombuffer(data, np.uint8)}}


def recorded_limits(notes: Mapping[str, Any]) -> Operand | None:
    """Undo `Request.notes`."""
    if not (note := notes.get(LIMITS_NOTE)):
        return None
    try:
        shape, data = tuple(note["shape"]), np.asarray(note["data"], np.uint8).tobytes()
        if zstandard.frame_content_size(data) != 8 * min(math.prod(shape), _MOST_RECORDED_CELLS):
            raise ValueError("their size is not that of their shape")
        values = np.frombuffer(zstandard.decompress(data), "<f8").reshape(shape)
        return Operand(ARRAY, values, note["dims"] and tuple(note["dims"]))
    except (LookupError, TypeError, ValueError, zstandard.ZstdError) as error:
        raise CorruptError(f"the recorded limits do not parse: {error}") from error


def checked_ends(limits: Array, subject: str) -> tuple[float, float]:
    """Return the least and the greatest of some limits. NaN is for the cells that are missing anyway."""
    low, high = (float(end.reduce(limits, None)) if limits.size else 0.0 for end in (np.fmin, np.fmax))
    if not 0 <= low <= high < np.inf:
        raise InputError(
            f"{subject} must hold finite numbers that are not negative, but has {high if low >= 0 else low}"
        )
    return low, high


def limits_operand(given: Any) -> Operand:
    values = as_array(given)
    if values.dtype.kind not in "iuf":
        raise InputError(f"abs_error must be a number or an array of numbers, not one of dtype {values.dtype}")
    values = values.astype(float).filled(np.nan) if is_masked(values) else values  # type: ignore[attr-defined]
    dims = tuple(map(str, getattr(given, "dims", ()))) or None
    return Operand(ARRAY, values, dims, ends=checked_ends(values, "abs_error"))


def requested(keywords: dict[str, Any], dims: tuple[str, ...] | None) -> tuple[Request | None, dict[str, Any]]:
    """Return what a bare array's keywords ask for, and the same keywords as its `Bounds` take them."""
    expressions, limits = checked_expressions(keywords.get("derived", {})) or (), None
    if is_array(keywords.get("abs_error")):
        limits = limits_operand(keywords["abs_error"])
        keywords = keywords | {"abs_error": limits.ends[1], "limits": limits.name}
    return Request(BARE, dims, expressions, limits) if expressions or limits else None, keywords
