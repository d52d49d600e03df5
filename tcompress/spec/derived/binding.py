"""From a parsed expression to its tree over some variables, with every name, argument and shape checked."""

import difflib
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tcompress.base.boxes import Box
from tcompress.errors import InputError
from tcompress.spec.derived import spatial, syntax
from tcompress.spec.derived.nodes import Constant, Node, Variable, View
from tcompress.spec.derived.operands import Operand
from tcompress.spec.derived.pointwise import Applied, Linear, Norm, Pointwise
from tcompress.spec.derived.rules import FUNCTIONS
from tcompress.spec.derived.syntax import CONSTANTS, Term

# Returns the variable that a name means, or raises an InputError that says why there is none.
Find = Callable[[str], Operand]
_ALIASES = {
    **{"absolute": "abs", "fabs": "abs", "pow": "power", "mod": "remainder", "true_divide": "divide", "round": "rint"},
    **{"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "nansum": "sum", "nanmean": "mean"},
    **{"radians": "deg2rad", "degrees": "rad2deg"},
}
_FACTORS = {"negative": -1.0, "positive": 1.0, "deg2rad": math.pi / 180, "rad2deg": 180 / math.pi}
# The parameters of the functions that take more than operands. The first few, by the count, must be given.
_PARAMETERS: dict[str, tuple[Any, ...]] = {
    "diff": (1, "a", "n", "axis"),
    "gradient": (1, "a", "spacing", "axis", "edge_order"),
    "sum": (1, "a", "axis", "keepdims"),
    "mean": (1, "a", "axis", "keepdims"),
    "coarsen": (2, "a", "size", "axis"),
    "clip": (3, "a", "a_min", "a_max"),
}
_ARITIES = {name: each.arity for name, each in FUNCTIONS.items()} | dict.fromkeys(_FACTORS, 1)
_ARITIES |= {"add": 2, "subtract": 2, "hypot": 2}
_HIGHEST_ORDER = 16
# These move no further than the values that they are taken of.
_STEADY = "max", "min", "amax", "amin", "nanmax", "nanmin", "median", "quantile", "percentile"


def bind(text: str, find: Find, is_stream: bool = False) -> Node:
    """Return an expression's tree. In a stream, the variable's first axis has only some of its steps."""
    with np.errstate(all="ignore"):
        return _Binder(text, find, is_stream).node(syntax.parse(text))


def aligned(nodes: Sequence[Node]) -> list[Node]:
    """Give operands the same axes: by the names of their dimensions if they all have those, and else as NumPy does."""
    widest = sorted(nodes, key=lambda node: -len(node.shape))
    lengths = {name: length for node in reversed(widest) for name, length in zip(node.dims, node.shape) if length != 1}
    names = list(dict.fromkeys(name for node in widest for name in node.dims))
    are_named = None not in names and all(len(set(node.dims)) == len(node.dims) for node in nodes)
    # Fields on staggered grids have dimensions of different names, and nobody means their outer product.
    if are_named and (len(names) == len(widest[0].dims) or math.prod(lengths.values()) <= max(map(_most_cells, nodes))):
        orders = [tuple(node.dims.index(name) if name in node.dims else None for name in names) for node in nodes]
    else:
        orders = [(None,) * (len(widest[0].shape) - len(node.shape)) + (*range(len(node.shape)),) for node in nodes]
    return [
        node if isinstance(node, Constant) or order == (*range(len(node.shape)),) else View(node, order)
        for node, order in zip(nodes, orders)
    ]


def _most_cells(node: Node) -> float:
    """Return how large a product with this node may get. Coordinates may be multiplied out in any way."""
    return math.prod(node.shape) if node.uses or len(node.shape) > 1 else math.inf if node.shape else 0


def described(node: Node) -> str:
    return (
        "("
        + ", ".join(f"{name}={length}" if name else str(length) for name, length in zip(node.dims, node.shape))
        + ")"
    )


def _signed_sum(signs: Sequence[int], *operands: Any) -> Any:
    total = operands[0]
    for sign, operand in zip(signs[1:], operands[1:]):
        total = total + operand if sign > 0 else total - operand
    return total


def _length(*operands: Any) -> Any:
    return np.sqrt(functools.reduce(operator.add, map(np.square, operands)))


def _crosses_steps(node: Node) -> bool:
    return isinstance(node, spatial.AcrossSteps) or any(map(_crosses_steps, node.operands))


class _Binder:
    def __init__(self, text: str, find: Find, is_stream: bool) -> None:
        self._text, self._find, self._is_stream = text, find, is_stream
        self._variables: dict[str, Variable] = {}

    def _fault(self, term: Term, message: str) -> InputError:
        return syntax.fault(self._text, term.start, term.stop, message)

    def node(self, term: Term) -> Node:
        if term.kind == "literal" and isinstance(term.value, float | bool):
            return Constant(term.value)
        if term.kind == "name":
            return self._named(term)
        if term.kind == "sum":
            return self._sum(term, term.value, [*map(self.node, term.operands)])
        if term.kind == "index":
            return self._indexed(term)
        if term.kind != "call":
            raise self._fault(term, "expected a number or a variable here; a variable's odd name goes in `backquotes`")
        name = _ALIASES.get(term.value, term.value)
        if name in _PARAMETERS:
            return getattr(self, f"_call_{name}")(term, **self._arguments(term, *_PARAMETERS[name]))
        if name not in _ARITIES:
            hint = _hint_for(name, len(term.operands))
            raise syntax.fault(self._text, term.start, term.start + len(name), f"there is no function {name}; {hint}")
        if term.keywords or len(term.operands) != _ARITIES[name]:
            raise self._fault(
                term, f"{name} takes {_ARITIES[name]} argument{'s' * (_ARITIES[name] > 1)}, without names"
            )
        return self._function(term, name, [*map(self.node, term.operands)])

    def _named(self, term: Term) -> Node:
        try:
            operand = self._find(term.value)
        except InputError as error:
            if term.value in CONSTANTS:
                return Constant(CONSTANTS[term.value])
            raise self._fault(term, str(error)) from None
        if operand.source.dtype.kind not in "biuf":
            raise self._fault(
                term, f"{term.value} has values of dtype {operand.source.dtype}, which are not real numbers"
            )
        return self._variables.setdefault(operand.name, Variable(operand))

    def _arguments(self, call: Term, needed: int, *names: str) -> dict[str, Term]:
        usage = f"{call.value}({', '.join(names)})"
        if len(call.operands) > len(names):
            raise self._fault(call.operands[len(names)], f"this is one argument too many for {usage}")
        given = dict(zip(names, call.operands))
        for key, value in call.keywords:
            if (name := {"dim": "axis"}.get(key.value, key.value)) not in names or name in given:
                raise self._fault(key, f"{name} is given twice" if name in given else f"{usage} has no argument {name}")
            given[name] = value
        if lacking := [name for name in names[:needed] if name not in given]:
            raise self._fault(call, f"{usage} needs its argument {lacking[0]}")
        return given

    # Functions that work cell by cell

    def _pointwise(self, term: Term, make: Callable[[list[Node]], Pointwise], operands: list[Node]) -> Node:
        alike = aligned(operands)
        try:
            node = make(alike)
        except ValueError:
            shapes = " and ".join(dict.fromkeys(described(each) for each in operands if each.shape))
            raise self._fault(term, f"the shapes {shapes} do not match") from None
        if not isinstance(node, Linear) and self._is_stream and _crosses_steps(node):
            raise self._fault(term, "in a stream, what spans several steps can only be added, or scaled by a number")
        is_constant = all(isinstance(each, Constant) for each in operands)
        return Constant(float(node.values(Box.whole(()), {}))) if is_constant else node

    def _sum(self, term: Term, signs: Sequence[int], operands: list[Node]) -> Node:
        return self._pointwise(
            term, lambda alike: Linear(functools.partial(_signed_sum, signs), alike, signs), operands
        )

    def _function(self, term: Term, name: str, operands: list[Node]) -> Node:
        first, last = (each.value if isinstance(each, Constant) else math.nan for each in (operands[0], operands[-1]))
        if name in ("add", "subtract"):
            return self._sum(term, (1, 1 if name == "add" else -1), operands)
        if name == "hypot":
            return self._pointwise(term, functools.partial(Norm, np.hypot), operands)
        if name == "power" and last in (2, 0.5):
            name, operands = "square" if last == 2 else "sqrt", operands[:1]
        if name == "sqrt" and (components := _squared_terms(operands[0])):
            return self._pointwise(term, functools.partial(Norm, _length), components)
        slopes = {"multiply": [(last, 0.0), (0.0, first)], "divide": [(np.divide(1, last), 0.0)]}.get(name, [])
        for own in [(_FACTORS[name],)] if name in _FACTORS else slopes:
            if np.isfinite(own).all():
                return self._pointwise(term, functools.partial(Linear, getattr(np, name), slopes=own), operands)
        return self._pointwise(term, functools.partial(Applied, FUNCTIONS[name]), operands)

    def _call_clip(self, term: Term, a: Term, a_min: Term, a_max: Term) -> Node:
        node = self.node(a)
        for name, end in (("maximum", a_min), ("minimum", a_max)):
            node = node if _is_none(end) else self._function(term, name, [node, self.node(end)])
        return node

    # Arguments that are not arrays

    def _whole(self, term: Term, meaning: str, least: float = -math.inf, most: float = math.inf) -> int:
        node = None if term.kind in ("list", "slice") or _is_text(term) else self.node(term)
        if not (isinstance(node, Constant) and node.value.is_integer() and least <= node.value <= most):
            span = f" from {least} to {most}" if most < math.inf else f" of at least {least}" * (least > -math.inf)
            raise self._fault(term, f"{meaning} must be a whole number{span}")
        return int(node.value)

    def _axis(self, term: Term, node: Node) -> int:
        if not _is_text(term) and term.kind != "name":
            if not node.shape:
                raise self._fault(term, "a single value has no axes")
            return self._whole(term, "the axis", -len(node.shape), len(node.shape) - 1) % len(node.shape)
        if term.value not in node.dims:
            names = ", ".join(filter(None, node.dims))
            hint = f"there are {names}" if names else "these axes have no names, so give a number"
            raise self._fault(term, f"there is no dimension {term.value}; {hint}")
        return node.dims.index(term.value)

    def _axes(self, term: Term | None, node: Node) -> list[int]:
        if term is None or _is_none(term):
            return list(range(len(node.shape)))
        axes = [self._axis(each, node) for each in _listed(term)]
        if len(set(axes)) < len(axes):
            raise self._fault(term, "an axis is named twice")
        return axes

    def _one_axis(self, call: Term, term: Term | None, node: Node, cells: int) -> int:
        """Return the axis that is named, or else the last. It must have so many cells."""
        if not node.shape:
            raise self._fault(call, "a single value has no axes")
        axis = len(node.shape) - 1 if term is None else self._axis(term, node)
        if node.shape[axis] < cells and not self._is_steps(axis):
            raise self._fault(call, f"this needs {cells} cells along the axis, which has {node.shape[axis]}")
        return axis

    def _is_steps(self, axis: int) -> bool:
        return self._is_stream and not axis

    # Functions that combine cells

    def _call_diff(self, term: Term, a: Term, n: Term | None = None, axis: Term | None = None) -> Node:
        node, order = self.node(a), 1 if n is None else self._whole(n, "the order", 1, _HIGHEST_ORDER)
        along = self._one_axis(term, axis, node, order + 1)
        return (
            spatial.AcrossSteps(node, 2.0**order) if self._is_steps(along) else spatial.difference(node, order, along)
        )

    def _call_gradient(
        self, term: Term, a: Term, spacing: Term | None = None, axis: Term | None = None, edge_order: Term | None = None
    ) -> Node:
        node, order = self.node(a), 1 if edge_order is None else self._whole(edge_order, "edge_order", 1, 2)
        if axis is None and len(node.shape) > 1:
            raise self._fault(term, f"name the axis, as in axis={node.dims[-1] or -1!r}")
        along = self._one_axis(term, axis, node, order + 1)
        steps = 1.0 if spacing is None else self._spacing(spacing, node.shape[along])
        if self._is_steps(along):
            return spatial.AcrossSteps(node, 2 * order / abs(steps))
        return spatial.gradient(node, steps, along, order)

    def _spacing(self, term: Term, length: int) -> Any:
        if (node := self.node(term)).uses:
            raise self._fault(term, f"a spacing must be stored exactly, and {next(iter(node.uses))} is not")
        if node.shape not in ((), (length,)):
            raise self._fault(term, f"a spacing is a number, or a coordinate of {length} values, not {described(node)}")
        values = node.values(Box.whole(node.shape), {})
        steps = np.diff(values) if node.shape else values
        if not np.isfinite(values).all() or not (np.all(steps > 0) or np.all(steps < 0)):
            raise self._fault(term, "a spacing cannot be zero, and a coordinate must only rise or only fall")
        return values

    def _call_sum(self, term: Term, a: Term, axis: Term | None = None, keepdims: Term | None = None) -> Node:
        return self._total(term, self.node(a), axis, keepdims, is_mean=False)

    def _call_mean(self, term: Term, a: Term, axis: Term | None = None, keepdims: Term | None = None) -> Node:
        return self._total(term, self.node(a), axis, keepdims, is_mean=True)

    def _total(self, term: Term, node: Node, axis: Term | None, keepdims: Term | None, is_mean: bool) -> Node:
        axes = self._axes(axis, node)
        if any(map(self._is_steps, axes)):
            raise self._fault(term, "a stream does not know all its steps; name the axes of one step, from axis=1 on")
        sides = tuple(max(length, 1) if each in axes else 1 for each, length in enumerate(node.shape))
        total = spatial.Total(node, sides, is_mean)
        if keepdims is not None and self._whole(keepdims, "keepdims", 0, 1):
            return total
        return View(total, tuple(each for each in range(len(sides)) if each not in axes))

    def _call_coarsen(self, term: Term, a: Term, size: Term, axis: Term | None = None) -> Node:
        node, sizes = self.node(a), [self._whole(each, "a box's size", 1) for each in _listed(size)]
        axes = self._axes(axis, node)
        if len(sizes) not in (1, len(axes)):
            raise self._fault(size, f"give one size, or one for each of the {len(axes)} axes")
        given = dict(zip(axes, sizes * len(axes)))
        # The mean over some steps of a stream is within any limit that the mean of each step is within.
        sides = tuple(
            1 if self._is_steps(each) else min(given.get(each, 1), max(length, 1))
            for each, length in enumerate(node.shape)
        )
        total = spatial.Total(node, sides, is_mean=True)
        return spatial.AcrossSteps(total, 1.0) if self._is_stream and given.get(0, 1) > 1 else total

    def _indexed(self, term: Term) -> Node:
        node, subscripts = self.node(term.operands[0]), list(term.operands[1:])
        dots = next((place for place, each in enumerate(subscripts) if each.value is ...), len(subscripts))
        before, after, rank = subscripts[:dots], subscripts[dots + 1 :], len(node.shape)
        if len(before + after) > rank:
            raise self._fault(term, f"there are more indices than the {rank} axes")
        window, kept = Box.whole(node.shape), list(range(rank))
        for axis, subscript in (*enumerate(before), *enumerate(after, rank - len(after))):
            length = node.shape[axis]
            if subscript.kind == "slice" and all(map(_is_none, subscript.operands)):
                continue
            if self._is_steps(axis):
                raise self._fault(subscript, "a stream does not know all its steps; begin with [:, as in x[:, 0]")
            if subscript.kind == "slice":
                window = window.along(axis, *self._ends(subscript, length))
            else:
                index = self._whole(subscript, "an index", -length, length - 1) % length
                window = window.along(axis, index, index + 1)
                kept.remove(axis)
        return View(node, tuple(kept), window)

    def _ends(self, term: Term, length: int) -> tuple[int, int]:
        if len(term.operands) > 2:
            raise self._fault(term, "a slice cannot have a step")
        chosen = range(length)[
            slice(*(None if _is_none(end) else self._whole(end, "an index") for end in term.operands))
        ]
        if not chosen:
            raise self._fault(term, f"this selects none of the {length} cells")
        return chosen.start, chosen.stop


def _hint_for(name: str, operands: int) -> str:
    """Say what to write in place of a function that there is not."""
    if name in _STEADY and (name, operands) not in (("max", 2), ("min", 2)):
        return "give the limit to the expression inside it, which keeps this too"
    known = sorted({*_ARITIES, *_PARAMETERS, *_ALIASES})
    near = difflib.get_close_matches({"ln": "log"}.get(name, name.lower()), known, 1)
    return f"did you mean {near[0]}?" if near else f"there are {', '.join(known)}"


def _squared_terms(node: Node) -> list[Node]:
    """Return the a, b and so on of a node that is a² + b² + …, and else nothing."""
    if not (isinstance(node, Linear) and node.is_plain_sum):
        return []
    squares = [each for each in node.operands if isinstance(each, Applied) and each.function is FUNCTIONS["square"]]
    return [each.operands[0] for each in squares] if len(squares) == len(node.operands) else []


def _listed(term: Term) -> tuple[Term, ...]:
    return term.operands if term.kind == "list" else (term,)


def _is_none(term: Term) -> bool:
    return term.kind == "literal" and term.value is None


def _is_text(term: Term) -> bool:
    return term.kind == "literal" and isinstance(term.value, str)
