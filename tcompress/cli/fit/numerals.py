"""Numbers as people write them: with a decimal point or comma, grouped digits, or Fortran's D for the exponent."""

import math
import re
from collections.abc import Iterable
from itertools import takewhile

# Spaces and apostrophes group digits under either decimal mark.
GROUPING = " '’\u00a0\u202f"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands}{GROUPING}]\d{{3}})+|\d+"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eEdD][-+−]?\d+)?")


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
AS_PYTHON = {".": str.maketrans("−dD", "-ee", "," + GROUPING), ",": str.maketrans("−dD,", "-ee.", "." + GROUPING)}


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in PATTERNS.values())


def leading_numbers(cells: Iterable[str], decimal: str) -> list[float]:
    """Read cells up to the first that is no finite number with this decimal mark.

    >>> leading_numbers(["1.250,5", "2D1", "0.5", "7"], decimal=",")
    [1250.5, 20.0]
    """
    numbers = (float(cell.translate(AS_PYTHON[decimal])) for cell in takewhile(PATTERNS[decimal].fullmatch, cells))
    return list(takewhile(math.isfinite, numbers))
