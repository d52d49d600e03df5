"""Finding the coarsest quantiser that meets a limit on the root-mean-square error."""

import math
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")
# How far below the limit an error may end: at most 0.2 dB. Each 1% costs about 0.2% of the bytes, and spares attempts.
SLACK = {"fast": 0.022, "default": 0.022, "best": 0.003}
_MOST_TRIES = 14


def coarsest(
    attempt: Callable[[float], tuple[float, Result]],
    start: float,
    limit: float,
    slack: float,
    tries: int,
    largest: float,
    slope: float = 0.8,
) -> tuple[float, Result] | None:
    """Return a step up to `largest` whose `attempt(step) -> (error, result)` is within the limit, and its result.

    It stops once the error is within `slack` of the limit, or after `tries` attempts if one has met the limit.
    The error is first taken to reach the limit at `start`, and to grow as step**slope. Return None if it does not fall
    far enough with the step.

    >>> step, _ = coarsest(lambda step: (step**0.7, None), 1.0, 8.0, 0.01, 9, math.inf)
    >>> 0.99 * 8 <= step**0.7 <= 8
    True
    """
    aim, step = limit * (1 - slack / 2.5), min(start * (1 - slack / 2.5), largest)
    best: tuple[float, Result] | None = None
    failed, previous = math.inf, None
    for number in range(1, _MOST_TRIES):
        error, result = attempt(step)
        if error > limit:
            failed = min(failed, step)
        elif best is None or step > best[0]:
            best = step, result
        del result
        if best and (limit >= error >= limit * (1 - slack) or number >= tries or best[0] >= largest):
            return best
        error = max(error, limit / 16)
        if previous and previous[0] != step:
            slope = min(max(math.log(error / previous[1]) / math.log(step / previous[0]), 0.25), 1.5)
        previous = step, error
        urgency = 1 - slack * 2.0 ** (number - tries) if number >= tries else 1
        step = min(step * min(max((aim * max(urgency, 0.5) / error) ** (1 / slope), 1 / 16), 8), largest)
        if step >= failed:
            step = math.sqrt(failed * best[0]) if best else failed * 0.9
    return best
