"""The nodes that work cell by cell. Their operands are constants, or have their rank and broadcast."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape, slabs
from tcompress.spec.derived.allowance import EPSILON, KEPT, ROUNDING, Allowance, in_pieces
from tcompress.spec.derived.nodes import SLAB_CELLS, Allowed, Known, Node, Remembered
from tcompress.spec.derived.rules import Case, Function

_NEGLIGIBLE = 1e-3  # of an allowance
# An infinite allowance means that a value is not used. This one lets it be any number, but it must stay a number if it
# is one, and stay missing or infinite if it is that.
_ANY_NUMBER = 1e100


class Pointwise(Node):
    jumps = False

    def __init__(self, compute: Callable[..., Any], operands: Sequence[Node]) -> None:
        shape = np.broadcast_shapes(*(each.shape for each in operands))
        names = zip(*(each.dims for each in operands if each.shape))
        super().__init__(shape, tuple(next(filter(None, each), None) for each in names), *operands)
        self._function = compute

    def apply(self, operands: Sequence[Any]) -> Array:
        return np.asarray(self._function(*operands), float)

    def operand_values(self, box: Box, known: Known) -> list[Array]:
        return [each.values(within(box, each.shape), known) for each in self.operands]

    def _compute(self, box: Box, known: Known) -> Array:
        return self.apply(self.operand_values(box, known))

    @abstractmethod
    def _divided(
        self, index: int, shares: tuple[float, ...], allowance: Allowance, box: Box, known: Known
    ) -> Allowance:
        """Return an operand's part of the allowance of a box of this node."""

    def passed(self, index: int, allowed: Allowed, moving: Collection[str]) -> Allowed:
        # Equal shares for all uses of variables leave the cells the most room in all, counted in bits.
        uses = [sum(count for name, count in each.uses.items() if name in moving) for each in self.operands]
        shares, shape = tuple(count / sum(uses) for count in uses), self.operands[index].shape
        is_branch = self._function is np.where and index > 0
        keeps_domain = not is_branch and _may_leave_domain(self.operands[index])

        def of_operand(box: Box, known: Known) -> Allowance:
            given = allowed(box, known)
            own = self._divided(index, shares, given, box, known)
            if not keeps_domain:
                return own
            most = np.where(given.either_way == np.inf, np.inf, _ANY_NUMBER)
            return own.mapped(lambda side: np.minimum(side, most))

        if shape == self.shape:
            return of_operand
        least = Remembered(functools.partial(self._least_over_repeats, of_operand, shape))
        return lambda box, known: Allowance(*least(box))

    def _least_over_repeats(self, allowed: Allowed, shape: Shape, box: Box) -> Array:
        """A cell of an operand that is broadcast gets the least allowance of all its repeats."""
        axes = tuple(axis for axis, length in enumerate(self.shape) if length != shape[axis])
        repeats, least = box, np.full((2, *box.shape), np.inf)
        for axis in axes:
            repeats = repeats.along(axis, 0, self.shape[axis])
        for slab in slabs(repeats, SLAB_CELLS):
            for kept, side in zip(least[:, *within(slab, shape).relative_to(box).slices], allowed(slab, {})):
                np.minimum(kept, np.min(side, axes, keepdims=True) if np.ndim(side) else side, out=kept)
        return least


def _may_leave_domain(node: Node) -> bool:
    """Tell whether a move of a variable might make a node's value missing or infinite, or make it cease to be."""
    return bool(node.uses) and (isinstance(node, Applied) or any(map(_may_leave_domain, node.operands)))


def within(box: Box, shape: Shape) -> Box:
    """Return the box of an operand of this shape that broadcasts to a box of the result."""
    return Box.of(tuple(side if length != 1 else slice(0, 1) for side, length in zip(box.slices, shape)))


class Applied(Pointwise):
    """A function whose rule looks at the values."""

    def __init__(self, function: Function, operands: Sequence[Node]) -> None:
        super().__init__(function.compute, operands)
        self.function, self.jumps, self.is_never_negative = function, function.jumps, function.is_never_negative

    def _divided(
        self, index: int, shares: tuple[float, ...], allowance: Allowance, box: Box, known: Known
    ) -> Allowance:
        is_shared_product = self.function.compute is np.multiply and all(shares)
        balance = self.operands[0].typical / self.operands[1].typical if is_shared_product else 1.0

        def of_piece(down: Any, up: Any, *operands: Any) -> Allowance:
            given = Allowance(down, down if allowance.down is allowance.up else up)
            return self._by_rule(Case(operands, self.apply(operands), index, shares, balance), given)

        return in_pieces(of_piece, *allowance, *self.operand_values(box, known))

    def _by_rule(self, case: Case, given: Allowance) -> Allowance:
        rounding = ROUNDING * np.abs(case.result)
        if has_holes := not rounding.sum() < np.inf:
            rounding = np.nan_to_num(rounding, posinf=np.inf)
        own = self.function.rule(case, given.mapped(lambda side: side * KEPT - rounding))
        own = own.mapped(lambda side: np.fmax(side, 0))
        is_free = given.either_way == np.inf
        if has_holes and not self.jumps:  # beside a missing operand, the result is missing whatever the others are
            is_free = is_free | (np.isnan(case.result) & functools.reduce(np.logical_or, map(np.isnan, case.operands)))
        if np.any(is_free):
            own = own.mapped(lambda side: np.where(is_free, np.inf, side))
        if self.operands[case.which].is_never_negative:
            own = own._replace(down=np.where(own.down >= case.own, np.inf, own.down))
        return own


class Steady(Pointwise):
    """A function that moves by at most a fixed multiple of each operand's move, so that no values need be read."""

    def __init__(self, compute: Callable[..., Any], operands: Sequence[Node], slopes: Sequence[float]) -> None:
        super().__init__(compute, operands)
        self._slopes = slopes
        self.ceiling = sum(abs(slope) * each.ceiling for slope, each in zip(slopes, operands) if slope)

    def _less_rounding(self, allowance: Allowance, box: Box, known: Known) -> Allowance:
        precision = 4 * EPSILON * (1 + len(self.operands))
        if allowance.is_uniform and precision * self.ceiling < _NEGLIGIBLE * allowance.either_way:
            return allowance.less(precision * self.ceiling)
        sizes = sum(abs(slope) * np.abs(each) for slope, each in zip(self._slopes, self.operand_values(box, known)))
        largest = np.fmax.reduce(sizes, None, initial=0.0)
        if allowance.is_uniform and precision * largest < _NEGLIGIBLE * allowance.either_way:
            return allowance.less(precision * largest)
        return allowance.less(precision * np.nan_to_num(sizes, posinf=0.0))


class Linear(Steady):
    """A sum of operands, each with a constant factor."""

    def __init__(self, compute: Callable[..., Any], operands: Sequence[Node], slopes: Sequence[float]) -> None:
        super().__init__(compute, operands, slopes)
        self.is_never_negative = all(each.is_never_negative and slope >= 0 for each, slope in zip(operands, slopes))
        self.is_plain_sum = all(slope == 1 for slope in slopes)

    def _divided(
        self, index: int, shares: tuple[float, ...], allowance: Allowance, box: Box, known: Known
    ) -> Allowance:
        return self._less_rounding(allowance, box, known).over(self._slopes[index] / shares[index])


class Norm(Steady):
    """The length of a vector, which moves no further than the vector does."""

    is_never_negative = True

    def __init__(self, compute: Callable[..., Any], operands: Sequence[Node]) -> None:
        super().__init__(compute, operands, [1.0] * len(operands))

    def _divided(
        self, index: int, shares: tuple[float, ...], allowance: Allowance, box: Box, known: Known
    ) -> Allowance:
        return Allowance.within(self._less_rounding(allowance, box, known).either_way * math.sqrt(shares[index]))
