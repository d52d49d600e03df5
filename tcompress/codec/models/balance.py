"""Sharing the bytes between an approximation and its corrections, by encoding both at several accuracies."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

from tcompress.codec import wire
from tcompress.codec.models import correction, search
from tcompress.codec.models.base import Encoded, Field, Frame
from tcompress.codec.models.correction import Synthesis
from tcompress.spec.options import Effort

# Takes a coarseness, and returns a model's bytes and its synthesis. A larger coarseness gives a larger error.
Approximate = Callable[[float], tuple[bytes, Synthesis]]
_MOST_MOVES = 16
# The least coarseness that is tried, as a share of the first guess.
_FINEST = 1 / 16


def encode(field: Field, approximate: Approximate, guess: float, ratio: float, effort: Effort, workers: int) -> Encoded:
    """Return the approximation's bytes, then the step of its corrections, and then those.

    The coarseness moves from `guess` by `ratio` while the bytes fall; a ratio of 1 keeps the guess.
    """
    approximate = functools.lru_cache(maxsize=2)(approximate)

    def attempt(coarseness: float, step: float) -> Encoded:
        data, synthesise = approximate(max(coarseness, guess * _FINEST))
        whole_step = max(1, int(step))
        fixes = correction.encode(replace(field, step=whole_step), synthesise, effort, workers)
        return Encoded(data + wire.counts(whole_step) + fixes.data, fixes.decoded)

    def smallest(step: float) -> tuple[float, Encoded]:
        coarseness, best = guess, attempt(guess, step)
        for move in (1 / ratio, ratio) if ratio > 1 else ():
            for _ in range(_MOST_MOVES):
                if len((trial := attempt(coarseness * move, step)).data) >= len(best.data):
                    break
                coarseness, best = coarseness * move, trial
            if coarseness != guess:
                break
        return coarseness, best

    largest = guess * 2.0**30
    if field.rms == math.inf or field.step < 8 * field.rms:
        largest, best = smallest(field.step)
        if field.rms == math.inf or field.rms_error(best.decoded) <= field.rms:
            return best
    uncorrected = functools.lru_cache(maxsize=1)(functools.partial(attempt, step=field.step))
    # The finest approximation takes the longest to make, and is sure to be close enough if a coarser one is.
    if any(field.rms_error(uncorrected(coarseness).decoded) < 0.7 * field.rms for coarseness in (guess, 0.0)):
        return _coarsest(field, uncorrected, guess, largest, effort) or uncorrected(0.0)
    # Even the finest approximation leaves too much error, so the corrections get a finer step instead.
    return by_step(field, functools.partial(attempt, smallest(field.error_scale)[0]), effort)


def by_step(field: Field, attempt: Callable[[float], Encoded], effort: Effort) -> Encoded:
    """Return `attempt(step)` for about the largest step that keeps the field's limits."""
    if field.rms == math.inf:
        return attempt(field.error_scale)
    return _coarsest(field, attempt, field.error_scale, min(field.step, 2 * field.top + 1), effort) or attempt(1)


def _coarsest(
    field: Field, attempt: Callable[[float], Encoded], start: float, largest: float, effort: Effort
) -> Encoded | None:
    def measured(setting: float) -> tuple[float, Encoded]:
        encoded = attempt(setting)
        return field.rms_error(encoded.decoded), encoded

    found = search.coarsest(measured, start, field.rms, search.SLACK[effort], 8, largest)
    return found[1] if found else None


def correction_frame(reader: wire.Reader, frame: Frame) -> Frame:
    """Read the step that `encode` wrote ahead of the corrections."""
    return replace(frame, step=reader.count(frame.step, "step", least=1))
