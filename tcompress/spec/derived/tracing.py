"""What limits on expressions ask of one variable's chunk, whatever becomes of other chunks and other variables.

Each limit is passed down its tree, and ends as an allowance for each cell. That alone would make every cell of a box
as accurate as the box's mean must be. So where a difference or a total is taken of a function of the cells, they
*pool* their allowances: one may pass its own, as long as their errors together stay within the sum of them all.
Errors and allowances both add up over chunks and over the terms of a sum, so no chunk needs to know another's errors.
"""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box
from tcompress.spec.derived.allowance import EPSILON, FREE, KEPT, ROUNDING, Allowance
from tcompress.spec.derived.binding import bind
from tcompress.spec.derived.groups import Groups
from tcompress.spec.derived.nodes import Allowed, Constant, Known, Node, Variable
from tcompress.spec.derived.operands import Operand
from tcompress.spec.derived.pointwise import Applied, Linear, Pointwise, within
from tcompress.spec.derived.spatial import Stencil, Taps, Total

_CROSS_SHARE = 0.75  # of a product's allowance, for the product of its factors' errors


class Pool(NamedTuple):
    """In each group, or under each row of taps, the sum of the errors is within the sum of the shares."""

    over: Groups | Taps
    shares: Any  # of each cell: a number, or an array that broadcasts
    safe: Any  # a limit on each cell's stored value, which would keep its error within its share
    # Gives the errors for some stored values, with 0 in the holes. None means the errors of the values themselves.
    errors: Callable[[Array], Array] | None = None


class Curve(NamedTuple):
    """A limit on a smooth function of one value. It is quick to check, so only some cells are traced."""

    allowance: Callable[[Array], Allowance]  # of any stored values
    is_broken: Callable[[Array, Array], Array]  # for stored originals, and the values that they came back as


class Conditions(NamedTuple):
    """What a chunk keeps beside its tolerance, in stored units."""

    limits: Any = np.inf  # the array that was given for `abs_error`
    allowance: Allowance = FREE
    pools: tuple[Pool, ...] = ()
    curves: tuple[Curve, ...] = ()

    def traced(self, values: Array) -> "Conditions":
        """Return the same conditions on a chunk's values, with the curves as a part of the allowance."""
        allowances = (curve.allowance(values) for curve in self.curves)
        return self._replace(allowance=functools.reduce(Allowance.__and__, allowances, self.allowance), curves=())


class _Pooling(NamedTuple):
    node: Stencil | Total
    shares: Allowed
    safe: list[Allowed]


class Tracer:
    """Traces limits down to one variable. Call it from the thread that may read the variables."""

    def __init__(
        self, own: Operand, limits: Mapping[str, float], find: Callable[[str], Operand], is_stream: bool
    ) -> None:
        self._own, self._leaves = own, set[Node]()
        self._claims: list[Allowed] = []
        self._poolings: list[_Pooling] = []
        self._curves: list[Curve] = []
        self.thresholds: list[float] = []  # the numbers that the variable itself is compared with
        with np.errstate(all="ignore"):
            for text, limit in limits.items():
                root = bind(text, find, is_stream)
                if _is_curve(root):
                    self._curves.append(self._curve(root, limit))
                elif 0 not in root.shape:
                    self._claims += self._descend(root, functools.partial(_constant, limit), root.uses, self._poolings)

    def _descend(
        self, node: Node, allowed: Allowed, moving: Collection[str], poolings: list[_Pooling] | None
    ) -> Iterator[Allowed]:
        """Yield what each use of the variable is allowed, but note those that pool in `poolings`."""
        name = self._own.name
        if isinstance(node, Variable):
            self._leaves |= {node} if name in node.uses else set()
            yield from [allowed] * (name in node.uses)
        if (threshold := _threshold(node)) is not None:  # the codec has a cheaper way to keep a value on its side
            self.thresholds.append(threshold)
            return
        for index, operand in enumerate(node.operands):
            if name not in operand.uses:
                continue
            own = node.passed(index, allowed, moving)
            if poolings is None or not isinstance(node, Stencil | Total) or not _pools(operand, name):
                yield from self._descend(operand, own, moving, poolings)
                continue
            share = operand.uses[name] / operand.uses.total()
            if _has_pairs(operand):
                share *= 1 - _CROSS_SHARE
                yield from self._cross_terms(operand, functools.partial(_share_of, own, _CROSS_SHARE), moving)
            shares = functools.partial(_share_of, own, share)
            poolings.append(_Pooling(node, shares, list(self._descend(operand, shares, [name], None))))

    def _cross_terms(self, node: Node, allowed: Allowed, moving: Collection[str]) -> Iterator[Allowed]:
        """Yield what keeps da·db small in the products of a sum. The rest of their errors, b·da + a·db, is pooled."""
        for index, operand in enumerate(node.operands):
            if self._own.name not in operand.uses:
                continue
            if _is_pair(node):
                balance = operand.typical / node.operands[1 - index].typical
                yield from self._descend(operand, functools.partial(_root_of, allowed, balance), moving, None)
            elif _has_pairs(operand):
                yield from self._cross_terms(operand, node.passed(index, allowed, moving), moving)

    def conditions(self, stored: Array, box: Box) -> Conditions:
        """Return the conditions on a box, given the variable's own values there."""
        with np.errstate(all="ignore"):
            values = self._own.physical(stored) if self._leaves else stored
            known: Known = {(leaf, box): values for leaf in self._leaves}
            pools = tuple(self._pool(each, box, known) for each in self._poolings)
            return Conditions(np.inf, self._in_stored_units(self._claims, box, known), pools, tuple(self._curves))

    def _curve(self, root: Node, limit: float) -> Curve:
        """The nodes of a curve work cell by cell, so they take any values in place of those of a box."""
        claims = list(self._descend(root, functools.partial(_constant, limit), root.uses, None))
        function = self._of_own_values(root, Box.whole(root.shape), {})

        def allowance(stored: Array) -> Allowance:
            box = Box.whole(tuple(min(length, 2) for length in root.shape))
            values = self._own.physical(stored)
            return self._in_stored_units(claims, box, {(leaf, box): values for leaf in self._leaves})

        def is_broken(originals: Array, decoded: Array) -> Array:
            before, after = (function(self._own.physical(each)) for each in (originals, decoded))
            # Where rounding could matter, the cell counts as broken, and its allowance then decides.
            rounding = ROUNDING * np.fmax.reduce(np.abs(before), None, initial=0.0)
            return ~(np.abs(after - before) <= limit * KEPT - rounding)

        return Curve(allowance, is_broken)

    def _in_stored_units(self, claims: list[Allowed], box: Box, known: Known) -> Allowance:
        allowance = functools.reduce(Allowance.__and__, (claim(box, known) for claim in claims), FREE)
        if not (packing := self._own.packing) or allowance is FREE:
            return allowance
        largest = next(iter(self._leaves)).largest + abs(float(packing.offset))
        return allowance.less(8 * EPSILON * largest).over(float(packing.scale))

    def _pool(self, pooling: _Pooling, box: Box, known: Known) -> Pool:
        node, (operand,) = pooling.node, pooling.node.operands
        over = Groups(node.sides, box) if isinstance(node, Total) else node.taps.within(box)
        safe = self._in_stored_units(pooling.safe, box, known).either_way
        if isinstance(operand, Variable):
            return Pool(over, safe, safe)
        originals, function = operand.values(box, known), self._of_own_values(operand, box, known)
        shares, counts = pooling.shares(box, known).down, np.isfinite(originals)
        if isinstance(node, Total) and not counts.all():
            shares = np.where(counts, shares, 0)

        def errors(stored: Array) -> Array:
            values = function(self._own.physical(stored))
            found = values - originals
            if not np.isfinite(found.sum()):  # a result that is missing or infinite must stay as it is
                is_same = (values == originals) | (np.isnan(values) & np.isnan(originals))
                found = np.where(is_same, 0, np.nan_to_num(found, nan=np.inf, posinf=np.inf, neginf=-np.inf))
            return found

        return Pool(over, shares, safe, errors)

    def _of_own_values(self, node: Node, box: Box, known: Known) -> Callable[[Array], Array]:
        """Return a node as a function of the values in a box. That reads nothing, so any thread may call it."""
        if self._own.name not in node.uses:
            fixed = node.values(within(box, node.shape), known)
            return lambda values: fixed
        if not isinstance(node, Pointwise):
            return lambda values: values
        operands = [self._of_own_values(each, box, known) for each in node.operands]
        return lambda values: node.apply([each(values) for each in operands])


def _constant(limit: float, box: Box, known: Known) -> Allowance:
    return Allowance.within(np.float64(limit))


def _share_of(allowed: Allowed, share: float, box: Box, known: Known) -> Allowance:
    return Allowance.within(allowed(box, known).either_way * share)


def _root_of(allowed: Allowed, factor: float, box: Box, known: Known) -> Allowance:
    return Allowance.within(np.sqrt(allowed(box, known).either_way * factor) * KEPT)


def _is_curve(node: Node) -> bool:
    """Tell a smooth function of one variable's values and of numbers, in which those values occur once."""
    if not isinstance(node, Pointwise):
        return isinstance(node, Variable) and bool(node.uses) and node.shape != ()
    moving = [each for each in node.operands if not isinstance(each, Constant)]
    return not node.jumps and len(moving) == 1 and _is_curve(moving[0])


def _threshold(node: Node) -> float | None:
    """Return the number of a comparison between a variable and a finite number."""
    if not (isinstance(node, Applied) and node.function.compares):
        return None
    variable, number = sorted(node.operands, key=lambda each: isinstance(each, Constant))
    is_simple = isinstance(variable, Variable) and isinstance(number, Constant) and np.isfinite(number.value)
    return float(number.values(Box.whole(()), {})) if is_simple else None


def _pools(node: Node, name: str) -> bool:
    """Tell whether a variable pools its errors in a node. The two factors of a product must decide alike."""
    return all(_can_pool(node, each) for each in (node.uses if _has_pairs(node) else [name]))


def _is_pair(node: Node) -> bool:
    """Tell a product of two factors that each use one lossy variable, and not the same."""
    is_product = isinstance(node, Applied) and node.function.compute is np.multiply
    return is_product and len(node.uses) == 2 and all(len(each.uses) == 1 for each in node.operands)


def _has_pairs(node: Node) -> bool:
    return _is_pair(node) or (isinstance(node, Pointwise) and any(map(_has_pairs, node.operands)))


def _can_pool(node: Node, name: str) -> bool:
    """Tell whether a node is a sum of terms, each a smooth function of a variable's cell, a pair, or without it."""
    if isinstance(node, Variable):
        return True
    if (
        not isinstance(node, Pointwise)
        or node.jumps
        or (len(node.uses) > 1 and not (_is_additive(node) or _is_pair(node)))
    ):
        return False
    return all(each.shape == node.shape and _can_pool(each, name) for each in node.operands if name in each.uses)


def _is_additive(node: Pointwise) -> bool:
    """Tell whether the errors that its operands cause add up."""
    if not isinstance(node, Applied):
        return isinstance(node, Linear)
    first, last = (bool(each.uses) for each in (node.operands[0], node.operands[-1]))
    function = node.function.compute
    return (function is np.multiply and not (first and last)) or (function is np.divide and not last)
