"""The functions that work cell by cell, each with a rule for how far an operand may move, given how far the result may.

Several operands that move share the allowance. A rule may give too little, which costs bytes, but never too much.
What it gives counts as zero where it is negative or NaN. The arithmetic here raises no warnings: callers turn them off.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tcompress.spec.derived.allowance import KEPT, ROUNDING, Allowance

_INF = math.inf
_EDGE = 2.0**-50  # keeps a value off the edge of a step, also where both are zero


class Case(NamedTuple):
    """Some cells of a function's original operands and result, and the operand whose allowance is wanted."""

    operands: tuple[Any, ...]
    result: Any
    which: int
    shares: tuple[float, ...]  # of the allowance, for each operand; zero for one that does not move
    balance: float  # about how many times the second operand's size the first has

    @property
    def own(self) -> Any:
        return self.operands[self.which]

    @property
    def other(self) -> Any:
        return self.operands[1 - self.which]


Rule = Callable[[Case, Allowance], Allowance]


class Function(NamedTuple):
    compute: Callable[..., Any]
    rule: Rule
    arity: int = 1
    jumps: bool = False  # its values are steps, so errors in them cannot be made to cancel
    is_never_negative: bool = False

    @property
    def compares(self) -> bool:
        return self.rule is _comparison


def _between(own: Any, low: Any, high: Any) -> Allowance:
    rounding = ROUNDING * np.abs(own)
    return Allowance(own - low - rounding, high - own - rounding)


def _swapped(allowance: Allowance, where: Any) -> Allowance:
    if allowance.down is allowance.up or not np.any(where):
        return allowance
    return Allowance(np.where(where, allowance.up, allowance.down), np.where(where, allowance.down, allowance.up))


def _monotone(
    compute: Any, inverse: Any, least: float = -_INF, greatest: float = _INF, falls: bool = False
) -> Function:
    """Describe a function that only rises, or only falls, and whose values lie from `least` to `greatest`."""

    def rule(case: Case, allowance: Allowance) -> Allowance:
        ends = np.maximum(case.result - allowance.down, least), np.minimum(case.result + allowance.up, greatest)
        return _between(case.own, *map(inverse, ends[::-1] if falls else ends))

    return Function(compute, rule, is_never_negative=least >= 0)


def _root(values: Any, exponent: float) -> Any:
    return np.sqrt(values) if exponent == 2 else values if exponent == 1 else values ** (1 / exponent)


def _through_size(exponent: float, symmetry: int, case: Case, allowance: Allowance) -> Allowance:
    """The rule for ±|x| ** exponent. Its symmetry is 1 if it is even, -1 if it is odd, and 0 if it takes no x < 0."""
    own, is_negative = case.operands[0], case.operands[0] < 0
    size, result = np.abs(own), np.abs(case.result) if symmetry < 0 else case.result
    shrink, grow = _swapped(allowance, is_negative) if symmetry < 0 else allowance
    rest = result - shrink
    outer, inner = _root(result + grow, exponent), _root(np.maximum(rest, 0), exponent)
    if exponent < 0:
        outer, inner = inner, outer
    toward, away = _between(size, inner, outer)
    if exponent > 0 and np.any(reaches_zero := rest <= 0):
        beyond = outer if symmetry > 0 else _root(np.abs(rest), exponent) if symmetry else 0.0
        toward = np.where(reaches_zero, size + beyond * KEPT, toward)
    if not symmetry and np.any(is_negative):  # the result is NaN, and stays so
        toward, away = np.where(is_negative, size * KEPT, toward), np.where(is_negative, _INF, away)
    return _swapped(Allowance(toward, away), is_negative)


def _power(case: Case, allowance: Allowance) -> Allowance:
    base, exponent = case.operands
    if not case.shares[1] and not np.ndim(exponent):
        symmetry = {0: 1, 1: -1}.get(exponent % 2, 0)
        return _through_size(exponent, symmetry, case, allowance) if exponent else Allowance.within(_INF)
    # For a positive base, the logarithm of the result is the product of the exponent and the base's logarithm.
    logs = Allowance(-np.log1p(-np.minimum(allowance.down / case.result, 1)), np.log1p(allowance.up / case.result))
    own = _product(case._replace(operands=(np.log(base), exponent), balance=1.0), logs)
    if not case.which:
        own = _between(base, base * np.exp(-own.down), base * np.exp(own.up))
    return own.mapped(lambda side: np.where(base > 0, side, 0))


def _product(case: Case, allowance: Allowance) -> Allowance:
    """If both factors move, a·b moves by up to |b| da + |a| db + da db.

    With shares p + q = 1 of an allowance A, da = pA / (|b| + s) and db = qA / (|a| + t) keep that within A if st = pqA.
    """
    share = case.shares[case.which]
    if share == 1:
        return _swapped(allowance, case.other < 0).mapped(lambda side: side / np.abs(case.other))
    limit = allowance.either_way
    cushion = np.sqrt(limit * (share * (1 - share) * case.balance ** (1 if case.which else -1)))
    return Allowance.within(share * limit / (np.abs(case.other) + cushion))


def _quotient(case: Case, allowance: Allowance) -> Allowance:
    """The quotient moves by up to (da + |a / b| db) / (|b| - db), which keeps db below |b|."""
    divisor, share = case.operands[1], case.shares[1]
    if not share:
        return _swapped(allowance, divisor < 0).mapped(lambda side: side * np.abs(divisor))
    limit = allowance.either_way
    room = limit * np.abs(divisor) * case.shares[case.which]
    return Allowance.within(room / (np.abs(case.result) + limit) * KEPT if case.which else room)


def _wave(slope: Any, case: Case, allowance: Allowance) -> Allowance:
    """A sine moves by up to |slope| d + d² / 2."""
    limit, steepness = np.minimum(allowance.either_way, 1e6), np.abs(slope(case.own)) + ROUNDING
    return Allowance.within(2 * limit / (steepness + np.sqrt(steepness**2 + 2 * limit)))


def _tangent(case: Case, allowance: Allowance) -> Allowance:
    ends = np.arctan(case.result - allowance.down), np.arctan(case.result + allowance.up)
    return _between(np.arctan(case.result), *ends).mapped(lambda side: side - ROUNDING * np.abs(case.own))


def _angle(case: Case, allowance: Allowance) -> Allowance:
    """A point may move within a circle that reaches neither the origin nor the cut at ±π."""
    turn = np.minimum(allowance.either_way, np.minimum(math.pi * KEPT - np.abs(case.result), 1.5))
    return Allowance.within(np.hypot(*case.operands) * np.sin(turn) * math.sqrt(case.shares[case.which]))


def _greatest(case: Case, allowance: Allowance) -> Allowance:
    return Allowance(np.where(case.own < case.result, _INF, allowance.down), case.result - case.own + allowance.up)


def _least(case: Case, allowance: Allowance) -> Allowance:
    return Allowance(case.own - case.result + allowance.down, np.where(case.own > case.result, _INF, allowance.up))


def _keeping_sign(gap: Any) -> Allowance:
    room = np.abs(gap) * KEPT
    down, up = np.where(gap < 0, _INF, room), np.where(gap > 0, _INF, room)
    return Allowance(down, up).mapped(lambda side: np.where(np.isnan(gap), _INF, side))


def _comparison(case: Case, allowance: Allowance) -> Allowance:
    """An infinite gap stays so, and two infinite operands are both holes."""
    return _keeping_sign((case.own - case.other) * case.shares[case.which])


def _truth(case: Case, allowance: Allowance) -> Allowance:
    return _keeping_sign(case.own)


def _choice(case: Case, allowance: Allowance) -> Allowance:
    if not case.which:
        return _keeping_sign(case.own)
    is_chosen = (case.operands[0] != 0) == (case.which == 1)
    return allowance.mapped(lambda side: np.where(is_chosen, side, _INF))


def _rounding(below: float, case: Case, allowance: Allowance) -> Allowance:
    """The rule for a whole number that stands for the values from `below` under it to 1 above that."""
    down, up = allowance.mapped(lambda side: np.floor(np.maximum(side, 0)))
    own = _between(case.own, case.result - down - below, case.result + up + 1 - below)
    return own.mapped(lambda side: side * KEPT - _EDGE)


def _in_period(case: Case, allowance: Allowance) -> Allowance:
    """Keep the divisor exact, and the dividend between the same two of its multiples."""
    if case.which:
        return Allowance.within(0.0)
    period = np.abs(case.other)
    past, rounding = case.own % period, ROUNDING * (np.abs(case.own) + period)
    return Allowance(past - rounding, period - past - rounding)


def _remainder(case: Case, allowance: Allowance) -> Allowance:
    return _in_period(case, allowance) & allowance


def _of_size(compute: Any, exponent: float, symmetry: int) -> Function:
    return Function(compute, partial(_through_size, exponent, symmetry), is_never_negative=symmetry >= 0)


def _hyperbolic_cosine(case: Case, allowance: Allowance) -> Allowance:
    ends = np.arccosh(np.maximum(case.result - allowance.down, 1)), np.arccosh(case.result + allowance.up)
    toward, away = _between(np.abs(case.own), np.where(ends[0] > 0, ends[0], -ends[1]), ends[1])
    return _swapped(Allowance(toward, away), case.own < 0)


_COMPARISONS = "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"
FUNCTIONS: dict[str, Function] = {
    "multiply": Function(np.multiply, _product, 2),
    "divide": Function(np.divide, _quotient, 2),
    "power": Function(np.power, _power, 2),
    "floor_divide": Function(np.floor_divide, _in_period, 2, jumps=True),
    "remainder": Function(np.remainder, _remainder, 2, jumps=True),
    "abs": _of_size(np.abs, 1, 1),
    "square": _of_size(np.square, 2, 1),
    "sqrt": _of_size(np.sqrt, 0.5, 0),
    "cbrt": _of_size(np.cbrt, 1 / 3, -1),
    "reciprocal": _of_size(np.reciprocal, -1, -1),
    "exp": _monotone(np.exp, np.log, 0),
    "exp2": _monotone(np.exp2, np.log2, 0),
    "expm1": _monotone(np.expm1, np.log1p, -1),
    "log": _monotone(np.log, np.exp),
    "log2": _monotone(np.log2, np.exp2),
    "log10": _monotone(np.log10, partial(np.power, 10.0)),
    "log1p": _monotone(np.log1p, np.expm1),
    "sin": Function(np.sin, partial(_wave, np.cos)),
    "cos": Function(np.cos, partial(_wave, np.sin)),
    "tan": Function(np.tan, _tangent),
    "arcsin": _monotone(np.arcsin, np.sin, -math.pi / 2, math.pi / 2),
    "arccos": _monotone(np.arccos, np.cos, 0, math.pi, falls=True),
    "arctan": _monotone(np.arctan, np.tan, -math.pi / 2, math.pi / 2),
    "arctan2": Function(np.arctan2, _angle, 2),
    "sinh": _monotone(np.sinh, np.arcsinh),
    "cosh": Function(np.cosh, _hyperbolic_cosine, is_never_negative=True),
    "tanh": _monotone(np.tanh, np.arctanh, -1, 1),
    "arcsinh": _monotone(np.arcsinh, np.sinh),
    "arccosh": _monotone(np.arccosh, np.cosh, 0),
    "arctanh": _monotone(np.arctanh, np.tanh),
    "maximum": Function(np.maximum, _greatest, 2),
    "minimum": Function(np.minimum, _least, 2),
    "where": Function(np.where, _choice, 3, jumps=True),
    "sign": Function(np.sign, _truth, jumps=True),
    "floor": Function(np.floor, partial(_rounding, 0.0), jumps=True),
    "ceil": Function(np.ceil, partial(_rounding, 1.0), jumps=True),
    "rint": Function(np.rint, partial(_rounding, 0.5), jumps=True),
    "logical_not": Function(np.logical_not, _truth, jumps=True),
    "logical_and": Function(np.logical_and, _truth, 2, jumps=True),
    "logical_or": Function(np.logical_or, _truth, 2, jumps=True),
    **{name: Function(getattr(np, name), _comparison, 2, jumps=True) for name in _COMPARISONS},
}
